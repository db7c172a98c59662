"""Simulate how often the intervals of expected performance hold the value observed later.

Usage: python -m benchmarks.validation.expected

The exit status is 1 if a rate misses its target.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import norm

from reporter.analyses.expected import estimate_expected_performance, fit_probability_map
from reporter.predictions import ModelOutput, Predictions, Targets
from reporter.stats.variance import compute_effective_class_sizes

REPEAT_COUNT = 1_500
MIN_COVERAGE = 0.93
MAX_RECALIBRATION_RATE = 0.06
METRIC_NAMES = ("auc", "event_rate", "true_positives", "false_negatives", "precision", "recall")


@dataclass(frozen=True)
class Scenario:
    """A population, and the way in which the model's score relates to the true logit."""

    score: str = "calibrated"
    mean_logit: float = -2.5
    mature_row_count: int = 6_000
    pending_row_count: int = 2_000
    has_weights: bool = False
    cluster_size: int = 1


SCENARIOS = {
    "Calibrated": Scenario(),
    "Rare events": Scenario(mean_logit=-6, mature_row_count=20_000),
    "Miscalibrated": Scenario("miscalibrated", mature_row_count=2_000),
    "Points": Scenario("points", mature_row_count=2_000),
    "Percentiles": Scenario("percentiles"),
    "Weights": Scenario(has_weights=True),
    "Weights, points": Scenario("points", has_weights=True),
    "Clusters": Scenario(cluster_size=5),
    "Clusters, points": Scenario("points", cluster_size=5),
}


def draw_rows(rng: np.random.Generator, scenario: Scenario, row_count: int) -> Predictions:
    """Draw rows whose outcomes share a latent factor within a cluster."""
    deviates, size = rng.normal(size=row_count), scenario.cluster_size
    logits = scenario.mean_logit + 1.3 * deviates
    latent = (rng.normal(size=row_count) + rng.normal(size=row_count // size).repeat(size)) / 2**0.5
    outcomes = (latent < norm.ppf(expit(logits))).astype(np.int8)
    scores = {
        "calibrated": expit(logits),
        "miscalibrated": expit(0.6 * logits - 0.3),
        "points": 600 + 30 * logits,
        "percentiles": 100 * norm.cdf(deviates),
    }[scenario.score]
    targets = Targets(
        outcomes,
        sampling_weights=rng.choice([1.0, 4.0], row_count) if scenario.has_weights else None,
        clusters=np.arange(row_count) // size if size > 1 else None,
    )
    model = ModelOutput("m", "probability" if "calibrated" in scenario.score else "rank", scores)
    return Predictions(("0", "1"), targets, (model,), np.zeros(row_count, dtype=np.int8))


def compute_observed_metrics(rows: Predictions, threshold: float) -> list[float]:
    """Return the observed values of `METRIC_NAMES`. The scores have no ties."""
    scores, targets = rows.models[0].scores, rows.targets
    weights = np.ones(len(scores)) if targets.weights is None else targets.weights
    events, order, is_flagged = weights * targets.outcomes, np.argsort(scores), scores >= threshold
    total, non_events = events.sum(), weights - events
    auc = (events[order] * np.cumsum(non_events[order])).sum() / (total * non_events.sum())
    true_positives = events[is_flagged].sum()
    return [
        auc,
        total / weights.sum(),
        true_positives,
        total - true_positives,
        true_positives / weights[is_flagged].sum(),
        true_positives / total,
    ]


def simulate_scenario(scenario: Scenario) -> tuple[np.ndarray, float]:
    """Return the coverage of each metric, and the proportion of runs that recalibrate."""
    rng, coverages, recalibration_count = np.random.default_rng(19), [], 0
    for _ in range(REPEAT_COUNT):
        mature = draw_rows(rng, scenario, scenario.mature_row_count)
        pending = draw_rows(rng, scenario, scenario.pending_row_count)
        class_size = min(compute_effective_class_sizes(mature.targets, 2))
        probability_map = fit_probability_map(mature, 0, class_size, "")
        recalibration_count += probability_map.curve is not None
        threshold = float(np.quantile(mature.models[0].scores, 0.85))
        auc, expected = estimate_expected_performance(
            pending.models[0], pending.targets, probability_map, threshold
        )
        estimates = [auc, *(getattr(expected, name) for name in METRIC_NAMES[1:])]
        if pending.targets.outcomes.any():
            values = compute_observed_metrics(pending, threshold)
            coverages.append(
                [
                    np.nan if estimate.low is None else estimate.low <= value <= estimate.high
                    for estimate, value in zip(estimates, values, strict=True)
                ]
            )
    return np.nanmean(coverages, axis=0), recalibration_count / REPEAT_COUNT


def main() -> int:
    """Print the coverage in each scenario, in percent; return 1 if one misses its target."""
    print("| Scenario |", " | ".join(METRIC_NAMES), "| recalibrated |")
    has_miss = False
    for name, scenario in SCENARIOS.items():
        coverages, rate = simulate_scenario(scenario)
        print(f"| {name} |", " | ".join(f"{100 * x:.1f}" for x in (*coverages, rate)), "|")
        has_miss |= bool(coverages.min() < MIN_COVERAGE)
        has_miss |= scenario.score == "calibrated" and rate > MAX_RECALIBRATION_RATE
    return int(has_miss)


if __name__ == "__main__":
    sys.exit(main())
