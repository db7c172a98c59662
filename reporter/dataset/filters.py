"""Keeping the rows that meet the `where` conditions."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from reporter import progress
from reporter.arrays import BoolArray
from reporter.config.views import Condition
from reporter.dataset.exclusions import build_exclusions
from reporter.exceptions import DataError, quote_value, suggest_name
from reporter.io import limits
from reporter.io.table import Table
from reporter.io.values import encode_text_column, normalize_label
from reporter.options import format_option
from reporter.results.metadata import ExcludedRows


def filter_table(table: Table, conditions: Sequence[Condition]) -> tuple[Table, list[ExcludedRows]]:
    """Return the rows that meet `conditions`, and the record of the others.

    A row must equal one of a column's listed values, and none of its negated ones. Values are
    compared as labels: "Yes" equals "yes", 1 equals 1.0, and an empty value is a missing one.
    """
    conditions_by_column = defaultdict(list)
    for condition in conditions:
        conditions_by_column[condition.column].append(condition)
    exclusions = []
    for column, column_conditions in conditions_by_column.items():
        is_match = _match_conditions(table, column, column_conditions)
        if not is_match.any():
            raise DataError(
                f"No row of {table.name} meets every condition of {format_option('where')}.",
                f"Change the conditions on {quote_value(column)}.",
            )
        exclusions += build_exclusions(table, ~is_match, "filter", column)
        table = table.filter_rows(is_match)
    return table, exclusions


def _match_conditions(table: Table, column: str, conditions: Sequence[Condition]) -> BoolArray:
    codes, distinct = encode_text_column(table.columns[column])
    labels = distinct.to_pylist()
    # The code of a missing value is -1, which selects the last key.
    keys = np.array([*map(normalize_label, labels), ""], dtype=object)
    required = [condition.value for condition in conditions if not condition.is_negated]
    negated = [condition.value for condition in conditions if condition.is_negated]
    is_allowed = np.isin(keys, list(map(normalize_label, required))) | (not required)
    if not is_allowed.any():
        raise DataError(
            f"Column {quote_value(column)} of {table.name} has no value "
            f"{quote_value(required[0])}, which {format_option('where')} names.",
            suggest_name(required[0], labels[: limits.MAX_GROUPS]),
        )
    for value in negated:
        # Not an error, because a monthly file may lack a value that other months have.
        if value and normalize_label(value) not in keys:
            progress.log_warning(
                f"Column {quote_value(column)} has no value {quote_value(value)}, so "
                f"{format_option('where', f'{column}!={value}')} removes no row."
            )
    return np.asarray((is_allowed & ~np.isin(keys, list(map(normalize_label, negated))))[codes])
