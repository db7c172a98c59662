"""The stage that carries the findings log from the baseline to this report.

It reads the checks and changes none, so no entry affects a status.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import get_args

from reporter.exceptions import ConfigError, quote_value, suggest_name
from reporter.results import Results
from reporter.results.checks import Check
from reporter.results.findings_log import (
    SEVERITY_RANKS,
    CheckOutcome,
    EntryState,
    FailedScope,
    LogEntry,
    ValidatorFinding,
)
from reporter.results.monitoring import FindingKey
from reporter.results.slices import MEASURE_REPEATED_SEGMENT

_REFERENCE_CODES = ("psi", "gini_drop", "input_drift")
"""The checks against the reference, which a rebase would pass by definition."""


def add_findings_log(results: Results, baseline: Results | None, is_rebased: bool) -> Results:
    """Return `results`, whose checks are complete, with its findings log, worst first."""
    previous_entries = _read_log(baseline) if baseline else []
    _validate_model_names(results, previous_entries)
    validator_entries = _update_validator_entries(results, previous_entries)
    tool_entries = _update_tool_entries(results, previous_entries, validator_entries, is_rebased)
    states = get_args(EntryState)
    entries = sorted(
        [*validator_entries, *tool_entries],
        key=lambda entry: (
            entry.state == "closed",
            entry.state != "overdue",
            SEVERITY_RANKS[entry.severity],
            states.index(entry.state),
        ),
    )
    return results.model_copy(update={"findings_log": entries})


def _read_log(baseline: Results) -> list[LogEntry]:
    """Return the log of `baseline`, or derive it from its checks if it predates the log."""
    if baseline.findings_log is not None:
        return baseline.findings_log
    return _update_tool_entries(baseline, [], [], is_rebased=False)


def _validate_model_names(results: Results, previous_entries: Sequence[LogEntry]) -> None:
    # A model that has left the report may still have entries.
    names = [*results.ranking, *(entry.model for entry in previous_entries if entry.model)]
    for finding in results.document.findings:
        if finding.model is not None and finding.model not in names:
            raise ConfigError(
                f"The finding {quote_value(finding.id)} names the model "
                f"{quote_value(finding.model)}, which is not in this report.",
                suggest_name(finding.model, results.ranking),
            )


def _update_validator_entries(
    results: Results, previous_entries: Sequence[LogEntry]
) -> list[LogEntry]:
    previous_by_id = {
        entry.id.casefold(): entry for entry in previous_entries if entry.source == "validator"
    }
    entries = []
    for finding in results.document.findings:
        previous = previous_by_id.pop(finding.id.casefold(), None)
        entry = _build_validator_entry(results, finding)
        entries.append(_assign_state(results, entry, previous, finding.status == "closed"))
    for previous in previous_by_id.values():
        entry = previous.model_copy(update={"is_unlisted": True})
        entries.append(_assign_state(results, entry, previous, previous.state == "closed"))
    return [
        entry.model_copy(update={"check_outcome": _assess_answered_check(results, entry)})
        for entry in entries
    ]


def _build_validator_entry(results: Results, finding: ValidatorFinding) -> LogEntry:
    fields = finding.model_dump(exclude={"status"})
    return LogEntry(source="validator", state="new", raised=results.document.date, **fields)


def _assess_answered_check(results: Results, entry: LogEntry) -> CheckOutcome | None:
    if entry.check is None:
        return None
    checks = [
        check
        for check in results.checks
        if check.code == entry.check and (entry.model is None or check.model in (None, entry.model))
    ]
    if any(check.is_finding for check in checks):
        return "fails"
    scopes = _list_scopes(check for check in checks if check.clears_finding)
    # A segment that is too small to assess does not keep the whole check from passing.
    has_passed = bool(scopes) and not any(
        check.is_inconclusive or (not check.clears_finding and check.scope in ("overall", "period"))
        for check in checks
    )
    return "passes" if has_passed else "not_assessed"


def _update_tool_entries(
    results: Results,
    previous_entries: Sequence[LogEntry],
    validator_entries: Sequence[LogEntry],
    is_rebased: bool,
) -> list[LogEntry]:
    """Return an entry for each check and model that fails now, or that has an earlier entry."""
    previous_by_id = {entry.id: entry for entry in previous_entries if entry.source == "tool"}
    failures_by_id: dict[str, list[Check]] = {}
    for check in results.findings:
        if check.measure != MEASURE_REPEATED_SEGMENT:
            failures_by_id.setdefault(_derive_entry_id(check), []).append(check)

    entries = []
    for entry_id, failures in failures_by_id.items():
        previous = previous_by_id.pop(entry_id, None)
        scopes = _list_scopes(failures)
        if previous is not None:
            scopes += [x for x in _list_uncleared_scopes(results, previous) if x not in scopes]
        entry = LogEntry(
            id=entry_id,
            source="tool",
            state="new",
            severity="red" if any(check.status == "red" for check in failures) else "amber",
            raised=results.document.date,
            check=failures[0].code,
            model=failures[0].model,
            check_outcome="fails",
            failed_scopes=scopes,
            lost_checks=tuple(
                dict.fromkeys(x.measure for x in failures if x.code == "lost_check" and x.measure)
            ),
        )
        entries.append(_assign_state(results, entry, previous, is_closed=False))
    for previous in previous_by_id.values():
        has_new_reference = is_rebased and previous.check in _REFERENCE_CODES
        scopes = previous.failed_scopes
        if not has_new_reference:
            scopes = _list_uncleared_scopes(results, previous)
        # Otherwise the finding of a retired model or segment could never be closed.
        is_closed_by_validator = any(
            answer.is_answer_to(previous) and answer.state == "closed" and not answer.is_archived
            for answer in validator_entries
        )
        is_closed = previous.state == "closed" or not scopes or is_closed_by_validator
        update = {
            "check_outcome": "not_assessed" if scopes else "passes",
            "failed_scopes": [] if is_closed else scopes,
        }
        entry = previous if previous.state == "closed" else previous.model_copy(update=update)
        entries.append(_assign_state(results, entry, previous, is_closed))
    return entries


def _derive_entry_id(check: Check) -> str:
    """Return an id that depends only on the code and the model of `check`."""
    digest = hashlib.sha256(f"{check.code}\n{check.model or ''}".encode()).hexdigest()
    return f"T-{digest[:6].upper()}"


def _get_scope(check: Check) -> FailedScope:
    if check.code == "input_drift":
        return FailedScope(subject=check.subject)
    key = FindingKey.from_check(check)
    return FailedScope(scope=key.scope, subject=key.subject)


def _list_scopes(checks: Iterable[Check]) -> list[FailedScope]:
    return list(dict.fromkeys(map(_get_scope, checks)))


def _list_uncleared_scopes(results: Results, entry: LogEntry) -> list[FailedScope]:
    """Return the failed scopes of `entry` in which this run does not show that its check passes."""
    checks = [x for x in results.checks if (x.code, x.model) == (entry.check, entry.model)]
    if not checks and _is_passed_by_absence(results, entry):
        return []
    passed = _list_scopes(check for check in checks if check.clears_finding)
    blocked = _list_scopes(
        check
        for check in checks
        if check.is_finding or (not check.clears_finding and check.scope != "band")
    )
    if entry.check == "fairness" and passed and not blocked:
        # Schema 1 recorded fairness without the scope of a segment.
        passed.append(FailedScope())
    return [scope for scope in entry.failed_scopes if scope not in passed or scope in blocked]


def _is_passed_by_absence(results: Results, entry: LogEntry) -> bool:
    """Return whether the check of `entry` ran, and is one that records only its failures."""
    if results.is_drift_report or entry.model not in (None, *results.ranking):
        return False
    if entry.check == "immature_outcomes":
        return len(results.monitoring.periods) > 1 or results.setup.has_declared_maturity
    if entry.check == "unseen_categories" and entry.model is not None:
        return results.model(entry.model).fit is not None
    if entry.check == "leakage":
        # One check without a model records that no model leaks.
        return any(check.code == "leakage" and check.status == "green" for check in results.checks)
    return entry.check == "lost_check"


def _assign_state(
    results: Results, entry: LogEntry, previous: LogEntry | None, is_closed: bool
) -> LogEntry:
    """Return `entry` with the state and the dates that follow from the baseline's `previous`."""
    date = results.document.date
    closed_date = previous.closed if previous else None
    state: EntryState = "open"
    if is_closed:
        state = "closed"
    elif entry.due is not None and entry.due < date:
        state = "overdue"
    elif previous is None or closed_date is not None:
        state = "new"
    update = {
        "state": state,
        "raised": previous.raised if previous else date,
        "closed": (closed_date or date) if is_closed else None,
        "is_reopened": closed_date is not None and not is_closed,
        "is_archived": closed_date is not None and is_closed,
    }
    return entry.model_copy(update=update)
