"""Matching and rewriting numeric text through its distinct shapes, which are few.

The shape of a value has a 1 for each digit, except a leading zero: -0.275 has the shape -0.111.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import BoolArray, IntArray
from reporter.concurrency import map_parallel
from reporter.io.arrow import (
    encode_dictionary,
    from_mask,
    from_strings,
    get_string_buffers,
    map_text_slices,
    match_pattern,
    to_mask,
    to_single_array,
)

_SLICE_ROW_COUNT = 2**15
"""The temporary arrays of one slice fit the CPU cache."""


@dataclass(frozen=True, eq=False)
class ShapedText:
    """A text column. A pattern applied to it must not distinguish values of one shape."""

    text: pa.ChunkedArray
    shapes: pa.ChunkedArray
    codes: IntArray
    """Each row's index into `shapes`, or `MISSING_CODE` for a null."""

    @classmethod
    def from_column(cls, column: pa.ChunkedArray) -> Self:
        """Find the shapes of `column`, cast to text."""
        text = column.cast(pa.string())
        chunks = map_parallel(
            lambda start: _encode_shapes(to_single_array(text[start : start + _SLICE_ROW_COUNT])),
            range(0, len(text), _SLICE_ROW_COUNT),
        )
        codes, shapes = encode_dictionary(
            pa.chunked_array(chunks, pa.dictionary(pa.int32(), pa.string()))
        )
        return cls(text, shapes, codes)

    def match_rows(self, pattern: str) -> BoolArray:
        """Return the mask of the rows that fully match `pattern`. A null matches as empty text."""
        shapes = pa.chunked_array([*self.shapes.chunks, *from_strings([""]).chunks])
        return match_pattern(shapes, pattern)[self.codes]

    def rewrite_values(self, function: Callable[[pa.ChunkedArray], pa.ChunkedArray]) -> Self:
        """Apply `function`, which must keep the digits, to the text unless it changes no shape."""
        shapes = function(self.shapes)
        if shapes.equals(self.shapes):
            return self
        return replace(self, text=map_text_slices(function, self.text), shapes=shapes)

    def replace_text(self, old: str, new: str) -> Self:
        """Replace each occurrence of `old` with `new`."""
        return self.rewrite_values(lambda text: pc.replace_substring(text, old, new))

    def replace_pattern(self, pattern: str, replacement: str) -> Self:
        """Replace each match of the RE2 `pattern` with `replacement`."""
        return self.rewrite_values(
            lambda text: pc.replace_substring_regex(text, pattern, replacement)
        )


def _encode_shapes(strings: pa.Array) -> pa.Array:
    """Return the shapes of `strings` as a dictionary array."""
    offsets, data = get_string_buffers(strings)
    data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
    # In uint8, the bytes below "0" wrap around to large values.
    digits = data - np.uint8(ord("0"))
    is_digit = digits < 10
    follows_digit = np.append(False, is_digit)
    follows_digit[offsets] = False
    is_replaced = is_digit & (follows_digit[:-1] | (digits != 0))
    shapes = data - (digits - np.uint8(1)) * is_replaced
    validity = from_mask(to_mask(pa.chunked_array([strings.is_valid()]))).buffers()[1]
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(shapes)]
    return pa.Array.from_buffers(pa.string(), len(strings), buffers).dictionary_encode()
