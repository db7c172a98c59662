"""Parse dates and periods, rejecting any column whose day and month are ambiguous."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import MISSING_CODE, FloatArray, IntArray
from reporter.exceptions import quote_value
from reporter.io import limits
from reporter.io.arrow import encode_dictionary, to_trimmed_text
from reporter.io.table import Table
from reporter.io.values import HEAD_ROW_COUNT, encode_text_column
from reporter.options import format_option
from reporter.period_names import format_week

_MONTH_NAMES = (
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
)
_MAX_MONTH = 12
_MAX_DAY = 31
_MAX_SHORT_YEAR_SPAN = 5
_CENTURY_PIVOT = 69
"""Two-digit years below this are in the 2000s, as in `strptime`."""
_TYPE_INFERENCE_ROW_COUNT = 1000
_UNIX_EPOCH = datetime.date(1970, 1, 1)
_SPREADSHEET_EPOCH = datetime.date(1899, 12, 30)

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_SHORT_YEAR = r"(?P<year>(?:19|20)?\d\d)"
_QUARTER = r"q(?P<quarter>[1-4])"
_WEEK = r"w(?P<week>\d\d?)"
_MONTH = r"(?P<month>\d\d?)"
_MONTH_NAME = r"(?P<month_name>[a-z]{3,9})"
_DAY = r"(?P<day>\d\d?)"
_SEPARATOR = r"[-/., ]"

_ORDER_INDEPENDENT_PATTERNS = (
    # The lookahead rejects 2026.1, which may be October's 2026.10 stored as a number.
    rf"(?!\d+\.\d$){_YEAR}(?:{_SEPARATOR}|m|年){_MONTH}(?:月|(?:{_SEPARATOR}|月){_DAY}日?)?",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)?(?:\.0)?",
    rf"{_MONTH}{_SEPARATOR}{_YEAR}",
    rf"{_YEAR}{_SEPARATOR}*{_QUARTER}",
    rf"{_QUARTER}{_SEPARATOR}*{_YEAR}",
    rf"{_YEAR}{_SEPARATOR}*{_WEEK}(?:-(?P<weekday>[1-7]))?",
    rf"{_WEEK}{_SEPARATOR}+{_YEAR}",
    rf"{_YEAR}{_SEPARATOR}*{_MONTH_NAME}(?:{_SEPARATOR}*{_DAY})?",
    rf"{_MONTH_NAME}{_SEPARATOR}+{_DAY}{_SEPARATOR}+{_YEAR}",
    rf"(?:[a-z]+, )?(?:{_DAY}{_SEPARATOR}*)?{_MONTH_NAME}{_SEPARATOR}*{_SHORT_YEAR}",
    rf"{_YEAR}(?:\.0)?",
    r"(?P<period_number>\d{1,3})(?:\.0)?",
    # A spreadsheet's serial date, from 2009 to 2064, that has lost its cell format.
    r"(?P<serial>[45]\d{4})(?:\.\d+)?",
)
_PATTERNS_BY_ORDER = {
    "dmy": rf"{_DAY}{_SEPARATOR}+{_MONTH}{_SEPARATOR}+{_SHORT_YEAR}",
    "ymd": rf"{_SHORT_YEAR}{_SEPARATOR}+{_MONTH}{_SEPARATOR}+{_DAY}",
    "mdy": rf"{_MONTH}{_SEPARATOR}+{_DAY}{_SEPARATOR}+{_SHORT_YEAR}",
}
_YEAR_FIRST_MONTH_NAME_PATTERN = rf"{_SHORT_YEAR}{_SEPARATOR}*{_MONTH_NAME}{_SEPARATOR}*{_DAY}"
"""26-Jan-15 is day first by convention, so this applies only if the user sets the order ymd."""
_MONTH_NAME_AND_NUMBER_PATTERN = re.compile(
    rf"[a-z]{{3,9}}(?P<separator>{_SEPARATOR}*)(?P<number>\d\d)", re.IGNORECASE
)
_TIME_OF_DAY_PATTERN = r"(?i)(\d)[T :]\s*\d{1,2}:\d\d.*$"

DATE_ORDERS = tuple(_PATTERNS_BY_ORDER)


@dataclass(frozen=True)
class PartialDate:
    """A year, a quarter, a month, a week or a day; or, if `year` is None, a period number."""

    year: int | None = None
    quarter: int | None = None
    month: int | None = None
    date: datetime.date | None = None
    period_number: int | None = None
    week_start: datetime.date | None = None
    """The Monday of an ISO week, whose `year` and `quarter` are those of its Thursday."""

    @property
    def last_day(self) -> datetime.date | None:
        """The last day that this date covers; None for a period number."""
        if self.date or self.year is None:
            return self.date
        if self.week_start:
            return self.week_start + datetime.timedelta(days=6)
        year_offset, month_index = divmod(self.month or 3 * (self.quarter or 4), _MAX_MONTH)
        return datetime.date(self.year + year_offset, month_index + 1, 1) - datetime.timedelta(1)

    def format_period(self, unit: str) -> str:
        """Return the name of the day, week, month, quarter or year (`unit`) of this date.

        A date that is less precise than `unit` keeps its precision. So does a week if `unit` is
        month, because weeks straddle months.
        """
        if self.year is None:
            return str(self.period_number)
        if self.date and unit in ("day", "week"):
            return self.date.isoformat() if unit == "day" else format_week(self.date)
        is_at_most_month = unit not in ("quarter", "year")
        if self.week_start and is_at_most_month:
            return format_week(self.week_start)
        if self.month is not None and is_at_most_month:
            return f"{self.year}-{self.month:02}"
        if self.quarter is not None and unit != "year":
            return f"{self.year}Q{self.quarter}"
        return str(self.year)


def parse_date(text: str, order: str, is_order_explicit: bool = False) -> PartialDate | None:
    """Return the date that `text` denotes in `order` (dmy, mdy or ymd), or None."""
    patterns = [*_ORDER_INDEPENDENT_PATTERNS, _PATTERNS_BY_ORDER[order]]
    if is_order_explicit and order == "ymd":
        patterns.insert(0, _YEAR_FIRST_MONTH_NAME_PATTERN)
    for pattern in patterns:
        if match := re.fullmatch(pattern, text.lower(), re.ASCII):
            with suppress(ValueError):
                return _build_partial_date(match)
    return None


def _build_partial_date(match: re.Match[str]) -> PartialDate:
    """Convert the groups of `match`, or raise `ValueError` if no such month or day exists."""
    groups = match.groupdict()
    month_name = groups.pop("month_name", None)
    fields = {name: int(digits) for name, digits in groups.items() if digits}
    if "period_number" in fields:
        return PartialDate(period_number=fields["period_number"])
    if "serial" in fields:
        date = _SPREADSHEET_EPOCH + datetime.timedelta(days=fields["serial"])
        fields = {"year": date.year, "month": date.month, "day": date.day}
    if "week" in fields:
        date = datetime.date.fromisocalendar(
            fields["year"], fields["week"], fields.get("weekday", 4)
        )
        if "weekday" not in fields:
            monday = date - datetime.timedelta(days=date.weekday())
            return PartialDate(date.year, (date.month + 2) // 3, week_start=monday)
        fields = {"year": date.year, "month": date.month, "day": date.day}
    if month_name:
        fields["month"] = [name.startswith(month_name) for name in _MONTH_NAMES].index(True) + 1
    year = fields["year"]
    if year < 100:
        year += 2000 if year < _CENTURY_PIVOT else 1900
    if "month" not in fields:
        return PartialDate(year, fields.get("quarter"))
    date = datetime.date(year, fields["month"], fields.get("day", 1))
    return PartialDate(year, (date.month + 2) // 3, date.month, date if "day" in fields else None)


def is_date_column(column: pa.ChunkedArray) -> bool:
    """Return whether the first non-missing values are all full dates in a single order."""
    head = _strip_time_of_day(column.drop_null()[:_TYPE_INFERENCE_ROW_COUNT])
    codes, distinct = encode_text_column(head)
    texts = [distinct[int(code)].as_py() for code in np.unique(codes[codes != MISSING_CODE])]
    return bool(texts) and any(
        all((parsed := parse_date(text, order)) and parsed.date for text in texts)
        for order in DATE_ORDERS
    )


def parse_date_column(table: Table, column: str, order: str | None) -> FloatArray:
    """Return `column` as days since 1970-01-01, with NaN for missing values."""
    codes, dates = parse_distinct_dates(table, column, order)
    distinct_days = [
        (parsed.date - _UNIX_EPOCH).days if parsed and parsed.date else np.nan for parsed in dates
    ]
    days = np.array([*distinct_days, np.nan], dtype=np.float64)[codes]
    is_invalid = np.isnan(days) & (codes != MISSING_CODE)
    if is_invalid.any():
        raise table.make_cell_error(
            is_invalid, column, "is not a date", "Correct the value, or leave it blank."
        )
    return days


def parse_distinct_dates(
    table: Table, column: str, order: str | None
) -> tuple[IntArray, list[PartialDate | None]]:
    """Return each row's code, and the date of each code (None if it cannot be parsed).

    If `order` is None it is inferred. Raise `DataError` if the values are ambiguous.
    """
    codes, texts = _encode_dates(table, column)
    dates, *alternatives = _parse_with_candidate_orders(texts, order)
    for alternative in alternatives:
        is_ambiguous = [date != other for date, other in zip(dates, alternative, strict=True)]
        if any(is_ambiguous):
            raise table.make_cell_error(
                np.append(is_ambiguous, False)[codes],
                column,
                "is an ambiguous date, and no other value determines the order of its fields",
                f"Set {format_option('date_order')} to dmy, mdy or ymd.",
            )
    _reject_yearless_dates(table, column, codes, texts, dates)
    _reject_swapped_dates(table, column, codes, texts, dates)
    return codes, dates


def _strip_time_of_day(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(to_trimmed_text(column), _TIME_OF_DAY_PATTERN, r"\1")


def _encode_dates(table: Table, column: str) -> tuple[IntArray, list[str]]:
    """Return each row's code, and the distinct values without their time of day."""
    # Check the head first, so that a wrong column fails before it is encoded in full.
    for values in (table.columns[column][:HEAD_ROW_COUNT], table.columns[column]):
        timestamp_codes, timestamps = encode_dictionary(values)
        date_codes, distinct = encode_text_column(_strip_time_of_day(timestamps))
        limits.check_limit(
            len(distinct),
            limits.MAX_DISTINCT_DATES,
            f"Column {quote_value(column)}",
            "or more distinct dates",
            "Check that the column contains dates.",
        )
    return np.append(date_codes, np.int8(MISSING_CODE))[timestamp_codes], distinct.to_pylist()


