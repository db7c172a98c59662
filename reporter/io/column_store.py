"""The columns of a table, each either in memory or spilled to a temporary file."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Self

import pyarrow as pa

from reporter.spill import SpillFile


class SpilledChunks:
    """A `ColumnBuilder` that writes each chunk to a `SpillFile`, in Arrow's IPC format."""

    def __init__(self, data_type: pa.DataType) -> None:
        self._schema = pa.schema([("values", data_type)])
        self._file = SpillFile()

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> Self:
        """Write `column`, which must not be dictionary-encoded, to a new file."""
        spilled = cls(column.type)
        spilled.append_values(column)
        return spilled

    def append_values(self, values: pa.ChunkedArray) -> None:
        """Add `values` after the previous ones."""
        for chunk in values.chunks:
            batch = pa.RecordBatch.from_arrays([chunk], schema=self._schema)
            self._file.append_bytes(memoryview(batch.serialize()))

    def build_column(self) -> pa.ChunkedArray:
        """Read all appended values into memory."""
        messages = pa.ipc.MessageReader.open_stream(pa.py_buffer(self._file.read_bytes()))
        chunks = [pa.ipc.read_record_batch(message, self._schema)[0] for message in messages]
        return pa.chunked_array(chunks, self._schema.types[0])


class ColumnStore(MutableMapping[str, pa.ChunkedArray]):
    """Columns by name. A spilled one is read on every access, and stays spilled if replaced."""

    def __init__(self, columns: Mapping[str, pa.ChunkedArray | SpilledChunks]) -> None:
        self._columns = dict(columns)

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        column = self._columns[name]
        return column.build_column() if isinstance(column, SpilledChunks) else column

    def __setitem__(self, name: str, column: pa.ChunkedArray) -> None:
        is_spilled = isinstance(self._columns.get(name), SpilledChunks)
        self._columns[name] = SpilledChunks.from_column(column) if is_spilled else column

    def __delitem__(self, name: str) -> None:
        del self._columns[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    @contextmanager
    def spill_floats(self, names: Iterable[str]) -> Iterator[None]:
        """Keep the floating-point columns among `names` out of memory within this context."""
        spilled_names = [
            name
            for name in dict.fromkeys(names)
            if isinstance(self._columns.get(name), pa.ChunkedArray)
            and pa.types.is_floating(self[name].type)
        ]
        for name in spilled_names:
            self._columns[name] = SpilledChunks.from_column(self[name])
        yield
        for name in spilled_names:
            self._columns[name] = self[name]

    def copy(self) -> Self:
        """Return a store of the same columns, without reading or copying their values."""
        return type(self)(self._columns)
