"""Records of the performance that the scores imply for periods whose outcomes are pending."""

from typing import Literal, TypeAlias

from reporter.records import Estimate, Record

CalibrationBasis: TypeAlias = Literal["verified", "recalibrated", "unverified"]
"""Whether probabilities passed a test on outcomes, were fitted to outcomes, or were not tested."""


class RecalibrationCurve(Record):
    """A logistic regression of the outcome on a linear spline of the standardized score.

    A probability enters as its logit, and a reverse score negated.
    """

    center: float
    scale: float
    knots: list[float]
    """On the standardized scale."""
    coefficients: list[float]
    """The intercept, the slope, and the change of slope at each of `knots`."""
    covariance: list[list[float]]


class ProbabilityMap(Record):
    """How scores are converted to the probabilities that expected performance is computed from."""

    basis: CalibrationBasis
    source: str | None = None
    """The periods, sample or report whose outcomes were used; None if unverified."""
    curve: RecalibrationCurve | None = None
    """None if the model's probabilities are used as they are."""
    cluster_correlation: float = 1.0
    """Of the residuals within one cluster and period; 1, the worst case, if it is unknown."""


class ExpectedPerformance(Record):
    """Expected values if calibration still holds, with prediction intervals for the observed ones.

    All but `event_rate` are at the period's threshold.
    """

    basis: CalibrationBasis
    source: str | None
    """As in `ProbabilityMap`."""
    flagged_cases: int | None
    """The number of flagged cases without sampling weights; None without a threshold."""
    event_rate: Estimate
    true_positives: Estimate
    false_positives: Estimate
    false_negatives: Estimate
    true_negatives: Estimate
    precision: Estimate
    recall: Estimate


THRESHOLD_FIELDS = (
    "true_positives",
    "false_positives",
    "false_negatives",
    "true_negatives",
    "precision",
    "recall",
)
"""The estimates of `ExpectedPerformance` that depend on the threshold."""
