"""The Parquet copies of a run's input columns, from which `verify` can recompute the report."""

from pathlib import Path

import pyarrow as pa

from reporter.io.fingerprint import compute_unordered_sha256
from reporter.io.table import Table

SAVED_FILE_NAMES = {
    "data": "data.parquet",
    "test": "data-test.parquet",
    "outcomes": "data-outcomes.parquet",
}


def serialize_table(table: Table) -> bytes:
    """Return the columns of `table` as a Parquet file, with the rows in order."""
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(dict(table.columns)), sink, compression="zstd")
    return bytes(sink.getvalue())


def compute_content_sha256(path: Path) -> str | None:
    """Return the hash of the columns in the Parquet file `path`; None if it is no such copy."""
    import pyarrow.parquet as pq

    try:
        table = pq.ParquetFile(path).read()
        return compute_unordered_sha256(dict(zip(table.column_names, table.columns, strict=True)))
    except (OSError, pa.ArrowException):
        return None
