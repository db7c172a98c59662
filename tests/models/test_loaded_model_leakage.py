"""The screening of a loaded model's features for leakage."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import reporter
from reporter.commands.recompute import recompute_report
from tests.support import compute_results, find_findings, get_statuses, make_features_frame

FRAME = make_features_frame(400)
FRAME["recovered"] = (6 * FRAME.y + np.random.default_rng(1).normal(size=len(FRAME))).round(2)


def fit_model(*features):
    return LogisticRegression().fit(FRAME[list(features)], FRAME.y)


def test_finding_concerns_only_the_model_that_uses_the_feature():
    models = {"clean": fit_model("strong"), "leaking": fit_model("mild", "recovered")}
    results = compute_results(FRAME, models=models)
    (finding,) = (check for check in find_findings(results, "leakage") if check.subject)
    assert (finding.model, finding.subject, finding.status) == ("leaking", "recovered", "red")
    assert finding.value == pytest.approx(roc_auc_score(FRAME.y, FRAME.recovered), abs=0.01)
    assert not results.is_leakage_suspected("clean")


def test_column_that_a_function_ignores_is_not_screened():
    results = compute_results(FRAME, models={"scorecard": lambda rows: rows.strong})
    assert [feature.name for feature in results.models[0].fit.screened_features] == ["strong"]
    assert not find_findings(results, "leakage")


@pytest.mark.parametrize(("row_count", "expected"), [(400, {None: "green"}), (16, {})])
def test_check_is_green_only_if_a_feature_was_measured(row_count, expected):
    results = compute_results(FRAME[:row_count], models=[fit_model("mild")])
    assert get_statuses(results, "leakage") == expected


def test_counts_are_screened_as_cases():
    frame = pd.DataFrame({"recovered": [0, 0, 6, 6], "y": [0, 1, 0, 1], "n": [900, 1, 1, 100]})
    results = compute_results(frame, models=[fit_model("recovered")], count="n")
    (finding,) = find_findings(results, "leakage")
    expected = roc_auc_score(frame.y, frame.recovered, sample_weight=frame.n)
    assert finding.value == pytest.approx(expected, abs=0.01)


def test_report_without_the_screening_verifies(tmp_path):
    FRAME.to_csv(data_path := tmp_path / "data.csv", index=False)
    joblib.dump(fit_model("mild"), model_path := tmp_path / "model.joblib")
    report = reporter.compare(data_path, target="y", models=[model_path], trust_pickle=True)
    report.save(directory := tmp_path / "report", format="html")
    assert not recompute_report(directory, [data_path, model_path], True)[0]

    stored = json.loads((directory / "results.json").read_text(encoding="utf-8"))
    del stored["models"][0]["fit"]["screened_features"]
    stored["checks"] = [check for check in stored["checks"] if check["code"] != "leakage"]
    (directory / "results.json").write_text(json.dumps(stored), encoding="utf-8")
    assert not recompute_report(directory, [data_path, model_path], True)[0]
