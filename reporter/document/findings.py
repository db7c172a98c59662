"""Grouping of checks into findings, and the text that reports them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from reporter.document import cells
from reporter.document.blocks import Cell, Evidence, Table
from reporter.document.context import ReportContext
from reporter.document.finding_details import describe_checks, summarize_checks
from reporter.document.formatting import format_count
from reporter.document.group_statuses import group_codes_by_label
from reporter.document.messages import CHECK_MESSAGES
from reporter.results import Results
from reporter.results.checks import Check, Scope, Status
from reporter.results.monitoring import FindingKey, get_latest_period_name
from reporter.results.slices import MEASURE_REPEATED_SEGMENT
from reporter.text import format_list

MAX_LISTED_INCONCLUSIVE = 3
MAX_NAMED_OMISSIONS = 2
_SCOPE_ORDER: tuple[Scope, ...] = get_args(Scope)


@dataclass(frozen=True)
class Finding:
    """The failed checks that have the same code and status."""

    status: Status
    code: str
    title: str
    details: list[str]
    is_new: bool
    """Whether any of the checks is a finding that the baseline report did not have."""
    checks: list[Check]
    """The champion's first; then from the widest scope to the narrowest."""
    explanation: str = ""
    """The meaning of `title` in plain words, if that is a technical term."""
    summaries: Sequence[str] = ()
    """For each of `details`, a short phrase for its scope, or "" if it has none."""
    worsened_checks: Sequence[Check] = ()
    """Those of `checks` that are red, and were amber in the baseline report."""

    @property
    def models(self) -> list[str]:
        """The names of the affected models; empty for a finding about the data."""
        return list(dict.fromkeys(check.model for check in self.checks if check.model))

    @property
    def citations(self) -> list[Evidence]:
        """The checks, in the form that `Table.evidence` is matched against."""
        return [
            Evidence((check.code,), (check.scope,), check.model, check.column)
            for check in self.checks
        ]

    @property
    def remark(self) -> str:
        """The text beside the title: the explanation, and whether the finding is new."""
        if not self.explanation:
            return "New" if self.is_new else ""
        return f"{self.explanation} (new)" if self.is_new else self.explanation

    def format_line(self, max_details: int) -> str:
        """Format the title, the remark and the first `max_details` details as plain text."""
        heading = ". ".join(filter(None, (self.title, self.remark)))
        return f"{heading}: {self.format_details(max_details)}"

    def is_relevant_to(self, model_name: str) -> bool:
        """Return whether the finding concerns that model, or the data and thus every model."""
        return any(check.model in (None, model_name) for check in self.checks)

    def format_details(self, max_details: int | None = None) -> str:
        """Join the first `max_details` details, by default all, and count the rest."""
        return _join_clauses(self.details, max_details, self.summaries)


def build_findings(context: ReportContext) -> list[Finding]:
    """Group the failed checks by status and code, worst first."""
    failed_checks = context.results.findings
    groups: dict[tuple[Status, str], list[Check]] = defaultdict(list)
    for check in _drop_redundant_checks(failed_checks, context.results):
        groups[check.status, check.code].append(check)
    return [
        _build_finding(context, status, code, checks) for (status, code), checks in groups.items()
    ]


def _build_finding(
    context: ReportContext, status: Status, code: str, checks: list[Check]
) -> Finding:
    message, baseline = CHECK_MESSAGES[code], context.results.monitoring.baseline
    new_keys = baseline.new_findings if baseline else []
    worsened_keys = baseline.worsened_findings if baseline and status == "red" else []
    checks = _sort_for_display(context, checks)
    return Finding(
        status=status,
        code=code,
        title=f"Limit on {message.topic}" if status == "not_assessed" else message.title,
        details=describe_checks(context, checks),
        is_new=any(FindingKey.from_check(check) in new_keys for check in checks),
        checks=checks,
        summaries=summarize_checks(context, checks),
        explanation="" if status == "not_assessed" else message.explanation,
        worsened_checks=[x for x in checks if FindingKey.from_check(x) in worsened_keys],
    )


def _drop_redundant_checks(checks: Sequence[Check], results: Results) -> list[Check]:
    """Return `checks` without those that only repeat a finding of `results` in a wider scope."""
    failed_checks = results.findings

    def is_nested_scope(check: Check) -> bool:
        return check.scope == "band" or (
            check.scope == "segment" and check.code in ("psi", "gini_drop")
        )

    checks = [check for check in checks if not _is_repeated_across_samples(check, results)]
    checks = [check for check in checks if check.measure != MEASURE_REPEATED_SEGMENT]
    # `failed_checks` is sorted worst first, so the worst is written last.
    worst_checks = {
        (check.code, check.model): check
        for check in reversed(failed_checks)
        if not is_nested_scope(check)
    }
    return [
        check
        for check in checks
        if not is_nested_scope(check)
        or (wider_check := worst_checks.get((check.code, check.model))) is None
        or check.is_worse_than(wider_check)
    ]


