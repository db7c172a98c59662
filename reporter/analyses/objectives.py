"""The models' decision policies, and their performance on the user's objective."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from reporter.arrays import FloatArray, IntArray
from reporter.predictions import ModelOutput, Predictions, Targets
from reporter.results.comparisons import Criterion, Measure
from reporter.rules import Rule
from reporter.stats.counts import ScoreCounts
from reporter.stats.search import count_lower_edges
from reporter.stats.selection_variance import estimate_selection_variances
from reporter.stats.thresholds import BinnedCounts, SortedModel, count_cross_fitted_flags
from reporter.stats.undefined import UndefinedMetricError
from reporter.stats.variance import (
    compute_covariance,
    compute_effective_class_sizes,
    sum_rows,
    tabulate_classes,
)

MARGINAL_WINDOW_FRACTION = 0.25
"""Half the window for `marginal_event_rate`, over the smaller side of the threshold."""
MAX_PRECISION_MULTIPLIER = 20
"""Bounds the Lagrange multiplier where the marginal event rate reaches the precision cap."""
CROSS_FIT_VARIANCE_FACTOR = 1.4
"""Folds share the rows that choose their thresholds, which a row-wise variance misses. In
simulation the true variance is up to a quarter larger."""


@dataclass(frozen=True, eq=False)
class DecisionPolicy:
    """A step function from the score to the probability of a flag.

    The probability is fractional where tied scores are split at random, or where the folds of a
    cross-fit choose different thresholds. Neither depends on the order of the rows.
    """

    thresholds: FloatArray
    """In descending order. Bin i holds the scores that are below exactly i thresholds."""
    flag_rates: FloatArray
    """The probability of a flag, by actual class and bin."""
    marginal_event_rate: float = 0.0
    """The event rate near the threshold: the expected true positives from one more flag."""
    is_cross_fitted: bool = False
    threshold_cost_variance: float = 0.0
    """The variance of the total cost due to a threshold selected by a rule other than cost."""
    threshold_rate_variance: float = 0.0
    """The variance of the rate that a capped rule optimizes, due to tied scores at the cap."""

    @classmethod
    def from_threshold(cls, threshold: float) -> Self:
        """Flag the scores at or above `threshold`."""
        return cls(np.array([threshold]), np.array([[1.0, 0.0]] * 2))

    @classmethod
    def from_volume(cls, counts: ScoreCounts, flagged_weight: float) -> Self:
        """Flag the highest scores, up to exactly `flagged_weight`."""
        threshold, tie_rate, _ = _split_at_volume(counts, flagged_weight)
        return cls(
            np.array([np.nextafter(threshold, np.inf), threshold]),
            np.array([[1.0, tie_rate, 0.0]] * 2),
            _estimate_marginal_event_rate(counts, flagged_weight),
        )

    @classmethod
    def from_cross_fit(cls, sorted_model: SortedModel, rule: Rule, seed: int) -> Self:
        """Flag each fold at the threshold that `rule` chooses on the other folds."""
        try:
            threshold = sorted_model.select_threshold(rule)
        except UndefinedMetricError:
            threshold = _choose_trivial_threshold(sorted_model, rule)
            policy = cls.from_threshold(threshold)
            if rule.cap is None or not BinnedCounts.can_resample(sorted_model.targets):
                return policy
            # The cap can be feasible in another sample.
            bins = BinnedCounts.from_threshold(threshold, sorted_model)
            return policy._add_selection_variances(bins, rule, sorted_model.targets, seed)
        policy = cls.from_threshold(threshold)
        if BinnedCounts.can_resample(sorted_model.targets):
            bins = BinnedCounts.from_threshold(threshold, sorted_model)
            rates = count_cross_fitted_flags(bins, rule, seed) / np.maximum(bins.case_counts, 1)
            # An empty cell takes the rate of the bin above, so that equal neighbors merge.
            last_filled = np.maximum.accumulate(
                (bins.case_counts > 0) * np.arange(rates.shape[1]), axis=1
            )
            rates = np.take_along_axis(rates, last_filled, axis=1)
            is_step = np.diff(rates).any(axis=0)
            policy = cls(bins.thresholds[is_step], rates[:, np.append(True, is_step)])
            policy = policy._add_selection_variances(bins, rule, sorted_model.targets, seed)
        flagged_weight = float(sorted_model.counts.all_scores.sum_weight_at_or_above(threshold))
        marginal_rate = _estimate_marginal_event_rate(sorted_model.counts, flagged_weight)
        return replace(policy, marginal_event_rate=marginal_rate, is_cross_fitted=True)

    def _add_selection_variances(
        self, bins: BinnedCounts, rule: Rule, targets: Targets, seed: int
    ) -> Self:
        cost, rate = estimate_selection_variances(bins, rule, targets, seed)
        return replace(self, threshold_cost_variance=cost, threshold_rate_variance=rate)

    def compute_flags(self, scores: FloatArray, outcomes: IntArray) -> FloatArray:
        """Return each row's probability of being flagged."""
        cells = outcomes * np.intp(self.flag_rates.shape[1]) + self.assign_bins(scores)
        return np.asarray(self.flag_rates.take(cells))

    def assign_bins(self, scores: FloatArray) -> IntArray:
        """Return each score's column index in `flag_rates`."""
        lower_counts = count_lower_edges(self.thresholds[::-1], scores, "right")
        return len(self.thresholds) - lower_counts.astype(np.int16)


