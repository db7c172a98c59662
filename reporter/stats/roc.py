"""An ROC curve, reduced to its summary metrics and the placement values of DeLong's method."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from reporter.arrays import BoolArray, FloatArray, IntArray, RowIndexer
from reporter.stats.counts import ScoreCounts, ThresholdCounts
from reporter.stats.variance import map_chunks

THINNED_VERTEX_COUNT = 60


class KsPoint(NamedTuple):
    """The threshold at which |TPR - FPR| is largest, and the sign of that difference."""

    sign: int
    threshold: float


@dataclass(frozen=True, eq=False)
class RocCounts:
    """The ROC curve of `positive_class` against the rest. It outlives the sorted scores.

    `scores` has shape (rows,) and is in row order. The other arrays are by vertex, in ascending
    order of `thresholds`. Without weights the counts are integers, which take half the memory.
    """

    scores: FloatArray
    positive_class: int
    positive_weight: float
    negative_weight: float
    thresholds: FloatArray
    true_positives: FloatArray | IntArray
    """The positive weight at or above each vertex, and then 0."""
    false_positive_sums: FloatArray | IntArray
    """The negative weight at or above each vertex, plus that above it."""
    thinned_counts: ThresholdCounts
    """The counts at up to `THINNED_VERTEX_COUNT` vertices, for plotting."""
    auc: float
    """The Mann-Whitney estimate: the mean placement value of the positives."""
    average_precision: float
    """The mean precision at the vertices, weighted by the increase in recall."""
    ks_point: KsPoint

    @classmethod
    def from_counts(cls, scores: FloatArray, counts: ScoreCounts, positive_class: int = 1) -> Self:
        """Build the curve from `counts`, which must hold the same `scores` in sorted order."""
        vertex_count = len(counts.vertex_thresholds)
        is_weighted = counts.all_scores.weights is not None
        dtype = np.dtype(np.float64) if is_weighted else np.min_scalar_type(2 * len(scores))
        true_positives = np.zeros(vertex_count + 1, dtype)
        false_positive_sums = np.empty(vertex_count, dtype)

        def summarize_chunk(vertices: slice) -> tuple[list[float], list[tuple[float, KsPoint]]]:
            at_or_above = counts.count_at_vertices(vertices)
            above = counts.count_above_vertices(vertices)
            true_positives[-2::-1][vertices] = at_or_above.true_positives
            false_positive_sums[::-1][vertices] = (
                at_or_above.false_positives + above.false_positives
            )
            return _summarize_vertices(at_or_above, above)

        sums, gaps = zip(*map_chunks(summarize_chunk, vertex_count), strict=True)
        recall, placement_sum, precision_sum = np.sum(sums, axis=0).tolist()
        # `max` returns the first of equal gaps: a positive sign, then the highest threshold.
        _, ks_point = max(
            (gap for chunk_gaps in gaps for gap in chunk_gaps),
            key=lambda gap: (gap[0], gap[1].sign),
        )
        thinned = np.linspace(0, vertex_count - 1, min(vertex_count, THINNED_VERTEX_COUNT))
        return cls(
            scores=scores,
            positive_class=positive_class,
            positive_weight=counts.positive_scores.total_weight,
            negative_weight=counts.negative_weight,
            thresholds=counts.vertex_thresholds[::-1],
            true_positives=true_positives,
            false_positive_sums=false_positive_sums,
            thinned_counts=counts.count_at_vertices(thinned.astype(np.intp)),
            auc=placement_sum / recall,
            average_precision=precision_sum / recall,
            ks_point=ks_point,
        )

    def compute_positive_placements(self, vertices: RowIndexer) -> FloatArray:
        """Return the proportion of the negative weight below `vertices`, with ties halved."""
        negative_weight = max(self.negative_weight, np.finfo(np.float64).tiny)
        return np.asarray(1 - self.false_positive_sums[vertices] / (2 * negative_weight))

    def compute_negative_placements(self, indices: IntArray, is_tied: BoolArray) -> FloatArray:
        """Return the proportion of the positive weight above some scores, with ties halved.

        `indices` and `is_tied` locate the scores in `thresholds`, as `GuideTable.search_keys` does.
        """
        sums = self.true_positives.take(indices, mode="clip")
        sums += self.true_positives.take(indices + is_tied, mode="clip")
        return np.asarray(sums / (2 * self.positive_weight))


def _summarize_vertices(
    at_or_above: ThresholdCounts, above: ThresholdCounts
) -> tuple[list[float], list[tuple[float, KsPoint]]]:
    """Return the sums for the AUC and the average precision, and the largest gap of each sign."""
    recall, fpr = at_or_above.recall, at_or_above.false_positive_rate
    recall_above, fpr_above = above.recall, above.false_positive_rate
    increments, placements = recall - recall_above, 1 - (fpr + fpr_above) / 2
    terms = increments, increments * placements, increments * at_or_above.precision
    gaps, reverse_gaps, thresholds = recall - fpr, fpr_above - recall_above, above.thresholds
    index, reverse_index = gaps.argmax(), reverse_gaps.argmax()
    return [term.sum() for term in terms], [
        (gaps[index], KsPoint(1, thresholds[index])),
        (reverse_gaps[reverse_index], KsPoint(-1, np.nextafter(thresholds[reverse_index], np.inf))),
    ]
