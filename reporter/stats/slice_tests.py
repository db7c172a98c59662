"""Recalibration by score stratum, and the test of one slice against it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from reporter.arrays import FloatArray, IntArray, RowIndexer
from reporter.predictions import Targets
from reporter.stats.binning import sum_by_bin
from reporter.stats.counts import SortedScores
from reporter.stats.search import count_lower_edges
from reporter.stats.significance import MIN_EXCESS_CASES, compute_two_sided_p
from reporter.stats.variance import CHUNK_SIZE, sum_chunks, tabulate_classes

MAX_STRATA = 256
MIN_STRATUM_CASES = 10
MAX_FIT_ITERATIONS = 25
MAX_ITERATIONS = 200
MIN_EFFECTIVE_EVENTS = 20
"""With fewer, a slice's own design effect is too uncertain to replace that of all rows."""
_EPSILON = 1e-12
_RIDGE = 1e-6


def assign_strata(scores: FloatArray, targets: Targets) -> IntArray:
    """Return each row's score stratum. Strata are narrowest in the tails, where risk is steep."""
    edges = _choose_stratum_edges(scores, targets)
    return count_lower_edges(edges, scores, "right").astype(np.int16, copy=False)


def _choose_stratum_edges(scores: FloatArray, targets: Targets) -> FloatArray:
    case_count = targets.case_count
    sorted_scores = SortedScores.from_scores(scores, targets.frequency_weights)
    stratum_count = min(max(case_count // (2 * MIN_STRATUM_CASES), 2), MAX_STRATA)
    levels = (1 - np.cos(np.pi * np.arange(1, stratum_count) / stratum_count)) / 2
    ranks = np.unique(np.ceil(levels * case_count / MIN_STRATUM_CASES)) * MIN_STRATUM_CASES
    edges, repeats = np.unique(list(map(sorted_scores.find_threshold, ranks)), return_counts=True)
    # A frequent score has a stratum of its own.
    return np.union1d(edges, np.nextafter(edges[repeats > 1], np.inf))


@dataclass(frozen=True, eq=False)
class WeightedOutcomes:
    """Binary outcomes, with sampling weights that have a mean of 1 within each class.

    Dividing by the class mean only shifts every logit, which recalibration absorbs. It makes the
    binomial variance apply to a sample that was drawn by outcome.
    """

    targets: Targets
    mean_weights: FloatArray
    """The mean sampling weight of each class."""

    @classmethod
    def from_targets(cls, targets: Targets) -> Self:
        """Normalize the sampling weights of `targets`, which must have both classes."""
        if targets.sampling_weights is None:
            return cls(targets, np.ones(2))
        case_counts = [targets.count_class_cases(outcome) for outcome in range(2)]
        return cls(targets, tabulate_classes(targets, 2).totals / case_counts)

    @property
    def odds_factor(self) -> float:
        """Converts odds under the relative weights to odds under the sampling weights."""
        return float(self.mean_weights[1] / self.mean_weights[0])

    def compute_relative_weights(self, rows: RowIndexer) -> FloatArray | None:
        """Return the sampling weights of `rows` over their class means; None if there are none."""
        if (weights := self.targets.sampling_weights) is None:
            return None
        return weights[rows] / self.mean_weights.take(self.targets.outcomes[rows])

    def compute_weights(self, rows: RowIndexer) -> tuple[FloatArray | None, FloatArray | None]:
        """Return the factors of the residuals of `rows`, and of their binomial variances."""
        counts, relative_weights = (
            self.targets.frequency_weights,
            self.compute_relative_weights(rows),
        )
        weights = _multiply_weights(None if counts is None else counts[rows], relative_weights)
        return weights, _multiply_weights(weights, relative_weights)

    @cached_property
    def weight_effect(self) -> float:
        """Kish's design effect of the relative weights."""
        if self.targets.sampling_weights is None:
            return 1.0
        total = sum_chunks(
            lambda rows: np.asarray(self.compute_weights(rows)[1]).sum(), len(self.targets)
        )
        return float(total) / self.targets.case_count


def _fit_cell_probabilities(table: FloatArray) -> FloatArray:
    """Fit a logistic model to `table`, of shape (strata, 2 ** slices, classes), by Newton's method.

    Bit `k` of the second index is the membership of slice `k`. Return shape (strata, 2 ** slices).
    """
    events, totals = table[..., 1], table.sum(axis=2)
    rates = events.sum(axis=1) / np.maximum(totals.sum(axis=1), _EPSILON)
    probabilities = np.repeat(rates[:, np.newaxis], totals.shape[1], axis=1)
    slice_count, is_mixed = totals.shape[1].bit_length() - 1, (rates > 0) & (rates < 1)
    if not slice_count or not is_mixed.any():
        return probabilities
    design = (np.arange(totals.shape[1])[:, np.newaxis] >> np.arange(slice_count)) % 2.0
    events, totals, fitted = events[is_mixed], totals[is_mixed], probabilities[is_mixed]
    logits = np.log(fitted / (1 - fitted))
    for _ in range(MAX_FIT_ITERATIONS):
        residuals, variances = events - totals * fitted, totals * fitted * (1 - fitted)
        stratum_variances = variances.sum(axis=1, keepdims=True) + _RIDGE
        # Centering the design within each stratum eliminates the strata's intercepts.
        means = np.einsum("sp,pk->sk", variances, design) / stratum_variances
        centered = design - means[:, np.newaxis]
        hessian = np.einsum("spk,spl->kl", centered * variances[..., np.newaxis], centered)
        gradient = np.einsum("spk,sp->k", centered, residuals)
        offsets = np.linalg.solve(hessian + _RIDGE * np.eye(slice_count), gradient)
        steps = residuals.sum(axis=1, keepdims=True) / stratum_variances
        steps = steps + np.einsum("spk,k->sp", centered, offsets)
        max_step = float(np.abs(steps[totals > 0]).max())
        logits += steps / max(max_step, 1)
        fitted = _compute_expit(logits)
        if max_step < 1e-9:
            break
    probabilities[is_mixed] = fitted
    return probabilities


def _compute_expit(logits: FloatArray) -> FloatArray:
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


def _multiply_weights(first: FloatArray | None, second: FloatArray | None) -> FloatArray | None:
    if first is None:
        return second
    return first if second is None else first * second


@dataclass(frozen=True, eq=False)
class NullModel:
    """The hypothesis that each row's outcome has its recalibrated probability."""

    outcomes: WeightedOutcomes
    cells: IntArray
    """Each row's index into `cell_probabilities`."""
    cell_probabilities: FloatArray

    @classmethod
    def from_strata(
        cls, outcomes: WeightedOutcomes, strata: IntArray, slices: Sequence[IntArray] = ()
    ) -> Self:
        """Fit a logit for each stratum and for each of `slices`, which holds row indices."""
        shape = (int(strata.max()) + 1, 2 ** len(slices), 2)
        cells = strata.astype(np.min_scalar_type(-math.prod(shape) - 1)) * shape[1]
        for bit, rows in enumerate(slices):
            cells[rows] += 1 << bit

        def sum_chunk(rows: slice) -> FloatArray:
            weights, _ = outcomes.compute_weights(rows)
            codes = 2 * cells[rows] + outcomes.targets.outcomes[rows]
            return sum_by_bin(codes, weights, math.prod(shape))

        table = sum_chunks(sum_chunk, len(cells)).reshape(shape)
        return cls(outcomes, cells, _fit_cell_probabilities(table).ravel())

    def _get_probabilities(self, rows: RowIndexer) -> FloatArray:
        return self.cell_probabilities.take(self.cells[rows])

    def compute_terms(self, rows: RowIndexer) -> list[FloatArray]:
        """Return the weighted residual and the variance of each of `rows`."""
        return self._compute_terms(rows, self._get_probabilities(rows))

    def compute_residuals(self, rows: RowIndexer) -> list[FloatArray]:
        """Return only the first of `compute_terms`."""
        return self.compute_terms(rows)[:1]

    def _compute_terms(self, rows: RowIndexer, probabilities: FloatArray) -> list[FloatArray]:
        residuals = self.outcomes.targets.outcomes[rows] - probabilities
        variances = probabilities * (1 - probabilities)
        weights, squared_weights = self.outcomes.compute_weights(rows)
        if weights is None or squared_weights is None:
            return [residuals, variances]
        return [residuals * weights, variances * squared_weights]

    def compute_expected_events(self, rows: IntArray) -> float:
        """Return the sum of the probabilities of `rows`, under the original weights."""
        probabilities, weights = self._get_probabilities(rows), self.outcomes.targets.weights
        events = probabilities * self.outcomes.odds_factor
        probabilities = events / (events + 1 - probabilities)
        return float((probabilities if weights is None else probabilities * weights[rows]).sum())

    def compute_slice_p(self, rows: IntArray) -> float:
        """Return the two-sided p-value of the events in `rows`, without a multiplicity adjustment.

        The statistic is the smaller of |z| and the signed root of the saddlepoint deviance, which
        allows for the skew of rare events. It is divided by the root of the design effect.
        """
        residual, variance = (float(terms.sum()) for terms in self.compute_terms(rows))
        if abs(residual) < MIN_EXCESS_CASES or variance <= 0:
            return 1.0
        targets, relative_weights = (
            self.outcomes.targets,
            self.outcomes.compute_relative_weights(rows),
        )
        probabilities = np.clip(self._get_probabilities(rows), _EPSILON, 1 - _EPSILON)
        counts = None if targets.frequency_weights is None else targets.frequency_weights[rows]
        if targets.is_iid and counts is None:
            # Rows of equal probability are exchangeable, and there are few distinct values.
            probabilities, repeats = np.unique(probabilities, return_counts=True)
            counts = repeats.astype(np.float64)
        weights = np.ones(len(probabilities)) if relative_weights is None else relative_weights
        # Half a case is the continuity correction.
        excess = residual - math.copysign(0.5, residual)
        deviance, tilted = _solve_saddlepoint(probabilities, weights, counts, excess)
        statistic = math.sqrt(max(min(deviance, residual**2 / variance), 0))
        if targets.is_iid:
            return compute_two_sided_p(statistic)
        design_effect, unit_count = self._estimate_design_effect([(rows, tilted)])
        event_count = float((tilted if counts is None else tilted * counts).sum())
        case_count = len(rows) if counts is None else float(counts.sum())
        overall_effect = self._overall_design_effect
        if min(event_count, case_count - event_count) < MIN_EFFECTIVE_EVENTS * design_effect:
            design_effect = max(design_effect, overall_effect)
        if unit_count < 2:
            return 1.0
        return compute_two_sided_p(statistic / math.sqrt(design_effect), unit_count - 1)

    @cached_property
    def _overall_design_effect(self) -> float:
        chunks = (
            slice(start, start + CHUNK_SIZE) for start in range(0, len(self.cells), CHUNK_SIZE)
        )
        return self._estimate_design_effect(
            (rows, self._get_probabilities(rows)) for rows in chunks
        )[0]

    def _estimate_design_effect(
        self, chunks: Iterable[tuple[RowIndexer, FloatArray]]
    ) -> tuple[float, float]:
        """Return the sandwich over the binomial variance (at least 1) and Kish's cluster count.

        Each of `chunks` holds rows and their probabilities.
        """
        targets, variance, sandwich = self.outcomes.targets, 0.0, 0.0
        cluster_sums = np.zeros((2, 0 if targets.clusters is None else targets.dense_clusters[1]))
        for rows, probabilities in chunks:
            residuals, variances = self._compute_terms(rows, probabilities)
            variance += float(variances.sum())
            if targets.clusters is None:
                counts = 1 if targets.frequency_weights is None else targets.frequency_weights[rows]
                sandwich += float((residuals**2 / counts).sum())
            else:
                for sums, terms in zip(cluster_sums, (residuals, variances), strict=True):
                    np.add.at(sums, targets.dense_clusters[0][rows], terms)
        variance = max(variance, _EPSILON)
        if targets.clusters is None:
            return max(sandwich / variance, 1), math.inf
        sandwich, squared_variances = (float(np.square(sums).sum()) for sums in cluster_sums)
        cluster_count = variance**2 / max(squared_variances, _EPSILON**2)
        return max(
            sandwich / variance * cluster_count / max(cluster_count - 1, 1), 1
        ), cluster_count


def _solve_saddlepoint(
    probabilities: FloatArray, weights: FloatArray, counts: FloatArray | None, excess: float
) -> tuple[float, FloatArray]:
    """Tilt `probabilities` until they expect `excess` more weighted events.

    Return the deviance between the two distributions, and the tilted probabilities.
    """
    logits = np.log(probabilities / (1 - probabilities))
    totals = weights if counts is None else weights * counts
    target = float((totals * probabilities).sum()) + excess
    tilt, low, high = 0.0, -math.inf, math.inf
    tilted = probabilities
    for _ in range(MAX_ITERATIONS):
        error = target - float((totals * tilted).sum())
        slope = max(float((totals * weights * tilted * (1 - tilted)).sum()), _EPSILON)
        if error**2 < 1e-20 * slope * (1 + target):
            break
        low, high = (tilt, high) if error > 0 else (low, tilt)
        tilt += min(max(error / slope, -1), 1)
        if not low <= tilt <= high:
            tilt = (low + high) / 2
        tilted = _compute_expit(logits + tilt * weights)
    cumulants = np.logaddexp(0, logits + tilt * weights) + np.log1p(-probabilities)
    cumulant = float((cumulants if counts is None else cumulants * counts).sum())
    return 2 * (tilt * target - cumulant), tilted
