"""The area under the ROC curve (AUC), and its covariance across models by DeLong's method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from reporter.arrays import FloatArray, IntArray
from reporter.concurrency import map_parallel
from reporter.predictions import ModelOutput, Predictions, Targets
from reporter.records import Estimate
from reporter.stats.counts import ScoreCounts
from reporter.stats.intervals import (
    clip_estimate,
    compute_logit_interval,
    compute_newcombe_auc_interval,
    compute_wald_interval,
    union_intervals,
)
from reporter.stats.roc import RocCounts
from reporter.stats.search import GuideTable
from reporter.stats.significance import compute_critical_value
from reporter.stats.undefined import REASON_LABELS_ONLY, UndefinedMetricError
from reporter.stats.variance import compute_covariance, compute_effective_class_sizes, map_by_size

MIN_INTERVAL_CLASS_SIZE = 1.5
"""A smaller effective class size rounds to one case, which has no variance."""
MIN_NORMAL_CLASS_SIZE = 30
MIN_LOGIT_INTERVAL_CLASS_SIZE = 50
MAX_LOGIT_INTERVAL_AUC = 0.95

BINORMAL_QUANTILE_COUNT = 200
MIN_DEVIATION_RATIO = 1.2
"""Two binormal curves differ in shape if their standard deviations differ by a larger factor."""
MIN_PROBIT_RECALL_GAP = 0.5
"""The smallest difference in recall, on the probit scale, that counts as clear."""
_STANDARD_NORMAL = NormalDist()


def compute_roc_counts(model: ModelOutput, targets: Targets) -> list[RocCounts]:
    """Return one ROC curve for a single score column, or one per class present in `targets`.

    The list is empty if `model` outputs only labels, or if fewer than two classes are present.
    """
    outcomes = targets.outcomes
    if model.kind == "label" or not len(targets) or outcomes.min() == outcomes.max():
        return []

    def compute_curve(index: int) -> RocCounts:
        scores = (
            model.scores if model.has_threshold else np.ascontiguousarray(model.scores[:, index])
        )
        return RocCounts.from_counts(
            scores, ScoreCounts.from_targets(scores, targets, index), index
        )

    class_indices = [1] if model.has_threshold else np.unique(outcomes).tolist()
    return map_by_size(compute_curve, class_indices, len(targets))


def compute_macro_auc(roc_counts: Sequence[RocCounts]) -> float:
    """Return the unweighted mean AUC of one model's one-vs-rest curves."""
    return sum(roc.auc for roc in roc_counts) / len(roc_counts)


def compute_one_vs_one_auc(roc_counts: Sequence[RocCounts], targets: Targets) -> float:
    """Return Hand and Till's M: the mean AUC over all ordered pairs of the classes present."""
    weights = np.ones(len(targets)) if targets.weights is None else targets.weights
    classes = [roc.positive_class for roc in roc_counts]
    class_weights = np.bincount(targets.outcomes, weights)[classes]

    def sum_pairwise_aucs(roc: RocCounts) -> float:
        placements = roc.compute_negative_placements(
            *GuideTable(roc.thresholds).search_keys(roc.scores)
        )
        aucs = np.bincount(targets.outcomes, weights * placements)[classes] / class_weights
        return float(np.delete(aucs, classes.index(roc.positive_class)).sum())

    pair_count = len(classes) * (len(classes) - 1)
    return sum(map_parallel(sum_pairwise_aucs, roc_counts)) / pair_count


class _AucInfluenceTable:
    """Each row's influence on an AUC: its DeLong placement value, centered and scaled.

    Rows between the same two vertices have the same placement, so the table is indexed by vertex.
    """

    def __init__(self, roc: RocCounts, targets: Targets) -> None:
        self._roc = roc
        self._outcomes = targets.outcomes
        self._vertices = GuideTable(roc.thresholds)
        positive_count = targets.count_class_cases(roc.positive_class)
        negative_count = targets.case_count - positive_count
        self._positive_scale = _compute_bessel_factor(positive_count) / roc.positive_weight
        self._negative_scale = _compute_bessel_factor(negative_count) / roc.negative_weight

    def fill_influences(self, rows: slice, out: FloatArray) -> None:
        """Write the influences of `rows` into `out`, of shape (rows,)."""
        roc = self._roc
        indices, is_tied = self._vertices.search_keys(roc.scores[rows])
        np.subtract(roc.compute_negative_placements(indices, is_tied), roc.auc, out=out)
        out *= self._negative_scale
        positives = np.flatnonzero(self._outcomes[rows] == roc.positive_class)
        placements = roc.compute_positive_placements(indices.take(positives))
        out[positives] = (placements - roc.auc) * self._positive_scale


def _compute_bessel_factor(case_count: int) -> float:
    """Return sqrt(n / (n - 1)), since DeLong's variance divides by n - 1 in each class."""
    return math.sqrt(case_count / max(case_count - 1, 1))


