"""The `Predictor` for statsmodels results: logit, probit, binomial GLM and multinomial logit.

statsmodels is not imported here, because a results object implies that it is loaded.
"""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_extension_array_dtype, is_numeric_dtype

from reporter.arrays import FloatArray, IntArray
from reporter.dataset.labels import infer_positive_label
from reporter.exceptions import ModelError, quote_value
from reporter.models.formulas import FormulaDesign
from reporter.models.function_outputs import FunctionOutput
from reporter.models.introspection import get_package_name
from reporter.models.predictor import LinearTerms, ModelDescription
from reporter.models.sklearn_predictor import count_non_modal_values
from reporter.options import format_option
from reporter.predictions import OutputKind

_CLASSIFIER_NAMES = ("Logit", "Probit", "MNLogit")
_FAMILY_MODEL_NAMES = ("GLM", "GEE")
"""These are classifiers only with the binomial family."""
_GENERATED_NAME_PATTERN = re.compile(r"x\d+")
_LEVEL_PATTERN = re.compile(r".+\[(.*)\]")
"""The name that a formula gives to one level of a categorical response, such as y[True]."""
_FUNCTION_REMEDY = "pass a function that returns its probabilities for a data frame."


@dataclass(frozen=True)
class StatsmodelsPredictor:
    """Fitted results of the formula or the array interface."""

    estimator: Any
    name: str
    labels: tuple[str, ...]
    features: tuple[str, ...]
    predicts_first_label: bool
    """Whether `predict` returns the probability of the first of two labels."""
    design: FormulaDesign | None
    """None for the array interface."""
    constant_index: int | None
    """The index of the intercept's column in the design matrix."""
    kind: OutputKind = "probability"

    @classmethod
    def from_results(cls, results: Any, name: str, features: tuple[str, ...]) -> Self:
        """Wrap `results`. `features` names the columns of a model that was fitted on arrays."""
        _validate_model(results, name)
        model, term_names = results.model, _get_term_names(results)
        constant_index = model.data.const_idx
        if constant_index is None and "const" in term_names:
            constant_index = term_names.index("const")
        design = FormulaDesign.from_model(model, name)
        if design is None:
            features = _resolve_array_features(results, constant_index, name, features)
        else:
            features = design.features
        labels, predicts_first_label = _read_labels(model)
        return cls(results, name, labels, features, predicts_first_label, design, constant_index)

    def compute_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return the result of `predict`, or raise `ModelError` if a row has no probability."""
        inputs = self._prepare_inputs(frame)
        with warnings.catch_warnings(action="ignore"):
            result = self.estimator.predict(self._build_matrix(inputs), transform=False)
        scores = FunctionOutput.from_result(self.name, result, inputs).to_scores()
        if scores.min() < 0 or scores.max() > 1:
            raise ModelError(
                f"{self.name} predicts values outside 0 to 1.",
                "Fit it with a logit or probit link, or pass a function that returns its scores.",
            )
        if scores.shape[1] > 1:
            return scores
        return np.hstack(
            [scores, 1 - scores] if self.predicts_first_label else [1 - scores, scores]
        )

    def predict_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return the index of the most probable label."""
        return np.asarray(self.compute_scores(frame).argmax(axis=1))

    def get_threshold(self) -> None:
        """Return None: statsmodels has no built-in threshold."""

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the columns that the formula treats as categorical, with their levels."""
        return dict(self.design.categories) if self.design else {}

    def get_linear_terms(self, frame: pd.DataFrame) -> LinearTerms:
        """Return the coefficients without the intercept. A reference class has zeros."""
        names = _get_term_names(self.estimator)
        weights = np.asarray(self.estimator.params, dtype=np.float64).reshape(len(names), -1).T
        if len(weights) > 1:
            weights = np.vstack([np.zeros(len(names)), weights])
        is_term = np.arange(len(names)) != self.constant_index
        term_names = [name for name, is_kept in zip(names, is_term, strict=True) if is_kept]
        return LinearTerms(
            term_names if self.design else list(self.features),
            (-weights if self.predicts_first_label else weights)[:, is_term],
            count_non_modal_values(self._build_matrix(self._prepare_inputs(frame)))[is_term],
            is_log_odds=len(weights) == 1 and _get_link_name(self.estimator.model) == "logit",
        )

    def describe_model(self) -> ModelDescription:
        """Describe the model class, its formula and its link function."""
        model = self.estimator.model
        properties = {"formula": " ".join(str(model.formula).split())} if self.design else {}
        properties["link"] = _get_link_name(model)
        if len(self.labels) > 2:
            properties["reference_class"] = self.labels[0]
        is_converged = getattr(self.estimator, "mle_retvals", {}).get("converged", True)
        if not getattr(self.estimator, "converged", is_converged):
            properties["converged"] = "no"
        class_name = type(model).__name__
        parameters = {"family": "Binomial"} if class_name in _FAMILY_MODEL_NAMES else {}
        return ModelDescription(class_name, "statsmodels", parameters, properties=properties)

    def _prepare_inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the features with a default index, and nullable numbers as floats."""
        inputs = frame[list(self.features)].reset_index(drop=True)
        for name, column in inputs.items():
            is_nullable = is_extension_array_dtype(column) and is_numeric_dtype(column)
            if is_nullable and name not in self.get_categories():
                inputs[name] = column.to_numpy(np.float64, na_value=np.nan)
        return inputs

    def _build_matrix(self, inputs: pd.DataFrame) -> FloatArray:
        """Return the design matrix, with one row for each row of `inputs`."""
        if self.design is not None:
            return self.design.build_matrix(inputs)
        matrix = inputs.to_numpy(np.float64, na_value=np.nan)
        if self.constant_index is None:
            return matrix
        # `remove_data` discards the training matrix.
        training_matrix = self.estimator.model.exog
        constant = 1 if training_matrix is None else training_matrix[0, self.constant_index]
        return np.insert(matrix, self.constant_index, constant, axis=1)


