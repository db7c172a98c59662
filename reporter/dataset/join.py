"""Joining outcomes from a second source to the scored rows, and reconciling the join."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import MISSING_CODE, BoolArray, Categories, IntArray
from reporter.config import DatasetConfig
from reporter.dataset.labels import BINARY_LABEL_PAIRS, infer_positive_label, parse_outcome_column
from reporter.dataset.periods import (
    PeriodColumn,
    count_declared_mature_periods,
    parse_period_column,
)
from reporter.exceptions import DataError, quote_value
from reporter.io import limits
from reporter.io.arrow import (
    decode_dictionary,
    encode_dictionary,
    from_integers,
    from_mask,
    from_strings,
    map_text_slices,
    to_mask,
)
from reporter.io.table import ColumnSelection, Table, format_cell_value
from reporter.io.unique_text import encode_unique_text
from reporter.io.values import encode_text_column, match_missing_labels, normalize_label
from reporter.options import format_option
from reporter.period_names import get_period_format
from reporter.predictions import Targets
from reporter.results.checks import MAX_EVENT_MISMATCH_RATE
from reporter.results.metadata import OutcomeJoin

JOIN_PERIOD_UNITS = {"quarter": "month", "year": "month"}
"""Cases are matched by month even if the report groups them by quarter or year."""
MIN_MATCH_RATE = 0.5
MAX_NEAR_MATCH_RATIO = 0.01
"""Of the orphans that differ from an unmatched id only in format, to the keys that match."""
MAX_INSPECTED_ORPHANS = 10_000
MAX_BINARY_SPELLINGS = 10

_ID_FORMATTING_PATTERN = r"\.0+$|^\+?0*|[\s_-]"
_ZERO_PADDING_PATTERN = r"([a-z])0+"


@dataclass(frozen=True, eq=False)
class _JoinKeys:
    """Dense codes that are equal where a data row and an outcome row match; -1 matches nothing."""

    data: IntArray
    outcomes: IntArray
    count: int
    columns: list[str]
    is_comparable: BoolArray
    """For each outcome row, False if its period is one that the data does not cover."""


def select_outcome_columns(config: DatasetConfig) -> ColumnSelection:
    """Select the id and the target of the outcomes source, and the period if it has one."""
    assert config.id is not None
    return ColumnSelection(
        config.model_copy(update={"sheet": None}),
        text_columns=(config.id,),
        class_columns=(config.target,),
        # A list of events needs no target column.
        optional_columns=(config.target, *filter(None, [config.period])),
    )


def join_outcomes(data: Table, outcomes: Table, config: DatasetConfig) -> tuple[Table, OutcomeJoin]:
    """Return `data` with the target column from `outcomes`, and the reconciliation.

    The id column of both tables is encoded in place, to free its text.
    Raise `DataError` if a key has conflicting outcomes, or if the keys mostly fail to match.
    """
    assert config.id is not None
    labels = _parse_outcome_labels(outcomes, config)
    # Until they are encoded, the ids of both tables take more memory than the scores.
    with data.columns.spill_floats(
        name for model in config.model_list for name in model.score_columns
    ):
        id_codes, distinct_ids = _encode_ids(data, outcomes, config.id)
    keys = _build_keys(id_codes, len(distinct_ids), data, outcomes, config)

    # Each array by key has one more element, which the code -1 selects.
    is_labeled = (labels.codes != MISSING_CODE) & (keys.outcomes != MISSING_CODE)
    label_by_key = np.full(keys.count + 1, MISSING_CODE, dtype=labels.codes.dtype)
    label_by_key[keys.outcomes[is_labeled]] = labels.codes[is_labeled]
    _reject_conflicts(outcomes, keys, is_labeled & (label_by_key[keys.outcomes] != labels.codes))
    is_listed, is_in_data = _mark_keys(keys.outcomes, keys.count), _mark_keys(keys.data, keys.count)
    is_orphan, is_unlisted = ~is_in_data[keys.outcomes], ~is_listed[keys.data]
    _reject_near_matches(data, outcomes, config.id, id_codes, distinct_ids)
    _reject_low_match_rate(data, outcomes, keys, is_orphan, is_unlisted, config)

    codes, names = label_by_key[keys.data].astype(np.int16), labels.names
    matched_count = int(np.count_nonzero(codes != MISSING_CODE))
    if config.unmatched_outcome is not None:
        codes[is_unlisted & (keys.data != MISSING_CODE)] = len(names)
        names += (config.unmatched_outcome,)
    elif matched_count and _is_event_list(names, config) and is_unlisted.mean() > MIN_MATCH_RATE:
        raise DataError(
            f"Every outcome in {outcomes.name} is {quote_value(names[0])}, and most rows of "
            f"{data.name} have none.",
            f"If it lists only events, set {format_option('unmatched_outcome')} to the other "
            "class.",
        )
    pending_count = int(np.count_nonzero(codes == MISSING_CODE))
    orphan_count = np.count_nonzero(is_orphan & keys.is_comparable)
    rows_per_outcome = _count_rows_per_key(data, keys, is_listed, config)
    if config.unmatched_outcome is not None:
        _reject_many_to_many(data, outcomes, keys, rows_per_outcome)
    keyless_count = np.count_nonzero(keys.outcomes == MISSING_CODE)
    record = OutcomeJoin(
        keys=keys.columns,
        outcome_rows=len(outcomes),
        matched=matched_count,
        pending=pending_count,
        defaulted=len(data) - matched_count - pending_count,
        orphaned=int(np.count_nonzero(is_listed & ~is_in_data) + keyless_count),
        duplicates=int(len(outcomes) - keyless_count - np.count_nonzero(is_listed)),
        unmatched_outcome=config.unmatched_outcome,
        orphan_rate=float(orphan_count / max(int(keys.is_comparable.sum()), 1)),
        rows_per_outcome=rows_per_outcome,
    )
    # The unmatched outcome can also occur in the source, so its label is encoded with the others.
    label_codes, distinct_labels = encode_dictionary(from_strings(names))
    columns = data.columns.copy()
    columns[config.target] = decode_dictionary(
        np.append(label_codes, np.int8(MISSING_CODE))[codes], distinct_labels
    )
    return replace(data, columns=columns), record


def _parse_outcome_labels(outcomes: Table, config: DatasetConfig) -> Categories:
    if config.target in outcomes.columns:
        return parse_outcome_column(outcomes, config.target)[0]
    negative = normalize_label(config.unmatched_outcome or "")
    positive = config.positive or dict(BINARY_LABEL_PAIRS).get(negative)
    if config.unmatched_outcome is None:
        raise DataError(
            f"{outcomes.name} has no column {quote_value(config.target)}.",
            f"Check {format_option('target')}. If the source lists only events, name the class of "
            f"the other rows with {format_option('unmatched_outcome')}.",
        )
    if positive is None or normalize_label(positive) == negative:
        raise DataError(
            f"{outcomes.name} has no column {quote_value(config.target)}, so the class of its rows "
            "is unknown.",
            f"Add that column, or name their class with {format_option('positive')}.",
        )
    return Categories(np.zeros(len(outcomes), dtype=np.int8), (positive,))


def _is_event_list(labels: tuple[str, ...], config: DatasetConfig) -> bool:
    """Return whether `labels` is only the positive class."""
    positives = [config.positive] if config.positive else dict(BINARY_LABEL_PAIRS).values()
    return len(labels) == 1 and normalize_label(labels[0]) in map(normalize_label, positives)


def _encode_ids(data: Table, outcomes: Table, name: str) -> tuple[IntArray, pa.ChunkedArray]:
    """Encode column `name` of both tables in place; return their codes and the distinct ids."""
    pool = pa.default_memory_pool()
    for table in (data, outcomes):
        table.columns[name] = _format_ids(table.columns[name])
    pool.release_unused()
    codes, distinct = encode_unique_text(
        pa.chunked_array([*data.columns[name].chunks, *outcomes.columns[name].chunks], pa.string())
    )
    # Free the repeated ids before the distinct ones are copied into one array.
    del data.columns[name], outcomes.columns[name]
    pool.release_unused()
    distinct = pa.chunked_array([distinct.combine_chunks()])
    # The data's codes are copied, because they outlive those of the outcomes.
    data.columns[name] = decode_dictionary(codes[: len(data)].copy(), distinct)
    outcomes.columns[name] = decode_dictionary(codes[len(data) :], distinct)
    pool.release_unused()
    return codes, distinct


def _format_ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` as trimmed text, in which the float 7.0 is "7" and a missing id is null."""
    if column.type == pa.float64():
        # Arrow formats large floats in scientific notation.
        with suppress(pa.ArrowInvalid):
            column = pc.if_else(pc.is_nan(column), None, column).cast(pa.int64())

    def format_slice(text: pa.ChunkedArray) -> pa.ChunkedArray:
        # pandas writes an integer column that has a missing value as floats.
        if to_mask(pc.ends_with(text, ".0")).any():
            text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
        text = pc.utf8_trim_whitespace(text)
        if (is_missing := match_missing_labels(text)).any():
            return pc.if_else(from_mask(is_missing), pa.nulls(len(text), pa.string()), text)
        return text

    return map_text_slices(format_slice, column)


