"""The number of individuals in a group, which disclosure control compares with its minimum."""

from dataclasses import replace

import numpy as np

from reporter.arrays import MISSING_CODE, Categories, IntArray, make_row_indexer
from reporter.predictions import Targets

MAX_CASES_PER_INDIVIDUAL = 100
"""The maximum mean size of clusters that are people. Larger clusters are branches or sites."""


def drop_site_clusters(targets: Targets) -> Targets:
    """Return `targets` without clusters if those are too large to be individuals."""
    if targets.clusters is None:
        return targets
    is_large = targets.case_count > MAX_CASES_PER_INDIVIDUAL * targets.dense_clusters[1]
    return replace(targets, clusters=None) if is_large else targets


def count_individuals(column: Categories, targets: Targets) -> IntArray:
    """Return the number of clusters in each category, or of cases if there are no clusters."""
    if targets.clusters is None and targets.frequency_weights is None:
        return column.count_values()
    rows, category_count = make_row_indexer(column.codes != MISSING_CODE), len(column.names)
    if targets.clusters is not None:
        offsets = np.multiply(targets.clusters[rows], category_count, dtype=np.int64)
        pairs = np.unique(np.add(offsets, column.codes[rows], out=offsets))
        return np.bincount(pairs % max(category_count, 1), minlength=category_count)
    weights = targets[rows].frequency_weights
    return np.bincount(column.codes[rows], weights, category_count).astype(np.int64)
