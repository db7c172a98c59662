"""SAS, Stata and SPSS files: values, labels, dates, encodings and truncation."""

import datetime
import struct
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from reporter.config import ReadConfig
from reporter.exceptions import ConfigError, DataError
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from tests.support import compute_model_results, compute_results, extract_numbers

SAS_MAGIC = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
SAS_PAGE_BYTES = 4096


def write_sas7bdat(frame, path):
    """Write a 32-bit Windows-1252 data set with 8-byte columns, since pyreadstat has no writer."""
    count, row_bytes = frame.shape[1], 8 * frame.shape[1]
    rows_per_page = (SAS_PAGE_BYTES - 24) // row_bytes

    def pack_list(signature, body):
        return struct.pack("<iH6x", signature, len(body) + 8) + body + bytes(8)

    names = (struct.pack("<3H2x", 0, 8 + 8 * i, len(name)) for i, name in enumerate(frame))
    attributes = (
        struct.pack("<2I2xBx", 8 * i, 8, 1 if dtype.kind in "if" else 2)
        for i, dtype in enumerate(frame.dtypes)
    )
    subheaders = [
        b"\xf7" * 4 + struct.pack("<16x2I32xI416x", row_bytes, len(frame), rows_per_page),
        b"\xf6" * 4 + struct.pack("<I4x", count),
        pack_list(-3, b"".join(name.encode().ljust(8) for name in frame)),
        pack_list(-1, b"".join(names)),
        pack_list(-4, b"".join(attributes)),
        *[struct.pack("<i48x", -1026)] * count,
    ]
    offset, pointers = 24 + 12 * len(subheaders), b""
    for subheader in subheaders:
        pointers += struct.pack("<2I4x", offset, len(subheader))
        offset += len(subheader)
    pages = [struct.pack("<18x2H2x", *[len(subheaders)] * 2) + pointers + b"".join(subheaders)]
    for start in range(0, len(frame), rows_per_page):
        rows = frame[start : start + rows_per_page]
        cells = (
            cell.encode("cp1252").ljust(8) if isinstance(cell, str) else struct.pack("<d", cell)
            for cell in rows.to_numpy(object).flat
        )
        pages.append(struct.pack("<16x2H4x", 0x100, len(rows)) + b"".join(cells))
    header = SAS_MAGIC + struct.pack(
        "<5xBxc30xB125x3I8x8s", 1, b"1", 62, 1024, SAS_PAGE_BYTES, len(pages), b"9.0401M0"
    )
    content = b"".join(page.ljust(SAS_PAGE_BYTES, b"\0") for page in pages)
    Path(path).write_bytes(header.ljust(1024, b"\0") + content)


WRITERS = {
    "sas7bdat": write_sas7bdat,
    "xpt5": partial(pyreadstat.write_xport, file_format_version=5),
    "xpt8": partial(pyreadstat.write_xport, file_format_version=8),
    "dta114": partial(pd.DataFrame.to_stata, version=114, write_index=False),
    "dta118": partial(pd.DataFrame.to_stata, version=118, write_index=False),
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
}


def read_columns(path="export", **read_options):
    selection = ColumnSelection(ReadConfig(**read_options), includes_other_columns=True)
    table = read_table(Path(path), selection)
    return {name: column.to_pylist() for name, column in table.columns.items()}


@pytest.mark.parametrize("file_format", WRITERS)
def test_same_numbers_as_csv(file_format, scores_frame, scores_csv):
    WRITERS[file_format](scores_frame.rename(columns=str.upper), "export")
    keys = {"scores": "good", "segments": "region", "period": "month", "id": "loan"}
    model = compute_model_results("export", **keys)
    assert extract_numbers(model) == extract_numbers(compute_model_results(scores_csv, **keys))


