"""The advice on the user's cut-off: the remedy for a finding, or a request to confirm it."""

from reporter.document.context import ReportContext
from reporter.document.formatting import format_amount, format_exact, format_percent
from reporter.document.operating_points import format_flag_rate
from reporter.document.policy import get_period_noun
from reporter.results.checks import MIN_USEFUL_AUC, REASON_NO_OBJECTIVE, Check

MIN_RELATIVE_YOUDEN = 0.5
"""A cut-off is extreme if its Youden's J is significantly under this part of the recommended's."""


def describe_cutoff_action(context: ReportContext, check: Check) -> str:
    """Return the move to the recommended threshold that clears `check`, or "" if there is none."""
    model, policy = context.results.model(str(check.model)), context.results.policy
    current, proposed = model.at_cutoff, model.recommended
    # A threshold from these rules is not tuned to the objective that the cut-off misses.
    if current is None or proposed is None or proposed.rule in ("youden", "f1"):
        return ""
    if check.measure == "cost_over_no_flags" and proposed.rule != "cost":
        return ""
    old, new = current.rounded_threshold, proposed.rounded_threshold
    if old is None or new is None or current.confusion_matrix == proposed.confusion_matrix:
        return ""
    usage = policy.get_usage(model.name, "recommended") if policy else None
    if policy and policy.period_count and usage and check.measure == "flags":
        volumes = f"{format_amount(check.value)} to {format_amount(usage.flags.value)}"
        volumes += f" a {get_period_noun(context)}"
    else:
        volumes = " to ".join(format_flag_rate(context, point) for point in (current, proposed))
    return (
        f"{'Raise' if new > old else 'Lower'} the cut-off of {model.name} from {format_exact(old)} "
        f"to {format_exact(new)}, which takes {context.case.plural} {context.flagged} from "
        f"{volumes}."
    )


def has_unassessed_cutoff(context: ReportContext) -> bool:
    """Return whether the cut-off in use was tested against neither a cap nor its best cost."""
    model = context.incumbent
    return model is not None and any(
        (check.code, check.model) == ("cutoff", model.name)
        and check.reason in (REASON_NO_OBJECTIVE, "no_cost_rule")
        for check in context.results.checks
    )


def describe_unassessed_cutoff(context: ReportContext) -> list[str]:
    """Ask to confirm an extreme cut-off, or such predicted labels, that no check judges."""
    model = context.incumbent or context.primary_model
    current, proposed = model.at_cutoff, model.recommended
    if current is None or not context.is_binary:
        return []
    if proposed and has_unassessed_cutoff(context):
        # Youden's J is twice the excess of the balanced accuracy over 0.5.
        excess = (proposed.get_metric("balanced_accuracy").value or 0) - 0.5
        min_accuracy = 0.5 + MIN_RELATIVE_YOUDEN * excess
    elif model.kind == "label" and not any(
        check.model == model.name and (check.is_finding or check.code == "cutoff")
        for check in context.results.checks
    ):
        min_accuracy = MIN_USEFUL_AUC
    else:
        return []
    if (current.get_metric("balanced_accuracy").high or 1) >= min_accuracy:
        return []
    return [
        f"Confirm the cut-off of {model.name}, which no check judges: it catches "
        f"{format_percent(current.recall.value)} of the {context.positive.plural}, with "
        f"{format_flag_rate(context, current)} of {context.case.plural} {context.flagged}."
    ]
