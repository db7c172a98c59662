"""The `Renderer` protocol and the registry of output formats.

`--help` and config validation read the format names, so each renderer is imported on first use.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from reporter.render.page import Page


class RenderedFile(NamedTuple):
    """The content of one format's file, and the warnings for the user."""

    content: bytes
    warnings: Sequence[str] = ()


class Renderer(Protocol):
    """Renders one report in one format. By default, only `finish_rendering` does anything."""

    def start_rendering(self, page: "Page", exit_stack: ExitStack) -> None:
        """Begin any work that does not need the figures, while those are drawn.

        `exit_stack` is closed when all formats have finished, or one step has failed.
        """
        return

    def submit_drawings(self, page: "Page", drawings: Mapping[str, str]) -> None:
        """Begin any background work that needs the figures, before another format takes time."""
        return

    def finish_rendering(self, page: "Page", drawings: Mapping[str, str]) -> RenderedFile:
        """Return the file. `drawings` holds the SVG of each figure by name."""


class OutputFormat(NamedTuple):
    """A format's file in the report directory, and the factory of its renderer."""

    file_name: str
    create_renderer: Callable[[], Renderer]
    requires_extra: bool = False
    """Whether `create_renderer` imports an optional library."""


def _create_html_renderer() -> Renderer:
    from reporter.render.html import HtmlRenderer

    return HtmlRenderer()


def _create_xlsx_renderer() -> Renderer:
    from reporter.render.xlsx import XlsxRenderer

    return XlsxRenderer()


def _create_docx_renderer() -> Renderer:
    from reporter.extras import require_extra

    with require_extra("docx", "The Word format"):
        from reporter.render.docx.renderer import DocxRenderer

    return DocxRenderer()


def _create_pdf_renderer() -> Renderer:
    from reporter.render.pdf import PdfRenderer

    return PdfRenderer()


FORMATS = {
    "pdf": OutputFormat("report.pdf", _create_pdf_renderer),
    "html": OutputFormat("report.html", _create_html_renderer),
    "xlsx": OutputFormat("report.xlsx", _create_xlsx_renderer),
    "docx": OutputFormat("report.docx", _create_docx_renderer, requires_extra=True),
}
"""Formats by name. They start in this order and finish in reverse, so background work is first."""

FALLBACK_FORMAT = "html"
"""Rendered in place of a format whose system library is missing."""


def check_extras_installed(formats: Iterable[str]) -> None:
    """Raise `ConfigError` if one of `formats` requires a library that is not installed."""
    for name in formats:
        if FORMATS[name].requires_extra:
            FORMATS[name].create_renderer()
