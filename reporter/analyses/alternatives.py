"""Each model's adverse impact and performance at an equal acceptance rate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.segments import SEGMENTS, get_active_thresholds, get_decision_rows
from reporter.arrays import BoolArray
from reporter.predictions import Predictions, Role
from reporter.records import Estimate
from reporter.results.alternatives import (
    MIN_PARITY_GAIN,
    FairnessComparison,
    GroupImpact,
    MatchedModel,
)
from reporter.results.checks import MIN_ADVERSE_IMPACT_RATIO, MIN_RELIABLE_CLASS_SIZE
from reporter.stats.intervals import clip_estimate, compute_log_interval
from reporter.stats.matched_rates import MatchedDecisions, MatchedTable, Statistic
from reporter.stats.significance import Z_95, compute_two_sided_p
from reporter.stats.undefined import REASON_NO_OUTCOMES, REASON_TWO_CLASSES_ONLY

SIGNIFICANCE_LEVEL = 0.05
"""Two-sided, and divided among all groups and models."""
_TOPIC = "fairness_comparison"
_EVENTS, _EVALUATED, _UNEVALUATED = [1], [0, 1], 2


class PairedEstimate(NamedTuple):
    """A model's estimate, and its difference from the benchmark's."""

    estimate: Estimate
    difference: Estimate


@dataclass(frozen=True, eq=False)
class MatchedEvaluator:
    """Evaluates one model at the acceptance rate of the benchmark's decisions `is_accepted`."""

    predictions: Predictions
    model_index: int
    is_accepted: BoolArray
    favorable_index: int

    @cached_property
    def _decisions(self) -> MatchedDecisions:
        scores = self.predictions.models[self.model_index].scores
        return MatchedDecisions.from_scores(
            -scores if self.favorable_index else scores, self.predictions.targets, self.is_accepted
        )

    def estimate_performance(self) -> tuple[PairedEstimate, PairedEstimate]:
        """Return the recall and the event rate among the accepted, on the evaluation rows."""
        targets, is_evaluated = self.predictions.targets, self.predictions.roles == Role.EVALUATION
        groups = np.where(is_evaluated, targets.outcomes, _UNEVALUATED)
        table = self._decisions.tabulate_groups(targets, groups, 3)
        events = table.sum_weight(_EVENTS)

        def compute_recall(by_benchmark: bool) -> Statistic:
            accepted = table.sum_accepted(_EVENTS, by_benchmark)
            return (accepted if self.favorable_index else events - accepted) / events

        def compute_event_rate(by_benchmark: bool) -> Statistic:
            accepted = table.sum_accepted(_EVALUATED, by_benchmark)
            return table.sum_accepted(_EVENTS, by_benchmark) / accepted

        reason = "empty_group" if events.value else REASON_NO_OUTCOMES
        return (
            _estimate_rate(table, compute_recall, _EVENTS, reason),
            _estimate_rate(table, compute_event_rate, _EVALUATED, reason),
        )

    def estimate_impacts(self, column: str, reference_name: str) -> dict[str, PairedEstimate]:
        """Return the adverse impact ratio of each other group of `column`, by name."""
        groups = self.predictions.segments[column]
        table = self._decisions.tabulate_groups(
            self.predictions.targets, groups.codes, len(groups.names)
        )
        reference = groups.names.index(reference_name)
        return {
            name: _estimate_impact(table, index, reference)
            for index, name in enumerate(groups.names)
            if index != reference and table.table.totals[index].any()
        }


def _estimate_rate(
    table: MatchedTable, compute_rate: Callable[[bool], Statistic], groups: list[int], reason: str
) -> PairedEstimate:
    try:
        rate, benchmark_rate = compute_rate(False), compute_rate(True)
    except ZeroDivisionError:
        return PairedEstimate(*[Estimate.make_undefined(reason)] * 2)
    return PairedEstimate(
        table.table.estimate_bounded_statistic(rate.value, rate.gradient, table.get_mask(groups)),
        clip_estimate(table.estimate_difference(rate - benchmark_rate, _EVALUATED), (-1, 1)),
    )


