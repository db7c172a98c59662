"""Parsing cell text as numbers and labels, across locales and missing-value conventions."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import MISSING_CODE, BoolArray, FloatArray, IntArray, map_codes
from reporter.io.arrow import (
    SLICE_ROW_COUNT,
    encode_dictionary,
    from_mask,
    match_first_byte,
    match_pattern,
    to_floats,
    to_trimmed_text,
)
from reporter.io.table import Table
from reporter.io.text_shapes import ShapedText
from reporter.options import format_option

HEAD_ROW_COUNT = 50_000
MAX_VARIANTS_PER_LABEL = 10
MAX_ABSOLUTE_VALUE = 1e100
"""Larger than any real score or cost, and small enough to square without overflow."""

DEFAULT_NA_VALUES = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "?", ".", "#N/A"]
MISSING_LABEL_PATTERN = r"|n/a|nan|null|\?|\.|\\N|<NA>|#(n/a|div/0!|value!|ref!|name\?|num!|null!)"
"""Excludes NA and None, which are valid labels: NA is the country code of Namibia."""
_MISSING_LABEL_INITIALS = rb"nN?.\<#"
"""The first characters of the matches of `MISSING_LABEL_PATTERN`."""
MISSING_NUMBER_PATTERN = rf"{MISSING_LABEL_PATTERN}|na|none|-|-?nan(\(\w*\))?"

UNAMBIGUOUS_DECIMAL_COMMA_PATTERN = (
    r"-?(0,\d+|\d{4,},\d+|\d+,(\d{1,2}|\d{4,})|\d{1,3}(\.\d{3})+,\d+) ?%?"
)
UNAMBIGUOUS_DECIMAL_POINT_PATTERN = r"-?(0\.\d+|\d{4,}\.\d+|\d+\.(\d{1,2}|\d{4,})) ?%?"

_GROUP_SEPARATOR = "[ \u00a0\u202f\u2009'’]"
_CURRENCY_PATTERN = f"{_GROUP_SEPARATOR}?[$€£¥]{_GROUP_SEPARATOR}?"
_ZERO_WIDTH_PATTERN = re.compile("[\u200b\ufeff]")
_INTEGER_PATTERN = re.compile(r"\+?(-?\d+)(?:[.,]0{1,2}|\.0{4,})?|(0|-?1)[.,]0+")


@dataclass(frozen=True, eq=False)
class NumberFormatMatches:
    """The number formats that each value of a column matches."""

    text: ShapedText
    """The trimmed values, without currency symbols and with any minus sign leading."""
    is_missing: BoolArray
    matches_decimal_point: BoolArray
    matches_decimal_comma: BoolArray

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> Self:
        """Match `column`, cast to text, against both decimal separators."""
        text = ShapedText.from_column(column).rewrite_values(pc.utf8_trim_whitespace)
        is_missing = text.match_rows(MISSING_NUMBER_PATTERN)
        text = text.replace_text("−", "-")
        text = text.replace_pattern(rf"^(-?){_CURRENCY_PATTERN}|{_CURRENCY_PATTERN}$", r"\1")
        text = text.replace_pattern(r"^\((.+)\)$", r"-\1")
        # Accounting exports write -12.50 as 12.50-. Without decimals, 2- may be a grade.
        if match_pattern(text.shapes, r".*\d[.,]\d+-").any():
            text = text.replace_pattern(r"^(\d.*)-$", r"-\1")
        return cls(
            text,
            is_missing,
            text.match_rows(_build_number_pattern(decimal=r"\.", thousands=",")),
            text.match_rows(_build_number_pattern(decimal=",", thousands=r"\.")),
        )

    @property
    def is_non_numeric(self) -> BoolArray:
        """The mask of values that are neither missing nor numbers."""
        return ~(self.is_missing | self.matches_decimal_point | self.matches_decimal_comma)


def _build_number_pattern(decimal: str, thousands: str) -> str:
    groups = (
        rf"({thousands}\d{{3}})+",
        rf"({_GROUP_SEPARATOR}\d{{3}})+",
        rf"(,\d\d)+{thousands}\d{{3}}",  # Indian grouping: lakhs and crores.
    )
    grouped_integer = rf"[1-9]\d{{0,2}}({'|'.join(groups)})"
    digits = rf"((\d+|{grouped_integer})({decimal}\d*)?|{decimal}\d+)"
    return rf"[-+]?{digits}(e[-+]?\d+|{_GROUP_SEPARATOR}?%)?"


def parse_number_column(table: Table, name: str, decimal: str | None) -> FloatArray:
    """Return column `name` as floats, with NaN for missing values.

    `decimal` is the decimal separator, used only if the column's values leave it ambiguous.
    """
    if table.columns[name].type == pa.string():
        values = _parse_number_text(table, name, decimal)
    else:
        values = table.convert_to_floats(name)
    if max(-np.fmin.reduce(values), np.fmax.reduce(values)) > MAX_ABSOLUTE_VALUE:
        raise table.make_cell_error(
            np.abs(values) > MAX_ABSOLUTE_VALUE,
            name,
            f"is infinite or out of range: the absolute value must be at most {MAX_ABSOLUTE_VALUE}",
            "Correct it, or leave it blank.",
        )
    return values


def _parse_number_text(table: Table, name: str, decimal: str | None) -> FloatArray:
    matches = NumberFormatMatches.from_column(table.columns[name])
    if matches.is_non_numeric.any():
        remedy = "Correct it, or leave it blank to exclude the row."
        raise table.make_cell_error(matches.is_non_numeric, name, "is not a number", remedy)
    text = matches.text
    if _infer_decimal_separator(table, name, matches, decimal) == ",":
        text = text.replace_text(".", "").replace_text(",", ".")
    text = text.replace_pattern(rf"^\+|,|{_GROUP_SEPARATOR}", "")
    # As an exponent, 12.3% is rounded once, to the same float as 0.123.
    text = text.replace_text("%", "e-2")
    values, is_present = np.full(len(table), np.nan), ~matches.is_missing
    for start in range(0, len(table), SLICE_ROW_COUNT):
        rows = slice(start, start + SLICE_ROW_COUNT)
        present_text = text.text[rows].filter(from_mask(is_present[rows]))
        values[rows][is_present[rows]] = to_floats(present_text)
    return values


def _infer_decimal_separator(
    table: Table, name: str, matches: NumberFormatMatches, default: str | None
) -> str:
    is_point_only = matches.matches_decimal_point & ~matches.matches_decimal_comma
    is_comma_only = matches.matches_decimal_comma & ~matches.matches_decimal_point
    if is_point_only.any() and is_comma_only.any():
        raise table.make_cell_error(
            min(is_comma_only, is_point_only, key=np.count_nonzero),
            name,
            "has another decimal mark than the rest of its column",
            "Use one decimal mark in the whole column.",
        )
    if is_point_only.any() or is_comma_only.any():
        return "." if is_point_only.any() else ","
    # Values such as 1,234 and 1.234 remain. A point is decimal unless the file may group with it.
    separators = "[.,]" if table.may_use_point_grouping else ","
    is_ambiguous = matches.text.match_rows(f".*{separators}.*") & ~matches.is_missing
    if default is None and is_ambiguous.any():
        raise table.make_cell_error(
            is_ambiguous,
            name,
            "is ambiguous: it could contain a decimal mark or a thousands separator",
            f'Set {format_option("decimal")} to "," or ".".',
        )
    return default or "."


def strip_percent_signs(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove percent signs from a text column, so that 12.5% is parsed as 12.5."""
    if column.type != pa.string():
        return column
    return pc.replace_substring_regex(column, f"{_GROUP_SEPARATOR}?%", "")


