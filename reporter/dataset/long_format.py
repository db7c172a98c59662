"""Pivot a table with one row for each case and model to one row for each case."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from reporter.arrays import MISSING_CODE, IntArray
from reporter.config import DatasetConfig, ModelConfig
from reporter.dataset.labels import parse_label_column
from reporter.dataset.periods import parse_period_column
from reporter.dataset.vectors import is_vector_column, parse_vector_column
from reporter.exceptions import quote_value
from reporter.io import limits
from reporter.io.arrow import from_integers
from reporter.io.table import Table
from reporter.io.values import encode_text_column, normalize_label, parse_number_column
from reporter.options import format_option


def pivot_to_wide(table: Table, config: DatasetConfig) -> tuple[Table, tuple[ModelConfig, ...]]:
    """Return a table with a score column for each model, and the models' configurations."""
    assert config.model_column is not None and config.id is not None
    (template,) = config.model_list
    (score_column,) = template.score_columns
    models, _ = parse_label_column(
        table, config.model_column, limits.MAX_MODELS, f"Check {format_option('model_column')}."
    )
    _reject_missing_values(table, config.model_column, models.codes, "model name")
    case_indices, first_rows = _encode_cases(table, config.id, config)
    _reject_duplicate_scores(table, config.id, case_indices * len(models.names) + models.codes)
    for column in sorted(table.columns.keys() - {score_column, config.model_column, config.period}):
        _reject_inconsistent_values(table, column, first_rows[case_indices])

    scores = table.columns[score_column]
    if is_vector_column(scores):
        # Validate before pivoting, while each row still has its own line number.
        parse_vector_column(table, score_column)
    else:
        scores = pa.chunked_array([parse_number_column(table, score_column, config.decimal)])
    score_rows = np.full((len(models.names), len(first_rows)), MISSING_CODE)
    score_rows[models.codes, case_indices] = np.arange(len(table))
    is_first_row = np.zeros(len(table), dtype=bool)
    is_first_row[first_rows] = True
    cases = table.filter_rows(is_first_row)

    columns = cases.columns.copy()
    model_configs = []
    score_key = "score" if template.score is not None else "reverse_score"
    for name, rows in zip(models.names, score_rows, strict=True):
        column = f"{score_column} of {name}"
        columns[column] = scores.take(from_integers(rows))
        model_configs.append(template.model_copy(update={"name": name, score_key: column}))
    return replace(cases, columns=columns), tuple(model_configs)


def _encode_cases(table: Table, id_column: str, config: DatasetConfig) -> tuple[IntArray, IntArray]:
    """Return each row's case index, in order of appearance, and each case's first row."""
    ids, _ = encode_text_column(table.columns[id_column])
    _reject_missing_values(table, id_column, ids, "id")
    # The same id in another period or sample, or in the test file, is another case.
    keys: IntArray = 2 * ids.astype(np.int64) + table.get_test_mask()
    if config.sample is not None:
        samples, _ = parse_label_column(
            table, config.sample, limits.MAX_GROUPS, "Check the column."
        )
        keys = keys * (len(samples.names) + 1) + samples.codes + 1
    if config.period is not None:
        periods = parse_period_column(table, config.period, config.period_unit, config.date_order)
        keys = keys * (len(periods.names) + 1) + periods.codes + 1
    _, first_rows, key_indices = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return np.argsort(order)[key_indices], first_rows[order]


def _reject_missing_values(table: Table, column: str, codes: IntArray, description: str) -> None:
    is_missing = codes == MISSING_CODE
    if is_missing.any():
        raise table.make_cell_error(
            is_missing,
            column,
            f"is a missing {description}",
            "Fill in the value, or remove the row.",
        )


def _reject_duplicate_scores(table: Table, id_column: str, case_model_keys: IntArray) -> None:
    is_duplicate = np.ones(len(table), dtype=bool)
    is_duplicate[np.unique(case_model_keys, return_index=True)[1]] = False
    if is_duplicate.any():
        raise table.make_cell_error(
            is_duplicate,
            id_column,
            "is scored twice by the same model",
            "Keep one row for each case and model; if cases recur over time, set "
            f"{format_option('period')}.",
        )


def _reject_inconsistent_values(table: Table, column: str, reference_rows: IntArray) -> None:
    """Raise `DataError` if a row's value differs from that of its entry in `reference_rows`."""
    codes, distinct = encode_text_column(table.columns[column])
    for row in np.flatnonzero(codes != codes[reference_rows]):
        reference_row = reference_rows[row]
        actual, expected = (
            "" if code == MISSING_CODE else distinct[int(code)].as_py()
            for code in codes[[row, reference_row]]
        )
        if normalize_label(actual) != normalize_label(expected):
            raise table.make_cell_error(
                np.arange(len(table)) == row,
                column,
                f"differs from {quote_value(expected)} for the same case "
                f"({table.format_location(reference_row)})",
                "The rows of a case must be equal in every column except the model and the score.",
            )
