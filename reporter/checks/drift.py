"""Checks on drift since the reference: of scores, of inputs and of the Gini."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from reporter.checks.assessment import Measurement, ScopeKey, assess_measurements
from reporter.checks.discrimination import RANDOM_AUC
from reporter.checks.scopes import (
    CheckContext,
    assess_windows,
    format_window_name,
    is_persistent,
    iter_segments,
    list_assessable_samples,
    list_trailing_windows,
    rescale_balanced_accuracy,
)
from reporter.records import Estimate
from reporter.results import Results
from reporter.results.checks import (
    BREAKDOWN_SIGNIFICANCE_LEVELS,
    MIN_RELIABLE_CLASS_SIZE,
    REASON_IMPRECISE_GINI,
    SIGNIFICANCE_LEVELS,
    Check,
)
from reporter.results.metadata import Limit
from reporter.results.monitoring import (
    GroupMetrics,
    InputDrift,
    MonitoringReference,
    PeriodMetrics,
    SampleMetrics,
    SegmentRanking,
    get_latest_period_name,
)
from reporter.stats.intervals import compute_wald_interval
from reporter.stats.significance import Z_95, compute_two_sided_p
from reporter.stats.undefined import REASON_NO_OUTCOMES

_AucSource: TypeAlias = GroupMetrics | MonitoringReference | SegmentRanking
_GroupT = TypeVar("_GroupT", PeriodMetrics, SegmentRanking)

REASON_NO_EARLIER_PERIOD = "no_earlier_period"
MIN_PERIOD_CLASS_SIZE = 5
"""A period with a smaller class is left out of the windows for the Gini drop."""
MIN_SEGMENT_CASES = 100
"""The size that both periods need for the chi-squared approximation of a segment's PSI."""
MAX_INCONCLUSIVE_P = 0.05
"""A segment's Gini drop with a larger adjusted p-value is noise, which page 1 does not list."""
SEGMENT_GINI_SIGNIFICANCE_LEVELS = (0.005, 0.0025)
"""Half those of a breakdown, because the latest rows and the recent periods are both tested."""
CSI_SIGNIFICANCE_LEVELS = (0.001, 0.001)
"""Stricter than for a drift column, because a validation lists every input."""

_PERIOD_SCOPE = ScopeKey("period")
_NO_EARLIER_PERIOD = Measurement(_PERIOD_SCOPE, None, reason=REASON_NO_EARLIER_PERIOD)


@dataclass(frozen=True)
class _AucSummary:
    value: float
    variance: float
    smallest_class_size: float


def check_score_drift(context: CheckContext) -> list[Check]:
    """Check the PSI of the scores in the latest period, on all rows and in each segment."""
    stability = context.model.stability
    if _is_covered_by_samples(context):
        return context.assess_measurements("psi", _measure_segment_drift(context))
    if stability is None or stability.latest.psi is None or not _has_earlier_period(context):
        return context.assess_measurements("psi", [_NO_EARLIER_PERIOD])
    latest = stability.latest
    expected_name = get_latest_period_name(context.results.monitoring.periods)
    if expected_name not in (None, latest.name):
        return context.assess_measurements(
            "psi", [Measurement(ScopeKey("period", expected_name), None, reason="no_usable_rows")]
        )
    overall = Measurement(ScopeKey("period", latest.name), latest.psi, latest.psi_p)
    return context.assess_measurements("psi", [overall, *_measure_segment_drift(context)])


def _is_covered_by_samples(context: CheckContext) -> bool:
    """Return whether the latest period has no comparison other than that of the samples."""
    samples, stability = context.model.samples, context.model.stability
    if not samples or stability is None:
        return False
    has_same_reference = stability.reference.distribution == samples[0].distribution
    is_whole_sample = stability.latest.rows == samples[-1].rows
    return (has_same_reference and is_whole_sample) or not _has_earlier_period(context)


def _has_earlier_period(context: CheckContext) -> bool:
    thin_names = {period.name for period in context.results.monitoring.periods if period.is_thin}
    period_count = sum(
        not period.from_baseline and period.name not in thin_names
        for period in context.model.periods
    )
    stability = context.model.stability
    return period_count > 1 or (stability is not None and stability.reference.from_baseline)


