"""Checks on how well a model separates the classes."""

import math
from collections.abc import Iterator
from itertools import pairwise
from statistics import NormalDist

from reporter.checks.assessment import Measurement, ScopeKey, get_finding_status, make_fixed_limit
from reporter.checks.scopes import CheckContext, rescale_balanced_accuracy
from reporter.records import Estimate
from reporter.results.checks import (
    MIN_RELIABLE_CLASS_SIZE,
    MIN_USEFUL_AUC,
    PERFECT_AUC,
    Check,
    Status,
)
from reporter.results.monitoring import GradeMetrics
from reporter.stats.significance import Proportion

RANDOM_AUC = 0.5


def check_score_direction(context: CheckContext) -> list[Check]:
    """Check in every scope that the AUC is not below 0.5. The first check is on all rows."""
    overall, *measurements = _measure_discrimination(context, RANDOM_AUC)
    red_limit = make_fixed_limit("red", low=RANDOM_AUC)
    # An interval that excludes 0.5 is enough for red, since a wrong sign is a common mistake.
    checks = context.assess_measurements(
        "reversed_score", [overall], red_limit, levels=(0.05, 0.05)
    )
    if not checks[0].is_finding:
        segments = [
            measurement for measurement in measurements if measurement.scope.kind == "segment"
        ]
        other_scopes = [
            measurement for measurement in measurements if measurement.scope.kind != "segment"
        ]
        checks += context.assess_measurements("reversed_score", other_scopes, red_limit)
        checks += context.assess_measurements(
            "reversed_segment", segments, make_fixed_limit("amber", low=RANDOM_AUC)
        )
    return checks


def check_low_auc(context: CheckContext) -> list[Check]:
    """Check the AUC against `MIN_USEFUL_AUC`, unless the score is constant or reversed."""
    if context.model.is_constant or check_score_direction(context)[0].is_finding:
        return []
    limit = make_fixed_limit("amber", low=MIN_USEFUL_AUC)
    return context.assess_measurements(
        "low_auc", _measure_discrimination(context, MIN_USEFUL_AUC), limit
    )


def check_auc_limit(context: CheckContext) -> list[Check]:
    """Check the AUC in every scope against the user's limit, if there is one."""
    limit = context.results.setup.limits["auc"]
    if not limit.set_by_user:
        return []
    min_auc = limit.amber[0] or limit.red[0] or 0
    return context.assess_measurements("auc", _measure_aucs(context, min_auc))


def check_grade_order(context: CheckContext) -> list[Check]:
    """Check that no grade has a significantly lower event rate than the next safer grade."""
    measurements = [
        _measure_grade_step(safer, riskier)
        for safer, riskier in pairwise(context.model.grades)
        if riskier.is_ranked_after(safer)
    ]
    limit = make_fixed_limit("amber", low=0)
    return context.assess_measurements("grade_order", measurements, limit)


def check_constant_score(context: CheckContext) -> list[Check]:
    """Check that the output varies. A constant is red, or amber for a dummy classifier."""
    model = context.model
    is_dummy = model.fit is not None and model.fit.estimator == "DummyClassifier"
    status: Status = "green"
    if model.is_constant:
        status = "amber" if is_dummy else "red"
    return [Check(code="constant_score", model=model.name, status=status)]


def check_perfect_score(context: CheckContext) -> list[Check]:
    """Check for an AUC of at least `PERFECT_AUC`, or predicted labels without errors."""
    model = context.model
    has_no_errors = model.kind == "label" and model.at_cutoff and not model.at_cutoff.error_count
    # Each fold may be perfect by itself while the pooled scores overlap.
    pooled_auc = model.one_vs_rest.weighted_auc if model.one_vs_rest else model.auc
    is_perfect = bool(has_no_errors) or (pooled_auc.value or 0) >= PERFECT_AUC
    checks = [Check(code="perfect_score", model=model.name, status=get_finding_status(is_perfect))]
    return checks + [
        Check(
            code="perfect_score",
            model=model.name,
            status="amber",
            scope="sample",
            subject=sample.name,
        )
        for sample in model.samples
        if not is_perfect
        and (sample.auc.value or 0) >= PERFECT_AUC
        and sample.smallest_class >= MIN_RELIABLE_CLASS_SIZE
    ]


def _measure_grade_step(safer: GradeMetrics, riskier: GradeMetrics) -> Measurement:
    in_safer = Proportion.from_wilson_interval(safer.event_rate)
    in_riskier = Proportion.from_wilson_interval(riskier.event_rate)
    return Measurement(
        ScopeKey("grade", riskier.name),
        value=in_riskier.rate - in_safer.rate,
        p_value=in_riskier.compute_difference_p(in_safer),
        label=safer.name,
        is_small=in_safer.event_count + in_riskier.event_count < MIN_RELIABLE_CLASS_SIZE,
    )


def _measure_aucs(context: CheckContext, null_value: float) -> list[Measurement]:
    return [
        Measurement.from_estimate(scope.key, scope.auc, null_value, is_small=scope.is_small)
        for scope in context.scopes
        if scope.auc is not None
    ]


def _measure_discrimination(context: CheckContext, null_value: float) -> list[Measurement]:
    """Return the AUC in each scope, all rows first; for predicted labels, the implied AUC."""
    if context.model.kind == "label" and context.model.at_cutoff is not None:
        return list(_measure_implied_aucs(context, null_value))
    return _measure_aucs(context, null_value) + [
        Measurement.from_estimate(scope.key, auc, null_value, label=label)
        for scope in context.scopes
        if scope.group is not None
        for label, auc in scope.group.class_aucs.items()
    ]


def _measure_implied_aucs(context: CheckContext, null_value: float) -> Iterator[Measurement]:
    point, class_count = context.model.at_cutoff, len(context.results.data.classes)
    assert point is not None
    balanced_accuracy = rescale_balanced_accuracy(
        point.get_metric("balanced_accuracy"), class_count
    )
    overall_auc = (
        _compute_implied_auc(point.recall, point.get_metric("fpr"))
        if class_count == 2
        else balanced_accuracy
    )
    is_small = context.scopes[0].is_small
    yield Measurement.from_estimate(
        ScopeKey(), overall_auc, null_value, measure="implied_auc", is_small=is_small
    )
    # The balanced accuracy of labels that flag few cases is near chance in every group by design.
    if (balanced_accuracy.value or 0) >= MIN_USEFUL_AUC:
        for scope in context.scopes:
            if scope.group is not None and scope.group.balanced_accuracy is not None:
                estimate = rescale_balanced_accuracy(scope.group.balanced_accuracy, class_count)
                yield Measurement.from_estimate(
                    scope.key, estimate, null_value, measure="implied_auc", is_small=scope.is_small
                )


def _compute_implied_auc(recall: Estimate, false_positive_rate: Estimate) -> Estimate:
    """Return the AUC of the symmetric binormal ROC curve through one operating point."""
    normal = NormalDist()

    def compute_auc(*rates: float | None) -> float:
        recall_z, false_positive_z = (
            normal.inv_cdf(min(max(rate or 0, 1e-9), 1 - 1e-9)) for rate in rates
        )
        return normal.cdf((recall_z - false_positive_z) / math.sqrt(2))

    return Estimate(
        value=compute_auc(recall.value, false_positive_rate.value),
        low=compute_auc(recall.low, false_positive_rate.high),
        high=compute_auc(recall.high, false_positive_rate.low),
    )
