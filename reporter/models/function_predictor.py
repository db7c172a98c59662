"""The `Predictor` for a plain function, and for any object with a `predict_proba` method.

Neither declares its inputs, its classes or the kind of its scores, so `bind_function` takes them
from the data before the model is used.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from reporter import progress
from reporter.arrays import FloatArray, IntArray
from reporter.config import ModelListConfig
from reporter.config.models import get_object_name
from reporter.dataset.features import RawFeatures
from reporter.dataset.scores import ROUNDING_TOLERANCE
from reporter.exceptions import DataError, ModelError, quote_value, summarize_error
from reporter.models.frames import apply_to_raw_frame, convert_to_native_frame
from reporter.models.function_outputs import FunctionOutput
from reporter.models.introspection import (
    find_non_default_parameters,
    format_parameter,
    get_feature_names,
    get_package_name,
    is_fitted,
    resolve_feature_names,
)
from reporter.models.predictor import FittedModel, ModelDescription
from reporter.options import format_option
from reporter.predictions import PROBABILITY_SCALE, OutputKind
from reporter.text import format_list


@dataclass(frozen=True)
class FunctionPredictor:
    """A callable that takes the feature frame and returns scores or labels."""

    estimator: Any
    """The user's function, or the object that `function` is a method of."""
    function: Callable[[Any], Any]
    name: str
    features: tuple[str, ...]
    """Empty until `bind_function`, unless the object records them."""
    labels: tuple[str, ...] = ()
    """Empty until `bind_function`, unless the object has `classes_`."""
    declared_kind: OutputKind | None = None
    kind: OutputKind = "probability"
    returns_labels: bool = False
    """Whether the values are class labels. Otherwise a flag or code is an index into `labels`."""
    is_nearly_probability: bool = False

    @classmethod
    def from_function(cls, function: Any, name: str, features: tuple[str, ...]) -> Self:
        """Wrap a callable. A bound method gets the feature names and classes of its object."""
        owner = function.__self__ if inspect.ismethod(function) else None
        return cls(function, function, name, *_read_metadata(owner, name, features))

    @classmethod
    def from_object(cls, source: Any, name: str, features: tuple[str, ...]) -> Self:
        """Wrap the `predict_proba` method of `source`."""
        return cls(source, source.predict_proba, name, *_read_metadata(source, name, features))

    @property
    def is_predict_proba(self) -> bool:
        """Whether the model is an object with `predict_proba`, not a function."""
        return self.function is not self.estimator

    def compute_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return the scores, with a single score expanded to one for each of two labels."""
        scores, scale = self.call_function(frame).to_scores(), PROBABILITY_SCALE.get(self.kind, 0)
        if scale:
            clipped = np.clip(scores, 0, scale)
            scores = np.where(abs(scores - clipped) <= ROUNDING_TOLERANCE * scale, clipped, scores)
        return np.hstack([scale - scores, scores]) if scores.shape[1] == 1 else scores

    def predict_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return the returned label or flag, or else the label with the highest score."""
        if self.kind != "label":
            return np.asarray(self.compute_scores(frame).argmax(axis=1))
        output = self.call_function(frame)
        labels = self.labels if self.returns_labels else _make_index_labels(len(self.labels))
        return output.to_class_indices(labels)

    def get_threshold(self) -> None:
        """Return None: a function has no built-in threshold."""

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return no categories: those of a function are unknown."""
        return {}

    def get_linear_terms(self, frame: pd.DataFrame) -> None:
        """Return None: the coefficients of a function are unknown."""

    def describe_model(self) -> ModelDescription:
        """Name the function or class, and state how its output is matched to the classes."""
        source = self.estimator
        parameters = find_non_default_parameters(source)
        if isinstance(source, functools.partial):
            parameters = {name: format_parameter(value) for name, value in source.keywords.items()}
            source = source.func
        properties = {"interface": "predict_proba" if self.is_predict_proba else "Python callable"}
        if not self.returns_labels:
            properties["class_order"] = ", ".join(self.labels)
        return ModelDescription(
            get_object_name(source), get_package_name(source), parameters, properties=properties
        )

    def call_function(self, frame: pd.DataFrame) -> FunctionOutput:
        """Call the function on a copy of the feature columns of `frame`, with a default index."""
        inputs = frame[list(self.features)].reset_index(drop=True)
        try:
            result = self.function(convert_to_native_frame(inputs.copy(), frame.attrs))
        except Exception as error:  # A user's function can raise anything.
            raise ModelError(
                f"{self.name} raised {type(error).__name__}: {summarize_error(error)}.",
                f"It is called with a data frame of {format_list(map(quote_value, self.features))}"
                f"; to pass other columns, list them all in {format_option('features')}.",
            ) from error
        return FunctionOutput.from_result(self.name, result, inputs)


def is_function(source: object) -> bool:
    """Return whether `source` is callable, and neither a class nor an estimator to train."""
    return callable(source) and not isinstance(source, type) and not _is_trainable(source)


def is_custom_classifier(source: Any) -> bool:
    """Return whether `source` has `predict_proba`, but lacks part of scikit-learn's protocol."""
    if isinstance(source, type) or not callable(getattr(source, "predict_proba", None)):
        return False
    if not is_fitted(source):
        return not _is_trainable(source)
    follows_protocol = hasattr(source, "predict") and hasattr(source, "classes_")
    return not follows_protocol or not (
        _records_inputs(source) or get_package_name(type(source)) == "sklearn"
    )


