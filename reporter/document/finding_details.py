"""The clauses that describe the checks of one finding, at a bounded length."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from reporter.document.check_details import describe_scope, format_segment
from reporter.document.context import ReportContext
from reporter.document.formatting import format_count, format_decimal, format_percent
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.reasons import describe_reason
from reporter.results.checks import MIN_RELIABLE_CLASS_SIZE, Check
from reporter.text import format_list

MAX_LISTED_SUBJECTS = 4
MAX_UNGROUPED_CLAUSES = 6
MIN_GROUPED_MODELS = 3
"""The minimum number of models, other than the primary one and the champion, to be grouped."""
MIN_REPEATED_STATEMENT_LENGTH = 30
"""A clause that repeats so long a statement, for another model or scope, says "likewise"."""
_SCOPE_OR_FIGURE_PATTERN = re.compile(r" where | in | \(")
_DECIMALS_BY_CODE = {"calibration": 2, "psi": 2, "fairness": 2, "auc": 3, "low_auc": 3}


def describe_checks(context: ReportContext, checks: Sequence[Check]) -> list[str]:
    """Return a clause per model and breakdown; many models share a clause with a range."""
    clauses = _describe_by_model(context, checks)
    priority_names = (None, context.primary_model.name, context.results.setup.champion)
    other_checks = [check for check in checks if check.model not in priority_names]
    model_count = len({check.model for check in other_checks})
    if len(clauses) <= MAX_UNGROUPED_CLAUSES or model_count < MIN_GROUPED_MODELS:
        return clauses
    priority_checks = [check for check in checks if check.model in priority_names]
    return _describe_by_model(context, priority_checks) + _describe_by_scope(context, other_checks)


def summarize_checks(context: ReportContext, checks: Sequence[Check]) -> list[str]:
    """Return the model and scope of each clause of `describe_checks`; [] if clauses are merged."""
    groups = _group_checks(checks)
    if len(groups) != len(describe_checks(context, checks)) or len(groups) > MAX_UNGROUPED_CLAUSES:
        return []
    summaries = []
    for index, (first, *others) in enumerate(groups):
        scope = describe_scope(first).strip()
        if first.code == "input_drift":
            scope = f"in {first.subject}"
        is_same_model = index > 0 and first.model == groups[index - 1][0].model
        model = "" if is_same_model or first.model is None else f"for {first.model} "
        summary = context.abbreviate_model_names(f"{model}{scope}".strip())
        summaries.append("" if others else summary)
    return summaries


def _group_checks(checks: Sequence[Check]) -> list[list[Check]]:
    """Group `checks` by model and breakdown."""
    groups: dict[tuple[object, ...], list[Check]] = defaultdict(list)
    for index, check in enumerate(checks):
        if check.scope in ("overall", "period") or check.subject is None:
            groups[(index,)].append(check)
        else:
            groups[check.code, check.model, check.scope, check.column, check.periods].append(check)
    return list(groups.values())


def _describe_by_model(context: ReportContext, checks: Sequence[Check]) -> list[str]:
    """Return a clause per model and breakdown. Models with identical clauses are merged."""
    names_by_clause: dict[str, list[str]] = {}
    for first, *others in _group_checks(checks):
        names = names_by_clause.setdefault(_describe_check_group(context, first, others), [])
        if first.model and len(context.models) > 1:
            names.append(first.model)
    clauses, previous_names = [], list[str]()
    for clause, names in zip(
        _abbreviate_repetitions(names_by_clause), names_by_clause.values(), strict=True
    ):
        is_named = bool(names) and names != previous_names
        clauses.append(f"for {context.format_model_names(names)}, {clause}" if is_named else clause)
        previous_names = names
    return clauses


def _abbreviate_repetitions(clauses: Iterable[str]) -> Iterator[str]:
    """Yield `clauses`, with "likewise" for a long statement that the previous one also makes."""
    previous_statement = ""
    for clause in clauses:
        statement = _SCOPE_OR_FIGURE_PATTERN.split(clause, maxsplit=1)[0]
        is_repeated = statement == previous_statement and statement != clause
        is_long = len(statement) >= MIN_REPEATED_STATEMENT_LENGTH
        yield f"likewise{clause.removeprefix(statement)}" if is_repeated and is_long else clause
        previous_statement = statement


def _describe_by_scope(context: ReportContext, checks: Sequence[Check]) -> list[str]:
    """Describe each model by its first check only, in a clause per scope and measure."""
    first_checks: dict[tuple[str, str | None], Check] = {}
    for check in checks:
        first_checks.setdefault((check.code, check.model), check)
    groups: dict[tuple[object, ...], list[Check]] = defaultdict(list)
    for check in first_checks.values():
        groups[check.code, check.scope, check.measure, check.reason].append(check)
    clauses = []
    for first, *others in groups.values():
        (clause,) = _describe_by_model(context, [first])
        if others:
            names = context.format_model_names([str(check.model) for check in others])
            scope = "" if first.scope == "overall" else f" in a {first.scope}"
            clause += f", and likewise{scope} for {names}{_format_range(others)}"
        clauses.append(clause)
    if omitted_count := len(checks) - len(first_checks):
        results = format_count(omitted_count, "more result")
        clauses.append(f"these models have {results} of this kind, in parts of the data")
    return clauses


def _format_range(checks: Sequence[Check]) -> str:
    """Format the range of the values in parentheses; "" if the code has no single unit."""
    code, values = checks[0].code, [check.value for check in checks if check.value is not None]
    if not values or code not in (*_DECIMALS_BY_CODE, "gini_drop"):
        return ""
    bounds = (
        format_percent(value, 0)
        if code == "gini_drop"
        else format_decimal(value, _DECIMALS_BY_CODE[code])
        for value in (min(values), max(values))
    )
    return f" ({' to '.join(dict.fromkeys(bounds))})"


def _describe_check_group(context: ReportContext, first: Check, others: Sequence[Check]) -> str:
    """Describe `first` in full, and `others` by their subjects only."""
    if first.status == "not_assessed" and not first.is_inconclusive:
        clause = describe_reason(first.reason)
    else:
        clause = CHECK_MESSAGES[first.code].format_detail(first, context)
    if others:
        names = [str(check.subject) for check in others]
        # A bare number, such as a branch's, would read as a count.
        if first.scope == "segment" and first.column and names[0].isdigit():
            names[0] = format_segment(first.column, names[0])
        subjects = format_list(names, MAX_LISTED_SUBJECTS)
        clause += f", and {subjects} {'is' if len(others) == 1 else 'are'} past the limit too"
    clause += _describe_shifted_segments(context, first) + _describe_small_period(context, first)
    if first.on_unfiltered_rows:
        clause += ", on all the rows that it scored"
    return clause


def _describe_shifted_segments(context: ReportContext, check: Check) -> str:
    """Name the segments with the status of the PSI finding `check`, which have no clause."""
    if check.code != "psi" or check.scope == "segment" or not check.is_finding:
        return ""
    if check.scope == "sample" and check.subject != context.results.setup.evaluation_sample:
        return ""
    segments = [
        other
        for other in context.results.findings
        if (other.code, other.scope, other.model, other.status)
        == ("psi", "segment", check.model, check.status)
    ]
    if not segments:
        return ""
    # The column is named once for each run of its groups.
    previous_columns = [None, *(segment.column for segment in segments)]
    names = (
        str(x.subject) if x.column == column else format_segment(str(x.column), str(x.subject))
        for x, column in zip(segments, previous_columns, strict=False)
    )
    return f", and is also {check.status} where {format_list(names, MAX_LISTED_SUBJECTS)}"


def _describe_small_period(context: ReportContext, check: Check) -> str:
    """Explain why a Gini within its limit in the period of `check` is not assessed."""
    if (check.code, check.scope) != ("gini_drop", "period") or not check.is_inconclusive:
        return ""
    periods = context.results.model(str(check.model)).periods
    size = next((x.smallest_class for x in periods if x.name == check.subject), None)
    if size is None or size >= MIN_RELIABLE_CLASS_SIZE:
        return ""
    cases = context.minority_cases
    return f", but that period has fewer than {MIN_RELIABLE_CLASS_SIZE} {cases}"