def _parse_with_candidate_orders(
    texts: list[str], order: str | None
) -> list[list[PartialDate | None]]:
    """Parse `texts` in `order`, or if it is None in each order with the fewest mismatches."""
    if order is not None:
        return [[parse_date(text, order, is_order_explicit=True) for text in texts]]
    dates_by_order = {key: [parse_date(text, key) for text in texts] for key in DATE_ORDERS}
    mismatch_counts = {
        key: sum(
            date is None and not _has_fields_in_range(text, key)
            for text, date in zip(texts, dates, strict=True)
        )
        for key, dates in dates_by_order.items()
    }
    min_count = min(mismatch_counts.values())
    return [dates for key, dates in dates_by_order.items() if mismatch_counts[key] == min_count]


def _has_fields_in_range(text: str, order: str) -> bool:
    """Return whether the day is 1 to 31 and the month 1 to 12, even if the date does not exist.

    Otherwise a typo such as 31/04/26 would select ymd for the whole column.
    """
    match = re.fullmatch(_PATTERNS_BY_ORDER[order], text, re.ASCII)
    if match is None:
        return False
    return 1 <= int(match["month"]) <= _MAX_MONTH and 1 <= int(match["day"]) <= _MAX_DAY


def _reject_yearless_dates(
    table: Table, column: str, codes: IntArray, texts: list[str], dates: list[PartialDate | None]
) -> None:
    """Raise `DataError` if the number in values such as `Jan 15` could be a day, not a year."""
    matches = {}
    month_ordinals = set()
    for code, (text, date) in enumerate(zip(texts, dates, strict=True)):
        match = _MONTH_NAME_AND_NUMBER_PATTERN.fullmatch(text)
        if match and date and date.year and date.month:
            matches[code] = match
            month_ordinals.add(12 * date.year + date.month)
    numbers = {int(match["number"]) for match in matches.values()}
    if not numbers or max(numbers) > _MAX_DAY or min(numbers) == 0:
        return
    # Jan-26 (Excel) and JAN26 (SAS) are month formats, unless the "years" vary as days would.
    is_month_format = all(match["separator"] in ("", "-") for match in matches.values())
    is_regular = set(np.diff(sorted(month_ordinals))) in ({1}, {3})
    if is_month_format and (is_regular or max(numbers) - min(numbers) <= _MAX_SHORT_YEAR_SPAN):
        return
    # In consecutive months, a number that advances in January can only be the year.
    if is_regular and len(numbers) > 1:
        return
    raise table.make_cell_error(
        np.isin(codes, list(matches)),
        column,
        "could be a month and a year, or a month and a day",
        "Write the year with four digits, as in Jan 2026 or 2026-01-15.",
    )


