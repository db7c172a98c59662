"""Reading SAS, Stata and SPSS files through pyreadstat."""

import mmap
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from reporter.config import DatasetConfig
from reporter.exceptions import DataError, quote_value, summarize_error
from reporter.extras import require_extra
from reporter.io.file_formats import (
    SAS_PATTERN,
    SPSS_PATTERN,
    STATA_PATTERN,
    XPORT_PATTERN,
    read_file_head,
)
from reporter.io.header import select_columns
from reporter.io.readstat_dates import Vendor, convert_dates, find_date_format, format_periods
from reporter.io.table import ColumnSelection, Table, build_table_from_columns, format_cell_value
from reporter.options import format_option

_XPORT_RECORD_BYTES = 80
_XPORT_HEADER_PREFIX = b"HEADER RECORD*******"
_COPY_REMEDY = "Copy or export it again."


class _FileFormat(NamedTuple):
    pattern: bytes
    description: str
    vendor: Vendor
    function_name: str
    """The pyreadstat function that reads the format."""


_FILE_FORMATS = (
    _FileFormat(SAS_PATTERN, "a SAS data set", "sas", "read_sas7bdat"),
    _FileFormat(XPORT_PATTERN, "a SAS transport file", "sas", "read_xport"),
    _FileFormat(STATA_PATTERN, "a Stata file", "stata", "read_dta"),
    _FileFormat(SPSS_PATTERN, "an SPSS file", "spss", "read_sav"),
)


def is_readstat_file(path: Path, head: bytes) -> bool:
    """Return whether `head`, the first bytes of `path`, are those of a SAS, Stata or SPSS file."""
    return any(re.match(file_format.pattern, head) for file_format in _FILE_FORMATS)


def read_readstat_file(path: Path, selection: ColumnSelection) -> Table:
    """Read the columns in `selection` from the SAS, Stata or SPSS file at `path`.

    Special and user-defined missing values become nulls. The original columns keep their codes.
    """
    head = read_file_head(path)
    file_format = next(entry for entry in _FILE_FORMATS if re.match(entry.pattern, head))
    encoding = selection.read_config.encoding
    _, metadata = _parse_file(path, file_format, encoding, metadataonly=True)
    names = metadata.column_names
    if not names or not all(names):
        raise DataError(f"{path.name} has no columns, or one without a name.", _COPY_REMEDY)
    column_indices = select_columns(names, selection, path.name)
    selected = [names[index] for index in sorted(set(column_indices.values()))]
    values, selected_metadata = _parse_file(path, file_format, encoding, usecols=selected or names)
    _check_complete(path, file_format, metadata, len(next(iter(values.values()))))

    stored = {
        name: _build_array(values.pop(name), metadata.readstat_variable_types[name])
        for name in selected
    }
    coded_columns = _list_coded_columns(selection)
    columns, originals = {}, {}
    for key, index in column_indices.items():
        name = names[index]
        array = originals[key] = stored[name]
        date_format = find_date_format(file_format.vendor, metadata.original_variable_types[name])
        if date_format and array.type != pa.string():
            subject = f"In {path.name}, column {quote_value(name)}"
            originals[key] = convert_dates(array, date_format, subject)
            array = format_periods(originals[key], date_format)
        else:
            array = _cast_whole_numbers(array)
            if key not in coded_columns:
                array = _apply_value_labels(
                    array, selected_metadata.variable_value_labels.get(name, {})
                )
        columns[key] = pa.chunked_array([array])
    table = build_table_from_columns(columns, path.name)
    if not selection.keeps_original:
        return table
    return table.attach_original(pa.table(originals), {key: i for i, key in enumerate(originals)})


def _parse_file(
    path: Path, file_format: _FileFormat, encoding: str, **options: Any
) -> tuple[dict[str, list[Any]], Any]:
    """Return the values by column name, and pyreadstat's metadata."""
    with require_extra("readstat", f"Reading {file_format.description}"):
        import pyreadstat

    try:
        values, metadata = getattr(pyreadstat, file_format.function_name)(
            str(path),
            # The default of `encoding` must not override the encoding that the file declares.
            encoding=None if encoding.startswith("utf-8") else encoding,
            # pyreadstat converts only some date formats, and none of the monthly ones.
            disable_datetime_conversion=True,
            output_format="dict",
            **options,
        )
    except MemoryError:
        raise
    except Exception as error:  # A corrupt file also raises built-in types, such as IndexError.
        cause = summarize_error(error)
        remedy = _COPY_REMEDY
        if isinstance(error, UnicodeError) or re.search("encoding|character set", cause):
            remedy = f"Set {format_option('encoding')} to the encoding of its text, such as cp1252."
        raise DataError(
            f"{path.name} cannot be read as {file_format.description}: {cause}.", remedy
        ) from error
    return values, metadata


