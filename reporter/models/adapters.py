"""Wrap a fitted Python object in the `Predictor` for its type.

To support a new type, write a module with a `Predictor`, and add one entry to `ADAPTERS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reporter.models import catboost_predictor, lightgbm_predictor, xgboost_predictor
from reporter.models.function_predictor import FunctionPredictor, is_custom_classifier, is_function
from reporter.models.introspection import is_fitted
from reporter.models.onnx_predictor import OnnxPredictor, is_onnx_session
from reporter.models.predictor import FittedModel, Predictor
from reporter.models.sklearn_predictor import SklearnPredictor
from reporter.models.statsmodels_predictor import StatsmodelsPredictor, is_statsmodels_object


@dataclass(frozen=True)
class ModelAdapter:
    """One type of fitted object."""

    matches: Callable[[Any], bool]
    """Whether an object is of this type. It must not import an optional library."""
    create_predictor: Callable[[Any, str, tuple[str, ...]], Predictor]
    """Takes the object, the model's name and the configured feature names."""


ADAPTERS = [
    ModelAdapter(xgboost_predictor.is_xgboost_object, xgboost_predictor.create_xgboost_predictor),
    ModelAdapter(
        lightgbm_predictor.is_lightgbm_object, lightgbm_predictor.create_lightgbm_predictor
    ),
    ModelAdapter(
        catboost_predictor.is_catboost_object, catboost_predictor.create_catboost_predictor
    ),
    ModelAdapter(is_statsmodels_object, StatsmodelsPredictor.from_results),
    ModelAdapter(is_custom_classifier, FunctionPredictor.from_object),
    ModelAdapter(is_onnx_session, OnnxPredictor.from_session),
    ModelAdapter(is_fitted, SklearnPredictor.from_estimator),
    ModelAdapter(is_function, FunctionPredictor.from_function),
]
"""The first match is used."""


def adapt_model(source: object, name: str, features: tuple[str, ...]) -> FittedModel | None:
    """Return `source` as a fitted model, or None if no adapter matches it."""
    for adapter in ADAPTERS:
        if adapter.matches(source):
            return FittedModel(name, adapter.create_predictor(source, name, features))
    return None
