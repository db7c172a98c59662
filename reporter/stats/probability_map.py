"""A test of calibration, and a logistic spline that converts any score to a probability."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reporter.arrays import FloatArray, IntArray, RowIndexer
from reporter.predictions import ModelOutput, Targets
from reporter.stats.recalibration import (
    MAX_EXPONENT,
    MAX_NEWTON_ITERATIONS,
    MIN_PROBABILITY,
    NEWTON_TOLERANCE,
)
from reporter.stats.significance import compute_chi_squared_p
from reporter.stats.undefined import UndefinedMetricError
from reporter.stats.variance import RowFunction, compute_covariance, sum_chunks, sum_rows

BINS_PER_STANDARD_DEVIATION = 500
"""The fit runs on bins this narrow, so that its cost does not grow with the rows."""
MIN_CASES_PER_SEGMENT = 50
"""The cases of the smaller class between two knots."""
MAX_KNOT_COUNT = 5
SHAPE_SIGNIFICANCE_LEVEL = 0.01
MEAN_SIGNIFICANCE_LEVEL = 0.02
"""Both are low, because a recalibration that chance triggers is far from the truth."""
_RANK_TOLERANCE = 1e-10


def compute_logistic(logits: FloatArray) -> FloatArray:
    """Return the probabilities of `logits`."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-logits, MAX_EXPONENT))))


