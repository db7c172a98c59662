"""Sample evaluated cases, and perturb their features.

Every perturbed value is copied from a row of the data, so it has the dtype and the range that the
model accepts, whatever its library.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_datetime64_any_dtype, is_numeric_dtype

from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.predictions import Targets

MAX_DISCRETE_VALUES = 10
"""A numeric feature with at most this many values is resampled, as a category is."""
NORMAL_INTERQUARTILE_RANGE = 1.349


def sample_cases(
    targets: Targets, indices: IntArray, max_count: int, rng: np.random.Generator
) -> tuple[IntArray, float]:
    """Return the row indices of at most `max_count` cases at `indices`, and their expansion factor.

    A row with a frequency weight repeats, so the result equals that for expanded rows.
    """
    counts = targets.frequency_weights
    ends = np.cumsum(np.ones(len(indices)) if counts is None else counts[indices])
    case_count = int(ends[-1])
    cases = np.sort(rng.choice(case_count, min(case_count, max_count), replace=False))
    return indices[np.searchsorted(ends, cases, side="right")], case_count / len(cases)


def sample_cases_by_class(
    targets: Targets, indices: IntArray, max_count: int, rng: np.random.Generator
) -> tuple[IntArray, Targets]:
    """Return row indices with a quota for each class, and targets that restore the balance."""
    subset = targets[indices]
    classes = np.unique(subset.outcomes)
    quota = max_count if subset.case_count <= max_count else max_count // len(classes)
    samples = [sample_cases(targets, indices[subset.outcomes == c], quota, rng) for c in classes]
    rows = np.concatenate([class_rows for class_rows, _ in samples])
    weights = np.concatenate([np.full(len(class_rows), factor) for class_rows, factor in samples])
    sample = targets[rows]
    if sample.sampling_weights is not None:
        weights *= sample.sampling_weights
    return rows, Targets(
        sample.outcomes, None, None if (weights == 1).all() else weights, sample.clusters
    )


def convert_to_numbers(values: pd.Series) -> FloatArray | None:
    """Return numbers as floats and dates as days since 1970, with NaN for blanks; else None."""
    if is_datetime64_any_dtype(values):
        values = (values.dt.tz_localize(None) - pd.Timestamp(0)) / pd.Timedelta(days=1)
    if is_bool_dtype(values) or not is_numeric_dtype(values):
        return None
    return values.to_numpy(float, na_value=np.nan)


def _find_valid_values(values: pd.Series) -> BoolArray:
    numbers = convert_to_numbers(values)
    return values.notna().to_numpy() if numbers is None else np.isfinite(numbers)


@dataclass(frozen=True, eq=False)
class ObservedValues:
    """A sample of one feature's values, without blanks."""

    values: pd.Series
    weights: FloatArray
    individuals: IntArray
    """The cluster of each value, or a distinct number if there are no clusters."""
    is_categorical: bool
    """Whether the model declares the feature as a category, even if its dtype is numeric."""

    @classmethod
    def from_sample(
        cls, values: pd.Series, targets: Targets, is_categorical: bool
    ) -> "ObservedValues":
        """Drop the blanks from `values`, which has one entry for each case of `targets`."""
        is_valid, weights = _find_valid_values(values), targets.sampling_weights
        return cls(
            values[is_valid],
            np.ones(is_valid.sum()) if weights is None else weights[is_valid],
            np.flatnonzero(is_valid) if targets.clusters is None else targets.clusters[is_valid],
            is_categorical,
        )

    @cached_property
    def numbers(self) -> FloatArray | None:
        """`values` as floats; None for a categorical feature."""
        return None if self.is_categorical else convert_to_numbers(self.values)

    @cached_property
    def is_continuous(self) -> bool:
        """Whether the feature is numeric, with more than `MAX_DISCRETE_VALUES` values."""
        return self.numbers is not None and len(np.unique(self.numbers)) > MAX_DISCRETE_VALUES

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        """Return the weighted quantiles of `numbers`."""
        assert self.numbers is not None
        order = np.argsort(self.numbers, kind="stable")
        cumulative = np.cumsum(self.weights[order])
        indices = np.searchsorted(cumulative, probabilities * cumulative[-1])
        return np.asarray(self.numbers[order[indices]])

    @cached_property
    def standard_deviation(self) -> float:
        """Capped at the value that the quartiles imply, as outliers and sentinels inflate it."""
        assert self.numbers is not None
        deviations = self.numbers - np.average(self.numbers, weights=self.weights)
        deviation = float(np.sqrt(np.average(deviations**2, weights=self.weights)))
        low, high = self.compute_quantiles(np.array([0.25, 0.75]))
        return min(deviation, float(high - low) / NORMAL_INTERQUARTILE_RANGE or deviation)

    def perturb_column(self, column: pd.Series, levels: Sequence[float], seed: int) -> pd.Series:
        """Return one copy of `column` for each noise level in `levels`, concatenated.

        The draws depend only on `seed` and the column's name, so all levels and models share them.
        """
        rng = np.random.default_rng([seed, zlib.crc32(str(column.name).encode())])
        noise, row_count = np.array(levels)[:, np.newaxis], len(column)
        is_replaced = np.tile(_find_valid_values(column), (len(levels), 1))
        if not len(self.values):
            return pd.concat([column] * len(levels), ignore_index=True)
        if self.is_continuous:
            offsets = noise * self.standard_deviation * rng.standard_normal(row_count)
            numbers = convert_to_numbers(column)
            assert numbers is not None
            donors = self._find_nearest_indices(numbers + offsets)
        else:
            # This probability gives the same mean squared change as Gaussian noise of that level.
            is_replaced &= rng.random(row_count) < noise**2 / 2
            donors = rng.choice(len(self.values), row_count, p=self.weights / self.weights.sum())
        indices = np.where(is_replaced, row_count + donors, np.arange(row_count)).ravel()
        candidates: pd.Series = pd.concat([column, self.values])
        return candidates.take(indices).reset_index(drop=True)

    def _find_nearest_indices(self, numbers: FloatArray) -> IntArray:
        assert self.numbers is not None
        distinct, first_indices = np.unique(self.numbers, return_index=True)
        return first_indices[np.searchsorted((distinct[:-1] + distinct[1:]) / 2, numbers)]
