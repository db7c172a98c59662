"""Serialize columns as CSV, escaping the values that a spreadsheet would evaluate."""

import codecs
import io
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# A sign alone is a common class label, and is not a formula.
_FORMULA_PATTERN = r"(?s)^([\t\r\n]|\s*([=@＝＠]|[-+－＋].))"
_NUMBER_PATTERN = r"^ *[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? *$"
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def serialize_csv(columns: Sequence[tuple[str, object]]) -> bytes:
    """Return `columns` (name, values) as UTF-8 CSV that a spreadsheet can open safely."""
    table = pa.table([values for _, values in columns], names=[name for name, _ in columns])
    names = _escape_formulas(pa.array(table.column_names)).to_pylist()
    content = io.BytesIO()
    # Without a byte order mark, Excel decodes the file in the system's legacy code page.
    content.write(codecs.BOM_UTF8)
    pyarrow.csv.write_csv(pa.table([*map(_escape_formulas, table.columns)], names=names), content)
    return content.getvalue()


def _escape_formulas(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Prefix an apostrophe to each text value that a spreadsheet would evaluate as a formula."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if value_type not in _TEXT_TYPES:
        return column
    text = column.cast(pa.string())
    is_formula = pc.match_substring_regex(text, _FORMULA_PATTERN)
    if not pc.any(is_formula).as_py():
        return text
    is_number = pc.match_substring_regex(text, _NUMBER_PATTERN)
    return pc.if_else(
        pc.and_not(is_formula, is_number), pc.binary_join_element_wise("'", text, ""), text
    )
