"""Statistics of a rating system, after the ECB's validation instructions and Basel WP 14."""

import math

import numpy as np
from scipy.special import betainc, betaincinv, gammaln, ndtr, ndtri

from reporter.arrays import FloatArray
from reporter.stats.significance import Proportion

MIN_NORMAL_CELL_COUNT = 50
"""Fisher's exact test replaces the z-test if an expected cell count is smaller."""
_QUADRATURE_ORDER = 16
_MAX_FACTOR = 12
"""The systematic factor is integrated over this many standard deviations on each side."""
_HYPERGEOMETRIC_HALF_WIDTH = 200
"""Over 25 standard deviations, since the variance is below `MIN_NORMAL_CELL_COUNT`."""


def compute_upper_tail_p(statistic: float) -> float:
    """Return the probability that a standard normal variable exceeds `statistic`."""
    return float(ndtr(-statistic))


def compute_correlated_binomial_p(
    event_count: float, case_count: float, probability: float, asset_correlation: float
) -> float:
    """Return P(events >= `event_count`) in the one-factor Gaussian (Vasicek) model."""
    if event_count <= 0 or probability >= 1:
        return 1.0
    if probability <= 0:
        return 0.0
    shape = event_count, case_count - event_count + 1
    if asset_correlation == 0:
        return float(betainc(*shape, probability))
    loading, residual = math.sqrt(asset_correlation), math.sqrt(1 - asset_correlation)
    threshold = ndtri(probability)

    # With many cases the binomial tail is nearly a step in the factor, so the panels of the
    # quadrature are also split at the quantiles of that step.
    step_rates = betaincinv(*shape, ndtr(np.arange(-8.0, 9.0)))
    step_factors = (threshold - residual * ndtri(step_rates)) / loading
    step_factors = step_factors[np.abs(step_factors) < _MAX_FACTOR]
    edges = np.union1d(np.arange(-_MAX_FACTOR, _MAX_FACTOR + 1.0), step_factors)
    nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_ORDER)
    half_widths = np.diff(edges)[:, np.newaxis] / 2
    factors = edges[:-1, np.newaxis] + half_widths * (nodes + 1)
    tails = betainc(*shape, ndtr((threshold - loading * factors) / residual))
    densities = np.exp(-(factors**2) / 2) / math.sqrt(2 * math.pi)
    return min(float((tails * densities * weights * half_widths).sum()), 1.0)


def compute_excess_z_p(first: Proportion, second: Proportion) -> float | None:
    """Return the one-sided p-value of the pooled z-test that `first` has the higher rate.

    The result is None if the two groups hold only one class.
    """
    pooled_rate = (first + second).rate
    variance = pooled_rate * (1 - pooled_rate) * (1 / first.trial_count + 1 / second.trial_count)
    if variance <= 0:
        return None
    return compute_upper_tail_p((first.rate - second.rate) / math.sqrt(variance))


def compute_excess_p(first: Proportion, second: Proportion) -> float | None:
    """Return `compute_excess_z_p`, or with few events Fisher's p-value on the rounded counts."""
    z_test_p, pooled_rate = compute_excess_z_p(first, second), (first + second).rate
    min_size = min(first.trial_count, second.trial_count)
    if z_test_p is None or min_size * min(pooled_rate, 1 - pooled_rate) >= MIN_NORMAL_CELL_COUNT:
        return z_test_p
    first_size, second_size = (max(round(side.trial_count), 1) for side in (first, second))
    observed = round(first.event_count)
    event_count = observed + round(second.event_count)
    mean = event_count * first_size // (first_size + second_size)
    counts = np.arange(
        max(0, event_count - second_size, mean - _HYPERGEOMETRIC_HALF_WIDTH),
        min(event_count, first_size, mean + _HYPERGEOMETRIC_HALF_WIDTH) + 1,
    )
    cells = [counts, first_size - counts, event_count - counts, second_size - event_count + counts]
    log_masses = -gammaln(np.array(cells) + 1.0).sum(axis=0)
    masses = np.exp(log_masses - log_masses.max())
    return float(masses[counts >= observed].sum() / masses.sum())


def compute_coefficient_of_variation(totals: FloatArray) -> float:
    """Return the ECB's coefficient of variation of the grades' proportions of `totals`."""
    return math.sqrt(len(totals) * np.square(totals / totals.sum() - 1 / len(totals)).sum())


def compute_herfindahl_index(variation: float, grade_count: int) -> float:
    """Return the ECB's index from the coefficient of `variation`: 0 if uniform, 1 in one grade."""
    return max(0.0, 1 + math.log((variation**2 + 1) / grade_count) / math.log(grade_count))


def compute_concentration_p(
    variation: float, initial_variation: float, grade_count: int
) -> float | None:
    """Return the p-value of the ECB's test for a rise in concentration; None if it is uniform."""
    if variation == 0:
        return None
    difference = math.sqrt(grade_count - 1) * (variation - initial_variation)
    return compute_upper_tail_p(difference / math.sqrt(variation**2 * (0.5 + variation**2)))


def compute_weighted_bandwidths(counts: FloatArray) -> tuple[float | None, float | None]:
    """Return the upper and lower matrix weighted bandwidth of the square matrix `counts`.

    A bandwidth is None if no case migrates in its direction.
    """
    origins, destinations = np.indices(counts.shape, dtype=np.float64)
    max_distances = np.maximum(len(counts) - 1 - origins, origins)

    def compute_bandwidth(distances: FloatArray) -> float | None:
        migrated = counts * (distances > 0)
        max_total = (migrated * max_distances).sum()
        return float((migrated * distances).sum() / max_total) if max_total else None

    steps = np.asarray(destinations - origins)
    return compute_bandwidth(steps), compute_bandwidth(-steps)
