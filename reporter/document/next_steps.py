"""The advice under "What next": the recommendation, and the remedies for the findings."""

from reporter.document.alternatives import describe_alternative
from reporter.document.caveats import describe_auc_caveats, describe_missed_classes
from reporter.document.context import ReportContext
from reporter.document.cutoff_advice import describe_unassessed_cutoff, has_unassessed_cutoff
from reporter.document.findings import Finding, build_findings
from reporter.document.findings_log import describe_overdue_action
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.moved_inputs import describe_moved_inputs
from reporter.document.operating_points import has_low_precision
from reporter.document.period_changes import describe_flag_rate_action
from reporter.document.policy import (
    describe_budget_caveat,
    describe_value_caveat,
    describe_value_trade_off,
)
from reporter.document.remedies import describe_action
from reporter.document.verdict import (
    INCONCLUSIVE_SUFFIXES,
    describe_blocker,
    find_lagging_model,
    format_reversed_models,
    join_sentences,
    list_leakage_suspects,
)
from reporter.results.comparisons import Criterion, Recommendation
from reporter.rules import Rule
from reporter.text import format_list

_RECOMMENDATION_PREFIXES: dict[Criterion, str] = {
    "cost": "On your costs, the",
    "rule": "Under your rule, the",
}
_INVALIDATING_CODES = ("reversed_score", "leakage")
"""A red finding with one of these codes suppresses the advice on all other findings."""
_LEAKAGE_CODES = ("leakage", "perfect_score")
_RANKING_CODES = ("gini_drop", "reversed_segment", "low_auc")
_INDEPENDENT_CODES = ("immature_outcomes", "fairness", "cutoff")
"""Findings that the remedy for another finding does not address."""
MIN_GAIN_RATIO = 1.05
"""The ratio between the nearer bounds of two intervals above which a gain calls for advice."""


def describe_next_steps(context: ReportContext) -> str:
    """Return the recommendation and the actions that the primary model's findings call for."""
    results, model_name = context.results, context.primary_model.name
    findings = [
        finding for finding in build_findings(context) if finding.is_relevant_to(model_name)
    ]
    if join_finding := next((x for x in findings if x.code == "outcome_join"), None):
        # The outcomes are in doubt, and with them all other advice.
        action = describe_action(context, join_finding, model_name)
        return join_sentences(action, describe_overdue_action(results))
    steps = []
    # Missing events lower the cost of every miss, so they bias a choice by cost.
    if results.recommendation and not (
        results.has_immature_outcomes and results.recommendation.criterion == "cost"
    ):
        steps.append(describe_recommendation(context, results.recommendation))
        steps += describe_auc_caveats(context, results.recommendation)
        steps += describe_value_caveat(context) + _describe_champion_action(context)

    if findings:
        worst = root_cause = findings[0]
        leak = next((finding for finding in findings if finding.code in _LEAKAGE_CODES), None)
        if worst.code == "calibration":
            # A leak or a poor ranking distorts the slope too, which recalibration would not repair.
            ranking_findings = (finding for finding in findings if finding.code in _RANKING_CODES)
            root_cause = leak or next(ranking_findings, worst)
        action = describe_action(context, root_cause, model_name)
        is_first = worst.status == "red" or model_name == results.setup.champion
        steps = [action, *steps] if is_first else [*steps, action]
        if worst.status == "red" and worst.code in _INVALIDATING_CODES:
            steps.append(describe_overdue_action(results))
            return context.abbreviate_model_names(join_sentences(*steps))
        score_drift = next((finding for finding in findings if finding.code == "psi"), None)
        has_inputs = score_drift and describe_moved_inputs(results, score_drift.checks[0])
        steps += [
            _describe_further_action(context, finding, model_name)
            for finding in findings[1:]
            if finding.code in _INDEPENDENT_CODES
            or (finding is score_drift and has_inputs)
            or (finding is leak and finding is not root_cause)
        ]
    else:
        if results.status == "amber":
            steps.append(f"No finding concerns {model_name}.")
        if results.has_inconclusive_primary_check:
            steps.append(f"Check the inconclusive figures again with more {context.case.plural}.")

    steps += _describe_unused_cap(context) + describe_unassessed_cutoff(context)
    steps += describe_missed_classes(context)
    steps += filter(None, (describe_flag_rate_action(context), describe_overdue_action(results)))
    steps += _describe_rival_drift(context) + describe_budget_caveat(context)
    if (comparison := results.fairness_comparison) and any(
        (check.code, check.model) == ("fairness", comparison.benchmark)
        for check in results.findings
    ):
        steps.append(describe_alternative(context))
    if results.is_drift_report:
        steps.append("Run the report again when outcomes are mature, to assess performance.")
    if _needs_threshold_review(context):
        steps.append(
            "Check that the threshold’s balance of misses and false alarms is the one you want."
        )
    if not steps:
        caveat = ", but they do not judge the cut-off" if has_unassessed_cutoff(context) else ""
        return f"Nothing in these checks calls for action{caveat}."
    return context.abbreviate_model_names(" ".join(steps))


