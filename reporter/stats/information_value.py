"""Weight of evidence (WoE), information value (IV), and the test of a model's residuals by bin."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reporter.arrays import FloatArray, IntArray
from reporter.caching import locked_cached_property
from reporter.predictions import Targets
from reporter.records import Estimate
from reporter.stats.binning import sum_by_bin
from reporter.stats.intervals import compute_wilson_interval, union_intervals
from reporter.stats.psi import compute_psi_terms, compute_smoothed_proportions
from reporter.stats.significance import compute_chi_squared_critical_value, compute_chi_squared_p
from reporter.stats.variance import ContingencyTable, RowFunction

MIN_BIN_VARIANCE = 5
"""Bins whose event count has a smaller variance are pooled for the chi-squared test."""
MAX_CLUSTER_CELLS = 2**25
"""The largest (clusters, bins) matrix of residuals that is built."""


@dataclass(frozen=True, eq=False)
class ClassDistribution:
    """The weight of each class by bin, of shape (2, bins), and each class's effective size."""

    weights: FloatArray
    class_sizes: FloatArray

    def compute_information_terms(self) -> FloatArray:
        """Return each bin's term of the IV. A class that a bin lacks counts half a case."""
        return compute_psi_terms(self.weights, self.class_sizes) * self.weights.any(axis=0)

    def compute_woes(self) -> FloatArray:
        """Return each bin's WoE, smoothed as in `compute_information_terms`."""
        negatives, positives = compute_smoothed_proportions(self.weights, self.class_sizes)
        return np.asarray(np.log(negatives / positives))

    def compute_critical_value(self) -> float:
        """Return the 95th percentile of the IV if the bins are independent of the class."""
        degrees_of_freedom = max(int(self.weights.any(axis=0).sum()) - 1, 1)
        scale = float((1 / self.class_sizes).sum())
        return compute_chi_squared_critical_value(degrees_of_freedom) * scale

    def compute_marginal_information(self, expected_events: FloatArray) -> float | None:
        """Return the marginal IV against the `expected_events` of each bin; None if infinite."""
        is_occupied = self.weights.any(axis=0)
        totals, events = self.weights.sum(axis=0)[is_occupied], expected_events[is_occupied]
        expected = np.array([totals - events, events])
        if not (expected > 1e-12 * totals).all():
            return None
        expected /= expected.sum(axis=1, keepdims=True)
        proportions = compute_smoothed_proportions(self.weights, self.class_sizes)[:, is_occupied]
        differences = self.compute_woes()[is_occupied] - np.log(expected[0] / expected[1])
        return float(((proportions[0] - proportions[1]) * differences).sum())


def estimate_event_rate(table: ContingencyTable, index: int, is_iid: bool) -> Estimate:
    """Return the event rate of the occupied bin `index` of `table`, of shape (2, bins)."""
    is_in_bin = np.arange(table.totals.shape[1]) == index
    rate = table.estimate_proportion(np.outer([False, True], is_in_bin), is_in_bin, "empty_group")
    if is_iid or table.is_clustered:
        return rate
    # A few events of low weight understate the variance, so Kish's size bounds the precision.
    kish_rate = compute_wilson_interval(rate.value or 0, table.compute_effective_size(is_in_bin))
    return union_intervals(rate, kish_rate)


class ChiSquaredTest(NamedTuple):
    """The result of a chi-squared test."""

    statistic: float
    degrees_of_freedom: float
    p: float


@dataclass(frozen=True, eq=False)
class Residuals:
    """The score test of a model's probabilities by bin. Row terms are computed in chunks."""

    targets: Targets
    get_probabilities: RowFunction
    intercept: float
    """Added to the log-odds, to remove the overall bias."""

    def compute_terms(self, rows: slice) -> list[FloatArray]:
        """Return the weighted residual and the information of `rows`.

        The information is the derivative of the expected events with respect to the intercept.
        With sampling weights it differs from the residual's variance, which is a third term.
        """
        targets, probabilities = self.targets[rows], self.get_probabilities(rows)
        scaled = probabilities * np.exp(self.intercept)
        adjusted = scaled / (scaled + (1 - probabilities))
        weights = 1.0 if targets.weights is None else targets.weights
        terms = [weights * (targets.outcomes - adjusted), weights * adjusted * (1 - adjusted)]
        if targets.sampling_weights is not None:
            terms.append(terms[1] * targets.sampling_weights)
        return terms

    @locked_cached_property
    def _residuals(self) -> FloatArray:
        return self.compute_terms(slice(None))[0]

    def test_bins(self, codes: IntArray, sums: FloatArray) -> ChiSquaredTest | None:
        """Test that no bin has its own intercept. Return None if there are too few cases.

        `sums` holds the totals of `compute_terms` by `codes`, in shape (terms, bins).
        """
        residuals, information, variances = sums[0], sums[1], sums[-1]
        groups = _pool_sparse_bins(information, variances)
        if (degrees_of_freedom := int(groups.max())) < 1:
            return None
        information, variances = (sum_by_bin(groups, x, 0) for x in (information, variances))
        # The projection accounts for the fitted intercept, which makes the last group redundant.
        proportions = information / information.sum()
        projection = (np.eye(len(proportions)) - proportions[:, np.newaxis])[:-1]
        factor = np.linalg.cholesky((projection * variances) @ projection.T)
        whitening = np.linalg.solve(factor, projection)
        scores = whitening @ np.bincount(groups, residuals)
        statistic = float(np.square(scores).sum())
        test = _build_test(statistic, degrees_of_freedom)
        if self.targets.clusters is None:
            return test
        clustered_test = self._correct_for_clusters(statistic, groups[codes], whitening)
        return clustered_test and max(test, clustered_test, key=lambda candidate: candidate.p)

    def _correct_for_clusters(
        self, statistic: float, codes: IntArray, whitening: FloatArray
    ) -> ChiSquaredTest | None:
        """Apply the second-order correction of Rao and Scott."""
        (clusters, cluster_count), group_count = self.targets.dense_clusters, whitening.shape[1]
        if cluster_count <= group_count or cluster_count * group_count > MAX_CLUSTER_CELLS:
            return None
        cells = clusters * group_count + codes
        sums = np.bincount(cells, self._residuals, cluster_count * group_count)
        sums = sums.reshape(cluster_count, group_count)
        # Unlike BLAS, einsum gives the same last digit on any number of cores.
        design_effects = whitening @ np.einsum("ci,cj->ij", sums, sums) @ whitening.T
        trace, squared_trace = np.trace(design_effects), np.square(design_effects).sum()
        if not squared_trace:
            return None
        return _build_test(statistic * trace / squared_trace, trace**2 / squared_trace)


def _build_test(statistic: float, degrees_of_freedom: float) -> ChiSquaredTest:
    p_value = compute_chi_squared_p(statistic, degrees_of_freedom)
    return ChiSquaredTest(float(statistic), float(degrees_of_freedom), p_value)


def _pool_sparse_bins(information: FloatArray, variances: FloatArray) -> IntArray:
    """Return each bin's group index, with the bins under `MIN_BIN_VARIANCE` in one group."""
    sizes = information**2 / np.where(variances > 0, variances, 1)
    is_pooled = sizes < MIN_BIN_VARIANCE
    if is_pooled.any() and sizes[is_pooled].sum() < MIN_BIN_VARIANCE:
        is_pooled[np.where(is_pooled, np.inf, sizes).argmin()] = True
    return np.unique(np.where(is_pooled, -1, np.arange(len(sizes))), return_inverse=True)[1]
