"""The subsets of the rows (scopes and windows of periods) on which a model is checked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from reporter.checks.assessment import Measurement, ScopeKey, assess_measurements
from reporter.records import Estimate
from reporter.results import Results
from reporter.results.checks import (
    BREAKDOWN_SIGNIFICANCE_LEVELS,
    MIN_RELIABLE_CLASS_SIZE,
    OVERLAP_RATE_AMBER,
    TRAILING_PERIOD_COUNTS,
    Check,
)
from reporter.results.metadata import Limit
from reporter.results.models import ModelResults
from reporter.results.monitoring import (
    GradeMetrics,
    GroupMetrics,
    PeriodMetrics,
    SampleMetrics,
    SegmentMetrics,
    SegmentRanking,
)
from reporter.results.performance import ScoreBand
from reporter.stats.significance import Proportion

MIN_AFFECTED_PERIOD_RATE = 0.5


@dataclass(frozen=True)
class CalibrationMetrics:
    """The observed and the expected event rate in one scope."""

    observed: Proportion
    expected_rate: float
    slope: Estimate | None = None
    label: str | None = None
    """The class, when a period or a segment has one entry for each."""

    @classmethod
    def from_ratio(
        cls, event_rate: Estimate, ratio: Estimate, slope: Estimate | None, label: str | None = None
    ) -> Self:
        """Recover the expected rate from `ratio`, which is observed over expected.

        `ratio` is undefined where no event is expected.
        """
        expected_rate = (event_rate.high or 0) / ratio.high if ratio.high else 0.0
        return cls(Proportion.from_wilson_interval(event_rate), expected_rate, slope, label)


@dataclass(frozen=True)
class ScopeMetrics:
    """The metrics of one model in one scope."""

    key: ScopeKey
    is_small: bool = False
    """Whether the smallest class has fewer than `MIN_RELIABLE_CLASS_SIZE` cases."""
    auc: Estimate | None = None
    """None where ranking does not apply, as within one grade."""
    calibration: Sequence[CalibrationMetrics] = ()
    group: GroupMetrics | None = None
    """The record of a sample, a period or a segment."""


@dataclass(frozen=True)
class CheckContext:
    """The input of a check on one model, which caches what several checks need."""

    results: Results
    model: ModelResults
    immature_periods: list[str]
    """The names of the trailing periods whose outcomes appear incomplete."""

    @cached_property
    def scopes(self) -> list[ScopeMetrics]:
        """The model's metrics in every scope; the first is all rows."""
        return list(iter_scopes(self.results, self.model, self.immature_periods))

    @cached_property
    def mature_periods(self) -> list[PeriodMetrics]:
        """The model's periods that have outcomes; see `list_mature_periods`."""
        return list_mature_periods(self.results, self.model)

    def assess_measurements(
        self,
        code: str,
        measurements: Iterable[Measurement],
        limit: Limit | None = None,
        levels: tuple[float, float] | None = None,
    ) -> list[Check]:
        """Assess `measurements`; `limit` defaults to the one configured for `code`."""
        limit = limit or self.results.setup.limits[code]
        return assess_measurements(code, self.model.name, measurements, limit, levels)


def list_mature_periods(results: Results, model: ModelResults) -> list[PeriodMetrics]:
    """Return the periods with outcomes up to this run's latest, the baseline's included."""
    thin_names = {period.name for period in results.monitoring.periods if period.is_thin}
    periods = [
        period
        for period in model.periods
        if period.rows_evaluated
        and not period.is_withheld
        and (period.from_baseline or period.name not in thin_names)
    ]
    while periods and periods[-1].from_baseline:
        periods.pop()
    return periods


