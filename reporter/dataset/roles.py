"""Parse the columns that have a role (target, weights, scores, groups) into `Predictions`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reporter.arrays import (
    MISSING_CODE,
    BoolArray,
    Categories,
    FloatArray,
    IntArray,
    make_row_indexer,
)
from reporter.config import DatasetConfig, ModelConfig
from reporter.dataset.classes import infer_provisional_classes, resolve_classes
from reporter.dataset.exclusions import ExclusionLog, find_invalid_weights, find_missing_costs
from reporter.dataset.inputs import parse_drift_columns
from reporter.dataset.labels import (
    encode_identifiers,
    make_single_class_error,
    parse_label_column,
    parse_outcome_column,
)
from reporter.dataset.periods import count_mature_periods, parse_period_column
from reporter.dataset.ratings import parse_ratings
from reporter.dataset.samples import parse_samples
from reporter.dataset.scores import (
    parse_model_output,
)
from reporter.dataset.segments import is_measurement, parse_segment_numbers
from reporter.exceptions import DataError, quote_value
from reporter.io import limits
from reporter.io.table import GROUP_SIZE_COLUMN, Table
from reporter.io.values import encode_text_column, parse_number_column
from reporter.options import format_option
from reporter.predictions import Costs, Predictions, Role, Samples, Targets
from reporter.results.metadata import ExcludedRows, MergedLabel, SampleExclusion
from reporter.spill import SpilledColumn

MAX_CASES_PER_ROW = 10**12
MAX_SAMPLING_WEIGHT = 1e15
"""Above this, a sum with a weight of 1 is rounded to the larger term."""
MISSING_GROUP_LABEL = "(blank)"


@dataclass(frozen=True)
class RepeatedIds:
    """The repeated values of the id column."""

    repeated_row_count: int = 0
    """The rows whose id occurs earlier in the same period."""
    duplicate_row_count: int = 0
    """The repeated rows that equal an earlier row in every column of the table."""


@dataclass(frozen=True, eq=False)
class ParsedRows:
    """The record of parsing a table: which rows cannot be evaluated, and why."""

    is_usable: BoolArray
    """Whether the row has a weight, a cost and a score from every model."""
    has_weight: BoolArray
    """Whether the row has a weight and, if there are samples, a sample."""
    has_known_classes: bool
    exclusion_log: ExclusionLog
    mature_period_count: int | None
    partial_weeks: tuple[str, ...]
    repeated_ids: RepeatedIds | None
    merged_labels: list[MergedLabel]
    sample_exclusions: list[SampleExclusion]


def parse_role_columns(
    table: Table,
    config: DatasetConfig,
    model_configs: Sequence[ModelConfig],
    label_sets: Sequence[Sequence[str]],
) -> tuple[Predictions, ParsedRows]:
    """Parse the columns that `config` names, and find the rows that cannot be evaluated.

    Only the models that are given as columns get an output. `label_sets` holds the classes of
    each fitted model, which may include classes that are absent from `table`.
    """
    models = [model for model in model_configs if model.model is None]
    outcomes, merged_classes = parse_outcome_column(table, config.target)
    targets = _parse_targets(table, config, outcomes.codes)
    costs, samples = _parse_costs(table, config), parse_samples(table, config)
    periods = None
    if config.period is not None:
        periods = parse_period_column(table, config.period, config.period_unit, config.date_order)
    mature_count = None if periods is None else count_mature_periods(periods, targets, config)
    is_immature = _find_immature_rows(outcomes, periods, mature_count, samples, config)
    is_pending = is_immature | (outcomes.codes == MISSING_CODE)
    roles = _assign_roles(samples, is_pending)
    is_drift_report = not (roles == int(Role.EVALUATION)).any()

    has_known_classes = len(outcomes.names) > 1 or not is_pending.all()
    if not has_known_classes:
        classes = infer_provisional_classes(table, config, models, label_sets)
        outcomes = Categories(outcomes.codes, classes)
    if is_drift_report or config.outcome_lag is not None:
        # Outcomes that arrive early are a biased subset, so no count may depend on them.
        outcomes = Categories(np.where(is_pending, MISSING_CODE, outcomes.codes), outcomes.names)
    outcomes = resolve_classes(table, config, outcomes, models, label_sets)
    targets = replace(targets, outcomes=outcomes.codes)
    ids = repeated_ids = None
    if config.id is not None:
        ids, repeated_ids = _find_repeated_ids(table, config.id, periods)
    if config.cluster is None:
        targets = replace(targets, clusters=ids)
    groups, segment_numbers, merged_groups = _parse_groups(table, config)
    monitored_features = parse_drift_columns(table, config)
    # The kind of a score is inferred from the rows with an outcome, or else from all rows.
    kind_outcomes = outcomes
    if is_pending.all():
        kind_outcomes = Categories(np.zeros_like(outcomes.codes), outcomes.names)
    outputs = tuple(
        parse_model_output(table, model, config, kind_outcomes, targets.frequency_weights)
        for model in models
    )

    # The order matters: a row is recorded under the first reason that applies to it.
    log = ExclusionLog(table, targets, len(outcomes.names))
    for column, is_invalid in find_invalid_weights(targets, config):
        log.exclude_rows(is_invalid, "weight", column)
    if samples is not None:
        log.exclude_rows(samples.column.codes == MISSING_CODE, "sample", str(config.sample))
    if periods is not None and config.outcome_lag is not None:
        log.exclude_rows(periods.codes == MISSING_CODE, "period", str(config.period))
    has_weight = ~log.is_excluded
    for model, output in zip(models, outputs, strict=True):
        log.exclude_rows(output.is_missing, "score", _get_output_column(model))
    for column, is_missing in find_missing_costs(costs, outcomes.codes, config):
        log.exclude_rows(is_missing, "cost", column)
    is_usable = ~log.is_excluded
    log.exclude_rows(is_immature, "immature", config.period or config.target)
    log.exclude_rows(is_pending, "outcome", config.target)

    for name, rows in _list_required_rows(table, samples, roles, is_usable):
        _reject_single_class(outcomes[make_row_indexer(rows)], config.target, name, log.entries)

    # The target can also be a group column.
    merged_groups = [label for label in merged_groups if label not in merged_classes]
    predictions = Predictions(
        classes=outcomes.names,
        targets=targets,
        models=outputs,
        roles=roles,
        costs=costs,
        periods=periods,
        grades=None if config.grade is None else groups[config.grade],
        segments={column: groups[column] for column in config.segments if column in groups},
        segment_numbers=segment_numbers,
        monitored_features=monitored_features,
        samples=samples,
        exposures=_parse_exposures(table, config),
    )
    ratings = parse_ratings(table, config, predictions, ids, MISSING_GROUP_LABEL)
    return replace(predictions, ratings=ratings), ParsedRows(
        is_usable=is_usable,
        has_weight=has_weight,
        has_known_classes=has_known_classes,
        exclusion_log=log,
        mature_period_count=mature_count,
        partial_weeks=() if periods is None else periods.partial_weeks,
        repeated_ids=repeated_ids,
        merged_labels=merged_classes + merged_groups,
        sample_exclusions=log.summarize_samples(samples, ~is_immature, outcomes.names)
        if samples
        else [],
    )


def _parse_targets(table: Table, config: DatasetConfig, outcomes: IntArray) -> Targets:
    """Return `outcomes` with their weights and clusters. Missing weights are NaN."""
    counts = sampling_weights = clusters = None
    if config.count is not None:
        counts = _parse_nonnegative_column(table, config.count, config)
        is_invalid = (counts % 1 > 0) | (counts > MAX_CASES_PER_ROW)
        if is_invalid.any():
            raise table.make_cell_error(
                is_invalid,
                config.count,
                f"is not a whole number of cases between 0 and {MAX_CASES_PER_ROW:,}",
                f"For weights that are not counts, use {format_option('sample_weight')}.",
            )
    if is_aggregated := GROUP_SIZE_COLUMN in table.columns:
        counts = _parse_nonnegative_column(table, GROUP_SIZE_COLUMN, config)
    if config.sample_weight is not None:
        sampling_weights = _parse_nonnegative_column(table, config.sample_weight, config)
        if (is_too_large := sampling_weights > MAX_SAMPLING_WEIGHT).any():
            raise table.make_cell_error(
                is_too_large,
                config.sample_weight,
                f"exceeds the largest sampling weight, {MAX_SAMPLING_WEIGHT:g}",
                "Leave it blank if it is a code for a missing value, or rescale the weights.",
            )
    if config.cluster is not None:
        clusters = encode_identifiers(table.columns[config.cluster])
    return Targets(outcomes, counts, sampling_weights, clusters, is_aggregated)


def _parse_costs(table: Table, config: DatasetConfig) -> Costs | None:
    if config.cost_fp is None or config.cost_fn is None:
        return None
    false_positive, false_negative = (
        cost if isinstance(cost, float) else _parse_nonnegative_column(table, cost, config)
        for cost in (config.cost_fp, config.cost_fn)
    )
    return Costs(false_positive, false_negative)


def _parse_exposures(table: Table, config: DatasetConfig) -> FloatArray | None:
    column = config.exposure
    return None if column is None else _parse_nonnegative_column(table, column, config)


def _parse_nonnegative_column(table: Table, column: str, config: DatasetConfig) -> FloatArray:
    values = parse_number_column(table, column, config.decimal)
    is_negative = values < 0
    if is_negative.any():
        raise table.make_cell_error(
            is_negative, column, "is negative", "Weights, costs and exposures must be at least 0."
        )
    return values


def _find_repeated_ids(
    table: Table, id_column: str, periods: Categories | None
) -> tuple[IntArray | None, RepeatedIds]:
    """Return each row's id code, or None if all differ, and the counts of repeated ids.

    A missing id repeats no other.
    """
    ids = encode_identifiers(table.columns[id_column])
    is_present = np.zeros(ids.max() + 1, dtype=bool)
    is_present[ids] = True
    if np.count_nonzero(is_present) == len(ids):
        return None, RepeatedIds()
    period_codes = np.zeros(len(ids), dtype=np.int8) if periods is None else periods.codes
    rows, keys = _filter_repeated_rows(np.arange(len(ids)), ids, period_codes)
    repeated_row_count = len(keys) - len(np.unique(keys))
    for values in table.columns.values():
        if not len(rows):
            break
        rows, keys = _filter_repeated_rows(rows, keys, encode_text_column(values)[0][rows])
    return ids, RepeatedIds(repeated_row_count, len(keys) - len(np.unique(keys)))


def _filter_repeated_rows(
    rows: IntArray, keys: IntArray, codes: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the `rows` whose (key, code) pair is not unique, and a new key for each pair."""
    pairs = keys.astype(np.int64) * (int(codes.max()) + 2) + codes + 1
    _, new_keys, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    is_repeated = counts[new_keys] > 1
    return rows[is_repeated], new_keys[is_repeated]


