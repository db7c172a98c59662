"""Reading what python-calamine does not expose from .xlsx XML: extent, hidden rows and formats."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

WORKBOOK_MEMBER = "xl/workbook.xml"
_STYLES_MEMBER = "xl/styles.xml"
_CHUNK_BYTES = 2**24
_OVERLAP_BYTES = 2**18
_MIN_COLUMN_COUNT = 26
"""Single-letter columns are not scanned: that many never exceed the cell limit."""

_MULTI_LETTER_CELL_PATTERN = re.compile(rb'c r="([A-Z]{2,3})\d+"[^>]*(?<!/)>(?!\s*</)')
_CELL_ROW_PATTERN = re.compile(rb'c r="[A-Z]+(\d+)"')
_HIDDEN_ROW_PATTERN = re.compile(rb'row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"')
_BUILTIN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}
_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_DURATION_FORMAT_PATTERN = re.compile(rb'formatCode="[^"]*\[(?i:h+|m+|s+)\][^"]*"')


@dataclass(frozen=True)
class SheetLayout:
    """The extent and the hidden rows of a sheet."""

    cell_count: int
    """An upper bound on the cells from A1 to the last row and column that have a value."""
    hidden_row_numbers: set[int]
    """Row numbers, from 1. A filter hides rows in the same way as the Hide command."""


def scan_sheet_layout(path: Path, sheet_name: str) -> SheetLayout:
    """Scan a sheet without parsing its XML, which would take longer than reading the cells."""
    last_row, window = 0, b""
    column_names: set[bytes] = set()
    hidden_rows: set[int] = set()
    with (
        zipfile.ZipFile(path) as archive,
        archive.open(_find_sheet_member(archive, sheet_name)) as sheet,
    ):
        while chunk := sheet.read(_CHUNK_BYTES):
            window = window[-_OVERLAP_BYTES:] + chunk
            column_names.update(_MULTI_LETTER_CELL_PATTERN.findall(window))
            if b' hidden="1"' in window or b' hidden="true"' in window:
                hidden_rows.update(map(int, _HIDDEN_ROW_PATTERN.findall(window)))
            last_value_offset = max(window.rfind(b"v>"), window.rfind(b"is>"), 0)
            if cell := _CELL_ROW_PATTERN.match(
                window, max(window.rfind(b'c r="', 0, last_value_offset), 0)
            ):
                last_row = max(last_row, int(cell[1]))
    widths = (_parse_column_index(name.decode()) + 1 for name in column_names)
    return SheetLayout(last_row * max(widths, default=_MIN_COLUMN_COUNT), hidden_rows)


def iter_percent_cells(
    path: Path, sheet_name: str, column_indices: Collection[int]
) -> Iterator[tuple[int, int]]:
    """Yield the zero-based row and column of each percent-formatted cell in `column_indices`."""
    with zipfile.ZipFile(path) as archive:
        if not (percent_styles := _find_percent_styles(archive)):
            return
        with archive.open(_find_sheet_member(archive, sheet_name)) as sheet:
            row_index = -1
            for _, element in ElementTree.iterparse(sheet):
                if not element.tag.endswith("}row"):
                    continue
                # Without an `r` attribute, a row or cell follows the previous one.
                row_index, column_index = int(element.get("r", row_index + 2)) - 1, -1
                for cell in element:
                    name = cell.get("r")
                    column_index = _parse_column_index(name) if name else column_index + 1
                    if column_index in column_indices and cell.get("s", "0") in percent_styles:
                        yield row_index, column_index
                element.clear()


def remove_duration_formats(path: Path) -> io.BytesIO:
    """Return a copy of the package in which durations are plain numbers of days."""
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(path) as source,
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy,
    ):
        for member in source.namelist():
            content = source.read(member)
            if member == _STYLES_MEMBER:
                content = _DURATION_FORMAT_PATTERN.sub(b'formatCode="General"', content)
                content = content.replace(b'numFmtId="46"', b'numFmtId="0"')  # [h]:mm:ss
            copy.writestr(member, content)
    buffer.seek(0)
    return buffer


def _find_sheet_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the name of the member that contains the sheet."""
    sheets = ElementTree.fromstring(archive.read(WORKBOOK_MEMBER)).iterfind("{*}sheets/{*}sheet")
    relationship_ids = {
        sheet.get("name"): value
        for sheet in sheets
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {entry.get("Id"): entry.get("Target", "") for entry in relationships}
    target = targets.get(relationship_ids.get(sheet_name), "").removeprefix("/").removeprefix("xl/")
    # Part names are case-insensitive, and some writers separate them with backslashes.
    members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
    if (member := members.get(f"xl/{target}".lower())) is None:
        raise zipfile.BadZipFile(f"sheet {sheet_name!r} is missing")
    return member


def _find_percent_styles(archive: zipfile.ZipFile) -> set[str]:
    """Return the indices of the cell styles that display 0.125 as 12.5%."""
    if _STYLES_MEMBER not in archive.namelist():
        return set()
    styles = ElementTree.fromstring(archive.read(_STYLES_MEMBER))
    format_codes = _BUILTIN_PERCENT_FORMATS | {
        entry.get("numFmtId", ""): entry.get("formatCode", "")
        for entry in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        str(index)
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if "%" in _FORMAT_LITERAL_PATTERN.sub("", format_codes.get(style.get("numFmtId", ""), ""))
    }


def _parse_column_index(cell_name: str) -> int:
    """Return the zero-based column index of a cell name such as AB7."""
    letters = cell_name.rstrip("0123456789")
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1
