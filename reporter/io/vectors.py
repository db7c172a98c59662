"""Converting typed columns of vectors to Spark's text form, in which a `Table` stores them."""

import pyarrow as pa
import pyarrow.compute as pc

_VECTOR_UDT_FIELDS = ["type", "size", "indices", "values"]
_SPARSE_TYPE_CODE = 0


def is_vector_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a list of numbers, or the struct of Spark's VectorUDT."""
    if pa.types.is_struct(data_type):
        return [field.name for field in data_type] == _VECTOR_UDT_FIELDS
    if not isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    checks = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return any(check(data_type.value_type) for check in checks)


def format_vector_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return each vector as `[0.7,0.3]`, or as `(2,[1],[1])` if it is sparse.

    The conversion is lossless. A vector with a null element becomes null.
    """
    if not pa.types.is_struct(column.type):
        return _format_lists(column)
    type_codes, sizes, indices, values = column.flatten()
    dense = _format_lists(values)
    sparse = pc.binary_join_element_wise(
        "(", sizes.cast(pa.string()), ",", _format_lists(indices), ",", dense, ")", ""
    )
    return pc.if_else(pc.equal(type_codes, _SPARSE_TYPE_CODE), sparse, dense)


def _format_lists(column: pa.ChunkedArray) -> pa.ChunkedArray:
    elements = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
    return pc.binary_join_element_wise("[", elements, "]", "")
