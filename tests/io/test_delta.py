"""Delta tables: versions, partitions, table features and fingerprints."""

import datetime
import importlib
import json
import os
import shutil
import socket
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reporter.config import ReadConfig
from reporter.exceptions import DataError
from reporter.io.data_source import open_source, read_table
from reporter.io.fingerprint import compute_data_sha256
from reporter.io.table import ColumnSelection
from tests.support import compute_model_results, compute_results, extract_numbers

ALL_COLUMNS = ColumnSelection(ReadConfig(), includes_other_columns=True)
FIRST_COMMIT = Path("table/_delta_log/00000000000000000000.json")


@pytest.fixture
def deltalake():
    import_module = importlib.import_module if os.environ.get("CI") else pytest.importorskip
    return import_module("deltalake")


@pytest.fixture
def write_table(deltalake):
    return lambda data, **options: deltalake.write_deltalake("table", pa.table(data), **options)


def read_rows(path="table"):
    rows = pa.table(dict(read_table(Path(path), ALL_COLUMNS).columns)).to_pylist()
    return sorted(rows, key=lambda row: row["x"])


def update_first_commit(action_name, **values):
    actions = [json.loads(line) for line in FIRST_COMMIT.read_text().splitlines()]
    for action in actions:
        action.get(action_name, {}).update(values)
    FIRST_COMMIT.write_text("\n".join(map(json.dumps, actions)))


def test_same_numbers_as_csv(write_table, scores_frame, scores_csv):
    write_table(scores_frame.assign(good=0.5))
    write_table(scores_frame[:300], mode="overwrite")
    write_table(scores_frame[300:], mode="append")
    keys = {"scores": "good", "segments": "region", "period": "month"}
    results = compute_results("table", **keys)
    expected = extract_numbers(compute_model_results(scores_csv, **keys))
    assert extract_numbers(results.models[0]) == expected
    assert results.provenance.inputs[0].table_version == 2


@pytest.mark.parametrize("configuration", [None, {"delta.columnMapping.mode": "name"}])
def test_partition_columns(write_table, configuration):
    columns = {"x": [1, 2], "key": ["a b/%é", None], "day": [datetime.date(2026, 3, 31)] * 2}
    write_table(columns, partition_by=["key", "day"], configuration=configuration)
    assert read_rows() == [
        {"x": 1, "key": "a b/%é", "day": "2026-03-31"},
        {"x": 2, "key": None, "day": "2026-03-31"},
    ]


@pytest.mark.parametrize("configuration", [None, {"delta.enableDeletionVectors": "true"}])
def test_deleted_rows_and_added_column(deltalake, write_table, configuration):
    write_table({"x": [1, 2]}, configuration=configuration)
    deltalake.DeltaTable("table").delete("x = 1")
    write_table(
        {"x": [3], "score": pa.array([0.38], "float32")}, mode="append", schema_mode="merge"
    )
    assert read_rows() == [{"x": 2, "score": None}, {"x": 3, "score": 0.38}]


def test_empty_table_error(deltalake, write_table):
    write_table({"x": [1]})
    deltalake.DeltaTable("table").delete()
    with pytest.raises(DataError, match="no rows"):
        read_rows()


def test_deletion_vector_error(write_table):
    write_table({"x": range(40)}, configuration={"delta.enableDeletionVectors": "true"})
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "sizeInBytes": 40, "cardinality": 6}
    update_first_commit("add", deletionVector=vector)
    with pytest.raises(DataError, match="uses deletion vectors"):
        read_rows()


def test_column_mapping_by_id_error(write_table):
    write_table({"x": [1]}, configuration={"delta.columnMapping.mode": "name"})
    update_first_commit("metaData", configuration={"delta.columnMapping.mode": "id"})
    with pytest.raises(DataError, match="column mapping by id"):
        read_rows()


def test_unknown_reader_feature_error(write_table):
    write_table({"x": [1]}, configuration={"delta.enableDeletionVectors": "true"})
    update_first_commit("protocol", readerFeatures=["newFeature"], writerFeatures=["newFeature"])
    with pytest.raises(DataError, match="newFeature"):
        read_rows()


@pytest.mark.parametrize("reference", ["part", "json_sidecar", "parquet_sidecar"])
def test_remote_url_error(write_table, reference):
    write_table({"x": [1]})
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/part.parquet?token=secret"
        action = {"sidecar": {"path": url}}
        if reference == "part":
            update_first_commit("add", path=url)
        elif reference == "json_sidecar":
            FIRST_COMMIT.with_suffix(".checkpoint.0.json").write_text(json.dumps(action))
        else:
            checkpoint = pa.Table.from_pylist([action])
            pq.write_table(checkpoint, FIRST_COMMIT.with_suffix(".checkpoint.parquet"))
        with pytest.raises(DataError, match="remote URL") as exception_info:
            read_rows()
        assert "secret" not in str(exception_info.value)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("pattern", ["*.parquet", "_delta_log/*1.json"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_incomplete_table_error(write_table, pattern, is_removed):
    for value in range(3):
        write_table({"x": [value]}, mode="append")
    path = next(Path("table").glob(pattern))
    if is_removed:
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="Copy the whole table again"):
        read_rows()


@pytest.mark.parametrize("path", ["table/month=1", "."])
def test_directory_other_than_root_error(write_table, path):
    write_table({"x": [1], "month": [1]}, partition_by="month")
    with pytest.raises(DataError, match=r"Delta Lake table.*root directory"):
        read_rows(path)


def test_glob_of_parts_error(write_table, scores_frame):
    write_table(scores_frame)
    with pytest.raises(DataError, match=r"Delta Lake table.*root directory"):
        compute_results("table/*.parquet", scores="good")


def test_commit_after_opening_is_ignored(write_table):
    write_table({"x": [1]})
    expected_sha256, source = compute_data_sha256(Path("table")), open_source(Path("table"))
    write_table({"x": [2]}, mode="overwrite")
    table = source.read_columns(ALL_COLUMNS)
    assert table.columns["x"].to_pylist() == [1]
    assert source.describe_origin(table).table_version == 0
    assert source.compute_fingerprint(table) == expected_sha256
    assert compute_data_sha256(Path("table")) != expected_sha256


def test_verify_data(command, deltalake, write_table, scores_frame):
    write_table(scores_frame, partition_by="month")
    command("run table --target y --score good --format html --out report")
    shutil.copytree("table", "copy é%20")
    deltalake.DeltaTable("table").create_checkpoint()
    assert "The data matches" in command("verify report --data", "copy é%20").output
    assert compute_data_sha256(Path("table")) == compute_data_sha256(Path("copy é%20"))
    write_table(scores_frame[:1], mode="append")
    assert "SHA-256" in command("verify report --data table", status=1).output
