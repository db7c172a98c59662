"""The saved-model format, and the validation of model files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import __version__ as sklearn_version
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import reporter
from tests.support import capture_error, compute_model_results, make_features_frame

FRAME = make_features_frame()
FEATURES = FRAME.drop(columns="y")
MANIFEST_MEMBER = "model-reporter.json"


def rewrite_archive(path, edit_member):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, edit_member(name, content))


def edit_manifest(path, **changes):
    rewrite_archive(
        path,
        lambda name, content: (
            json.dumps(json.loads(content) | changes) if name == MANIFEST_MEMBER else content
        ),
    )


@pytest.fixture
def saved_path():
    report = reporter.compare(FRAME, target="y", models="logistic", save_models=True, format="html")
    report.save("out")
    return Path("out/models/logistic.skops")


def test_manifest_versions_and_probe(saved_path):
    with zipfile.ZipFile(saved_path) as archive:
        manifest = json.loads(archive.read(MANIFEST_MEMBER))
        probe = pd.read_parquet(io.BytesIO(archive.read("probe.parquet")))
    assert (manifest["format"], manifest["versions"]) == (2, {"scikit-learn": sklearn_version})
    assert not np.isin(probe, FEATURES).any()
    estimator = skops.io.load(saved_path, trusted=skops.io.get_untrusted_types(file=saved_path))
    assert np.ravel(manifest["probe_scores"]) == pytest.approx(estimator.predict_proba(probe)[:, 1])


def test_version_mismatch_checks_probe(saved_path):
    expected = compute_model_results(FRAME, models=saved_path).auc
    edit_manifest(saved_path, versions={"scikit-learn": "1.2.3"})
    assert compute_model_results(FRAME, models=saved_path).auc == expected
    edit_manifest(saved_path, probe_scores=[[0.5]] * 16)
    assert "pip install scikit-learn==1.2.3" in capture_error(FRAME, models=saved_path)
    edit_manifest(saved_path, format=4)
    assert "newer release" in capture_error(FRAME, models=saved_path)


def test_version_mismatch_without_manifest():
    skops.io.dump(HistGradientBoostingClassifier(max_iter=2).fit(FEATURES, FRAME.y), "model.skops")

    def edit_schema(name, content):
        if name != "schema.json":
            return content
        content = content.replace(f'\\"{sklearn_version}\\"'.encode(), b'\\"1.2.3\\"')
        return content.replace(b'"HalfBinomialLoss"', b'"RemovedLoss"')

    rewrite_archive("model.skops", edit_schema)
    message = capture_error(FRAME, models="model.skops")
    assert "scikit-learn==1.2.3" in message
    assert "trust_pickle" not in message


def test_saved_pipeline_gets_raw_columns(command):
    frame = FRAME.assign(code=np.where(FRAME.strong > 0, 7, 12))
    frame.to_csv("rows.csv", index=False)
    pipeline = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["code"]), remainder="passthrough"),
        LogisticRegression(),
    )
    options = {"save_models": True, "save_predictions": True, "format": "html"}
    reporter.compare("rows.csv", target="y", models={"model": pipeline}, **options).save("out")
    command("predict out/models/model.skops rows.csv --out scores.csv")
    expected = pd.read_csv("out/predictions.csv").set_index("line").model
    actual = pd.read_csv("scores.csv").set_index("line").score[expected.index]
    assert list(actual) == pytest.approx(list(expected))


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(LogisticRegression()),
        CalibratedClassifierCV(DecisionTreeClassifier(max_depth=2), method="isotonic"),
        GridSearchCV(LogisticRegression(), {"C": [1, 2]}),
        GridSearchCV(LogisticRegression(), {"C": [1, 2]}, scoring="roc_auc", cv=StratifiedKFold(3)),
    ],
)
def test_meta_estimators_are_trusted(estimator):
    skops.io.dump(estimator.fit(FEATURES, FRAME.y), "model.skops")
    expected = roc_auc_score(FRAME.y, estimator.predict_proba(FEATURES)[:, 1])
    assert compute_model_results(FRAME, models="model.skops").auc.value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "field", "value"),
    [
        (DecisionTreeClassifier(max_depth=2), "left_child", 10**9),
        (DecisionTreeClassifier(max_depth=2), "right_child", 0),
        (RandomForestClassifier(2, max_depth=2), "feature", 10**8),
        (HistGradientBoostingClassifier(max_iter=2), "left", 10**9),
        (HistGradientBoostingClassifier(max_iter=2), "feature_idx", -5),
    ],
)
def test_invalid_tree_index(estimator, field, value):
    skops.io.dump(estimator.fit(FEATURES, FRAME.y), "model.skops")

    def edit_nodes(name, content):
        if not name.endswith(".npy"):
            return content
        array = np.load(io.BytesIO(content))
        if field not in (array.dtype.names or ()):
            return content
        array[field][0] = value
        buffer = io.BytesIO()
        np.save(buffer, array)
        return buffer.getvalue()

    rewrite_archive("model.skops", edit_nodes)
    assert "index out of range" in capture_error(FRAME, models="model.skops")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("model.bin", b"binf\x00", "an XGBoost model"),
        ("model.pmml", b"<?xml version='1.0'?><PMML/>", "PMML"),
        ("model.pkl", b"", "empty"),
    ],
)
def test_unsupported_format(name, content, expected):
    Path(name).write_bytes(content)
    message = capture_error(FRAME, models=name)
    assert expected in message
    assert "trust_pickle" not in message
