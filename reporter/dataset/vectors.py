"""Parse a score column that holds a vector in each row, and match its elements to classes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.config import ModelConfig
from reporter.exceptions import ConfigError, quote_value
from reporter.io.arrow import from_mask, match_pattern, to_floats, to_mask, to_trimmed_text
from reporter.io.limits import MAX_CLASSES
from reporter.io.table import Table
from reporter.io.values import MAX_ABSOLUTE_VALUE, MISSING_NUMBER_PATTERN, normalize_label
from reporter.options import format_option
from reporter.text import format_list

_NUMBER = r"(-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan)"
# NumPy separates elements with spaces, and PostgreSQL encloses them in braces.
_NUMBERS = rf"\s*({_NUMBER}((\s*,\s*|\s+){_NUMBER})*)?\s*"
_DENSE_PATTERN = rf"\[{_NUMBERS}\]|\{{{_NUMBERS}\}}"
_SPARSE_PATTERN = rf"\(\d{{1,9}},\s*\[(\d{{1,9}}(,\s*\d{{1,9}})*)?\],\s*\[{_NUMBERS}\]\)"
_VECTOR_PREFIX_PATTERN = r"^\s*([\[{]|\(\d+,\s*\[)"
_NUMBER_PREFIX_PATTERN = r"^\s*[-+.]?\d"
_CELL_REMEDY = "Correct it, or leave it blank to exclude the row."


def is_vector_column(column: pa.ChunkedArray) -> bool:
    """Return whether more values of `column` start like a vector than like a number."""
    if column.type != pa.string():
        return False
    vector_count = _count_matches(column, _VECTOR_PREFIX_PATTERN)
    return vector_count > 0 and vector_count > _count_matches(column, _NUMBER_PREFIX_PATTERN)


def _count_matches(column: pa.ChunkedArray, pattern: str) -> int:
    return int(np.count_nonzero(to_mask(pc.match_substring_regex(column, pattern))))


def has_index_labels(classes: tuple[str, ...], size: int) -> bool:
    """Return whether each of `classes` is an integer from 0 to `size` - 1."""
    return set(map(normalize_label, classes)) <= set(map(str, range(size)))


def get_element_labels(model: ModelConfig, classes: tuple[str, ...]) -> list[str]:
    """Return the class label of each element of the vectors of `model`.

    Raise `ConfigError` if `model.classes` is not set and `classes` are not 0 to k - 1.
    """
    if model.classes:
        return list(model.classes)
    if has_index_labels(classes, len(classes)):
        return [str(index) for index in range(len(classes))]
    raise ConfigError(
        f"The element order of the vectors of {quote_value(model.name)} is unknown: the classes "
        f"are {format_list(map(quote_value, classes))}, not 0 to {len(classes) - 1}.",
        f"Set {format_option('target')} to the indexed label column, or list the labels in element "
        "order as `classes` in the model's [[models]] table. In Spark, that order is "
        "StringIndexerModel.labels, by default the most frequent label first.",
    )


def parse_vector_column(table: Table, name: str, size: int | None = None) -> FloatArray:
    """Return column `name` with shape (rows, `size`), and NaN for missing vectors.

    `size` is the number of classes. If it is None, the first vector determines it.
    """
    text = to_trimmed_text(table.columns[name])
    is_dense, is_sparse = _classify_rows(table, name, text)
    sizes = np.zeros(len(table), dtype=np.int64)
    sizes[is_dense], dense_values = _split_numbers(text.filter(from_mask(is_dense)))
    # Splitting at "[" gives the size, the indices and the values.
    sparse_fields = pc.list_flatten(pc.split_pattern(text.filter(from_mask(is_sparse)), "["))
    field_indices = np.arange(len(sparse_fields)) % 3
    (_, sizes[is_sparse]), (index_counts, indices), (value_counts, sparse_values) = (
        _split_numbers(sparse_fields.filter(from_mask(field_indices == index)))
        for index in range(3)
    )
    size = _validate_sizes(table, name, sizes, is_dense | is_sparse, size)

    sparse_rows = np.flatnonzero(is_sparse)
    element_rows = np.repeat(sparse_rows, index_counts)
    is_invalid = np.zeros(len(table), dtype=bool)
    is_invalid[sparse_rows[index_counts != value_counts]] = True
    is_invalid[element_rows[indices >= size]] = True
    is_invalid[element_rows[1:][(np.diff(element_rows) == 0) & (np.diff(indices) <= 0)]] = True
    if is_invalid.any():
        problem = "must have increasing indices below its size, and one value for each index"
        raise table.make_cell_error(is_invalid, name, problem, _CELL_REMEDY)

    vectors = np.full((len(table), size), np.nan)
    vectors[is_dense] = dense_values.reshape(np.count_nonzero(is_dense), size)
    vectors[is_sparse] = 0
    vectors[element_rows, indices.astype(np.intp)] = sparse_values
    if (is_too_large := np.abs(vectors) > MAX_ABSOLUTE_VALUE).any():
        problem = f"has an element whose absolute value exceeds {MAX_ABSOLUTE_VALUE}"
        raise table.make_cell_error(is_too_large.any(axis=1), name, problem, _CELL_REMEDY)
    return vectors


def _classify_rows(table: Table, name: str, text: pa.ChunkedArray) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the dense and the sparse vectors. Any other value must be missing."""
    is_dense = match_pattern(text, _DENSE_PATTERN)
    is_sparse = match_pattern(text, _SPARSE_PATTERN)
    is_missing = match_pattern(text, MISSING_NUMBER_PATTERN) | to_mask(text.is_null())
    if (is_invalid := ~(is_dense | is_sparse | is_missing)).any():
        problem = "is not a vector of finite numbers, such as [0.7,0.3] or (2,[1],[1.0])"
        raise table.make_cell_error(is_invalid, name, problem, _CELL_REMEDY)
    return is_dense, is_sparse


def _split_numbers(text: pa.ChunkedArray) -> tuple[IntArray, FloatArray]:
    """Return the number of elements in each value of `text`, and all elements in order."""
    trimmed = pc.ascii_trim(pc.replace_substring(text, ",", " "), "[]{}() \t\r\n\f")
    # Splitting an empty string would give one empty element.
    has_elements = to_floats(pc.binary_length(trimmed)) > 0
    lists = pc.ascii_split_whitespace(trimmed.filter(from_mask(has_elements)))
    counts = np.zeros(len(text), dtype=np.int64)
    counts[has_elements] = to_floats(pc.list_value_length(lists))
    return counts, to_floats(pc.list_flatten(lists))


def _validate_sizes(
    table: Table, name: str, sizes: IntArray, is_present: BoolArray, class_count: int | None
) -> int:
    """Return the common size of the vectors, which must be `class_count` unless that is None."""
    first_size = int(sizes[is_present.argmax()])
    # The limit bounds the memory that a sparse vector's declared size can claim.
    size = min(first_size, MAX_CLASSES) if class_count is None else class_count
    is_invalid = is_present & (sizes != size)
    if is_invalid.any():
        is_ragged = (sizes[is_present] != first_size).any()
        raise table.make_cell_error(
            is_invalid,
            name,
            f"has size {sizes[is_invalid.argmax()]}, but there are {size} classes",
            _CELL_REMEDY
            if is_ragged
            else "Check that it is the right column. If a class is absent from the data, list all "
            "labels in element order as `classes` in the model's [[models]] table.",
        )
    return size
