"""Estimates that keep titles aligned in a row, and headings on the page of their content."""

import math
from typing import NamedTuple

from reporter.document.blocks import (
    Block,
    Figure,
    Glossary,
    Heading,
    Paragraph,
    Row,
    Section,
    Table,
)
from reporter.document.table_layout import compute_table_layout, measure_text

TITLE_LINE_LENGTHS = {2: 50, 3: 32}
"""The characters that fit in a line of a title, by the number of columns in its row."""
MAX_SHORT_TABLE_ROWS = 5
MAX_OPENING_TEXT_LENGTH = 900
"""The characters before a section's first table or figure that move to a new page with it."""
TITLE_HEIGHT = 15
TABLE_ROW_HEIGHT = 14
DEFINITION_HEIGHT = 11
MIN_SPACER_HEIGHT, MAX_SPACER_HEIGHT = 100, 400
"""In points. A shorter block seldom overflows a page, and a spacer must fit on an empty one."""


class SectionOpening(NamedTuple):
    """The start of a section, which no page break divides. `blocks.html` reads the members."""

    text_block_count: int
    """The number of leading blocks that stay on the page of their successor."""
    includes_item: bool
    """Whether the last of those successors is the first table or figure."""
    is_tall: bool


def count_title_lines(row: Row) -> int:
    """Return the line count of the longest title in `row`. A long title breaks after its colon."""
    line_length = TITLE_LINE_LENGTHS.get(row.columns)
    titles = [f"{item.label} {item.title}" for item in row.items]
    if line_length is None or len(titles) == 1 or max(map(measure_text, titles)) <= line_length:
        return 1
    return max(
        sum(math.ceil(measure_text(part) / line_length) for part in title.split(": ", 1))
        for title in titles
    )


def measure_section_opening(section: Section) -> SectionOpening:
    """Return the blocks of `section` that stay on the page of its heading."""
    text_length = len(section.commentary)
    for index, block in enumerate(section.blocks):
        if isinstance(block, Paragraph | Heading):
            text_length += len(block.text)
        elif not (isinstance(block, Table) and block.only_in_workbook):
            if text_length > MAX_OPENING_TEXT_LENGTH:
                return SectionOpening(1, includes_item=False, is_tall=False)
            is_short = isinstance(block, Table) and len(block.rows) <= MAX_SHORT_TABLE_ROWS
            return SectionOpening(index, includes_item=True, is_tall=index > 0 and not is_short)
    return SectionOpening(0, includes_item=False, is_tall=False)


def estimate_unbroken_height(block: Block, opens_section: bool = False) -> int:
    """Return a lower bound in points on the height that `block` needs on one page.

    Return 0 for a block that a page break may divide, or that is under `MIN_SPACER_HEIGHT`.
    """
    if isinstance(block, Table) and not compute_table_layout(block, 1, opens_section).stays_whole:
        return 0
    height = max(map(_estimate_min_height, block.items if isinstance(block, Row) else [block]))
    return min(height, MAX_SPACER_HEIGHT) if height >= MIN_SPACER_HEIGHT else 0


def _estimate_min_height(block: Block) -> int:
    match block:
        case Figure():
            return TITLE_HEIGHT + block.chart.height
        case Table(look="plain" | "matrix", only_in_workbook=False):
            return TITLE_HEIGHT + TABLE_ROW_HEIGHT * (len(block.rows) + bool(block.header))
        case Glossary():
            return TITLE_HEIGHT + DEFINITION_HEIGHT * len(block.terms) // 2
    return 0
