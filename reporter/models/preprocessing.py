"""The built-in preprocessing: imputation, scaling and one-hot encoding."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from reporter.arrays import FloatArray
from reporter.models.frames import list_numeric_columns

Indicator: TypeAlias = Literal["blank", "rare"]

MAX_CATEGORIES = 50
MAX_SPARSE_DENSITY = 0.1
# Saved models contain these step names.
_NUMERIC_STEP = "numbers"
_CATEGORICAL_STEP = "categories"
_INDICATOR_BY_SUFFIX: dict[str, Indicator] = {"nan": "blank", "infrequent_sklearn": "rare"}


class TermName(NamedTuple):
    """The feature, and the category or indicator, that a preprocessed column encodes."""

    feature: str
    category: str | None = None
    indicator: Indicator | None = None


def fit_preprocessor(
    frame: pd.DataFrame, scales_features: bool, allows_sparse: bool
) -> tuple[Any, Any]:
    """Return a `ColumnTransformer` that is fitted on `frame`, and the numeric matrix of `frame`.

    With `allows_sparse`, the matrix is sparse if its density is below `MAX_SPARSE_DENSITY`.
    """
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numeric_names = list_numeric_columns(frame)
    categorical_names = frame.columns.difference(numeric_names, sort=False).tolist()
    imputer = SimpleImputer(strategy=compute_median, add_indicator=True, keep_empty_features=True)
    # The imputer's output is a new array, so it can be scaled in place.
    numeric_steps = [imputer, StandardScaler(copy=False)] if scales_features else [imputer]
    encoder = OneHotEncoder(
        categories=[_list_frequent_categories(frame[name]) for name in categorical_names],
        handle_unknown="infrequent_if_exist",
        max_categories=MAX_CATEGORIES,
        sparse_output=allows_sparse,
    )
    preprocessor = ColumnTransformer(
        [
            (_NUMERIC_STEP, make_pipeline(*numeric_steps), numeric_names),
            (_CATEGORICAL_STEP, encoder, categorical_names),
        ],
        sparse_threshold=MAX_SPARSE_DENSITY,
    )
    matrix = preprocessor.fit_transform(frame)
    # A saved model must contain no function, so name the equivalent strategy.
    for step in (imputer, preprocessor.named_transformers_[_NUMERIC_STEP][0]):
        step.set_params(strategy="median")
    # A clone that is fitted on other rows must find their categories.
    encoder.set_params(categories="auto")
    return preprocessor, matrix


def _list_frequent_categories(column: pd.Series) -> list[object]:
    """Return the `MAX_CATEGORIES` most frequent values of `column`, sorted, with a blank last.

    The encoder pools the least frequent of these with every unlisted value, so its output is
    that of listing them all. Its time for each call grows with the length of the list.
    """
    counts = column.value_counts(sort=False, dropna=False)
    counts = counts[counts > 0]
    frequent_indices = np.argsort(counts.to_numpy(), kind="stable")[-MAX_CATEGORIES:]
    return list(counts.index[np.sort(frequent_indices)])


def estimate_term_count(frame: pd.DataFrame) -> int:
    """Return the number of columns that the typed `frame` is encoded in, if it has no blanks."""
    return sum(
        min(len(dtype.categories), MAX_CATEGORIES) if isinstance(dtype, pd.CategoricalDtype) else 1
        for dtype in frame.dtypes
    )


def compute_median(values: FloatArray) -> float:
    """Return the median of `values`, which have no NaN, or 0 if there are none.

    The strategy "median" sorts a masked array, and `np.median` partitions at several indices.
    """
    if not len(values):
        return 0.0
    middle = len(values) // 2
    partitioned = np.partition(values, middle)
    upper = partitioned[middle]
    return float(upper if len(values) % 2 else (partitioned[:middle].max() + upper) / 2)


def list_step_codes(frame: pd.DataFrame, scales_features: bool) -> list[str]:
    """Return the result codes of the preprocessing steps that have an effect on `frame`."""
    numeric_frame = frame.select_dtypes(["number", "datetime"])
    is_applied = {
        "dates_as_days": len(frame.select_dtypes("datetime").columns) > 0,
        "median_imputed": numeric_frame.isna().to_numpy().any(),
        "standardised": scales_features and len(numeric_frame.columns) > 0,
        "one_hot": len(numeric_frame.columns) < len(frame.columns),
    }
    return [code for code in is_applied if is_applied[code]]


def parse_term_name(name: str, features: Sequence[str]) -> TermName:
    """Parse an output column name of the preprocessor that was fitted on `features`."""
    step, _, term = name.partition("__")
    if step == _NUMERIC_STEP:
        feature = term if term in features else term.removeprefix("missingindicator_")
        return TermName(feature, indicator=None if feature == term else "blank")
    if step != _CATEGORICAL_STEP:
        return TermName(name)
    # One feature's name can be a prefix of another's.
    feature = max((prefix for prefix in features if term.startswith(f"{prefix}_")), key=len)
    suffix = term.removeprefix(f"{feature}_")
    if suffix in _INDICATOR_BY_SUFFIX:
        return TermName(feature, indicator=_INDICATOR_BY_SUFFIX[suffix])
    return TermName(feature, category=suffix)
