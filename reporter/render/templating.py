"""The Jinja environment, and the filters that turn blocks into markup."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import (
    BaseLoader,
    ChoiceLoader,
    Environment,
    FileSystemLoader,
    PackageLoader,
    StrictUndefined,
    TemplateSyntaxError,
)
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from reporter.document.blocks import Cell, Figure, Paragraph, Section, split_at_links
from reporter.document.charts import Style
from reporter.document.table_layout import compute_table_layout
from reporter.exceptions import RenderError, summarize_error
from reporter.files import build_data_url
from reporter.render.block_layout import (
    count_title_lines,
    estimate_unbroken_height,
    measure_section_opening,
)

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_SHORT_CELL_LENGTH = 24
"""On a phone, a cell with longer text has a minimum width and may break at any character."""

SWATCH_SIZE = (22, 7)
BAR_SIZE = (100, 7)
"""In points."""

_MARKER_PATHS = {
    "o": "M9 3.5a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
    "s": "M9 1.5h4v4h-4z",
    "^": "M11 1l2.5 4.5h-5z",
    "D": "M11 .8l2.7 2.7l-2.7 2.7l-2.7-2.7z",
    "v": "M11 6l2.5-4.5h-5z",
}
_BAR_COLOR = "#444b54"
# XML and PDF/A forbid these characters, and no font can show them.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
# Without a left-to-right mark, the numbers after an Arabic name would move to its other side.
_AFTER_RIGHT_TO_LEFT = re.compile(r"(?<=[\u0590-\u08ff])(?=[:;,”]| [(\d])")


def render_template(name: str, directory: Path | None = None, /, **variables: object) -> str:
    """Render the template `name`, which is looked up in `directory` before the built-in ones.

    Raise `RenderError` if `directory` does not exist, or if rendering with it fails.
    """
    if directory is not None and not directory.is_dir():
        raise RenderError(f"The templates directory {directory} does not exist.", "Check the path.")
    try:
        text = _get_environment(directory).get_template(name).render(variables)
    except Exception as error:
        if directory is None:
            raise
        location = "A template"
        if isinstance(error, TemplateSyntaxError) and error.name:
            location = f"{error.name}, line {error.lineno}"
        raise RenderError(
            f"{location} in {directory} cannot be used: {summarize_error(error)}.",
            "Correct it; templates run in a sandbox, and can access only the report's variables.",
        ) from error
    return sanitize_text(text).lstrip()


def sanitize_text(text: str) -> str:
    """Replace control characters with spaces, and mark the end of right-to-left text."""
    return _AFTER_RIGHT_TO_LEFT.sub("\u200e", _CONTROL_CHARACTERS.sub(" ", text))


def compile_report_templates() -> None:
    """Compile and cache the built-in templates that both the PDF and the HTML file use."""
    environment = _get_environment(None)
    for name in environment.list_templates():
        if name.startswith(("report.", "blocks.", "sections/")):
            environment.get_template(name)


def draw_swatch_shapes(style: Style) -> Markup:
    """Return the SVG of a legend entry: a line segment, or the marker if `style` has no line."""
    if not style.width:
        return Markup('<path d="{}" fill="{}"/>').format(_MARKER_PATHS[style.marker], style.color)
    dashes = " ".join(f"{length * style.width:g}" for length in style.dashes) or "none"
    line = Markup('<path d="M0 3.5H22" stroke="{}" stroke-width="{}" stroke-dasharray="{}"/>')
    return line.format(style.color, max(style.width, 1.6), dashes)


@functools.cache
def build_swatch_url(style: Style) -> str:
    """Return the data URL of the legend entry for `style`."""
    return _build_svg_url(*SWATCH_SIZE, draw_swatch_shapes(style))


def build_placeholder_url(figure: Figure) -> str:
    """Return the URL of an image of the size of `figure`, whose content is fetched at painting."""
    width, height = figure.chart.width, figure.chart.height
    return _build_svg_url(
        width, height, f'<image href="figure:{figure.name}" width="{width}" height="{height}"/>'
    )


def build_bar_style(positions: tuple[float, float, float]) -> str:
    """Return the CSS that draws an interval as the background of an empty box."""
    url = build_data_url("image/svg+xml", build_bar_svg(positions).encode())
    return f"background:url({url}) no-repeat center/contain"


def build_bar_svg(positions: tuple[float, float, float]) -> str:
    """Return the SVG of an interval.

    `positions` holds the lower bound, the value and the upper bound, as fractions of the width.
    """
    low, value, high = (4 + 92 * position for position in positions)
    shapes = (
        f'<path d="M{low:.1f} 3.5H{high:.1f}" stroke="{_BAR_COLOR}" stroke-width=".9"/>'
        f'<circle cx="{value:.1f}" cy="3.5" r="2.6" fill="{_BAR_COLOR}"/>'
    )
    return build_svg(*BAR_SIZE, shapes)


def format_cell_classes(cell: Cell, tag: str, is_numeric_column: bool = True) -> Markup:
    """Return the `class` attribute of `cell`, or an empty string if it needs none."""
    # A `td` without a class is numeric, as most are, since each attribute slows the PDF's layout.
    conditions = {
        "words": tag == "td" and not (cell.is_numeric and is_numeric_column),
        "wordy": len(cell.text) > MAX_SHORT_CELL_LENGTH,
        "strong": cell.is_bold,
        f"shaded shade-{cell.shade_level}": cell.shade_level,
    }
    class_names = " ".join(name for name, applies in conditions.items() if applies)
    return Markup(f' class="{class_names}"' if class_names else "")


def format_heading(section: Section, is_short: bool = False) -> str:
    """Return the number and title of `section`. If `is_short`, an appendix has only its letter."""
    return f"{section.number if is_short else section.label}\u2002{section.title}".lstrip()


def format_linked_text(item: Cell | Paragraph) -> Markup:
    """Return the escaped text of `item`, with a hyperlink for each cross-reference."""
    return Markup().join(
        Markup('<a class="reference" href="#{}">{}</a>').format(anchor, text) if anchor else text
        for text, anchor in split_at_links(item.text, item.links)
    )


def create_markdown_parser() -> "MarkdownIt":
    """Return a parser without raw HTML and without images, which would be fetched."""
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def render_markdown(text: str) -> Markup:
    """Convert Markdown to HTML."""
    parser = create_markdown_parser()
    tokens = parser.parse(text)
    for token in tokens:
        # In the outline, the user's headings rank below the report's.
        if token.type.startswith("heading_"):
            token.tag = "h3"
    return Markup(parser.renderer.render(tokens, parser.options, {}))


FILTERS: dict[str, Callable[..., Any]] = {
    "bar": build_bar_style,
    "classes": format_cell_classes,
    "frame": build_placeholder_url,
    "heading": format_heading,
    "kind": lambda block: type(block).__name__,
    "layout": compute_table_layout,
    "linked": format_linked_text,
    "markdown": render_markdown,
    "opening": measure_section_opening,
    "swatch": build_swatch_url,
    "swatch_shapes": draw_swatch_shapes,
    "title_line_count": count_title_lines,
    "unbroken_height": estimate_unbroken_height,
}


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_callable(self, obj: Any) -> bool:
        """Reject class methods too, because those of a pydantic record can open files."""
        is_class_method = isinstance(getattr(obj, "__self__", None), type)
        return not is_class_method and super().is_safe_callable(obj)


@functools.cache
def _get_environment(directory: Path | None) -> Environment:
    environment_class = Environment
    loader: BaseLoader = PackageLoader("reporter_templates", ".")
    if directory is not None:
        environment_class = _Sandbox
        loader = ChoiceLoader([FileSystemLoader(directory), loader])
    environment = environment_class(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Constant folding takes longer than it saves.
    )
    environment.filters |= FILTERS
    return environment


def build_svg(width: int, height: int, shapes: str) -> str:
    """Return an SVG document that contains the elements `shapes`."""
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{shapes}</svg>'


def _build_svg_url(width: int, height: int, shapes: str) -> str:
    return build_data_url("image/svg+xml", build_svg(width, height, shapes).encode())
