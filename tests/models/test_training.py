"""Training and inspection, compared with the equivalent scikit-learn code."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score, roc_curve
from sklearn.model_selection import (
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import reporter
from reporter.exceptions import ConfigError, DataError, ModelError
from reporter.models import estimator_spec
from reporter.models.catalog import MODEL_CATALOG
from tests.support import (
    compute_model_results,
    compute_results,
    extract_html_text,
    get_statuses,
    make_features_frame,
)

REFERENCE_ESTIMATORS = {
    "logistic:C=0.1,class_weight=balanced": LogisticRegression(C=0.1, class_weight="balanced"),
    "logistic:class_weight={0:1,1:4}": LogisticRegression(class_weight={0: 1, 1: 4}),
    "svm": SVC(),
    "svm:kernel=linear,C=10": SVC(kernel="linear", C=10),
    "svm:kernel=poly,degree=2": SVC(kernel="poly", degree=2),
    "svm:kernel=sigmoid": SVC(kernel="sigmoid"),
    "decision_tree:max_depth=3": DecisionTreeClassifier(max_depth=3, random_state=1),
    "forest:n_estimators=15": RandomForestClassifier(15, random_state=1),
    "boosting:max_iter=10": HistGradientBoostingClassifier(max_iter=10),
    "knn": KNeighborsClassifier(),
    "naive-bayes": GaussianNB(),
    "naive-bayes:class_weight=balanced": GaussianNB(priors=[0.5, 0.5]),
    "dummy": DummyClassifier(),
    "sklearn.ensemble.ExtraTreesClassifier:n_estimators=9": ExtraTreesClassifier(9, random_state=1),
}


def split_frame(frame):
    return train_test_split(frame.drop(columns="y"), frame.y, random_state=1, stratify=frame.y)


@pytest.mark.parametrize("model_spec", REFERENCE_ESTIMATORS)
def test_matches_reference_pipeline(model_spec):
    frame = make_features_frame()
    x_train, x_test, y_train, y_test = split_frame(frame)
    pipeline = make_pipeline(StandardScaler(), REFERENCE_ESTIMATORS[model_spec]).fit(
        x_train, y_train
    )
    is_svm = model_spec.startswith("svm")
    scores = pipeline.decision_function(x_test) if is_svm else pipeline.predict_proba(x_test)[:, 1]
    model = compute_model_results(frame, models=model_spec)
    assert model.auc.value == pytest.approx(roc_auc_score(y_test, scores))
    assert (
        model.at_cutoff.confusion_matrix
        == confusion_matrix(y_test, scores >= (0 if is_svm else 0.5)).tolist()
    )


@pytest.mark.parametrize("estimator", [LogisticRegression(), SVC()])
def test_multiclass_matches_reference_pipeline(estimator):
    frame = make_features_frame(400, classes=4)
    x_train, x_test, y_train, y_test = split_frame(frame)
    predicted = make_pipeline(StandardScaler(), estimator).fit(x_train, y_train).predict(x_test)
    model = compute_model_results(frame, models={"model": type(estimator)()})
    assert model.at_cutoff.confusion_matrix == confusion_matrix(y_test, predicted).tolist()


def test_positive_label_symmetry():
    frame = make_features_frame().assign(y=lambda rows: np.where(rows.y, "bad", "good"))
    bad, good = (
        compute_model_results(frame, models="logistic", positive=label) for label in ("bad", "good")
    )
    assert bad.auc.value == pytest.approx(good.auc.value)
    assert bad.fit.coefficients[0].value == -good.fit.coefficients[0].value > 0


def test_threshold_tuned_out_of_fold():
    frame = make_features_frame()
    x_train, _, y_train, _ = split_frame(frame)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    folds = StratifiedKFold(5, shuffle=True, random_state=1)
    scores = cross_val_predict(pipeline, x_train, y_train, cv=folds, method="predict_proba")[:, 1]
    fpr, recall, thresholds = roc_curve(y_train, scores)
    point = compute_model_results(frame, models="logistic").recommended
    assert point.threshold == pytest.approx(thresholds[np.argmax(recall - fpr)])
    assert (point.tuned_on, point.cross_fitted) == ("training", None)


def test_score_column_uses_hold_out():
    frame = make_features_frame().assign(score=lambda rows: rows.strong + 0.1 * rows.noise)
    results = compute_results(frame, scores="score", models="logistic")
    _, x_test, _, y_test = split_frame(frame)
    assert results.models[0].auc.value == pytest.approx(roc_auc_score(y_test, x_test.score))
    assert "score" not in [feature.name for feature in results.features.columns]


def test_cv_mean_and_corrected_t_test():
    frame, folds = make_features_frame(), StratifiedKFold(5, shuffle=True, random_state=1)
    logistic_aucs, knn_aucs = (
        cross_val_score(
            make_pipeline(StandardScaler(), model),
            frame.drop(columns="y"),
            frame.y,
            cv=folds,
            scoring="roc_auc",
        )
        for model in (LogisticRegression(), KNeighborsClassifier())
    )
    results = compute_results(frame, models=["logistic", "knn"], cv=5)
    t_statistic = (logistic_aucs - knn_aucs).mean() / np.sqrt(
        (1 / 5 + 1 / 4) * (logistic_aucs - knn_aucs).var(ddof=1)
    )
    assert [model.auc.value for model in results.models] == pytest.approx(
        [logistic_aucs.mean(), knn_aucs.mean()]
    )
    assert results.comparisons[0].p == pytest.approx(2 * stats.t.sf(abs(t_statistic), 4))
    assert results.data.rows_evaluated == len(frame)


def test_auc_with_shuffled_labels():
    frame = make_features_frame(800).assign(
        y=lambda rows: np.random.default_rng(5).permutation(rows.y)
    )
    results = compute_results(frame, models=[family.names[0] for family in MODEL_CATALOG])
    # Three standard errors of an AUC on 100 against 100.
    assert all(abs(model.auc.value - 0.5) < 3 * np.sqrt(201 / 12e4) for model in results.models)


def test_mixed_type_preprocessing():
    rng = np.random.default_rng(2)
    frame = make_features_frame().assign(
        strong=lambda rows: rows.strong.mask(rows.noise > 1),
        job=rng.choice(["clerk", "pilot", None], 300),
        owner=rng.random(300) < 0.5,
        opened=(pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, 300), "D")).strftime(
            "%d.%m.%Y"
        ),
        amount=rng.integers(1000, 900_000, 300),
        branch="same",
        number=rng.permutation(300) + 5000,
        key=[f"K{n}" for n in range(300)],
    )
    frame.to_csv("raw.csv", index=False)
    results = compute_results("raw.csv", models="logistic")
    kinds = {feature.name: feature.left_out or feature.kind for feature in results.features.columns}
    assert kinds == dict.fromkeys(["strong", "mild", "noise", "owner", "amount"], "number") | {
        "job": "category",
        "opened": "date",
        "branch": "constant",
        "number": "id",
        "key": "id",
    }
    typed = frame.assign(
        opened=pd.to_datetime(frame.opened, dayfirst=True).astype("int64"),
        job=frame.job.fillna("blank"),
    )
    x_train, x_test, y_train, y_test = split_frame(typed)
    numeric_pipeline = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
    )
    preprocessor = make_column_transformer(
        (numeric_pipeline, ["strong", "mild", "noise", "owner", "opened", "amount"]),
        (OneHotEncoder(), ["job"]),
    )
    scores = (
        make_pipeline(preprocessor, LogisticRegression())
        .fit(x_train, y_train)
        .predict_proba(x_test)
    )
    assert results.models[0].auc.value == pytest.approx(roc_auc_score(y_test, scores[:, 1]))
    assert get_statuses(results, "leakage") == {None: "green"}


def test_counts_expanded_before_split():
    frame = make_features_frame(120).assign(n=np.resize([1, 3], 120))
    counted = compute_results(frame, models="logistic", count="n")
    repeated = compute_results(
        frame.loc[frame.index.repeat(frame.n)].drop(columns="n"), models="logistic"
    )
    assert (counted.models[0].auc, counted.findings) == (repeated.models[0].auc, repeated.findings)


def test_target_in_drifts_is_not_feature():
    features = compute_results(
        make_features_frame(), models="logistic", drifts=["y", "mild"]
    ).features
    assert {feature.name for feature in features.columns} == {"strong", "mild", "noise"}


def test_leakage():
    frame = make_features_frame()
    leaking = compute_results(frame.assign(fee=np.where(frame.y, 25.0, np.nan)), models="logistic")
    assert (leaking.checks[0].code, leaking.checks[0].subject, leaking.status) == (
        "leakage",
        "fee",
        "red",
    )
    assert get_statuses(
        compute_results(pd.concat([frame, frame]), models="logistic"), "leakage"
    ) == {None: "red"}
    assert get_statuses(compute_results(frame.round(), models="logistic"), "leakage") == {
        None: "green"
    }


def test_convergence_warning_becomes_finding(command, recwarn):
    make_features_frame().to_csv("table.csv", index=False)
    result = command("run table.csv --target y --model logistic:max_iter=1 --format html")
    assert "Training did not converge" in result.stdout
    assert "onverge" not in result.stderr + str([warning.message for warning in recwarn])


def test_large_svm_approximation(monkeypatch):
    monkeypatch.setattr(estimator_spec, "MAX_EXACT_SVM_ROWS", 500)
    report = reporter.compare(
        make_features_frame(900),
        target="y",
        models=["svm", "svm:kernel=linear", "svm:solver=exact"],
    )
    rbf, linear, exact = report.results.models
    assert [model.fit.estimator for model in (rbf, linear, exact)] == [
        "LinearSVC",
        "LinearSVC",
        "SVC",
    ]
    assert rbf.auc.value == pytest.approx(exact.auc.value, abs=0.03)
    assert "Nystroem" in extract_html_text(report.to_html())


def test_linear_model_inspection():
    frame = make_features_frame(1200)
    x_train, x_test, y_train, y_test = split_frame(frame)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(x_train, y_train)
    drops = permutation_importance(pipeline, x_test, y_test, scoring="roc_auc", random_state=0)
    fit = compute_model_results(frame, models="logistic").fit
    assert [importance.mean_drop for importance in fit.importances] == pytest.approx(
        drops.importances_mean, abs=0.04
    )
    assert [term.odds_ratio for term in fit.coefficients] == pytest.approx(
        np.exp(pipeline[-1].coef_[0])
    )
    assert fit.training_performance.value == pytest.approx(
        roc_auc_score(y_train, pipeline.decision_function(x_train))
    )
    assert (fit.boundary.is_exact, fit.boundary.points) == (False, [])


def test_exact_boundary_with_two_features():
    frame = make_features_frame().drop(columns="noise")
    x_train, _, y_train, _ = split_frame(frame)
    svm = SVC(kernel="linear").fit(x_train, y_train)
    fit = compute_model_results(
        frame, models="svm:kernel=linear", no_scale=True, show_points=True
    ).fit
    boundary = fit.boundary
    corner = pd.DataFrame({"strong": [boundary.x_range[1]], "mild": [boundary.y_range[0]]})
    assert boundary.surface[0][-1] == pytest.approx(svm.decision_function(corner)[0], abs=1e-4)
    assert (boundary.is_exact, boundary.margins) == (True, [-1, 1])
    assert (
        fit.support_vectors
        == sum(point.is_support_vector for point in boundary.points)
        == len(svm.support_)
    )


@pytest.mark.parametrize(
    ("options", "error_class", "expected"),
    [
        ({"models": "logistik"}, ConfigError, 'Did you mean "logistic"?'),
        ({"models": "svm:kernal=linear"}, ConfigError, 'Did you mean "kernel"?'),
        ({"models": "svm:kernel=bent"}, ModelError, "cannot be trained"),
        ({"models": "svm:linear"}, ConfigError, "NAME=VALUE"),
        ({"models": "absent.Classifier"}, ModelError, "cannot be imported"),
        ({"models": "pathlib.Path"}, ConfigError, "not a scikit-learn-compatible classifier"),
        ({"models": LinearRegression()}, ModelError, "not a classifier"),
        ({"models": "svm", "features": "y"}, ConfigError, "cannot also be a feature"),
        (
            {"models": "svm", "drops": ["strong", "mild", "noise"]},
            DataError,
            "no feature to train on",
        ),
        ({"models": "svm", "test_size": 0.001}, DataError, "too few to split"),
    ],
)
def test_invalid_training_options(options, error_class, expected):
    with pytest.raises(error_class, match=re.escape(expected)):
        compute_results(make_features_frame(), **options)
