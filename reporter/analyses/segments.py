"""Performance, score drift and fairness by segment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.data_drift import apply_reference_bins, compute_shift
from reporter.analyses.fairness import add_fairness
from reporter.analyses.groups import GroupEvaluator, GroupMoments
from reporter.analyses.objectives import Objective
from reporter.analyses.segment_rankings import add_rankings
from reporter.analyses.stability import STABILITY, get_monitored_values
from reporter.analyses.timeline import format_period_range
from reporter.arrays import Categories, Column, RowIndexer
from reporter.concurrency import map_parallel
from reporter.predictions import Predictions, Role, Targets
from reporter.results.checks import MIN_RELIABLE_CLASS_SIZE, RECENT_PERIOD_COUNT
from reporter.results.monitoring import BinnedDistribution, GroupMetrics, SegmentMetrics
from reporter.spill import count_concurrent_loads
from reporter.stats.variance import map_by_size


@dataclass(frozen=True)
class ModelSegments:
    """One model's segments, in all periods and in the recent periods only."""

    segments: list[SegmentMetrics]
    recent_segments: list[SegmentMetrics]


@dataclass(frozen=True)
class SegmentsResult:
    """The result of `SEGMENTS`."""

    models: list[ModelSegments]
    recent_periods: str | None
    """The name of the range of recent periods; None with fewer than two evaluated periods."""
    moments_by_column: dict[str, list[GroupMoments]]


class SegmentEvaluation(NamedTuple):
    """The segments' performance on one set of rows, without drift or fairness."""

    segments_by_model: list[list[SegmentMetrics]]
    moments_by_column: dict[str, list[GroupMoments]]


def has_segment_columns(context: AnalysisContext) -> bool:
    """Return whether the data has at least one segment column."""
    return bool(context.held_out.segments)


def get_active_thresholds(context: AnalysisContext) -> list[float | None]:
    """Return each model's threshold in use, on the scale of its `scores`."""
    held_out, evaluation = context.held_out, context.evaluation
    thresholds = [
        output.orient_threshold(model.active_point.threshold if model.active_point else None)
        for output, model in zip(held_out.models, evaluation.models, strict=True)
    ]
    if not held_out.has_evaluation_rows:
        thresholds = [
            output.orient_threshold(trend.stability.latest.threshold)
            for output, trend in zip(
                held_out.models, context.require_result(STABILITY).models, strict=True
            )
        ]
    return thresholds


def get_decision_rows(context: AnalysisContext) -> Predictions:
    """Return the rows whose decisions count for fairness, with or without an outcome."""
    predictions, held_out = context.predictions, context.held_out
    if held_out.periods is not None and (predictions.roles == int(Role.TRAINING_ONLY)).any():
        # The first block has only in-sample scores, and its pending rows alone would be biased.
        codes = held_out.periods.codes
        return held_out[codes >= codes[held_out.roles == int(Role.EVALUATION)].min()]
    # A hold-out keeps every pending row but only some of the others, which would bias flag rates.
    return held_out if held_out.samples else predictions


def analyze_segments(context: AnalysisContext) -> SegmentsResult:
    """Evaluate each segment at the active thresholds, in all periods and in the recent ones."""
    held_out, evaluation, options = context.held_out, context.evaluation, context.options
    thresholds = get_active_thresholds(context)
    overall = evaluate_segments(held_out, thresholds, evaluation.objective)
    segments_by_model = add_rankings(overall.segments_by_model, context)
    decisions = get_decision_rows(context)

    recent_periods, recent, recent_decisions = None, None, decisions
    if start := _find_recent_start(context):
        assert held_out.periods is not None and decisions.periods is not None
        recent_periods = format_period_range(
            held_out.periods.names[start], context.timeline.eligible_periods[-1]
        )
        recent = evaluate_segments(held_out[held_out.periods.codes >= start], thresholds)
        if options.fairness is not None:
            recent_decisions = decisions[decisions.periods.codes >= start]

    def add_ratios(
        segments: list[SegmentMetrics], predictions: Predictions, index: int
    ) -> list[SegmentMetrics]:
        if options.fairness is None or not segments:
            return segments
        model = predictions.models[index]
        return add_fairness(segments, predictions, model, thresholds[index], options.fairness)

    def build_model_segments(index: int) -> ModelSegments:
        segments = _add_score_drift(segments_by_model[index], context, index)
        recent_segments = recent.segments_by_model[index] if recent else []
        return ModelSegments(
            add_ratios(segments, decisions, index),
            add_ratios(recent_segments, recent_decisions, index),
        )

    max_threads = count_concurrent_loads(len(context.predictions.targets))
    models = map_parallel(build_model_segments, range(len(thresholds)), max_threads)
    return SegmentsResult(models, recent_periods, overall.moments_by_column)


