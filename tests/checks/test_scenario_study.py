"""A small, seeded run of `benchmarks.scenarios`."""

import numpy as np
import pytest

from benchmarks import scenarios
from benchmarks.synthetic import Defect, draw_monitoring_frame
from tests.support import find_findings


def test_false_positive_rates():
    red_rate, finding_rate = scenarios.measure_status_rates(scenarios.Failure(Defect(), 300), 60)
    assert red_rate < scenarios.MAX_RED_RATE
    assert finding_rate < scenarios.MAX_FINDING_RATE


def test_small_month_after_a_large_baseline_is_usually_green():
    stable = scenarios.Failure(Defect(), 300, has_baseline=True)
    assert scenarios.measure_status_rates(stable, 8)[1] <= 2 / 8


def test_homogeneity_finding_is_lost_in_a_small_month(tmp_path):
    frame = draw_monitoring_frame(np.random.default_rng(0), 300, Defect())
    earlier = frame.query("period < 12").copy()
    column = scenarios.MONITORING_CONFIG["segments"][0]
    earlier.loc[(earlier[column] == earlier[column].mode()[0]) & (earlier.index % 3 == 0), "y"] = 1
    baseline = scenarios.evaluate_frame(earlier, **scenarios.MONITORING_CONFIG)
    assert find_findings(baseline, "grade_homogeneity")
    (path := tmp_path / "results.json").write_bytes(baseline.to_json())
    results = scenarios.evaluate_frame(
        frame.query("period == 12"), baseline=path, **scenarios.MONITORING_CONFIG
    )
    assert [x.measure for x in find_findings(results, "lost_check")] == ["grade_homogeneity"]


@pytest.mark.parametrize("name", scenarios.FAILURES)
def test_injected_failure_is_detected(name):
    assert scenarios.measure_status_rates(scenarios.FAILURES[name], 3)[1] == 1


@pytest.mark.parametrize("name", scenarios.RIVALRIES)
def test_worse_model_is_not_recommended(name):
    worse_rate, better_rate = scenarios.measure_advice_rates(scenarios.RIVALRIES[name], 30_000, 4)
    assert worse_rate == 0 < better_rate
