"""The back-test by rating grade, and of a challenger by its score bands."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.calibration import compute_mean_probability
from reporter.analyses.groups import estimate_event_rate
from reporter.analyses.period_tests import PERIOD_TESTS
from reporter.arrays import MISSING_CODE, FloatArray, IntArray, RowIndexer, make_row_indexer
from reporter.predictions import ModelOutput, Predictions, Role, Targets
from reporter.results.monitoring import GradeMetrics
from reporter.results.performance import ScoreBand
from reporter.stats.rating import (
    compute_correlated_binomial_p,
    compute_excess_p,
    compute_excess_z_p,
)
from reporter.stats.significance import Proportion, compute_jeffreys_p
from reporter.stats.undefined import REASON_NOT_INDEPENDENT, REASON_TWO_CLASSES_ONLY
from reporter.stats.variance import map_by_size, sum_rows, tabulate_classes

TOTAL_NAME = "All"


@dataclass(frozen=True)
class GradeBacktest:
    """One model's back-test. A challenger has only `bands`, and any other model has none."""

    grades: Sequence[GradeMetrics] = ()
    total: GradeMetrics | None = None
    bands: Sequence[ScoreBand] = ()


def has_grade_column(context: AnalysisContext) -> bool:
    """Return whether the data has a grade column."""
    return context.held_out.grades is not None


def has_outcomes(context: AnalysisContext) -> bool:
    """Return whether any row is evaluated."""
    return context.held_out.has_evaluation_rows


def select_rating_rows(predictions: Predictions, rows: RowIndexer) -> Predictions:
    """Return `rows` with only the columns that the analyses of grades read."""
    return Predictions(
        predictions.classes,
        predictions.targets,
        predictions.models,
        predictions.roles,
        grades=predictions.grades,
        segments=predictions.segments,
        exposures=predictions.exposures,
        ratings=predictions.ratings,
    )[rows]


def select_assessed_rows(held_out: Predictions) -> Predictions:
    """Return the evaluation rows of `held_out`, or all its rows in a drift report."""
    is_evaluated = held_out.roles == int(Role.EVALUATION)
    rows = make_row_indexer(is_evaluated) if is_evaluated.any() else slice(None)
    return select_rating_rows(held_out, rows)


def analyze_grades(context: AnalysisContext) -> list[GradeBacktest] | None:
    """Return each model's back-test. The tests use the period of `PERIOD_TESTS`, if any."""
    if len(context.held_out.classes) > 2:
        context.omissions.add_entry("grades", REASON_TWO_CLASSES_ONLY)
        return None
    predictions, options = select_assessed_rows(context.held_out), context.options.rating
    period_tests, correlation = context.get_result(PERIOD_TESTS), options.asset_correlation
    if not (predictions.targets.is_iid or period_tests):
        context.omissions.add_entry("grade_tests", REASON_NOT_INDEPENDENT)

    assert predictions.grades is not None
    groups = predictions.grades.get_group_indices()

    def backtest_model(index: int) -> GradeBacktest:
        model = context.evaluation.models[index]
        if options.champion not in (None, model.name):
            return GradeBacktest(bands=add_band_tests(model.bands, correlation))
        backtest = evaluate_grades(predictions, index, correlation, groups)
        if not period_tests:
            return backtest
        period_backtest = evaluate_grades(period_tests.predictions, index, correlation)
        return _add_period_tests(backtest, period_backtest, period_tests.period_name)

    return map_by_size(backtest_model, range(len(predictions.models)), len(predictions.targets))


GRADES = Analysis(analyze_grades, requires=[has_grade_column, has_outcomes])


