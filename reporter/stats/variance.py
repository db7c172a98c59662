"""Weighted sums, and their variances under frequency weights, sampling weights and clusters.

Every interval gets its variance from `compute_covariance` or from a `ContingencyTable`, so the
three options apply to all intervals alike. Rows are processed in chunks that fit the CPU cache,
which also bounds the size of temporary arrays.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from reporter.arrays import MAX_COMPARED_CATEGORIES, FloatArray, IntArray
from reporter.concurrency import iter_parallel, map_parallel
from reporter.predictions import Targets
from reporter.records import Estimate
from reporter.stats.intervals import compute_wilson_interval
from reporter.stats.significance import Z_95, compute_critical_value
from reporter.stats.undefined import UndefinedMetricError

RowFunction: TypeAlias = Callable[[slice], FloatArray]
"""Maps a slice of rows to an array of shape (rows,) or (quantities, rows)."""
RowIndexFunction: TypeAlias = Callable[[slice], IntArray]
"""Maps a slice of rows to one index per row."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

CHUNK_SIZE = 2**17
"""The default number of rows per chunk."""
MAX_CHUNK_ELEMENTS = 32 * CHUNK_SIZE
MAX_DENSE_CELL_COUNT = 24
MIN_THREADED_ROWS = 2**16
"""With fewer rows, NumPy's calls are so short that threads only contend for the GIL."""


def map_chunks(
    function: Callable[[slice], _Result], row_count: int, chunk_size: int = CHUNK_SIZE
) -> list[_Result]:
    """Apply `function` to consecutive slices of `chunk_size` rows, in threads."""
    return map_parallel(function, _list_chunks(row_count, chunk_size))


def _list_chunks(row_count: int, chunk_size: int) -> list[slice]:
    return [slice(start, start + chunk_size) for start in range(0, max(row_count, 1), chunk_size)]


def map_by_size(
    function: Callable[[_Item], _Result], items: Sequence[_Item], row_count: int
) -> list[_Result]:
    """Apply `function` to `items`, in threads if `row_count`, the rows per item, is large."""
    if row_count < MIN_THREADED_ROWS:
        return list(map(function, items))
    return map_parallel(function, items)


def sum_chunks(sum_chunk: RowFunction, row_count: int) -> FloatArray:
    """Return the total of `sum_chunk`, which returns the sums of a slice of rows."""
    return np.asarray(np.sum(map_chunks(sum_chunk, row_count), axis=0))


def sum_products(first: FloatArray, second: FloatArray) -> float:
    """Return the dot product without BLAS, whose last digit depends on the number of threads."""
    return float(np.einsum("n,n", first, second))


def sum_rows(compute_terms: RowFunction, row_count: int, weights: FloatArray | None) -> FloatArray:
    """Return the weighted sum of `compute_terms` over all rows, of shape () or (quantities,)."""

    def sum_chunk(rows: slice) -> FloatArray:
        terms = compute_terms(rows) if weights is None else compute_terms(rows) * weights[rows]
        return np.asarray(terms.sum(axis=-1))

    return sum_chunks(sum_chunk, row_count)


