"""The totals of every one- and two-condition slice, and the null distribution of their largest |z|.

A condition is one bin of one column. Totals are symmetric matrices over the conditions of all
columns: an off-diagonal entry is a two-condition slice, and a diagonal entry a one-condition slice.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np

from reporter.arrays import BoolArray, Categories, FloatArray, IntArray
from reporter.concurrency import map_parallel

MAX_PACKED_CODES = 2**8
"""The joint bins of a pack of columns, so that the table of two packs fits the CPU cache."""
CHUNK_SIZE = 2**18
SIMULATION_COUNT = 1000
SIMULATION_SEED = 0

TermFunction: TypeAlias = Callable[[slice], Sequence[FloatArray | None]]
"""Maps a slice of rows to the terms to sum. None counts the rows."""


class SliceGrid:
    """Binned columns without missing codes, packed so that one `bincount` serves several pairs."""

    def __init__(self, columns: Iterable[Categories]) -> None:
        """Pack `columns` one at a time, without retaining them."""
        self.bin_names: list[tuple[str, ...]] = []
        self._packs: list[list[int]] = []
        self._packed_codes: list[IntArray] = []
        for index, column in enumerate(columns):
            self.bin_names.append(column.names)
            if (
                not index
                or math.prod(self._get_shape([*self._packs[-1], index])) > MAX_PACKED_CODES
            ):
                self._packs.append([])
                self._packed_codes.append(np.zeros(len(column), np.uint8))
            self._packs[-1].append(index)
            self._packed_codes[-1] *= len(column.names)
            self._packed_codes[-1] += column.codes.astype(np.uint8)
        offsets = np.cumsum([0, *map(len, self.bin_names)]).tolist()
        self.condition_ranges = list(map(slice, offsets, offsets[1:]))
        """The condition indices of each column."""
        self.conditions = [
            (index, code)
            for index, names in enumerate(self.bin_names)
            for code in range(len(names))
        ]
        """The column index and the bin code of each condition."""

    def _get_shape(self, pack: list[int]) -> list[int]:
        return [len(self.bin_names[index]) for index in pack]

    def _match_condition(self, condition: int) -> BoolArray:
        index, code = self.conditions[condition]
        pack_index = next(number for number, pack in enumerate(self._packs) if index in pack)
        pack, packed_codes = self._packs[pack_index], self._packed_codes[pack_index]
        shape = self._get_shape(pack)
        codes = np.unravel_index(np.arange(math.prod(shape)), shape)[pack.index(index)]
        return np.asarray((codes == code)[packed_codes])

    def _build_indicators(self, pack: list[int]) -> FloatArray:
        """Return whether each packed code meets each condition of `pack`: (codes, conditions)."""
        shape = self._get_shape(pack)
        codes = np.indices(shape).reshape(len(shape), -1)
        return np.hstack([np.eye(size)[code] for size, code in zip(shape, codes, strict=True)])

    def find_rows(self, first: int, second: int) -> IntArray:
        """Return the indices of the rows that meet the conditions `first` and `second`."""
        return np.flatnonzero(self._match_condition(first) & self._match_condition(second))

    def sum_slices(
        self, compute_terms: TermFunction, is_needed: BoolArray | None = None
    ) -> FloatArray:
        """Sum each term in every slice; return shape (terms, conditions, conditions).

        Totals outside the upper-triangular mask `is_needed` may be left at 0.
        """
        indicators = list(map(self._build_indicators, self._packs))
        ranges = [
            slice(self.condition_ranges[pack[0]].start, self.condition_ranges[pack[-1]].stop)
            for pack in self._packs
        ]
        pairs = [
            (first, second)
            for first, second in list(combinations(range(len(self._packs)), 2)) or [(0, 0)]
            if first == 0 or is_needed is None or is_needed[ranges[first], ranges[second]].any()
        ]
        tables_by_pair = self._tabulate_packs(compute_terms, pairs)
        term_count = len(tables_by_pair[pairs[0]])
        totals = np.zeros((term_count, len(self.conditions), len(self.conditions)))

        def sum_pack_pair(pair: tuple[int, int]) -> None:
            (first, second), tables = pair, tables_by_pair[pair]
            left, right = indicators[first], indicators[second]
            # Unlike a BLAS product, einsum gives the same last digit on any number of cores.
            block = np.einsum("ai,taj->tij", left, np.einsum("tab,bj->taj", tables, right))
            totals[:, ranges[first], ranges[second]] = block
            totals[:, ranges[second], ranges[first]] = block.transpose(0, 2, 1)
            # The pairs with pack 0 also supply the totals within each pack.
            margins = {second: tables.sum(axis=1)} if first == 0 else {}
            if pair == (0, 1):
                margins[0] = tables.sum(axis=2)
            for index, margin in margins.items():
                totals[:, ranges[index], ranges[index]] = np.einsum(
                    "ta,ai,aj->tij", margin, indicators[index], indicators[index]
                )

        map_parallel(sum_pack_pair, pairs)
        return totals

    def _tabulate_packs(
        self, compute_terms: TermFunction, pairs: list[tuple[int, int]]
    ) -> dict[tuple[int, int], FloatArray]:
        """Return each pair's sums, of shape (terms, codes of the first, codes of the second)."""
        sizes = [math.prod(self._get_shape(pack)) for pack in self._packs]
        term_count = len(compute_terms(slice(0)))
        tables = {pair: np.zeros((term_count, sizes[pair[0]], sizes[pair[1]])) for pair in pairs}

        def add_chunk(
            rows: slice, terms: Sequence[FloatArray | None], pair: tuple[int, int]
        ) -> None:
            first, second = (self._packed_codes[index][rows] for index in pair)
            cells = (first.astype(np.uint16) * sizes[pair[1]] + second).astype(np.intp)
            for table, values in zip(tables[pair], terms, strict=True):
                table += np.bincount(cells, values, table.size).reshape(table.shape)

        for start in range(0, len(self._packed_codes[0]), CHUNK_SIZE):
            rows = slice(start, start + CHUNK_SIZE)
            map_parallel(partial(add_chunk, rows, compute_terms(rows)), pairs)
        return tables