def iter_scopes(
    results: Results, model: ModelResults, immature_periods: Sequence[str]
) -> Iterator[ScopeMetrics]:
    """Yield all rows, the latest mature period, and each sample, segment, grade, band and class."""
    yield ScopeMetrics(
        ScopeKey(),
        is_small=results.data.smallest_class < MIN_RELIABLE_CLASS_SIZE,
        auc=model.auc,
        calibration=_build_overall_calibration(results, model),
    )
    # All rows are the evaluation sample, which therefore needs no second scope.
    for sample in list_assessable_samples(model):
        if sample.role != "evaluation" and sample.rows_evaluated:
            yield build_scope_metrics(ScopeKey("sample", sample.name), sample, model)
    if results.is_drift_report:
        return
    yield from _iter_period_scopes(results, model, immature_periods)
    for key, segment in iter_segments(model):
        yield build_scope_metrics(key, segment, model)
    yield from _iter_grade_and_band_scopes(model)
    yield from _iter_class_scopes(model)


def list_assessable_samples(model: ModelResults) -> list[SampleMetrics]:
    """Return the model's samples, without a reference sample that it scored in sample."""
    # A constant model's out-of-fold scores differ between folds by noise only.
    if model.is_constant and model.fit is not None:
        return []
    overlap_rate = model.fit.training_overlap.get("tuning", 0) if model.fit else 0
    return model.samples[1:] if overlap_rate >= OVERLAP_RATE_AMBER else model.samples


def iter_segments(model: ModelResults) -> Iterator[tuple[ScopeKey, SegmentMetrics]]:
    """Yield each segment with its key: first on all rows, then on the recent periods only."""
    for segment in model.segments:
        yield ScopeKey("segment", segment.name, segment.column), segment
    for segment in model.recent_segments:
        yield ScopeKey("segment", segment.name, segment.column, model.recent_periods), segment


def rescale_balanced_accuracy(estimate: Estimate, class_count: int) -> Estimate:
    """Return balanced accuracy on the AUC's scale, where chance is 0.5 for any `class_count`."""
    value, low, high = (
        None if number is None else 0.5 + 0.5 * (number * class_count - 1) / (class_count - 1)
        for number in (estimate.value, estimate.low, estimate.high)
    )
    return Estimate(value=value, low=low, high=high, reason=estimate.reason)


def build_scope_metrics(key: ScopeKey, group: GroupMetrics, model: ModelResults) -> ScopeMetrics:
    """Return the metrics that the checks read from a period or a segment."""
    calibration = [
        CalibrationMetrics.from_ratio(
            entry.event_rate, entry.observed_over_expected, None, entry.label
        )
        for entry in group.class_calibration
    ]
    ratio = group.observed_over_expected
    if (model.calibration or ratio.value is not None) and group.event_rate.value is not None:
        calibration.append(CalibrationMetrics.from_ratio(group.event_rate, ratio, group.slope))
    is_small = group.smallest_class < MIN_RELIABLE_CLASS_SIZE
    return ScopeMetrics(key, is_small, group.auc, calibration, group)


def _build_overall_calibration(results: Results, model: ModelResults) -> list[CalibrationMetrics]:
    if model.calibration is None:
        # The master scale supplies the probabilities of a points score.
        total = model.grade_total
        if total is None or total.master_probability is None:
            return []
        observed = Proportion.from_wilson_interval(total.event_rate)
        return [CalibrationMetrics(observed, total.master_probability)]
    ratio, rate = model.calibration.observed_over_expected, results.data.class_proportions[-1]
    if not ratio.value or ratio.low is None or ratio.high is None:
        # Every probability is 0.
        case_count = results.data.smallest_class / min(rate, 1 - rate)
        return [CalibrationMetrics(Proportion(rate * case_count, case_count), 0)]
    expected_rate = rate / ratio.value
    event_rate = Estimate(
        value=rate, low=ratio.low * expected_rate, high=ratio.high * expected_rate
    )
    return [CalibrationMetrics.from_ratio(event_rate, ratio, model.calibration.slope)]