def _is_repeated_across_samples(check: Check, results: Results) -> bool:
    """Return whether `check` shows, in a sample or in a part of one, a defect already reported."""
    evaluation_sample = results.setup.evaluation_sample
    if evaluation_sample is None:
        return False
    for other in results.findings:
        if (other.code, other.model) != (check.code, check.model):
            continue
        scopes = check.scope, other.scope
        if scopes == ("sample", "overall") and not check.is_worse_than(other):
            return True
        if check.code in ("psi", "gini_drop") and (
            (
                scopes == ("period", "sample")
                and other.subject == evaluation_sample
                and not check.is_worse_than(other)
            )
            or (
                scopes == ("sample", "period")
                and check.subject == evaluation_sample
                and other.is_worse_than(check)
            )
        ):
            return True
    return False


def _sort_for_display(context: ReportContext, checks: Sequence[Check]) -> list[Check]:
    champion = context.results.setup.champion
    priority_models = (None, context.primary_model.name, champion)
    return sorted(
        checks,
        key=lambda check: (
            champion is not None and check.model not in (None, champion),
            _SCOPE_ORDER.index(check.scope),
            check.model not in priority_models,
            check.scope == "sample" and check.subject != context.results.setup.evaluation_sample,
            check.p_adjusted or 0,
        ),
    )


def _join_clauses(
    clauses: Sequence[str], max_clauses: int | None, summaries: Sequence[str] = ()
) -> str:
    """Join the first `max_clauses`, then the `summaries` of the others, or else their count."""
    parts = list(clauses[:max_clauses])
    omitted_count, omitted = len(clauses) - len(parts), summaries[len(parts) :]
    if 0 < omitted_count <= MAX_NAMED_OMISSIONS and omitted and all(omitted):
        parts.append(f"also past the limit {format_list(omitted)}")
    elif omitted_count:
        parts.append("and more")
    return "; ".join(parts) + "."


def build_findings_table(findings: Sequence[Finding], max_details: int | None = None) -> Table:
    """Build a row per finding, with at most `max_details` details each."""
    rows = [
        (
            cells.build_status_cell(finding.status),
            Cell(finding.title, is_bold=True, detail=finding.remark),
            Cell(
                _capitalize_preposition(finding.format_details(max_details)),
                citations=finding.citations,
            ),
        )
        for finding in findings
    ]
    return Table("Findings, worst first", (), rows)


def _capitalize_preposition(text: str) -> str:
    """Capitalize a leading preposition. Any other first word may be a case-sensitive name."""
    return text[0].upper() + text[1:] if text.startswith(("for ", "within ")) else text


def describe_repeated_slices(context: ReportContext) -> str:
    """Return a sentence on the weak slices that count as calibration findings; "" if none."""
    subjects = dict.fromkeys(
        str(check.subject)
        for check in context.results.findings
        if check.measure == MEASURE_REPEATED_SEGMENT
    )
    if not subjects:
        return ""
    noun, verb = ("slice", "is") if len(subjects) == 1 else ("slices", "are")
    return f"The weak {noun} {format_list(subjects, 3)} {verb} counted under calibration."


def describe_inconclusive(context: ReportContext) -> list[str]:
    """Return a clause for each estimate that is past a limit without being significant."""
    checks = context.results.checks
    # A finding on all rows makes the same measure in a subset redundant.
    overall_findings = {
        (check.code, check.model)
        for check in checks
        if check.is_finding and check.scope == "overall"
    }
    inconclusive_checks = [
        check
        for check in checks
        if check.is_inconclusive and (check.code, check.model) not in overall_findings
    ]
    inconclusive_checks = _drop_redundant_checks(inconclusive_checks, context.results)
    inconclusive_checks = _sort_for_display(context, inconclusive_checks)
    # Homogeneity has a test for each grade and segment, so page 1 gives one at most, and last.
    homogeneity = [check for check in inconclusive_checks if check.code == "grade_homogeneity"]
    inconclusive_checks = [check for check in inconclusive_checks if check not in homogeneity]
    if not any(check.code == "grade_homogeneity" for check in context.results.findings):
        inconclusive_checks += homogeneity[:1]
    return describe_checks(context, inconclusive_checks)