def _parse_periods(table: Table, config: DatasetConfig, unit: str) -> PeriodColumn | None:
    if config.period is None or config.period not in table.columns:
        return None
    # The outcomes may have a longer history than a report can show.
    return parse_period_column(
        table, config.period, unit, config.date_order, limits.MAX_DISTINCT_DATES
    )


def _build_keys(
    id_codes: IntArray,
    id_count: int,
    data: Table,
    outcomes: Table,
    config: DatasetConfig,
) -> _JoinKeys:
    """Combine `id_codes`, those of the data first, with the period if `outcomes` has one."""
    data_row_count, columns = len(id_codes) - len(outcomes), [str(config.id)]
    codes, key_count, is_comparable = id_codes, id_count, np.ones(len(outcomes), dtype=bool)
    unit = JOIN_PERIOD_UNITS.get(config.period_unit, config.period_unit)
    if (outcome_periods := _parse_periods(outcomes, config, unit)) is not None:
        data_periods = _parse_periods(data, config, unit)
        assert data_periods is not None
        names = tuple(dict.fromkeys(data_periods.names + outcome_periods.names))
        outcome_codes = outcome_periods.remap_codes(
            [names.index(name) for name in outcome_periods.names], names
        ).codes
        period_codes = np.concatenate([data_periods.codes, outcome_codes])
        pairs = id_codes.astype(np.int64) * len(names) + period_codes
        pairs[(id_codes == MISSING_CODE) | (period_codes == MISSING_CODE)] = MISSING_CODE
        codes, distinct_pairs = encode_dictionary(from_integers(pairs))
        key_count, columns = len(distinct_pairs), [*columns, str(config.period)]
        if len(set(map(get_period_format, names))) == 1:
            is_comparable = outcome_codes < len(data_periods.names)
    return _JoinKeys(
        codes[:data_row_count], codes[data_row_count:], key_count, columns, is_comparable
    )


