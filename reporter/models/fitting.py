"""Fit one estimator, with its preprocessing, on one set of rows."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC

from reporter.arrays import Categories, FloatArray, IntArray
from reporter.dataset.features import FeatureKind
from reporter.dataset.labels import find_class_index
from reporter.exceptions import (
    ConfigError,
    ReporterError,
    quote_value,
    suggest_name,
)
from reporter.models.estimator_spec import EstimatorSpec, clone_estimator, make_training_error
from reporter.models.frames import convert_dates_to_days, convert_to_native_frame
from reporter.models.predictor import FittedModel
from reporter.models.preprocessing import fit_preprocessor
from reporter.models.search_objects import find_search_without_splitter
from reporter.models.sklearn_predictor import (
    KERNEL_STEP,
    SklearnPredictor,
    find_frozen_classifier,
    list_scorer_labels,
)
from reporter.models.splitters import TUNING_FOLD_COUNT, TuningFolds
from reporter.predictions import Targets
from reporter.results.models import NYSTROEM_COMPONENTS

_PREPROCESSING_LOCK = threading.Lock()
"""Preprocessing holds three copies of its rows, so the parallel fits run it one at a time."""


@dataclass(frozen=True, eq=False)
class PreparedRows:
    """Training rows in the form that the estimator takes. All candidates of a search share them."""

    indices: IntArray
    inputs: Any
    preprocessor: Any
    """Fitted on these rows; None if the estimator includes its preprocessing."""
    categories: dict[str, list[str]]


@dataclass(frozen=True, eq=False)
class ModelFitter:
    """Fits one estimator on any subset of the rows. `frame` and `targets` cover all rows."""

    estimator_spec: EstimatorSpec
    frame: pd.DataFrame
    targets: Targets
    periods: Categories | None
    """Set if the folds for tuning must follow the order of time."""
    features: tuple[str, ...]
    feature_kinds: dict[str, FeatureKind] | None
    """None if the estimator includes its preprocessing."""
    classes: tuple[str, ...]
    scales_features: bool
    seed: int
    uses_approximation: bool

    def make_tuning_folds(self, indices: IntArray, fold_count: int | None = None) -> TuningFolds:
        """Split the rows at `indices` into folds that respect their clusters and periods."""
        periods = None if self.periods is None else self.periods[indices]
        return TuningFolds.from_targets(
            self.targets[indices], periods, self.classes, self.seed, fold_count
        )

    def prepare_rows(self, indices: IntArray) -> PreparedRows:
        """Select the rows at `indices`, and fit any built-in preprocessing on them."""
        with _PREPROCESSING_LOCK, self._convert_errors():
            frame = self.frame[list(self.features)].iloc[indices]
            if self.feature_kinds is None:
                inputs = convert_to_native_frame(frame, self.frame.attrs)
                return PreparedRows(indices, inputs, None, {})
            categories = {
                name: sorted(frame[name].dropna().unique().tolist())
                for name, kind in self.feature_kinds.items()
                if kind == "category"
            }
            preprocessor, matrix = fit_preprocessor(
                convert_dates_to_days(frame),
                self.scales_features,
                self.estimator_spec.supports_sparse_input,
            )
            return PreparedRows(indices, matrix, preprocessor, categories)

    def fit_model(self, rows: PreparedRows, parameters: dict[str, Any]) -> FittedModel:
        """Fit on `rows`, with `parameters` in place of the estimator's own values."""
        spec, targets = self.estimator_spec, self.targets[rows.indices]
        # The positive class is 1, as parameters such as scale_pos_weight assume. More than two
        # classes are in label order, which gives the same fit as the user's script would.
        class_indices = np.unique(targets.outcomes)
        labels = tuple(self.classes[index] for index in class_indices)
        outcomes = np.searchsorted(class_indices, targets.outcomes)
        weights = targets.weights if spec.supports_sample_weight else None
        with self._convert_errors():
            frozen = find_frozen_classifier(spec.estimator)
            y = outcomes if frozen is None else _encode_labels(frozen, labels)[outcomes]
            estimator = self._configure_estimator(parameters, labels)
            with self._constrain_search_folds(estimator, rows.indices):
                if rows.preprocessor is None:
                    estimator = _fit_on_raw_frame(estimator, rows.inputs, y, weights)
                else:
                    estimator = self._fit_on_matrix(estimator, rows, outcomes, weights)
            if not hasattr(estimator, "classes_"):
                raise ValueError("it is not a classifier")
            class_factors = self._compute_class_weight_multipliers(labels, outcomes)
        predictor = SklearnPredictor(
            estimator,
            labels=labels if frozen is None else tuple(map(str, estimator.classes_)),
            features=self.features,
            trained_categories=rows.categories,
            converts_dates_to_days=self.feature_kinds is not None,
            class_factors=class_factors,
        )
        return FittedModel(spec.name, predictor, self.feature_kinds)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except ReporterError:
            raise
        except Exception as error:  # A user's estimator can raise anything.
            raise make_training_error(self.estimator_spec.name, error) from error

    @contextmanager
    def _constrain_search_folds(self, estimator: Any, indices: IntArray) -> Iterator[None]:
        """Replace the `cv` of a search object during its fit, if it is only a fold count."""
        search = self.find_constrained_search(estimator)
        if search is None:
            yield
            return
        original_cv = search.cv
        folds = self.make_tuning_folds(indices, original_cv or TUNING_FOLD_COUNT)
        search.cv = list(folds.splits.values())
        yield
        # The row indices would be invalid for a later fit on other rows.
        search.cv = original_cv

    def find_constrained_search(self, estimator: Any) -> Any:
        """Return the search object in `estimator` that gets this run's folds, or None."""
        has_independent_rows = self.periods is None and self.targets.clusters is None
        return None if has_independent_rows else find_search_without_splitter(estimator)

    def _configure_estimator(self, parameters: dict[str, Any], labels: tuple[str, ...]) -> Any:
        """Return a seeded clone, in whose parameters `labels` are replaced by their indices."""
        estimator = clone_estimator(self.estimator_spec.apply_parameters(parameters).estimator)
        has_frozen_classifier = find_frozen_classifier(estimator) is not None
        for name, value in estimator.get_params().items():
            if name.endswith("random_state") and value is None:
                estimator.set_params(**{name: self.seed})
            # A frozen classifier is given its own labels.
            elif not (has_frozen_classifier and name.endswith(("pos_label", "scoring"))):
                encoded_value = self._encode_parameter(name, value, labels)
                if encoded_value is not value:
                    estimator.set_params(**{name: encoded_value})
        return estimator

    def _encode_parameter(self, name: str, value: Any, labels: tuple[str, ...]) -> Any:
        """Return the `value` of parameter `name`, with indices in place of any of `labels`."""
        if name.endswith(("class_weight", "class_weights")) and isinstance(value, dict):
            return dict(enumerate(self._resolve_class_weights(value, labels)))
        if name.endswith("pos_label") and value is not None:
            return find_class_index(str(value), labels)
        if name.endswith("scoring"):
            self._validate_scorer_labels(value, labels)
        if name.endswith(("param_grid", "param_distributions")):
            if isinstance(value, list | tuple):
                return [self._encode_parameter(name, grid, labels) for grid in value]
            return {
                key: [self._encode_parameter(key, item, labels) for item in values]
                if isinstance(values, list | tuple)
                else values
                for key, values in value.items()
            }
        return value

    def _validate_scorer_labels(self, scoring: Any, labels: tuple[str, ...]) -> None:
        """Raise `ConfigError` if a scorer's `pos_label` differs from the index of that class."""
        for label in list_scorer_labels(scoring):
            index = find_class_index(label, labels)
            if index is not None and label not in (str(index), str(bool(index))):
                raise ConfigError(
                    f"The scorer of {self.estimator_spec.name} has pos_label={label}, but that "
                    f"class is trained as class {index}.",
                    "Remove pos_label, so that the scorer uses the positive class, or fit the "
                    "estimator yourself.",
                )

    def _fit_on_matrix(
        self, estimator: Any, rows: PreparedRows, outcomes: IntArray, weights: FloatArray | None
    ) -> Pipeline:
        matrix, steps = rows.inputs, [("prepare", rows.preprocessor)]
        if self.uses_approximation:
            if estimator.kernel != "linear":
                nystroem = _build_nystroem(estimator, matrix)
                matrix = nystroem.fit_transform(matrix)
                steps.append((KERNEL_STEP, nystroem))
            estimator = LinearSVC(
                C=estimator.C, class_weight=estimator.class_weight, dual=False, tol=1e-3
            )
        estimator = estimator.fit(matrix, outcomes, **_build_weight_keywords(weights))
        return Pipeline([*steps, ("model", estimator)])

    def _resolve_class_weights(
        self, class_weight: dict[Any, float], labels: tuple[str, ...]
    ) -> list[float]:
        """Return the weight of each of `labels`, which is 1 unless `class_weight` lists it."""
        weight_by_class = {}
        for label, weight in class_weight.items():
            if (index := find_class_index(str(label), self.classes)) is None:
                raise ConfigError(
                    f"The class_weight of {self.estimator_spec.name} names {quote_value(label)}, "
                    "which is not a class.",
                    suggest_name(str(label), self.classes),
                )
            weight_by_class[self.classes[index]] = float(weight)
        return [weight_by_class.get(label, 1.0) for label in labels]

    def _compute_class_weight_multipliers(
        self, labels: tuple[str, ...], outcomes: IntArray
    ) -> list[float] | None:
        class_weight = self.estimator_spec.class_weight
        if class_weight is None or isinstance(class_weight, dict):
            return self._resolve_class_weights(class_weight, labels) if class_weight else None
        if class_weight != "balanced":
            raise ValueError(
                'class_weight must be "balanced" or a weight for each label, '
                f"not {quote_value(class_weight)}"
            )
        return [len(outcomes) / class_size for class_size in np.bincount(outcomes).tolist()]


