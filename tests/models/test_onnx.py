"""ONNX models give the scores of onnxruntime, and of their source estimators."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, LinearSVC

from reporter.models.loaders import load_model
from reporter.results import Results
from tests.support import capture_error, compute_model_results, expit, make_features_frame

FRAME = make_features_frame(rows=90)
FEATURES = ("strong", "mild")
MATRIX = FRAME[list(FEATURES)].to_numpy(np.float32)
TARGETS = {2: FRAME.y, 3: make_features_frame(rows=90, classes=3).y}
WEIGHTS = np.array([[-1, 2, 0.5], [3, 1, -1]], dtype=np.float32)
MODEL_PATH = Path("model.onnx")


@pytest.fixture(autouse=True)
def onnxruntime(import_extra):
    return import_extra("onnxruntime")


@pytest.fixture
def export_estimator(import_extra):
    def export_model(estimator, inputs=MATRIX, **options):
        options = {type(estimator): options} if options else None
        to_onnx = import_extra("skl2onnx").to_onnx
        model = to_onnx(estimator, inputs[:1], options=options, target_opset=17)
        MODEL_PATH.write_bytes(model.SerializeToString())

    return export_model


@pytest.fixture
def export_network(import_extra):
    """A function that writes a linear layer and an activation, like a neural network."""
    onnx = import_extra("onnx")
    helper = onnx.helper

    def export_model(width, activation="Identity", output="output", batch_size="N", **save_options):
        graph = helper.make_graph(
            [
                helper.make_node("MatMul", ["input", "weights"], ["linear"]),
                helper.make_node(activation, ["linear"], [output]),
            ],
            "network",
            [helper.make_tensor_value_info("input", onnx.TensorProto.FLOAT, [batch_size, 2])],
            [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [batch_size, width])],
            [onnx.numpy_helper.from_array(WEIGHTS[:, :width].copy(), "weights")],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, {"feature_names": '["strong", "mild"]'})
        onnx.save(model, MODEL_PATH, **save_options)

    return export_model


def score_model_file(frame=FRAME):
    model = load_model(MODEL_PATH, "model", trusts_pickle=False, features=FEATURES)
    return model.compute_output(frame, model.labels), model.labels


@pytest.mark.parametrize("class_count", [2, 3])
def test_pipeline_with_categories_and_blanks(class_count, export_estimator, onnxruntime, command):
    inputs = pd.DataFrame(
        {
            "debt_ratio": FRAME.strong.mask(FRAME.index % 9 == 0).astype(np.float32),
            "region": pd.Series(np.where(FRAME.mild > 0, "01", "02")).mask(FRAME.noise > 1),
            "term": FRAME.index % 3,
        }
    ).astype({"region": object})
    target = TARGETS[class_count]
    preprocessing = make_column_transformer(
        (SimpleImputer(), ["debt_ratio"]), (OneHotEncoder(), ["region", "term"])
    )
    pipeline = make_pipeline(preprocessing, LogisticRegression()).fit(inputs, target)
    export_estimator(pipeline, inputs.dropna())
    session = onnxruntime.InferenceSession(MODEL_PATH)
    columns = inputs.fillna({"region": "nan"})
    _, maps = session.run(None, {name: columns[[name]].to_numpy() for name in columns})
    expected = pd.DataFrame(maps).to_numpy()
    assert expected == pytest.approx(pipeline.predict_proba(inputs), abs=1e-5)
    expected = expected[:, 1:] if class_count == 2 else expected

    # Some versions of skl2onnx replace the hyphen of a column name.
    frame = inputs.assign(y=target).rename(columns={"debt_ratio": "debt-ratio"})
    frame.to_csv("rows.csv", index=False)
    command("predict model.onnx rows.csv --out scores.csv")
    assert pd.read_csv("scores.csv").filter(like="score").to_numpy() == pytest.approx(expected)
    command("run rows.csv --target y --model model.onnx --format html --out out")
    expected_auc = roc_auc_score(target, expected.squeeze(), multi_class="ovr")
    for model in (
        Results.read(Path("out")).models[0],
        compute_model_results(frame, models=session),
    ):
        assert (model.kind, model.auc.value) == ("probability", pytest.approx(expected_auc))
        assert model.fit.importances[0].feature == "debt_ratio"
        assert model.fit.saved_with.startswith("skl2onnx 1.")
    assert "missing values" in capture_error(frame.assign(term=np.nan), models=MODEL_PATH)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    ("estimator", "options", "kind"),
    [
        (LogisticRegression(), {"zipmap": False}, "probability"),
        (LogisticRegression(), {"zipmap": "columns"}, "probability"),
        (GaussianNB(), {"zipmap": False}, "probability"),
        (LogisticRegression(), {"raw_scores": True}, "margin"),
        (GradientBoostingClassifier(n_estimators=3), {"raw_scores": True}, "margin"),
        (LinearSVC(), {}, "margin"),
        (SVC(), {}, "margin"),
    ],
)
def test_output_formats(estimator, options, kind, class_count, export_estimator):
    export_estimator(estimator.fit(MATRIX, TARGETS[class_count]), **options)
    output, labels = score_model_file()
    if kind == "margin":
        expected = estimator.decision_function(MATRIX)
    else:
        expected = estimator.predict_proba(MATRIX)[:, 1 if class_count == 2 else slice(None)]
    assert (output.kind, labels) == (kind, tuple(map(str, estimator.classes_)))
    assert output.scores == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("keywords", "kind", "expected"),
    [
        ({"width": 1, "activation": "Sigmoid"}, "probability", expit(MATRIX @ WEIGHTS[:, 0])),
        ({"width": 1, "output": "logits", "batch_size": 8}, "margin", MATRIX @ WEIGHTS[:, 0]),
        ({"width": 2, "batch_size": 1}, "margin", MATRIX @ (WEIGHTS[:, 1] - WEIGHTS[:, 0])),
        ({"width": 3, "activation": "Softmax"}, "probability", softmax(MATRIX @ WEIGHTS, axis=1)),
    ],
)
def test_network_outputs(keywords, kind, expected, export_network):
    export_network(**keywords)
    output, _ = score_model_file()
    assert (output.kind, output.scores) == (kind, pytest.approx(expected, abs=1e-5))


def test_multiclass_logits_are_log_odds(export_network):
    export_network(width=3)
    scores = score_model_file()[0].scores
    assert expit(scores) == pytest.approx(softmax(MATRIX @ WEIGHTS, axis=1), abs=1e-5)


def test_unnamed_logit_requires_model_classes(export_network):
    export_network(width=1)
    assert "may be a regressor" in capture_error(FRAME, models=MODEL_PATH)
    model = compute_model_results(FRAME, models=MODEL_PATH, model_classes=[0, 1])
    assert model.auc.value == pytest.approx(roc_auc_score(FRAME.y, MATRIX @ WEIGHTS[:, 0]))


def test_external_data_is_hashed(export_network, command):
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    export_network(width=1, activation="Sigmoid", **options)
    FRAME.to_csv("rows.csv", index=False)
    command("run rows.csv --target y --model model.onnx --format html --out out")
    weights_path = Path("weights.bin")
    model = Results.read(Path("out")).models[0]
    assert model.auc.value == pytest.approx(roc_auc_score(FRAME.y, MATRIX @ WEIGHTS[:, 0]))
    assert hashlib.sha256(weights_path.read_bytes()).hexdigest() in str(model.fit.properties)
    command("verify out --data rows.csv")
    weights_path.write_bytes(weights_path.read_bytes() + b"\0")
    assert "external_data" in command("verify out --data rows.csv", status=1).output
    weights_path.unlink()
    assert 'weights in "weights.bin"' in capture_error(FRAME, models=MODEL_PATH)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (LinearRegression(), "is a regressor"),
        (KMeans(2, random_state=0), "distances"),
        (SVC(decision_function_shape="ovo"), "one-vs-one"),
    ],
)
def test_unsupported_estimators(estimator, message, export_estimator):
    target = TARGETS[3].factorize()[0] if isinstance(estimator, SVC) else FRAME.y
    export_estimator(estimator.fit(MATRIX, target))
    assert message in capture_error(FRAME.assign(y=target), models=MODEL_PATH, features=FEATURES)


def test_external_data_outside_directory(export_network):
    options = {"save_as_external_data": True, "location": "___weights", "size_threshold": 0}
    export_network(width=2, **options)
    Path("___weights").rename("weights")
    path = Path("models/model.onnx")
    path.parent.mkdir()
    path.write_bytes(MODEL_PATH.read_bytes().replace(b"___weights", b"../weights"))
    assert "not a file in the model's directory" in capture_error(FRAME, models=path)


def test_invalid_inputs_and_damaged_file(export_estimator):
    export_estimator(LogisticRegression().fit(MATRIX, FRAME.y))
    assert "its 2 features cannot be matched" in capture_error(FRAME, models=MODEL_PATH)
    keys = {"models": MODEL_PATH, "features": FEATURES}
    assert '"mild" holds text' in capture_error(FRAME.assign(mild="high"), **keys)
    frame = FRAME.assign(mild=FRAME.mild.mask(FRAME.index == 0))
    assert 'missing values in "mild"' in capture_error(frame, **keys)
    MODEL_PATH.write_bytes(MODEL_PATH.read_bytes()[:150])
    assert "is damaged" in capture_error(FRAME, **keys)
    MODEL_PATH.write_bytes(bytes(150))
    assert "is damaged" in capture_error(FRAME, **keys)


def test_telemetry_is_disabled_before_import(export_network):
    export_network(width=2)
    script = """
import os, pathlib, sys
from reporter.models.loaders import load_model
def print_setting(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
        if os.environ["ORT_DISABLE_TELEMETRY"] != "1":
            os._exit(1)
assert "onnxruntime" not in sys.modules
sys.addaudithook(print_setting)
sys.modules["onnx"] = None
load_model(pathlib.Path("model.onnx"), "model", False, ())
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["1"]


def test_run_does_not_import_scikit_learn(export_estimator):
    export_estimator(LogisticRegression().fit(MATRIX, FRAME.y))
    FRAME.to_csv("data.csv", index=False)
    script = f"""
import sys, reporter, reporter.commands.predict
reporter.compare("data.csv", target="y", models=["model.onnx"], features={FEATURES})
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
