"""Characteristics are spilled to temporary files, and only those in use occupy memory."""

import errno
import gc
import os
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from reporter import compare, spill
from reporter.arrays import Categories
from reporter.config import DatasetConfig
from reporter.dataset.loading import FeatureRequirements, load_dataset
from reporter.dataset.spilled_predictions import SpilledPredictions
from reporter.exceptions import DataError, OutputError
from reporter.io import text_file
from reporter.io.column_store import ColumnStore, SpilledChunks
from reporter.predictions import Costs, ModelOutput, Predictions, Targets
from reporter.spill import SpilledColumn, SpillFile

OPTIONS = {"target": "y", "scores": "score"}


@pytest.fixture(autouse=True)
def spill_directory(monkeypatch, tmp_path):
    """Make small data take several chunks, exceed the spool, and load one column at a time."""
    monkeypatch.setattr(text_file, "CHUNK_SIZE", 2**14)
    monkeypatch.setattr(spill, "MAX_SPOOLED_BYTES", 2**9)
    monkeypatch.setattr(spill, "LOAD_BUDGET_BYTES", 0)
    (directory := tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    return directory


@pytest.fixture
def temporary_files(monkeypatch):
    files, create_file = [], tempfile.TemporaryFile

    def record_file(**options):
        # The default buffer of Python 3.14 is larger than the columns of these tests.
        files.append(create_file(**options | {"buffering": 2**10}))
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", record_file)
    return files


def make_frame(row_count, numeric_names=("income",)):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=row_count).round(3) for name in numeric_names}
    columns |= {"y": rng.integers(2, size=row_count), "score": rng.random(row_count).round(4)}
    columns |= {name: rng.choice(["a", "b", "c"], row_count) for name in ("region", "product")}
    return pd.DataFrame(columns)