def _encode_labels(classifier: Any, labels: tuple[str, ...]) -> NDArray[Any]:
    """Return the value that the fitted `classifier` uses for each of `labels`."""
    fitted_labels = tuple(map(str, classifier.classes_))
    indices = [find_class_index(label, fitted_labels) for label in labels]
    if None in indices:
        label = quote_value(labels[indices.index(None)])
        raise ValueError(f"its frozen classifier was not fitted on the class {label}")
    return np.asarray(classifier.classes_).take(np.array(indices))


def _fit_on_raw_frame(estimator: Any, frame: Any, y: Any, weights: FloatArray | None) -> Any:
    if weights is None:
        return estimator.fit(frame, y)
    if get_config()["enable_metadata_routing"]:
        # If the user has set metadata requests, they determine which steps get the weights.
        with suppress(UnsetMetadataPassedError):
            return estimator.fit(frame, y, **_build_weight_keywords(weights))
    prefix = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    with config_context(enable_metadata_routing=False):
        return estimator.fit(frame, y, **_build_weight_keywords(weights, prefix))


def _build_weight_keywords(weights: FloatArray | None, prefix: str = "") -> dict[str, FloatArray]:
    # Weights with a mean of 1 leave the regularization strength unchanged.
    return {} if weights is None else {f"{prefix}sample_weight": weights / weights.mean()}


def _build_nystroem(svm: SVC, matrix: FloatArray) -> Nystroem:
    """Return an approximation of the kernel of `svm`, with gamma resolved as `SVC` does."""
    column_count = matrix.shape[1]
    gamma_by_name = {"scale": 1 / (column_count * (matrix.var() or 1)), "auto": 1 / column_count}
    return Nystroem(
        kernel=svm.kernel,
        gamma=float(gamma_by_name.get(svm.gamma, svm.gamma)),
        degree=svm.degree,
        coef0=svm.coef0,
        n_components=NYSTROEM_COMPONENTS,
        random_state=svm.random_state,
    )
