"""Suppression of the operating policy's figures that describe too few cases."""

from collections.abc import Iterable, Iterator, Sequence

from reporter.records import Estimate
from reporter.results import Results
from reporter.results.policy import (
    COARSE_VALUE_STEP,
    Capture,
    DecisionBand,
    OperatingPolicy,
    StrategyRow,
)


def suppress_policy(results: Results, min_size: int) -> Results:
    """Return `results` without figures on under `min_size` cases, even by subtraction."""
    policy = results.policy
    if policy is None:
        return results
    models = [
        model.model_copy(
            update={
                "captures": list(_suppress_captures(model.captures, policy, min_size)),
                "bands": _suppress_bands(model.bands, min_size),
                "strategy": list(_filter_strategy(model.strategy, policy.case_count, min_size)),
            }
        )
        for model in policy.models
    ]
    exposure = policy.exposure
    if exposure and 0 < exposure.valued_event_count < min_size:
        exposure = exposure.model_copy(update={"event_value": None})
    policy = policy.model_copy(update={"models": models, "exposure": exposure})
    return results.model_copy(update={"policy": policy})


def _isolates_few_cases(count: float, disclosed_counts: Iterable[float], min_size: int) -> bool:
    """Return whether a set of `count` cases differs by a few from a nested, disclosed one."""
    return min_size > 1 and any(1e-6 < abs(count - other) < min_size for other in disclosed_counts)


def _suppress_captures(
    captures: Sequence[Capture], policy: OperatingPolicy, min_size: int
) -> Iterator[Capture]:
    """Drop small top proportions, and withhold values. Earlier captures take precedence."""
    disclosed_counts: list[float] = [
        0,
        policy.exposure.valued_event_count if policy.exposure else 0,
    ]
    for capture in captures:
        # The confusion matrices disclose the counts at the other two kinds of threshold.
        if capture.kind == "top" and capture.case_count < min_size:
            continue
        if capture.kind == "review_cutoff":
            others = [other.case_count for other in captures if other.kind == "cutoff"]
            if _isolates_few_cases(capture.case_count, [0, policy.case_count, *others], min_size):
                continue
        if _isolates_few_cases(capture.valued_event_count, disclosed_counts, min_size):
            # A rounded proportion still shows whether the value disagrees with the count.
            value = capture.value_recall.value if capture.value_recall else None
            coarse = Estimate.make_undefined("few_amounts")
            if value is not None and disclosed_counts[1] >= min_size:
                value = round(round(value / COARSE_VALUE_STEP) * COARSE_VALUE_STEP, 2)
                coarse = Estimate(value=value, reason="few_amounts")
            yield capture.model_copy(update={"value_recall": coarse, "captured_value": None})
        else:
            disclosed_counts.append(capture.valued_event_count)
            yield capture


def _suppress_bands(bands: Sequence[DecisionBand], min_size: int) -> list[DecisionBand]:
    """Withhold a small band's figures, and those of the band that would give them away."""
    if not bands:
        return []
    is_small = [0 < band.case_count < min_size for band in bands]
    # The events of the declined cases are in the confusion matrix at the cut-off.
    hides_events = [any(is_small[:2]), any(is_small[:2]), is_small[2]]
    hides_exposure = any(0 < band.valued_case_count < min_size for band in bands)
    withheld = {"events": None, "event_rate": Estimate.make_undefined("small_group")}
    return [
        band.model_copy(
            update=(withheld if is_hidden else {}) | ({"exposure": None} if hides_exposure else {})
        )
        for band, is_hidden in zip(bands, hides_events, strict=True)
    ]


def _filter_strategy(
    rows: Sequence[StrategyRow], case_count: int, min_size: int
) -> Iterator[StrategyRow]:
    disclosed_counts = [0, case_count]
    for row in rows:
        if not _isolates_few_cases(row.accepted_case_count, disclosed_counts, min_size):
            disclosed_counts.append(row.accepted_case_count)
            yield row
