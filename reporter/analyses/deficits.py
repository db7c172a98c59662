"""Paired tests within the latest periods and the segments, to detect Simpson's paradox."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.analyses.groups import GroupMoments
from reporter.analyses.objectives import Moments
from reporter.analyses.segments import SEGMENTS
from reporter.analyses.stability import STABILITY
from reporter.analyses.timeline import format_period_range
from reporter.results.checks import MIN_RELIABLE_CLASS_SIZE, TRAILING_PERIOD_COUNTS, Scope
from reporter.results.comparisons import Comparison, SubsetDeficit
from reporter.stats.significance import compute_two_sided_p

DEFICIT_SIGNIFICANCE_LEVEL = 0.01
MIN_STRATUM_CLASS_SIZE = 5


@dataclass(frozen=True)
class _Subset:
    """The mean moments of one or more groups. Each is None if its sample is too small."""

    subject: str | None
    column: str | None
    auc: Moments | None
    utility: Moments | None


def has_several_models(context: AnalysisContext) -> bool:
    """Return whether there is a pair of models to compare."""
    return len(context.evaluation.models) > 1


def analyze_deficits(context: AnalysisContext) -> list[Comparison]:
    """Return the comparisons, with the subsets in which either model is significantly worse."""
    periods = context.require_result(STABILITY).period_moments
    segments = context.get_result(SEGMENTS)
    is_clustered = context.held_out.targets.clusters is not None
    subsets_by_scope: dict[Scope, list[_Subset]] = {
        "period": _list_period_subsets(periods, is_clustered),
        "segment": _list_segment_subsets(
            segments.moments_by_column if segments else {}, is_clustered
        ),
    }
    finder = _DeficitFinder(
        [model.name for model in context.evaluation.models],
        subsets_by_scope,
        context.options.margin,
    )
    return [
        comparison.model_copy(update={"deficits": list(finder.iter_deficits(comparison))})
        for comparison in context.evaluation.comparisons
    ]


DEFICITS = Analysis(analyze_deficits, requires=[has_several_models])


def _list_period_subsets(periods: Sequence[GroupMoments], is_clustered: bool) -> list[_Subset]:
    """List the trailing windows of `periods`, shortest first."""
    if len(periods) < 2:
        return []
    subsets = []
    for length in sorted({min(count, len(periods)) for count in TRAILING_PERIOD_COUNTS}):
        window = periods[-length:]
        subject = format_period_range(window[0].name, window[-1].name)
        subsets.append(_build_subset(subject, None, window, is_clustered))
    return subsets


def _list_segment_subsets(
    moments_by_column: Mapping[str, Sequence[GroupMoments]], is_clustered: bool
) -> list[_Subset]:
    """List, for each column, the mean within its groups and then each group."""
    subsets = []
    for column, groups in moments_by_column.items():
        subsets.append(_build_subset(None, column, groups, is_clustered))
        subsets += [_build_subset(group.name, column, [group], is_clustered) for group in groups]
    return subsets


def _build_subset(
    subject: str | None, column: str | None, groups: Sequence[GroupMoments], is_clustered: bool
) -> _Subset:
    strata = [group for group in groups if group.min_class_size >= MIN_STRATUM_CLASS_SIZE]
    aucs = [(group.min_class_size, group.auc) for group in strata]
    utilities = [(group.min_class_size, group.utility) for group in strata if group.utility]
    return _Subset(
        subject,
        column,
        auc=_compute_mean_moments(aucs, is_clustered),
        utility=_compute_mean_moments(utilities, is_clustered),
    )


def _compute_mean_moments(
    strata: Sequence[tuple[float, Moments]], is_clustered: bool
) -> Moments | None:
    """Average (size, moments) pairs, weighted by size; return None if the total is too small."""
    total_size = sum(size for size, _ in strata)
    if total_size < MIN_RELIABLE_CLASS_SIZE:
        return None
    weights = np.array([size for size, _ in strata]) / total_size
    # A cluster can span the groups. The variance of the mean is then at most the mean variance.
    variance_weights = weights if is_clustered else weights**2
    return Moments(
        weights @ np.array([moments.values for _, moments in strata]),
        np.tensordot(variance_weights, np.array([moments.covariance for _, moments in strata]), 1),
    )


@dataclass(frozen=True)
class _DeficitFinder:
    model_names: list[str]
    subsets_by_scope: Mapping[Scope, Sequence[_Subset]]
    margin: float
    """The minimum relevant difference: absolute for the AUC, and relative for the utility."""

    def iter_deficits(self, comparison: Comparison) -> Iterator[SubsetDeficit]:
        """Yield at most one deficit for each scope and each model of `comparison`."""
        is_auc_criterion = not comparison.criterion_tests
        for scope in self.subsets_by_scope:
            for model, rival in ((comparison.a, comparison.b), (comparison.b, comparison.a)):
                deficit = self._find_deficit(scope, model, rival, uses_auc=is_auc_criterion)
                # Under another criterion, only the AUC leader is also tested on the AUC.
                leads_on_auc = comparison.leader == model and comparison.test != "mcnemar"
                if deficit is None and leads_on_auc and not is_auc_criterion:
                    deficit = self._find_deficit(scope, model, rival, uses_auc=True)
                if deficit:
                    yield deficit

    def _find_deficit(
        self, scope: Scope, model: str, rival: str, *, uses_auc: bool
    ) -> SubsetDeficit | None:
        """Find the most significant deficit of `model`, with Bonferroni's correction."""
        a, b = self.model_names.index(model), self.model_names.index(rival)
        worst_subset, max_z, test_count = None, 0.0, 0
        for subset in self.subsets_by_scope[scope]:
            moments = subset.auc if uses_auc else subset.utility
            if moments is None:
                continue
            test_count += 1
            values, covariance = moments.values, moments.covariance
            gap = values[b] - values[a]
            variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
            scale = 1 if uses_auc else max(abs(values[a]), abs(values[b]))
            if gap > self.margin * scale and variance > 0 and gap / variance**0.5 > max_z:
                worst_subset, max_z = subset, gap / variance**0.5
        p_adjusted = compute_two_sided_p(max_z) * test_count
        if worst_subset is None or p_adjusted >= DEFICIT_SIGNIFICANCE_LEVEL:
            return None
        return SubsetDeficit(
            worse=model,
            scope=scope,
            subject=worst_subset.subject,
            column=worst_subset.column,
            p_adjusted=p_adjusted,
        )
