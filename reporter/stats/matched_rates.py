"""Rates of a model whose threshold is set to match a benchmark's acceptance rate.

The threshold is estimated from the same rows, so each gradient has a term for its movement.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.predictions import Targets
from reporter.records import Estimate
from reporter.stats.intervals import compute_wald_interval
from reporter.stats.variance import ContingencyTable

MARGINAL_WINDOW_FRACTION = 0.2
"""Half the window of the marginal cases, over the smaller side of the threshold."""
DISCORDANT_PSEUDOCOUNT = 0.5
_BENCHMARK_ACCEPTANCE = np.array([0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Statistic:
    """A function of a table's totals, with its gradient."""

    value: float
    gradient: FloatArray

    def __truediv__(self, other: "Statistic") -> "Statistic":
        value = self.value / other.value
        return Statistic(value, (self.gradient - value * other.gradient) / other.value)

    def __sub__(self, other: "Statistic") -> "Statistic":
        return Statistic(self.value - other.value, self.gradient - other.gradient)


@dataclass(frozen=True, eq=False)
class MatchedDecisions:
    """One model's decisions at the benchmark's rate. Tied scores are accepted in proportion."""

    states: IntArray
    """For each row: 0 for declined, 1 for tied at the threshold, 2 for accepted."""
    tie_rate: float
    is_benchmark_accepted: BoolArray
    marginal_weights: FloatArray
    """Each row's proportion of the weight near the threshold."""

    @classmethod
    def from_scores(cls, scores: FloatArray, targets: Targets, is_accepted: BoolArray) -> Self:
        """Accept the lowest `scores`, up to the weight of the rows where `is_accepted` is true."""
        weights = np.ones(len(scores)) if targets.weights is None else targets.weights
        _, codes = np.unique(scores, return_inverse=True)
        tied_weights = np.bincount(codes, weights)
        ends = np.cumsum(tied_weights)

        def compute_acceptance(weight: float) -> FloatArray:
            # Rounding keeps an exact match from becoming a tie by floating-point error.
            rates = (weight - ends) / np.maximum(tied_weights, 1e-300) + 1
            return np.asarray(rates.clip(0, 1).round(9))

        weight = float(weights[is_accepted].sum())
        rates = compute_acceptance(weight)
        window = MARGINAL_WINDOW_FRACTION * min(weight, ends[-1] - weight)
        changes = compute_acceptance(weight + window) - compute_acceptance(weight - window)
        marginal_weights = changes[codes] * weights
        states = (rates > 0).astype(np.int8) + (rates == 1)
        return cls(
            states[codes],
            float(rates[states == 1].max(initial=0)),
            is_accepted,
            marginal_weights / (marginal_weights.sum() or 1),
        )

    def tabulate_groups(self, targets: Targets, groups: IntArray, count: int) -> "MatchedTable":
        """Cross-tabulate `groups`, which holds indices below `count`, with both decisions."""
        cells = groups.astype(np.intp) * 6 + self.states * 2 + self.is_benchmark_accepted
        return MatchedTable(
            ContingencyTable.from_targets(targets, lambda rows: cells[rows], count, 3, 2),
            np.array([[0.0], [self.tie_rate], [1.0]]),
            np.bincount(groups, self.marginal_weights, count).astype(float),
        )


@dataclass(frozen=True, eq=False)
class MatchedTable:
    """The weight by group, by the model's state and by the benchmark's decision."""

    table: ContingencyTable
    acceptance: FloatArray
    """The probability of acceptance in each state, of shape (3, 1)."""
    marginal_proportions: FloatArray
    """The proportion of each group among the cases near the model's threshold."""

    def get_mask(self, groups: ArrayLike) -> FloatArray:
        """Return 1 for the cells of the group indices `groups`, and 0 for the others."""
        mask = np.zeros(self.table.totals.shape)
        mask[np.asarray(groups)] = 1
        return mask

    def sum_weight(self, groups: ArrayLike) -> Statistic:
        """Return the weight of `groups`."""
        mask = self.get_mask(groups)
        return Statistic(self.table.sum_weight(mask), mask)

    def sum_accepted(self, groups: ArrayLike, by_benchmark: bool) -> Statistic:
        """Return the weight of `groups` that the benchmark accepts, or else that the model does."""
        acceptance = _BENCHMARK_ACCEPTANCE if by_benchmark else self.acceptance
        terms = self.get_mask(groups) * acceptance
        # Each case that only the model accepts displaces a case at its threshold.
        displaced = self.marginal_proportions[np.asarray(groups)].sum()
        gradient = terms - displaced * (acceptance - _BENCHMARK_ACCEPTANCE)
        return Statistic(self.table.sum_weight(terms), gradient)

    def estimate_difference(self, difference: Statistic, groups: ArrayLike) -> Estimate:
        """Return a paired difference with a Wald interval.

        Pseudocounts in the discordant cells of `groups` give it a width where the models agree.
        """
        is_discordant = np.array([[0, 1], [0, 0], [1, 0]])
        pseudocounts = DISCORDANT_PSEUDOCOUNT * self.get_mask(groups) * is_discordant
        variance = self.table.add_pseudocounts(pseudocounts).compute_variance(difference.gradient)
        return compute_wald_interval(difference.value, variance)
