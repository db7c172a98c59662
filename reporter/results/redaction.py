"""Redaction of the names that only the omitted sections of a report would show."""

from typing import TypeVar

from reporter.results import Results
from reporter.results.checks import Check, Scope
from reporter.results.comparisons import SubsetDeficit
from reporter.results.findings_log import FailedScope
from reporter.results.models import ModelResults
from reporter.results.monitoring import FindingKey, InputDrift

WITHHELD_NAME = "(withheld)"
_SECTIONS_WITH_NAMES = frozenset({"segments", "slices", "rating", "stability", "models", "data"})

ScopedRecordT = TypeVar("ScopedRecordT", Check, SubsetDeficit, FindingKey, FailedScope)


def redact_omitted_sections(results: Results) -> Results:
    """Return `results` without the group, category and term names of the omitted sections.

    Every finding is kept, with `WITHHELD_NAME` as the name of its group.
    """
    if "characteristics" not in results.document.sections:
        results = _redact_characteristics(results)
    if "findings" not in results.document.sections:
        results = _redact_validator_text(results)
    omitted = _SECTIONS_WITH_NAMES - results.document.included_sections
    if not omitted:
        return results
    if "segments" in omitted:
        results = _redact_scope(results, "segment", ("segments", "recent_segments"))
        results = _redact_reference_groups(results)
        results = results.model_copy(update={"fairness_comparison": None})
    if "rating" in omitted:
        results = _redact_rating(_redact_scope(results, "grade", ("grades",)))
    elif "segments" in omitted and results.rating is not None:
        rating = results.rating.model_copy(update={"homogeneity": []})
        results = results.model_copy(update={"rating": rating})
    if "slices" in omitted:
        results = _redact_scope(results, "slice", ("weak_slices",))
    monitoring, data, models = results.monitoring, results.data, results.models
    if "stability" in omitted:
        monitoring = monitoring.model_copy(update={"drift": []})
    if omitted & {"stability", "rating"}:
        monitoring = monitoring.model_copy(update={"grade_mix": None})
    if omitted & {"data", "segments", "rating"}:
        class_labels = [merged for merged in data.merged_labels if merged.column == data.target]
        data = data.model_copy(update={"merged_labels": class_labels})
    if "models" in omitted:
        models = [_redact_coefficients(model) for model in models]
    return results.model_copy(update={"monitoring": monitoring, "data": data, "models": models})


def _redact_characteristics(results: Results) -> Results:
    """Remove the bins and category names, but keep the totals that page 1 quotes."""

    def redact_drift(drift: InputDrift) -> InputDrift:
        if (categories := drift.reference.categories) is None:
            return drift
        update = {"categories": [WITHHELD_NAME] * len(categories)}
        reference, latest = (x.model_copy(update=update) for x in (drift.reference, drift.latest))
        return drift.model_copy(update={"reference": reference, "latest": latest})

    if not (results.characteristics or results.monitoring.feature_drift):
        return results
    characteristics = [
        item.model_copy(update={"bins": [], "drift": redact_drift(item.drift)})
        for item in results.characteristics
    ]
    feature_drift = list(map(redact_drift, results.monitoring.feature_drift))
    monitoring = results.monitoring.model_copy(update={"feature_drift": feature_drift})
    return results.model_copy(update={"characteristics": characteristics, "monitoring": monitoring})


def _redact_validator_text(results: Results) -> Results:
    """Remove the validator's free text, but keep the ids and states that page 1 quotes."""
    entries = results.findings_log or []
    if not any(entry.source == "validator" for entry in entries):
        return results
    update = {"title": WITHHELD_NAME, "owner": None, "response": None}
    entries = [x.model_copy(update=update) if x.source == "validator" else x for x in entries]
    findings = [finding.model_copy(update=update) for finding in results.document.findings]
    document = results.document.model_copy(update={"findings": findings})
    return results.model_copy(update={"findings_log": entries, "document": document})


def _redact_reference_groups(results: Results) -> Results:
    if not results.setup.reference_groups:
        return results
    settings = dict(results.provenance.settings)
    settings.pop("reference_groups", None)
    # The command line names the groups too.
    provenance = results.provenance.model_copy(update={"settings": settings, "command": None})
    setup = results.setup.model_copy(update={"reference_groups": {}})
    return results.model_copy(update={"provenance": provenance, "setup": setup})


def _redact_rating(results: Results) -> Results:
    checks = [
        check.model_copy(update={"label": WITHHELD_NAME})
        if check.code == "grade_homogeneity"
        else check
        for check in results.checks
    ]
    settings = dict(results.provenance.settings)
    settings.pop("master_scale", None)
    provenance = results.provenance.model_copy(update={"settings": settings})
    return results.model_copy(update={"rating": None, "checks": checks, "provenance": provenance})


def _redact_coefficients(model: ModelResults) -> ModelResults:
    fit = model.fit and model.fit.model_copy(update={"coefficients": []})
    return model.model_copy(update={"fit": fit, "partial_dependence": []})


def _redact_scope(results: Results, scope: Scope, model_fields: tuple[str, ...]) -> Results:
    """Replace the subject names in `scope`, and empty the `model_fields` of each model."""

    def redact_names(records: list[ScopedRecordT]) -> list[ScopedRecordT]:
        return [
            _redact_name(record) if record.scope == scope and record.subject is not None else record
            for record in records
        ]

    if results.findings_log:
        entries = [
            entry.model_copy(update={"failed_scopes": redact_names(entry.failed_scopes)})
            for entry in results.findings_log
        ]
        results = results.model_copy(update={"findings_log": entries})
    baseline = results.monitoring.baseline
    if baseline is not None:
        baseline = baseline.model_copy(
            update={
                "new_findings": redact_names(baseline.new_findings),
                "worsened_findings": redact_names(baseline.worsened_findings),
                "cleared_findings": redact_names(baseline.cleared_findings),
            }
        )
    models = [
        model.model_copy(update={field: [] for field in model_fields}) for model in results.models
    ]
    comparisons = [
        comparison.model_copy(update={"deficits": redact_names(comparison.deficits)})
        for comparison in results.comparisons
    ]
    return results.model_copy(
        update={
            "models": models,
            "checks": redact_names(results.checks),
            "comparisons": comparisons,
            "monitoring": results.monitoring.model_copy(update={"baseline": baseline}),
        }
    )


def _redact_name(record: ScopedRecordT) -> ScopedRecordT:
    # These two codes compare a group with another, which `label` names.
    names_other_group = isinstance(record, Check) and record.code in ("fairness", "grade_order")
    fields = ("subject", "label") if names_other_group else ("subject",)
    return record.model_copy(update=dict.fromkeys(fields, WITHHELD_NAME))
