"""The operating policy: budget usage, capture, decision bands and the strategy table."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.budgets import BudgetPeriods
from reporter.analyses.objectives import DecisionPolicy
from reporter.analyses.single_model import SingleModelEvaluation
from reporter.arrays import BoolArray, FloatArray, IntArray
from reporter.concurrency import map_parallel
from reporter.predictions import ModelOutput, Predictions, Role, Targets
from reporter.records import Estimate
from reporter.results.policy import (
    RARE_EVENT_RATE,
    BudgetUsage,
    Capture,
    Decision,
    DecisionBand,
    ExposureSummary,
    ModelPolicy,
    OperatingPolicy,
    PointKind,
    StrategyRow,
)
from reporter.stats.capture import estimate_capture, estimate_value_recall
from reporter.stats.counts import ScoreCounts
from reporter.stats.intervals import transform_estimate
from reporter.stats.thresholds import round_thresholds
from reporter.stats.undefined import REASON_NO_OUTCOMES, REASON_TWO_CLASSES_ONLY
from reporter.stats.variance import ContingencyTable

TOP_PROPORTIONS = (0.001, 0.005, 0.01)
ACCEPTANCE_RATES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
RARE_EVENT_ACCEPTANCE_RATES = (0.5, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)


def _has_rare_events(context: AnalysisContext) -> bool:
    totals = context.evaluation.class_totals
    return len(totals) == 2 and 0 < totals[1] < RARE_EVENT_RATE * sum(totals)


def _is_applicable(context: AnalysisContext) -> bool:
    options, models = context.options.policy, context.predictions.models
    return options is not None and (
        options.rule.is_budget
        or options.exposure_column is not None
        or any(model.review_cutoff is not None for model in models)
        or (_has_rare_events(context) and any(model.has_threshold for model in models))
    )


def compute_policy(context: AnalysisContext) -> OperatingPolicy | None:
    """Compute the operating policy of each model. Without outcomes, only its budget usage."""
    predictions, options = context.predictions, context.options.policy
    assert options is not None
    if len(predictions.classes) > 2:
        context.omissions.add_entry("policy", REASON_TWO_CLASSES_ONLY)
        return None
    budget = evaluator = None
    if options.rule.is_budget:
        periods = context.options.periods
        budget = BudgetPeriods.from_rows(predictions, predictions.is_held_out, periods)
    if predictions.has_evaluation_rows:
        narrowed = replace(predictions.drop_group_columns(), exposures=predictions.exposures)
        evaluator = PolicyEvaluator(
            narrowed.select_roles(Role.EVALUATION), _has_rare_events(context)
        )
    else:
        context.omissions.add_entry("strategy", REASON_NO_OUTCOMES)
        if budget is None:
            return None

    def evaluate_model(index: int) -> ModelPolicy:
        output = predictions.models[index]
        thresholds = _collect_thresholds(output, context.evaluation.models[index])
        policy = evaluator.evaluate_model(index, thresholds) if evaluator else None
        usages = []
        for kind, threshold in thresholds.items():
            if budget and kind != "review_cutoff":
                rate, flags, count = budget.measure_flags(output.scores >= threshold, options.rule)
                usage = BudgetUsage(
                    kind=kind,
                    threshold=_restore_threshold(output, threshold),
                    flag_rate=rate,
                    flags=flags,
                    periods_over_budget=count,
                )
                usages.append(usage)
        return (policy or ModelPolicy(name=output.name)).model_copy(update={"budget_usage": usages})

    column = options.exposure_column
    return OperatingPolicy(
        models=map_parallel(evaluate_model, range(len(predictions.models))),
        case_count=evaluator.predictions.targets.case_count if evaluator else 0,
        has_budget=budget is not None,
        period_count=len(budget.volumes) if budget and budget.has_periods else 0,
        exposure=evaluator.summarize_exposures(column) if evaluator and column else None,
    )


def _collect_thresholds(
    output: ModelOutput, evaluation: SingleModelEvaluation
) -> dict[PointKind, float]:
    """Return the thresholds that the user or the rule chose, on the scale of `output.scores`."""
    if not output.has_threshold:
        return {"cutoff": 1.0}
    point = evaluation.recommended
    recommended = point.rounded_threshold if point else evaluation.unassessed_threshold
    thresholds: dict[PointKind, float | None] = {
        "recommended": output.orient_threshold(recommended),
        "cutoff": output.user_cutoff,
        "review_cutoff": output.review_cutoff,
    }
    return {kind: value for kind, value in thresholds.items() if value is not None}


def _restore_threshold(output: ModelOutput, threshold: float) -> float | None:
    return output.to_original_scale(threshold) if output.has_threshold else None


def _sum_cases(targets: Targets, proportions: FloatArray | BoolArray) -> float:
    """Sum `proportions`, one for each row, over the cases, without sampling weights."""
    frequencies = targets.frequency_weights
    return float((proportions if frequencies is None else proportions * frequencies).sum())


def _sum_weighted(targets: Targets, values: FloatArray) -> float:
    return float((values if targets.weights is None else values * targets.weights).sum())


@dataclass(frozen=True, eq=False)
class PolicyEvaluator:
    """Evaluates thresholds on `predictions`, which holds the evaluation rows of two classes."""

    predictions: Predictions
    has_rare_events: bool

    def evaluate_model(self, index: int, thresholds: dict[PointKind, float]) -> ModelPolicy:
        """Evaluate model `index` at `thresholds`, which are on the scale of its scores."""
        output, targets = self.predictions.models[index], self.predictions.targets
        captures = [
            self._compute_capture(output, kind, DecisionPolicy.from_threshold(threshold))
            for kind, threshold in thresholds.items()
        ]
        if not output.has_threshold:
            return ModelPolicy(name=output.name, captures=captures)
        counts = ScoreCounts.from_targets(output.scores, targets)
        for proportion in TOP_PROPORTIONS if self.has_rare_events else ():
            policy = DecisionPolicy.from_volume(counts, proportion * targets.total_weight)
            capture = self._compute_capture(output, "top", policy)
            captures.append(capture.model_copy(update={"flag_rate": proportion}))
        return ModelPolicy(
            name=output.name,
            captures=captures,
            bands=list(self._iter_bands(output)),
            review_cutoff=output.orient_threshold(output.review_cutoff),
            strategy=[] if counts.is_constant else list(self._iter_strategy_rows(output, counts)),
        )

    def summarize_exposures(self, column: str) -> ExposureSummary:
        """Total the exposures of the events, and count the blanks."""
        targets, exposures = self.predictions.targets, self.predictions.exposures
        assert exposures is not None
        _, events, amounts = self._valued_events
        is_blank = np.isnan(exposures)
        return ExposureSummary(
            column=column,
            event_value=_sum_weighted(events, amounts),
            valued_event_count=events.case_count,
            blank_count=round(_sum_cases(targets, is_blank)),
            blank_event_count=round(_sum_cases(targets, is_blank & (targets.outcomes == 1))),
        )

    @cached_property
    def _valued_events(self) -> tuple[IntArray, Targets, FloatArray]:
        """The row indices, targets and exposures of the events with an exposure above 0."""
        targets, exposures = self.predictions.targets, self.predictions.exposures
        assert exposures is not None
        rows = np.flatnonzero((targets.outcomes == 1) & (exposures > 0))
        return rows, targets[rows], exposures[rows]

    def _tabulate_bins(self, bins: IntArray, bin_count: int) -> tuple[ContingencyTable, FloatArray]:
        """Return the table of class by bin, and each bin's cases without sampling weights."""
        targets = self.predictions.targets
        table = ContingencyTable.tabulate_by_class(targets, 2, lambda rows: bins[rows], bin_count)
        if targets.sampling_weights is None:
            return table, table.totals.sum(axis=0)
        return table, np.bincount(bins, targets.frequency_weights, bin_count).astype(np.float64)

    def _compute_capture(
        self, output: ModelOutput, kind: PointKind, policy: DecisionPolicy
    ) -> Capture:
        bins, flags, is_top = policy.assign_bins(output.scores), policy.flag_rates, kind == "top"
        table, case_counts = self._tabulate_bins(bins, flags.shape[1])
        marginal_event_rate = policy.marginal_event_rate if is_top else None
        recall, precision = estimate_capture(table, flags, marginal_event_rate)
        flag_rate = table.sum_weight(flags) / table.totals.sum()
        lift = transform_estimate(recall, lambda rate: rate / flag_rate) if is_top else None
        capture = Capture(
            kind=kind,
            threshold=None if is_top else _restore_threshold(output, policy.thresholds[0]),
            flag_rate=flag_rate,
            case_count=round(float(case_counts @ flags[0]), 9),
            true_positives=round(float(table.totals[1] @ flags[1]), 9),
            recall=recall,
            precision=precision,
            lift=lift,
        )
        if self.predictions.exposures is None:
            return capture
        rows, events, amounts = self._valued_events
        event_flags = flags[1, bins[rows]]
        return capture.model_copy(
            update={
                "value_recall": estimate_value_recall(events, amounts, event_flags),
                "captured_value": _sum_weighted(events, amounts * event_flags),
                "valued_event_count": round(_sum_cases(events, event_flags), 9),
            }
        )

    def _iter_bands(self, output: ModelOutput) -> Iterator[DecisionBand]:
        if output.review_cutoff is None or output.user_cutoff is None:
            return
        targets, exposures = self.predictions.targets, self.predictions.exposures
        bins = np.searchsorted([output.review_cutoff, output.user_cutoff], output.scores, "right")
        table, case_counts = self._tabulate_bins(bins, 3)
        for index, decision in enumerate(get_args(Decision)):
            is_member = np.arange(3) == index
            amounts = None
            if exposures is not None:
                amounts = np.where((bins == index) & (exposures > 0), exposures, 0.0)
            yield DecisionBand(
                decision=decision,
                cases=table.sum_weight(is_member),
                case_count=round(case_counts[index]),
                events=table.totals[1, index],
                event_rate=_estimate_event_rate(table, is_member),
                exposure=None if amounts is None else _sum_weighted(targets, amounts),
                valued_case_count=0 if amounts is None else round(_sum_cases(targets, amounts > 0)),
            )

    def _iter_strategy_rows(
        self, output: ModelOutput, counts: ScoreCounts
    ) -> Iterator[StrategyRow]:
        rates = RARE_EVENT_ACCEPTANCE_RATES if self.has_rare_events else ACCEPTANCE_RATES
        exact = [_find_nearest_threshold(counts, 1 - rate) for rate in rates]
        thresholds = round_thresholds(exact, counts)
        bins = np.searchsorted(thresholds, output.scores, "right")
        table, case_counts = self._tabulate_bins(bins, len(rates) + 1)
        for index, (rate, threshold) in enumerate(zip(rates, thresholds, strict=True)):
            is_accepted = np.arange(len(rates) + 1) <= index
            yield StrategyRow(
                target_rate=rate,
                threshold=output.to_original_scale(threshold),
                acceptance_rate=table.sum_weight(is_accepted) / table.totals.sum(),
                accepted_case_count=round(case_counts[is_accepted].sum()),
                event_rate=_estimate_event_rate(table, is_accepted),
            )


def _estimate_event_rate(table: ContingencyTable, is_member: BoolArray) -> Estimate:
    if not table.sum_weight(is_member):
        return Estimate.make_undefined("empty_group")
    return table.estimate_proportion(is_member * np.array([[0], [1]]), is_member, "empty_group")


def _find_nearest_threshold(counts: ScoreCounts, flag_rate: float) -> float:
    """Return the observed score whose flag rate is nearest to `flag_rate`."""
    scores = counts.all_scores
    flagged_weight = round(flag_rate * scores.total_weight, 9)
    lower = scores.find_threshold(flagged_weight)
    higher = scores.values.take(np.searchsorted(scores.values, lower, "right"), mode="clip")
    errors = np.abs(scores.sum_weight_at_or_above([lower, higher]) - flagged_weight)
    # The lowest score would accept no case.
    return float(higher) if errors[1] <= errors[0] or lower == scores.values[0] else lower


POLICY = Analysis(compute_policy, requires=(_is_applicable,))
