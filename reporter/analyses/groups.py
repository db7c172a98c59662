"""The models' metrics on a subset of the rows: a sample, period, segment or grade."""

from dataclasses import dataclass, field, replace

import numpy as np

from reporter.analyses.calibration import (
    compute_class_calibration,
    compute_mean_probability,
    compute_observed_over_expected,
)
from reporter.analyses.objectives import Moments, Objective
from reporter.arrays import make_row_indexer
from reporter.caching import locked_cached_property
from reporter.metrics import METRICS
from reporter.predictions import ModelOutput, Predictions, Role, Targets
from reporter.records import Estimate
from reporter.results.checks import MIN_RELIABLE_CLASS_SIZE
from reporter.results.monitoring import GroupMetrics, SegmentRanking
from reporter.stats import decision_metrics
from reporter.stats.auc import AucStatistics, compute_aucs, compute_roc_counts
from reporter.stats.intervals import clip_estimate
from reporter.stats.recalibration import LogisticRecalibration
from reporter.stats.roc import RocCounts
from reporter.stats.score_metrics import SCORE_METRIC_FUNCTIONS, MetricInputs
from reporter.stats.thresholds import SortedModel
from reporter.stats.undefined import (
    REASON_NO_OUTCOMES,
    REASON_NO_PROBABILITY,
    REASON_TWO_CLASSES_ONLY,
    UndefinedMetricError,
    try_estimate,
)
from reporter.stats.variance import (
    ContingencyTable,
    compute_effective_class_sizes,
    tabulate_classes,
)

_NO_OUTCOMES = Estimate.make_undefined(REASON_NO_OUTCOMES)
_NO_THRESHOLD = Estimate.make_undefined("no_threshold")


@dataclass(frozen=True)
class GroupMoments:
    """All models' performance in one group, with the covariances for paired tests."""

    name: str
    min_class_size: float
    auc: Moments
    utility: Moments | None
    """On the user's objective; None if the criterion is the AUC."""


