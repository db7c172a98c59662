"""The core evaluation: each model on the evaluation rows, and the paired tests between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reporter.analyses.comparisons import ComparisonOptions, compare_models, estimate_cost_saving
from reporter.analyses.objectives import (
    DecisionPolicy,
    Objective,
    choose_criterion,
    sum_flagged_weight,
    sum_missed_cost,
)
from reporter.analyses.omissions import OmissionLog
from reporter.analyses.single_model import (
    OutputEvaluation,
    SingleModelEvaluation,
    add_score_metrics,
    build_unassessed_evaluation,
    evaluate_class_output,
    evaluate_score_output,
)
from reporter.analyses.swaps import compute_swap_sets
from reporter.arrays import make_row_indexer
from reporter.concurrency import map_parallel
from reporter.predictions import Predictions, Role
from reporter.results.base import Omission
from reporter.results.comparisons import Comparison, Criterion, SwapSet
from reporter.results.performance import ThresholdCurve
from reporter.rules import Rule
from reporter.stats.auc import (
    compute_aucs,
    compute_cross_validated_aucs,
    compute_roc_counts,
)
from reporter.stats.roc import RocCounts
from reporter.stats.score_metrics import MetricInputs
from reporter.stats.thresholds import SortedModel, count_concurrent_sorts
from reporter.stats.undefined import REASON_NO_OUTCOMES
from reporter.stats.variance import tabulate_classes


@dataclass(frozen=True)
class EvaluationOptions:
    """The settings that the core evaluation reads."""

    rule: Rule
    seed: int = 1
    margin: float = 0.01
    cap_on_bound: bool = False
    champion: str | None = None
    is_rule_explicit: bool = False
    """False for Youden's rule, the default, which does not express the user's objective."""
    adapts_bins: bool = True
    """False reproduces the score bands and histograms of a release before `min_band_size`."""


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of the core evaluation."""

    models: list[SingleModelEvaluation]
    comparisons: list[Comparison]
    swaps: list[SwapSet]
    class_totals: list[float]
    min_class_size: float
    """The effective number of cases in the smallest class that occurs."""
    omissions: list[Omission]
    no_flag_cost: float | None
    objective: Objective | None
    """None if the models are compared on the AUC only."""

    @property
    def ranking(self) -> list[str]:
        """The model names, best first: by AUC, then by balanced accuracy at the cut-off."""
        return [model.name for model in sorted(self.models, key=_get_rank_key, reverse=True)]

    @property
    def threshold_tables(self) -> dict[str, ThresholdCurve]:
        """The full threshold table of each model that has one, by model name."""
        return {model.name: model.threshold_table for model in self.models if model.threshold_table}


@dataclass(frozen=True, eq=False)
class _ModelSummary:
    """All that is derived from one sort of a model's scores, which can then be released."""

    evaluation: OutputEvaluation
    roc_counts: list[RocCounts]
    policy: DecisionPolicy | None


def evaluate_predictions(predictions: Predictions, options: EvaluationOptions) -> Evaluation:
    """Evaluate and compare the models. Thresholds are selected on the tuning rows, if any."""
    if not predictions.has_evaluation_rows:
        return _skip_evaluation(predictions, options)
    evaluated = predictions.select_roles(Role.EVALUATION)
    targets, classes = evaluated.targets, evaluated.classes
    names = [model.name for model in evaluated.models]
    indices, omission_logs = range(len(names)), [OmissionLog(name) for name in names]
    champion_index = None if options.champion is None else names.index(options.champion)
    criterion: Criterion = "auc"
    if len(names) > 1:
        champion = None if champion_index is None else evaluated.models[champion_index]
        criterion = choose_criterion(evaluated, options.rule, options.is_rule_explicit, champion)

    # This indexes the clusters, whose temporary arrays would otherwise add to the sorted scores.
    class_table = tabulate_classes(targets, len(classes))
    evaluator = _ModelEvaluator(
        evaluated, predictions.select_roles(Role.TUNING), options, criterion, champion_index
    )
    summaries = map_parallel(
        lambda index: evaluator.summarize_model(index, omission_logs[index]),
        indices,
        # The tuning rows are sorted too.
        count_concurrent_sorts(predictions.targets, predictions.costs),
    )
    statistics = compute_aucs(targets, len(classes), [summary.roc_counts for summary in summaries])
    if evaluated.folds is not None:
        statistics = compute_cross_validated_aucs(statistics, evaluated)

    def complete_model(index: int) -> SingleModelEvaluation:
        inputs = MetricInputs(evaluated.models[index], targets, statistics, index)
        return add_score_metrics(summaries[index].evaluation, inputs, classes)

    models = map_parallel(complete_model, indices)
    objective = Objective(evaluated, [summary.policy for summary in summaries if summary.policy])
    comparison_options = ComparisonOptions(criterion, options.rule, champion_index, options.margin)
    comparisons = compare_models(models, statistics, objective, comparison_options)
    swaps = _compute_swaps(evaluated, models, champion_index, omission_logs)
    has_objective = objective.policies or (
        len(classes) > 2 and any(comparison.criterion_tests for comparison in comparisons)
    )
    return Evaluation(
        models=models,
        comparisons=comparisons,
        swaps=swaps,
        class_totals=class_table.totals.tolist(),
        min_class_size=min(statistics.nonzero_class_sizes),
        omissions=[omission for log in omission_logs for omission in log.entries],
        no_flag_cost=None if evaluated.costs is None else sum_missed_cost(evaluated),
        objective=objective if has_objective else None,
    )


