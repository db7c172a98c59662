"""Sorted scores, from which the confusion counts at any threshold follow by binary search."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from reporter.arrays import BoolArray, FloatArray, IntArray, RowIndexer, choose_index_dtype
from reporter.caching import locked_cached_property
from reporter.predictions import Costs, Targets
from reporter.stats.search import SearchSide, search_descending_keys, sort_with_indices
from reporter.stats.variance import CHUNK_SIZE, map_chunks


@dataclass(frozen=True, eq=False)
class SortedScores:
    """Scores in ascending order, of shape (rows,), and their weights."""

    values: FloatArray
    weights: FloatArray | None
    """None if all weights are 1, or if only `weight_sums` are kept."""
    weight_sums: FloatArray | None = None
    """0 and then the cumulative weights, if those are kept instead of `weights`."""

    @classmethod
    def from_scores(cls, scores: FloatArray, weights: FloatArray | None) -> Self:
        """Sort `scores` and `weights`, both of shape (rows,), by score."""
        if weights is None:
            return cls(np.sort(scores), None)
        values, order = sort_with_indices(scores)
        # The weights overwrite their indices, which saves an array of full length.
        sorted_weights = order.view(np.float64)
        map_chunks(lambda rows: np.copyto(sorted_weights[rows], weights[order[rows]]), len(order))
        return cls(values, sorted_weights)

    @classmethod
    def from_costs(
        cls, scores: FloatArray, compute_costs: Callable[[IntArray], FloatArray]
    ) -> Self:
        """Sort `scores` and keep only the cumulative costs, which saves an array of full length."""
        values, order = sort_with_indices(scores)
        order = order.astype(choose_index_dtype(len(order)))
        sums = np.zeros(len(order) + 1)
        map_chunks(lambda rows: np.copyto(sums[1:][rows], compute_costs(order[rows])), len(order))
        # `np.cumsum` copies an input that overlaps its output, so it gets one chunk at a time.
        for start in range(0, len(order), CHUNK_SIZE):
            chunk = sums[start : start + CHUNK_SIZE + 1]
            np.cumsum(chunk, out=chunk)
        return cls(values, None, sums)

    @locked_cached_property
    def _cumulative_weights(self) -> FloatArray | None:
        if self.weights is None:
            return self.weight_sums
        cumulative = np.zeros(len(self.weights) + 1)
        np.cumsum(self.weights, out=cumulative[1:])
        return cumulative

    @property
    def total_weight(self) -> float:
        """The weight of all rows."""
        cumulative = self._cumulative_weights
        return float(len(self.values) if cumulative is None else cumulative[-1])

    def sum_weight_at_or_above(self, thresholds: ArrayLike) -> FloatArray:
        """Return the weight that each of `thresholds` flags."""
        return self.sum_tail_weight(thresholds, "left")

    def sum_tail_weight(self, thresholds: ArrayLike, side: SearchSide) -> FloatArray:
        """Return the weight above each of `thresholds`, including ties if `side` is "left"."""
        return self.sum_weight_from(np.searchsorted(self.values, np.asarray(thresholds), side))

    def sum_weight_from(self, indices: ArrayLike) -> FloatArray:
        """Return the weight of the rows from each of `indices` to the end."""
        cumulative = self._cumulative_weights
        below = indices if cumulative is None else cumulative[np.asarray(indices)]
        return np.asarray(np.subtract(self.total_weight, below, dtype=np.float64))

    def find_unique_scores(self) -> FloatArray:
        """Return the distinct scores in ascending order, without sorting again."""
        return self.values[self.find_run_starts()]

    def find_run_starts(self) -> BoolArray:
        """Return the mask of the first row of each distinct score."""
        is_first = np.ones(len(self.values), dtype=bool)
        np.not_equal(self.values[1:], self.values[:-1], out=is_first[1:])
        return is_first

    def negate_scores(self) -> "SortedScores":
        """Return the negated scores, in ascending order."""
        assert self.weight_sums is None
        return SortedScores(
            -self.values[::-1], None if self.weights is None else self.weights[::-1]
        )

    def find_threshold(self, flagged_weight: float) -> float:
        """Return the highest score that, as a threshold, flags at least `flagged_weight`."""
        weight_below = self.total_weight - flagged_weight
        if self._cumulative_weights is None:
            index = int(weight_below)
        else:
            index = int(np.searchsorted(self._cumulative_weights, weight_below, "right")) - 1
        return float(self.values.take(index, mode="clip"))

    def find_next_below(self, thresholds: ArrayLike) -> FloatArray:
        """Return the highest score below each of `thresholds`, or -inf if there is none."""
        indices = np.searchsorted(self.values, np.asarray(thresholds)) - 1
        return np.where(indices >= 0, self.values[indices], -np.inf)

    def compute_quantiles(self, bin_count: int, case_count: int) -> FloatArray:
        """Return the `bin_count + 1` equally spaced quantiles, from the minimum to the maximum.

        They equal NumPy's linear quantiles of the `case_count` cases, with each row repeated by its
        frequency weight.
        """
        ranks, remainders = np.divmod(np.arange(bin_count + 1) * (case_count - 1), bin_count)
        lower = self._get_scores_at_ranks(ranks, case_count)
        upper = self._get_scores_at_ranks(ranks + 1, case_count)
        return lower + (upper - lower) * (remainders / bin_count)

    def find_quantiles(self, bin_count: int, case_count: int) -> FloatArray:
        """Return the quantiles of `compute_quantiles` by NumPy's method "inverted_cdf"."""
        ranks = (np.arange(bin_count + 1) * case_count - 1) // bin_count
        return self._get_scores_at_ranks(np.maximum(ranks, 0), case_count)

    def _get_scores_at_ranks(self, ranks: IntArray, case_count: int) -> FloatArray:
        if self._cumulative_weights is not None:
            rank_weights = (ranks + 0.5) * (self.total_weight / case_count)
            ranks = np.searchsorted(self._cumulative_weights, rank_weights) - 1
        return self.values[np.minimum(ranks, len(self.values) - 1)]


