import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import reporter
from reporter.predictions import Targets
from reporter.stats.expected import PendingRows
from tests.support import compute_model_results, expit, extract_html_text, extract_numbers

KEYS = {"scores": "score", "period": "month", "outcome_lag": 1}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(3)
    months = np.repeat(["2026-01", "2026-02", "2026-03"], 4000)
    # The last month is riskier and more homogeneous, so its AUC is lower.
    is_last = months == "2026-03"
    logits = rng.normal(np.where(is_last, -1.2, -2), np.where(is_last, 0.7, 1.4))
    return pd.DataFrame(
        {"month": months, "logit": logits, "score": expit(logits)}
        | {"y": rng.binomial(1, expit(logits))}
    )


def compute_true_auc(probabilities, weights=1):
    """Return the AUC of each row taken once as an event and once as a non-event."""
    weights = np.concatenate([probabilities * weights, (1 - probabilities) * weights])
    outcomes = np.repeat([1, 0], len(probabilities))
    return roc_auc_score(outcomes, np.tile(probabilities, 2), sample_weight=weights)


def test_reference_values(shared):
    frame = pd.read_csv(shared / "reference/rating_book.csv")
    reference = json.loads((shared / "reference/rating_book.json").read_text())
    values = reference["expected_performance_oot"]["values"]
    frame["y"] = frame["default"].where(frame["sample"] == "dev")
    model = compute_model_results(frame, scores="pd", sample="sample", cutoffs=0.12)
    latest = model.stability.latest
    assert (latest.expected.basis, latest.expected.source) == ("verified", "dev")
    actual = {"auc": latest.expected_auc.value}
    for key in ("true_positive", "false_positive", "false_negative", "true_negative"):
        actual[key] = getattr(latest.expected, f"{key}s").value
    actual |= {key: getattr(latest.expected, key).value for key in ("precision", "recall")}

    scores = frame.pd[frame.y.isna()].to_numpy()
    rows = PendingRows(Targets(np.full(len(scores), -1)), scores)
    actual |= {
        "auc_standard_deviation": rows.compute_auc(scores)[1] ** 0.5,
        "true_positive_standard_deviation": rows.compute_variance(scores >= 0.12) ** 0.5,
        "false_negative_standard_deviation": rows.compute_variance(scores < 0.12) ** 0.5,
    }
    assert actual == pytest.approx({key: values[key] for key in actual}, abs=1e-9)


@pytest.mark.parametrize(
    ("transform", "keys"),
    [
        (lambda score: 100 * score, {"kinds": {"score": "percent"}}),
        (lambda score: 1 - score, {"scores": [], "reverse_scores": "score"}),
    ],
)
def test_calibrated_probabilities_are_used_as_they_are(frame, transform, keys):
    model = compute_model_results(frame.assign(score=transform(frame.score)), **KEYS | keys)
    assert [period.expected_auc is None for period in model.periods] == [True, True, False]
    pending, scores = model.periods[-1], frame.score[-4000:]
    assert pending.expected_auc.value == pytest.approx(compute_true_auc(scores))
    assert pending.expected.event_rate.value == pytest.approx(scores.mean())
    flagged = scores.nlargest(pending.expected.flagged_cases)
    assert len(flagged) == round(4000 * pending.flag_rate.value)
    assert pending.expected.true_positives.value == pytest.approx(flagged.sum())


@pytest.mark.parametrize(
    ("transform", "keys"),
    [
        (lambda logit: expit(0.5 * logit + 1), {}),
        (lambda logit: 600 - 30 * logit, {"scores": [], "reverse_scores": "score"}),
    ],
)
def test_other_scores_are_recalibrated_with_wider_intervals(frame, transform, keys):
    scores = frame.score[-4000:]
    pending = compute_model_results(
        frame.assign(score=transform(frame.logit)), **KEYS | keys
    ).periods[-1]
    rate = pending.expected.event_rate
    assert (pending.expected.basis, pending.expected.source) == (
        "recalibrated",
        "2026-01 to 2026-02",
    )
    assert pending.expected_auc.value == pytest.approx(compute_true_auc(scores), abs=0.02)
    assert rate.value == pytest.approx(scores.mean(), abs=0.015)
    assert rate.high - rate.value > 1.15 * 1.96 * np.sqrt((scores * (1 - scores)).sum()) / 4000


def test_counts_equal_expanded_rows(frame):
    rows = frame.assign(score=(600 + 30 * frame.logit).round())[["month", "score", "y"]]
    grouped = rows.value_counts().reset_index()
    expanded, counted = (
        compute_model_results(data, cutoffs=570, **KEYS | keys).periods[-1]
        for data, keys in ((rows, {}), (grouped, {"count": "count"}))
    )
    assert extract_numbers(counted.expected) == pytest.approx(extract_numbers(expanded.expected))
    assert counted.expected_auc.low == pytest.approx(expanded.expected_auc.low)


def test_sampling_weights_apply(frame):
    weights = np.where(frame.score > 0.2, 1, 5)
    model = compute_model_results(frame.assign(w=weights), sample_weight="w", **KEYS)
    expected = compute_true_auc(frame.score[-4000:], weights[-4000:])
    assert model.periods[-1].expected_auc.value == pytest.approx(expected)


def test_duplicated_rows_of_a_cluster_add_no_precision(frame):
    rows = frame.assign(id=frame.index)
    single, double = (
        compute_model_results(data, cluster="id", **KEYS).periods[-1].expected.event_rate
        for data in (rows, pd.concat([rows, rows]))
    )
    assert double.high - double.low == pytest.approx(single.high - single.low, rel=0.03)


def test_series_carries_calibration_and_replaces_expected_values(frame):
    points = frame.assign(score=600 + 30 * frame.logit)
    keys = {"target": "y", "scores": "score", "period": "month", "format": "html"}
    reporter.compare(points[:8000], **keys).save("first")
    drift = reporter.compare(points[8000:].assign(y=None), baseline="first", **keys)
    drift.save("second")
    pending = drift.results.models[0].periods[-1]
    assert pending.expected.event_rate.value == pytest.approx(frame.score[8000:].mean(), abs=0.015)
    assert drift.results.status != "green"
    assert "if calibration still holds" in extract_html_text(drift.to_html())
    observed = compute_model_results(points[8000:], baseline="second", **keys).periods[-1]
    assert (observed.expected_auc, observed.expected, observed.restated) == (None, None, False)


@pytest.mark.parametrize(
    ("column", "text"),
    [("score", "their calibration is unverified"), ("logit", "too few outcomes are known")],
)
def test_drift_report_without_any_outcome(frame, column, text):
    report = reporter.compare(frame.assign(y=None), target="y", scores=column, format="html")
    assert text in extract_html_text(report.to_html())


def test_score_of_a_single_flagged_case_is_not_disclosed(frame):
    rows = frame.assign(score=frame.score.where(frame.index < len(frame) - 1, 0.9876543))
    model = compute_model_results(rows, cutoffs=0.98, **KEYS)
    assert model.periods[-1].expected.flagged_cases == 1
    assert "9876543" not in model.periods[-1].model_dump_json() + model.stability.model_dump_json()
