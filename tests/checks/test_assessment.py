"""The status of a measurement, from effect size, significance and Holm's correction."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from reporter.checks.assessment import Measurement, ScopeKey, assess_measurements, make_fixed_limit
from reporter.records import Estimate
from reporter.results.metadata import Limit
from reporter.stats.significance import Proportion


def assess_ratios(measurements, set_by_user=False):
    limit = Limit(amber=(0.8, 1.25), red=(0.67, 1.5), set_by_user=set_by_user)
    return assess_measurements("calibration", "model", measurements, limit)


@pytest.mark.parametrize(
    ("value", "p_value", "is_small", "set_by_user", "expected"),
    [
        (1.1, 1e-9, False, False, ("green", None)),
        (1.3, 0.04, False, False, ("amber", None)),
        (1.6, 0.04, False, False, ("amber", None)),
        (0.6, 0.009, False, False, ("red", None)),
        (1.6, 0.06, False, False, ("not_assessed", "inconclusive")),
        (1.6, 0.9, False, True, ("red", None)),
        (1.6, 0.9, True, True, ("not_assessed", "inconclusive")),
        (9.0, 1e-6, True, False, ("red", None)),
        (1.0, 0.9, True, False, ("not_assessed", "too_few_cases")),
    ],
)
def test_status_from_size_and_significance(value, p_value, is_small, set_by_user, expected):
    (check,) = assess_ratios(
        [Measurement(ScopeKey(), value, p_value, is_small=is_small)], set_by_user
    )
    assert (check.status, check.reason) == expected


@pytest.mark.parametrize(
    ("p_value", "expected"), [(0.005, "red"), (0.03, "amber"), (0.2, "not_assessed")]
)
def test_red_only_limit(p_value, expected):
    measurement = Measurement(ScopeKey(), 0.4, p_value)
    (check,) = assess_measurements("auc", "model", [measurement], make_fixed_limit("red", low=0.5))
    assert (check.status, check.limit) == (expected, 0.5)


def test_holm_correction_stays_within_family():
    grades = [
        Measurement(ScopeKey("grade", name), 2.0, p_value)
        for name, p_value in zip("ABC", (0.001, 0.004, 0.5), strict=True)
    ]
    checks = assess_ratios([Measurement(ScopeKey(), 2.0, 0.008), *grades])
    assert [check.p_adjusted for check in checks] == pytest.approx([0.008, 0.003, 0.008, 0.5])
    assert [check.status for check in checks] == ["red", "red", "amber", "not_assessed"]


def test_inconclusive_measure_precedes_green():
    (check,) = assess_ratios(
        [Measurement(ScopeKey(), 1.0, 0.9, "ratio"), Measurement(ScopeKey(), 0.5, 0.2, "slope")]
    )
    assert (check.measure, check.is_inconclusive) == ("slope", True)


@given(st.integers(1, 10**6), st.floats(0, 1))
def test_counts_from_wilson_interval(trial_count, rate):
    event_count = round(rate * trial_count)
    low, high = binomtest(event_count, trial_count).proportion_ci(method="wilson")
    proportion = Proportion.from_wilson_interval(
        Estimate(value=event_count / trial_count, low=low, high=high)
    )
    assert (proportion.event_count, proportion.trial_count) == pytest.approx(
        (event_count, trial_count)
    )


def test_two_sided_binomial_p():
    assert Proportion(12, 500).compute_binomial_test_p(0.01) == pytest.approx(
        2 * binom.sf(11, 500, 0.01)
    )
    assert Proportion(0, 500).compute_binomial_test_p(0.02) == pytest.approx(
        2 * binom.cdf(0, 500, 0.02)
    )
