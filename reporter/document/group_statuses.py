"""The statuses of table rows, and the sentences that summarize the checks of one section."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from reporter.document import cells
from reporter.document.blocks import Cell
from reporter.document.context import ReportContext
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.reasons import format_unassessed_footnote
from reporter.results import Results
from reporter.results.checks import REASON_IMPRECISE_GINI, REASON_TOO_FEW_CASES, Check, Scope
from reporter.results.models import ModelResults
from reporter.results.monitoring import GroupMetrics
from reporter.text import format_list

MAX_LISTED_SUBJECTS = 3
GREEN_SHIFT_FOOTNOTE = (
    "Green despite a PSI over its critical value: the shift is significant, but within its limit."
)
_GREEN_RATIO_FOOTNOTE = "Green despite an O/E interval that excludes 1: O/E is within its limits."
_VISIBLE_CODES = ("psi", "auc", "low_auc", "reversed_segment", "reversed_score", "perfect_score")
"""The checks whose measure is a column of the tables by sample, period and segment."""


def get_severity_key(check: Check) -> tuple[bool, tuple[bool, int]]:
    """Return a sort key: findings, then inconclusive, green and unassessed checks."""
    return not check.is_finding, check.precedence


def select_worst_check(checks: Iterable[Check]) -> Check:
    """Return the first of `checks` by `get_severity_key`."""
    return min(checks, key=get_severity_key)


def get_status_label(check: Check) -> str:
    """Return "Red", "Amber", "Inconclusive", "Green" or "Not assessed"."""
    # The `limit` of a homogeneity check is the rest of the grade's rate, not a crossed bound.
    if check.code == "grade_homogeneity" and not check.is_inconclusive:
        return cells.STATUS_LABELS[check.status]
    return cells.build_check_status_cell(check).text


def group_codes_by_label(results: Results) -> dict[str, list[str]]:
    """Map each status label to the codes whose worst check has it, the worst label first."""
    worst_checks: dict[str, Check] = {}
    for check in sorted(results.checks, key=get_severity_key):
        worst_checks.setdefault(check.code, check)
    codes_by_label: dict[str, list[str]] = {}
    for code, check in worst_checks.items():
        codes_by_label.setdefault(get_status_label(check), []).append(code)
    return codes_by_label


def is_unassessed(check: Check) -> bool:
    """Return whether tables label `check` "Not assessed", as opposed to "Inconclusive"."""
    return check.status == "not_assessed" and get_status_label(check) != "Inconclusive"


def build_status_cell_with_reason(context: ReportContext, check: Check) -> Cell:
    """Build the status of `check`, with the reason as its footnote if it was not assessed."""
    cell = cells.build_check_status_cell(check)
    if cell.footnote or not is_unassessed(check):
        return cell
    return replace(cell, footnote=context.apply_labels(format_unassessed_footnote(check)) or None)


def build_class_status_cells(
    context: ReportContext, model: ModelResults, labels: Iterable[str], codes: Container[str]
) -> list[Cell]:
    """Build the worst status of each class in `labels`, among the checks in `codes`."""
    checks_by_label: dict[str | None, list[Check]] = defaultdict(list)
    for check in context.results.checks:
        if (check.model, check.scope) == (model.name, "class") and check.code in codes:
            checks_by_label[check.subject].append(check)
    return [
        build_status_cell_with_reason(context, select_worst_check(checks))
        if (checks := checks_by_label[label])
        else cells.MISSING_CELL
        for label in labels
    ]


def describe_hidden_cause(check: Check, scope: Scope, group_name: str) -> str:
    """Complete "<group_name> is" with the row's status and cause; empty if the row shows both."""
    is_window = scope == "period" and check.subject != group_name
    is_visible = check.code in _VISIBLE_CODES or check.measure == "observed_over_expected"
    label = get_status_label(check)
    if not (check.is_finding or label == "Inconclusive") or (is_visible and not is_window):
        return ""
    topic = "calibration slope" if check.measure == "slope" else CHECK_MESSAGES[check.code].topic
    window = f" over {check.subject}" if is_window else ""
    return f"{label.lower()} for {topic}{window}."


