"""Recall, precision and the proportion of value that a set of flags captures, with intervals."""

import numpy as np

from reporter.arrays import FloatArray
from reporter.predictions import Targets
from reporter.records import Estimate
from reporter.stats.intervals import compute_wilson_interval, union_intervals
from reporter.stats.undefined import REASON_CLASS_ABSENT
from reporter.stats.variance import ContingencyTable, compute_covariance

MIN_EFFECTIVE_AMOUNT_COUNT = 20
"""Below this Kish effective number of amounts, the sample says too little about their tail."""
UNSEEN_AMOUNT_RATIO = 1.5
"""The assumed size of an amount that the sample lacks, relative to its largest one."""

_IS_EVENT = np.array([[0.0], [1.0]])


def estimate_capture(
    table: ContingencyTable, flags: FloatArray, marginal_event_rate: float | None
) -> tuple[Estimate, Estimate]:
    """Return the recall and precision of `flags`, the probability of a flag in each cell.

    `table` and `flags` have shape (2, bins). Pass `marginal_event_rate` if the threshold is a
    sample quantile: the intervals then also cover the quantile's sampling error.
    """
    true_positives = flags * _IS_EVENT
    recall = table.estimate_proportion(true_positives, _IS_EVENT, REASON_CLASS_ABSENT)
    if not table.sum_weight(flags):
        return recall, Estimate.make_undefined("class_never_predicted")
    precision = table.estimate_proportion(true_positives, flags, "class_never_predicted")
    if marginal_event_rate is None:
        return recall, precision
    excess_flags = flags - table.sum_weight(flags) / table.totals.sum()

    def widen_interval(estimate: Estimate, denominator: FloatArray, is_fixed: bool) -> Estimate:
        # Each flag above the fixed proportion displaces one at the marginal event rate.
        value = estimate.value or 0.0
        residuals = true_positives - value * denominator
        residuals -= (marginal_event_rate - value * is_fixed) * excess_flags
        gradient = residuals / table.sum_weight(denominator)
        return union_intervals(
            estimate, table.estimate_bounded_statistic(value, gradient, denominator)
        )

    return widen_interval(recall, _IS_EVENT, False), widen_interval(precision, flags, True)


def estimate_value_recall(events: Targets, amounts: FloatArray, flags: FloatArray) -> Estimate:
    """Return the flagged proportion of the total of `amounts`, which are all above 0.

    A sample of heavy-tailed amounts usually lacks its largest ones. As in Fay and Feuer's interval
    for weighted counts, each bound therefore adds one more case with a large amount, on the side
    that moves the bound outward.
    """
    if not len(amounts):
        return Estimate.make_undefined("no_event_value")
    amounts = amounts / amounts.max()
    parts = np.array([amounts * flags, amounts * (1 - flags)])
    totals = (parts if events.weights is None else parts * events.weights).sum(axis=1)
    covariance = compute_covariance(events, lambda rows: parts[:, rows], 2)
    value = float(totals[0] / totals.sum())
    if totals.sum() ** 2 < MIN_EFFECTIVE_AMOUNT_COUNT * covariance.sum() * (1 - 1e-9):
        return Estimate(value=value, reason="concentrated_value")
    weights = events.sampling_weights
    max_amount = 1.0 if weights is None else float((amounts * weights).max())

    estimate = Estimate(value=value, low=value, high=value)
    for padding in np.eye(2) * UNSEEN_AMOUNT_RATIO * max_amount:
        padded = totals + padding
        proportion = float(padded[0] / padded.sum())
        gradient = np.array([1 - proportion, -proportion]) / padded.sum()
        variance = float(gradient @ (covariance + np.diag(padding**2)) @ gradient)
        if variance > 0 and 0 < proportion < 1:
            size = proportion * (1 - proportion) / variance
            estimate = union_intervals(estimate, compute_wilson_interval(proportion, size))
    return estimate