def _reject_swapped_dates(
    table: Table, column: str, codes: IntArray, texts: list[str], dates: list[PartialDate | None]
) -> None:
    """Raise `DataError` if a spreadsheet appears to have swapped some days and months.

    In a locale with the other date order, it converts the dates whose day is at most 12, with
    day and month swapped, and leaves the others as text.
    """
    is_text = np.array(
        [bool(re.fullmatch(_PATTERNS_BY_ORDER["dmy"], text)) for text in texts], dtype=bool
    )
    days = np.array([parsed.date.day if parsed and parsed.date else 0 for parsed in dates])
    months = np.array([parsed.date.month if parsed and parsed.date else 0 for parsed in dates])
    is_converted = ~is_text & (days > 0)
    is_swappable = is_converted & (days <= _MAX_MONTH) & (days != months)
    is_unconvertible = is_text & (days > _MAX_MONTH)
    if not (is_swappable.any() and is_unconvertible.any()):
        return
    source_indices = table.get_source_indices()
    for source_index in range(len(table.sources)):
        is_in_source = source_indices == source_index
        is_present = np.isin(np.arange(len(texts)), codes[is_in_source])
        if not ((is_swappable & is_present).any() and (is_unconvertible & is_present).any()):
            continue
        if (
            days[is_converted & is_present].max() <= _MAX_MONTH
            or is_unconvertible[is_text & is_present].all()
        ):
            example = texts[int((is_unconvertible & is_present).argmax())]
            raise table.make_cell_error(
                np.append(is_swappable, False)[codes] & is_in_source,
                column,
                f"is mixed with text dates such as {quote_value(example)}, so a spreadsheet may "
                "have swapped its day and month",
                "Use the original export, or write every date like 2026-01-15.",
            )
