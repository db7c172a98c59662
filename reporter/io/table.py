"""The table that every reader returns, and the selection of columns that it is read with."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.config import ReadConfig
from reporter.exceptions import DataError, quote_value
from reporter.io.arrow import from_mask, from_numbers, to_floats, to_mask
from reporter.io.column_store import ColumnStore
from reporter.io.timestamps import cast_to_text
from reporter.io.vectors import format_vector_column, is_vector_type
from reporter.options import format_option
from reporter.results.metadata import WorkbookSheet

BATCH_ROW_COUNT = 20_000
GROUP_SIZE_COLUMN = "_reporter_group_size"
"""In an aggregated table, the number of source rows that each row represents."""


@dataclass(frozen=True)
class Aggregation:
    """A request that the source group its rows by all selected columns, and count each group."""

    score_columns: tuple[str, ...]
    decimals: int | None
    """The decimals to which `score_columns` are rounded before grouping; None keeps them exact."""


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read. The table uses these names, even if the source's differ in case."""

    read_config: ReadConfig
    outcome_column: str | None = None
    """The member of `text_columns` that contains the class labels."""
    text_columns: tuple[str, ...] = ()
    numeric_columns: tuple[str, ...] = ()
    includes_other_columns: bool = False
    dropped_columns: tuple[str, ...] = ()
    feature_columns: tuple[str, ...] = ()
    """The training features, whose types are inferred from their values."""
    converts_features: bool = False
    """Whether features whose first values are numeric may be parsed as numbers, which is faster."""
    convertible_columns: tuple[str, ...] = ()
    """The `text_columns` to which `converts_features` applies too."""
    spilled_columns: tuple[str, ...] = ()
    """The `text_columns` that are used one at a time, which a reader may spill as it reads them."""
    class_columns: tuple[str, ...] = ()
    """The outcome and the predicted labels."""
    keeps_original: bool = False
    """Whether a user's model requires the unconverted columns."""
    percent_columns: tuple[str, ...] = ()
    """The columns in which 12.5% is read as 12.5."""
    optional_columns: tuple[str, ...] = ()
    """Text columns that are read if the source has them."""
    aggregation: Aggregation | None = None
    """If set, the table has one row for each group, and the column `GROUP_SIZE_COLUMN`."""

    @property
    def column_names(self) -> tuple[str, ...]:
        """The distinct names that the source must contain."""
        names = self.text_columns + self.feature_columns + self.numeric_columns
        return tuple(dict.fromkeys(names + self.dropped_columns))


@dataclass(frozen=True, eq=False)
class OriginalColumns:
    """A source's columns before any conversion, for a model that the user built."""

    data: Any
    """A pandas or Polars frame, or an Arrow table."""
    column_indices: dict[str, int]
    """Each selected column's index in `data`."""
    lines: range | IntArray
    """The line number of each row of `data`."""
    is_text: bool = False
    """Whether the source has no column types."""


@dataclass(frozen=True)
class TableSource:
    """The origin of `row_count` consecutive rows of a table."""

    name: str
    row_count: int
    location_unit: str = "line"
    """The noun for a row's position in error messages: "line" or "row"."""
    original: OriginalColumns | None = None
    sheet: WorkbookSheet | None = None
    is_test: bool = False
    """Whether this is the test file. Its rows come after those of all data files."""


