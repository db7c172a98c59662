"""Sentences and labels for operating points: thresholds, rules and the resulting counts."""

from reporter.document.context import ReportContext
from reporter.document.formatting import (
    format_amount,
    format_count,
    format_exact,
    format_percent,
    to_sentence_case,
)
from reporter.document.policy import describe_budget, format_rate, get_period_noun
from reporter.document.reasons import describe_reason
from reporter.results.models import ModelResults
from reporter.results.performance import Cutoff, OperatingPoint, RecommendedThreshold
from reporter.rules import Rule
from reporter.text import format_list

LOW_PRECISION = 0.1
"""Below this precision, page 1 states how few flags are correct."""
_RULE_TEMPLATES = {
    "youden": "the highest Youden’s J (recall minus false positive rate)",
    "f1": "the highest F1",
    "cost": "the lowest cost",
    "max-fpr": "the highest recall with a false positive rate of at most {cap}",
    "min-recall": "the lowest false positive rate with at least {cap} recall",
    "min-precision": "the highest recall with at least {cap} precision",
    "max-flag-rate": "the highest recall within a budget of {budget}",
    "max-flags": "the highest recall within a budget of {budget}",
}
_RULE_NAME_TEMPLATES = {
    "youden": "Maximum Youden’s J",
    "f1": "Maximum F1",
    "cost": "Minimum cost",
    "max-fpr": "False positive rate at most {cap}",
    "min-recall": "Recall at least {cap}",
    "min-precision": "Precision at least {cap}",
    "max-flag-rate": "Budget of {budget}",
    "max-flags": "Budget of {budget}",
}


def list_operating_points(model: ModelResults) -> list[OperatingPoint]:
    """Return the cut-off and the recommended threshold, or only the latter if they are equal."""
    points = (model.at_cutoff, model.recommended)
    return list({point.rounded_threshold: point for point in points if point}.values())


def is_conventional_cutoff(point: OperatingPoint | None) -> bool:
    """Return whether `point` is a default cut-off, set by neither the user nor a rule."""
    return isinstance(point, Cutoff) and point.source == "convention"


def has_low_precision(point: OperatingPoint) -> bool:
    """Return whether the precision at `point` is above 0 and below `LOW_PRECISION`."""
    return 0 < (point.precision.value or 0) < LOW_PRECISION


def count_flagged(point: OperatingPoint) -> float:
    """Return the number of cases that are predicted positive at `point`."""
    return sum(row[1] for row in point.confusion_matrix)


def describe_threshold(model: ModelResults, point: OperatingPoint) -> str:
    """Return a noun phrase such as "recommended threshold 0.13"."""
    if point.threshold is None:
        return "own prediction"
    match point:
        case RecommendedThreshold():
            kind = "recommended threshold"
        case Cutoff(source="user"):
            kind = "cut-off in use"
        case _:
            kind = "conventional cut-off"
    return f"{kind} {_format_threshold(model, point)}"


def describe_rule(context: ReportContext, rule_text: str) -> str:
    """Return the objective of a threshold rule, such as "max-fpr=0.2", as a noun phrase."""
    return _fill_rule_template(context, rule_text, _RULE_TEMPLATES)


def format_rule_name(context: ReportContext, rule_text: str) -> str:
    """Return the short name of a threshold rule, for a table."""
    return _fill_rule_template(context, rule_text, _RULE_NAME_TEMPLATES)


def _fill_rule_template(context: ReportContext, rule_text: str, templates: dict[str, str]) -> str:
    rule = Rule.from_string(rule_text)
    budget = describe_budget(context) if rule.is_budget else ""
    return templates[rule.name].format(cap=f"{100 * (rule.cap or 0):g}%", budget=budget)


