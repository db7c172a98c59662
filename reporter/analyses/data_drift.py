"""The drift of a column's distribution, as the population stability index (PSI) on fixed bins."""

from dataclasses import asdict, replace

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext, AnalysisOptions
from reporter.analyses.omissions import OmissionLog
from reporter.analyses.timeline import Timeline
from reporter.arrays import Categories, Column, FloatArray
from reporter.config.bins import BinConfig
from reporter.predictions import Targets
from reporter.results.monitoring import BinnedDistribution, DistributionShift, InputDrift
from reporter.stats.binning import Bins, CategoryBins, NumericBins, assign_bins
from reporter.stats.psi import compute_psi
from reporter.stats.significance import compute_chi_squared_critical_value, compute_chi_squared_p
from reporter.stats.variance import ContingencyTable

MAX_FEATURE_CATEGORIES = 50
"""A feature with more categories is monitored only on request, because it may be an id."""
REASON_BINS_CHANGED = "bins_changed"


def has_drift_columns(context: AnalysisContext) -> bool:
    """Return whether any input column is monitored."""
    return bool(context.predictions.monitored_features)


def analyze_input_drift(context: AnalysisContext) -> list[InputDrift]:
    """Compute the drift of each monitored input column."""
    return _compute_input_drifts(context, context.timeline, context.omissions)


INPUT_DRIFT = Analysis(analyze_input_drift, requires=[has_drift_columns])


def analyze_feature_drift(context: AnalysisContext) -> list[InputDrift]:
    """Compute the drift of the models' features that no option monitors."""
    predictions = context.predictions
    features = {
        name: values
        for name, values in context.options.features.items()
        if name not in predictions.monitored_features | predictions.characteristics
        and not (isinstance(values, Categories) and len(values.names) > MAX_FEATURE_CATEGORIES)
    }
    if not features:
        return []
    # The features are not part of `Predictions`, so they need their own selection of rows.
    predictions = replace(
        predictions.drop_group_columns(),
        periods=predictions.periods,
        samples=predictions.samples,
        monitored_features=features,
    )
    timeline = context.from_evaluation(predictions, context.evaluation, context.options).timeline
    return _compute_input_drifts(context, timeline, OmissionLog())


FEATURE_DRIFT = Analysis(analyze_feature_drift)


def _compute_input_drifts(
    context: AnalysisContext, timeline: Timeline, omissions: OmissionLog
) -> list[InputDrift]:
    return [
        _compute_column_drift(
            timeline,
            column,
            values,
            timeline.reference.monitored_features[column],
            find_baseline_drift(context.options, column, omissions),
            context.options.bins.get(column),
        )
        for column, values in timeline.predictions.monitored_features.items()
    ]


def find_baseline_drift(
    options: AnalysisOptions, column: str, omissions: OmissionLog
) -> InputDrift | None:
    """Return the baseline's drift of `column`, unless a rebase or new bins reset its reference."""
    baseline = options.baseline
    if baseline is None or options.resets_reference:
        return None
    drifts = [*baseline.monitoring.drift, *(item.drift for item in baseline.characteristics)]
    drifts += baseline.monitoring.feature_drift
    drift = next((drift for drift in drifts if drift.column == column), None)
    if drift is None or (bin_config := options.bins.get(column)) is None:
        return drift
    # The settings are compared too, because disclosure control may have merged the stored bins.
    previous_bins = baseline.provenance.settings.get("bins")
    previous_config = previous_bins.get(column) if isinstance(previous_bins, dict) else None
    if previous_config and BinConfig.model_validate(previous_config) == bin_config:
        return drift
    edges = bin_config.edges or tuple(drift.reference.edges or ())
    if get_bins(drift.reference) == NumericBins(edges, bin_config.special_values):
        return drift
    if not any(entry.reason == REASON_BINS_CHANGED for entry in omissions.entries):
        omissions.add_entry("input_baseline", REASON_BINS_CHANGED)
    return None


def has_named_grade_column(context: AnalysisContext) -> bool:
    """Return whether the data has a grade column, and the options hold its name."""
    return context.predictions.grades is not None and context.options.grade_column is not None


def analyze_grade_mix(context: AnalysisContext) -> InputDrift:
    """Compute the drift of the distribution of cases over the grades."""
    baseline, column = context.options.baseline, context.options.grade_column
    timeline = context.timeline
    grades, reference_grades = timeline.predictions.grades, timeline.reference.grades
    assert column is not None and grades is not None and reference_grades is not None
    baseline_drift = baseline.monitoring.grade_mix if baseline else None
    return _compute_column_drift(timeline, column, grades, reference_grades, baseline_drift)


