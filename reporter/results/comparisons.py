"""Records of the paired comparisons between models, and of the recommendation."""

from typing import Literal, TypeAlias

from reporter.records import Estimate, Record
from reporter.results.base import WeightedCount
from reporter.results.checks import Scope

Verdict: TypeAlias = Literal[
    "better", "ahead by a small margin", "equivalent", "inconclusive", "identical"
]
Criterion: TypeAlias = Literal["auc", "cost", "rule", "equal_volume", "dominance"]
Measure: TypeAlias = Literal["auc", "balanced_accuracy", "cost", "recall", "fpr", "true_positives"]
RecommendedAction: TypeAlias = Literal["select", "replace", "keep", "undecided"]
ComparisonOutcome: TypeAlias = Literal[
    "better", "small_lead", "equivalent", "identical", "inconclusive", "trade_off"
]
Blocker: TypeAlias = Literal[
    "leakage",
    "red_finding",
    "worse_in_latest_periods",
    "worse_within_segments",
    "no_better_than_chance",
    "reversed_rival",
    "no_cost_saving",
    "catches_less_value",
    "no_clear_lead",
]

LOWER_IS_BETTER: tuple[Measure, ...] = ("cost", "fpr")


class McNemarTest(Record):
    """McNemar's test on the cases that exactly one of two models classifies correctly."""

    only_a_right: WeightedCount
    """The number of cases that only model `a` classifies correctly."""
    only_b_right: WeightedCount
    accuracy_difference: Estimate
    """The accuracy of model `a` minus that of model `b`."""
    p: float | None


class PairedTest(Record):
    """A paired test of one measure between the models `a` and `b` of a comparison."""

    measure: Measure
    value_a: float
    value_b: float
    difference: Estimate
    """`value_a` minus `value_b`."""
    p_holm: float | None
    """The p-value, Holm-adjusted over all pairs of models."""
    verdict: Verdict
    leader: str | None
    """The name of the model with the better value; None for a tie."""


class SubsetDeficit(Record):
    """A subset of the rows in which model `worse` performs significantly worse than the other."""

    worse: str
    scope: Scope
    subject: str | None
    """The name of the periods or the segment; None for the mean within the segments of `column`."""
    column: str | None = None
    p_adjusted: float


class Comparison(Record):
    """The paired tests of the models named `a` and `b`. Differences are `a` minus `b`."""

    a: str
    b: str
    test: Literal["delong", "corrected_t", "mcnemar"]
    """The test behind `z`, `p` and `verdict`: on the AUC, or for "mcnemar" on the accuracy."""
    auc_difference: Estimate
    z: float | None
    p: float | None
    p_holm: float | None
    """`p`, Holm-adjusted over all pairs of models."""
    verdict: Verdict
    """The result of `test`, stated for `leader`."""
    leader: str | None
    """The name of the model that is ahead on `test`; None for a tie."""
    at_cutoff: McNemarTest | None
    """The test with each model at its cutoff."""
    at_recommended: McNemarTest | None
    """The test with each model at its recommended threshold, or else at its cutoff."""
    criterion: Criterion = "auc"
    """The objective on which the recommendation compares this pair."""
    criterion_tests: list[PairedTest] = []
    """Empty if the AUC decides; for dominance between labels: recall, FPR, balanced accuracy."""
    curves_cross: bool = False
    """Whether the ROC curve with the higher AUC may be the lower one at the thresholds."""
    deficits: list[SubsetDeficit] = []


class SwapGroup(Record):
    """The cases in one cell of a swap set, and the positive cases (`events`) among them."""

    cases: WeightedCount
    events: WeightedCount
    event_rate: Estimate


class SwapSet(Record):
    """The decisions that change if a challenger flags as many cases as the champion.

    With tied scores, the challenger flags the nearest attainable number of cases.
    """

    challenger: str
    champion_threshold: float
    challenger_threshold: float
    both: SwapGroup
    """Flagged by both models."""
    swapped_in: SwapGroup
    """Flagged by the challenger only."""
    swapped_out: SwapGroup
    """Flagged by the champion only."""


class Recommendation(Record):
    """The model to use, or the reasons why none can be recommended."""

    action: RecommendedAction
    """"select" without a champion, "keep" or "replace" with one, "undecided" with `blockers`."""
    model: str | None
    """The recommended model; None if undecided."""
    criterion: Criterion
    blockers: list[Blocker]
    """Why `candidate` is not recommended."""
    candidate: str
    """The model that `criterion` selects, before `blockers` are considered."""
    rival: str
    """The model that `candidate` was compared with: the champion, or the closest other model."""
    outcome: ComparisonOutcome
    """The comparison of `candidate` and `rival`, stated for `leader`."""
    leader: str | None
    """Whichever of `candidate` and `rival` is ahead; None for a tie."""
    decided_by_auc: bool = False
    """Whether the criterion was inconclusive, and a significant AUC difference agreed with it."""
    auc_disagrees: bool = False
    """Whether the other model has a significantly higher AUC than `leader`."""
    red_codes: list[str] = []
    """The codes of the red findings of `candidate` that `rival` does not have."""
    overtaken_by: str | None = None
    """Another challenger that is significantly better than `candidate` in the latest periods."""
    close_rivals: list[str] = []
    """The other models that `candidate` is not shown to beat."""
    order: list[str]
    """The names of all models, best first on `criterion`."""

    @property
    def ranked_pair(self) -> tuple[str, str]:
        """`candidate` and `rival`, with the one that is ahead first."""
        if self.leader == self.rival:
            return self.rival, self.candidate
        return self.candidate, self.rival
