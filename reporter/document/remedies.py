"""The remedy for one finding."""

from reporter.document.check_details import describe_scope
from reporter.document.context import ReportContext
from reporter.document.cutoff_advice import describe_cutoff_action
from reporter.document.findings import Finding
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.moved_inputs import describe_moved_inputs
from reporter.results.checks import Check
from reporter.results.monitoring import get_latest_period_name

MAX_PERCENT_RATIO = 0.03
"""Observed over expected is about 0.01 when percentages are read as probabilities."""


def describe_action(context: ReportContext, finding: Finding, model_name: str) -> str:
    """Return the remedy for `finding`, which must be relevant to `model_name`."""
    if finding.status == "not_assessed":
        return CHECK_MESSAGES["lost_check"].action
    check = next(check for check in finding.checks if check.model in (None, model_name))
    scope_text = describe_scope(check)
    is_ratio, value = check.measure == "observed_over_expected", check.value or 0

    if check.code == "reversed_score" and check.scope != "overall":
        return f"Do not rely on {model_name}{scope_text}: check how that score was exported."
    if check.code == "reversed_score" and _was_ranked_correctly(context, model_name):
        return f"Do not rely on {model_name} on these rows: check how that score was exported."
    if check.code == "reversed_score" and check.measure == "implied_auc":
        return f"Check whether the labels of {model_name} are coded the other way round."
    if check.code == "weak_slice" and check.subject is None:
        return (
            "To see the withheld slice, run a confidential report with a lower minimum group size."
        )
    if check.code == "calibration" and check.scope == "segment":
        return (
            f"Find out why the probabilities of {model_name} are off{scope_text} before using "
            "them there."
        )
    if check.code == "gini_drop" and check.scope == "segment":
        return f"Find out why the ranking of {model_name} has weakened{scope_text}."
    if check.scope == "sample" and check.subject != context.results.setup.evaluation_sample:
        topic = CHECK_MESSAGES[check.code].topic
        return f"Find out why {model_name} fails the check on {topic}{scope_text}."
    if check.code == "psi" and (action := describe_moved_inputs(context.results, check)):
        return action
    if check.code == "cutoff" and (action := describe_cutoff_action(context, check)):
        return action
    if is_ratio and check.scope == "overall" and value < MAX_PERCENT_RATIO:
        return f"Check whether the scores of {model_name} are percentages."

    location = scope_text if check.scope in ("segment", "grade", "class", "slice") else ""
    action = CHECK_MESSAGES[check.code].action.format(
        model=model_name, location=location, cases=context.case.plural, events=context.event.plural
    )
    if check.code == "calibration" and _is_judged_on_master_scale(context, check, model_name):
        action = f"Review the probabilities of the master scale{location}."
    # Too few events in the latest rows may only mean that their outcomes are not yet mature.
    rows_name = _get_latest_rows_name(context, check)
    if is_ratio and value < 1 and rows_name and not context.results.setup.has_declared_maturity:
        return (
            f"Confirm that the outcomes of {rows_name} are complete; "
            f"if so, {action[0].lower()}{action[1:]}"
        )
    return action


def _get_latest_rows_name(context: ReportContext, check: Check) -> str | None:
    """Return the name of the rows of `check`, if they follow earlier ones; else None."""
    if check.scope != "overall":
        return check.subject if check.scope == "period" else None
    monitoring, setup = context.results.monitoring, context.results.setup
    if monitoring.baseline and len(monitoring.periods) <= 1:
        return get_latest_period_name(monitoring.periods) or "this run"
    return setup.evaluation_sample if setup.sample else None


def _was_ranked_correctly(context: ReportContext, model_name: str) -> bool:
    """Return whether the AUC in the reference is above 0.5, which rules out a wrong setting."""
    model = context.results.model(model_name)
    if model.samples:
        return (model.samples[0].auc.low or 0) > 0.5
    return model.stability is not None and (model.stability.reference.auc.low or 0) > 0.5


def _is_judged_on_master_scale(context: ReportContext, check: Check, model_name: str) -> bool:
    """Return whether the calibration `check` tests the master scale instead of the scores."""
    rating = context.results.rating
    if rating is None or not rating.has_master_scale:
        return False
    return check.scope == "grade" or context.results.model(model_name).calibration is None