def _describe_further_action(context: ReportContext, finding: Finding, model_name: str) -> str:
    is_suspect = context.results.is_leakage_suspected(model_name)
    if finding.code == "cutoff" and (is_suspect or _list_red_codes(context, model_name)):
        # The recommended threshold was tuned on rows that the other finding puts in doubt.
        return f"Then review the cut-off of {model_name}."
    return describe_action(context, finding, model_name)


def _describe_champion_action(context: ReportContext) -> list[str]:
    """Return the remedy for the worst finding of a champion that is to be replaced."""
    champion, successor = context.monitored_model.name, context.primary_model.name
    # The remedy for a finding that both models have is given for the successor.
    shared_codes = set(_list_red_codes(context, successor))
    findings = (
        x
        for x in build_findings(context)
        if not x.is_relevant_to(successor) and x.code not in shared_codes
    )
    finding = next((x for x in findings if champion in x.models), None)
    if finding is None:
        return []
    if (finding.code, finding.status) == ("psi", "red") and _describe_rival_drift(context):
        return []
    action = _describe_further_action(context, finding, champion)
    if action.startswith("Then "):
        return [action]
    return [f"Meanwhile, {action[0].lower()}{action[1:]}"]


def _list_red_codes(context: ReportContext, model_name: str) -> list[str]:
    checks = context.results.findings
    return list(dict.fromkeys(x.code for x in checks if (x.status, x.model) == ("red", model_name)))


def _describe_shared_red(context: ReportContext, recommendation: Recommendation) -> str:
    """Return the caveat for a replacement whose red findings the champion has too, or ""."""
    codes = _list_red_codes(context, recommendation.candidate)
    if not set(codes) & set(_list_red_codes(context, recommendation.rival)):
        return ""
    if codes == ["psi"]:
        return f"{recommendation.candidate} is red too, so explain the shift before any switch."
    topics = format_list(CHECK_MESSAGES[code].topic for code in codes)
    return f"{recommendation.candidate} is red on {topics} too, so resolve that before any switch."


def _describe_rival_drift(context: ReportContext) -> list[str]:
    """Name the inputs that moved, if the PSI is red and the primary model's scores are stable."""
    findings = [finding for finding in build_findings(context) if finding.code == "psi"]
    if not findings or findings[0].status != "red":
        return []
    if any(finding.is_relevant_to(context.primary_model.name) for finding in findings):
        return []
    action = describe_moved_inputs(context.results, findings[0].checks[0])
    names = context.format_model_names(findings[0].models)
    return [f"For {names}, {action[0].lower()}{action[1:]}"] if action else []


def _describe_unused_cap(context: ReportContext) -> list[str]:
    """Advise a review of a cutoff that meets the user's cap, but is far from the rule's optimum."""
    model, rule = context.primary_model, Rule.from_string(context.results.setup.rule)
    cutoff, recommended = model.at_cutoff, model.recommended
    if model is not context.incumbent or rule.cap is None or cutoff is None or recommended is None:
        return []
    # A finding on the cutoff has its own advice, and a red one puts the threshold in doubt.
    if any(
        check.model == model.name and (check.code == "cutoff" or check.status == "red")
        for check in context.results.findings
    ):
        return []
    if rule.name == "min-recall":
        lower, higher = recommended.get_metric("fpr"), cutoff.get_metric("fpr")
        gain = f"has fewer {context.case.plural} wrongly {context.flagged}"
    else:
        lower, higher = cutoff.recall, recommended.recall
        gain = f"catches more {context.positive.plural}"
    if lower.high is None or higher.low is None or higher.low <= MIN_GAIN_RATIO * lower.high:
        return []
    return [
        f"Review the cut-off of {model.name}: within your rule, the recommended threshold {gain}."
    ]


