"""Plain functions, and objects that have only `predict_proba`."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, brier_score_loss, roc_auc_score

from reporter.commands.predict import write_predictions
from reporter.exceptions import ReporterError
from tests.support import (
    capture_error,
    compute_model_results,
    compute_results,
    expit,
    make_features_frame,
)

FRAME = make_features_frame(rows=120).sample(frac=1, random_state=0)
TEXT_FRAME = FRAME.assign(y=np.where(FRAME.y == 1, "bad", "good"))
MULTICLASS_FRAME = make_features_frame(rows=120, classes=3)
FEATURES = ["strong", "mild", "noise"]
EXPECTED_AUC = roc_auc_score(FRAME.y, FRAME.strong)


def compute_risk(frame, slope=1):
    return expit(slope * frame["strong"])


def compute_both_columns(frame):
    return np.column_stack([1 - compute_risk(frame), compute_risk(frame)])


class Scorecard:
    def predict_proba(self, frame):
        return compute_both_columns(frame)


class ScorecardWithFit(Scorecard):
    def fit(self, frame, outcomes):
        raise AssertionError("An object without get_params cannot be cloned for training.")


class ScorecardEstimator(Scorecard, BaseEstimator):
    classes_ = (0, 1)

    def predict(self, frame):
        return (frame["strong"] > 0).astype(int)


class ReversedScorecard:
    classes_ = (1, 0)
    feature_names_in_ = ("strong",)

    def predict_proba(self, frame):
        assert list(frame) == ["strong"]
        return compute_both_columns(frame)[:, ::-1]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (compute_risk, "compute_risk"),
        (functools.partial(compute_risk, slope=1), "compute_risk"),
        (lambda frame: compute_risk(frame).sort_values(), "function"),
        (lambda frame: compute_risk(frame).tolist(), "function"),
        (lambda frame: compute_risk(frame).to_frame(), "function"),
        (
            lambda frame: pd.DataFrame(
                {"p_1": compute_risk(frame), "p_0": compute_risk(frame, -1)}
            ),
            "function",
        ),
        (Scorecard(), "Scorecard"),
        (Scorecard().predict_proba, "Scorecard.predict_proba"),
        (ScorecardWithFit(), "ScorecardWithFit"),
        (ScorecardEstimator(), "ScorecardEstimator"),
        (ReversedScorecard(), "ReversedScorecard"),
    ],
)
def test_probabilities_equal_the_source(source, name):
    model = compute_model_results(FRAME, models=source)
    assert (model.name, model.kind, model.fit.origin) == (name, "probability", "loaded")
    assert model.brier.value == pytest.approx(brier_score_loss(FRAME.y, compute_risk(FRAME)))
    top, *others = model.fit.importances
    assert top.feature == "strong"
    assert top.mean_drop > 0.2
    assert not any(importance.mean_drop for importance in others)


@pytest.mark.parametrize(
    ("keys", "expected_columns"),
    [
        ({}, [*FEATURES, "region"]),
        ({"drops": "noise"}, ["strong", "mild", "region"]),
        ({"features": ["key", "strong"]}, ["key", "strong"]),
    ],
)
def test_function_gets_features_and_segments_but_no_other_role(keys, expected_columns):
    received_columns = set()

    def record_columns(frame):
        received_columns.add(tuple(frame))
        return frame["strong"]

    frame = FRAME.assign(region=["a", "b"] * 60, key=range(120), month="2026-01", old=FRAME.mild)
    roles = {"segments": ["region", "y"], "id": "key", "period": "month", "scores": "old"}
    compute_results(frame, models=record_columns, **roles, **keys)
    assert received_columns == {tuple(expected_columns)}


def test_mutation_affects_neither_the_data_nor_another_model():
    def overwrite_inputs(frame):
        scores = frame.pop("strong")
        frame.loc[:, "mild"] = 0.0
        return scores

    frame = FRAME.copy()
    results = compute_results(frame, models={"a": overwrite_inputs, "b": lambda rows: rows.mild})
    assert results.model("a").auc.value == pytest.approx(EXPECTED_AUC)
    assert results.model("b").auc.value == pytest.approx(roc_auc_score(FRAME.y, FRAME.mild))
    pd.testing.assert_frame_equal(frame, FRAME)


@pytest.mark.parametrize(
    ("function", "keys"),
    [
        (lambda frame: 600 + 50 * frame["strong"], {}),
        (lambda frame: frame["strong"], {"kinds": "margin"}),
        (lambda frame: 100 * compute_risk(frame), {"kinds": {"m": "percent"}}),
        (lambda frame: (frame["strong"] > 0) * 1.0, {}),
    ],
)
def test_kind_and_metrics_equal_those_of_a_score_column(function, keys):
    frame = TEXT_FRAME.assign(m=function(FRAME))
    expected = compute_model_results(frame, scores="m", positive="bad", **keys)
    results = compute_results(TEXT_FRAME, models={"m": function}, positive="bad", **keys)
    model = results.models[0]
    assert (model.kind, model.auc, model.brier) == (expected.kind, expected.auc, expected.brier)
    assert not [omission for omission in results.not_assessed if omission.reason == "model_failed"]


@pytest.mark.parametrize(
    ("frame", "positive", "function"),
    [
        (TEXT_FRAME, "bad", lambda frame: frame.strong > 0),
        (TEXT_FRAME, "good", lambda frame: np.where(frame.strong > 0, "bad", "good")),
        (FRAME, 0, lambda frame: (frame.strong > 0).astype(int)),
    ],
)
def test_flags_and_labels_are_predictions(frame, positive, function):
    model = compute_model_results(frame, models=function, positive=positive)
    assert model.kind == "label"
    assert model.at_cutoff.accuracy.value == accuracy_score(FRAME.y, FRAME.strong > 0)


def test_multiclass_columns_are_in_label_order(caplog):
    frame = MULTICLASS_FRAME
    estimator = LogisticRegression().fit(frame[FEATURES], frame.y)
    expected = roc_auc_score(frame.y, estimator.predict_proba(frame[FEATURES]), multi_class="ovr")
    models = {
        "sorted": lambda rows: estimator.predict_proba(rows),
        "reversed": lambda rows: estimator.predict_proba(rows)[:, ::-1],
    }
    classes = {"reversed": ["c02", "c01", "c00"]}
    for model in compute_results(frame, models=models, model_classes=classes).models:
        assert model.auc.value == pytest.approx(expected)
    assert "columns of sorted are taken as" in caplog.text
    assert "columns of reversed" not in caplog.text


def test_ambiguous_columns_require_model_classes():
    keys = {"models": Scorecard(), "positive": "bad"}
    assert "model_classes" in capture_error(TEXT_FRAME, **keys)
    model = compute_model_results(TEXT_FRAME, model_classes=["good", "bad"], **keys)
    assert model.auc.value == pytest.approx(EXPECTED_AUC)


def test_several_lambdas_are_numbered():
    results = compute_results(FRAME, models=[lambda x: x.mild, lambda x: x.strong])
    assert results.ranking == ["function 2", "function 1"]


def test_polars_data_reaches_the_function_as_polars():
    model = compute_model_results(pl.from_pandas(FRAME), models=lambda x: x.get_column("strong"))
    assert model.auc.value == pytest.approx(EXPECTED_AUC)


def test_misaligned_scores_cause_a_warning(caplog):
    compute_results(FRAME, models={"aligned": compute_risk, "sorted": lambda x: np.sort(x.strong)})
    assert "sorted returns other values when the rows are reversed" in caplog.text
    assert "aligned returns" not in caplog.text


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda frame: frame.strong[1:], "returns 119 values for 120 rows"),
        (lambda frame: frame.strong.set_axis(frame.index + 1), "returns an index that differs"),
        (lambda frame: frame.strong.where(frame.index > 2), "infinite value for 3 of 120 rows"),
        (lambda frame: frame["y"], "raised KeyError: 'y'"),
        (lambda frame: None, "returns None"),
        (lambda frame: 0.5, "returns a value of type float"),
        (lambda frame: frame.to_numpy(), "returns 3 scores for each row, but there are 2 classes"),
        (lambda frame: frame[["strong", "mild"]], "do not name the classes"),
        (lambda frame: ["maybe"] * len(frame), "which is not one of the classes"),
        (lambda frame: compute_risk(frame).where(frame.index > 0, 7), "7, which is not between"),
    ],
)
def test_invalid_output_has_a_clear_error(function, message):
    assert message in capture_error(FRAME, models={"rule": function})


def test_pickled_scorecard_scores_new_rows(tmp_path):
    model_path, data_path, out = (tmp_path / name for name in ("m.pkl", "new.csv", "out.csv"))
    model_path.write_bytes(pickle.dumps(Scorecard()))
    FRAME[FEATURES].to_csv(data_path, index=False)
    with pytest.raises(ReporterError, match="no feature column"):
        write_predictions(model_path, data_path, out, trust_pickle=True)
    write_predictions(model_path, data_path, out, features=["strong"], trust_pickle=True)
    np.testing.assert_allclose(pd.read_csv(out).score, compute_risk(FRAME))
