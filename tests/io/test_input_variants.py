"""Dialects, file formats and number formats give the same results as a clean data frame."""

import datetime
import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlwt

from reporter.io.arrow import encode_dictionary
from tests.support import (
    capture_error,
    compute_model_results,
    compute_results,
    make_features_frame,
    make_scores_frame,
)

FRAME = make_scores_frame(90)[["loan", "y", "good", "month", "weight"]].sort_values(
    "month", ignore_index=True
)
OPTIONS = {"scores": "good", "period": "month", "count": "weight"}


def format_csv(frame=FRAME, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def transform_lines(transform):
    return "\n".join(transform(format_csv().splitlines())) + "\n"


def transform_column(name, format_value, **options):
    return format_csv(FRAME.assign(**{name: FRAME[name].map(format_value)}), **options)


def format_months(date_format):
    return transform_column(
        "month", lambda month: f"{pd.Timestamp(month + '-28 09:30'):{date_format}}"
    )


TOTAL_LINE = f"Total,{FRAME.y.sum()},{FRAME.good.sum():.2f},,{FRAME.weight.sum()}"
CSV_VARIANTS = {
    "semicolons": format_csv(sep=";"),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "spaces": format_csv(sep=" "),
    "aligned": FRAME.to_string(index=False),
    "CRLF": format_csv().replace("\n", "\r\n"),
    "CR": format_csv().replace("\n", "\r"),
    "doubled CR": format_csv().replace("\n", "\r\r\n"),
    "no last line end": format_csv().rstrip(),
    "BOM": "\ufeff" + format_csv(FRAME[["y", "good", "month", "weight"]]),
    "quoted": format_csv(quoting=1),
    "padded": format_csv().replace(",", " , "),
    "padded quotes": format_csv(quoting=1).replace(",", ", "),
    "line breaks in a value": transform_column("loan", lambda loan: f'{loan}\n"see, note"'),
    "sep line": "sep=;\n" + format_csv(sep=";"),
    "title": "Monthly scores, y by month\nExported 2026-04-01\n\n" + format_csv(),
    "group names": "case,outcome,model,,\n" + format_csv(),
    "empty rows": transform_lines(lambda lines: [*lines[:9], "", ",,,,", *lines[9:], "", ",,,,"]),
    "blank line": transform_lines(lambda lines: [*lines[:9], "  ", *lines[9:]]),
    "empty last column": format_csv().replace("\n", ",\n"),
    "separator after rows only": transform_lines(
        lambda lines: [lines[0], *(f"{line}," for line in lines[1:])]
    ),
    "totals": format_csv() + TOTAL_LINE,
    "totals without an outcome": format_csv() + f"Total,,{FRAME.good.sum():.2f},,\n",
    "units": transform_lines(lambda lines: [lines[0], "id,0/1,probability,yyyy-mm,n", *lines[1:]]),
    "dashes for units": transform_lines(lambda lines: [lines[0], "-,-,-,-,-", *lines[1:]]),
    "spreadsheet serials": transform_column(
        "month", lambda month: 45990 + 30 * int(month[-2:]) + 10
    ),
    "note below": format_csv() + "\nSource: the warehouse\n",
    "other case": format_csv(FRAME.rename(columns=lambda name: f" {name.upper()} ")),
    "exact name preferred": format_csv(FRAME.assign(Good=0.5)),
    "decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "percent signs": transform_column("good", lambda score: f"{100 * score:.4f}%"),
    "percent, comma and space": transform_column(
        "good", lambda score: f"{100 * score:.4f} %".replace(".", ",")
    ),
    "exponents": transform_column("good", lambda score: f"{score:.6E}"),
    "1.0 for 1": transform_column("y", float),
    "blanks in an unused column": format_csv(FRAME.assign(loan=None)),
    "202601": format_months("%Y%m"),
    "Jan 2026": format_months("%b %Y"),
    "Jan-26": format_months("%b-%y"),
    "SAS dates": format_months("%d%b%Y"),
    "timestamps": format_months("%Y-%m-%dT%H:%M:%S"),
    "day first": format_months("%d/%m/%Y"),
    "month first": format_months("%m/%d/%Y %I:%M %p"),
}


@pytest.fixture(scope="module")
def expected_models():
    return compute_results(FRAME, **OPTIONS).models


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants(expected_models, variant):
    Path("scores.csv").write_bytes(CSV_VARIANTS[variant].encode())
    results = compute_results("scores.csv", **OPTIONS)
    assert results.models == expected_models
    assert results.data.rows_read - sum(entry.rows for entry in results.data.set_aside) == len(
        FRAME
    )
    assert {entry.reason for entry in results.data.set_aside} <= {"not_data"}


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/scores.csv", format_csv())
        archive.writestr("__MACOSX/._scores.csv", "finder")


def write_parts(path):
    for month, frame in FRAME.groupby("month"):
        (path / f"month={month}").mkdir(parents=True)
        frame.drop(columns="month").to_parquet(path / f"month={month}/part-0.parquet")
    (path / "_SUCCESS").touch()


def write_xlsx(path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Scores")
    dated = FRAME.assign(month=[datetime.date.fromisoformat(f"{m}-02") for m in FRAME.month])
    total = ["Total", int(FRAME.y.sum()), FRAME.good.sum()]
    for row in (["Monthly scores"], [], list(FRAME), *dated.itertuples(index=False), [], total):
        sheet.append(list(row))
    sheet.merge_cells("D4:D33")
    workbook.save(path)


def write_xls(path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Scores")
    for row_index, row in enumerate([list(FRAME), *FRAME.itertuples(index=False)]):
        for column, value in enumerate(row):
            sheet.write(row_index, column, value)
    workbook.save(str(path))


WRITERS = {
    "SCORES.CSV": lambda path: path.write_text(format_csv()),
    "scores.csv.gz": lambda path: path.write_bytes(gzip.compress(format_csv().encode())),
    "scores.zip": write_zip,
    "scores.parquet": lambda path: FRAME.astype(
        {"good": "float32", "month": "category"}
    ).to_parquet(path),
    "parts": write_parts,
    "scores.xlsx": write_xlsx,
    "scores.xls": write_xls,
}


@pytest.mark.parametrize("name", WRITERS)
def test_file_formats(expected_models, name):
    WRITERS[name](Path(name))
    assert compute_results(name, **OPTIONS).models == expected_models


def test_frame_extension_dtypes(expected_models):
    typed = FRAME.astype({"y": "Int8", "good": object, "month": "period[M]"})
    assert compute_results(typed, **OPTIONS).models == expected_models


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 41), ("utf-16", 1)])
def test_encoding_must_be_explicit(expected_models, encoding, line):
    Path("scores.csv").write_bytes(
        format_csv().replace(f"{FRAME.loan[39]},", "Müller,").encode(encoding)
    )
    message = capture_error("scores.csv", **OPTIONS)
    assert f"line {line}," in message
    assert "encoding='cp1252'" in message
    assert compute_results("scores.csv", encoding=encoding, **OPTIONS).models == expected_models


