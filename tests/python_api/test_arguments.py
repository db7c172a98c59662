import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import reporter
from tests.support import make_features_frame

FRAME = make_features_frame(120).set_axis(np.arange(120)[::-1] * 3)
X, Y = FRAME.drop(columns="y"), FRAME.y
SCORE = 1 / (1 + np.exp(-X.strong.to_numpy()))
AUC = roc_auc_score(Y, SCORE)


def get_auc(report, name=None):
    return report.results.model(name or report.results.ranking[0]).auc.value


def list_features(report):
    return [column.name for column in report.results.features.columns]


@pytest.mark.parametrize(
    ("data", "target"),
    [
        (X, Y),
        (X, pd.Categorical(Y)),
        (X.to_numpy(), Y.tolist()),
        (X.to_numpy().tolist(), Y.to_frame()),
        (pl.from_pandas(X), pl.Series(Y.to_numpy())),
        (pa.Table.from_pandas(X), pa.array(Y)),
        (None, Y.to_numpy(bool)),
    ],
)
def test_data_and_target_types(data, target):
    report = reporter.compare(data, target=target, scores={"vendor": SCORE})
    assert get_auc(report, "vendor") == pytest.approx(AUC)


def test_score_forms():
    report = reporter.compare(
        FRAME,
        target="y",
        scores={"column": "strong", "list": SCORE.tolist(), "pair": np.c_[1 - SCORE, SCORE]},
        reverse_scores=-SCORE * 100,
        predicted={"labels": (SCORE > 0.5).astype(int)},
    )
    for name in ("column", "list", "pair", "model"):
        assert get_auc(report, name) == pytest.approx(AUC)
    accuracy = report.results.model("labels").at_cutoff.accuracy.value
    assert accuracy == pytest.approx(accuracy_score(Y, SCORE > 0.5))


@pytest.mark.parametrize("scores", [X.columns[:2], X[["strong", "mild"]], [X.strong, "mild"]])
def test_several_models_without_a_dict(scores):
    report = reporter.compare(FRAME, target="y", scores=scores)
    assert get_auc(report, "mild") == pytest.approx(roc_auc_score(Y, X.mild))


def test_probability_columns_follow_sorted_labels():
    labels = Y.map({1: "bad", 0: "good"})
    probabilities = LogisticRegression().fit(X, labels).predict_proba(X)
    report = reporter.compare(None, target=labels, positive="bad", scores=probabilities)
    assert get_auc(report) == pytest.approx(roc_auc_score(Y, probabilities[:, 0]))


def test_multiclass_array_and_named_columns():
    labels = make_features_frame(120, classes=3).y.map({"c00": "9", "c01": "10", "c02": "2"})
    model = LogisticRegression().fit(X, labels)
    probabilities = model.predict_proba(X)
    named = pd.DataFrame(probabilities, columns=model.classes_).add_prefix("p_").iloc[:, ::-1]
    report = reporter.compare(
        None, target=labels, scores={"array": probabilities}, class_scores={"frame": named}
    )
    expected = log_loss(labels, probabilities)
    assert report.get_metrics().log_loss.tolist() == pytest.approx([expected] * 2)


def test_row_arrays_equal_columns(scores_frame):
    frame = scores_frame
    columns = {"sample_weight": "weight", "period": "month", "id": "loan", "segments": "region"}
    arrays = {key: frame[column] for key, column in columns.items()}
    actual = reporter.compare(None, target=frame.y, scores=frame.good, **arrays).results
    expected = reporter.compare(frame, target="y", scores="good", **columns).results
    assert actual.models == expected.models
    assert actual.data == expected.data


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (X, {"target": Y.sort_index()}, "different order"),
        (X, {"target": Y.reset_index(drop=True)}, "different index"),
        (X, {"target": Y.to_numpy()[1:]}, "length 119.* 120 rows"),
        (X, {"scores": {"a": pd.Series(SCORE)}}, '"a" in `scores` has a different index'),
        (None, {"scores": pd.Series(SCORE)}, "different index from `target`"),
        (X, {"sample_weight": Y.sort_index()}, "different order"),
        (X, {"predicted": ["no", "yes"] * 9}, "length 18"),
        (X, {"scores": np.arange(119)}, "length 119"),
        (X, {"scores": np.ones((120, 3)) / 3}, "3 columns.* 2 classes"),
        (X, {"scores": np.ones((120, 2, 2))}, "3 dimensions"),
        (X, {"reverse_scores": {"b": np.ones((120, 2))}}, "requires one"),
        (X, {"test": X}, r"test=\(X_test, y_test\)"),
        (FRAME, {"target": 1 - Y, "test": FRAME}, "cannot supply the labels"),
        (X, {"test": FRAME}, "pair of arrays"),
        (X, {"test": (X, Y.sort_index())}, "different order"),
        (X, {"test": (X.to_numpy(), Y)}, "both as frames"),
        (FRAME, {"models": "logistic", "features": ["y"]}, "equals the target"),
        (SCORE, {}, "one dimension"),
        ("data.csv", {}, "not a frame in memory"),
        (None, {"target": "y", "scores": "a"}, "data is None"),
    ],
)
def test_invalid_arguments(data, keys, message):
    with pytest.raises(reporter.ReporterError, match=message):
        reporter.compare(data, **{"target": Y, "scores": SCORE} | keys)