def summarize_inconclusive(context: ReportContext) -> str:
    """Return one sentence on the first inconclusive checks, or "" if there are none."""
    clauses = describe_inconclusive(context)
    if not clauses:
        return ""
    details = _join_clauses(clauses, MAX_LISTED_INCONCLUSIVE)
    return f"Past a limit, but not significant after Holm’s correction: {details}"


def list_passed_codes(context: ReportContext) -> list[str]:
    """Return the codes that passed wherever they were assessed, with no estimate past a limit."""
    codes = group_codes_by_label(context.results).get("Green", [])
    return [code for code in codes if not _is_unassessed_overall(context, code)]


def _is_unassessed_overall(context: ReportContext, code: str) -> bool:
    """Return whether `code` was not assessed on all rows for the primary model or the champion."""
    names = context.primary_model.name, context.results.setup.champion
    return any(
        (check.code, check.scope, check.status) == (code, "overall", "not_assessed")
        and check.model is not None
        and check.model in names
        for check in context.results.checks
    )


def describe_other_checks(context: ReportContext) -> str:
    """Summarize the passed, unassessed and cleared checks, followed by the assumptions."""
    limits, baseline = context.results.setup.limits, context.results.monitoring.baseline
    passed_codes = list_passed_codes(context)
    passed_topics = [
        CHECK_MESSAGES[code].topic
        for code in passed_codes
        if code in (*limits, "robustness", "fairness")
    ]
    if other_count := len(passed_codes) - len(passed_topics):
        passed_topics.append(format_count(other_count, "other check" if passed_topics else "check"))
    cleared_keys = baseline.cleared_findings if baseline else []
    codes_by_label = group_codes_by_label(context.results)
    # `summarize_inconclusive` describes these; it omits small groups that are past a limit.
    described_codes = {check.code for check in context.results.checks if check.is_inconclusive}
    topics_by_label = {
        "Within limits": passed_topics,
        "Inconclusive": [
            CHECK_MESSAGES[code].topic
            for code in codes_by_label.get("Inconclusive", [])
            if code not in described_codes
        ],
        "Not assessed": [
            CHECK_MESSAGES[code].topic
            for label in ("Green", "Not assessed")
            for code in codes_by_label.get(label, [])
            if code not in passed_codes
        ],
        "Cleared since the last report": [_describe_finding_key(key) for key in cleared_keys],
    }
    sentences = [
        f"{label}: {format_list(topics, max_items=5)}."
        for label, topics in topics_by_label.items()
        if topics
    ]
    sentences += filter(None, [describe_repeated_slices(context)])
    return " ".join([*sentences, *list_assumptions(context)])


def _describe_finding_key(key: FindingKey) -> str:
    topic = CHECK_MESSAGES[key.code].topic
    qualifiers = ", ".join(filter(None, (key.model, key.subject)))
    return f"{topic} ({qualifiers})" if qualifiers else topic


def list_assumptions(context: ReportContext) -> list[str]:
    """Return a sentence for each assumption that the checks depend on."""
    setup, baseline = context.results.setup, context.results.monitoring.baseline
    sentences = []
    if (label := setup.favourable_class) is not None:
        decision = context.quote_class_label(label)
        if context.is_binary:
            action = (
                f"{'' if label == context.results.data.positive else 'not '}being {context.flagged}"
            )
            is_named = context.results.data.has_known_classes and context.flagged == "flagged"
            decision = f"{decision}, {action}," if is_named else f"of {action}"
        sentences.append(f"For fairness, the decision {decision} is taken as favourable.")
    aggregation = context.results.data.aggregation
    if aggregation is not None and aggregation.score_decimals is not None:
        decimals = format_count(aggregation.score_decimals, "decimal")
        sentences.append(f"Scores were rounded to {decimals}, so figures are approximate.")
    if setup.is_cluster_from_id:
        sentences.append(
            f"{setup.cluster} repeats, so the rows of each are one cluster, not independent cases."
        )
    periods = context.results.monitoring.periods
    last = periods[-1] if periods else None
    if last and last.is_thin and (last.is_partial_week or last.is_low_volume_weekday):
        cause = "is a partial week" if last.is_partial_week else "falls on a low-volume weekday"
        sentences.append(
            f"{last.name} {cause}, so {get_latest_period_name(periods)} is judged as the latest."
        )
    if baseline and baseline.assumes_disjoint_rows:
        sentences.append(
            "Without a period column, it is assumed that this run and the baseline share no rows."
        )
    return sentences