def describe_consequence(context: ReportContext, has_counts: bool = True) -> str:
    """Describe in counts what the primary model does at its threshold, and the incumbent today.

    If `has_counts` is False, because a table gives them, only the warnings remain.
    """
    model, incumbent = context.primary_model, context.incumbent
    point = model.proposed_point
    if not context.is_binary and point is not None:
        return _describe_correct_predictions(context, model, point)
    if is_conventional_cutoff(point):
        point = None

    sentences = []
    if has_counts and incumbent and incumbent.at_cutoff:
        sentences.append(_describe_confusion_counts(context, incumbent, incumbent.at_cutoff))
    sentences += [
        f"No threshold is recommended, because {describe_reason(rule_threshold.reason)}."
        for rule_threshold in model.rules
        if rule_threshold.reason and rule_threshold.rule == context.results.setup.rule
    ]
    if has_counts and incumbent and incumbent.at_cutoff and model.recommended:
        sentences.append(
            _describe_threshold_change(context, incumbent, incumbent.at_cutoff, model.recommended)
        )
    elif has_counts and point and model is not incumbent:
        sentences.append(_describe_confusion_counts(context, model, point))
    if point and has_low_precision(point):
        flags_per_true_positive = 1 / (point.precision.value or 1)
        location = " there" if incumbent and model.recommended else ""
        if not has_counts and model.recommended:
            location = " at the recommended threshold"
        predicate = (
            f"among the {context.positive.plural}" if context.has_decision_label else "right"
        )
        sentences.append(
            f"Only 1 {context.flag.singular} in {flags_per_true_positive:,.0f} is "
            f"{predicate}{location}."
        )
    if saving := describe_cost_saving(context):
        sentences.append(saving)
    elif (no_flag_cost := context.results.data.no_flag_cost) is not None:
        subject = to_sentence_case(context.no_flag_policy)
        sentences.append(f"{subject} would cost {format_amount(no_flag_cost)}.")
    return " ".join(sentences)


def describe_cost_saving(context: ReportContext) -> str:
    """Return today's cost, and what the incumbent's recommended threshold would save; else ""."""
    model = context.incumbent
    if model is None or model.at_cutoff is None or model.at_cutoff.cost is None:
        return ""
    text = f"Today’s cut-off costs {format_amount(model.at_cutoff.cost.value)}"
    proposed = model.recommended
    if proposed is None or proposed.cost_saving is None or (proposed.cost_saving.value or 0) <= 0:
        return f"{text}."
    if context.results.has_immature_outcomes:
        return f"{text} on the outcomes so far."
    saving = (proposed.cost_saving.value or 0) / (model.at_cutoff.cost.value or 1)
    qualifiers = ["cross-fitted"] if proposed.cross_fitted else []
    if not proposed.cost_saving.is_significantly_different(0):
        qualifiers.append("within noise")
    remark = f" ({', '.join(qualifiers)})" if qualifiers else ""
    return (
        f"{text}; {model.name} at {_format_threshold(model, proposed)} would save "
        f"{format_percent(saving, 0)}{remark}, with {format_flag_rate(context, proposed)} "
        f"{context.flagged}."
    )


def format_flag_rate(context: ReportContext, point: OperatingPoint) -> str:
    """Format the proportion of all evaluated cases that are predicted positive at `point`."""
    return format_rate(count_flagged(point) / context.results.data.case_count)


def _describe_evaluated_periods(context: ReportContext) -> str:
    """Return a prefix such as "Over 6 months, " if the counts cover several periods, else ""."""
    count = sum(bool(period.rows_evaluated) for period in context.monitored_model.periods)
    if count < 2 or context.results.setup.sample:
        return ""
    return f"Over {format_count(count, get_period_noun(context))}, "


def summarize_cutoff_change(context: ReportContext) -> str:
    """Return one sentence on the flags at today's cut-off and at the recommended threshold.

    The result is empty if the user gave no cut-off.
    """
    model, incumbent = context.primary_model, context.incumbent
    if incumbent is None or (current := incumbent.at_cutoff) is None:
        return ""
    condition = "today"
    if current.threshold is not None:
        condition = f"at today’s cut-off of {_format_threshold(incumbent, current)}"
    condition = _describe_evaluated_periods(context) + condition
    condition = condition[0].upper() + condition[1:]
    total = format_amount(context.results.data.case_count)
    cases = (
        f"{format_amount(count_flagged(current))} of {total} {context.case_noun} "
        f"({format_flag_rate(context, current)})"
    )
    text = f"{condition}, {incumbent.name} flags {cases}"
    if context.has_decision_label:
        text = f"{condition}, {cases} are {context.flagged} under {incumbent.name}"
    if proposed := model.recommended:
        count = f"{format_amount(count_flagged(proposed))} ({format_flag_rate(context, proposed)})"
        location = f"at the {describe_threshold(model, proposed)}"
        if context.results.setup.rule == "youden":
            threshold = _format_threshold(model, proposed)
            location = f"for comparison, at the highest Youden’s J ({threshold})"
        if context.has_decision_label:
            owner = "" if model is incumbent else f" under {model.name}"
            text += f"; {location}{owner}, {count} would be"
        else:
            text += f"; {location}, {'it' if model is incumbent else model.name} would flag {count}"
    return context.abbreviate_model_names(f"{text}.")