def test_arrays_are_not_features_and_inputs_are_not_mutated():
    data = FRAME.assign(label=Y.map({0: "a", 1: "b"}))
    original, scores = data.copy(), SCORE.copy()
    report = reporter.compare(
        data, target=Y.to_numpy(), scores={"Noise": scores}, models="logistic", cluster=range(120)
    )
    assert list_features(report) == ["strong", "mild", "noise"]
    pd.testing.assert_frame_equal(data, original)
    scores[:] = 0
    predictions = report.get_predictions("all")
    assert predictions["Noise"].to_numpy() == pytest.approx(SCORE)
    assert report.get_estimator("logistic").predict_proba(X)[:, 1][
        predictions.role == "evaluation"
    ] == pytest.approx(predictions.logistic[predictions.role == "evaluation"])


def test_source_column_of_derived_target_is_not_a_feature():
    report = reporter.compare(X, target=X.strong > 0, models="logistic")
    assert list_features(report) == ["mild", "noise"]


def test_model_fitted_on_array_receives_array():
    select_columns = FunctionTransformer(lambda array: array[:, :2])
    model = make_pipeline(select_columns, LogisticRegression()).fit(X.to_numpy(), Y)
    report = reporter.compare(X.to_numpy(), target=Y, models={"own": model})
    expected = model.predict_proba(X.to_numpy())[:, 1]
    assert report.get_predictions().own.to_numpy() == pytest.approx(expected)
    assert report.get_estimator("own") is model


def test_test_frame_equals_test_file():
    frame = FRAME.assign(vendor=SCORE)
    train, test = frame[:80], frame[80:]
    test.to_parquet("test.parquet")
    keys = {"models": "logistic", "scores": "vendor", "target": "y"}
    expected = reporter.compare(train, test="test.parquet", **keys).get_metrics()
    pd.testing.assert_frame_equal(
        reporter.compare(train, test=test, **keys).get_metrics(), expected
    )
    report = reporter.compare(
        X[:80].to_numpy(),
        target=Y[:80],
        test=(X[80:].to_numpy(), Y[80:]),
        scores={"vendor": (SCORE[:80], SCORE[80:])},
        models="logistic",
    )
    pd.testing.assert_frame_equal(report.get_metrics(), expected)
    assert report.get_predictions().index.equals(test.index)
    assert report.get_predictions("all").index.equals(frame.index)


def test_file_with_test_frame_records_no_command():
    FRAME.to_csv("train.csv", index=False)
    results = reporter.compare("train.csv", target="y", scores="strong", test=FRAME).results
    assert results.provenance.command is None
    assert [file.role for file in results.provenance.inputs] == ["data", "test"]


def test_hash_covers_arrays_and_saved_data_verifies(command):
    first, second = (
        reporter.compare(X, target=Y, scores={"vendor": scores}, save_data=True, format="html")
        for scores in (np.c_[1 - SCORE, SCORE], np.c_[SCORE, 1 - SCORE])
    )
    assert first.results.data.sha256 != second.results.data.sha256
    first.save("out")
    assert "so do all" in command("verify out --data out/data.parquet").output


def test_function_receives_no_added_column():
    def compute_scores(features):
        assert list(features.columns) == list(X.columns)
        return features.strong

    report = reporter.compare(
        X, target=Y, scores=SCORE, segments={"sign": X.mild > 0}, models={"rule": compute_scores}
    )
    assert get_auc(report, "rule") == pytest.approx(AUC)
