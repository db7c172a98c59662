"""Find scikit-learn search objects inside an estimator, and summarize any parameter search."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline

from reporter.models.introspection import format_parameter
from reporter.models.splitters import FoldMethod
from reporter.results.search import SearchCandidate, SearchSummary

SIGNIFICANT_DIGITS = 6


def find_search_without_splitter(estimator: Any) -> Any:
    """Return the unfitted search in `estimator` whose `cv` is a fold count or None, or else None.

    Only wrappers that pass on all rows are entered, since the folds are given as row indices.
    """
    if isinstance(estimator, Pipeline):
        resamples_rows = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
        return None if resamples_rows else find_search_without_splitter(estimator[-1])
    if isinstance(estimator, FixedThresholdClassifier):
        return find_search_without_splitter(estimator.estimator)
    # A frozen estimator forwards attribute access, so only the instance's attributes count.
    attributes = getattr(estimator, "__dict__", {})
    is_search = "param_grid" in attributes or "param_distributions" in attributes
    return (
        estimator if is_search and isinstance(attributes.get("cv", ()), Integral | None) else None
    )


def _find_fitted_search(estimator: Any) -> Any:
    if isinstance(estimator, Pipeline):
        return _find_fitted_search(estimator[-1])
    if isinstance(estimator, FrozenEstimator):
        return _find_fitted_search(estimator.estimator)
    attributes = getattr(estimator, "__dict__", {})
    if {"cv_results_", "best_index_", "n_splits_"} <= attributes.keys():
        return estimator
    # An ensemble of calibrated classifiers has one search for each member, and no single choice.
    if len(members := attributes.get("calibrated_classifiers_", ())) == 1:
        return _find_fitted_search(members[0].estimator)
    return _find_fitted_search(attributes["estimator_"]) if "estimator_" in attributes else None


def summarize_search_object(estimator: Any) -> SearchSummary | None:
    """Return the summary of the fitted search object inside `estimator`, if there is one."""
    search = _find_fitted_search(estimator)
    if search is None:
        return None
    # From scikit-learn 1.10, a halving search's `cv_results_` holds only the last round.
    results = getattr(search, "all_cv_results_", search.cv_results_)
    best_index = (
        int(search.best_index_) + len(results["params"]) - len(search.cv_results_["params"])
    )
    metric_keys = [
        key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")
    ]
    metric_key = search.refit if search.refit in metric_keys else metric_keys[0]
    # Successive halving lists a candidate once for each round, with the resource as a parameter.
    resource_counts = results.get("n_resources")
    parameters = [
        {name: value for name, value in entry.items() if name != getattr(search, "resource", None)}
        for entry in results["params"]
    ]
    keys: Sequence[object] = range(len(parameters))
    if resource_counts is not None:
        keys = [repr(entry) for entry in parameters]
    last_index_by_key = {key: index for index, key in enumerate(keys)}
    last_index_by_key[keys[best_index]] = best_index
    indices = list(last_index_by_key.values())
    candidates = [
        SearchCandidate(
            parameters=format_candidate(parameters[index]),
            mean_score=_convert_score(results[f"mean_test_{metric_key}"][index]),
            standard_deviation=_convert_score(results[f"std_test_{metric_key}"][index]),
            resource_count=None if resource_counts is None else int(resource_counts[index]),
        )
        for index in indices
    ]
    return SearchSummary(
        search_class=type(search).__name__,
        metric=_get_scorer_name(search.scoring) if metric_key == "score" else metric_key,
        fold_count=search.n_splits_,
        candidates=candidates,
        chosen_index=indices.index(best_index),
        edges=_find_edges(parameters, parameters[best_index]),
    )


def summarize_grid_search(
    candidates: Sequence[Mapping[str, Any]],
    fold_aucs: Sequence[Sequence[float]],
    chosen_index: int,
    fold_method: FoldMethod,
) -> SearchSummary:
    """Return the summary of a search by the run. `fold_aucs` has shape (candidates, folds)."""
    return SearchSummary(
        metric="auc",
        fold_count=len(fold_aucs[0]),
        fold_method=fold_method,
        candidates=[
            SearchCandidate(
                parameters=format_candidate(parameters),
                mean_score=float(np.mean(aucs)),
                standard_deviation=float(np.std(aucs)),
            )
            for parameters, aucs in zip(candidates, fold_aucs, strict=True)
        ],
        chosen_index=chosen_index,
        edges=_find_edges(candidates, candidates[chosen_index]),
    )


def format_candidate(parameters: Mapping[str, Any]) -> dict[str, str]:
    """Return the values of `parameters` as text."""
    return {
        name: f"{value:.{SIGNIFICANT_DIGITS}g}"
        if isinstance(value, float)
        else format_parameter(value)
        for name, value in parameters.items()
    }


def _convert_score(score: float) -> float | None:
    return float(score) if math.isfinite(score) else None


def _get_scorer_name(scoring: object) -> str:
    if scoring is None:
        return "accuracy"
    return format_parameter(getattr(scoring, "__name__", scoring))


def _find_edges(
    candidates: Collection[Mapping[str, Any]], chosen: Mapping[str, Any]
) -> dict[str, Literal["lowest", "highest"]]:
    """Return the numeric parameters of `chosen` beyond whose value no candidate was tried."""
    edges: dict[str, Literal["lowest", "highest"]] = {}
    for name, value in chosen.items():
        values = [candidate[name] for candidate in candidates if name in candidate]
        numbers = {float(number) for number in values if _is_number(number)}
        if not _is_number(value) or len(numbers) < 2 or value in (0, math.inf):
            continue
        if value == min(numbers):
            edges[name] = "lowest"
        # None stands for no limit, as in max_depth.
        elif value == max(numbers) and not any(other is None for other in values):
            edges[name] = "highest"
    return edges


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
