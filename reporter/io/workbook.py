"""Reading Excel and OpenDocument workbooks.

python-calamine is imported at function level, so that other formats do not load it.
"""

import statistics
import zipfile
import zlib
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import ParseError

from reporter.exceptions import DataError, quote_value, suggest_name, summarize_error
from reporter.io import limits, xlsx
from reporter.io.file_formats import (
    OLE_SIGNATURE,
    ZIP_SIGNATURE,
    is_zip_file,
    reject_unsupported_compound_file,
    reject_unsupported_package,
)
from reporter.io.header import (
    HEADER_SEARCH_ROW_COUNT,
    Header,
    count_nonempty_cells,
    find_header,
    select_columns,
)
from reporter.io.table import ColumnSelection, Table, build_table_from_rows, format_cell_value
from reporter.options import format_option
from reporter.results.metadata import WorkbookSheet
from reporter.text import format_list

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_PACKAGE_MARKERS = frozenset({"[Content_Types].xml", "mimetype"})
"""The zip members that identify an Office Open XML and an OpenDocument package."""


@dataclass(frozen=True)
class _Sheet:
    name: str
    rows: list[list[Any]]
    merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]]
    hidden_row_numbers: set[int] | None
    """Row numbers, from 1; None unless the workbook is .xlsx."""

    def fill_merged_cells(self) -> None:
        """Copy the value of a vertically merged cell to each of its rows."""
        for (top, column), (bottom, _) in self.merged_ranges:
            for row in self.rows[top + 1 : bottom + 1]:
                row[column : column + 1] = self.rows[top][column : column + 1]


def is_workbook(path: Path, head: bytes) -> bool:
    """Return whether `path`, whose first bytes are `head`, is an OLE file or an office package."""
    if not head.startswith(ZIP_SIGNATURE):
        return head.startswith(OLE_SIGNATURE)
    try:
        with zipfile.ZipFile(path) as archive:
            return not _PACKAGE_MARKERS.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return False


def read_workbook(path: Path, selection: ColumnSelection) -> Table:
    """Read the columns in `selection` from the sheet that contains them."""
    from python_calamine import CalamineError

    reject_unsupported_package(path)
    try:
        return _read_workbook(path, selection)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        reject_unsupported_compound_file(path)
        raise DataError(
            f"{path.name} cannot be opened as a workbook: {summarize_error(error)}.",
            "Save it again, without a password.",
        ) from error


def _read_workbook(path: Path, selection: ColumnSelection) -> Table:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    is_xlsx = xlsx.WORKBOOK_MEMBER in _list_members(path)
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    sheets = [
        _load_sheet(workbook, name, path, is_xlsx)
        for name in _list_candidate_sheets(workbook, selection.read_config.sheet, path.name)
    ]
    sheet, header = _select_data_sheet(sheets, selection, path.name)
    column_indices = select_columns(header.names, selection, path.name)
    data_rows = sheet.rows[header.data_start_index :]
    percent_indices = {name: column_indices[name] for name in selection.percent_columns}
    if is_xlsx and percent_indices:
        _scale_percent_cells(path, sheet, set(percent_indices.values()))
    else:
        _reject_possible_fractions(path, data_rows, percent_indices)

    numbered_rows = (
        (row_number, row)
        for row_number, row in enumerate(data_rows, header.data_start_index + 1)
        if any(str(cell).strip() for cell in row)
    )
    table = build_table_from_rows(numbered_rows, column_indices, path.name, "row")
    hidden_rows = sheet.hidden_row_numbers
    record = WorkbookSheet(
        name=sheet.name,
        unread_sheets=[
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.typ == SheetTypeEnum.WorkSheet and metadata.name != sheet.name
        ],
        hidden_row_count=None if hidden_rows is None else len(hidden_rows & set(table.lines)),
    )
    return replace(table, sources=(replace(table.sources[0], sheet=record),))


def _list_members(path: Path) -> list[str]:
    """Return the member names of a zip-based workbook, after checking its decompressed size."""
    if not is_zip_file(path):
        return []
    with zipfile.ZipFile(path) as archive:
        decompressed_size = sum(member.file_size for member in archive.infolist())
        limits.check_decompressed_size(path.name, decompressed_size, path.stat().st_size)
        return archive.namelist()