def _needs_threshold_review(context: ReportContext) -> bool:
    """Return whether to ask the reader to confirm a threshold that the default rule selected."""
    point = context.primary_model.recommended
    if point is None or context.results.setup.rule != "youden" or context.incumbent is not None:
        return False
    return not context.results.findings or has_low_precision(point)


def describe_recommendation(context: ReportContext, recommendation: Recommendation) -> str:
    """Return the recommendation as an instruction, with its caveats."""
    candidate, rival = recommendation.candidate, recommendation.rival
    prefix = _RECOMMENDATION_PREFIXES.get(recommendation.criterion, "The")
    if recommendation.decided_by_auc:
        suffix = INCONCLUSIVE_SUFFIXES.get(recommendation.criterion, "")
        if context.results.policy and context.results.policy.has_budget:
            suffix = suffix.replace(" the cap", " the budget")
        prefix = f"The comparison{suffix} is inconclusive. On AUC, the"
        if recommendation.criterion == "cost":
            prefix = "On AUC, though not on cost, the"
    match recommendation.action:
        case "select":
            return f"{prefix} evidence favours {candidate}."
        case "keep":
            return f"{prefix} evidence does not call for replacing {candidate}."
        case "replace":
            text = f"{prefix} evidence supports replacing {rival} with {candidate}."
            if close_rivals := recommendation.close_rivals:
                verb = "is" if len(close_rivals) == 1 else "are"
                names = context.format_model_names(close_rivals)
                text += f" {names} {verb} not shown to be worse than {candidate}."
            return join_sentences(text, _describe_shared_red(context, recommendation))
        case "undecided":
            return _describe_undecided(context, recommendation)


def _describe_undecided(context: ReportContext, recommendation: Recommendation) -> str:
    candidate, champion = recommendation.candidate, context.results.setup.champion
    if candidate == champion:
        instruction = f"Do not decide between {candidate} and {recommendation.rival}"
        subject = candidate
    else:
        instruction, subject = f"Do not adopt {candidate}", "it"
    match recommendation.blockers[0]:
        case "leakage":
            suspects = [name for name in list_leakage_suspects(context) if name != champion]
            if candidate != champion and len(suspects) > 1:
                names = " or ".join(suspects) if len(suspects) == 2 else "any suspected model"
                instruction = f"Do not adopt {names}"
            return f"{instruction} until leakage is ruled out."
        case "no_better_than_chance" if recommendation.outcome != "inconclusive" or champion:
            return f"Do not rely on {candidate} on this evidence."
        case "reversed_rival":
            names = format_reversed_models(context)
            return f"{instruction} until the direction of {names} is settled; then compare again."
        case "no_cost_saving":
            return f"On your costs, {context.no_flag_policy} does as well; check the costs."
        case "catches_less_value":
            return describe_value_trade_off(context, recommendation)
        case "red_finding" if recommendation.red_codes == ["calibration"]:
            return f"{instruction} until {subject} is recalibrated; then compare again."
        case "red_finding":
            objection = describe_blocker(context, recommendation, "red_finding")
            return f"{instruction} while {subject} {objection}."
        case "worse_in_latest_periods" | "worse_within_segments":
            better_model = recommendation.overtaken_by or recommendation.rival
            return f"{instruction} until it is known why {better_model} does better there."
    if objection := _describe_unsound_leader(context, recommendation):
        return objection
    if recommendation.outcome == "trade_off":
        return "Give the cost of each kind of error to decide between them."
    models = "the two models" if len(context.models) == 2 else "the leaders"
    if recommendation.outcome == "inconclusive":
        return f"Do not choose between {models} on these rows alone."
    return f"Cost and simplicity can decide between {models}."


def _describe_unsound_leader(context: ReportContext, recommendation: Recommendation) -> str:
    """Return the objection to one of two leaders that no test separates on all rows, or ""."""
    names = recommendation.candidate, recommendation.rival
    for name, other_name in (names, names[::-1]):
        codes = _list_red_codes(context, name)
        if codes and not _list_red_codes(context, other_name):
            topics = format_list(CHECK_MESSAGES[code].topic for code in codes)
            return f"Do not adopt {name} while it is red on {topics}."
    if lagging := find_lagging_model(context, recommendation):
        return f"Do not adopt {lagging.candidate} until it is known why it has fallen behind."
    return ""
