"""The sentences that open page 1 with the report's status and the change in its findings."""

from collections.abc import Iterable, Sequence

from reporter.document.cells import STATUS_LABELS
from reporter.document.check_details import describe_scope
from reporter.document.context import ReportContext
from reporter.document.findings import Finding
from reporter.document.findings_log import list_current_entries
from reporter.document.formatting import format_count
from reporter.document.messages import CHECK_MESSAGES, format_lost_topics
from reporter.results.checks import PRIMARY_SCOPES, Status
from reporter.text import format_list

MAX_LISTED_TOPICS = 3


def describe_status(context: ReportContext, findings: Sequence[Finding]) -> str:
    """Return sentences that start with the report's status, and name the findings that set it.

    The champion comes first, unless only a challenger has that status.
    """
    results, champion = context.results, context.results.setup.champion
    worst_findings = [finding for finding in findings if finding.status == results.status]
    if not worst_findings:
        is_inconclusive = results.has_inconclusive_primary_check
        caveat = ", but some checks are inconclusive" if is_inconclusive else ""
        return f"{STATUS_LABELS[results.status]} with no finding{caveat}."
    if champion is None or len(context.models) == 1:
        return _describe_findings(context, worst_findings, excluded_name=None)

    default: Status = "not_assessed" if results.is_drift_report else "green"
    status = next((x.status for x in findings if x.is_relevant_to(champion)), default)
    codes = [x.code for x in findings if x.status == status and x.is_relevant_to(champion)]
    topics = f" on {_format_topics(codes)}{_describe_subsets(context, status)}" if codes else ""
    is_inconclusive = not codes and any(
        x.is_inconclusive and x.model in (None, champion) and x.scope in PRIMARY_SCOPES
        for x in results.checks
    )
    caveat = ", but some checks are inconclusive" if is_inconclusive else ""
    name = context.abbreviate_model_names(champion)
    sentences = [f"{STATUS_LABELS[status]}{topics} for {name}, the model in use{caveat}."]
    if rival_findings := [x for x in worst_findings if set(x.models) - {champion}]:
        sentences.append(_describe_findings(context, rival_findings, excluded_name=champion))
    return " ".join(sentences if status == results.status else reversed(sentences))


def _describe_subsets(context: ReportContext, status: Status) -> str:
    """Return a phrase with a leading space if the champion has `status` only in subsets."""
    checks = [
        check
        for check in context.results.findings
        if check.status == status and check.model in (None, context.results.setup.champion)
    ]
    if not checks or any(check.scope in PRIMARY_SCOPES for check in checks):
        return ""
    scopes = set(map(describe_scope, checks))
    return scopes.pop() if len(scopes) == 1 else " in parts of the data"


def _describe_findings(
    context: ReportContext, findings: Sequence[Finding], excluded_name: str | None
) -> str:
    """Return a sentence on `findings` of one status, for the models other than `excluded_name`."""
    label, topics = STATUS_LABELS[findings[0].status], _format_topics(x.code for x in findings)
    name_lists = [[name for name in x.models if name != excluded_name] for x in findings]
    # One list of names would attribute each finding to each of the models.
    if len(context.models) > 1 and name_lists[0] and len(set(map(frozenset, name_lists))) == 1:
        names = _format_names_with_scopes(context, findings, name_lists[0])
        if excluded_name and all(excluded_name in finding.models for finding in findings):
            subject = label if _covers_champion(context, findings) else f"{label} on {topics}"
            if names == context.format_model_names(name_lists[0]):
                return f"{subject} for {names} too."
            return f"{subject} also for {names}."
        return f"{label} on {topics} for {names}."
    return f"{label} on {topics}{' among the challengers' if excluded_name else ''}."


def _format_names_with_scopes(
    context: ReportContext, findings: Sequence[Finding], names: Sequence[str]
) -> str:
    """Format `names`, with the scope of a model that alone has `findings` only in subsets."""
    checks = [check for finding in findings for check in finding.checks]
    primary_names = {check.model for check in checks if check.scope in PRIMARY_SCOPES}
    subset_names = [name for name in names if name not in primary_names]
    if not primary_names or not subset_names:
        return context.format_model_names(names)
    scopes = {describe_scope(check) for check in checks if check.model in subset_names}
    scope = scopes.pop() if len(scopes) == 1 else ""
    text = f"{context.format_model_names(subset_names)}{scope or ' in parts of the data'}"
    if other_names := [name for name in names if name in primary_names]:
        return f"{context.format_model_names(other_names)}, and for {text}"
    return text


