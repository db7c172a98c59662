"""Records of performance by period, segment and grade, and of drift from a reference."""

import datetime
import math
from typing import Literal, Self, TypeAlias

from pydantic import Field

from reporter.period_names import WEEK_FORMAT, get_period_format
from reporter.records import Estimate, Record
from reporter.results.base import WeightedCount
from reporter.results.checks import Check, Scope
from reporter.results.expected import ExpectedPerformance, ProbabilityMap
from reporter.results.performance import ClassCalibration

SampleRole: TypeAlias = Literal["reference", "other", "evaluation"]
MonitoredMetric: TypeAlias = Literal["auc", "accuracy", "observed_over_expected", "flag_rate"]


class BinnedDistribution(Record):
    """Case counts by bin: between `edges` (closed on the left), or by category."""

    edges: list[float] | None = None
    categories: list[str] | None = None
    special_values: list[float] = Field(default=[], exclude_if=lambda values: not values)
    """With `edges`: the values that each have a bin, after the intervals."""
    counts: list[WeightedCount]
    """The last bin counts missing values. With `categories`, the one before counts new ones."""
    effective_cases: float
    """The effective sample size, which accounts for weights and clusters."""

    def has_same_bins(self, other: "BinnedDistribution") -> bool:
        """Return whether `other` has the same edges, special values and categories."""
        return (self.edges, self.special_values, self.categories) == (
            other.edges,
            other.special_values,
            other.categories,
        )

    @property
    def proportions(self) -> list[float]:
        """`counts` divided by their sum."""
        return [count / sum(self.counts) for count in self.counts]


class DistributionShift(Record):
    """The population stability index (PSI) between two distributions, with its chi-squared test."""

    psi: float
    critical_value: float
    """The 95th percentile of the PSI under the null hypothesis of no shift."""
    p: float | None = None
    min_case_count: float | None = None
    """The effective size of the smaller of the two samples."""


class GroupMetrics(Record):
    """One model's metrics on a subset of the rows."""

    name: str
    rows: int
    """The number of rows that have a score."""
    rows_evaluated: int
    """The number of rows that also have an outcome."""
    smallest_class: float
    """The effective number of cases in the smallest class."""
    auc: Estimate
    auc_variance: float | None
    accuracy: Estimate
    event_rate: Estimate
    observed_over_expected: Estimate
    flag_rate: Estimate
    """The proportion predicted positive, including rows without an outcome."""
    fpr: Estimate
    fnr: Estimate
    cases: int | None = None
    """`rows` after frequency weights; None in schema 1."""
    cases_evaluated: int | None = None
    """`rows_evaluated` after frequency weights; None in schema 1."""
    is_withheld: bool = False
    """Whether the outcome metrics are suppressed because the group is too small to disclose."""
    slope: Estimate | None = None
    """The calibration slope."""
    balanced_accuracy: Estimate | None = None
    """Only for predicted labels, where it replaces the AUC."""
    class_aucs: dict[str, Estimate] = {}
    """With more than two classes, the one-vs-rest AUC of each class that has enough cases."""
    class_calibration: list[ClassCalibration] = []


class PeriodMetrics(GroupMetrics):
    """One model's metrics in one period."""

    psi: float | None
    """The PSI of `distribution` against the reference."""
    psi_critical_value: float | None
    psi_p: float | None = None
    threshold: float | None
    """The threshold at which the flag rate and the error rates were computed."""
    distribution: BinnedDistribution | None
    """The scores, in the bins of the reference."""
    from_baseline: bool = False
    """Whether the period was carried over from the baseline report."""
    restated: bool = False
    """Whether the baseline report has different values for this period."""
    is_partial_week: bool = False
    """Whether the data started or ended within this week."""
    expected_auc: Estimate | None = None
    """For a period without outcomes, the AUC if calibration still holds. No check reads it."""
    expected: ExpectedPerformance | None = None
    """The other expected metrics; None where `expected_auc` is, or gives the reason."""


class SampleMetrics(PeriodMetrics):
    """One model's metrics in one sample. `psi` compares it with the reference sample."""

    role: SampleRole
    gini: Estimate
    ks: Estimate


class DisparityRatios(Record):
    """A segment's rates divided by those of the reference group."""

    against: str
    """The name of the reference group."""
    flag_rate: Estimate
    fpr: Estimate
    fnr: Estimate


