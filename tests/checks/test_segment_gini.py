"""The Gini of each segment is checked against its own in the reference."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import reporter
from reporter.commands.recompute import recompute_report
from reporter.document.check_details import describe_gini_drop
from reporter.document.context import ReportContext
from tests.support import add_outcomes, compute_results, draw_scores_frame, find_findings

OPTIONS = {"scores": "logit", "segments": "channel"}


@pytest.fixture(scope="module")
def frame():
    """Three months; in the last, the score of the agents has lost most of its signal."""
    frame = add_outcomes(draw_scores_frame(18_000, seed=1, mean_logit=-1.5, period_count=3))
    noise = np.random.default_rng(2).normal(-1.5, 1.2, len(frame))
    is_broken = (frame.channel == "agent") & (frame.month == "2025-03")
    return frame.assign(
        logit=frame.logit.mask(is_broken, 0.3 * frame.logit + 0.95 * noise + 0.375),
        part=np.where(frame.month == "2025-03", "oot", "dev"),
    )


def compute_gini(rows):
    return 2 * roc_auc_score(rows.y, rows.logit) - 1


def list_segment_checks(results):
    return [x for x in results.checks if (x.code, x.scope) == ("gini_drop", "segment")]


@pytest.mark.parametrize("source", ["period", "sample", "test", "baseline", "pending"])
def test_collapsed_segment_is_red(frame, source, tmp_path):
    reference, latest = frame[frame.part == "dev"], frame[frame.part == "oot"]
    if source in ("period", "baseline", "pending"):
        reference = frame[frame.month == "2025-01"]
    if source == "baseline":
        baseline = tmp_path / "results.json"
        baseline.write_bytes(compute_results(reference, **OPTIONS).to_json())
        results = compute_results(latest, baseline=baseline, **OPTIONS)
    elif source == "test":
        results = compute_results(reference, test=latest, **OPTIONS)
    elif source == "pending":
        rows = frame.replace({"month": {"2025-02": "2025-04"}})
        results = compute_results(rows, period="month", outcome_lag=1, **OPTIONS)
    else:
        results = compute_results(
            frame, **{source: "part" if source == "sample" else "month"}, **OPTIONS
        )
    (check,) = find_findings(results, "gini_drop", "segment")
    before, after = (compute_gini(rows[rows.channel == "agent"]) for rows in (reference, latest))
    assert (check.subject, check.status) == ("agent", "red")
    assert check.value == pytest.approx(1 - after / before)


def test_baseline_without_segment_references_supplies_them(frame, tmp_path):
    options = OPTIONS | {"period": "month"}
    reference, latest = frame[frame.month == "2025-01"], frame[frame.month == "2025-03"]
    stored = json.loads(compute_results(reference, **options).to_json())
    for segment in stored["models"][0]["segments"]:
        del segment["reference_ranking"], segment["latest_ranking"]
    (baseline := tmp_path / "results.json").write_text(json.dumps(stored))
    results = compute_results(latest, baseline=baseline, **options)
    (check,) = find_findings(results, "gini_drop", "segment")
    before, after = (compute_gini(rows[rows.channel == "agent"]) for rows in (reference, latest))
    clause = describe_gini_drop(check, ReportContext(results))
    assert f"channel = agent in 2025-03, from {before:.3f} to {after:.3f} (limit" in clause


def test_rebase_does_not_compare_a_period_with_its_own_rows(frame, tmp_path):
    options = OPTIONS | {"period": "month"}
    (baseline := tmp_path / "results.json").write_bytes(
        compute_results(frame[frame.month == "2025-01"], **options).to_json()
    )
    rows = frame[frame.month > "2025-01"]
    results = compute_results(rows, baseline=baseline, rebase=True, **options)
    assert [x.latest_ranking for x in results.models[0].segments] == [None] * 3


def test_user_limit_needs_significance(frame):
    stable = frame[frame.month < "2025-03"]
    results = compute_results(
        stable, period="month", limits={"gini_drop": {"red": 1e-3}}, **OPTIONS
    )
    checks = [check for check in list_segment_checks(results) if check.value > 1e-3]
    assert {(x.status, x.reason) for x in checks} == {("not_assessed", "imprecise_gini")}


def test_small_segment_is_not_assessed(frame):
    rows = frame[(frame.channel != "agent") | (frame.index % 40 == 0)]
    checks = list_segment_checks(compute_results(rows, period="month", **OPTIONS))
    assert [check.status for check in checks if check.subject == "agent"] == ["not_assessed"]


def test_small_reference_is_withheld(frame):
    is_removed = (frame.channel == "agent") & (frame.month == "2025-01") & (frame.index > 20)
    results = compute_results(frame[~is_removed], period="month", min_group_size=10, **OPTIONS)
    has_reference = {x.name: x.reference_ranking is not None for x in results.models[0].segments}
    assert has_reference == {"agent": False, "store": True, "web": True}


def test_earlier_report_still_verifies(frame, tmp_path):
    path = Path(tmp_path, "scores.csv")
    frame[::6].to_csv(path, index=False)
    stored = json.loads(
        reporter.compare(path, target="y", sample="part", **OPTIONS).results.to_json()
    )
    stored["checks"] = [
        x for x in stored["checks"] if (x["code"], x["scope"]) != ("gini_drop", "segment")
    ]

    def recompute_stored():
        (tmp_path / "results.json").write_text(json.dumps(stored))
        return recompute_report(tmp_path, [path], trust_pickle=False)

    assert recompute_stored()[0][0].startswith("checks is ")
    del stored["setup"]["method_revision"]
    mismatches, notes = recompute_stored()
    assert mismatches == []
    assert "a later release changed the checks" in notes[0]
    index = next(i for i, check in enumerate(stored["checks"]) if check["code"] == "calibration")
    stored["checks"][index]["value"] = 123.0
    (mismatch,) = recompute_stored()[0]
    assert mismatch.startswith(f"checks[{index}].value is 123.0")
