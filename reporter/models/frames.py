"""Build the data frames that models take as input.

A typed frame holds the columns as `reporter.dataset` parsed them, for the built-in preprocessing.
A raw frame holds them as the user's code would have read them, for the user's models.
"""

import io
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from reporter.arrays import MISSING_CODE, Categories, IntArray
from reporter.concurrency import map_parallel
from reporter.dataset.features import MAX_LOW_CARDINALITY, FeatureColumn, RawFeatures
from reporter.exceptions import ModelError
from reporter.io.dataframe import ARRAY_SOURCE_KEY
from reporter.io.table import OriginalColumns
from reporter.io.values import normalize_label

T = TypeVar("T")
KnownCategories: TypeAlias = Mapping[str, Sequence[object] | None]
"""The result of `Predictor.get_categories`."""

_POLARS_SCHEMA_KEY = "polars_schema"
"""The key in `DataFrame.attrs` that marks a frame for conversion to Polars."""
_MAX_EXACT_INTEGER = 2**53
_normalize_category = lru_cache(maxsize=2**16)(normalize_label)
"""Each fit is called many times, and every call compares the same categories."""


def build_feature_frame(features: Mapping[str, FeatureColumn]) -> pd.DataFrame:
    """Return the typed frame of `features`: float, categorical and datetime columns."""
    columns = {name: _build_series(column) for name, column in features.items()}
    frame = pd.DataFrame(columns, copy=False)
    # scikit-learn iterates over the names in every call, which is slow for Arrow strings.
    frame.columns = frame.columns.astype(object)
    return frame


def _build_series(column: FeatureColumn) -> pd.Series:
    values = column.values
    if isinstance(values, Categories):
        counts = np.bincount(values.codes[values.codes != MISSING_CODE])
        used_names = sorted(values.names[code] for code in np.flatnonzero(counts))
        categorical = pd.Categorical.from_codes(values.codes, pd.Index(values.names, dtype=object))
        # With dtype object, an encoder reuses these strings instead of creating one for each row.
        return pd.Series(categorical.set_categories(pd.Index(used_names, dtype=object)))
    return pd.Series(
        pd.to_datetime(values, unit="D") if column.kind == "date" else values, copy=False
    )


def normalize_categories(
    frame: pd.DataFrame, trained_categories: Mapping[str, list[str]]
) -> pd.DataFrame:
    """Replace values that differ from a training category only in case or spacing with it."""
    normalized_frame = frame.copy(deep=False)
    for name, categories in trained_categories.items():
        unseen_values = set(frame[name].cat.categories.tolist()).difference(categories)
        if not unseen_values:
            continue
        category_by_key: dict[str, str | None] = {"na": None}
        category_by_key |= {_normalize_category(category): category for category in categories}
        replacements = {
            value: category_by_key[key]
            for value in unseen_values
            if (key := _normalize_category(value)) in category_by_key
        }
        if replacements:
            normalized_frame[name] = _replace_categories(frame[name], replacements)
    return normalized_frame


def _replace_categories(values: pd.Series, replacements: Mapping[str, str | None]) -> pd.Series:
    replaced = values.astype(object).map(lambda value: replacements.get(value, value))
    return replaced.astype("category")


