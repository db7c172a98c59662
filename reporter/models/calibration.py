"""Map a model's scores to probabilities, with a calibrator that is fitted on out-of-fold scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit, softmax

from reporter.arrays import FloatArray, IntArray
from reporter.exceptions import DataError, ModelError, quote_value
from reporter.models.predictor import (
    DecisionThreshold,
    FittedModel,
    LinearTerms,
    ModelDescription,
    Predictor,
)
from reporter.options import format_option
from reporter.predictions import OutputKind, Targets
from reporter.records import Record

CalibrationMethod: TypeAlias = Literal["sigmoid", "isotonic"]

MIN_PROBABILITY = 1e-15
MAX_PROBABILITY_FLOOR = 0.05
SIGMOID_INVERSE_PENALTY = 10.0
"""A weak ridge penalty, which keeps the slopes finite if the scores separate the classes."""
MAX_RESCALING_ROWS = 2_000


class FoldFit(NamedTuple):
    """The fit of one fold, with the indices of its rows."""

    model: FittedModel
    training_indices: IntArray
    validation_indices: IntArray


class Calibrator(Record):
    """A fitted mapping from scores to probabilities. The field names are part of the file format.

    Its inputs are margins or log probabilities: one for each label, or one in all for two labels.
    """

    method: CalibrationMethod
    labels: tuple[str, ...]
    probability_floor: float
    """Probabilities are clipped to this distance from 0 and 1 before their logarithm is taken."""
    slopes: list[list[float]] = []
    """For "sigmoid"; of shape (inputs, inputs)."""
    intercepts: list[float] = []
    knots: list[tuple[list[float], list[float]]] = []
    """For "isotonic": each input's values, and the probabilities to interpolate between."""

    def wrap_model(self, model: FittedModel) -> FittedModel:
        """Return `model` with calibrated probabilities as its output."""
        return replace(model, predictor=CalibratedPredictor(model.predictor, self))

    def wrap_fold_model(
        self, model: FittedModel, final_model: FittedModel, frame: pd.DataFrame, indices: IntArray
    ) -> FittedModel:
        """Calibrate `model`, which was fitted on the rows at `indices`, like `final_model`."""
        scales, offsets = self.estimate_rescaling(model, final_model, frame, indices)
        if self.method == "sigmoid":
            slopes = np.array(self.slopes)
            update = {
                "slopes": (slopes * scales).tolist(),
                "intercepts": (self.intercepts + slopes @ offsets).tolist(),
            }
        else:
            knots = [
                (((values - offset) / scale).tolist(), probabilities)
                for (values, probabilities), scale, offset in zip(
                    self.knots, scales, offsets, strict=True
                )
            ]
            update = {"knots": knots}
        return self.model_copy(update=update).wrap_model(model)

    def estimate_rescaling(
        self, model: FittedModel, final_model: FittedModel, frame: pd.DataFrame, indices: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the scales and offsets that convert the inputs of `model` to `final_model`'s.

        A regularized model's scores spread out as its training rows increase. Both models were
        fitted on the rows at `indices`, so matching their moments there cancels overfitting.
        """
        rows = frame.iloc[indices[:: math.ceil(len(indices) / MAX_RESCALING_ROWS)]]
        inputs, final_inputs = (
            self.compute_inputs(fit.compute_label_scores(rows), fit.predictor)
            for fit in (model, final_model)
        )
        has_spread = (np.ptp(inputs, axis=0) > 0) & (np.ptp(final_inputs, axis=0) > 0)
        scales = np.ones(inputs.shape[1])
        np.divide(final_inputs.std(axis=0), inputs.std(axis=0), out=scales, where=has_spread)
        return scales, final_inputs.mean(axis=0) - scales * inputs.mean(axis=0)

    def compute_inputs(self, scores: FloatArray, predictor: Predictor) -> FloatArray:
        """Convert the `scores` of `predictor` to inputs. A label that it lacks scores lowest."""
        aligned = np.zeros((len(scores), len(self.labels)))
        if predictor.kind == "margin":
            aligned[:] = scores.min(axis=1, keepdims=True)
        aligned[:, [self.labels.index(label) for label in predictor.labels]] = scores
        is_binary = len(self.labels) == 2
        inputs = aligned[:, 1:] if is_binary else aligned
        if predictor.kind != "probability":
            return inputs
        clipped = np.clip(inputs, self.probability_floor, 1 - self.probability_floor)
        return np.asarray(logit(clipped) if is_binary else np.log(clipped))

    def compute_probabilities(self, inputs: FloatArray) -> FloatArray:
        """Convert `inputs` to probabilities of shape (rows, labels)."""
        is_binary = len(self.labels) == 2
        if self.method == "sigmoid":
            logits = inputs @ np.transpose(self.slopes) + self.intercepts
            if is_binary:
                logits = np.column_stack([np.zeros(len(logits)), logits])
            return np.asarray(softmax(logits, axis=1))
        probabilities = np.column_stack(
            [np.interp(column, *knots) for column, knots in zip(inputs.T, self.knots, strict=True)]
        )
        if is_binary:
            return np.column_stack([1 - probabilities, probabilities])
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class CalibratedPredictor:
    """A `Predictor` whose scores pass through a `Calibrator`."""

    base_predictor: Predictor
    calibrator: Calibrator

    @property
    def labels(self) -> tuple[str, ...]:
        """The calibrator's classes, of which a fold's fit may lack some."""
        return self.calibrator.labels

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the input columns."""
        return self.base_predictor.features

    @property
    def kind(self) -> OutputKind:
        """Always "probability"."""
        return "probability"

    def compute_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return the calibrated probabilities, of shape (rows, labels)."""
        base = self.base_predictor
        inputs = self.calibrator.compute_inputs(base.compute_scores(frame), base)
        return self.calibrator.compute_probabilities(inputs)

    def predict_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return the index of each row's most probable label."""
        return np.asarray(self.compute_scores(frame).argmax(axis=1))

    def get_threshold(self) -> DecisionThreshold | None:
        """Return None, because a model with a built-in threshold is not calibrated."""
        return None

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the categorical features of the base predictor."""
        return self.base_predictor.get_categories()

    def get_linear_terms(self, frame: pd.DataFrame) -> LinearTerms | None:
        """Return the base predictor's coefficients, which are not calibrated log odds."""
        terms = self.base_predictor.get_linear_terms(frame)
        return None if terms is None else terms._replace(is_log_odds=False)

    def describe_model(self) -> ModelDescription:
        """Describe the base predictor, whose margins do not apply to probabilities."""
        return replace(self.base_predictor.describe_model(), has_margins=False)


def get_calibration_method(predictor: Predictor) -> CalibrationMethod | None:
    """Return the method that `predictor` was calibrated with by a run, if any."""
    return predictor.calibrator.method if isinstance(predictor, CalibratedPredictor) else None


def fit_calibrator(
    method: CalibrationMethod,
    model: FittedModel,
    fold_fits: Sequence[FoldFit],
    frame: pd.DataFrame,
    targets: Targets,
    classes: tuple[str, ...],
) -> Calibrator:
    """Return the calibrator of `model`, from the scores of `fold_fits` on their validation rows.

    `frame` and `targets` cover all rows, and the outcomes are indices into `classes`.
    """
    _validate_model(model)
    targets = targets[np.concatenate([fit.validation_indices for fit in fold_fits])]
    class_indices = model.match_classes(classes)
    if len(absent_indices := np.setdiff1d(class_indices, targets.outcomes)):
        raise DataError(
            f"{model.name} cannot be calibrated: no out-of-fold row has the class "
            f"{quote_value(classes[absent_indices[0]])}.",
            f"Provide rows of that class in later periods, or remove {format_option('calibrate')}.",
        )
    fold_scores = [
        fit.model.compute_label_scores(frame.iloc[fit.validation_indices]) for fit in fold_fits
    ]
    floor = MIN_PROBABILITY
    if model.predictor.kind == "probability":
        floor = _choose_probability_floor(np.concatenate(fold_scores, axis=None))
    calibrator = Calibrator(method=method, labels=model.predictor.labels, probability_floor=floor)
    inputs = []
    for fit, scores in zip(fold_fits, fold_scores, strict=True):
        scales, offsets = calibrator.estimate_rescaling(
            fit.model, model, frame, fit.training_indices
        )
        inputs.append(calibrator.compute_inputs(scores, fit.model.predictor) * scales + offsets)
    fit_mapping = _fit_sigmoid if method == "sigmoid" else _fit_isotonic
    return fit_mapping(
        calibrator,
        np.concatenate(inputs),
        np.asarray(pd.Index(class_indices).get_indexer(pd.Index(targets.outcomes))),
        None if targets.weights is None else targets.weights / targets.weights.mean(),
    )


def _validate_model(model: FittedModel) -> None:
    if model.predictor.kind == "label":
        reason = "returns labels without scores"
    elif model.predictor.get_threshold() is not None:
        reason = "has a built-in threshold on its uncalibrated scores"
    else:
        return
    raise ModelError(
        f"{model.name} cannot be calibrated, because it {reason}.",
        f"Remove that model, or {format_option('calibrate')}.",
    )


def _fit_sigmoid(
    calibrator: Calibrator, inputs: FloatArray, outcomes: IntArray, weights: FloatArray | None
) -> Calibrator:
    """Fit a logistic regression on `inputs`, which is multinomial with more than two classes."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    # Standardizing makes the penalty independent of the scale of the scores.
    scaler = StandardScaler().fit(inputs)
    regression = LogisticRegression(
        C=SIGMOID_INVERSE_PENALTY / inputs.shape[1], tol=1e-6, max_iter=10_000
    ).fit(scaler.transform(inputs), outcomes, sample_weight=weights)
    slopes = regression.coef_ / scaler.scale_
    intercepts = regression.intercept_ - slopes @ scaler.mean_
    return calibrator.model_copy(
        update={"slopes": slopes.tolist(), "intercepts": intercepts.tolist()}
    )


def _fit_isotonic(
    calibrator: Calibrator, inputs: FloatArray, outcomes: IntArray, weights: FloatArray | None
) -> Calibrator:
    """Fit an isotonic regression for each class against the rest."""
    from sklearn.isotonic import IsotonicRegression

    # No finite sample supports a probability of exactly 0 or 1.
    row_weight = 1.0 if weights is None else float(weights[weights > 0].min())
    bound = 0.5 * row_weight / len(outcomes)
    knots = []
    for label_index, column in enumerate(inputs.T, start=len(calibrator.labels) - inputs.shape[1]):
        regression = IsotonicRegression(y_min=bound, y_max=1 - bound)
        regression.fit(column, outcomes == label_index, sample_weight=weights)
        knots.append((regression.X_thresholds_.tolist(), regression.y_thresholds_.tolist()))
    return calibrator.model_copy(update={"knots": knots})


def _choose_probability_floor(probabilities: FloatArray) -> float:
    """Return half the smallest nonzero probability if any is 0, as a tree's or a vote's can be."""
    if probabilities.all():
        return MIN_PROBABILITY
    half_minimum = probabilities[probabilities > 0].min() / 2
    return float(np.clip(half_minimum, MIN_PROBABILITY, MAX_PROBABILITY_FLOOR))