SEGMENTS = Analysis(analyze_segments, requires=[has_segment_columns])


def evaluate_segments(
    predictions: Predictions, thresholds: list[float | None], objective: Objective | None = None
) -> SegmentEvaluation:
    """Evaluate the groups of every segment column, and order each column's groups worst first.

    `thresholds` has one entry per model, on the scale of its `scores`.
    """
    result = SegmentEvaluation([[] for _ in predictions.models], {})
    ungrouped = predictions.drop_group_columns()

    def evaluate_group(
        item: tuple[str, RowIndexer],
    ) -> tuple[list[GroupMetrics], GroupMoments | None]:
        name, rows = item
        group = GroupEvaluator(name, ungrouped[rows])
        metrics = [group.compute_metrics(index, value) for index, value in enumerate(thresholds)]
        return metrics, group.compute_moments(objective)

    for column, categories in predictions.segments.items():
        items = list(categories.get_group_indices().items())
        groups = map_by_size(evaluate_group, items, len(categories) // max(len(items), 1))
        result.moments_by_column[column] = [moments for _, moments in groups if moments]
        for index, model_segments in enumerate(result.segments_by_model):
            segments = [_build_segment(column, metrics[index]) for metrics, _ in groups]
            model_segments.extend(sorted(segments, key=_get_sort_key))
    return result


def _build_segment(column: str, metrics: GroupMetrics) -> SegmentMetrics:
    is_small = metrics.smallest_class < MIN_RELIABLE_CLASS_SIZE
    return SegmentMetrics(column=column, is_small=is_small, **dict(metrics))


def _get_sort_key(segment: SegmentMetrics) -> tuple[bool, float]:
    # The metrics of small groups are too uncertain to rank, so they come last, by size.
    if segment.is_small:
        return True, -segment.rows
    performance = segment.balanced_accuracy or segment.auc
    return False, performance.value or 0


def _find_recent_start(context: AnalysisContext) -> int:
    """Return the code of the first recent period; 0 with fewer than two evaluated periods."""
    periods = context.held_out.periods
    if periods is None:
        return 0
    if context.held_out.has_evaluation_rows:
        periods = periods[context.held_out.roles == int(Role.EVALUATION)]
    row_counts = periods.count_values()
    codes = [
        code
        for code, name in enumerate(periods.names)
        if row_counts[code] and name not in context.timeline.sparse_periods
    ]
    return codes[-min(RECENT_PERIOD_COUNT, len(codes) // 2)] if len(codes) > 1 else 0


def _add_score_drift(
    segments: Sequence[SegmentMetrics], context: AnalysisContext, model_index: int
) -> list[SegmentMetrics]:
    """Return copies of `segments` with the PSI of their scores in the latest period."""
    timeline, predictions = context.timeline, context.timeline.predictions
    model = predictions.models[model_index]
    reference = context.require_result(STABILITY).models[model_index].stability.reference

    def bin_by_segment(
        source: Predictions, rows: RowIndexer = slice(None)
    ) -> dict[tuple[str, str], BinnedDistribution | None]:
        scores = get_monitored_values(source.models[model_index], source)
        return {
            (column, name): distribution
            for column, categories in source.segments.items()
            for name, distribution in _bin_by_group(
                reference.distribution, categories[rows], scores[rows], source.targets[rows]
            ).items()
        }

    baseline_distributions = {}
    if reference.from_baseline:
        assert context.options.baseline is not None
        baseline_distributions = {
            (segment.column, segment.name): segment.reference_distribution
            for segment in context.options.baseline.model(model.name).segments
        }
    run_distributions = bin_by_segment(timeline.reference)
    has_later_period = timeline.has_rows_after_reference
    latest = (
        bin_by_segment(predictions, timeline.latest_rows) if has_later_period else run_distributions
    )

    updated = []
    for segment in segments:
        key = segment.column, segment.name
        baseline_distribution = baseline_distributions.get(key)
        distribution = baseline_distribution or run_distributions.get(key)
        shift = None
        if distribution and (baseline_distribution or has_later_period):
            shift = compute_shift(distribution, latest.get(key))
        updated.append(
            segment.model_copy(update={"reference_distribution": distribution, "shift": shift})
        )
    return updated


def _bin_by_group(
    reference: BinnedDistribution, groups: Categories, scores: Column, targets: Targets
) -> dict[str, BinnedDistribution | None]:
    return {
        name: apply_reference_bins(reference, scores[rows], targets[rows])
        for name, rows in groups.get_group_indices().items()
    }
