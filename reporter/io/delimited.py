"""Reading delimited text: with Arrow if the file is regular, and otherwise with `csv`."""

import csv
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from reporter.arrays import BoolArray, IntArray
from reporter.concurrency import iter_parallel
from reporter.exceptions import DataError
from reporter.io.arrow import to_mask
from reporter.io.column_builder import ColumnBuilder, create_column_builder
from reporter.io.column_store import ColumnStore, SpilledChunks
from reporter.io.dialect import Dialect, detect_dialect, make_field_length_error
from reporter.io.file_formats import (
    HEAD_BYTES,
    read_file_head,
    reject_unsupported_content,
    reject_unsupported_package,
)
from reporter.io.header import count_nonempty_cells, select_columns
from reporter.io.table import ColumnSelection, Table, TableSource, build_table_from_rows
from reporter.io.text_file import TextFile
from reporter.io.values import DEFAULT_NA_VALUES

_MAX_ARROW_BLOCK_BYTES = 2**30
_CAPACITY_FACTOR = 1.25
"""The margin on the row count that the first chunk predicts."""


def read_delimited(path: Path, selection: ColumnSelection) -> Table:
    """Read the columns in `selection` from a text file, which may be in a gzip or zip archive."""
    reject_unsupported_package(path)
    file = TextFile(path, read_file_head(path), selection.read_config.encoding)
    reject_unsupported_content(
        file.name, file.read_head(HEAD_BYTES), file.encoding, file.is_archive
    )
    dialect = detect_dialect(file, selection)
    column_indices = select_columns(dialect.header.names, selection, file.name)
    table = None
    if not dialect.is_padded:
        table = _read_with_arrow(file, dialect, column_indices, selection)
    if table is None:
        table = _read_with_csv(file, dialect, column_indices)
    return replace(table, may_use_point_grouping=dialect.may_use_point_grouping)


def _read_with_arrow(
    file: TextFile, dialect: Dialect, column_indices: dict[str, int], selection: ColumnSelection
) -> Table | None:
    """Return the table, or None unless every row is one line with as many fields as the header."""
    # If no column is selected, the first is read to count the rows.
    text_types = {str(index): pa.string() for index in column_indices.values() or [0]}
    inferred_types = text_types | _infer_column_types(dialect, column_indices, selection)
    spilled_indices = {str(column_indices[name]) for name in selection.spilled_columns}
    # If a value does not fit its inferred type, every column is read again as text.
    for column_types in (inferred_types, text_types):
        try:
            columns, blank_rows, row_count = _parse_file(
                file, dialect, column_types, spilled_indices
            )
            break
        except pa.ArrowInvalid as error:
            if not re.search("conversion error to (double|int8)", str(error)):
                return None
    pa.default_memory_pool().release_unused()
    first_line = dialect.skipped_line_count + 1
    table = Table(
        ColumnStore({name: columns[str(index)] for name, index in column_indices.items()}),
        range(first_line, first_line + row_count),
        (TableSource(file.name, row_count),),
    )
    return table.filter_rows(~_find_empty_rows(table, blank_rows, file, dialect.delimiter))


def _parse_file(
    file: TextFile,
    dialect: Dialect,
    column_types: dict[str, pa.DataType],
    spilled_indices: set[str],
) -> tuple[dict[str, pa.ChunkedArray | SpilledChunks], IntArray, int]:
    """Return the columns by index, the rows that are blank in all of them, and the row count."""
    parse_chunk = partial(_parse_chunk, dialect, column_types)
    builders: dict[str, ColumnBuilder] = {}
    blank_rows: list[IntArray] = []
    row_count = 0
    for table in iter_parallel(parse_chunk, enumerate(file.iter_chunks())):
        if not builders:
            capacity = int(table.num_rows * file.estimate_chunk_count() * _CAPACITY_FACTOR)
            builders = {
                name: SpilledChunks(data_type)
                if name in spilled_indices
                else create_column_builder(data_type, capacity)
                for name, data_type in column_types.items()
            }
        for name, builder in builders.items():
            builder.append_values(table[name])
        blank_rows.append(row_count + _find_blank_rows(table))
        row_count += table.num_rows
    columns = {
        name: builder if name in spilled_indices else builder.build_column()
        for name, builder in builders.items()
    }
    return columns, np.concatenate(blank_rows), row_count


def _infer_column_types(
    dialect: Dialect, column_indices: dict[str, int], selection: ColumnSelection
) -> dict[str, pa.DataType]:
    """Return the numeric types that Arrow can convert while parsing, keyed by column index."""
    numeric_indices = {column_indices[name] for name in selection.numeric_columns}
    if selection.converts_features:
        numeric_indices.update(filter(dialect.has_numeric_sample, column_indices.values()))
    numeric_indices -= {
        column_indices[name]
        for name in selection.text_columns
        if name not in selection.convertible_columns
    }
    numeric_indices -= {column_indices.get(name) for name in selection.optional_columns}
    if selection.read_config.decimal == "," or dialect.may_use_point_grouping:
        numeric_indices &= dialect.decimal_comma_indices
    column_types = {str(index): pa.float64() for index in numeric_indices}
    # In a source of outcomes to join, the target is optional.
    targets = {
        selection.outcome_column,
        *{*selection.class_columns} & {*selection.optional_columns},
    }
    for index in (index for name, index in column_indices.items() if name in targets):
        if all(row[index : index + 1] in (["0"], ["1"]) for row in dialect.sample_rows):
            column_types[str(index)] = pa.int8()
    return column_types


