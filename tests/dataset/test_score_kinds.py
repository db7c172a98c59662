"""Invalid scores, missing-value codes, and repeated ids."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import (
    add_outcomes,
    capture_error,
    compute_model_results,
    compute_results,
    draw_scores_frame,
    find_findings,
)


@pytest.fixture
def frame():
    scores = add_outcomes(draw_scores_frame(3000, 41))
    return scores.assign(
        points=(600 + 40 * scores.logit).round(),
        wide_points=(720 + 70 * scores.logit).round(),
        loan=np.arange(3000),
    )


@pytest.mark.parametrize(
    ("column", "sentinel", "row_count"),
    [
        ("score", -999, 1),
        ("score", -1, 600),
        ("score", 99, 9),
        ("points", 9999, 2),
        ("wide_points", 999, 90),
        ("points", -1, 40),
        ("points", 0, 5),
        ("logit", -999, 1),
    ],
)
def test_sentinel_requires_na_value(frame, column, sentinel, row_count):
    frame.loc[10 : 9 + row_count, column] = sentinel
    frame.to_csv("scores.csv", index=False, sep=";", decimal=",")
    message = capture_error("scores.csv", scores=column)
    assert "line 12" in message
    assert f"na_values='{sentinel}'" in message
    valid = frame[frame[column] != sentinel]
    for data in ("scores.csv", frame):
        auc = compute_model_results(data, scores=column, na_value=sentinel).auc.value
        assert auc == pytest.approx(roc_auc_score(valid.y, valid[column]))


def test_text_na_value(frame):
    frame.assign(score=frame.score.astype(object).mask(frame.index == 50, "no hit")).to_csv(
        "s.csv", index=False
    )
    assert compute_results("s.csv", scores="score", na_value="No Hit").data.rows_evaluated == 2999


def test_heavy_tails_infer_rank(frame):
    odds, steps = np.exp(3 * frame.logit + 9), (frame.logit + 2).round().clip(-1, 2)
    results = compute_results(frame.assign(odds=odds, steps=steps), scores=["odds", "steps"])
    assert [model.kind for model in results.models] == ["rank", "rank"]


def test_nearly_probability_reports_lost_calibration(frame):
    frame.loc[:19, "score"] = np.linspace(1.01, 1.2, 20)
    (check,) = find_findings(compute_results(frame, scores="score"), "lost_check")
    assert (check.measure, check.reason) == ("calibration", "nearly_probability")
    assert not find_findings(compute_results(frame, scores="score", kind="rank"), "lost_check")


def test_class_scores_invalid_sum():
    scores = pd.DataFrame(np.random.default_rng(42).dirichlet([1, 1, 1], 300), columns=list("abc"))
    scores.loc[7] = 0
    assert "row 8" in capture_error(scores.assign(y=list("abc") * 100), class_scores="m=a,b,c")


def test_repeated_id_is_cluster(frame):
    panel = pd.concat([frame.assign(month=month) for month in ("2025-01", "2025-02", "2025-03")])
    results = compute_results(panel, scores="score", id="loan", period="month")
    expected = compute_model_results(frame, scores="score")
    model = results.models[0]
    assert (results.setup.cluster, results.data.rows_duplicated) == ("loan", 0)
    assert model.auc.low == pytest.approx(expected.auc.low, abs=1e-4)
    assert model.calibration.test_period == "2025-03"
    assert model.calibration.jeffreys_p == pytest.approx(expected.calibration.jeffreys_p)


def test_duplicate_rows_finding(frame):
    (check,) = find_findings(
        compute_results(pd.concat([frame, frame[:7]]), scores="score", id="loan"), "duplicate_rows"
    )
    assert check.value == 7
    assert compute_results(frame, scores="score", id="loan").setup.cluster is None


def compute_psi(before, after):
    return float(((after - before) * np.log(after / before)).sum())


def test_psi_has_bin_for_each_discrete_value():
    values = np.linspace(0.01, 0.7, 15)
    before, after = np.r_[500, [10] * 14], np.r_[500, [5] * 7, [15] * 7]
    months = [
        pd.DataFrame({"score": np.repeat(values, counts), "month": month})
        for month, counts in ((1, before), (2, after))
    ]
    months[1]["score"] = months[1].score.astype("float32").astype("float64")
    psi = (
        compute_model_results(add_outcomes(pd.concat(months)), scores="score", period="month")
        .periods[1]
        .psi
    )
    assert psi == pytest.approx(compute_psi(before / 640, after / 640))


def test_psi_has_bin_for_frequent_value(frame):
    frame.loc[frame.index % 14 == 0, "score"] = 0.1
    distribution = compute_model_results(frame, scores="score").stability.reference.distribution
    assert (
        distribution.counts[np.searchsorted(distribution.edges, 0.1)] == (frame.score == 0.1).sum()
    )
