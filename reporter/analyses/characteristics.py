"""The profile, predictive power and stability of each input that is named as a characteristic."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from reporter.analyses import data_drift
from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.characteristic_stability import (
    CharacteristicStability,
    StabilityEvaluator,
    count_all_individuals,
)
from reporter.arrays import (
    BoolArray,
    Categories,
    FloatArray,
    IntArray,
    RowIndexer,
    make_row_indexer,
)
from reporter.concurrency import map_parallel
from reporter.predictions import ModelOutput, Predictions, Role, Targets
from reporter.results.characteristics import (
    Characteristic,
    CharacteristicBin,
    CharacteristicProfile,
    MarginalInformation,
)
from reporter.results.monitoring import InputDrift
from reporter.spill import SpilledColumn, count_concurrent_loads
from reporter.stats.binning import Bins, NumericBins, sort_regular_values, sum_terms_by_bin
from reporter.stats.individuals import count_individuals, drop_site_clusters
from reporter.stats.information_value import ClassDistribution, Residuals, estimate_event_rate
from reporter.stats.psi import compute_psi_terms
from reporter.stats.significance import adjust_holm
from reporter.stats.undefined import REASON_NO_OUTCOMES
from reporter.stats.variance import ContingencyTable, RowFunction, compute_effective_class_sizes


def has_characteristics(context: AnalysisContext) -> bool:
    """Return whether any column is named as a characteristic."""
    return bool(context.predictions.characteristics)


def analyze_characteristics(context: AnalysisContext) -> list[Characteristic]:
    """Analyze each characteristic, in the order in which they were given."""
    evaluator = _CharacteristicEvaluator(context)
    baselines = {
        column: data_drift.find_baseline_drift(context.options, column, context.omissions)
        for column in context.predictions.characteristics
    }
    results = map_parallel(
        lambda column: evaluator.evaluate_column(column, baselines[column]),
        list(baselines),
        count_concurrent_loads(len(context.predictions.targets)),
    )
    characteristics = [characteristic for characteristic, _ in results]
    if binned_columns := [binned for _, binned in results if binned is not None]:
        columns = [cast(Categories, binned.column.load_values()) for binned in binned_columns]
        classes = [binned.classes for binned in binned_columns]
        for model in evaluator.models:
            characteristics = model.add_results(characteristics, columns, classes)
    return list(map(_drop_empty_bins, characteristics))


CHARACTERISTICS = Analysis(analyze_characteristics, requires=[has_characteristics])


@dataclass(frozen=True, eq=False)
class _LabeledRows:
    """The rows of a sample that have a binary outcome."""

    rows: RowIndexer
    targets: Targets
    class_sizes: FloatArray

    def tabulate_bins(
        self, codes: IntArray, bin_count: int
    ) -> tuple[ContingencyTable, ClassDistribution]:
        """Cross-tabulate the outcomes by `codes`, which holds a bin index for each of `rows`."""
        table = ContingencyTable.tabulate_by_class(self.targets, 2, codes.__getitem__, bin_count)
        return table, ClassDistribution(table.totals, self.class_sizes)


def _select_labeled_rows(predictions: Predictions) -> _LabeledRows | None:
    """Return the rows with a mature outcome, or None unless they have exactly two classes."""
    is_labeled = (predictions.roles != int(Role.PENDING)) & (predictions.targets.outcomes >= 0)
    if len(predictions.classes) != 2 or not is_labeled.any():
        return None
    rows = make_row_indexer(is_labeled)
    targets = predictions.targets[rows]
    class_sizes = np.array(compute_effective_class_sizes(targets, 2))
    return _LabeledRows(rows, targets, class_sizes) if class_sizes.all() else None


@dataclass(frozen=True)
class _BinnedColumn:
    """A characteristic on the evaluated rows, with its withheld bins pooled."""

    column: SpilledColumn
    """It is spilled while the other characteristics are loaded and sorted."""
    classes: ClassDistribution


@dataclass(frozen=True, eq=False)
class _ModelTerms:
    """One model's probabilities and residuals on the evaluated rows."""

    name: str
    weights: FloatArray | None
    get_probabilities: RowFunction
    residuals: Residuals | None

    def add_results(
        self,
        characteristics: list[Characteristic],
        columns: list[Categories],
        classes: list[ClassDistribution],
    ) -> list[Characteristic]:
        """Add the model's expected event rates and its tests, with Holm's correction."""
        all_sums = sum_terms_by_bin(self._compute_terms, columns)
        tests = map_parallel(
            lambda item: self._test_column(*item),
            list(zip(columns, classes, all_sums, strict=True)),
        )
        p_values = adjust_holm([test.p for test in tests])
        results = []
        for item, sums, test, p_value in zip(
            characteristics, all_sums, tests, p_values, strict=True
        ):
            marginal = [*item.marginal, test.model_copy(update={"p_adjusted": p_value})]
            bins = list(map(self._add_expected_rate, item.bins, sums[0].tolist()))
            results.append(item.model_copy(update={"marginal": marginal, "bins": bins}))
        return results

    def _compute_terms(self, rows: slice) -> list[FloatArray]:
        """Return the expected events of `rows`, followed by the terms of `residuals`."""
        probabilities = self.get_probabilities(rows)
        events = probabilities if self.weights is None else probabilities * self.weights[rows]
        return [events, *(self.residuals.compute_terms(rows) if self.residuals else ())]

    def _test_column(
        self, column: Categories, classes: ClassDistribution, sums: FloatArray
    ) -> MarginalInformation:
        test = self.residuals and self.residuals.test_bins(column.codes, sums[1:])
        return MarginalInformation(
            model=self.name,
            information_value=classes.compute_marginal_information(sums[0]),
            chi_squared=test.statistic if test else None,
            degrees_of_freedom=test.degrees_of_freedom if test else None,
            p=test.p if test else None,
        )

    def _add_expected_rate(self, item: CharacteristicBin, events: float) -> CharacteristicBin:
        if not item.cases:
            return item
        rates = item.expected_event_rates | {self.name: events / item.cases}
        return item.model_copy(update={"expected_event_rates": rates})


