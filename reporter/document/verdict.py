"""The conclusion of the report: the headline and its evidence."""

from dataclasses import replace

from reporter.document.caveats import leads_only_when_pooled
from reporter.document.check_details import format_segment
from reporter.document.comparisons import describe_evidence, get_pair
from reporter.document.context import ReportContext, apply_abbreviations
from reporter.document.drift_report import describe_drift_report
from reporter.document.extras import Verdict
from reporter.document.finding_details import describe_checks
from reporter.document.findings import Finding, build_findings
from reporter.document.formatting import to_sentence_case
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.operating_points import describe_consequence
from reporter.document.period_changes import (
    describe_moved_metrics,
    describe_pending_outcomes,
)
from reporter.document.policy import (
    find_value_rival,
    summarize_policy,
)
from reporter.document.single_model import (
    describe_single_model,
    format_no_skill_headline,
    has_skill,
)
from reporter.document.status import (
    count_finding_changes,
    describe_status,
    list_finding_changes,
)
from reporter.document.threshold_summary import has_threshold_summary
from reporter.results.checks import Check
from reporter.results.comparisons import Blocker, Comparison, Criterion, Measure, Recommendation
from reporter.text import format_list

_WIN_TEMPLATES: dict[Measure, str] = {
    "auc": "{winner} ranks {cases} better than {loser}",
    "balanced_accuracy": "{winner} has a higher balanced accuracy than {loser}",
    "cost": "{winner} costs less than {loser}",
    "recall": "{winner} catches more {positives} than {loser} within the cap",
    "fpr": "{winner} has fewer {cases} wrongly {flagged} than {loser} at the required recall",
    "true_positives": (
        "{winner} catches more {positives} than {loser} with as many {cases} {flagged}"
    ),
}
_CODES_WITH_LEADING_NAME = (
    "psi",
    "leakage",
    "fairness",
    "input_drift",
    "lost_check",
    "thin_period",
    "missed_classes",
)
"""The clause of such a check can start with a case-sensitive name, so it is not capitalized."""
INCONCLUSIVE_SUFFIXES: dict[Criterion, str] = {
    "cost": " on cost",
    "rule": " within the cap",
    "equal_volume": " at equal volume",
}


def build_verdict(context: ReportContext) -> Verdict:
    """Build the opening of page 1. Only the headline keeps long model names unabbreviated."""
    if context.results.is_drift_report:
        headline, evidence = describe_drift_report(context)
        consequence = " ".join(summarize_policy(context))
        verdict = Verdict(headline, evidence, consequence, "")
    else:
        verdict = _describe_performance(context)
    findings = build_findings(context)
    if context.is_monitoring or _has_finding_for_model_in_use(context, findings):
        verdict = _lead_with_status(context, verdict, findings)
    return replace(
        verdict,
        headline=apply_abbreviations(verdict.headline, context.display_names),
        comparison=apply_abbreviations(verdict.comparison, context.display_names),
        evidence=context.abbreviate_model_names(verdict.evidence),
        consequence=context.abbreviate_model_names(verdict.consequence),
        caution=context.abbreviate_model_names(_describe_red_findings(context, verdict, findings)),
    )


def _has_finding_for_model_in_use(context: ReportContext, findings: list[Finding]) -> bool:
    """Return whether the only model has a finding, or the champion has its own or a red one."""
    champion = context.results.setup.champion
    if champion is None or len(context.models) == 1:
        return bool(findings) and len(context.models) == 1
    return any(
        champion in finding.models or (finding.status == "red" and finding.is_relevant_to(champion))
        for finding in findings
    )


def _describe_performance(context: ReportContext) -> Verdict:
    consequence = describe_consequence(context, has_counts=not has_threshold_summary(context))
    if (recommendation := context.results.recommendation) is None:
        return Verdict(*describe_single_model(context), consequence, "")
    headline = _format_comparison_headline(context, recommendation)
    evidence = describe_evidence(context, recommendation)
    return Verdict(headline, evidence, consequence, "", comparison=headline)


def _lead_with_status(context: ReportContext, verdict: Verdict, findings: list[Finding]) -> Verdict:
    """Return `verdict` with the status and the changes first, and its own text after them."""
    results = context.results
    changes, cause = list_finding_changes(context, findings), _quantify_status(context, findings)
    # Beside a finding, a list of stable metrics would read as a reassurance.
    moved = describe_moved_metrics(context, not findings, "" if changes else cause)
    if results.is_drift_report and not findings:
        return replace(verdict, evidence=join_sentences(verdict.evidence, *changes, moved))

    headline = [describe_status(context, findings), count_finding_changes(context, findings)]
    evidence = [cause, *changes]
    if not changes and len(context.models) == 1:
        headline.append(moved)
    else:
        evidence.append(moved)
    # Green must not be read as covering the periods that have no outcomes yet.
    (headline if results.status == "green" else evidence).append(describe_pending_outcomes(context))

    if verdict.comparison:
        assert results.recommendation is not None
        # The paired test has its own table, but an AUC that disagrees qualifies the comparison.
        is_tabulated = context.is_monitoring or results.recommendation.criterion == "equal_volume"
        has_evidence = results.recommendation.auc_disagrees or not is_tabulated
        evidence += [verdict.headline, verdict.evidence if has_evidence else ""]
    elif results.is_drift_report or (
        context.primary_model.auc.value is not None and not has_skill(context)
    ):
        headline.append(verdict.headline)
        evidence.append(verdict.evidence)
    elif not context.is_monitoring:
        evidence += [verdict.headline, "" if cause else verdict.evidence]
    return replace(
        verdict,
        headline=join_sentences(*headline),
        evidence=join_sentences(*evidence),
        status=results.status,
    )


