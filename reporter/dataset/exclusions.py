"""Find and record the rows that cannot be evaluated."""

from collections.abc import Callable

import numpy as np

from reporter.arrays import BoolArray, FloatArray, IntArray, RowIndexer
from reporter.config import DatasetConfig
from reporter.io.table import GROUP_SIZE_COLUMN, Table
from reporter.predictions import Costs, Samples, Targets
from reporter.results.metadata import ExcludedRows, ExclusionReason, SampleExclusion

MAX_LISTED_LINES = 10


class ExclusionLog:
    """The excluded rows of a table, each counted once under the first reason that applies."""

    def __init__(self, table: Table, targets: Targets, class_count: int) -> None:
        self.entries: list[ExcludedRows] = []
        self.is_excluded = np.zeros(len(table), dtype=bool)
        self._table = table
        self._outcomes = targets.outcomes
        self._class_count = class_count
        self._weights = _impute_weights(targets)

    def sum_weights(self, rows: RowIndexer = slice(None)) -> tuple[float, list[float]]:
        """Return the weight of `rows`, in total and by class. Missing weights count as the mean."""
        outcomes = self._outcomes[rows]
        class_masks = (outcomes == index for index in range(self._class_count))
        if self._weights is None:
            return float(len(outcomes)), [float(np.count_nonzero(mask)) for mask in class_masks]
        weights = self._weights[rows]
        return float(weights.sum()), [float(weights[mask].sum()) for mask in class_masks]

    def exclude_rows(self, mask: BoolArray, reason: ExclusionReason, column: str) -> None:
        """Record the rows in `mask` that are not yet excluded, in one entry for each source."""
        if not mask.any():
            return
        is_new = mask & ~self.is_excluded
        self.is_excluded |= is_new
        self.entries += build_exclusions(self._table, is_new, reason, column, self.sum_weights)

    def summarize_samples(
        self, samples: Samples, is_mature: BoolArray, classes: tuple[str, ...]
    ) -> list[SampleExclusion]:
        """Return the exclusion rate among the mature rows of each sample that has exclusions."""
        summaries = []
        for code, name in enumerate(samples.column.names):
            is_member = is_mature & (samples.column.codes == code)
            total, class_totals = self.sum_weights(np.flatnonzero(is_member))
            excluded, by_class = self.sum_weights(np.flatnonzero(is_member & self.is_excluded))
            if not excluded:
                continue
            class_rates = np.divide(by_class, np.where(class_totals, class_totals, 1))
            index, rate = int(class_rates.argmax()), excluded / total
            # As for all rows, a class is named only if the exclusions concentrate in it.
            label = classes[index] if class_rates[index] > 2 * rate else None
            rate = rate if label is None else float(class_rates[index])
            summaries.append(SampleExclusion(sample=name, label=label, rate=rate))
        return summaries


def _impute_weights(targets: Targets) -> FloatArray | None:
    """Return the row weights, with the mean count and the mean weight per case where missing."""
    weights = targets.weights
    if weights is None or not (is_missing := np.isnan(weights)).any():
        return weights
    counts = targets.frequency_weights
    counts = np.ones(len(weights)) if counts is None else counts
    known_counts = counts[~is_missing]
    if not known_counts.any():
        return np.where(is_missing, np.nan_to_num(counts, nan=1), weights)
    mean_weight = weights[~is_missing].sum() / known_counts.sum()
    return np.where(
        is_missing, np.nan_to_num(counts, nan=known_counts.mean()) * mean_weight, weights
    )


def build_exclusions(
    table: Table,
    mask: BoolArray,
    reason: ExclusionReason,
    column: str,
    sum_weights: Callable[[IntArray], tuple[float, list[float]]] | None = None,
) -> list[ExcludedRows]:
    """Return one entry for each source of `table` that has rows in `mask`."""
    entries, start = [], 0
    for source in table.sources:
        rows = start + np.flatnonzero(mask[start : start + source.row_count])
        start += source.row_count
        if len(rows):
            weight, class_weights = sum_weights(rows) if sum_weights else (None, [])
            # A group has no line in the source.
            listed_rows = rows[: 0 if GROUP_SIZE_COLUMN in table.columns else MAX_LISTED_LINES]
            entries.append(
                ExcludedRows(
                    reason=reason,
                    column=column,
                    rows=table.count_source_rows(rows),
                    lines=[int(table.lines[row]) for row in listed_rows],
                    file=source.name,
                    weight=weight,
                    class_weights=class_weights,
                )
            )
    return entries


def build_non_data_exclusions(table: Table) -> list[ExcludedRows]:
    """Return one entry for the notes, totals and units that the reader removed, if any."""
    lines = table.non_data_lines
    if not lines:
        return []
    entry = ExcludedRows(
        reason="not_data", rows=len(lines), lines=lines[:MAX_LISTED_LINES], file=table.name
    )
    return [entry]


def find_invalid_weights(targets: Targets, config: DatasetConfig) -> list[tuple[str, BoolArray]]:
    """Return each weight column's name, and the mask of its zero or missing values."""
    weight_columns = (
        (config.count, targets.frequency_weights),
        (config.sample_weight, targets.sampling_weights),
    )
    return [
        (column, ~(weights > 0))
        for column, weights in weight_columns
        if column and weights is not None
    ]


def find_missing_costs(
    costs: Costs | None, outcomes: IntArray, config: DatasetConfig
) -> list[tuple[str, BoolArray]]:
    """Return each cost column's name, and the mask of the rows that require a value but lack it.

    A negative row requires only the false positive cost, and a positive row only the other.
    """
    if costs is None:
        return []
    cost_columns = ((config.cost_fp, costs.false_positive), (config.cost_fn, costs.false_negative))
    return [
        (column, np.isnan(values) & (outcomes == class_index))
        for class_index, (column, values) in enumerate(cost_columns)
        if isinstance(column, str)
    ]
