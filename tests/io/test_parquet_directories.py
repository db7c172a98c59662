"""Parquet directories: schema unification, partitions and symlinks."""

import datetime
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reporter.config import ReadConfig
from reporter.exceptions import DataError
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from tests.support import capture_error, compute_model_results, make_scores_frame


def write_part(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def read_columns(path="parts"):
    table = read_table(Path(path), ColumnSelection(ReadConfig(), includes_other_columns=True))
    return {name: column.to_pylist() for name, column in table.columns.items()}


@pytest.mark.parametrize("path", ["table", "table/data", "table/data/month=1", ".", "links"])
@pytest.mark.parametrize(
    ("marker", "table_format"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_table_format_error(path, marker, table_format):
    write_part("table/data/month=1/part.parquet", x=[1])
    Path("table", marker).parent.mkdir()
    Path("table", marker).write_text("{}")
    Path("links").mkdir()
    Path("links/month=1").symlink_to("../table/data/month=1")
    with pytest.raises(DataError, match=f"{table_format}.*Export the current version"):
        read_columns(path)


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pa.array([True]), pa.array([2]), [1, 2]),
        (pa.array([1]), pa.array([0.5]), [1, 0.5]),
        (pa.array([1], pa.int8()), pa.array([300]), [1, 300]),
        (pa.array([0.38], pa.float32()), pa.array([0.1]), [0.38, 0.1]),
        (pa.nulls(1), pa.array([0.5]), [None, 0.5]),
        (pa.nulls(1, pa.float64()), pa.array(["a"]), [None, "a"]),
        (pa.nulls(1), pa.array(["a"]).dictionary_encode(), [None, "a"]),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], pa.large_string()), ["a", "b"]),
    ],
)
def test_type_unification(first, second, expected, is_reversed):
    step = -1 if is_reversed else 1
    for index, array in enumerate([first, second][::step]):
        write_part(f"parts/{index}.parquet", x=array)
    assert read_columns() == {"x": expected[::step]}


def test_added_column_null_fill():
    write_part("parts/0.parquet", x=[1])
    write_part("parts/1.parquet", added=["a"], x=[2])
    assert read_columns() == {"x": [1, 2], "added": [None, "a"]}


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"x": ["a"]}, '"x" has type string in parts/1.parquet, but int64 in parts/0.parquet'),
        ({"x": [0.5]}, '"x" has type int64 in parts/0.parquet, but double in parts/1.parquet'),
        ({"X": [1]}, 'parts/1.parquet has a column "X" where other parts have "x"'),
    ],
)
def test_incompatible_parts_error(columns, expected):
    write_part("parts/0.parquet", x=[2**60 + 1], y=[0])
    write_part("parts/1.parquet", **columns, y=[1])
    with pytest.raises(DataError, match=expected):
        read_columns()
    table = read_table(Path("parts"), ColumnSelection(ReadConfig(), text_columns=("y",)))
    assert table.columns["y"].to_pylist() == [0, 1]


def test_symlinked_partition():
    write_part("parts/month=1/part.parquet", x=[1])
    write_part("archive/part.parquet", x=[2])
    Path("parts/month=2").symlink_to("../archive")
    Path("parts/latest").symlink_to("month=1")
    assert read_columns() == {"x": [1, 2], "month": ["1", "2"]}


@pytest.mark.parametrize(
    ("target", "expected"), [("month=1", "twice"), (".", "twice"), ("absent", "broken symlink")]
)
def test_invalid_symlinks(target, expected):
    write_part("parts/month=1/part.parquet", x=[1])
    Path("parts/month=2").symlink_to(target)
    with pytest.raises(DataError, match=expected):
        read_columns()


def test_partition_values_as_text():
    for value in ("01", "1", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"):
        write_part(f"parts/branch={value}/part.parquet", x=[1])
    assert read_columns()["branch"] == ["01", "1", None, "a/b"]


def test_zero_padded_partition_segments():
    for value in ("01", "1"):
        write_part(f"parts/branch={value}/part.parquet", **make_scores_frame(100)[["y", "good"]])
    segments = compute_model_results("parts", scores="good", segments="branch").segments
    assert sorted(segment.name for segment in segments) == ["01", "1"]


def test_stored_partition_column():
    dates = [datetime.date(2026, 1, 15), datetime.date(2026, 2, 15)]
    frame = pl.DataFrame({"id": [1, 2], "flag": [True, False], "day": dates, "name": ["a b", None]})
    frame.write_parquet("parts", partition_by=frame.columns)
    expected = frame.to_dict(as_series=False) | {"day": ["2026-01-15", "2026-02-15"]}
    assert read_columns() == expected


def test_partition_value_mismatch():
    write_part("parts/month=2026-01/part.parquet", month=[datetime.date(2026, 1, 15)])
    assert read_columns() == {"month": ["2026-01-15"]}
    write_part("parts/month=2026-02/part.parquet", month=[datetime.date(2026, 3, 15)])
    with pytest.raises(DataError, match=r'month=2026-02/part.parquet, column "month"'):
        read_columns()


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "desktop.ini", "~$report.xlsx"])
def test_system_files_ignored(name):
    write_part("parts/part.parquet", x=[1])
    Path("parts", name).write_bytes(b"\x00\x01")
    assert read_columns() == {"x": [1]}


def test_non_parquet_part_error():
    write_part("parts/part.parquet", x=[1])
    Path("parts/more.csv").write_text("x\n2\n")
    assert "more.csv is not a Parquet part" in capture_error("parts", scores="x")


@pytest.mark.parametrize("path", ["parts", "parts/part.parquet"])
def test_int96_year_9999(path):
    days = [datetime.datetime(2026, 1, 15), datetime.datetime(9999, 12, 31)]
    table = pa.table({"y": [0, 1], "s": [0.1, 0.9], "day": days})
    Path("parts").mkdir()
    pq.write_table(table, "parts/part.parquet", use_deprecated_int96_timestamps=True)
    assert 'row 2, column "day": "9999-12-31' in capture_error(path, scores="s", period="day")


@pytest.mark.parametrize("partition_columns", [None, ["year"]])
def test_original_keeps_pandas_dtypes(partition_columns):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["low", "high", "low"], ["low", "mid", "high"], ordered=True),
            "count": pd.array([1, None, 3], "Int64"),
            "year": pd.array([2025, 2026, 2026], "Int64"),
        }
    )
    frame.to_parquet("parts", partition_cols=partition_columns)
    selection = ColumnSelection(
        ReadConfig(), text_columns=("count", "GRADE", "year"), keeps_original=True
    )
    table = read_table(Path("parts"), selection)
    original = table.sources[0].original
    restored = original.data.to_pandas()
    for name in ("count", "GRADE"):
        pd.testing.assert_series_equal(
            restored.iloc[:, original.column_indices[name]], frame[name.lower()]
        )
    assert table.columns["count"].to_pylist() == [1, None, 3]
