"""Coverage of the operating policy's intervals, and false positives of the test under a budget."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.special import ndtr
from scipy.stats import norm

from reporter.analyses.budgets import BudgetPeriods
from reporter.analyses.objectives import DecisionPolicy, Objective
from reporter.analyses.policy import PolicyEvaluator
from reporter.arrays import FloatArray
from reporter.predictions import ModelOutput, Predictions, Role, Targets
from reporter.records import Estimate
from reporter.results.policy import ModelPolicy
from reporter.rules import Rule
from reporter.stats.capture import estimate_value_recall
from reporter.stats.significance import Z_95
from reporter.stats.thresholds import SortedModel

REPLICATION_COUNT = 500
ROW_COUNT = 20_000
EVENT_RATE = 0.01
SEPARATION = 2.0
CUTOFF = 2.5
REVIEW_CUTOFF = 1.5
CLUSTER_SIZE = 5
MIN_COVERAGE = 0.93
MAX_FALSE_POSITIVE_RATE = 0.06
MIN_INTERVAL_COUNT = 100
DESIGNS = ("plain", "weights", "clusters", "ties")
AMOUNTS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "lognormal 1": np.exp,
    "lognormal 1.5": lambda z: np.exp(1.5 * z),
    "lognormal 2": lambda z: np.exp(2 * z),
    "Pareto 1.5": lambda z: np.asarray(norm.sf(z) ** (-1 / 1.5)),
}
"""Each maps a standard normal variable to an amount."""
AMOUNT_CORRELATION = -0.3
"""Between that variable and the score's noise: large amounts are harder to detect."""


