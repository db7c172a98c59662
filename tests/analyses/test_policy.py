"""Budgets, capture, value caught, decision bands and the strategy table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reporter
from reporter.document.context import ReportContext
from reporter.document.threshold_summary import build_threshold_summary
from reporter.results import Results
from tests.support import (
    capture_error,
    compute_results,
    expit,
    extract_html_text,
    extract_page_one,
    find_findings,
    iter_leaves,
    make_features_frame,
)


@pytest.fixture(scope="module")
def payments():
    rng = np.random.default_rng(3)
    y = (rng.random(6000) < 0.015).astype(int)
    signal, size = rng.normal(size=(2, len(y))) + np.outer([2.5, 1.0], y)
    return pd.DataFrame(
        {
            "y": y,
            "day": np.repeat(["2026-01-01", "2026-01-02", "2026-01-03"], [1500, 2000, 2500]),
            "score": expit(2.5 * signal - 7.3),
            "weak": expit(size - 4.7),
            "amount": np.where(np.arange(len(y)) % 50 == 0, np.nan, np.exp(3 + size / 2)),
        }
    )


@pytest.fixture(scope="module")
def report(payments):
    return reporter.compare(
        payments,
        target="y",
        scores=["score", "weak"],
        threshold="max-flags=20",
        period="day",
        period_unit="day",
        exposure="amount",
        cutoffs={"score": 0.03},
        review_cutoffs={"score": 0.005},
        format="html",
    )


def test_budget_selects_the_most_events_and_counts_periods_over_it(payments, report):
    top = payments.nlargest(60, "score")
    point = report.results.model("score").recommended
    assert point.threshold == top.score[top.y == 1].min()
    flags = (payments.score >= point.threshold).groupby(payments.day).sum()
    usage = report.results.policy.get_usage("score", "recommended")
    assert usage.flags.value == pytest.approx(flags.mean())
    assert usage.periods_over_budget == (flags > 20).sum() > 0
    table = build_threshold_summary(ReportContext(report.results))
    assert table.rows[-1][table.header.index("Days over budget")].value == (flags > 20).sum()
    assert "Days over budget" in extract_page_one(report)
    assert report.results.recommendation.criterion == "rule"


def test_cutoff_over_the_budget_is_a_finding(payments, report):
    (finding,) = find_findings(report.results, "cutoff")
    assert finding.value == pytest.approx((payments.score >= 0.03).sum() / 3)
    assert "against your budget of 20 flags a day" in extract_page_one(report)


def test_budget_is_judged_without_outcomes(payments):
    keys = {"scores": "score", "cutoffs": 0.03, "threshold": "max-flag-rate=0.01"}
    results = compute_results(payments.assign(y=np.nan), positive=1, **keys)
    (finding,) = find_findings(results, "cutoff")
    assert finding.value == pytest.approx((payments.score >= 0.03).mean())


@pytest.mark.parametrize(("budget", "expected"), [(1, None), (2, 9), (5, 9), (6, 8)])
def test_ties_never_break_the_budget(budget, expected):
    frame = pd.DataFrame({"score": [9] * 2 + [8] * 4 + [1] * 14, "y": [1] * 6 + [0] * 14})
    point = compute_results(frame, scores="score", threshold=f"max-flags={budget}").models[0]
    assert (point.recommended and point.recommended.threshold) == expected


def test_count_is_scaled_to_the_tuning_rows():
    training = pd.DataFrame({"score": np.arange(400.0), "y": np.arange(400) >= 200})
    results = compute_results(
        training, test=training[3::4], scores="score", threshold="max-flags=10"
    )
    assert results.models[0].recommended.threshold == 360


@pytest.mark.parametrize(("shift", "is_over_budget"), [(0, False), (100, True)])
def test_recommended_threshold_over_the_budget_needs_action(shift, is_over_budget):
    training = pd.DataFrame({"score": np.arange(400.0), "y": np.arange(400) >= 200})
    test = training.assign(score=training.score + shift)
    report = reporter.compare(
        training, test=test, target="y", scores="score", threshold="max-flag-rate=0.1"
    )
    assert ("exceeds the budget" in " ".join(report.to_text().split())) == is_over_budget


def test_period_budget_includes_the_training_rows_of_a_random_hold_out():
    frame = make_features_frame(800).assign(month=np.resize(["2026-01", "2026-02"], 800))
    keys = {"models": "logistic", "period": "month", "split": "random"}
    policy = compute_results(frame, threshold="max-flags=40", **keys).policy
    assert policy.models[0].budget_usage[0].flag_rate.value == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize("rule", ["max-flags=0.5", "max-flags", "max-flag-rate=5", "max-flags=inf"])
def test_invalid_budget_is_rejected(payments, rule):
    assert "requires a" in capture_error(payments, scores="score", threshold=rule)


def test_top_capture_and_value_match_pandas(payments, report):
    policy, events = report.results.policy, payments[payments.y == 1]
    capture = policy.get_model("weak").captures[-1]
    top = payments.nlargest(60, "weak")
    assert capture.recall.value == pytest.approx(top.y.sum() / len(events))
    assert capture.precision.value == pytest.approx(top.y.mean())
    assert capture.lift.value == pytest.approx(top.y.mean() / payments.y.mean())
    capture, value = policy.get_capture("score", "cutoff"), events.amount[events.score >= 0.03]
    assert capture.captured_value == pytest.approx(value.sum())
    assert capture.value_recall.value == pytest.approx(value.sum() / events.amount.sum())
    assert policy.exposure.blank_count == 120


def test_counts_equal_expanded_rows_and_ties_are_split():
    counts = pd.DataFrame(
        {
            "score": [3, 3, 2, 2, 1, 1],
            "y": [1, 0] * 3,
            "amount": [7.0, 1, 5, 1, 2, 1],
            "n": [20, 20, 30, 170, 10, 9750],
        }
    )
    keys = {"scores": "score", "exposure": "amount", "cutoffs": 3, "review_cutoffs": 2}
    policy = compute_results(counts, count="n", **keys).policy
    expanded = compute_results(counts.loc[counts.index.repeat(counts.n)], **keys).policy
    expected = dict(iter_leaves(expanded.model_dump()))
    assert dict(iter_leaves(policy.model_dump())) == pytest.approx(expected)
    assert policy.models[0].captures[-1].true_positives == pytest.approx(20 + 30 * 60 / 200)


def test_bands_and_strategy_match_pandas(payments, report):
    policy = report.results.policy.get_model("score")
    groups = payments.groupby(np.digitize(payments.score, [0.005, 0.03]))
    assert [band.cases for band in policy.bands] == groups.size().tolist()
    assert [band.event_rate.value for band in policy.bands] == pytest.approx(groups.y.mean())
    assert [band.exposure for band in policy.bands] == pytest.approx(groups.amount.sum())
    assert len(policy.strategy) == 8
    for row in policy.strategy:
        accepted = payments.y[payments.score < row.threshold]
        assert len(accepted) == round(row.target_rate * len(payments))
        assert row.event_rate.value == pytest.approx(accepted.mean())


def test_reverse_score_has_the_same_bands(payments, report):
    keys = {"reverse_scores": "points", "cutoffs": -30, "review_cutoffs": -5}
    policy = compute_results(payments.assign(points=-1000 * payments.score), **keys).policy
    expected = report.results.policy.get_model("score").bands
    assert [band.events for band in policy.models[0].bands] == [band.events for band in expected]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scores": "score", "review_cutoffs": 0.1}, "requires a cut-off"),
        ({"scores": "score", "cutoffs": 0.1, "review_cutoffs": 0.1}, "must be below"),
        ({"reverse_scores": "score", "cutoffs": 0.2, "review_cutoffs": 0.1}, "must be above"),
        ({"scores": "score", "cutoffs": 0.2, "review_cutoffs": -1}, "is outside"),
        ({"scores": "score", "review_cutoffs": {"other": 0.1}}, "is not a model"),
    ],
)
def test_invalid_review_cutoff_is_rejected(payments, keys, message):
    assert message in capture_error(payments, **keys)


def test_page_one_names_a_model_that_catches_more_value(payments):
    is_large = (payments.y == 1) & (payments.weak >= payments.weak.nlargest(60).min())
    frame = payments.assign(amount=np.where(is_large, 1e4, 1))
    keys = {"scores": ["score", "weak"], "threshold": "max-flags=60", "exposure": "amount"}
    report = reporter.compare(frame, target="y", format="html", **keys)
    assert "within the budget, but weak catches more value" in extract_page_one(report)
    capture = report.results.policy.get_capture("weak", "recommended")
    assert (capture.value_recall.low, capture.value_recall.reason) == (None, "concentrated_value")


def test_one_exposure_cannot_be_derived_by_subtraction():
    frame = pd.DataFrame({"score": np.arange(100), "y": np.arange(100) % 2, "amount": 0.0})
    frame.loc[[71, 91, 93, 95, 97, 99], "amount"] = [987_654, 1, 1, 1, 1, 1]
    keys = {"scores": "score", "exposure": "amount", "cutoffs": 72, "review_cutoffs": 70}
    policy = compute_results(frame, **keys).policy.models[0]
    assert policy.captures[1].captured_value is None
    assert [band.exposure for band in policy.bands] == [None] * 3
    assert [band.events for band in policy.bands] == [None, None, 14]


def test_section_is_absent_by_default(scores_frame, report):
    assert compute_results(scores_frame, scores="good").policy is None
    assert "Strategy table" in extract_html_text(report.to_html())


def test_recorded_command_and_verification(payments, command):
    payments.to_csv("payments.csv", index=False)
    options = "--cutoff 0.03 --review-cutoff score=0.005 --threshold max-flags=50 --cap-on-bound"
    command(f"run payments.csv --target y --score score {options} --format html --out report")
    results = Results.read(Path("report"))
    assert "--review-cutoff score=0.005" in results.provenance.command
    assert results.policy.get_usage("score", "recommended").flags.high <= 50
    command("verify report --data payments.csv")


@pytest.fixture(scope="module")
def default_report(payments):
    return reporter.compare(payments, target="y", scores=["score", "weak"])


def test_rare_events_alone_add_only_the_top_capture_table(default_report):
    text = extract_html_text(default_report.to_html())
    assert "Capture in the riskiest cases" in text
    assert "Strategy table" not in text
    assert "Capture at each threshold" not in text


def test_top_decile_of_skewed_scores_has_a_close_lower_bound(default_report, payments):
    scores = np.sort(payments["score"])
    assert scores[5100] < default_report.results.models[0].bands[0].lowest <= scores[5400]