def _measure_segment_drift(context: CheckContext) -> Iterator[Measurement]:
    limit = context.results.setup.limits["psi"]
    lowest_bound = limit.amber[1] or limit.red[1] or 0
    for segment in context.model.segments:
        if (shift := segment.shift) is not None:
            is_approximate = (shift.min_case_count or 0) < MIN_SEGMENT_CASES
            yield Measurement(
                ScopeKey("segment", segment.name, segment.column),
                shift.psi,
                None if is_approximate else shift.p,
                is_small=is_approximate or shift.critical_value > lowest_bound / 2,
            )


def check_input_drift(results: Results) -> list[Check]:
    """Check the PSI of each monitored input and of the grade mix.

    The status is at worst amber: input drift explains score drift, but is not itself a failure.
    """
    drifts, grade_mix = list(results.monitoring.drift), results.monitoring.grade_mix
    if grade_mix is not None and grade_mix.shift is not None:
        drifts.append(grade_mix)
    psi_limit = results.setup.limits["psi"]
    amber = psi_limit.red if psi_limit.amber == (None, None) else psi_limit.amber
    limit = Limit(amber=amber, red=(None, None), set_by_user=psi_limit.set_by_user)
    measurements = map(_measure_input_drift, drifts)
    checks = assess_measurements(
        "input_drift", None, measurements, limit, BREAKDOWN_SIGNIFICANCE_LEVELS
    )
    checks += assess_measurements(
        "input_drift", None, _measure_characteristics(results), limit, CSI_SIGNIFICANCE_LEVELS
    )
    # A column that is both a drift input and a characteristic keeps its worse check.
    worst_checks: dict[str | None, Check] = {}
    for check in checks:
        previous = worst_checks.get(check.subject, check)
        worst_checks[check.subject] = min(previous, check, key=lambda item: item.precedence)
    return list(worst_checks.values())


def _measure_characteristics(results: Results) -> Iterator[Measurement]:
    """Yield each characteristic's CSI in the evaluation sample, if any, and the latest period."""
    for characteristic in results.characteristics:
        key, shift = ScopeKey("period", characteristic.column), characteristic.drift.shift
        if shift is None:
            yield Measurement(key, None, reason=REASON_NO_EARLIER_PERIOD)
            continue
        yield Measurement(key, shift.psi, shift.p, "csi", characteristic.compared_name)
        latest = characteristic.get_period(get_latest_period_name(results.monitoring.periods))
        if latest is not None and latest.shift != shift:
            yield Measurement(key, latest.shift.psi, latest.shift.p, "csi", latest.name)


def _measure_input_drift(drift: InputDrift) -> Measurement:
    key = ScopeKey("period", drift.column)
    if drift.shift is None:
        return Measurement(key, None, reason=REASON_NO_EARLIER_PERIOD)
    return Measurement(key, drift.shift.psi, drift.shift.p)


def check_gini_drop(context: CheckContext) -> list[Check]:
    """Check the relative decrease in Gini, in the latest period and in trailing windows."""
    stability = context.model.stability
    if _is_covered_by_samples(context):
        return []
    if stability is None or not _has_earlier_period(context):
        return context.assess_measurements("gini_drop", [_NO_EARLIER_PERIOD])
    history = [
        _use_balanced_accuracy_as_auc(period, len(context.results.data.classes))
        for period in context.mature_periods
        if period.distribution
        and period.distribution.has_same_bins(stability.reference.distribution)
    ]
    has_labels = context.model.kind == "label"
    reference = history[0] if has_labels and history else stability.reference
    is_reference_earlier = (
        stability.reference.from_baseline
        or stability.reference.is_sample
        or any(period.name == reference.name for period in history[:-1])
    )
    latest = [period for period in history if _get_auc_summary(period)][-1:]
    if stability.since_reference is None and not (has_labels and is_reference_earlier):
        latest = []
    latest = [period for period in latest if period is not reference]
    checks = context.assess_measurements(
        "gini_drop", [_measure_gini_drop(latest, [reference], "since_reference")]
    )
    if not is_reference_earlier:
        return checks
    return checks + assess_windows(
        context, "gini_drop", _measure_windows(history, reference), checks
    )