def normalize_text(text: str) -> str:
    """Return a comparison key that ignores case, spacing and Unicode normalization form."""
    visible_text = _ZERO_WIDTH_PATTERN.sub("", text)
    return " ".join(unicodedata.normalize("NFKC", visible_text).casefold().split())


def normalize_label(text: str) -> str:
    """Return a key shared by variants of one label: `Yes`, `yes ` and `yes.`; `1` and `1.0`."""
    return normalize_integer_text(normalize_text(text).replace("−", "-")).removesuffix(".")


def normalize_integer_text(text: str) -> str:
    """Return `1` for `+1` or `1.0`, and `text` unchanged if it is not unambiguously an integer."""
    match = _INTEGER_PATTERN.fullmatch(text)
    return (match[1] or match[2]) if match else text


def encode_text_column(column: pa.ChunkedArray) -> tuple[IntArray, pa.ChunkedArray]:
    """Return each row's code, or `MISSING_CODE`, and the distinct trimmed values."""
    codes, distinct = encode_dictionary(column)
    if len(distinct) > SLICE_ROW_COUNT:
        # Arrow's pool would retain the hash table, where NumPy cannot reuse it.
        pa.default_memory_pool().release_unused()
    text = distinct.cast(pa.string())
    trimmed_codes, trimmed_values = np.arange(len(text), dtype=codes.dtype), to_trimmed_text(text)
    # Hashing dominates for ids, so repeat it only if trimming can have merged two values.
    if not trimmed_values.equals(text):
        trimmed_codes, trimmed_values = encode_dictionary(trimmed_values)
    if len(trimmed_values):
        trimmed_codes[match_missing_labels(trimmed_values)[trimmed_codes]] = MISSING_CODE
    # A null's code is -1, which indexes the appended element.
    return map_codes(np.append(trimmed_codes, np.int8(MISSING_CODE)), codes), trimmed_values


def match_missing_labels(text: pa.ChunkedArray) -> BoolArray:
    """Return the mask of the trimmed values of `text` that match `MISSING_LABEL_PATTERN`."""
    # The first byte rules out most ids, at a tenth of the cost of the pattern.
    is_missing = match_first_byte(text, _MISSING_LABEL_INITIALS)
    candidates = text.filter(from_mask(is_missing))
    is_missing[np.flatnonzero(is_missing)] = match_pattern(candidates, MISSING_LABEL_PATTERN)
    return is_missing


def count_distinct_in_head(column: pa.ChunkedArray) -> int:
    """Count the distinct values in the first `HEAD_ROW_COUNT` rows, to detect ID columns early."""
    _, distinct = encode_text_column(column[:HEAD_ROW_COUNT])
    return len(distinct)