@dataclass(frozen=True, eq=False)
class Table:
    """Integer, float64, boolean or string columns, with the source location of each row."""

    columns: ColumnStore
    lines: range | IntArray
    """Each row's line or row number in its source, from 1."""
    sources: tuple[TableSource, ...]
    """The sources of the rows, in row order."""
    non_data_lines: list[int] = field(default_factory=list)
    """The line numbers of the dropped notes, totals and units."""
    may_use_point_grouping: bool = False
    """Whether the point in 1.234 could be a thousands separator."""
    source_types: dict[str, pa.DataType] = field(default_factory=dict)
    """The column types that a typed source, such as a frame or a Parquet file, declares."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def name(self) -> str:
        """The name of the first source."""
        return self.sources[0].name

    def convert_to_floats(self, name: str) -> FloatArray:
        """Return the numeric column `name` with NaN for nulls. The result must not be modified.

        A float64 column that has to be copied is replaced by that copy, which frees the original.
        """
        column = self.columns[name]
        values = to_floats(column)
        if column.type == pa.float64() and (column.num_chunks > 1 or column.null_count):
            is_valid = to_mask(column.is_valid()) if column.null_count else None
            self.columns[name] = from_numbers(values, is_valid)
            del column
            pa.default_memory_pool().release_unused()
        return values

    def attach_original(
        self, data: Any, column_indices: dict[str, int], is_text: bool = False
    ) -> Self:
        """Return this single-source table with the unconverted `data` that its rows came from."""
        original = OriginalColumns(data, column_indices, self.lines, is_text)
        return replace(self, sources=(replace(self.sources[0], original=original),))

    def get_line_numbers(self) -> IntArray:
        """Return `lines` as an array."""
        if isinstance(self.lines, range):
            return np.arange(self.lines.start, self.lines.stop, dtype=np.uint32)
        return self.lines

    def get_source_indices(self) -> IntArray:
        """Return each row's index into `sources`."""
        row_counts = [source.row_count for source in self.sources]
        return np.repeat(
            np.arange(len(row_counts), dtype=np.min_scalar_type(len(row_counts))), row_counts
        )

    def get_test_mask(self) -> BoolArray:
        """Return the mask of the rows that come from the test file."""
        row_counts = [source.row_count for source in self.sources]
        return np.repeat([source.is_test for source in self.sources], row_counts)

    def count_source_rows(self, rows: IntArray | None = None) -> int:
        """Count the rows of the source that `rows`, or all rows, represent after aggregation."""
        if GROUP_SIZE_COLUMN not in self.columns:
            return len(self if rows is None else rows)
        sizes = to_floats(self.columns[GROUP_SIZE_COLUMN])
        return int((sizes if rows is None else sizes[rows]).sum())

    def filter_rows(self, mask: BoolArray) -> Self:
        """Return the rows where `mask` is True."""
        if mask.all():
            return self
        arrow_mask, columns = from_mask(mask), self.columns.copy()
        for name, column in self.columns.items():
            columns[name] = column.filter(arrow_mask)
        stops = np.cumsum([source.row_count for source in self.sources])
        return replace(
            self,
            columns=columns,
            lines=self.get_line_numbers()[mask],
            sources=tuple(
                replace(source, row_count=int(np.count_nonzero(source_mask)))
                for source, source_mask in zip(
                    self.sources, np.split(mask, stops[:-1]), strict=True
                )
            ),
        )

    def pop_column(self, name: str) -> Self:
        """Move column `name` to a new table, which holds it in memory."""
        return replace(self, columns=ColumnStore({name: self.columns.pop(name)}))

    def format_location(self, row: int) -> str:
        """Return the source and line of the row at index `row`, as in "scores.csv, line 7"."""
        source = self.sources[self.get_source_indices()[row]]
        return f"{source.name}, {source.location_unit} {self.lines[row]}"

    def make_cell_error(self, mask: BoolArray, column: str, problem: str, remedy: str) -> DataError:
        """Build an error with the location and value of the first row where `mask` is True.

        `problem` completes a sentence whose subject is the value, as in "is not a number".
        """
        row = int(mask.argmax())
        value = self.columns[column][row].as_py()
        location = f"{self.format_location(row)}, column {quote_value(column)}"
        return DataError(
            f"{location}: {quote_value('' if value is None else value)} {problem}.", remedy
        )


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of `tables`, in order. A column with several types becomes text."""
    columns = tables[0].columns.copy()
    for name in tables[0].columns:
        parts = [table.columns[name] for table in tables]
        data_type = parts[0].type if len({part.type for part in parts}) == 1 else pa.string()
        chunks = [chunk for part in parts for chunk in part.cast(data_type).chunks]
        columns[name] = pa.chunked_array(chunks, data_type)
    return Table(
        columns,
        np.concatenate([table.get_line_numbers() for table in tables]),
        tuple(source for table in tables for source in table.sources),
        source_types={
            name: data_type
            for name, data_type in tables[0].source_types.items()
            if all(table.source_types.get(name) == data_type for table in tables)
        },
        may_use_point_grouping=any(table.may_use_point_grouping for table in tables),
    )


def build_table_from_rows(
    numbered_rows: Iterable[tuple[int, Sequence[Any]]],
    column_indices: dict[str, int],
    source_name: str,
    location_unit: str = "line",
) -> Table:
    """Build a table from (line number, row) pairs. Each row must have all `column_indices`."""
    chunks: dict[str, list[pa.Array]] = {name: [] for name in column_indices}
    line_chunks = [np.empty(0, np.uint32)]
    rows = iter(numbered_rows)
    while batch := list(itertools.islice(rows, BATCH_ROW_COUNT)):
        line_chunks.append(np.array([line_number for line_number, _ in batch], np.uint32))
        for name, index in column_indices.items():
            chunks[name].append(_convert_cells([row[index] for _, row in batch]))
    columns = ColumnStore({name: _to_chunked_array(arrays) for name, arrays in chunks.items()})
    lines = np.concatenate(line_chunks)
    return Table(columns, lines, (TableSource(source_name, len(lines), location_unit),))


def build_table_from_columns(columns: dict[str, pa.ChunkedArray], source_name: str) -> Table:
    """Build a table from typed `columns`, whose rows are numbered from 1."""
    row_count = len(next(iter(columns.values()), ()))
    return Table(
        ColumnStore(
            {
                name: normalize_column_type(column, name, source_name)
                for name, column in columns.items()
            }
        ),
        range(1, row_count + 1),
        (TableSource(source_name, row_count, "row"),),
        source_types={name: column.type for name, column in columns.items()},
    )


def format_cell_value(cell: Any) -> str:
    """Return `cell` as text, with None as "" and 3.0 as "3"."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def _convert_cells(cells: Sequence[Any]) -> pa.Array:
    """Return float64 if `cells` contains only floats and empty cells, and otherwise text."""
    if set(map(type, cells)) <= {str}:
        return pa.array(cells, pa.string())
    if all(type(cell) is float or cell in ("", None) for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    return pa.array([format_cell_value(cell) for cell in cells], pa.string())


def _to_chunked_array(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if chunks and all(chunk.type == pa.float64() for chunk in chunks):
        return pa.chunked_array(chunks)
    return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())


def normalize_column_type(column: pa.ChunkedArray, name: str, source_name: str) -> pa.ChunkedArray:
    """Cast `column` to an integer, float64, boolean or string type. Vectors become text."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        # Arrow cannot decode a dictionary of string views, which Polars exports.
        if pa.types.is_string_view(data_type.value_type):
            column = column.cast(pa.dictionary(data_type.index_type, pa.string()))
        return normalize_column_type(column.cast(column.type.value_type), name, source_name)
    if pa.types.is_integer(data_type) or data_type in (pa.float64(), pa.bool_()):
        return column
    try:
        is_vector = is_vector_type(data_type)
        text = format_vector_column(column) if is_vector else cast_to_text(column)
    except pa.ArrowException as error:
        raise DataError(
            f"In {source_name}, column {quote_value(name)} has the unsupported type {data_type}.",
            f"Convert it to numbers or text, or exclude it with {format_option('drops')}.",
        ) from error
    # Through text, float32 0.38 becomes float64 0.38 and stays on the same side of a threshold.
    is_numeric = pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)
    return text.cast(pa.float64()) if is_numeric else text
