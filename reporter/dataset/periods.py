"""Parse the period column, and count each period's cases and known outcomes."""

import datetime
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

import numpy as np

from reporter.arrays import MISSING_CODE, BoolArray, Categories, IntArray
from reporter.config import DatasetConfig
from reporter.dataset.dates import DATE_ORDERS, PartialDate, parse_date, parse_distinct_dates
from reporter.dataset.labels import sort_labels
from reporter.exceptions import ConfigError, DataError, quote_value
from reporter.io import limits
from reporter.io.table import GROUP_SIZE_COLUMN, Table
from reporter.io.values import parse_number_column
from reporter.options import format_option
from reporter.period_names import (
    DAY_FORMAT,
    DAYS_PER_WEEK,
    WEEK_FORMAT,
    format_week,
    get_period_format,
    get_period_ordinal,
)
from reporter.predictions import Targets
from reporter.results.monitoring import PeriodCounts

SPARSE_PERIOD_CASE_COUNT = 100
SPARSE_PERIOD_PROPORTION = 0.1
"""A period is sparse below both this proportion of the median size and the count above."""
MIN_KNOWN_OUTCOME_RATIO = 0.5
"""A trailing period is pending if its rate of known outcomes is below this times the mean rate."""
_MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
_FORMATS_BY_SHORT_UNIT = {"day": DAY_FORMAT, "week": WEEK_FORMAT}


@dataclass(frozen=True)
class PeriodColumn(Categories):
    """The period of each row. Selecting rows drops `partial_weeks`."""

    partial_weeks: tuple[str, ...] = ()
    """The first or last week, if the data starts or ends within it."""


def parse_period_column(
    table: Table, column: str, unit: str, order: str | None, max_count: int = limits.MAX_GROUPS
) -> PeriodColumn:
    """Return `column` as at most `max_count` periods in time order; see `period_names`.

    `unit` is day, week, month, quarter or year. `order` is the date order, or None to infer it.
    """
    codes, dates = parse_distinct_dates(table, column, order)

    def reject_dates(is_rejected: Iterable[bool], problem: str, remedy: str) -> None:
        if (is_invalid := np.array([*is_rejected, False])[codes]).any():
            raise table.make_cell_error(is_invalid, column, problem, remedy)

    reject_dates(
        (date is None for date in dates),
        "is not a period or a date",
        "Write periods like 2026-03, 202603, Mar 2026, 2026Q1, 2026-W05 or 2026-03-31.",
    )
    periods_by_code = tuple(date.format_period(unit) if date else "" for date in dates)
    if unit in _FORMATS_BY_SHORT_UNIT:
        valid_formats = (_FORMATS_BY_SHORT_UNIT[unit], "n", "")
        reject_dates(
            (get_period_format(name) not in valid_formats for name in periods_by_code),
            f"is longer than a {unit}",
            f"Give a column of dates, or remove {format_option('period_unit', unit)}.",
        )
    names = tuple(sort_labels(set(periods_by_code) - {""}))
    if len(set(map(get_period_format, names))) > 1:
        raise DataError(
            f"Column {quote_value(column)} mixes months, weeks, quarters or years.",
            f"Write all periods in one format, or group them with {format_option('period_unit')}.",
        )
    longer_units = {"day": ("week", "month"), "week": ("month", "quarter")}
    options = [format_option("period_unit", u) for u in longer_units.get(unit, ("quarter", "year"))]
    limits.check_limit(
        len(names),
        max_count,
        f"Column {quote_value(column)}",
        "periods",
        f"Group them with {' or '.join(options)}.",
    )
    indices = {name: index for index, name in enumerate(names)}
    new_codes = [indices.get(name, MISSING_CODE) for name in periods_by_code]
    periods = PeriodColumn(codes, periods_by_code).remap_codes(new_codes, names)
    return replace(periods, partial_weeks=_find_partial_weeks(dates)) if unit == "week" else periods


