"""The check of the weak slices."""

from reporter.checks.calibration import REASON_IMMATURE_OUTCOMES, check_calibration
from reporter.checks.scopes import CheckContext
from reporter.results.checks import REASON_INCONCLUSIVE, Check, Status
from reporter.results.slices import MEASURE_REPEATED_SEGMENT, SLICE_FINDING_LEVEL, WeakSlice


def check_weak_slices(context: CheckContext) -> list[Check]:
    """Return a check for each weak slice, or one green check if the search found none."""
    model = context.model
    if model.slice_search is None:
        return []
    checks = [_assess_slice(context, weak_slice) for weak_slice in model.weak_slices]
    withheld_checks = [
        _build_check(context, item.crossed_bound, item.has_event_shortfall, item.p_adjusted)
        for item in model.slice_search.withheld_slices
    ]
    # Withheld slices have no names to tell them apart, so the worst stands for all.
    checks += sorted(withheld_checks, key=lambda check: check.precedence)[:1]
    return checks or [Check(code="weak_slice", model=model.name, status="green", scope="slice")]


def _build_check(
    context: CheckContext, bound: float | None, has_event_shortfall: bool, p_adjusted: float
) -> Check:
    """Return the check of a slice, without its name and its ratio."""
    reason = None
    if bound is not None and context.immature_periods and has_event_shortfall:
        reason = REASON_IMMATURE_OUTCOMES
    elif bound is not None and p_adjusted >= SLICE_FINDING_LEVEL:
        reason = REASON_INCONCLUSIVE
    status: Status = "green" if bound is None else "amber"
    return Check(
        code="weak_slice",
        model=context.model.name,
        status="not_assessed" if reason else status,
        scope="slice",
        limit=bound,
        p_adjusted=p_adjusted,
        reason=reason,
    )


def _assess_slice(context: CheckContext, weak_slice: WeakSlice) -> Check:
    results = context.results
    ratio, bound, uses_non_events = weak_slice.measure_error(results.setup.limits["calibration"])
    has_event_shortfall = weak_slice.observed_events < weak_slice.expected_events
    check = _build_check(context, bound, has_event_shortfall, weak_slice.p_adjusted).model_copy(
        update={
            "subject": weak_slice.name,
            "measure": "observed_over_expected",
            "label": results.data.classes[0] if uses_non_events else None,
            "value": ratio,
        }
    )
    if _is_reported_segment(context, weak_slice, check):
        return check.model_copy(update={"measure": MEASURE_REPEATED_SEGMENT})
    return check


def _is_reported_segment(context: CheckContext, weak_slice: WeakSlice, check: Check) -> bool:
    """Return whether `weak_slice` is a segment whose calibration check says as much as `check`."""
    column, value = weak_slice.conditions[0].column, weak_slice.conditions[0].value
    group_count = sum(segment.column == column for segment in context.model.segments)
    if len(weak_slice.conditions) > 1 or not group_count:
        return False
    # After recalibration, the error of one of two groups shows in the other one too.
    return any(
        other.column == column
        and (other.subject == value or group_count == 2)
        and (other.is_finding or (other.is_inconclusive and not check.is_finding))
        for other in check_calibration(context)
    )
