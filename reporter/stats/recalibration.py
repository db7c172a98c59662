"""Cox's logistic recalibration: the regression of outcomes on the logit of the probabilities."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from reporter.arrays import FloatArray
from reporter.caching import locked_cached_property
from reporter.records import Estimate
from reporter.stats.counts import ScoreCounts
from reporter.stats.intervals import compute_wald_interval
from reporter.stats.thresholds import SortedModel
from reporter.stats.undefined import UndefinedMetricError
from reporter.stats.variance import compute_covariance, map_chunks, sum_products, sum_rows

SKETCH_SIZE = 2**15
"""With more rows, the fit is warm-started on this many quantiles of the scores."""
MAX_UNMERGED_ROWS = 2**18
CELL_SHIFT = 52 - 11
"""Odds that agree in the first 11 of the 52 bits of their mantissa are in the same cell."""
MIN_PROBABILITY = 1e-6
"""Bounds the leverage of one row."""
MAX_ROUNDING_ERROR = 0.005
"""The maximum distance by which a probability of exactly 0 or 1 is moved."""
NEWTON_TOLERANCE = 1e-4
"""Newton's method converges quadratically, so a step this small leaves an error near 1e-8."""
MAX_NEWTON_ITERATIONS = 100
MAX_NEWTON_STEP = 2.0
MIN_RELATIVE_DETERMINANT = 1e-10
"""Of the information, over the product of its diagonal; a smaller one is rounding error."""
MAX_EXPONENT = 700
"""`np.exp` overflows at about 709."""


def _has_separated_classes(counts: ScoreCounts) -> bool:
    """Return whether no negative outscores a positive, or no positive outscores a negative."""
    min_positive, max_positive = counts.positive_scores.values[[0, -1]]
    tolerance = 1e-12 * counts.all_scores.total_weight
    negatives_above_min = counts.count_above([min_positive]).false_positives[0]
    negatives_from_max = counts.count_at_or_above([max_positive]).false_positives[0]
    return bool(
        negatives_above_min <= tolerance or negatives_from_max >= counts.negative_weight - tolerance
    )


@dataclass(frozen=True, eq=False)
class _WeightedOdds:
    """The points that a fit sums over. `weights` is None if all weights are 1."""

    odds: FloatArray
    weights: FloatArray | None


class LogisticRecalibration:
    """Maximum likelihood for the coefficients (intercept, slope), or for the intercept alone."""

    def __init__(self, sorted_model: SortedModel) -> None:
        self._model = sorted_model.model
        self._targets = sorted_model.targets
        self._counts = sorted_model.counts
        self._probability_bounds = _choose_probability_bounds(sorted_model)

    def estimate_intercept(self) -> Estimate:
        """Return calibration-in-the-large: the intercept, in log-odds, at a slope of 1."""
        positive_weight = self._counts.positive_scores.total_weight
        return self._estimate_coefficient(np.array([0.0, 1.0]), np.array([positive_weight]))

    def estimate_slope(self) -> Estimate:
        """Return the slope, fitted jointly with the intercept; undefined without a maximum."""
        if self._model.is_constant:
            raise UndefinedMetricError("constant_score")
        if _has_separated_classes(self._counts):
            raise UndefinedMetricError("classes_separated")
        positives = self._counts.positive_scores
        log_odds = math.log(positives.total_weight / self._counts.negative_weight)
        logit_sum = sum_rows(
            lambda rows: self._compute_logits(positives.values[rows]),
            len(positives.values),
            positives.weights,
        )
        sufficient_statistics = np.array([positives.total_weight, logit_sum])
        return self._estimate_coefficient(np.array([log_odds, 0.0]), sufficient_statistics)

    def _estimate_coefficient(
        self, coefficients: FloatArray, sufficient_statistics: FloatArray
    ) -> Estimate:
        """Fit one of `coefficients` per statistic, and return the last with its Wald interval."""
        if len(self._targets) > SKETCH_SIZE:
            with suppress(UndefinedMetricError):
                coefficients, _ = _maximize_likelihood(
                    coefficients, sufficient_statistics, self._sketch
                )
        coefficients, information = _maximize_likelihood(
            coefficients, sufficient_statistics, self._points
        )
        variance = self._compute_variance(coefficients, information)
        return compute_wald_interval(float(coefficients[len(information) - 1]), max(variance, 0))

    @locked_cached_property
    def _sketch(self) -> _WeightedOdds:
        scores = self._counts.all_scores
        quantiles = scores.compute_quantiles(2 * SKETCH_SIZE, self._targets.case_count)[1::2]
        weights = np.full(SKETCH_SIZE, scores.total_weight / SKETCH_SIZE)
        return _WeightedOdds(self._compute_odds(quantiles), weights)

    @locked_cached_property
    def _points(self) -> _WeightedOdds:
        """The rows, or if they are many, fewer points with the same sums."""
        scores = self._counts.all_scores

        def get_rows(rows: slice) -> _WeightedOdds:
            weights = None if scores.weights is None else scores.weights[rows]
            return _WeightedOdds(self._compute_odds(scores.values[rows]), weights)

        if len(scores.values) <= MAX_UNMERGED_ROWS:
            return get_rows(slice(None))
        chunks = map_chunks(lambda rows: _merge_cells(get_rows(rows)), len(scores.values))
        return _WeightedOdds(*np.concatenate(chunks, axis=1))

    def _compute_variance(self, coefficients: FloatArray, information: FloatArray) -> float:
        """Return the variance of the last fitted coefficient; unless i.i.d., by the sandwich."""
        inverse_row = np.linalg.inv(information)[-1]
        if self._targets.is_iid:
            return float(inverse_row[-1])
        has_slope = len(information) == 2

        def compute_influences(rows: slice) -> FloatArray:
            odds = self._compute_odds(self._model.scores[rows])
            regressors = np.log(odds, out=odds) if has_slope else odds
            probabilities = _predict_probabilities(coefficients, regressors, has_slope)
            residuals = self._targets.outcomes[rows] - probabilities
            residuals *= inverse_row[0] + inverse_row[1] * regressors if has_slope else inverse_row
            return np.asarray(residuals[None])

        return float(compute_covariance(self._targets, compute_influences)[0, 0])

    def _compute_odds(self, scores: FloatArray) -> FloatArray:
        probabilities = np.clip(self._model.to_probabilities(scores), *self._probability_bounds)
        probabilities /= 1 - probabilities
        return probabilities

    def _compute_logits(self, scores: FloatArray) -> FloatArray:
        return np.log(self._compute_odds(scores))


