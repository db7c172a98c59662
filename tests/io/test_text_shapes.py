"""Numbers in text are classified by their shapes."""

import re

import numpy as np
import pyarrow as pa
import pytest

from reporter.io import text_shapes, values
from reporter.io.table import build_table_from_columns
from reporter.io.text_shapes import ShapedText


def test_shapes_match_a_regular_expression(monkeypatch):
    monkeypatch.setattr(text_shapes, "_SLICE_ROW_COUNT", 16)
    rng = np.random.default_rng(0)
    cells = ["".join(rng.choice(list("0019/:.,-€"), rng.integers(6))) for _ in range(300)]
    column = pa.chunked_array([pa.array(cells[:100])[3:], [None], cells[100:]], pa.string())
    shaped = ShapedText.from_column(column)
    shapes = [*shaped.shapes.to_pylist(), None]
    expected = [cell and re.sub(r"[1-9]|(?<=\d)0", "1", cell) for cell in column.to_pylist()]
    assert [shapes[code] for code in shaped.codes] == expected


def test_text_is_rewritten_only_if_a_shape_changes():
    shaped = ShapedText.from_column(pa.chunked_array([["1.5", "20"]]))
    assert shaped.replace_text(",", ".") is shaped
    assert shaped.replace_text(".", ",").text.to_pylist() == ["1,5", "20"]


@pytest.mark.parametrize(
    ("last_cell", "expected"),
    [("2,5", [1234, np.nan, 7, 2.5]), ("0.234", [1.234, np.nan, 7, 0.234])],
)
def test_last_slice_decides_the_decimal_separator(last_cell, expected, monkeypatch):
    monkeypatch.setattr(text_shapes, "_SLICE_ROW_COUNT", 3)
    monkeypatch.setattr(values, "SLICE_ROW_COUNT", 3)
    table = build_table_from_columns({"x": pa.chunked_array([["1.234", "", "7", last_cell]])}, "t")
    np.testing.assert_array_equal(values.parse_number_column(table, "x", None), expected)
