"""The list of analyses, and the assembly of their results into the stored records."""

from collections.abc import Mapping
from dataclasses import dataclass

from reporter.analyses.alternatives import FAIRNESS_COMPARISON
from reporter.analyses.base import Analysis, AnalysisContext, AnalysisOptions
from reporter.analyses.characteristics import CHARACTERISTICS
from reporter.analyses.data_drift import FEATURE_DRIFT, GRADE_MIX, INPUT_DRIFT
from reporter.analyses.deficits import DEFICITS
from reporter.analyses.evaluation import Evaluation, EvaluationOptions, evaluate_predictions
from reporter.analyses.expected import EXPECTED_PERFORMANCE
from reporter.analyses.grades import GRADES, GradeBacktest
from reporter.analyses.period_tests import PERIOD_TESTS
from reporter.analyses.policy import POLICY
from reporter.analyses.rating import RATING
from reporter.analyses.robustness import ROBUSTNESS
from reporter.analyses.samples import SAMPLES
from reporter.analyses.segments import SEGMENTS
from reporter.analyses.slices import SLICES
from reporter.analyses.stability import STABILITY
from reporter.predictions import Predictions
from reporter.results.alternatives import FairnessComparison
from reporter.results.base import Omission
from reporter.results.characteristics import Characteristic
from reporter.results.comparisons import Comparison
from reporter.results.models import FitSummary, ModelResults
from reporter.results.monitoring import Monitoring
from reporter.results.policy import OperatingPolicy
from reporter.results.rating import Rating

ANALYSES: tuple[Analysis[object], ...] = (
    STABILITY,
    EXPECTED_PERFORMANCE,
    SAMPLES,
    SEGMENTS,
    SLICES,
    FAIRNESS_COMPARISON,
    ROBUSTNESS,
    PERIOD_TESTS,
    GRADES,
    RATING,
    DEFICITS,
    POLICY,
    INPUT_DRIFT,
    FEATURE_DRIFT,
    CHARACTERISTICS,
    GRADE_MIX,
)
"""In execution order: an analysis can read the results of those before it."""


@dataclass(frozen=True)
class AnalysisResults:
    """The core evaluation, and the records that combine it with the analyses."""

    evaluation: Evaluation
    models: list[ModelResults]
    comparisons: list[Comparison]
    policy: OperatingPolicy | None
    fairness_comparison: FairnessComparison | None
    monitoring: Monitoring
    rating: Rating | None
    characteristics: list[Characteristic]
    omissions: list[Omission]


def run_analyses(
    predictions: Predictions,
    evaluation_options: EvaluationOptions,
    analysis_options: AnalysisOptions,
    *,
    fits: Mapping[str, FitSummary],
    versions: Mapping[str, str | None],
) -> AnalysisResults:
    """Run the core evaluation and then `ANALYSES`.

    `fits` and `versions` are keyed by model name, and are stored unchanged in `ModelResults`.
    """
    evaluation = evaluate_predictions(predictions, evaluation_options)
    context = AnalysisContext.from_evaluation(predictions, evaluation, analysis_options)
    for analysis in ANALYSES:
        context.run_analysis(analysis)
    return AnalysisResults(
        evaluation=evaluation,
        models=[
            _build_model_results(context, index, fits.get(model.name), versions.get(model.name))
            for index, model in enumerate(evaluation.models)
        ],
        rating=context.get_result(RATING),
        comparisons=context.get_result(DEFICITS) or evaluation.comparisons,
        policy=context.get_result(POLICY),
        fairness_comparison=context.get_result(FAIRNESS_COMPARISON),
        characteristics=context.get_result(CHARACTERISTICS) or [],
        monitoring=Monitoring(
            periods=analysis_options.periods,
            feature_drift=context.get_result(FEATURE_DRIFT) or [],
            drift=context.get_result(INPUT_DRIFT) or [],
            grade_mix=context.get_result(GRADE_MIX),
        ),
        omissions=evaluation.omissions + context.omissions.entries,
    )


def _build_model_results(
    context: AnalysisContext, index: int, fit: FitSummary | None, version: str | None
) -> ModelResults:
    output, model = context.predictions.models[index], context.evaluation.models[index]
    trends = context.get_result(EXPECTED_PERFORMANCE) or context.require_result(STABILITY).models
    trend = trends[index]
    segments, period_tests = context.get_result(SEGMENTS), context.get_result(PERIOD_TESTS)
    backtest = context.get_model_result(GRADES, index) or GradeBacktest()
    slices = context.get_model_result(SLICES, index)
    return ModelResults(
        name=model.name,
        version=version,
        kind=output.kind,
        reverse=output.is_reversed,
        is_constant=model.is_constant,
        is_nearly_probability=output.is_nearly_probability,
        auc_variance=model.auc_variance,
        fold_aucs=model.fold_aucs,
        at_cutoff=model.at_cutoff,
        recommended=model.recommended,
        rules=model.rules,
        curve=model.curve,
        roc=None,  # Set by disclosure control, if it coarsens `curve`.
        threshold_table=None,  # It discloses individual scores, so only the workbook has it.
        histogram=model.histogram,
        bands=list(backtest.bands or model.bands),
        calibration=period_tests.calibrations[index] if period_tests else model.calibration,
        class_calibration=model.class_calibration,
        one_vs_rest=model.one_vs_rest,
        fit=fit,
        robustness=context.get_model_result(ROBUSTNESS, index),
        partial_dependence=context.options.partial_dependence.get(model.name, []),
        unassessed_cutoff=model.unassessed_cutoff,
        samples=context.get_model_result(SAMPLES, index) or [],
        periods=trend.periods,
        stability=trend.stability,
        baseline=trend.baseline_change,
        segments=segments.models[index].segments if segments else [],
        slice_search=slices.search if slices else None,
        weak_slices=slices.weak_slices if slices else [],
        recent_segments=segments.models[index].recent_segments if segments else [],
        recent_periods=segments.recent_periods if segments else None,
        grades=list(backtest.grades),
        grade_total=backtest.total,
        **model.score_metrics,
    )
