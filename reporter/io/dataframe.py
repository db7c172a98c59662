"""The data source for an in-memory data frame."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from reporter.exceptions import DataError, summarize_error
from reporter.io.base import DataSource, SourceDescription
from reporter.io.fingerprint import compute_frame_sha256
from reporter.io.header import select_columns
from reporter.io.table import ColumnSelection, Table, build_table_from_columns, format_cell_value

FRAME_SOURCE_NAME = "data frame"
TEST_FRAME_SOURCE_NAME = "test data frame"
ARRAY_SOURCE_KEY = "reporter_is_array"
"""The key in `DataFrame.attrs` that marks a frame that the user passed as a bare array."""
_ARROW_EXPORT_METHODS = ("__arrow_c_stream__", "__arrow_c_array__", "__arrow_c_device_array__")


def is_data_frame(data: object) -> bool:
    """Return whether `data` is a pandas frame, a dict of columns, or exports local Arrow data."""
    return not is_spark_frame(data) and (
        _is_pandas_frame(data)
        or isinstance(data, dict)
        or any(hasattr(data, method) for method in _ARROW_EXPORT_METHODS)
    )


def is_spark_frame(data: object) -> bool:
    """Return whether `data` is a Spark DataFrame, without importing Spark."""
    return any(
        base.__module__.startswith("pyspark.") and base.__name__ == "DataFrame"
        for base in type(data).__mro__
    )


def is_array_like(value: object) -> bool:
    """Return whether `value` is a sequence, an array, a Series or a frame, and not a scalar."""
    if isinstance(value, list | tuple | range):
        return True
    # The class is inspected, because a Spark DataFrame resolves any attribute as a column.
    has_values = hasattr(type(value), "__array__") or hasattr(type(value), "toarray")
    return has_values and getattr(value, "shape", None) != ()


def is_bare_array(data: Any) -> bool:
    """Return whether `data` is an array or a list of rows, which has no column names."""
    if isinstance(data, list | tuple):
        return bool(data) and is_array_like(data[0])
    if not is_array_like(data):
        return False
    return len(getattr(data, "shape", ())) == 1 or not is_data_frame(data)


class FrameSource(DataSource):
    """A pandas frame, or any object that `pyarrow.table` accepts, such as a Polars frame."""

    def __init__(self, frame: Any, name: str = FRAME_SOURCE_NAME) -> None:
        self._frame = frame
        self._name = name

    def read_columns(self, selection: ColumnSelection) -> Table:
        """Convert the columns in `selection`, and attach the frame as the table's original."""
        frame, subject = self._frame, f"The {self._name}"
        if _is_pandas_frame(frame):
            indices = select_columns(list(map(str, frame.columns)), selection, subject)
            columns = {name: convert_series(frame.iloc[:, i]) for name, i in indices.items()}
        else:
            arrow_table = convert_frame(frame)
            indices = select_columns(arrow_table.column_names, selection, subject)
            columns = {name: arrow_table.column(i) for name, i in indices.items()}
        return build_table_from_columns(columns, self._name).attach_original(frame, indices)

    def compute_fingerprint(self, table: Table) -> str:
        """Hash the columns of `table`, which are those that the run uses."""
        return compute_frame_sha256(table.columns)

    def describe_origin(self, table: Table) -> SourceDescription:
        """Return a generic name, because a frame has neither a name nor a location."""
        return SourceDescription(self._name, locator=None)


def _is_pandas_frame(data: object) -> bool:
    # Duck typing avoids importing pandas.
    return hasattr(data, "iloc") and hasattr(data, "columns")


def convert_frame(frame: Any) -> pa.Table:
    """Return any object that `pyarrow.table` accepts as a table, or raise `DataError`."""
    try:
        return pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(
            f"The data of type {type(frame).__name__} cannot be converted to a table: "
            f"{summarize_error(error)}.",
            "Pass a path or a data frame.",
        ) from error


def convert_series(series: Any) -> pa.ChunkedArray:
    """Return the pandas `series` as an Arrow column, with NaN as null."""
    if not str(series.dtype).startswith(("period", "interval")):
        with suppress(pa.ArrowException, OverflowError):
            array = pa.array(series, from_pandas=True)
            if not isinstance(getattr(array.type, "value_type", None), pa.ExtensionType):
                return pa.chunked_array(array if isinstance(array, pa.ChunkedArray) else [array])
    # Mixed and extension types become the text that a CSV export would contain.
    cells = series.astype(object).where(series.notna(), None)
    return pa.chunked_array([pa.array(map(format_cell_value, cells), pa.string())])
