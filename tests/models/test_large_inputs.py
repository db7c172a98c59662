"""Importance screening, feature parsing, sparse matrices and chunked scoring."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import reporter
from reporter.commands.recompute import recompute_report
from reporter.config import ReadConfig
from reporter.dataset.features import parse_feature_column
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from reporter.models import importance, preprocessing, sklearn_predictor
from reporter.models.importance import FeaturePermuter
from reporter.predictions import ModelOutput, Targets
from tests.support import (
    compute_model_results,
    compute_results,
    extract_html_text,
    find_findings,
    make_features_frame,
)


def save_report(data_path, output_directory):
    report = reporter.compare(data_path, target="y", models=["logistic"], format="html")
    report.save(output_directory)
    return report.results.models[0]


@pytest.mark.parametrize("class_count", [2, 3])
def test_screening_keeps_interacting_features_with_few_predictions(class_count):
    rng, row_counts = np.random.default_rng(0), []
    frame = pd.DataFrame(rng.normal(size=(300, 450))).add_prefix("x")
    noise_weights = rng.normal(0, 0.02, 450)

    def score_rows(rows, _):
        row_counts.append(len(rows))
        scores = (rows.x7 * rows.x449 + rows.x200).to_numpy() + rows.to_numpy() @ noise_weights
        if class_count == 3:
            scores = np.column_stack([np.zeros(len(rows)), scores, -scores])
        return ModelOutput("", "margin", scores)

    targets = Targets(rng.integers(class_count, size=300))
    names = FeaturePermuter(score_rows, frame, targets, seed=1).select_features()
    assert len(set(names)) == 100
    assert {"x7", "x200", "x449"} <= set(names)
    assert sum(row_counts) < len(frame) * len(frame.columns) / 2


def test_screened_report_matches_and_verifies_an_unscreened_one(tmp_path, monkeypatch):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(1200, 5))).add_prefix("x")
    data_path = tmp_path / "wide.csv"
    noise.join(make_features_frame(1200)).round(3).to_csv(data_path, index=False)
    unscreened_fit = save_report(data_path, tmp_path / "unscreened").fit
    monkeypatch.setattr(importance, "MAX_MEASURED_FEATURES", 3)
    fit = save_report(data_path, tmp_path / "screened").fit

    assert [x.feature for x in fit.importances[:2]] == ["strong", "mild"]
    assert len(fit.unmeasured_features) == 5
    assert fit.importances == [
        x for x in unscreened_fit.importances if x.feature not in fit.unmeasured_features
    ]
    text = extract_html_text((tmp_path / "screened/report.html").read_text(encoding="utf-8"))
    assert "Measured for the 3 features that" in text

    mismatches, notes = recompute_report(tmp_path / "unscreened", [data_path], False)
    assert not mismatches
    assert any("a later release screens the features" in note for note in notes)
    results_path = tmp_path / "screened/results.json"
    stored = json.loads(results_path.read_text(encoding="utf-8"))
    stored["models"][0]["fit"] |= {"unmeasured_features": []}
    results_path.write_text(json.dumps(stored), encoding="utf-8")
    (mismatch,), _ = recompute_report(tmp_path / "screened", [data_path], False)
    assert "unmeasured_features" in mismatch


def test_formatted_numbers_keep_their_rows():
    cells = ["1.234,5", None, " 2,5", "NA", "n/a", "2,5", "7"]
    table = read_table(
        pd.DataFrame({"x": cells}), ColumnSelection(ReadConfig(), text_columns=("x",))
    )
    np.testing.assert_array_equal(
        parse_feature_column(table, "x", ReadConfig()).values,
        [1234.5, np.nan, 2.5, np.nan, np.nan, 2.5, 7],
    )


def test_imputed_medians_match_scikit_learn():
    frame = pd.DataFrame({"odd": [1, np.nan, 9, 2], "even": [4, 1, 2, 8.0], "empty": np.nan})
    preprocessor, matrix = preprocessing.fit_preprocessor(frame, False, False)
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    np.testing.assert_array_equal(matrix, imputer.fit_transform(frame))
    np.testing.assert_array_equal(preprocessor.transform(frame * np.nan)[0, :3], [2, 3, 0])


def test_sparse_fit_and_chunked_scores_match_a_dense_pipeline(monkeypatch):
    rng = np.random.default_rng(2)
    codes = rng.integers(30, size=(1200, 2))
    features = "level" + pd.DataFrame(codes, columns=["first", "second"]).astype(str)
    outcomes = (codes[:, 0] / 10 + rng.logistic(size=1200) > 1.5).astype(int)
    _, matrix = preprocessing.fit_preprocessor(features, True, True)
    assert matrix.nnz == codes.size

    monkeypatch.setattr(sklearn_predictor, "CHUNK_SIZE", 256)
    model = compute_model_results(features.assign(y=outcomes), models=["logistic"])
    x_train, x_test, y_train, y_test = train_test_split(
        features, outcomes, random_state=1, stratify=outcomes
    )
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), LogisticRegression())
    scores = pipeline.fit(x_train, y_train).predict_proba(x_test)[:, 1]
    assert model.auc.value == pytest.approx(roc_auc_score(y_test, scores), abs=1e-4)
    assert sorted(x.value for x in model.fit.coefficients) == pytest.approx(
        sorted(pipeline[-1].coef_[0]), abs=1e-5
    )


def test_function_gets_the_columns_that_pandas_reads(tmp_path):
    columns = {
        "decimals": ["0.25", "", "-1e-3", "7"],
        "integers": ["1", "2", "3", "4"],
        "whole_floats": ["1.0", "2.0", "3.0", "4.0"],
        "percentages": ["2.5%", "5%", "2.5%", "5%"],
        "y": [0, 1, 0, 1],
    }
    paths, frames = [tmp_path / "first.csv", tmp_path / "second.csv"], []
    pd.DataFrame(columns).to_csv(paths[0], index=False)
    pd.DataFrame(columns)[::-1].to_csv(paths[1], index=False)

    def compute_scores(frame):
        frames.append(frame)
        return frame.integers / 5

    reporter.compare(paths, target="y", models={"function": compute_scores})
    expected = pd.concat(map(pd.read_csv, paths), ignore_index=True).drop(columns="y")
    pd.testing.assert_frame_equal(frames[0], expected)


@pytest.mark.parametrize("category_count", [3, 48, 49, 50, 300])
@pytest.mark.parametrize("blank_count", [0, 1, 40])
def test_frequent_categories_are_encoded_as_with_all_listed(category_count, blank_count):
    rng = np.random.default_rng(category_count)
    names = [f"v{index:03}" for index in range(category_count + 1)]
    # Counts of 1 to 3 tie at the limit, and the last name occurs only after the fit.
    values = [*np.repeat(names[:-1], rng.integers(1, 4, category_count)), *[None] * blank_count]
    dtype = pd.CategoricalDtype(pd.Index(names, dtype=object))
    frame, new_frame = (pd.DataFrame({"c": x}, dtype=dtype) for x in (values, [*names, None]))
    preprocessor, matrix = preprocessing.fit_preprocessor(frame, True, False)
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=50)
    np.testing.assert_array_equal(matrix, encoder.fit_transform(frame).toarray())
    np.testing.assert_array_equal(
        preprocessor.transform(new_frame), encoder.transform(new_frame).toarray()
    )
    expected_names = [f"categories__{name}" for name in encoder.get_feature_names_out()]
    assert list(preprocessor.get_feature_names_out()) == expected_names


def test_in_place_transformer_does_not_change_the_features(tmp_path):
    frame = make_features_frame().round(2)
    frame = frame.assign(strong=frame.strong + 100)
    frame.to_csv(data_path := tmp_path / "data.csv", index=False)
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    model.fit(frame[["strong"]].copy(), frame.y)
    (drift,) = compute_results(data_path, models=[model]).monitoring.feature_drift
    assert drift.reference.edges[4] == pytest.approx(frame.strong.median(), abs=0.02)


def test_moved_feature_is_named_among_hundreds_and_an_earlier_report_verifies(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 200))).add_prefix("x")
    frame = noise.join(make_features_frame()).assign(month=np.repeat([202601, 202602], 150))
    frame.loc[150:, "strong"] += 3
    frame.round(2).to_csv(data_path := tmp_path / "wide.csv", index=False)
    model = LogisticRegression(C=0.01).fit(frame.drop(columns=["y", "month"])[:150], frame.y[:150])
    model.coef_[0, 200] = 2
    joblib.dump(model, model_path := tmp_path / "model.joblib")
    report = reporter.compare(
        data_path, target="y", models=[model_path], period="month", trust_pickle=True
    )
    assert find_findings(report.results, "psi")[0].moved_inputs == ("strong",)

    report.save(directory := tmp_path / "report", format="html")
    stored = json.loads((directory / "results.json").read_text(encoding="utf-8"))
    stored["monitoring"]["feature_drift"] = []
    for check in stored["checks"]:
        check["moved_inputs"] = check.get("moved_inputs") and []
    (directory / "results.json").write_text(json.dumps(stored), encoding="utf-8")
    mismatches, notes = recompute_report(directory, [data_path, model_path], True)
    assert not mismatches
    assert any("drift of any number of features" in note for note in notes)