def check_sample_drift(context: CheckContext) -> list[Check]:
    """Check the PSI and the Gini drop of each sample against the reference sample."""
    if not context.model.samples:
        return []
    class_count = len(context.results.data.classes)
    samples = list_assessable_samples(context.model)
    if not samples or samples[0].role != "reference":
        key = ScopeKey("sample", context.model.samples[-1].name)
        unassessed = [Measurement(key, None, reason="in_sample" if samples else "constant_score")]
        return [
            c
            for code in ("psi", "gini_drop")
            for c in context.assess_measurements(code, unassessed)
        ]
    reference = _use_balanced_accuracy_as_auc(samples[0], class_count)

    def measure_psi(sample: SampleMetrics) -> Measurement:
        key = ScopeKey("sample", sample.name)
        # As in a segment, the PSI of a small sample is mostly noise.
        is_small = sample.role == "other" and (sample.cases or 0) < MIN_SEGMENT_CASES
        p_value = None if is_small else sample.psi_p
        return Measurement(key, sample.psi, p_value, is_small=is_small, reason="small_group")

    def measure_gini_drop(sample: SampleMetrics) -> Measurement:
        current = _use_balanced_accuracy_as_auc(sample, class_count)
        measurement = _measure_gini_drop([current], [reference], "since_reference_sample")
        reason = measurement.reason if sample.rows_evaluated else REASON_NO_OUTCOMES
        return replace(measurement, scope=ScopeKey("sample", sample.name), reason=reason)

    checks = []
    for code, measure in (("psi", measure_psi), ("gini_drop", measure_gini_drop)):
        # The evaluation sample is a primary scope, like the latest period.
        levels = SIGNIFICANCE_LEVELS["period"]
        checks += context.assess_measurements(code, [measure(samples[-1])], levels=levels)
        checks += context.assess_measurements(code, map(measure, samples[1:-1]))
    return checks


def check_segment_gini_drop(context: CheckContext) -> list[Check]:
    """Check each segment's Gini against its own in the reference."""
    samples = list_assessable_samples(context.model)
    if context.model.samples and not (samples and samples[0].role == "reference"):
        return []
    limit = context.results.setup.limits["gini_drop"]
    # A segment's Gini often moves past any limit by chance, so a user's needs significance too.
    checks = context.assess_measurements(
        "gini_drop",
        _measure_segment_gini_drops(context),
        limit.model_copy(update={"set_by_user": False}),
        SEGMENT_GINI_SIGNIFICANCE_LEVELS,
    )

    def update_check(check: Check) -> Check:
        if check.status != "not_assessed":
            return check.model_copy(update={"set_by_user": limit.set_by_user})
        p_value = check.p_adjusted
        if check.limit is None or (p_value is not None and p_value < MAX_INCONCLUSIVE_P):
            return check
        return check.model_copy(update={"limit": None, "reason": REASON_IMPRECISE_GINI})

    return list(map(update_check, checks))


def _measure_segment_gini_drops(context: CheckContext) -> Iterator[Measurement]:
    """Yield each segment in the latest rows and the recent periods, if there is a reference."""
    class_count = len(context.results.data.classes)
    segments = {(segment.column, segment.name): segment for segment in context.model.segments}
    if not (context.model.samples or _has_earlier_period(context)):
        return
    for key, group in iter_segments(context.model):
        segment = segments[group.column, group.name]
        reference = segment.reference_ranking
        current = group.to_ranking(key.periods) if key.periods else segment.latest_ranking
        if current is None or reference is None:
            yield Measurement(key, None, reason="no_earlier_auc")
            continue
        current, reference = (
            _use_balanced_accuracy_as_auc(ranking, class_count) for ranking in (current, reference)
        )
        measurement = _measure_gini_drop([current], [reference], "since_reference")
        if measurement.p_value is not None:
            measurement = replace(measurement, p_value=_compute_logit_p(current, reference))
        if measurement.value is not None:
            measurement = replace(measurement, reference_gini=2 * (reference.auc.value or 0) - 1)
        yield replace(measurement, scope=key, label=None if key.periods else current.name)


def _compute_logit_p(*rankings: SegmentRanking) -> float:
    """Test two AUCs on the logit scale, because a small sample's variance falls with its AUC."""
    logits, variance = [], 0.0
    for ranking in rankings:
        # Half a case keeps the logit of a perfect ranking finite.
        margin = 0.5 / ranking.smallest_class
        auc = min(max(ranking.auc.value or 0, margin), 1 - margin)
        logits.append(math.log(auc / (1 - auc)))
        variance += (ranking.auc_variance or 0) / (auc * (1 - auc)) ** 2
    difference = logits[0] - logits[1]
    return (
        compute_two_sided_p(difference / math.sqrt(variance)) if variance else float(not difference)
    )


