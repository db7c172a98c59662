"""NAME=COLUMN and NAME=SPEC name a model."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from reporter.config import load_config
from reporter.results import Results
from tests.support import capture_error, compute_results, expit, make_features_frame

FRAME = make_features_frame(rows=120)


@pytest.mark.parametrize(
    ("text", "name", "model"),
    [
        ("svm:kernel=linear", "svm:kernel=linear", "svm:kernel=linear"),
        ("lin=svm:kernel=linear", "lin", "svm:kernel=linear"),
        ("PD v3=models/pd.onnx", "PD v3", Path("models/pd.onnx")),
        ("runs/C=1/pd.onnx", "pd.onnx", Path("runs/C=1/pd.onnx")),
        ("C=1.onnx", "C=1.onnx", Path("C=1.onnx")),
        ("old=C=1.onnx", "old", Path("C=1.onnx")),
    ],
)
def test_model_text(text, name, model):
    Path("C=1.onnx").touch()
    (entry,) = load_config({"target": "y", "models": text}).models
    assert (entry.name, entry.model) == (name, model)


def test_report_file_resolves_existing_file():
    report_file = Path("project/report.toml")
    report_file.parent.mkdir()
    report_file.write_text('target = "y"\nmodels = ["C=1.onnx", "new=b.onnx"]')
    Path("project/C=1.onnx").touch()
    models = {model.name: model.model for model in load_config({}, report_file).models}
    assert models == {"C=1.onnx": Path("project/C=1.onnx"), "new": Path("project/b.onnx")}


def test_exact_column_takes_precedence():
    frame = FRAME.assign(**{"a=strong": FRAME.noise})
    results = compute_results(frame, scores=["a=strong", "a=mild", "b=a=strong"])
    columns = {"a=strong": "noise", "a": "mild", "b": "noise"}
    expected = {name: roc_auc_score(FRAME.y, FRAME[column]) for name, column in columns.items()}
    assert {model.name: model.auc.value for model in results.models} == pytest.approx(expected)


def test_named_column_selects_sheet():
    with pd.ExcelWriter("rows.xlsx") as writer:
        FRAME[["y", "noise"]].to_excel(writer, sheet_name="other", index=False)
        FRAME.to_excel(writer, sheet_name="scores", index=False)
    assert compute_results("rows.xlsx", scores="a=strong").ranking == ["a"]


def test_model_classes_label_named_vectors():
    vectors = [[score, 1 - score] for score in expit(FRAME.strong)]
    frame = pd.DataFrame({"y": FRAME.y.map({0: "stayed", 1: "left"}), "p": vectors})
    results = compute_results(frame, positive="left", scores="a=p", model_classes="a=left,stayed")
    assert results.models[0].auc.value == pytest.approx(roc_auc_score(FRAME.y, FRAME.strong))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scores": ["a=strong", "a=mild"]}, 'Two models are named "a"'),
        ({"scores": "a=strong", "models": "a=dummy"}, 'Two models are named "a"'),
        ({"scores": "a=strnog"}, 'no column "strnog"'),
        ({"scores": "a="}, 'no column "a="'),
        ({"reverse_scores": "a=mild", "model_classes": "a=0,1"}, "not a fitted model"),
    ],
)
def test_invalid_names(keys, message):
    assert message in capture_error(FRAME, **keys)


def test_names_in_options_command_and_verify(command):
    FRAME.assign(label=(FRAME.mild > 0).astype(int)).to_csv("rows.csv", index=False)
    Path("models").mkdir()
    skops.io.dump(LogisticRegression().fit(FRAME[["mild"]], FRAME.y), "models/C=1.skops")
    command(
        "run rows.csv --target y --score old=strong --reverse-score low=noise "
        "--predicted rule=label --model lr=logistic:C=2 --model models/C=1.skops "
        "--champion old --kind old=margin --cutoff old=0.3 --format html --out out"
    )
    results = Results.read(Path("out"))
    assert [model.name for model in results.models] == ["old", "low", "rule", "lr", "C=1.skops"]
    old = results.model("old")
    assert (results.setup.champion, old.kind, old.at_cutoff.threshold) == ("old", "margin", 0.3)
    arguments = shlex.split(results.provenance.command)
    assert {"old=strong", "low=noise", "rule=label", "lr=logistic:C=2"} < set(arguments)
    output = command("verify out --data rows.csv --data models/C=1.skops").output
    assert "recomputed values" in output
    assert "Not recomputed" not in output
