"""Converting the numbers that SAS, Stata and SPSS display as dates."""

import re
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import FloatArray
from reporter.exceptions import DataError
from reporter.io.arrow import to_floats

Vendor: TypeAlias = Literal["sas", "stata", "spss"]

_SECONDS_PER_UNIT = {"day": 86_400, "second": 1, "millisecond": 0.001, "utc_millisecond": 0.001}
_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "half_year": 6}
_MAX_OFFSET_SECONDS = 9_000 * 365 * 86_400
_LEAP_SECOND_MONTHS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)
"""The months that a leap second precedes."""


class DateFormat(NamedTuple):
    """The meaning of the numbers in a column with a date format."""

    unit: str
    """What the numbers count, from `epoch`."""
    precision: Literal["time", "day", "month", "quarter", "year"]
    """What the format displays."""
    epoch: str = "1960-01-01"


_SPSS_EPOCH = "1582-10-14"
# The first pattern that matches applies. SAS and SPSS formats are matched without their width.
_DATE_FORMATS: dict[Vendor, dict[str, DateFormat]] = {
    "sas": {
        r"DTMONYY|NLDATMYM": DateFormat("second", "month"),
        r"DTYYQC|NLDATMYQ": DateFormat("second", "quarter"),
        r"DTYEAR|NLDATMYR": DateFormat("second", "year"),
        r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|WKDATX)|(B|E|IS)8601(D[NTXZ]|LX)|NLDATM\w*|\w{3}DFDT": (
            DateFormat("second", "time")
        ),
        r"MONYY|YYMON|(YYMM|MMYY)[CDNPS]?|NLDATEYM\w?|\w{3}DFMY": DateFormat("day", "month"),
        r"YYQR?[CDNPSZ]?|NLDATEYQ\w?": DateFormat("day", "quarter"),
        r"YEAR|NLDATEYR": DateFormat("day", "year"),
        r"DATE|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(B|E|IS)8601DA|(WEEK|WORD)DAT[EX]|JULIAN|NLDATE\w*"
        r"|\w{3}DF(DD|DE|WDX|WKX)|WEEK[UVW]|DAY|DOWNAME|WEEKDAY|MONNAME|MONTH|QTRR?": (
            DateFormat("day", "day")
        ),
    },
    "stata": {
        r"%-?tc.*": DateFormat("millisecond", "time"),
        r"%-?tC.*": DateFormat("utc_millisecond", "time"),
        r"%-?t?d.*": DateFormat("day", "day"),
        r"%-?tw.*": DateFormat("week", "day"),
        r"%-?tm.*": DateFormat("month", "month"),
        r"%-?tq.*": DateFormat("quarter", "quarter"),
        r"%-?th.*": DateFormat("half_year", "day"),
    },
    "spss": {
        r"DATETIME|YMDHMS": DateFormat("second", "time", _SPSS_EPOCH),
        r"[AEJS]?DATE|WKYR": DateFormat("second", "day", _SPSS_EPOCH),
        r"MOYR": DateFormat("second", "month", _SPSS_EPOCH),
        r"QYR": DateFormat("second", "quarter", _SPSS_EPOCH),
    },
}


def find_date_format(vendor: Vendor, display_format: str | None) -> DateFormat | None:
    """Return the meaning of a `display_format` such as DATE9. or %tm; None if it is no date."""
    name = display_format or ""
    if vendor != "stata":
        name = name.upper().rstrip("0123456789.")
    formats = _DATE_FORMATS[vendor]
    return next((formats[pattern] for pattern in formats if re.fullmatch(pattern, name)), None)


def convert_dates(numbers: pa.Array, date_format: DateFormat, subject: str) -> pa.Array:
    """Return `numbers` as timestamps or dates. `subject` names the column in an error."""
    values = to_floats(pa.chunked_array([numbers]))
    is_missing = np.isnan(values)
    values = np.where(is_missing, 0, values)
    unit_days = 7 if date_format.unit == "week" else 30 * _MONTHS_PER_UNIT.get(date_format.unit, 0)
    unit_seconds = _SECONDS_PER_UNIT.get(date_format.unit, unit_days * 86_400)
    if (is_out_of_range := np.abs(values) > _MAX_OFFSET_SECONDS / unit_seconds).any():
        row = int(is_out_of_range.argmax())
        raise DataError(
            f"{subject} has a date format, but {values[row]:.15g} in row {row + 1} is out of range "
            "for a date.",
            "Correct the value, or remove the format from the column.",
        )
    epoch = np.datetime64(date_format.epoch)
    if date_format.unit == "week":
        # Stata has 52 weeks in every year, of which the first starts on 1 January.
        years, weeks = np.divmod(np.floor(values).astype(np.int64), 52)
        times = (epoch.astype("M8[Y]") + years.astype("m8[Y]")) + (7 * weeks).astype("m8[D]")
    elif date_format.unit in _MONTHS_PER_UNIT:
        months = np.floor(values) * _MONTHS_PER_UNIT[date_format.unit]
        times = epoch.astype("M8[M]") + months.astype("m8[M]")
    else:
        milliseconds = np.floor(values * (unit_seconds * 1000))
        if date_format.unit == "utc_millisecond":
            milliseconds = _remove_leap_seconds(milliseconds, epoch)
        times = epoch + milliseconds.astype("m8[ms]")
    dtype = "M8[ms]" if date_format.precision == "time" else "M8[D]"
    return pa.array(times.astype(dtype), mask=is_missing)


def format_periods(dates: pa.Array, date_format: DateFormat) -> pa.Array:
    """Return `dates` as 2026-03, 2026Q1 or 2026 if `date_format` displays no more than that."""
    if date_format.precision in ("time", "day"):
        return dates
    years = pc.year(dates)
    if date_format.precision == "year":
        return years
    if date_format.precision == "quarter":
        suffixes, separator = pc.quarter(dates).cast(pa.string()), "Q"
    else:
        suffixes, separator = pc.utf8_lpad(pc.month(dates).cast(pa.string()), 2, "0"), "-"
    return pc.binary_join_element_wise(years.cast(pa.string()), suffixes, separator)


def _remove_leap_seconds(milliseconds: FloatArray, epoch: np.datetime64) -> FloatArray:
    month_starts = np.array(_LEAP_SECOND_MONTHS.split(), "M8[ms]")
    leap_starts = (month_starts - epoch).astype(np.int64) + 1000 * np.arange(len(month_starts))
    return milliseconds - 1000 * np.searchsorted(leap_starts, milliseconds, side="right")
