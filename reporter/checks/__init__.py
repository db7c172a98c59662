"""The stage that runs every check and adds the recommendation."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from reporter.checks import decisions, discrimination, drift, inputs, periods
from reporter.checks.calibration import check_calibration
from reporter.checks.coverage import check_coverage
from reporter.checks.moved_inputs import add_moved_inputs
from reporter.checks.period_changes import add_period_changes
from reporter.checks.rating import check_grade_homogeneity
from reporter.checks.recommendation import recommend_model
from reporter.checks.robustness import check_robustness
from reporter.checks.scopes import CheckContext
from reporter.checks.slices import check_weak_slices
from reporter.results import Results
from reporter.results.checks import CODES_BY_PRIORITY, Check
from reporter.results.monitoring import BaselineComparison, FindingKey
from reporter.stats.undefined import REASON_NO_OUTCOMES

ModelCheck: TypeAlias = Callable[[CheckContext], list[Check]]
DataCheck: TypeAlias = Callable[[Results], list[Check]]

LIMIT_CHECKS: tuple[ModelCheck, ...] = (
    discrimination.check_score_direction,
    discrimination.check_auc_limit,
    discrimination.check_low_auc,
    discrimination.check_grade_order,
    check_calibration,
    drift.check_score_drift,
    drift.check_gini_drop,
    drift.check_sample_drift,
    drift.check_segment_gini_drop,
    decisions.check_fairness,
)
"""The model checks that also run on the single-model results; see `add_conclusions`."""

MODEL_CHECKS: tuple[ModelCheck, ...] = (
    *LIMIT_CHECKS,
    discrimination.check_constant_score,
    discrimination.check_perfect_score,
    decisions.check_missed_classes,
    decisions.check_cutoff,
    decisions.check_threshold_exists,
    decisions.check_majority_baseline,
    check_weak_slices,
    check_robustness,
)

OUTCOME_FREE_CODES = ("psi", "fairness", "constant_score")
"""The model checks that a drift report can pass."""

DATA_CHECKS: tuple[DataCheck, ...] = (
    inputs.check_leakage,
    inputs.check_sample_size,
    inputs.check_exclusions,
    inputs.check_event_join,
    inputs.check_duplicate_rows,
    inputs.check_unseen_categories,
    inputs.check_convergence,
    check_grade_homogeneity,
    periods.check_lost_periods,
    periods.check_missing_outcomes,
    periods.check_thin_periods,
    drift.check_input_drift,
)


def add_conclusions(
    results: Results,
    single_model_results: Sequence[Results],
    baseline: Results | None,
    starts_series: bool,
) -> Results:
    """Return `results` with its checks, its changes by period and its recommendation.

    Each of `single_model_results` evaluates one model on all the rows that it scored, including
    those that `results` excludes for a missing value in another column. `starts_series` is true
    for the first report of a series and for a rebase.
    """
    checks = _run_checks(results)
    for model_results in single_model_results:
        immature_periods = periods.find_immature_periods(model_results)
        context = CheckContext(model_results, model_results.models[0], immature_periods)
        checks = _merge_worse_checks(checks, _run_model_checks(LIMIT_CHECKS, context))
    checks += check_coverage(results, checks, baseline, starts_series)
    checks = [add_moved_inputs(results, check) for check in checks]
    checks.sort(key=lambda check: (check.severity_rank, CODES_BY_PRIORITY.index(check.code)))

    monitoring = results.monitoring
    if baseline is not None:
        comparison = _compare_findings(baseline, results, checks)
        monitoring = monitoring.model_copy(update={"baseline": comparison})
    results = results.model_copy(update={"checks": checks, "monitoring": monitoring})
    results = add_period_changes(results)
    return results.model_copy(update={"recommendation": recommend_model(results)})


def _run_checks(results: Results) -> list[Check]:
    immature_periods = periods.find_immature_periods(results)
    checks = periods.check_immature_outcomes(results, immature_periods)
    for run_check in DATA_CHECKS:
        checks += run_check(results)
    for model in results.models:
        checks += _run_model_checks(MODEL_CHECKS, CheckContext(results, model, immature_periods))
    return checks


def _run_model_checks(functions: Iterable[ModelCheck], context: CheckContext) -> list[Check]:
    checks = [check for run_check in functions for check in run_check(context)]
    if not context.results.is_drift_report:
        return checks
    # Without evaluation rows, another sample can fail a performance check, but not pass it.
    checks = [check for check in checks if check.is_finding or check.code in OUTCOME_FREE_CODES]
    codes = ["low_auc", "calibration", "gini_drop"]
    if context.results.setup.limits["auc"].set_by_user:
        codes.append("auc")
    return checks + [
        Check(code=code, model=context.model.name, status="not_assessed", reason=REASON_NO_OUTCOMES)
        for code in codes
    ]


def _merge_worse_checks(checks: list[Check], single_model_checks: list[Check]) -> list[Check]:
    """Return `checks` with the findings of `single_model_checks` that are new or more severe."""

    def get_key(check: Check) -> tuple[str | None, ...]:
        return check.code, check.model, check.scope, check.subject, check.column, check.periods

    checks_by_key = {get_key(check): check for check in checks}
    # Bands are skipped: on other rows, they differ from the bands that the report shows.
    replacements = {
        get_key(check): check.model_copy(update={"on_unfiltered_rows": True})
        for check in single_model_checks
        if check.scope != "band" and check.is_worse_than(checks_by_key.get(get_key(check)))
    }
    return [check for check in checks if get_key(check) not in replacements] + list(
        replacements.values()
    )


def _compare_findings(
    baseline: Results, results: Results, checks: list[Check]
) -> BaselineComparison:
    def list_keys(selected: Iterable[Check]) -> list[FindingKey]:
        return list(dict.fromkeys(map(FindingKey.from_check, selected)))

    previous = list_keys(baseline.findings)
    current = list_keys(check for check in checks if check.is_finding)
    # A finding is cleared by a check that passes, not by one that is inconclusive or not run.
    passed = list_keys(check for check in checks if check.clears_finding)
    unassessed = list_keys(
        check for check in checks if not check.clears_finding and check.scope != "band"
    )
    return BaselineComparison(
        title=baseline.document.title,
        date=baseline.document.date.isoformat(),
        new_findings=[key for key in current if key not in previous],
        worsened_findings=list_keys(x for x in checks if _has_turned_red(x, baseline)),
        cleared_findings=[
            key for key in previous if key in passed and key not in current + unassessed
        ],
        models_gone=[name for name in baseline.ranking if name not in results.ranking],
        assumes_disjoint_rows=not results.monitoring.periods,
    )


def _has_turned_red(check: Check, baseline: Results) -> bool:
    """Return whether `check` is red, and was amber in its scope or, if new there, in all others."""
    if check.status != "red":
        return False
    key = FindingKey.from_check(check)
    previous = [x for x in baseline.findings if (x.code, x.model) == (key.code, key.model)]
    previous = [x for x in previous if FindingKey.from_check(x) == key] or previous
    return bool(previous) and all(x.status != "red" for x in previous)
