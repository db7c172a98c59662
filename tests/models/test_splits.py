"""Evaluation designs, time-based hold-outs, and leakage across the split."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import reporter
from reporter.config import SplitConfig
from reporter.exceptions import DataError
from reporter.models.split import assign_split
from reporter.predictions import Predictions, Role, Targets
from tests.support import compute_results, find_findings, make_features_frame


@pytest.fixture
def frame():
    return make_features_frame(1600, seed=51).assign(month=np.repeat(np.arange(1, 9), 200))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"scores": "strong"}, ("all rows", None, None, 0)),
        ({"scores": "strong", "test": "test.csv"}, ("test file", None, None, 1600)),
        ({"models": "logistic", "test": "test.csv"}, ("test file", None, None, 1600)),
        ({"models": "logistic"}, ("hold-out", "random", None, 1200)),
        ({"models": "logistic", "period": "month"}, ("hold-out", "time", None, 1200)),
        ({"models": "logistic", "cv": 3}, ("cross-validation", None, 3, 0)),
    ],
)
def test_evaluation_design(frame, options, expected):
    make_features_frame(seed=55).assign(month=9).to_csv("test.csv", index=False)
    results = compute_results(frame, **options)
    setup = results.setup
    assert (setup.design, setup.split, setup.folds, results.data.rows_training) == expected


@pytest.mark.parametrize("cv", [None, 4])
def test_split_keeps_clusters_in_one_fold(cv):
    clusters = np.arange(300) // 6
    targets = Targets(make_features_frame().y.to_numpy(), clusters=clusters)
    predictions = Predictions(("0", "1"), targets, (), np.full(300, Role.EVALUATION, np.int8))
    data_split = assign_split(predictions, SplitConfig(cv=cv), requires_training=True)
    assert len(np.unique(data_split.folds)) > 3
    assert pd.Series(data_split.folds).groupby(clusters).nunique().max() == 1


def test_latest_periods_are_held_out(frame):
    results = compute_results(frame, models="logistic", period="month", no_scale=True)
    earlier, latest = (part.drop(columns="month") for _, part in frame.groupby(frame.month > 6))
    fitted = LogisticRegression(max_iter=1000).fit(earlier.drop(columns="y"), earlier.y)
    expected = roc_auc_score(latest.y, fitted.decision_function(latest.drop(columns="y")))
    assert (results.setup.split, results.models[0].auc.value) == ("time", pytest.approx(expected))
    assert len(results.models[0].periods) == 8
    random_results = compute_results(frame, models="logistic", period="month", split="random")
    assert random_results.models[0].periods[0].rows < 200


def test_split_by_time_keeps_clusters_on_one_side(frame):
    frame["loan"] = frame.index % 200
    report = reporter.compare(
        frame,
        target="y",
        models="logistic",
        period="month",
        id="loan",
        save_predictions=True,
        format="html",
    )
    evaluated, data = pd.read_csv(report.save("out") / "predictions.csv"), report.results.data
    assert (evaluated.loan.nunique(), evaluated.line.min() > 1200) == (100, True)
    assert (data.rows_training, data.rows_evaluated, data.rows_purged) == (600, 200, 800)


def test_split_by_time_requires_two_periods(frame):
    frame["month"] = 1
    assert compute_results(frame, models="logistic", period="month").setup.split == "random"
    with pytest.raises(DataError, match=r"two periods\. Use split='random'"):
        compute_results(frame, models="logistic", period="month", split="time")


def test_saved_model_training_overlap():
    training, unseen = make_features_frame(8000, seed=52), make_features_frame(3000, seed=53)
    reporter.compare(training, target="y", models="logistic", save_models=True, format="html").save(
        "out"
    )
    options = {"models": "out/models/logistic.skops"}
    (check,) = find_findings(compute_results(training, **options), "leakage")
    assert (check.status, check.value) == ("red", pytest.approx(0.75, abs=0.03))
    assert not find_findings(
        compute_results(pd.concat([unseen, training[:15]]), **options), "leakage"
    )
    training.to_csv("training.csv", index=False)
    unseen.to_csv("unseen.csv", index=False)
    (check,) = find_findings(
        compute_results("training.csv", test="unseen.csv", **options), "leakage"
    )
    assert check.measure == "tuning"


@pytest.mark.parametrize(("copy_count", "is_leakage"), [(5, False), (50, True)])
def test_duplicate_row_threshold(frame, copy_count, is_leakage):
    pd.concat([make_features_frame(1000, seed=54), frame[:copy_count]]).to_csv(
        "test.csv", index=False
    )
    results = compute_results(frame.drop(columns="month"), models="logistic", test="test.csv")
    assert bool(find_findings(results, "leakage")) == is_leakage


def test_final_fit_causes_no_drift(frame):
    # The final fit sees more rows than the folds' fits, so its scores are distributed differently.
    results = compute_results(frame, models="tree:min_samples_leaf=450", period="month")
    assert results.models[0].stability.latest.psi < 0.1
