"""Checks on a model's decisions. None of them assesses a conventional cutoff."""

from collections.abc import Iterator
from dataclasses import replace

from reporter.checks.assessment import Measurement, ScopeKey, get_finding_status, make_fixed_limit
from reporter.checks.calibration import REASON_IMMATURE_OUTCOMES
from reporter.checks.scopes import CheckContext, iter_segments
from reporter.records import Estimate
from reporter.results.checks import (
    MAX_COST_SAVING,
    MIN_ADVERSE_IMPACT_RATIO,
    MIN_RELIABLE_CLASS_SIZE,
    REASON_NO_OBJECTIVE,
    Check,
)
from reporter.results.models import ModelResults
from reporter.results.monitoring import SegmentMetrics
from reporter.results.performance import Cutoff
from reporter.rules import Rule
from reporter.stats.significance import Proportion

MAX_FALSE_POSITIVE_RATE = 0.99


def is_better_than_random(model: ModelResults) -> bool:
    """Return whether the AUC's interval, or for labels the balanced accuracy's, is above chance."""
    if model.auc.value is not None or model.at_cutoff is None:
        return (model.auc.low or 0) > 0.5
    class_count = sum(report.support > 0 for report in model.at_cutoff.per_class)
    return (model.at_cutoff.get_metric("balanced_accuracy").low or 0) > 1 / class_count


def check_threshold_exists(context: CheckContext) -> list[Check]:
    """Check that the configured rule selects a threshold."""
    model = context.model
    return [
        Check(
            code="no_threshold",
            model=model.name,
            status=get_finding_status(selection.threshold is None),
            reason=selection.reason,
        )
        for selection in model.rules
        if selection.rule == context.results.setup.rule and not model.is_constant
    ]


def check_cutoff(context: CheckContext) -> list[Check]:
    """Check the user's cutoff, or predicted labels, against the user's cap and costs.

    Only the worst result is returned.
    """
    model, point = context.model, context.model.at_cutoff
    is_binary = context.results.data.positive is not None
    if not is_binary or model.is_constant:
        return []
    checks = _check_budget(context)
    if point is not None and point.source != "convention":
        checks += [
            *_check_rule_cap(context, point),
            *_check_cutoff_cost(context, point),
            *_check_cutoff_scale(context, point),
        ]
        if point.source == "user" and not checks:
            name, reason = model.name, REASON_NO_OBJECTIVE
            return [Check(code="cutoff", model=name, status="not_assessed", reason=reason)]
    if any(check.reason == REASON_IMMATURE_OUTCOMES for check in checks):
        # Meeting a cap must not clear a finding on the cost, which was not tested.
        checks = [check for check in checks if check.status != "green"]
    return sorted(checks, key=lambda check: check.precedence)[:1]


def _check_budget(context: CheckContext) -> list[Check]:
    """Assess the flags at the cutoff against the budget, which needs no outcomes."""
    policy, rule = context.results.policy, Rule.from_string(context.results.setup.rule)
    usage = policy.get_usage(context.model.name, "cutoff") if policy else None
    if usage is None or rule.cap is None:
        return []
    measure, estimate = (
        ("flags", usage.flags) if rule.name == "max-flags" else ("flag_rate", usage.flag_rate)
    )
    # The tolerance absorbs the rounding error of a cutoff that exactly meets the budget.
    return _assess_cutoff_bound(context, measure, estimate, high=rule.cap * (1 + 1e-12))


def _check_rule_cap(context: CheckContext, point: Cutoff) -> list[Check]:
    rule = Rule.from_string(context.results.setup.rule)
    if rule.name == "max-fpr":
        return _assess_cutoff_bound(context, "fpr", point.get_metric("fpr"), high=rule.cap)
    if rule.name == "min-precision" and context.immature_periods:
        return _skip_immature_cutoff(context)
    if rule.cap is not None and not rule.is_budget:
        key = rule.name.removeprefix("min-")
        return _assess_cutoff_bound(context, key, point.get_metric(key), low=rule.cap)
    return []


def _check_cutoff_cost(context: CheckContext, point: Cutoff) -> list[Check]:
    no_flag_cost, recommended = context.results.data.no_flag_cost, context.model.recommended
    if point.cost is None or no_flag_cost is None:
        return []
    if context.immature_periods:
        return _skip_immature_cutoff(context)
    max_cost = no_flag_cost * (1 + 1e-9)
    checks = _assess_cutoff_bound(context, "cost_over_no_flags", point.cost, high=max_cost)
    rule = Rule.from_string(context.results.setup.rule)
    if rule.cap is not None or point.source != "user" or recommended is None:
        return checks
    # Costing less than no flags does not pass a cutoff that another threshold could beat.
    checks = [check for check in checks if check.status != "green"]
    saving = recommended.cost_saving
    if saving is None:
        measurement = Measurement(ScopeKey(), None, reason="no_cost_rule")
    else:
        total = point.cost.value or 1
        measurement = replace(
            Measurement.from_estimate(ScopeKey(), saving, 0, measure="cost_saving"),
            value=(saving.value or 0) / total,
        )
    limit = make_fixed_limit("amber", high=MAX_COST_SAVING)
    return checks + context.assess_measurements("cutoff", [measurement], limit)


