"""Match the grades to the master scale, and find each row's migration."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from reporter.arrays import MISSING_CODE, BoolArray, Categories, IntArray
from reporter.config import DatasetConfig
from reporter.dataset.labels import parse_label_column
from reporter.exceptions import ConfigError, quote_value
from reporter.io import limits
from reporter.io.table import Table
from reporter.io.values import normalize_label
from reporter.predictions import Predictions, Ratings, Role
from reporter.text import format_list


def parse_ratings(
    table: Table,
    config: DatasetConfig,
    predictions: Predictions,
    ids: IntArray | None,
    blank_label: str,
) -> Ratings | None:
    """Return the grades of `predictions` on the rating scale; None without a grade column.

    `ids` is None unless the id column repeats. `blank_label` is the name of a missing grade.
    """
    if config.grade is None or predictions.grades is None:
        return None
    labels = [name for name in predictions.grades.names if name != blank_label]
    columns = {config.grade: labels}
    previous = None
    if config.previous_grade is not None:
        previous, _ = parse_label_column(
            table, config.previous_grade, limits.MAX_GROUPS, "Group its values into grades."
        )
        columns = {config.previous_grade: list(previous.names)} | columns
    if config.master_scale:
        _validate_labels(config.master_scale, columns)
    # The spelling of the grade column comes last, and overrides the others.
    spellings = [*config.master_scale, *(name for names in columns.values() for name in names)]
    names_by_key = {normalize_label(name): name for name in spellings}
    codes_by_key = {key: code for code, key in enumerate(names_by_key)}

    def recode_column(column: Categories) -> Categories:
        codes = [codes_by_key.get(normalize_label(name), MISSING_CODE) for name in column.names]
        return column.remap_codes(codes, tuple(names_by_key.values()))

    ratings = Ratings(recode_column(predictions.grades), tuple(config.master_scale.values()))
    if previous is not None:
        destinations = _encode_destinations(ratings, ratings.grades.codes, predictions)
        return replace(ratings, origins=recode_column(previous).codes, destinations=destinations)
    if ids is not None and predictions.periods is not None:
        return _derive_migrations(ratings, predictions, ids, predictions.periods.codes)
    return ratings


def _validate_labels(scale: Iterable[str], labels_by_column: dict[str, list[str]]) -> None:
    """Raise `ConfigError` unless each label matches exactly one grade of `scale`."""
    grades_by_key: dict[str, str] = {}
    for grade in scale:
        if (other := grades_by_key.setdefault(normalize_label(grade), grade)) != grade:
            raise ConfigError(
                f"The master scale lists one grade twice, as {quote_value(other)} and "
                f"{quote_value(grade)}.",
                "Grades that differ only in case or spacing are merged; rename or remove one.",
            )
    for column, labels in labels_by_column.items():
        if missing := [label for label in labels if normalize_label(label) not in grades_by_key]:
            raise ConfigError(
                f"Column {quote_value(column)} has {format_list(map(quote_value, missing), 5)}, "
                "which the master scale does not list.",
                "Add each grade to master_scale with its probability, or correct the data.",
            )


def _encode_destinations(ratings: Ratings, codes: IntArray, predictions: Predictions) -> IntArray:
    """Return `codes`, with the default or the exit code in place of each missing grade."""
    is_event = (predictions.targets.outcomes == 1) & (predictions.roles != int(Role.PENDING))
    ungraded_codes = np.where(is_event, ratings.default_code, ratings.default_code + 1)
    return np.where(codes == MISSING_CODE, ungraded_codes, codes).astype(np.int16)


def _derive_migrations(
    ratings: Ratings, predictions: Predictions, ids: IntArray, period_codes: IntArray
) -> Ratings:
    """Pair each row with the row of the same id in the next period that has rows."""
    dated_rows = np.flatnonzero(period_codes != MISSING_CODE)
    periods, period_indices = np.unique(period_codes[dated_rows], return_inverse=True)
    if len(periods) < 2:
        return ratings
    # The stride leaves a gap, so that the keys of different ids are never consecutive.
    keys = ids[dated_rows].astype(np.int64) * (len(periods) + 1) + period_indices
    order = np.argsort(keys)
    steps, sorted_rows = np.diff(keys[order]), dated_rows[order]
    if (steps == 0).any():
        return replace(ratings, has_ambiguous_ids=True)
    has_successor = steps == 1
    if not has_successor.any():
        return ratings
    codes = ratings.grades.codes
    next_codes = np.full_like(codes, MISSING_CODE)
    next_codes[sorted_rows[:-1][has_successor]] = codes[sorted_rows[1:][has_successor]]

    is_origin: BoolArray = np.zeros(len(codes), dtype=bool)
    is_origin[dated_rows] = period_indices < len(periods) - 1
    if predictions.samples is not None:
        # Another sample's rows count only where they migrate into a pure evaluation period.
        is_evaluation = predictions.samples.is_evaluation[dated_rows]
        other_counts = np.bincount(period_indices[~is_evaluation], minlength=len(periods) + 1)
        is_origin[dated_rows] &= is_evaluation | (other_counts[period_indices + 1] == 0)
    return replace(
        ratings,
        origins=np.where(is_origin, codes, MISSING_CODE),
        destinations=_encode_destinations(ratings, next_codes, predictions),
        is_derived=True,
    )