def _describe_correct_predictions(
    context: ReportContext, model: ModelResults, point: OperatingPoint
) -> str:
    data = context.results.data
    baselines = []
    rival = next((other for other in context.models if other is not model), None)
    if rival and rival.proposed_point:
        rival_correct_count = data.case_count - rival.proposed_point.error_count
        baselines.append(f"{format_amount(rival_correct_count)} for {rival.name}")
    baselines.append(
        f"{format_amount(max(data.class_totals))} for always guessing the largest class"
    )
    return (
        f"{model.name} puts {format_amount(data.case_count - point.error_count)} of the "
        f"{format_amount(data.case_count)} {context.case_noun} in the right class, "
        f"against {format_list(baselines)}."
    )


def _describe_confusion_counts(
    context: ReportContext, model: ModelResults, point: OperatingPoint
) -> str:
    if point is model.recommended:
        condition = f"At the recommended threshold of {_format_threshold(model, point)}"
    elif model is context.incumbent:
        condition = f"At today’s cut-off of {_format_threshold(model, point)}"
    elif point.threshold is None:
        condition = "With its own labels"
    else:
        condition = f"At the {describe_threshold(model, point)}"
    subject = model.name if len(context.models) > 1 else "it"
    (true_negatives, false_positives), (false_negatives, true_positives) = point.confusion_matrix
    positives = context.positive.format_count(true_positives + false_negatives)
    negatives = context.negative.format_count(false_positives + true_negatives)
    errors = f"{format_amount(false_positives)} of the {negatives}"
    if not context.has_decision_label:
        errors = f" and wrongly flags {errors}"
    else:
        errors = f", and {errors} {'is' if false_positives == 1 else 'are'} {context.flagged}"
    weighting = " (weighted)" if context.results.setup.sample_weight else ""
    return (
        f"{condition}, {subject} catches {format_amount(true_positives)} of the {positives}"
        f"{errors}{weighting}{_format_cost_clause(point)}."
    )


def _describe_threshold_change(
    context: ReportContext,
    incumbent: ModelResults,
    current: OperatingPoint,
    proposed: OperatingPoint,
) -> str:
    """Compare the primary model at `proposed` with `incumbent` at `current`."""
    model = context.primary_model
    if model is incumbent and proposed.confusion_matrix == current.confusion_matrix:
        return "The recommended threshold gives the same decisions."
    threshold = _format_threshold(model, proposed)
    if model is incumbent:
        subject = f"The recommended threshold of {threshold}"
    else:
        subject = f"At its recommended threshold of {threshold}, {model.name}"
    current_count, proposed_count = count_flagged(current), count_flagged(proposed)
    change = proposed_count - current_count
    true_positives = proposed.confusion_matrix[1][1]
    cases = f"{format_amount(abs(change))} {'more' if change >= 0 else 'fewer'} {context.case_noun}"
    predicate = f"have {cases} {context.flagged}" if context.has_decision_label else f"flag {cases}"
    sentence = (
        f"{subject} would {predicate} ({format_amount(proposed_count)} against "
        f"{format_amount(current_count)}) and catch {format_amount(true_positives)}"
        f"{_format_cost_clause(proposed)}"
    )
    # The new model must not be credited with what a new cut-off alone would save.
    if model is not incumbent and incumbent.recommended and incumbent.recommended.cost:
        retuned_cost = format_amount(incumbent.recommended.cost.value)
        sentence += f"; {incumbent.name} with a new cut-off would cost {retuned_cost}"
    return f"{sentence}."


def _format_threshold(model: ModelResults, point: OperatingPoint) -> str:
    return format_exact(point.rounded_threshold) + (" and below" if model.reverse else "")


def _format_cost_clause(point: OperatingPoint) -> str:
    return f", at a cost of {format_amount(point.cost.value)}" if point.cost else ""