def draw_predictions(rng: np.random.Generator, design: str) -> tuple[Predictions, FloatArray]:
    """Draw two equally good models, and the normal variable that determines each amount."""
    size = CLUSTER_SIZE if design == "clusters" else 1
    clusters = np.arange(ROW_COUNT) // size
    event_rate = 5 * EVENT_RATE / (1 + 4 * EVENT_RATE) if design == "weights" else EVENT_RATE
    outcomes = (rng.random(ROW_COUNT // size) < event_rate).astype(np.int8)[clusters]
    shared = rng.normal(size=ROW_COUNT // size)[clusters]
    noise = (shared + rng.normal(size=(2, ROW_COUNT))) / np.sqrt(2)
    scores = round_scores(SEPARATION * outcomes + noise, design)
    residuals = np.sqrt(1 - AMOUNT_CORRELATION**2) * rng.normal(size=ROW_COUNT)
    targets = Targets(
        outcomes,
        sampling_weights=np.where(outcomes == 1, 1.0, 5.0) if design == "weights" else None,
        clusters=clusters if design == "clusters" else None,
    )
    models = tuple(
        ModelOutput(
            str(index), "rank", scores[index], user_cutoff=CUTOFF, review_cutoff=REVIEW_CUTOFF
        )
        for index in range(2)
    )
    roles = np.full(ROW_COUNT, Role.EVALUATION, np.int8)
    predictions = Predictions(("0", "1"), targets, models, roles)
    return predictions, AMOUNT_CORRELATION * noise[0] + residuals


def round_scores(scores: FloatArray, design: str) -> FloatArray:
    """Round `scores` down to steps of 0.5 in the design with ties."""
    return np.floor(2 * scores) / 2 if design == "ties" else scores


def compute_true_recall(flag_rate: float, design: str) -> float:
    """Return the population's recall in the top `flag_rate`, with ties split at random."""
    grid = np.arange(8, -4, -0.5 if design == "ties" else -0.001)
    recalls = norm.sf(grid - SEPARATION)
    flag_rates = EVENT_RATE * recalls + (1 - EVENT_RATE) * norm.sf(grid)
    return float(np.interp(flag_rate, flag_rates, recalls))


def compute_true_value_recall(amount_name: str, threshold: float) -> float:
    """Return the population's proportion of value at `threshold`, by numerical integration."""
    z = np.linspace(-10, 15, 25_001)
    masses = norm.pdf(z) * AMOUNTS[amount_name](z)
    margins = (threshold - SEPARATION - AMOUNT_CORRELATION * z) / np.sqrt(1 - AMOUNT_CORRELATION**2)
    return float((masses * norm.sf(margins)).sum() / masses.sum())


@cache
def compute_true_top_value_recall(amount_name: str, flag_rate: float, design: str) -> float:
    """Return the population's proportion of value in the top `flag_rate`, with ties split."""
    grid = np.arange(5, 1, -0.5 if design == "ties" else -0.05)
    flag_rates = [compute_true_rates(threshold, np.inf)[0] for threshold in grid]
    values = [compute_true_value_recall(amount_name, threshold) for threshold in grid]
    return float(np.interp(flag_rate, flag_rates, values))


def compute_true_rates(low: float, high: float) -> tuple[float, float]:
    """Return the population's proportion of cases with a score in [low, high), and event rate."""
    events = EVENT_RATE * (ndtr(high - SEPARATION) - ndtr(low - SEPARATION))
    cases = events + (1 - EVENT_RATE) * (ndtr(high) - ndtr(low))
    return float(cases), float(events / cases)


def iter_event_rates(policy: ModelPolicy, design: str) -> Iterator[tuple[str, Estimate, float]]:
    """Yield the name, estimate and true value of each band and strategy row's event rate."""
    edges = pairwise([-np.inf, REVIEW_CUTOFF, CUTOFF, np.inf])
    for band, (low, high) in zip(policy.bands, edges, strict=True):
        yield "event rate, bands", band.event_rate, compute_true_rates(low, high)[1]
    for row in policy.strategy:
        threshold = np.ceil(2 * row.threshold) / 2 if design == "ties" else row.threshold
        true_rate = compute_true_rates(-np.inf, threshold)[1]
        yield "event rate, strategy table", row.event_rate, true_rate


def is_difference_significant(predictions: Predictions, seed: int) -> bool:
    """Test the difference in cross-fitted recall between the two models, under a 1% budget."""
    rule = Rule("max-flag-rate", 0.01)
    policies = [
        DecisionPolicy.from_cross_fit(
            SortedModel.from_output(model, predictions.targets, None, None), rule, seed
        )
        for model in predictions.models
    ]
    moments = Objective(predictions, policies).compute_rate("recall", rule)
    contrast = np.array([1, -1])
    variance = contrast @ moments.covariance @ contrast
    return bool(abs(contrast @ moments.values) > Z_95 * np.sqrt(variance))


def simulate_design(design: str) -> tuple[dict[str, list[bool]], dict[str, float]]:
    """Return whether each interval covers, by quantity, and the false positive rates, by test."""
    rng, rejection_count, finding_count = np.random.default_rng(DESIGNS.index(design)), 0, 0
    budget_rule = Rule("max-flag-rate", compute_true_rates(CUTOFF, np.inf)[0])
    coverage: dict[str, list[bool]] = defaultdict(list)
    true_recalls = {rate: compute_true_recall(rate, design) for rate in (0.001, 0.005, 0.01)}
    true_values = {name: compute_true_value_recall(name, CUTOFF) for name in AMOUNTS}

    def record_coverage(name: str, estimate: Estimate | None, true_value: float) -> None:
        if estimate is not None and estimate.low is not None:
            coverage[name].append(not estimate.is_significantly_different(true_value))

    for seed in range(REPLICATION_COUNT):
        predictions, z = draw_predictions(rng, design)
        rejection_count += is_difference_significant(predictions, seed)
        budget = BudgetPeriods.from_rows(predictions, predictions.is_held_out, [])
        flag_rate, _, _ = budget.measure_flags(predictions.models[0].scores >= CUTOFF, budget_rule)
        record_coverage("flag rate", flag_rate, budget_rule.max_flag_rate)
        # A necessary condition for a finding of the `cutoff` check, at a cutoff exactly on budget.
        finding_count += (flag_rate.low or 0) > budget_rule.max_flag_rate
        # Each sample uses one distribution of amounts for the top proportions.
        amount_name = list(AMOUNTS)[seed % len(AMOUNTS)]
        valued = replace(predictions, exposures=AMOUNTS[amount_name](z))
        policy = PolicyEvaluator(valued, True).evaluate_model(0, {})
        for name, event_rate, true_rate in iter_event_rates(policy, design):
            record_coverage(name, event_rate, true_rate)
        for capture in policy.captures:
            rate, recall = capture.flag_rate, true_recalls[capture.flag_rate]
            record_coverage(f"recall and lift, top {rate:.1%}", capture.recall, recall)
            precision = recall * EVENT_RATE / rate
            record_coverage(f"precision, top {rate:.1%}", capture.precision, precision)
            true_value = compute_true_top_value_recall(amount_name, rate, design)
            record_coverage(f"value, top {rate:.1%}", capture.value_recall, true_value)
        rows = np.flatnonzero(predictions.targets.outcomes)
        flags = (predictions.models[0].scores[rows] >= CUTOFF).astype(np.float64)
        for name, transform in AMOUNTS.items():
            estimate = estimate_value_recall(predictions.targets[rows], transform(z[rows]), flags)
            record_coverage(f"value, {name}", estimate, true_values[name])
    return coverage, {
        "false positives under a budget": rejection_count / REPLICATION_COUNT,
        "false positives of cutoff check": finding_count / REPLICATION_COUNT,
    }


def main() -> int:
    """Print the measured rates. Return 1 if one misses its target."""
    has_miss = False
    for design in DESIGNS:
        coverage, false_positive_rates = simulate_design(design)
        for name, rate in false_positive_rates.items():
            has_miss |= rate > MAX_FALSE_POSITIVE_RATE
            print(f"{design:9} {name:32} {rate:6.1%}")
        for name, covered in sorted(coverage.items()):
            rate = float(np.mean(covered))
            has_miss |= rate < MIN_COVERAGE and len(covered) >= MIN_INTERVAL_COUNT
            print(f"{design:9} {name:32} {rate:6.1%} of {len(covered)} intervals")
    return int(has_miss)


if __name__ == "__main__":
    sys.exit(main())
