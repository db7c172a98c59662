"""Invalid input raises one error that names the cause and the remedy."""

import gzip
import hashlib
import random
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reporter import ReporterError
from reporter.config import ReadConfig
from reporter.dataset.labels import parse_label_column
from reporter.exceptions import ConfigError, DataError
from reporter.io import limits
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from reporter.io.values import parse_number_column
from reporter.options import use_flag_names
from tests.support import capture_error, compute_results

DATA_ROWS = "".join(f"{n},{n % 2},0.{n + 10}\n" for n in range(40))
VALID_CSV = "id,y,s\n" + DATA_ROWS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "is empty"),
        ("id,y,s\n", "a header but no rows"),
        (VALID_CSV + "9,1,high\n" + DATA_ROWS, 'line 42, column "s": "high" is not a number'),
        (VALID_CSV + "\n\n9,1,inf\n" + DATA_ROWS, 'line 44, column "s": "inf" is infinite'),
        (VALID_CSV + '"a\nb",1,0.5\n9,1,x\n' + DATA_ROWS, 'line 44, column "s": "x"'),
        (VALID_CSV + "9,1,0,5\n" + DATA_ROWS, "line 42, has 4 fields, but the header has 3"),
        (VALID_CSV + "9,1", "line 42, has 2 fields"),
        (VALID_CSV + '9,1,"0,5"\n' + DATA_ROWS, "another decimal mark"),
        ('y,s,note\n1,0.5,"open\n' + "0,0.2,x\n" * 9, "line 2, opens a quote"),
        (
            "y,s,note\n" + "1,0.6,x\n" * 500 + '1,0.5,"open\n' + "0,0.2,x\n" * 9,
            "line 502, opens a quote",
        ),
        (VALID_CSV + "Subtotal,20,12.2\n" + DATA_ROWS, 'line 42, column "y": "20" makes 3 classes'),
        (VALID_CSV.replace("id,", "s,"), 'more than one column named "s"'),
        (VALID_CSV.replace(",y,", ",yy,"), 'no column "y". Did you mean "yy"?'),
        (VALID_CSV.replace(",0,", ",1,"), 'holds only "1"'),
        (
            VALID_CSV.replace(",0,", ",bad,").replace(",1,", ",good,"),
            '"bad" (20 rows) and "good" (20 rows). Set --positive',
        ),
        (VALID_CSV.replace("id,y", "y,id"), "not a set of classes"),
        (VALID_CSV.replace("y,s", "s,y"), "not a set of classes"),
        (gzip.compress(VALID_CSV.encode())[:-30], "truncated or corrupt"),
        (b"PK\x03\x04 and no more", "truncated or corrupt"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b"\xd0\xcf\x11\xe0 and no more", "cannot be opened as a workbook"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_invalid_file(command, content, expected):
    Path("bad.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    result = command("run bad.csv --target y --score s --out out", status=1)
    assert expected in result.stderr
    assert (result.stdout, result.stderr.count("\n"), Path("out").exists()) == ("", 1, False)


def test_invalid_path(scores_csv):
    assert 'Did you mean "book.csv"?' in capture_error("bok.csv", scores="s")
    assert "is a directory" in capture_error(".", scores="s")


def test_ambiguous_sheet(scores_frame):
    with pd.ExcelWriter("two.xlsx") as writer:
        scores_frame.to_excel(writer, sheet_name="May")
        scores_frame[:100].to_excel(writer, sheet_name="June")
    with use_flag_names():
        assert "--sheet" in capture_error("two.xlsx", scores="good")
    assert compute_results("two.xlsx", scores="good", sheet="june").data.rows_read == 100


def test_file_hash_covers_last_row():
    for last_row in ("9,0,0.5\n", "9,1,0.5\n"):
        content = (VALID_CSV + DATA_ROWS * 5000 + last_row).encode()
        Path("large.csv").write_bytes(content)
        assert (
            compute_results("large.csv", scores="s").data.sha256
            == hashlib.sha256(content).hexdigest()
        )


def test_frame_hash_depends_only_on_values(scores_frame):
    digests = [
        compute_results(frame, scores="good", segments="region").data.sha256
        for frame in (
            scores_frame[100:],
            scores_frame[100:].copy(),
            pd.concat([scores_frame[100:300], scores_frame[300:]]),
            scores_frame[99:-1],
        )
    ]
    assert digests[0] == digests[1] == digests[2] != digests[3]


def test_size_limits(scores_frame):
    many_classes = pd.DataFrame({"y": [f"c{n % 101}" for n in range(1010)]})
    assert "the limit is 100" in capture_error(many_classes, predicted="y")
    assert "the limit is 1,000" in capture_error(
        pd.concat([scores_frame] * 2).assign(g=range(1200)), scores="good", segments="g"
    )
    many_models = scores_frame.assign(**{f"m{n}": scores_frame.good for n in range(51)})
    assert "the limit is 50" in capture_error(many_models, scores=[f"m{n}" for n in range(51)])
    Path("wide.csv").write_text("y,s" + ",c" * limits.MAX_COLUMNS + "\n0,1\n")
    assert "the limit is 20,000" in capture_error("wide.csv", scores="s")
    Path("long.csv").write_text(VALID_CSV + "x" * 200_000 + ",1,0.5\n")
    assert "131,072 characters" in capture_error("long.csv", scores="s")
    Path("endless.csv").write_text("x" * 3_000_000)
    assert "1,000,000 characters" in capture_error("endless.csv", scores="s")


def test_decompression_limit(monkeypatch):
    monkeypatch.setattr(limits, "MIN_DECOMPRESSION_LIMIT_BYTES", 2**20)
    content = (VALID_CSV + "1,1,0.5\n" * 10**6).encode()
    Path("bomb.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    assert "decompresses to more than" in capture_error("bomb.gz", scores="s")
    assert "decompresses to more than" in capture_error("bomb.zip", scores="s")


def test_workbook_cell_limit():
    workbook = openpyxl.Workbook()
    workbook.active.append(["y", "s"])
    workbook.active["XFD1000000"] = 1
    workbook.save("sparse.xlsx")
    assert "cells outside the table" in capture_error("sparse.xlsx", scores="s")


LABELS = st.text("abÉ語 ,;|\t\"'\n", min_size=1, max_size=6).map(lambda text: f"k{text}z")


@given(
    st.lists(st.tuples(LABELS, st.floats(-1e9, 1e9)), min_size=1, max_size=25),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(".,"),
    st.sampled_from([0, 1]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    st.sampled_from(["", "A title\n\n"]),
)
def test_csv_dialect_round_trip(rows, delimiter, line_end, decimal, quoting, encoding, title):
    frame = pd.DataFrame([*rows, ("plain", 0.5)], columns=["name", "value"])
    formatted = frame.assign(value=[repr(value).replace(".", decimal) for value in frame.value])
    text = title + formatted.to_csv(
        sep=delimiter, lineterminator=line_end, quoting=quoting, index=False
    )
    Path("random.txt").write_bytes(text.encode(encoding))
    table = read_table(
        Path("random.txt"),
        ColumnSelection(ReadConfig(encoding=encoding), None, ("name",), ("value",)),
    )
    assert table.columns["name"].to_pylist() == list(frame.name)
    assert list(parse_number_column(table, "value", None)) == list(frame.value)
    assert len(parse_label_column(table, "name", 100, "")[0]) == len(frame)


CORRUPT_FRAGMENTS = [
    *(char.encode() for char in ',;"\n\r\t %.-e0'),
    b"\x00",
    b"\xff",
    b"sep=",
    b"Total",
    b"Mar",
    b"1e999",
    b"Q1",
]


@settings(max_examples=300)
@given(st.integers(0, 10**9))
def test_corrupt_file_fuzz(seed):
    rng = random.Random(seed)
    content = bytearray(
        b"id,y,s,month\n"
        + DATA_ROWS.replace("\n", ",2026-03-04\n").encode()[: 19 * rng.choice([2, 6, 30])]
    )
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(content))
        content[start : start + rng.choice([0, 0, 1, 8])] = rng.choice(CORRUPT_FRAGMENTS)
    Path("damaged.csv").write_bytes(content)
    try:
        data = compute_results("damaged.csv", scores="s", period="month").data
    except ReporterError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert data.rows_read == data.rows_evaluated + sum(entry.rows for entry in data.set_aside)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("y;s\n1;990\n0;1.241\n1;1.020\n", {}, "--decimal"),
        (
            VALID_CSV + "Subtotal,,12.2\n" + DATA_ROWS,
            {},
            'line 42, column "s": "12.2" is not between 0 and 1',
        ),
        (
            "y,s\n" + "a,b\nb,b\n" * 9 + "y,s\n" + "a,a\n" * 9,
            {"scores": [], "predicted": "s"},
            "repeats the header",
        ),
        ("y,s,m\n1,.2,26-07-31\n0,.1,26-08-31\n", {"period": "m"}, "--date-order"),
        ("y,s,m\n1,.2,2026.09\n0,.1,2026.1\n", {"period": "m"}, '"2026.1" is not a period'),
        ("y,s\n1,\n0,\n", {}, 'have no value in "s"'),
        ("0.3,1,2\n0.4,2,1\n", {"target": 2, "scores": 1}, "--no-header"),
    ],
)
def test_ambiguous_input_rejected(text, options, expected):
    Path("ambiguous.csv").write_text(text)
    with use_flag_names():
        assert expected in capture_error("ambiguous.csv", **{"scores": "s"} | options)


@pytest.mark.parametrize(
    ("columns", "options", "error_type", "expected"),
    [
        ({"y": 1}, {}, DataError, 'holds only "1"'),
        ({"y": ["a", "b"] * 300}, {}, ConfigError, "Set `positive`"),
        ({}, {"positive": "2"}, ConfigError, 'has no class "2"'),
        ({"month": ["2026-01", "2026Q1"] * 300}, {"period": "month"}, DataError, "mixes months"),
        ({}, {"period": "month", "outcomes_through": "soon"}, ConfigError, 'got "soon"'),
    ],
)
def test_error_type(scores_frame, columns, options, error_type, expected):
    with pytest.raises(error_type, match=expected):
        compute_results(scores_frame.assign(**columns), scores="good", **options)
