"""The calendar of period names: 2026-03-15, 2026-W11, 2026-03, 2026Q1, 2026, or a number."""

import datetime
import re

DAYS_PER_WEEK = 7
DAY_FORMAT = "year-n-n"
WEEK_FORMAT = "year-Wn"
_PERIODS_PER_YEAR = {"year-n": 12, "yearQn": 4}


def get_period_format(period: str) -> str:
    """Return a key that is equal for periods of one unit, such as "year-n" for 2026-03."""
    return re.sub(r"\d+", "n", re.sub(r"\d{4}", "year", period))


def format_week(date: datetime.date) -> str:
    """Return the name of the ISO week that contains `date`."""
    year, week, _ = date.isocalendar()
    return f"{year}-W{week:02}"


def get_period_ordinal(period: str) -> int:
    """Return a number that increases by 1 from each period to the next of the same unit."""
    period_format = get_period_format(period)
    if period_format == DAY_FORMAT:
        return datetime.date.fromisoformat(period).toordinal()
    if period_format == WEEK_FORMAT:
        return datetime.date.fromisoformat(period).toordinal() // DAYS_PER_WEEK
    if period_format in _PERIODS_PER_YEAR:
        return int(period[:4]) * _PERIODS_PER_YEAR[period_format] + int(period[5:]) - 1
    return int(period)


def format_period_ordinal(ordinal: int, period_format: str) -> str:
    """Return the name of the period `ordinal`: the inverse of `get_period_ordinal`."""
    if period_format == DAY_FORMAT:
        return datetime.date.fromordinal(ordinal).isoformat()
    if period_format == WEEK_FORMAT:
        # Day 1 is a Monday.
        return format_week(datetime.date.fromordinal(ordinal * DAYS_PER_WEEK + 1))
    if period_format not in _PERIODS_PER_YEAR:
        return str(ordinal)
    year, index = divmod(ordinal, _PERIODS_PER_YEAR[period_format])
    return f"{year}-{index + 1:02}" if period_format == "year-n" else f"{year}Q{index + 1}"