def compute_predictor(model: ModelOutput) -> FloatArray:
    """Return the logits of the probabilities of `model`, or else its scores."""
    if not model.is_probability:
        return model.scores
    clipped = np.clip(model.to_probabilities(model.scores), MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def build_spline_basis(values: FloatArray, knots: list[float]) -> FloatArray:
    """Return the linear spline terms of `values`, in shape (2 + knots, rows)."""
    hinges = (np.maximum(values - knot, 0) for knot in knots)
    return np.array([np.ones(len(values)), values, *hinges])


def predict_spline(coefficients: FloatArray, basis: FloatArray) -> FloatArray:
    """Return the probabilities of the logistic regression on `basis` with `coefficients`."""
    return compute_logistic(np.einsum("i,in->n", coefficients, basis))


@dataclass(frozen=True, eq=False)
class CalibrationData:
    """The standardized predictor of rows that have outcomes, summed in narrow bins."""

    model: ModelOutput
    targets: Targets
    center: float
    scale: float
    bin_values: FloatArray
    bin_weights: FloatArray
    bin_events: FloatArray
    knots: list[float]

    @classmethod
    def from_output(cls, model: ModelOutput, targets: Targets, min_class_size: float) -> Self:
        """Bin the predictor, and place knots at quantiles of the smaller class.

        Raise `UndefinedMetricError` if the predictor is constant, so that no slope exists.
        """
        row_count, weights = len(targets), targets.weights

        def compute_mean(compute_terms: RowFunction) -> float:
            return float(sum_rows(compute_terms, row_count, weights)) / targets.total_weight

        center = compute_mean(lambda rows: compute_predictor(model[rows]))
        variance = compute_mean(lambda rows: (compute_predictor(model[rows]) - center) ** 2)
        scale = math.sqrt(variance)
        if scale <= _RANK_TOLERANCE * abs(center):
            raise UndefinedMetricError("constant_score" if model.is_constant else "no_convergence")

        def assign_bins(rows: RowIndexer) -> tuple[FloatArray, IntArray]:
            values = (compute_predictor(model[rows]) - center) / scale
            # The inverse hyperbolic sine bounds the number of bins in a long tail.
            return values, np.rint(np.arcsinh(values) * BINS_PER_STANDARD_DEVIATION).astype(np.intp)

        # The predictor increases with the score. One more bin at each end allows for rounding.
        _, end_bins = assign_bins(np.array([model.scores.argmin(), model.scores.argmax()]))
        first_bin, bin_count = end_bins[0] - 1, end_bins[1] - end_bins[0] + 3

        def sum_bins(rows: slice) -> FloatArray:
            values, bins = assign_bins(rows)
            bins -= first_bin
            row_weights = np.ones(len(bins)) if weights is None else weights[rows]
            terms = row_weights, row_weights * values, row_weights * targets.outcomes[rows]
            return np.array([np.bincount(bins, term, bin_count) for term in terms])

        totals, sums, events = sum_chunks(sum_bins, row_count)
        minority = np.cumsum(min(events, totals - events, key=np.sum))
        segment_count = min(int(min_class_size // MIN_CASES_PER_SEGMENT), MAX_KNOT_COUNT + 1)
        # The factor keeps rounding error from deciding a tie.
        levels = np.linspace(0, minority[-1] * (1 - 1e-9), segment_count + 1)[1:-1]
        # A knot is the edge of a bin, so it is no row's value.
        knot_bins = np.unique(np.searchsorted(minority, levels)) + first_bin + 0.5
        knots = np.sinh(knot_bins / BINS_PER_STANDARD_DEVIATION).tolist()
        is_used = totals > 0
        bin_weights, bin_events = totals[is_used], events[is_used]
        bin_values = sums[is_used] / bin_weights
        return cls(model, targets, center, scale, bin_values, bin_weights, bin_events, knots)

    def is_calibrated(self) -> bool:
        """Return whether probabilities pass the score tests of their mean and of the spline."""
        coefficients = np.array([self.center, self.scale, *[0.0] * len(self.knots)])
        gradient, information = self._compute_derivatives(coefficients)
        covariance = self._compute_gradient_covariance(coefficients, information)
        rank = int(np.linalg.matrix_rank(covariance, rtol=_RANK_TOLERANCE, hermitian=True))
        shape_statistic = float(gradient @ _invert_matrix(covariance) @ gradient)
        mean_statistic = float(gradient[0] ** 2 / covariance[0, 0]) if covariance[0, 0] else np.inf
        return (
            compute_chi_squared_p(mean_statistic, 1) >= MEAN_SIGNIFICANCE_LEVEL
            and compute_chi_squared_p(shape_statistic, rank) >= SHAPE_SIGNIFICANCE_LEVEL
        )

    def fit_spline(self) -> tuple[list[float], FloatArray, FloatArray]:
        """Return the knots, coefficients and covariance; without knots if a segment separates."""
        positives = self.bin_values[self.bin_events > 0]
        negatives = self.bin_values[self.bin_events < self.bin_weights]
        # If the classes share at most one bin, the likelihood increases with the slope forever.
        if positives.min() >= negatives.max() or positives.max() <= negatives.min():
            raise UndefinedMetricError("no_convergence")
        with suppress(UndefinedMetricError):
            return self.knots, *self._maximize_likelihood()
        return [], *replace(self, knots=[])._maximize_likelihood()

    def _maximize_likelihood(self) -> tuple[FloatArray, FloatArray]:
        basis = build_spline_basis(self.bin_values, self.knots)
        non_events = self.bin_weights - self.bin_events

        def compute_loss(candidate: FloatArray) -> float:
            logits = np.einsum("i,in->n", candidate, basis)
            return float((self.bin_weights * np.logaddexp(0, -logits) + non_events * logits).sum())

        coefficients = np.zeros(len(basis))
        coefficients[0] = np.log(self.bin_events.sum() / non_events.sum())
        for _ in range(MAX_NEWTON_ITERATIONS):
            gradient, information = self._compute_derivatives(coefficients)
            inverse = _invert_matrix(information)
            step, loss = inverse @ gradient, compute_loss(coefficients)
            # Under separation the loss vanishes, and the intervals would mean nothing.
            if loss < MIN_PROBABILITY * self.bin_weights.sum():
                break
            if np.abs(step).max() < NEWTON_TOLERANCE:
                covariance = self._compute_gradient_covariance(coefficients, information)
                return coefficients + step, inverse @ covariance @ inverse
            while compute_loss(coefficients + step) > loss:
                step /= 2
            coefficients += step
        raise UndefinedMetricError("no_convergence")

    def _compute_derivatives(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the gradient of the log likelihood, and the Fisher information."""
        basis = build_spline_basis(self.bin_values, self.knots)
        probabilities = predict_spline(coefficients, basis)
        residuals = self.bin_events - self.bin_weights * probabilities
        variances = self.bin_weights * probabilities * (1 - probabilities)
        information = np.einsum("in,jn->ij", basis * variances, basis)
        return np.einsum("in,n->i", basis, residuals), information

    def _compute_gradient_covariance(
        self, coefficients: FloatArray, information: FloatArray
    ) -> FloatArray:
        if self.targets.is_iid:
            return information

        def compute_gradients(rows: slice) -> FloatArray:
            values = (compute_predictor(self.model[rows]) - self.center) / self.scale
            basis = build_spline_basis(values, self.knots)
            residuals = self.targets.outcomes[rows] - predict_spline(coefficients, basis)
            return np.asarray(basis * residuals)

        return compute_covariance(self.targets, compute_gradients, len(coefficients))


def _invert_matrix(matrix: FloatArray) -> FloatArray:
    """Return the pseudoinverse, because a score with few values makes spline terms collinear."""
    return np.asarray(np.linalg.pinv(matrix, rtol=_RANK_TOLERANCE, hermitian=True))


def split_variance(targets: Targets, terms: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weighted sums of squares of `terms`, and of products of pairs within clusters.

    `terms` has shape (quantities, rows), and each result has shape (quantities,).
    """

    def sum_squares(units: Targets) -> FloatArray:
        return np.diag(compute_covariance(units, lambda rows: terms[:, rows], len(terms)))

    squares = sum_squares(replace(targets, clusters=None))
    if targets.clusters is None:
        return squares, np.zeros(len(terms))
    # Undo the small-sample factor of the clustered covariance.
    cluster_count = targets.dense_clusters[1]
    return squares, sum_squares(targets) * max(cluster_count - 1, 1) / cluster_count - squares


def estimate_cluster_correlation(
    targets: Targets, probabilities: FloatArray, period_codes: IntArray | None
) -> float:
    """Estimate the correlation of residuals within a cluster and period; 1 without such pairs."""
    assert targets.clusters is not None
    if period_codes is not None:
        codes = period_codes.astype(np.int64) + 1
        clusters = targets.clusters.astype(np.int64) * (int(codes.max()) + 1) + codes
        targets = replace(targets, clusters=clusters)
    deviations = np.sqrt(probabilities * (1 - probabilities))
    terms = np.array([targets.outcomes - probabilities, deviations])
    squares, (covariance, max_covariance) = split_variance(targets, terms)
    if max_covariance <= 1e-9 * squares[1]:
        return 1.0
    return float(np.clip(covariance / max_covariance, 0, 1))
