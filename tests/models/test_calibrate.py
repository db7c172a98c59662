"""The `calibrate` option, against known true probabilities."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import reporter
from reporter.commands.predict import write_predictions
from reporter.models.loaders import load_model
from tests.support import capture_error, compute_model_results, extract_html_text


def make_frame(row_count, class_count=2):
    """Return rows with imbalanced classes, and their true probabilities."""
    rng = np.random.default_rng(7)
    frame = pd.DataFrame(rng.normal(size=(row_count, 2)), columns=["a", "b"])
    logits = np.column_stack([np.zeros(row_count), 1.5 * frame.a - 1.5, frame.b - 1])
    probabilities = softmax(logits[:, :class_count], axis=1)
    outcomes = (rng.random((row_count, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    return frame.assign(y=outcomes), probabilities


@pytest.mark.parametrize(
    ("model", "method", "class_count", "max_error"),
    [
        ("svm:kernel=linear", "sigmoid", 2, 0.025),
        ("logistic:class_weight=balanced", "isotonic", 3, 0.06),
        ("logistic:class_weight=balanced", "sigmoid", 3, 0.03),
    ],
)
def test_saved_model_gives_true_probabilities(model, method, class_count, max_error):
    frame, expected = make_frame(1600, class_count)
    options = {"save_models": True, "save_predictions": True, "sections": "data", "format": "html"}
    report = reporter.compare(frame, target="y", models={"m": model}, calibrate=method, **options)
    directory = report.save("out")
    loaded = load_model(directory / "models/m.skops", "m", False, ())
    probabilities = loaded.compute_label_scores(frame)
    assert np.abs(probabilities - expected).mean() < max_error
    frame.to_csv("data.csv", index=False)
    write_predictions(directory / "models/m.skops", Path("data.csv"), Path("scores.csv"))
    saved = pd.read_csv(directory / "predictions.csv")
    predicted = pd.read_csv("scores.csv").select_dtypes(float).to_numpy()[saved.iloc[:, 0] - 1]
    assert predicted == pytest.approx(saved.select_dtypes(float).to_numpy())


def test_threshold_is_tuned_on_calibrated_scale():
    frame, _ = make_frame(1600)
    options = {"calibrate": "sigmoid", "cost_fp": 1, "cost_fn": 4, "sections": "models"}
    report = reporter.compare(
        frame, target="y", models="logistic:class_weight=balanced", format="html", **options
    )
    assert report.results.models[0].recommended.threshold == pytest.approx(1 / 5, abs=0.08)
    assert "were calibrated (sigmoid)" in extract_html_text(report.to_html())


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_calibration_by_time_corrects_for_smaller_fits(method):
    frame = make_frame(2400)[0].assign(month=np.repeat(np.arange(1, 9), 300))
    # Under this penalty the scores grow in proportion to the number of training rows.
    model = compute_model_results(
        frame, models="logistic:C=0.0001", calibrate=method, period="month", cost_fp=1, cost_fn=4
    )
    assert model.calibration.slope.value == pytest.approx(1, abs=0.25)
    assert model.recommended.threshold == pytest.approx(1 / 5, abs=0.08)


def test_calibration_uses_sampling_weights():
    frame, _ = make_frame(1200)
    frame["weight"] = np.where(frame.y == 1, 1, 10)
    # k-nearest neighbors takes no weights, so only the calibrator can correct the event rate.
    model = compute_model_results(frame, models="knn", calibrate="sigmoid", sample_weight="weight")
    assert abs(model.calibration.intercept.value) < 0.3


def test_calibration_keeps_clusters_in_one_fold():
    rng = np.random.default_rng(0)
    loans = pd.DataFrame({"a": rng.normal(size=200), "y": rng.integers(2, size=200)})
    frame = loans.loc[loans.index.repeat(4)].rename_axis("loan").reset_index()
    model = compute_model_results(frame, models="tree", calibrate="isotonic", cluster="loan")
    # Folds that divide a cluster would confirm the memorized labels, for a Brier score near 0.5.
    assert model.brier.value < 0.3


def test_built_in_threshold_is_rejected():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.2)
    error = capture_error(make_frame(100)[0], models=model, calibrate="sigmoid")
    assert "built-in threshold" in error