def convert_dates_to_days(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with each datetime column as days since 1970-01-01."""
    date_names = frame.select_dtypes("datetime").columns
    if date_names.empty:
        return frame
    days = {name: (frame[name] - pd.Timestamp(0)) / pd.Timedelta(days=1) for name in date_names}
    return pd.DataFrame({name: days.get(name, frame[name]) for name in frame.columns}, copy=False)


def list_numeric_columns(frame: pd.DataFrame) -> list[str]:
    """Return the names of the numeric columns, which exclude booleans and dates."""
    return list(frame.select_dtypes("number").columns)


def select_rows(frame: pd.DataFrame, indices: IntArray) -> pd.DataFrame:
    """Return the rows of `frame` at `indices`, without a copy if those are all rows in order."""
    return frame if _is_identity(indices, len(frame)) else frame.iloc[indices]


def _is_identity(indices: IntArray, row_count: int) -> bool:
    return len(indices) == row_count and np.array_equal(indices, np.arange(row_count))


def apply_to_raw_frame(
    function: Callable[[pd.DataFrame], T],
    raw_features: RawFeatures,
    names: Sequence[str],
    categories: KnownCategories,
) -> tuple[T, pd.DataFrame]:
    """Call `function` on candidate raw frames until one succeeds; return the result and the frame.

    A file does not record every dtype, so its columns `names` have several interpretations. If
    `function` raises `ModelError` for all of them, raise the first error.
    """
    errors = []
    for candidate in _iter_candidate_frames(raw_features, names, categories):
        frame = select_rows(candidate, raw_features.row_indices).reset_index(drop=True)
        try:
            return function(frame), frame
        except ModelError as error:
            errors.append(error)
    raise errors[0]


def convert_to_native_frame(frame: pd.DataFrame, attrs: Mapping[Hashable, Any]) -> Any:
    """Return `frame` as a Polars frame if `attrs`, those of the raw frame, has a Polars schema.

    If `attrs` marks the data as a bare array, return an array.
    """
    if attrs.get(ARRAY_SOURCE_KEY):
        return frame.to_numpy()
    if _POLARS_SCHEMA_KEY not in attrs:
        return frame
    import polars

    schema = attrs[_POLARS_SCHEMA_KEY]
    return polars.from_pandas(frame).cast({name: schema[name] for name in frame.columns})


def _iter_candidate_frames(
    raw_features: RawFeatures, names: Sequence[str], categories: KnownCategories
) -> Iterator[pd.DataFrame]:
    """Yield the interpretations of the columns `names`, in order of preference."""
    sources = raw_features.sources
    frame = _concatenate_frames(
        [
            _read_source(source, indices, names, categories, raw_features.parsed_columns)
            for source, indices in sources
        ]
    )
    first_source = sources[0][0]
    if frame.attrs.get(ARRAY_SOURCE_KEY):
        yield frame.copy(deep=False)
        frame.attrs = {}
    if all(type(source.data).__module__.startswith("polars") for source, _ in sources):
        polars_frame = frame.copy(deep=False)
        polars_frame.attrs[_POLARS_SCHEMA_KEY] = {
            name: first_source.data.dtypes[first_source.column_indices[name]] for name in names
        }
        yield polars_frame

    parsed_columns = {
        name: raw_features.parsed_columns[name]
        for name in names
        if name in raw_features.parsed_columns and name not in categories
    }
    reparsed_numbers = {
        name: _build_series_with_integers(column)
        for name, column in parsed_columns.items()
        if column.kind == "number" and _is_formatted_number(frame[name], column)
    }
    if reparsed_numbers:
        yield frame.assign(**reparsed_numbers)
    yield frame

    if all(isinstance(source.data, pd.DataFrame) for source, _ in sources):
        return
    # A file may have lost the categorical and datetime dtypes of the frame that it came from.
    restored_columns = {
        name: _build_series_with_integers(column)
        for name, column in parsed_columns.items()
        if not is_numeric_dtype(frame[name])
    }
    for name, values in categories.items():
        restored_columns[name] = _restore_categories(frame[name], values or ())
    if restored_columns:
        yield frame.assign(**restored_columns)


def _read_source(
    source: OriginalColumns,
    row_indices: IntArray,
    names: Sequence[str],
    categories: KnownCategories,
    parsed_columns: Mapping[str, FeatureColumn],
) -> pd.DataFrame:
    column_indices = [source.column_indices[name] for name in names]
    if isinstance(source.data, pd.DataFrame):
        frame = source.data.iloc[row_indices, column_indices]
    elif source.is_text:
        has_all_rows = _is_identity(row_indices, len(source.data))

        def parse_column(name: str) -> pd.Series:
            cells = source.data.column(source.column_indices[name])
            cells = cells if has_all_rows else cells.take(row_indices)
            values = _parse_with_pandas(cells, categories.get(name, ()))
            return _deduplicate_values(values, parsed_columns.get(name))

        columns = map_parallel(parse_column, names)
        pa.default_memory_pool().release_unused()
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)
    else:
        table = source.data if isinstance(source.data, pa.Table) else pa.table(source.data)
        # Arrow cannot take rows of string views, which Polars exports.
        frame = select_rows(_convert_to_pandas(table.select(column_indices)), row_indices)
    return frame.set_axis(list(names), axis="columns").reset_index(drop=True)


def _deduplicate_values(values: pd.Series, column: FeatureColumn | None) -> pd.Series:
    """Return `values`, backed by the array of the parsed `column` if the two are equal."""
    if column is None or column.kind != "number":
        return values
    parsed_values = _build_series(column)
    return parsed_values if parsed_values.equals(values) else values


def _convert_to_pandas(table: pa.Table) -> pd.DataFrame:
    # Polars exports unsigned dictionary indices, which older versions of Arrow cannot convert.
    fields = [
        field.with_type(pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered))
        if pa.types.is_dictionary(field.type)
        else field
        for field in table.schema
    ]
    frame: pd.DataFrame = table.cast(pa.schema(fields, table.schema.metadata)).to_pandas()
    return frame


def _parse_with_pandas(cells: pa.ChunkedArray, categories: Sequence[object] | None) -> pd.Series:
    """Write `cells` as standard CSV and read them back, to get the dtype that pandas infers.

    `categories` are the model's for this column: empty if it has none, or None if unknown.
    """
    # The model's categories show that "01" is text, where pandas would infer a number.
    is_text = categories is None or any(isinstance(value, str) for value in categories)
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(pa.table({"value": cells}), buffer)
    buffer.seek(0)
    values = pd.read_csv(
        buffer, dtype=str if is_text else None, skip_blank_lines=False, low_memory=False
    )["value"]
    # Likewise, they show that "NA" or "None" is a category, where pandas reads a blank.
    if is_text and categories and values.hasnans:
        texts = cells.to_pandas().astype(object)
        return values.fillna(texts[texts.isin(categories)])
    return values


def _concatenate_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames`, preserving the category codes of the first."""
    if len(frames) == 1:
        return frames[0]
    frame = pd.concat(frames, ignore_index=True)
    for name, dtype in frames[0].dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype):
            categories = dtype.categories.tolist()
            frame[name] = _restore_categories(frame[str(name)], categories, bool(dtype.ordered))
    return frame


