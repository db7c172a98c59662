"""Calibration tests on the latest period, for data whose pooled cases are not independent."""

from dataclasses import dataclass

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.calibration import add_period_tests
from reporter.analyses.groups import GroupEvaluator
from reporter.analyses.stability import STABILITY
from reporter.predictions import Predictions
from reporter.results.performance import Calibration
from reporter.stats.thresholds import SortedModel
from reporter.stats.undefined import REASON_NOT_INDEPENDENT


@dataclass(frozen=True, eq=False)
class PeriodTestsResult:
    """The result of `PERIOD_TESTS`."""

    period_name: str
    predictions: Predictions
    """The rows of the period that have an outcome. They are independent and unweighted."""
    calibrations: list[Calibration | None]
    """By model: the pooled estimates with the period's tests; None without probabilities."""


def has_two_classes(context: AnalysisContext) -> bool:
    """Return whether the outcome is binary."""
    return len(context.held_out.classes) == 2


def has_clusters_or_weights(context: AnalysisContext) -> bool:
    """Return whether clusters or sampling weights invalidate the tests on the pooled rows."""
    return not context.held_out.targets.is_iid


def analyze_latest_period(context: AnalysisContext) -> PeriodTestsResult | None:
    """Run the calibration tests on the latest evaluated period, if its cases are independent."""
    models, period = context.evaluation.models, _select_latest_period(context)
    if period is None or not period.labeled.targets.is_iid:
        for model in models:
            if model.calibration:
                omissions = context.omissions.bind_model(model.name)
                omissions.add_entry("calibration_tests", REASON_NOT_INDEPENDENT)
        return None

    calibrations = []
    for model, output in zip(models, period.labeled.models, strict=True):
        calibration = model.calibration
        if calibration:
            sorted_model = SortedModel.from_output(output, period.labeled.targets, None, None)
            omissions = context.omissions.bind_model(model.name)
            calibration = add_period_tests(
                calibration, sorted_model, period.name, omissions, context.options.adapts_bins
            )
        calibrations.append(calibration)
    return PeriodTestsResult(period.name, period.labeled, calibrations)


PERIOD_TESTS = Analysis(analyze_latest_period, requires=[has_two_classes, has_clusters_or_weights])


def _select_latest_period(context: AnalysisContext) -> GroupEvaluator | None:
    evaluated_periods = context.require_result(STABILITY).period_moments
    if not evaluated_periods:
        return None
    name, timeline = evaluated_periods[-1].name, context.timeline
    # `Timeline.select_period` would drop the grade column, which `GRADES` reads.
    return GroupEvaluator(name, timeline.predictions[timeline.rows_by_period[name]])