def _quantify_status(context: ReportContext, findings: list[Finding]) -> str:
    """Return the first check behind the status as a sentence; "" if another sentence has it."""
    status, model_names = context.results.status, (None, context.results.setup.champion)
    checks = [check for finding in findings for check in finding.checks if check.status == status]
    check = min(checks, key=lambda check: check.model not in model_names, default=None)
    if check is None or _is_quantified_elsewhere(context, check):
        return ""
    (clause,) = describe_checks(context, [check])
    if check.code in _CODES_WITH_LEADING_NAME and not clause.startswith("for "):
        return f"{CHECK_MESSAGES[check.code].title}: {clause}."
    return f"{to_sentence_case(clause)}."


def _is_quantified_elsewhere(context: ReportContext, check: Check) -> bool:
    if check.code in ("low_auc", "reversed_score") and check.scope == "overall":
        return len(context.models) == 1 and context.primary_model.auc.value is not None
    if check.code == "lost_check":
        return context.results.is_drift_report
    is_incumbent = context.incumbent is not None and check.model == context.incumbent.name
    return check.measure == "cost_saving" and is_incumbent


def join_sentences(*sentences: str) -> str:
    """Join the non-empty `sentences` with spaces."""
    return " ".join(filter(None, sentences))


def _describe_red_findings(
    context: ReportContext, verdict: Verdict, findings: list[Finding]
) -> str:
    red_findings = [finding for finding in findings if finding.status == "red"]
    is_explained = len(context.models) == 1 or len({tuple(x.models) for x in red_findings}) == 1
    if not red_findings or (verdict.status and (is_explained or context.results.setup.champion)):
        return ""
    model_name = context.primary_model.name
    for finding in red_findings:
        if finding.is_relevant_to(model_name):
            topic = CHECK_MESSAGES[finding.code].topic
            role = ", the model in use" if model_name == context.results.setup.champion else ""
            return f"The finding on {topic} concerns {model_name}{role}."
    names = list(dict.fromkeys(name for finding in red_findings for name in finding.models))
    return f"This status applies to {context.format_model_names(names)}, but not to {model_name}."


def _format_comparison_headline(context: ReportContext, recommendation: Recommendation) -> str:
    candidate, blockers = recommendation.candidate, recommendation.blockers
    if "no_better_than_chance" in blockers and recommendation.outcome != "inconclusive":
        aucs = [model.auc for model in context.models]
        if all(auc.value is not None and (auc.low or 0) <= 0.5 for auc in aucs):
            return format_no_skill_headline(context, "any of these models")
        return format_no_skill_headline(context, _format_name_with_role(context, candidate))

    headline = _describe_outcome(context, recommendation)
    if context.results.policy and context.results.policy.has_budget:
        headline = headline.replace(" within the cap", " within the budget")
    clauses, described_blockers = (
        [],
        {"no_clear_lead", "no_better_than_chance", "catches_less_value", "reversed_rival"},
    )
    if "leakage" in blockers and len(suspects := list_leakage_suspects(context)) > 1:
        is_both = len(context.models) == 2
        names = "both" if is_both else context.format_model_names(suspects)
        clauses.append(f"{names} are suspected of leakage")
        described_blockers.add("leakage")
    objections = [
        describe_blocker(context, recommendation, blocker)
        for blocker in blockers
        if blocker not in described_blockers
    ]
    if objections:
        is_subject = recommendation.outcome == "better" and recommendation.leader == candidate
        subject = "" if is_subject and not clauses else f"{candidate} "
        clauses.append(f"{subject}{', and '.join(objections)}")
    if "reversed_rival" in blockers:
        clauses.append(f"the score of {format_reversed_models(context)} runs backwards")
    if "no_clear_lead" in blockers and (lagging := find_lagging_model(context, recommendation)):
        objection = describe_blocker(context, lagging, "worse_in_latest_periods")
        clauses.append(f"{lagging.candidate} {objection}")
    is_primary_ahead = recommendation.leader == context.primary_model.name
    if "catches_less_value" in blockers:
        clauses.append(f"{recommendation.rival} catches more value here")
    elif is_primary_ahead and (value_rival := find_value_rival(context)):
        clauses.append(f"{value_rival} catches more value here")
    if recommendation.decided_by_auc and recommendation.criterion == "cost":
        clauses.append("its cost is not significantly lower")
    return f"{headline}, but {', and '.join(clauses)}." if clauses else f"{headline}."


