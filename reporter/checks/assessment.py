"""Assessment of measurements against a limit, by effect size and significance."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from reporter.records import Estimate
from reporter.results.checks import (
    BREAKDOWN_SIGNIFICANCE_LEVELS,
    REASON_INCONCLUSIVE,
    REASON_TOO_FEW_CASES,
    SIGNIFICANCE_LEVELS,
    Check,
    Scope,
    Status,
    find_crossed_bound,
)
from reporter.results.metadata import Limit
from reporter.stats.significance import Z_95, adjust_holm, compute_two_sided_p


@dataclass(frozen=True)
class ScopeKey:
    """The identity of a subset of the rows. The default is all rows."""

    kind: Scope = "overall"
    name: str | None = None
    column: str | None = None
    """The column that defines a segment."""
    periods: str | None = None
    """The name of the latest periods, if a segment is restricted to them."""


@dataclass(frozen=True)
class Measurement:
    """A value to assess in one scope. `measure` and `label` are copied to the `Check`."""

    scope: ScopeKey
    value: float | None
    p_value: float | None = None
    """Two-sided, against the value that a model without the defect would have."""
    measure: str | None = None
    label: str | None = None
    is_small: bool = False
    """Whether the sample is so small that only a significant result counts."""
    reason: str | None = None
    """The code for why `value` is None."""
    reference_gini: float | None = None

    @classmethod
    def from_estimate(
        cls,
        scope: ScopeKey,
        estimate: Estimate,
        null_value: float,
        *,
        measure: str | None = None,
        label: str | None = None,
        is_small: bool = False,
    ) -> Self:
        """Build a measurement whose p-value tests `null_value` against the 95% interval."""
        z = Z_95 * estimate.compute_distance_in_half_widths(null_value)
        p_value = compute_two_sided_p(z)
        return cls(scope, estimate.value, p_value, measure, label, is_small, estimate.reason)


def get_finding_status(is_finding: bool) -> Status:
    """Return "amber" if `is_finding` is true, else "green"."""
    return "amber" if is_finding else "green"


def make_fixed_limit(status: Status, low: float | None = None, high: float | None = None) -> Limit:
    """Return a built-in limit that gives `status` outside the bounds `low` and `high`."""
    bounds, unbounded = (low, high), (None, None)
    amber, red = (bounds, unbounded) if status == "amber" else (unbounded, bounds)
    return Limit(amber=amber, red=red, set_by_user=False)


def assess_measurements(
    code: str,
    model_name: str | None,
    measurements: Iterable[Measurement],
    limit: Limit,
    levels: tuple[float, float] | None = None,
) -> list[Check]:
    """Return one check for each scope, with the worst status of its measurements.

    A built-in limit requires both effect size and significance; a user's limit applies to the
    point estimate. The measurements of one kind of scope are a family for Holm's correction.
    `levels` overrides the significance levels for amber and red.
    """
    families: dict[tuple[Scope, str | None], list[Measurement]] = defaultdict(list)
    for measurement in measurements:
        families[measurement.scope.kind, measurement.scope.periods].append(measurement)

    checks_by_scope: dict[ScopeKey, list[Check]] = defaultdict(list)
    for (kind, _), family in families.items():
        family_levels = levels or SIGNIFICANCE_LEVELS.get(kind, BREAKDOWN_SIGNIFICANCE_LEVELS)
        p_values = adjust_holm([None if item.value is None else item.p_value for item in family])
        for measurement, p_adjusted in zip(family, p_values, strict=True):
            check = _build_check(code, model_name, measurement, p_adjusted, limit, family_levels)
            checks_by_scope[measurement.scope].append(check)

    worst_by_scope = {
        scope: min(checks, key=lambda check: check.precedence)
        for scope, checks in checks_by_scope.items()
    }
    # A segment's latest periods are reported only if they are worse than the whole segment.
    return [
        check
        for scope, check in worst_by_scope.items()
        if scope.periods is None
        or check.is_worse_than(worst_by_scope.get(replace(scope, periods=None)))
    ]


def _build_check(
    code: str,
    model_name: str | None,
    measurement: Measurement,
    p_adjusted: float | None,
    limit: Limit,
    levels: tuple[float, float],
) -> Check:
    status, crossed_bound, reason = _assign_status(measurement, p_adjusted, limit, levels)
    scope = measurement.scope
    return Check(
        code=code,
        model=model_name,
        status=status,
        scope=scope.kind,
        subject=scope.name,
        column=scope.column,
        periods=scope.periods,
        measure=measurement.measure,
        label=measurement.label,
        value=measurement.value,
        limit=crossed_bound,
        reference_gini=measurement.reference_gini,
        p_adjusted=p_adjusted,
        reason=reason,
        set_by_user=limit.set_by_user and status != "not_assessed",
    )


def _assign_status(
    measurement: Measurement, p_adjusted: float | None, limit: Limit, levels: tuple[float, float]
) -> tuple[Status, float | None, str | None]:
    """Return the status, the bound that was crossed, and the reason if not assessed."""
    if measurement.value is None:
        return "not_assessed", None, measurement.reason
    # Bands and a segment's latest periods are many, small, and not chosen by the user.
    is_derived = measurement.scope.kind == "band" or measurement.scope.periods is not None
    needs_significance = measurement.is_small or is_derived or not limit.set_by_user
    is_amber_significant, is_red_significant = (
        p_adjusted is not None and p_adjusted < level for level in levels
    )
    amber_bound = find_crossed_bound(measurement.value, limit.amber)
    red_bound = find_crossed_bound(measurement.value, limit.red)
    if red_bound is not None and (is_red_significant or not needs_significance):
        return "red", red_bound, None

    # Past a red-only limit, significance at the amber level still gives amber.
    bound = red_bound if amber_bound is None else amber_bound
    if bound is not None and (is_amber_significant or not needs_significance):
        return "amber", bound, None
    is_breakdown = measurement.scope.kind not in SIGNIFICANCE_LEVELS
    if bound is not None and not (measurement.is_small and is_breakdown):
        return "not_assessed", bound, REASON_INCONCLUSIVE
    if measurement.is_small:
        return "not_assessed", bound, REASON_TOO_FEW_CASES
    return "green", None, None