def _covers_champion(context: ReportContext, findings: Sequence[Finding]) -> bool:
    """Return whether `findings` have every code that the champion has at their status."""
    model_names = (None, context.results.setup.champion)
    return {finding.code for finding in findings} >= {
        check.code
        for check in context.results.findings
        if check.status == findings[0].status and check.model in model_names
    }


def count_finding_changes(context: ReportContext, findings: Sequence[Finding]) -> str:
    """Return a sentence that counts the findings by their change since the baseline."""
    if context.results.monitoring.baseline is None:
        return ""
    counts = _count_findings_by_state(context, findings)
    parts = [(count, state) for state, count in counts.items() if count]
    if not parts:
        return ""
    (first_count, first_state), *others = parts
    clauses = [
        format_count(first_count, f"{first_state} finding"),
        *(f"{count} {state}" for count, state in others),
    ]
    suffix = ""
    if findings and not (counts["new"] or counts["worsened"]):
        has_new_scope = any(finding.is_new for finding in findings)
        suffix = ", with a failure that it did not show" if has_new_scope else ", and none is new"
    return f"Since the last report: {format_list(clauses)}{suffix}."


def _count_findings_by_state(context: ReportContext, findings: Sequence[Finding]) -> dict[str, int]:
    """Count as the findings log does, by check and model; without a log, count `findings`."""
    if context.results.findings_log is None:
        new_count = sum(finding.is_new for finding in findings)
        return {
            "new": new_count,
            "worsened": 0,
            "continuing": len(findings) - new_count,
            "cleared": len(_list_cleared_codes(context, findings)),
        }
    entries = [entry for entry in list_current_entries(context.results) if entry.source == "tool"]
    worsened_keys = {(x.code, x.model) for finding in findings for x in finding.worsened_checks}
    failing_entries = [x for x in entries if x.state == "open" and x.check_outcome == "fails"]
    worsened_count = sum((entry.check, entry.model) in worsened_keys for entry in failing_entries)
    return {
        "new": sum(entry.state == "new" for entry in entries),
        "worsened": worsened_count,
        "continuing": len(failing_entries) - worsened_count,
        "cleared": sum(x.state == "closed" and x.check_outcome == "passes" for x in entries),
    }


def list_finding_changes(context: ReportContext, findings: Sequence[Finding]) -> list[str]:
    """Return a sentence each on the new, worsened, continuing and cleared findings."""
    if context.results.monitoring.baseline is None:
        return []
    worsened_codes = [finding.code for finding in findings if finding.worsened_checks]
    codes_by_state = {
        "New": [finding.code for finding in findings if finding.is_new],
        "Worse, from amber to red": worsened_codes,
        "Continuing": [x.code for x in findings if not x.is_new and x.code not in worsened_codes],
        "Cleared": _list_cleared_codes(context, findings),
    }
    sentences = []
    for state, codes in codes_by_state.items():
        lost_topics = _format_lost_topics(context, is_closed=state == "Cleared")
        topics = dict.fromkeys(
            f"the gap in the assessment of {lost_topics}"
            if code == "lost_check" and lost_topics
            else CHECK_MESSAGES[code].topic
            for code in codes
        )
        if topics:
            sentences.append(f"{state}: {format_list(topics, MAX_LISTED_TOPICS)}.")
    return sentences


def _format_lost_topics(context: ReportContext, is_closed: bool) -> str:
    entries = [
        x for x in list_current_entries(context.results) if (x.state == "closed") == is_closed
    ]
    return format_lost_topics(dict.fromkeys(code for x in entries for code in x.lost_checks))


def _list_cleared_codes(context: ReportContext, findings: Sequence[Finding]) -> list[str]:
    """Return the codes of the cleared findings, unless one remains for another model or scope."""
    baseline = context.results.monitoring.baseline
    open_codes = {finding.code for finding in findings}
    codes = [key.code for key in baseline.cleared_findings] if baseline else []
    codes += [
        str(entry.check)
        for entry in list_current_entries(context.results)
        if (entry.source, entry.state, entry.check_outcome) == ("tool", "closed", "passes")
    ]
    return [code for code in dict.fromkeys(codes) if code not in open_codes]


def _format_topics(codes: Iterable[str]) -> str:
    topics = dict.fromkeys(CHECK_MESSAGES[code].topic for code in codes)
    return format_list(topics, MAX_LISTED_TOPICS)
