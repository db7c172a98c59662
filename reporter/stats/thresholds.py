"""Threshold selection by a rule, and its sampling variability by cross-fitting and bootstrap."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from reporter.arrays import BoolArray, FloatArray, IntArray, RowIndexer
from reporter.caching import locked_cached_property
from reporter.predictions import Costs, ModelOutput, Targets
from reporter.rules import DEFAULT_RULE_CAPS, Rule
from reporter.stats.counts import ScoreCounts, ThresholdCounts
from reporter.stats.intervals import compute_wilson_bounds
from reporter.stats.search import count_lower_edges
from reporter.stats.undefined import UndefinedMetricError
from reporter.stats.variance import map_chunks, sum_chunks

NO_THRESHOLD_INDEX = -1
"""No threshold satisfies the rule. No row is flagged, as if by a threshold before index 0."""
RATE_TOLERANCE = 1e-13
"""Rates that differ by less than this are equal."""

FOLD_COUNT = 10
RESAMPLE_COUNT = 400
GRID_POINTS_PER_SIDE = 60
MIN_RESAMPLING_CLASS_SIZE = 5
MAX_RESAMPLING_CLASS_SIZE = 5e8
"""Half the population limit of NumPy's hypergeometric sampler. A larger class is scaled down."""

MIN_SORT_BUDGET_BYTES = 2**28
SORT_BUDGET_BYTES_PER_ROW = 28
"""The memory for all models that are sorted at the same time is the larger of the two."""

_NO_THRESHOLD_REASONS = {"youden": "no_better_than_chance", "cost": "no_flags_cheapest"}


