"""The data source for a Spark DataFrame: Spark groups the rows, and returns only the groups."""

import re
from typing import Any

from reporter.exceptions import DataError, ReporterError, quote_value, summarize_error
from reporter.io import aggregation
from reporter.io.aggregation import ScoreRounding, build_group_table, check_group_count
from reporter.io.base import DataSource, SourceDescription
from reporter.io.fingerprint import compute_unordered_sha256
from reporter.io.header import select_columns
from reporter.io.table import GROUP_SIZE_COLUMN, ColumnSelection, Table
from reporter.options import format_option

SPARK_SOURCE_NAME = "Spark DataFrame"
_ERROR_SUBJECT = "The Spark DataFrame"


class SparkSource(DataSource):
    """A classic, Spark Connect or pandas-on-Spark DataFrame, which is computed once."""

    may_have_non_data_rows = False
    is_always_aggregated = True

    def __init__(self, frame: Any) -> None:
        self._frame = frame.to_spark() if hasattr(type(frame), "to_spark") else frame

    def read_columns(self, selection: ColumnSelection) -> Table:
        """Group the rows by the columns in `selection`, and collect the groups through Arrow."""
        try:
            names, groups = self._build_groups(selection)
            arrow_table = groups.limit(aggregation.MAX_GROUP_COUNT + 1).toArrow()
        except (ReporterError, MemoryError):
            raise
        except Exception as error:
            # The exceptions of pyspark, Py4J and gRPC have no other base class in common.
            raise DataError(
                f"Spark could not group the DataFrame: {_summarize_root_cause(error)}.",
                "Check that the session is running and that the DataFrame can be computed. If the "
                f"driver ran out of memory, set {format_option('round_scores', 3)}.",
            ) from error
        check_group_count(len(arrow_table), _ERROR_SUBJECT)
        columns = dict(zip(names, arrow_table.columns, strict=True))
        return build_group_table(columns, SPARK_SOURCE_NAME)

    def compute_fingerprint(self, table: Table) -> str:
        """Hash the groups and their sizes."""
        return compute_unordered_sha256(table.columns)

    def describe_origin(self, table: Table) -> SourceDescription:
        """Return a generic name, because a DataFrame has neither a name nor a location."""
        return SourceDescription(SPARK_SOURCE_NAME, locator=None)

    def _build_groups(self, selection: ColumnSelection) -> tuple[list[str], Any]:
        """Return the column names of the groups, and the DataFrame that computes them."""
        from pyspark.sql import functions

        fields = self._frame.schema.fields
        indices = select_columns([field.name for field in fields], selection, _ERROR_SUBJECT)
        # Renaming by position avoids parsing names that contain dots or backticks.
        frame = self._frame.toDF(*(f"column_{index}" for index in range(len(fields))))
        columns = {name: functions.col(f"column_{index}") for name, index in indices.items()}
        sizes = columns.pop(GROUP_SIZE_COLUMN, None)
        group_size = functions.count("*") if sizes is None else functions.sum(sizes)
        rounding = ScoreRounding.from_selection(selection)
        keys = [
            _build_key(column, fields[indices[name]].dataType, name, rounding).alias(f"key_{index}")
            for index, (name, column) in enumerate(columns.items())
        ]
        return [*columns, GROUP_SIZE_COLUMN], frame.groupBy(*keys).agg(group_size.alias("size"))


def _build_key(column: Any, data_type: Any, name: str, rounding: ScoreRounding) -> Any:
    """Return the expression by which `column` is grouped, of a type that a `Table` can hold."""
    from pyspark.sql import functions, types

    if data_type.typeName() == "vectorudt":
        from pyspark.ml.functions import vector_to_array

        column = functions.when(column.isNotNull(), vector_to_array(column))
        data_type = types.ArrayType(types.DoubleType())
    is_array = isinstance(data_type, types.ArrayType)
    value_type = data_type.elementType if is_array else data_type
    is_numeric = isinstance(value_type, types.NumericType | types.BooleanType)
    if not is_numeric and name in rounding.columns:
        raise DataError(
            f"In the Spark DataFrame, column {quote_value(name)} has the type "
            f"{data_type.simpleString()}, which {format_option('round_scores')} cannot round.",
            "Cast it to double.",
        )
    if name in rounding.columns and is_array:
        return functions.transform(column, lambda item: _round_score(item, value_type, rounding))
    if name in rounding.columns:
        rounded = _round_score(column, value_type, rounding)
        is_sentinel = _to_double(column, value_type).isin(list(rounding.sentinels))
        return functions.when(~is_sentinel, rounded) if rounding.sentinels else rounded
    if is_numeric:
        return column
    is_scalar = isinstance(data_type, types.AtomicType | types.NullType)
    if not is_scalar or isinstance(data_type, types.BinaryType):
        raise DataError(
            f"In the Spark DataFrame, column {quote_value(name)} has the unsupported type "
            f"{data_type.simpleString()}.",
            "Convert it to numbers or text.",
        )
    # As text, a timestamp keeps its date in the session's time zone; Arrow would give it in UTC.
    return column.cast("string")


def _round_score(column: Any, value_type: Any, rounding: ScoreRounding) -> Any:
    from pyspark.sql import functions

    score = _to_double(column, value_type)
    rounded = functions.floor(score * rounding.scale + 0.5) / rounding.scale
    is_roundable = functions.abs(score) < rounding.max_magnitude
    return functions.when(is_roundable, rounded).otherwise(score)


def _to_double(column: Any, value_type: Any) -> Any:
    # Through text, float32 0.285 becomes float64 0.285, as it does when it is collected.
    return (column.cast("string") if value_type.typeName() == "float" else column).cast("double")


def _summarize_root_cause(error: Exception) -> str:
    """Return the innermost cause in a JVM stack trace, whose first line names only the RPC."""
    causes = re.findall(r"^(?:Caused by)?: (.+)", str(error), re.MULTILINE)
    return summarize_error(causes[-1] if causes else error)
