"""Random, time-based and k-fold splitters. None of them divides a cluster."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    train_test_split,
)

from reporter.arrays import MISSING_CODE, Categories, IntArray
from reporter.dataset.labels import sort_labels
from reporter.exceptions import DataError, quote_value, summarize_error
from reporter.models.warning_capture import capture_warnings
from reporter.options import format_option
from reporter.predictions import Role, Targets

Splits: TypeAlias = dict[int, tuple[IntArray, IntArray]]
"""By fold: the indices of its training rows and of its validation rows."""
FoldMethod: TypeAlias = Literal["time", "cluster", "random"]

TUNING_FOLD_COUNT = 5
LARGE_DATA_TUNING_FOLD_COUNT = 3
LARGE_DATA_MIN_ROWS = 20_000
MAX_STRATIFIED_CLUSTERS = 2_000
"""Stratifying clusters is slow, and above this count random folds are as well balanced."""


def select_training_indices(
    targets: Targets, classes: tuple[str, ...], test_size: float, seed: int
) -> IntArray:
    """Return the training rows of a random split, which is stratified if there are no clusters.

    The order is that of `train_test_split`, because some estimators are sensitive to it.
    """
    is_singleton = np.bincount(targets.outcomes, minlength=len(classes)) == 1
    if is_singleton.any():
        raise DataError(
            f"The class {quote_value(classes[int(is_singleton.argmax())])} has only one row; "
            "a split into training and test rows requires at least 2.",
            "Correct or remove that row, or merge its class with another.",
        )
    strata = _encode_strata(targets, classes)
    indices = np.arange(len(targets))
    try:
        if targets.clusters is None:
            training, test = train_test_split(
                indices, test_size=test_size, random_state=seed, stratify=strata
            )
        else:
            splitter = GroupShuffleSplit(1, test_size=test_size, random_state=seed)
            training, test = next(splitter.split(indices, groups=targets.clusters))
    except ValueError as error:
        raise _make_split_error(summarize_error(error)) from error
    if not all(_has_two_classes(targets, subset) for subset in (training, test)):
        raise _make_split_error("the training or test rows would contain a single class")
    return np.asarray(training)


def split_by_time(targets: Targets, periods: Categories, test_size: float, seed: int) -> IntArray:
    """Return each row's `Role`, with the latest periods held out.

    The hold-out is the run of whole periods whose size is nearest to `test_size`. A cluster with
    rows on both sides is assigned to one at random, and its other rows are purged.
    """
    period_sizes = periods.count_values()
    starts = np.flatnonzero(period_sizes)[1:]
    if not len(starts):
        raise DataError(
            "A split by time requires outcomes in at least two periods.",
            f"Use {format_option('split', 'random')}.",
        )
    held_out_sizes = np.cumsum(period_sizes[::-1])[::-1][starts]
    # On the ratio scale, a last period with very few rows is never the nearest.
    start = starts[np.abs(np.log(held_out_sizes / (test_size * len(targets)))).argmin()]
    is_held_out = periods.codes >= start
    roles = np.where(is_held_out, Role.EVALUATION, Role.TUNING).astype(np.int8)
    if (clusters := targets.clusters) is not None:
        spanning_clusters = np.intersect1d(clusters[is_held_out], clusters[~is_held_out])
        held_out_clusters = np.random.default_rng(seed).permutation(spanning_clusters)[::2]
        is_on_other_side = np.isin(clusters, held_out_clusters) != is_held_out
        roles[np.isin(clusters, spanning_clusters) & is_on_other_side] = Role.PURGED
    for role, preposition in ((Role.TUNING, "before"), (Role.EVALUATION, "from")):
        if len(np.unique(targets.outcomes[roles == role])) < 2:
            raise DataError(
                f"The split by time leaves fewer than two classes in the rows {preposition} "
                f"{periods.names[start]}.",
                f"Name the last mature period with {format_option('outcomes_through')}, change "
                f"{format_option('test_size')}, or use {format_option('split', 'random')}.",
            )
    return roles


def assign_folds(
    targets: Targets, classes: tuple[str, ...], fold_count: int, seed: int
) -> IntArray:
    """Return each row's fold, from 0 to `fold_count` - 1."""
    if targets.clusters is None:
        splitter_class = StratifiedKFold
    elif targets.dense_clusters[1] <= MAX_STRATIFIED_CLUSTERS:
        splitter_class = StratifiedGroupKFold
    else:
        splitter_class = GroupKFold
    strata = _encode_strata(targets, classes)
    folds = np.empty(len(targets), dtype=np.int8)
    try:
        # A class with fewer rows than folds is absent from some folds, which is acceptable.
        with capture_warnings():
            splitter = splitter_class(fold_count, shuffle=True, random_state=seed)
            splits = splitter.split(strata, strata, targets.clusters)
            for fold, (training, held_out) in enumerate(splits):
                if not _has_two_classes(targets, training):
                    raise _make_split_error("a fold would be fitted to a single class")
                folds[held_out] = fold
    except ValueError as error:
        raise _make_split_error(summarize_error(error)) from error
    return folds


def choose_tuning_fold_count(targets: Targets) -> int:
    """Return the number of folds to tune on, which is lower for large or very small data."""
    is_large = len(targets) >= LARGE_DATA_MIN_ROWS
    default_count = LARGE_DATA_TUNING_FOLD_COUNT if is_large else TUNING_FOLD_COUNT
    # The splitters reject more folds than there are rows in the largest class, or clusters.
    max_count = int(np.bincount(targets.outcomes).max())
    if targets.clusters is not None:
        max_count = min(max_count, targets.dense_clusters[1])
    return min(default_count, max(max_count, 2))


