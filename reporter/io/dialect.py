"""Detecting the delimiter, header and number format of a text file from its first lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from reporter.exceptions import DataError
from reporter.io import limits
from reporter.io.header import HEADER_SEARCH_ROW_COUNT, Header, count_nonempty_cells, find_header
from reporter.io.table import ColumnSelection
from reporter.io.text_file import TextFile
from reporter.io.values import (
    DEFAULT_NA_VALUES,
    UNAMBIGUOUS_DECIMAL_COMMA_PATTERN,
    UNAMBIGUOUS_DECIMAL_POINT_PATTERN,
)

DELIMITERS = (",", ";", "\t", "|", " ")

_SIMPLE_NUMBER_PATTERN = re.compile(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_SEP_DIRECTIVE_PATTERN = re.compile(r'"?sep=(.)"?[\r\n]', re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    """The layout of a text file under one candidate delimiter."""

    delimiter: str
    header: Header
    skipped_line_count: int
    """The number of lines before the first data row."""
    sample_rows: list[list[str]]
    """The first nonempty rows after the header."""
    is_padded: bool
    """Whether spaces align the columns, or precede opening quotes."""
    exceeds_field_limit: bool = False
    """Whether a field over the limit ended the sample early."""

    @cached_property
    def decimal_comma_indices(self) -> set[int]:
        """The columns with a sample value whose comma can only be a decimal separator."""
        return {
            index
            for row in self.sample_rows
            for index, cell in enumerate(row)
            if re.fullmatch(UNAMBIGUOUS_DECIMAL_COMMA_PATTERN, cell.strip())
        }

    @property
    def may_use_point_grouping(self) -> bool:
        """Whether the point in 1.234 could be a thousands separator."""
        if self.decimal_comma_indices:
            return True
        cells = (cell.strip() for row in self.sample_rows for cell in row)
        has_points = any(re.fullmatch(UNAMBIGUOUS_DECIMAL_POINT_PATTERN, cell) for cell in cells)
        # Locales that delimit with semicolons group digits with points.
        return self.delimiter == ";" and not has_points

    def has_numeric_sample(self, column_index: int) -> bool:
        """Return whether the column has non-missing sample values, and all are plain numbers."""
        cells = {row[column_index] for row in self.sample_rows if column_index < len(row)}
        values = cells.difference(DEFAULT_NA_VALUES)
        return bool(values) and all(map(_SIMPLE_NUMBER_PATTERN.fullmatch, values))

    def compute_match_score(self) -> tuple[int, bool, float, int]:
        """Return a sort key that is highest for the most plausible delimiter."""
        has_multiple_columns = count_nonempty_cells(self.header.names) > 1
        width_counts = Counter(map(len, self.sample_rows))
        row_count = len(self.sample_rows)
        consistency = width_counts[len(self.header.names)] / row_count if row_count else 1
        # Decimal commas, and spaces within values, can also split rows into equal widths.
        priority = {" ": 0, ",": 1}.get(self.delimiter, 2)
        return self.header.match_count, has_multiple_columns, round(consistency, 1), priority


def detect_dialect(file: TextFile, selection: ColumnSelection) -> Dialect:
    """Return the dialect that a `sep=` line declares, or else the most plausible one."""
    head = list(itertools.islice(file.iter_lines(), HEADER_SEARCH_ROW_COUNT))
    for line_number, line in enumerate(head, 1):
        if "\x00" in line:
            raise file.make_encoding_error(line_number)
    directive = _SEP_DIRECTIVE_PATTERN.match(head[0]) if head else None
    if directive:
        head[0] = "\n"
    delimiters = [directive[1]] if directive and directive[1] != '"' else DELIMITERS
    candidates = [_try_delimiter(head, delimiter, selection) for delimiter in delimiters]
    dialect = max(filter(None, candidates), key=Dialect.compute_match_score, default=None)
    has_long_line = any(len(line) > limits.MAX_FIELD_LENGTH for line in head)
    # With a wrong delimiter a whole line is one field, so the limit applies to the best dialect.
    if dialect.exceeds_field_limit if dialect else has_long_line:
        raise make_field_length_error(file.name)
    if dialect is None or not (all(candidates) or has_long_line):
        raise DataError(f"{file.name} is empty.", "Export it again, with a header and rows.")
    return dialect


def make_field_length_error(location: str) -> DataError:
    """Build the error for a field longer than `MAX_FIELD_LENGTH` at `location`."""
    return DataError(
        f"{location} has a value longer than the limit of {limits.MAX_FIELD_LENGTH:,} characters.",
        "Check for an unclosed quote, or omit that column from the export.",
    )


def _try_delimiter(head: list[str], delimiter: str, selection: ColumnSelection) -> Dialect | None:
    """Parse the lines in `head` with `delimiter`. Return None if every cell is empty."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows, line_offsets = [], [0]
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            line_offsets.append(reader.line_num)
    if not any(map(count_nonempty_cells, rows)):
        return None
    header = find_header(rows, selection)
    start, stop = line_offsets[header.data_start_index], line_offsets[-1]
    data_rows = rows[header.data_start_index :]
    return Dialect(
        delimiter,
        header,
        skipped_line_count=start,
        sample_rows=[row for row in data_rows if count_nonempty_cells(row)],
        is_padded=_is_padded(head[start:stop], data_rows, delimiter),
        exceeds_field_limit=stop < len(head),
    )


def _is_padded(lines: list[str], rows: list[list[str]], delimiter: str) -> bool:
    """Return whether `lines` parse to something other than `rows` without `skipinitialspace`."""

    def strip_cells(rows: Iterable[list[str]]) -> list[list[str]]:
        return [[cell.lstrip(" ") for cell in row] for row in rows]

    try:
        return strip_cells(csv.reader(lines, delimiter=delimiter)) != strip_cells(rows)
    except csv.Error:
        return True
