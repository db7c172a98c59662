"""The check that each grade has one event rate, whatever the segment."""

from collections import defaultdict

from reporter.results import Results
from reporter.results.checks import Check
from reporter.results.rating import HomogeneityTest
from reporter.stats.undefined import REASON_NO_OUTCOMES

_CODE = "grade_homogeneity"


def check_grade_homogeneity(results: Results) -> list[Check]:
    """Return a check for each segment, on the grade in which it differs most from the rest."""
    if results.rating is None or not results.models[0].segments:
        return []
    tests_by_segment: dict[tuple[str, str], list[HomogeneityTest]] = defaultdict(list)
    for test in results.rating.homogeneity:
        tests_by_segment[test.column, test.segment].append(test)
    if not tests_by_segment:
        reason = REASON_NO_OUTCOMES if results.is_drift_report else "small_grade_segments"
        return [Check(code=_CODE, status="not_assessed", reason=reason)]
    worst_tests = [
        min(tests, key=lambda test: test.precedence) for tests in tests_by_segment.values()
    ]
    return [
        Check(
            code=_CODE,
            status=test.status,
            reason=test.reason,
            scope="segment",
            subject=test.segment,
            column=test.column,
            label=test.grade,
            value=test.event_rate,
            limit=test.other_event_rate,
            p_adjusted=test.p_adjusted,
        )
        for test in worst_tests
    ]
