"""Array types that are common to all stages."""

from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.integer[Any]]
BoolArray: TypeAlias = NDArray[np.bool_]
RowIndexer: TypeAlias = slice | IntArray | BoolArray

MISSING_CODE = -1
MAX_COMPARED_CATEGORIES = 8
"""Up to this many categories, one comparison for each counts faster than indexing."""


@dataclass(frozen=True, eq=False)
class Categories:
    """A categorical column. Each code is an index into `names`, or `MISSING_CODE`."""

    codes: IntArray
    names: tuple[str, ...]

    def __getitem__(self, rows: RowIndexer) -> Self:
        return type(self)(self.codes[rows], self.names)

    def __len__(self) -> int:
        return len(self.codes)

    def remap_codes(self, new_codes: list[int], names: tuple[str, ...]) -> Self:
        """Return the column with new `names`. `new_codes` holds the new code of each old one."""
        # MISSING_CODE indexes the last entry, so missing values stay missing.
        lookup = np.array([*new_codes, MISSING_CODE], dtype=np.min_scalar_type(-len(names) - 1))
        return type(self)(map_codes(lookup, self.codes), names)

    def fill_missing(self, name: str) -> Self:
        """Return the column with its missing values, if any, in a new last category `name`."""
        if not (self.codes == MISSING_CODE).any():
            return self
        lookup = np.arange(len(self.names) + 1, dtype=np.min_scalar_type(-len(self.names) - 2))
        return type(self)(lookup[self.codes], (*self.names, name))

    def count_values(self) -> IntArray:
        """Return the row count of each category, in the order of `names`."""
        return count_codes(self.codes, len(self.names))

    def get_group_indices(self) -> dict[str, IntArray]:
        """Return the row indices of each non-empty category, in the order of `names`."""
        counts = self.count_values()
        # Missing values sort first, and the slice drops them.
        order = np.argsort(self.codes, kind="stable")[len(self) - counts.sum() :]
        order = order.astype(choose_index_dtype(len(self)))
        groups = np.split(order, np.cumsum(counts)[:-1])
        return {name: rows for name, rows in zip(self.names, groups, strict=False) if len(rows)}

    def to_object_array(self) -> NDArray[np.object_]:
        """Return each row's category name, or None for a missing value."""
        return np.array([*self.names, None], dtype=object)[self.codes]


Column: TypeAlias = FloatArray | Categories


def count_codes(codes: IntArray, code_count: int) -> IntArray:
    """Return the frequency of each code below `code_count`, without that of `MISSING_CODE`."""
    if code_count <= MAX_COMPARED_CATEGORIES:
        return np.array([np.count_nonzero(codes == code) for code in range(code_count)], np.int64)
    counts = np.zeros(code_count + 1, dtype=np.int64)
    np.add.at(counts, codes, 1)
    return counts[:-1]


def map_codes(lookup: IntArray, codes: IntArray) -> IntArray:
    """Return a new array `lookup[codes]`. The last element of `lookup` is `MISSING_CODE`."""
    is_identity = (lookup[:-1] == np.arange(len(lookup) - 1, dtype=np.int32)).all()
    return codes.astype(lookup.dtype) if is_identity else lookup[codes]


def choose_index_dtype(max_index: int) -> type[np.int32 | np.int64]:
    """Return the narrower of two signed types that holds `max_index`."""
    return np.int32 if max_index < 2**31 else np.int64


def make_row_indexer(mask: BoolArray) -> RowIndexer:
    """Return an indexer for `mask` that makes a view, not a copy, if it selects every row."""
    return slice(None) if mask.all() else mask


def find_row_range(mask: BoolArray) -> slice | None:
    """Return the slice that equals `mask`, and so makes a view; None if its rows have a gap."""
    count = np.count_nonzero(mask)
    if count == len(mask):
        return slice(None)
    start = int(mask.argmax())
    return slice(start, start + count) if mask[start : start + count].all() else None
