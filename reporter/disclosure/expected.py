"""Suppression of expected values that sum the scores of too few cases."""

from typing import TypeVar

from reporter.records import Estimate
from reporter.results.expected import THRESHOLD_FIELDS
from reporter.results.monitoring import PeriodMetrics

PeriodMetricsT = TypeVar("PeriodMetricsT", bound=PeriodMetrics)


def suppress_expected_performance(period: PeriodMetricsT, min_size: int) -> PeriodMetricsT:
    """Return `period` without the expected values of a group of under `min_size` cases."""
    expected = period.expected
    if expected is None or period.cases is None:
        return period
    suppressed = Estimate.make_undefined("small_group")
    if period.cases < min_size:
        return period.model_copy(update={"expected_auc": suppressed, "expected": None})
    flagged_cases = expected.flagged_cases or 0
    if not 0 < min(flagged_cases, period.cases - flagged_cases) < min_size:
        return period
    # Both sides go, because the event rate and one side would give the other.
    expected = expected.model_copy(update=dict.fromkeys(THRESHOLD_FIELDS, suppressed))
    return period.model_copy(update={"expected": expected})