def _parse_chunk(
    dialect: Dialect, column_types: dict[str, pa.DataType], indexed_chunk: tuple[int, pa.Buffer]
) -> pa.Table:
    chunk_index, chunk = indexed_chunk
    skipped_line_count = dialect.skipped_line_count if chunk_index == 0 else 0
    # Arrow parses faster with quoting disabled.
    has_quotes = np.strings.find(np.frombuffer(chunk, f"S{len(chunk)}"), b'"')[0] >= 0
    arrow_table = pyarrow.csv.read_csv(
        pa.BufferReader(chunk),
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=min(len(chunk) + 1, _MAX_ARROW_BLOCK_BYTES),
            skip_rows=skipped_line_count,
            column_names=[str(index) for index in range(len(dialect.header.names))],
        ),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char='"' if has_quotes else False,
            ignore_empty_lines=False,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=column_types,
            include_columns=list(column_types),
            null_values=DEFAULT_NA_VALUES,
            decimal_point="," if dialect.decimal_comma_indices else ".",
        ),
    )
    # Arrow accepts an unclosed quote and merges the following lines; the line count detects it.
    if has_quotes and _count_lines(chunk) != skipped_line_count + arrow_table.num_rows:
        raise pa.ArrowInvalid("a value spans lines")
    return arrow_table


def _count_lines(chunk: pa.Buffer) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8)[:-1] == ord("\n"))) + 1


def _find_blank_rows(table: pa.Table) -> IntArray:
    """Return the indices of the rows that are null or whitespace in every column of `table`."""
    is_blank = np.ones(table.num_rows, dtype=bool)
    # Numeric columns are cheaper to test, so they come first.
    for column in sorted(table.columns, key=lambda column: column.type == pa.string()):
        if column.type != pa.string():
            is_blank &= to_mask(column.is_null())
        else:
            has_text = to_mask(pc.binary_length(column).cast(pa.bool_()))
            is_blank &= ~has_text | to_mask(pc.ascii_is_space(column))
        if not is_blank.any():
            break
    return np.flatnonzero(is_blank)


def _find_empty_rows(
    table: Table, blank_rows: IntArray, file: TextFile, delimiter: str
) -> BoolArray:
    """Return a mask of the `blank_rows` that are empty in the unselected columns of `file` too."""
    is_empty = np.zeros(len(table), dtype=bool)
    lines, consumed_count = file.iter_lines(), 0
    for row in blank_rows:
        line = next(itertools.islice(lines, table.lines[row] - consumed_count - 1, None), "")
        is_empty[row] = not line.strip(f'{delimiter}" \t\r\n')
        consumed_count = table.lines[row]
    return is_empty


def _read_with_csv(file: TextFile, dialect: Dialect, column_indices: dict[str, int]) -> Table:
    footer_lines: list[int] = []
    rows = _iter_data_rows(file, dialect, footer_lines)
    table = build_table_from_rows(rows, column_indices, file.name)
    return replace(table, non_data_lines=footer_lines)


def _iter_data_rows(
    file: TextFile, dialect: Dialect, footer_lines: list[int]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each line number and row. Append trailing single-value lines to `footer_lines`."""
    names = dialect.header.names
    min_width = max(index for index, name in enumerate(names) if name) + 1
    for line_number, row in _iter_numbered_rows(file, dialect):
        if min_width <= len(row) and (
            len(row) <= len(names) or not count_nonempty_cells(row[len(names) :])
        ):
            if footer_lines:
                raise _make_field_count_error(file, footer_lines[0], 1, min_width)
            yield line_number, row
        elif len(row) < min_width and not count_nonempty_cells(row[1:]):
            footer_lines.append(line_number)
        else:
            raise _make_field_count_error(file, line_number, len(row), min_width)


def _iter_numbered_rows(file: TextFile, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Yield each nonempty row after the header, with the number of the line that it starts on."""
    lines, raw_lines = itertools.tee(
        itertools.islice(file.iter_lines(), dialect.skipped_line_count, None)
    )
    reader = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True)
    first_line, consumed_count = dialect.skipped_line_count + 1, 0
    try:
        for row in reader:
            row_lines = list(itertools.islice(raw_lines, reader.line_num - consumed_count))
            if len(row_lines) > 1 or (row and row[-1].endswith(("\n", "\r"))):
                # Parse multiline rows strictly: an unclosed quote would merge the following rows.
                list(csv.reader(row_lines, reader.dialect, strict=True))
            if "".join(row).strip():
                yield first_line + consumed_count, row
            consumed_count = reader.line_num
    except csv.Error as error:
        location = f"{file.name}, line {first_line + consumed_count},"
        if "field limit" in str(error):
            raise make_field_length_error(location) from error
        raise DataError(
            f"{location} opens a quote that is not properly closed.",
            'Close it, or escape a quote inside a value as "".',
        ) from error


def _make_field_count_error(
    file: TextFile, line_number: int, field_count: int, expected_count: int
) -> DataError:
    noun = "field" if field_count == 1 else "fields"
    return DataError(
        f"{file.name}, line {line_number}, has {field_count} {noun}, but the header has "
        f"{expected_count}.",
        "Quote the values that contain the delimiter."
        if field_count > expected_count
        else "Complete or remove that line; if the file is truncated, export it again.",
    )