def compute_auc_covariance(targets: Targets, roc_counts: Sequence[RocCounts]) -> FloatArray:
    """Return DeLong's covariance of AUCs on the same rows, of shape (curves, curves)."""
    tables = map_by_size(lambda roc: _AucInfluenceTable(roc, targets), roc_counts, len(targets))

    def compute_influences(rows: slice) -> FloatArray:
        influences = np.empty((len(tables), len(targets.outcomes[rows])))
        for table, out in zip(tables, influences, strict=True):
            table.fill_influences(rows, out)
        return influences

    return compute_covariance(targets, compute_influences, len(tables))


def compute_degrees_of_freedom(min_class_size: float) -> float:
    """Return the degrees of freedom of Student's t; infinite from `MIN_NORMAL_CLASS_SIZE` cases.

    With fewer cases in a class, the variance is too uncertain for the normal approximation.
    """
    return math.inf if min_class_size >= MIN_NORMAL_CLASS_SIZE else max(min_class_size - 1, 1)


def compute_auc_interval(
    auc: float, variance: float, class_sizes: Sequence[float], degrees_of_freedom: float = math.inf
) -> Estimate:
    """Return `auc` with a logit interval, or with a t interval for finite `degrees_of_freedom`.

    `class_sizes` holds the effective sample size of each class that is present. For a small class
    or an AUC near 0 or 1, the interval is widened to contain Newcombe's score interval.
    """
    min_size, total_size = min(class_sizes), sum(class_sizes)
    if min_size < MIN_INTERVAL_CLASS_SIZE:
        return Estimate(value=auc, reason="single_case")
    variance = max(variance, 0)
    if math.isinf(degrees_of_freedom):
        estimate = compute_logit_interval(auc, variance)
    else:
        # A mean of a few folds is t-distributed on the original scale; its logit diverges near 1.
        critical_value = compute_critical_value(degrees_of_freedom)
        estimate = clip_estimate(compute_wald_interval(auc, variance, critical_value), (0, 1))
    if min_size < MIN_LOGIT_INTERVAL_CLASS_SIZE or max(auc, 1 - auc) > MAX_LOGIT_INTERVAL_AUC:
        # A macro average uses the cases of all classes.
        class_count = len(class_sizes)
        positives = min_size if class_count == 2 else min(total_size / 2, min_size * class_count)
        score_interval = compute_newcombe_auc_interval(auc, positives, total_size - positives)
        return union_intervals(estimate, score_interval)
    return estimate


@dataclass(frozen=True, eq=False)
class AucStatistics:
    """The AUCs of several models on the same rows; macro averages for multiclass scores."""

    roc_counts: Sequence[Sequence[RocCounts]]
    """The curves of each model, in the order of `Predictions.models`."""
    class_sizes: list[float]
    """The effective sample size of each class."""
    aucs: FloatArray
    """Shape (models,)."""
    covariance: FloatArray
    """Shape (models, models)."""
    class_covariances: list[FloatArray]
    """For each model, the covariance of its one-vs-rest AUCs, of shape (curves, curves)."""
    fold_aucs: FloatArray | None = None
    """Shape (models, folds); None without cross-validation."""

    @property
    def nonzero_class_sizes(self) -> list[float]:
        """The effective sample sizes of the classes that are present."""
        return [size for size in self.class_sizes if size]

    @property
    def degrees_of_freedom(self) -> float:
        """The degrees of freedom of a paired test."""
        if self.fold_aucs is not None:
            return float(self.fold_aucs.shape[1] - 1)
        return compute_degrees_of_freedom(min(self.nonzero_class_sizes))

    def get_variance(self, model_index: int) -> float | None:
        """Return the variance of a model's AUC; None without a curve or with a one-case class."""
        is_defined = self.roc_counts[model_index] and min(self.nonzero_class_sizes) > 1
        return float(self.covariance[model_index, model_index]) if is_defined else None

    def estimate_auc(self, model_index: int) -> Estimate:
        """Return a model's AUC with its interval, or raise `UndefinedMetricError`."""
        if not self.roc_counts[model_index]:
            is_single_class = len(self.nonzero_class_sizes) <= 1
            raise UndefinedMetricError("single_class" if is_single_class else REASON_LABELS_ONLY)
        return compute_auc_interval(
            auc=float(self.aucs[model_index]),
            variance=float(self.covariance[model_index, model_index]),
            class_sizes=self.nonzero_class_sizes,
            degrees_of_freedom=math.inf if self.fold_aucs is None else self.degrees_of_freedom,
        )

    def estimate_class_aucs(self, model_index: int) -> dict[int, Estimate]:
        """Return the one-vs-rest AUC of each class that is present, by class index."""
        variances = self.class_covariances[model_index].diagonal()
        estimates = {}
        for roc, variance in zip(self.roc_counts[model_index], variances, strict=True):
            positive_size = self.class_sizes[roc.positive_class]
            class_sizes = [positive_size, sum(self.class_sizes) - positive_size]
            estimates[roc.positive_class] = compute_auc_interval(roc.auc, variance, class_sizes)
        return estimates


