"""Detect unusable features, and leakage between the training and evaluation rows."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from reporter.arrays import BoolArray, Categories, IntArray, RowIndexer, make_row_indexer
from reporter.dataset.features import FeatureColumn
from reporter.predictions import ModelOutput, Targets
from reporter.results.models import FeatureSummary
from reporter.stats.auc import compute_macro_auc, compute_roc_counts

ExclusionReason: TypeAlias = Literal["constant", "id"]

MAX_SCREENING_ROWS = 20_000
MIN_ID_UNIQUE_RATIO = 0.9
MIN_ID_ROWS = 20
MAX_FEATURE_BINS = 32
MIN_LEAKAGE_CLASS_SIZE = 10
"""The minimum row count of the second largest class for measuring a feature's leakage."""
MIN_LEAKAGE_PURITY = 0.98
MAX_REVEALED_CLASS_SHARE = 0.55
"""In a balanced sample either class can be the event, but pure groups of a majority are usual."""
MAX_SKETCH_SIZE = 4096
MIN_OVERLAP_RATIO = 3
"""An overlap must exceed this multiple of the overlap that shuffled columns have at random."""
_HASH_MULTIPLIER = np.uint64(1_000_003)


def summarize_feature(
    name: str,
    column: FeatureColumn,
    exclusion_reason: ExclusionReason | None,
    outcomes: IntArray,
    subsample_indices: IntArray,
) -> FeatureSummary:
    """Summarize `column`, and unless it is excluded, measure how well it alone predicts `outcomes`.

    The measurements use `subsample_indices`, a shuffled subset of the rows.
    """
    values, outcomes = column[subsample_indices], outcomes[subsample_indices]
    return FeatureSummary(
        name=name,
        kind=column.kind,
        blanks=int(column.is_missing.sum()),
        left_out=exclusion_reason,
        auc_alone=None if exclusion_reason else _compute_univariate_auc(values, outcomes),
        revealed_rate=None if exclusion_reason else _compute_revealed_rate(values, outcomes),
    )


def find_exclusion_reason(column: FeatureColumn) -> ExclusionReason | None:
    """Return whether `column`, on the training rows in file order, is constant or id-like."""
    values = column.values.codes if isinstance(column.values, Categories) else column.values
    is_missing = column.is_missing
    if is_missing.all() or (values == values[0]).all():
        return "constant"
    non_missing = values[make_row_indexer(~is_missing)]
    if column.kind == "date" or (non_missing != np.floor(non_missing)).any():
        return None
    distinct = np.unique(non_missing)
    if len(non_missing) < MIN_ID_ROWS or len(distinct) < MIN_ID_UNIQUE_RATIO * len(non_missing):
        return None
    if column.kind == "category":
        return "id"
    # Serial numbers are dense, or increase in file order; amounts are neither.
    is_dense = np.median(np.diff(distinct)) <= 2 and len(distinct) == len(non_missing)
    steps = np.diff(non_missing)
    is_sequential = (steps > 0).all() and np.median(steps) == steps.min()
    return "id" if is_dense or is_sequential else None