def _parse_groups(
    table: Table, config: DatasetConfig
) -> tuple[dict[str, Categories], dict[str, SpilledColumn], list[MergedLabel]]:
    """Return the grade and segment columns by name, the numeric segments, and the merged labels.

    A numeric segment with too many values for categories is among the numeric segments only.
    """
    columns = config.segments if config.grade is None else (config.grade, *config.segments)
    groups, segment_numbers, merged_labels = {}, {}, []
    for column in dict.fromkeys(columns):
        is_segment, remedy = column in config.segments, "Group its values into bands."
        if column != config.grade:
            remedy = "Group its values into bands, or give its edges in [bins]."
        try:
            labels, merged = parse_label_column(table, column, limits.MAX_GROUPS, remedy)
        except DataError:
            if column == config.grade:
                raise
            numbers = parse_segment_numbers(table, column, None, config)
            if numbers is None or not (column in config.bins or is_measurement(column, numbers)):
                raise
            segment_numbers[column] = SpilledColumn.from_column(numbers)
            continue
        numbers = parse_segment_numbers(table, column, labels, config) if is_segment else None
        if numbers is not None:
            segment_numbers[column] = SpilledColumn.from_column(numbers)
        groups[column] = labels.fill_missing(MISSING_GROUP_LABEL)
        merged_labels += merged
    return groups, segment_numbers, merged_labels


