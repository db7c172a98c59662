"""File signatures, including unsupported formats so that an error can name the format."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from reporter.exceptions import DataError
from reporter.options import format_option

HEAD_BYTES = 1024

GZIP_SIGNATURE = b"\x1f\x8b"
OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
PARQUET_SIGNATURE = b"PAR1"
SQLITE_SIGNATURE = b"SQLite format 3\0"
ZIP_SIGNATURE = b"PK\x03\x04"

SAS_PATTERN = rb"\x00{12}\xc2\xea\x81\x60"
XPORT_PATTERN = rb"HEADER RECORD\*{7}LIB"
STATA_PATTERN = rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00"
SPSS_PATTERN = rb"\$FL[23]@\(#\)"

_EXPORT_REMEDY = "Export the table as CSV or Parquet."
_EXTRACT_REMEDY = "Extract it, and pass the data file; gzip and zip are read directly."
_DECOMPRESS_REMEDY = "Extract it, and pass the extracted file."
_USE_SOURCE_REMEDY = "Provide the table as a CSV, Parquet or Excel file."
_PANDAS_REMEDY = 'Convert it, as in pandas.{}(path).to_parquet("data.parquet").'

# Each entry is a pattern for the start of the file, a description and a remedy.
_BINARY_FORMATS = (
    # The readers of the first four formats require an uncompressed file.
    (SAS_PATTERN, "a compressed SAS data set", _DECOMPRESS_REMEDY),
    (XPORT_PATTERN, "a compressed SAS transport file", _DECOMPRESS_REMEDY),
    (STATA_PATTERN, "a compressed Stata file", _DECOMPRESS_REMEDY),
    (SPSS_PATTERN, "a compressed SPSS file", _DECOMPRESS_REMEDY),
    (rb"\x00{12}\xc2\xea\x81\x63", "a SAS catalog", "Pass the data set, a .sas7bdat file."),
    (
        rb"\*\*COMPRESSED\*\* ",
        "a SAS CPORT file",
        "Restore it with PROC CIMPORT, and pass the .sas7bdat file.",
    ),
    (rb".{40}ASCII SPSS PORT FILE", "an SPSS portable file", "Save it as a .sav file."),
    (rb"ARROW1\x00|FEA1\x00", "a Feather (Arrow IPC) file", _PANDAS_REMEDY.format("read_feather")),
    (rb"\xff\xff\xff\xff..\x00\x00", "an Arrow IPC stream", _EXPORT_REMEDY),
    (rb"ORC(?=.{0,40}[\x00-\x08])", "an ORC file", _PANDAS_REMEDY.format("read_orc")),
    (rb"Obj\x01", "an Avro file", _EXPORT_REMEDY),
    (
        rb"PAR1.{0,40}[\x00-\x08\x15]",
        "a compressed Parquet file",
        "Extract it, and pass the Parquet file.",
    ),
    (rb"PARE[\x00-\x08\x15]|PARE..\x00\x00", "an encrypted Parquet file", "Export it decrypted."),
    (rb".{8}DUCK.\x00", "a DuckDB database", _EXPORT_REMEDY),
    (rb"\x00\x01\x00\x00Standard (Jet|ACE) DB", "an Access database", _EXPORT_REMEDY),
    (
        rb"\x80[\x02-\x05]",
        "a Python pickle",
        _EXPORT_REMEDY + " If it is a model, pass it with {model_option}.",
    ),
    (
        rb"[XB]\n\x00\x00\x00[\x02\x03]|RD[ABX][23]\n[ABX]\n",
        "an R data file (RDS or RData)",
        "Export the data frame from R with write.csv() or arrow::write_parquet().",
    ),
    (rb"\x89HDF\r\n", "an HDF5 file", _EXPORT_REMEDY),
    (rb"\x93NUMPY", "a NumPy array file", _EXPORT_REMEDY),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", _EXPORT_REMEDY),
    (rb"%PDF-\d", "a PDF document", _USE_SOURCE_REMEDY),
    (rb"\{\\rtf", "an RTF document", _USE_SOURCE_REMEDY),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "an image", _USE_SOURCE_REMEDY),
    (rb"7z\xbc\xaf\x27\x1c", "a 7z archive", _EXTRACT_REMEDY),
    (rb"Rar!\x1a\x07", "a RAR archive", _EXTRACT_REMEDY),
    (rb".{257}ustar(\x00|  \x00)", "a tar archive", _EXTRACT_REMEDY),
    (rb"BZh[1-9]1AY&SY", "a bzip2 archive", _EXTRACT_REMEDY),
    (rb"\xfd7zXZ\x00", "an xz archive", _EXTRACT_REMEDY),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard (zstd) archive", _EXTRACT_REMEDY),
    (rb"\x04\x22\x4d\x18", "an LZ4 archive", _EXTRACT_REMEDY),
    (rb"\xff\x06\x00\x00sNaPpY", "a Snappy archive", _EXTRACT_REMEDY),
    (rb"PK\x03\x04|\x1f\x8b|\xd0\xcf\x11\xe0", "a nested archive or workbook", _EXTRACT_REMEDY),
)
# These must not match a header such as `[id],[score]` or `<30,30-60`.
_TEXT_FORMATS = (
    (
        r'(\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[|\[\s*\n',
        "a JSON file",
        _PANDAS_REMEDY.format("read_json"),
    ),
    (
        r"(<\?xml[^>]*>\s*)?<(!doctype html|html|head|meta|table)[\s>]",
        "an HTML document",
        "Open it in a spreadsheet program, and save it as .xlsx or CSV.",
    ),
    (
        r"<\?xml\s|<[a-z][\w:.-]*(\s[^<>]*)?>\s*<[\w!]+[^<>]*>[^<]*<",
        "an XML document",
        _EXPORT_REMEDY,
    ),
)
_ZIP_MEMBER_FORMATS = {
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
    "Index/Document.iwa": "an Apple Numbers or Pages document",
}
_COMPOUND_STREAM_FORMATS = {
    "WordDocument": "a Word document",
    "PowerPoint Document": "a PowerPoint presentation",
    "__properties_version1.0": "an Outlook message",
}


def read_file_head(path: Path) -> bytes:
    """Return the first `HEAD_BYTES` bytes of the file at `path`, without decompression."""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def is_zip_file(path: Path) -> bool:
    """Return whether the file at `path` starts with the zip signature."""
    # `zipfile.is_zipfile` also accepts an .xls file that embeds a zip archive.
    return read_file_head(path).startswith(ZIP_SIGNATURE)


def reject_unsupported_content(
    file_name: str, head: bytes, encoding: str, is_archive: bool
) -> None:
    """Raise `DataError` if `head`, the first bytes after decompression, is not a text table."""
    verb = "contains" if is_archive else "is"
    if head.startswith(SQLITE_SIGNATURE):
        raise DataError(
            f"{file_name} {verb} a SQLite database, which can be read only uncompressed, and only "
            "as the data or the outcomes of a report.",
            f"For a report, select its rows with {format_option('query')} or "
            f"{format_option('table')}. Otherwise, export the table as CSV or Parquet.",
        )
    for signature, description, remedy in _BINARY_FORMATS:
        if re.match(signature, head, re.DOTALL):
            raise _make_format_error(f"{file_name} {verb} {description}", remedy)
    text = head.decode(encoding, "ignore").lstrip("\ufeff \t\r\n")
    for pattern, description, remedy in _TEXT_FORMATS:
        if re.match(pattern, text, re.IGNORECASE):
            raise _make_format_error(f"{file_name} {verb} {description}", remedy)


def reject_unsupported_package(path: Path) -> None:
    """Raise `DataError` if `path` is a zip-based office document other than a workbook."""
    if not is_zip_file(path):
        return
    # The reader reports a corrupt archive.
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        members = set(archive.namelist())
        for member, description in _ZIP_MEMBER_FORMATS.items():
            if member in members:
                raise _make_format_error(f"{path.name} is {description}", _USE_SOURCE_REMEDY)
        if "mimetype" in members:
            with archive.open("mimetype") as file:
                media_type = file.read(HEAD_BYTES)
            if re.search(rb"opendocument\.(text|presentation)", media_type):
                raise _make_format_error(f"{path.name} is an OpenDocument file", _USE_SOURCE_REMEDY)


def reject_unsupported_compound_file(path: Path) -> None:
    """Raise `DataError` if `path`, which did not open as .xls, is another OLE document."""
    content = path.read_bytes()
    for stream, description in _COMPOUND_STREAM_FORMATS.items():
        if stream.encode("utf-16-le") in content:
            raise _make_format_error(f"{path.name} is {description}", _USE_SOURCE_REMEDY)


def _make_format_error(statement: str, remedy: str) -> DataError:
    remedy = remedy.format(model_option=format_option("models"))
    return DataError(f"{statement}, which is not supported.", remedy)


def is_sqlite_file(path: Path) -> bool:
    """Return whether `path` is a readable file with the SQLite signature."""
    try:
        return path.is_file() and read_file_head(path).startswith(SQLITE_SIGNATURE)
    except OSError:
        return False
