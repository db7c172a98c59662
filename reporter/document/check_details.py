"""The clause that gives the value and the scope of a single check."""

from reporter.document.context import ReportContext
from reporter.document.drift_reference import describe_reference
from reporter.document.formatting import (
    format_amount,
    format_count,
    format_decimal,
    format_exact,
    format_percent,
    format_signed,
)
from reporter.document.policy import describe_budget_excess
from reporter.results.checks import Check
from reporter.results.robustness import NOISE_LEVELS
from reporter.text import format_list

_MAX_VALUE_DECIMALS = 6
_MIN_PRINTED_RATIO = 0.01


def format_segment(column: str, group: str) -> str:
    """Format a segment as a condition, such as "product = card" or "age < 25"."""
    return f"{column} {group}" if group.startswith(tuple("<>≤≥")) else f"{column} = {group}"


def describe_scope(check: Check) -> str:
    """Return a phrase with a leading space, such as " in grade B", or "" for all rows."""
    if check.scope == "overall" or check.subject is None:
        return ""
    if check.scope == "slice":
        return f" where {check.subject}"
    periods = f" in {check.periods}" if check.periods else ""
    if check.scope == "segment" and check.column:
        return f" where {format_segment(check.column, check.subject)}{periods}"
    nouns = {"grade": "grade ", "class": "class ", "band": "score band ", "sample": "sample "}
    return f" in {nouns.get(check.scope, '')}{check.subject}{periods}"


def _format_ratio(check: Check) -> str:
    """Format the value with two decimals, qualified if it would otherwise equal its limit."""
    text = format_decimal(check.value, 2)
    if check.value == check.limit or text != format_decimal(check.limit, 2):
        return text
    return f"just {'over' if (check.value or 0) > (check.limit or 0) else 'under'} {text}"


def _format_against_limit(check: Check, min_decimals: int) -> str:
    """Format the value with enough decimals to differ from its limit."""
    for decimals in range(min_decimals, _MAX_VALUE_DECIMALS + 1):
        text = format_decimal(check.value, decimals)
        if text != format_decimal(check.limit, decimals):
            break
    return text


