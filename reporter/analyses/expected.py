"""Expected performance of the periods whose outcomes are pending, if calibration still holds."""

from dataclasses import replace

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.stability import STABILITY, ModelTrend, find_baseline_model
from reporter.analyses.timeline import format_period_range
from reporter.concurrency import map_parallel
from reporter.predictions import ModelOutput, Predictions, Role, Targets
from reporter.records import Estimate
from reporter.results.checks import MIN_RELIABLE_CLASS_SIZE
from reporter.results.expected import (
    THRESHOLD_FIELDS,
    ExpectedPerformance,
    ProbabilityMap,
    RecalibrationCurve,
)
from reporter.results.monitoring import PeriodMetrics
from reporter.stats.expected import PendingRows
from reporter.stats.intervals import transform_estimate
from reporter.stats.probability_map import (
    CalibrationData,
    build_spline_basis,
    compute_predictor,
    estimate_cluster_correlation,
    predict_spline,
)
from reporter.stats.undefined import REASON_TWO_CLASSES_ONLY, UndefinedMetricError, try_estimate
from reporter.stats.variance import compute_effective_class_sizes


def is_monitored(context: AnalysisContext) -> bool:
    """Return whether this run, or a later one of its series, can have a pending period."""
    return (
        bool(context.timeline.rows_by_period)
        or context.options.baseline is not None
        or not context.predictions.has_evaluation_rows
    )


def analyze_expected_performance(context: AnalysisContext) -> list[ModelTrend]:
    """Return the trends of `STABILITY` with the probability maps and the expected performance."""
    trends, timeline = context.require_result(STABILITY).models, context.timeline
    mature, source = _select_mature_rows(context)

    def update_trend(index: int) -> ModelTrend:
        trend, probability_map, reason = trends[index], None, ""
        try:
            probability_map = _resolve_probability_map(context, index, mature, source)
        except UndefinedMetricError as error:
            reason = str(error)

        def update_period(period: PeriodMetrics) -> PeriodMetrics:
            if period.rows_evaluated or period.from_baseline:
                return period
            if probability_map is None:
                return period.model_copy(update={"expected_auc": Estimate.make_undefined(reason)})
            rows = timeline.rows_by_period.get(period.name, slice(None))
            model, targets = timeline.predictions.models[index], timeline.predictions.targets
            auc, expected = estimate_expected_performance(
                model[rows], targets[rows], probability_map, period.threshold
            )
            return period.model_copy(update={"expected_auc": auc, "expected": expected})

        latest = update_period(trend.stability.latest)
        update = {"latest": latest, "probability_map": probability_map}
        periods = list(map(update_period, trend.periods))
        return replace(trend, periods=periods, stability=trend.stability.model_copy(update=update))

    return map_parallel(update_trend, range(len(trends)))


EXPECTED_PERFORMANCE = Analysis(analyze_expected_performance, requires=[is_monitored])


def _select_mature_rows(context: AnalysisContext) -> tuple[Predictions, str]:
    """Return the evaluation rows, or in a drift report the reference sample, and their name."""
    predictions = context.predictions
    role = Role.EVALUATION if predictions.has_evaluation_rows else Role.TUNING
    mature = predictions.select_roles(role)
    if role == Role.TUNING and predictions.samples is not None:
        return mature, predictions.samples.reference
    if mature.periods is None or not len(codes := np.flatnonzero(mature.periods.count_values())):
        return mature, context.options.run_name
    names = mature.periods.names
    return mature, format_period_range(names[codes[0]], names[codes[-1]])


