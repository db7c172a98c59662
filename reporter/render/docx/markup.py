"""WordprocessingML fragments: runs, paragraphs, fields, bookmarks and tables.

The body is assembled as `Markup` and parsed once, since python-docx's cell access is quadratic.
`Markup` escapes every plain string that is inserted, so user input cannot become an element.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from markupsafe import Markup

from reporter.render.templating import sanitize_text

TWIPS_PER_POINT = 20
EMPTY = Markup()
TAB = Markup("<w:r><w:tab/></w:r>")

_TEXT_START = '<w:t xml:space="preserve">'
_LINE_BREAK = re.compile(r"\r\n?|\n")


def build_run(text: str, style: str = "", properties: Markup = EMPTY) -> Markup:
    """Return `text` in the character style `style`, with its line breaks and tabs."""
    if not text:
        return EMPTY
    content = str(Markup.escape(sanitize_text(text)))
    content = _LINE_BREAK.sub(f"</w:t><w:br/>{_TEXT_START}", content)
    content = content.replace("\t", f"</w:t><w:tab/>{_TEXT_START}")
    style_reference = f'<w:rStyle w:val="{style}"/>' if style else ""
    run_properties = f"<w:rPr>{style_reference}{properties}</w:rPr>" if style or properties else ""
    return Markup(f"<w:r>{run_properties}{_TEXT_START}{content}</w:t></w:r>")


def build_paragraph(
    content: str,
    style: str = "BodyText",
    *,
    keeps_with_next: bool = False,
    starts_page: bool = False,
    properties: Markup = EMPTY,
) -> Markup:
    """Return a paragraph in the style `style`. `content` is plain text, or runs as `Markup`."""
    runs = content if isinstance(content, Markup) else build_run(content)
    pagination = "<w:keepNext/>" * keeps_with_next + "<w:pageBreakBefore/>" * starts_page
    return Markup(
        f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{pagination}{properties}</w:pPr>{runs}</w:p>'
    )


def build_field_start(instruction: str) -> Markup:
    """Return the runs that precede the cached result of the field `instruction`."""
    code = Markup('<w:r><w:instrText xml:space="preserve"> {} </w:instrText></w:r>')
    return _build_field_mark("begin") + code.format(instruction) + _build_field_mark("separate")


def build_field_end() -> Markup:
    """Return the run that follows the cached result of a field."""
    return _build_field_mark("end")


def build_field(instruction: str, cached_result: str) -> Markup:
    """Return a complete field. `instruction` must not contain user input."""
    return build_field_start(instruction) + build_run(cached_result) + build_field_end()


def build_link(bookmark_name: str, runs: Markup) -> Markup:
    """Return `runs` as a link to a bookmark of the same document."""
    return Markup('<w:hyperlink w:anchor="{}">{}</w:hyperlink>').format(bookmark_name, runs)


def build_bookmark(bookmark_id: int, name: str, runs: Markup) -> Markup:
    """Return `runs` inside a bookmark. `bookmark_id` is unique in the document."""
    template = Markup('<w:bookmarkStart w:id="{0}" w:name="{1}"/>{2}<w:bookmarkEnd w:id="{0}"/>')
    return template.format(bookmark_id, name, runs)


def build_shading(color: str) -> Markup:
    """Return the property that fills a run, paragraph or cell with the `#rrggbb` `color`."""
    return Markup('<w:shd w:val="clear" w:color="auto" w:fill="{}"/>').format(color[1:])


def build_border(side: str, color: str, width: float, padding: int = 0) -> Markup:
    """Return one side of a border. `width` and `padding` are in points."""
    template = Markup('<w:{} w:val="single" w:sz="{}" w:space="{}" w:color="{}"/>')
    return template.format(side, round(8 * width), padding, color[1:])


def build_cell(content: Markup, width: int, properties: Markup = EMPTY) -> Markup:
    """Return a table cell that is `width` twips wide. `content` ends with a paragraph."""
    return Markup(
        f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{properties}</w:tcPr>{content}</w:tc>'
    )


def build_row(cells: Iterable[Markup], *, is_header: bool = False) -> Markup:
    """Return a row that no page break splits. A header row repeats on each page."""
    properties = "<w:cantSplit/>" + "<w:tblHeader/>" * is_header
    return Markup(f"<w:tr><w:trPr>{properties}</w:trPr>{''.join(cells)}</w:tr>")


def build_table(
    rows: Iterable[Markup],
    widths: Sequence[int],
    style: str,
    *,
    has_header: bool = False,
    is_striped: bool = False,
) -> Markup:
    """Return a table in the table style `style`, with fixed column `widths` in twips."""
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    # Older readers know only the bit mask.
    look_mask = 0x0400 | 0x0020 * has_header | 0x0200 * (not is_striped)
    return Markup(
        f'<w:tbl><w:tblPr><w:tblStyle w:val="{style}"/><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblLayout w:type="fixed"/><w:tblLook w:val="{look_mask:04X}" '
        f'w:firstRow="{has_header:d}" w:noHBand="{not is_striped:d}" w:noVBand="1"/></w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )


def build_spacer() -> Markup:
    """Return the paragraph that must follow a table, or Word would merge it with the next one."""
    return build_paragraph("", "Spacer")


def _build_field_mark(kind: Literal["begin", "separate", "end"]) -> Markup:
    return Markup(f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>')
