"""A baseline is the right one and intact, and what it assessed is not lost silently."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import reporter
from tests.support import (
    ROOT,
    add_outcomes,
    capture_error,
    compute_results,
    draw_scores_frame,
    extract_page_one,
    find_findings,
)

KEYS = {"target": "y", "scores": "score", "period": "month", "format": "html"}


def draw_month(number, seed=0):
    return add_outcomes(draw_scores_frame(2000, 100 * seed + number), seed=number).assign(
        month=f"2025-{number:02}"
    )


def save_report(frame, **keys):
    report = reporter.compare(frame, **KEYS | keys)
    report.save()
    return report.results


def get_baseline_name(results):
    return next((file.name for file in results.provenance.inputs if file.role == "baseline"), None)


def test_only_reports_of_same_series_are_candidates():
    names = [
        get_baseline_name(
            save_report(draw_month(number, seed), out=f"all/{series}-{{period}}", baseline="all")
        )
        for series, seed, number in (("cards", 1, 1), ("loans", 2, 2), ("cards", 1, 3))
    ]
    assert names == [None, None, "cards-2025-01"]


def test_mixed_directory_without_pattern_is_rejected():
    for title in ("Cards", "Loans"):
        save_report(draw_month(1), out=f"all/{title}", title=title)
    assert "which reports" in capture_error(draw_month(2), baseline="all", out="all/new", **KEYS)


def test_baseline_that_fails_its_checksums_is_rejected():
    save_report(draw_month(1), out="first")
    Path("first/report.html").write_text("edited")
    assert "report.html is changed" in capture_error(draw_month(2), baseline="first", **KEYS)
    assert compute_results(draw_month(2), baseline="first/results.json", **KEYS).monitoring.baseline
    with Path("first/results.json").open("a") as file:
        file.write(" ")
    assert "results.json is changed" in capture_error(
        draw_month(2), baseline="first/results.json", **KEYS
    )


def test_change_of_kind_requires_rebase():
    save_report(draw_month(1), out="first")
    percent = draw_month(2).eval("score = 100 * score")
    assert "kind probability in the baseline" in capture_error(percent, baseline="first", **KEYS)
    assert compute_results(percent, baseline="first", rebase=True, **KEYS).models[0].kind == "rank"


def test_only_changed_periods_are_restated():
    first, second = draw_month(1), draw_month(2)
    save_report(pd.concat([first, second]), out="first")
    second.loc[:9, "y"] = 1
    periods = (
        compute_results(pd.concat([first, second, draw_month(3)]), baseline="first", **KEYS)
        .models[0]
        .periods
    )
    assert [period.restated for period in periods] == [False, True, False]


def test_page_one_states_assumption_without_periods():
    save_report(draw_month(1), out="first", period=None, date="2025-02-01")
    report = reporter.compare(draw_month(2), **KEYS | {"period": None, "baseline": "first"})
    assert "share no rows" in extract_page_one(report)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"segments": [], "fairness": False}, "segments"),
        ({"drifts": []}, "input_drift"),
        ({"fairness": False}, "fairness"),
        ({"scores": "renamed"}, None),
    ],
)
def test_dropped_check_is_lost(keys, expected):
    full = KEYS | {"segments": "channel", "drifts": "logit", "fairness": True}
    save_report(pd.concat([draw_month(1), draw_month(2)]), out="first", **full)
    frame = draw_month(3).eval("renamed = score")
    assert not find_findings(compute_results(frame, baseline="first", **full), "lost_check")
    lost = find_findings(compute_results(frame, baseline="first", **full | keys), "lost_check")
    assert expected in [check.measure for check in lost]


def test_lost_check_persists_while_its_cause_does():
    keys = {"out": "all/{period}", "baseline": "all"}
    save_report(pd.concat([draw_month(1), draw_month(2)]), **keys)
    for number in (3, 4):
        frame = draw_month(number)
        results = save_report(frame.assign(y=(frame.score.rank() > 1990).astype(int)), **keys)
        assert "gini_drop" in [check.measure for check in find_findings(results, "lost_check")]


def test_schema_1_results_serve_as_baseline():
    shutil.copy(ROOT / "tests/stored/results-1.json", "stored.json")
    stored = reporter.Report.load("stored.json").results
    results = reporter.compare(
        ROOT / "examples/loan_book.toml", baseline="stored.json", format="html"
    ).results
    for name in stored.ranking:
        frozen, used = (r.model(name).stability.reference.distribution for r in (stored, results))
        assert used == frozen


def test_segment_column_that_goes_blank_is_lost():
    save_report(draw_month(1), out="first", segments="channel")
    results = compute_results(
        draw_month(2).assign(channel=None), baseline="first", segments="channel", **KEYS
    )
    assert [(c.column, c.reason) for c in find_findings(results, "lost_check")] == [
        ("channel", "single_group")
    ]
