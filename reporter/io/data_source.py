"""The registry of data sources, and reading a cleaned table from any of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from reporter.config.fields import FrameInput
from reporter.exceptions import ConfigError, DataError
from reporter.extras import require_extra
from reporter.io.base import DatabaseInput, DataSource
from reporter.io.cleaning import apply_na_values, drop_non_data_rows
from reporter.io.dataframe import TEST_FRAME_SOURCE_NAME, FrameSource, is_data_frame, is_spark_frame
from reporter.io.file_source import FileSource, is_path
from reporter.io.table import GROUP_SIZE_COLUMN, ColumnSelection, Table
from reporter.options import format_option


class SourceType(NamedTuple):
    """A predicate on the caller's `data`, and the constructor of the source that reads it."""

    matches: Callable[[object], bool]
    open: Callable[[Any], DataSource]


def _open_database(database: DatabaseInput) -> DataSource:
    with require_extra("sql", "Reading a database"):
        from reporter.io.sql import SqlSource
    return SqlSource(database)


def _open_spark_frame(frame: object) -> DataSource:
    from reporter.io.spark import SparkSource

    return SparkSource(frame)


SOURCE_TYPES = [
    SourceType(is_path, FileSource),
    SourceType(lambda data: isinstance(data, DatabaseInput), _open_database),
    SourceType(
        lambda data: isinstance(data, FrameInput),
        lambda test: FrameSource(test.frame, TEST_FRAME_SOURCE_NAME),
    ),
    SourceType(is_spark_frame, _open_spark_frame),
    SourceType(is_data_frame, FrameSource),
]
"""The first entry that matches opens the data."""


def read_table(data: object, selection: ColumnSelection) -> Table:
    """Open `data`, such as a `Path` or a data frame, and read the columns in `selection`."""
    return read_clean_table(open_source(data), selection)


def open_source(data: object) -> DataSource:
    """Open `data` with the first matching entry of `SOURCE_TYPES`."""
    for source_type in SOURCE_TYPES:
        if source_type.matches(data):
            return source_type.open(data)
    raise DataError(
        f"The data has the unsupported type {type(data).__name__}.", "Pass a path or a data frame."
    )


def read_clean_table(
    source: DataSource, selection: ColumnSelection, allow_empty: bool = False
) -> Table:
    """Read `selection` from `source`, apply `na_values` and drop the non-data rows."""
    table = source.read_columns(selection)
    if selection.keeps_original and table.sources[0].original is None:
        column_indices = {name: index for index, name in enumerate(table.columns)}
        table = table.attach_original(pa.table(dict(table.columns)), column_indices, is_text=True)
    if selection.aggregation is not None and GROUP_SIZE_COLUMN not in table.columns:
        raise ConfigError(
            f"{format_option('aggregate', True)} requires a database or a Spark DataFrame, but the "
            f"data is {table.name}.",
            "Remove it.",
        )
    rounded_columns = _get_rounded_columns(table, selection)
    table = apply_na_values(table, selection)
    # The engine applied `na_values` before rounding, which can turn a valid score into one.
    table.columns.update(rounded_columns)
    if source.may_have_non_data_rows:
        table = drop_non_data_rows(table, selection)
    if not len(table) and not allow_empty:
        if source.may_have_non_data_rows:
            raise DataError(f"{table.name} has a header but no rows.", "Export it again.")
        raise DataError(f"{table.name} has no rows.", "Check its filters, and that it is loaded.")
    return table


def _get_rounded_columns(table: Table, selection: ColumnSelection) -> dict[str, pa.ChunkedArray]:
    aggregation = selection.aggregation
    if aggregation is None or aggregation.decimals is None:
        return {}
    return {
        name: column for name, column in table.columns.items() if name in aggregation.score_columns
    }
