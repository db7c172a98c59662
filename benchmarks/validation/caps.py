"""False positives and power of the paired test at a selected threshold, with tied scores."""

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from reporter.analyses.objectives import DecisionPolicy, Objective
from reporter.predictions import Costs, ModelOutput, Predictions, Targets
from reporter.rules import Rule
from reporter.stats.significance import Z_95
from reporter.stats.thresholds import SortedModel

REPLICATION_COUNT = 200
ROW_COUNT = 3000
EVENT_RATE = 0.2
SEPARATION = 1.5
STEP_SCORE = 1.0
"""A boundary between two groups of tied scores, at which each cap is set."""
MAX_FALSE_POSITIVE_RATE = 0.06
CAPPED_RULES = ("max-fpr", "min-recall", "min-precision", "max-flag-rate")
CRITERIA = (*CAPPED_RULES, "cost", "cost at max-fpr", "equal_volume")


@dataclass(frozen=True)
class Design:
    """The distribution of two models' scores, and the location of the cap."""

    value_count: int | None
    """The number of distinct scores; None for continuous scores."""
    cap_offset: float = 0.0
    """The distance in score units from `STEP_SCORE` to the threshold that meets the cap."""
    correlation: float = 0.5
    cluster_size: int = 1
    separation_gain: float = 0.0
    """The second model's advantage."""


DESIGNS = {
    "5, at step": Design(5),
    "5, near": Design(5, 0.04),
    "5, far": Design(5, 0.6),
    "5, r=0": Design(5, correlation=0),
    "5, clusters": Design(5, cluster_size=5),
    "12, at step": Design(12),
    "30, at step": Design(30),
    "30, far": Design(30, 0.1),
}


def draw_predictions(rng: np.random.Generator, design: Design) -> Predictions:
    """Draw the outcomes and scores of two models."""
    cluster_count = ROW_COUNT // design.cluster_size
    clusters = np.arange(ROW_COUNT) // design.cluster_size
    outcomes = (rng.random(cluster_count) < EVENT_RATE).astype(np.int8)[clusters]
    scores = np.sqrt(design.correlation) * rng.normal(size=cluster_count)[clusters]
    scores = scores + np.sqrt(1 - design.correlation) * rng.normal(size=(2, ROW_COUNT))
    scores += np.array([[SEPARATION], [SEPARATION + design.separation_gain]]) * outcomes
    if count := design.value_count:
        steps = np.floor((scores - STEP_SCORE) * count / 6) + count // 2
        scores = np.clip(steps, 0, count - 1)
    targets = Targets(outcomes, clusters=clusters if design.cluster_size > 1 else None)
    models = tuple(ModelOutput(str(index), "rank", scores[index]) for index in range(2))
    return Predictions(("0", "1"), targets, models, np.zeros(ROW_COUNT, np.int8))


def compute_caps(threshold: float) -> dict[str, float]:
    """Return the population's capped rates at `threshold`, by rule name."""
    fpr, recall = norm.sf([threshold, threshold - SEPARATION])
    flag_rate = EVENT_RATE * recall + (1 - EVENT_RATE) * fpr
    rates = (fpr, recall, EVENT_RATE * recall / flag_rate, flag_rate)
    return dict(zip(CAPPED_RULES, map(float, rates), strict=True))


def measure_rejection_rate(criterion: str, design: Design, replication_count: int) -> float:
    """Return the proportion of samples in which the two models differ significantly."""
    rng, caps = np.random.default_rng(0), compute_caps(STEP_SCORE + design.cap_offset)
    name = criterion.removeprefix("cost at ")
    rule = Rule(name, caps.get(name))
    # At this cost ratio, flagging the tied scores above `STEP_SCORE` is about break-even.
    costs = Costs(1.0, 1.2) if criterion.startswith("cost") else None
    contrast, rejection_count = np.array([1, -1]), 0
    for seed in range(replication_count):
        predictions = replace(draw_predictions(rng, design), costs=costs)
        models = [
            SortedModel.from_output(model, predictions.targets, costs, None)
            for model in predictions.models
        ]
        if criterion == "equal_volume":
            threshold = models[0].counts.all_scores.find_threshold(0.3 * ROW_COUNT)
            volume = float(models[0].counts.all_scores.sum_weight_at_or_above(threshold))
            policies = [DecisionPolicy.from_volume(model.counts, volume) for model in models]
            moments = Objective(predictions, policies).compute_true_positives(0)
        else:
            policies = [DecisionPolicy.from_cross_fit(model, rule, seed) for model in models]
            objective = Objective(predictions, policies)
            moments = (
                objective.compute_cost()
                if costs
                else objective.compute_rate("fpr" if name == "min-recall" else "recall", rule)
            )
        variance = contrast @ moments.covariance @ contrast + 2 * moments.case_step**2
        rejection_count += bool(abs(contrast @ moments.values) > Z_95 * np.sqrt(variance))
    return rejection_count / replication_count


def main() -> int:
    """Print the rejection rates. Return 1 if a false positive rate exceeds its limit."""
    has_miss = False
    print(f"{'distinct scores':16}", *(f"{name:>12}" for name in (*DESIGNS, "power")))
    for criterion in CRITERIA:
        # This criterion needs no bootstrap, so its replications are cheap.
        replication_count = REPLICATION_COUNT * (5 if criterion == "equal_volume" else 1)
        rates = [
            measure_rejection_rate(criterion, design, replication_count)
            for design in (*DESIGNS.values(), Design(None, separation_gain=0.2))
        ]
        has_miss |= max(rates[:-1]) > MAX_FALSE_POSITIVE_RATE
        print(f"{criterion:16}", *(f"{rate:12.1%}" for rate in rates), flush=True)
    return int(has_miss)


if __name__ == "__main__":
    sys.exit(main())
