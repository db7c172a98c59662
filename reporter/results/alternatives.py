"""Records of the models' adverse impact and performance at an equal acceptance rate."""

from typing import Literal

from reporter.records import Estimate, Record

MIN_PARITY_GAIN = 0.05
"""The smallest rise in the lowest adverse impact ratio that makes a model less discriminatory."""


class GroupImpact(Record):
    """One group's adverse impact ratio under one model."""

    column: str
    name: str
    against: str
    """The reference group, which is the same for all models."""
    ratio: Estimate
    difference: Estimate | None
    """`ratio` minus that of the benchmark model; None for the benchmark."""
    is_improved: bool = False
    """Whether this is the benchmark's most disparate group, and clearly nearer to parity here."""


class MatchedModel(Record):
    """One model at the benchmark's acceptance rate. Differences are from the benchmark."""

    name: str
    auc: Estimate
    recall: Estimate
    accepted_event_rate: Estimate
    auc_difference: Estimate | None
    recall_difference: Estimate | None
    accepted_event_rate_difference: Estimate | None
    groups: list[GroupImpact]
    obstacle: Literal["performance", "other_group"] | None = None
    """Why an improved group would not make this model a less discriminatory alternative."""

    @property
    def improved_groups(self) -> list[GroupImpact]:
        """The groups in which this model has clearly less adverse impact than the benchmark."""
        return [group for group in self.groups if group.is_improved]


class FairnessComparison(Record):
    """All models at the acceptance rate of the model `benchmark`."""

    benchmark: str
    acceptance_rate: float
    """The rate of the favorable decision, on every row that has a score."""
    models: list[MatchedModel]
    """The benchmark comes first."""
