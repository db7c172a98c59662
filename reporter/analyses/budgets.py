"""Alert budgets: the conversion of a count to a flag rate, and the usage at a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reporter.arrays import MISSING_CODE, BoolArray, FloatArray, IntArray, make_row_indexer
from reporter.predictions import Predictions, Role
from reporter.records import Estimate
from reporter.results.monitoring import PeriodCounts
from reporter.rules import Rule
from reporter.stats.intervals import transform_estimate
from reporter.stats.variance import ContingencyTable


@dataclass(frozen=True)
class PolicyOptions:
    """The settings that the analysis of the operating policy reads."""

    rule: Rule
    exposure_column: str | None


def resolve_budget(rule: Rule, predictions: Predictions, periods: Sequence[PeriodCounts]) -> Rule:
    """Return `rule` with the volume that its count applies to, if it is "max-flags"."""
    if rule.name != "max-flags":
        return rule
    rows = predictions.is_held_out
    if predictions.periods is not None and predictions.has_evaluation_rows:
        rows = predictions.roles == int(Role.EVALUATION)
    return replace(rule, budget_volume=BudgetPeriods.from_rows(predictions, rows, periods).volume)


@dataclass(frozen=True, eq=False)
class BudgetPeriods:
    """The periods that a budget applies to. Without periods, the selected rows are one period."""

    predictions: Predictions
    period_indices: IntArray
    """For each row; one past the last period for a row that is in none of them."""
    volumes: FloatArray
    """The weight of each period. It includes training rows, which are part of the workload."""
    is_typical: BoolArray
    """False for a thin period, such as an incomplete day, which would lower the mean volume."""
    has_periods: bool

    @classmethod
    def from_rows(
        cls, predictions: Predictions, is_selected: BoolArray, periods: Sequence[PeriodCounts]
    ) -> Self:
        """Collect the periods that contain a row of the mask `is_selected`."""
        column = predictions.periods
        codes = np.array([], np.intp)
        if column is not None:
            codes = np.unique(column.codes[is_selected & (column.codes != MISSING_CODE)])
        if column is None or not len(codes):
            indices, is_typical = (~is_selected).astype(np.intp), np.array([True])
        else:
            # `MISSING_CODE` indexes the extra last element.
            indices_by_code = np.full(len(column.names) + 1, len(codes), np.intp)
            indices_by_code[codes] = np.arange(len(codes))
            indices = indices_by_code[column.codes]
            thin_names = {period.name for period in periods if period.is_thin}
            is_typical = np.array([column.names[code] not in thin_names for code in codes])
            is_typical |= not is_typical.any()
        volumes = np.bincount(indices, predictions.targets.weights, len(is_typical) + 1)[:-1]
        return cls(predictions, indices, volumes.astype(np.float64), is_typical, len(codes) > 0)

    @property
    def volume(self) -> float:
        """The mean weight of a typical period."""
        return float(self.volumes[self.is_typical].mean())

    def measure_flags(self, is_flagged: BoolArray, rule: Rule) -> tuple[Estimate, Estimate, int]:
        """Return the flag rate, the flags in a typical period, and the periods over the budget.

        `is_flagged` has an element for every row. The flags of a period are extrapolated to its
        rows without a usable score.
        """
        targets, roles = self.predictions.targets, self.predictions.roles
        is_scored = (roles != int(Role.TRAINING_ONLY)) & (roles != int(Role.PURGED))
        cells = np.where(is_scored, self.period_indices, len(self.volumes)) * 2 + is_flagged
        totals = np.bincount(cells, targets.weights, 2 * len(self.volumes) + 2).reshape(-1, 2)[:-1]
        rates = totals[:, 1] / np.maximum(totals.sum(axis=1), np.finfo(np.float64).tiny)
        usage = rates * self.volumes if rule.name == "max-flags" else rates
        excess_count = int(np.count_nonzero(usage > (rule.cap or 0) * (1 + 1e-9)))

        is_included = self.predictions.is_held_out
        if rule.name == "max-flags":
            is_included = is_scored & np.append(self.is_typical, False)[self.period_indices]
        rows = make_row_indexer(is_included)
        flags = is_flagged[rows].view(np.int8)
        table = ContingencyTable.from_targets(targets[rows], lambda chunk: flags[chunk], 2)
        flag_rate = table.estimate_proportion([0, 1], [1, 1], "no_cases")
        flag_count = transform_estimate(flag_rate, lambda rate: rate * self.volume)
        return flag_rate, flag_count, excess_count if self.has_periods else 0
