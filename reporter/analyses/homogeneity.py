"""The homogeneity of each grade: each segment's event rate against the rest of the grade."""

from collections.abc import Iterator

import numpy as np

from reporter.arrays import BoolArray, Categories
from reporter.predictions import Predictions, Targets
from reporter.results.rating import MIN_HOMOGENEITY_SIZE, HomogeneityTest
from reporter.stats.rating import compute_excess_p, compute_excess_z_p
from reporter.stats.significance import Proportion, adjust_holm
from reporter.stats.variance import ContingencyTable


def evaluate_homogeneity(predictions: Predictions) -> list[HomogeneityTest]:
    """Test every segment in every grade that has enough cases, with Holm's correction."""
    assert predictions.grades is not None and predictions.ratings is not None
    if not predictions.segments:
        return []
    tests: list[HomogeneityTest] = []
    for grade, rows in predictions.grades.get_group_indices().items():
        # Pooled and blank grades are not expected to be homogeneous.
        if grade in predictions.ratings.grades.names:
            targets = predictions.targets[rows]
            for column, segments in predictions.segments.items():
                tests += _iter_segment_tests(grade, column, segments[rows], targets)
    p_values = adjust_holm([test.p for test in tests])
    return [
        test.model_copy(update={"p_adjusted": p_value})
        for test, p_value in zip(tests, p_values, strict=True)
    ]


def _iter_segment_tests(
    grade: str, column: str, segments: Categories, targets: Targets
) -> Iterator[HomogeneityTest]:
    segment_count = len(segments.names)
    table = ContingencyTable.tabulate_by_class(
        targets, 2, segments.codes.__getitem__, segment_count
    )
    for code in np.flatnonzero(table.totals.sum(axis=0)):
        is_member = np.arange(segment_count) == code
        effective_size = min(map(table.compute_effective_size, (is_member, ~is_member)))
        if effective_size < MIN_HOMOGENEITY_SIZE:
            continue
        inside, outside = (_estimate_counts(table, mask) for mask in (is_member, ~is_member))
        if inside.rate < outside.rate:
            higher, lower = outside, inside
        else:
            higher, lower = inside, outside
        z_test_p, p_value = compute_excess_z_p(higher, lower), compute_excess_p(higher, lower)
        if z_test_p is not None and p_value is not None:
            yield HomogeneityTest(
                grade=grade,
                column=column,
                segment=segments.names[code],
                event_rate=inside.rate,
                other_event_rate=outside.rate,
                effective_size=effective_size,
                z_test_p=2 * z_test_p,
                p=min(2 * p_value, 1),
                p_adjusted=1,
            )


def _estimate_counts(table: ContingencyTable, is_selected: BoolArray) -> Proportion:
    """Return the effective events and cases in the segments that `is_selected` marks."""
    rate = table.estimate_proportion(np.outer([0, 1], is_selected), is_selected, "empty_group")
    counts = Proportion.from_wilson_interval(rate)
    if table.is_clustered:
        return counts
    # Where a few events happen to have low weights, the variance overstates the sample size.
    size = min(counts.trial_count, table.compute_effective_size(is_selected))
    return Proportion(counts.rate * size, size)
