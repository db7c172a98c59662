"""Construct an unfitted estimator, and its parameter grid, from the configuration."""

import importlib
import inspect
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from reporter.config import ModelConfig
from reporter.exceptions import (
    ConfigError,
    ModelError,
    quote_value,
    suggest_name,
    summarize_error,
)
from reporter.models.catalog import MODEL_CATALOG, find_model_family
from reporter.models.introspection import get_feature_names
from reporter.models.sklearn_predictor import (
    find_frozen_classifier,
    has_preprocessing,
)
from reporter.options import format_option

MAX_EXACT_SVM_ROWS = 10_000


@dataclass(frozen=True)
class EstimatorSpec:
    """An unfitted estimator and the options for training it."""

    name: str
    estimator: Any
    class_weight: Any = None
    """Set only if the estimator has no such parameter; it then weights the predicted scores."""
    allows_approximation: bool = False
    grid: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """The values to search, by the name that `set_params` takes."""
    allows_sparse_input: bool = True

    @classmethod
    def from_config(cls, config: ModelConfig) -> Self:
        """Resolve a catalog name, a dotted class name or an unfitted estimator object."""
        if not isinstance(config.model, str):
            if not hasattr(config.model, "fit") or isinstance(config.model, type):
                raise ConfigError(
                    f"The model {quote_value(config.name)} is not a classifier instance.",
                    "Pass a scikit-learn-compatible object, such as SVC(), or a model name. "
                    f"An array of scores belongs in {format_option('scores')}.",
                )
            return cls(config.name, config.model)
        family = find_model_family(config.family)
        estimator_class = _import_classifier(family.estimator_path if family else config.family)
        parameters = (family.default_parameters if family else {}) | config.parameters
        valid_names = set(inspect.signature(estimator_class).parameters)
        allows_approximation = estimator_class is SVC and parameters.pop("solver", None) != "exact"
        class_weight = None
        if "class_weight" not in valid_names:
            class_weight = parameters.pop("class_weight", None)
        if (unknown_names := parameters.keys() - valid_names) and "kwargs" not in valid_names:
            name = min(unknown_names)
            raise ConfigError(
                f"{config.family} has no parameter {quote_value(name)}.",
                suggest_name(name, sorted(valid_names)),
            )
        try:
            estimator = estimator_class(**parameters)
        except (TypeError, ValueError) as error:
            raise make_training_error(config.name, error) from error
        return cls(config.name, estimator, class_weight, allows_approximation)

    @property
    def supports_parallel_fits(self) -> bool:
        """Whether the estimator is known to give the same fit while other fits run in threads."""
        is_in_catalog = any(
            type(self.estimator) is _import_classifier(family.estimator_path)
            for family in MODEL_CATALOG
            if family.estimator_path.endswith(f".{type(self.estimator).__name__}")
        )
        # liblinear has one random number generator for the whole process.
        solvers = (getattr(self.estimator, "solver", None), *self.grid.get("solver", ()))
        return is_in_catalog and "liblinear" not in solvers

    @property
    def includes_preprocessing(self) -> bool:
        """Whether the estimator takes raw columns instead of the built-in preprocessing."""
        # CatBoost encodes its `cat_features` itself, and finds them by name or index.
        parameters = self.estimator.get_params() if hasattr(self.estimator, "get_params") else {}
        has_native_encoding = any(
            name.endswith("cat_features") and value is not None
            for name, value in parameters.items()
        )
        return has_native_encoding or has_preprocessing(self.estimator)

    @property
    def frozen_features(self) -> tuple[str, ...]:
        """The columns that a fitted classifier inside the estimator requires."""
        return get_feature_names(find_frozen_classifier(self.estimator))

    @property
    def supports_sample_weight(self) -> bool:
        """Whether the final step's `fit` accepts `sample_weight`."""
        final_step = self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator
        return bool(has_fit_parameter(final_step, "sample_weight"))

    @property
    def supports_sparse_input(self) -> bool:
        """Whether the estimator fits the same model on a sparse matrix as on a dense one."""
        return (
            self.allows_sparse_input
            and type(self.estimator) is LogisticRegression
            and self.estimator.solver == "lbfgs"
            and "solver" not in self.grid
        )

    def apply_parameters(self, parameters: dict[str, Any]) -> Self:
        """Return a copy whose estimator has `parameters`, a candidate from `grid`."""
        if not parameters:
            return self
        # A value can be an estimator, which nested parameters would modify.
        estimator = clone_estimator(self.estimator).set_params(**clone(parameters, safe=False))
        return replace(self, estimator=estimator)

    def choose_approximation(
        self, training_row_count: int
    ) -> Literal["linear_solver", "nystroem"] | None:
        """Return the approximation that replaces an exact SVM on large data, if any."""
        if not self.allows_approximation or training_row_count <= MAX_EXACT_SVM_ROWS:
            return None
        return "linear_solver" if self.estimator.kernel == "linear" else "nystroem"


def clone_estimator(estimator: Any) -> Any:
    """Return a copy of the unfitted `estimator`."""
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost copies list and dict parameters, which `clone` rejects.
        return deepcopy(estimator)


def _import_classifier(dotted_name: str) -> Any:
    module_name, _, class_name = dotted_name.rpartition(".")
    if not module_name or module_name.startswith("."):
        catalog_names = [family.names[0] for family in MODEL_CATALOG]
        raise ConfigError(
            f"There is no model {quote_value(dotted_name)}.",
            suggest_name(class_name, catalog_names),
        )
    try:
        estimator_class = getattr(importlib.import_module(module_name), class_name, None)
    except ImportError as error:
        raise ModelError(
            f"The model {quote_value(dotted_name)} cannot be imported: {summarize_error(error)}.",
            "Install its package in the environment of model-reporter or, for a saved model, "
            "give its path.",
        ) from error
    is_estimator = isinstance(estimator_class, type) and all(
        hasattr(estimator_class, method) for method in ("fit", "get_params", "predict")
    )
    if not is_estimator or class_name.endswith(("Regressor", "SVR")):
        raise ConfigError(
            f"{quote_value(dotted_name)} is not a scikit-learn-compatible classifier.",
            "Name a class, such as sklearn.ensemble.ExtraTreesClassifier.",
        )
    return estimator_class


def make_training_error(model_name: str, error: Exception) -> ModelError:
    """Return the error for an exception that an estimator raised."""
    return ModelError(
        f"{model_name} cannot be trained: {summarize_error(error)}.",
        "Check its parameters and its features.",
    )
