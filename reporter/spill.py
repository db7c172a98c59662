"""Spilling columns to anonymous temporary files, so that only those in use occupy memory."""

import tempfile
import threading
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reporter.arrays import Categories, Column, RowIndexer
from reporter.exceptions import OutputError, summarize_error

MAX_SPOOLED_BYTES = 2**23
"""A file of up to this size, which holds a million floats, stays in memory."""
LOAD_BUDGET_BYTES = 2**28
LOAD_BYTES_PER_ROW = 24
"""A loaded column, a sorted copy, and the masks and codes that are derived from them."""


def count_concurrent_loads(row_count: int) -> int:
    """Return how many columns of `row_count` rows threads may process at once; at least 1."""
    return max(LOAD_BUDGET_BYTES // (LOAD_BYTES_PER_ROW * max(row_count, 1)), 1)


class SpillFile:
    """Bytes that are appended and then read whole. The system deletes them with this object."""

    def __init__(self) -> None:
        resources = ExitStack()
        # After a failed write, closing repeats the error.
        resources.enter_context(suppress(OSError))
        self._file = resources.enter_context(tempfile.SpooledTemporaryFile(MAX_SPOOLED_BYTES))  # noqa: SIM115
        weakref.finalize(self, resources.close)
        self._byte_count = 0
        self._read_lock = threading.Lock()

    def append_bytes(self, data: memoryview) -> None:
        """Write `data` after the previous bytes. It must not be called after `read_bytes`."""
        self._byte_count += data.nbytes
        try:
            # Otherwise `data` would first be copied to the spool.
            if self._byte_count > MAX_SPOOLED_BYTES:
                self._file.rollover()
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise OutputError(
                f"A column cannot be written to a temporary file: {summarize_error(error)}.",
                "Set the environment variable TMPDIR to a writable directory with more free space.",
            ) from error

    def read_bytes(self) -> NDArray[np.uint8]:
        """Return a new array of all bytes. This is safe to call from threads."""
        data = np.empty(self._byte_count, np.uint8)
        with self._read_lock:
            self._file.seek(0)
            self._file.readinto(data.data)
        return data


@dataclass(frozen=True, eq=False)
class SpilledColumn:
    """A parsed column in a `SpillFile`. Indexing only records the rows to load."""

    file: SpillFile
    dtype: np.dtype[Any]
    category_names: tuple[str, ...] | None
    """None if the column is numeric."""
    row_indexers: tuple[RowIndexer, ...] = ()

    @classmethod
    def from_column(cls, column: Column) -> Self:
        """Write `column` to a new file."""
        values = column.codes if isinstance(column, Categories) else column
        file = SpillFile()
        file.append_bytes(np.ascontiguousarray(values).data)
        return cls(file, values.dtype, column.names if isinstance(column, Categories) else None)

    def __getitem__(self, rows: RowIndexer) -> Self:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        return replace(self, row_indexers=(*self.row_indexers, rows))

    def load_values(self) -> Column:
        """Read the selected rows into a new array."""
        values = self.file.read_bytes().view(self.dtype)
        for rows in self.row_indexers:
            values = values[rows]
        return values if self.category_names is None else Categories(values, self.category_names)
