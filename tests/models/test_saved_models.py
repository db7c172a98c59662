"""Loading fitted models, and scoring new rows with them."""

import hashlib
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from reporter.models.catalog import MODEL_CATALOG
from reporter.results import Results
from tests.support import capture_error, compute_model_results, compute_results, make_features_frame

FRAME = make_features_frame().assign(y=lambda rows: np.where(rows.y, "bad", "good"))
FEATURES = FRAME.drop(columns="y")


def test_lightgbm_matches_columns_and_labels():
    booster = LGBMClassifier(n_estimators=20, verbose=-1).fit(FEATURES, FRAME.y)
    joblib.dump(booster, "booster.joblib")
    shuffled = FRAME[["noise", "y", "mild", "strong"]].assign(unused="text")
    results = compute_results(shuffled, models="booster.joblib", positive="bad", trust_pickle=True)
    expected = roc_auc_score(FRAME.y == "bad", booster.predict_proba(FEATURES)[:, 0])
    assert results.models[0].auc.value == pytest.approx(expected)
    assert results.data.rows_evaluated == len(FRAME)
    expected_sha256 = hashlib.sha256(Path("booster.joblib").read_bytes()).hexdigest()
    assert results.provenance.inputs[1].sha256 == expected_sha256


def test_train_by_dotted_name():
    results = compute_results(
        FRAME, models="lightgbm.LGBMClassifier:verbose=-1,n_estimators=9", positive="bad"
    )
    assert results.models[0].auc.value > 0.75
    assert "lightgbm" in results.provenance.versions


class TouchOnUnpickle:
    def __reduce__(self):
        return Path.touch, (Path("loaded"),)


@pytest.mark.parametrize("name", ["model.pkl", "model.skops"])
def test_untrusted_pickle_is_not_loaded(name):
    Path(name).write_bytes(pickle.dumps(TouchOnUnpickle()))
    assert "trust_pickle=True" in capture_error(FRAME, models=name, positive="bad")
    assert not Path("loaded").exists()


def test_skops_untrusted_types():
    fitted = LogisticRegression().fit(FEATURES, FRAME.y)
    skops.io.dump(fitted, "plain.skops")
    assert (
        compute_model_results(FRAME, models="plain.skops", positive="bad").auc
        == compute_model_results(FRAME, models=fitted, positive="bad").auc
    )
    skops.io.dump(make_pipeline(FunctionTransformer(abs), fitted), "code.skops")
    assert "builtins.abs" in capture_error(FRAME, models="code.skops", positive="bad")


def test_model_data_mismatch():
    unnamed_model = LogisticRegression().fit(FEATURES.to_numpy(), FRAME.y)
    assert "`features`" in capture_error(FRAME, models=unnamed_model, positive="bad")
    model = compute_model_results(
        FRAME, models=unnamed_model, positive="bad", features=list(FEATURES)
    )
    assert model.auc.value > 0.8
    named_model = LogisticRegression().fit(FEATURES, FRAME.y)
    assert 'no column "mild"' in capture_error(
        FRAME.drop(columns="mild"), models=named_model, positive="bad"
    )
    assert "`model_classes`" in capture_error(make_features_frame(), models=named_model)


@pytest.mark.parametrize("class_count", [2, 3])
def test_predict_reproduces_run_scores(command, class_count):
    frame = make_features_frame(160, classes=class_count).assign(
        key=[f"={n}+1" for n in range(160)],
        job=np.resize(["clerk", "pilot", None, "7"], 160),
        opened=pd.date_range("2024-01-13", periods=160),
    )
    frame.to_csv("table.csv", index=False)
    frame.drop(columns="y").iloc[::-1, ::-1].to_csv("new.csv", index=False, sep=";", decimal=",")
    names = (
        [family.names[0] for family in MODEL_CATALOG] if class_count == 2 else ["svm", "logistic"]
    )
    models = " ".join(f"--model {name}" for name in names)
    command(
        f"run table.csv --target y {models} --id key --save-models --save-predictions --format "
        "html --out out"
    )
    expected = pd.read_csv("out/predictions.csv")
    assert len(expected) == 40
    assert expected.key.str.startswith("'=").all()
    for name in names:
        command(f"predict out/models/{name}.skops new.csv --id key --out {name}.csv")
        actual = pd.read_csv(f"{name}.csv").set_index("key").loc[expected.key]
        actual_column = "score" if class_count == 2 else "score c01"
        expected_column = name if class_count == 2 else f"{name} score c01"
        assert list(actual[actual_column]) == pytest.approx(
            list(expected[expected_column]), abs=1e-12
        )
        assert list(actual.predicted) == list(expected[f"{name} predicted"])
    reloaded = compute_model_results("table.csv", models="out/models/svm.skops")
    trained = Results.read(Path("out")).model("svm")
    assert reloaded.at_cutoff.threshold == (trained.recommended and trained.recommended.threshold)
    result = command("predict out/models/svm.skops new.csv --out svm.csv", status=1)
    assert "already exists" in result.stderr


@pytest.mark.parametrize(
    "values", [["?", "n/a", "ok"], ["01", "1", "true"], pd.Categorical([3, 1, 2])]
)
def test_fitted_model_gets_raw_columns(values):
    frame = FRAME.assign(code=pd.Series(values).take(pd.qcut(FRAME.strong, 3, labels=False)).array)
    fitted = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(frame[["code"]], frame.y)
    expected = roc_auc_score(frame.y == "bad", fitted.predict_proba(frame[["code"]])[:, 0])
    assert compute_model_results(frame, models=fitted, positive="bad").auc.value == pytest.approx(
        expected
    )


def test_predict_case_variants_and_unseen_categories(command):
    frame = make_features_frame().assign(
        job=lambda rows: np.where(rows.noise + rows.y > 0.5, "Pilot", "Clerk")
    )
    frame.to_csv("table.csv", index=False)
    frame.assign(job=["diver", *frame.job[1:].str.upper()]).to_csv("new.csv", index=False)
    command("run table.csv --target y --model logistic --save-models --format html --out out")
    command("predict out/models/logistic.skops table.csv --out a.csv")
    result = command("predict out/models/logistic.skops new.csv --out b.csv")
    assert '"diver" in "job"' in result.stderr
    assert pd.read_csv("a.csv")[1:].equals(pd.read_csv("b.csv")[1:])

    command_line = (
        "run table.csv --target y --model out/models/logistic.skops --out out --overwrite"
    )
    assert "this run's model" in command(command_line, status=1).stderr


def test_unnamed_features_with_unknown_suffix(command):
    frame, names = make_features_frame(), ["strong", "mild"]
    frame.to_csv("rows.csv", index=False)
    model = LogisticRegression().fit(frame[names].to_numpy(), frame.y)
    joblib.dump(model, "model.dat")
    options = "--trust-pickle --feature strong --feature mild"
    command(f"predict model.dat rows.csv --out scores.csv {options}")
    expected = model.predict_proba(frame[names].to_numpy())[:, 1]
    assert pd.read_csv("scores.csv").score.to_numpy() == pytest.approx(expected)
    command(f"run rows.csv --target y --model ./model.dat --format html --out out {options}")
    assert "recomputed values" in command("verify out --data rows.csv --trust-pickle").output
