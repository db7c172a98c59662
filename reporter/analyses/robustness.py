"""The AUC and the decisions of each model that can be run, under noise in its inputs."""

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.predictions import ModelOutput, PerturbedOutputs
from reporter.records import Estimate
from reporter.results.robustness import NOISE_LEVELS, NoiseLevel, Robustness
from reporter.stats.auc import AucStatistics, compute_aucs, compute_roc_counts
from reporter.stats.intervals import clip_estimate, compute_wald_interval
from reporter.stats.significance import compute_critical_value
from reporter.stats.undefined import try_estimate
from reporter.stats.variance import ContingencyTable


def analyze_robustness(context: AnalysisContext) -> list[Robustness | None]:
    """Return each model's robustness at its active threshold; None if it was not perturbed."""
    results: list[Robustness | None] = []
    for model in context.evaluation.models:
        outputs = context.options.perturbed_outputs.get(model.name)
        threshold = model.active_point.threshold if model.active_point else None
        class_count = len(context.predictions.classes)
        results.append(compute_robustness(outputs, class_count, threshold) if outputs else None)
    return results


ROBUSTNESS = Analysis(
    analyze_robustness, requires=[lambda context: bool(context.options.perturbed_outputs)]
)


def compute_robustness(
    outputs: PerturbedOutputs, class_count: int, threshold: float | None
) -> Robustness:
    """Compare each perturbed output with the original one, on the same cases."""
    targets, original = outputs.targets, outputs.original
    curves = [compute_roc_counts(output, targets) for output in (original, *outputs.perturbed)]
    statistics = compute_aucs(targets, class_count, curves)
    decisions, minority_rate = None, None
    if threshold is not None or not original.has_threshold:
        decisions = original.predict_classes(threshold)
        totals = np.bincount(decisions, targets.weights)
        minority_rate = float(1 - totals.max() / totals.sum())

    def estimate_changed_rate(output: ModelOutput) -> Estimate:
        if decisions is None:
            return Estimate.make_undefined("no_threshold")
        is_changed = (output.predict_classes(threshold) != decisions).view(np.int8)
        table = ContingencyTable.from_targets(targets, lambda rows: is_changed[rows], 2)
        return table.estimate_proportion(np.array([0, 1]), True, "no_cases")

    return Robustness(
        case_count=len(targets),
        auc=try_estimate(statistics.estimate_auc, 0),
        minority_rate=minority_rate,
        levels=[
            NoiseLevel(
                noise=noise,
                auc=try_estimate(statistics.estimate_auc, index),
                auc_loss=try_estimate(_estimate_auc_loss, statistics, index),
                changed_rate=estimate_changed_rate(outputs.perturbed[index - 1]),
            )
            for index, noise in enumerate(NOISE_LEVELS, start=1)
        ],
    )


def _estimate_auc_loss(statistics: AucStatistics, index: int) -> Estimate:
    auc, covariance = statistics.estimate_auc(index), statistics.covariance
    loss = float(statistics.aucs[0] - statistics.aucs[index])
    if auc.low is None:
        return Estimate(value=loss, reason=auc.reason)
    variance = max(float(covariance[0, 0] + covariance[index, index] - 2 * covariance[0, index]), 0)
    critical_value = compute_critical_value(statistics.degrees_of_freedom)
    return clip_estimate(compute_wald_interval(loss, variance, critical_value), (-1, 1))