def test_no_header(expected_models):
    Path("scores.csv").write_text(format_csv(header=False))
    assert "no_header=True" in capture_error("scores.csv", **OPTIONS)
    model = compute_model_results("scores.csv", no_header=True, target=2, scores=3, count=5)
    assert model.auc == expected_models[0].auc


def test_totals_row_line_number():
    Path("scores.csv").write_text(CSV_VARIANTS["totals"])
    (entry,) = compute_results("scores.csv", **OPTIONS).data.set_aside
    assert (entry.reason, entry.lines) == ("not_data", [92])


def compute_cost(prices, **options):
    frame = pd.DataFrame(
        {"y": [1, 1, 0, 0], "s": [0.1, 0.2, 0.3, 0.4], "price": [*prices, "1", "1"]}
    )
    model = compute_model_results(frame, scores="s", cost_fp=1, cost_fn="price", **options)
    return model.at_cutoff.cost.value


@pytest.mark.parametrize(
    "text", ["1,234.5", "1.234,5", "1 234,5", "1'234.5", "$1,234.50", "1234,5 €"]
)
def test_thousands_separators(text):
    expected = compute_cost(["1234.5", "2"])
    assert compute_cost([text, "2"]) == expected == 1236.5


def test_ambiguous_comma_requires_decimal():
    frame = pd.DataFrame({"y": [0, 1], "s": ["1,234", "12,500"]})
    message = capture_error(frame, scores="s")
    assert '"1,234" is ambiguous: it could contain a decimal mark or a thousands' in message
    assert "`decimal`" in message
    assert compute_cost(["1,500", "2"], decimal=",") == 3.5
    assert compute_cost(["1,500", "2"], decimal=".") == 1502