def _choose_trivial_threshold(sorted_model: SortedModel, rule: Rule) -> float:
    """Return the threshold that flags every row or none, whichever `rule` prefers."""
    costs = sorted_model.evaluate_thresholds([-np.inf]).costs
    is_cheaper = rule.name == "cost" and costs is not None and costs.negatives < costs.positives
    return -np.inf if rule.name == "min-recall" or is_cheaper else np.inf


def _split_at_volume(counts: ScoreCounts, flagged_weight: float) -> tuple[float, float, float]:
    """Return the threshold, the flagged proportion of its ties, and the true positives."""
    threshold = counts.all_scores.find_threshold(flagged_weight)
    above, at_or_above = counts.count_above([threshold]), counts.count_at_or_above([threshold])
    tied_weight = at_or_above.predicted_positives - above.predicted_positives
    tied_positives = at_or_above.true_positives - above.true_positives
    tie_rate = float(np.clip((flagged_weight - above.predicted_positives) / tied_weight, 0, 1)[0])
    true_positives = above.true_positives + tie_rate * tied_positives
    return threshold, tie_rate, float(true_positives[0])


def _estimate_marginal_event_rate(counts: ScoreCounts, flagged_weight: float) -> float:
    total = counts.all_scores.total_weight
    half_width = MARGINAL_WINDOW_FRACTION * min(flagged_weight, total - flagged_weight)
    if half_width <= 0:
        return counts.positive_scores.total_weight / total
    _, _, min_true_positives = _split_at_volume(counts, flagged_weight - half_width)
    _, _, max_true_positives = _split_at_volume(counts, flagged_weight + half_width)
    event_rate = (max_true_positives - min_true_positives) / (2 * half_width)
    # The bounds keep the odds finite where the window holds one class.
    return float(np.clip(event_rate, 0.01 * counts.positive_scores.total_weight / total, 0.99))


@dataclass(frozen=True, eq=False)
class Moments:
    """Each model's value of one measure on the same rows, and their covariance."""

    values: FloatArray
    covariance: FloatArray
    case_step: float = 0.0
    """The change in a value from one case. It pads the variance when few decisions differ."""


def choose_criterion(
    predictions: Predictions, rule: Rule, is_rule_explicit: bool, champion: ModelOutput | None
) -> Criterion:
    """Return the criterion that the user's settings imply."""
    if len(predictions.classes) > 2:
        return "auc"
    if predictions.costs is not None:
        return "cost"
    if rule.cap is not None:
        return "rule"
    if not any(model.has_threshold for model in predictions.models):
        return "dominance"
    if champion and not is_rule_explicit and sum_flagged_weight(champion, predictions.targets):
        return "equal_volume"
    return "auc"


def sum_flagged_weight(model: ModelOutput, targets: Targets) -> float:
    """Return the weight that the labels or the user's cut-off flag; 0 without either."""
    if model.has_threshold and model.user_cutoff is None:
        return 0.0
    is_flagged = model.predict_classes(model.user_cutoff) == 1
    if targets.weights is None:
        return float(np.count_nonzero(is_flagged))
    return float(targets.weights[is_flagged].sum())


