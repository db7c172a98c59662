"""Known results on public files."""

import json

import pandas as pd
import pytest

from reporter.config import ReadConfig
from reporter.dataset.features import parse_feature_column
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from reporter.results import Results
from tests.support import compute_model_results, compute_results, read_pdf_pages

FILES = (
    *("credit.csv", "diabetes.csv", "loans.csv", "german.data", "bank-additional.csv"),
    *("hmeq.csv", "HMEQPERF_1_Q1.csv", "HMEQPERF_4_Q4.csv", "hpc_cv.csv"),
)


def test_credit_scores(shared, command, tmp_path):
    line = "run --target paid --score model_score --threshold max-fpr=0.2 --out out"
    command(line, shared / "data/credit.csv")
    (model,) = json.loads((tmp_path / "out/results.json").read_text())["models"]
    assert model["auc"]["value"] == pytest.approx(0.940201756378, abs=1e-12)
    assert model["average_precision"]["value"] == pytest.approx(0.933919738454, abs=1e-12)
    assert model["at_cutoff"]["confusion_matrix"] == [[297, 60], [26, 270]]
    assert model["recommended"]["threshold"] == 0.398841902055
    assert model["recommended"]["confusion_matrix"] == [[289, 68], [20, 276]]
    assert "catches 276 of the 296" in read_pdf_pages("out")[0]


def test_credit_cutoff_and_rounded_threshold(shared):
    keys = {"target": "paid", "scores": "model_score", "threshold": "max-fpr=0.2"}
    model = compute_model_results(shared / "data/credit.csv", cutoff=0.38, **keys)
    assert model.at_cutoff.confusion_matrix == [[284, 73], [20, 276]]
    printed = model.recommended.rounded_threshold
    rerun = compute_model_results(shared / "data/credit.csv", cutoff=printed, **keys)
    assert len(str(printed)) <= len("0.398")
    assert rerun.at_cutoff.confusion_matrix == [[289, 68], [20, 276]]


def test_loans_comparison_is_inconclusive(shared, command, tmp_path):
    line = "run --target status --positive deny --model logistic --model svm:kernel=linear"
    command(f"{line} --no-scale --out out", shared / "data/loans.csv")
    logistic, svm = Results.read(tmp_path / "out").models
    assert logistic.at_cutoff.confusion_matrix == [[3, 9], [3, 10]]
    assert svm.at_cutoff.confusion_matrix == [[7, 5], [5, 8]]
    assert (logistic.auc.value, svm.auc.value) == pytest.approx((0.673077, 0.666667), abs=1e-6)
    pages = read_pdf_pages("out")
    assert "The 25 test rows cannot tell these models apart" in pages[0]
    assert "logistic has the higher AUC" in pages[0]
    assert "makes fewer errors at its cut-off (10 against 12)" in pages[0]
    assert len(pages) <= 10


def test_diabetes(shared):
    model = compute_model_results(shared / "data/diabetes.csv", target="Outcome", models="logistic")
    assert model.at_cutoff.confusion_matrix == [[113, 12], [31, 36]]
    assert model.auc.value == pytest.approx(0.809432835821, abs=1e-9)


@pytest.mark.parametrize("order", ["VF,F,M,L", "L,VF,M,F"])
def test_class_scores_are_matched_by_name(shared, order):
    model = compute_model_results(
        shared / "data/hpc_cv.csv", target="obs", class_scores=f"lda={order}"
    )
    assert model.auc.value == pytest.approx(0.869263627712, abs=1e-11)
    assert model.one_vs_rest.weighted_auc.value == pytest.approx(0.868317867353, abs=1e-11)
    assert model.one_vs_rest.one_vs_one_auc == pytest.approx(0.828867472404, abs=1e-11)
    assert model.at_cutoff.accuracy.value == pytest.approx(0.7087, abs=5e-5)


@pytest.mark.parametrize("name", FILES)
def test_published_file_counts(shared, name):
    expected = json.loads((shared / "data/expected.json").read_text())["files"][name]
    read_options = expected["read"]
    no_header = read_options["header_row"] is None
    target = str(read_options["target"] + 1) if no_header else read_options["target"]
    config = ReadConfig(no_header=no_header)
    table = read_table(
        shared / "data" / name,
        ColumnSelection(config, target, (target,), includes_other_columns=True),
    )
    missing_counts = {
        name: int(parse_feature_column(table, name, config).is_missing.sum())
        for name in table.columns
    }
    assert (len(table), len(table.columns)) == (expected["rows"], expected["columns"])
    assert {name: count for name, count in missing_counts.items() if count} == expected["missing"]

    keys = {"target": target, "predicted": target, "positive": read_options["positive_label"]}
    data = compute_results(shared / "data" / name, no_header=no_header, **keys).data
    assert dict(zip(data.classes, data.class_totals, strict=True)) == expected["class_counts"]


@pytest.mark.parametrize(("name", "target"), [("hmeq.csv", "BAD"), ("bank-additional.csv", "y")])
def test_raw_table_trains_with_defaults(shared, name, target):
    results = compute_results(shared / "data" / name, target=target, models="logistic")
    assert results.models[0].auc.value > 0.85
    assert results.data.rows_training + results.data.rows_evaluated == results.data.rows_read


def test_out_of_time_file_reports_overlap(shared):
    first, last = (shared / f"data/HMEQPERF_{name}.csv" for name in ("1_Q1", "4_Q4"))
    results = compute_results(first, target="BAD", models="logistic", test=last)
    before, after = map(pd.read_csv, (first, last))
    assert results.features.shared_rows == len(after.merge(before.drop_duplicates())) > 0
    assert any(check.code == "leakage" for check in results.findings)
