"""Convert the array-like objects of any library to pandas."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reporter.exceptions import DataError, summarize_error
from reporter.io.dataframe import ARRAY_SOURCE_KEY, is_array_like


def convert_array_to_frame(array: Any, names: Collection[str], subject: str) -> pd.DataFrame:
    """Return the 2-D `array` as a frame with the columns `names` if they fit, else x0, x1, ….

    `subject` names the argument in error messages.
    """
    if hasattr(array, "toarray"):
        raise DataError(f"{subject} is a sparse matrix.", "Convert it with .toarray().")
    if getattr(getattr(array, "dtype", None), "names", None):
        return pd.DataFrame(array)
    values = convert_to_pandas(array, subject, keeps_single_column=True)
    if not isinstance(values, pd.DataFrame):
        raise DataError(
            f"{subject} has one dimension, but features require two.",
            "Pass one feature as a column, with .reshape(-1, 1) or .to_frame(). To evaluate "
            "scores alone, call compare(None, target=y, scores=array).",
        )
    column_count = values.shape[1]
    columns = list(names) if len(names) == column_count else [f"x{i}" for i in range(column_count)]
    frame = values.set_axis(columns, axis="columns").infer_objects()
    frame.attrs[ARRAY_SOURCE_KEY] = True
    return frame


def convert_to_pandas(
    values: Any, subject: str, keeps_single_column: bool = False
) -> pd.Series | pd.DataFrame:
    """Return the array-like `values` as a Series, or as a frame if it has several columns."""
    try:
        converted = _convert_values(values)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise DataError(
            f"{subject} cannot be converted to an array: {summarize_error(error)}.",
            "Pass a list, an array or a Series with one entry for each row.",
        ) from error
    if isinstance(converted, pd.DataFrame) and converted.shape[1] == 1 and not keeps_single_column:
        return converted.iloc[:, 0]
    return converted


def _convert_values(values: Any) -> pd.Series | pd.DataFrame:
    if isinstance(values, pd.Series | pd.DataFrame):
        return values
    if isinstance(values, pd.MultiIndex):
        return pd.Series(list(map(str, values)))
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values)
    if hasattr(values, "to_pandas"):
        converted: pd.Series | pd.DataFrame = values.to_pandas()
        return converted
    if isinstance(values, range):
        return pd.Series(values)
    if isinstance(values, list | tuple):
        if len(values) and is_array_like(values[0]):
            if len(set(map(len, values))) > 1:
                raise ValueError("its rows differ in length")
            return pd.DataFrame([list(row) for row in values])
        return pd.Series(list(values))
    array = np.asanyarray(values)
    if array.ndim not in (1, 2):
        raise ValueError(f"it has {array.ndim} dimensions")
    return pd.Series(array) if array.ndim == 1 else pd.DataFrame(array)
