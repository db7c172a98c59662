"""Reading one version of a Delta table.

deltalake replays the log, and the Parquet reader opens the parts. deltalake's own scan has no
fixed row order, which seeded splits require, and would follow a URL in the log.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from reporter.concurrency import map_parallel
from reporter.exceptions import DataError, quote_value, summarize_error
from reporter.extras import require_extra
from reporter.files import compute_file_sha256
from reporter.io.header import select_columns
from reporter.io.parquet import cast_array, open_parquet_file
from reporter.io.parquet_directory import DELTA_LOG_NAME
from reporter.io.table import ColumnSelection, Table, build_table_from_columns

_SUPPORTED_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
"""Column mapping by id, and a part with a deletion vector, are rejected separately."""
_EXPORT_REMEDY = "Export the current version to a new Parquet or CSV file outside the table."


class DeltaPart(NamedTuple):
    """A Parquet file of a Delta table, with the partition values that the log gives it."""

    path: Path
    partition_values: dict[str, Any]


@dataclass(frozen=True)
class DeltaSnapshot:
    """One version of a Delta table, which later commits do not affect."""

    name: str
    version: int
    schema: pa.Schema
    physical_names: dict[str, str]
    """Each column's name in the parts, which differs under column mapping."""
    parts: list[DeltaPart]
    """In the order in which they were written."""

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Return the current version of the table in the directory `path`."""
        with require_extra("delta", "Reading a Delta table"):
            from deltalake import DeltaTable

        root = path.resolve()
        try:
            for location in _iter_sidecar_locations(root):
                _resolve_location(location, root)
            table = DeltaTable(root)
            schema = pa.schema(table.schema().to_arrow())
            physical_names = _map_physical_names(table, root.name)
            actions = pa.table(table.get_add_actions())
            _check_features(table, actions, root.name)
        except (DataError, MemoryError):
            raise
        except Exception as error:  # deltalake raises plain Exception for some corrupt logs.
            raise DataError(
                f"{root.name} cannot be read as a Delta table: {summarize_error(error)}.",
                f"Copy the whole table again, with {DELTA_LOG_NAME}, or export it as Parquet.",
            ) from error
        keys = {"path", "size_bytes", "modification_time", "partition"}
        records = actions.select([key for key in actions.column_names if key in keys]).to_pylist()
        records.sort(key=lambda record: (record["modification_time"], record["path"]))
        parts = [_build_part(record, root, physical_names) for record in records]
        return cls(root.name, table.version(), schema, physical_names, parts)

    def read_columns(self, selection: ColumnSelection) -> Table:
        """Read the columns in `selection`. A part that predates a column has nulls in it."""
        column_indices = select_columns(self.schema.names, selection, self.name)
        fields = {key: self.schema.field(index) for key, index in column_indices.items()}
        part_columns = map_parallel(partial(self._read_part, fields), self.parts)
        columns = {
            key: pa.chunked_array(
                [chunk for part in part_columns for chunk in part[key].chunks], field.type
            )
            for key, field in fields.items()
        }
        table = build_table_from_columns(columns, self.name)
        if not selection.keeps_original:
            return table
        return table.attach_original(pa.table(columns), {key: i for i, key in enumerate(columns)})

    def compute_sha256(self) -> str:
        """Hash the version number, the column names, and each part's bytes and partition values."""
        parts = [(compute_file_sha256(part.path), part.partition_values) for part in self.parts]
        manifest = [self.version, self.physical_names, parts]
        return hashlib.sha256(
            json.dumps(manifest, default=str, sort_keys=True).encode()
        ).hexdigest()

    def _read_part(
        self, fields: dict[str, pa.Field], part: DeltaPart
    ) -> dict[str, pa.ChunkedArray]:
        part_name = f"{part.path.name} of {self.name}"
        with open_parquet_file(part.path, part_name) as file:
            # Delta matches column names without regard to case.
            names_by_key = {name.lower(): name for name in file.schema_arrow.names}
            stored_names = {
                field.name: names_by_key[key]
                for field in fields.values()
                if (key := self.physical_names[field.name].lower()) in names_by_key
                and field.name not in part.partition_values
            }
            stored = file.read(list(stored_names.values()), use_threads=len(self.parts) == 1)
            columns = {}
            for key, field in fields.items():
                if field.name in stored_names:
                    columns[key] = cast_array(stored[stored_names[field.name]], field.type)
                else:
                    value = pa.scalar(part.partition_values.get(field.name), field.type)
                    columns[key] = pa.chunked_array([pa.repeat(value, file.metadata.num_rows)])
        return columns


