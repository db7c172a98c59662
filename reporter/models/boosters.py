"""What the predictors for XGBoost, LightGBM and CatBoost have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from reporter import progress
from reporter.arrays import FloatArray, IntArray
from reporter.exceptions import ModelError, ReporterError, quote_value, summarize_error
from reporter.models.introspection import resolve_feature_names
from reporter.models.predictor import DecisionThreshold, LinearTerms, ModelDescription
from reporter.options import format_option
from reporter.text import format_list

CHUNK_SIZE = 65_536
"""Bounds the memory of the input matrix during scoring."""


@dataclass(frozen=True, kw_only=True)
class BoosterPredictor(ABC):
    """The part of a `Predictor` that does not depend on the boosting library."""

    name: str
    estimator: Any
    """The library's booster, or its scikit-learn classifier."""
    labels: tuple[str, ...]
    features: tuple[str, ...]
    kind: Literal["probability", "margin"]
    description: ModelDescription
    threshold: DecisionThreshold | None = None

    @abstractmethod
    def predict_outputs(self, frame: pd.DataFrame) -> Any:
        """Return the library's output of `kind`: for each label, or for the second of two."""

    @abstractmethod
    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the categorical features, each with its training values or None if unknown."""

    def compute_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return scores of shape (rows, labels)."""
        if frame.empty:
            return np.empty((0, len(self.labels)))
        try:
            scores = np.asarray(self.predict_outputs(frame), np.float64).reshape(len(frame), -1)
        except ModelError as error:
            raise ModelError(
                f"{self.name} cannot score these rows. {error.cause}", error.remedy
            ) from error
        if self.kind == "margin" and scores.shape[1] == 2:
            # The boundary between two classes must be at margin 0.
            scores = np.diff(scores)
        if scores.shape[1] > 1:
            return scores
        return np.hstack([1 - scores if self.kind == "probability" else -scores, scores])

    def predict_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return the index of each row's highest score."""
        return np.asarray(self.compute_scores(frame).argmax(axis=1))

    def get_threshold(self) -> DecisionThreshold | None:
        """Return the threshold that is stored in the model, if any."""
        return self.threshold

    def get_linear_terms(self, frame: pd.DataFrame) -> LinearTerms | None:
        """Return None, because an ensemble of trees has no coefficients."""
        return None

    def describe_model(self) -> ModelDescription:
        """Return the model's name, library, parameters and structure."""
        return self.description


def is_library_object(source: object, package: str, class_names: Sequence[str]) -> bool:
    """Return whether `source` is one of `class_names` in `package`, without importing it.

    A subclass from another package does not match, because it may override the prediction.
    """
    return type(source).__module__.partition(".")[0] == package and any(
        base.__name__ in class_names for base in type(source).__mro__
    )


def list_labels(estimator: Any, class_count: int) -> tuple[str, ...]:
    """Return the classes that `estimator` stores, or else "0" to `class_count` - 1."""
    classes = getattr(estimator, "classes_", None)
    return tuple(map(str, range(class_count) if classes is None or not len(classes) else classes))


def resolve_features(
    stored_names: Sequence[str], feature_count: int, name: str, features: tuple[str, ...]
) -> tuple[str, ...]:
    """Return `stored_names`, or the configured `features` if the model has no real names."""
    stored = SimpleNamespace(feature_names_in_=stored_names, n_features_in_=feature_count)
    return resolve_feature_names(stored, name, features)


def describe_classifier(description: ModelDescription, classifier: Any) -> ModelDescription:
    """Return a booster's `description` with the name and parameters of its `classifier`."""
    from reporter.models.sklearn_predictor import SklearnPredictor

    return replace(
        description,
        estimator_name=type(classifier).__name__,
        parameters=SklearnPredictor(classifier, (), ()).describe_model().parameters,
    )


def make_objective_error(name: str, objective: str, remedy: str = "") -> ModelError:
    """Return the error for a regressor, a ranker or a multi-label model."""
    return ModelError(
        f"{name} is {objective}, not a classifier with one label for each row.",
        f"{remedy}Provide a classifier, or export this model's scores and use "
        f"{format_option('scores')}.",
    )


@contextmanager
def report_damaged_file(file_name: str, library: str) -> Iterator[None]:
    """Turn any error in this context into a `ModelError` that says the file is damaged."""
    try:
        yield
    except ReporterError:
        raise
    except Exception as error:  # The model's library can raise anything.
        raise ModelError(
            f"{file_name} is damaged or incomplete, or is from an unsupported version of "
            f"{library}: {summarize_error(error)}.",
            "Save the model again with save_model, and copy the whole file.",
        ) from error


