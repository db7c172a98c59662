"""Suppression of small groups in the comparison of fairness."""

from reporter.results import Results


def suppress_small_impacts(results: Results) -> Results:
    """Drop the groups whose ratios are absent from the benchmark's suppressed segments."""
    comparison = results.fairness_comparison
    if comparison is None:
        return results
    segments = results.model(comparison.benchmark).segments
    disclosed = {(segment.column, segment.name) for segment in segments if segment.ratios}
    models = [
        model.model_copy(
            update={"groups": [g for g in model.groups if (g.column, g.name) in disclosed]}
        )
        for model in comparison.models
    ]
    comparison = comparison.model_copy(update={"models": models})
    return results.model_copy(update={"fairness_comparison": comparison})