def _get_output_column(model: ModelConfig) -> str:
    """Return the name of the model's only column, or of the model if it has one for each class."""
    if model.class_scores:
        return model.name
    return model.score_columns[0] if model.score_columns else str(model.predicted)


def _find_immature_rows(
    outcomes: Categories,
    periods: Categories | None,
    mature_period_count: int | None,
    samples: Samples | None,
    config: DatasetConfig,
) -> BoolArray:
    """Return the mask of the rows whose outcome is not due, as opposed to missing."""
    is_immature = np.zeros(len(outcomes), dtype=bool)
    if periods is not None and mature_period_count is not None:
        is_immature |= periods.codes >= mature_period_count
    if config.outcome_lag is not None or config.outcomes_through is not None:
        return is_immature
    is_known = outcomes.codes != MISSING_CODE
    if samples is None:
        return is_immature if is_known.any() else ~is_known
    # A sample without any outcome is pending as a whole.
    known_counts = samples.column[is_known].count_values()
    return is_immature | np.isin(samples.column.codes, np.flatnonzero(known_counts == 0))


def _assign_roles(samples: Samples | None, is_pending: BoolArray) -> IntArray:
    roles = np.full(len(is_pending), Role.EVALUATION, dtype=np.int8)
    if samples is not None:
        roles[~samples.is_evaluation] = Role.OTHER_SAMPLE
        roles[samples.is_reference] = Role.TUNING
    roles[is_pending] = Role.PENDING
    return roles


