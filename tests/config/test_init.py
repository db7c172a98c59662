import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from reporter.results import Results
from tests.support import expit

RNG = np.random.default_rng(7)
ROW_COUNT = 300
MARGINS = RNG.normal(-0.7, 1.5, ROW_COUNT)
P = expit(MARGINS).round(4)
Q = (1 - P).round(4)
Y = (RNG.random(ROW_COUNT) < P).astype(int)
PREDICTED = (P > 0.5).astype(int)
CONFIDENCE = np.maximum(P, Q)
VECTORS = [f"[{q},{p}]" for q, p in zip(Q, P, strict=True)]
FEATURES = {
    "customer_id": np.argsort(np.argsort(Y + RNG.random(ROW_COUNT))),
    "has_card": RNG.integers(0, 2, ROW_COUNT),
    "credit_score": (650 - 30 * MARGINS + RNG.normal(0, 30, ROW_COUNT)).round(),
    "utilisation": expit(MARGINS + RNG.normal(0, 2, ROW_COUNT)).round(3),
    "region": RNG.choice(["North", "South", "West"], ROW_COUNT),
}


def to_labels(codes, names=("stay", "leave")):
    return np.array(names)[codes]


INCOME_LABELS = ("<=50K", ">50K")
LAYOUTS = {
    # The first column is the target.
    "sas": {
        "risk": Y,
        "F_risk": Y,
        "I_risk": PREDICTED,
        "U_risk": PREDICTED,
        "P_risk0": Q,
        "P_risk1": P,
        "V_risk0": Q.round(1),
        "V_risk1": 1 - Q.round(1),
        "R_risk1": Y - P,
        "EM_EVENTPROBABILITY": P,
        "EM_PROBABILITY": CONFIDENCE,
        "EM_CLASSIFICATION": PREDICTED,
    },
    "sas_negative_event": {"BAD": Y, "EM_EVENTPROBABILITY": Q, "EM_CLASSIFICATION": PREDICTED},
    "sas_punctuation": {
        "pay": to_labels(Y, INCOME_LABELS),
        "I_pay": to_labels(PREDICTED, INCOME_LABELS),
        "P_pay__50K": Q,
        "P_pay_50K": P,
    },
    "h2o": {"plan": to_labels(Y), "predict": to_labels(PREDICTED), "stay": Q, "leave": P},
    "spark": {
        "label": Y.astype(float),
        "plan": to_labels(Y),
        "features": ["(500,[3],[1.0])"] * ROW_COUNT,
        "rawPrediction": [f"[{-margin},{margin}]" for margin in MARGINS],
        "probability": VECTORS,
        "prediction": PREDICTED.astype(float),
    },
    "tidymodels": {
        "plan": to_labels(Y),
        ".pred_class": to_labels(PREDICTED),
        ".pred_stay": Q,
        ".pred_leave": P,
    },
    "knime": {"paid": Y, "Prediction (paid)": PREDICTED, "P (paid=0)": Q, "P (paid=1)": P},
    "azure": {
        "plan": to_labels(1 - Y),
        "Scored Labels": to_labels(1 - PREDICTED),
        "Scored Probabilities": P,
    },
    "ml_net": {
        "Label": Y == 1,
        "PredictedLabel": PREDICTED == 1,
        "Score": MARGINS,
        "Probability": P,
    },
    "ml_net_margin": {"Label": Y == 1, "PredictedLabel": PREDICTED == 1, "Score": MARGINS},
    "nannyml": {"y_true": Y, "y_pred": PREDICTED, "y_pred_proba": P},
    "pycaret": {
        "plan": to_labels(Y),
        "prediction_label": to_labels(PREDICTED),
        "prediction_score": CONFIDENCE,
    },
    "pycaret_2": {"plan": to_labels(Y), "Label": to_labels(PREDICTED), "Score": CONFIDENCE},
    "pycaret_names": {"actual_label": Y, "prediction_label": PREDICTED, "prediction_score": P},
}


def write_report_file(command, columns):
    pd.DataFrame(columns).to_csv("export.csv", index=False)
    command("init export.csv")
    return tomllib.loads(Path("report.toml").read_text())


