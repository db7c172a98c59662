"""Date columns parse to the correct periods, or raise an error if they are ambiguous."""

import datetime

import pandas as pd
import pytest

from reporter import ReporterError
from reporter.config import ReadConfig
from reporter.dataset.periods import parse_period_column
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from tests.support import capture_error, compute_model_results, make_scores_frame


def make_date_table(values):
    return read_table(
        pd.DataFrame({"day": values}), ColumnSelection(ReadConfig(), text_columns=("day",))
    )


def parse_periods(values, order=None):
    return list(parse_period_column(make_date_table(values), "day", "month", order).names)


@pytest.mark.parametrize("separator", "/.- ")
def test_two_digit_year_needs_date_order(separator):
    values = [text.replace("/", separator) for text in ("26/01/15", "26/02/15")]
    with pytest.raises(ReporterError, match="`date_order`"):
        parse_periods(values)
    assert parse_periods(values, "ymd") == ["2026-01", "2026-02"]
    assert parse_periods(values, "dmy") == ["2015-01", "2015-02"]


def test_invalid_day_does_not_change_order():
    with pytest.raises(ReporterError, match="`date_order`"):
        parse_periods(["31/03/26", "31/04/26"])
    assert parse_periods(["31/03/99", "30/04/99"]) == ["1999-03", "1999-04"]


def test_ymd_applies_to_month_names():
    assert parse_periods(["26-Jan-15"]) == ["2015-01"]
    assert parse_periods(["26-Jan-15", "2026-Feb-15", "Mar 2026"], "ymd") == [
        "2026-01",
        "2026-02",
        "2026-03",
    ]


@pytest.mark.parametrize(
    "values",
    [
        ["Jan 15", "Feb 15", "Mar 15"],
        ["Jan 15", "Jan 16", "Feb 03"],
        ["Jan-15", "Jan-16", "Feb-03"],
        list(pd.date_range("2026-01-01", "2026-12-31").strftime("%b-%d")),
        list(pd.date_range("2024-01-01", "2024-12-31").strftime("%b %d")),
    ],
)
def test_yearless_dates_rejected(values):
    with pytest.raises(ReporterError, match="four digits"):
        parse_periods(values)


@pytest.mark.parametrize(
    ("date_format", "start", "month_count"),
    [("%b-%y", "2026-01", 3), ("%b%y", "2010-01", 150), ("%b %y", "2025-11", 4)],
)
def test_month_with_two_digit_year(date_format, start, month_count):
    months = pd.period_range(start, periods=month_count, freq="M")
    assert parse_periods(list(months.strftime(date_format))) == list(months.strftime("%Y-%m"))


@pytest.mark.parametrize("order", [None, "dmy"])
def test_swapped_day_and_month_rejected(order):
    # Excel in a US locale opens 05/01/2026 as 1 May, and leaves 20/01/2026 as text.
    frame = make_scores_frame(60).assign(day=[datetime.date(2026, 5, 1), "20/01/2026"] * 30)
    frame.to_excel("data.xlsx", index=False)
    message = capture_error("data.xlsx", scores="good", period="day", date_order=order)
    assert 'row 2, column "day": "2026-05-01" is mixed with text dates' in message


def test_mixed_date_formats():
    values = ["2026-01-05", "2026-01-20", "05/02/2026", "20/02/2026"]
    assert parse_periods(values) == ["2026-01", "2026-02"]


def test_date_format_differs_between_files():
    make_scores_frame(100).assign(day="28/01/2026").to_csv("data.csv", index=False)
    make_scores_frame(100).assign(day="2026-02-01").to_csv("test.csv", index=False)
    model = compute_model_results("data.csv", test="test.csv", scores="good", period="day")
    assert model.periods[-1].name == "2026-02"
