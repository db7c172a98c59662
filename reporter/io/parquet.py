"""Reading a Parquet file, or a directory of parts."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from reporter.concurrency import map_parallel
from reporter.exceptions import DataError, quote_value, summarize_error
from reporter.io.arrow import match_pattern
from reporter.io.column_store import ColumnStore, SpilledChunks
from reporter.io.file_formats import PARQUET_SIGNATURE
from reporter.io.header import select_columns
from reporter.io.parquet_directory import (
    list_parquet_parts,
    parse_partition_values,
    reject_enclosing_table,
)
from reporter.io.table import ColumnSelection, Table, TableSource, normalize_column_type
from reporter.io.timestamps import cast_to_text
from reporter.io.values import normalize_text


@dataclass(frozen=True)
class _PartFile:
    path: Path
    name: str
    """The path as messages show it."""
    metadata: Any
    schema: pa.Schema
    partition_values: dict[str, str | None]


def is_parquet(path: Path, head: bytes) -> bool:
    """Return whether `path` is a directory, or a file whose first bytes, `head`, are Parquet's."""
    return path.is_dir() or head.startswith(PARQUET_SIGNATURE)


def read_parquet(path: Path, selection: ColumnSelection) -> Table:
    """Read the columns in `selection` from the Parquet file or directory at `path`."""
    source_name = path.resolve().name if path.is_dir() else path.name
    # A glob pattern can select a table's parts one by one, including the removed ones.
    reject_enclosing_table(path)
    parts = _open_parts(path, source_name)
    names = _list_columns(parts)
    column_indices = select_columns(names, selection, source_name)
    source_names = {key: names[index] for key, index in column_indices.items()}
    source_types = {}

    def convert_column(key: str, columns: dict[str, pa.ChunkedArray]) -> pa.ChunkedArray:
        column = columns[source_names[key]]
        # A directory name has no type, so its values are interpreted as a text file's are.
        if not _is_partition_only(source_names[key], parts):
            source_types[key] = column.type
        return normalize_column_type(column, key, source_name)

    spilled = {
        key: SpilledChunks.from_column(convert_column(key, _read_columns([name], parts)))
        for key, name in source_names.items()
        if key in selection.spilled_columns
    }
    indices = {index for key, index in column_indices.items() if key not in spilled}
    selected = [names[index] for index in sorted(indices)]
    columns = _read_columns(selected, parts)
    pa.default_memory_pool().release_unused()
    row_count = sum(part.metadata.num_rows for part in parts)
    table = Table(
        ColumnStore(
            {key: spilled.get(key) or convert_column(key, columns) for key in source_names}
        ),
        range(1, row_count + 1),
        (TableSource(source_name, row_count, "row"),),
        source_types=source_types,
    )
    if not selection.keeps_original:
        return table
    original = pa.table(columns, metadata=_select_metadata(parts[0].schema, columns))
    original_indices = {key: selected.index(name) for key, name in source_names.items()}
    return table.attach_original(original, original_indices)


@contextmanager
def open_parquet_file(path: Path, name: str, metadata: Any = None) -> Iterator[Any]:
    """Open the Parquet file at `path`. An error in this context becomes one that names `name`."""
    # Import lazily so that other formats do not load the Parquet library.
    import pyarrow.parquet

    try:
        # Pre-buffering uses 50% more memory. In nanoseconds, INT96 overflows in 2262.
        with pyarrow.parquet.ParquetFile(
            str(path), metadata=metadata, pre_buffer=False, coerce_int96_timestamp_unit="us"
        ) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        cause = summarize_error(error).rpartition("': ")[2]
        raise DataError(
            f"{name} cannot be read as Parquet: {cause}.", "Copy or export it again."
        ) from error


def _open_parts(path: Path, source_name: str) -> list[_PartFile]:
    parts = []
    for part_path in list_parquet_parts(path) if path.is_dir() else [path]:
        relative_path = part_path.relative_to(path)
        part_name = (source_name / relative_path).as_posix()
        with open_parquet_file(part_path, part_name) as file:
            values = parse_partition_values(relative_path)
            parts.append(_PartFile(part_path, part_name, file.metadata, file.schema_arrow, values))
    return parts


def _list_columns(parts: list[_PartFile]) -> list[str]:
    """Return the union of the parts' column names. A name repeated in one part stays repeated."""
    counts: Counter[str] = Counter()
    for part in parts:
        counts |= Counter(part.schema.names)
    for part in parts:
        counts |= Counter(list(part.partition_values))
    return [name for name in counts.elements() if not name.startswith("__index_level_")]


def _read_columns(columns: list[str], parts: list[_PartFile]) -> dict[str, pa.ChunkedArray]:
    part_tables = map_parallel(partial(_read_part, columns, len(parts) == 1), parts)
    return {column: _merge_column(column, parts, part_tables) for column in columns}


def _read_part(columns: list[str], use_threads: bool, part: _PartFile) -> pa.Table:
    stored = set(part.schema.names)
    with open_parquet_file(part.path, part.name, part.metadata) as file:
        return file.read([name for name in columns if name in stored], use_threads=use_threads)


def _is_partition_only(column: str, parts: list[_PartFile]) -> bool:
    """Return whether some part has `column` in its directory name but not in its schema."""
    return any(
        column in part.partition_values and column not in part.schema.names for part in parts
    )