def _measure_windows(
    history: Sequence[PeriodMetrics], reference: MonitoringReference | PeriodMetrics
) -> Iterator[Measurement]:
    """Yield each window against the reference, for slow decay, and against all earlier periods."""
    periods = [
        period
        for period in history
        if _get_auc_summary(period) and period.smallest_class >= MIN_PERIOD_CLASS_SIZE
    ]
    reference_name = (
        reference.name if isinstance(reference, PeriodMetrics) else reference.auc_source_name
    )
    for window in list_trailing_windows(periods, min_length=1):
        earlier_periods = periods[: -len(window)]
        comparators: dict[str, Sequence[_AucSource]] = {}
        if len(window) > 1 and reference_name not in (period.name for period in window):
            comparators["since_reference"] = [reference]
        if len(earlier_periods) > 1:
            comparators["since_earlier_periods"] = earlier_periods
        for measure, comparator in comparators.items():
            measurement = _measure_gini_drop(window, comparator, measure)
            drops = [
                _measure_gini_drop([period], comparator, measure).value or 0 for period in window
            ]
            # A window without a persistent decline still counts in Holm's correction.
            is_decline = is_persistent(drops) and not measurement.is_small
            yield measurement if is_decline else replace(measurement, p_value=1.0)


def _measure_gini_drop(
    window: Sequence[PeriodMetrics | SegmentRanking],
    comparator: Sequence[_AucSource],
    measure: str,
) -> Measurement:
    """Measure the decrease in Gini from `comparator` to `window`, relative to the former."""
    current, previous = _compute_mean_auc(window), _compute_mean_auc(comparator)
    if current is None or previous is None or previous.value <= RANDOM_AUC:
        return Measurement(_PERIOD_SCOPE, None, reason="no_gini")
    variance, drop = current.variance + previous.variance, previous.value - current.value
    is_small = (
        min(current.smallest_class_size, previous.smallest_class_size) < MIN_RELIABLE_CLASS_SIZE
    )
    p_value = compute_two_sided_p(drop / math.sqrt(variance)) if variance else float(drop == 0)
    key = ScopeKey("period", format_window_name(window))
    # DeLong's variance is unreliable on a small class, so the test is not used there.
    return Measurement(
        key,
        drop / (previous.value - RANDOM_AUC),
        None if is_small else p_value,
        measure,
        is_small=is_small,
    )


def estimate_mean_auc(periods: Sequence[PeriodMetrics]) -> Estimate:
    """Estimate the AUC of a window of independent `periods`, as the Gini check does."""
    auc = _compute_mean_auc(periods)
    return compute_wald_interval(auc.value, auc.variance) if auc else Estimate(value=None)


def _compute_mean_auc(groups: Sequence[_AucSource]) -> _AucSummary | None:
    """Return the mean AUC of `groups`, weighted by the size of their smallest class."""
    aucs = list(filter(None, map(_get_auc_summary, groups)))
    total_size = sum(auc.smallest_class_size for auc in aucs)
    if not total_size:
        return None
    return _AucSummary(
        sum(auc.value * auc.smallest_class_size for auc in aucs) / total_size,
        sum(auc.variance * auc.smallest_class_size**2 for auc in aucs) / total_size**2,
        total_size,
    )


def _use_balanced_accuracy_as_auc(group: _GroupT, class_count: int) -> _GroupT:
    """Return `group`; for predicted labels, with the rescaled balanced accuracy as its AUC."""
    if group.balanced_accuracy is None:
        return group
    auc = rescale_balanced_accuracy(group.balanced_accuracy, class_count)
    variance = (
        None if auc.low is None or auc.high is None else ((auc.high - auc.low) / (2 * Z_95)) ** 2
    )
    return group.model_copy(update={"auc": auc, "auc_variance": variance})


def _get_auc_summary(group: _AucSource) -> _AucSummary | None:
    if group.auc.value is None or group.auc_variance is None:
        return None
    return _AucSummary(group.auc.value, group.auc_variance, group.smallest_class)
