"""The methods that changed after schema 1, which `verify` must not report as tampering."""

import re
from collections.abc import Mapping
from typing import Any

from reporter.dataset.labels import sort_labels
from reporter.results import Results
from reporter.results.checks import REASON_NO_OBJECTIVE, Check, Scope
from reporter.results.diff import pair_values
from reporter.results.models import ModelResults
from reporter.results.monitoring import FindingKey
from reporter.rules import Rule

_REWORDED_FIELD_PATTERN = re.compile(
    r"^(schema_version|recommendation|setup\.outcomes_through|not_assessed)\b"
    r"|\.(reason|approximation|term|preprocessing(\[\d+\])?)$"
)
_FIT_FIELD_PATTERN = re.compile(r".*\.(slope|probability_map|expected_auc|expected)\b")
_MIN_BALANCED_SHARE = 1 / 3
"""Lower than in the screening, whose training rows can have other shares than the evaluated."""
_CONCLUSION_PATHS = ("checks", "recommendation", "monitoring.baseline", "findings_log")
_FINDING_KEY_FIELDS = {"new_findings", "worsened_findings", "cleared_findings"}
_MODEL_PREFIX = r"^models\..*\."
_CHANGED_METHODS = {
    "the checks": r"^(checks|monitoring\.baseline)\b",
    "the steps of the curves": _MODEL_PREFIX + r"(curve|threshold_table|histogram)\b",
    "the ends of score ranges": _MODEL_PREFIX
    + r"(bands\[\d+\]\.(lowest|highest)|threshold_interval\.(low|high))$",
    "the clipping of intervals": r"(difference|\.brier|\.cost)\.(low|high)$",
    "the bands of the PSI": _MODEL_PREFIX
    + r"(distribution\.(edges|counts)|psi\w*)\b|^monitoring\.(drift|grade_mix)\b",
    "the calibration fit at extreme probabilities": _MODEL_PREFIX
    + r"calibration\.(slope|intercept)\b",
    "which periods are restated": _MODEL_PREFIX + r"restated$",
    "the explanations": _MODEL_PREFIX + r"fit\.(boundary|coefficients)\b",
}