@dataclass(frozen=True, eq=False)
class ThresholdCounts:
    """Weighted confusion counts at `thresholds`, which are in descending order.

    `true_positives`, `false_positives` and the derived rates have shape (thresholds,), and the
    class totals are scalars. For resamples, the shapes are (resamples, thresholds) and
    (resamples, 1). A rate whose denominator is 0 is 0.
    """

    thresholds: FloatArray
    true_positives: FloatArray
    false_positives: FloatArray
    positives: FloatArray | float
    negatives: FloatArray | float

    @locked_cached_property
    def recall(self) -> FloatArray:
        """TP / (TP + FN)."""
        return _safe_divide(self.true_positives, self.positives)

    @locked_cached_property
    def false_positive_rate(self) -> FloatArray:
        """FP / (FP + TN)."""
        return _safe_divide(self.false_positives, self.negatives)

    @property
    def predicted_positives(self) -> FloatArray:
        """TP + FP."""
        return self.true_positives + self.false_positives

    @property
    def precision(self) -> FloatArray:
        """TP / (TP + FP)."""
        return _safe_divide(self.true_positives, self.predicted_positives)

    @property
    def f1(self) -> FloatArray:
        """2 TP / (2 TP + FP + FN)."""
        return _safe_divide(2 * self.true_positives, self.predicted_positives + self.positives)

    @property
    def errors(self) -> FloatArray:
        """FP + FN."""
        return self.false_positives + (self.positives - self.true_positives)

    def scale_by_class(self, negative_factor: float, positive_factor: float) -> "ThresholdCounts":
        """Return a copy with the weight of each class multiplied by its factor."""
        return ThresholdCounts(
            self.thresholds,
            self.true_positives * positive_factor,
            self.false_positives * negative_factor,
            self.positives * positive_factor,
            self.negatives * negative_factor,
        )

    def compute_bin_weights(self) -> FloatArray:
        """Return the negative and positive weight between `thresholds`, in shape (2, bins)."""
        negatives = np.diff(self.false_positives, prepend=0, append=self.negatives)
        positives = np.diff(self.true_positives, prepend=0, append=self.positives)
        return np.maximum([negatives, positives], 0)

    def get_confusion_matrix(self, index: int) -> list[list[float]]:
        """Return [[TN, FP], [FN, TP]] at `thresholds[index]`."""
        true_positives = float(self.true_positives[index])
        false_positives = float(self.false_positives[index])
        return [
            [float(self.negatives) - false_positives, false_positives],
            [float(self.positives) - true_positives, true_positives],
        ]