def validate_range(values: Any, start: int, stop: int, field_name: str) -> None:
    """Raise `ValueError` unless all `values` are in `range(start, stop)`.

    The libraries do not check the indices in a file, and a wrong one crashes the process.
    """
    array = np.asarray(values)
    if array.size and not (start <= array.min() and array.max() < stop):
        raise ValueError(f"{field_name} is out of range")


def validate_children(children: IntArray, node_count: int) -> None:
    """Raise `ValueError` unless the node indices `children` form a tree whose root is node 0."""
    validate_range(children, 1, node_count, "a node index")
    if len(np.unique(children)) < len(children):
        raise ValueError("a node has two parents")


def warn_of_category_codes(name: str, columns: Sequence[str]) -> dict[str, str]:
    """Log that `columns` are taken as category codes; return that fact as a model property."""
    if not columns:
        return {}
    progress.log_warning(
        f"{name} does not store the categories of {format_list(map(quote_value, columns))}. "
        "The values must be the integer codes that it was trained on (.cat.codes in pandas)."
    )
    return {"columns_read_as_category_codes": ", ".join(columns)}


def iter_matrices(
    frame: pd.DataFrame,
    features: Sequence[str],
    categories: Mapping[str, Sequence[object]],
    code_features: Sequence[str],
    dtype: type[np.floating],
) -> Iterator[Any]:
    """Yield the columns `features` as matrices of at most `CHUNK_SIZE` rows.

    A column in `categories` becomes indices into its list, with NaN for a blank or an unseen value.
    `code_features` are the categorical features without a list, whose values must be those indices.
    """
    for start in range(0, len(frame), CHUNK_SIZE):
        rows = frame.iloc[start : start + CHUNK_SIZE]
        matrix = np.empty((len(rows), len(features)), dtype, order="F")
        for index, name in enumerate(features):
            if name in categories:
                matrix[:, index] = _encode_categories(rows[name], categories[name])
            elif name in code_features:
                matrix[:, index] = _convert_codes(rows[name])
            else:
                matrix[:, index] = convert_numbers(rows[name])
        yield matrix


def convert_numbers(column: pd.Series) -> FloatArray:
    """Return `column` as floats, or raise `ModelError` if it contains anything but numbers."""
    if is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    values = column.astype(object)
    numbers = pd.to_numeric(values, errors="coerce")
    if len(invalid_values := values[numbers.isna() & values.notna()]):
        raise ModelError(
            f"The model takes numbers in {quote_value(column.name)}, which contains "
            f"{quote_value(invalid_values.iloc[0])}.",
            "Encode the column as it was encoded for training.",
        )
    return numbers.to_numpy(np.float64, na_value=np.nan)


def _encode_categories(column: pd.Series, categories: Sequence[object]) -> FloatArray:
    value_indices, unique_values = pd.factorize(column)
    values = unique_values.tolist()
    value_types = {isinstance(value, str) for value in values}
    # Otherwise every row would be an unseen category.
    if categories and not value_types <= {isinstance(value, str) for value in categories}:
        raise ModelError(
            f"The model's categories of {quote_value(column.name)}, such as {categories[0]!r}, "
            f"are not of the same type as the column's values ({column.dtype}).",
            "Give the column the type and values that it had in training.",
        )
    code_by_category = {category: code for code, category in enumerate(categories)}
    # The last element is for index -1, which marks a blank.
    codes = np.array([*(code_by_category.get(value, np.nan) for value in values), np.nan])
    return np.asarray(codes[value_indices])


def _convert_codes(column: pd.Series) -> FloatArray:
    # The codes of a pandas categorical depend on the categories that this frame happens to have.
    if not isinstance(column.dtype, pd.CategoricalDtype):
        with suppress(ModelError):
            codes = convert_numbers(column)
            if not (codes % 1 > 0).any():
                # pandas gives a blank the code -1.
                return np.where(codes < 0, np.nan, codes)
    raise ModelError(
        f"The model does not store the categories of {quote_value(column.name)}, so it takes "
        f"integer codes, but the column's type is {column.dtype}.",
        "Replace the values with the codes that it was trained on (.cat.codes in pandas), or train "
        "it on a pandas frame with a current version of its library, which stores the categories.",
    )