@dataclass(frozen=True)
class RankingMetrics:
    """One model's metrics in one group that require sorted scores."""

    auc: Estimate
    auc_variance: float | None
    min_class_size: float
    calibration_slope: Estimate | None = None
    class_aucs: dict[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class _DecisionRates:
    accuracy: Estimate
    fpr: Estimate
    fnr: Estimate
    balanced_accuracy: Estimate | None = None


class GroupEvaluator:
    """Evaluates the models on one group of rows, with one sort per model.

    `scored` holds all rows of the group, and `labeled` those that have an outcome.
    """

    def __init__(self, name: str, predictions: Predictions) -> None:
        self.name = name
        self.scored = replace(predictions, targets=predictions.targets.drop_singleton_clusters())
        self.labeled = self.scored[make_row_indexer(predictions.roles != int(Role.PENDING))]
        self._class_count = len(predictions.classes)

    def compute_metrics(
        self, index: int, threshold: float | None, ranking: RankingMetrics | None = None
    ) -> GroupMetrics:
        """Compute the metrics of model `index` at `threshold`, on the scale of its `scores`.

        Pass `ranking` if it is already known, to avoid sorting the scores.
        """
        ranking = ranking or self.compute_ranking_metrics(index)
        scored, model, targets = self.scored, self.labeled.models[index], self.labeled.targets
        rates = self._estimate_decision_rates(model, threshold)
        class_calibration = []
        if len(targets):
            class_calibration = compute_class_calibration(
                model, targets, scored.classes, include_slope=False
            )
        return GroupMetrics(
            name=self.name,
            rows=scored.targets.source_row_count,
            rows_evaluated=targets.source_row_count,
            cases=scored.targets.case_count,
            cases_evaluated=targets.case_count,
            smallest_class=ranking.min_class_size,
            auc=ranking.auc,
            auc_variance=ranking.auc_variance,
            slope=ranking.calibration_slope,
            class_aucs=ranking.class_aucs,
            accuracy=rates.accuracy,
            balanced_accuracy=rates.balanced_accuracy,
            fpr=rates.fpr,
            fnr=rates.fnr,
            flag_rate=estimate_flag_rate(
                scored.models[index], scored.targets, self._class_count, threshold
            ),
            event_rate=self._event_rate,
            observed_over_expected=try_estimate(self._estimate_observed_over_expected, model),
            class_calibration=class_calibration,
        )

    def compute_ranking_metrics(self, index: int) -> RankingMetrics:
        """Compute the AUCs and the calibration slope of model `index`."""
        if not len(self.labeled.targets):
            return RankingMetrics(_NO_OUTCOMES, auc_variance=None, min_class_size=0)
        statistics, slopes = self._aucs_and_slopes
        is_binary = self._class_count == 2
        return RankingMetrics(
            auc=try_estimate(statistics.estimate_auc, index),
            auc_variance=statistics.get_variance(index),
            min_class_size=self._get_min_class_size(statistics),
            calibration_slope=slopes[index],
            class_aucs={
                self.labeled.classes[class_index]: auc
                for class_index, auc in statistics.estimate_class_aucs(index).items()
                if not is_binary and statistics.class_sizes[class_index] >= MIN_RELIABLE_CLASS_SIZE
            },
        )

    def summarize_rankings(self) -> list[SegmentRanking]:
        """Compute each model's AUC, without the calibration fit. Some row must have an outcome."""
        models, targets = self.labeled.models, self.labeled.targets
        roc_counts = [compute_roc_counts(model, targets) for model in models]
        statistics = compute_aucs(targets, self._class_count, roc_counts)
        return [
            SegmentRanking(
                name=self.name,
                cases_evaluated=targets.case_count,
                smallest_class=self._get_min_class_size(statistics),
                auc=try_estimate(statistics.estimate_auc, index),
                auc_variance=statistics.get_variance(index),
                balanced_accuracy=self._estimate_decision_rates(model, None).balanced_accuracy
                if model.kind == "label"
                else None,
            )
            for index, model in enumerate(models)
        ]

    def _get_min_class_size(self, statistics: AucStatistics) -> float:
        is_binary = self._class_count == 2
        return min(statistics.class_sizes if is_binary else statistics.nonzero_class_sizes)

    def estimate_score_metric(self, index: int, key: str) -> Estimate:
        """Estimate the metric `key` of `metrics.SCORE_METRICS` for model `index`."""
        auc = self.compute_ranking_metrics(index).auc
        if auc.value is None:
            return auc
        labeled, (statistics, _) = self.labeled, self._aucs_and_slopes
        inputs = MetricInputs(labeled.models[index], labeled.targets, statistics, index)
        return clip_estimate(try_estimate(SCORE_METRIC_FUNCTIONS[key], inputs), METRICS[key].bounds)

    def compute_moments(self, objective: Objective | None) -> GroupMoments | None:
        """Compute the moments; None if the group has training rows or fewer than two classes."""
        if not (self.labeled.roles == int(Role.EVALUATION)).all() or not len(self.labeled.targets):
            return None
        statistics, _ = self._aucs_and_slopes
        if len(statistics.nonzero_class_sizes) < 2:
            return None
        return GroupMoments(
            name=self.name,
            min_class_size=min(statistics.nonzero_class_sizes),
            auc=Moments(statistics.aucs, statistics.covariance),
            utility=objective.compute_mean_utility(self.labeled) if objective else None,
        )

    @locked_cached_property
    def _aucs_and_slopes(self) -> tuple[AucStatistics, list[Estimate | None]]:
        """The AUCs and the calibration slopes, which share one sort of each model's scores."""
        targets, roc_counts = self.labeled.targets, []
        slopes: list[Estimate | None] = []
        min_class_size = min(compute_effective_class_sizes(targets, self._class_count))
        is_reliable = min_class_size >= MIN_RELIABLE_CLASS_SIZE
        for model in self.labeled.models:
            if is_reliable and model.has_threshold and model.is_probability:
                sorted_model = SortedModel.from_output(model, targets, None, None)
                roc_counts.append([RocCounts.from_counts(model.scores, sorted_model.counts)])
                slopes.append(try_estimate(LogisticRecalibration(sorted_model).estimate_slope))
            else:
                roc_counts.append(compute_roc_counts(model, targets))
                slopes.append(None)
        return compute_aucs(targets, self._class_count, roc_counts), slopes

    @locked_cached_property
    def _event_rate(self) -> Estimate:
        if not len(self.labeled.targets):
            return _NO_OUTCOMES
        return try_estimate(estimate_event_rate, self.labeled.targets, self._class_count)

    def _estimate_observed_over_expected(self, model: ModelOutput) -> Estimate:
        if self._event_rate.value is None:
            return self._event_rate
        if not model.is_probability:
            raise UndefinedMetricError(REASON_NO_PROBABILITY)
        expected_rate = compute_mean_probability(model, self.labeled.targets)
        return compute_observed_over_expected(self._event_rate, expected_rate)

    def _estimate_decision_rates(
        self, model: ModelOutput, threshold: float | None
    ) -> _DecisionRates:
        targets = self.labeled.targets
        if not len(targets):
            return _DecisionRates(_NO_OUTCOMES, _NO_OUTCOMES, _NO_OUTCOMES)
        if model.has_threshold and threshold is None:
            return _DecisionRates(_NO_THRESHOLD, _NO_THRESHOLD, _NO_THRESHOLD)
        table = decision_metrics.compute_confusion_table(
            model, targets, self._class_count, threshold
        )
        balanced_accuracy = None
        if model.kind == "label":
            balanced_accuracy = try_estimate(decision_metrics.compute_balanced_accuracy, table)
        return _DecisionRates(
            accuracy=try_estimate(decision_metrics.compute_accuracy, table),
            fpr=try_estimate(decision_metrics.compute_fpr, table),
            fnr=try_estimate(decision_metrics.compute_fnr, table),
            balanced_accuracy=balanced_accuracy,
        )


def estimate_event_rate(targets: Targets, class_count: int) -> Estimate:
    """Estimate the proportion of positives; raise `UndefinedMetricError` if it is undefined."""
    if class_count > 2:
        raise UndefinedMetricError(REASON_TWO_CLASSES_ONLY)
    return tabulate_classes(targets, 2).estimate_proportion([0, 1], True, REASON_NO_OUTCOMES)


def estimate_flag_rate(
    model: ModelOutput, targets: Targets, class_count: int, threshold: float | None
) -> Estimate:
    """Estimate the proportion of cases predicted positive; undefined for `class_count` > 2."""
    if class_count > 2:
        return Estimate.make_undefined(REASON_TWO_CLASSES_ONLY)
    return estimate_prediction_rate(model, targets, threshold, class_index=1)


def estimate_prediction_rate(
    model: ModelOutput, targets: Targets, threshold: float | None, class_index: int
) -> Estimate:
    """Estimate the proportion of cases that `model` assigns to class `class_index`."""
    if model.has_threshold and threshold is None:
        return _NO_THRESHOLD
    table = ContingencyTable.from_targets(
        targets,
        lambda rows: (model.predict_classes(threshold, rows) == class_index).view(np.int8),
        2,
    )
    return try_estimate(table.estimate_proportion, np.array([0, 1]), True, "no_cases")