def _restore_categories(
    values: pd.Series, categories: Sequence[object], is_ordered: bool = False
) -> pd.Series:
    """Return `values` as a categorical that lists `categories` first, then any other values."""
    category_set = set(categories)
    new_values = [value for value in values.dropna().unique() if value not in category_set]
    dtype = pd.CategoricalDtype([*categories, *sorted(new_values, key=str)], is_ordered)
    return values.astype(object).astype(dtype)


def _is_formatted_number(values: pd.Series, column: FeatureColumn) -> bool:
    """Return whether pandas' `values` differ from the parsed `column` due to the number format."""
    assert not isinstance(column.values, Categories)
    if is_bool_dtype(values):
        return False
    if is_numeric_dtype(values):
        numbers = values.to_numpy(float)
        differs = (numbers != column.values) & ~np.isnan(column.values)
        return not np.allclose(numbers[differs], column.values[differs], atol=0)
    if values.nunique() > MAX_LOW_CARDINALITY:
        return True
    return bool(values.astype(str).str.fullmatch(r"-?\d+,\d+").any())


def _build_series_with_integers(column: FeatureColumn) -> pd.Series:
    """Return the typed series of `column`, as int64 if all of its values are integers."""
    series = _build_series(column)
    is_integer = column.kind == "number" and bool(
        (series % 1 == 0).all() and series.abs().max() < _MAX_EXACT_INTEGER
    )
    return series.astype("int64") if is_integer else series