def split_forward(targets: Targets, periods: Categories, fold_count: int, seed: int) -> Splits:
    """Return forward-chaining folds over `fold_count` + 1 blocks of whole periods.

    Each fold validates one block and trains on the earlier ones. Of the clusters that span blocks,
    a random half is validated only in its first block. The other half is validated in every block,
    and trains no fold until its last block has passed. Rows without a period are in no fold.
    """
    blocks = _assign_blocks(periods, fold_count + 1)
    is_validated = blocks > 0
    # A row can train the folds that validate the blocks after this one.
    last_blocks = blocks
    if targets.clusters is not None:
        clusters, cluster_count = targets.dense_clusters
        is_dated = blocks != MISSING_CODE
        first_blocks = np.full(cluster_count, fold_count)
        np.minimum.at(first_blocks, clusters[is_dated], blocks[is_dated])
        is_returning = blocks > first_blocks[clusters]
        spanning_clusters = np.unique(clusters[is_returning])
        training_clusters = np.random.default_rng(seed).permutation(spanning_clusters)[::2]
        is_validated &= ~(is_returning & np.isin(clusters, training_clusters))
        last_validated_blocks = np.zeros(cluster_count, dtype=blocks.dtype)
        np.maximum.at(last_validated_blocks, clusters[is_validated], blocks[is_validated])
        last_blocks = np.maximum(blocks, last_validated_blocks[clusters])
    return {
        block - 1: (
            np.flatnonzero((blocks != MISSING_CODE) & (last_blocks < block)),
            np.flatnonzero(is_validated & (blocks == block)),
        )
        for block in range(1, fold_count + 1)
    }


def _assign_blocks(periods: Categories, block_count: int) -> IntArray:
    """Return each row's block of consecutive periods. The blocks have nearly equal row counts."""
    sizes = periods.count_values()
    codes = np.flatnonzero(sizes)
    if len(codes) < block_count:
        fewer_folds = f"{format_option('cv', len(codes) - 1)}, " if len(codes) > 2 else ""
        raise DataError(
            f"{format_option('cv', block_count - 1)} by time requires outcomes in at least "
            f"{block_count} periods, because the first is only trained on; found {len(codes)}.",
            f"Use {fewer_folds}a shorter {format_option('period_unit')}, or "
            f"{format_option('split', 'random')} for shuffled folds.",
        )
    block_by_code = np.zeros(len(sizes), dtype=np.intp)
    start = 0
    for remaining_count in range(block_count, 1, -1):
        cumulative_sizes = np.cumsum(sizes[codes[start:]])
        # Each later block needs at least one period.
        allowed_sizes = cumulative_sizes[: 1 - remaining_count]
        start += 1 + int(np.abs(allowed_sizes - cumulative_sizes[-1] / remaining_count).argmin())
        block_by_code[codes[start] :] += 1
    return np.append(block_by_code, MISSING_CODE)[periods.codes]


def validate_forward_splits(splits: Splits, targets: Targets, periods: Categories) -> None:
    """Raise `DataError` if a fold has no validation row, or fewer than two classes to train on."""
    for fold, (training, validation) in splits.items():
        if not len(validation):
            reason = f"fold {fold + 1} has no row of a cluster that is not trained on"
        elif not _has_two_classes(targets, training):
            start = periods.names[periods.codes[validation].min()]
            reason = f"the training rows before {start} have fewer than two classes"
        else:
            continue
        raise DataError(
            f"Cross-validation by time is not possible: {reason}.",
            f"Lower {format_option('cv')}, or use {format_option('split', 'random')}.",
        )


def _has_two_classes(targets: Targets, indices: IntArray) -> bool:
    outcomes = targets.outcomes[indices]
    return bool((outcomes != outcomes[:1]).any())


@dataclass(frozen=True)
class TuningFolds:
    """The folds of a set of training rows, for a search or a calibration."""

    splits: Splits
    method: FoldMethod

    @classmethod
    def from_targets(
        cls,
        targets: Targets,
        periods: Categories | None,
        classes: tuple[str, ...],
        seed: int,
        fold_count: int | None = None,
    ) -> Self:
        """Chain forward over `periods`; shuffle if they give no fold with enough classes."""
        fold_count = fold_count or choose_tuning_fold_count(targets)
        period_count = 0 if periods is None else int(np.count_nonzero(periods.count_values()))
        if periods is not None and period_count > 1:
            splits = split_forward(targets, periods, min(fold_count, period_count - 1), seed)
            splits = {
                fold: split
                for fold, split in splits.items()
                if all(_has_two_classes(targets, indices) for indices in split)
            }
            if splits:
                return cls(splits, "time")
        folds = assign_folds(targets, classes, fold_count, seed)
        splits = {
            int(fold): (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
            for fold in np.unique(folds)
        }
        return cls(splits, "random" if targets.clusters is None else "cluster")


def _encode_strata(targets: Targets, classes: tuple[str, ...]) -> IntArray:
    """Number the classes in sorted label order, on which scikit-learn's splits depend."""
    sorted_labels = sort_labels(classes)
    # The splitters sort the strata, which is a radix sort for a narrow dtype.
    strata = np.array([sorted_labels.index(label) for label in classes], targets.outcomes.dtype)
    return strata[targets.outcomes]


def _make_split_error(reason: str) -> DataError:
    return DataError(
        f"The rows are too few to split for training: {reason}.",
        f"Provide more rows of each class, or change {format_option('test_size')}, "
        f"{format_option('cv')} or {format_option('seed')}.",
    )
