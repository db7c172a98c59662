"""Records of a model's response to perturbed inputs."""

from reporter.records import Estimate, Record

NOISE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5)
"""In standard deviations of each feature. The check uses the first."""
MAX_CHANGED_RATE = 0.10
MAX_AUC_LOSS = 0.05


class NoiseLevel(Record):
    """A model's performance at one level of noise, paired with the same cases without noise."""

    noise: float
    """In standard deviations."""
    auc: Estimate
    auc_loss: Estimate
    """The AUC without noise minus `auc`."""
    changed_rate: Estimate
    """The proportion of cases whose decision differs from that without noise."""


class Robustness(Record):
    """A model's performance under noise, on a sample of the evaluated cases."""

    case_count: int
    auc: Estimate
    """Without noise; pooled over the folds of a cross-validation."""
    minority_rate: float | None
    """The proportion of cases that do not get the most frequent decision, without noise."""
    levels: list[NoiseLevel]


class PartialDependence(Record):
    """A model's mean output when one feature is set to each value of a grid."""

    feature: str
    values: list[float]
    """The grid of a numeric feature; else empty."""
    categories: list[str]
    """The grid of a categorical, boolean or date feature; else empty."""
    label: str | None
    """The class that `means` refers to; None with two classes."""
    means: list[float]
    """The mean score or, for a model without scores, the rate of predicting the class."""
    case_count: int
