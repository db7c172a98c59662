"""Runs without a mature outcome, and the series that start with them."""

import email.policy
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import reporter
from reporter.output.portfolio import PortfolioEntry
from tests.support import (
    ROOT,
    add_outcomes,
    capture_error,
    compute_results,
    draw_scores_frame,
    expit,
    extract_page_one,
    find_findings,
    make_features_frame,
)

EXAMPLE_DIRECTORY = ROOT / "examples/late_outcomes"
HEADLINE = "Performance was not assessed, because no outcome is mature."
AUC_LIMIT = {"auc": {"red": 0.6}}


@pytest.fixture
def frame():
    return add_outcomes(draw_scores_frame(4000, seed=3, period_count=4))


def test_drift_report_makes_no_performance_claim(frame):
    frame = frame.assign(y=None, rival=frame.logit)
    report = reporter.compare(
        frame,
        target="y",
        scores=["score", "rival"],
        cutoffs={"score": 0.2, "rival": -1},
        champion="score",
        period="month",
        segments="channel",
        fairness=True,
        drifts="logit",
    )
    results, directory = report.results, report.save("report", format=["html", "xlsx"])
    assert (results.status, results.recommendation, results.findings) == ("not_assessed", None, [])
    flag_rates = (frame.score >= 0.2).groupby(frame.month).mean()
    assert [p.flag_rate.value for p in results.models[0].periods] == pytest.approx(list(flag_rates))
    passed_codes = {check.code for check in results.checks if check.status == "green"}
    assert {"psi", "fairness", "input_drift"} <= passed_codes
    entry = PortfolioEntry.from_results(results, directory, directory.parent)
    assert (entry.status, entry.recommendation) == ("not_assessed", HEADLINE)
    for text in (extract_page_one(report), report.to_text()):
        assert HEADLINE in text
        assert "Green" not in text
        assert "AUC" not in text


def test_mail_states_that_performance_was_not_assessed(frame, command):
    frame = frame.assign(y=None, sample=np.resize(["dev", "oot"], len(frame)))
    reporter.compare(frame, target="y", scores="score", sample="sample").save("report")
    command("send report --to a@example.com --from b@example.com --eml out.eml")
    message = email.message_from_bytes(Path("out.eml").read_bytes(), policy=email.policy.default)
    assert message["Subject"].startswith("[NOT ASSESSED]")
    assert "no outcome is mature" in message["Subject"]
    assert ">oot</td>" in message.get_body(["html"]).get_content()


def test_drift_report_finds_score_shift(frame):
    frame["score"] = expit(frame.logit + (frame.month == "2025-04"))
    results = compute_results(frame.assign(y=None), scores="score", period="month")
    assert [(c.code, c.status, c.subject) for c in results.findings] == [("psi", "red", "2025-04")]


@pytest.mark.parametrize("outcome_lag", [2, 4])
def test_immature_outcomes_change_no_result(frame, outcome_lag):
    keys = {"scores": "score", "period": "month", "segments": "channel", "outcome_lag": outcome_lag}
    is_mature = frame.month <= f"2025-0{4 - outcome_lag}"
    known, blank = (
        compute_results(rows, **keys).model_dump(
            exclude={"provenance": True, "data": {"sha256", "has_known_classes"}}
        )
        for rows in (frame, frame.assign(y=frame.y.where(is_mature)))
    )
    assert known == blank


@pytest.mark.parametrize(("outcome_lag", "is_lost"), [(None, True), (2, True), (4, False)])
def test_auc_limit_is_lost_unless_outcomes_are_declared_immature(frame, outcome_lag, is_lost):
    results = compute_results(
        frame.assign(y=None),
        scores="score",
        period="month",
        outcome_lag=outcome_lag,
        limits=AUC_LIMIT,
    )
    assert [c.measure for c in find_findings(results, "lost_check")] == ["auc"] * is_lost
    assert results.fails("red") == is_lost


def test_training_requires_outcomes_in_reference_sample_only():
    frame = make_features_frame().assign(sample=np.resize(["dev", "oot"], 300))
    assert "cannot be trained" in capture_error(frame.assign(y=None), models="logistic")
    frame["y"] = frame.y.where(frame["sample"] == "dev")
    report = reporter.compare(frame, target="y", models="logistic", sample="sample")
    assert "no outcome in sample oot is mature" in extract_page_one(report)
    reference, evaluation = report.results.models[0].samples
    assert reference.auc.value > 0.8
    assert evaluation.auc.value is None
    assert 0 < evaluation.flag_rate.value < 1


@pytest.mark.parametrize("model", [{"scores": "score"}, {"scores": "flag"}, {"predicted": "label"}])
def test_drift_report_is_baseline_before_classes_are_known(frame, model):
    frame["flag"] = (frame.score > 0.1).astype(int)
    frame["label"], frame["y"] = (np.where(frame[name], "bad", "good") for name in ("flag", "y"))
    keys = {"target": "y", "positive": "bad", "period": "month", "outcome_lag": 2, **model}
    first = reporter.compare(frame[frame.month <= "2025-02"].assign(y=None), **keys)
    results = compute_results(frame, baseline=first.save("first", format="html"), **keys)
    (model_results,) = results.models
    assert results.status == "green"
    assert not any(period.restated for period in model_results.periods)
    expected = compute_results(frame, **keys).models[0].stability
    assert model_results.stability.reference.auc == expected.reference.auc
    assert model_results.stability.reference.threshold == expected.reference.threshold
    assert model_results.stability.latest.psi == expected.latest.psi


def test_reference_auc_comes_from_first_run_with_outcomes(frame):
    directory, keys = None, {"target": "y", "scores": "score"}
    for month, rows in frame.groupby("month"):
        outcomes = {"2025-01": None, "2025-04": rows.y.to_numpy()[::-1]}.get(month, rows.y)
        report = reporter.compare(
            rows.assign(y=outcomes), baseline=directory, date=f"{month}-28", **keys
        )
        directory = report.save(month, format="html")
        assert bool(find_findings(report.results, "gini_drop")) == (month == "2025-04")
    assert report.results.models[0].stability.since_reference.since == "2025-02-28"


def test_example_runs_twelve_months_without_finding_and_detects_failure(tmp_path):
    directory = shutil.copytree(EXAMPLE_DIRECTORY, tmp_path / "examples/late_outcomes")
    build_database = runpy.run_path(str(directory / "make_database.py"))["build_database"]

    def run_month(month_count, **options):
        build_database(directory / "scores.db", month_count, **options)
        return reporter.compare(directory / "report.toml", format="html")

    for month_count in range(1, 13):
        report = run_month(month_count)
        assert report.save().name == f"2026-{month_count:02}"
        results = report.results
        assert results.findings == []
        assert results.status == ("not_assessed" if month_count <= 3 else "green")
        assert results.is_drift_report == (month_count <= 3)
        assert not any(period.restated for period in results.models[0].periods)
    assert results.models[0].stability.since_reference.since == "2026-01"

    results = run_month(13, failure_month=10).results
    assert {(c.status, c.subject) for c in find_findings(results, "gini_drop", "period")} == {
        ("red", "2026-10")
    }
