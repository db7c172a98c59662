"""Suppression of the values in `Results` that describe too few cases."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import TypeAlias, TypeVar

import numpy as np

from reporter.analyses import data_drift
from reporter.arrays import BoolArray
from reporter.disclosure.alternatives import suppress_small_impacts
from reporter.disclosure.characteristics import suppress_characteristics
from reporter.disclosure.coarsening import ScoreCoarsener, split_by_min_size
from reporter.disclosure.expected import PeriodMetricsT, suppress_expected_performance
from reporter.disclosure.policy import suppress_policy
from reporter.disclosure.pooling import POOLED_GROUP_NAME
from reporter.disclosure.rating import suppress_rating_cells
from reporter.disclosure.slices import suppress_small_slices
from reporter.predictions import Predictions
from reporter.records import Estimate
from reporter.results import Results
from reporter.results.metadata import MergedLabel
from reporter.results.models import Coefficient, FitSummary, ModelResults
from reporter.results.monitoring import (
    BinnedDistribution,
    GroupMetrics,
    InputDrift,
    SampleMetrics,
    SegmentMetrics,
)

GroupMetricsT = TypeVar("GroupMetricsT", bound=GroupMetrics)
RebinFunction: TypeAlias = Callable[[BinnedDistribution | None], BinnedDistribution | None]

_SUPPRESSED_ESTIMATE = Estimate.make_undefined("small_group")
_OUTCOME_FIELDS = ("auc", "accuracy", "event_rate", "observed_over_expected", "fpr", "fnr")


def suppress_small_cells(results: Results, predictions: Predictions, min_size: int) -> Results:
    """Return `results` with no step, bin or term of under `min_size` cases; totals stay exact."""
    results = suppress_policy(results, min_size)
    results = suppress_small_slices(results, predictions.targets, min_size)
    coarsener = ScoreCoarsener.from_targets(predictions.targets, min_size)
    models = [
        _suppress_small_groups(coarsener.coarsen_model(model), min_size) for model in results.models
    ]
    drifts = [_coarsen_input_drift(drift, min_size) for drift in results.monitoring.drift]
    grade_mix = results.monitoring.grade_mix
    if grade_mix is not None:
        grade_mix = _coarsen_input_drift(grade_mix, min_size)
    feature_drifts = [
        _coarsen_input_drift(drift, min_size) for drift in results.monitoring.feature_drift
    ]
    monitoring = results.monitoring.model_copy(
        update={"drift": drifts, "grade_mix": grade_mix, "feature_drift": feature_drifts}
    )
    results = suppress_characteristics(results, min_size)
    results = results.model_copy(update={"models": models, "monitoring": monitoring})
    results = suppress_rating_cells(results, predictions, min_size)
    results = suppress_small_impacts(results)
    data = results.data.model_copy(update={"merged_labels": _filter_merged_labels(results)})
    return results.model_copy(update={"data": data})


def _suppress_small_groups(model: ModelResults, min_size: int) -> ModelResults:
    stability = model.stability
    assert stability is not None
    reference = stability.reference
    # The bins of a reference that an earlier report fixed must not change.
    rebin = _make_rebin_function(reference.distribution, 0 if reference.from_baseline else min_size)
    suppress_period = partial(_suppress_period, rebin=rebin, min_size=min_size)
    suppress_segment = partial(_suppress_segment, rebin=rebin, min_size=min_size)

    reference = reference.model_copy(update={"distribution": rebin(reference.distribution)})
    stability = stability.model_copy(
        update={"reference": reference, "latest": suppress_period(stability.latest)}
    )
    return model.model_copy(
        update={
            "stability": stability,
            "periods": list(map(suppress_period, model.periods)),
            "samples": _suppress_samples(model.samples, min_size),
            "segments": list(map(suppress_segment, model.segments)),
            "recent_segments": list(map(suppress_segment, model.recent_segments)),
            "grades": [grade for grade in model.grades if (grade.case_count or 0) >= min_size],
            "fit": model.fit and _coarsen_fit_summary(model.fit, min_size),
        }
    )


def _suppress_samples(samples: Sequence[SampleMetrics], min_size: int) -> list[SampleMetrics]:
    if not samples:
        return []
    assert samples[0].distribution is not None
    rebin = _make_rebin_function(samples[0].distribution, min_size)
    suppressed = [_suppress_period(sample, rebin, min_size) for sample in samples]
    update = dict.fromkeys(("gini", "ks"), _SUPPRESSED_ESTIMATE)
    return [item.model_copy(update=update) if item.is_withheld else item for item in suppressed]


def _suppress_period(period: PeriodMetricsT, rebin: RebinFunction, min_size: int) -> PeriodMetricsT:
    period = period.model_copy(update={"distribution": rebin(period.distribution)})
    if period.cases is not None and period.cases < min_size:
        period = period.model_copy(update={"distribution": None, "psi": None, "psi_p": None})
    return _suppress_group_metrics(suppress_expected_performance(period, min_size), min_size)


def _suppress_segment(
    segment: SegmentMetrics, rebin: RebinFunction, min_size: int
) -> SegmentMetrics:
    distribution, ratios = rebin(segment.reference_distribution), segment.ratios
    if distribution and distribution.effective_cases < min_size:
        distribution = None
    segment = _suppress_group_metrics(segment, min_size)
    if ratios and segment.is_withheld:
        ratios = ratios.model_copy(update=dict.fromkeys(("fpr", "fnr"), _SUPPRESSED_ESTIMATE))
    update: dict[str, object] = {"reference_distribution": distribution, "ratios": ratios}
    for field in ("reference_ranking", "latest_ranking"):
        if (ranking := getattr(segment, field)) and ranking.cases_evaluated < min_size:
            update[field] = None
    segment = segment.model_copy(update=update)
    if (segment.cases or 0) >= min_size:
        return segment
    return segment.model_copy(
        update=dict.fromkeys(("ratios", "favourable_rate", "adverse_impact_ratio", "shift"))
    )


def _suppress_group_metrics(group: GroupMetricsT, min_size: int) -> GroupMetricsT:
    # Periods carried over from a schema 1 baseline have row counts, but no case counts.
    if group.cases is None or group.cases_evaluated is None:
        return group
    update: dict[str, object] = {}
    if group.cases < min_size:
        update["flag_rate"] = _SUPPRESSED_ESTIMATE
    if 0 < group.cases_evaluated < min_size:
        update |= dict.fromkeys(_OUTCOME_FIELDS, _SUPPRESSED_ESTIMATE)
        update |= dict.fromkeys(("auc_variance", "balanced_accuracy", "slope"))
        update |= {"is_withheld": True, "smallest_class": 0, "class_calibration": []}
    return group.model_copy(update=update)


def _make_rebin_function(reference: BinnedDistribution, min_size: int) -> RebinFunction:
    """Return a function that merges bins, if `reference` has under `min_size` cases per bin.

    The function leaves a distribution with other bins than `reference` unchanged.
    """
    edges = reference.edges or []
    interval_count = len(reference.counts) - len(reference.special_values) - 1
    runs = split_by_min_size(
        reference.counts[:interval_count],
        min_size * sum(reference.counts) / reference.effective_cases,
    )
    is_small = bool(edges) and reference.effective_cases < min_size * (len(edges) + 1)

    def merge_bins(distribution: BinnedDistribution | None) -> BinnedDistribution | None:
        if distribution is None or not is_small or not distribution.has_same_bins(reference):
            return distribution
        counts = [
            *(sum(distribution.counts[run]) for run in runs),
            *distribution.counts[interval_count:],
        ]
        return distribution.model_copy(
            update={"edges": [edges[run.stop - 1] for run in runs[:-1]], "counts": counts}
        )

    return merge_bins


def _coarsen_input_drift(drift: InputDrift, min_size: int) -> InputDrift:
    """Merge small bins. Rare categories join the bin for new ones, as they will in later runs."""
    reference, latest = drift.reference, drift.latest
    if reference.categories is None:
        rebin = _make_rebin_function(reference, min_size)
        return drift.model_copy(update={"reference": rebin(reference), "latest": rebin(latest)})
    case_weight = sum(reference.counts) / reference.effective_cases
    is_named = np.array(reference.counts[:-2]) >= min_size * case_weight * (1 - 1e-9)
    if is_named.all():
        return drift
    reference, latest = _pool_categories(reference, is_named), _pool_categories(latest, is_named)
    return drift.model_copy(
        update={
            "reference": reference,
            "latest": latest,
            "shift": drift.shift and data_drift.compute_shift(reference, latest),
        }
    )


def _pool_categories(distribution: BinnedDistribution, is_named: BoolArray) -> BinnedDistribution:
    """Keep the categories where `is_named` is true, and count the others as new categories."""
    category_counts = np.array(distribution.counts[:-2])
    new_count, missing_count = distribution.counts[-2:]
    new_count += category_counts[~is_named].sum().item()
    return BinnedDistribution(
        categories=list(compress(distribution.categories or (), is_named)),
        counts=[*category_counts[is_named].tolist(), new_count, missing_count],
        effective_cases=distribution.effective_cases,
    )


def _coarsen_fit_summary(fit: FitSummary, min_size: int) -> FitSummary:
    boundary = fit.boundary
    if boundary is not None:
        densities = np.array(boundary.densities)
        densities[densities * (boundary.row_count or 0) < min_size - 0.5] = 0
        boundary = boundary.model_copy(update={"densities": densities.tolist()})
    return fit.model_copy(
        update={
            "boundary": boundary,
            "coefficients": _pool_coefficients(fit.coefficients, min_size),
        }
    )


def _pool_coefficients(coefficients: Sequence[Coefficient], min_size: int) -> list[Coefficient]:
    """Replace the terms with under `min_size` cases by their mean, for each class."""
    disclosed: list[Coefficient] = []
    rare_by_label: dict[str | None, list[Coefficient]] = defaultdict(list)
    for coefficient in coefficients:
        is_rare = (coefficient.case_count or 0) < min_size
        (rare_by_label[coefficient.label] if is_rare else disclosed).append(coefficient)
    for label, rare in rare_by_label.items():
        mean = sum(coefficient.value for coefficient in rare) / len(rare)
        odds_ratio = (
            None if any(coefficient.odds_ratio is None for coefficient in rare) else math.exp(mean)
        )
        disclosed.append(
            Coefficient(
                term=POOLED_GROUP_NAME,
                indicator="pooled",
                label=label,
                value=mean,
                odds_ratio=odds_ratio,
            )
        )
    return sorted(disclosed, key=lambda coefficient: -abs(coefficient.value))


def _filter_merged_labels(results: Results) -> list[MergedLabel]:
    """Return the merged labels that `results` already discloses as a class, segment or grade."""
    model = results.models[0]
    names = {
        *results.data.classes,
        *(segment.name for segment in model.segments),
        *(grade.name for grade in model.grades),
    }
    return [merged for merged in results.data.merged_labels if merged.label in names]
