"""Choose the values of a feature at which partial dependence is computed."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype

from reporter.arrays import IntArray
from reporter.models.perturbation import ObservedValues

MAX_CATEGORIES = 8
NUMERIC_POINT_COUNT = 13
DATE_POINT_COUNT = 5
MIN_STEP_DEVIATIONS = 0.25
GROUPS_PER_DEVIATION = 15
"""With fewer than this many minimal groups per step, the step is widened."""


class DependenceGrid(NamedTuple):
    """The grid in the feature's dtype, and its stored form: `values` or else `categories`."""

    points: pd.Series
    values: list[float]
    categories: list[str]


def build_grid(observed: ObservedValues, min_group_size: int) -> DependenceGrid:
    """Return values that at least `min_group_size` individuals have, after rounding."""
    if observed.is_continuous:
        return _build_rounded_grid(observed, min_group_size)
    numbers = observed.numbers
    is_number = numbers is not None and not is_datetime64_any_dtype(observed.values)
    keys = numbers if numbers is not None and is_number else observed.values.astype(str).to_numpy()
    distinct, first_indices, codes = np.unique(keys, return_index=True, return_inverse=True)
    sizes = _count_individuals(codes, observed.individuals, len(distinct))
    largest = np.argsort(-sizes, kind="stable")[: None if is_number else MAX_CATEGORIES]
    selected = np.sort(largest[sizes[largest] >= min_group_size])
    points, labels = observed.values.iloc[first_indices[selected]], distinct[selected].tolist()
    return DependenceGrid(points, labels, []) if is_number else DependenceGrid(points, [], labels)


def _build_rounded_grid(observed: ObservedValues, min_group_size: int) -> DependenceGrid:
    numbers, dtype = observed.numbers, observed.values.dtype
    assert numbers is not None
    is_date = is_datetime64_any_dtype(dtype)
    deviations = max(MIN_STEP_DEVIATIONS, GROUPS_PER_DEVIATION * min_group_size / len(numbers))
    max_step = min(deviations, 1) * observed.standard_deviation
    if is_date or (numbers % 1 == 0).all():
        max_step = max(max_step, 1)
    exponent = math.floor(math.log10(max_step))
    step = 10.0**exponent * next((f for f in (5, 2) if f * 10.0**exponent <= max_step), 1)

    point_count = DATE_POINT_COUNT if is_date else NUMERIC_POINT_COUNT
    quantiles = observed.compute_quantiles(np.linspace(0.05, 0.95, point_count))
    multiples, codes = np.unique(np.round(numbers / step), return_inverse=True)
    sizes = _count_individuals(codes, observed.individuals, len(multiples))
    is_selected = np.isin(multiples, np.round(quantiles / step)) & (sizes >= min_group_size)
    values = np.round(multiples[is_selected] * step, max(-exponent, 0)) + 0.0
    values = values[(values >= numbers.min()) & (values <= numbers.max())]
    if not is_date:
        return DependenceGrid(pd.Series(values).astype(dtype), values.tolist(), [])
    dates = pd.Series(pd.to_datetime(values, unit="D"))
    points = dates.dt.tz_localize(observed.values.dt.tz, nonexistent="shift_forward").astype(dtype)
    return DependenceGrid(points, [], dates.dt.strftime("%Y-%m-%d").tolist())


def _count_individuals(codes: IntArray, individuals: IntArray, code_count: int) -> IntArray:
    pairs = np.unique(np.column_stack([codes, individuals]), axis=0)
    return np.bincount(pairs[:, 0], minlength=code_count)