def _load_sheet(workbook: "CalamineWorkbook", name: str, path: Path, is_xlsx: bool) -> _Sheet:
    from python_calamine import CalamineWorkbook

    hidden_rows = None
    if is_xlsx:
        layout = xlsx.scan_sheet_layout(path, name)
        hidden_rows = layout.hidden_row_numbers
        # python-calamine allocates every cell from A1 to the last value, even an isolated one.
        limits.check_limit(
            layout.cell_count,
            limits.MAX_WORKBOOK_CELLS,
            f"Sheet {quote_value(name)} of {path.name}",
            "cells in its used range",
            "Delete the cells outside the table, or save it as CSV.",
        )
    sheet = _convert_sheet(workbook, name, hidden_rows)
    # python-calamine cannot skip a column, so one duration past timedelta.max fails the sheet.
    if sheet is None and is_xlsx:
        copy = CalamineWorkbook.from_filelike(xlsx.remove_duration_formats(path))
        sheet = _convert_sheet(copy, name, hidden_rows)
    if sheet is None:
        raise DataError(
            f"Sheet {quote_value(name)} of {path.name} has an out-of-range date or duration cell.",
            "Format that column as numbers, or save the sheet as CSV.",
        )
    return sheet


def _convert_sheet(
    workbook: "CalamineWorkbook", name: str, hidden_rows: set[int] | None
) -> _Sheet | None:
    """Return the sheet's cells as Python values, or None if one of them overflows."""
    from python_calamine import MergedCellsNotSupported

    try:
        source = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged_ranges = source.merged_cell_ranges
    except MergedCellsNotSupported:
        source, merged_ranges = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    try:
        rows = source.to_python(skip_empty_area=False)
    except BaseException as error:
        # An overflow in Rust is a PanicException, a BaseException that cannot be imported.
        if isinstance(error, OverflowError) or type(error).__name__ == "PanicException":
            return None
        raise
    sheet = _Sheet(name, rows, merged_ranges, hidden_rows)
    sheet.fill_merged_cells()
    return sheet


def _scale_percent_cells(path: Path, sheet: _Sheet, column_indices: set[int]) -> None:
    """Replace the 0.125 that a percent-formatted cell stores with the 12.5 that it displays."""
    for row_index, column_index in xlsx.iter_percent_cells(path, sheet.name, column_indices):
        if row_index < len(sheet.rows):
            row = sheet.rows[row_index]
            if type(value := row[column_index]) in (int, float):
                # In decimal, 0.07 becomes exactly 7 and stays on the same side of a threshold.
                row[column_index] = float(Decimal(repr(value)).scaleb(2))
    sheet.fill_merged_cells()


def _reject_possible_fractions(
    path: Path, rows: list[list[Any]], column_indices: dict[str, int]
) -> None:
    """Raise `DataError` if percent-formatted cells could explain a percent column's values."""
    for column, index in column_indices.items():
        values = [row[index] for row in rows if type(row[index]) in (int, float)]
        # The 90th percentile ignores a totals row and codes for missing values.
        if values and statistics.quantiles([*values, 0], n=10, method="inclusive")[-1] <= 1:
            raise DataError(
                f"In {path.name}, column {quote_value(column)} has values between 0 and 1, and "
                "cell formats are read only from .xlsx, so 0.5 could mean 50% or 0.5%.",
                "Save the workbook as .xlsx; or, for percent-formatted cells, omit "
                f"{format_option('kind', 'percent')}.",
            )


def _list_candidate_sheets(
    workbook: "CalamineWorkbook", sheet_name: str | None, file_name: str
) -> list[str]:
    """Return the sheets named `sheet_name` in any case, or all visible sheets if it is None."""
    from python_calamine import SheetVisibleEnum

    if sheet_name is None:
        return [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
    if names := [name for name in workbook.sheet_names if name.casefold() == sheet_name.casefold()]:
        return names
    raise DataError(
        f"{file_name} has no sheet {quote_value(sheet_name)}.",
        suggest_name(sheet_name, workbook.sheet_names),
    )


def _select_data_sheet(
    sheets: list[_Sheet], selection: ColumnSelection, file_name: str
) -> tuple[_Sheet, Header]:
    """Return the sheet that names the most selected columns, or the longest if none is selected."""
    candidates = []
    for sheet in sheets:
        head = [list(map(format_cell_value, row)) for row in sheet.rows[:HEADER_SEARCH_ROW_COUNT]]
        if any(map(count_nonempty_cells, head)):
            candidates.append((sheet, find_header(head, selection)))
    if not candidates:
        raise DataError(f"{file_name} is empty.", "Save it again, with a header and rows.")
    if not selection.column_names:
        return max(candidates, key=lambda candidate: len(candidate[0].rows))
    max_match_count = max(header.match_count for _, header in candidates)
    matches = [
        (sheet, header) for sheet, header in candidates if header.match_count == max_match_count
    ]
    has_all_columns = max_match_count == len(selection.column_names)
    if len(matches) > 1 and (has_all_columns or selection.read_config.no_header):
        names = format_list(quote_value(sheet.name) for sheet, _ in matches)
        raise DataError(
            f"In {file_name}, the sheets {names} could each contain the data.",
            f"Select one with {format_option('sheet')}.",
        )
    return matches[0]