def build_group_status_cell(
    context: ReportContext,
    model: ModelResults,
    scope: Scope,
    group: GroupMetrics,
    column: str | None = None,
    has_significant_shift: bool = False,
) -> Cell:
    """Build the status of a sample, period or segment, with the reason if its row suggests another.

    `has_significant_shift` is whether the row shows a PSI over its critical value.
    """
    check = context.get_worst_check(model, scope, group.name, column)
    if check is None:
        return cells.MISSING_CELL
    cell = build_status_cell_with_reason(context, check)
    if cause := describe_hidden_cause(check, scope, group.name):
        qualifier = cell.footnote if check.is_finding else None
        footnote = f"{cause} {qualifier}" if qualifier else cause
        return replace(cell, footnote=footnote, footnote_subject=group.name)
    if check.status == "green" and not cell.footnote:
        group_checks = [
            other
            for other in context.results.checks
            if (other.model, other.subject, other.column)
            == (model.name, check.subject, check.column)
        ]
        if topics := dict.fromkeys(
            CHECK_MESSAGES[other.code].topic
            for other in group_checks
            if other.reason in (REASON_TOO_FEW_CASES, REASON_IMPRECISE_GINI)
        ):
            footnote = f"Green does not cover {format_list(topics)}: there is too little data."
            return replace(cell, footnote=footnote)
        passed_codes = {other.code for other in group_checks if other.status == "green"}
        is_off_target = group.observed_over_expected.is_significantly_different(1)
        if is_off_target and "calibration" in passed_codes:
            return replace(cell, footnote=_GREEN_RATIO_FOOTNOTE)
        if has_significant_shift and "psi" in passed_codes:
            return replace(cell, footnote=GREEN_SHIFT_FOOTNOTE)
    return cell


def has_input_drift_evidence(results: Results, columns: Container[str]) -> bool:
    """Return whether a table of `columns` holds the input with the worst drift check."""
    checks = [check for check in results.checks if check.code == "input_drift"]
    return bool(checks) and select_worst_check(checks).subject in columns


def summarize_checks(context: ReportContext, checks: Sequence[Check], unit: str) -> str:
    """Return sentences on `checks`: the findings, else the inconclusive or passed.

    `unit` completes "No finding in …", such as "any segment".
    """
    clauses_by_label: dict[str, list[str]] = defaultdict(list)
    groups: dict[tuple[str, str], list[Check]] = defaultdict(list)
    for check in sorted(checks, key=get_severity_key):
        groups[get_status_label(check), check.code].append(check)
    has_findings = any(check.is_finding for check in checks)
    for (label, _), group in groups.items():
        if group[0].is_finding or (label == "Inconclusive" and not has_findings):
            clauses_by_label[label].append(_describe_checks(context, group))
    sentences = [f"{label}: {'; '.join(clauses)}." for label, clauses in clauses_by_label.items()]
    if has_findings:
        return " ".join(sentences)
    passed_topics = [
        CHECK_MESSAGES[code].topic
        for label, code in groups
        if label == "Green" and ("Inconclusive", code) not in groups
    ]
    if not (passed_topics or sentences):
        return f"No check could be assessed in {unit}."
    text = f"No finding in {unit}"
    if passed_topics:
        text += f"; within limits where assessed: {format_list(passed_topics)}"
    return " ".join([f"{text}.", *sentences])


def _describe_checks(context: ReportContext, checks: Sequence[Check]) -> str:
    """Describe `checks`, which have one code, by the subjects of each model."""
    subjects_by_name: dict[str, dict[str, None]] = defaultdict(dict)
    for check in checks:
        separator = " = " if check.scope == "segment" else " "
        subject = separator.join(filter(None, (check.column, check.subject)))
        subjects_by_name[check.model or ""][subject or "all rows"] = None
    names_by_subjects: dict[str, list[str]] = defaultdict(list)
    # Models with the same subjects in a different order share one clause.
    texts: dict[frozenset[str], str] = {}
    for name, subjects in subjects_by_name.items():
        text = texts.setdefault(frozenset(subjects), format_list(subjects, MAX_LISTED_SUBJECTS))
        names_by_subjects[text].append(name)
    parts = [
        f"in {subjects} ({context.format_model_names(names)})"
        if all(names) and len(context.models) > 1
        else f"in {subjects}"
        for subjects, names in names_by_subjects.items()
    ]
    if len(parts) > MAX_LISTED_SUBJECTS:
        parts = [*parts[: MAX_LISTED_SUBJECTS - 1], "elsewhere for other models"]
    return f"{CHECK_MESSAGES[checks[0].code].topic} {format_list(parts)}"
