"""Hashing input data, and detecting files that change during a run."""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.exceptions import DataError
from reporter.files import compute_file_sha256
from reporter.io.arrow import from_numbers, to_floats
from reporter.io.delta import DeltaSnapshot, is_delta_table
from reporter.io.parquet_directory import list_parquet_parts

_NANOSECONDS_PER_SECOND = 10**9
_CLOCK_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0
"""The resolution of FAT, the coarsest file system whose timestamps are whole seconds."""


def compute_data_sha256(path: Path) -> str:
    """Hash a whole file, a Delta table's current version, or a directory of Parquet parts.

    The hash of a directory is that of its part checksums, as `sha256sum` lists them.
    """
    if is_delta_table(path):
        return DeltaSnapshot.from_path(path).compute_sha256()
    if not path.is_dir():
        return compute_file_sha256(path)
    lines = (
        f"{compute_file_sha256(part)}  {part.relative_to(path).as_posix()}\n"
        for part in list_parquet_parts(path)
    )
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def compute_frame_sha256(columns: Mapping[str, pa.ChunkedArray]) -> str:
    """Hash the names and values of `columns`, independently of their order and chunking."""
    digest = hashlib.sha256()
    for name, column in sorted(columns.items()):
        # Concatenation allocates new buffers, so chunks and offsets do not affect the hash.
        array = pa.concat_arrays([*column.chunks, column.slice(0, 0).combine_chunks()])
        digest.update(pa.record_batch([array], [name]).serialize())
        digest.update(name.encode())
    return digest.hexdigest()


def compute_unordered_sha256(columns: Mapping[str, pa.ChunkedArray]) -> str:
    """Hash the names and values of `columns`, independently of the order of their rows."""
    table = pa.table({name: _canonicalize_column(columns[name]) for name in sorted(columns)})
    # Sort by position, because a sort key treats a name that starts with "." as a path.
    keys = [(pc.field(index), "ascending") for index in range(table.num_columns)]
    table = table.take(pc.sort_indices(table, keys))
    return compute_frame_sha256(dict(zip(table.column_names, table.columns, strict=True)))


def _canonicalize_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Give values that sort as equal the same bytes: -0.0 and 0.0, and NaN and null."""
    if column.type != pa.float64():
        return column
    values = to_floats(column) + 0.0
    values[np.isnan(values)] = np.nan
    return from_numbers(values)


class _FileStatus(NamedTuple):
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    """On POSIX, this also reveals a write whose mtime was restored."""


@dataclass(frozen=True)
class InputVersion:
    """The status of an input's files before reading.

    Reading and hashing are separate passes, so that hashing overlaps with the run. They saw the
    same bytes if the status is unchanged after both.
    """

    path: Path
    statuses: dict[Path, _FileStatus]
    snapshot: DeltaSnapshot | None
    """For a Delta table, the version to read. Only its parts must remain unchanged."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return the current version of `path`. Call this before reading it."""
        snapshot = DeltaSnapshot.from_path(path) if is_delta_table(path) else None
        statuses = _read_file_statuses(path, snapshot)
        time.sleep(max(map(_compute_settle_seconds, statuses.values()), default=0))
        return cls(path, statuses, snapshot)

    def check_unchanged(self) -> None:
        """Raise `DataError` if a file was modified, replaced, added or removed."""
        try:
            is_unchanged = _read_file_statuses(self.path, self.snapshot) == self.statuses
        except (OSError, DataError):
            is_unchanged = False
        if not is_unchanged:
            raise DataError(
                f"{self.path} changed while it was being read.",
                "Run again when the program that writes it has finished, or use a copy.",
            )

    def compute_sha256(self) -> str:
        """Return the SHA-256 of this version, or raise `DataError` if the input changed."""
        try:
            if self.snapshot:
                return self.snapshot.compute_sha256()
            return compute_data_sha256(self.path)
        finally:
            self.check_unchanged()


def _read_file_statuses(path: Path, snapshot: DeltaSnapshot | None) -> dict[Path, _FileStatus]:
    if snapshot:
        files = [part.path for part in snapshot.parts]
    else:
        files = list_parquet_parts(path) if path.is_dir() else [path]
    stat_results = {file: file.stat() for file in files}
    return {
        file: _FileStatus(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for file, stat in stat_results.items()
    }


def _compute_settle_seconds(status: _FileStatus) -> float:
    """Return the delay after which a further write is certain to get a different timestamp."""
    timestamp_ns = max(status.mtime_ns, status.ctime_ns)
    tick = _CLOCK_TICK_SECONDS if timestamp_ns % _NANOSECONDS_PER_SECOND else _COARSE_TICK_SECONDS
    age = (time.time_ns() - timestamp_ns) / _NANOSECONDS_PER_SECOND
    return min(max(tick - age, 0), tick)
