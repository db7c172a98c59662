"""Detection of unsupported file formats, without false positives on text tables."""

import bz2
import gzip
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from reporter.config import ReadConfig
from reporter.exceptions import DataError
from reporter.io.delimited import read_delimited
from reporter.io.table import ColumnSelection
from tests.support import capture_error, compute_results, make_scores_frame

FRAME = make_scores_frame(40)[["y", "good"]]
CSV = FRAME.to_csv(index=False).encode()


def write_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        FRAME.to_sql("scores", connection)


def write_tar(path):
    Path("data.csv").write_bytes(CSV)
    with tarfile.open(path, "w:gz") as archive:
        archive.add("data.csv")


def write_docx(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("word/document.xml", "<document/>")


def write_numbers_document(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("Index/Document.iwa", "")


def write_arrow_stream(path):
    table = pa.table(FRAME)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write(table)


@pytest.mark.parametrize(
    ("expected", "source"),
    [
        ("compressed SAS data set", gzip.compress(bytes(12) + bytes.fromhex("c2ea8160b31411cf"))),
        ("SAS catalog", bytes(12) + bytes.fromhex("c2ea8163b31411cf")),
        ("CPORT", b"**COMPRESSED** **COMPRESSED** "),
        ("compressed Stata", lambda path: FRAME.to_stata(path, compression="zip")),
        ("SPSS portable", bytes(40) + b"ASCII SPSS PORT FILE"),
        ("Feather", FRAME.to_feather),
        ("Arrow IPC stream", write_arrow_stream),
        ("ORC", FRAME.to_orc),
        ("Avro", b"Obj\x01\x04\x14avro.codec"),
        ("JSON", FRAME.to_json),
        ("JSON", lambda path: FRAME.to_json(path, orient="records", indent=2)),
        ("JSON", gzip.compress(FRAME.to_json(orient="records", lines=True).encode())),
        ("XML", lambda path: FRAME.to_xml(path, parser="etree")),
        ("XML", b"<rows>\n<row><y>1</y></row></rows>"),
        ("HTML", FRAME.to_html),
        ("pickle", pickle.dumps(FRAME)),
        ("RDS", gzip.compress(b"X\n\x00\x00\x00\x03\x00\x04\x03\x01")),
        ("PDF", b"%PDF-1.7\n"),
        ("Word", write_docx),
        ("Apple Numbers", write_numbers_document),
        ("Word", b"\xd0\xcf\x11\xe0" + "WordDocument".encode("utf-16-le")),
        ("7z", b"7z\xbc\xaf\x27\x1c\x00\x04"),
        ("bzip2", bz2.compress(CSV)),
        ("xz", lzma.compress(CSV)),
        ("zstd", pa.compress(CSV, "zstd", asbytes=True)),
        ("tar", write_tar),
        ("compressed Parquet", gzip.compress(FRAME.to_parquet())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_format_error(expected, source):
    path = Path("export")
    if isinstance(source, bytes):
        path.write_bytes(source)
    else:
        source(path)
    message = capture_error(path, scores="good")
    assert expected in message
    assert "which is not supported" in message
    assert "encoding" not in message


def test_sqlite_as_data_file_error():
    write_sqlite("export")
    with pytest.raises(DataError, match=r"SQLite database.*the data or the outcomes"):
        read_delimited(Path("export"), ColumnSelection(ReadConfig()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("name", ["ORCID", "ORC", "[id]", "<30", "<id>", "{id}", "BZh", "PARENT"])
def test_signature_like_header(name, encoding):
    FRAME.rename_axis(name).to_csv("data.csv", encoding=encoding)
    results = compute_results("data.csv", scores="good", encoding=encoding)
    assert results.data.rows_read == len(FRAME)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("prefix", ["c", "a_long_column_name_"])
def test_line_exceeds_field_limit(delimiter, prefix):
    names = ["y", "s", *(f"{prefix}{index}" for index in range(7450))]
    rows = [[str(n % 2), f"0.{n + 1}", *["0.12345678901234567"] * 7450] for n in range(4)]
    Path("wide.csv").write_text("".join(delimiter.join(row) + "\n" for row in [names, *rows]))
    assert compute_results("wide.csv", scores="s").data.rows_read == 4


def test_oversized_field_with_spaces():
    Path("data.csv").write_text("y,s,note\n0,0.1,a\n1,0.9," + "word " * 30_000)
    assert "131,072 characters" in capture_error("data.csv", scores="s")