@pytest.mark.parametrize("file_format", WRITERS)
def test_values_are_exact(file_format):
    numbers = [0.0, 0.1, -1e-30, 1 / 3]
    ids = [123456789012345.0, 7.0, np.nan, 0.0]
    frame = pd.DataFrame({"number": numbers, "id": ids, "text": ["é  ", "b", "", "007"]})
    WRITERS[file_format](frame, "export")
    columns = read_columns()
    assert columns["number"] == numbers
    assert list(map(str, columns["id"])) == ["123456789012345", "7", "None", "0"]
    assert columns["text"] == ["é", "b", "", "007"]


@pytest.mark.parametrize("file_format", WRITERS)
def test_truncated_file_error(file_format, scores_frame):
    WRITERS[file_format](scores_frame, "export")
    content = Path("export").read_bytes()
    for size in (40, len(content) // 2 + 1, len(content) - 80, len(content) - 3):
        Path("export").write_bytes(content[:size])
        with pytest.raises(DataError, match="Copy or export it again"):
            read_columns()


def test_xport_8_truncated_between_rows():
    WRITERS["xpt8"](pd.DataFrame({"x": np.arange(40.0)}), "export")
    Path("export").write_bytes(Path("export").read_bytes()[:-80])
    with pytest.raises(DataError, match="truncated"):
        read_columns()


def test_xport_library_error():
    WRITERS["xpt5"](pd.DataFrame({"x": np.arange(40.0)}), "export")
    content = Path("export").read_bytes()
    Path("export").write_bytes(content + content[240:])
    with pytest.raises(DataError, match="several data sets"):
        read_columns()


def test_xport_encoding_and_special_missing_value():
    WRITERS["xpt5"](pd.DataFrame({"x": [1.0, 2.0], "city": ["Koln", "Bonn"]}), "export")
    ibm_one, missing_a = b"\x41\x10" + bytes(6), b"A" + bytes(7)
    content = Path("export").read_bytes().replace(b"Koln", b"K\xf6ln").replace(ibm_one, missing_a)
    Path("export").write_bytes(content)
    with pytest.raises(DataError, match="encoding of its text"):
        read_columns()
    for encoding in ("cp1252", "latin-1"):
        assert read_columns(encoding=encoding) == {"x": [None, 2], "city": ["Köln", "Bonn"]}


def test_user_defined_missing_values():
    frame = pd.DataFrame({"x": [0.5, -9.0, 98.0]})
    pyreadstat.write_sav(frame, "export", missing_ranges={"x": [-9, {"lo": 97, "hi": 99}]})
    assert read_columns() == {"x": [0.5, None, None]}
    frame = pd.DataFrame({"x": [0.5, "a"]})
    pyreadstat.write_dta(frame, "export", missing_user_values={"x": ["a"]})
    assert read_columns() == {"x": [0.5, None]}


def test_float32_keeps_decimal_digits():
    WRITERS["dta118"](pd.DataFrame({"x": np.float32([0.38, 0.1])}), "export")
    assert read_columns() == {"x": [0.38, 0.1]}


@pytest.mark.parametrize(
    ("writer", "display_format", "number", "expected"),
    [
        (pyreadstat.write_xport, "DATE9.", 24_196, "2026-03-31"),
        (pyreadstat.write_xport, "YYMMDD10.", -1, "1959-12-31"),
        (pyreadstat.write_xport, "MONYY7.", 24_196, "2026-03"),
        (pyreadstat.write_xport, "YYMMN6.", 24_196, "2026-03"),
        (pyreadstat.write_xport, "YYQ6.", 24_196, "2026Q1"),
        (pyreadstat.write_xport, "YEAR4.", 24_196, 2026),
        (pyreadstat.write_xport, "DATETIME20.", 24_197 * 86_400 - 1, "2026-03-31 23:59:59.000"),
        (pyreadstat.write_xport, "BEST12.", 24_196, 24_196),
        (pyreadstat.write_dta, "%tdDD/NN/CCYY", 24_196, "2026-03-31"),
        (pyreadstat.write_dta, "%tw", 66 * 52 + 1, "2026-01-08"),
        (pyreadstat.write_dta, "%tm", 66 * 12 + 2, "2026-03"),
        (pyreadstat.write_dta, "%tq", 66 * 4 + 3, "2026Q4"),
        (pyreadstat.write_dta, "%th", 66 * 2 + 1, "2026-07-01"),
        (pyreadstat.write_dta, "%ty", 2026, 2026),
        (pyreadstat.write_dta, "%tc", 24_196 * 86_400_000, "2026-03-31 00:00:00.000"),
        (pyreadstat.write_dta, "%tC", 24_197 * 86_400_000 + 26_000, "2026-03-31 23:59:59.000"),
        (pyreadstat.write_sav, "ADATE10", 161_971 * 86_400, "2026-03-31"),
        (pyreadstat.write_sav, "MOYR8", 161_971 * 86_400, "2026-03"),
        (pyreadstat.write_sav, "QYR8", 161_971 * 86_400, "2026Q1"),
    ],
)
def test_date_formats(writer, display_format, number, expected):
    frame = pd.DataFrame({"x": [number, np.nan]})
    writer(frame, "export", variable_format={"x": display_format})
    assert read_columns() == {"x": [expected, None]}


def test_timestamps_as_periods(scores_frame):
    times = [datetime.datetime(2026, month, 28, 23, 59) for month in (1, 2, 3)] * 200
    pyreadstat.write_xport(scores_frame.assign(month=times), "export")
    model = compute_model_results("export", scores="good", period="month")
    assert [period.name for period in model.periods] == ["2026-01", "2026-02", "2026-03"]


def test_date_out_of_range_error():
    pyreadstat.write_dta(pd.DataFrame({"x": [1, 1e30]}), "export", variable_format={"x": "%td"})
    with pytest.raises(DataError, match=r"1e\+30 in row 2 is out of range"):
        read_columns()


@pytest.mark.parametrize("writer", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_by_role(writer, scores_frame):
    frame = scores_frame.assign(region=np.resize([1, 2], 600), month=np.resize([1, 2, 3], 600))
    labels = {
        "y": {0: "Repaid", 1: "Defaulted"},
        "region": {1: "North", 2: "South"},
        "month": {1: "First wave", 2: "Second wave", 3: "Third wave"},
        "weight": {1: "One", 2: "Two", 3: "Three", 4: "Four"},
    }
    writer(frame, "export", variable_value_labels=labels)
    keys = {"scores": "good", "segments": "region", "period": "month", "count": "weight"}
    model = compute_model_results("export", **keys)
    expected_auc = roc_auc_score(frame.y, frame.good, sample_weight=frame.weight)
    assert model.auc.value == pytest.approx(expected_auc)
    assert [segment.name for segment in model.segments] == ["North", "South"]


def test_partial_and_shared_value_labels():
    frame = pd.DataFrame({"age": [20, 30, 40, 99], "job": [1, 2, 3, 4]})
    labels = {"age": {99: "99 or older"}, "job": {1: "Clerk", 2: "Other", 3: "Other"}}
    pyreadstat.write_sav(frame, "export", variable_value_labels=labels)
    expected_jobs = ["Clerk", "Other (2)", "Other (3)", "4"]
    assert read_columns() == {"age": [20, 30, 40, 99], "job": expected_jobs}


def test_user_model_receives_codes(scores_frame):
    frame = scores_frame[["y", "weight", "good"]]
    features = frame[["weight", "good"]]
    estimator = LogisticRegression().fit(features, frame.y)
    labels = {"weight": {1: "One", 2: "Two", 3: "Three", 4: "Four"}}
    pyreadstat.write_sav(frame, "export", variable_value_labels=labels)
    model = compute_model_results("export", models={"fitted": estimator})
    expected_auc = roc_auc_score(frame.y, estimator.predict_proba(features)[:, 1])
    assert model.auc.value == pytest.approx(expected_auc)


def test_missing_library_error(monkeypatch, scores_frame):
    scores_frame.to_stata("export")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(ConfigError, match=r"model-reporter\[readstat\]"):
        compute_results("export", scores="good")
