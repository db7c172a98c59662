"""Parse feature columns as numbers, dates or categories."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import pyarrow as pa

from reporter.arrays import (
    MISSING_CODE,
    BoolArray,
    Categories,
    Column,
    IntArray,
    RowIndexer,
    count_codes,
)
from reporter.concurrency import map_parallel
from reporter.config import ReadConfig
from reporter.dataset.dates import is_date_column, parse_date_column
from reporter.exceptions import DataError
from reporter.io.arrow import match_pattern
from reporter.io.table import OriginalColumns, Table
from reporter.io.values import (
    NumberFormatMatches,
    encode_text_column,
    parse_number_column,
)

FeatureKind: TypeAlias = Literal["number", "category", "date"]

MIN_NUMERIC_FRACTION = 0.9
MAX_LOW_CARDINALITY = 20
_INFINITY_PATTERN = "[-+]?inf(inity)?"
_LABEL_PATTERN = "[a-mo-z].*"
"""No number starts with a letter, and a missing value only with n."""
_LABEL_PROBE_ROW_COUNT = 100


@dataclass(frozen=True, eq=False)
class FeatureColumn:
    """A parsed feature. Dates are days since 1970-01-01."""

    kind: FeatureKind
    values: Column

    def __getitem__(self, rows: RowIndexer) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def is_missing(self) -> BoolArray:
        """Whether each row's value is missing."""
        if isinstance(self.values, Categories):
            return np.asarray(self.values.codes == MISSING_CODE)
        return np.isnan(self.values)


def parse_feature_column(
    table: Table, column: str, config: ReadConfig, kind: FeatureKind | None = None
) -> FeatureColumn:
    """Parse `column` as `kind`, which is inferred from the values if it is None."""
    values, source_type = table.columns[column], table.source_types.get(column)
    if kind is None and source_type is not None and pa.types.is_dictionary(source_type):
        kind = "category"
    may_be_numeric = kind in (None, "number")
    if may_be_numeric and not _has_leading_labels(values):
        # After an error, the distinct values decide whether the column is categorical.
        with suppress(DataError):
            return FeatureColumn("number", parse_number_column(table, column, config.decimal))

    codes, distinct = encode_text_column(values)
    if may_be_numeric:
        counts = count_codes(codes, len(distinct))
        if match_pattern(distinct, "true|false")[counts > 0].all():
            is_true = np.append(match_pattern(distinct, "true"), np.nan)
            return FeatureColumn("number", is_true[codes])
        if kind == "number" or _is_numeric_text(counts, distinct):
            return FeatureColumn("number", parse_number_column(table, column, config.decimal))
    if kind == "date" or (kind is None and is_date_column(values)):
        return FeatureColumn("date", parse_date_column(table, column, config.date_order))
    return FeatureColumn("category", Categories(codes, tuple(distinct.to_pylist())))


def _has_leading_labels(values: pa.ChunkedArray) -> bool:
    if values.type != pa.string():
        return False
    return bool(match_pattern(values[:_LABEL_PROBE_ROW_COUNT], _LABEL_PATTERN).any())


def _is_numeric_text(counts: IntArray, distinct: pa.ChunkedArray) -> bool:
    matches = NumberFormatMatches.from_column(distinct)
    text_count = counts[matches.is_non_numeric & ~match_pattern(distinct, _INFINITY_PATTERN)].sum()
    if not text_count:
        return True
    # A numeric column with a few typos must raise an error, not become categorical.
    text_fraction = text_count / max(counts[~matches.is_missing].sum(), 1)
    return bool(text_fraction < 1 - MIN_NUMERIC_FRACTION) and len(distinct) > MAX_LOW_CARDINALITY


@dataclass(frozen=True, eq=False)
class RawFeatures:
    """The feature columns as their sources store them, for a model with its own preprocessing."""

    sources: list[tuple[OriginalColumns, IntArray]]
    """Each source, with the indices of its data rows."""
    parsed_columns: dict[str, FeatureColumn]
    """The parsed columns on the data rows of all `sources`; empty unless a source is text."""
    row_indices: IntArray
    """The selected rows, as indices into the data rows of all `sources`."""

    @classmethod
    def from_table(cls, table: Table, columns: Sequence[str], config: ReadConfig) -> Self:
        """Select all rows of `table`, which must have been read with `keeps_original`."""
        boundaries = np.cumsum([source.row_count for source in table.sources])[:-1]
        lines_by_source = np.split(table.get_line_numbers(), boundaries)
        sources = []
        for source, lines in zip(table.sources, lines_by_source, strict=True):
            assert source.original is not None
            sources.append((source.original, _find_line_indices(source.original.lines, lines)))
        raw_features = cls(sources, {}, np.arange(len(table)))
        if not any(original.is_text for original, _ in sources):
            return raw_features
        return replace(
            raw_features, parsed_columns=raw_features.parse_columns(table, columns, config)
        )

    def parse_columns(
        self, table: Table, columns: Sequence[str], config: ReadConfig
    ) -> dict[str, FeatureColumn]:
        """Return those of `columns` that can be parsed, on all rows of `table`."""

        def parse_column(column: str) -> FeatureColumn | None:
            try:
                return self.parsed_columns.get(column) or parse_feature_column(
                    table, column, config
                )
            except DataError:  # The model may expect exactly the text that fails to parse.
                return None

        parsed_columns = zip(columns, map_parallel(parse_column, columns), strict=True)
        return {name: column for name, column in parsed_columns if column is not None}

    def __getitem__(self, rows: RowIndexer) -> Self:
        return replace(self, row_indices=self.row_indices[rows])


def _find_line_indices(all_lines: range | IntArray, lines: IntArray) -> IntArray:
    if isinstance(all_lines, range):
        return lines - all_lines.start
    return np.searchsorted(all_lines, lines)
