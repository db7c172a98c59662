"""Each segment's AUC in the reference and in the latest rows, for the check of its Gini."""

from collections.abc import Sequence
from typing import TypeAlias

from reporter.analyses.base import AnalysisContext
from reporter.analyses.groups import GroupEvaluator
from reporter.analyses.stability import STABILITY
from reporter.analyses.timeline import Timeline, format_period_range
from reporter.arrays import RowIndexer
from reporter.predictions import Predictions, Role
from reporter.results.monitoring import SegmentMetrics, SegmentRanking
from reporter.stats.variance import map_by_size

_RankingsBySegment: TypeAlias = dict[tuple[str, str], list[SegmentRanking]]
"""For each column and group, one entry per model."""


def add_rankings(
    segments_by_model: Sequence[Sequence[SegmentMetrics]], context: AnalysisContext
) -> list[list[SegmentMetrics]]:
    """Return copies of the segments with `reference_ranking` and `latest_ranking`."""
    timeline, samples = context.timeline, context.predictions.samples
    if samples is not None:
        rows = context.predictions.select_rows(samples.is_reference)
        references = _compute_rankings(samples.reference, rows)
        latest = _extract_rankings(samples.evaluation, segments_by_model)
    elif timeline.reference_period is None:
        references = latest = _extract_rankings(timeline.reference_name, segments_by_model)
    else:
        references = latest = _compute_rankings(timeline.reference_name, timeline.reference)
    period_name = _find_latest_mature_period(timeline) if samples is None else None
    # After a rebase, the latest period is part of the reference.
    if period_name is not None and timeline.reference_period not in (None, period_name):
        rows = timeline.predictions[timeline.rows_by_period[period_name]]
        latest = _compute_rankings(period_name, rows)

    def update_segment(segment: SegmentMetrics, index: int) -> SegmentMetrics:
        key = segment.column, segment.name
        reference, current = (x[key][index] if key in x else None for x in (references, latest))
        baseline_reference = None
        if baseline_segment := baseline_segments[index].get(key):
            baseline_reference = baseline_segment.reference_ranking
            # Otherwise the latest rows become the reference, and their loss is never found.
            if not baseline_reference and (not reference or reference is current):
                baseline_reference = _get_baseline_ranking(baseline_segment, context)
        reference = baseline_reference or reference
        # Without a period column, two runs on the same date have the same name but different rows.
        has_other_rows = baseline_reference is not None and period_name is None
        if not (reference and current and (has_other_rows or current.name != reference.name)):
            current = None
        return segment.model_copy(
            update={"reference_ranking": reference, "latest_ranking": current}
        )

    baseline_segments = [
        _get_baseline_segments(context, index) for index in range(len(segments_by_model))
    ]
    return [
        [update_segment(segment, index) for segment in segments]
        for index, segments in enumerate(segments_by_model)
    ]


def _find_latest_mature_period(timeline: Timeline) -> str | None:
    for name in reversed(timeline.eligible_periods):
        if (timeline.predictions.roles[timeline.rows_by_period[name]] != int(Role.PENDING)).any():
            return name
    return None


def _get_baseline_ranking(
    segment: SegmentMetrics, context: AnalysisContext
) -> SegmentRanking | None:
    """Return the AUC of the baseline's `segment` on all its rows, or None if it has none."""
    baseline = context.options.baseline
    if baseline is None or not segment.cases_evaluated or segment.auc_variance is None:
        return None
    names = [period.name for period in baseline.monitoring.periods] or [str(baseline.document.date)]
    return segment.to_ranking(format_period_range(names[0], names[-1]))


def _get_baseline_segments(
    context: AnalysisContext, model_index: int
) -> dict[tuple[str, str], SegmentMetrics]:
    baseline = context.options.baseline
    reference = context.require_result(STABILITY).models[model_index].stability.reference
    if baseline is None or not reference.from_baseline:
        return {}
    segments = baseline.model(context.predictions.models[model_index].name).segments
    return {(segment.column, segment.name): segment for segment in segments}


def _compute_rankings(name: str, predictions: Predictions) -> _RankingsBySegment:
    """Evaluate the segments that have an outcome in `predictions`, whose name is `name`."""
    ungrouped = predictions.drop_group_columns()

    def evaluate_group(rows: RowIndexer) -> list[SegmentRanking]:
        group = GroupEvaluator(name, ungrouped[rows])
        return group.summarize_rankings() if len(group.labeled.targets) else []

    rankings: _RankingsBySegment = {}
    for column, categories in predictions.segments.items():
        groups = categories.get_group_indices()
        group_size = len(categories) // max(len(groups), 1)
        results = map_by_size(evaluate_group, list(groups.values()), group_size)
        rankings |= {(column, key): x for key, x in zip(groups, results, strict=True) if x}
    return rankings


def _extract_rankings(
    name: str, segments_by_model: Sequence[Sequence[SegmentMetrics]]
) -> _RankingsBySegment:
    """Copy the AUCs of the segments on all evaluated rows, whose name is `name`."""
    rankings: _RankingsBySegment = {}
    for segments in segments_by_model:
        for segment in segments:
            if segment.rows_evaluated:
                key = segment.column, segment.name
                rankings.setdefault(key, []).append(segment.to_ranking(name))
    return rankings