def _resolve_probability_map(
    context: AnalysisContext, index: int, mature: Predictions, source: str
) -> ProbabilityMap:
    """Use this run's outcomes, else the baseline's, else the probabilities without a test."""
    model, options = mature.models[index], context.options
    if len(mature.classes) > 2:
        raise UndefinedMetricError(REASON_TWO_CLASSES_ONLY)
    if not model.has_threshold:
        raise UndefinedMetricError("labels_only")
    class_size = min(compute_effective_class_sizes(mature.targets, 2)) if len(mature.targets) else 0
    if class_size >= MIN_RELIABLE_CLASS_SIZE:
        return fit_probability_map(mature, index, class_size, source)

    previous = None if options.resets_reference else find_baseline_model(options.baseline, model)
    if previous and previous.stability and previous.stability.probability_map:
        return previous.stability.probability_map
    # A first report without periods stores no map, but it has tested the calibration.
    if previous and previous.calibration and options.baseline:
        estimates = (previous.calibration.observed_over_expected, previous.calibration.slope)
        if any(estimate.is_significantly_different(1) for estimate in estimates):
            raise UndefinedMetricError("baseline_miscalibrated")
        if options.baseline.data.smallest_class >= MIN_RELIABLE_CLASS_SIZE:
            return ProbabilityMap(basis="verified", source=str(options.baseline.document.date))
    if not model.is_probability:
        raise UndefinedMetricError("no_calibration_data")
    return ProbabilityMap(basis="unverified")


def fit_probability_map(
    mature: Predictions, index: int, min_class_size: float, source: str
) -> ProbabilityMap:
    """Test model `index` on the `mature` rows, named `source`; recalibrate it if it fails."""
    model, targets = mature.models[index], mature.targets
    data = CalibrationData.from_output(model, targets, min_class_size)
    if model.is_probability and data.is_calibrated():
        probability_map = ProbabilityMap(basis="verified", source=source)
    else:
        knots, coefficients, covariance = data.fit_spline()
        curve = RecalibrationCurve(
            center=data.center,
            scale=data.scale,
            knots=knots,
            coefficients=coefficients.tolist(),
            covariance=covariance.tolist(),
        )
        probability_map = ProbabilityMap(basis="recalibrated", source=source, curve=curve)
    if targets.clusters is None:
        return probability_map
    probabilities = _apply_probability_map(model, targets, probability_map).probabilities
    period_codes = None if mature.periods is None else mature.periods.codes
    correlation = estimate_cluster_correlation(targets, probabilities, period_codes)
    return probability_map.model_copy(update={"cluster_correlation": correlation})


def _apply_probability_map(
    model: ModelOutput, targets: Targets, probability_map: ProbabilityMap
) -> PendingRows:
    curve, correlation = probability_map.curve, probability_map.cluster_correlation
    if curve is None:
        return PendingRows(targets, model.to_probabilities(model.scores), correlation)
    basis = build_spline_basis((compute_predictor(model) - curve.center) / curve.scale, curve.knots)
    probabilities = predict_spline(np.array(curve.coefficients), basis)
    return PendingRows(targets, probabilities, correlation, basis, np.array(curve.covariance))


def estimate_expected_performance(
    model: ModelOutput, targets: Targets, probability_map: ProbabilityMap, threshold: float | None
) -> tuple[Estimate, ExpectedPerformance]:
    """Return the expected AUC and the other metrics. `threshold` is on the original scale."""
    rows = _apply_probability_map(model, targets, probability_map)
    events, _ = rows.estimate_counts(np.ones(len(targets), dtype=bool))
    estimates = dict.fromkeys(THRESHOLD_FIELDS, Estimate.make_undefined("no_threshold"))
    flagged_cases = None
    if threshold is not None:
        is_flagged = model.predict_classes(model.orient_threshold(threshold)) == 1
        flagged = targets[is_flagged]
        flagged_cases = flagged.case_count
        true_positives, false_positives = rows.estimate_counts(is_flagged)
        false_negatives, true_negatives = rows.estimate_counts(~is_flagged)
        estimates = {
            "true_positives": true_positives,
            "false_positives": false_positives,
            "false_negatives": false_negatives,
            "true_negatives": true_negatives,
            "precision": _convert_to_rate(true_positives, flagged.total_weight),
            "recall": try_estimate(rows.estimate_recall, is_flagged),
        }
    return try_estimate(rows.estimate_auc, model.scores), ExpectedPerformance(
        basis=probability_map.basis,
        source=probability_map.source,
        flagged_cases=flagged_cases,
        event_rate=_convert_to_rate(events, targets.total_weight),
        **estimates,
    )


def _convert_to_rate(count: Estimate, total: float) -> Estimate:
    if not total:
        return Estimate.make_undefined("class_never_predicted")
    return transform_estimate(count, lambda weight: min(weight / total, 1))
