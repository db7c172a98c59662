"""Add per-row arrays to a shallow copy of the user's frame, after validating their alignment."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from reporter.exceptions import DataError, quote_value
from reporter.io.dataframe import (
    convert_frame,
    convert_series,
)
from reporter.io.header import normalize_column_name
from reporter.models.array_conversion import convert_to_pandas

_HEAD_ROW_COUNT = 200


class FrameBuilder:
    """The user's frame, or None, with columns to add and to remove. The frame is never mutated."""

    def __init__(self, frame: Any, subject: str) -> None:
        """`subject` names `frame` in error messages."""
        is_native = frame is None or isinstance(frame, pd.DataFrame) or _is_polars_frame(frame)
        self._frame = frame if is_native else convert_frame(frame)
        self._added_columns: dict[str, pd.Series] = {}
        self._removed_names: set[str] = set()
        self._length_subject = self._index_subject = subject
        self.row_count: int | None = None if frame is None else len(self._frame)
        self.index: pd.Index | None = frame.index if isinstance(frame, pd.DataFrame) else None
        """The index of the frame, or else of the first pandas object that was aligned."""
        self.source_names: list[str] = []
        """The columns of the user's frame."""
        if frame is not None:
            is_arrow = isinstance(self._frame, pa.Table)
            names = self._frame.column_names if is_arrow else self._frame.columns
            self.source_names = list(map(str, names))

    def align_values(self, values: Any, subject: str) -> pd.Series | pd.DataFrame:
        """Convert `values`; raise `DataError` unless its length and index match the other rows."""
        converted = convert_to_pandas(values, subject)
        if self.row_count is None:
            self.row_count, self._length_subject = len(converted), subject
        if len(converted) != self.row_count:
            raise DataError(
                f"{subject} has length {len(converted):,}, but {self._length_subject} has "
                f"{self.row_count:,} rows.",
                "Pass one value for each row, with NaN or None where it is missing.",
            )
        if isinstance(values, pd.Series | pd.DataFrame):
            self._validate_index(values.index, subject)
        return converted.reset_index(drop=True)

    def _validate_index(self, index: pd.Index, subject: str) -> None:
        if self.index is None:
            self.index, self._index_subject = index, subject
        if index.equals(self.index):
            return
        reference = self._index_subject
        positional_remedy = "If the rows already correspond by position, pass its .to_numpy()."
        if index.is_unique and self.index.is_unique and set(index) == set(self.index):
            raise DataError(
                f"{subject} has the index labels of {reference} in a different order.",
                f"To match rows by label, .reindex() it with that index. {positional_remedy}",
            )
        raise DataError(
            f"{subject} has a different index from {reference}.",
            f"Select the same rows from both. {positional_remedy}",
        )

    def find_column(self, name: str) -> str | None:
        """Return the column that `name` selects, ignoring case and spacing as the readers do."""
        kept_names = [column for column in self.source_names if column not in self._removed_names]
        names, key = [*kept_names, *self._added_columns], normalize_column_name(name)
        if name in names:
            return name
        return next((column for column in names if normalize_column_name(column) == key), None)

    def is_added(self, name: object) -> bool:
        """Return whether `name` is a column that was made from an array."""
        return isinstance(name, str) and name in self._added_columns

    def get_column(self, name: str, row_count: int | None = None) -> pd.Series:
        """Return the first `row_count` values, or all, of the existing column `name`."""
        if name in self._added_columns:
            return self._added_columns[name].iloc[:row_count]
        column_index = self.source_names.index(name)
        series: pd.Series
        if isinstance(self._frame, pd.DataFrame):
            series = self._frame.iloc[:row_count, column_index].reset_index(drop=True)
        elif isinstance(self._frame, pa.Table):
            series = self._frame.column(column_index).slice(0, row_count).to_pandas()
        else:
            series = self._frame[name].slice(0, row_count).to_pandas()
        return series

    def has_equal_column(self, name: str, values: pd.Series) -> bool:
        """Return whether the user's frame has a column `name` that holds `values`."""
        if name not in self.source_names or name in self._removed_names:
            return False
        return self.get_column(name).astype(object).equals(values.astype(object))

    def list_recoded_columns(self, labels: pd.Series) -> list[str]:
        """Return the user's columns whose values map one-to-one to the classes in `labels`."""
        is_known = labels.notna().to_numpy()
        codes = _encode_values(labels[is_known])
        if not codes.any():
            return []

        def is_recoded(name: str, row_count: int | None) -> bool:
            column_codes = _encode_values(self.get_column(name, row_count)[is_known[:row_count]])
            return np.array_equal(column_codes, codes[: len(column_codes)])

        return [
            name
            for name in self.source_names
            if is_recoded(name, _HEAD_ROW_COUNT) and is_recoded(name, None)
        ]

    def make_unique_name(self, name: str, reserved_names: Iterable[str] = ()) -> str:
        """Return `name`, with a suffix if a column or one of `reserved_names` has it already."""
        reserved_keys = set(map(normalize_column_name, reserved_names))
        candidate, number = name, 1
        while self.find_column(candidate) or normalize_column_name(candidate) in reserved_keys:
            number += 1
            candidate = f"{name} ({number})"
        return candidate

    def add_column(self, name: str, values: pd.Series) -> None:
        """Add `values` as the column `name`, which must not exist with different values."""
        if self.has_equal_column(name, values):
            return
        if name in self.source_names and name not in self._removed_names:
            raise DataError(
                f"Column {quote_value(name)} of {self._length_subject} differs from the array "
                "that was passed for it.",
                "Remove the column, or pass its name instead of an array.",
            )
        self._added_columns[name] = values

    def remove_column(self, name: str) -> None:
        """Leave the user's column `name`, if it exists, out of the built frame."""
        if name in self.source_names:
            self._removed_names.add(name)

    def build_frame(self) -> Any:
        """Return a frame of the same library as the user's, which shares its columns."""
        frame = (
            pd.DataFrame(index=range(self.row_count or 0)) if self._frame is None else self._frame
        )
        if isinstance(frame, pd.DataFrame):
            is_kept = [name not in self._removed_names for name in self.source_names]
            kept = (frame if all(is_kept) else frame.loc[:, is_kept]).copy(deep=False)
            # Positions replace the user's index, in which labels may repeat.
            kept.index = pd.RangeIndex(len(kept))
            kept.columns = kept.columns.to_flat_index()
            combined = pd.concat([kept, pd.DataFrame(self._added_columns, kept.index)], axis=1)
            combined.attrs = frame.attrs
            return combined
        added = {name: convert_series(values) for name, values in self._added_columns.items()}
        if _is_polars_frame(frame):
            frame = frame.drop(self._removed_names)
            return frame.hstack(type(frame)(pa.table(added))) if added else frame
        frame = frame.drop_columns(list(self._removed_names))
        for name, column in added.items():
            frame = frame.append_column(name, column)
        return frame


def _is_polars_frame(data: object) -> bool:
    return type(data).__module__.startswith("polars") and hasattr(data, "hstack")


def _encode_values(values: pd.Series) -> np.ndarray:
    """Number the distinct `values` in order of appearance. Unhashable values get one code."""
    try:
        return np.asarray(pd.factorize(values)[0])
    except (TypeError, NotImplementedError):
        return np.zeros(len(values), dtype=np.intp)
