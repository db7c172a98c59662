"""Records of a rating system as a whole. The back-test of each grade is `GradeMetrics`."""

from reporter.records import Estimate, Record
from reporter.results.base import WeightedCount
from reporter.results.checks import (
    MIN_RELIABLE_CLASS_SIZE,
    REASON_INCONCLUSIVE,
    REASON_TOO_FEW_CASES,
    Status,
)

MAX_HOMOGENEITY_RATIO = 1.5
"""The limit on the ratio of event rates within a grade, in either direction."""
HOMOGENEITY_SIGNIFICANCE_LEVEL = 0.001
MIN_HOMOGENEITY_SIZE = 30
"""The effective number of cases that a homogeneity test needs on each side."""


class HomogeneityTest(Record):
    """One segment's event rate against that of the rest of one grade."""

    grade: str
    column: str
    segment: str
    event_rate: float
    other_event_rate: float
    effective_size: float
    """Kish's effective number of cases, or of clusters, on the smaller side."""
    z_test_p: float
    """Two-sided, from the pooled z-test."""
    p: float
    """`z_test_p`, or with few events twice the smaller tail of Fisher's exact test."""
    p_adjusted: float
    """`p` after Holm's correction over all grades and segments."""

    @property
    def is_past_limit(self) -> bool:
        """Whether one event rate exceeds `MAX_HOMOGENEITY_RATIO` times the other."""
        low, high = sorted((self.event_rate, self.other_event_rate))
        return high > MAX_HOMOGENEITY_RATIO * low

    @property
    def is_heterogeneous(self) -> bool:
        """Whether the difference is both large and significant."""
        return self.is_past_limit and self.p_adjusted < HOMOGENEITY_SIGNIFICANCE_LEVEL

    @property
    def status(self) -> Status:
        """The status of both the table row and the check."""
        if not self.is_past_limit:
            return "green"
        return "amber" if self.is_heterogeneous else "not_assessed"

    @property
    def reason(self) -> str | None:
        """Why a ratio that is past its limit is not assessed."""
        if self.status != "not_assessed":
            return None
        event_count = self.effective_size * max(self.event_rate, self.other_event_rate)
        is_small = event_count < MIN_RELIABLE_CLASS_SIZE
        return REASON_TOO_FEW_CASES if is_small else REASON_INCONCLUSIVE

    @property
    def precedence(self) -> tuple[bool, bool, bool, float]:
        """The sort key: amber, inconclusive, too few cases, then green; each by p-value."""
        is_inconclusive = self.reason == REASON_INCONCLUSIVE
        return not self.is_heterogeneous, not is_inconclusive, not self.is_past_limit, self.p


class Migration(Record):
    """The cases that move from each grade to each other one."""

    grades: list[str]
    """Best first."""
    counts: list[list[WeightedCount | None]]
    """By earlier grade, then by later grade; None where a cell is too small to disclose.

    If any case has no later grade, two more columns follow: default, then exit.
    """
    mwb_upper: float | None
    """The matrix weighted bandwidth towards worse grades; None without such a migration."""
    mwb_lower: float | None
    z: list[list[float | None]]
    """Each cell against its neighbour towards the diagonal; negative if the cell is larger."""
    p: list[list[float | None]]
    """The lower tail of `z`, without adjustment."""
    column: str | None
    """The column of previous grades; None if they are derived from ids and periods."""


class InitialRating(Record):
    """The rating system in the reference sample, or in the first report of a series."""

    name: str
    auc: float | None
    grade_count: int
    coefficient_of_variation: float | None
    herfindahl: float | None


class Rating(Record):
    """The discrimination, concentration, homogeneity and migration of the grades."""

    asset_correlation: float
    has_master_scale: bool
    grade_count: int
    """The grades of the master scale, or else those that occur in the data."""
    auc: Estimate
    """Of the grades, not of the score."""
    auc_variance: float | None
    coefficient_of_variation: float | None
    herfindahl: float | None
    """The ECB's index by count; None with fewer than two grades."""
    herfindahl_by_exposure: float | None
    initial: InitialRating | None
    auc_statistic: float | None
    """The initial AUC minus `auc`, in standard errors of the latter."""
    auc_p: float | None
    concentration_p: float | None
    """From the ECB's test for a rise in concentration since `initial`."""
    homogeneity: list[HomogeneityTest]
    migration: Migration | None