def sum_missed_cost(predictions: Predictions) -> float:
    """Return the total cost if no row is flagged."""
    targets, costs = predictions.targets, predictions.costs
    assert costs is not None

    def compute_costs(rows: slice) -> FloatArray:
        return np.asarray(
            costs[rows].get_error_costs(targets.outcomes[rows]) * targets.outcomes[rows]
        )

    return float(sum_rows(compute_costs, len(targets), targets.weights))


@dataclass(frozen=True, eq=False)
class Objective:
    """Measures the decisions of `policies`, one for each model of `predictions`.

    With more than two classes there are no policies, and each model's predicted class counts.
    """

    predictions: Predictions
    policies: Sequence[DecisionPolicy]

    def compute_cost(self) -> Moments:
        """Compute each policy's total cost of errors."""
        targets = self.predictions.targets
        mean_costs = _compute_mean(
            targets, lambda rows: -self._compute_utilities(self.predictions, rows)
        )
        return Moments(
            mean_costs.values * targets.total_weight,
            mean_costs.covariance * targets.total_weight**2 * self._variance_factor
            + np.diag([policy.threshold_cost_variance for policy in self.policies]),
            sum_missed_cost(self.predictions) / self._class_sizes[1],
        )

    def compute_true_positives(self, reference_index: int) -> Moments:
        """Compute the true positives of policies that flag as much as policy `reference_index`."""

        def compute_influences(rows: slice) -> FloatArray:
            flags, outcomes = self._compute_flags(self.predictions, rows), self._get_outcomes(rows)
            excess_flags = flags - flags[reference_index]
            return np.asarray(flags * outcomes - self._marginal_rates * excess_flags)

        targets = self.predictions.targets
        means, positive_weight = _compute_mean(targets, compute_influences), self._class_weights[1]
        return Moments(
            self.flag_rates[1] * positive_weight,
            means.covariance * targets.total_weight**2,
            positive_weight / self._class_sizes[1],
        )

    def compute_rate(self, measure: Measure, rule: Rule | None = None) -> Moments:
        """Return "recall" or "fpr". With `rule`, the variance allows for the threshold's noise.

        A capped rule moves the threshold until the cap holds, so the noise of the capped rate
        passes to the objective, times the constraint's Lagrange multiplier.
        """
        class_index = 1 if measure == "recall" else 0

        def compute_influences(rows: slice) -> FloatArray:
            flags, outcomes = self._compute_flags(self.predictions, rows), self._get_outcomes(rows)
            residuals = flags - self.flag_rates[outcomes].T
            influences, rates = residuals * (outcomes == class_index), self._marginal_rates
            if rule and rule.name == "min-precision":
                cap = rule.cap or 0.0
                multipliers = rates / np.maximum(
                    cap - rates, rates / MAX_PRECISION_MULTIPLIER + 1e-300
                )
                influences += multipliers * flags * (outcomes - cap)
            elif rule and rule.is_budget:
                flag_rates = self._class_weights @ self.flag_rates / self._class_weights.sum()
                influences -= rates * (flags - flag_rates[:, np.newaxis])
            elif rule:
                odds = rates / (1 - rates)
                multipliers = (
                    odds if class_index else np.divide(1, odds, np.zeros_like(odds), where=odds > 0)
                )
                influences -= multipliers * residuals * (outcomes != class_index)
            return np.asarray(influences / self._class_weights[class_index])

        covariance = compute_covariance(
            self.predictions.targets, compute_influences, len(self.policies)
        )
        covariance = covariance * self._variance_factor
        if rule:
            covariance += np.diag([policy.threshold_rate_variance for policy in self.policies])
        return Moments(self.flag_rates[class_index], covariance, 1 / self._class_sizes[class_index])

    def compute_balanced_accuracy(self) -> Moments:
        """Compute each model's mean recall over the classes that occur."""
        targets = self.predictions.targets
        class_indices = np.flatnonzero(self._class_weights).tolist()

        def sum_correct(class_index: int) -> FloatArray:
            return sum_rows(
                lambda rows: (
                    self._compute_correctness(self.predictions, rows)
                    * (targets.outcomes[rows] == class_index)
                ),
                len(targets),
                targets.weights,
            )

        recalls = np.zeros((len(self._class_weights), len(self.predictions.models)))
        for class_index in class_indices:
            recalls[class_index] = sum_correct(class_index) / self._class_weights[class_index]

        def compute_influences(rows: slice) -> FloatArray:
            outcomes = targets.outcomes[rows]
            residuals = self._compute_correctness(self.predictions, rows) - recalls[outcomes].T
            return np.asarray(residuals / (self._class_weights[outcomes] * len(class_indices)))

        return Moments(
            recalls[class_indices].mean(axis=0),
            compute_covariance(targets, compute_influences, len(self.predictions.models)),
            1 / (min(size for size in self._class_sizes if size) * len(class_indices)),
        )

    def compute_mean_utility(self, subset: Predictions) -> Moments:
        """Return the objective per case on `subset`, such as one period. Higher is better."""
        return _compute_mean(subset.targets, lambda rows: self._compute_utilities(subset, rows))

    def _compute_utilities(self, subset: Predictions, rows: slice) -> FloatArray:
        outcomes = subset.targets.outcomes[rows]
        if subset.costs is not None:
            is_wrong = np.abs(self._compute_flags(subset, rows) - outcomes)
            return np.asarray(-is_wrong * subset.costs[rows].get_error_costs(outcomes))
        if not self._marginal_rates.any():
            class_weights = np.maximum(self._class_weights, np.finfo(np.float64).tiny)
            return np.asarray(self._compute_correctness(subset, rows) / class_weights[outcomes])
        # Volumes differ within a subset, so each flag is charged the marginal event rate.
        break_even_rate = self._marginal_rates[self._marginal_rates > 0].mean()
        return np.asarray(self._compute_flags(subset, rows) * (outcomes - break_even_rate))

    def _compute_flags(self, subset: Predictions, rows: slice) -> FloatArray:
        outcomes = subset.targets.outcomes[rows]
        return np.array(
            [
                policy.compute_flags(model.scores[rows], outcomes)
                for policy, model in zip(self.policies, subset.models, strict=True)
            ]
        )

    @staticmethod
    def _compute_correctness(subset: Predictions, rows: slice) -> FloatArray:
        outcomes = subset.targets.outcomes[rows]
        return np.array(
            [model.predict_classes(None, rows) == outcomes for model in subset.models], np.float64
        )

    def _get_outcomes(self, rows: slice) -> IntArray:
        return self.predictions.targets.outcomes[rows]

    @property
    def _variance_factor(self) -> float:
        is_cross_fitted = any(policy.is_cross_fitted for policy in self.policies)
        return CROSS_FIT_VARIANCE_FACTOR if is_cross_fitted else 1.0

    @cached_property
    def _marginal_rates(self) -> FloatArray:
        return np.array([policy.marginal_event_rate for policy in self.policies])[:, np.newaxis]

    @cached_property
    def _class_weights(self) -> FloatArray:
        return tabulate_classes(self.predictions.targets, len(self.predictions.classes)).totals

    @cached_property
    def _class_sizes(self) -> list[float]:
        return compute_effective_class_sizes(
            self.predictions.targets, len(self.predictions.classes)
        )

    @cached_property
    def flag_rates(self) -> FloatArray:
        """By actual class and model: the false positive rates, then the recalls."""

        def split_by_class(rows: slice) -> FloatArray:
            flags, outcomes = self._compute_flags(self.predictions, rows), self._get_outcomes(rows)
            return np.array([flags * (outcomes == class_index) for class_index in (0, 1)])

        targets = self.predictions.targets
        flagged_weights = sum_rows(split_by_class, len(targets), targets.weights)
        return np.asarray(np.clip(flagged_weights / self._class_weights[:, np.newaxis], 0, 1))


def _compute_mean(targets: Targets, compute_terms: Callable[[slice], FloatArray]) -> Moments:
    means = sum_rows(compute_terms, len(targets), targets.weights) / targets.total_weight
    covariance = compute_covariance(
        targets, lambda rows: compute_terms(rows) - means[:, np.newaxis], len(means)
    )
    return Moments(means, covariance / targets.total_weight**2)
