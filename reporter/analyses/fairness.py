"""Each segment's decision rates relative to those of a reference group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from reporter.analyses.groups import estimate_flag_rate, estimate_prediction_rate
from reporter.arrays import IntArray
from reporter.predictions import ModelOutput, Predictions
from reporter.records import Estimate
from reporter.results.monitoring import DisparityRatios, SegmentMetrics
from reporter.stats.intervals import compute_katz_ratio, divide_estimates


@dataclass(frozen=True)
class FairnessOptions:
    """The favorable class and the reference groups of the fairness ratios."""

    favourable_index: int
    """The index of the class that is the favorable decision for a person."""
    reference_groups: Mapping[str, str]
    """By segment column. The default is the group with the highest total weight."""
    champion: str | None = None


@dataclass(frozen=True)
class _SegmentRates:
    """A segment's decision rates on all scored rows, including those without an outcome."""

    segment: SegmentMetrics
    total_weight: float
    flag_rate: Estimate
    favorable_rate: Estimate


def add_fairness(
    segments: Sequence[SegmentMetrics],
    predictions: Predictions,
    model: ModelOutput,
    threshold: float | None,
    options: FairnessOptions,
) -> list[SegmentMetrics]:
    """Return copies of `segments` with their ratios to the reference group of their column.

    `predictions` and `model` hold the rows whose decisions count, with or without an outcome.
    """

    def compute_rates(segment: SegmentMetrics, rows: IntArray) -> _SegmentRates:
        output, targets = model[rows], predictions.targets[rows]
        return _SegmentRates(
            segment,
            targets.total_weight,
            estimate_flag_rate(output, targets, len(predictions.classes), threshold),
            estimate_prediction_rate(output, targets, threshold, options.favourable_index),
        )

    updated = []
    for column, categories in predictions.segments.items():
        rows_by_name = categories.get_group_indices()
        groups = [
            compute_rates(segment, rows_by_name[segment.name])
            for segment in segments
            if segment.column == column
        ]
        if groups:
            reference = _select_reference(groups, options.reference_groups.get(column))
            updated += [_add_ratios(group, reference) for group in groups]
    return updated


def _select_reference(groups: Sequence[_SegmentRates], name: str | None) -> _SegmentRates:
    """Return the group called `name` if it is present, else the largest group."""
    for group in groups:
        if group.segment.name == name:
            return group
    # Among groups of equal size, the most favored is the strictest reference.
    return max(
        groups,
        key=lambda group: (group.total_weight, group.favorable_rate.value or 0, group.segment.name),
    )


def _add_ratios(group: _SegmentRates, reference: _SegmentRates) -> SegmentMetrics:
    if group is reference:
        ratios, impact_ratio = None, Estimate(value=1, low=1, high=1)
    else:
        ratios = DisparityRatios(
            against=reference.segment.name,
            flag_rate=divide_estimates(group.flag_rate, reference.flag_rate),
            fpr=divide_estimates(group.segment.fpr, reference.segment.fpr),
            fnr=divide_estimates(group.segment.fnr, reference.segment.fnr),
        )
        impact_ratio = compute_katz_ratio(group.favorable_rate, reference.favorable_rate)
    return group.segment.model_copy(
        update={
            "flag_rate": group.flag_rate,
            "favourable_rate": group.favorable_rate,
            "ratios": ratios,
            "adverse_impact_ratio": impact_ratio,
        }
    )
