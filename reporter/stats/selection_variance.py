"""The variance from threshold selection that a linearized paired test does not include."""

import numpy as np

from reporter.arrays import FloatArray, IntArray
from reporter.predictions import Targets
from reporter.rules import Rule
from reporter.stats.thresholds import (
    NO_THRESHOLD_INDEX,
    BinnedCounts,
    ThresholdCandidates,
    resample_candidates,
)

STEP_VARIANCE_FACTOR = 2.0
"""At a step the selected threshold has two values, so the estimate is not normal, and its
bootstrap variance is too small in the samples in which two equal models differ most."""


def estimate_selection_variances(
    bins: BinnedCounts, rule: Rule, targets: Targets, seed: int
) -> tuple[float, float]:
    """Return the variances to add to the total cost, and to the rate that `rule` optimizes.

    The second is that of the discretization error: the linearization assumes that the cap is met
    exactly, but a group of tied scores is flagged whole. It tends to 0 for continuous scores.
    """
    if rule.cap is None and bins.cost_per_case is None:
        return 0.0, 0.0
    candidates = resample_candidates(bins, seed, _bound_design_effect(targets))
    # Index 0 is now the threshold that flags no row.
    indices = candidates.select_index(rule) - NO_THRESHOLD_INDEX
    if rule.name == "cost":
        return _estimate_break_even_variance(bins, indices), 0.0
    step_indices, fractions = indices, np.zeros(len(indices))
    if rule.cap is not None:
        step_indices, fractions = _interpolate_cap(candidates, rule, indices)

    def compute_step_variance(increments: FloatArray) -> float:
        return STEP_VARIANCE_FACTOR * float((increments[step_indices] * fractions).var())

    if bins.cost_per_case is None:
        weights = (bins.case_counts * bins.weight_per_case)[int(rule.name != "min-recall")]
        return 0.0, compute_step_variance(weights / weights.sum())
    negative_costs, positive_costs = bins.case_counts * bins.cost_per_case
    increments = negative_costs - positive_costs
    cost_variance = float(np.append(0, np.cumsum(increments))[indices].var())
    return max(cost_variance, compute_step_variance(increments)), 0.0


def _estimate_break_even_variance(bins: BinnedCounts, indices: IntArray) -> float:
    """Return the largest variance of the cost from one bin that only some resamples flag.

    The expected cost is flat at its minimum, but the observed cost of such a bin is not 0.
    """
    assert bins.cost_per_case is not None
    bin_variances = (bins.case_counts * bins.cost_per_case**2).sum(axis=0)
    flag_rates = (np.arange(len(bin_variances)) < indices[:, np.newaxis]).mean(axis=0)
    return STEP_VARIANCE_FACTOR * float((flag_rates * (1 - flag_rates) * bin_variances).max())


def _bound_design_effect(targets: Targets) -> float:
    """Return the size-weighted mean cluster size: the design effect at a correlation of 1."""
    if targets.clusters is None:
        return 1.0
    # `np.bincount` would copy the codes to int64.
    sizes, counts = np.zeros(int(targets.clusters.max()) + 1), targets.frequency_weights
    np.add.at(sizes, targets.clusters, 1.0 if counts is None else counts)
    return float(sizes @ sizes / sizes.sum())


def _interpolate_cap(
    candidates: ThresholdCandidates, rule: Rule, indices: IntArray
) -> tuple[IntArray, FloatArray]:
    """Return each resample's bin in which the cap is met exactly, and the fraction of that bin.

    The fraction is measured from the selected threshold. `indices` counts the flagged bins.
    """
    slack, direction = candidates.compute_slack(rule), 1
    if rule.name == "min-precision":
        # Unlike the precision, this product is linear within a bin.
        slack, initial_slack = slack * candidates.counts.predicted_positives, 0.0
    elif rule.name == "min-recall":
        initial_slack, direction = -(rule.cap or 0.0), -1
    else:
        initial_slack = rule.max_flag_rate if rule.is_budget else rule.cap or 0.0
    slack = np.insert(slack, 0, initial_slack, axis=1)
    neighbors = np.clip(indices + direction, 0, slack.shape[1] - 1)
    selected_slack, neighbor_slack = slack[np.arange(len(indices)), [indices, neighbors]]
    gaps = selected_slack - neighbor_slack
    fractions = np.clip(np.divide(selected_slack, gaps, np.zeros_like(gaps), where=gaps > 0), 0, 1)
    if rule.name == "min-precision":
        # If no threshold is feasible, the whole first bin is lost.
        fractions[indices == 0] = 1
    return np.minimum(indices, neighbors), fractions
