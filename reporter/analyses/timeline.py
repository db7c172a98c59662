"""The periods of a run, and the choice of its reference period and its latest period."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cached_property

from reporter.analyses.groups import GroupEvaluator
from reporter.arrays import MISSING_CODE, IntArray, RowIndexer
from reporter.predictions import Predictions


def format_period_range(first: str, last: str) -> str:
    """Return the name of the range of periods from `first` to `last`."""
    return first if first == last else f"{first} to {last}"


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows that are monitored over time, indexed by period."""

    predictions: Predictions
    run_name: str
    """The name of the only period if the data has no period column."""
    resets_reference: bool
    """Whether the whole run becomes the reference, in place of the baseline's."""
    sparse_periods: Container[str]
    reference_sample: Predictions | None = None
    """If set, it is the reference, in place of the first period or the whole run."""

    @cached_property
    def rows_by_period(self) -> dict[str, IntArray]:
        """The row indices of each period, in time order; empty without a period column."""
        periods = self.predictions.periods
        return {} if periods is None else periods.get_group_indices()

    @cached_property
    def overall_group(self) -> GroupEvaluator:
        """All rows as one group."""
        return GroupEvaluator(self.run_name, self.predictions.drop_group_columns())

    def select_period(self, name: str) -> GroupEvaluator:
        """Return the rows of period `name` as a group, without the grouping columns."""
        return GroupEvaluator(name, self.overall_group.scored[self.rows_by_period[name]])

    @property
    def eligible_periods(self) -> list[str]:
        """The periods that can be the reference or the latest: sparse ones only if all are."""
        names = list(self.rows_by_period)
        return [name for name in names if name not in self.sparse_periods] or names

    @property
    def latest_rows(self) -> RowIndexer:
        """The rows of the last eligible period; all rows without a period column."""
        if not self.rows_by_period:
            return slice(None)
        return self.rows_by_period[self.eligible_periods[-1]]

    @property
    def reference_period(self) -> str | None:
        """The first eligible period, or None if the reference is a sample or the whole run."""
        if self.reference_sample is not None:
            return None
        return None if self.resets_reference else next(iter(self.eligible_periods), None)

    @cached_property
    def reference(self) -> Predictions:
        """The rows of the reference sample or the reference period, or else all rows."""
        if self.reference_sample is not None:
            return self.reference_sample
        period = self.reference_period
        return self.predictions if period is None else self.predictions[self.rows_by_period[period]]

    @property
    def has_rows_after_reference(self) -> bool:
        """Whether `latest_rows` can be compared with `reference`."""
        return self.reference_sample is not None or len(self.eligible_periods) > 1

    @property
    def reference_name(self) -> str:
        """The name of the reference sample or period, or of the range that the run covers."""
        if self.reference_sample is not None and self.reference_sample.samples is not None:
            return self.reference_sample.samples.reference
        names = self.eligible_periods or [self.run_name]
        return self.reference_period or format_period_range(names[0], names[-1])

    @property
    def undated_row_count(self) -> int:
        """The number of rows with a missing value in the period column."""
        periods = self.predictions.periods
        return 0 if periods is None else int((periods.codes == MISSING_CODE).sum())
