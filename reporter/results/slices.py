"""Records of the search for weak slices."""

from reporter.records import Estimate, Record
from reporter.results.base import WeightedCount
from reporter.results.checks import find_crossed_bound
from reporter.results.metadata import Limit

SLICE_FINDING_LEVEL = 0.005
"""The adjusted p-value under which a slice past the calibration limit is a finding."""
MEASURE_REPEATED_SEGMENT = "segment_observed_over_expected"
"""The measure of a slice that a segment's calibration check already reports on page 1."""


class SliceCondition(Record):
    """One category or one bin of a column."""

    column: str
    value: str
    """The category, or the label of the bin, such as "25 to < 40"."""

    @property
    def text(self) -> str:
        """The condition, such as "region = North" or "age < 25"."""
        has_operator = self.value.startswith(("< ", "≥ ", "= ")) or " to < " in self.value
        return f"{self.column} {'' if has_operator else '= '}{self.value}"


class WeakSlice(Record):
    """Cases whose events differ significantly from those of all cases with the same scores."""

    conditions: list[SliceCondition]
    cases: WeightedCount
    individuals: int
    """The number of clusters, or of unweighted cases if there are no clusters."""
    observed_events: WeightedCount
    expected_events: float
    """After recalibration on all evaluated rows."""
    observed_over_expected: Estimate
    """Its interval does not allow for the selection of the slice."""
    z: float
    """Observed minus expected over its binomial standard error, without any correction."""
    p_adjusted: float
    """Adjusted for all slices of all models."""

    @property
    def name(self) -> str:
        """The conditions, such as "region = North and age < 25"."""
        return " and ".join(condition.text for condition in self.conditions)

    def measure_error(self, limit: Limit) -> tuple[float, float | None, bool]:
        """Return the ratio to judge, the bound it crosses, and whether it is of the non-events."""

        def find_bound(ratio: float) -> float | None:
            bound = find_crossed_bound(ratio, limit.amber)
            return find_crossed_bound(ratio, limit.red) if bound is None else bound

        ratio = self.observed_events / self.expected_events
        # Where events are the majority, their ratio is near 1 even if the odds are far off.
        uses_non_events = find_bound(ratio) is None and 2 * self.expected_events > self.cases
        if uses_non_events:
            ratio = (self.cases - self.observed_events) / (self.cases - self.expected_events)
        return ratio, find_bound(ratio), uses_non_events


class WithheldSlice(Record):
    """What the check needs of a weak slice that has too few individuals to disclose."""

    crossed_bound: float | None
    has_event_shortfall: bool
    p_adjusted: float


class SliceSearch(Record):
    """The extent of the search for weak slices."""

    columns: list[str]
    skipped_column_count: int = 0
    """The columns beyond the maximum, which were not searched."""
    slice_count: int
    min_cases: int
    withheld_slices: list[WithheldSlice] = []