def _estimate_impact(table: MatchedTable, group: int, reference: int) -> PairedEstimate:
    def compute_ratio(by_benchmark: bool) -> Statistic:
        rate, reference_rate = (
            table.sum_accepted(index, by_benchmark) / table.sum_weight(index)
            for index in (group, reference)
        )
        return rate / reference_rate

    estimate = difference = Estimate.make_undefined("zero_reference_rate")
    if table.sum_accepted(reference, by_benchmark=False).value:
        ratio, totals = compute_ratio(False), table.table
        if not totals.totals[group, :2].any():
            # As in Katz's interval, half a case keeps the variance above 0 at a rate of 1.
            totals = totals.add_pseudocounts(table.get_mask(group) * [[0.5, 0], [0, 0], [0, 0]])
        estimate = compute_log_interval(ratio.value, totals.compute_variance(ratio.gradient))
        if table.sum_accepted(reference, by_benchmark=True).value:
            difference = table.estimate_difference(ratio - compute_ratio(True), [group, reference])
    return PairedEstimate(estimate, difference)


def has_models_to_compare(context: AnalysisContext) -> bool:
    """Return whether fairness is requested for several models."""
    return context.options.fairness is not None and len(context.predictions.models) > 1


def compare_fairness(context: AnalysisContext) -> FairnessComparison | None:
    """Compare all models with the champion, or else the leading model, at its acceptance rate."""
    predictions, options = get_decision_rows(context), context.options.fairness
    assert options is not None
    if len(predictions.classes) > 2:
        context.omissions.add_entry(_TOPIC, REASON_TWO_CLASSES_ONLY)
        return None
    thresholds = get_active_thresholds(context)
    names = [model.name for model in predictions.models]
    candidates = map(names.index, filter(None, (options.champion, *context.evaluation.ranking)))
    for benchmark in candidates:
        output = predictions.models[benchmark]
        if thresholds[benchmark] is not None or not output.has_threshold:
            break
    else:
        context.omissions.add_entry(_TOPIC, "no_chosen_threshold")
        return None
    is_accepted = output.predict_classes(thresholds[benchmark]) == options.favourable_index
    segments = context.require_result(SEGMENTS).models[benchmark].segments
    references = {segment.column: segment.ratios.against for segment in segments if segment.ratios}
    if not references or is_accepted.all() or not is_accepted.any():
        context.omissions.add_entry(_TOPIC, "constant_prediction" if references else "single_group")
        return None

    models = [
        _build_model(
            context,
            MatchedEvaluator(predictions, index, is_accepted, options.favourable_index),
            references,
            benchmark,
        )
        for index in sorted(range(len(names)), key=lambda index: index != benchmark)
    ]
    reliable_groups = {
        (segment.column, segment.name)
        for segment in segments
        if (segment.cases or 0) >= MIN_RELIABLE_CLASS_SIZE
    }
    judge = AlternativeJudge(
        models[0], reliable_groups, set(options.reference_groups), len(names) - 1
    )
    # A constant score has parity only because its ties are split at random.
    constant_names = {model.name for model in context.evaluation.models if model.is_constant}
    rivals = [
        model if model.name in constant_names else judge.judge_model(model, context.options.margin)
        for model in models[1:]
    ]
    return FairnessComparison(
        benchmark=output.name,
        acceptance_rate=float(np.average(is_accepted, weights=predictions.targets.weights)),
        models=[models[0], *rivals],
    )


FAIRNESS_COMPARISON = Analysis(compare_fairness, requires=[has_models_to_compare])