class SegmentRanking(Record):
    """A segment's AUC in the period, the sample or the run `name`; see `GroupMetrics`."""

    name: str
    cases_evaluated: int
    smallest_class: float
    auc: Estimate
    auc_variance: float | None
    balanced_accuracy: Estimate | None = None


class SegmentMetrics(GroupMetrics):
    """One model's metrics on the rows where `column` has the value `name`."""

    column: str
    is_small: bool
    """Whether `smallest_class` is below `MIN_RELIABLE_CLASS_SIZE`."""
    ratios: DisparityRatios | None = None
    """None for the reference group, and unless fairness is assessed."""
    favourable_rate: Estimate | None = None
    """The proportion that is assigned `EvaluationSetup.favourable_class`."""
    adverse_impact_ratio: Estimate | None = None
    """`favourable_rate` divided by the reference group's, on every row that has a score."""
    reference_distribution: BinnedDistribution | None = None
    """The segment's scores in the reference period, in the bins of the model's reference."""
    shift: DistributionShift | None = None
    """The shift of the segment's scores in the latest period from `reference_distribution`."""
    reference_ranking: SegmentRanking | None = None
    """The segment in the reference; None if it has no outcome there."""
    latest_ranking: SegmentRanking | None = None
    """The segment in the evaluation sample, or else in the latest period that has outcomes.

    None unless those rows follow `reference_ranking`.
    """

    def to_ranking(self, name: str) -> SegmentRanking:
        """Return the AUC on this record's rows, whose period, sample or run is `name`."""
        fields = {field: getattr(self, field) for field in SegmentRanking.model_fields}
        return SegmentRanking.model_validate(fields | {"name": name})


class MonitoringReference(Record):
    """The values that later periods are compared with, fixed by the first report or a rebase."""

    name: str
    """The name of the period, of the range of periods, of the sample, or of the run."""
    distribution: BinnedDistribution
    auc: Estimate
    auc_variance: float | None
    smallest_class: float
    """The effective number of cases in the smallest class."""
    threshold: float | None
    from_baseline: bool = False
    """Whether the reference was carried over from the baseline report."""
    is_sample: bool = False
    """Whether the reference is a reference sample."""
    auc_period: str | None = None
    """The period that supplied `auc`, if the reference had no outcomes when it was fixed."""

    @property
    def auc_source_name(self) -> str:
        """The name of the rows that `auc` was computed on."""
        return self.auc_period or self.name


class AucChange(Record):
    """The change in AUC from the period `since` to the period `name`."""

    name: str
    since: str
    smallest_class: float
    """The effective number of cases in the smallest class of the period `name`."""
    before: Estimate
    now: Estimate
    difference: Estimate
    """`now` minus `before`."""
    p: float | None
    gini_drop: float | None
    """The decrease in Gini divided by the earlier Gini; None unless that is positive."""


class MetricChange(Record):
    """A metric in the latest window of periods that has it, and in the window before that."""

    name: str
    """The name of the period, or "FIRST to LAST"."""
    value: float
    period_count: int = 1
    """The length of each window; over 1 if a single period has too few cases in a class."""
    previous_name: str | None = None
    previous_value: float | None = None
    is_significant: bool | None = None
    """Whether the 95% interval of the difference excludes 0; None if it was not tested."""
    has_new_threshold: bool = False
    """Whether the two flag rates are at different thresholds."""


class Stability(Record):
    """A model's latest period, and the reference that it is compared with."""

    reference: MonitoringReference
    latest: PeriodMetrics
    since_reference: AucChange | None
    """The change up to the latest period with an AUC; None if none follows the reference."""
    probability_map: ProbabilityMap | None = None
    """For expected performance, in this report and in later ones that have no outcomes."""
    changes: dict[MonitoredMetric, MetricChange] | None = None
    """The metrics that are defined in any period; None if the release did not record them."""


class BaselineChange(Record):
    """The change in one model since the baseline report."""

    is_new: bool
    """Whether the baseline report lacks this model."""
    psi: float | None = None
    """The PSI of the latest period against the baseline's reference, in the bins of the latter."""
    psi_since_last_report: float | None = None
    """The PSI of the latest period against the baseline's latest period."""
    since_last_report: AucChange | None = None


class InputDrift(Record):
    """The distribution of one input column in the reference and in the latest period."""

    column: str
    reference_name: str
    reference: BinnedDistribution
    latest: BinnedDistribution
    shift: DistributionShift | None
    """None if there is no period after the reference."""


