"""Checks on the input rows, the features and the training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from reporter.checks.assessment import get_finding_status
from reporter.results import Results
from reporter.results.checks import (
    IMPLAUSIBLE_AUC,
    IMPLAUSIBLE_AUC_LEAD,
    LEAKAGE_AUC_AMBER,
    LEAKAGE_AUC_RED,
    MAX_EVENT_MISMATCH_RATE,
    MAX_EXCLUDED_RATE,
    MAX_REVEALED_RATE,
    MIN_RELIABLE_CLASS_SIZE,
    MIN_USEFUL_AUC,
    OVERLAP_RATE_AMBER,
    OVERLAP_RATE_RED,
    PERFECT_AUC,
    Check,
    Status,
)
from reporter.results.metadata import ExcludedRows
from reporter.results.models import FeatureSummary, ModelResults

MIN_OVERLAP_TO_EXPECTED_RATIO = 3
"""Train/evaluation overlap counts only above this multiple of the overlap expected by chance."""
MAX_COINCIDENT_REPEAT_RATE = 0.1
"""Among rows that repeat an id, up to this proportion may equal another row by chance."""


def check_sample_size(results: Results) -> list[Check]:
    """Check that the smallest class has at least `MIN_RELIABLE_CLASS_SIZE` effective cases."""
    if results.is_drift_report:
        return []
    data = results.data
    class_sizes = [
        (size, label) for size, label in zip(data.class_totals, data.classes, strict=True) if size
    ]
    status = get_finding_status(data.smallest_class < MIN_RELIABLE_CLASS_SIZE)
    return [
        Check(
            code="few_events",
            status=status,
            subject=min(class_sizes)[1],
            value=data.smallest_class,
            limit=MIN_RELIABLE_CLASS_SIZE,
        )
    ]


def check_exclusions(results: Results) -> list[Check]:
    """Check the excluded proportion of the weight, in total and by class, and name its column."""
    data = results.data
    exclusions = [
        exclusion
        for exclusion in data.set_aside
        if exclusion.reason not in ("immature", "not_data", "filter")
    ]
    overall = _assess_exclusions(
        exclusions, [exclusion.weight or 0 for exclusion in exclusions], data.weight_read or 0
    )
    class_checks = [
        _assess_exclusions(
            exclusions, [exclusion.class_weights[index] for exclusion in exclusions], class_weight
        ).model_copy(update={"scope": "class", "subject": label})
        for index, (label, class_weight) in enumerate(
            zip(data.classes, data.class_weights_read, strict=True)
        )
    ]
    worst_class = max(class_checks, key=lambda check: check.value or 0)
    # Exclusions that are spread evenly over the classes are one finding, not two.
    is_concentrated = (worst_class.value or 0) > 2 * (overall.value or 0) or not overall.is_finding
    checks = [worst_class, overall] if worst_class.is_finding and is_concentrated else [overall]
    # A large sample can hide the exclusions of a small one.
    reported_rate = max((check.value or 0 for check in checks if check.is_finding), default=0)
    worst = max(data.sample_exclusions, key=lambda exclusion: exclusion.rate, default=None)
    if worst is not None and worst.rate > max(MAX_EXCLUDED_RATE, 2 * reported_rate):
        sample_check = Check(
            code="rows_set_aside",
            status="amber",
            scope="sample",
            subject=worst.sample,
            label=worst.label,
            value=worst.rate,
            limit=MAX_EXCLUDED_RATE,
        )
        checks.insert(0, sample_check)
    return checks


def check_event_join(results: Results) -> list[Check]:
    """Check that each event of a joined list matches one row, since no other check can tell."""
    join = results.data.join
    if join is None or join.unmatched_outcome is None or results.is_drift_report:
        return []
    rates = {"orphans": join.orphan_rate, "repeats": join.rows_per_outcome - 1}
    reason = max(rates, key=lambda name: rates[name])
    return [
        Check(
            code="outcome_join",
            status=get_finding_status(rates[reason] > MAX_EVENT_MISMATCH_RATE),
            reason=reason,
            value=rates[reason],
            limit=MAX_EVENT_MISMATCH_RATE,
        )
    ]


def _assess_exclusions(
    exclusions: Sequence[ExcludedRows], weights: Sequence[float], total_weight: float
) -> Check:
    weight_by_column: dict[str | None, float] = defaultdict(float)
    for exclusion, weight in zip(exclusions, weights, strict=True):
        weight_by_column[exclusion.column] += weight
    rate = sum(weights) / total_weight if total_weight else 0.0
    return Check(
        code="rows_set_aside",
        status=get_finding_status(rate > MAX_EXCLUDED_RATE),
        column=max(weight_by_column, key=lambda column: weight_by_column[column]) if rate else None,
        value=rate,
        limit=MAX_EXCLUDED_RATE,
    )


def check_duplicate_rows(results: Results) -> list[Check]:
    """Check for more duplicate rows than repeated ids explain by chance."""
    data = results.data
    if data.rows_duplicated is None:
        return []
    max_duplicate_count = MAX_COINCIDENT_REPEAT_RATE * (data.rows_with_repeated_id or 0)
    status = get_finding_status(data.rows_duplicated > max_duplicate_count)
    return [Check(code="duplicate_rows", status=status, value=data.rows_duplicated)]


def check_leakage(results: Results) -> list[Check]:
    """Check for leaking features, train/evaluation overlap and implausibly high AUCs."""
    checks = [
        *_check_feature_leakage(results),
        *_check_split_overlap(results),
        *_check_training_overlap(results),
        *_check_implausible_aucs(results),
    ]
    is_assessed = (
        results.features
        or results.has_screened_loaded_model
        or (len(results.models) > 1 and not results.is_drift_report)
        or any(model.fit and model.fit.training_overlap for model in results.models)
    )
    if is_assessed and not checks:
        return [Check(code="leakage", status="green")]
    return checks


def _check_feature_leakage(results: Results) -> Iterator[Check]:
    if results.features:
        yield from _check_screened_features(results.features.columns, None)
    for model in results.models:
        if model.fit and model.fit.screened_features:
            yield from _check_screened_features(model.fit.screened_features, model.name)


def _check_screened_features(
    features: list[FeatureSummary], model_name: str | None
) -> Iterator[Check]:
    for feature in sorted(features, key=lambda feature: -(feature.auc_alone or 0)):
        if (auc := feature.auc_alone or 0) >= LEAKAGE_AUC_AMBER:
            status: Status = "red" if auc >= LEAKAGE_AUC_RED else "amber"
            yield Check(
                code="leakage",
                model=model_name,
                status=status,
                subject=feature.name,
                value=auc,
                limit=LEAKAGE_AUC_AMBER,
            )
        elif (feature.revealed_rate or 0) >= MAX_REVEALED_RATE:
            yield Check(
                code="leakage",
                model=model_name,
                status="amber",
                reason="revealing_values",
                subject=feature.name,
                value=feature.revealed_rate,
                limit=MAX_REVEALED_RATE,
            )


def _check_split_overlap(results: Results) -> Iterator[Check]:
    features = results.features
    if features is None or results.is_drift_report:
        return
    overlap_rate = features.shared_rows / results.data.rows_evaluated
    if (
        features.shared_rows > MIN_OVERLAP_TO_EXPECTED_RATIO * features.shared_by_chance
        and overlap_rate >= OVERLAP_RATE_AMBER
    ):
        status: Status = "red" if overlap_rate >= OVERLAP_RATE_RED else "amber"
        yield Check(code="leakage", status=status, reason="rows", value=features.shared_rows)
    if features.shared_clusters:
        yield Check(
            code="leakage", status="amber", reason="clusters", value=features.shared_clusters
        )


def _check_training_overlap(results: Results) -> Iterator[Check]:
    for model in results.models:
        for role, rate in model.fit.training_overlap.items() if model.fit else ():
            if rate >= OVERLAP_RATE_AMBER:
                status: Status = (
                    "red" if rate >= OVERLAP_RATE_RED and role == "evaluation" else "amber"
                )
                yield Check(
                    code="leakage",
                    model=model.name,
                    status=status,
                    reason="training_rows",
                    measure=role,
                    value=rate,
                )


def _check_implausible_aucs(results: Results) -> Iterator[Check]:
    for model in results.models:
        auc = model.auc.value or 0
        if auc < IMPLAUSIBLE_AUC:
            continue
        if (rival_auc := _find_leakage_reference_auc(results, model)) is not None:
            yield Check(
                code="leakage",
                model=model.name,
                status="amber",
                reason="implausible_auc",
                value=auc,
                limit=rival_auc,
            )


def _find_leakage_reference_auc(results: Results, model: ModelResults) -> float | None:
    """Return the AUC of a rival that `model` leads by an implausible margin, if there is one."""
    # A constant or a perfect score is no evidence of what the data allows.
    rival_aucs = {
        rival.name: rival.auc.value
        for rival in results.models
        if rival is not model
        and not rival.is_constant
        and rival.auc.value is not None
        and rival.auc.value < PERFECT_AUC
    }
    auc, descending_aucs = model.auc.value or 0, sorted(rival_aucs.values(), reverse=True)
    pairs = [(auc, rival_auc) for rival_auc in descending_aucs[:1]]
    if results.setup.champion in rival_aucs:
        pairs.append((auc, rival_aucs[results.setup.champion]))
    if model.fit is None:
        # The features of a score column cannot be screened, and several columns may share a leak.
        chain = [
            auc,
            *(rival_auc for rival_auc in descending_aucs if MIN_USEFUL_AUC <= rival_auc < auc),
        ]
        pairs += [pair for pair in pairwise(chain) if auc - pair[0] < IMPLAUSIBLE_AUC_LEAD]
    return next((low for high, low in pairs if high - low >= IMPLAUSIBLE_AUC_LEAD), None)


def check_unseen_categories(results: Results) -> list[Check]:
    """Return a finding for each model and feature with categories absent from training."""
    return [
        Check(
            code="unseen_categories", model=model.name, status="amber", subject=feature, value=count
        )
        for model in results.models
        for feature, count in (model.fit.unseen_categories.items() if model.fit else ())
    ]


def check_convergence(results: Results) -> list[Check]:
    """Check that each estimator that reports its convergence has converged."""
    return [
        Check(
            code="convergence", model=model.name, status=get_finding_status(not model.fit.converged)
        )
        for model in results.models
        if model.fit is not None and model.fit.converged is not None
    ]
