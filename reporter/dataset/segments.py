"""Recognize the numeric segment columns that are measurements rather than codes."""

import re

import numpy as np

from reporter.arrays import Categories, FloatArray
from reporter.config import DatasetConfig
from reporter.dataset.features import MAX_LOW_CARDINALITY, parse_feature_column
from reporter.exceptions import DataError
from reporter.io import limits
from reporter.io.table import Table

YEAR_RANGE = (1900, 2100)
MIN_ID_DIGITS = 6
_NUMBER_PATTERN = r"[-+]?(?!0\d)[\d.,]+(?:[eE][-+]?\d+)?"
"""A number without a leading zero, which would mark a code."""
_CODE_WORDS = (
    "id identifier key code no nr zip zipcode postcode postal branch store dealer region state "
    "county district site segment group cluster category type class grade sector industry product "
    "mcc naics sic"
)


def parse_segment_numbers(
    table: Table, column: str, labels: Categories | None, config: DatasetConfig
) -> FloatArray | None:
    """Return the values of `column` if it is numeric and may be binned, else None.

    `labels` is None if the column has too many distinct values to be categorical.
    """
    if bin_config := config.bins.get(column):
        if bin_config.categorical:
            return None
        return np.asarray(parse_feature_column(table, column, config, "number").values)
    if column in (config.id, config.cluster, config.grade, config.period):
        return None
    if labels and not all(re.fullmatch(_NUMBER_PATTERN, name) for name in labels.names):
        return None
    try:
        feature = parse_feature_column(table, column, config)
    except DataError:
        if labels is None:
            raise
        return None
    is_number = feature.kind == "number" and not isinstance(feature.values, Categories)
    return np.asarray(feature.values) if is_number else None


def is_measurement(column: str, values: FloatArray) -> bool:
    """Return whether `values` are many, and are not years, codes or identifiers."""
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if len(distinct) <= MAX_LOW_CARDINALITY:
        return False
    if (distinct % 1).any():
        return True
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", column)
    if words and words[-1].lower() in _CODE_WORDS.split():
        return False
    low, high = distinct[0], distinct[-1]
    if YEAR_RANGE[0] <= low and high <= YEAR_RANGE[1]:
        return False
    is_unique = len(distinct) == len(values)
    is_sequence = high - low < 1.2 * len(distinct) and (
        is_unique or len(distinct) > limits.MAX_GROUPS
    )
    has_fixed_width = low >= 10 ** (MIN_ID_DIGITS - 1) and len(f"{low:.0f}") == len(f"{high:.0f}")
    # Amounts of one magnitude are told from account numbers by their trailing zeros.
    return not (is_sequence or (has_fixed_width and (distinct % 10).any()))
