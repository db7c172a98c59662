"""Cell formats, hidden rows and unread sheets of a workbook."""

import datetime
from pathlib import Path

import openpyxl
import pytest
import xlwt
from sklearn.metrics import brier_score_loss

import reporter
from reporter.config import ReadConfig
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from tests.support import (
    capture_error,
    compute_model_results,
    compute_results,
    extract_html_text,
    make_scores_frame,
)

FRAME = make_scores_frame(60)[["y", "weak"]]
BRIER = brier_score_loss(FRAME.y, FRAME.weak)


def build_workbook(frame=FRAME):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Scores"
    for row in (list(frame), *frame.itertuples(index=False)):
        workbook.active.append(list(row))
    return workbook


def write_xls(scale, number_format, duration=0):
    workbook = xlwt.Workbook()
    sheet, style = workbook.add_sheet("Scores"), xlwt.easyxf(num_format_str=number_format)
    sheet.write(0, 0, "y")
    sheet.write(0, 1, "weak")
    for index, (outcome, score) in enumerate(FRAME.itertuples(index=False), 1):
        sheet.write(index, 0, outcome)
        sheet.write(index, 1, score * scale, style)
    sheet.write(1, 2, duration, xlwt.easyxf(num_format_str="[h]:mm"))
    workbook.save("data.xls")


@pytest.mark.parametrize(
    ("number_format", "scale"),
    [("0%", 1), ("0.0%;[Red]-0.0%", 1), ("General", 100), ('0.0"%"', 100), (r"0\%", 100)],
)
def test_percent_cells_match_csv(number_format, scale):
    workbook = build_workbook(FRAME.assign(weak=(FRAME.weak * scale).round(6)))
    for cell in workbook.active["B"]:
        cell.number_format = number_format
    workbook.save("data.xlsx")
    FRAME.assign(weak=FRAME.weak.map("{:.0%}".format)).to_csv("data.csv", index=False)
    model = compute_model_results("data.xlsx", scores="weak", kind="percent")
    assert model == compute_model_results("data.csv", scores="weak", kind="percent")
    assert model.brier.value == pytest.approx(BRIER)
    if scale == 1:
        assert compute_model_results("data.xlsx", scores="weak").brier.value == pytest.approx(BRIER)


def test_per_cell_percent_format():
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Scores")
    for row, value in enumerate(["score", 0.07, 0.5, 0.25, None], 3):
        sheet.cell(row, 28, value).number_format = "General" if value == 0.5 else "0%"
        sheet.cell(row, 2, "id")
    sheet.merge_cells("AB6:AB7")
    sheet["AB99"].number_format = "0%"
    workbook.save("data.xlsx")
    selection = ColumnSelection(
        ReadConfig(), numeric_columns=("score",), percent_columns=("score",)
    )
    assert read_table(Path("data.xlsx"), selection).columns["score"].to_pylist() == [7, 0.5, 25, 25]


def test_xls_ambiguous_percent():
    write_xls(1, "0%")
    assert "omit kind='percent'" in capture_error("data.xls", scores="weak", kind="percent")
    write_xls(100, "General")
    model = compute_model_results("data.xls", scores="weak", kind="percent")
    assert model.brier.value == pytest.approx(BRIER)


def test_sheet_and_hidden_row_summary():
    workbook = build_workbook()
    workbook.create_sheet("Continued").append([1, 0.5])
    workbook.create_sheet("Old").sheet_state = "hidden"
    for row in (5, 6, 7, 500):
        workbook.active.row_dimensions[row].hidden = True
    workbook.save("data.xlsx")
    report = reporter.compare("data.xlsx", target="y", scores="weak", format="html")
    assert report.results.data.rows_evaluated == len(FRAME)
    assert (
        "The rows of data.xlsx come from the sheet “Scores”. The sheets “Continued” and “Old” were "
        "not read. Its 3 hidden or filtered rows are included."
    ) in extract_html_text(report.to_html())


def test_xls_hidden_row_summary():
    write_xls(1, "General")
    report = reporter.compare("data.xls", target="y", scores="weak", format="html")
    assert "Any hidden or filtered rows are included." in extract_html_text(report.to_html())


@pytest.mark.parametrize("number_format", ["[h]:mm", "[h]:mm:ss", "[MM]:SS"])
@pytest.mark.parametrize("value", [1e12, -1e10, -1e300])
def test_duration_overflow_in_unused_column(number_format, value):
    workbook = build_workbook(FRAME.assign(day=datetime.date(2026, 1, 15)))
    workbook.active.cell(5, 4, value).number_format = number_format
    workbook.save("data.xlsx")
    model = compute_model_results("data.xlsx", scores="weak", period="day")
    assert model.brier.value == pytest.approx(BRIER)
    assert [period.name for period in model.periods] == ["2026-01"]


def test_xls_duration_overflow():
    write_xls(1, "General", duration=1e12)
    assert "out-of-range date or duration cell" in capture_error("data.xls", scores="weak")


def test_cell_limit_ignores_blank_cells():
    workbook = build_workbook()
    for name in ("XFD1", "A1048576", "XFD1048576"):
        workbook.active[name].number_format = "0.00"
    workbook.save("data.xlsx")
    assert compute_results("data.xlsx", scores="weak").data.rows_read == len(FRAME)