def is_delta_table(path: Path) -> bool:
    """Return whether `path` is the root directory of a Delta table."""
    return (path / DELTA_LOG_NAME).is_dir()


def _iter_sidecar_locations(root: Path) -> Iterator[str]:
    """Yield the files that checkpoints refer to, which deltalake opens while it replays the log."""
    log_directory = root / DELTA_LOG_NAME
    for path in [*log_directory.glob("*.checkpoint.*"), *log_directory.glob("_last_checkpoint")]:
        records: list[Any] = []
        if path.suffix == ".parquet":
            with open_parquet_file(path, f"{path.name} of {root.name}") as file:
                if "sidecar" in file.schema_arrow.names:
                    records = file.read(["sidecar"])["sidecar"].drop_null().to_pylist()
        elif path.suffix == ".json":
            lines = filter(bytes.strip, path.read_bytes().splitlines())
            records = [json.loads(line).get("sidecar") for line in lines]
        elif path.name == "_last_checkpoint":
            checkpoint = json.loads(path.read_bytes().strip() or "{}").get("v2Checkpoint") or {}
            records = [checkpoint, *(checkpoint.get("sidecarFiles") or [])]
        yield from (record["path"] for record in records if record and record.get("path"))


def _resolve_location(location: str, root: Path) -> Path:
    """Return the local path of `location`, a URI in the log, or raise `DataError` if remote."""
    url = urlsplit(location)
    path = unquote(url.path)
    if url.scheme not in ("", "file") or url.netloc or path.replace("\\", "/").startswith("//"):
        # The rest of the URL can contain credentials.
        raise DataError(
            f"The log of the Delta table {root.name} refers to a remote URL "
            f"({url.scheme}://{url.hostname or ''}), which is not supported.",
            "Make a local deep clone of the table, or export it as Parquet.",
        )
    return root / (path if url.scheme else unquote(location))


def _map_physical_names(table: Any, table_name: str) -> dict[str, str]:
    mode = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    if mode not in ("none", "name"):
        raise _make_feature_error(table_name, f"column mapping by {mode}", _EXPORT_REMEDY)
    return {
        field.name: field.metadata.get("delta.columnMapping.physicalName", field.name)
        if mode == "name"
        else field.name
        for field in table.schema().fields
    }


def _check_features(table: Any, actions: pa.Table, table_name: str) -> None:
    features = set(table.protocol().reader_features or ())
    if unsupported := sorted(features - _SUPPORTED_READER_FEATURES):
        feature = f"the reader feature {quote_value(unsupported[0])}"
        raise _make_feature_error(table_name, feature, _EXPORT_REMEDY)
    # Older versions of deltalake do not report which parts have a deletion vector.
    has_deletion_vectors = "deletionVectors" in features
    if "deletion_vector" in actions.column_names:
        has_deletion_vectors = actions["deletion_vector"].null_count < len(actions)
    if has_deletion_vectors:
        remedy = "Run REORG TABLE ... APPLY (PURGE) on it, or export it as Parquet."
        raise _make_feature_error(table_name, "deletion vectors", remedy)


def _make_feature_error(table_name: str, feature: str, remedy: str) -> DataError:
    return DataError(f"The Delta table {table_name} uses {feature}, which cannot be read.", remedy)


def _build_part(record: dict[str, Any], root: Path, physical_names: dict[str, str]) -> DeltaPart:
    path = _resolve_location(record["path"], root)
    if not path.is_file() or path.stat().st_size != record["size_bytes"]:
        raise DataError(
            f"{path}, a part of the Delta table {root.name}, is missing or has another size than "
            "the log records.",
            "Copy the whole table again.",
        )
    logical_names = {physical: logical for logical, physical in physical_names.items()}
    partition_values = record.get("partition") or {}
    return DeltaPart(
        path, {logical_names.get(key, key): value for key, value in partition_values.items()}
    )
