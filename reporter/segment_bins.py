"""Replace numeric segment columns by bins, which stay fixed through a series of reports."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from reporter.arrays import Categories, FloatArray
from reporter.config import DatasetConfig
from reporter.dataset.segments import is_measurement
from reporter.predictions import Predictions, Targets
from reporter.results import Results
from reporter.stats.binning import NumericBins

SEGMENT_BIN_COUNT = 5
MAX_EDGE_SHIFT = 0.45
"""The furthest that rounding moves an edge, as a fraction of the gap to its nearer neighbor."""


def choose_segment_bins(
    predictions: Predictions, config: DatasetConfig, baseline: Results | None
) -> dict[str, NumericBins]:
    """Return the bins of each column to bin: the user's, else the baseline's, else round ones."""
    stored_bins = (baseline.setup.segment_bins if baseline else None) or {}
    stored_columns = {group.column for group in baseline.models[0].segments} if baseline else set()
    bins = {}
    for column in predictions.segment_numbers:
        values = _load_numbers(predictions, column)
        bin_config, stored = config.bins.get(column), stored_bins.get(column)
        special_values = bin_config.special_values if bin_config else ()
        if bin_config and bin_config.edges:
            bins[column] = NumericBins(bin_config.edges, special_values)
        elif stored:
            bins[column] = NumericBins(stored.edges, special_values or stored.special_values)
        elif (
            bin_config
            or column not in predictions.segments
            or (column not in stored_columns and is_measurement(column, values))
        ):
            bins[column] = _choose_round_bins(values, predictions.targets, special_values)
    return bins


def _load_numbers(predictions: Predictions, column: str) -> FloatArray:
    return np.asarray(predictions.segment_numbers[column].load_values())


def _choose_round_bins(
    values: FloatArray, targets: Targets, special_values: tuple[float, ...]
) -> NumericBins:
    edges = NumericBins.from_quantiles(values, targets, SEGMENT_BIN_COUNT, special_values).edges
    if not edges:
        return NumericBins((), special_values)
    regular = values[~np.isnan(values) & ~np.isin(values, special_values)]
    if not (regular % 1).any():
        edges = tuple(map(float, np.unique(np.ceil(edges))))
    gaps = np.abs(np.diff([regular.min(), *edges, regular.max()]))
    rounded = {
        _round_within(edge, MAX_EDGE_SHIFT * min(neighbor_gaps))
        for edge, neighbor_gaps in zip(edges, pairwise(gaps), strict=True)
    }
    return NumericBins(tuple(sorted(rounded)), special_values)


def _round_within(value: float, tolerance: float) -> float:
    """Return the multiple of the largest step, 1 or 5 times a power of ten, within `tolerance`."""
    max_exponent = math.ceil(math.log10(abs(value) or 1))
    for exponent in range(max_exponent, max_exponent - 16, -1):
        for step in (5 * 10.0**exponent, 10.0**exponent):
            rounded = round(round(value / step) * step, -exponent)
            if abs(rounded - value) <= tolerance:
                return rounded
    return value


def apply_segment_bins(
    predictions: Predictions, bins: Mapping[str, NumericBins], columns: tuple[str, ...]
) -> Predictions:
    """Return `predictions` with the segments `columns`, of which those in `bins` are binned."""
    segments = {
        column: _drop_empty_bins(bins[column].to_categories(_load_numbers(predictions, column)))
        if column in bins
        else predictions.segments[column]
        for column in columns
    }
    return replace(predictions, segments=segments, segment_numbers={})


def _drop_empty_bins(column: Categories) -> Categories:
    is_used = column.count_values() > 0
    names = tuple(name for name, is_kept in zip(column.names, is_used, strict=True) if is_kept)
    return column.remap_codes((np.cumsum(is_used) - 1).tolist(), names)


def resolve_bin_label(text: str, bins: NumericBins) -> str:
    """Return the label of the bin that contains the number `text`, or else `text` as a label."""
    try:
        value = float(text)
    except ValueError:
        key = "".join(text.replace(">=", "≥").split())
        return next((name for name in bins.format_labels() if "".join(name.split()) == key), text)
    return bins.format_labels()[int(bins.assign_codes(np.array([value]))[0])]
