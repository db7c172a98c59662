"""The rating system as a whole: AUC and concentration against the initial ones, and migration."""

import math

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.grades import has_grade_column, select_assessed_rows, select_rating_rows
from reporter.analyses.homogeneity import evaluate_homogeneity
from reporter.analyses.migration import evaluate_migration, select_transitions
from reporter.analyses.period_tests import has_two_classes
from reporter.arrays import MISSING_CODE, FloatArray, IntArray, make_row_indexer
from reporter.predictions import ModelOutput, Predictions, Role
from reporter.records import Estimate
from reporter.results.rating import InitialRating, Migration, Rating
from reporter.stats.auc import compute_aucs, compute_roc_counts
from reporter.stats.rating import (
    compute_coefficient_of_variation,
    compute_concentration_p,
    compute_herfindahl_index,
    compute_upper_tail_p,
)
from reporter.stats.undefined import REASON_NO_OUTCOMES, try_estimate

REASON_NO_GRADE_ORDER = "no_grade_order"


def analyze_rating(context: AnalysisContext) -> Rating:
    """Evaluate the grades themselves, which do not depend on a model except for their order."""
    current = select_assessed_rows(context.held_out)
    assert current.ratings is not None
    order, is_ordered = _order_grades(context, current)
    auc, variance = estimate_grade_auc(current, order, is_ordered)
    variation, herfindahl = _measure_concentration(current, order)
    exposure_herfindahl = None
    if current.exposures is not None:
        is_blank = np.isnan(current.exposures)
        amounts = np.where(is_blank, 0, current.exposures)
        _, exposure_herfindahl = _measure_concentration(current, order, amounts)
        if row_count := current.targets[is_blank].source_row_count:
            context.omissions.add_entry("grade_exposure", "blank_exposure", row_count)

    initial = _find_initial_rating(context, order, is_ordered)
    statistic = concentration_p = None
    if initial and initial.auc is not None and auc.value is not None and variance:
        statistic = (initial.auc - auc.value) / math.sqrt(variance)
    has_same_scale = initial is not None and initial.grade_count == len(order)
    initial_variation = initial.coefficient_of_variation if initial else None
    if has_same_scale and variation is not None and initial_variation is not None:
        concentration_p = compute_concentration_p(variation, initial_variation, len(order))
    return Rating(
        asset_correlation=context.options.rating.asset_correlation,
        has_master_scale=bool(current.ratings.master_scale),
        grade_count=len(order),
        auc=auc,
        auc_variance=variance,
        coefficient_of_variation=variation,
        herfindahl=herfindahl,
        herfindahl_by_exposure=exposure_herfindahl,
        initial=initial,
        auc_statistic=statistic,
        auc_p=None if statistic is None else compute_upper_tail_p(statistic),
        concentration_p=concentration_p,
        homogeneity=evaluate_homogeneity(current) if current.has_evaluation_rows else [],
        migration=_analyze_migration(context, order, is_ordered),
    )


RATING = Analysis(analyze_rating, requires=[has_grade_column, has_two_classes])


def _sum_by_grade(predictions: Predictions, values: FloatArray | None = None) -> FloatArray:
    """Return the weighted sum of `values`, by default of ones, for each code of the ratings."""
    assert predictions.ratings is not None
    grades, weights = predictions.ratings.grades, predictions.targets.weights
    if values is not None:
        weights = values if weights is None else values * weights
    # The offset puts the missing grades in the first bin, which is dropped.
    totals = np.bincount(grades.codes.astype(np.intp) + 1, weights, len(grades.names) + 1)
    return totals[1:].astype(np.float64)


def _order_grades(context: AnalysisContext, current: Predictions) -> tuple[IntArray, bool]:
    """Return the codes of the grades, best first, and whether that order is free of ties."""
    assert current.ratings is not None
    if scale := current.ratings.master_scale:
        return np.arange(len(scale)), True
    champion, models = context.options.rating.champion, current.models
    index = min(
        range(len(models)),
        key=lambda index: (models[index].name != champion, not models[index].has_threshold),
    )

    def compute_mean_scores(predictions: Predictions) -> FloatArray:
        totals = _sum_by_grade(predictions)
        sums = _sum_by_grade(predictions, predictions.models[index].scores)
        return sums / np.where(totals > 0, totals, np.nan)

    means = compute_mean_scores(current)
    if np.isnan(means).any():
        # A grade without evaluation rows takes its rank from the other scored rows.
        is_scored = ~np.isin(context.predictions.roles, [Role.PURGED, Role.TRAINING_ONLY])
        scored = select_rating_rows(context.predictions, make_row_indexer(is_scored))
        means = np.where(np.isnan(means), compute_mean_scores(scored), means)
    order = np.argsort(means, kind="stable")[: np.count_nonzero(~np.isnan(means))]
    has_ties = np.isclose(means[order][1:], means[order][:-1], rtol=1e-12, atol=0).any()
    return order, not has_ties


