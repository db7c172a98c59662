"""Each model's performance by sample, and the drift of its scores from the reference sample."""

from itertools import compress

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.data_drift import (
    apply_reference_bins,
    build_reference_distribution,
    compute_shift,
)
from reporter.analyses.groups import GroupEvaluator, RankingMetrics
from reporter.analyses.stability import STABILITY, get_monitored_values
from reporter.concurrency import map_parallel
from reporter.results.monitoring import BinnedDistribution, SampleMetrics, SampleRole


def has_samples(context: AnalysisContext) -> bool:
    """Return whether the run has a sample column or a test file."""
    return context.predictions.samples is not None


def analyze_samples(context: AnalysisContext) -> list[list[SampleMetrics]]:
    """Return each model's samples: the reference first, and the evaluation sample last."""
    predictions, samples = context.predictions, context.predictions.samples
    assert samples is not None
    names, codes = samples.column.names, samples.column.codes
    reference = predictions.select_rows(samples.is_reference)
    distributions = [
        build_reference_distribution(get_monitored_values(model, reference), reference.targets)
        for model in reference.models
    ]
    primary_names = samples.reference, samples.evaluation
    roles: list[tuple[str, SampleRole]] = [(samples.reference, "reference")]
    present_names = compress(names, samples.column.count_values())
    roles += [(name, "other") for name in present_names if name not in primary_names]
    roles.append((samples.evaluation, "evaluation"))

    def evaluate_sample(item: tuple[str, SampleRole]) -> list[SampleMetrics]:
        name, role = item
        rows = predictions.select_rows(codes == names.index(name))
        group = GroupEvaluator(name, rows.drop_group_columns())
        return [
            _evaluate_model(context, index, group, role, distribution)
            for index, distribution in enumerate(distributions)
        ]

    return [list(metrics) for metrics in zip(*map_parallel(evaluate_sample, roles), strict=True)]


SAMPLES = Analysis(analyze_samples, requires=[has_samples])


def _evaluate_model(
    context: AnalysisContext,
    index: int,
    group: GroupEvaluator,
    role: SampleRole,
    reference: BinnedDistribution,
) -> SampleMetrics:
    output, model = group.scored.models[index], context.evaluation.models[index]
    threshold = model.active_threshold
    if threshold is None:
        threshold = context.require_result(STABILITY).models[index].stability.latest.threshold
    ranking = None
    if role == "evaluation":
        # Reuse the core evaluation, so that the table agrees with the headline.
        ranking = RankingMetrics(model.auc, model.auc_variance, context.evaluation.min_class_size)
        gini, ks = model.get_metric("gini"), model.get_metric("ks")
    else:
        gini, ks = (group.estimate_score_metric(index, key) for key in ("gini", "ks"))
    values = get_monitored_values(output, group.scored)
    distribution = apply_reference_bins(reference, values, group.scored.targets)
    shift = compute_shift(reference, distribution)
    assert shift is not None
    return SampleMetrics(
        role=role,
        gini=gini,
        ks=ks,
        psi=shift.psi,
        psi_critical_value=shift.critical_value,
        psi_p=shift.p,
        threshold=threshold,
        distribution=distribution,
        **dict(group.compute_metrics(index, output.orient_threshold(threshold), ranking)),
    )
