"""Metrics of a confusion matrix, one function per key of `metrics.DECISION_METRICS`.

Each takes a table of shape (classes, classes), indexed by actual and then by predicted class. With
two classes, a rate refers to the positive class; with more, it is the macro average.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reporter.arrays import BoolArray, FloatArray
from reporter.metrics import DECISION_METRICS
from reporter.predictions import ModelOutput, Targets
from reporter.records import Estimate
from reporter.stats.intervals import (
    clip_estimate,
    compute_wald_interval,
    sum_estimates,
    transform_estimate,
    union_intervals,
)
from reporter.stats.undefined import (
    REASON_CLASS_ABSENT,
    REASON_CLASS_NEVER_PREDICTED,
    UndefinedMetricError,
    try_estimate,
)
from reporter.stats.variance import ContingencyTable


def compute_confusion_table(
    model: ModelOutput, targets: Targets, class_count: int, threshold: float | None
) -> ContingencyTable:
    """Return the confusion matrix at `threshold`, or of the predicted classes if it is None."""
    return ContingencyTable.tabulate_by_class(
        targets, class_count, lambda rows: model.predict_classes(threshold, rows), class_count
    )


@dataclass(frozen=True, eq=False)
class CellRatio:
    """A rate, defined as the ratio of the weights in two sets of confusion matrix cells."""

    numerator_mask: BoolArray
    denominator_mask: BoolArray
    undefined_reason: str
    is_f1: bool = False
    """Whether the masks define the Jaccard index J = TP / (TP + FP + FN), for F1 = 2J / (1 + J)."""

    def compute_estimate(self, table: ContingencyTable) -> Estimate:
        """Return the rate in `table`, with its Wilson interval."""
        ratio = table.estimate_proportion(
            self.numerator_mask, self.denominator_mask, self.undefined_reason
        )
        return transform_estimate(ratio, _convert_jaccard_to_f1) if self.is_f1 else ratio

    def compute_value_and_gradient(self, table: ContingencyTable) -> tuple[float, FloatArray]:
        """Return the rate in `table`, and its gradient with respect to `table.totals`."""
        ratio = table.sum_weight(self.numerator_mask) / table.sum_weight(self.denominator_mask)
        gradient = table.compute_proportion_gradient(self.numerator_mask, self.denominator_mask)
        if self.is_f1:
            return _convert_jaccard_to_f1(ratio), gradient * 2 / (1 + ratio) ** 2
        return ratio, gradient


def _convert_jaccard_to_f1(jaccard: float) -> float:
    return 2 * jaccard / (1 + jaccard)


@dataclass(frozen=True)
class ClassMasks:
    """Confusion matrix masks, of shape (classes, classes), for one class against the rest."""

    class_index: int
    class_count: int

    @cached_property
    def actual(self) -> BoolArray:
        """The cells whose actual class is `class_index`."""
        return np.asarray(np.indices((self.class_count, self.class_count))[0] == self.class_index)

    @property
    def predicted(self) -> BoolArray:
        """The cells whose predicted class is `class_index`."""
        return self.actual.T

    def define_precision(self) -> CellRatio:
        """Return TP / (TP + FP)."""
        return CellRatio(self.actual & self.predicted, self.predicted, REASON_CLASS_NEVER_PREDICTED)

    def define_recall(self) -> CellRatio:
        """Return TP / (TP + FN)."""
        return CellRatio(self.actual & self.predicted, self.actual, REASON_CLASS_ABSENT)

    def define_f1(self) -> CellRatio:
        """Return 2 TP / (2 TP + FP + FN)."""
        union = self.actual | self.predicted
        return CellRatio(self.actual & self.predicted, union, REASON_CLASS_ABSENT, is_f1=True)

    def define_fnr(self) -> CellRatio:
        """Return FN / (TP + FN)."""
        return CellRatio(self.actual & ~self.predicted, self.actual, REASON_CLASS_ABSENT)

    def define_fpr(self) -> CellRatio:
        """Return FP / (FP + TN)."""
        return CellRatio(~self.actual & self.predicted, ~self.actual, "no_other_class")

    def define_tnr(self) -> CellRatio:
        """Return TN / (FP + TN)."""
        return CellRatio(~self.actual & ~self.predicted, ~self.actual, "no_other_class")


def _compute_binary_or_macro_rate(
    define_rate: Callable[[ClassMasks], CellRatio], table: ContingencyTable
) -> Estimate:
    """Return the positive class's rate, or the mean over the classes where it is defined."""
    class_count = len(table.totals)
    if class_count == 2:
        return define_rate(ClassMasks(class_index=1, class_count=2)).compute_estimate(table)
    rates = [define_rate(ClassMasks(index, class_count)) for index in range(class_count)]
    defined_rates = [rate for rate in rates if table.sum_weight(rate.denominator_mask)]
    if not defined_rates:
        raise UndefinedMetricError(rates[0].undefined_reason)
    values, gradients = zip(
        *(rate.compute_value_and_gradient(table) for rate in defined_rates), strict=True
    )
    return table.estimate_bounded_statistic(float(np.mean(values)), np.mean(gradients, axis=0))


