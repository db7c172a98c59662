"""Checks on the size of each period and on the maturity of its outcomes."""

import math
from collections.abc import Sequence

import numpy as np

from reporter.arrays import FloatArray
from reporter.checks.assessment import ScopeKey, get_finding_status
from reporter.checks.scopes import build_scope_metrics, list_mature_periods
from reporter.results import Results
from reporter.results.checks import MAX_EXCESS_MISSING_RATE, Check, Status
from reporter.results.monitoring import PeriodCounts, get_latest_period_name
from reporter.stats.significance import Proportion

MAX_HISTORY_PERIOD_COUNT = 36
MIN_UNDERCOUNT_DEVIANCE_REDUCTION = 16
"""Relative to a constant rate. It is about z = 4, because the best of many fits is tested."""
MIN_RAMP_DEVIANCE_REDUCTION = 2
"""Relative to the best step. A step indicates miscalibration, not immaturity."""
EVENT_COMPLETENESS_GRID = np.linspace(0.01, 0.65, 17)
"""The candidates for the proportion of the last period's events that is recorded."""
STEP_UNDERCOUNT_GRID = np.linspace(0, 0.99, 34)
"""The candidates for the proportion of events that is unrecorded after a step."""
MAX_PENDING_PERIOD_LABELED_RATE = 0.01
"""The proportion of known outcomes that a pending period may have without a finding."""


def find_immature_periods(results: Results) -> list[str]:
    """Return the trailing periods whose outcomes appear right-censored and coded as non-events.

    Censoring makes the event rate decline along a ramp. The ramp is tested by Poisson likelihood
    ratio against a constant rate, and against a step.
    """
    # In a list of events, a feed that has stopped looks like immature outcomes, whatever the lag.
    is_event_list = results.data.join and results.data.join.unmatched_outcome is not None
    if (results.setup.has_declared_maturity and not is_event_list) or results.data.positive is None:
        return []
    if results.is_drift_report:
        return []
    models = results.ranked_models
    model = next((model for model in models if model.calibration), models[0])
    periods = list_mature_periods(results, model)[-MAX_HISTORY_PERIOD_COUNT:]
    if len(periods) < 2:
        return []
    observed = [Proportion.from_wilson_interval(period.event_rate) for period in periods]
    event_counts = np.array([proportion.event_count for proportion in observed])
    exposures = [np.array([proportion.trial_count for proportion in observed])]
    if model.calibration:
        expected_rates = [
            build_scope_metrics(ScopeKey(), period, model).calibration[0].expected_rate
            for period in periods
        ]
        exposures.append(exposures[0] * np.maximum(expected_rates, 1e-12))
    # The decline must hold relative to both the case counts and the model's expected events.
    lengths = [_estimate_immature_period_count(event_counts, exposure) for exposure in exposures]
    return [period.name for period in periods[-lengths[-1] :]] if all(lengths) else []


def _estimate_immature_period_count(event_counts: FloatArray, exposures: FloatArray) -> int:
    """Return the number of trailing periods in a declining ramp, or 0 if there is none."""
    period_count = len(event_counts)
    if not event_counts.any():
        return 0
    # The axes are the length of the undercount, its depth, and the period.
    lengths = np.arange(1, period_count)[:, np.newaxis, np.newaxis]
    ramp_fractions = np.clip(
        (np.arange(1, period_count + 1) - period_count + lengths) / lengths, 0, 1
    )
    undercounts = 1 - EVENT_COMPLETENESS_GRID[:, np.newaxis]

    def compute_deviance_reductions(factors: FloatArray) -> FloatArray:
        """Return the Poisson deviance reduction of `factors`, at the best depth for each length."""
        scales = (factors * exposures).sum(axis=-1, keepdims=True) / exposures.sum()
        return np.asarray(2 * (event_counts * np.log(factors / scales)).sum(axis=-1).max(axis=-1))

    ramp_reductions = compute_deviance_reductions(1 - undercounts * ramp_fractions)
    step_reductions = compute_deviance_reductions(
        1 - STEP_UNDERCOUNT_GRID[:, np.newaxis] * (ramp_fractions > 0)
    )
    is_last_period_eventless = event_counts[-1] < 1e-9
    # An argmax of 0 is a ramp of one period, which cannot be told from a step.
    if (
        ramp_reductions.max()
        > max(
            MIN_UNDERCOUNT_DEVIANCE_REDUCTION, step_reductions.max() + MIN_RAMP_DEVIANCE_REDUCTION
        )
        and ramp_reductions.argmax()
    ):
        return int(ramp_reductions.argmax()) + 1
    if (
        is_last_period_eventless
        and max(ramp_reductions.max(), step_reductions.max()) > MIN_UNDERCOUNT_DEVIANCE_REDUCTION
    ):
        return int(max(ramp_reductions.argmax(), step_reductions.argmax())) + 1
    return 0