def _is_trainable(source: object) -> bool:
    # Training clones the estimator, which requires `get_params`.
    return hasattr(source, "fit") and hasattr(source, "get_params")


def _records_inputs(source: object) -> bool:
    return bool(get_feature_names(source)) or hasattr(source, "n_features_in_")


def _read_metadata(
    source: object, name: str, features: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the feature names and the labels, each empty unless `source` records them."""
    features = resolve_feature_names(source, name, features) if _records_inputs(source) else ()
    labels = getattr(source, "classes_", None)
    return features, () if labels is None else tuple(map(str, labels))


def declare_kind(model: FittedModel, config: ModelListConfig) -> FittedModel:
    """Return `model` with its configured score kind, if it is a function; else unchanged."""
    if not isinstance(model.predictor, FunctionPredictor):
        return model
    model_config = next(entry for entry in config.model_list if entry.name == model.name)
    kind = config.get_kind(model_config)
    if model.predictor.is_predict_proba:
        # A kind for all models, such as "percent", must not rescale real probabilities.
        kind = config.kinds.get(model.name, model_config.kind)
    return replace(model, predictor=replace(model.predictor, declared_kind=kind))


def bind_function(
    model: FittedModel,
    raw_features: RawFeatures,
    default_features: tuple[str, ...],
    classes: tuple[str, ...],
    counts: FloatArray | None = None,
) -> FittedModel:
    """Return `model` with its features, labels and kind, from its output on `raw_features`.

    A model that is not a function is returned unchanged. `classes` has the positive one of two
    classes last, and is empty if there is no target. `counts` holds each row's number of cases.
    """
    if not isinstance(model.predictor, FunctionPredictor):
        return model
    predictor = replace(model.predictor, features=model.predictor.features or default_features)
    if not predictor.features:
        raise DataError(
            f"There is no feature column to pass to {model.name}.",
            f"Name its inputs with {format_option('features')}.",
        )
    output, frame = apply_to_raw_frame(
        predictor.call_function, raw_features, predictor.features, {}
    )
    _warn_of_order_dependence(predictor, frame, output)
    if not predictor.labels:
        # The configured labels state the order of the outputs, so they become the function's own.
        predictor = replace(predictor, labels=model.configured_labels)
        model = replace(model, configured_labels=())
    classes = classes or predictor.labels or _make_index_labels(max(output.column_count, 2))
    return replace(model, predictor=_interpret_output(predictor, output, classes, counts))


def _interpret_output(
    predictor: FunctionPredictor,
    output: FunctionOutput,
    classes: tuple[str, ...],
    counts: FloatArray | None,
) -> FunctionPredictor:
    """Return `predictor` with the labels and the kind that `output` implies."""
    labels = predictor.labels or classes
    can_be_label = predictor.declared_kind is None and not predictor.is_predict_proba
    if can_be_label and output.holds_labels(labels):
        return replace(predictor, labels=labels, kind="label", returns_labels=True)
    if can_be_label and predictor.labels and output.holds_labels(_make_index_labels(len(labels))):
        return replace(predictor, kind="label")
    if output.column_count > 1 and (column_labels := output.find_column_labels(labels)):
        labels = column_labels
    elif max(output.column_count, 2) != len(labels):
        count = "one score" if output.column_count == 1 else f"{output.column_count} scores"
        raise ModelError(
            f"{predictor.name} returns {count} for each row, but there are {len(labels)} classes.",
            "Return a column for each class, or the predicted labels. If the data lacks a class, "
            f"list all of them in {format_option('model_classes')}.",
        )
    elif output.column_count > 1 and not predictor.labels:
        labels = output.infer_column_order(classes)
    if can_be_label and output.is_boolean:
        return replace(predictor, labels=labels, kind="label")
    kind, _, is_nearly_probability = output.validate_scores(predictor.declared_kind, counts)
    if kind == "label" and (not can_be_label or output.column_count > 1):
        kind = "probability"
    return replace(predictor, labels=labels, kind=kind, is_nearly_probability=is_nearly_probability)


def _make_index_labels(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _warn_of_order_dependence(
    predictor: FunctionPredictor, frame: pd.DataFrame, output: FunctionOutput
) -> None:
    """Warn if the rows get other values in reverse order, which suggests misaligned scores."""
    reversed_values = predictor.call_function(frame.iloc[::-1]).values.to_numpy()[::-1]
    values = output.values.to_numpy()
    if values.dtype.kind == reversed_values.dtype.kind == "f":
        is_equal = np.allclose(values, reversed_values, rtol=1e-4, atol=1e-6)
    else:
        is_equal = np.array_equal(values, reversed_values)
    if not is_equal:
        progress.log_warning(
            f"{predictor.name} returns other values when the rows are reversed. Check that it "
            "computes each value from that row of its argument."
        )
