"""Robustness and partial dependence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import reporter
from reporter.exceptions import ConfigError
from reporter.models.dependence_grid import build_grid
from reporter.models.perturbation import ObservedValues
from reporter.predictions import Targets
from reporter.results import Results

FEATURES = ["a", "b"]


def compute_results(frame, **options):
    return reporter.compare(frame, target="y", robustness=True, **options).results


def observe_values(values):
    return ObservedValues.from_sample(values, Targets(np.zeros(len(values), int)), False)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 2)), columns=FEATURES)
    return frame.assign(y=(rng.logistic(size=1500) < frame["a"] + frame["b"]).astype(int))


@pytest.fixture(scope="module")
def logistic(frame):
    return LogisticRegression().fit(frame[FEATURES], frame["y"])


@pytest.fixture(scope="module")
def results(frame, logistic):
    def score_brittle(rows):
        return 1 / (1 + np.exp(-rows["a"] - 2 * np.sin(40 * rows["b"])))

    return compute_results(
        frame, models={"smooth": logistic, "brittle": score_brittle}, cutoffs=0.5
    )


def test_check_separates_smooth_from_brittle(results):
    statuses = {check.model: check.status for check in results.checks if check.code == "robustness"}
    assert statuses == {"smooth": "green", "brittle": "amber"}


def test_changed_rate_matches_theory(frame, logistic, results):
    robustness = results.model("smooth").robustness
    scores = logistic.decision_function(frame[FEATURES])
    assert robustness.auc.value == pytest.approx(roc_auc_score(frame["y"], scores))
    for level in robustness.levels:
        # Sheppard's formula for the signs of two correlated normal variables.
        expected = np.arctan(level.noise) / np.pi
        assert level.changed_rate.value == pytest.approx(expected, rel=0.25)
        assert level.auc_loss.value == pytest.approx(robustness.auc.value - level.auc.value)


def test_partial_dependence_equals_scikit_learn(frame, logistic, results):
    curves = results.model("smooth").partial_dependence
    assert {curve.feature for curve in curves} == set(FEATURES)
    for curve in curves:
        grid = {curve.feature: curve.values}
        expected = partial_dependence(logistic, frame[FEATURES], list(grid), custom_values=grid)
        assert curve.means == pytest.approx(expected["average"][0], abs=1e-12)


def test_counts_equal_expanded_rows(frame, logistic):
    rows = frame[:200].assign(n=np.arange(200) % 3 + 1)
    counted = compute_results(rows, models=logistic, count="n").models[0]
    expanded = compute_results(rows.loc[rows.index.repeat(rows["n"])], models=logistic).models[0]
    assert counted.robustness == expanded.robustness


def test_cross_validation_uses_each_fold_fit(frame, command):
    frame[:400].to_csv("rows.csv", index=False)
    command(
        "run rows.csv --target y --model knn:n_neighbors=1 --cv 3 --robustness --out out "
        "--format html"
    )
    level = Results.read(Path("out")).models[0].robustness.levels[0]
    # The final fit has memorized every row, and would score them almost perfectly.
    assert level.auc.value < 0.75
    command("verify out --data rows.csv")


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(range(300), dtype="int16"),
        pd.Series([*range(290), *[None] * 10], dtype="Int64"),
        pd.Series([*range(290), *[np.nan] * 10], dtype="float32"),
        pd.Series([True, False] * 150),
        pd.Series(["a", "b", None] * 100, dtype="category"),
        pd.Series([*pd.date_range("2025-01-01", periods=299, tz="Europe/Paris"), pd.NaT]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_perturbed_values_stay_valid(values):
    observed = observe_values(values)
    perturbed = observed.perturb_column(values, [0.5], seed=1)
    points = build_grid(observed, 5).points
    assert perturbed.dtype == points.dtype == values.dtype
    assert perturbed.isna().equals(values.isna())
    assert set(perturbed.dropna()) <= set(values.dropna())
    assert not perturbed.equals(values)
    assert len(points) > 1


def test_grid_does_not_disclose_single_rows(frame):
    assert build_grid(observe_values(pd.Series([*"ab" * 20, "Zq"])), 5).categories == ["a", "b"]
    assert build_grid(observe_values(pd.Series([*[1, 2] * 20, 271.8])), 5).values == [1, 2]
    assert set(build_grid(observe_values(frame["a"]), 5).values).isdisjoint(frame["a"])


def test_failing_model_is_a_lost_check(frame):
    def score_known_rows(rows):
        if len(rows) > 300:
            raise ValueError("too many rows")
        return 1 / (1 + np.exp(-rows["a"]))

    findings = compute_results(frame[:300], models=score_known_rows).findings
    assert ("lost_check", "robustness") in [(check.code, check.measure) for check in findings]


def test_score_columns_are_rejected(frame):
    with pytest.raises(ConfigError, match="needs a model that can be run"):
        compute_results(frame, scores="a")