@dataclass(frozen=True, eq=False)
class ThresholdCandidates:
    """The counts and costs at candidate thresholds, from which a rule selects one."""

    counts: ThresholdCounts
    costs: ThresholdCounts | None
    """Like `counts`, with each row weighted by its misclassification cost."""
    cases_per_weight: float | None = None
    """If set, a rule's cap applies to the Wilson bound of a rate instead of the rate itself."""

    def select_index(self, rule: Rule) -> IntArray:
        """Return the index of the optimal threshold under `rule`, or `NO_THRESHOLD_INDEX`.

        The result has shape (), or (resamples,) for resampled counts.
        """
        objective, is_feasible = self._compute_objective(rule)
        is_feasible &= self.counts.true_positives > 0
        # A budget counts true positives too, so a dominating threshold may be infeasible.
        if not rule.is_budget:
            is_feasible &= ~self._is_dominated
        objective = np.where(is_feasible, objective, -np.inf)
        maximum = objective.max(axis=-1, keepdims=True)
        # argmax returns the first of tied maxima, which is the highest threshold.
        index = np.argmax(objective >= maximum - RATE_TOLERANCE, axis=-1)
        return np.where(np.isfinite(maximum[..., 0]), index, NO_THRESHOLD_INDEX)

    def _compute_objective(self, rule: Rule) -> tuple[FloatArray, BoolArray]:
        """Return the quantity that `rule` maximizes, of order 1, and where `rule` is met."""
        counts = self.counts
        match rule.name:
            case "youden":
                objective = counts.recall - counts.false_positive_rate
                is_feasible = objective > RATE_TOLERANCE
            case "f1":
                objective = counts.f1
                is_feasible = objective > 0
            case _ if rule.cap is not None:
                is_fpr = rule.name == "min-recall"
                objective = -counts.false_positive_rate if is_fpr else counts.recall
                is_feasible = self.compute_slack(rule) >= -RATE_TOLERANCE
            case _:
                assert rule.name == "cost" and self.costs is not None
                savings = self.costs.true_positives - self.costs.false_positives
                objective = savings / (np.max(self.costs.positives) or 1.0)
                is_feasible = objective > RATE_TOLERANCE
        return objective, is_feasible

    def compute_slack(self, rule: Rule) -> FloatArray:
        """Return the distance from the capped rate to `rule.cap`; negative where it is violated."""
        counts, cap = self.counts, rule.cap or 0.0
        if rule.name == "max-fpr":
            return cap - self._compute_rate_bounds(counts.false_positive_rate, counts.negatives)[1]
        if rule.name == "min-recall":
            return self._compute_rate_bounds(counts.recall, counts.positives)[0] - cap
        if rule.name == "min-precision":
            return self._compute_rate_bounds(counts.precision, counts.predicted_positives)[0] - cap
        total_weight = np.maximum(counts.positives + counts.negatives, 1e-300)
        flag_rate = counts.predicted_positives / total_weight
        return rule.max_flag_rate - self._compute_rate_bounds(flag_rate, total_weight)[1]

    def _compute_rate_bounds(
        self, rate: FloatArray, denominator_weight: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        if self.cases_per_weight is None:
            return rate, rate
        case_count = np.maximum(denominator_weight * self.cases_per_weight, 1e-9)
        return compute_wilson_bounds(rate, case_count)

    @locked_cached_property
    def _is_dominated(self) -> BoolArray:
        """Whether the next lower threshold adds true positives but no false positives."""
        fpr_increments = np.diff(self.counts.false_positive_rate, append=np.inf)
        adds_true_positives = np.diff(self.counts.true_positives, append=0) > 0
        return np.asarray((fpr_increments <= RATE_TOLERANCE) & adds_true_positives)


@dataclass(frozen=True, eq=False)
class SortedModel:
    """A binary model's scores and targets, sorted once for all threshold queries."""

    model: ModelOutput
    targets: Targets
    counts: ScoreCounts
    costs: Costs | None
    cost_counts: ScoreCounts | None
    """Like `counts`, weighted by misclassification cost; None unless the costs vary by row."""
    cases_per_weight: float | None
    """See `ThresholdCandidates.cases_per_weight`."""
    _vertex_by_rule: dict[Rule, int] = field(default_factory=dict, init=False)

    @classmethod
    def from_output(
        cls,
        model: ModelOutput,
        targets: Targets,
        costs: Costs | None,
        cases_per_weight: float | None,
    ) -> Self:
        """Sort the scores of `model`, which have shape (rows,)."""
        cost_counts = None
        if costs is not None and costs.constants is None:
            cost_counts = ScoreCounts.from_costs(model.scores, targets, costs)
        if cost_counts is not None and targets.weights is None:
            counts = cost_counts.drop_weights()
        else:
            counts = ScoreCounts.from_targets(model.scores, targets)
        return cls(model, targets, counts, costs, cost_counts, cases_per_weight)

    def evaluate_thresholds(self, thresholds: ArrayLike) -> ThresholdCandidates:
        """Return the counts and costs at `thresholds`, which are in descending order."""
        return self._build_candidates(lambda counts: counts.count_at_or_above(thresholds))

    def list_rules(self, selected_rule: Rule) -> list[Rule]:
        """Return the standard rules, with `selected_rule` in place of the one of the same name."""
        rules = [Rule("youden"), Rule("f1")]
        rules += [Rule(name, cap) for name, cap in DEFAULT_RULE_CAPS.items()]
        if self.costs is not None:
            rules.append(Rule("cost"))
        return list({rule.name: rule for rule in (*rules, selected_rule)}.values())

    def select_threshold(self, rule: Rule) -> float:
        """Return the optimal threshold under `rule`, or raise `UndefinedMetricError`."""
        if self.counts.is_constant:
            raise UndefinedMetricError("constant_score")
        if rule not in self._vertex_by_rule:
            self._vertex_by_rule.update(self._select_vertices(self.list_rules(rule)))
        if (index := self._vertex_by_rule[rule]) == NO_THRESHOLD_INDEX:
            raise UndefinedMetricError(_NO_THRESHOLD_REASONS.get(rule.name, "rule_not_met"))
        return float(self.counts.vertex_thresholds[index])

    def _select_vertices(self, rules: list[Rule]) -> dict[Rule, int]:
        """Select each rule's optimal vertex in each chunk, and then the optimal one of those."""

        def evaluate_vertices(vertices: RowIndexer) -> ThresholdCandidates:
            return self._build_candidates(
                lambda counts: self.counts.count_at_vertices(vertices, counts)
            )

        def select_in_chunk(vertices: slice) -> IntArray:
            indices = np.array(list(map(evaluate_vertices(vertices).select_index, rules)))
            return np.where(indices == NO_THRESHOLD_INDEX, indices, indices + vertices.start)

        def select_across_chunks(rule: Rule, chunk_indices: IntArray) -> int:
            indices = chunk_indices[chunk_indices != NO_THRESHOLD_INDEX]
            if len(indices) > 1:
                return int(indices[evaluate_vertices(indices).select_index(rule)])
            return int(indices.max(initial=NO_THRESHOLD_INDEX))

        indices = np.transpose(map_chunks(select_in_chunk, len(self.counts.vertex_thresholds)))
        return dict(zip(rules, map(select_across_chunks, rules, indices), strict=True))

    def _build_candidates(
        self, compute_counts: Callable[[ScoreCounts], ThresholdCounts]
    ) -> ThresholdCandidates:
        counts, costs = compute_counts(self.counts), None
        if self.cost_counts is not None:
            costs = compute_counts(self.cost_counts)
        elif self.costs is not None and self.costs.constants is not None:
            costs = counts.scale_by_class(*self.costs.constants)
        return ThresholdCandidates(counts, costs, self.cases_per_weight)


def count_concurrent_sorts(targets: Targets, costs: Costs | None) -> int:
    """Return how many instances of `SortedModel` fit the memory budget; at least 1."""
    weight_count = (targets.weights is not None) + (costs is not None and costs.constants is None)
    # The scores, and each kind of weight with its cumulative sum; for positives, the vertices too.
    row_bytes = 8 + 16 * weight_count
    positive_count = int(np.count_nonzero(targets.outcomes == 1))
    model_bytes = row_bytes * (len(targets) + positive_count) + 24 * positive_count
    budget_bytes = max(SORT_BUDGET_BYTES_PER_ROW * len(targets), MIN_SORT_BUDGET_BYTES)
    return max(budget_bytes // model_bytes, 1)


def round_thresholds(thresholds: ArrayLike, *score_sets: ScoreCounts) -> FloatArray:
    """Round each threshold down to the shortest decimal that flags the same rows in every set."""
    exact = np.asarray(thresholds, dtype=np.float64)
    next_below = np.max([counts.all_scores.find_next_below(exact) for counts in score_sets], axis=0)
    rounded, is_pending = exact.copy(), np.ones(exact.shape, dtype=bool)
    for decimals in range(16):
        scale = 10.0**decimals
        nearest = np.round(exact * scale)
        candidate = (nearest - (nearest / scale > exact)) / scale
        # No score bounds the lowest threshold from below, so limit its change to 5%.
        is_close = np.isfinite(next_below) | (exact - candidate <= 0.05 * np.abs(exact))
        is_accepted = is_pending & (candidate > next_below) & (candidate <= exact) & is_close
        rounded[is_accepted] = candidate[is_accepted]
        is_pending &= ~is_accepted
        if not is_pending.any():
            break
    return rounded


@dataclass(frozen=True, eq=False)
class BinnedCounts:
    """Cases binned between descending `thresholds`, so that resampling need not visit the rows.

    The other arrays have shape (2, bins): negatives, then positives. There is one bin per
    threshold, and a last bin for the scores below all of them.
    """

    thresholds: FloatArray
    case_counts: IntArray
    weight_per_case: FloatArray
    cost_per_case: FloatArray | None
    cases_per_weight: float | None

    @staticmethod
    def can_resample(targets: Targets) -> bool:
        """Return whether both classes have at least `MIN_RESAMPLING_CLASS_SIZE` cases."""
        min_class_size = min(targets.count_class_cases(0), targets.count_class_cases(1))
        return min_class_size >= MIN_RESAMPLING_CLASS_SIZE

    @classmethod
    def from_threshold(cls, threshold: float, sorted_model: SortedModel) -> Self:
        """Bin the scores of `sorted_model` on a grid that is densest around `threshold`."""
        if not cls.can_resample(sorted_model.targets):
            raise UndefinedMetricError("too_few_to_resample")
        thresholds = _build_threshold_grid(sorted_model.counts.vertex_thresholds, threshold)
        candidates = sorted_model.evaluate_thresholds(thresholds)
        weights = candidates.counts.compute_bin_weights()
        sizes = _compute_effective_bin_sizes(sorted_model, thresholds, weights)
        scale = np.minimum(1, MAX_RESAMPLING_CLASS_SIZE / sizes.sum(axis=1, keepdims=True))
        case_counts = np.ceil(sizes * scale - 1e-6).astype(np.int64)
        divisor = np.maximum(case_counts, 1)
        cost_per_case = None
        if candidates.costs is not None:
            cost_per_case = candidates.costs.compute_bin_weights() / divisor
        return cls(
            thresholds, case_counts, weights / divisor, cost_per_case, sorted_model.cases_per_weight
        )

    def build_candidates(self, case_counts: IntArray | FloatArray) -> ThresholdCandidates:
        """Return the counts and costs of resampled `case_counts`, of shape (resamples, 2, bins)."""

        def accumulate_counts(value_per_case: FloatArray) -> ThresholdCounts:
            cumulative = np.cumsum(case_counts * value_per_case, axis=-1)
            negatives, positives = np.moveaxis(cumulative, 1, 0)
            return ThresholdCounts(
                thresholds=self.thresholds,
                true_positives=positives[:, :-1],
                false_positives=negatives[:, :-1],
                positives=positives[:, -1:],
                negatives=negatives[:, -1:],
            )

        counts = accumulate_counts(self.weight_per_case)
        costs = None if self.cost_per_case is None else accumulate_counts(self.cost_per_case)
        return ThresholdCandidates(counts, costs, self.cases_per_weight)


def _build_threshold_grid(vertices: FloatArray, threshold: float) -> FloatArray:
    """Return all `vertices` if few; else a uniform grid, plus geometric ones around `threshold`."""
    if len(vertices) <= 3 * GRID_POINTS_PER_SIDE:
        return vertices
    center = np.count_nonzero(vertices > threshold)
    offsets = np.geomspace(1, len(vertices), GRID_POINTS_PER_SIDE)
    uniform_grid = np.linspace(0, len(vertices) - 1, GRID_POINTS_PER_SIDE)
    indices = np.concatenate([[center], center - offsets, center + offsets, uniform_grid])
    return vertices.take(np.unique(np.clip(indices.round(), 0, len(vertices) - 1).astype(int)))


def _compute_effective_bin_sizes(
    sorted_model: SortedModel, thresholds: FloatArray, bin_weights: FloatArray
) -> FloatArray:
    """Return Kish's effective size of each bin, which unequal weights or costs reduce."""
    targets = sorted_model.targets
    if targets.sampling_weights is None and sorted_model.cost_counts is None:
        return bin_weights
    costs, min_cost = sorted_model.costs, 0.0
    if costs is not None:
        # A row with zero cost still counts as a case.
        max_costs = map_chunks(
            lambda rows: costs[rows].get_error_costs(targets.outcomes[rows]).max(), len(targets)
        )
        min_cost = 1e-9 * (max(max_costs) or 1.0)

    def sum_powers(rows: slice) -> FloatArray:
        chunk = targets[rows]
        weights = np.ones(len(chunk)) if chunk.sampling_weights is None else chunk.sampling_weights
        if costs is not None:
            weights = weights * np.maximum(costs[rows].get_error_costs(chunk.outcomes), min_cost)
        frequencies = 1.0 if chunk.frequency_weights is None else chunk.frequency_weights
        lower_counts = count_lower_edges(thresholds[::-1], sorted_model.model.scores[rows], "right")
        cells = chunk.outcomes.astype(np.intp) * bin_weights.shape[1] + len(thresholds)
        cells -= lower_counts
        return np.array(
            [np.bincount(cells, frequencies * weights**power, bin_weights.size) for power in (1, 2)]
        )

    sums, squares = sum_chunks(sum_powers, len(targets))
    return np.asarray(sums**2 / np.where(squares > 0, squares, 1)).reshape(bin_weights.shape)


def count_cross_fitted_flags(bins: BinnedCounts, rule: Rule, seed: int) -> IntArray:
    """Count the flagged cases under stratified k-fold cross-fitting, in shape (2, bins).

    Each fold is classified at the threshold that `rule` selects on the other folds.
    """
    rng = np.random.default_rng(seed)
    folds = np.stack([_split_into_folds(counts, rng) for counts in bins.case_counts], axis=1)
    threshold_indices = bins.build_candidates(bins.case_counts - folds).select_index(rule)
    is_flagged = np.arange(folds.shape[-1]) <= threshold_indices[:, np.newaxis]
    return np.asarray((folds * is_flagged[:, np.newaxis]).sum(axis=0))


def cross_fit_threshold(
    bins: BinnedCounts, rule: Rule, seed: int
) -> tuple[FloatArray, float | None]:
    """Return the cross-fitted confusion matrix [[TN, FP], [FN, TP]] and total cost, if any."""
    flagged_counts = count_cross_fitted_flags(bins, rule, seed)
    # Shape (actual class, predicted class, bins).
    case_counts = np.stack([bins.case_counts - flagged_counts, flagged_counts], axis=1)
    matrix = (case_counts * bins.weight_per_case[:, np.newaxis]).sum(axis=-1)
    if bins.cost_per_case is None:
        return matrix, None
    error_counts = np.array([case_counts[0, 1], case_counts[1, 0]])
    return matrix, float((error_counts * bins.cost_per_case).sum())


def _split_into_folds(case_counts: IntArray, rng: np.random.Generator) -> IntArray:
    """Partition one class's cases at random into folds of equal size, in shape (folds, bins)."""
    unassigned, folds = case_counts.copy(), []
    for remaining_fold_count in range(FOLD_COUNT, 0, -1):
        fold_size = int(unassigned.sum()) // remaining_fold_count
        folds.append(rng.multivariate_hypergeometric(unassigned, fold_size))
        unassigned -= folds[-1]
    return np.array(folds)


def resample_candidates(
    bins: BinnedCounts, seed: int, design_effect: float = 1.0
) -> ThresholdCandidates:
    """Draw Poisson bootstrap resamples of `bins`, with variances inflated by `design_effect`."""
    shape = (RESAMPLE_COUNT, *bins.case_counts.shape)
    resamples = np.random.default_rng(seed).poisson(bins.case_counts / design_effect, shape)
    return bins.build_candidates(resamples.astype(np.float64) * design_effect)


def bootstrap_threshold_interval(
    bins: BinnedCounts, rule: Rule, sorted_model: SortedModel, seed: int
) -> tuple[float, float]:
    """Return a widened percentile bootstrap interval for the threshold, in score units.

    The plain percentile interval undercovers, because an optimal threshold is always an observed
    score. This one cuts 1.25% from each tail, and extends each end to the next candidate.
    """
    min_score, max_score = sorted_model.counts.all_scores.values[[0, -1]]
    if sorted_model.model.is_probability:
        # If resamples flag no rows, the optimal threshold may exceed every observed score.
        min_score, max_score = sorted_model.model.score_range
    # One entry for NO_THRESHOLD_INDEX, which is above every threshold, and one beyond each end.
    padded_thresholds = np.concatenate([[max_score, max_score], bins.thresholds, [min_score]])
    indices = np.sort(resample_candidates(bins, seed).select_index(rule)) - NO_THRESHOLD_INDEX + 1
    tail_count = RESAMPLE_COUNT // 80
    low_index, high_index = indices[-1 - tail_count] + 1, indices[tail_count] - 1
    return float(padded_thresholds[low_index]), float(padded_thresholds[high_index])
