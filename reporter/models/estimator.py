"""A model of a report behind scikit-learn's classifier interface, for `Report.get_estimator`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if

from reporter.arrays import FloatArray
from reporter.config import ReadConfig
from reporter.config.loading import validate_config
from reporter.dataset.label_values import restore_label_values
from reporter.exceptions import DataError, ModelError
from reporter.io.dataframe import is_bare_array
from reporter.models.array_conversion import convert_array_to_frame
from reporter.models.inference import read_feature_table, score_table
from reporter.models.loaders import load_model
from reporter.models.predictor import FittedModel
from reporter.predictions import ModelOutput
from reporter.results import Results


def _require_kind(kind: str, remedy: str) -> Any:
    def check_kind(estimator: "ReportEstimator") -> bool:
        if estimator.model.predictor.kind != kind:
            raise AttributeError(f"{estimator.model.name} does not return a {kind}. {remedy}")
        return True

    return available_if(check_kind)


class ReportEstimator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fitted classifier that takes the data's unconverted columns and predicts its labels.

    `classes_` is sorted, and orders the columns of `predict_proba`. With two classes, `predict`
    returns the report's positive class where its score is at least `threshold`. `estimator_` is the
    underlying estimator, usually a `Pipeline`; indexing and `named_steps` reach its steps.
    """

    def __init__(
        self,
        model: FittedModel,
        label_values: Mapping[str, object],
        threshold: float | None,
        array_columns: tuple[str, ...],
        read_config: ReadConfig,
    ) -> None:
        """`label_values` maps the report's classes, in order, to the data's values.

        `array_columns` names the columns of an input that is a bare array.
        """
        self.model = model
        self.label_values = label_values
        self.threshold = threshold
        self.array_columns = array_columns
        self.read_config = read_config
        self._labels = np.array(list(label_values.values()))
        if self._labels.dtype.kind == "U":
            self._labels = self._labels.astype(object)
        self._class_order = np.argsort(self._labels)
        self.classes_ = self._labels[self._class_order]
        self.feature_names_in_ = np.array(array_columns, dtype=object)
        self.n_features_in_ = len(array_columns)

    @property
    def estimator_(self) -> Any:
        """The library's own object, before any calibration. If trained, it numbers the classes."""
        predictor = getattr(self.model.predictor, "base_predictor", self.model.predictor)
        return getattr(predictor, "estimator", predictor)

    @property
    def named_steps(self) -> Any:
        """The steps of `estimator_` by name."""
        return self.estimator_.named_steps

    def __getitem__(self, step: int | str | slice) -> Any:
        return self.estimator_[step]

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        estimator_name = self.model.predictor.describe_model().estimator_name
        return f"ReportEstimator({self.model.name!r}, {estimator_name}, threshold={self.threshold})"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": repr(self)}

    _repr_html_ = None

    def __sklearn_clone__(self) -> "ReportEstimator":
        return self

    def fit(self, X: object, y: object = None) -> NoReturn:
        """Raise `ModelError`: a refitted model would no longer be the one in the report."""
        raise ModelError(
            f"{self.model.name} is the fitted model of a report, and cannot be fitted again.",
            "Call `compare` with the new data, or fit sklearn.clone(estimator.estimator_).",
        )

    def predict(self, X: object) -> NDArray[Any]:
        """Return the label of each row of `X`, a frame or an array."""
        output = replace(self._compute_output(X), user_cutoff=self.threshold)
        return np.asarray(self._labels[output.predict_classes(output.cutoff)])

    @_require_kind("probability", "Use decision_function, or pass `calibrate` to `compare`.")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: object) -> FloatArray:
        """Return the probability of each of `classes_` for each row of `X`."""
        scores = self._compute_output(X).scores
        scores = np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores
        return scores[:, self._class_order]

    @_require_kind("margin", "Use predict_proba or predict.")  # type: ignore[untyped-decorator]
    def decision_function(self, X: object) -> FloatArray:
        """Return the margin of each of `classes_`, or with two classes that of `classes_[1]`."""
        scores = self._compute_output(X).scores
        if scores.ndim == 1:
            return scores if self._class_order[1] == 1 else -scores
        return scores[:, self._class_order]

    def _compute_output(self, data: object) -> ModelOutput:
        if is_bare_array(data):
            data = frame = convert_array_to_frame(data, self.array_columns, "X")
            if frame.shape[1] != self.n_features_in_:
                raise DataError(
                    f"X has {frame.shape[1]} columns, but {self.model.name} takes "
                    f"{self.n_features_in_}.",
                    "Pass a frame, or the columns of `feature_names_in_` in that order.",
                )
        table = read_feature_table(self.model, data, self.read_config)
        return score_table(self.model, table, self.read_config, tuple(self.label_values))


def list_array_columns(model: FittedModel, results: Results) -> tuple[str, ...]:
    """Return the columns that `model` was offered, including those that screening left out."""
    fit = results.model(model.name).fit
    if results.features is None or fit is None or fit.origin != "trained":
        return model.predictor.features
    return tuple(column.name for column in results.features.columns)


def load_estimator(path: Path, name: str, results: Results, trusts_pickle: bool) -> ReportEstimator:
    """Load the model `name` that was saved at `path` with `results`."""
    model, classes = load_model(path, name, trusts_pickle, ()), tuple(results.data.classes)
    settings = results.provenance.settings
    read_keys = {key: settings[key] for key in ReadConfig.model_fields if key in settings}
    return ReportEstimator(
        model,
        restore_label_values(classes),
        model.get_cutoff(classes),
        list_array_columns(model, results),
        validate_config(ReadConfig, read_keys),
    )
