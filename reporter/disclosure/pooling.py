"""Pooling of small segments and grades, and rejection of id-like columns."""

from dataclasses import replace
from typing import cast

import numpy as np

from reporter.arrays import Categories, IntArray, RowIndexer, make_row_indexer
from reporter.exceptions import DataError, quote_value
from reporter.options import format_option
from reporter.predictions import Predictions, Role, Targets
from reporter.stats.individuals import count_individuals, drop_site_clusters

POOLED_GROUP_NAME = "Other"
MIN_ID_VALUE_COUNT = 20
ID_GROUP_SIZE = 5
"""A column is id-like if most individuals are in groups smaller than this."""


def pool_small_groups(predictions: Predictions, min_size: int) -> Predictions:
    """Merge the segments and grades of fewer than `min_size` individuals into one group each.

    Raise `DataError` if a segment, grade or monitored column would identify individuals.
    """
    categorical_inputs = {
        name: column
        for name, column in predictions.monitored_features.items()
        if isinstance(column, Categories)
    }
    for name, spilled in predictions.characteristics.items():
        if spilled.category_names is not None:
            categorical_inputs[name] = cast(Categories, spilled.load_values())
    if not (predictions.segments or categorical_inputs or predictions.grades):
        return predictions
    targets, roles = drop_site_clusters(predictions.targets), predictions.roles
    for name, column in (predictions.segments | categorical_inputs).items():
        _reject_id_like_column(f"Column {quote_value(name)}", count_individuals(column, targets))

    held_out_rows = make_row_indexer(predictions.is_held_out)
    grades = predictions.grades
    if grades is not None:
        _reject_id_like_column("The grade column", count_individuals(grades, targets))
        is_evaluated = roles == int(Role.EVALUATION)
        rows = make_row_indexer(is_evaluated) if is_evaluated.any() else held_out_rows
        grades = _pool_column(grades, targets, rows, min_size)
    segments = {
        name: _pool_column(column, targets, held_out_rows, min_size)
        for name, column in predictions.segments.items()
    }
    return replace(predictions, segments=segments, grades=grades)


def _pool_column(
    column: Categories, targets: Targets, rows: RowIndexer, min_size: int
) -> Categories:
    """Rename the categories with fewer than `min_size` individuals in `rows`."""
    is_small = count_individuals(column[rows], targets[rows]) < min_size
    if not is_small.any():
        return column
    new_names = [
        POOLED_GROUP_NAME if is_pooled else name
        for name, is_pooled in zip(column.names, is_small, strict=True)
    ]
    unique_names = tuple(dict.fromkeys(new_names))
    return column.remap_codes([unique_names.index(name) for name in new_names], unique_names)


def _reject_id_like_column(description: str, group_sizes: IntArray) -> None:
    value_count = np.count_nonzero(group_sizes)
    if (
        value_count > MIN_ID_VALUE_COUNT
        and 2 * group_sizes[group_sizes < ID_GROUP_SIZE].sum() > group_sizes.sum()
    ):
        raise DataError(
            f"{description} has {value_count:,} distinct values for {group_sizes.sum():,} cases, "
            "so it would identify individuals in the report.",
            f"Group its values first. For an id column, use {format_option('id')} or "
            f"{format_option('cluster')}.",
        )