def evaluate_grades(
    predictions: Predictions,
    model_index: int,
    asset_correlation: float,
    groups: dict[str, IntArray] | None = None,
) -> GradeBacktest:
    """Back-test one model's grades, in the order of the master scale or else of mean score.

    `groups` holds the row indices of each grade, if the caller has already computed them.
    """
    ratings, model = predictions.ratings, predictions.models[model_index]
    assert predictions.grades is not None and ratings is not None

    def evaluate_group(name: str, rows: RowIndexer) -> GradeMetrics:
        targets, exposures = predictions.targets[rows], predictions.exposures
        codes, master_probability = ratings.grades.codes[rows], None
        if ratings.master_scale and codes.min() != MISSING_CODE:
            master_probability = ratings.master_scale[codes[0]]
            if codes.min() != codes.max():
                master_probability = _compute_mean(np.array(ratings.master_scale)[codes], targets)
        grade = _measure_group(name, model[rows], targets).model_copy(
            update={
                "master_probability": master_probability,
                "exposure": None if exposures is None else _sum_exposures(exposures[rows], targets),
            }
        )
        return _test_grade(grade, asset_correlation) if targets.is_iid else grade

    groups = groups or predictions.grades.get_group_indices()
    grades = [evaluate_group(name, rows) for name, rows in groups.items()]
    total_rows: RowIndexer = slice(None)
    if ratings.master_scale:
        # Pooled and blank grades have no rank on the scale, and come last.
        ranks = {name: rank for rank, name in enumerate(ratings.grades.names)}
        grades.sort(key=lambda grade: ranks.get(grade.name, math.inf))
        grades = [grade.model_copy(update={"is_ranked": grade.name in ranks}) for grade in grades]
        if (is_graded := ratings.grades.codes != MISSING_CODE).any():
            total_rows = make_row_indexer(is_graded)
    else:
        grades.sort(key=lambda grade: model.orient_threshold(grade.mean_score) or 0)
    return GradeBacktest(_add_order_tests(grades), evaluate_group(TOTAL_NAME, total_rows))


def _measure_group(name: str, model: ModelOutput, targets: Targets) -> GradeMetrics:
    return GradeMetrics(
        name=name,
        cases=targets.total_weight,
        case_count=targets.case_count,
        events=tabulate_classes(targets, 2).totals[1],
        event_rate=estimate_event_rate(targets, 2),
        mean_probability=compute_mean_probability(model, targets) if model.is_probability else None,
        jeffreys_p=None,
        mean_score=model.to_original_scale(_compute_mean(model.scores, targets)),
    )


def _compute_mean(values: FloatArray, targets: Targets) -> float:
    total = sum_rows(lambda rows: values[rows], len(targets), targets.weights)
    return float(total) / targets.total_weight


def _sum_exposures(exposures: FloatArray, targets: Targets) -> float:
    return float(np.nansum(exposures if targets.weights is None else exposures * targets.weights))


def _test_grade(grade: GradeMetrics, asset_correlation: float) -> GradeMetrics:
    if grade.tested_probability is None:
        return grade
    arguments = grade.events, grade.cases, grade.tested_probability
    return grade.model_copy(
        update={
            "jeffreys_p": compute_jeffreys_p(*arguments),
            "correlated_binomial_p": compute_correlated_binomial_p(*arguments, asset_correlation),
        }
    )


def add_band_tests(bands: Sequence[ScoreBand], asset_correlation: float) -> list[ScoreBand]:
    """Add the correlated binomial test to the bands that have Jeffreys' test."""

    def compute_p(band: ScoreBand) -> float | None:
        if band.jeffreys_p is None or band.mean_probability is None:
            return None
        return compute_correlated_binomial_p(
            band.events, band.cases, band.mean_probability, asset_correlation
        )

    return [band.model_copy(update={"correlated_binomial_p": compute_p(band)}) for band in bands]


def _add_order_tests(grades: list[GradeMetrics]) -> list[GradeMetrics]:
    """Test that each grade has a higher event rate than the one before it."""
    tested = grades[:1]
    for safer, riskier in pairwise(grades):
        update = {}
        if riskier.is_ranked_after(safer):
            sides = [Proportion.from_wilson_interval(x.event_rate) for x in (riskier, safer)]
            update = {
                "order_p": compute_excess_p(*sides),
                "order_z_test_p": compute_excess_z_p(*sides),
            }
        tested.append(riskier.model_copy(update=update))
    return tested


def _add_period_tests(
    backtest: GradeBacktest, period_backtest: GradeBacktest, period_name: str
) -> GradeBacktest:
    """Return `backtest` with the calibration p-values of `period_backtest`."""

    def copy_tests(grade: GradeMetrics, source: GradeMetrics | None) -> GradeMetrics:
        if grade.tested_probability is None:
            return grade
        return grade.model_copy(
            update={
                "jeffreys_p": source and source.jeffreys_p,
                "correlated_binomial_p": source and source.correlated_binomial_p,
                "test_period": period_name,
            }
        )

    sources = {grade.name: grade for grade in period_backtest.grades}
    return GradeBacktest(
        [copy_tests(grade, sources.get(grade.name)) for grade in backtest.grades],
        backtest.total and copy_tests(backtest.total, period_backtest.total),
    )