def check_immature_outcomes(results: Results, immature_periods: Sequence[str]) -> list[Check]:
    """Return one finding for `immature_periods`, with the event rate of the earlier periods."""
    if not immature_periods:
        return []
    periods = [
        period for period in results.ranked_models[0].periods if period.event_rate.value is not None
    ]
    start_index = [period.name for period in periods].index(immature_periods[0])
    earlier_rates = [
        Proportion.from_wilson_interval(period.event_rate) for period in periods[:start_index]
    ]
    return [
        Check(
            code="immature_outcomes",
            status="amber",
            scope="period",
            subject=" to ".join(dict.fromkeys((immature_periods[0], immature_periods[-1]))),
            label=periods[start_index - 1].name,
            value=next(
                period.event_rate.value for period in periods if period.name == immature_periods[-1]
            ),
            limit=sum(earlier_rates, Proportion(0, 0)).rate,
        )
    ]


def check_missing_outcomes(results: Results) -> list[Check]:
    """Check the highest rate of missing outcomes in a period against the median period's."""

    def is_checked(period: PeriodCounts) -> bool:
        if period.is_mature or results.setup.has_declared_maturity:
            return period.is_mature
        # The period was inferred to be pending; report it if that discards known outcomes.
        return 1 - period.missing_outcomes / period.cases > MAX_PENDING_PERIOD_LABELED_RATE

    periods = [
        period for period in results.monitoring.periods if period.cases and is_checked(period)
    ]
    if len(periods) < 2 or results.is_drift_report:
        return []
    rates = sorted(
        (period.missing_outcomes / period.cases, period.cases, period.name) for period in periods
    )
    median_rate = rates[(len(rates) - 1) // 2][0]
    max_rate, case_count, name = rates[-1]
    # Three binomial standard errors, with a floor for a median rate near 0.
    sampling_margin = 3 * math.sqrt(
        max(median_rate * (1 - median_rate), 1 / case_count) / case_count
    )
    is_excess = max_rate > median_rate + max(MAX_EXCESS_MISSING_RATE, sampling_margin)
    status = get_finding_status(is_excess or not all(period.is_mature for period in periods))
    return [
        Check(
            code="missing_outcomes",
            status=status,
            scope="period",
            subject=name,
            value=max_rate,
            limit=median_rate,
        )
    ]


def check_lost_periods(results: Results) -> list[Check]:
    """Check for periods in which most cases were excluded.

    The latest period is red, because the stability checks would then describe an earlier one.
    """
    periods = results.monitoring.periods
    if not periods:
        return []
    checks = []
    for period in periods:
        if period.set_aside > period.cases and not period.is_thin:
            status: Status = "red" if period.name == get_latest_period_name(periods) else "amber"
            rate = period.set_aside / (period.set_aside + period.cases)
            checks.append(
                Check(
                    code="lost_period",
                    status=status,
                    scope="period",
                    subject=period.name,
                    value=rate,
                )
            )
    return checks or [Check(code="lost_period", status="green", scope="period")]


def check_thin_periods(results: Results) -> list[Check]:
    """Check for periods that are too small to be the reference or the latest."""
    periods = results.monitoring.periods
    if not periods:
        return []
    checks = [
        Check(
            code="thin_period",
            status="amber",
            scope="period",
            subject=period.name,
            value=period.cases + period.set_aside,
        )
        for period in periods
        if period.is_thin and not (period.is_partial_week or period.is_low_volume_weekday)
    ]
    return checks or [Check(code="thin_period", status="green", scope="period")]
