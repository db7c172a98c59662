"""Permutation importance, with a number of predictions that hardly grows with the features."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pandas as pd

from reporter.arrays import FloatArray, IntArray
from reporter.concurrency import map_parallel
from reporter.models.predictor import ModelDescription
from reporter.models.warning_capture import capture_warnings
from reporter.predictions import ModelOutput, Targets
from reporter.results.models import PermutationImportance
from reporter.stats.auc import compute_macro_auc, compute_roc_counts

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

PERMUTATION_REPEATS = 3
MIN_PERMUTATION_ROWS = 500
MAX_PERMUTATION_ROWS = 10_000
MAX_PERMUTATION_PREDICTIONS = 150_000
MAX_KERNEL_EVALUATIONS = 10**8
"""An exact SVM compares each row with each of its support vectors."""
MAX_MEASURED_FEATURES = MAX_PERMUTATION_PREDICTIONS // (MIN_PERMUTATION_ROWS * PERMUTATION_REPEATS)
SCREENING_GROUP_COUNT = 100
SCREENING_ROW_COUNT = 200
GROUPS_PER_BATCH = 10
"""Groups share a call of the model, whose overhead is large with many columns."""
SCREENING_DECIMALS = 12
"""Rounding errors in the scores must not decide the order of groups that have no effect."""


def compute_permutation_row_limit(description: ModelDescription, feature_count: int) -> int:
    """Return the maximum number of rows to measure a model's importances on."""
    support_indices = description.support_indices
    kernels_per_row = 1 if support_indices is None else max(len(support_indices), 1)
    max_predictions = min(MAX_PERMUTATION_PREDICTIONS, MAX_KERNEL_EVALUATIONS // kernels_per_row)
    row_count = max_predictions // (feature_count * PERMUTATION_REPEATS)
    return min(max(row_count, MIN_PERMUTATION_ROWS), MAX_PERMUTATION_ROWS)


@dataclass(frozen=True, eq=False)
class FeaturePermuter:
    """Measures how a model's output on `frame` changes when columns are shuffled."""

    score_rows: Callable[[pd.DataFrame, IntArray], ModelOutput]
    """Takes rows and, for each, the index in `frame` of the row that it derives from."""
    frame: pd.DataFrame
    targets: Targets
    seed: int
    is_thread_safe: bool = False
    """Whether `score_rows` can be called concurrently."""

    def select_features(self) -> list[str]:
        """Return the `MAX_MEASURED_FEATURES` columns that change the scores most, or all columns.

        Each round shuffles random groups of the remaining columns, and keeps the half that is in
        the groups with the largest change. The outcomes are not used, so the selection does not
        bias the importances that are then measured on the same rows.
        """
        names = list(self.frame.columns)
        if len(names) <= MAX_MEASURED_FEATURES:
            return names
        rng = np.random.default_rng([self.seed, len(names)])
        baseline = self.score_rows(self.frame, np.arange(len(self.frame)))
        while len(names) > MAX_MEASURED_FEATURES:
            order = rng.permutation(len(names))
            groups = [
                [names[index] for index in indices]
                for indices in np.array_split(order, SCREENING_GROUP_COUNT)
            ]
            changes = self._compute_group_changes(groups, baseline, rng).round(SCREENING_DECIMALS)
            names = [
                name for index in np.argsort(-changes, kind="stable") for name in groups[index]
            ]
            names = names[: max(len(names) // 2, MAX_MEASURED_FEATURES)]
        return names

    def compute_importances(self, names: Sequence[str]) -> list[PermutationImportance]:
        """Return the drop in performance when each column in `names` is shuffled, largest first."""
        rng = np.random.default_rng(self.seed)
        indices = np.arange(len(self.frame))
        baseline = _compute_performance(self.score_rows(self.frame, indices), self.targets)
        # All repeats are stacked, so that the model is called once for each column. A row's
        # repeats are adjacent, because trees then take the same branches in succession.
        stacked_indices = np.repeat(indices, PERMUTATION_REPEATS)
        stacked_frame = self.frame.iloc[stacked_indices].reset_index(drop=True)
        repeats = np.arange(len(stacked_frame)).reshape(-1, PERMUTATION_REPEATS).T
        # Drawn for every column, so that a column's importance does not depend on `names`.
        permutations = {
            name: np.column_stack([rng.permutation(indices) for _ in repeats]).ravel()
            for name in self.frame.columns
        }

        def compute_importance(name: str) -> PermutationImportance:
            shuffled_frame = self._replace_columns(stacked_frame, {name: permutations[name]})
            output = self.score_rows(shuffled_frame, stacked_indices)
            drops = [baseline - _compute_performance(output[x], self.targets) for x in repeats]
            return PermutationImportance(
                feature=name,
                mean_drop=sum(drops) / PERMUTATION_REPEATS,
                least_drop=min(drops),
                greatest_drop=max(drops),
            )

        importances = self._map(compute_importance, [x for x in permutations if x in names])
        return sorted(importances, key=lambda importance: -importance.mean_drop)

    def _compute_group_changes(
        self, groups: list[list[str]], baseline: ModelOutput, rng: np.random.Generator
    ) -> FloatArray:
        """Return the mean squared change in the scores' percentiles when each group is shuffled."""
        indices = rng.permutation(len(self.frame))[:SCREENING_ROW_COUNT]
        donor_indices = rng.permutation(len(self.frame))[:SCREENING_ROW_COUNT]
        stacked_indices = np.tile(indices, GROUPS_PER_BATCH)
        stacked_frame = self.frame.iloc[stacked_indices].reset_index(drop=True)
        baseline_percentiles = _compute_percentiles(baseline[stacked_indices], baseline)

        def compute_batch_changes(start: int) -> FloatArray:
            source_indices: dict[str, IntArray] = {}
            for offset, group in enumerate(groups[start : start + GROUPS_PER_BATCH]):
                group_indices = np.tile(indices, (GROUPS_PER_BATCH, 1))
                group_indices[offset] = donor_indices
                source_indices |= dict.fromkeys(group, group_indices.ravel())
            shuffled_frame = self._replace_columns(stacked_frame, source_indices)
            output = self.score_rows(shuffled_frame, stacked_indices)
            changes = _compute_percentiles(output, baseline) - baseline_percentiles
            return np.asarray(np.square(changes).reshape(GROUPS_PER_BATCH, -1).mean(axis=1))

        starts = range(0, len(groups), GROUPS_PER_BATCH)
        return np.concatenate(self._map(compute_batch_changes, starts))

    def _replace_columns(
        self, rows: pd.DataFrame, source_indices: Mapping[str, IntArray]
    ) -> pd.DataFrame:
        """Return `rows` with each column in `source_indices` taken from those rows of `frame`."""
        replaced_rows = rows.copy(deep=False)
        for name, indices in source_indices.items():
            column = self.frame[name]
            replaced_rows[name] = pd.Series(column.array[indices], rows.index, column.dtype)
        return replaced_rows

    def _map(self, function: Callable[[ItemT], ResultT], items: Sequence[ItemT]) -> list[ResultT]:
        # This restores the warning filters, which scikit-learn's threads can leave changed.
        with capture_warnings():
            if self.is_thread_safe:
                return map_parallel(function, items)
            return list(map(function, items))


def _compute_percentiles(output: ModelOutput, reference: ModelOutput) -> FloatArray:
    """Return the interpolated mid-rank of each score among `reference`, as (rows, columns)."""
    percentiles = []
    for scores, reference_scores in zip(
        np.atleast_2d(output.scores.T), np.atleast_2d(reference.scores.T), strict=True
    ):
        distinct, counts = np.unique(reference_scores, return_counts=True)
        mid_ranks = (counts.cumsum() - counts / 2) / len(reference_scores)
        percentiles.append(np.interp(scores, distinct, mid_ranks))
    return np.column_stack(percentiles)


def _compute_performance(output: ModelOutput, targets: Targets) -> float:
    """Return the AUC, or the accuracy for a model without scores."""
    if output.kind == "label":
        return float(np.average(output.scores == targets.outcomes, weights=targets.weights))
    return compute_macro_auc(compute_roc_counts(output, targets))