class GradeMetrics(Record):
    """The back-test of one model in one rating grade."""

    name: str
    cases: WeightedCount
    events: WeightedCount
    """The number of positive cases."""
    event_rate: Estimate
    mean_probability: float | None
    jeffreys_p: float | None
    """The p-value of Jeffreys' test of `events` against `tested_probability`."""
    mean_score: float | None = None
    case_count: int | None = None
    """`cases` without sampling weights."""
    test_period: str | None = None
    """The period that the two calibration tests ran on, when clusters rule out all rows."""
    master_probability: float | None = None
    """The probability on the master scale; for pooled grades, its mean."""
    correlated_binomial_p: float | None = None
    exposure: float | None = None
    is_ranked: bool = True
    """False for pooled and blank grades, which have no rank on a master scale."""
    order_p: float | None = None
    """One-sided, small if the event rate exceeds the previous grade's; exact with few events."""
    order_z_test_p: float | None = None
    """The same hypothesis by the pooled z-test, whatever the number of events."""

    @property
    def tested_probability(self) -> float | None:
        """The probability on the master scale, or else the model's mean probability."""
        return self.master_probability or self.mean_probability

    def is_ranked_after(self, previous: "GradeMetrics") -> bool:
        """Return whether this grade must be riskier than `previous`, which precedes it."""
        # The means of a constant score differ by rounding error.
        has_equal_score = math.isclose(self.mean_score or 0, previous.mean_score or 0)
        is_tied = self.master_probability is None and has_equal_score
        return self.is_ranked and previous.is_ranked and not is_tied


class FindingKey(Record):
    """The identity of a finding across reports."""

    code: str
    model: str | None
    scope: Scope = "overall"
    subject: str | None = None
    """The sample, segment, grade or class. Periods and bands count as all rows."""

    @classmethod
    def from_check(cls, check: Check) -> Self:
        """Return the key of `check`, with period and band scopes mapped to "overall"."""
        if check.scope in ("sample", "segment", "grade", "class"):
            return cls(code=check.code, model=check.model, scope=check.scope, subject=check.subject)
        return cls(code=check.code, model=check.model)


class BaselineComparison(Record):
    """The changes in findings and models since the baseline report of this `title` and `date`."""

    title: str
    date: str
    new_findings: list[FindingKey]
    cleared_findings: list[FindingKey]
    """The baseline's findings whose checks now pass."""
    models_gone: list[str]
    """The names of the baseline's models that this run lacks."""
    assumes_disjoint_rows: bool = False
    """True without a period column: the tests treat the two runs as independent samples."""
    worsened_findings: list[FindingKey] = []
    """The red findings that were amber in the baseline, in the same scope or in all others."""


class PeriodCounts(Record):
    """The case counts of one period of this run's data."""

    name: str
    cases: int
    """The number of cases that were not excluded."""
    set_aside: int
    """The number of excluded cases, which `cases` does not include."""
    missing_outcomes: int
    """The number of `cases` without an outcome."""
    is_mature: bool
    """Whether the outcomes are treated as complete, so that performance is evaluated."""
    is_thin: bool
    """Whether it is too small, relative to the others, to be the reference or the latest."""
    is_partial_week: bool = False
    """Whether the data starts or ends within this week, which makes it thin."""
    is_low_volume_weekday: bool = False
    """Whether it is a thin day of the usual size for its weekday."""


class Monitoring(Record):
    """The monitoring results that do not depend on a model."""

    periods: list[PeriodCounts]
    """In chronological order; empty without a period column."""
    drift: list[InputDrift]
    """One entry for each monitored input column."""
    grade_mix: InputDrift | None
    """The drift of the grade column."""
    feature_drift: list[InputDrift] = []
    """The drift of the models' other features. It explains score drift, and is not checked."""
    baseline: BaselineComparison | None = None


def get_period_sort_key(name: str) -> tuple[int, str]:
    """Return a chronological key: numbers of up to 3 digits by value, then other names as text."""
    if get_period_format(name) == WEEK_FORMAT:
        # A week is compared with the date of a report that has no periods.
        name = datetime.date.fromisoformat(name).isoformat()
    return (int(name), "") if name.isdigit() and len(name) < 4 else (1000, name)


def get_latest_period_name(periods: list[PeriodCounts]) -> str | None:
    """Return the name of the last period that is not thin, or None if there is none."""
    return next((period.name for period in reversed(periods) if not period.is_thin), None)