def compute_aucs(
    targets: Targets, class_count: int, roc_counts: Sequence[Sequence[RocCounts]]
) -> AucStatistics:
    """Return the AUCs and their DeLong covariance. `roc_counts` holds the curves of each model."""
    all_curves = [roc for curves in roc_counts for roc in curves]
    covariance = compute_auc_covariance(targets, all_curves) if all_curves else np.zeros((0, 0))
    model_indices = np.arange(len(roc_counts))
    curve_models = np.repeat(model_indices, [len(curves) for curves in roc_counts])
    # Both have shape (models, curves).
    model_masks = curve_models == model_indices[:, np.newaxis]
    macro_weights = model_masks / np.maximum(model_masks.sum(axis=1, keepdims=True), 1)
    return AucStatistics(
        roc_counts=roc_counts,
        class_sizes=compute_effective_class_sizes(targets, class_count),
        aucs=np.array([compute_macro_auc(curves) if curves else np.nan for curves in roc_counts]),
        covariance=macro_weights @ covariance @ macro_weights.T,
        class_covariances=[covariance[np.ix_(mask, mask)] for mask in model_masks],
    )


def compute_cross_validated_aucs(pooled: AucStatistics, predictions: Predictions) -> AucStatistics:
    """Return the mean AUCs of the folds, with Nadeau and Bengio's corrected resampled variance.

    Each fold's scores come from a different fit, so `pooled` understates the variance. It is
    returned only if fewer than two folds have an AUC.
    """
    assert predictions.folds is not None
    folds = [
        [compute_roc_counts(model[rows], predictions.targets[rows]) for model in predictions.models]
        for rows in predictions.folds.get_group_indices().values()
    ]
    valid_folds = [fold for fold in folds if any(fold)]
    if len(valid_folds) < 2:
        return pooled
    fold_aucs = np.array(
        [[compute_macro_auc(curves) if curves else 0.0 for curves in fold] for fold in valid_folds]
    ).T
    # The second term, test size / training size, accounts for the overlap of the training sets.
    correction = 1 / len(valid_folds) + 1 / (len(folds) - 1)
    covariance = np.atleast_2d(np.cov(fold_aucs)) * correction
    if recurrence_rate := _compute_recurrence_rate(predictions.targets, predictions.folds.codes):
        # The folds' spread lacks the sampling noise of the clusters that they share.
        covariance += recurrence_rate * pooled.covariance
    return replace(pooled, aucs=fold_aucs.mean(axis=1), covariance=covariance, fold_aucs=fold_aucs)


def _compute_recurrence_rate(targets: Targets, folds: IntArray) -> float:
    """Return the proportion of rows whose cluster spans folds, as forward chaining allows."""
    if targets.clusters is None:
        return 0.0
    clusters, cluster_count = targets.dense_clusters
    fold_by_cluster = np.empty(cluster_count, dtype=folds.dtype)
    fold_by_cluster[clusters] = folds
    return float(np.isin(clusters, clusters[fold_by_cluster[clusters] != folds]).mean())


@dataclass(frozen=True)
class BinormalRoc:
    """The binormal ROC model: the positives' distribution when negatives are standard normal."""

    mean: float
    standard_deviation: float

    @classmethod
    def from_roc_counts(cls, roc: RocCounts, negative_count: float) -> Self:
        """Fit the model to the probits of the placement values, by the method of moments.

        `negative_count` is the effective number of negatives, which bounds the probits.
        """
        recalls = (np.arange(BINORMAL_QUANTILE_COUNT) + 0.5) / BINORMAL_QUANTILE_COUNT
        indices = -1 - np.searchsorted(roc.true_positives[-2::-1] / roc.positive_weight, recalls)
        bound = 0.5 / (negative_count + 1)
        placements = np.clip(roc.compute_positive_placements(indices), bound, 1 - bound)
        probits = np.array([_STANDARD_NORMAL.inv_cdf(placement) for placement in placements])
        return cls(float(probits.mean()), max(float(probits.std()), 1e-6))

    def can_be_exceeded_by(self, other: "BinormalRoc", false_positive_rate: float) -> bool:
        """Return whether `other` differs in shape, without clearly lower recall at that rate."""
        min_deviation, max_deviation = sorted((self.standard_deviation, other.standard_deviation))
        threshold = _STANDARD_NORMAL.inv_cdf(1 - min(max(false_positive_rate, 1e-6), 1 - 1e-6))
        probit_recall, other_probit_recall = (
            (roc.mean - threshold) / roc.standard_deviation for roc in (self, other)
        )
        return (
            max_deviation > MIN_DEVIATION_RATIO * min_deviation
            and other_probit_recall > probit_recall - MIN_PROBIT_RECALL_GAP
        )