def _check_complete(path: Path, file_format: _FileFormat, metadata: Any, row_count: int) -> None:
    """Raise `DataError` for the truncated files that pyreadstat reads without an error."""
    is_complete = metadata.number_rows in (None, row_count)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if file_format.pattern == XPORT_PATTERN:
            _reject_xport_library(content, path.name)
            row_bytes = sum(metadata.variable_storage_width.values())
            is_complete = _is_complete_xport(content, row_count, row_bytes)
        elif content[:11] == b"<stata_dta>":
            # The value labels follow the rows.
            is_complete &= content.rfind(b"</stata_dta>") >= 0
    if not is_complete:
        raise DataError(
            f"{path.name} is truncated or corrupt: its end does not match its header.", _COPY_REMEDY
        )


def _reject_xport_library(content: mmap.mmap, file_name: str) -> None:
    """Raise `DataError` if there is a second data set, which pyreadstat would read as rows."""
    member_header = _XPORT_HEADER_PREFIX + b"MEMB"
    if content.find(member_header, 0) != content.rfind(member_header, 0):
        raise DataError(
            f"{file_name} is a SAS transport file with several data sets.",
            "Export the required data set to a file of its own.",
        )


def _is_complete_xport(content: mmap.mmap, row_count: int, row_bytes: int) -> bool:
    """Return whether the rows are followed only by the blanks that fill the last record."""
    header_offset = content.find(_XPORT_HEADER_PREFIX + b"OBS", 0)
    data_offset = header_offset + _XPORT_RECORD_BYTES
    # Version 8 declares the row count, where version 5 has zeros.
    declared_count = content[header_offset + 48 : header_offset + 63].strip()
    return (
        len(content) % _XPORT_RECORD_BYTES == 0
        and not content[data_offset + row_count * row_bytes :].strip(b" ")
        and (not declared_count.isdigit() or int(declared_count) in (0, row_count))
    )


def _build_array(values: list[Any], storage_type: str) -> pa.Array:
    if storage_type == "string":
        return pc.utf8_rtrim(pa.array(values, pa.string()), " ")
    data_type = {"double": pa.float64(), "float": pa.float32()}.get(storage_type, pa.int64())
    return pa.array(values, data_type, from_pandas=True)


def _cast_whole_numbers(array: pa.Array) -> pa.Array:
    """Return `array` as int64 if that is exact, because SAS and SPSS store ids as doubles."""
    if not pa.types.is_floating(array.type):
        return array
    try:
        return array.cast(pa.int64())
    except pa.ArrowInvalid:
        return array


def _list_coded_columns(selection: ColumnSelection) -> set[str | None]:
    """Return the columns that ignore value labels, because they are matched or calculated with."""
    config = selection.read_config
    keys = (config.id, config.period) if isinstance(config, DatasetConfig) else ()
    return {selection.outcome_column, *selection.class_columns, *selection.numeric_columns, *keys}


def _apply_value_labels(array: pa.Array, labels: dict[Any, str]) -> pa.Array:
    """Replace the codes in `array` with `labels`, if at least half the distinct codes have one.

    A measurement with a few labeled values, such as an age of 99, stays numeric.
    """
    if not labels:
        return array
    encoded = array.dictionary_encode()
    codes = encoded.dictionary.to_pylist()
    if 2 * sum(code in labels for code in codes) < len(codes):
        return array
    label_counts = Counter(label.strip() for label in labels.values())
    names = []
    for code in codes:
        label, code_text = labels.get(code, "").strip(), format_cell_value(code)
        # Codes that share a label remain separate categories.
        is_shared = label and label_counts[label] > 1
        names.append(f"{label} ({code_text})" if is_shared else label or code_text)
    return pa.DictionaryArray.from_arrays(encoded.indices, pa.array(names, pa.string()))