def run_report_file(command):
    command("run report.toml --format html --out out")
    return Results.read(Path("out"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_export_is_one_model(command, layout):
    columns = list((LAYOUTS[layout] | FEATURES).items())
    order = np.random.default_rng(len(layout)).permutation(len(columns))
    keys = write_report_file(command, dict(columns[index] for index in order))
    assert (keys["target"], keys["id"], keys["segments"]) == (
        columns[0][0],
        "customer_id",
        ["region"],
    )
    (model,) = run_report_file(command).models
    assert model.auc.value == pytest.approx(roc_auc_score(Y, P), abs=1e-4)


@pytest.mark.parametrize("tool", ["h2o", "knime", "pycaret", "sas", "spark", "tidymodels"])
def test_shared_export_is_one_model(command, shared, tool):
    command("init", shared / f"cases/init_{tool}.csv")
    (model,) = run_report_file(command).models
    assert model.auc.value == pytest.approx(0.955 if tool == "h2o" else 0.684, abs=5e-4)


@pytest.mark.parametrize(
    "template", ['Scored Probabilities for Class "{}"', "y_pred_proba_{}", "P_kind{}", None]
)
def test_multiclass_export_is_one_model(command, template):
    rng = np.random.default_rng(1)
    vectors = rng.dirichlet(np.ones(3), ROW_COUNT)
    codes = np.array([rng.choice(3, p=vector) for vector in vectors])
    names = ("car", "cart", "cab") if template else (0, 1, 2)
    scores = {"probability": vectors.tolist()}
    if template:
        scores = dict(zip(map(template.format, names), vectors.T, strict=True))
    predicted = to_labels(vectors.argmax(axis=1), names)
    write_report_file(command, {"kind": to_labels(codes, names), **scores, "predict": predicted})
    (model,) = run_report_file(command).models
    assert model.auc.value == pytest.approx(roc_auc_score(codes, vectors, multi_class="ovr"))


def test_complementary_and_duplicate_columns_are_one_model(command):
    scores = {"prob_good": Q, "prob_bad": P, "pd": P, "challenger": FEATURES["utilisation"]}
    keys = write_report_file(command, {"y": Y, **scores})
    assert keys["models"] == [{"score": "prob_bad"}, {"score": "challenger"}]


def test_confidence_is_kept_beside_another_model(command):
    keys = write_report_file(command, LAYOUTS["pycaret"] | {"champion": FEATURES["utilisation"]})
    assert keys["models"] == [
        {"predicted": "prediction_label", "confidence": "prediction_score"},
        {"score": "champion"},
    ]


def test_ambiguous_target_must_be_chosen(command):
    columns = {"repaid": Y, "score": P, "flag": PREDICTED, "insured": FEATURES["has_card"]}
    assert "target" not in write_report_file(command, columns)
    message = command("run report.toml", status=1).stderr
    assert 'target lines: "repaid" or "insured".' in message
    path = Path("report.toml")
    path.write_text(path.read_text().replace('# target = "repaid"', 'target = "repaid"'))
    assert run_report_file(command).models[0].auc.value == pytest.approx(roc_auc_score(Y, P))


def test_file_without_outcomes_has_no_target(command):
    columns = {"batch_id": Y, "y_pred": PREDICTED, "y_pred_proba": P}
    pd.DataFrame(columns).to_csv("export.csv", index=False)
    assert "looks like an outcome" in command("init export.csv", status=1).stderr


def test_vectors_with_text_labels_require_their_order(command):
    write_report_file(command, {"plan": to_labels(Y), "probability": VECTORS})
    assert "# classes = []" in Path("report.toml").read_text()
    assert "element order" in command("run report.toml", status=1).stderr


def test_sample_and_count_are_proposed(command):
    partition = np.resize(["Dev", "Test", "OOT"], ROW_COUNT)
    keys = write_report_file(command, {"part": partition, "repaid": Y, "pd": P, "n": 1 + PREDICTED})
    assert (keys["target"], keys["sample"], keys["count"]) == ("repaid", "part", "n")
    assert "segments" not in keys


def test_outputs_and_ids_are_not_features(command):
    columns = {"number": np.arange(ROW_COUNT), "y": Y + PREDICTED, "pd": P, "x": MARGINS}
    keys = write_report_file(command, columns)
    assert (keys["drops"], keys["models"][0]) == (["number", "pd"], {"model": "logistic"})
