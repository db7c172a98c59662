"""Detection of leakage in score columns and in features."""

import json

import numpy as np
import pandas as pd
import pytest

import reporter
from reporter.commands.recompute import recompute_report
from tests.support import (
    add_outcomes,
    compute_results,
    draw_scores_frame,
    extract_page_one,
    find_findings,
)


@pytest.fixture
def frame():
    return add_outcomes(draw_scores_frame(6000, seed=71))


def add_binormal_scores(frame, **separations):
    """Add one score for each keyword; its AUC is Phi(separation / sqrt(2))."""
    rng = np.random.default_rng(72)
    return frame.assign(
        **{
            name: separation * frame.y + rng.normal(size=len(frame))
            for name, separation in separations.items()
        }
    )


@pytest.mark.parametrize("champion", [None, "score"])
@pytest.mark.parametrize("second_separation", [2.2, 3.4])
def test_two_leaking_scores(frame, champion, second_separation):
    frame = add_binormal_scores(frame, first=3.6, second=second_separation)
    results = compute_results(frame, scores=["score", "first", "second"], champion=champion)
    assert "first" in {check.model for check in find_findings(results, "leakage")}
    assert results.recommendation.model != "first"


def test_strong_scores_with_random_baseline_pass(frame):
    frame = add_binormal_scores(frame, first=3.6, second=3.2, baseline=0)
    assert not find_findings(
        compute_results(frame, scores=["first", "second", "baseline"]), "leakage"
    )


@pytest.mark.parametrize("encoding", ["filled", "blank", "nonzero", "category"])
def test_post_event_feature_is_leakage(frame, encoding):
    rng = np.random.default_rng(73)
    is_recorded = (frame.y == 1) & (rng.random(len(frame)) < 0.6)
    amounts = rng.normal(size=len(frame))
    recovery = {
        "filled": np.where(is_recorded, amounts, np.nan),
        "blank": np.where(is_recorded, np.nan, amounts),
        "nonzero": np.where(is_recorded, amounts, 0),
        "category": np.where(is_recorded, "written off", frame.channel),
    }[encoding]
    data = frame[["logit", "y"]].assign(recovery=recovery)
    report = reporter.compare(data, target="y", models="logistic", format="html")
    (check,) = find_findings(report.results, "leakage")
    assert (check.subject, check.value) == ("recovery", pytest.approx(0.6, abs=0.06))
    assert "recovery alone identifies" in extract_page_one(report)


def make_half_recorded_frame(positive_count):
    """Return 1,000 rows in which `recovery` is filled for every second positive."""
    rng = np.random.default_rng(75)
    outcomes = (np.arange(1000) < positive_count).astype(int)
    is_recorded = (outcomes == 1) & (np.arange(1000) % 2 == 0)
    recovery = np.where(is_recorded, rng.normal(size=1000), np.nan)
    return pd.DataFrame({"x": rng.normal(outcomes), "recovery": recovery, "y": outcomes})


@pytest.mark.parametrize(("positive_count", "expected"), [(500, [0.5]), (530, [0.5]), (800, [])])
def test_post_event_feature_in_balanced_sample(positive_count, expected):
    results = compute_results(make_half_recorded_frame(positive_count), models="logistic")
    values = [check.value for check in find_findings(results, "leakage")]
    assert values == pytest.approx(expected, abs=0.06)


def test_report_that_screened_one_balanced_class_verifies(tmp_path):
    make_half_recorded_frame(500).to_csv(data_path := tmp_path / "data.csv", index=False)
    report = reporter.compare(data_path, target="y", models="logistic", format="html")
    results_path = report.save(tmp_path / "report") / "results.json"
    stored = json.loads(results_path.read_text(encoding="utf-8"))
    stored["features"]["columns"][1]["revealed_rate"] = 0.0
    stored["checks"] = [check for check in stored["checks"] if check["code"] != "leakage"]
    for revision, has_mismatch in [(1, True), (0, False)]:
        stored["setup"]["method_revision"] = revision
        results_path.write_text(json.dumps(stored), encoding="utf-8")
        assert bool(recompute_report(results_path.parent, [data_path], False)[0]) == has_mismatch


def test_informative_missingness_is_not_leakage(frame):
    is_missing = np.random.default_rng(74).random(len(frame)) < np.where(frame.y, 0.6, 0.05)
    data = frame[["logit", "y"]].assign(income=frame.score.mask(is_missing))
    assert not find_findings(compute_results(data, models="logistic"), "leakage")