def _build_model(
    context: AnalysisContext,
    evaluator: MatchedEvaluator,
    references: Mapping[str, str],
    benchmark_index: int,
) -> MatchedModel:
    models = context.evaluation.models
    model, benchmark = models[evaluator.model_index], models[benchmark_index]
    is_benchmark = model is benchmark
    recall, event_rate = evaluator.estimate_performance()
    auc_difference = None
    for pair in context.evaluation.comparisons:
        if {pair.a, pair.b} == {model.name, benchmark.name}:
            difference = pair.auc_difference
            auc_difference = difference if pair.a == model.name else difference.invert_sign()
    return MatchedModel(
        name=model.name,
        auc=model.auc,
        recall=recall.estimate,
        accepted_event_rate=event_rate.estimate,
        auc_difference=auc_difference,
        recall_difference=None if is_benchmark else recall.difference,
        accepted_event_rate_difference=None if is_benchmark else event_rate.difference,
        groups=[
            GroupImpact(
                column=column,
                name=name,
                against=reference,
                ratio=impact.estimate,
                difference=None if is_benchmark else impact.difference,
            )
            for column, reference in references.items()
            for name, impact in evaluator.estimate_impacts(column, reference).items()
        ],
    )


@dataclass(frozen=True)
class AlternativeJudge:
    """Decides whether a model is a less discriminatory alternative to `benchmark`."""

    benchmark: MatchedModel
    reliable_groups: set[tuple[str, str]]
    """The column and the name of each group that is large enough to judge."""
    user_reference_columns: set[str]
    rival_count: int

    def judge_model(self, model: MatchedModel, margin: float) -> MatchedModel:
        """Return `model` with its improved groups and its obstacle. `margin` is in AUC."""
        pairs = [
            (before, after)
            for before, after in zip(self.benchmark.groups, model.groups, strict=True)
            if (after.column, after.name) in self.reliable_groups
            and None not in (before.ratio.value, after.ratio.value)
        ]
        level = SIGNIFICANCE_LEVEL / max(len(pairs) * self.rival_count, 1)
        improved = []
        for column in dict.fromkeys(before.column for before, _ in pairs):
            column_pairs = [pair for pair in pairs if pair[0].column == column]
            before, after = min(column_pairs, key=lambda pair: self._compute_parity(pair[0]))
            min_parity = min(self._compute_parity(group) for _, group in column_pairs)
            is_large = min_parity - self._compute_parity(before) >= MIN_PARITY_GAIN
            if is_large and _compute_p_value(after) < level:
                improved.append(after)
        groups = [
            group.model_copy(update={"is_improved": group in improved}) for group in model.groups
        ]
        obstacle = None
        if self._harms_any_group(pairs):
            obstacle = "other_group"
        elif not _is_performance_preserved(model, margin):
            obstacle = "performance"
        return model.model_copy(update={"groups": groups, "obstacle": obstacle})

    def _compute_parity(self, group: GroupImpact) -> float:
        """Return the ratio as the `fairness` check judges it, which is at most 1."""
        ratio = group.ratio.value or 0
        if ratio <= 1:
            return ratio
        return 1.0 if group.column in self.user_reference_columns else 1 / ratio

    def _harms_any_group(self, pairs: Sequence[tuple[GroupImpact, GroupImpact]]) -> bool:
        return any(
            self._compute_parity(after)
            < min(self._compute_parity(before), MIN_ADVERSE_IMPACT_RATIO)
            and _compute_p_value(after) < SIGNIFICANCE_LEVEL
            for before, after in pairs
        )


def _compute_p_value(group: GroupImpact) -> float:
    assert group.difference is not None
    return compute_two_sided_p(Z_95 * group.difference.compute_distance_in_half_widths(0))


def _is_performance_preserved(model: MatchedModel, margin: float) -> bool:
    """Return whether the AUC is non-inferior, and the recall is not significantly lower."""
    auc, recall = model.auc_difference, model.recall_difference
    if auc is None or auc.low is None or recall is None or recall.high is None:
        return False
    return auc.low >= -margin and recall.high >= 0