def restore_schema_1_settings(stored: Results, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with the options that reproduce the defaults of schema 1."""
    restored = {**settings, "min_group_size": 1, "split": "random"}
    periods = stored.monitoring.periods
    if periods and "outcomes_through" not in settings:
        restored["outcomes_through"] = periods[-1].name
    if "id" in settings and "model_column" not in settings:
        restored |= {
            "id": None,
            "drops": [*settings.get("drops", ()), settings["id"]],
            "save_predictions": False,
        }
    return restored


def list_description_paths(stored: Results, recomputed: Results) -> list[str]:
    """Return the paths of the model descriptions that depend on the release, not on the data."""
    paths = [f"models.{model.name}.fit.libraries" for model in stored.models]
    wrapped_names = {
        model.name
        for model in recomputed.models
        if model.fit and (model.fit.wrappers or model.fit.members)
    }
    for model in stored.models:
        # A release that recorded no libraries described the wrapper, not the inner estimator.
        if model.fit and model.fit.libraries is None and model.name in wrapped_names:
            fields = ("estimator", "parameters", "preprocessing")
            paths += [f"models.{model.name}.fit.{field}" for field in fields]
    return paths


def list_reinterpreted_boosters(stored: Results, recomputed: Results) -> list[str]:
    """Return the pickled boosters whose margins or threshold the stored release did not detect."""
    outputs = {model.name: (model.kind, model.has_user_cutoff) for model in recomputed.models}
    return [
        model.name
        for model in stored.models
        if model.fit
        and model.fit.libraries is None
        and model.fit.origin == "loaded"
        and model.fit.estimator in ("XGBClassifier", "LGBMClassifier", "CatBoostClassifier")
        and outputs.get(model.name) != (model.kind, model.has_user_cutoff)
    ]


def list_changed_grade_paths(stored: Results, recomputed: Results) -> list[str]:
    """Return the paths that differ because `stored` predates the analysis of rating systems.

    That release back-tested challengers on the champion's grades, and did not test homogeneity.
    """
    if stored.rating is not None or recomputed.rating is None:
        return []
    paths = [f"models.{model.name}.grades" for model in recomputed.models if not model.grades]
    if len(stored.not_assessed) != len(recomputed.not_assessed):
        paths.append("not_assessed")
    if paths or recomputed.models[0].segments:
        paths += ["checks", "recommendation", "monitoring.baseline"]
    return paths


def restore_shuffled_folds(stored: Results, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with shuffled folds if `stored` predates forward chaining by period."""
    has_shuffled_folds = stored.setup.folds is not None and stored.setup.split is None
    return {**settings, "split": "random"} if has_shuffled_folds else dict(settings)


def has_slice_search(stored: Results) -> bool:
    """Return whether the release that wrote `stored` searched for weak slices."""
    return any("slice_search" in model.model_fields_set for model in stored.models)


def has_adaptive_bins(stored: Results) -> bool:
    """Return whether `stored` has fewer bands for small samples, and one scale for histograms."""
    return stored.setup.min_band_size is not None


def has_fast_tuning(stored: Results) -> bool:
    """Return whether `stored` tuned a threshold out of bag or on two folds."""
    return any(model.fit and model.fit.fast_tuning for model in stored.models)


def has_sparse_input(stored: Results) -> bool:
    """Return whether `stored` allowed a fit on a sparse matrix, which rounds differently."""
    return any(model.fit and model.fit.allows_sparse_input for model in stored.models)


def has_loaded_model_screening(stored: Results) -> bool:
    """Return whether `stored` screened the features of loaded models for leakage."""
    return any(model.fit and model.fit.screened_features is not None for model in stored.models)


def list_changed_tie_paths(stored: Results, recomputed: Results) -> list[str]:
    """Return the paths that differ because `stored` predates two corrections.

    That release omitted the variance from tied scores, and could round the bound of a
    score band past its neighbor. It is the last one without a slice search.
    """
    if has_slice_search(stored):
        return []
    paths = [
        f"models.{model.name}.bands[{index}].{bound}"
        for model, other in zip(stored.models, recomputed.models, strict=False)
        for index, (band, other_band) in enumerate(zip(model.bands, other.bands, strict=False))
        for bound in ("lowest", "highest")
        if getattr(band, bound) != getattr(other_band, bound)
    ]
    has_cap = Rule.from_string(stored.setup.rule).cap is not None
    has_costs = stored.data.no_flag_cost is not None
    if (has_cap or has_costs) and stored.comparisons != recomputed.comparisons:
        paths += ["comparisons", "recommendation"]
    return paths


def restore_segment_groups(stored: Results, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` with the groups of `stored`, which a baseline may have fixed."""
    if stored.setup.segment_bins is not None and stored.monitoring.baseline is None:
        return dict(settings)
    stored_bins = stored.setup.segment_bins or {}
    bins: dict[str, object] = {
        column: {"categorical": True} for column in settings.get("segments", ())
    }
    for column, record in stored_bins.items():
        bins[column] = {"edges": record.edges, "special_values": record.special_values}
    # A profiled input would take these edges too, but its own are not those of the segment.
    for column in (*settings.get("characteristics", ()), *settings.get("drifts", ())):
        if column in stored_bins:
            bins.pop(column, None)
    return {**settings, "bins": bins | settings.get("bins", {})}


def has_new_value_blocker(stored: Results, recomputed: Results) -> bool:
    """Return whether `stored` predates the blocker on value caught, and `recomputed` has it."""
    recommendation = recomputed.recommendation
    # The same release added `Stability.changes`.
    is_earlier = all(x.stability is None or x.stability.changes is None for x in stored.models)
    return (
        is_earlier
        and recommendation is not None
        and "catches_less_value" in recommendation.blockers
    )


def has_new_cost_test(stored: Results, recomputed: Results) -> bool:
    """Return whether `stored` predates the paired test of the user's cutoff on cost."""

    def is_tested(results: Results) -> bool:
        has_saving = any(x.recommended and x.recommended.cost_saving for x in results.models)
        return has_saving or any(check.reason == "no_cost_rule" for check in results.checks)

    return is_tested(recomputed) and not is_tested(stored)


def remove_checks(results: Results, code: str, scope: Scope) -> Results:
    """Return `results` without the checks of `code` in `scope`, or their findings."""

    def is_kept(record: Check | FindingKey) -> bool:
        return (record.code, record.scope) != (code, scope)

    monitoring = results.monitoring
    if baseline := monitoring.baseline:
        findings = {
            field: list(filter(is_kept, getattr(baseline, field)))
            for field in baseline.model_fields_set & _FINDING_KEY_FIELDS
        }
        baseline = baseline.model_copy(update=findings)
        monitoring = monitoring.model_copy(update={"baseline": baseline})
    log = results.findings_log
    return results.model_copy(
        update={
            "checks": list(filter(is_kept, results.checks)),
            "monitoring": monitoring,
            "findings_log": log and [entry for entry in log if entry.check != code],
        }
    )


def list_unscreened_importance_paths(stored: Results, recomputed: Results) -> list[str]:
    """Return the paths that differ because `stored` measured the importance of every feature."""
    feature_counts = {
        model.name: len(model.fit.importances) + len(model.fit.unmeasured_features)
        for model in recomputed.models
        if model.fit and model.fit.unmeasured_features
    }
    paths = [
        f"models.{model.name}.fit.{field}"
        for model in stored.models
        if model.fit and len(model.fit.importances) == feature_counts.get(model.name)
        for field in ("importances", "unmeasured_features", "boundary")
    ]
    if paths:
        # The importances of all models choose the features of each model's curves.
        paths += [
            f"models.{x.name}.partial_dependence" for x in stored.models if x.partial_dependence
        ]
    return paths


def list_omitted_feature_drift_paths(stored: Results, recomputed: Results) -> list[str]:
    """Return the paths that differ because `stored` has no drift for over 200 features."""
    if stored.monitoring.feature_drift or len(recomputed.monitoring.feature_drift) <= 200:
        return []
    indices = [index for index, check in enumerate(stored.checks) if check.code == "psi"]
    return ["monitoring.feature_drift", *(f"checks[{index}].moved_inputs" for index in indices)]


def list_revised_checks(stored: Results, recomputed: Results) -> list[tuple[str, Scope]]:
    """Return the code and scope of the checks that differ because `stored` predates revision 1.

    That revision checks each segment's Gini, passes no cutoff without a cap or costs or on
    immature costs, and does not report a passed test of homogeneity as lost.
    """
    if stored.setup.method_revision >= 1:
        return []
    keys = [
        (check.code, check.scope)
        for check in recomputed.checks
        if (check.code, check.scope) == ("gini_drop", "segment")
        or (check.code == "cutoff" and check.reason in (REASON_NO_OBJECTIVE, "immature_outcomes"))
    ]
    keys += [
        (check.code, check.scope)
        for check in stored.checks
        if (check.code, check.measure) == ("lost_check", "grade_homogeneity")
    ]
    return list(dict.fromkeys(keys))


def list_revised_paths(stored: Results, recomputed: Results) -> list[str]:
    """Return the paths that differ because `stored` predates revision 1 of the methods.

    That revision leaves a degenerate fit undefined, screens both of two balanced classes for
    leakage, and can block a recommendation for a reversed rival or a segment's Gini.
    """
    if stored.setup.method_revision >= 1:
        return []
    mismatches = [pair.path for pair in pair_values(stored, recomputed) if not pair.is_match]
    degenerate_prefixes = tuple(
        f"models.{model.name}." for model in recomputed.models if _has_degenerate_fit(model)
    )
    paths = [
        match.group()
        for path in mismatches
        if path.startswith(degenerate_prefixes) and (match := _FIT_FIELD_PATTERN.match(path))
    ]
    if min(totals := recomputed.data.class_totals) > _MIN_BALANCED_SHARE * sum(totals):
        paths += [path for path in mismatches if path.endswith(".revealed_rate")]
    if paths or _has_revised_blocker(recomputed):
        prefixes = _CONCLUSION_PATHS if paths else ("recommendation",)
        paths += [x for x in prefixes if any(path.startswith(x) for path in mismatches)]
    return list(dict.fromkeys(paths))


def _has_revised_blocker(results: Results) -> bool:
    if results.recommendation and "reversed_rival" in results.recommendation.blockers:
        return True
    return any(
        (x.code, x.scope, x.status) == ("gini_drop", "segment", "red") for x in results.checks
    )


def _has_degenerate_fit(model: ModelResults) -> bool:
    """Return whether a slope or an expected AUC of `model` is undefined for lack of a maximum."""
    groups = [*model.periods, *model.samples, *model.segments, *model.recent_segments]
    estimates = [
        *(x.slope for x in (model.calibration, *model.class_calibration, *groups) if x),
        *(period.expected_auc for period in model.periods),
    ]
    return model.is_constant or any(
        estimate and estimate.reason in ("constant_score", "no_convergence")
        for estimate in estimates
    )


def is_reworded_field(path: str) -> bool:
    """Return whether the value at `path` is a sentence in schema 1 and a code in schema 2."""
    return _REWORDED_FIELD_PATTERN.search(path) is not None


def find_changed_method(path: str, stored: Results, recomputed: Results) -> str | None:
    """Return the change of method that can explain a mismatch at `path`, if there is one."""
    changes = dict(_CHANGED_METHODS)
    data = stored.data
    if any(entry.reason in ("outcome", "immature") for entry in data.set_aside) or stored.features:
        changes["the rows of a segment"] = _MODEL_PREFIX + r"segments\b"
    if any(model.kind == "label" for model in stored.models):
        changes["the order of labels"] = r"^ranking\b|" + _MODEL_PREFIX + r"segments\b"
    if any(model.calibration is None for model in stored.models):
        changes["the order of grades"] = _MODEL_PREFIX + r"grades\b"
    if stored.setup.cluster is not None:
        changes["the tests under clusters"] = (
            _MODEL_PREFIX + r"(periods|stability|baseline|segments|calibration|grades)\b"
        )
    elif recomputed.setup.cluster is not None:
        changes["repeated ids as clusters"] = r"(?<!\.value)$"
    if stored.setup.sample_weight and sum(map(_has_zero_auc_variance, stored.models)) > 1:
        changes["the test of perfect or constant scores"] = r"^comparisons\b"
    is_positive_first = data.positive is not None and data.classes != sort_labels(data.classes)
    for model in stored.models:
        name = re.escape(model.name)
        if model.fit and model.fit.parameters.get("strategy") == "stratified":
            # Its random predictions depend on the order of the permuted rows.
            changes[f"the importances of {model.name}"] = rf"^models\.{name}\.fit\.importances\b"
        if model.fit and (model.fit.origin == "loaded" or is_positive_first):
            changes[f"the inputs of {model.name}"] = (
                rf"^(models\.{name}\.|comparisons|swaps|ranking)"
            )
    return next((name for name, pattern in changes.items() if re.search(pattern, path)), None)


def _has_zero_auc_variance(model: ModelResults) -> bool:
    """Return whether the scores of `model` are constant, or separate the classes."""
    auc = model.auc.value
    return auc is not None and (model.is_constant or min(auc, 1 - auc) < 1e-9)