def _mark_keys(codes: IntArray, key_count: int) -> BoolArray:
    """Return whether each key occurs in `codes`, followed by False for the missing key."""
    is_present = np.zeros(key_count + 1, dtype=bool)
    is_present[codes] = True
    is_present[MISSING_CODE] = False
    return is_present


def _count_rows_per_key(
    data: Table, keys: _JoinKeys, is_listed: BoolArray, config: DatasetConfig
) -> float:
    """Return the mean number of data rows for each matched key; in long form, of one model."""
    codes = keys.data
    if config.model_column is not None:
        model_codes, _ = encode_text_column(data.columns[config.model_column])
        codes = codes[model_codes == model_codes[0]]
    key_count = np.count_nonzero(_mark_keys(codes, keys.count) & is_listed)
    return float(np.count_nonzero(is_listed[codes]) / key_count) if key_count else 1.0


def _reject_many_to_many(
    data: Table, outcomes: Table, keys: _JoinKeys, rows_per_outcome: float
) -> None:
    """Raise `DataError` if keys repeat in both sources, so that an event has no single row."""
    codes = keys.outcomes[keys.outcomes != MISSING_CODE]
    events_per_key = len(codes) / max(int(_mark_keys(codes, keys.count).sum()), 1)
    if min(events_per_key, rows_per_outcome) > 1 + MAX_EVENT_MISMATCH_RATE:
        raise DataError(
            f"The key {' and '.join(keys.columns)} repeats in both {data.name} and "
            f"{outcomes.name}, so an event cannot be assigned to one row.",
            f"Set {format_option('period')}, and give both sources that column.",
        )