def _skip_immature_cutoff(context: CheckContext) -> list[Check]:
    """Return the check of a cost or a precision, both of which missing events bias."""
    measurement = Measurement(ScopeKey(), None, reason=REASON_IMMATURE_OUTCOMES)
    return context.assess_measurements("cutoff", [measurement], make_fixed_limit("amber"))


def _check_cutoff_scale(context: CheckContext, point: Cutoff) -> list[Check]:
    """Detect a cutoff that flags no positive or nearly all cases, as one on another scale does."""
    is_small = context.results.data.smallest_class < MIN_RELIABLE_CLASS_SIZE
    # Under the cost rule either extreme can be optimal, and `_check_cutoff_cost` tests for that.
    if point.source != "user" or is_small or context.results.setup.rule == "cost":
        return []
    checks = []
    if point.recall.value == 0:
        name = context.model.name
        checks.append(Check(code="cutoff", model=name, status="amber", measure="no_true_positives"))
    fpr = point.get_metric("fpr")
    checks += _assess_cutoff_bound(context, "flags_all", fpr, high=MAX_FALSE_POSITIVE_RATE)
    # Only a cap or costs can pass a cutoff: one that avoids both extremes may still be useless.
    return [check for check in checks if check.status != "green"]


def _assess_cutoff_bound(
    context: CheckContext,
    measure: str,
    estimate: Estimate,
    low: float | None = None,
    high: float | None = None,
) -> list[Check]:
    """Assess `estimate` against one bound, `low` or `high`, which is also the null value."""
    measurement = Measurement.from_estimate(ScopeKey(), estimate, low or high or 0, measure=measure)
    limit = make_fixed_limit("amber", low, high)
    return context.assess_measurements("cutoff", [measurement], limit)


def check_majority_baseline(context: CheckContext) -> list[Check]:
    """Check that predicted labels beat either the majority class or random guessing."""
    model = context.model
    if model.kind != "label" or model.at_cutoff is None or model.is_constant:
        return []
    accuracy, majority_rate = model.at_cutoff.accuracy, max(context.results.data.class_proportions)
    status = get_finding_status(
        (accuracy.low or 0) <= majority_rate and not is_better_than_random(model)
    )
    return [
        Check(
            code="majority_guess",
            model=model.name,
            status=status,
            value=accuracy.value,
            limit=majority_rate,
        )
    ]


def check_missed_classes(context: CheckContext) -> list[Check]:
    """Check that multiclass predicted labels have no class with a recall near 0."""
    model, is_binary = context.model, context.results.data.positive is not None
    if is_binary or model.kind != "label" or model.at_cutoff is None or model.is_constant:
        return []
    missed_count = len(model.at_cutoff.missed_classes)
    return [
        Check(
            code="missed_classes",
            model=model.name,
            status=get_finding_status(missed_count > 0),
            value=missed_count,
        )
    ]


def check_fairness(context: CheckContext) -> list[Check]:
    """Check each segment's adverse impact ratio, at the user's or the recommended threshold."""
    if context.results.setup.favourable_class is None:
        return []
    model, point = context.model, context.model.active_point
    if context.results.is_drift_report:
        has_decisions = model.kind == "label" or context.results.data.positive is None
        has_decisions |= model.monitored_threshold is not None
    else:
        is_conventional = isinstance(point, Cutoff) and point.source == "convention"
        has_decisions = point is not None and not is_conventional
    if not has_decisions:
        measurements = [Measurement(ScopeKey(), None, reason="no_chosen_threshold")]
    else:
        measurements = list(_measure_segment_impacts(context))
    limit = make_fixed_limit("amber", low=MIN_ADVERSE_IMPACT_RATIO)
    return context.assess_measurements("fairness", measurements, limit)


def _measure_segment_impacts(context: CheckContext) -> Iterator[Measurement]:
    segments = dict(iter_segments(context.model))
    for key, segment in segments.items():
        if segment.ratios is None:
            continue
        reference = segments[replace(key, name=segment.ratios.against)]
        if reference.favourable_rate is not None:
            is_user_reference = segment.column in context.results.setup.reference_groups
            yield _measure_adverse_impact(key, segment, reference, is_user_reference)


def _measure_adverse_impact(
    key: ScopeKey, segment: SegmentMetrics, reference: SegmentMetrics, is_user_reference: bool
) -> Measurement:
    assert segment.favourable_rate is not None and reference.favourable_rate is not None
    segment_proportion = Proportion.from_wilson_interval(segment.favourable_rate)
    reference_proportion = Proportion.from_wilson_interval(reference.favourable_rate)
    min_case_count = min(segment_proportion.trial_count, reference_proportion.trial_count)
    measurement = Measurement(
        key,
        value=segment_proportion.rate / reference_proportion.rate
        if reference_proportion.rate
        else None,
        p_value=segment_proportion.compute_difference_p(reference_proportion),
        measure="adverse_impact_ratio",
        label=reference.name,
        is_small=round(min_case_count, 6) < MIN_RELIABLE_CLASS_SIZE,
        reason="no_favourable_decision",
    )
    if is_user_reference or segment_proportion.rate <= reference_proportion.rate:
        return measurement
    # The default reference, the largest group, can itself be the one at a disadvantage.
    inverse_ratio = reference_proportion.rate / segment_proportion.rate
    return replace(measurement, value=inverse_ratio, measure="inverse_adverse_impact_ratio")