def format_reversed_models(context: ReportContext) -> str:
    """Format the names of the models whose score is reversed on all rows."""
    names = (model.name for model in context.models)
    return context.format_model_names(list(filter(context.results.is_reversal_suspected, names)))


def find_lagging_model(
    context: ReportContext, recommendation: Recommendation
) -> Recommendation | None:
    """Return `recommendation` for the one of its pair that is worse in the latest periods."""
    names = recommendation.candidate, recommendation.rival
    for deficit in get_pair(context, *names).deficits:
        if deficit.scope == "period":
            rival = names[deficit.worse == names[0]]
            return recommendation.model_copy(update={"candidate": deficit.worse, "rival": rival})
    return None


def list_leakage_suspects(context: ReportContext) -> list[str]:
    """Return the names of the models that are suspected of leakage, best first."""
    names = (model.name for model in context.models)
    return list(filter(context.results.is_leakage_suspected, names))


def _describe_outcome(context: ReportContext, recommendation: Recommendation) -> str:
    """Return the main clause of the headline, capitalized and without a period."""
    leader, runner_up = recommendation.ranked_pair
    pair = get_pair(context, leader, runner_up)
    subject = _format_name_with_role(context, leader, article="The")
    first = _format_name_with_role(context, leader)
    second = _format_name_with_role(context, runner_up)
    match recommendation.outcome:
        case "better":
            if _is_better_than_all_others(context, recommendation):
                second = "both other models" if len(context.models) == 3 else "every other model"
            template = _choose_win_template(recommendation, pair)
            if recommendation.criterion == "auc" and leads_only_when_pooled(
                context, leader, runner_up
            ):
                template += " with the periods pooled"
            return template.format(
                winner=subject,
                loser=second,
                positives=context.positive.plural,
                cases=context.case.plural,
                flagged=context.flagged,
            )
        case "small_lead":
            return f"{subject} is ahead of {second} by a small margin"
        case "equivalent":
            return f"{subject} and {second} are equivalent"
        case "identical":
            aspect = "decisions" if pair.criterion_tests or pair.test == "mcnemar" else "ranking"
            return f"{subject} and {second} are identical in their {aspect}"
        case "trade_off":
            return f"Neither {first} nor {second} is better on both kinds of error"
        case "inconclusive":
            models = "these models" if len(context.models) == 2 else f"{first} and {second}"
            suffix = INCONCLUSIVE_SUFFIXES.get(pair.criterion, "")
            return f"The {context.row_count_text} cannot tell {models} apart{suffix}"


def _is_better_than_all_others(context: ReportContext, recommendation: Recommendation) -> bool:
    """Return whether the leader beats several other models, all on the same criterion."""
    return (
        len(context.models) > 2
        and not recommendation.close_rivals
        and len({pair.criterion for pair in context.results.comparisons}) == 1
        and not recommendation.decided_by_auc
    )


def _choose_win_template(recommendation: Recommendation, pair: Comparison) -> str:
    if len(pair.criterion_tests) > 1:
        return "{winner} is better than {loser} on one kind of error, and no worse on the other"
    if pair.criterion_tests and not recommendation.decided_by_auc:
        return _WIN_TEMPLATES[pair.criterion_tests[0].measure]
    # Schema 1 compared predicted labels by their accuracy.
    is_by_accuracy = pair.test == "mcnemar" and not pair.criterion_tests
    return "{winner} is right more often than {loser}" if is_by_accuracy else _WIN_TEMPLATES["auc"]


def describe_blocker(
    context: ReportContext, recommendation: Recommendation, blocker: Blocker
) -> str:
    """Return a predicate whose subject is the candidate."""
    match blocker:
        case "red_finding":
            topics = (CHECK_MESSAGES[code].topic for code in recommendation.red_codes)
            return f"is red on {format_list(topics)}"
        case "leakage":
            return "is suspected of leakage"
        case "no_cost_saving":
            return f"costs no less than {context.no_flag_policy}"

    candidate = recommendation.candidate
    better_model = recommendation.overtaken_by or recommendation.rival
    scope = "period" if blocker == "worse_in_latest_periods" else "segment"
    deficit = next(
        deficit
        for deficit in get_pair(context, candidate, better_model).deficits
        if (deficit.worse, deficit.scope) == (candidate, scope)
    )
    if deficit.subject is None:
        location = f"within the groups of {deficit.column}"
    elif deficit.column:
        location = f"where {format_segment(deficit.column, deficit.subject)}"
    else:
        location = f"in {deficit.subject}"
    comparison = f" than {better_model}" if len(context.models) > 2 else ""
    return f"is worse{comparison} {location}"


def _format_name_with_role(context: ReportContext, name: str, article: str = "the") -> str:
    """Prefix `name` with its role, unless there is no champion or `name` contains the role."""
    champion = context.results.setup.champion
    role = "champion" if name == champion else "challenger"
    return name if champion is None or role in name.lower() else f"{article} {role} {name}"