def estimate_grade_auc(
    predictions: Predictions, order: IntArray, is_ordered: bool
) -> tuple[Estimate, float | None]:
    """Return the AUC of the grades in `order` and its variance, on the rows with an outcome."""
    assert predictions.ratings is not None
    if not is_ordered:
        return Estimate.make_undefined(REASON_NO_GRADE_ORDER), None
    # The last entry is for `MISSING_CODE`.
    lookup = np.full(len(predictions.ratings.grades.names) + 1, float(MISSING_CODE))
    lookup[order] = np.arange(len(order))
    ranks = lookup[predictions.ratings.grades.codes]
    is_usable = (ranks != MISSING_CODE) & (predictions.roles != int(Role.PENDING))
    if not is_usable.any():
        return Estimate.make_undefined(REASON_NO_OUTCOMES), None
    rows = make_row_indexer(is_usable)
    targets = predictions.targets[rows]
    curves = compute_roc_counts(ModelOutput("grade", "rank", ranks[rows]), targets)
    statistics = compute_aucs(targets, 2, [curves])
    return try_estimate(statistics.estimate_auc, 0), statistics.get_variance(0)


def _measure_concentration(
    predictions: Predictions, order: IntArray, amounts: FloatArray | None = None
) -> tuple[float | None, float | None]:
    """Return the coefficient of variation and the Herfindahl index, by count or by `amounts`."""
    totals = _sum_by_grade(predictions, amounts)[order]
    if len(totals) < 2 or not totals.any():
        return None, None
    variation = compute_coefficient_of_variation(totals)
    return variation, compute_herfindahl_index(variation, len(totals))


def _find_initial_rating(
    context: AnalysisContext, order: IntArray, is_ordered: bool
) -> InitialRating | None:
    """Measure the reference sample, or else carry the baseline's initial values forward."""
    if (reference := context.timeline.reference_sample) is not None:
        variation, herfindahl = _measure_concentration(reference, order)
        return InitialRating(
            name=context.timeline.reference_name,
            auc=estimate_grade_auc(reference, order, is_ordered)[0].value,
            grade_count=len(order),
            coefficient_of_variation=variation,
            herfindahl=herfindahl,
        )
    options, baseline = context.options, context.options.baseline
    if baseline is None or options.resets_reference or baseline.setup.grade != options.grade_column:
        return None
    if (rating := baseline.rating) is None:
        return None
    # A drift report has no AUC, so the first report with outcomes supplies the initial values.
    if rating.initial and (rating.initial.auc is not None or rating.auc.value is None):
        return rating.initial
    return InitialRating(
        name=f"the report of {baseline.document.date.isoformat()}",
        auc=rating.auc.value,
        grade_count=rating.grade_count,
        coefficient_of_variation=rating.coefficient_of_variation,
        herfindahl=rating.herfindahl,
    )


def _analyze_migration(
    context: AnalysisContext, order: IntArray, is_ordered: bool
) -> Migration | None:
    ratings, omissions = context.predictions.ratings, context.omissions
    assert ratings is not None
    if ratings.has_ambiguous_ids:
        omissions.add_entry("migration", "id_repeats_in_period")
    if ratings.origins is None:
        return None
    if not is_ordered:
        omissions.add_entry("migration", REASON_NO_GRADE_ORDER)
        return None
    names = [ratings.grades.names[code] for code in order]
    transitions = select_transitions(context.predictions, names)
    if transitions.unranked_row_count:
        omissions.add_entry("unranked_migration", "unranked_grade", transitions.unranked_row_count)
    column = context.options.rating.previous_grade_column
    return omissions.try_compute("migration", lambda: evaluate_migration(transitions, column))
