"""The Excel format: one sheet for each section, with the tables' values as numbers."""

import datetime
import functools
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

import xlsxwriter

from reporter.document.blocks import Cell, Section, Table
from reporter.document.cells import AMOUNT_NUMBER_FORMAT
from reporter.render.page import Page
from reporter.render.registry import RenderedFile, Renderer
from reporter.results.models import ModelResults
from reporter.results.performance import ThresholdCurve

_SheetCell: TypeAlias = tuple[float | str | None, str]
"""A value, and the number format that applies if it is a number."""
_SheetColumn: TypeAlias = tuple[str, Iterable[_SheetCell]]
"""A heading, and the cells under it."""


class _SheetTable(NamedTuple):
    title: str
    columns: Sequence[_SheetColumn]
    row_count: int
    note: str = ""


class XlsxRenderer(Renderer):
    """Renders every table of the report, and the threshold tables, as a workbook."""

    def finish_rendering(self, page: Page, drawings: Mapping[str, str]) -> RenderedFile:
        """Return the workbook, which has no figures."""
        buffer, document = io.BytesIO(), page.results.document
        threshold_tables = [
            _build_threshold_table(model, page.threshold_tables.get(model.name))
            for model in page.results.ranked_models
            if model.curve
        ]
        with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
            created = datetime.datetime.combine(document.date, datetime.time())
            workbook.set_properties({"title": document.title, "created": created})
            heading = "  ·  ".join(filter(None, [document.title, document.marking]))
            writer = _SheetWriter(workbook, document.accent, heading)
            for section in page.content_sections:
                tables = [_convert_table(table) for table in _select_complete_tables(section)]
                writer.write_sheet(section.title, tables)
            writer.write_sheet("Threshold table", threshold_tables)
        return RenderedFile(buffer.getvalue())


class _SheetWriter:
    def __init__(self, workbook: Any, accent_color: str, heading: str) -> None:
        self._workbook = workbook
        self._heading = heading
        self._title_format = workbook.add_format(
            {"bold": True, "font_size": 12, "font_color": accent_color}
        )
        self._header_format = workbook.add_format({"bold": True, "bottom": 1, "text_wrap": True})
        self._get_number_format = functools.cache(
            lambda code: workbook.add_format({"num_format": code})
        )

    def write_sheet(self, name: str, tables: Sequence[_SheetTable]) -> None:
        """Add a sheet with `tables` one below the other, unless there are none."""
        if not tables:
            return
        sheet = self._workbook.add_worksheet(name)
        sheet.set_column(0, 0, 36)
        sheet.set_column(1, 60, 14)
        # write_string, unlike write, never interprets text as a formula or a link.
        sheet.write_string(0, 0, self._heading)
        row_index = 2
        for table in tables:
            row_index = self._write_table(sheet, row_index, table) + 2

    def _write_table(self, sheet: Any, title_row_index: int, table: _SheetTable) -> int:
        """Write the title, header, rows and note of `table`, and return the note's row index."""
        sheet.write_string(title_row_index, 0, table.title, self._title_format)
        for column_index, (heading, column) in enumerate(table.columns):
            sheet.write_string(title_row_index + 1, column_index, heading, self._header_format)
            for row_index, (value, format_code) in enumerate(column, title_row_index + 2):
                if isinstance(value, str):
                    sheet.write_string(row_index, column_index, value)
                elif value is not None:
                    number_format = self._get_number_format(format_code)
                    sheet.write_number(row_index, column_index, value, number_format)
        note_row_index = title_row_index + 2 + table.row_count
        sheet.write_string(note_row_index, 0, table.note)
        return note_row_index


def _select_complete_tables(section: Section) -> list[Table]:
    """Return the tables of `section`, without those truncated from a workbook-only table."""
    tables = [block for block in section.flatten_blocks() if isinstance(block, Table)]
    workbook_titles = {table.title for table in tables if table.only_in_workbook}
    return [
        table for table in tables if table.only_in_workbook or table.title not in workbook_titles
    ]


def _build_threshold_table(model: ModelResults, full_curve: ThresholdCurve | None) -> _SheetTable:
    curve = full_curve or model.threshold_table or model.curve
    assert curve is not None
    positive_count, negative_count = curve.positive_count, curve.negative_count
    amount, percent = AMOUNT_NUMBER_FORMAT, "0.0%"
    columns: list[tuple[str, Sequence[float], str]] = [
        ("Threshold", curve.thresholds, "General"),
        ("True positives", curve.true_positives, amount),
        ("False positives", curve.false_positives, amount),
        ("False negatives", [positive_count - count for count in curve.true_positives], amount),
        ("True negatives", [negative_count - count for count in curve.false_positives], amount),
        ("Recall", curve.recall, percent),
        ("False positive rate", curve.fpr, percent),
        ("Precision", curve.precision, percent),
        ("Flag rate", curve.flag_rate, percent),
        ("Cost", curve.cost or [], amount),
    ]
    return _SheetTable(
        model.name,
        [(heading, zip(values, repeat(code))) for heading, values, code in columns if values],
        len(curve.true_positives),
    )


def _convert_table(table: Table) -> _SheetTable:
    """Return each non-empty column of `table`, plus two columns for any interval."""
    columns = list(zip(*table.rows, strict=True))
    expanded: list[_SheetColumn] = []
    for heading, column in zip(table.header or [""] * len(columns), columns, strict=True):
        if heading or any(cell.text or cell.value is not None for cell in column):
            expanded.append((heading, map(_convert_cell, column)))
        if any(cell.low is not None for cell in column):
            lows = [(cell.low, cell.number_format) for cell in column]
            highs = [(cell.high, cell.number_format) for cell in column]
            expanded += [(f"{heading}, 95% low", lows), (f"{heading}, 95% high", highs)]
    title = ": ".join(filter(None, [table.model_name, table.title]))
    return _SheetTable(title, expanded, len(table.rows), table.workbook_notes)


def _convert_cell(cell: Cell) -> _SheetCell:
    if cell.value is not None or not cell.text:
        return cell.value, cell.number_format
    return f"{cell.text} {cell.detail}" if cell.detail else cell.text, cell.number_format
