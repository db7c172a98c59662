"""Conversion of the user's Markdown to Word paragraphs, lists and tables."""

from collections.abc import Iterator

from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from reporter.render.docx.markup import (
    EMPTY,
    build_cell,
    build_paragraph,
    build_row,
    build_run,
    build_spacer,
    build_table,
)
from reporter.render.templating import create_markdown_parser

LIST_INDENT = 300
"""For each level, in twips."""
MAX_LIST_LEVEL = 8

_INLINE_PROPERTIES = {"strong": "<w:b/>", "em": "<w:i/>"}
_ALIGNMENTS = {"text-align:right": "right", "text-align:center": "center"}


class MarkdownConverter:
    """Converts Markdown, and collects the numbering definitions of its lists."""

    def __init__(self, text_width: int) -> None:
        self._text_width = text_width
        self._list_definitions: list[str] = []

    def convert_markdown(self, text: str, style: str = "Commentary") -> Markup:
        """Return the paragraphs and tables of `text`. Plain paragraphs get the style `style`."""
        root = SyntaxTreeNode(create_markdown_parser().parse(text))
        return EMPTY.join(self._convert_blocks(root, style, 0))

    def build_numbering(self) -> Markup:
        """Return the children of `w:numbering`, for all lists converted so far."""
        instances = (
            f'<w:num w:numId="{list_id}"><w:abstractNumId w:val="{list_id}"/></w:num>'
            for list_id in range(1, len(self._list_definitions) + 1)
        )
        return Markup("".join((*self._list_definitions, *instances)))

    def _convert_blocks(self, parent: SyntaxTreeNode, style: str, level: int) -> Iterator[Markup]:
        for node in parent.children:
            yield from self._convert_block(node, style, level)

    def _convert_block(self, node: SyntaxTreeNode, style: str, level: int) -> Iterator[Markup]:
        indent = Markup(f'<w:ind w:left="{_compute_indent(level - 1)}"/>') if level else EMPTY
        match node.type:
            case "paragraph":
                yield build_paragraph(_convert_inline(node), style, properties=indent)
            case "heading":
                # In the outline, the user's headings rank below the report's.
                yield build_paragraph(_convert_inline(node), "Heading2")
            case "fence" | "code_block":
                code = build_run(node.content.rstrip("\n"), "Code")
                yield build_paragraph(code, style, properties=indent)
            case "blockquote":
                yield from self._convert_blocks(node, "Quote", level)
            case "bullet_list" | "ordered_list":
                yield from self._convert_list(node, min(level, MAX_LIST_LEVEL))
            case "table":
                yield self._convert_table(node) + build_spacer()
            case "hr":
                yield build_spacer()

    def _convert_list(self, node: SyntaxTreeNode, level: int) -> Iterator[Markup]:
        list_id = self._define_list(node, level)
        numbering = Markup(
            f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{list_id}"/></w:numPr>'
        )
        for item in node.children:
            blocks = list(item.children)
            starts_with_text = bool(blocks) and blocks[0].type == "paragraph"
            runs = _convert_inline(blocks.pop(0)) if starts_with_text else EMPTY
            yield build_paragraph(runs, "ListParagraph", properties=numbering)
            for block in blocks:
                yield from self._convert_block(block, "ListParagraph", level + 1)

    def _define_list(self, node: SyntaxTreeNode, level: int) -> int:
        """Return the id of a new numbering definition, so that each list counts by itself."""
        list_id, is_ordered = len(self._list_definitions) + 1, node.type == "ordered_list"
        start = int(node.attrs.get("start", 1))
        levels = "".join(
            f'<w:lvl w:ilvl="{index}"><w:start w:val="{start if index == level else 1}"/>'
            f'<w:numFmt w:val="{"decimal" if is_ordered else "bullet"}"/>'
            f'<w:lvlText w:val="{f"%{index + 1}." if is_ordered else "•"}"/><w:pPr>'
            f'<w:ind w:left="{_compute_indent(index)}" w:hanging="{LIST_INDENT}"/></w:pPr></w:lvl>'
            for index in range(MAX_LIST_LEVEL + 1)
        )
        self._list_definitions.append(
            f'<w:abstractNum w:abstractNumId="{list_id}">{levels}</w:abstractNum>'
        )
        return list_id

    def _convert_table(self, node: SyntaxTreeNode) -> Markup:
        rows = [row for group in node.children for row in group.children]
        column_count = len(rows[0].children)
        width = self._text_width // column_count
        converted_rows = [
            build_row((_convert_cell(cell, width) for cell in row.children), is_header=index == 0)
            for index, row in enumerate(rows)
        ]
        return build_table(converted_rows, [width] * column_count, "ReportTable", has_header=True)


def _compute_indent(level: int) -> int:
    return 200 + LIST_INDENT * (level + 1)


def _convert_cell(cell: SyntaxTreeNode, width: int) -> Markup:
    alignment = _ALIGNMENTS.get(str(cell.attrs.get("style")), "left")
    properties = Markup(f'<w:jc w:val="{alignment}"/>')
    paragraph = build_paragraph(_convert_inline(cell), "TableText", properties=properties)
    return build_cell(paragraph, width)


def _convert_inline(node: SyntaxTreeNode, ancestor_types: frozenset[str] = frozenset()) -> Markup:
    """Return the runs of `node`. A link is followed by its URL as text, and is not clickable."""
    properties = Markup(
        "".join(xml for name, xml in _INLINE_PROPERTIES.items() if name in ancestor_types)
    )
    match node.type:
        case "text":
            return build_run(node.content, properties=properties)
        case "code_inline":
            return build_run(node.content, "Code", properties)
        case "softbreak":
            return build_run(" ")
        case "hardbreak":
            return build_run("\n")
    runs = EMPTY.join(
        _convert_inline(child, ancestor_types | {node.type}) for child in node.children
    )
    if node.type == "link" and node.markup != "autolink":
        runs += build_run(f" ({node.attrs['href']})", "Muted")
    return runs
