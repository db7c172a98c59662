"""Threshold-free metrics, one function per key of `metrics.SCORE_METRICS`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reporter.arrays import FloatArray
from reporter.metrics import SCORE_METRICS
from reporter.predictions import ModelOutput, Targets
from reporter.records import Estimate
from reporter.stats.auc import AucStatistics, compute_degrees_of_freedom
from reporter.stats.decision_metrics import compute_confusion_table, compute_fpr, compute_recall
from reporter.stats.intervals import (
    clip_estimate,
    compute_log_interval,
    compute_wilson_interval,
    sum_estimates,
    transform_estimate,
    union_intervals,
)
from reporter.stats.roc import RocCounts
from reporter.stats.significance import compute_critical_value
from reporter.stats.undefined import (
    REASON_LABELS_ONLY,
    REASON_NO_PROBABILITY,
    REASON_TWO_CLASSES_ONLY,
    UndefinedMetricError,
    try_estimate,
)
from reporter.stats.variance import RowFunction, compute_mean_and_variance

KS_LOWER_MARGIN_FACTOR = 1.25
"""Widens the lower side of the KS interval, since a maximum over thresholds is biased upward."""


@dataclass(frozen=True, eq=False)
class MetricInputs:
    """The arguments of a score metric. `model_index` locates `model` in `auc_statistics`."""

    model: ModelOutput
    targets: Targets
    auc_statistics: AucStatistics
    model_index: int

    @property
    def roc_counts(self) -> Sequence[RocCounts]:
        """The model's ROC curves; undefined if it outputs only labels."""
        if self.model.kind == "label":
            raise UndefinedMetricError(REASON_LABELS_ONLY)
        return self.auc_statistics.roc_counts[self.model_index]

    @property
    def binary_roc_counts(self) -> RocCounts:
        """The model's only ROC curve; undefined if it has one per class."""
        if len(self.roc_counts) > 1:
            raise UndefinedMetricError(REASON_TWO_CLASSES_ONLY)
        return self.roc_counts[0]

    def get_probabilities(self, rows: slice) -> FloatArray:
        """Return the probabilities from 0 to 1, of shape (rows,) or (rows, classes)."""
        return self.model.to_probabilities(self.model.scores[rows])

    def get_true_class_probabilities(self, rows: slice) -> FloatArray:
        """Return a new array of the probability of each row's actual class, of shape (rows,)."""
        probabilities, outcomes = self.get_probabilities(rows), self.targets.outcomes[rows]
        if probabilities.ndim == 1:
            differences: FloatArray = (outcomes != 1) - probabilities
            return np.abs(differences, out=differences)
        return np.asarray(probabilities[np.arange(len(outcomes)), outcomes])

    def estimate_mean_loss(self, compute_losses: RowFunction) -> Estimate:
        """Return the mean of `compute_losses`, of shape (rows,), with a log-scale t interval."""
        if not self.model.is_probability:
            raise UndefinedMetricError(
                REASON_LABELS_ONLY if self.model.kind == "label" else REASON_NO_PROBABILITY
            )
        mean, variance = compute_mean_and_variance(self.targets, compute_losses)
        # The rarest class contributes most of the loss, and therefore most of its variance.
        min_class_size = min(self.auc_statistics.nonzero_class_sizes)
        critical_value = compute_critical_value(compute_degrees_of_freedom(min_class_size))
        return compute_log_interval(mean, variance, critical_value)


def compute_auc(inputs: MetricInputs) -> Estimate:
    """Return the area under the ROC curve; the one-vs-rest macro average for multiclass scores."""
    return inputs.auc_statistics.estimate_auc(inputs.model_index)


def compute_gini(inputs: MetricInputs) -> Estimate:
    """Return the Gini coefficient (Somers' D), 2 * AUC - 1."""
    return transform_estimate(compute_auc(inputs), lambda auc: 2 * auc - 1)


def compute_ks(inputs: MetricInputs) -> Estimate:
    """Return the two-sample Kolmogorov-Smirnov statistic, max |TPR - FPR|.

    The interval is Newcombe's for the difference of the two rates at the maximizing threshold.
    """
    sign, threshold = inputs.binary_roc_counts.ks_point
    table = compute_confusion_table(inputs.model, inputs.targets, 2, threshold)
    difference = sum_estimates([(sign, compute_recall(table)), (-sign, compute_fpr(table))])
    assert difference.value is not None and difference.low is not None
    low = difference.value - KS_LOWER_MARGIN_FACTOR * (difference.value - difference.low)
    return Estimate(value=abs(difference.value), low=low, high=difference.high)


def compute_average_precision(inputs: MetricInputs) -> Estimate:
    """Return the non-interpolated area under the precision-recall curve."""
    return compute_macro_average_precision(inputs.roc_counts, inputs.auc_statistics.class_sizes)


def compute_macro_average_precision(
    roc_counts: Sequence[RocCounts], class_sizes: Sequence[float]
) -> Estimate:
    """Return the mean average precision of `roc_counts`, with a Wilson interval.

    `class_sizes` holds the effective sample size of each class, by class index.
    """
    curve_count = len(roc_counts)
    value = sum(roc.average_precision for roc in roc_counts) / curve_count
    mean_inverse_size = sum(1 / class_sizes[roc.positive_class] for roc in roc_counts) / curve_count
    case_count = curve_count / mean_inverse_size
    # With few positives the estimate is biased upward by about half a case.
    return union_intervals(
        compute_wilson_interval(value, case_count),
        compute_wilson_interval(value - mean_inverse_size / 2, case_count),
    )


def compute_brier(inputs: MetricInputs) -> Estimate:
    """Return the Brier score: from 0 to 1 for one score column, and to 2 for one per class."""

    def compute_squared_errors(rows: slice) -> FloatArray:
        probabilities, outcomes = inputs.get_probabilities(rows), inputs.targets.outcomes[rows]
        if probabilities.ndim == 1:
            return np.square(probabilities - outcomes)
        one_hot = outcomes[:, np.newaxis] == np.arange(probabilities.shape[1])
        return np.asarray(np.square(probabilities - one_hot).sum(axis=1))

    max_score = 1 if inputs.model.has_threshold else 2
    return clip_estimate(inputs.estimate_mean_loss(compute_squared_errors), (0, max_score))


def compute_log_loss(inputs: MetricInputs) -> Estimate:
    """Return the cross-entropy in nats; undefined if an actual class has probability 0."""

    def compute_negative_log_likelihood(rows: slice) -> FloatArray:
        probabilities = inputs.get_true_class_probabilities(rows)
        if not probabilities.min(initial=math.inf) > 0:
            raise UndefinedMetricError("impossible_outcome")
        return np.negative(np.log(probabilities, out=probabilities), out=probabilities)

    return inputs.estimate_mean_loss(compute_negative_log_likelihood)


SCORE_METRIC_FUNCTIONS: Mapping[str, Callable[[MetricInputs], Estimate]] = {
    "auc": compute_auc,
    "gini": compute_gini,
    "ks": compute_ks,
    "average_precision": compute_average_precision,
    "brier": compute_brier,
    "log_loss": compute_log_loss,
}


def compute_score_metrics(inputs: MetricInputs) -> dict[str, Estimate]:
    """Return every score metric by key, clipped to its bounds or undefined with a reason."""
    return {
        metric.key: clip_estimate(
            try_estimate(SCORE_METRIC_FUNCTIONS[metric.key], inputs), metric.bounds
        )
        for metric in SCORE_METRICS
    }