def _merge_cells(rows: _WeightedOdds) -> FloatArray:
    """Return the odds and weights of two points for each cell of the ascending `rows`.

    The points have the cell's weight, mean and variance. The relative error of a sum of smooth
    terms is therefore of third order in the cell's width: about 1e-13 at a slope near 1.
    """
    cells = rows.odds.view(np.int64) >> CELL_SHIFT
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
    if rows.weights is None:
        terms, weights = rows.odds, np.diff(starts, append=float(len(cells)))
    else:
        terms, weights = rows.odds * rows.weights, np.add.reduceat(rows.weights, starts)
    sums = np.array([np.add.reduceat(terms, starts), np.add.reduceat(terms * rows.odds, starts)])
    is_used = weights > 0
    weights = weights[is_used]
    means, mean_squares = sums[:, is_used] / weights
    deviations = np.sqrt(np.maximum(mean_squares - means**2, 0))
    return np.array([np.append(means - deviations, means + deviations), np.tile(weights / 2, 2)])


def _maximize_likelihood(
    initial_coefficients: FloatArray, sufficient_statistics: FloatArray, points: _WeightedOdds
) -> tuple[FloatArray, FloatArray]:
    """Return the coefficients and their Fisher information, by damped Newton-Raphson."""
    free, has_slope = slice(len(sufficient_statistics)), len(sufficient_statistics) == 2
    coefficients = initial_coefficients.copy()
    regressors = np.log(points.odds) if has_slope else points.odds
    max_step_size, previous_step = MAX_NEWTON_STEP, np.zeros(2)[free]
    for _ in range(MAX_NEWTON_ITERATIONS):
        sums = _sum_newton_terms(coefficients, regressors, points.weights, has_slope)
        information = np.array([sums[2:4], sums[3:5]])[free, free]
        # After clipping or rounding, distinct scores can have equal or separated logits.
        if (
            not np.linalg.det(information)
            > MIN_RELATIVE_DETERMINANT * information.diagonal().prod()
        ):
            break
        step = np.linalg.solve(information, sufficient_statistics - sums[free])
        step_size = np.abs(step).max()
        if step_size > max_step_size:
            # A reversal of direction shows that the previous step overshot the optimum.
            if step @ previous_step < 0:
                max_step_size /= 2
            step *= max_step_size / step_size
        coefficients[free] += step
        if step_size < NEWTON_TOLERANCE:
            return coefficients, information
        previous_step = step
    raise UndefinedMetricError("no_convergence")


def _sum_newton_terms(
    coefficients: FloatArray, regressors: FloatArray, weights: FloatArray | None, has_slope: bool
) -> FloatArray:
    """Return the sums of p, p x, v, v x and v x^2, where x is the logit and v = p (1 - p).

    Unless `has_slope`, the sums with x are left at 0.
    """
    probabilities = _predict_probabilities(coefficients, regressors, has_slope)
    variances = 1 - probabilities
    if weights is not None:
        probabilities *= weights
    variances *= probabilities
    sums = np.array([probabilities.sum(), 0, variances.sum(), 0, 0])
    if has_slope:
        variances *= regressors
        sums[1] = sum_products(probabilities, regressors)
        sums[3:] = variances.sum(), sum_products(variances, regressors)
    return sums


def _choose_probability_bounds(sorted_model: SortedModel) -> tuple[float, float]:
    """Return the range that probabilities are clipped to, so that every logit is finite.

    An exact 0 or 1 is usually a rounded value, so it moves halfway to the nearest other value.
    """
    model, scores = sorted_model.model, sorted_model.counts.all_scores.values
    low, high = model.score_range
    indices = [np.searchsorted(scores, low, "right"), np.searchsorted(scores, high, "left") - 1]
    lowest, highest = model.to_probabilities(scores.take(indices, mode="clip"))
    margins = np.clip([lowest / 2, (1 - highest) / 2], MIN_PROBABILITY, MAX_ROUNDING_ERROR)
    return float(margins[0]), 1 - float(margins[1])


def _predict_probabilities(
    coefficients: FloatArray, regressors: FloatArray, has_slope: bool
) -> FloatArray:
    """Take `regressors` as logits if `has_slope`, else as odds, which a slope of 1 only scales."""
    intercept, slope = coefficients
    if not has_slope:
        return regressors / (regressors + math.exp(-intercept))
    # In place, so that the chunk stays in the CPU cache.
    terms: FloatArray = regressors * -slope
    terms -= intercept
    np.exp(terms.clip(-np.inf, MAX_EXPONENT, out=terms), out=terms)
    terms += 1
    return np.reciprocal(terms, out=terms)
