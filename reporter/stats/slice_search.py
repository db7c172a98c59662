"""Forward selection of the slices whose events differ from those of other cases of equal score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.stats.significance import MIN_EXCESS_CASES, SIGNIFICANCE_LEVEL, compute_two_sided_p
from reporter.stats.slice_tests import NullModel, WeightedOutcomes
from reporter.stats.slice_totals import SliceGrid, simulate_max_z

MAX_SLICES = 5
MIN_LOG_ODDS_RATIO = 0.15
"""Smaller errors are not listed, so that in large data they cannot displace the serious ones."""
MAX_CANDIDATES = 100
"""The slices of each round that are tested on their rows."""
SECOND_CONDITION_PENALTY = 4.0
"""A second condition must add this much to z², so that noise does not narrow a slice."""
MAX_BONFERRONI_FACTOR = 4
"""The simulation is skipped if Bonferroni's p exceeds the level by this factor."""
_MAX_EXACT_Z = 37.0
"""The p-value of a larger |z| underflows."""


@dataclass(frozen=True, eq=False)
class SelectedSlice:
    """A significant slice. Its statistics are against the recalibration on all rows."""

    conditions: tuple[int, ...]
    """Indices into `SliceGrid.conditions`."""
    rows: IntArray
    expected_events: float
    z: float
    p_adjusted: float


def find_tested_slices(case_counts: FloatArray, total_count: int, min_cases: int) -> BoolArray:
    """Return the upper-triangular mask of the distinct slices that have at least `min_cases`."""
    sizes = case_counts.diagonal()
    # A second condition that removes only a few cases would disclose them by subtraction.
    parent_counts = np.minimum.outer(sizes, sizes)
    np.fill_diagonal(parent_counts, total_count)
    return np.triu((case_counts >= min_cases) & (parent_counts - case_counts >= min_cases))


@dataclass(frozen=True, eq=False)
class SliceSelector:
    """The search for one model, as one of `model_count` that share the significance level."""

    grid: SliceGrid
    is_tested: BoolArray
    outcomes: WeightedOutcomes
    strata: IntArray
    model_count: int

    @cached_property
    def _null_model(self) -> NullModel:
        return NullModel.from_strata(self.outcomes, self.strata)

    @cached_property
    def _totals(self) -> FloatArray:
        return self.grid.sum_slices(self._null_model.compute_terms)

    @cached_property
    def _max_z_draws(self) -> FloatArray:
        variances = self._totals[1]
        return simulate_max_z(self.grid, variances, self.is_tested & (variances > 0))

    @cached_property
    def _test_count(self) -> int:
        return int(self.is_tested.sum()) * self.model_count

    @cached_property
    def _min_z(self) -> float:
        max_p = MAX_BONFERRONI_FACTOR * SIGNIFICANCE_LEVEL / self._test_count
        return _convert_to_z(max_p)

    def select_slices(self) -> list[SelectedSlice]:
        """Return the significant slices, strongest first.

        Each later slice must stay significant after the earlier ones get a logit of their own.
        That removes slices which only overlap or complement an earlier one.
        """
        selected: list[SelectedSlice] = []
        model, totals = self._null_model, self._totals
        min_residuals = MIN_LOG_ODDS_RATIO * totals[1] / self.outcomes.weight_effect
        is_candidate = self._screen_slices(totals, self.is_tested, min_residuals)
        while best := self._find_strongest(model, totals, is_candidate, selected):
            selected.append(best)
            if len(selected) == MAX_SLICES:
                break
            rows = [item.rows for item in selected]
            model = NullModel.from_strata(self.outcomes, self.strata, rows)
            # The first round's variances suffice to screen; the test computes its own.
            residuals = self.grid.sum_slices(model.compute_residuals, is_candidate)[0]
            totals = np.array([residuals, totals[1]])
            is_candidate = self._screen_slices(totals, is_candidate, min_residuals)
        return selected

    def _screen_slices(
        self, totals: FloatArray, is_candidate: BoolArray, min_residuals: FloatArray
    ) -> BoolArray:
        residuals, variances = totals
        is_large = (np.abs(residuals) >= np.maximum(min_residuals, MIN_EXCESS_CASES)) & (
            variances > 0
        )
        return np.asarray(is_candidate & is_large & (residuals**2 > self._min_z**2 * variances))

    def _find_strongest(
        self,
        model: NullModel,
        totals: FloatArray,
        is_candidate: BoolArray,
        selected: Sequence[SelectedSlice],
    ) -> SelectedSlice | None:
        residuals, variances = totals[:, is_candidate]
        pairs = np.argwhere(is_candidate).tolist()
        # Bernstein's bound ranks a few rare events lower than z does.
        strengths = np.round(residuals**2 / (variances + np.abs(residuals) / 3), 6)
        best, best_score = None, -math.inf
        for index in np.argsort(-strengths, kind="stable")[:MAX_CANDIDATES]:
            first, second = pairs[index]
            conditions = tuple(dict.fromkeys((first, second)))
            penalty = SECOND_CONDITION_PENALTY * (len(conditions) - 1)
            squared_z = float(residuals[index] ** 2 / variances[index])
            if squared_z - penalty <= best_score or _is_nested(conditions, selected):
                continue
            rows = self.grid.find_rows(first, second)
            p_value = model.compute_slice_p(rows)
            z = _convert_to_z(p_value)
            score = (z**2 if z < _MAX_EXACT_Z else squared_z) - penalty
            # The tolerance keeps the first of two slices that differ by rounding error only.
            if score <= best_score + 1e-6:
                continue
            if selected:
                p_value = max(p_value, self._null_model.compute_slice_p(rows))
            if (p_adjusted := self._adjust_p(p_value)) < SIGNIFICANCE_LEVEL:
                residual, variance = self._totals[:, first, second].tolist()
                expected_events = self._null_model.compute_expected_events(rows)
                plain_z = residual / math.sqrt(variance)
                best = SelectedSlice(conditions, rows, expected_events, plain_z, p_adjusted)
                best_score = score
        return best

    def _adjust_p(self, p_value: float) -> float:
        """Adjust by the simulated maximum, or by Bonferroni where the draws are too few."""
        bonferroni_p = min(p_value * self._test_count, 1)
        max_p = MAX_BONFERRONI_FACTOR * SIGNIFICANCE_LEVEL
        if not SIGNIFICANCE_LEVEL / 10 < bonferroni_p < max_p:
            return bonferroni_p
        draws = self._max_z_draws
        exceedance_count = int(np.count_nonzero(draws >= _convert_to_z(p_value)))
        simulated_p = (exceedance_count + 1) / (len(draws) + 1) * self.model_count
        return min(bonferroni_p, max(simulated_p, SIGNIFICANCE_LEVEL / 10))


def _convert_to_z(p_value: float) -> float:
    """Return the |z| that has the two-sided `p_value`, at most `_MAX_EXACT_Z`."""
    from scipy.special.cython_special import ndtri

    if p_value <= compute_two_sided_p(_MAX_EXACT_Z):
        return _MAX_EXACT_Z
    return -float(ndtri(p_value / 2))


def _is_nested(conditions: tuple[int, ...], selected: Sequence[SelectedSlice]) -> bool:
    return any(
        set(conditions) <= set(item.conditions) or set(item.conditions) <= set(conditions)
        for item in selected
    )
