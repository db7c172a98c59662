"""The format-neutral blocks that sections consist of and that every renderer draws."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeAlias

from reporter.document.charts import Chart, Style
from reporter.document.extras import SectionExtras
from reporter.text import format_list

UNDEFINED_TEXT = "not defined"

if TYPE_CHECKING:
    # The PDF worker unpickles blocks, and must not import pydantic.
    from reporter.results.checks import Status

INTERVAL_NOTE = "Grey figures are 95% intervals."
MAX_NARROW_TABLE_COLUMNS = 3
"""A table with more columns takes the full width if it is alone in its row."""


@dataclass(frozen=True)
class Link:
    """A cross-reference: the last occurrence of `text` in a cell or paragraph, and its target."""

    text: str
    anchor: str
    """The `anchor` of a table or figure, or the `key` of a section."""


def split_at_links(text: str, links: Sequence[Link]) -> list[tuple[str, str]]:
    """Split `text` into (fragment, anchor) pairs. The anchor is empty outside `links`."""
    fragments: list[tuple[str, str]] = []
    # Search from the end, since the user's text precedes the references.
    for link in reversed(links):
        text, match, suffix = text.rpartition(link.text)
        fragments[:0] = [(match, link.anchor), (suffix, "")]
    return [fragment for fragment in [(text, ""), *fragments] if fragment[0]]


@dataclass(frozen=True)
class Cell:
    """A table cell. Pages print `text`; a workbook stores `value`, `low` and `high`."""

    text: str
    is_numeric: bool = False
    value: float | None = None
    low: float | None = None
    high: float | None = None
    number_format: str = "General"
    detail: str = ""
    """Secondary text after the value, such as its interval."""
    footnote: str | None = None
    """A sentence for the table's notes, such as why the value is undefined."""
    footnote_subject: str = ""
    """If set, `footnote` follows "<subject> is", and rows with the same one share a sentence."""
    key: Style | None = None
    """The style of a legend swatch before the text."""
    status: "Status | None" = None
    bar: tuple[float, float, float] | None = None
    """The lower bound, value and upper bound of an interval bar, as fractions of the width."""
    shade_level: int = 0
    is_bold: bool = False
    citations: Sequence["Evidence"] = ()
    """The checks that the cell reports. Assembly appends references to their tables to `text`."""
    links: Sequence[Link] = ()
    label: str = ""
    """Replaces the column's heading where a narrow screen prints that beside each value."""

    def append_links(self, links: Sequence[Link]) -> "Cell":
        """Return the cell with a sentence that refers to `links`, if there are any."""
        if not links:
            return self
        *leading, last = (link.text for link in links)
        references = " and ".join(filter(None, (", ".join(leading), last)))
        return replace(self, text=f"{self.text} See {references}.", links=links)


@dataclass(frozen=True)
class Evidence:
    """The checks that a table supports. An empty or None field matches every value."""

    codes: Sequence[str]
    scopes: Sequence[str] = ()
    model: str | None = None
    column: str | None = None


@dataclass(frozen=True)
class Table:
    """A table whose first column labels the rows. Without a header, it is a key-value list."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    spanner: str = ""
    """A heading over all columns but the first."""
    look: Literal["plain", "matrix", "dense", "form", "verbatim"] = "plain"
    only_in_workbook: bool = False
    model_name: str = ""
    """The model that the table describes, if only a preceding `Heading` names it."""
    has_interval_note: bool = False
    """Whether `notes` starts with `INTERVAL_NOTE`."""
    evidence: Sequence[Evidence] = ()
    is_supplementary: bool = False
    """Whether the table is long detail, which belongs in an appendix."""
    is_duplicate: bool = False
    """Whether a printed table has all values of this workbook-only one, so no appendix needs it."""
    number: str = ""
    """Such as "5.2"; set when the document is assembled."""

    @property
    def label(self) -> str:
        """Such as "Table 5.2"; empty without a number."""
        return self.number and f"Table {self.number}"

    @property
    def anchor(self) -> str:
        """The target of a `Link` to this table; empty without a number."""
        return self.number and f"table-{self.number}"

    @property
    def notes(self) -> str:
        """The text under the table on a page."""
        interval_note = INTERVAL_NOTE if self.has_interval_note else ""
        return " ".join(filter(None, (interval_note, self.workbook_notes)))

    @property
    def workbook_notes(self) -> str:
        """`notes` without `INTERVAL_NOTE`, for formats that give intervals separate columns."""
        subjects_by_footnote: dict[str, list[str]] = {}
        for cell in itertools.chain.from_iterable(self.rows):
            if cell.footnote:
                subjects = subjects_by_footnote.setdefault(cell.footnote, [])
                subjects += filter(None, [cell.footnote_subject])
        footnotes = itertools.starmap(_format_footnote, subjects_by_footnote.items())
        return " ".join(filter(None, (self.note, *footnotes)))

    def include_model_in_title(self) -> "Table":
        """Return the table with `model_name` in its title, for use without its `Heading`."""
        title = ": ".join(filter(None, (self.model_name, self.title)))
        return replace(self, title=title, model_name="")

    def truncate_rows(
        self, max_rows: int, note_template: str, *, is_on_page: bool
    ) -> list["Table"]:
        """Return the table for the page, then a complete workbook copy if rows were dropped.

        A negative `max_rows` keeps the last rows. `note_template` is prepended to the note of a
        truncated table, and may use `{count}` and `{total}`. If `is_on_page` is False, only the
        workbook copy is returned.
        """
        workbook_table = replace(self, only_in_workbook=True)
        if not is_on_page:
            return [workbook_table]
        if len(self.rows) <= abs(max_rows):
            return [self]
        rows = self.rows[:max_rows] if max_rows > 0 else self.rows[max_rows:]
        truncation_note = note_template.format(count=f"{len(rows):,}", total=f"{len(self.rows):,}")
        page_table = replace(self, rows=rows, note=f"{truncation_note} {self.note}".strip())
        return [page_table, workbook_table]


def _format_footnote(footnote: str, subjects: Sequence[str]) -> str:
    if not subjects:
        return footnote
    verb = "is" if len(subjects) == 1 else "are"
    return f"{format_list(subjects, len(subjects))} {verb} {footnote}"


@dataclass(frozen=True)
class Figure:
    """A chart with its title, caption and legend."""

    name: str
    """A file name stem, so it is unique in the report and contains no user input."""
    title: str
    chart: Chart
    caption: str
    legend: Sequence[tuple[Style, str]] = ()
    number: str = ""
    """Such as "5.2"; set when the document is assembled."""

    @property
    def label(self) -> str:
        """Such as "Figure 5.2"; empty without a number."""
        return self.number and f"Figure {self.number}"

    @property
    def anchor(self) -> str:
        """The target of a `Link` to this figure; empty without a number."""
        return self.number and f"figure-{self.number}"


@dataclass(frozen=True)
class Paragraph:
    """Plain text, after an optional bold `lead`."""

    text: str
    lead: str = ""
    is_conclusion: bool = False
    """Whether this is the conclusion that opens a section."""
    links: Sequence[Link] = ()


@dataclass(frozen=True)
class Glossary:
    """A list of terms and their definitions."""

    title: str
    terms: Mapping[str, str]


@dataclass(frozen=True)
class Heading:
    """A subheading, after an optional legend swatch in the style `key`."""

    text: str
    key: Style | None = None


@dataclass(frozen=True)
class Row:
    """Tables and figures that are side by side on a page, and stacked on a narrow screen."""

    items: Sequence[Table | Figure]
    columns: int = 2
    shares_legend: bool = False
    """Whether the first figure's legend applies to all figures."""
    captions: Sequence[str] | None = None
    """Replaces the figures' captions. Empty if a later row carries the common caption."""


