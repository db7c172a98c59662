"""Simulate the coverage of every 95% interval, and the type I error rate of the paired test.

Usage: python -m benchmarks.coverage [REPEATS]

The true values come from the same evaluation of four million rows of the same population. The exit
status is 1 if a rate misses its target.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from benchmarks.markdown import print_table
from reporter.analyses.evaluation import Evaluation, EvaluationOptions, evaluate_predictions
from reporter.analyses.fairness import FairnessOptions, add_fairness
from reporter.analyses.segments import evaluate_segments
from reporter.arrays import Categories
from reporter.metrics import DECISION_METRICS, SCORE_METRICS
from reporter.predictions import Costs, ModelOutput, Predictions, Targets
from reporter.records import Estimate
from reporter.rules import Rule
from reporter.stats.counts import ScoreCounts
from reporter.stats.intervals import transform_estimate
from reporter.stats.significance import SIGNIFICANCE_LEVEL

POPULATION_SIZE = 4_000_000
MIN_COVERAGE = 0.93
MAX_TYPE_I_ERROR_RATE = 0.06
TYPE_I_ERROR_LABEL = "Equal models called different"
RULES = ("youden", "f1", "max-fpr=0.2", "min-recall=0.9", "min-precision=0.5", "cost")
MEAN_LOGITS = {0.05: -3.80, 0.30: -1.17}
"""The mean logit that produces each event rate."""


@dataclass(frozen=True)
class Scenario:
    """A sample size, an event rate and a sampling design: one column of the output table."""

    row_count: int
    event_rate: float
    design: Literal["iid", "weights", "clusters", "4 classes"] = "iid"

    def __str__(self) -> str:
        return f"{self.row_count:,}, {self.event_rate:.0%}" if self.design == "iid" else self.design


SCENARIOS = (
    *(Scenario(row_count, event_rate) for row_count in (200, 5000) for event_rate in MEAN_LOGITS),
    Scenario(1000, 0.30, "weights"),
    Scenario(1000, 0.30, "clusters"),
    Scenario(400, 0.30, "4 classes"),
)


def draw_predictions(scenario: Scenario, rng: np.random.Generator) -> Predictions:
    """Draw two equally accurate models, each with a shared and an independent component."""
    if scenario.design == "4 classes":
        return _draw_multiclass_predictions(scenario.row_count, rng)
    row_count = scenario.row_count
    signals, noise, clusters = rng.normal(size=(3, row_count)), rng.logistic(size=row_count), None
    if scenario.design == "clusters":
        clusters = np.arange(row_count) // 5
        signals, noise = 0.9 * signals[:, clusters] + 0.19**0.5 * signals, noise[clusters]
    shared_logits = MEAN_LOGITS[scenario.event_rate] + 1.2 * signals[0]
    model_logits = 0.55 * signals[1:]
    outcomes = (shared_logits + model_logits.sum(axis=0) + noise > 0).astype(np.int8)
    weights = rng.lognormal(0, 0.7, row_count) if scenario.design == "weights" else None
    probabilities = 1 / (1 + np.exp(-shared_logits - model_logits))
    return Predictions(
        classes=("no", "yes"),
        targets=Targets(outcomes, sampling_weights=weights, clusters=clusters),
        models=tuple(
            ModelOutput(name, "probability", scores, user_cutoff=scenario.event_rate)
            for name, scores in zip("ab", probabilities, strict=True)
        ),
        roles=np.zeros(row_count, np.int8),
        costs=Costs(1.0, 5.0),
        segments={"group": Categories(np.arange(row_count) // 5 % 2, ("reference", "other"))},
    )


def _draw_multiclass_predictions(row_count: int, rng: np.random.Generator) -> Predictions:
    outcomes = rng.choice(4, row_count, p=[0.4, 0.3, 0.2, 0.1]).astype(np.int8)
    shared_logits = 1.5 * np.eye(4)[outcomes] + rng.normal(size=(row_count, 4))
    odds = np.exp(shared_logits + 0.6 * rng.normal(size=(2, row_count, 4)))
    probabilities = odds / odds.sum(axis=2, keepdims=True)
    models = tuple(
        ModelOutput(name, "probability", scores)
        for name, scores in zip("ab", probabilities, strict=True)
    )
    return Predictions(tuple("wxyz"), Targets(outcomes), models, np.zeros(row_count, np.int8))


def compute_estimates(
    predictions: Predictions, rule: str, seed: int
) -> tuple[dict[str, Estimate], Evaluation]:
    """Evaluate `predictions`; return the first model's estimates by label, and the evaluation."""
    evaluation = evaluate_predictions(predictions, EvaluationOptions(Rule.from_string(rule), seed))
    model, (pair,) = evaluation.models[0], evaluation.comparisons
    estimates = {metric.label: model.get_metric(metric.key) for metric in SCORE_METRICS}
    for metric in DECISION_METRICS:
        estimates[metric.label] = model.at_cutoff.get_metric(metric.key)
    estimates["AUC difference"] = pair.auc_difference
    estimates["Accuracy difference"] = pair.at_cutoff.accuracy_difference
    if model.one_vs_rest:
        estimates["Weighted AUC"] = model.one_vs_rest.weighted_auc
        return estimates, evaluation

    def divide_by_weight(total: Estimate) -> Estimate:
        return transform_estimate(total, lambda value: value / predictions.targets.total_weight)

    estimates["Cost"] = divide_by_weight(model.at_cutoff.cost)
    estimates["Observed over expected"] = model.calibration.observed_over_expected
    estimates["Calibration intercept"] = model.calibration.intercept
    estimates["Calibration slope"] = model.calibration.slope
    estimates["Event rate, top decile"] = model.bands[0].event_rate
    estimates |= _compute_fairness_estimates(predictions)
    if rule == "cost":
        cost_difference = pair.criterion_tests[0].difference
        estimates["Cost difference, cost rule"] = divide_by_weight(cost_difference)
    if model.recommended:
        estimates[f"Threshold, {rule}"] = model.recommended.threshold_interval
    return estimates, evaluation