def is_statsmodels_object(source: object) -> bool:
    """Return whether `source` is a statsmodels model or results object."""
    return any(get_package_name(base) == "statsmodels" for base in type(source).__mro__)


def _validate_model(results: Any, name: str) -> None:
    if not hasattr(results, "model") or not hasattr(results, "params"):
        raise ModelError(
            f"{name} is a statsmodels {type(results).__name__}, not the results of a fit.",
            "Pass the object that its fit() method returns.",
        )
    model = results.model
    class_name, family = type(model).__name__, type(getattr(model, "family", None)).__name__
    has_family = class_name in _FAMILY_MODEL_NAMES
    if class_name not in _CLASSIFIER_NAMES and not (has_family and family == "Binomial"):
        description = f"{family} {class_name}" if has_family else class_name
        raise ModelError(
            f"{name} is a statsmodels {description}, which is not a supported classifier.",
            f"Fit a Logit, Probit, MNLogit or binomial GLM, or {_FUNCTION_REMEDY}",
        )
    # `family.n` is an array of trial counts only for a response of two columns.
    if has_family and np.ndim(model.family.n) and not getattr(model, "endog_names", None):
        raise ModelError(
            f"{name} was fitted on two response columns, and remove_data() discarded their names, "
            "so the class that it predicts is unknown.",
            f"Fit it on one column of 0 and 1, or {_FUNCTION_REMEDY}",
        )
    # `remove_data` discards a GLM's offset, and leaves only the flag.
    if getattr(model, "offset", None) is not None or getattr(model, "_has_offset", False):
        raise ModelError(
            f"{name} was fitted with an offset, which is not a column of the data.",
            f"To supply the offset, {_FUNCTION_REMEDY}",
        )


def _get_term_names(results: Any) -> list[str]:
    """Return the names of the design matrix's columns; generated if `remove_data` lost them."""
    names = results.model.exog_names
    if names is None:
        return [f"x{index}" for index in range(len(results.params))]
    return list(map(str, names))


def _get_link_name(model: Any) -> str:
    if type(model).__name__ in _FAMILY_MODEL_NAMES:
        return type(model.family.link).__name__.lower()
    return "probit" if type(model).__name__ == "Probit" else "logit"


def _read_labels(model: Any) -> tuple[tuple[str, ...], bool]:
    """Return the labels, and whether `predict` returns the probability of the first of two."""
    if type(model).__name__ == "MNLogit":
        # No public attribute lists the classes.
        return tuple(_strip_response_name(str(name)) for name in model._ynames_map.values()), False
    # The name of a single response is unavailable after `remove_data`.
    names = getattr(model, "endog_names", "")
    if isinstance(names, list):
        # A binomial GLM models the first of two response columns, such as y[False].
        labels = tuple(_strip_response_name(str(name)) for name in names)
        if all(_LEVEL_PATTERN.fullmatch(str(name)) for name in names) or infer_positive_label(
            labels
        ):
            return labels, True
    return ("0", "1"), False


def _strip_response_name(name: str) -> str:
    return match[1] if (match := _LEVEL_PATTERN.fullmatch(name)) else name


def _resolve_array_features(
    results: Any, constant_index: int | None, model_name: str, configured_names: tuple[str, ...]
) -> tuple[str, ...]:
    """Return the input columns of a model without a formula, excluding its constant."""
    names = tuple(
        name for index, name in enumerate(_get_term_names(results)) if index != constant_index
    )
    has_column_names = isinstance(results.model.data.orig_exog, pd.DataFrame | pd.Series)
    if has_column_names or not all(map(_GENERATED_NAME_PATTERN.fullmatch, names)):
        return names
    if len(configured_names) != len(names):
        raise ModelError(
            f"{quote_value(model_name)} was fitted without column names, so its {len(names)} "
            "features cannot be matched.",
            f"Name each of them with {format_option('features')}, in the order of fitting and "
            "without the constant.",
        )
    return configured_names