def reject_unselected_outcome_column(outcomes: Table, config: DatasetConfig) -> None:
    """Raise `DataError` if a source without the target has a column of binary labels.

    Otherwise the rows that it lists as non-events would be taken as events.
    """
    for name, column in outcomes.columns.items():
        _, labels = encode_text_column(column)
        if len(labels) <= MAX_BINARY_SPELLINGS and infer_positive_label(tuple(labels.to_pylist())):
            raise DataError(
                f"{outcomes.name} has no column {quote_value(config.target)}, but its column "
                f"{quote_value(name)} looks like an outcome.",
                f"Name that column with {format_option('target')}, or remove it from the source.",
            )


def _reject_conflicts(outcomes: Table, keys: _JoinKeys, is_conflict: BoolArray) -> None:
    if is_conflict.any():
        raise outcomes.make_cell_error(
            is_conflict,
            keys.columns[0],
            "has conflicting outcomes in several rows",
            f"Keep one row for each {' and '.join(keys.columns)}.",
        )


def _reject_near_matches(
    data: Table, outcomes: Table, id_column: str, id_codes: IntArray, distinct_ids: pa.ChunkedArray
) -> None:
    """Raise `DataError` if many ids would match but for padding, case or separators."""
    is_in_data = _mark_keys(id_codes[: len(data)], len(distinct_ids))
    is_listed = _mark_keys(id_codes[len(data) :], len(distinct_ids))
    orphan_codes = np.flatnonzero(is_listed & ~is_in_data)
    if not len(orphan_codes):
        return
    step = -(-len(orphan_codes) // MAX_INSPECTED_ORPHANS)
    orphans = distinct_ids.take(from_integers(orphan_codes[::step]))
    unmatched = distinct_ids.take(from_integers(np.flatnonzero(is_in_data & ~is_listed)))
    indices = pc.index_in(_normalize_ids(unmatched), _normalize_ids(orphans).combine_chunks())
    is_near_match = to_mask(indices.is_valid())
    match_count = np.count_nonzero(is_in_data & is_listed)
    if step * np.count_nonzero(is_near_match) > MAX_NEAR_MATCH_RATIO * match_count:
        index = int(is_near_match.argmax())
        raise DataError(
            f"The values of {quote_value(id_column)} do not match, because they are formatted "
            f"differently: {quote_value(unmatched[index])} in {data.name}, but "
            f"{quote_value(orphans[indices[index].as_py()])} in {outcomes.name}.",
            "Export the ids in one format from both sources, as text.",
        )


def _normalize_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    unformatted = pc.replace_substring_regex(pc.utf8_lower(ids), _ID_FORMATTING_PATTERN, "")
    return pc.replace_substring_regex(unformatted, _ZERO_PADDING_PATTERN, r"\1")


def _reject_low_match_rate(
    data: Table,
    outcomes: Table,
    keys: _JoinKeys,
    is_orphan: BoolArray,
    is_unlisted: BoolArray,
    config: DatasetConfig,
) -> None:
    """Raise `DataError` if most outcomes match no row, unless most mature rows have an outcome."""
    is_orphan = is_orphan & keys.is_comparable
    orphan_count, comparable_count = (
        np.count_nonzero(is_orphan),
        np.count_nonzero(keys.is_comparable),
    )
    if orphan_count <= (1 - MIN_MATCH_RATE) * comparable_count:
        return
    if (periods := _parse_periods(data, config, config.period_unit)) is not None:
        mature_count = count_declared_mature_periods(periods, Targets(periods.codes), config)
        if mature_count is not None:
            is_unlisted = is_unlisted[periods.codes < mature_count]
    # A source with a longer history than the data has many orphans, but covers the data.
    if not len(is_unlisted) or 1 - is_unlisted.mean() >= MIN_MATCH_RATE:
        return
    data_key, outcome_key = (
        ", ".join(
            quote_value(format_cell_value(table.columns[name][row].as_py()))
            for name in keys.columns
        )
        for table, row in ((data, 0), (outcomes, int(is_orphan.argmax())))
    )
    raise DataError(
        f"{orphan_count:,} of {comparable_count:,} rows of {outcomes.name} match no row of "
        f"{data.name} on {' and '.join(keys.columns)}: the keys are like {outcome_key} in the "
        f"first and {data_key} in the second.",
        "Use the same keys in both, and limit the outcomes to the scored cases. If no outcome is "
        f"due yet, {format_option('outcome_lag')} must cover every period.",
    )