def _compute_fairness_estimates(predictions: Predictions) -> dict[str, Estimate]:
    model, options = predictions.models[0], FairnessOptions(0, {"group": "reference"})
    segments = evaluate_segments(predictions, [model.cutoff for model in predictions.models])[0][0]
    segments = add_fairness(segments, predictions, model, model.cutoff, options)
    segment = next(segment for segment in segments if segment.ratios)
    return {
        "Flag rate ratio": segment.ratios.flag_rate,
        "Adverse impact ratio": segment.adverse_impact_ratio,
    }


def run_trials(scenario: Scenario, repeat_count: int) -> Iterator[tuple[str, bool]]:
    """Yield each interval's label, and whether it covers the true value, for every sample.

    For `TYPE_I_ERROR_LABEL`, the flag is whether the test rejects.
    """
    rng = np.random.default_rng(2027)
    population = draw_predictions(replace(scenario, row_count=POPULATION_SIZE), rng)
    population = replace(population, targets=Targets(population.targets.outcomes))
    is_binary = len(population.classes) == 2
    rules = RULES if is_binary else RULES[:1]
    true_values = {
        label: estimate.value
        for rule in rules
        for label, estimate in compute_estimates(population, rule, seed=0)[0].items()
    }
    if is_binary:
        counts = ScoreCounts.from_targets(population.models[0].scores, population.targets)
    for repeat in range(repeat_count):
        predictions = draw_predictions(scenario, rng)
        if len(np.unique(predictions.targets.outcomes)) < len(predictions.classes):
            continue
        estimates, evaluation = compute_estimates(predictions, rules[repeat % len(rules)], repeat)
        for label, estimate in estimates.items():
            if estimate.low is not None:
                yield label, not estimate.is_significantly_different(true_values[label])
        yield TYPE_I_ERROR_LABEL, (evaluation.comparisons[0].p_holm or 1) < SIGNIFICANCE_LEVEL
        point = evaluation.models[0].recommended
        if point and point.cross_fitted:
            # The estimand is the population rate at the threshold that this sample selected.
            true_counts = counts.count_at_or_above([point.threshold])
            for key, estimate, (true_rate,) in (
                ("recall", point.cross_fitted.recall, true_counts.recall),
                ("fpr", point.cross_fitted.fpr, true_counts.false_positive_rate),
                ("precision", point.cross_fitted.precision, true_counts.precision),
            ):
                yield f"Cross-fitted {key}", not estimate.is_significantly_different(true_rate)


def simulate_scenario(scenario: Scenario, repeat_count: int) -> dict[str, list[bool]]:
    """Return the outcomes of `run_trials`, grouped by label."""
    outcomes = defaultdict(list)
    for label, outcome in run_trials(scenario, repeat_count):
        outcomes[label].append(outcome)
    return outcomes


def is_off_target(label: str, outcomes: list[bool]) -> bool:
    """Return whether the rate misses its target by more than two Monte Carlo standard errors."""
    rate = sum(outcomes) / len(outcomes)
    tolerance = 2 * math.sqrt(MIN_COVERAGE * (1 - MIN_COVERAGE) / len(outcomes))
    if label == TYPE_I_ERROR_LABEL:
        return rate > MAX_TYPE_I_ERROR_RATE + tolerance
    return rate < MIN_COVERAGE - tolerance


def _format_cell(label: str, outcomes: list[bool] | None) -> str:
    if outcomes is None:
        return "–"
    suffix = " (short)" if is_off_target(label, outcomes) else ""
    return f"{100 * np.mean(outcomes):.1f}{suffix}"


def _get_sort_key(label: str) -> tuple[bool, ...]:
    return label == TYPE_I_ERROR_LABEL, label.startswith("Threshold"), label.startswith("Cross")


def main(repeat_count: int) -> int:
    """Print the rates of every scenario, and return the exit status."""
    with ProcessPoolExecutor() as pool:
        columns = list(pool.map(simulate_scenario, SCENARIOS, [repeat_count] * len(SCENARIOS)))
    labels = dict.fromkeys(label for column in columns for label in column)
    rows = [
        [label, *(_format_cell(label, column.get(label)) for column in columns)]
        for label in sorted(labels, key=_get_sort_key)
    ]
    print_table(["Per cent", *map(str, SCENARIOS)], rows)
    return int(any(is_off_target(*item) for column in columns for item in column.items()))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 3600))