def compute_covariance(
    targets: Targets, compute_influences: RowFunction, estimate_count: int = 1
) -> FloatArray:
    """Return the covariance of estimates by Taylor linearization, cluster-robust with clusters.

    `compute_influences` returns the influence function per unit of weight, of shape
    (estimate_count, rows). The result has shape (estimate_count, estimate_count).
    """
    chunk_size = min(CHUNK_SIZE, MAX_CHUNK_ELEMENTS // estimate_count)
    if targets.clusters is not None:
        return _compute_clustered_covariance(
            targets, compute_influences, estimate_count, chunk_size
        )
    scale = _compute_root_squared_weights(targets)

    def compute_chunk_covariance(rows: slice) -> FloatArray:
        if scale is None:
            return _compute_gram_matrix(compute_influences(rows))
        return _compute_gram_matrix(compute_influences(rows) * scale[rows])

    covariances = map_chunks(compute_chunk_covariance, len(targets), chunk_size)
    return np.asarray(np.sum(covariances, axis=0))


def _compute_clustered_covariance(
    targets: Targets, compute_influences: RowFunction, estimate_count: int, chunk_size: int
) -> FloatArray:
    clusters, cluster_count = targets.dense_clusters
    cluster_sums = np.zeros((estimate_count, cluster_count))

    def compute_weighted_influences(rows: slice) -> FloatArray:
        influences = compute_influences(rows)
        return influences if targets.weights is None else influences * targets.weights[rows]

    # Chunks are computed in threads and added in row order, which fixes the last digit.
    chunks = _list_chunks(len(targets), chunk_size)
    map_function = iter_parallel if len(chunks) > 1 else map
    for rows, influences in zip(
        chunks, map_function(compute_weighted_influences, chunks), strict=True
    ):
        for sums, values in zip(cluster_sums, influences, strict=True):
            np.add.at(sums, clusters[rows], values)
    return _compute_gram_matrix(cluster_sums) * (cluster_count / max(cluster_count - 1, 1))


def _compute_gram_matrix(vectors: FloatArray) -> FloatArray:
    # With few vectors, BLAS splits a dot product among threads, and the last digit then varies.
    return np.einsum("in,jn->ij", vectors, vectors) if len(vectors) < 8 else vectors @ vectors.T


def _compute_root_squared_weights(targets: Targets) -> FloatArray | None:
    """Return `sqrt(frequency_weight) * sampling_weight` per row, or None without weights.

    A variance is linear in a frequency weight and quadratic in a sampling weight.
    """
    if targets.frequency_weights is None:
        return targets.sampling_weights
    roots = np.sqrt(targets.frequency_weights)
    return roots if targets.sampling_weights is None else roots * targets.sampling_weights


def compute_mean_and_variance(targets: Targets, compute_values: RowFunction) -> tuple[float, float]:
    """Return the weighted mean of `compute_values`, of shape (rows,), and the mean's variance."""
    weights, total_weight = targets.weights, targets.total_weight
    if targets.clusters is not None:
        mean = float(sum_rows(compute_values, len(targets), weights)) / total_weight
        covariance = compute_covariance(targets, lambda rows: compute_values(rows)[None] - mean)
        return mean, float(covariance[0, 0]) / total_weight**2
    roots = _compute_root_squared_weights(targets)

    def summarize_chunk(rows: slice) -> tuple[float, float, float, float]:
        values = compute_values(rows)
        if weights is None or roots is None:
            total, size = values.sum(), len(values)
            deviations = values - (center := total / size)
        else:
            squares = np.square(roots[rows])
            total, size = (values * weights[rows]).sum(), squares.sum()
            center = (values * squares).sum() / (size or 1)
            deviations = (values - center) * roots[rows]
        return total, size, center, sum_products(deviations, deviations)

    # Chan, Golub and LeVeque: merge the chunks' sums of squares, each about its own center.
    totals, sizes, centers, squares = np.transpose(map_chunks(summarize_chunk, len(targets)))
    mean = float(totals.sum()) / total_weight
    return mean, float((squares + sizes * (centers - mean) ** 2).sum()) / total_weight**2


@dataclass(frozen=True, eq=False)
class ContingencyTable:
    """The weight in each cell of a table, and its distribution over independent sampling units.

    `unit_indices`, `cell_indices` and `unit_weights` form a sparse (units, cells) matrix in
    coordinate format, with flat indices into `totals`. A unit is a cluster. Without clusters, one
    unit represents all rows of a cell, and its weight is the root of their summed squared weights.

    The masks and gradients that the methods take must broadcast to the shape of `totals`.
    """

    totals: FloatArray
    unit_indices: IntArray
    cell_indices: IntArray
    unit_weights: FloatArray
    is_clustered: bool = False

    @classmethod
    def from_targets(cls, targets: Targets, get_cells: RowIndexFunction, *shape: int) -> Self:
        """Tabulate the rows; `get_cells` returns their flat indices into a table of `shape`."""
        cell_count = int(np.prod(shape))

        def sum_chunk(rows: slice) -> FloatArray:
            """Return the weight in each cell, and the squared weight if it differs."""
            cells = get_cells(rows)
            weights = None if targets.weights is None else targets.weights[rows]
            sums = [_count_cells(cells, weights, cell_count)]
            if targets.sampling_weights is not None and targets.clusters is None:
                assert weights is not None
                sums.append(
                    np.bincount(cells, weights * targets.sampling_weights[rows], cell_count)
                )
            return np.array(sums, dtype=np.float64)

        sums = sum_chunks(sum_chunk, len(targets)).reshape(-1, *shape)
        if targets.clusters is not None:
            dtype = np.min_scalar_type(-cell_count)
            chunks = map_chunks(lambda rows: get_cells(rows).astype(dtype), len(targets))
            return cls._from_clusters(sums[0], targets, np.concatenate(chunks))
        return cls.from_totals(sums[0], sums[-1])

    @classmethod
    def _from_clusters(cls, totals: FloatArray, targets: Targets, cells: IntArray) -> Self:
        cell_count = totals.size
        if cell_count > MAX_DENSE_CELL_COUNT:
            weights = (
                np.broadcast_to(1.0, len(targets)) if targets.weights is None else targets.weights
            )
            return cls(totals, targets.dense_clusters[0], cells, weights, is_clustered=True)
        # Every variance depends on the clusters only through their Gram matrix, so `cell_count`
        # synthetic units with the same Gram matrix can replace them.
        eigenvalues, eigenvectors = np.linalg.eigh(
            _compute_cell_gram_matrix(targets, cells, cell_count)
        )
        unit_indices, cell_indices = np.indices((cell_count, cell_count)).reshape(2, -1)
        unit_weights = eigenvectors.T * np.sqrt(np.maximum(eigenvalues, 0))[:, np.newaxis]
        return cls(totals, unit_indices, cell_indices, unit_weights.ravel(), is_clustered=True)

    @classmethod
    def from_totals(cls, totals: FloatArray, squared_weights: FloatArray) -> Self:
        """Build an unclustered table from each cell's sum of weights and of squared weights."""
        cells = np.arange(totals.size)
        return cls(totals, cells, cells, np.sqrt(squared_weights).ravel())

    @classmethod
    def tabulate_by_class(
        cls, targets: Targets, class_count: int, get_columns: RowIndexFunction, column_count: int
    ) -> Self:
        """Cross-tabulate actual class by `get_columns`, in shape (class_count, column_count)."""
        dtype = np.min_scalar_type(-class_count * column_count)

        def get_cells(rows: slice) -> IntArray:
            offsets = targets.outcomes[rows].astype(dtype) * column_count
            return np.asarray(offsets + get_columns(rows))

        return cls.from_targets(targets, get_cells, class_count, column_count)

    def sum_weight(self, mask: ArrayLike) -> float:
        """Return the weight in the cells that `mask` selects."""
        return float((self.totals * np.asarray(mask)).sum())

    def compute_variance(self, gradient: ArrayLike) -> float:
        """Return the delta-method variance of a statistic, from its `gradient` in `totals`."""
        flat_gradient = np.broadcast_to(gradient, self.totals.shape).ravel()
        influences = self.unit_weights * flat_gradient[self.cell_indices]
        return float(np.square(np.bincount(self.unit_indices, influences)).sum())

    def compute_effective_size(self, mask: ArrayLike = True) -> float:
        """Return Kish's effective sample size of the cells that `mask` selects."""
        weight = self.sum_weight(mask)
        # Rounding removes the error of the square roots, so an unweighted count stays an integer.
        return round(weight**2 / self.compute_variance(mask), 6) if weight else 0.0

    def compute_proportion_gradient(
        self, numerator_mask: ArrayLike, denominator_mask: ArrayLike
    ) -> FloatArray:
        """Return the gradient, with respect to `totals`, of the ratio of two masks' weights."""
        denominator = self.sum_weight(denominator_mask)
        proportion = self.sum_weight(numerator_mask) / denominator
        residuals = numerator_mask - np.asarray(denominator_mask) * proportion
        return np.asarray(residuals / denominator)

    def estimate_proportion(
        self, numerator_mask: ArrayLike, denominator_mask: ArrayLike, undefined_reason: str
    ) -> Estimate:
        """Return the ratio of two masks' weights, with its Wilson interval.

        Raise `UndefinedMetricError(undefined_reason)` if the denominator is 0.
        """
        denominator = self.sum_weight(denominator_mask)
        if not denominator:
            raise UndefinedMetricError(undefined_reason)
        proportion = self.sum_weight(numerator_mask) / denominator
        gradient = self.compute_proportion_gradient(numerator_mask, denominator_mask)
        return self.estimate_bounded_statistic(proportion, gradient, denominator_mask)

    def estimate_bounded_statistic(
        self, value: float, gradient: ArrayLike, denominator_mask: ArrayLike = True
    ) -> Estimate:
        """Return `value`, in [0, 1], with a Wilson interval at the size that its variance implies.

        If the variance is 0, the size is the effective size of `denominator_mask`.
        """
        variance = self.compute_variance(gradient)
        if variance < 1e-14 / self.compute_effective_size() or not 0 < value < 1:
            return compute_wilson_interval(value, self.compute_effective_size(denominator_mask))
        if self.is_clustered:
            # Korn and Graubard's adjustment: a variance from few clusters is itself uncertain.
            degrees_of_freedom = max(self.compute_effective_size(denominator_mask) - 1, 1)
            variance *= (compute_critical_value(degrees_of_freedom) / Z_95) ** 2
        return compute_wilson_interval(value, value * (1 - value) / variance)

    def add_pseudocounts(self, pseudocounts: ArrayLike) -> "ContingencyTable":
        """Return a copy with `pseudocounts` added to each cell, for coverage in small samples.

        `pseudocounts` is in effective cases, not in weight.
        """
        case_weight = self.totals.sum() / self.compute_effective_size()
        counts = np.broadcast_to(np.asarray(pseudocounts, dtype=np.float64), self.totals.shape)
        cells = np.arange(self.totals.size)
        return ContingencyTable(
            self.totals + counts * case_weight,
            np.concatenate([self.unit_indices, self.unit_indices.max() + 1 + cells]),
            np.concatenate([self.cell_indices, cells]),
            np.concatenate([self.unit_weights, np.sqrt(counts).ravel() * case_weight]),
        )


def _compute_cell_gram_matrix(targets: Targets, cells: IntArray, cell_count: int) -> FloatArray:
    """Return the Gram matrix of each cluster's weight by cell, from chunks of whole clusters."""
    ordered_rows, offsets = targets.rows_by_cluster

    def compute_chunk_matrix(chunk: slice) -> FloatArray:
        # The chunk takes the clusters that start in it.
        limits = np.array([chunk.start, min(chunk.stop, len(targets))], offsets.dtype)
        first, stop = offsets.searchsorted(limits)
        rows = ordered_rows[offsets[first] : offsets[stop]].astype(np.intp)
        size = (stop - first) * cell_count
        indices = np.arange(0, size, cell_count).repeat(np.diff(offsets[first : stop + 1]))
        indices += cells.take(rows)
        weights = np.ones(len(rows)) if targets.weights is None else targets.weights.take(rows)
        sums = np.bincount(indices, weights, size).reshape(-1, cell_count)
        return np.asarray(sums.T @ sums)

    return sum_chunks(compute_chunk_matrix, len(targets))


def _count_cells(cells: IntArray, weights: FloatArray | None, cell_count: int) -> IntArray:
    if weights is None and cell_count <= MAX_COMPARED_CATEGORIES:
        # With few cells, comparing bytes is several times faster than bincount.
        masks = cells == np.arange(cell_count, dtype=np.int8)[:, np.newaxis]
        return np.array(list(map(np.count_nonzero, masks)))
    return np.bincount(cells, weights, cell_count)


def tabulate_classes(targets: Targets, class_count: int) -> ContingencyTable:
    """Return the weight of each actual class, as a table of shape (class_count,)."""
    tables = targets.class_tables
    if class_count not in tables:
        get_cells = targets.outcomes.__getitem__
        tables[class_count] = ContingencyTable.from_targets(targets, get_cells, class_count)
    return cast(ContingencyTable, tables[class_count])


def compute_effective_class_sizes(targets: Targets, class_count: int) -> list[float]:
    """Return Kish's effective sample size of each class; 0 for an absent class."""
    table = tabulate_classes(targets, class_count)
    return [table.compute_effective_size(mask) for mask in np.eye(class_count, dtype=bool)]