def compute_recall(table: ContingencyTable) -> Estimate:
    """Return the true positive rate (sensitivity), with a Wilson interval."""
    return _compute_binary_or_macro_rate(ClassMasks.define_recall, table)


def compute_fnr(table: ContingencyTable) -> Estimate:
    """Return the false negative rate, with a Wilson interval."""
    return _compute_binary_or_macro_rate(ClassMasks.define_fnr, table)


def compute_fpr(table: ContingencyTable) -> Estimate:
    """Return the false positive rate, with a Wilson interval."""
    return _compute_binary_or_macro_rate(ClassMasks.define_fpr, table)


def compute_tnr(table: ContingencyTable) -> Estimate:
    """Return the true negative rate (specificity), with a Wilson interval."""
    return _compute_binary_or_macro_rate(ClassMasks.define_tnr, table)


def compute_precision(table: ContingencyTable) -> Estimate:
    """Return the positive predictive value, with a Wilson interval."""
    return _compute_binary_or_macro_rate(ClassMasks.define_precision, table)


def compute_f1(table: ContingencyTable) -> Estimate:
    """Return the harmonic mean of precision and recall, with a Wilson-based interval."""
    return _compute_binary_or_macro_rate(ClassMasks.define_f1, table)


def compute_accuracy(table: ContingencyTable) -> Estimate:
    """Return the proportion of the weight on the diagonal, with a Wilson interval."""
    return table.estimate_proportion(np.eye(len(table.totals)), True, "no_cases")


def compute_balanced_accuracy(table: ContingencyTable) -> Estimate:
    """Return the mean recall of the classes; for two, with Newcombe's square-and-add interval."""
    if len(table.totals) > 2:
        return compute_recall(table)
    mean_recall = sum_estimates([(0.5, compute_recall(table)), (0.5, compute_tnr(table))])
    return clip_estimate(mean_recall, (0, 1))


def compute_mcc(table: ContingencyTable) -> Estimate:
    """Return the Matthews correlation coefficient, with a delta-method interval on Fisher's z.

    The interval comes from the table plus two pseudocounts, and is widened to contain the value.
    """
    value, _ = _compute_mcc_and_gradient(table.totals)
    smoothed_table = table.add_pseudocounts(2 / table.totals.size)
    center, gradient = _compute_mcc_and_gradient(smoothed_table.totals)
    fisher_z = compute_wald_interval(
        math.atanh(center), smoothed_table.compute_variance(gradient) / (1 - center**2) ** 2
    )
    return union_intervals(
        Estimate(value=value, low=value, high=value), transform_estimate(fisher_z, math.tanh)
    )


def _compute_mcc_and_gradient(matrix: FloatArray) -> tuple[float, FloatArray]:
    total, correct = matrix.sum(), np.trace(matrix)
    actual, predicted = matrix.sum(axis=1, keepdims=True), matrix.sum(axis=0, keepdims=True)
    if min(np.count_nonzero(actual), np.count_nonzero(predicted)) < 2:
        raise UndefinedMetricError("constant_prediction")
    actual_variance = (actual * (total - actual)).sum()
    predicted_variance = (predicted * (total - predicted)).sum()
    scale = math.sqrt(actual_variance * predicted_variance)
    value = (correct * total - (actual.T * predicted).sum()) / scale
    covariance_gradient = np.eye(len(matrix)) * total + correct - predicted.T - actual.T
    log_scale_gradient = (total - actual) / actual_variance
    log_scale_gradient = log_scale_gradient + (total - predicted) / predicted_variance
    return float(np.clip(value, -1, 1)), covariance_gradient / scale - value * log_scale_gradient


DECISION_METRIC_FUNCTIONS: Mapping[str, Callable[[ContingencyTable], Estimate]] = {
    "recall": compute_recall,
    "fnr": compute_fnr,
    "fpr": compute_fpr,
    "tnr": compute_tnr,
    "precision": compute_precision,
    "f1": compute_f1,
    "accuracy": compute_accuracy,
    "balanced_accuracy": compute_balanced_accuracy,
    "mcc": compute_mcc,
}


def compute_decision_metrics(table: ContingencyTable) -> dict[str, Estimate]:
    """Return every decision metric by key, clipped to its bounds or undefined with a reason."""
    return {
        metric.key: clip_estimate(
            try_estimate(DECISION_METRIC_FUNCTIONS[metric.key], table), metric.bounds
        )
        for metric in DECISION_METRICS
    }
