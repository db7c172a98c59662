"""Locating the header row, and the selected columns in it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reporter.exceptions import DataError, MissingColumnError, quote_value, suggest_name
from reporter.io import limits
from reporter.io.table import GROUP_SIZE_COLUMN, ColumnSelection
from reporter.io.values import normalize_text
from reporter.options import format_option

SAMPLE_ROW_COUNT = 30
HEADER_SEARCH_ROW_COUNT = limits.MAX_PREAMBLE_LINES + SAMPLE_ROW_COUNT
"""The number of leading rows that a reader passes to `find_header`."""

_NUMBER_PATTERN = re.compile(r"\s*[-+]?[\d.,]*\d(e[-+]?\d+)?%?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """The column names of a file, and where its data starts."""

    names: list[str]
    data_start_index: int
    """The index of the first row after the header."""
    match_count: int
    """The number of selected columns among `names`."""


def find_header(rows: Sequence[Sequence[str]], selection: ColumnSelection) -> Header:
    """Return the first of `rows` that names the most selected columns, preferring a full row.

    At least one row must be nonempty. With `no_header`, the columns are numbered from 1.
    """
    widths = [len(row) - _count_trailing_empty_cells(row) for row in rows]
    modal_width = Counter(width for width in widths if width).most_common(1)[0][0]
    if selection.read_config.no_header:
        start = next(index for index, width in enumerate(widths) if 2 * width > modal_width)
        return Header([str(index + 1) for index in range(len(rows[start]))], start, 0)
    selected_names = set(map(normalize_column_name, selection.column_names))
    # A name can be NAME=COLUMN, which only the header can resolve.
    variants = [{name, name.partition("=")[2].strip() or name} for name in selected_names]

    def score_row(index: int) -> tuple[int, bool]:
        # A title or a row of group names can also contain a column name, but is mostly empty.
        is_full = count_nonempty_cells(rows[index]) >= max(0.75 * modal_width, min(modal_width, 2))
        cells = set(map(normalize_column_name, rows[index]))
        return sum(not names.isdisjoint(cells) for names in variants), is_full

    header_index = max((index for index, width in enumerate(widths) if width), key=score_row)
    match_count, _ = score_row(header_index)
    return Header([cell.strip() for cell in rows[header_index]], header_index + 1, match_count)


def select_columns(
    header_names: Sequence[str], selection: ColumnSelection, source_name: str
) -> dict[str, int]:
    """Map each column to read, under its name in `selection`, to its index in `header_names`."""
    limits.check_limit(
        len(header_names),
        limits.MAX_COLUMNS,
        source_name,
        "columns",
        "Export only the required columns.",
    )
    # A column name such as 21 can match a value in a data row, which is still not a header.
    if (
        not selection.read_config.no_header
        and _is_data_row(header_names)
        and all(map(str.isdigit, selection.column_names))
    ):
        raise DataError(
            f"{source_name} seems to have no header.", _format_no_header_remedy(len(header_names))
        )
    column_indices = {
        name: _find_column_index(name, header_names, selection, source_name)
        for name in selection.column_names
    }
    header_keys = set(map(normalize_column_name, header_names))
    # A saved copy of an aggregated table has its group sizes as a column.
    saved_names = [GROUP_SIZE_COLUMN] if selection.aggregation else []
    for name in (*selection.optional_columns, *saved_names):
        if normalize_column_name(name) in header_keys:
            column_indices[name] = _find_column_index(name, header_names, selection, source_name)
    if selection.includes_other_columns:
        named_indices = set(column_indices.values())
        for index, name in enumerate(header_names):
            if index in named_indices or not name.strip():
                continue
            if name in column_indices:
                raise _make_duplicate_column_error(name, source_name)
            column_indices[name] = index
    required = {*selection.text_columns, *selection.feature_columns, *selection.numeric_columns}
    return {
        name: index
        for name, index in column_indices.items()
        if name in required or name not in selection.dropped_columns
    }


def count_nonempty_cells(row: Sequence[str]) -> int:
    """Count the cells of `row` that contain more than whitespace."""
    return sum(1 for cell in row if cell.strip())


def _count_trailing_empty_cells(row: Sequence[str]) -> int:
    return next((count for count, cell in enumerate(reversed(row)) if cell.strip()), len(row))


def sanitize_column_name(name: str) -> str:
    """Return `name` as an identifier, as a converter may name the inputs of an ONNX model."""
    return re.sub(r"\W|^(?=[0-9])", "_", name)


def normalize_column_name(name: str) -> str:
    """Return the key under which a column matches a name that the user gave."""
    # Some exports replace underscores with spaces.
    return normalize_text(name.replace("_", " "))


def _find_column_index(
    column_name: str, header_names: Sequence[str], selection: ColumnSelection, source_name: str
) -> int:
    """Return the index of `column_name`, trying an exact match before the normalized ones."""
    keys: list[Callable[[str], str]] = [str, normalize_text, normalize_column_name]
    if selection.keeps_original and column_name == sanitize_column_name(column_name):
        keys.append(sanitize_column_name)
    for key in keys:
        indices = [i for i, name in enumerate(header_names) if key(name) == key(column_name)]
        if len(indices) > 1:
            raise _make_duplicate_column_error(column_name, source_name)
        if indices:
            return indices[0]
    column_count = len(header_names)
    if selection.read_config.no_header:
        remedy = f"With {format_option('no_header', True)}, columns are named 1 to {column_count}."
    elif _is_data_row(header_names):
        remedy = f"It seems to have no header. {_format_no_header_remedy(column_count)}"
    else:
        remedy = suggest_name(column_name, filter(None, header_names))
    error = MissingColumnError(f"{source_name} has no column {quote_value(column_name)}.", remedy)
    error.column_name = column_name
    raise error


def _is_data_row(cells: Sequence[str]) -> bool:
    """Return whether at least a third of `cells` are numbers, other than ascending integers."""
    numbers = [cell.strip() for cell in cells if _NUMBER_PATTERN.fullmatch(cell)]
    integers = sorted({int(number) for number in numbers if number.isdecimal()})
    return 3 * len(numbers) >= len(cells) and numbers != list(map(str, integers))


def _format_no_header_remedy(column_count: int) -> str:
    return (
        f"Pass {format_option('no_header', True)}, and refer to the columns as 1 to {column_count}."
    )


def _make_duplicate_column_error(column_name: str, source_name: str) -> DataError:
    return DataError(
        f"{source_name} has more than one column named {quote_value(column_name)}.",
        "Rename or remove all but one.",
    )