def simulate_max_z(grid: SliceGrid, variances: FloatArray, is_tested: BoolArray) -> FloatArray:
    """Return `SIMULATION_COUNT` null draws of the largest |z| among the slices `is_tested`.

    The one-condition totals are drawn from their exact covariance, which is `variances`, and each
    two-way table is drawn given its margins. No row is read.
    """
    rng = np.random.default_rng(SIMULATION_SEED)
    eigenvalues, eigenvectors = np.linalg.eigh(variances)
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))) @ eigenvectors.T
    margins = root @ rng.standard_normal((len(root), SIMULATION_COUNT))
    deviations = np.sqrt(variances)
    scales = np.divide(1, deviations, out=np.zeros_like(deviations), where=is_tested)
    maxima: FloatArray = np.abs(margins * scales.diagonal()[:, np.newaxis]).max(axis=0)
    for first, second in combinations(grid.condition_ranges, 2):
        if not is_tested[first, second].any():
            continue
        height, width = variances[first, second].shape
        design = np.vstack([np.eye(height).repeat(width, axis=1), np.tile(np.eye(width), height)])
        cells = rng.standard_normal((height * width, SIMULATION_COUNT))
        cells *= deviations[first, second].reshape(-1, 1)
        covariance = design * variances[first, second].ravel()
        regression = covariance.T @ np.linalg.pinv(covariance @ design.T, 1e-10, hermitian=True)
        cells += regression @ (np.vstack([margins[first], margins[second]]) - design @ cells)
        cells *= scales[first, second].reshape(-1, 1)
        maxima = np.maximum(maxima, np.abs(cells).max(axis=0))
    return maxima