GRADE_MIX = Analysis(analyze_grade_mix, requires=[has_named_grade_column])


def _compute_column_drift(
    timeline: Timeline,
    column: str,
    values: Column,
    reference_values: Column,
    baseline: InputDrift | None,
    bin_config: BinConfig | None = None,
) -> InputDrift:
    """Compare the latest period with the reference of `baseline`, or else with this run's."""
    targets = timeline.predictions.targets

    def bin_latest_period(reference: BinnedDistribution) -> BinnedDistribution | None:
        rows = timeline.latest_rows
        return apply_reference_bins(reference, values[rows], targets[rows])

    is_reusable = baseline and baseline.column == column and not timeline.resets_reference
    if baseline and is_reusable and (latest := bin_latest_period(baseline.reference)):
        return InputDrift(
            column=column,
            reference_name=baseline.reference_name,
            reference=baseline.reference,
            latest=latest,
            shift=compute_shift(baseline.reference, latest),
        )
    reference = build_reference_distribution(
        reference_values, timeline.reference.targets, bin_config
    )
    is_one_group = reference_values is values and not timeline.rows_by_period
    latest = reference if is_one_group else bin_latest_period(reference) or reference
    return InputDrift(
        column=column,
        reference_name=timeline.reference_name,
        reference=reference,
        latest=latest,
        shift=compute_shift(reference, latest) if timeline.has_rows_after_reference else None,
    )


def choose_bins(
    values: Column, targets: Targets, bin_config: BinConfig | None, interpolates: bool = True
) -> Bins:
    """Return the bins in `bin_config`, else the deciles or the categories of `values`."""
    if isinstance(values, Categories):
        return CategoryBins.from_column(values)
    special_values = bin_config.special_values if bin_config else ()
    if bin_config and bin_config.edges:
        return NumericBins(bin_config.edges, special_values)
    return NumericBins.from_deciles(values, targets, special_values, interpolates)


def get_bins(distribution: BinnedDistribution) -> Bins:
    """Return the bins that `distribution` counts cases in."""
    if distribution.edges is None:
        return CategoryBins(tuple(distribution.categories or ()))
    return NumericBins(tuple(distribution.edges), tuple(distribution.special_values))


def build_distribution(
    bins: Bins, counts: FloatArray, effective_cases: float
) -> BinnedDistribution:
    """Return the record of `counts`, which holds the weight in each of `bins`."""
    return BinnedDistribution(
        **asdict(bins), counts=counts.tolist(), effective_cases=effective_cases
    )


def build_reference_distribution(
    values: Column, targets: Targets, bin_config: BinConfig | None = None
) -> BinnedDistribution:
    """Count `values` in the bins of `choose_bins`."""
    distribution = count_in_bins(choose_bins(values, targets, bin_config), values, targets)
    assert distribution is not None
    return distribution


def apply_reference_bins(
    reference: BinnedDistribution, values: Column, targets: Targets
) -> BinnedDistribution | None:
    """Bin `values` like `reference`; return None if only one of the two is categorical."""
    return count_in_bins(get_bins(reference), values, targets)


def count_in_bins(bins: Bins, values: Column, targets: Targets) -> BinnedDistribution | None:
    """Count `values` in `bins`; return None if only one of the two is categorical."""
    if (codes := assign_bins(bins, values)) is None:
        return None
    table = ContingencyTable.from_targets(targets, codes.__getitem__, bins.bin_count)
    return build_distribution(bins, table.totals, table.compute_effective_size())


def compute_shift(
    reference: BinnedDistribution, current: BinnedDistribution | None
) -> DistributionShift | None:
    """Compute the PSI and its chi-squared test; return None unless both have the same bins."""
    if current is None or not current.has_same_bins(reference):
        return None
    counts = np.array([reference.counts, current.counts], dtype=np.float64)
    case_counts = np.array([reference.effective_cases, current.effective_cases])
    # The trailing bins, for special, new and missing values, count only if they are occupied.
    bin_count = counts.shape[1]
    optional_count = 2 if current.edges is None else 1 + len(current.special_values)
    counts = counts[:, counts.any(axis=0) | (np.arange(bin_count) < bin_count - optional_count)]
    psi = compute_psi(counts, case_counts)
    degrees_of_freedom, scale = max(counts.shape[1] - 1, 1), float((1 / case_counts).sum())
    return DistributionShift(
        psi=psi,
        critical_value=compute_chi_squared_critical_value(degrees_of_freedom) * scale,
        p=compute_chi_squared_p(psi / scale, degrees_of_freedom),
        min_case_count=float(case_counts.min()),
    )