def _safe_divide(numerator: FloatArray, denominator: FloatArray | float) -> FloatArray:
    # In a resample, a class or the flagged set can be empty.
    return numerator / np.maximum(denominator, np.finfo(np.float64).tiny)


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """The sorted scores of all rows and of the positive rows; the negatives are the difference."""

    all_scores: SortedScores
    positive_scores: SortedScores

    @classmethod
    def from_scores(
        cls, scores: FloatArray, is_positive: BoolArray, weights: FloatArray | None
    ) -> Self:
        """Sort `scores`. All three arguments have shape (rows,)."""

        def sort_rows(rows: RowIndexer) -> SortedScores:
            return SortedScores.from_scores(
                scores[rows], None if weights is None else weights[rows]
            )

        # The positives come first, so that their temporary arrays do not add to all sorted scores.
        positive_scores = sort_rows(np.flatnonzero(is_positive))
        return cls(sort_rows(slice(None)), positive_scores)

    @classmethod
    def from_targets(cls, scores: FloatArray, targets: Targets, positive_class: int = 1) -> Self:
        """Sort `scores`, of shape (rows,), for `positive_class` against the rest."""
        return cls.from_scores(scores, targets.outcomes == positive_class, targets.weights)

    @classmethod
    def from_costs(cls, scores: FloatArray, targets: Targets, costs: Costs) -> Self:
        """Sort `scores`, with each row weighted by its weight times its misclassification cost."""

        def compute_costs(rows: IntArray) -> FloatArray:
            error_costs = costs[rows].get_error_costs(targets.outcomes[rows])
            return error_costs if targets.weights is None else error_costs * targets.weights[rows]

        all_scores = SortedScores.from_costs(scores, compute_costs)
        positives = np.flatnonzero(targets.outcomes == 1)
        return cls(
            all_scores,
            SortedScores.from_costs(scores[positives], lambda rows: compute_costs(positives[rows])),
        )

    @property
    def negative_weight(self) -> float:
        """The weight of the negative rows."""
        return self.all_scores.total_weight - self.positive_scores.total_weight

    @property
    def is_constant(self) -> bool:
        """Whether all scores are equal."""
        return bool(self.all_scores.values[0] == self.all_scores.values[-1])

    def drop_weights(self) -> "ScoreCounts":
        """Return the same sorted scores, with a weight of 1 for each row."""
        return ScoreCounts(
            SortedScores(self.all_scores.values, None),
            SortedScores(self.positive_scores.values, None),
        )

    @locked_cached_property
    def vertex_thresholds(self) -> FloatArray:
        """The vertices of the ROC curve: the distinct scores of the positive rows, descending.

        Any other threshold flags more negatives than one of these and no more positives, so these
        determine every ranking metric and include every non-dominated threshold.
        """
        return self.positive_scores.values.take(self._positive_bounds[:0:-1])[::-1]

    def count_at_vertices(
        self, vertices: RowIndexer = slice(None), weighted_by: Self | None = None
    ) -> ThresholdCounts:
        """Count the rows with `score >= threshold`, for `vertex_thresholds[vertices]`.

        There can be nearly as many vertices as rows, so the counts are not stored.
        `weighted_by` holds the same scores with other weights, and then needs no vertex index.
        """
        return (weighted_by or self)._build_counts(
            self.vertex_thresholds[vertices],
            self._positive_bounds[1:][vertices],
            self._vertex_starts[vertices],
        )

    def count_above_vertices(self, vertices: slice) -> ThresholdCounts:
        """Count the rows with `score > threshold`, for `vertex_thresholds[vertices]`."""
        values, thresholds = self.all_scores.values, self.vertex_thresholds[vertices]
        positive_stops = self._positive_bounds[:-1][vertices]
        stops = self._vertex_starts[vertices] + (
            positive_stops - self._positive_bounds[1:][vertices]
        )
        # Only a threshold that is tied with a negative needs a second search.
        tied = np.flatnonzero(values.take(stops, mode="clip") == thresholds)
        stops[tied] = search_descending_keys(values, thresholds[tied], "right")
        return self._build_counts(thresholds, positive_stops, stops)

    @locked_cached_property
    def _positive_bounds(self) -> IntArray:
        """The length of `positive_scores`, then the index in it of the first row of each vertex."""
        bounds = np.flatnonzero(np.append(self.positive_scores.find_run_starts(), True))
        return bounds[::-1].astype(choose_index_dtype(len(self.all_scores.values)))

    @locked_cached_property
    def _vertex_starts(self) -> IntArray:
        """The index in `all_scores` of the first row of each vertex."""
        values, thresholds = self.all_scores.values, self.vertex_thresholds
        starts = np.empty(len(thresholds), choose_index_dtype(len(values)))

        def search_chunk(vertices: slice) -> None:
            starts[vertices] = search_descending_keys(values, thresholds[vertices], "left")

        map_chunks(search_chunk, len(starts))
        return starts

    def count_at_or_above(self, thresholds: ArrayLike) -> ThresholdCounts:
        """Count the rows with `score >= threshold`, for descending `thresholds`."""
        return self._compute_threshold_counts(thresholds, "left")

    def count_above(self, thresholds: ArrayLike) -> ThresholdCounts:
        """Count the rows with `score > threshold`, for descending `thresholds`."""
        return self._compute_threshold_counts(thresholds, "right")

    def _compute_threshold_counts(self, thresholds: ArrayLike, side: SearchSide) -> ThresholdCounts:
        keys = np.asarray(thresholds, dtype=np.float64)
        return self._build_counts(
            keys,
            search_descending_keys(self.positive_scores.values, keys, side),
            search_descending_keys(self.all_scores.values, keys, side),
        )

    def _build_counts(
        self,
        thresholds: FloatArray,
        first_flagged_positives: IntArray,
        first_flagged_rows: IntArray,
    ) -> ThresholdCounts:
        true_positives = self.positive_scores.sum_weight_from(first_flagged_positives)
        false_positives = self.all_scores.sum_weight_from(first_flagged_rows)
        false_positives -= true_positives
        false_positives.clip(0, self.negative_weight, out=false_positives)
        return ThresholdCounts(
            thresholds=thresholds,
            true_positives=true_positives,
            false_positives=false_positives,
            positives=self.positive_scores.total_weight,
            negatives=self.negative_weight,
        )