class _CharacteristicEvaluator:
    """Holds what all characteristics share. `evaluate_column` is safe to call from threads."""

    def __init__(self, context: AnalysisContext) -> None:
        self._context, timeline = context, context.timeline
        self._stability = StabilityEvaluator(context)
        self._evaluated = _select_labeled_rows(context.held_out)
        has_separate_reference = timeline.has_rows_after_reference and (
            timeline.reference_sample is not None or timeline.reference_period is not None
        )
        self._labeled_reference = (
            _select_labeled_rows(timeline.reference) if has_separate_reference else None
        )
        self.models = self._build_model_terms(self._evaluated) if self._evaluated else []
        if self._evaluated is None:
            is_binary = len(context.predictions.classes) == 2
            reason = REASON_NO_OUTCOMES if is_binary else "two_classes_only"
            context.omissions.add_entry("information_value", reason)

    def _build_model_terms(self, evaluated: _LabeledRows) -> list[_ModelTerms]:
        context, weights, terms = self._context, evaluated.targets.weights, []
        for output, model in zip(context.held_out.models, context.evaluation.models, strict=True):
            if not (output.is_probability and output.has_threshold):
                omissions = context.omissions.bind_model(output.name)
                omissions.add_entry("marginal_information_value", "no_probability")
                continue
            get_probabilities = partial(_get_probabilities, output[evaluated.rows])
            residuals = None
            if model.calibration and (intercept := model.calibration.intercept.value) is not None:
                residuals = Residuals(evaluated.targets, get_probabilities, intercept)
            terms.append(_ModelTerms(output.name, weights, get_probabilities, residuals))
        return terms

    def evaluate_column(
        self, column: str, baseline: InputDrift | None
    ) -> tuple[Characteristic, _BinnedColumn | None]:
        """Analyze `column` without the models, on the bins of `baseline` if those are reusable."""
        held_out = self._context.held_out
        stability = self._stability.evaluate_column(column, baseline)
        drift, bins = stability.drift, stability.binner.bins
        codes = stability.binner.assign_codes(held_out)
        characteristic = Characteristic(
            column=column,
            profile=_build_profile(held_out, column, bins, codes),
            reference_information_value=self._compute_reference_information(bins, stability),
            csi=drift.shift.psi if drift.shift else None,
            compared_name=stability.compared_name,
            drift=drift,
            bins=_build_stability_bins(bins, drift),
            periods=stability.periods,
        )
        if self._evaluated is None:
            return characteristic, None
        return self._add_outcomes(characteristic, self._evaluated, codes)

    def _compute_reference_information(
        self, bins: Bins, stability: CharacteristicStability
    ) -> float | None:
        context, column = self._context, stability.drift.column
        is_same_reference = stability.drift.reference_name == context.timeline.reference_name
        if stability.is_from_baseline and context.options.baseline is not None:
            for previous in context.options.baseline.characteristics:
                if previous.column != column:
                    continue
                # A report without a comparison evaluated the reference itself.
                is_reference = previous.csi is None
                value = (
                    previous.information_value
                    if is_reference
                    else previous.reference_information_value
                )
                if value is not None:
                    return value
        if (labeled := self._labeled_reference) is None or not is_same_reference:
            return None
        codes = stability.binner.assign_codes(context.timeline.reference)[labeled.rows]
        _, classes = labeled.tabulate_bins(codes, bins.bin_count)
        return float(classes.compute_information_terms().sum())

    def _add_outcomes(
        self, characteristic: Characteristic, evaluated: _LabeledRows, codes: IntArray
    ) -> tuple[Characteristic, _BinnedColumn]:
        """Return `characteristic` with its outcome fields; `codes` covers the held-out rows."""
        codes, bin_count = codes[evaluated.rows], len(characteristic.bins)
        table, classes = evaluated.tabulate_bins(codes, bin_count)
        column = Categories(codes, tuple(item.label for item in characteristic.bins))
        individuals = drop_site_clusters(evaluated.targets)
        sizes = table.totals.sum(axis=0)
        if not evaluated.targets.is_iid:
            sizes = count_individuals(column, individuals)
        min_size = self._context.options.min_group_size
        is_withheld = _find_withheld_bins(column, individuals, sizes, min_size)
        if is_withheld.any():
            # Totals over separate bins, such as the IV, could be solved for a small bin's events.
            codes = np.where(is_withheld[codes], int(np.argmax(is_withheld)), codes)
            table, classes = evaluated.tabulate_bins(codes, bin_count)
        terms, woes, bins = classes.compute_information_terms(), classes.compute_woes(), []
        for index, item in enumerate(characteristic.bins):
            if is_withheld[index]:
                bins.append(item.model_copy(update={"is_withheld": True}))
                continue
            class_weights = table.totals[:, index]
            fields: dict[str, Any] = {"cases": class_weights.sum(), "events": class_weights[1]}
            if fields["cases"]:
                fields |= {
                    "event_rate": estimate_event_rate(table, index, evaluated.targets.is_iid),
                    "woe": woes[index] if class_weights.all() else None,
                    "information_value": terms[index],
                }
            fields["individual_count"] = int(sizes[index])
            bins.append(CharacteristicBin(**dict(item) | fields))
        characteristic = characteristic.model_copy(
            update={
                "information_value": float(terms.sum()),
                "information_value_critical_value": classes.compute_critical_value(),
                "is_smoothed": bool((table.totals.any(axis=0) & ~table.totals.all(axis=0)).any()),
                "bins": bins,
            }
        )
        spilled = SpilledColumn.from_column(Categories(codes, column.names))
        return characteristic, _BinnedColumn(spilled, classes)


