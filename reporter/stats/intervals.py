"""95% confidence intervals, and arithmetic on estimates that have them."""

import math
from collections.abc import Callable
from typing import TypeVar

from reporter.arrays import FloatArray
from reporter.records import Estimate
from reporter.stats.significance import Z_95, Proportion

FloatOrArray = TypeVar("FloatOrArray", float, FloatArray)

MAX_LOG_MARGIN = 50
"""Limits a margin of error on the log or logit scale, so that `math.exp` cannot overflow."""
BISECTION_STEP_COUNT = 45


def compute_wilson_bounds(
    proportion: FloatOrArray, case_count: float | FloatOrArray
) -> tuple[FloatOrArray, FloatOrArray]:
    """Return the lower and upper bounds of the Wilson score interval, elementwise for arrays."""
    center = proportion + Z_95**2 / (2 * case_count)
    variance = abs(proportion * (1 - proportion)) / case_count
    margin = Z_95 * (variance + Z_95**2 / (4 * case_count**2)) ** 0.5
    scale = 1 + Z_95**2 / case_count
    return (center - margin) / scale, (center + margin) / scale


def compute_wilson_interval(proportion: float, case_count: float) -> Estimate:
    """Return `proportion`, clipped to [0, 1], with its Wilson score interval."""
    value = min(max(proportion, 0.0), 1.0)
    low, high = compute_wilson_bounds(value, case_count)
    return Estimate(value=value, low=max(0, min(low, value)), high=min(1, max(high, value)))


def compute_wald_interval(value: float, variance: float, critical_value: float = Z_95) -> Estimate:
    """Return `value` with the Wald interval, `value ± critical_value * sqrt(variance)`."""
    margin = critical_value * math.sqrt(variance)
    return Estimate(value=value, low=value - margin, high=value + margin)


def compute_logit_interval(value: float, variance: float) -> Estimate:
    """Return `value` with a Wald interval on the logit scale, by the delta method.

    `variance` is on the original scale. The interval has zero width at 0 and at 1.
    """
    if not 0 < value < 1:
        return Estimate(value=value, low=value, high=value)
    factor = math.exp(min(Z_95 * math.sqrt(variance) / (value * (1 - value)), MAX_LOG_MARGIN))
    odds = value / (1 - value)
    return Estimate(value=value, low=odds / (odds + factor), high=1 - 1 / (1 + odds * factor))


def compute_log_interval(value: float, variance: float, critical_value: float = Z_95) -> Estimate:
    """Return `value` with a Wald interval on the log scale, by the delta method.

    `variance` is on the original scale. There is no interval unless `value` is positive.
    """
    if value <= 0:
        return Estimate(value=value, reason="zero_total")
    factor = math.exp(min(critical_value * math.sqrt(variance) / value, MAX_LOG_MARGIN))
    return Estimate(value=value, low=value / factor, high=value * factor)


def compute_newcombe_auc_interval(
    auc: float, positive_count: float, negative_count: float
) -> Estimate:
    """Return `auc` with Newcombe's score interval, which has a nonzero width even at 0 and 1."""
    pooled_count = (positive_count + negative_count) / 2 - 1
    pair_count = positive_count * negative_count

    def is_in_interval(null_auc: float) -> bool:
        # The Hanley-McNeil variance at `null_auc`, with both class sizes replaced by their mean.
        factor = 1 + pooled_count * ((1 - null_auc) / (2 - null_auc) + null_auc / (1 + null_auc))
        return (auc - null_auc) ** 2 <= Z_95**2 * null_auc * (1 - null_auc) * factor / pair_count

    def find_bound(outside: float) -> float:
        inside = auc
        for _ in range(BISECTION_STEP_COUNT):
            midpoint = (inside + outside) / 2
            if is_in_interval(midpoint):
                inside = midpoint
            else:
                outside = midpoint
        return inside

    return Estimate(value=auc, low=find_bound(0.0), high=find_bound(1.0))


def transform_estimate(estimate: Estimate, transform: Callable[[float], float]) -> Estimate:
    """Apply the non-decreasing function `transform` to the value and to both bounds."""
    value, low, high = (
        None if number is None else transform(number)
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return Estimate(value=value, low=low, high=high, reason=estimate.reason)


def clip_estimate(estimate: Estimate, bounds: tuple[float, float]) -> Estimate:
    """Clip the value and the interval to `bounds`, a (minimum, maximum) pair."""
    return transform_estimate(estimate, lambda number: min(max(number, bounds[0]), bounds[1]))


def union_intervals(estimate: Estimate, other: Estimate) -> Estimate:
    """Return `estimate`, with its interval widened to contain the interval of `other`."""
    if estimate.low is None or estimate.high is None or other.low is None or other.high is None:
        return estimate
    low, high = min(estimate.low, other.low), max(estimate.high, other.high)
    return Estimate(value=estimate.value, low=low, high=high)


def sum_estimates(terms: list[tuple[float, Estimate]]) -> Estimate:
    """Return a linear combination of independent estimates, by Newcombe's square-and-add method.

    `terms` holds (coefficient, estimate) pairs.
    """
    value = squared_lower_margin = squared_upper_margin = 0.0
    for coefficient, term in terms:
        assert term.value is not None and term.low is not None and term.high is not None
        lower_offset, upper_offset = sorted(
            coefficient * (bound - term.value) for bound in (term.low, term.high)
        )
        value += coefficient * term.value
        squared_lower_margin += lower_offset**2
        squared_upper_margin += upper_offset**2
    return Estimate(
        value=value,
        low=value - math.sqrt(squared_lower_margin),
        high=value + math.sqrt(squared_upper_margin),
    )


def divide_estimates(numerator: Estimate, denominator: Estimate) -> Estimate:
    """Return the ratio of two independent rates, by Newcombe's method on the log scale."""
    if numerator.value is None or denominator.value is None:
        return Estimate.make_undefined(numerator.reason or denominator.reason or "")
    if denominator.value == 0:
        return Estimate.make_undefined("zero_reference_rate")
    if numerator.value == 0:
        assert numerator.high is not None and denominator.low
        return Estimate(value=0, low=0, high=numerator.high / denominator.low)
    log_numerator = transform_estimate(numerator, math.log)
    log_denominator = transform_estimate(denominator, math.log)
    return transform_estimate(sum_estimates([(1, log_numerator), (-1, log_denominator)]), math.exp)


def compute_katz_ratio(numerator: Estimate, denominator: Estimate) -> Estimate:
    """Return the ratio of two independent rates, with Katz's interval on the log scale.

    Both arguments must have Wilson intervals, from which their counts are recovered.
    """
    if not numerator.value or not denominator.value:
        # Katz's variance is infinite at a rate of 0.
        return divide_estimates(numerator, denominator)
    variance = 0.0
    for proportion in map(Proportion.from_wilson_interval, (numerator, denominator)):
        # Half a case keeps the interval from collapsing at a rate of 1.
        non_event_count = proportion.trial_count - proportion.event_count or 0.5
        variance += non_event_count / (proportion.trial_count * proportion.event_count)
    ratio = numerator.value / denominator.value
    factor = math.exp(min(Z_95 * math.sqrt(variance), MAX_LOG_MARGIN))
    return Estimate(value=ratio, low=ratio / factor, high=ratio * factor)
