"""Cross-validation by time."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import reporter
from reporter.arrays import Categories
from reporter.commands.recompute import recompute_report
from reporter.models.splitters import split_forward
from reporter.predictions import Targets
from tests.support import capture_error, compute_results, extract_html_text, make_features_frame

FRAME = make_features_frame(800, seed=8).assign(month=np.repeat(np.arange(1, 9), 100))
OPTIONS = {"target": "y", "models": "logistic", "period": "month", "cv": 3, "format": "html"}
OPTIONS |= {"sections": "models"}


def test_folds_equal_time_series_split():
    report = reporter.compare(FRAME.sample(frac=1, random_state=0), no_scale=True, **OPTIONS)
    expected = cross_val_score(
        LogisticRegression(), FRAME.iloc[:, :3], FRAME.y, cv=TimeSeriesSplit(3), scoring="roc_auc"
    )
    (model,), data = report.results.models, report.results.data
    assert model.fold_aucs == pytest.approx(expected)
    assert (data.rows_training, data.rows_evaluated) == (200, 600)
    assert model.recommended.tuned_on == "evaluation"
    assert [period.rows for period in model.periods] == [100] * 6
    assert "divided into 4 consecutive blocks" in extract_html_text(report.to_html())


@pytest.mark.parametrize("cluster_count", [20, 400])
def test_no_fold_trains_on_its_clusters_or_later_periods(cluster_count):
    rng = np.random.default_rng(0)
    codes = rng.choice(np.arange(-1, 7), 500, p=[0.05, 0.5, 0.05, 0.05, 0.1, 0.05, 0.1, 0.1])
    clusters = rng.integers(cluster_count, size=500)
    targets = Targets(rng.integers(2, size=500), clusters=clusters)
    splits = split_forward(targets, Categories(codes, tuple("abcdefg")), 4, seed=1)
    assert len(splits) == 4
    for training, validation in splits.values():
        assert 0 <= codes[training].min() <= codes[training].max() < codes[validation].min()
        assert not set(clusters[training]) & set(clusters[validation])


def test_growing_fits_cause_no_drift():
    # A larger fit has more leaves, so its scores are distributed differently.
    results = compute_results(FRAME, **OPTIONS | {"models": "tree:min_samples_leaf=90"})
    assert results.models[0].stability.latest.psi < 0.1


def test_recurring_clusters_keep_interval_wide():
    loans = make_features_frame(100, seed=9).rename_axis("loan").reset_index()
    frame = loans.loc[np.tile(loans.index, 4)].assign(month=np.repeat(np.arange(1, 5), 100))
    auc = compute_results(frame, cluster="loan", **OPTIONS).models[0].auc
    # Each fold has the same 50 loans, so the folds' AUCs have no spread.
    assert auc.high - auc.low > 0.1


def test_too_few_periods():
    error = capture_error(FRAME, **OPTIONS | {"cv": 8})
    assert "at least 9 periods" in error
    assert "cv=7" in error


def test_report_with_shuffled_folds_still_verifies():
    FRAME.to_csv("data.csv", index=False)
    report = reporter.compare("data.csv", split="random", **OPTIONS)
    assert report.results.data.rows_evaluated == 800
    # Before forward chaining, the same results were recorded without the `split` setting.
    path = report.save("out") / "results.json"
    stored = json.loads(path.read_text(encoding="utf-8"))
    del stored["provenance"]["settings"]["split"]
    path.write_text(json.dumps(stored), encoding="utf-8")
    assert recompute_report(path.parent, [Path("data.csv")], False)[0] == []


def test_fairness_excludes_first_block():
    frame = FRAME.assign(group=np.resize(["a", "b"], len(FRAME)))
    options = OPTIONS | {"models": "tree", "sections": "segments", "cutoff": 0.5}
    report = reporter.compare(frame, segments="group", fairness=True, **options)
    predictions = report.get_predictions()
    is_favourable = predictions["tree"] < 0.5
    expected = is_favourable.groupby(frame.group).mean()
    for segment in report.results.models[0].segments:
        assert segment.favourable_rate.value == pytest.approx(expected[segment.name])