def _compute_univariate_auc(column: FeatureColumn, outcomes: IntArray) -> float | None:
    """Return a two-fold AUC: a row's score is the class proportion in its bin in the other fold."""
    class_sizes = np.bincount(outcomes, minlength=2)
    second_class_size = int(np.sort(class_sizes)[-2])
    if second_class_size < MIN_LEAKAGE_CLASS_SIZE:
        return None
    bins = _assign_bins(column, min(MAX_FEATURE_BINS, second_class_size // 2))
    folds = np.arange(len(outcomes)) % 2
    counts = np.zeros((2, bins.max() + 1, len(class_sizes)))
    np.add.at(counts, (folds, bins, outcomes), 1)
    priors = class_sizes / class_sizes.sum()
    proportions = (counts + priors) / (counts.sum(axis=2, keepdims=True) + 1)
    scores = proportions[1 - folds, bins]
    output = ModelOutput("", "rank", scores[:, 1].copy() if len(class_sizes) == 2 else scores)
    return compute_macro_auc(compute_roc_counts(output, Targets(outcomes)))


def _assign_bins(column: FeatureColumn, max_bin_count: int) -> IntArray:
    """Return each row's category or quantile bin. Missing numbers get a separate bin."""
    if isinstance(column.values, Categories):
        return np.unique(column.values.codes, return_inverse=True)[1]
    non_missing = column.values[~column.is_missing]
    edges = np.unique(non_missing)
    if len(edges) > max_bin_count:
        edges = np.quantile(non_missing, np.arange(1, max_bin_count) / max_bin_count)
    return np.where(column.is_missing, len(edges) + 1, np.searchsorted(edges, column.values))


def _compute_revealed_rate(column: FeatureColumn, outcomes: IntArray) -> float | None:
    """Return the largest proportion of a class in value groups that hold almost no other rows.

    A field that is filled in after the event has such a group, whatever its AUC. The groups are
    the categories; for numbers, they are the missing values, the mode and all other values.
    """
    class_sizes = np.bincount(outcomes)
    if len(class_sizes) != 2 or class_sizes.min() < MIN_LEAKAGE_CLASS_SIZE:
        return None
    if isinstance(column.values, Categories):
        groups = np.unique(column.values.codes, return_inverse=True)[1]
    else:
        distinct, counts = np.unique(column.values, return_counts=True)
        is_mode = column.values == distinct[counts.argmax()]
        groups = np.where(column.is_missing, 2, is_mode)
    min_pure_counts = np.maximum(MIN_LEAKAGE_PURITY * np.bincount(groups), MIN_LEAKAGE_CLASS_SIZE)
    rates = []
    for index in np.flatnonzero(class_sizes <= MAX_REVEALED_CLASS_SHARE * len(outcomes)):
        counts = np.bincount(groups, weights=outcomes == index)
        rates.append(counts[counts >= min_pure_counts].sum() / class_sizes[index])
    return float(max(rates))


def compute_row_keys(
    frame: pd.DataFrame, rows: RowIndexer, outcomes: IntArray, seed: int
) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Hash the features and outcome of each of `rows`: as they are, and with shuffled columns.

    Only one column is copied at a time.
    """
    rng = np.random.default_rng(seed)
    keys = shuffled_keys = outcomes[rows].astype(np.uint64)
    for name in frame:
        hashes = pd.util.hash_pandas_object(frame[name], index=False).to_numpy()[rows]
        keys = keys * _HASH_MULTIPLIER + hashes
        shuffled_keys = shuffled_keys * _HASH_MULTIPLIER + rng.permutation(hashes)
    return keys, shuffled_keys


def find_cross_split_duplicates(keys: NDArray[np.uint64], partitions: IntArray) -> BoolArray:
    """Return whether each row's key also occurs in another partition.

    `partitions` holds each row's role or fold.
    """
    groups, distinct_keys = pd.factorize(keys)
    # Any member can represent its group: all others match it, unless the group spans partitions.
    group_partitions = np.empty(len(distinct_keys), partitions.dtype)
    group_partitions[groups] = partitions
    spans_partitions = np.zeros(len(distinct_keys), bool)
    spans_partitions[groups[partitions != group_partitions[groups]]] = True
    return spans_partitions[groups]


def shuffle_columns(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return `frame` with each column permuted independently."""
    rng = np.random.default_rng(seed)
    columns = {name: frame[name].array[rng.permutation(len(frame))] for name in frame}
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True)
class RowSketch:
    """A bottom-k sketch: the smallest hashes of the training rows' features."""

    hashes: list[int]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Keep the `MAX_SKETCH_SIZE` smallest distinct row hashes of `frame`."""
        return cls(np.unique(_hash_rows(frame))[:MAX_SKETCH_SIZE].tolist())

    def estimate_overlap(self, frame: pd.DataFrame, seed: int) -> float:
        """Return the proportion of training rows in `frame`, or 0 if it is within chance."""
        match_rate = self._estimate_match_rate(frame)
        shuffled_match_rate = self._estimate_match_rate(shuffle_columns(frame, seed))
        return match_rate if match_rate > MIN_OVERLAP_RATIO * shuffled_match_rate else 0.0

    def _estimate_match_rate(self, frame: pd.DataFrame) -> float:
        hashes = _hash_rows(frame)
        if len(self.hashes) == MAX_SKETCH_SIZE:
            hashes = hashes[hashes <= self.hashes[-1]]
        return float(np.isin(hashes, self.hashes).mean()) if len(hashes) else 0.0


def _hash_rows(frame: pd.DataFrame) -> NDArray[np.uint32]:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().astype(np.uint32)
