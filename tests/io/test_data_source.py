"""The registries of data sources and file readers."""

import hashlib
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

import reporter
from reporter.config import ReadConfig
from reporter.exceptions import DataError
from reporter.io import data_source, file_source
from reporter.io.base import DataSource, SourceDescription
from reporter.io.data_source import SourceType, open_source, read_table
from reporter.io.file_source import FileReader
from reporter.io.fingerprint import compute_frame_sha256
from reporter.io.header import select_columns
from reporter.io.table import ColumnSelection, build_table_from_columns, build_table_from_rows
from tests.support import compute_results, extract_html_text, make_scores_frame

FRAME = make_scores_frame(60)[["y", "good"]]
SELECTION = ColumnSelection(ReadConfig(), text_columns=("y",))


def is_json_columns(path, head):
    return head.startswith(b'{"')


def read_json_columns(path, selection):
    table = pa.table(json.loads(path.read_text()))
    indices = select_columns(table.column_names, selection, path.name)
    columns = {name: table.column(index) for name, index in indices.items()}
    return build_table_from_columns(columns, path.name)


class CursorSource(DataSource):
    """The result of an SQL query."""

    def __init__(self, cursor):
        self._cursor = cursor

    def read_columns(self, selection):
        names = [column[0] for column in self._cursor.description]
        indices = select_columns(names, selection, "query")
        return build_table_from_rows(enumerate(self._cursor, 1), indices, "query", "row")

    def compute_fingerprint(self, table):
        return compute_frame_sha256(table.columns)

    def describe_origin(self, table):
        return SourceDescription("scores query", locator=None)


def test_registered_file_reader(monkeypatch):
    path = Path("scores.json")
    path.write_text(json.dumps(FRAME.to_dict("list")))
    with pytest.raises(DataError, match="JSON file, which is not supported"):
        compute_results(path, scores="good")

    reader = FileReader(is_json_columns, read_json_columns)
    monkeypatch.setattr(file_source, "FILE_READERS", [*file_source.FILE_READERS, reader])
    report = reporter.compare(path, target="y", scores="good", format="html")
    assert report.results.models == compute_results(FRAME, scores="good").models
    assert report.results.data.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert "scores.json" in extract_html_text(report.to_html())


def test_registered_source_type(monkeypatch):
    source_type = SourceType(lambda data: isinstance(data, sqlite3.Cursor), CursorSource)
    monkeypatch.setattr(data_source, "SOURCE_TYPES", [*data_source.SOURCE_TYPES, source_type])
    with closing(sqlite3.connect(":memory:")) as connection:
        FRAME.to_sql("scores", connection)
        results = compute_results(connection.execute("SELECT * FROM scores"), scores="good")
    assert results.models == compute_results(FRAME, scores="good").models
    (record,) = results.provenance.inputs
    assert (record.role, record.name, len(record.sha256)) == ("data", "scores query", 64)


def test_source_descriptions():
    path = Path("exports/scores.csv")
    path.parent.mkdir()
    FRAME.to_csv(path)
    for data, expected in (
        (path, SourceDescription("scores.csv", locator="scores.csv")),
        (FRAME, SourceDescription("data frame", locator=None)),
    ):
        source = open_source(data)
        assert source.describe_origin(source.read_columns(SELECTION)) == expected


@pytest.mark.parametrize("convert", [dict, pa.table, pa.record_batch])
def test_arrow_compatible_data(convert):
    assert read_table(convert({"y": [0, 1]}), SELECTION).columns["y"].to_pylist() == [0, 1]


@pytest.mark.parametrize(
    ("data", "expected"),
    [([0, 1], "unsupported type list"), ({"y": [0, 1], "s": [0.5]}, "dict cannot be converted")],
)
def test_invalid_data(data, expected):
    with pytest.raises(DataError, match=expected):
        read_table(data, SELECTION)


def test_reader_libraries_load_lazily():
    code = "import sys, reporter.io.data_source; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"pyarrow.parquet", "python_calamine", "pandas", "sqlalchemy", "pyspark"}.isdisjoint(
        modules
    )
