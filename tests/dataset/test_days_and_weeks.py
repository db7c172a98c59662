import numpy as np
import pandas as pd
import pytest

import reporter
from reporter.period_names import format_period_ordinal, get_period_format, get_period_ordinal
from tests.support import (
    capture_error,
    compute_results,
    extract_page_one,
    find_findings,
    make_scores_frame,
)

KEYS = {"scores": "good", "period": "date"}


def make_dated_frame(dates, rows_per_date=20):
    dates = pd.Series(dates).repeat(rows_per_date).reset_index(drop=True)
    return make_scores_frame(len(dates))[["y", "good"]].assign(date=dates)


def make_daily_frame(first, last, frequency="D"):
    return make_dated_frame(pd.date_range(first, last, freq=frequency))


def list_periods(frame, unit, **keys):
    return compute_results(frame, period_unit=unit, **KEYS | keys).monitoring.periods


def count_cases(frame, unit):
    return {period.name: period.cases for period in list_periods(frame, unit)}


def test_weeks_follow_iso_across_a_year_with_53():
    frame = make_daily_frame("2026-12-21", "2027-01-10")
    assert count_cases(frame, "week") == {"2026-W52": 140, "2026-W53": 140, "2027-W01": 140}


@pytest.mark.parametrize("unit", ["week", "month"])
def test_week_labels_stay_weeks(unit):
    frame = make_dated_frame(["2026-W10", "2026w5", "W06 2026", "2025-W52"])
    assert list(count_cases(frame, unit)) == ["2025-W52", "2026-W05", "2026-W06", "2026-W10"]


def test_week_belongs_to_the_quarter_of_its_thursday():
    frame = make_dated_frame(["2025-W52", "2026-W01", "2026-W13", "2026-W14"])
    assert count_cases(frame, "quarter") == {"2025Q4": 20, "2026Q1": 40, "2026Q2": 20}


@pytest.mark.parametrize("as_text", [False, True])
def test_timestamp_keeps_the_date_of_its_time_zone(as_text):
    times = pd.DatetimeIndex(["2026-03-01 23:30", "2026-03-02 00:30"], tz="America/New_York")
    frame = make_dated_frame([time.isoformat() for time in times] if as_text else times)
    assert count_cases(frame, "day") == {"2026-03-01": 20, "2026-03-02": 20}


@pytest.mark.parametrize(
    ("values", "unit", "message"),
    [
        (["2026-01", "2026-02"], "day", "is longer than a day"),
        (["2026-W01", "2026-W02"], "day", "is longer than a day"),
        (["2026-01", "2026-02"], "week", "is longer than a week"),
        (["2025-W52", "2025-W53"], "week", "is not a period"),
        (pd.date_range("2023-01-01", periods=1001), "day", "period_unit='week'"),
    ],
)
def test_invalid_periods_are_rejected(values, unit, message):
    error = capture_error(make_dated_frame(values, 5), period_unit=unit, **KEYS)
    assert message in error.replace('"', "'")


@pytest.mark.parametrize(
    ("unit", "keys", "expected"),
    [
        ("day", {"outcomes_through": "2026-01-02"}, "2026-01-02"),
        ("day", {"outcomes_through": "2025-12"}, "2025-12-31"),
        ("day", {"outcomes_through": "2026-W01"}, "2026-01-04"),
        ("day", {"outcome_lag": 14}, "2025-12-30"),
        ("week", {"outcomes_through": "2026-W01"}, "2026-W01"),
        ("week", {"outcomes_through": "2026-01-04"}, "2026-W01"),
        ("week", {"outcomes_through": "2026-01-03"}, "2025-W52"),
        # The two days of 2026-W03 do not count as a week of the lag.
        ("week", {"outcome_lag": 2}, "2025-W52"),
    ],
)
def test_last_mature_period(unit, keys, expected):
    periods = list_periods(make_daily_frame("2025-12-22", "2026-01-13"), unit, **keys)
    assert [period.name for period in periods if period.is_mature][-1] == expected


def test_partial_weeks_are_neither_reference_nor_latest():
    frame = make_daily_frame("2026-01-03", "2026-01-20")
    report = reporter.compare(frame, target="y", format="html", period_unit="week", **KEYS)
    stability = report.results.models[0].stability
    assert (stability.reference.name, stability.latest.name) == ("2026-W02", "2026-W03")
    assert not find_findings(report.results, "thin_period")
    assert "2026-W04 is a partial week, so 2026-W03 is judged" in extract_page_one(report)


@pytest.mark.parametrize("frequency", ["B", "W-FRI"])
def test_weeks_without_weekends_are_complete(frequency):
    periods = list_periods(make_daily_frame("2026-01-05", "2026-01-23", frequency), "week")
    assert [period.is_partial_week for period in periods] == [False] * 3


def test_low_volume_weekday_is_no_finding_but_an_outage_is():
    days = pd.date_range("2026-01-05", periods=21)
    sizes = np.where((days.day_of_week == 6) | (days == "2026-01-14"), 3, 60)
    results = compute_results(make_dated_frame(days, sizes), period_unit="day", **KEYS)
    assert [check.subject for check in find_findings(results, "thin_period")] == ["2026-01-14"]


def test_outcomes_join_by_day():
    frame = make_daily_frame("2026-01-05", "2026-01-08").assign(id=lambda rows: rows.index % 20)
    frame[["id", "date", "y"]].iloc[::-1].to_csv("outcomes.csv", index=False)
    results = compute_results(
        frame.drop(columns="y"), outcomes="outcomes.csv", id="id", period_unit="day", **KEYS
    )
    rates = [period.event_rate.value for period in results.models[0].periods]
    assert rates == pytest.approx(frame.groupby("date").y.mean().tolist())


def test_weekly_series_completes_a_partial_week_and_keeps_its_unit():
    keys = KEYS | {"target": "y", "format": "html", "out": "out/{period}", "baseline": "out"}
    frame = make_daily_frame("2026-01-05", "2026-01-25")
    reporter.compare(frame[frame.date < "2026-01-21"], period_unit="week", **keys).save()
    report = reporter.compare(frame, period_unit="week", **keys)
    assert report.results.models[0].stability.reference.from_baseline
    last = report.results.models[0].periods[-1]
    assert (last.name, last.rows, last.restated) == ("2026-W04", 140, False)
    error = capture_error(frame, period_unit="day", baseline="out/2026-W03", **KEYS)
    assert "like 2026-W03, but this run's like 2026-01-25" in error


@pytest.mark.parametrize(
    ("name", "next_name"),
    [
        ("2024-02-28", "2024-02-29"),
        ("2026-W53", "2027-W01"),
        ("2025-12", "2026-01"),
        ("2025Q4", "2026Q1"),
        ("2025", "2026"),
        ("9", "10"),
    ],
)
def test_next_ordinal_is_the_next_period(name, next_name):
    assert format_period_ordinal(get_period_ordinal(name) + 1, get_period_format(name)) == next_name
