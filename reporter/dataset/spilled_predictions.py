"""A copy of `Predictions` in temporary files, from which subsets of the rows are loaded."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from reporter.arrays import RowIndexer
from reporter.predictions import Predictions
from reporter.spill import SpilledColumn, SpillFile


class _SpilledArray:
    """An array with one element or one vector for each row, in a `SpillFile`."""

    def __init__(self, values: NDArray[Any]) -> None:
        self._file, self._dtype, self._shape = SpillFile(), values.dtype, values.shape
        self._file.append_bytes(np.ascontiguousarray(values).data)

    def __getitem__(self, rows: RowIndexer) -> NDArray[Any]:
        return self._file.read_bytes().view(self._dtype).reshape(self._shape)[rows]


@dataclass(frozen=True, eq=False)
class SpilledPredictions:
    """`Predictions` that occupy no memory until they are loaded."""

    _template: Predictions
    """It holds a `_SpilledArray` instead of each array, so its methods must not be called."""

    @classmethod
    def from_predictions(cls, predictions: Predictions) -> Self:
        """Write each array of `predictions` to a new file."""

        def spill_column(column: NDArray[Any] | SpilledColumn) -> _SpilledArray | SpilledColumn:
            return column if isinstance(column, SpilledColumn) else _SpilledArray(column)

        return cls(_map_columns(spill_column, predictions))

    def split_by_model(self) -> list[Self]:
        """Return the predictions of each model alone, without the costs."""
        return [
            type(self)(replace(self._template, models=(output,), costs=None))
            for output in self._template.models
        ]

    def load_rows(self, rows: RowIndexer) -> Predictions:
        """Read `rows` into new arrays. Only one column at a time is in memory with all its rows."""
        predictions: Predictions = _map_columns(lambda column: column[rows], self._template)
        return predictions


def _map_columns(function: Callable[[Any], object], value: Any) -> Any:
    """Return `value` with `function` applied to each column in its fields and containers."""
    if isinstance(value, np.ndarray | _SpilledArray | SpilledColumn):
        return function(value)
    if isinstance(value, tuple):
        return tuple(_map_columns(function, item) for item in value)
    if isinstance(value, dict):
        return {key: _map_columns(function, item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        attributes = {field.name: getattr(value, field.name) for field in fields(value)}
        return replace(value, **_map_columns(function, attributes))
    return value