def _skip_evaluation(predictions: Predictions, options: EvaluationOptions) -> Evaluation:
    """Return the evaluation of a drift report, which holds only the thresholds for flag rates."""
    tuning = predictions.select_roles(Role.TUNING)
    thresholds: list[float | None] = [None] * len(predictions.models)
    if len(tuning.targets):
        tuning = replace(tuning, roles=np.full_like(tuning.roles, Role.EVALUATION))
        points = [model.recommended for model in evaluate_predictions(tuning, options).models]
        thresholds = [point.rounded_threshold if point else None for point in points]
    rows = make_row_indexer(predictions.is_held_out)
    return Evaluation(
        models=[
            build_unassessed_evaluation(model[rows], threshold)
            for model, threshold in zip(predictions.models, thresholds, strict=True)
        ],
        comparisons=[],
        swaps=[],
        class_totals=[0.0] * len(predictions.classes),
        min_class_size=0,
        omissions=[Omission(topic="performance", reason=REASON_NO_OUTCOMES)],
        no_flag_cost=None,
        objective=None,
    )


@dataclass(frozen=True, eq=False)
class _ModelEvaluator:
    """Evaluates one model at a time, and builds its policy for a comparison on `criterion`."""

    evaluated: Predictions
    tuning: Predictions
    options: EvaluationOptions
    criterion: Criterion
    champion_index: int | None

    def summarize_model(self, index: int, omissions: OmissionLog) -> _ModelSummary:
        """Evaluate model `index`."""
        model, options = self.evaluated.models[index], self.options
        if not model.has_threshold:
            return _ModelSummary(
                evaluate_class_output(model, self.evaluated, omissions),
                compute_roc_counts(model, self.evaluated.targets),
                self._build_label_policy(index),
            )

        sorted_model = self._sort_scores(self.evaluated, index)
        has_tuning_rows = len(self.tuning.targets) > 0
        tuning = self._sort_scores(self.tuning, index) if has_tuning_rows else sorted_model
        evaluation = evaluate_score_output(
            sorted_model,
            tuning,
            self.evaluated,
            options.rule,
            options.seed,
            omissions,
            options.adapts_bins,
        )
        policy: DecisionPolicy | None
        tests_cutoff = options.rule.name == "cost" and model.user_cutoff is not None
        if (self.criterion == "cost" or tests_cutoff) and has_tuning_rows:
            # The threshold was selected on other rows, so its cost needs no cross-fitting.
            point = evaluation.recommended
            threshold = model.orient_threshold(point.threshold if point else None)
            policy = DecisionPolicy.from_threshold(np.inf if threshold is None else threshold)
        elif tests_cutoff:
            policy = DecisionPolicy.from_cross_fit(sorted_model, options.rule, options.seed)
        else:
            policy = self._build_score_policy(sorted_model)
        if tests_cutoff and policy and evaluation.recommended:
            saving = estimate_cost_saving(self.evaluated, model, policy)
            point = evaluation.recommended.model_copy(update={"cost_saving": saving})
            evaluation = replace(evaluation, recommended=point)
        if self.criterion == "auc":
            policy = None
        roc_counts = [RocCounts.from_counts(model.scores, sorted_model.counts)]
        return _ModelSummary(evaluation, roc_counts, policy)

    def _build_label_policy(self, index: int) -> DecisionPolicy | None:
        if self.criterion == "auc":
            return None
        if self.criterion in ("cost", "dominance"):
            return DecisionPolicy.from_threshold(1)
        # Under a rule or at an equal volume, labels are a score with two values.
        return self._build_score_policy(self._sort_scores(self.evaluated, index))

    def _build_score_policy(self, sorted_model: SortedModel) -> DecisionPolicy | None:
        if self.criterion == "auc":
            return None
        if self.criterion == "equal_volume":
            assert self.champion_index is not None
            champion = self.evaluated.models[self.champion_index]
            flagged_weight = sum_flagged_weight(champion, self.evaluated.targets)
            return DecisionPolicy.from_volume(sorted_model.counts, flagged_weight)
        return DecisionPolicy.from_cross_fit(sorted_model, self.options.rule, self.options.seed)

    def _sort_scores(self, predictions: Predictions, index: int) -> SortedModel:
        targets, cases_per_weight = predictions.targets, None
        if self.options.cap_on_bound:
            effective_size = tabulate_classes(targets, 2).compute_effective_size()
            cases_per_weight = effective_size / targets.total_weight
        return SortedModel.from_output(
            predictions.models[index], targets, predictions.costs, cases_per_weight
        )


def _compute_swaps(
    predictions: Predictions,
    models: Sequence[SingleModelEvaluation],
    champion_index: int | None,
    omission_logs: Sequence[OmissionLog],
) -> list[SwapSet]:
    if champion_index is None:
        return []
    champion, point = predictions.models[champion_index], models[champion_index].active_point

    def compare_challenger(index: int) -> SwapSet | None:
        challenger = predictions.models[index]
        return omission_logs[index].try_compute(
            "swap_sets", lambda: compute_swap_sets(champion, point, challenger, predictions.targets)
        )

    challenger_indices = [index for index in range(len(models)) if index != champion_index]
    max_threads = count_concurrent_sorts(predictions.targets, None)
    return list(filter(None, map_parallel(compare_challenger, challenger_indices, max_threads)))


def _get_rank_key(model: SingleModelEvaluation) -> tuple[float, float]:
    cutoff = model.at_cutoff
    balanced_accuracy = cutoff.get_metric("balanced_accuracy").value if cutoff else None
    return -1 if model.auc.value is None else model.auc.value, balanced_accuracy or 0