def _merge_column(
    column: str, parts: list[_PartFile], part_tables: list[pa.Table]
) -> pa.ChunkedArray:
    uses_partition_text = _is_partition_only(column, parts)
    arrays = {}
    for part, table in zip(parts, part_tables, strict=True):
        is_stored = table.schema.get_field_index(column) >= 0
        if is_stored and column in part.partition_values:
            _check_partition_value(part, column, table[column])
        if uses_partition_text and column in part.partition_values:
            value = pa.scalar(part.partition_values[column], pa.string())
            arrays[part.name] = pa.chunked_array([pa.repeat(value, part.metadata.num_rows)])
        elif is_stored:
            arrays[part.name] = table[column]
        else:
            _reject_column_name_variant(part, column)
            arrays[part.name] = pa.chunked_array([pa.nulls(part.metadata.num_rows)])
    return _concatenate_parts(column, arrays)


def _check_partition_value(part: _PartFile, column: str, stored: pa.ChunkedArray) -> None:
    """Raise `DataError` if the `stored` values contradict the part's directory name."""
    value = part.partition_values[column]
    distinct = pa.chunked_array([stored.unique().drop_null()])
    variants = [value or ""]
    with suppress(pa.ArrowException):
        variants += cast_to_text(pa.chunked_array([[value or ""]]).cast(stored.type)).to_pylist()
    # A partition may truncate a date: month=2026-03 contains 2026-03-15.
    pattern = rf"({'|'.join(map(re.escape, variants))})([- ]\d.*)?"
    text = cast_to_text(distinct)
    if not (is_consistent := match_pattern(text, pattern)).all():
        raise DataError(
            f"In {part.name}, column {quote_value(column)} contains "
            f"{quote_value(text[int(is_consistent.argmin())].as_py())}, which differs from its "
            "partition value.",
            "Export the directory again, or rename the partition key.",
        )


def _reject_column_name_variant(part: _PartFile, column: str) -> None:
    for name in (*part.schema.names, *part.partition_values):
        if normalize_text(name) == normalize_text(column):
            raise DataError(
                f"{part.name} has a column {quote_value(name)} where other parts have "
                f"{quote_value(column)}.",
                "Export all parts with the same column names.",
            )


def _select_metadata(schema: pa.Schema, columns: dict[str, pa.ChunkedArray]) -> dict[bytes, bytes]:
    """Return the metadata of `schema`, without the pandas dtypes of columns whose type changed."""
    metadata = dict(schema.metadata or {})
    if pandas_metadata := schema.pandas_metadata:
        types = dict(zip(schema.names, schema.types, strict=True))
        changed = {name for name, values in columns.items() if types.get(name) != values.type}
        pandas_metadata["columns"] = [
            entry
            for entry in pandas_metadata["columns"]
            if entry.get("field_name", entry["name"]) not in changed
        ]
        metadata[b"pandas"] = json.dumps(pandas_metadata).encode()
    return metadata


def _concatenate_parts(column: str, arrays: dict[str, pa.ChunkedArray]) -> pa.ChunkedArray:
    """Concatenate `arrays`, keyed by part name, in a type that represents every value."""
    # Writers give an arbitrary type to a column without values.
    populated = {part: array for part, array in arrays.items() if array.null_count < len(array)}
    typed = populated or {part: array for part, array in arrays.items() if array.type != pa.null()}
    first_part, first_array = next(iter((typed or arrays).items()))
    common_type, chunks = first_array.type, []
    try:
        for part in populated:
            common_type = _find_common_type(common_type, arrays[part].type)
        for part, array in arrays.items():
            if part in populated or array.type == common_type:
                chunks += cast_array(array, common_type).chunks
            else:
                chunks.append(pa.nulls(len(array), common_type))
    except pa.ArrowException as error:
        other_part = next(name for name in populated if arrays[name].type != arrays[part].type)
        other_part = other_part if arrays[part].type == first_array.type else first_part
        raise DataError(
            f"Column {quote_value(column)} has type {arrays[part].type} in {part}, but "
            f"{arrays[other_part].type} in {other_part}.",
            "Export all parts with the same type for that column.",
        ) from error
    return pa.chunked_array(chunks, common_type)


def _find_common_type(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    """Return a type that represents both types, or raise `pa.ArrowException` if none does."""
    if left == right:
        return left
    types = [left, right]
    if not all(map(pa.types.is_dictionary, types)):
        types = [
            data_type.value_type if pa.types.is_dictionary(data_type) else data_type
            for data_type in types
        ]
    if types[0] != types[1]:
        types = [pa.int8() if data_type == pa.bool_() else data_type for data_type in types]
    schemas = [pa.schema([("column", data_type)]) for data_type in types]
    promoted = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.float64() if pa.types.is_floating(promoted) else promoted


def cast_array(array: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray:
    """Cast `array` to `data_type`, keeping the decimal digits of a float32 or decimal value."""
    if array.type == data_type:
        return array
    # Through text, float32 0.38 becomes float64 0.38 and stays on the same side of a threshold.
    if data_type == pa.float64() and (
        array.type == pa.float32() or pa.types.is_decimal(array.type)
    ):
        array = array.cast(pa.string())
    return array.cast(data_type)