def _iter_period_scopes(
    results: Results, model: ModelResults, immature_periods: Sequence[str]
) -> Iterator[ScopeMetrics]:
    """Yield the latest period with complete outcomes, and the latest period if that differs."""
    periods = [period for period in list_mature_periods(results, model) if not period.from_baseline]
    complete_periods = [period for period in periods if period.name not in immature_periods]
    latest_by_name = {period.name: period for period in (*complete_periods[-1:], *periods[-1:])}
    for period in latest_by_name.values():
        # A single period that holds all rows would repeat the overall scope.
        if (
            len(periods) > 1 and not model.samples
        ) or period.rows_evaluated != results.data.rows_evaluated:
            yield build_scope_metrics(ScopeKey("period", period.name), period, model)


def _iter_grade_and_band_scopes(model: ModelResults) -> Iterator[ScopeMetrics]:
    groups: list[tuple[ScopeKey, GradeMetrics | ScoreBand]] = [
        *((ScopeKey("grade", grade.name), grade) for grade in model.grades),
        *((ScopeKey("band", str(number)), band) for number, band in enumerate(model.bands, 1)),
    ]
    for key, group in groups:
        probability = (
            group.tested_probability if isinstance(group, GradeMetrics) else group.mean_probability
        )
        if probability is not None:
            observed = Proportion.from_wilson_interval(group.event_rate)
            calibration = CalibrationMetrics(observed, probability)
            yield ScopeMetrics(key, calibration=[calibration])


def _iter_class_scopes(model: ModelResults) -> Iterator[ScopeMetrics]:
    if model.one_vs_rest is None:
        return
    calibration_by_label = {
        entry.label: [
            CalibrationMetrics.from_ratio(
                entry.event_rate, entry.observed_over_expected, entry.slope
            )
        ]
        for entry in model.class_calibration
    }
    reports = model.at_cutoff.per_class if model.at_cutoff else []
    for discrimination, report in zip(model.one_vs_rest.classes, reports, strict=True):
        recall = report.recall
        case_count = Proportion.from_wilson_interval(recall).trial_count if report.support else 0
        is_small = round(case_count, 6) < MIN_RELIABLE_CLASS_SIZE
        yield ScopeMetrics(
            ScopeKey("class", discrimination.label),
            is_small,
            discrimination.auc,
            calibration_by_label.get(discrimination.label, ()),
        )


def list_trailing_windows(
    periods: Sequence[PeriodMetrics], min_length: int
) -> list[Sequence[PeriodMetrics]]:
    """Return the trailing windows of `periods` that hold at least `min_length` of them."""
    return [
        periods[-length:]
        for length in TRAILING_PERIOD_COUNTS
        if min_length <= length <= len(periods)
    ]


def format_window_name(window: Sequence[PeriodMetrics | SegmentRanking]) -> str:
    """Return "FIRST to LAST", or the name of the period if `window` has only one."""
    return " to ".join(dict.fromkeys((window[0].name, window[-1].name)))


def is_persistent(deviations: Sequence[float]) -> bool:
    """Return whether the last and most of `deviations` reach half of their mean, in its sign."""
    mean = sum(deviations) / len(deviations)
    is_affected = [deviation * mean >= mean**2 / 2 for deviation in deviations]
    return is_affected[-1] and sum(is_affected) > MIN_AFFECTED_PERIOD_RATE * len(deviations)


def assess_windows(
    context: CheckContext, code: str, measurements: Iterable[Measurement], checks: Sequence[Check]
) -> list[Check]:
    """Return the worst window, if it is worse than `checks` on all rows and the latest period."""
    # The worst of several windows is biased, so even a user's limit needs significance here.
    candidates = [replace(measurement, is_small=True) for measurement in measurements]
    window_checks = context.assess_measurements(
        code, candidates, levels=BREAKDOWN_SIGNIFICANCE_LEVELS
    )
    primary_checks = [check for check in checks if check.scope in ("overall", "period")]
    findings = [
        check
        for check in window_checks
        if check.is_finding and all(map(check.is_worse_than, primary_checks))
    ]
    return sorted(findings, key=lambda check: (check.severity_rank, check.p_adjusted))[:1]
