"""The paired test when a cap falls on a step between groups of tied scores."""

import pytest

from benchmarks.validation.caps import Design, measure_rejection_rate


@pytest.mark.parametrize("rule_name", ["max-fpr", "min-recall", "min-precision"])
def test_equal_models_with_five_scores_rarely_differ(rule_name):
    # Without the variance from ties, the rates are 0.2 to 0.7.
    assert measure_rejection_rate(rule_name, Design(5), 40) <= 0.1


def test_equal_costs_at_a_break_even_step_rarely_differ():
    assert measure_rejection_rate("cost", Design(5), 100) <= 0.03


def test_better_continuous_score_is_detected():
    assert measure_rejection_rate("max-fpr", Design(None, separation_gain=0.3), 20) >= 0.8
