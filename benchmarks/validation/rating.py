"""Simulate the tests of a rating system under their null hypotheses, and the AUC's interval."""

import sys
from collections import defaultdict

import numpy as np
from scipy.special import ndtr, ndtri

from reporter.analyses.grades import evaluate_grades
from reporter.analyses.homogeneity import evaluate_homogeneity
from reporter.analyses.migration import evaluate_migration, select_transitions
from reporter.analyses.rating import estimate_grade_auc
from reporter.arrays import Categories
from reporter.predictions import ModelOutput, Predictions, Ratings, Targets
from reporter.stats.rating import compute_correlated_binomial_p, compute_upper_tail_p

REPLICATION_COUNT = 1000
ROW_COUNT = 4000
CLUSTER_SIZE = 4
GRADES = tuple("ABCDEFG")
PROBABILITIES = np.array([0.01, 0.02, 0.05, 0.1, 0.1, 0.2, 0.35])
"""Grades D and E are equal, which is the null hypothesis of the test of order."""
MAX_RATES = defaultdict(lambda: 0.06, {"AUC interval misses": 0.07, "Homogeneity finding": 0.004})


def compute_true_auc() -> float:
    """Return the AUC of equally frequent grades with `PROBABILITIES`."""
    positives, negatives = (x / x.sum() for x in (PROBABILITIES, 1 - PROBABILITIES))
    return float(positives @ (np.cumsum(negatives) - negatives / 2))


def simulate_predictions(random: np.random.Generator, design: str) -> Predictions:
    """Draw calibrated grades, unrelated segments, and equally likely migrations."""
    unit_size = CLUSTER_SIZE if design == "clusters" else 1
    units = np.arange(ROW_COUNT) // unit_size

    def draw_codes(code_count: int) -> np.ndarray:
        return random.integers(code_count, size=ROW_COUNT)[units]

    grades = Categories(draw_codes(len(GRADES)), GRADES)
    scores = PROBABILITIES[grades.codes]
    latent = (random.normal(size=ROW_COUNT)[units] + random.normal(size=ROW_COUNT)) / np.sqrt(2)
    targets = Targets(
        (latent < ndtri(scores)).astype(np.int8),
        sampling_weights=random.lognormal(0, 0.6, ROW_COUNT) if design == "weights" else None,
        clusters=units if design == "clusters" else None,
    )
    return Predictions(
        ("0", "1"),
        targets,
        (ModelOutput("score", "probability", scores),),
        np.zeros(ROW_COUNT, np.int8),
        grades=grades,
        segments={name: Categories(draw_codes(3), tuple("xyz")) for name in ("first", "second")},
        ratings=Ratings(grades, tuple(PROBABILITIES), draw_codes(len(GRADES)), grades.codes),
    )


def simulate_rates(design: str) -> dict[str, float]:
    """Return the rate of false positives, or of misses, of each method under `design`."""
    random, true_auc = np.random.default_rng(19), compute_true_auc()
    errors: dict[str, list[bool]] = defaultdict(list)
    for _ in range(REPLICATION_COUNT):
        predictions = simulate_predictions(random, design)
        auc, variance = estimate_grade_auc(predictions, np.arange(len(GRADES)), is_ordered=True)
        errors["AUC interval misses"].append(auc.is_significantly_different(true_auc))
        auc_p = compute_upper_tail_p((true_auc - auc.value) / np.sqrt(variance))
        errors["AUC against initial"].append(auc_p < 0.05)
        errors["Order"].append(evaluate_grades(predictions, 0, 0).grades[4].order_p < 0.05)
        tests = evaluate_homogeneity(predictions)
        errors["Homogeneity, any test"].append(any(test.p_adjusted < 0.05 for test in tests))
        errors["Homogeneity finding"].append(any(test.is_heterogeneous for test in tests))
        migration = evaluate_migration(select_transitions(predictions, GRADES), None)
        errors["Migration z"] += [p < 0.05 for row in migration.p for p in row if p is not None]
    if design == "independent":
        factors = random.normal(size=10 * REPLICATION_COUNT)
        rates = ndtr((ndtri(0.02) - 0.2 * factors) / np.sqrt(0.96))
        errors["Correlated binomial"] = [
            compute_correlated_binomial_p(count, ROW_COUNT, 0.02, 0.04) < 0.05
            for count in random.binomial(ROW_COUNT, rates)
        ]
    return {name: float(np.mean(values)) for name, values in errors.items()}


def main() -> int:
    """Print each rate beside its limit; return 1 if any exceeds it."""
    has_miss = False
    for design in ("independent", "weights", "clusters"):
        for name, rate in simulate_rates(design).items():
            has_miss |= rate > MAX_RATES[name]
            print(f"{design:12} {name:24} {rate:6.1%}  (limit {MAX_RATES[name]:.1%})", flush=True)
    return int(has_miss)


if __name__ == "__main__":
    sys.exit(main())
