"""The `Predictor` for scikit-learn-compatible estimators, built on their public attributes."""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, NuSVC

from reporter.arrays import FloatArray, IntArray
from reporter.concurrency import map_parallel
from reporter.exceptions import ModelError
from reporter.models.description import describe_estimator
from reporter.models.frames import (
    convert_dates_to_days,
    convert_to_native_frame,
    normalize_categories,
)
from reporter.models.introspection import resolve_feature_names
from reporter.models.native_threads import limit_openmp_threads
from reporter.models.predictor import DecisionThreshold, LinearTerms, ModelDescription
from reporter.models.search_objects import summarize_search_object
from reporter.models.warning_capture import capture_warnings
from reporter.predictions import OutputKind

KERNEL_STEP = "kernel"
"""The name of the pipeline step that approximates a kernel."""
SVM_CHUNK_SIZE = 500
CHUNK_SIZE = 16_384
"""Bounds the memory of the preprocessed matrix during scoring."""
_THRESHOLD_CLASSIFIERS = (FixedThresholdClassifier, TunedThresholdClassifierCV)
_THREAD_SAFE_MODULE_PATTERN = re.compile(r"sklearn\.(linear_model|svm|tree|ensemble|naive_bayes)\b")


@dataclass(frozen=True)
class SklearnPredictor:
    """A fitted scikit-learn-compatible classifier or pipeline."""

    estimator: Any
    labels: tuple[str, ...]
    features: tuple[str, ...]
    trained_categories: dict[str, list[str]] = field(default_factory=dict)
    """Set with the built-in preprocessing. Variants in case or spacing are mapped to these."""
    converts_dates_to_days: bool = False
    """True exactly for the models with the built-in preprocessing."""
    class_factors: list[float] | None = None
    """Class weights that multiply the probabilities of an estimator without `class_weight`."""
    saved_with: str | None = None
    """The libraries and versions that the estimator's file records."""

    @classmethod
    def from_estimator(cls, estimator: Any, name: str, features: tuple[str, ...]) -> Self:
        """Wrap a classifier that the user fitted. `features` names its inputs if it does not."""
        if not hasattr(estimator, "predict") or not hasattr(estimator, "classes_"):
            raise ModelError(
                f"{name} is of type {type(estimator).__name__}, not a fitted classifier.",
                "Provide a fitted scikit-learn-compatible classifier or pipeline.",
            )
        labels = tuple(map(str, estimator.classes_))
        return cls(estimator, labels, resolve_feature_names(estimator, name, features))

    @property
    def kind(self) -> OutputKind:
        """The output kind; probabilities are preferred to margins except for an SVM."""
        # An SVM's probabilities come from a second fit, which can even reverse its ranking.
        uses_margin = isinstance(self._final_step, SVC | NuSVC)
        if self._threshold_classifier is not None:
            uses_margin = self._threshold_classifier.response_method == "decision_function"
        if hasattr(self.estimator, "predict_proba") and not uses_margin:
            return "probability"
        return "margin" if hasattr(self.estimator, "decision_function") else "label"

    def compute_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return `predict_proba` or `decision_function`, with one column for each label."""
        estimator = self._scoring_estimator
        is_probability = self.kind == "probability"
        method = estimator.predict_proba if is_probability else estimator.decision_function
        scores = np.asarray(self._call_in_chunks(method, frame), dtype=np.float64)
        if scores.ndim == 1:
            return np.column_stack([-scores, scores])
        if self.class_factors is None:
            return scores
        weighted = scores * self.class_factors
        return np.asarray(weighted / np.maximum(weighted.sum(axis=1, keepdims=True), 1e-300))

    def predict_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return the result of `predict`, as indices into `labels`."""
        predicted = self._call_in_chunks(self._scoring_estimator.predict, frame).ravel()
        return np.asarray(pd.Index(self.estimator.classes_).get_indexer(predicted))

    def get_threshold(self) -> DecisionThreshold | None:
        """Return the threshold of a fixed or tuned threshold classifier, unless it is "auto"."""
        classifier = self._threshold_classifier
        if classifier is None:
            return None
        value = getattr(classifier, "best_threshold_", getattr(classifier, "threshold", "auto"))
        if isinstance(value, str):
            return None
        return DecisionThreshold(_find_thresholded_class_index(classifier), float(value))

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the categorical features of a pipeline's encoders or of a booster."""
        if self.converts_dates_to_days:
            return dict(self.trained_categories)
        if self._pipeline is not None:
            return dict(_iter_encoded_columns(self._pipeline, self.features))
        return _find_booster_categories(self._final_step, self.features)

    def get_linear_terms(self, frame: pd.DataFrame) -> LinearTerms | None:
        """Return the coefficients, if the final step is linear in inputs that have names."""
        with capture_warnings():
            weights = _get_coefficients(self._final_step)
            names = None if weights is None else self._get_term_names()
            if weights is None or names is None or weights.shape[1] != len(names):
                return None
            matrix = self._prepare_inputs(frame)
            if self._pipeline is not None:
                matrix = self._pipeline[:-1].transform(matrix)
            is_log_odds = isinstance(self._final_step, LogisticRegression) and len(weights) == 1
            return LinearTerms(names, weights, count_non_modal_values(matrix), is_log_odds)

    def describe_model(self) -> ModelDescription:
        """Describe the innermost classifier, and the estimators around it."""
        final_step = self._final_step
        return replace(
            describe_estimator(self.estimator, self.converts_dates_to_days),
            saved_with=self.saved_with,
            support_indices=getattr(final_step, "support_", None),
            has_margins=type(final_step).__name__.endswith("SVC"),
            is_thread_safe=self._is_thread_safe,
            search=summarize_search_object(self.estimator),
        )

    @cached_property
    def _is_thread_safe(self) -> bool:
        """Whether the model has the built-in preprocessing, and scores rows independently."""
        return self.converts_dates_to_days and all(
            _THREAD_SAFE_MODULE_PATTERN.match(type(component).__module__)
            for component in _list_components(self._final_step)
            if hasattr(component, "fit")
        )

    @cached_property
    def _final_step(self) -> Any:
        return _list_nested_estimators(self.estimator)[-1]

    @cached_property
    def _pipeline(self) -> Any:
        """The outermost pipeline that has a transformer, or None."""
        nested = _list_nested_estimators(self.estimator)
        return next((step for step in nested if isinstance(step, Pipeline) and len(step) > 1), None)

    @cached_property
    def _threshold_classifier(self) -> Any:
        nested = _list_nested_estimators(self.estimator)
        return next((step for step in nested if isinstance(step, _THRESHOLD_CLASSIFIERS)), None)

    @cached_property
    def _scoring_estimator(self) -> Any:
        """The estimator, or a copy whose SVM returns a margin for each class, not each pair."""
        if getattr(self._final_step, "decision_function_shape", None) != "ovo":
            return self.estimator
        estimator = copy.deepcopy(self.estimator)
        _list_nested_estimators(estimator)[-1].decision_function_shape = "ovr"
        return estimator

    def _get_term_names(self) -> list[str] | None:
        """Return the names of the final step's inputs, or None if they have no meaningful names."""
        if self._pipeline is None:
            return list(self.features)
        if KERNEL_STEP in self._pipeline.named_steps:
            return None
        try:
            return list(map(str, self._pipeline[:-1].get_feature_names_out(list(self.features))))
        except (AttributeError, ValueError):
            return None

    def _prepare_inputs(self, frame: pd.DataFrame) -> Any:
        inputs = normalize_categories(frame[list(self.features)], self.trained_categories)
        if self.converts_dates_to_days:
            return convert_dates_to_days(inputs)
        # A user's transformer may work in place, and `frame` shares its arrays with the dataset.
        return convert_to_native_frame(inputs.copy(), frame.attrs)

    def _call_in_chunks(self, method: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
        row_count = max(len(frame), 1)
        chunk_size = CHUNK_SIZE if self._is_thread_safe else row_count
        # An exact SVM scores slowly on one core, but releases the GIL.
        if isinstance(self._final_step, SVC):
            chunk_size = SVM_CHUNK_SIZE
        inputs = self._prepare_inputs(frame)
        chunks = [inputs[start : start + chunk_size] for start in range(0, row_count, chunk_size)]

        def call_method(chunk: Any) -> Any:
            # The built-in preprocessing takes finite values and blanks, and imputes the blanks.
            with (
                limit_openmp_threads(len(chunk)),
                config_context(assume_finite=self.converts_dates_to_days or None),
            ):
                return method(chunk)

        with capture_warnings():
            return np.concatenate(map_parallel(call_method, chunks))


def has_preprocessing(estimator: Any) -> bool:
    """Return whether an unfitted `estimator` expects the user's columns, not a numeric matrix."""
    components = _list_components(estimator)
    if any(isinstance(component, ColumnTransformer | FrozenEstimator) for component in components):
        return True
    while not isinstance(estimator, Pipeline) and hasattr(estimator, "estimator"):
        estimator = estimator.estimator
    return isinstance(estimator, Pipeline)


def find_frozen_classifier(estimator: Any) -> Any:
    """Return the first `FrozenEstimator` in `estimator` that wraps a classifier, or None."""
    for component in _list_components(estimator):
        if isinstance(component, FrozenEstimator) and hasattr(component, "classes_"):
            return component
    return None


def _list_nested_estimators(estimator: Any) -> list[Any]:
    """Return `estimator` and, recursively, the estimator whose scores it returns unchanged."""
    if isinstance(estimator, Pipeline):
        inner = estimator[-1]
    elif isinstance(estimator, (FrozenEstimator, *_THRESHOLD_CLASSIFIERS)):
        inner = vars(estimator).get("estimator_", estimator.estimator)
    elif hasattr(estimator, "best_estimator_"):
        inner = estimator.best_estimator_
    else:
        return [estimator]
    return [estimator, *_list_nested_estimators(inner)]


def _list_components(estimator: Any) -> list[Any]:
    """Return `estimator` and the values of all its nested parameters."""
    parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
    return [estimator, *parameters.values()]


def list_scorer_labels(scoring: Any) -> list[str]:
    """Return the `pos_label` of each scorer in `scoring`, which only its repr exposes."""
    return [label.strip("'") for label in re.findall(r"pos_label=([^,)]+)", repr(scoring))]


def _find_thresholded_class_index(classifier: Any) -> int:
    """Return the index of the class whose score a threshold classifier compares."""
    label = getattr(classifier, "pos_label", None)
    # A tuned classifier takes it from its scorer.
    label = next(iter(list_scorer_labels(getattr(classifier, "scoring", ""))), label)
    labels = list(map(str, classifier.classes_))
    return labels.index(str(label)) if str(label) in labels else 1


def _iter_encoded_columns(
    transformer: Any, columns: Sequence[str]
) -> Iterator[tuple[str, Sequence[object]]]:
    """Yield the name and categories of each column that is at most imputed before its encoder."""
    if isinstance(transformer, Pipeline):
        steps = [step for _, step in transformer.steps if not isinstance(step, SimpleImputer)]
        if steps:
            yield from _iter_encoded_columns(steps[0], columns)
    elif isinstance(transformer, ColumnTransformer):
        for _, inner, selection in transformer.transformers_:
            if isinstance(selection, list) and all(isinstance(name, str) for name in selection):
                yield from _iter_encoded_columns(inner, selection)
    elif len(categories := getattr(transformer, "categories_", ())) == len(columns):
        for name, values in zip(columns, categories, strict=True):
            yield name, values.tolist()


def _find_booster_categories(
    estimator: Any, features: Sequence[str]
) -> dict[str, Sequence[object] | None]:
    lightgbm_booster: Any = getattr(estimator, "booster_", None)
    if categories := getattr(lightgbm_booster, "pandas_categorical", None):
        names = [features[index] for index in lightgbm_booster.params.get("categorical_column", ())]
        if len(names) == len(categories):
            return dict(zip(names, categories, strict=True))
    if hasattr(estimator, "get_booster"):
        from reporter.models.xgboost_predictor import find_xgboost_categories

        return find_xgboost_categories(estimator.get_booster(), features)
    return {}


def _get_coefficients(estimator: Any) -> FloatArray | None:
    """Return `coef_` as a dense 2D array, unless it is absent or has a row for each class pair."""
    weights: Any = getattr(estimator, "coef_", None)
    if sparse.issparse(weights):
        weights = weights.toarray()
    is_one_vs_one = hasattr(estimator, "support_") and len(estimator.classes_) > 2
    return np.atleast_2d(weights) if isinstance(weights, np.ndarray) and not is_one_vs_one else None


def count_non_modal_values(matrix: Any) -> IntArray:
    """Return, for each column of `matrix`, the number of rows that differ from its mode."""
    if sparse.issparse(matrix):
        return np.asarray((matrix != 0).sum(axis=0)).ravel()
    values = np.asarray(matrix, dtype=np.float64)
    # A value that fills over half of a column is its median.
    return np.asarray((values != np.median(values, axis=0)).sum(axis=0))
