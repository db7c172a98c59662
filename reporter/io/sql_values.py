"""Converting a database driver's Python values to Arrow columns.

Types come from the values, because a SQLite column can mix them. A column's type and values do
not depend on how its rows fall into batches, so neither does the fingerprint.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from types import NoneType
from typing import Any

import pyarrow as pa

from reporter.exceptions import DataError, quote_value
from reporter.io.table import format_cell_value
from reporter.io.values import MISSING_NUMBER_PATTERN
from reporter.options import format_option

_ARROW_TYPES = {
    frozenset[type](): pa.null(),
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({str}): pa.string(),
}


def convert_values(values: Sequence[Any], column_name: str, source_name: str) -> pa.Array:
    """Return one batch of a column as booleans or numbers, or else as a CSV export's text."""
    value_types = frozenset(map(type, values)) - {NoneType}
    if Decimal in value_types:
        numbers = [_convert_decimal(v) if type(v) is Decimal else v for v in values]
        return convert_values(numbers, column_name, source_name)
    if value_types == {list}:
        # The text form of a probability vector.
        texts = [None if v is None else f"[{','.join(map(format_cell_value, v))}]" for v in values]
        return pa.array(texts, pa.string())
    if value_types & {bytes, bytearray, memoryview}:
        raise DataError(
            f"In {source_name}, column {quote_value(column_name)} has binary values.",
            f"Convert it to numbers or text, or exclude it with {format_option('drops')}.",
        )
    if value_types in _ARROW_TYPES:
        # An integer that the type cannot hold exactly is an identifier, and becomes text.
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values, _ARROW_TYPES[value_types])
    return _format_values(values)


def concatenate_batches(batches: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Return `batches` as one column of their common type; without any value, that is text."""
    data_types = {batch.type for batch in batches} - {pa.null()}
    if data_types == {pa.int64(), pa.float64()}:
        data_types = {pa.float64()}
    if len(data_types) == 1:
        (data_type,) = data_types
        with suppress(pa.ArrowInvalid):
            return pa.chunked_array([batch.cast(data_type) for batch in batches])
    text_batches = [
        batch if batch.type == pa.string() else _format_values(batch.to_pylist())
        for batch in batches
    ]
    return pa.chunked_array(text_batches, pa.string())


def replace_missing_text(
    scores: Sequence[Any], na_values: Sequence[str], column_name: str, source_name: str
) -> list[Any]:
    """Return rounded `scores` with None for the text that means missing; reject any other text."""
    missing_texts = {text.strip().casefold() for text in na_values}
    for text in sorted({score.strip() for score in scores if isinstance(score, str)}):
        if text.casefold() not in missing_texts and not re.fullmatch(
            MISSING_NUMBER_PATTERN, text, re.IGNORECASE
        ):
            raise DataError(
                f"In {source_name}, column {quote_value(column_name)} has the text "
                f"{quote_value(text)}, which {format_option('round_scores')} cannot round.",
                f"Cast the column to a number in the query, or add the text to "
                f"{format_option('na_values')} if it means missing.",
            )
    return [None if isinstance(score, str) else score for score in scores]


def _convert_decimal(value: Decimal) -> int | float:
    is_integer = value.is_finite() and value == value.to_integral_value()
    return int(value) if is_integer else float(value)


def _format_values(values: Sequence[Any]) -> pa.Array:
    texts = [None if value is None else format_cell_value(value) for value in values]
    return pa.array(texts, pa.string())
