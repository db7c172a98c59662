"""Rendering of results as the files of a report directory, in the requested formats.

Jinja is imported lazily, so that background work starts before it is loaded.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from reporter import progress
from reporter.exceptions import MissingLibraryError
from reporter.render.figure_worker import FIGURE_WORKERS, draw_charts
from reporter.render.page import Page
from reporter.render.registry import FALLBACK_FORMAT, FORMATS, Renderer
from reporter.results import FILE_NAME, Results
from reporter.results.performance import ThresholdCurve
from reporter.results.redaction import redact_omitted_sections


@dataclass(frozen=True)
class RenderedReport:
    """The content of each file by relative path, and the problems to report to the user."""

    files: dict[str, bytes]
    pdf_error: MissingLibraryError | None = None
    """Set if a format lacks a system library. `files` then has `FALLBACK_FORMAT` in its place."""
    warnings: Sequence[str] = ()


def render_report(
    results: Results,
    formats: Collection[str],
    templates: Path | None = None,
    threshold_tables: Mapping[str, ThresholdCurve] | None = None,
) -> RenderedReport:
    """Render `results.json`, the figure files and one file for each name in `formats`.

    `templates` is a directory of templates that take precedence over the built-in ones.
    `threshold_tables` holds the workbook's full-resolution curves by model name.
    """
    progress.log_step("Drawing the report")
    page = Page(redact_omitted_sections(results), templates, threshold_tables or {})
    warnings: list[str] = []
    library_error = None
    with ExitStack() as exit_stack:
        # The PDF's layout takes the longest, so it is submitted before the figures.
        renderers = {
            name: _start_renderer(name, page, exit_stack) for name in FORMATS if name in formats
        }
        charts = {figure.name: figure.chart for figure in page.figures}
        figure_worker = exit_stack.enter_context(FIGURE_WORKERS.acquire_worker())
        pending_drawings = figure_worker.submit_call(draw_charts, charts)
        # The wait for the figures is free time, unless the PDF's layout needs this core.
        if "html" in formats and "pdf" not in formats and templates is None:
            from reporter.render.templating import compile_report_templates

            compile_report_templates()
        files = {FILE_NAME: page.results_json if page.results is results else results.to_json()}
        drawings, figure_warnings = pending_drawings.result()
        for warning in figure_warnings:
            progress.log_warning(warning)
        for renderer in renderers.values():
            renderer.submit_drawings(page, drawings)
        files |= _render_figure_files(page, drawings)

        def finish_renderer(name: str, renderer: Renderer) -> None:
            rendered = renderer.finish_rendering(page, drawings)
            files[FORMATS[name].file_name] = rendered.content
            warnings.extend(rendered.warnings)

        for name, renderer in reversed(renderers.items()):
            try:
                finish_renderer(name, renderer)
            except MissingLibraryError as error:
                library_error = error
        if library_error and FALLBACK_FORMAT not in renderers:
            finish_renderer(FALLBACK_FORMAT, _start_renderer(FALLBACK_FORMAT, page, exit_stack))
    return RenderedReport(files, library_error, warnings)


def _start_renderer(format_name: str, page: Page, exit_stack: ExitStack) -> Renderer:
    renderer = FORMATS[format_name].create_renderer()
    renderer.start_rendering(page, exit_stack)
    return renderer


def _render_figure_files(page: Page, drawings: Mapping[str, str]) -> dict[str, bytes]:
    """Return each figure as a standalone SVG file, with its title and legend."""
    from markupsafe import Markup

    from reporter.render.templating import render_template

    return {
        f"figures/{figure.name}.svg": render_template(
            "figure.svg",
            page.template_directory,
            figure=figure,
            drawing=Markup(drawings[figure.name]),
        ).encode()
        for figure in page.figures
    }