def describe_calibration(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on calibration."""
    value, location = _format_ratio(check), describe_scope(check)
    if check.measure == "slope":
        comparison = "more extreme" if (check.value or 0) < 1 else "less extreme"
        return f"probabilities are {comparison} than the outcomes{location} (slope {value})"
    cases = (context.get_class_noun(check.label) if check.label else context.positive).plural
    if check.value == 0:
        return f"none of the predicted {cases} occurred{location}"
    if check.value is not None and check.value < _MIN_PRINTED_RATIO:
        value = f"under {_MIN_PRINTED_RATIO}"
    return f"{value} times as many {cases} occurred as predicted{location}"


def describe_weak_slice(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on weak slice."""
    if check.subject is None:
        return "the outcomes differ from the scores in a slice that is too small to disclose"
    cases = (context.get_class_noun(check.label) if check.label else context.positive).plural
    return (
        f"{_format_ratio(check)} times as many {cases} as the scores imply{describe_scope(check)}"
    )


def describe_auc(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on AUC."""
    measure = "labels as good as an AUC of" if check.measure == "implied_auc" else "AUC"
    if check.label:
        measure = f"{context.quote_class_label(check.label)} has an AUC of"
    value = _format_against_limit(check, 3)
    return f"{measure} {value}{describe_scope(check)} (limit {format_decimal(check.limit, 2)})"


def describe_leakage(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on leakage."""
    match check.reason:
        case "rows":
            rows = f"{format_amount(check.value)} of the {context.row_count_text}"
            return f"{rows} are exact copies of training rows"
        case "clusters":
            values = f"{format_count(check.value or 0, 'value')} of {context.results.setup.cluster}"
            return (
                f"{values} occur in both {'samples' if context.results.setup.sample else 'files'}"
            )
        case "training_rows":
            is_evaluation = check.measure == "evaluation"
            rows = "evaluated rows" if is_evaluation else "rows that tune its threshold"
            return f"it was trained on about {format_percent(check.value, 0)} of the {rows}"
        case "revealing_values":
            percent = format_percent(check.value, 0)
            return f"{check.subject} alone identifies {percent} of one class"
        case "implausible_auc":
            auc, other_auc = format_decimal(check.value), format_decimal(check.limit)
            return f"AUC {auc}, where another model reaches {other_auc}"
    return f"{check.subject} alone nearly gives the outcome (AUC {format_decimal(check.value)})"


def describe_psi(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on PSI."""
    stability = context.results.model(str(check.model)).stability
    assert stability is not None
    setup, current, location = context.results.setup, check.subject, ""
    reference = (
        setup.reference_sample
        if check.scope == "sample"
        else describe_reference(stability.reference)
    )
    if check.scope == "segment":
        is_sample = setup.sample is not None and not context.results.monitoring.periods
        current = setup.evaluation_sample if is_sample else stability.latest.name
        location = describe_scope(check)
    values = f"PSI {_format_against_limit(check, 2)}, limit {format_decimal(check.limit, 2)}"
    return f"{current} differs from {reference}{location} ({values})"


def describe_input_drift(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on input drift."""
    if check.measure == "csi":
        return f"{check.subject}, CSI {format_decimal(check.value)} in {check.label}"
    return f"{check.subject}, PSI {format_decimal(check.value)}"


def describe_gini_drop(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on Gini drop."""
    reference = " against the earlier periods" if check.measure == "since_earlier_periods" else ""
    if check.scope == "sample":
        reference = f" against {context.results.setup.reference_sample}"
    elif check.scope == "segment" and check.label:
        reference = f" in {check.label}"
    if (gini := check.reference_gini) is not None:
        current_gini = gini * (1 - (check.value or 0))
        reference += f", from {format_signed(gini)} to {format_signed(current_gini)}"
    drop = f"Gini down {format_percent(check.value, 0)}{describe_scope(check)}{reference}"
    return f"{drop} (limit {format_percent(check.limit, 0)})"


def describe_fairness(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on fairness."""
    disadvantaged, advantaged = check.subject, check.label
    if check.measure != "adverse_impact_ratio":
        disadvantaged, advantaged = advantaged, disadvantaged
    periods = f" in {check.periods}" if check.periods else ""
    return (
        f"{format_segment(str(check.column), str(disadvantaged))} gets the favourable decision "
        f"{_format_ratio(check)} times as often as {advantaged}{periods} "
        f"(limit {format_decimal(check.limit, 2)})"
    )


def describe_robustness(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on robustness."""
    cause = f"noise of {NOISE_LEVELS[0]} standard deviations"
    if check.measure == "auc_loss":
        loss = _format_against_limit(check, 3)
        return f"{cause} lowers the AUC by {loss} (limit {format_decimal(check.limit, 2)})"
    rate, limit = format_percent(check.value), format_percent(check.limit)
    return f"{cause} changes {rate} of the decisions (limit {limit})"


def describe_cutoff(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on cutoff."""
    match check.measure:
        case "no_true_positives":
            return f"the cut-off catches no {context.positive.singular}"
        case "flags_all":
            percent = format_percent(check.value)
            return f"{percent} of the {context.negative.plural} are {context.flagged}"
        case "flags" | "flag_rate":
            return describe_budget_excess(check, context)
        case "cost_over_no_flags":
            cost, no_flag_cost = format_amount(check.value), format_amount(check.limit)
            return f"it costs {cost}, and {context.no_flag_policy} {no_flag_cost}"
        case "cost_saving":
            saving, limit = format_percent(check.value, 0), format_percent(check.limit, 0)
            return f"its recommended threshold costs {saving} less than its cut-off (limit {limit})"
    rate_name = "false positive rate" if check.measure == "fpr" else check.measure
    rate, cap = format_percent(check.value), format_percent(check.limit)
    return f"its {rate_name} is {rate}, against your cap of {cap}"


def describe_exclusions(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on exclusions."""
    cases = context.case_noun
    if label := check.label if check.scope == "sample" else check.subject:
        cases = context.get_class_noun(label).plural
    if check.scope == "sample":
        cases += describe_scope(check)
    is_only_cause = all(
        entry.column == check.column
        for entry in context.results.data.set_aside
        if entry.reason not in ("immature", "filter", "not_data")
    )
    cause = (
        f", {'all' if is_only_cause else 'mostly'} for blanks in {check.column}"
        if check.column
        else ""
    )
    return f"{format_percent(check.value)} of the {cases} could not be used{cause}"


def describe_event_join(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on event join."""
    event, events = context.event
    if check.reason == "orphans":
        return f"{format_percent(check.value)} of the listed {events} match no scored row"
    row_count = format_decimal(1 + (check.value or 0), 1)
    return f"each listed {event} was given to {row_count} rows on average"


def describe_immature_outcomes(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on immature outcomes."""
    return (
        f"in {check.subject} the {context.event.singular} rate falls to "
        f"{format_percent(check.value)}, from {format_percent(check.limit)} up to {check.label}"
    )


def describe_majority_baseline(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on majority baseline."""
    point = context.results.model(str(check.model)).at_cutoff
    location = ""
    if point is not None and point.threshold is not None:
        location = f" at a cut-off of {format_exact(point.threshold)}"
    accuracy, majority_rate = format_percent(check.value), format_percent(check.limit)
    return f"{accuracy} right{location} (guessing: {majority_rate})"


def describe_few_events(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on few events."""
    cases = context.get_class_noun(check.subject or "").format_count(round(check.value or 0))
    return f"only {cases}, so intervals are wide"


def describe_missed_classes(check: Check, context: ReportContext) -> str:
    """Return the clause for a check on missed classes."""
    point = context.results.model(str(check.model)).at_cutoff
    assert point is not None
    labels = (context.quote_class_label(report.label) for report in point.missed_classes)
    return format_list(labels, max_items=3)
