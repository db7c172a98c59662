"""`model_classes` maps the outputs of a fitted model to the target column's labels."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import reporter
from reporter.config.model_classes import format_model_classes, parse_model_classes
from reporter.results import Results
from tests.support import capture_error, compute_model_results, compute_results, make_features_frame

INDEXED = make_features_frame(rows=120)
FEATURES = INDEXED[["strong"]]
FRAME = FEATURES.assign(y=INDEXED.y.map({0: "stayed", 1: "left"}))
ESTIMATOR = LogisticRegression().fit(FEATURES, INDEXED.y)
LABELED_ESTIMATOR = LogisticRegression().fit(FEATURES, FRAME.y)
EXPECTED_AUC = roc_auc_score(INDEXED.y, ESTIMATOR.predict_proba(FEATURES)[:, 1])


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("a, b", {"": ("a", "b")}),
        ([False, True], {"": ("False", "True")}),
        ({1: "b", 0: "a"}, {"": ("a", "b")}),
        (("m=a,b", "c,d"), {"m": ("a", "b"), "": ("c", "d")}),
        ("<=50K,>50K", {"": ("<=50K", ">50K")}),
        ("m=<=50K,>50K", {"m": ("<=50K", ">50K")}),
        ({"m": ["a,b", "c"]}, {"m": ("a,b", "c")}),
    ],
)
def test_parse_model_classes(value, expected):
    assert parse_model_classes(value) == expected


def test_label_with_comma_has_no_command():
    assert format_model_classes({"m": ["a,b", "c"]}) is None


def test_label_order_sets_score_direction():
    model = compute_model_results(
        FRAME, positive="left", models=ESTIMATOR, model_classes=["left", "stayed"]
    )
    assert model.auc.value == pytest.approx(1 - EXPECTED_AUC)
    assert model.fit.coefficients[0].value == pytest.approx(-ESTIMATOR.coef_[0, 0])


def test_shared_labels_skip_labeled_model():
    models = {"indexed": ESTIMATOR, "labeled": LABELED_ESTIMATOR}
    results = compute_results(FRAME, positive="left", models=models, model_classes="stayed,left")
    assert [model.auc.value for model in results.models] == pytest.approx([EXPECTED_AUC] * 2)


def test_multiclass_table_classes():
    frame = make_features_frame(rows=120, classes=3)[["strong", "y"]]
    indices = frame.y.map({"c02": 0, "c00": 1, "c01": 2})
    estimator = LogisticRegression().fit(frame[["strong"]], indices)
    assert "`model_classes`" in capture_error(frame, models=estimator)
    entry = {"model": estimator, "classes": ["c02", "c00", "c01"]}
    model = compute_model_results(frame, models=[entry])
    expected = roc_auc_score(indices, estimator.predict_proba(frame[["strong"]]), multi_class="ovr")
    assert model.auc.value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("models", "model_classes", "message"),
    [
        (ESTIMATOR, (), "in that order, in `model_classes`"),
        (ESTIMATOR, "a,b", '"a" and "b" according to `model_classes`'),
        (ESTIMATOR, "left,Left", "according to `model_classes`"),
        (ESTIMATOR, "a,b,c", "has 3 labels, but LogisticRegression has 2 outputs"),
        (ESTIMATOR, "left,left", "a distinct label for each output"),
        ({"old": ESTIMATOR}, "odl=stayed,left", 'names "odl", which is not a model'),
        (LABELED_ESTIMATOR, "stayed,left", "contradicts"),
        ("dummy", "stayed,left", "no model is already fitted"),
        ("dummy", "dummy=stayed,left", "which is trained"),
    ],
)
def test_invalid_model_classes(models, model_classes, message):
    keys = {"positive": "left", "models": models, "model_classes": model_classes}
    assert message in capture_error(FRAME, **keys)


def test_command_verify_and_predict(command):
    FRAME.to_csv("rows.csv", index=False)
    skops.io.dump(ESTIMATOR, "m.skops")
    line = "run rows.csv --target y --positive left --model m.skops --format html --out out"
    assert "--model-classes" in command(line, status=1).output
    command(line, "--model-classes", "m.skops=stayed,left")
    results = Results.read(Path("out"))
    assert results.models[0].auc.value == pytest.approx(EXPECTED_AUC)
    assert "m.skops=stayed,left" in shlex.split(results.provenance.command)
    assert "recomputed values" in command("verify out --data rows.csv").output
    command("predict m.skops rows.csv --out scores.csv --model-classes stayed,left")
    expected = pd.Series(ESTIMATOR.predict(FEATURES)).map({0: "stayed", 1: "left"})
    assert list(pd.read_csv("scores.csv").predicted) == list(expected)


@pytest.mark.parametrize("wrong_labels", [(), "1,2,33"])
def test_partly_matching_labels_are_rejected(wrong_labels):
    frame = make_features_frame(rows=120, classes=3)[["strong", "y"]]
    indices = frame.y.str[-1].astype(int)
    estimator = LogisticRegression().fit(frame[["strong"]], indices)
    frame = frame.assign(y=indices + 1)
    message = capture_error(frame, models=estimator, model_classes=wrong_labels)
    assert 'contains "1", "2" and "3"' in message
    assert "`model_classes`" in message
    model = compute_model_results(frame, models=estimator, model_classes="1,2,3")
    expected = roc_auc_score(indices, estimator.predict_proba(frame[["strong"]]), multi_class="ovr")
    assert model.auc.value == pytest.approx(expected)


def test_shared_labels_order_score_matrix(caplog):
    keys = {"target": FRAME.y, "positive": "left", "scores": ESTIMATOR.predict_proba(FEATURES)}
    report = reporter.compare(**keys, model_classes=["stayed", "left"])
    assert report.results.models[0].auc.value == pytest.approx(EXPECTED_AUC)
    assert "are taken as" not in caplog.text
    reporter.compare(**keys)
    assert 'are taken as "left" and "stayed"' in caplog.text
