"""Coverage of the intervals for robustness and for fairness at an equal acceptance rate."""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np

from reporter.analyses.alternatives import MatchedEvaluator
from reporter.analyses.robustness import compute_robustness
from reporter.arrays import Categories
from reporter.predictions import ModelOutput, PerturbedOutputs, Predictions, Targets
from reporter.records import Estimate
from reporter.results.robustness import NOISE_LEVELS

REPLICATION_COUNT = 1_000
ROW_COUNT = 2_000
POPULATION_SIZE = 1_000_000
MIN_COVERAGE = 0.93
DESIGNS = ("plain", "weights", "clusters", "ties")
THRESHOLD = -0.5


def simulate_estimates(
    design: str, row_count: int, rng: np.random.Generator
) -> dict[str, Estimate]:
    """Return each estimate on one simulated dataset, by name."""
    cluster_size = 4 if design == "clusters" else 1
    clusters = np.arange(row_count) // cluster_size

    def draw_normal() -> np.ndarray:
        return 0.8 * rng.normal(size=row_count)[clusters] + 0.6 * rng.normal(size=row_count)

    groups = (rng.random(row_count) < 0.25).astype(np.int8)[clusters]
    risk = draw_normal() - 1.5 + 0.3 * groups
    outcomes = (rng.logistic(size=row_count) < risk).astype(np.int8)
    weights = rng.lognormal(0, 0.5, row_count) if design == "weights" else None
    targets = Targets(outcomes, None, weights, clusters if cluster_size > 1 else None)
    benchmark, rival = risk + 0.5 * groups + 0.3 * draw_normal(), risk + 0.3 * draw_normal()
    output = ModelOutput("rival", "rank", (2 * rival).round() if design == "ties" else rival)
    predictions = Predictions(
        ("0", "1"),
        targets,
        (output,),
        np.zeros(row_count, np.int8),
        segments={"group": Categories(groups, ("A", "B"))},
    )
    evaluator = MatchedEvaluator(predictions, 0, benchmark < THRESHOLD, favorable_index=0)
    recall, event_rate = evaluator.estimate_performance()
    pairs = {"recall": recall, "accepted event rate": event_rate}
    pairs["impact ratio"] = evaluator.estimate_impacts("group", "A")["B"]
    estimates = {name: pair.estimate for name, pair in pairs.items()}
    estimates |= {f"{name} difference": pair.difference for name, pair in pairs.items()}

    noise = rng.normal(size=row_count)
    perturbed = [replace(output, scores=output.scores + level * noise) for level in NOISE_LEVELS]
    levels = compute_robustness(PerturbedOutputs(targets, output, perturbed), 2, THRESHOLD).levels
    for level in (levels[0], levels[-1]):
        estimates[f"AUC loss at {level.noise}"] = level.auc_loss
        estimates[f"changed at {level.noise}"] = level.changed_rate
    return estimates


def main() -> int:
    """Print the coverage of each interval, and return 1 if any is under `MIN_COVERAGE`."""
    coverages: dict[str, dict[str, float]] = defaultdict(lambda: dict.fromkeys(DESIGNS, 0.0))
    for design in DESIGNS:
        rng = np.random.default_rng(1)
        truth = simulate_estimates(design, POPULATION_SIZE, rng)
        for _ in range(REPLICATION_COUNT):
            for name, estimate in simulate_estimates(design, ROW_COUNT, rng).items():
                is_covered = not estimate.is_significantly_different(truth[name].value or 0)
                coverages[name][design] += is_covered / REPLICATION_COUNT
    print(f"{'':32}" + "".join(f"{design:>10}" for design in DESIGNS))
    for name, row in coverages.items():
        print(f"{name:32}" + "".join(f"{coverage:10.1%}" for coverage in row.values()))
    return int(min(min(row.values()) for row in coverages.values()) < MIN_COVERAGE)


if __name__ == "__main__":
    sys.exit(main())