def test_label_variants_merged():
    frame = pd.DataFrame(
        {"y": ["Café", "cafe\u0301 ", "CAFÉ", "Café", "Bar", "Bar"], "s": range(6)}
    )
    data = compute_results(frame, scores="s", positive="café").data
    assert (data.classes, data.class_totals) == (["Bar", "Café"], [2, 4])
    assert len(data.merged_labels[0].spellings) == 3


def test_na_and_none_labels():
    Path("names.csv").write_text("y,s,land\nNA,0.9,NA\nNone,0.1,None\nNA,0.8,NA\nNone,0.4,\n")
    results = compute_results(
        "names.csv", scores="s", positive="NA", segments="land", min_group_size=1
    )
    assert results.data.class_totals == [2, 2]
    assert {group.name for group in results.models[0].segments} == {"NA", "None", "(blank)"}


@pytest.mark.parametrize("blank", ["", "n/a", "NaN", "NULL", "?", "#DIV/0!", "NA", "."])
def test_missing_value_excludes_row(blank):
    frame = make_scores_frame(100).astype(object)
    frame.loc[[10, 11], "good"], frame.loc[20, "y"] = blank, blank
    frame.to_csv("gaps.csv", index=False)
    results = compute_results("gaps.csv", scores=["good", "weak"])
    exclusions = [(entry.reason, entry.column, entry.lines) for entry in results.data.set_aside]
    assert exclusions == [("score", "good", [12, 13]), ("outcome", "y", [22])]
    expected = compute_model_results(frame.drop([10, 11, 20]), scores="weak")
    assert results.models[1].auc == expected.auc
    assert "rows_set_aside" in [check.code for check in results.findings]


def test_row_empty_in_selected_columns():
    Path("scores.csv").write_text(
        transform_lines(lambda lines: [*lines[:5], "L999,,,,", "", *lines[5:]])
    )
    data = compute_results("scores.csv", scores="good").data
    assert (data.rows_read, data.set_aside[0].lines) == (91, [6])


def test_quarter_and_year_order():
    frame = FRAME.assign(month=["2026Q1", "Q4 2025", "2025-Q3"] * 30)
    for unit, names in (("month", ["2025Q3", "2025Q4", "2026Q1"]), ("year", ["2025", "2026"])):
        periods = compute_results(frame, period_unit=unit, **OPTIONS).models[0].periods
        assert [period.name for period in periods] == names


def test_ambiguous_date_order():
    frame = FRAME.assign(month=["01/02/2026", "01/03/2026", "01/04/2026"] * 30)
    assert "date_order" in capture_error(frame, **OPTIONS)
    assert len(compute_results(frame, date_order="dmy", **OPTIONS).models[0].periods) == 3
    assert len(compute_results(frame, date_order="mdy", **OPTIONS).models[0].periods) == 1


def test_long_format_matches_wide(scores_frame):
    long = scores_frame.melt(["loan", "y", "month"], ["good", "weak"], "model", "score").sample(
        frac=1, random_state=0
    )
    options = {"scores": "score", "model_column": "model", "id": "loan", "period": "month"}
    pivoted = compute_results(long, champion="weak", **options)
    wide = compute_results(scores_frame, scores=["good", "weak"], champion="weak")
    assert [model.auc.value for model in pivoted.models] == [
        model.auc.value for model in wide.models
    ]
    assert pivoted.comparisons[0].p == pytest.approx(wide.comparisons[0].p)
    assert (pivoted.data.rows_read, pivoted.data.rows_folded) == (1200, 600)
    assert compute_results(long[1:], **options).data.rows_evaluated == 599
    assert "scored twice" in capture_error(pd.concat([long, long[:1]]), **options)
    assert "for the same case" in capture_error(
        long.assign(y=long.y.mask(long.model == "weak", 1)), **options
    )


def test_percent_kind_scales_once(expected_models):
    Path("scores.csv").write_text(CSV_VARIANTS["percent signs"])
    (model,) = compute_results("scores.csv", kind="percent", **OPTIONS).models
    assert model.brier.value == pytest.approx(expected_models[0].brier.value)