def _list_required_rows(
    table: Table, samples: Samples | None, roles: IntArray, is_usable: BoolArray
) -> list[tuple[str, BoolArray]]:
    """Return the name and the mask of each set of usable rows that must hold two classes.

    A drift report needs no outcome, but each of its samples needs a usable row.
    """
    is_drift_report = not (roles == int(Role.EVALUATION)).any()
    sources = [(table.sources[-1].name, Role.EVALUATION, is_usable)]
    if samples is not None:
        names = [table.sources[-1].name, table.name]
        if not table.sources[-1].is_test:
            names = [f"sample {quote_value(x)}" for x in (samples.evaluation, samples.reference)]
        sources = [
            (names[0], Role.EVALUATION, is_usable & samples.is_evaluation),
            (names[1], Role.TUNING, is_usable & samples.is_reference),
        ]
    return [
        (name, mask & (roles == int(role)))
        for name, role, mask in sources
        if not (is_drift_report and mask.any() and not (roles == int(role)).any())
    ]


def _reject_single_class(
    outcomes: Categories, target: str, source_name: str, exclusions: list[ExcludedRows]
) -> None:
    """Raise `DataError` unless the usable `outcomes` of a source have at least two classes."""
    codes = outcomes.codes
    if len(codes) and codes.min() != codes.max():
        return
    missing_values = [entry for entry in exclusions if entry.reason in ("score", "weight", "cost")]
    largest = max(missing_values, key=lambda entry: entry.rows, default=None)
    if largest is not None and largest.rows > len(codes):
        raise DataError(
            f"Too few rows of {source_name} are usable: {largest.rows:,} have no value in "
            f"{quote_value(largest.column)}.",
            "All models are evaluated on the same rows, so fill in that column or omit it.",
        )
    classes = [outcomes.names[code] for code in codes[:1]]
    raise make_single_class_error(f"the usable rows of {source_name}", target, classes)
