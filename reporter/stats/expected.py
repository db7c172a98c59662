"""The metrics that event probabilities imply, and the variances of their observed values."""

import math
from dataclasses import dataclass

import numpy as np

from reporter.arrays import BoolArray, FloatArray
from reporter.predictions import Targets
from reporter.records import Estimate
from reporter.stats.intervals import clip_estimate
from reporter.stats.probability_map import split_variance
from reporter.stats.significance import Z_95
from reporter.stats.undefined import UndefinedMetricError

MIN_EXPECTED_CLASS_SIZE = 5
"""With fewer expected cases in a class, the normal approximation fails for AUC and recall."""


@dataclass(frozen=True, eq=False)
class PendingRows:
    """Rows without outcomes, each of which is an event with its entry of `probabilities`."""

    targets: Targets
    probabilities: FloatArray
    cluster_correlation: float = 0.0
    basis: FloatArray | None = None
    """If `probabilities` come from a logistic fit, its terms, in shape (terms, rows)."""
    covariance: FloatArray | None = None
    """The covariance of that fit's coefficients."""

    def compute_variance(self, gradient: FloatArray) -> float:
        """Return the variance of observed minus expected, by the delta method.

        `gradient` is the derivative of the metric in each row's outcome, per unit of weight.
        """
        variances = self.probabilities * (1 - self.probabilities)
        terms = (gradient * np.sqrt(variances))[np.newaxis]
        (squares,), (products,) = split_variance(self.targets, terms)
        variance = squares + self.cluster_correlation * products
        if self.basis is not None and self.covariance is not None:
            derivatives = np.einsum(
                "in,n->i", self.basis, self._apply_weights(gradient * variances)
            )
            variance += derivatives @ self.covariance @ derivatives
        return max(float(variance), 0.0)

    def compute_auc(self, scores: FloatArray) -> tuple[float, float]:
        """Return the expected AUC of `scores` and its variance. Each row also pairs with itself."""
        _, ranks = np.unique(scores, return_inverse=True)
        events = np.bincount(ranks, self._apply_weights(self.probabilities))
        non_events = np.bincount(ranks, self._apply_weights(1 - self.probabilities))
        event_total, non_event_total = events.sum(), non_events.sum()
        if not (pair_total := event_total * non_event_total) > 0:
            raise UndefinedMetricError("single_class")
        non_events_below = np.cumsum(non_events) - non_events / 2
        events_above = event_total - np.cumsum(events) + events / 2
        auc = float((events * non_events_below).sum() / pair_total)
        gradient = non_events_below - events_above - auc * (non_event_total - event_total)
        return auc, self.compute_variance(gradient[ranks] / pair_total)

    def estimate_auc(self, scores: FloatArray) -> Estimate:
        """Return the expected AUC of `scores` with its prediction interval."""
        return self._build_ratio_estimate(*self.compute_auc(scores))

    def estimate_recall(self, is_flagged: BoolArray) -> Estimate:
        """Return the expected recall with its prediction interval."""
        if not (events := self._sum_rows(self.probabilities)):
            raise UndefinedMetricError("no_expected_event")
        recall = self._sum_rows(self.probabilities * is_flagged) / events
        variance = self.compute_variance((is_flagged - recall) / events)
        return self._build_ratio_estimate(recall, variance, self._case_weight / events / 2)

    def estimate_counts(self, is_member: BoolArray) -> tuple[Estimate, Estimate]:
        """Return the expected weight of the events and of the non-events in `is_member`."""
        indicator = is_member.astype(np.float64)
        total, events = self._sum_rows(indicator), self._sum_rows(self.probabilities * indicator)
        # Half a case corrects for continuity, which matters when events are rare.
        margin = Z_95 * math.sqrt(self.compute_variance(indicator)) + self._case_weight / 2
        non_events = total - events
        return _build_estimate(events, margin, total), _build_estimate(non_events, margin, total)

    def _build_ratio_estimate(self, value: float, variance: float, padding: float = 0) -> Estimate:
        events = self._sum_rows(self.probabilities)
        class_size = min(events, self.targets.total_weight - events) / self._case_weight
        if class_size < MIN_EXPECTED_CLASS_SIZE:
            return Estimate(value=min(max(value, 0), 1), reason="few_expected_events")
        # The observed class size varies too, which raises the variance by its reciprocal.
        margin = Z_95 * math.sqrt(variance * (1 + 1 / class_size)) + padding
        return _build_estimate(value, margin, 1)

    @property
    def _case_weight(self) -> float:
        """The total weight divided by Kish's effective sample size."""
        weights = self.targets.sampling_weights
        return 1.0 if weights is None else self._sum_rows(weights) / self.targets.total_weight

    def _apply_weights(self, values: FloatArray) -> FloatArray:
        return values if self.targets.weights is None else values * self.targets.weights

    def _sum_rows(self, values: FloatArray) -> float:
        return float(self._apply_weights(values).sum())


def _build_estimate(value: float, margin: float, maximum: float) -> Estimate:
    estimate = Estimate(value=value, low=value - margin, high=value + margin)
    return clip_estimate(estimate, (0, maximum))