def _find_partial_weeks(dates: Iterable[PartialDate | None]) -> tuple[str, ...]:
    """Return the first week if it starts late, and the last if it ends early.

    The comparison is with a typical week, because a source may have no rows on some weekdays.
    """
    weekdays_by_week: dict[str, list[int]] = {}
    for date in sorted({parsed.date for parsed in dates if parsed and parsed.date}):
        weekdays_by_week.setdefault(format_week(date), []).append(date.weekday())
    if len(weekdays_by_week) < 2:
        return ()
    (first_name, first), *_, (last_name, last) = weekdays_by_week.items()
    candidates = sorted(list(weekdays_by_week.values())[1:-1] or [first, last], key=len)
    typical = candidates[len(candidates) // 2]
    is_partial = {
        first_name: len(first) < len(typical) and first[0] > typical[0],
        last_name: len(last) < len(typical) and last[-1] < typical[-1],
    }
    return tuple(name for name in is_partial if is_partial[name])


def count_mature_periods(
    periods: PeriodColumn, targets: Targets, config: DatasetConfig
) -> int | None:
    """Return the number of leading periods whose outcomes are known, or None for no limit."""
    if (declared_count := count_declared_mature_periods(periods, targets, config)) is not None:
        return declared_count
    is_known = targets.outcomes != MISSING_CODE
    if is_known.all() or not periods.names:
        return None
    known_counts = np.array(_count_cases(periods, targets, is_known))
    if not known_counts.any():
        return None if is_known.any() else 0
    known_rates = known_counts / np.maximum(_count_cases(periods, targets, np.True_), 1)
    mean_rate = np.average(known_rates, weights=known_counts)
    return int(np.flatnonzero(known_rates >= MIN_KNOWN_OUTCOME_RATIO * mean_rate)[-1]) + 1


def count_declared_mature_periods(
    periods: PeriodColumn, targets: Targets, config: DatasetConfig
) -> int | None:
    """Apply `outcomes_through` or `outcome_lag`; return None if neither is set."""
    if config.outcomes_through is not None:
        return _count_periods_through(config.outcomes_through, periods.names, config.date_order)
    if config.outcome_lag is None or not periods.names:
        return None
    last_mature_ordinal = _find_latest_ordinal(periods, targets) - config.outcome_lag
    return sum(get_period_ordinal(name) <= last_mature_ordinal for name in periods.names)


def count_periods_after(table: Table, subset: Table, config: DatasetConfig) -> int:
    """Return the number of calendar periods by which `table` extends beyond its `subset`."""
    assert config.period is not None
    ordinals = []
    for rows in (table, subset):
        periods = parse_period_column(rows, config.period, config.period_unit, config.date_order)
        if not periods.names:
            return 0
        count_column = config.count or GROUP_SIZE_COLUMN
        has_counts = count_column in rows.columns
        counts = parse_number_column(rows, count_column, config.decimal) if has_counts else None
        ordinals.append(_find_latest_ordinal(periods, Targets(periods.codes, counts)))
    return max(ordinals[0] - ordinals[1], 0)


def _find_latest_ordinal(periods: PeriodColumn, targets: Targets) -> int:
    """Return the ordinal of the latest period that is neither sparse nor a partial week."""
    sizes = np.array(_count_cases(periods, targets, np.True_))
    ordinals = np.array([get_period_ordinal(name) for name in periods.names])
    # A mistyped date gives a sparse period.
    is_dense = sizes >= _compute_min_period_size(sizes)
    is_complete = is_dense & [name not in periods.partial_weeks for name in periods.names]
    return int(ordinals[is_complete if is_complete.any() else is_dense].max())


def _compute_min_period_size(sizes: IntArray) -> float:
    """Return the case count below which a period is sparse."""
    median_size = np.median(sizes[sizes > 0]) if sizes.any() else 0
    return float(min(SPARSE_PERIOD_PROPORTION * median_size, SPARSE_PERIOD_CASE_COUNT))


def _count_periods_through(end: str, names: tuple[str, ...], order: str | None) -> int:
    """Return how many of the periods `names` have ended by the date or period `end`."""
    end_date = _parse_unambiguous_date(end.strip(), order)
    period_format = get_period_format(names[0]) if names else None
    if end_date and end_date.last_day and period_format in (DAY_FORMAT, WEEK_FORMAT):
        # `fromisoformat` returns the Monday of a week.
        length = datetime.timedelta(days=DAYS_PER_WEEK if period_format == WEEK_FORMAT else 1)
        last_start = end_date.last_day - length + datetime.timedelta(days=1)
        return sum(datetime.date.fromisoformat(name) <= last_start for name in names)
    if end_date is not None and end_date.week_start is None:
        for unit in _MONTHS_PER_UNIT:
            period = end_date.format_period(unit)
            if get_period_format(period) == period_format:
                earlier_count = sort_labels({*names, period}).index(period)
                return earlier_count + (period in names and _is_period_end(end_date, unit))
    raise ConfigError(
        f"{format_option('outcomes_through')} must be a date, or a period in the format of the "
        f"period column; got {quote_value(end)}.",
        f"Write it like {names[-1]}." if names else "The period column is blank.",
    )


def _parse_unambiguous_date(text: str, order: str | None) -> PartialDate | None:
    if order is not None:
        return parse_date(text, order, is_order_explicit=True)
    dates = {parse_date(text, candidate) for candidate in DATE_ORDERS} - {None}
    return dates.pop() if len(dates) == 1 else None


def _is_period_end(end: PartialDate, unit: str) -> bool:
    # The first day of a month counts as its end, because it often denotes the whole month.
    if end.date and end.date.day != 1 and (end.date + datetime.timedelta(days=1)).day != 1:
        return False
    last_month = end.month or 3 * (end.quarter or 4)
    return last_month % _MONTHS_PER_UNIT[unit] == 0


def build_period_counts(
    periods: Categories,
    targets: Targets,
    is_usable: BoolArray,
    mature_period_count: int | None,
    partial_weeks: Container[str],
) -> list[PeriodCounts]:
    """Return the case counts of each non-empty period, given all rows before any exclusion."""
    usable_counts = _count_cases(periods, targets, is_usable)
    excluded_counts = _count_cases(periods, targets, ~is_usable)
    unknown_counts = _count_cases(periods, targets, is_usable & (targets.outcomes == MISSING_CODE))
    sizes = np.add(usable_counts, excluded_counts)
    if not sizes.any():
        return []
    is_sparse = sizes < _compute_min_period_size(sizes)
    is_partial = np.array([name in partial_weeks for name in periods.names])
    is_thin = is_sparse | is_partial
    if is_thin[sizes > 0].all():
        is_thin = is_sparse
    is_low_volume_weekday = is_sparse & _mark_usual_day_sizes(periods.names, sizes)
    return [
        PeriodCounts(
            name=name,
            cases=usable_counts[index],
            set_aside=excluded_counts[index],
            missing_outcomes=unknown_counts[index],
            is_mature=mature_period_count is None or index < mature_period_count,
            is_thin=bool(is_thin[index]),
            is_partial_week=bool(is_partial[index]),
            is_low_volume_weekday=bool(is_low_volume_weekday[index]),
        )
        for index, name in enumerate(periods.names)
        if sizes[index]
    ]


def _mark_usual_day_sizes(names: tuple[str, ...], sizes: IntArray) -> BoolArray:
    """Return whether each period is a day that is not sparse among the days of its weekday."""
    is_usual = np.zeros(len(names), dtype=bool)
    if get_period_format(names[0]) == DAY_FORMAT:
        weekdays = np.array([get_period_ordinal(name) % DAYS_PER_WEEK for name in names])
        for weekday in range(DAYS_PER_WEEK):
            is_member = (weekdays == weekday) & (sizes > 0)
            if np.count_nonzero(is_member) > 1:
                is_usual[is_member] = sizes[is_member] >= _compute_min_period_size(sizes[is_member])
    return is_usual


def _count_cases(periods: Categories, targets: Targets, mask: BoolArray | np.bool_) -> list[int]:
    """Count the cases in `mask` by period. A row with a missing count is one case."""
    rows = mask & (periods.codes != MISSING_CODE)
    weights = targets.frequency_weights
    if weights is not None:
        weights = np.nan_to_num(weights[rows], nan=1)
    return [int(count) for count in np.bincount(periods.codes[rows], weights, len(periods.names))]