def write_frame(frame, name):
    if name.endswith(".csv"):
        frame.to_csv(name, index=False)
    else:
        frame.to_parquet(name, row_group_size=len(frame) // 3)
    return Path(name)


@pytest.mark.parametrize("names", [["a.csv"], ["a.parquet"], ["a.csv", "b.parquet"]])
def test_filters_and_exclusions_apply_to_spilled_columns(names):
    frame = make_frame(2000)
    frame.loc[::7, "score"], frame.loc[::11, "income"], frame.loc[::13, "income"] = None, None, -999
    parts = np.array_split(frame.index, len(names))
    paths = [write_frame(frame.loc[rows], name) for rows, name in zip(parts, names, strict=True)]
    options = {"characteristics": ["income", "region"], "where": "product!=c", "na_values": "-999"}
    income, region = compare(paths, **OPTIONS, **options).results.characteristics

    kept = frame[(frame["product"] != "c") & frame.score.notna()].replace(-999, np.nan)
    assert income.profile.mean == pytest.approx(kept.income.mean())
    assert income.profile.missing_rate == pytest.approx(kept.income.isna().mean())
    assert income.bins[-1].events == kept.y[kept.income.isna()].sum()
    assert {item.label: item.events for item in region.bins} == dict(kept.groupby("region").y.sum())


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
@pytest.mark.usefixtures("temporary_files")
def test_reader_holds_no_characteristic_in_memory(name, monkeypatch):
    row_count, names = 10_000, [f"x{index}" for index in range(32)]
    path = write_frame(make_frame(row_count, names), name)
    config = DatasetConfig(**OPTIONS, characteristics=names)
    monkeypatch.setattr(text_file, "CHUNK_SIZE", 2**17)
    arrow_byte_counts, append_bytes = [], SpillFile.append_bytes

    def record_arrow_bytes(self, data):
        arrow_byte_counts.append(pa.total_allocated_bytes())
        append_bytes(self, data)

    load_dataset(path, config, FeatureRequirements())  # Completes the lazy imports.
    monkeypatch.setattr(SpillFile, "append_bytes", record_arrow_bytes)
    initial_arrow_bytes = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        load_dataset(path, config, FeatureRequirements())
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    max_bytes = 8 * row_count * len(names) / 2
    assert peak_bytes < max_bytes
    # Arrow allocates the columns of Parquet, but only the pending chunks of a CSV file.
    if path.suffix == ".parquet":
        assert max(arrow_byte_counts) - initial_arrow_bytes < max_bytes


def test_temporary_files_are_closed_and_not_left_behind(temporary_files, spill_directory):
    path = write_frame(make_frame(500), "data.csv")
    report = compare(path, **OPTIONS, characteristics="income")
    gc.collect()
    assert report.results.characteristics
    assert temporary_files
    assert all(file.closed for file in temporary_files)
    assert not list(spill_directory.iterdir())


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_full_disk_names_tmpdir(name, monkeypatch):
    def raise_no_space(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = write_frame(make_frame(500), name)
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_no_space)
    with pytest.raises(OutputError, match=r"temporary file: No space left on device\. .* TMPDIR"):
        compare(path, **OPTIONS, characteristics="income")


def test_error_quotes_the_cell_of_a_spilled_column():
    frame = make_frame(2000).astype({"income": object})
    frame.loc[1500, "income"] = "12x"
    with pytest.raises(DataError, match='line 1502, column "income": "12x" is not a number'):
        compare(write_frame(frame, "data.csv"), **OPTIONS, characteristics="income")


def test_row_indexers_apply_in_order():
    codes = np.arange(1000, dtype=np.int16) % 300
    column = SpilledColumn.from_column(Categories(codes, tuple(map(str, range(300)))))
    loaded = column[codes % 2 == 1][10:][np.array([2, 0])].load_values()
    assert list(loaded.to_object_array()) == ["25", "21"]


@pytest.mark.parametrize("values", [[1.5, None, 3.0], ["a", None, "ccc"]])
def test_replaced_column_stays_spilled(values, temporary_files):
    column = pa.chunked_array([values * 100, values])
    store = ColumnStore({"x": SpilledChunks.from_column(column)})
    copy = store.copy()
    copy["x"] = column[1:]
    assert len(temporary_files) == 2
    assert store["x"].to_pylist() == values * 101
    assert copy["x"].to_pylist() == (values * 101)[1:]


@pytest.mark.usefixtures("temporary_files")
def test_excluded_rows_leave_one_copy_of_the_scores_in_memory():
    row_count, names = 10_000, [f"score{index}" for index in range(8)]
    frame = make_frame(row_count, names)
    frame.loc[::1000, "score0"] = None
    path, config = write_frame(frame, "data.csv"), DatasetConfig(target="y", scores=names)
    load_dataset(path, config, FeatureRequirements())  # Completes the lazy imports.
    tracemalloc.start()
    try:
        dataset = load_dataset(path, config, FeatureRequirements())
        gc.collect()
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert dataset.unfiltered_rows is not None
    assert retained_bytes < 1.5 * 8 * row_count * len(names)


def test_spilled_predictions_load_the_rows_of_one_model():
    rows = np.arange(300)
    vectors = np.asfortranarray(np.column_stack([rows, -rows, rows / 2]))
    predictions = Predictions(
        classes=("a", "b", "c"),
        targets=Targets(rows % 3, clusters=rows // 2),
        models=(ModelOutput("first", "label", rows % 2.0), ModelOutput("second", "rank", vectors)),
        roles=np.zeros(300, np.int8),
        costs=Costs(1.0, rows + 0.5),
        segments={"region": Categories(rows % 2, ("north", "south"))},
        segment_numbers={"income": SpilledColumn.from_column(rows * 10.0)},
    )
    spilled, mask = SpilledPredictions.from_predictions(predictions), np.isin(rows, [4, 299])
    assert spilled.load_rows(mask).costs.false_negative.tolist() == [4.5, 299.5]
    loaded = spilled.split_by_model()[1].load_rows(mask)
    assert [model.scores.tolist() for model in loaded.models] == [[[4, -4, 2], [299, -299, 149.5]]]
    assert loaded.costs is None
    assert loaded.targets.clusters.tolist() == [2, 149]
    assert list(loaded.segments["region"].to_object_array()) == ["north", "south"]
    assert loaded.segment_numbers["income"].load_values().tolist() == [40, 2990]


def test_floats_are_spilled_only_within_the_context(temporary_files):
    values = [1.5, None, 3.0] * 100
    store = ColumnStore({"x": pa.chunked_array([values]), "id": pa.chunked_array([["a"] * 300])})
    with store.spill_floats(["x", "id", "absent"]):
        assert [file.closed for file in temporary_files] == [False]
    assert temporary_files[0].closed
    assert store["x"].to_pylist() == values
