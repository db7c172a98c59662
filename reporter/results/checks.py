"""The record of a check, and the built-in limits that are not configurable."""

from typing import Literal, TypeAlias, get_args

from pydantic import Field

from reporter.records import Record

Status: TypeAlias = Literal["red", "amber", "not_assessed", "green"]
STATUSES_BY_SEVERITY: tuple[Status, ...] = get_args(Status)
Scope: TypeAlias = Literal[
    "overall", "sample", "period", "segment", "grade", "class", "band", "slice"
]

PRIMARY_SCOPES: tuple[Scope, ...] = ("overall", "sample", "period")

CODES_BY_PRIORITY = (
    "reversed_score",
    "leakage",
    "lost_period",
    "outcome_join",
    "immature_outcomes",
    "constant_score",
    "perfect_score",
    "auc",
    "gini_drop",
    "reversed_segment",
    "low_auc",
    "calibration",
    "psi",
    "fairness",
    "cutoff",
    "grade_order",
    "grade_homogeneity",
    "weak_slice",
    "missed_classes",
    "robustness",
    "lost_check",
    "duplicate_rows",
    "few_events",
    "rows_set_aside",
    "missing_outcomes",
    "thin_period",
    "input_drift",
    "convergence",
    "unseen_categories",
    "no_threshold",
    "majority_guess",
)
"""The order within a status: findings that invalidate other numbers come first."""

METHOD_REVISION = 1
"""Increase it when a method changes, and list the change in `commands/method_changes.py`."""

REASON_INCONCLUSIVE = "inconclusive"
"""The reason of a check whose estimate is past its limit, but not significantly."""
REASON_TOO_FEW_CASES = "too_few_cases"
REASON_NO_OBJECTIVE = "no_objective"
"""The reason of a cutoff that is on the scale of the scores, but has no cap or costs to meet."""
REASON_IMPRECISE_GINI = "imprecise_gini"
"""The reason of a segment whose Gini drop is past its limit, but well within noise."""

MIN_RELIABLE_CLASS_SIZE = 20
"""With fewer cases in a class, an estimate alone never decides a check."""

MAX_EXCLUDED_RATE = 0.01
MAX_EVENT_MISMATCH_RATE = 0.05
"""Of a joined list of events: those that match no row, or those that match several."""
PERFECT_AUC = 0.9999
MIN_USEFUL_AUC = 0.6
IMPLAUSIBLE_AUC = 0.98
IMPLAUSIBLE_AUC_LEAD = 0.1
"""Leakage is suspected in a model that reaches `IMPLAUSIBLE_AUC` and leads by this margin."""
LEAKAGE_AUC_AMBER = 0.95
LEAKAGE_AUC_RED = 0.99
"""The limits on the AUC of a single feature."""
MAX_REVEALED_RATE = 0.25
"""The limit on `FeatureSummary.revealed_rate`."""
OVERLAP_RATE_AMBER = 0.01
OVERLAP_RATE_RED = 0.10
"""The limits on the proportion of evaluation rows that are also training rows."""
MIN_CLASS_RECALL = 0.02
MIN_ADVERSE_IMPACT_RATIO = 0.8
MAX_EXCESS_MISSING_RATE = 0.10
"""The limit on a period's rate of missing outcomes minus that of the median period."""
MAX_COST_SAVING = 0.05
"""The limit on the proportion of the cutoff's cost that the recommended threshold would save."""
RECENT_PERIOD_COUNT = 3
TRAILING_PERIOD_COUNTS = (1, 2, 3, 6)
"""The lengths of the windows in which the latest periods are tested together."""

SIGNIFICANCE_LEVELS: dict[Scope, tuple[float, float]] = {
    "overall": (0.05, 0.01),
    "period": (0.02, 0.01),
}
"""The levels for amber and for red in the primary scopes."""
BREAKDOWN_SIGNIFICANCE_LEVELS = (0.01, 0.005)
"""The levels in all other scopes: lower, because each breakdown adds a family of tests."""


def find_crossed_bound(value: float, bounds: tuple[float | None, float | None]) -> float | None:
    """Return the one of `bounds` that `value` lies beyond, or None."""
    low, high = bounds
    if low is not None and value < low:
        return low
    return high if high is not None and value > high else None


class Check(Record):
    """The outcome of one check, for one model in one scope."""

    code: str
    """The identifier of the check, such as "calibration"."""
    model: str | None = None
    """None for a check on the data."""
    status: Status
    scope: Scope = "overall"
    """The kind of subset of the rows that was checked."""
    subject: str | None = None
    """The name of the sample, period, segment, grade, class or band; else the checked input."""
    column: str | None = None
    """The column that defines the segment, or that caused an exclusion."""
    periods: str | None = None
    """The name of the latest periods, if a segment fails in those but not on all rows."""
    measure: str | None = None
    """What `value` measures, for a code that has several measures."""
    label: str | None = None
    """The class that `value` refers to, or the group, grade or period it is compared with."""
    value: float | None = None
    limit: float | None = None
    """The bound that `value` crossed, or the reference value that it was compared with."""
    p_adjusted: float | None = None
    """The Holm-adjusted p-value within the check's family of tests."""
    reason: str | None = None
    """The code for why it was not assessed or, if `code` has several causes, for the cause."""
    set_by_user: bool = False
    """Whether the limit comes from the configuration instead of a built-in default."""
    on_unfiltered_rows: bool = False
    """Whether it includes rows that were excluded for a missing value in another column."""
    moved_inputs: tuple[str, ...] | None = Field(default=None, exclude_if=lambda x: x is None)
    """For a PSI finding, the input columns that shifted significantly."""
    reference_gini: float | None = Field(default=None, exclude_if=lambda x: x is None)
    """For a segment's loss of Gini, the Gini that `value` is a proportion of."""

    @property
    def is_finding(self) -> bool:
        """Whether the check is amber or red, or is a user's limit that was not assessed."""
        # Schema 1 records an unassessed user limit this way, where schema 2 has `lost_check`.
        is_unassessed_limit = self.status == "not_assessed" and self.set_by_user
        return is_unassessed_limit or self.status in ("red", "amber")

    @property
    def is_inconclusive(self) -> bool:
        """Whether `value` is past `limit`, but not significantly."""
        return self.reason == REASON_INCONCLUSIVE

    @property
    def clears_finding(self) -> bool:
        """Whether it passes every test that applies, which clears an earlier finding."""
        return self.status == "green" or self.reason == REASON_NO_OBJECTIVE

    @property
    def severity_rank(self) -> int:
        """The index of `status` in `STATUSES_BY_SEVERITY`; lower is worse."""
        return STATUSES_BY_SEVERITY.index(self.status)

    def is_worse_than(self, other: "Check | None") -> bool:
        """Return whether this is a finding and `other` is None or less severe."""
        return self.is_finding and (other is None or self.severity_rank < other.severity_rank)

    @property
    def precedence(self) -> tuple[bool, int]:
        """The sort key within one scope: by severity, but a check that was not run comes last."""
        return self.status == "not_assessed" and self.limit is None, self.severity_rank
