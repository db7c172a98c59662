"""Removing what is not data from a table: missing-value codes, and totals, units and notes rows."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import MISSING_CODE, BoolArray
from reporter.exceptions import DataError
from reporter.io import limits
from reporter.io.arrow import (
    encode_dictionary,
    from_mask,
    match_pattern,
    to_floats,
    to_trimmed_text,
)
from reporter.io.table import GROUP_SIZE_COLUMN, ColumnSelection, Table
from reporter.io.values import (
    MAX_VARIANTS_PER_LABEL,
    NumberFormatMatches,
    count_distinct_in_head,
    encode_text_column,
    normalize_label,
    parse_number_column,
)

MAX_NON_DATA_ROWS_PER_END = 5
"""The maximum number of non-data rows at each end of a table."""
WINDOW_RADIUS = 20
"""Half the size of the window of rows with which a candidate row is compared."""

_TOTAL_LABEL_PATTERN = re.compile(
    r"((grand |sub-?)?(totale?s?|sum|average|mean)|summe|gesamt|totaal|合計)\b.*"
)


def apply_na_values(table: Table, selection: ColumnSelection) -> Table:
    """Return `table` with nulls instead of the values in `selection.read_config.na_values`."""
    na_values = selection.read_config.na_values
    if not na_values:
        return table
    columns = table.columns.copy()
    for name, column in table.columns.items():
        if name == GROUP_SIZE_COLUMN:
            continue
        # A missing-value code such as 0 or -1 can also be one of the two class labels.
        if name in selection.class_columns and _count_labels(column) <= 2:
            continue
        if (is_missing := _match_na_values(column, na_values)).any():
            nulls = pa.nulls(len(column), column.type)
            columns[name] = pc.if_else(from_mask(is_missing), nulls, column)
    return replace(table, columns=columns)


def _count_labels(column: pa.ChunkedArray) -> int:
    codes, _ = encode_text_column(column)
    return len(np.unique(codes[codes >= 0]))


def _match_na_values(column: pa.ChunkedArray, na_values: tuple[str, ...]) -> BoolArray:
    if column.type == pa.float64():
        numbers = []
        for text in na_values:
            with suppress(ValueError):
                numbers.append(float(text.replace(",", ".")))
        return np.isin(to_floats(column), numbers)
    codes, distinct = encode_dictionary(column)
    pattern = "|".join(map(_build_na_pattern, na_values))
    return np.append(match_pattern(to_trimmed_text(distinct), pattern), False)[codes]


def _build_na_pattern(na_value: str) -> str:
    """Return a pattern in which -999 also matches -999.0 and -999,00."""
    if integer := re.fullmatch(r"(-?\d+)([.,]0+)?", na_value.strip()):
        return rf"{integer[1]}([.,]0{{1,2}}|[.,]0{{4,}})?|{re.escape(integer[0])}"
    return re.escape(na_value.strip())


def drop_non_data_rows(table: Table, selection: ColumnSelection) -> Table:
    """Move leading and trailing totals, units and notes from the rows to `non_data_lines`.

    A row is dropped only if its outcome is missing or occurs in no other row.
    """
    outcome_column, row_count = selection.outcome_column, len(table)
    if outcome_column is None or row_count < 4:
        return table
    max_label_count = MAX_VARIANTS_PER_LABEL * limits.MAX_CLASSES
    if count_distinct_in_head(table.columns[outcome_column]) > max_label_count:
        return table
    detector = _NonDataRowDetector(table, outcome_column, selection)
    edge_size = min(MAX_NON_DATA_ROWS_PER_END, row_count // 3)
    non_data_rows = [
        *takewhile(detector.is_non_data_row, range(row_count)[:edge_size]),
        *takewhile(detector.is_non_data_row, range(row_count)[::-1][:edge_size]),
    ]
    if not non_data_rows:
        return table
    is_data = np.ones(row_count, dtype=bool)
    is_data[non_data_rows] = False
    lines = sorted([*table.non_data_lines, *(int(table.lines[row]) for row in non_data_rows)])
    return replace(table.filter_rows(is_data), non_data_lines=lines)


class _NonDataRowDetector:
    def __init__(self, table: Table, outcome_column: str, selection: ColumnSelection) -> None:
        self._table = table
        self._outcome_column = outcome_column
        self._numeric_columns = selection.numeric_columns
        self._decimal = selection.read_config.decimal or "."

    def is_non_data_row(self, row: int) -> bool:
        """Return whether the row at index `row` contains totals, units or a note."""
        outcome = self._get_cell_text(self._outcome_column, row)
        if outcome and not self._is_unique(self._outcome_column, row):
            return False
        cells = {name: self._get_cell_text(name, row) for name in self._table.columns}
        del cells[self._outcome_column]
        if self._is_total_row(row, outcome, cells):
            return True
        return self._is_annotation_row(row, outcome, cells)

    def _is_total_row(self, row: int, outcome: str, cells: dict[str, str]) -> bool:
        # A segment can be named Average, so the label must be unique in its column.
        for name, cell in ({self._outcome_column: outcome} | cells).items():
            if _TOTAL_LABEL_PATTERN.fullmatch(normalize_label(cell)) and self._is_unique(name, row):
                return True
        return any(self._is_column_sum(name, row) for name in self._list_numeric_candidates())

    def _is_annotation_row(self, row: int, outcome: str, cells: dict[str, str]) -> bool:
        """Detect a note, whose other cells are empty, or units, which are text among numbers."""
        numeric_cells = [cells[name] for name in self._numeric_columns if name in cells]
        if outcome and cells and not any(cell.strip("-") for cell in cells.values()):
            return True
        if outcome and numeric_cells and not any(map(str.isdigit, "".join(numeric_cells))):
            return True
        return any(
            self._is_text_among_numbers(name, row) for name in self._list_numeric_candidates()
        )

    def _list_numeric_candidates(self) -> list[str]:
        """Return the columns to test for sums and for text among numbers."""
        # In a multiclass outcome, one additional label is no evidence of a non-data row.
        _, labels = encode_text_column(self._table.columns[self._outcome_column])
        return [
            name for name in self._table.columns if name != self._outcome_column or len(labels) <= 3
        ]

    def _get_cell_text(self, name: str, row: int) -> str:
        return to_trimmed_text(self._table.columns[name].slice(row, 1)).to_pylist()[0] or ""

    def _get_window(self, name: str, row: int) -> tuple[pa.ChunkedArray, int]:
        """Return the slice of column `name` around `row`, and the index of `row` in that slice."""
        start = max(0, row - WINDOW_RADIUS)
        return self._table.columns[name].slice(start, 2 * WINDOW_RADIUS), row - start

    def _is_unique(self, name: str, row: int) -> bool:
        # The window nearly always contains a duplicate, which avoids scanning the whole column.
        for column, index in (self._get_window(name, row), (self._table.columns[name], row)):
            codes, distinct = encode_text_column(column)
            if codes[index] == MISSING_CODE:
                return True
            keys = np.array([normalize_label(text or "") for text in distinct.to_pylist()])
            if np.isin(codes, np.flatnonzero(keys == keys[codes[index]])).sum() > 1:
                return False
        return True

    def _is_text_among_numbers(self, name: str, row: int) -> bool:
        window, index = self._get_window(name, row)
        is_text = NumberFormatMatches.from_column(window).is_non_numeric
        return bool(is_text[index]) and is_text.sum() <= min(
            MAX_NON_DATA_ROWS_PER_END, len(window) // 3
        )

    def _is_column_sum(self, name: str, row: int) -> bool:
        try:
            values = parse_number_column(self._table, name, self._decimal)
        except DataError:
            return False
        other_values = np.delete(values, row)
        total = np.nansum(other_values)
        return bool(
            total > np.fmax.reduce(other_values) and np.isclose(values[row], total, rtol=1e-3)
        )
