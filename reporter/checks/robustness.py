"""The check that small noise in a model's inputs leaves its ranking and decisions intact."""

from reporter.checks.assessment import Measurement, ScopeKey, assess_measurements, make_fixed_limit
from reporter.checks.scopes import CheckContext
from reporter.results.checks import Check
from reporter.results.robustness import MAX_AUC_LOSS, MAX_CHANGED_RATE

_SIGNIFICANCE_LEVELS = (0.01, 0.01)


def check_robustness(context: CheckContext) -> list[Check]:
    """Check the lowest noise level, and return the worse of its two measures."""
    name, robustness = context.model.name, context.model.robustness
    if robustness is None:
        return [
            Check(code="robustness", model=name, status="not_assessed", reason=omission.reason)
            for omission in context.results.not_assessed
            if (omission.topic, omission.model) == ("robustness", name)
        ]
    level = robustness.levels[0]
    # A model that flags 1% of the cases could replace them all within a limit of 10%.
    max_changed_rate = min(MAX_CHANGED_RATE, robustness.minority_rate or 1)
    checks = []
    for measure, estimate, bound in (
        ("changed_rate", level.changed_rate, max_changed_rate),
        ("auc_loss", level.auc_loss, MAX_AUC_LOSS),
    ):
        measurement = Measurement.from_estimate(ScopeKey(), estimate, bound, measure=measure)
        limit = make_fixed_limit("amber", high=bound)
        checks += assess_measurements(
            "robustness", name, [measurement], limit, _SIGNIFICANCE_LEVELS
        )
    return [min(checks, key=lambda check: check.precedence)]