def test_average_label_is_not_total():
    frame = FRAME.assign(grade="Average", y=FRAME.y.mask(FRAME.index > 85))
    exclusions = compute_results(frame, grade="grade", **OPTIONS).data.set_aside
    assert [entry.reason for entry in exclusions] == ["outcome"]


@pytest.mark.parametrize("variant", ["CRLF", "quoted", "title", "line breaks in a value", "totals"])
def test_chunk_boundaries(expected_models, monkeypatch, variant):
    Path("scores.csv").write_bytes(CSV_VARIANTS[variant].encode())
    for size in (41, 70, 333):
        monkeypatch.setattr("reporter.io.text_file.CHUNK_SIZE", size)
        assert compute_results("scores.csv", **OPTIONS).models == expected_models


def test_encode_dictionary_across_chunks():
    column = pa.chunked_array([[], ["a", "b", None], ["c", "a"], ["d"]], pa.string())
    for encoded in (
        column,
        pa.chunked_array([chunk.dictionary_encode() for chunk in column.chunks]),
    ):
        codes, distinct = encode_dictionary(encoded)
        decoded = [distinct[code].as_py() if code >= 0 else None for code in codes.tolist()]
        assert decoded == column.to_pylist()


def test_percent_signs_across_layouts():
    frame = FRAME.assign(good=[f"{100 * score:.4f}%" for score in FRAME.good], model="good")
    frame.to_csv("percent.csv", index=False)
    brier = ((FRAME.good - FRAME.y) ** 2).mean()
    for options in ({}, {"test": "percent.csv"}, {"model_column": "model", "id": "loan"}):
        results = compute_results(
            "percent.csv", scores="good", kinds={"good": "percent"}, **options
        )
        assert results.models[0].brier.value == pytest.approx(brier)


def make_mixed_features_frame():
    frame = make_features_frame(150).assign(
        count=np.arange(150) % 7, code=np.resize(["01", "2"], 150)
    )
    return frame.assign(mild=frame.mild.mask(frame.index % 9 == 4))


@pytest.mark.parametrize(
    "format_frame",
    [
        lambda frame: format_csv(frame),
        lambda frame: format_csv(frame, na_rep="NA"),
        lambda frame: format_csv(frame, sep=";", decimal=","),
        lambda frame: re.sub(r"-(\d[^,]*)", r"\1-", format_csv(frame)),
        # The first value that Arrow cannot convert is beyond the sample rows.
        lambda frame: format_csv(frame[:100]) + format_csv(frame[100:], header=False, na_rep="-"),
    ],
)
def test_csv_features_match_frame(format_frame):
    frame = make_mixed_features_frame()
    Path("features.csv").write_text(format_frame(frame))
    expected = compute_model_results(frame, models="logistic")
    assert compute_model_results("features.csv", models="logistic") == expected


@pytest.mark.parametrize("row", [0, 149])
def test_special_values_at_any_row(row):
    frame = make_mixed_features_frame().astype({"count": str})
    frame.loc[row, "count"] = "-nan"
    frame.to_csv("features.csv", index=False)
    features = compute_results("features.csv", models="logistic").features.columns
    missing_counts = {feature.name: feature.blanks for feature in features}
    assert missing_counts["count"] == 1
    frame.replace("-nan", "inf").to_csv("features.csv", index=False)
    assert f'line {row + 2}, column "count": "inf"' in capture_error(
        "features.csv", models="logistic"
    )


def test_trailing_minus_grades():
    frame = make_features_frame(150).assign(grade=np.resize(["1", "1-", "2", "2-"], 150))
    assert compute_results(frame, models="logistic").features.columns[-1].kind == "category"


def test_test_file_makes_feature_categorical():
    frame = make_mixed_features_frame()
    frame[:100].to_csv("train.csv", index=False)
    frame[100:].replace({"code": {"2": "B"}}).to_csv("test.csv", index=False)
    fit = compute_model_results("train.csv", models="logistic", test="test.csv").fit
    assert any(coefficient.category == "01" for coefficient in fit.coefficients)


def test_count_expansion_with_pending_outcomes():
    frame = FRAME.assign(y=FRAME.y.mask(FRAME.index < 9))
    data = compute_results(frame, models="logistic", features="good", count="weight").data
    assert data.rows_training + data.rows_evaluated == FRAME.weight[9:].sum()
    assert data.rows_read + data.rows_added == 9 + FRAME.weight[9:].sum()
