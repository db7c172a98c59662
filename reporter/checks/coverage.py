"""Detection of the checks that were expected but that this run could not assess."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reporter.results import Results
from reporter.results.checks import Check
from reporter.stats.undefined import REASON_NO_OUTCOMES

REASON_NOT_REQUESTED = "not_requested"
_TRACKED_CODES = ("calibration", "psi", "gini_drop", "auc", "fairness", "robustness", "input_drift")


class CheckTopic(NamedTuple):
    """Something that a run assesses for one model or one column, in any scope."""

    code: str
    """A check's code; or "segments" or "grades", for a whole breakdown."""
    model: str | None
    column: str | None = None


def check_coverage(
    results: Results, checks: Sequence[Check], baseline: Results | None, starts_series: bool
) -> list[Check]:
    """Return a `lost_check` for each absent model and each expected topic that is not assessed.

    A topic is expected if the user requested it or `baseline` assessed it. With `starts_series`,
    this run only sets the reference, so neither input drift nor the baseline's topics are expected.
    """
    # Reversed, so that the first check of a topic supplies the reason.
    reasons = {
        _get_topic(check): check.reason
        for check in reversed(checks)
        if check.status == "not_assessed"
    }
    expected_topics = list(_iter_requested_topics(results, starts_series))
    absent_models = []
    if baseline is not None and not starts_series:
        # One period can be too small to split its grades by segment, which loses only a finding.
        carried_checks = [
            check
            for check in baseline.checks
            if check.code != "grade_homogeneity" or check.is_finding
        ]
        expected_topics += _iter_assessed_topics(baseline, carried_checks)
        # A lost check stays a finding for as long as its cause persists, not for one report only.
        expected_topics += [topic for topic in _iter_lost_topics(baseline) if topic in reasons]
        absent_models = [name for name in baseline.ranking if name not in results.ranking]

    lost_checks = [
        Check(code="lost_check", status="amber", subject=name, reason="model_absent")
        for name in absent_models
    ]
    assessed_topics, limits = set(_iter_assessed_topics(results, checks)), results.setup.limits
    lost_checks += [
        Check(
            code="lost_check",
            model=topic.model,
            status="amber",
            column=topic.column,
            measure=topic.code,
            reason=reasons.get(topic) or _get_unassessed_reason(results, topic),
            set_by_user=topic.code in limits and limits[topic.code].set_by_user,
        )
        for topic in dict.fromkeys(expected_topics)
        if topic not in assessed_topics
        and topic.model not in absent_models
        and not _is_awaiting_outcomes(results, topic, reasons.get(topic))
    ]
    # A lost segment column already explains a lost search for slices.
    if any(check.measure == "segments" for check in lost_checks):
        return [check for check in lost_checks if check.measure != "weak_slice"]
    return lost_checks


def _is_awaiting_outcomes(results: Results, topic: CheckTopic, reason: str | None) -> bool:
    """Return whether `topic` lacks only outcomes that the user declared immature."""
    periods = [period for period in results.monitoring.periods if not period.is_thin]
    if not results.setup.has_declared_maturity or all(period.is_mature for period in periods):
        return False
    if not results.is_drift_report:
        # The Gini drop needs a second mature period.
        return topic.code == "gini_drop" and sum(period.is_mature for period in periods) < 2
    if results.setup.evaluation_sample is not None:
        periods = [period for period in periods if period.missing_outcomes == period.cases]
    if any(period.is_mature for period in periods):
        return False
    if topic.code == "grades":
        return results.setup.grade is not None
    if topic.code == "weak_slice":
        return True
    if topic.code == "robustness":
        return any(omission.topic == "robustness" for omission in results.not_assessed)
    return reason in (REASON_NO_OUTCOMES, "no_chosen_threshold")


def _get_topic(check: Check) -> CheckTopic:
    return CheckTopic(
        check.code, check.model, check.subject if check.code == "input_drift" else None
    )


def _iter_lost_topics(results: Results) -> Iterator[CheckTopic]:
    for check in results.checks:
        if check.code == "lost_check" and check.measure:
            yield CheckTopic(check.measure, check.model, check.column)


def _iter_assessed_topics(results: Results, checks: Sequence[Check]) -> Iterator[CheckTopic]:
    for check in checks:
        is_assessed = check.status != "not_assessed" or check.is_inconclusive
        # A segment's PSI does not represent the model's, but fairness has no other scope.
        is_representative = check.scope != "segment" or check.code == "fairness"
        if check.scope == "sample":
            is_representative = check.subject == results.setup.evaluation_sample
        if check.code in _TRACKED_CODES and is_assessed and is_representative:
            yield _get_topic(check)
        # A segment's check exists only if it was tested, whatever its status.
        if check.code == "grade_homogeneity" and check.scope == "segment":
            yield _get_topic(check)
    for model in results.models:
        group_counts = Counter(segment.column for segment in model.segments)
        for column, group_count in group_counts.items():
            if group_count > 1:
                yield CheckTopic("segments", model.name, column)
        # A challenger is back-tested on its own bands, in place of the champion's grades.
        if any(other.grades for other in results.models):
            yield CheckTopic("grades", model.name)
        if model.slice_search:
            yield CheckTopic("weak_slice", model.name)


def _iter_requested_topics(results: Results, starts_series: bool) -> Iterator[CheckTopic]:
    setup = results.setup
    codes = [code for code, limit in setup.limits.items() if limit.set_by_user]
    if setup.favourable_class is not None:
        codes.append("fairness")
    # In a drift report, the grade column still serves the grade mix.
    if setup.grade is not None and not results.is_drift_report:
        codes.append("grades")
    yield from (CheckTopic(code, name) for code in codes for name in results.ranking)
    for model in results.models:
        if model.is_nearly_probability:
            yield CheckTopic("calibration", model.name)
    for omission in results.not_assessed:
        if omission.topic == "robustness" and not results.is_drift_report:
            yield CheckTopic("robustness", omission.model)
    if not starts_series:
        for drift in results.monitoring.drift:
            yield CheckTopic("input_drift", None, drift.column)


def _get_unassessed_reason(results: Results, topic: CheckTopic) -> str:
    if topic.code == "weak_slice":
        for omission in results.not_assessed:
            if omission.topic == topic.code and omission.model in (None, topic.model):
                return omission.reason
        return REASON_NO_OUTCOMES if results.is_drift_report else REASON_NOT_REQUESTED
    if topic.code == "grades" and results.setup.grade is not None:
        return REASON_NO_OUTCOMES if results.is_drift_report else "two_classes_only"
    if topic.code == "segments" and any(
        segment.column == topic.column for segment in results.models[0].segments
    ):
        return "single_group"
    if topic.code == "fairness" and results.setup.favourable_class is not None:
        return "single_group"
    return "no_probability" if topic.code == "calibration" else REASON_NOT_REQUESTED