Block: TypeAlias = Table | Figure | Paragraph | Glossary | Heading | Row


@dataclass(frozen=True)
class Section:
    """A top-level part of the report. `key` is one of `SECTION_NAMES`, or is set by assembly."""

    key: str
    title: str
    blocks: Sequence[Block]
    commentary: str = ""
    extras: SectionExtras | None = None
    """Content other than blocks, for a section that has a dedicated template."""
    number: str = ""
    """Such as "5", or "A" for an appendix; set when the document is assembled."""

    @property
    def label(self) -> str:
        """The text before the title: such as "5", or "Appendix A"."""
        return f"Appendix {self.number}" if self.number.isalpha() else self.number

    def map_items(self, transform: Callable[[Table | Figure], Table | Figure]) -> "Section":
        """Return the section with `transform` applied to each table and figure, in order."""

        def map_block(block: Block) -> Block:
            if isinstance(block, Row):
                return replace(block, items=[transform(item) for item in block.items])
            return transform(block) if isinstance(block, Table | Figure) else block

        return replace(self, blocks=[map_block(block) for block in self.blocks])

    def flatten_blocks(self) -> list[Block]:
        """Return the blocks with each `Row` replaced by its items."""
        return [
            leaf
            for block in self.blocks
            for leaf in (block.items if isinstance(block, Row) else [block])
        ]


def list_figures(block: Block) -> list[Figure]:
    """Return the figures of a `block` that consists only of figures; otherwise an empty list."""
    items = block.items if isinstance(block, Row) else [block]
    figures = [item for item in items if isinstance(item, Figure)]
    return figures if len(figures) == len(items) else []


def group_into_rows(
    items: Sequence[Table | Figure], column_count: int = 2, *, has_common_caption: bool = False
) -> list[Block]:
    """Group `items` into rows, followed by the workbook-only tables.

    If `has_common_caption` is True, the caption is printed once, under the last row.
    """
    page_items = [item for item in items if not _is_workbook_only(item)]
    blocks: list[Block] = []
    for start in range(0, len(page_items), column_count):
        row = Row(page_items[start : start + column_count], column_count)
        match row.items:
            case [Table() as table] if len(table.header) > MAX_NARROW_TABLE_COLUMNS:
                blocks.append(table)
            case _:
                is_last = start + column_count >= len(page_items)
                blocks.append(_merge_legends_and_captions(row, has_common_caption, is_last))
    return [*blocks, *filter(_is_workbook_only, items)]


def _is_workbook_only(item: Table | Figure) -> bool:
    return isinstance(item, Table) and item.only_in_workbook


def _merge_legends_and_captions(row: Row, has_common_caption: bool, is_last: bool) -> Row:
    figures = [item for item in row.items if isinstance(item, Figure)]
    if len(figures) < len(row.items):
        return row
    if has_common_caption:
        has_equal_legends = len({tuple(figure.legend) for figure in figures}) == 1
        captions = [figures[0].caption] if is_last else []
        return replace(row, shares_legend=has_equal_legends, captions=captions)
    if len({tuple(style for style, _ in figure.legend) for figure in figures}) == 1:
        captions = list(dict.fromkeys(figure.caption for figure in figures))
        return replace(row, shares_legend=True, captions=captions)
    return row
