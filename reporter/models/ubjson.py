"""Parse the subset of Universal Binary JSON that XGBoost writes.

XGBoost's own parser reads beyond the end of a truncated file.
"""

import io
from typing import Any

import numpy as np

_DTYPE_BY_MARKER = {
    b"i": ">i1",
    b"U": ">u1",
    b"I": ">i2",
    b"l": ">i4",
    b"L": ">i8",
    b"d": ">f4",
    b"D": ">f8",
}
_CONSTANT_BY_MARKER = {b"Z": None, b"T": True, b"F": False}


def parse_ubjson(content: bytes) -> Any:
    """Return the value in `content`, with typed arrays as NumPy arrays, or raise `ValueError`."""
    stream = io.BytesIO(content)
    return _read_value(stream, _read_bytes(stream, 1))


def _read_value(stream: io.BytesIO, marker: bytes) -> Any:
    if marker in _DTYPE_BY_MARKER:
        return _read_numbers(stream, marker, 1).item()
    if marker in _CONSTANT_BY_MARKER:
        return _CONSTANT_BY_MARKER[marker]
    if marker == b"S":
        return _read_string(stream, _read_bytes(stream, 1))
    if marker == b"[":
        return _read_array(stream)
    if marker != b"{":
        raise ValueError(f"byte {stream.tell()} is not a type marker")
    members = {}
    while (marker := _read_bytes(stream, 1)) != b"}":
        key = _read_string(stream, marker)
        members[key] = _read_value(stream, _read_bytes(stream, 1))
    return members


def _read_array(stream: io.BytesIO) -> Any:
    marker = _read_bytes(stream, 1)
    if marker == b"$":
        header = _read_bytes(stream, 3)  # The element type, "#", and the type of the count.
        return _read_numbers(stream, header[:1], _read_value(stream, header[2:]))
    if marker == b"#":
        count = _read_value(stream, _read_bytes(stream, 1))
        return [_read_value(stream, _read_bytes(stream, 1)) for _ in range(count)]
    elements = []
    while marker != b"]":
        elements.append(_read_value(stream, marker))
        marker = _read_bytes(stream, 1)
    return elements


def _read_string(stream: io.BytesIO, length_marker: bytes) -> str:
    return _read_bytes(stream, _read_value(stream, length_marker)).decode()


def _read_numbers(stream: io.BytesIO, marker: bytes, count: int) -> Any:
    dtype = np.dtype(_DTYPE_BY_MARKER[marker])
    return np.frombuffer(_read_bytes(stream, count * dtype.itemsize), dtype)


def _read_bytes(stream: io.BytesIO, size: int) -> bytes:
    content = stream.read(size)
    if len(content) != size:
        raise ValueError("it ends in the middle of a value")
    return content