def _find_withheld_bins(
    column: Categories, individuals: Targets, sizes: FloatArray, min_size: int
) -> BoolArray:
    """Mark the bins under `min_size`, and the next smallest if together they are still under it."""
    is_withheld: BoolArray = (sizes > 0) & (sizes < min_size)
    if is_withheld.any() and (sizes >= min_size).any():
        pooled = column.remap_codes(is_withheld.astype(int).tolist(), ("disclosed", "withheld"))
        if count_individuals(pooled, individuals)[1] < min_size:
            is_withheld[np.argmin(np.where(sizes >= min_size, sizes, np.inf))] = True
    return is_withheld


def _get_probabilities(output: ModelOutput, rows: slice) -> FloatArray:
    return output.to_probabilities(output.scores[rows])


def _build_stability_bins(bins: Bins, drift: InputDrift) -> list[CharacteristicBin]:
    distributions = drift.reference, drift.latest
    terms = compute_psi_terms(
        np.array([distribution.counts for distribution in distributions], dtype=np.float64),
        np.array([distribution.effective_cases for distribution in distributions]),
    )
    labels = bins.format_labels()
    if isinstance(bins, NumericBins) and any(float(f"{x:.6g}") != x for x in bins.edges):
        labels = bins.format_labels(is_exact=False)
    return [
        CharacteristicBin(
            label=label,
            reference_proportion=reference_proportion,
            proportion=proportion,
            csi=term * bool(reference_proportion or proportion) if drift.shift else None,
        )
        for label, reference_proportion, proportion, term in zip(
            labels, drift.reference.proportions, drift.latest.proportions, terms, strict=True
        )
    ]


def _build_profile(
    predictions: Predictions, column: str, bins: Bins, codes: IntArray
) -> CharacteristicProfile:
    targets = predictions.targets
    special_values = bins.special_values if isinstance(bins, NumericBins) else ()
    is_missing = codes == bins.bin_count - 1
    is_regular = codes < bins.bin_count - 1 - len(special_values)

    def compute_rate(mask: Any) -> float:
        weight = np.count_nonzero(mask) if targets.weights is None else targets.weights[mask].sum()
        return float(weight / targets.total_weight)

    profile = CharacteristicProfile(
        individual_count=count_all_individuals(targets[make_row_indexer(is_regular)]),
        missing_rate=compute_rate(is_missing),
        special_rate=compute_rate(~(is_regular | is_missing)),
    )
    values = predictions.characteristics[column].load_values()
    if isinstance(values, Categories) or not is_regular.any():
        return profile
    scores, case_count = sort_regular_values(values, targets, special_values)
    del values  # Weighted statistics need temporary arrays of the same size.
    mean = float(np.average(scores.values, weights=scores.weights))
    quartiles = scores.compute_quantiles(4, case_count)[1:-1].tolist()
    return profile.model_copy(update={"mean": mean, "quartiles": quartiles})


def _drop_empty_bins(characteristic: Characteristic) -> Characteristic:
    bins = [
        item
        for item in characteristic.bins
        if item.cases or item.is_withheld or item.proportion or item.reference_proportion
    ]
    return characteristic.model_copy(update={"bins": bins})
