"""The Models section describes a loaded or wrapped model in full."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import sklearn
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import reporter
from reporter.commands.method_changes import list_description_paths
from reporter.models.description import describe_estimator
from reporter.models.introspection import format_parameter
from reporter.results import Results
from tests.support import extract_html_text, make_features_frame

FRAME = make_features_frame(rows=120)
X, Y = FRAME.drop(columns="y"), FRAME.y


@pytest.fixture(scope="module")
def loaded_report(tmp_path_factory):
    """Return a report on a calibrated SVM from a file and an ensemble, and the file's path."""
    path = tmp_path_factory.mktemp("models") / "svm.skops"
    pipeline = make_pipeline(StandardScaler(with_mean=False), SVC(C=3))
    skops.io.dump(CalibratedClassifierCV(pipeline, method="isotonic", cv=2).fit(X, Y), path)
    members = [("a", LogisticRegression(C=2)), ("b", DecisionTreeClassifier(max_depth=2))]
    models = {"svm": path, "vote": VotingClassifier(members, voting="soft").fit(X, Y)}
    report = reporter.compare(FRAME, target="y", models=models, trust_pickle=True, format="html")
    return report, path


def test_section_prints_inner_estimator_versions_and_hash(loaded_report):
    report, path = loaded_report
    text = " ".join(extract_html_text(report.to_html()).split())
    details = text[text.index("Details of svm") : text.index("Details of vote")]
    for expected in (
        "Estimator SVC",
        "Parameters C=3",
        "Pipeline, inside CalibratedClassifierCV(cv=2, method=isotonic)",
        "StandardScaler(with_mean=False)",
        f"Saved with scikit-learn {sklearn.__version__}",
        f"Run with scikit-learn {sklearn.__version__}",
        hashlib.sha256(path.read_bytes()).hexdigest(),
    ):
        assert expected in details
    assert "Member: b DecisionTreeClassifier(max_depth=2)" in text
    assert str(path.parent) not in text


def test_verification_skips_only_descriptions_that_depend_on_the_release(loaded_report):
    results = loaded_report[0].results
    assert list_description_paths(results, results) == [
        "models.svm.fit.libraries",
        "models.vote.fit.libraries",
    ]
    tree = json.loads(results.model_dump_json())
    del tree["models"][0]["fit"]["libraries"]
    assert "models.svm.fit.estimator" in list_description_paths(
        Results.model_validate(tree), results
    )


def make_frozen_search():
    search = GridSearchCV(LogisticRegression(), {"C": [0.5]}, cv=2).fit(X, Y)
    return FixedThresholdClassifier(FrozenEstimator(search), threshold=0.3)


@pytest.mark.parametrize(
    ("make_estimator", "wrappers"),
    [
        (make_frozen_search, ["FixedThresholdClassifier", "FrozenEstimator", "GridSearchCV"]),
        (lambda: OneVsRestClassifier(LogisticRegression(C=0.5)), ["OneVsRestClassifier"]),
        (lambda: BaggingClassifier(LogisticRegression(C=0.5), 2), ["BaggingClassifier"]),
    ],
)
def test_wrappers_are_listed_outermost_first(make_estimator, wrappers):
    description = describe_estimator(make_estimator().fit(X, Y), False)
    assert description.estimator_name == "LogisticRegression"
    assert description.parameters == {"C": "0.5"}
    assert description.wrappers == wrappers


def test_stacking_lists_members_and_final_estimator():
    members = [("svm", make_pipeline(StandardScaler(), SVC(C=2))), ("unused", "drop")]
    description = describe_estimator(StackingClassifier(members, cv=2).fit(X, Y), False)
    assert description.parameters == {"cv": "2"}
    assert description.members == {
        "svm": "Pipeline(StandardScaler(), SVC(C=2))",
        "final estimator": "LogisticRegression()",
    }


@pytest.mark.parametrize(
    "value",
    [
        "/home/jo smith/cache",
        "C:\\Users\\jo smith\\cache",
        Path("/home/jo smith/cache"),
        {"directory": "/home/jo smith/cache"},
        [np.random.RandomState(0)],
        object(),
        make_frozen_search,
    ],
)
def test_parameters_have_no_directory_or_address(value):
    text = format_parameter(value)
    assert text
    assert not re.search(r"0x|jo|smith|home|Users", text)
