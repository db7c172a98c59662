"""The bins of a characteristic, and its stability index (CSI) on those bins."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from reporter.analyses import data_drift
from reporter.analyses.base import AnalysisContext
from reporter.arrays import Categories, Column, FloatArray, IntArray, RowIndexer
from reporter.config.bins import BinConfig
from reporter.predictions import Predictions, Targets
from reporter.results.characteristics import CharacteristicPeriod
from reporter.results.monitoring import BinnedDistribution, InputDrift, get_period_sort_key
from reporter.spill import SpilledColumn
from reporter.stats.binning import (
    Bins,
    CategoryBins,
    NumericBins,
    assign_bins,
    find_regular_rows,
    sum_by_bin,
)
from reporter.stats.individuals import count_individuals, drop_site_clusters
from reporter.stats.variance import ContingencyTable, sum_chunks


class CharacteristicBinner:
    """Assigns a characteristic to `bins`, which match its type, once for each selection of rows."""

    def __init__(self, column: str, bins: Bins) -> None:
        self.bins = bins
        self._column = column
        self._codes: dict[SpilledColumn, IntArray] = {}

    def assign_codes(self, predictions: Predictions) -> IntArray:
        """Return the index in `bins` of each row of `predictions`."""
        spilled = predictions.characteristics[self._column]
        if spilled not in self._codes:
            codes = assign_bins(self.bins, spilled.load_values())
            assert codes is not None
            self._codes[spilled] = codes
        return self._codes[spilled]

    def count_rows(self, predictions: Predictions) -> BinnedDistribution:
        """Return the distribution of `predictions` over `bins`."""
        codes, targets = self.assign_codes(predictions), predictions.targets
        table = ContingencyTable.from_targets(targets, codes.__getitem__, self.bins.bin_count)
        return data_drift.build_distribution(
            self.bins, table.totals, table.compute_effective_size()
        )


@dataclass(frozen=True)
class CharacteristicStability:
    """The result of `StabilityEvaluator.evaluate_column`."""

    drift: InputDrift
    compared_name: str
    periods: list[CharacteristicPeriod]
    is_from_baseline: bool
    binner: CharacteristicBinner


def count_all_individuals(targets: Targets) -> int:
    """Return the number of clusters in `targets` if those are individuals, else of cases."""
    targets = drop_site_clusters(targets)
    return targets.case_count if targets.clusters is None else targets.dense_clusters[1]


def _compute_effective_size(targets: Targets) -> float:
    codes = np.zeros(len(targets), dtype=np.int8)
    return ContingencyTable.from_targets(targets, codes.__getitem__, 1).compute_effective_size()


@dataclass(frozen=True, eq=False)
class _PeriodRows:
    """A period's rows in the timeline, with the sizes that all characteristics share."""

    rows: RowIndexer
    targets: Targets
    effective_size: float
    individual_count: int

    def sum_weights(self, codes: IntArray, bin_count: int) -> FloatArray:
        """Return the period's weight in each bin; `codes` covers the whole timeline."""
        codes, weights = codes[self.rows], self.targets.weights
        return sum_chunks(
            lambda rows: sum_by_bin(
                codes[rows], None if weights is None else weights[rows], bin_count
            ),
            len(codes),
        )


class StabilityEvaluator:
    """Compares each period and the evaluation sample with the reference, for any characteristic."""

    def __init__(self, context: AnalysisContext) -> None:
        self._context, self._timeline = context, context.timeline
        timeline = context.timeline
        rows_by_name: dict[str, RowIndexer] = dict(timeline.rows_by_period)
        rows_by_name = rows_by_name or {timeline.run_name: slice(None)}
        self._periods = {}
        for name, rows in rows_by_name.items():
            targets = timeline.predictions.targets[rows]
            sizes = _compute_effective_size(targets), count_all_individuals(targets)
            self._periods[name] = _PeriodRows(rows, targets, *sizes)
        self._reference = timeline.reference

    def evaluate_column(self, column: str, baseline: InputDrift | None) -> CharacteristicStability:
        """Compare `column` with the reference of `baseline` if possible, else with this run's."""
        timeline, options = self._timeline, self._context.options
        spilled, targets = self._reference.characteristics[column], self._reference.targets
        if baseline and (spilled.category_names is None) == (baseline.reference.edges is None):
            baseline = None
        if baseline:
            bins = data_drift.get_bins(baseline.reference)
        else:
            bin_config, min_size = options.bins.get(column), options.min_group_size
            bins = _choose_bins(spilled.load_values(), targets, bin_config, min_size)
        binner = CharacteristicBinner(column, bins)
        reference = baseline.reference if baseline else binner.count_rows(self._reference)

        distributions = self._count_periods(binner)
        compared_name = (timeline.eligible_periods or [timeline.run_name])[-1]
        compared = distributions[compared_name]
        if timeline.reference_sample is not None and (samples := self._reference.samples):
            compared_name = samples.evaluation
            if timeline.rows_by_period:
                compared = binner.count_rows(self._context.held_out)
        has_comparison = baseline is not None or timeline.has_rows_after_reference
        drift = InputDrift(
            column=column,
            reference_name=baseline.reference_name if baseline else timeline.reference_name,
            reference=reference,
            latest=compared,
            shift=data_drift.compute_shift(reference, compared) if has_comparison else None,
        )
        periods = self._list_baseline_periods(column) if baseline else {}
        for name, distribution in distributions.items():
            shift = data_drift.compute_shift(reference, distribution)
            if shift and has_comparison and (baseline or timeline.rows_by_period):
                size = self._periods[name].individual_count
                periods[name] = CharacteristicPeriod(name=name, individual_count=size, shift=shift)
        history = [periods[name] for name in sorted(periods, key=get_period_sort_key)]
        return CharacteristicStability(drift, compared_name, history, baseline is not None, binner)

    def _count_periods(self, binner: CharacteristicBinner) -> dict[str, BinnedDistribution]:
        bins, codes = binner.bins, binner.assign_codes(self._timeline.predictions)
        return {
            name: data_drift.build_distribution(
                bins,
                period.sum_weights(codes, bins.bin_count),
                period.effective_size,
            )
            for name, period in self._periods.items()
        }

    def _list_baseline_periods(self, column: str) -> dict[str, CharacteristicPeriod]:
        baseline = self._context.options.baseline
        return {
            period.name: period
            for characteristic in (baseline.characteristics if baseline else ())
            if characteristic.column == column
            for period in characteristic.periods
        }


def _choose_bins(
    values: Column, targets: Targets, bin_config: BinConfig | None, min_size: int
) -> Bins:
    """Return the reference's bins, without a category or decile of under `min_size` individuals."""
    if isinstance(values, Categories):
        sizes = count_individuals(values, drop_site_clusters(targets))
        return CategoryBins(tuple(compress(values.names, sizes >= min_size)))
    bins = data_drift.choose_bins(values, targets, bin_config, interpolates=False)
    if not isinstance(bins, NumericBins) or (bin_config and bin_config.edges):
        return bins
    regular_rows = find_regular_rows(values, bins.special_values)
    max_bin_count = count_all_individuals(targets[regular_rows]) // min_size
    if len(bins.edges) < max_bin_count:
        return bins
    return NumericBins.from_quantiles(values, targets, max(max_bin_count, 1), bins.special_values)
