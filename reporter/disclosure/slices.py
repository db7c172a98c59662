"""Suppression of the weak slices that describe too few individuals."""

from reporter.predictions import Targets
from reporter.results import Results
from reporter.results.metadata import Limit
from reporter.results.models import ModelResults
from reporter.results.slices import WithheldSlice
from reporter.stats.individuals import MAX_CASES_PER_INDIVIDUAL


def suppress_small_slices(results: Results, targets: Targets, min_size: int) -> Results:
    """Return `results` without the slices of fewer than `min_size` clusters that are people.

    The search itself skips the slices of fewer than `min_size` cases.
    """
    if targets.clusters is None or not any(model.weak_slices for model in results.models):
        return results
    if targets.case_count > MAX_CASES_PER_INDIVIDUAL * targets.dense_clusters[1]:
        return results
    limit = results.setup.limits["calibration"]
    models = [_withhold_slices(model, limit, min_size) for model in results.models]
    return results.model_copy(update={"models": models})


def _withhold_slices(model: ModelResults, limit: Limit, min_size: int) -> ModelResults:
    if model.slice_search is None:
        return model
    withheld_slices = [
        WithheldSlice(
            crossed_bound=item.measure_error(limit)[1],
            has_event_shortfall=item.observed_events < item.expected_events,
            p_adjusted=item.p_adjusted,
        )
        for item in model.weak_slices
        if item.individuals < min_size
    ]
    search = model.slice_search.model_copy(update={"withheld_slices": withheld_slices})
    weak_slices = [item for item in model.weak_slices if item.individuals >= min_size]
    return model.model_copy(update={"slice_search": search, "weak_slices": weak_slices})
