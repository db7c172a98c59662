"""The Methods and sign-off section: definitions, limits, omissions, provenance and signatures."""

import json
from collections import defaultdict
from collections.abc import Iterator

from reporter.document.blocks import Block, Cell, Evidence, Glossary, Paragraph, Table
from reporter.document.check_details import describe_scope
from reporter.document.context import ReportContext
from reporter.document.formatting import format_count, to_sentence_case
from reporter.document.group_statuses import is_unassessed
from reporter.document.messages import CHECK_MESSAGES
from reporter.document.operating_points import list_operating_points
from reporter.document.reasons import (
    TOPIC_LABELS,
    describe_check_reason,
    describe_reason,
    normalize_code,
)
from reporter.metrics import DECISION_METRICS, SCORE_METRICS
from reporter.results import Results, checks
from reporter.results.rating import MAX_HOMOGENEITY_RATIO
from reporter.results.robustness import MAX_AUC_LOSS, MAX_CHANGED_RATE, NOISE_LEVELS
from reporter.rules import Rule
from reporter.shell import translate_command
from reporter.text import format_list

MAX_LISTED_INPUTS = 3

_CALIBRATION_TERMS = {
    "O/E": "observed over expected: events over the sum of the probabilities",
    "Intercept, slope": "logistic fit of outcomes to the probabilities’ logits",
    "Spiegelhalter": "test of the Brier score",
    "Hosmer-Lemeshow": "test of all bands together",
    "Jeffreys": "test of whether the mean probability is too low",
}
_CHARACTERISTIC_TERMS = {
    "WoE": "weight of evidence: log of a bin’s share of the negatives over that of the positives",
    "IV": "information value: sum, over the bins, of the difference in those shares times the WoE",
    "Marginal IV": "the IV, with each WoE reduced by the one that the model predicts",
    "CSI": "characteristic stability index: the PSI of an input, judged by the same limits",
}
_LIMIT_LABELS = {
    "psi": "PSI of the latest period",
    "gini_drop": "Relative loss of Gini since the reference",
    "calibration": "O/E, or calibration slope",
    "auc": "AUC",
}
_FIXED_LIMIT_DESCRIPTIONS: dict[str, str] = {
    "few_events": f"an outcome that occurs fewer than {checks.MIN_RELIABLE_CLASS_SIZE} times",
    "cutoff": (
        "significantly past the threshold rule’s bound, or costlier than no action, or with a "
        f"significant saving of over {checks.MAX_COST_SAVING:.0%} at the recommended threshold, "
        "or selecting no events or nearly all cases"
    ),
    "no_threshold": "no threshold meets the rule",
    "rows_set_aside": f"over {checks.MAX_EXCLUDED_RATE:.0%} of the cases, or of a class, set aside",
    "outcome_join": f"over {checks.MAX_EVENT_MISMATCH_RATE:.0%} of events without exactly one row",
    "perfect_score": f"an AUC of {checks.PERFECT_AUC} or more",
    "leakage": (
        f"an AUC of {checks.IMPLAUSIBLE_AUC} that is {checks.IMPLAUSIBLE_AUC_LEAD} above the "
        "champion’s or the next best model’s"
    ),
    "low_auc": f"an AUC significantly under {checks.MIN_USEFUL_AUC}",
    "grade_order": "a grade with a significantly lower event rate than the next better one",
    "grade_homogeneity": (
        f"an observed rate that differs significantly, by a factor over {MAX_HOMOGENEITY_RATIO}, "
        "between a segment and the rest of its grade"
    ),
    "fairness": f"a significant adverse impact ratio under {checks.MIN_ADVERSE_IMPACT_RATIO}",
    "weak_slice": "a slice significantly past the calibration limit, after recalibration",
    "robustness": (
        f"noise of {NOISE_LEVELS[0]} standard deviations that loses significantly over "
        f"{MAX_AUC_LOSS} of AUC, or changes significantly over {MAX_CHANGED_RATE:.0%} of the "
        "decisions or more than the rate of the rarer one"
    ),
    "input_drift": "an input past either limit of PSI",
    "missing_outcomes": (
        f"a period with {100 * checks.MAX_EXCESS_MISSING_RATE:g} points more missing "
        "outcomes than usual"
    ),
}
_FEATURE_LEAKAGE_DESCRIPTIONS = {
    "Leakage by a feature": (
        f"it alone has an AUC of {checks.LEAKAGE_AUC_AMBER} (red from {checks.LEAKAGE_AUC_RED}), "
        f"or identifies {checks.MAX_REVEALED_RATE:.0%} of a class that is not a clear majority"
    ),
}
_ROW_LEAKAGE_DESCRIPTIONS = {
    "Leakage of rows": (
        f"{checks.OVERLAP_RATE_AMBER:.0%} of the test rows are among the training rows (red from "
        f"{checks.OVERLAP_RATE_RED:.0%})"
    ),
}
_BREAKDOWN_PHRASES = {
    "segment": " in one or more segments",
    "grade": " in one or more grades",
    "class": " in one or more classes",
    "slice": " in one or more slices",
}
_CHECK_CODES_BY_TOPIC = {
    "calibration": "calibration",
    "calibration_tests": "calibration",
    "thresholds_calibration_gains": "calibration",
    "unseen_categories": "unseen_categories",
    "robustness": "robustness",
}
"""The check that each omitted topic already accounts for, and that is not listed again."""


def build_blocks(context: ReportContext) -> list[Block]:
    """Build the section."""
    not_assessed_tables = _build_not_assessed_table(context)
    return [
        _build_conclusion(context, has_omissions=bool(not_assessed_tables)),
        _build_intervals_paragraph(context),
        *_build_limits_table(context),
        _build_fixed_limits_list(context),
        *not_assessed_tables,
        _build_glossary(context),
        _build_provenance_table(context),
        _build_sign_off_table(context),
    ]


def _build_conclusion(context: ReportContext, has_omissions: bool) -> Paragraph:
    text = "The statuses rest on conventional limits"
    if user_count := sum(limit.set_by_user for limit in context.results.setup.limits.values()):
        text = (
            f"The statuses rest on {format_count(user_count, 'limit')} set by the user, and "
            "otherwise on conventional ones"
        )
    text += ", which are stated below"
    if has_omissions:
        text += " with what could not be assessed"
    return Paragraph(f"{text}.", is_conclusion=True)


def _build_glossary(context: ReportContext) -> Glossary:
    """Define only the terms that the report uses."""
    models = context.models
    metrics = [
        metric
        for metric in SCORE_METRICS
        if any(model.get_metric(metric.key).value is not None for model in models)
    ]
    if any(map(list_operating_points, models)):
        metrics += DECISION_METRICS
    terms = {metric.label: metric.description for metric in metrics}
    if any(model.bands for model in models):
        terms["Lift"] = "event rate over the overall rate"
    if any(model.calibration for model in models):
        terms |= _CALIBRATION_TERMS
    if any(model.periods or model.samples for model in models):
        terms["PSI"] = "sum, over the bands, of the change in share times the log of their ratio"
    if context.results.characteristics:
        terms |= _CHARACTERISTIC_TERMS
    if context.results.setup.folds and context.results.setup.split == "time":
        terms["Forward chaining"] = "each block of periods is scored by a fit to earlier ones"
    if context.results.comparisons:
        terms["Holm’s p"] = "corrected for the number of pairs tested"
    if context.has_decision_label:
        terms["Flag rate"] = "share of cases that are flagged"
    terms = {term: context.apply_labels(definition) for term, definition in terms.items()}
    return Glossary("Definitions", terms)


def _build_intervals_paragraph(context: ReportContext) -> Paragraph:
    setup, models = context.results.setup, context.models
    sentences = [
        "All are 95% intervals for the noise of sampling these rows; they do not cover a change "
        "in the population.",
        "Rates, F1 and average precision: Wilson. KS and balanced accuracy: Newcombe. MCC: the "
        "delta method on Fisher’s scale.",
    ]
    if context.results.is_drift_report and not models[0].samples:
        return Paragraph(f"{sentences[0]} Rates: Wilson.", lead="Intervals.")
    if setup.folds:
        sentences.append("AUC and Gini: the folds’ spread, with Nadeau and Bengio’s correction.")
        if setup.split == "time" and setup.cluster:
            sentences.append(
                "Clusters that recur across folds add their part of DeLong’s variance."
            )
    elif any(model.auc.value is not None for model in models):
        sentences.append(
            "AUC and Gini: DeLong’s variance on the logit scale, widened to Newcombe’s interval "
            "for small classes and extreme values."
        )
    if any(model.brier.value is not None for model in models) or setup.cost_fp is not None:
        sentences.append("Brier score, log loss and cost: the standard error on the log scale.")
    if any(model.calibration for model in models):
        sentences.append("Calibration intercept and slope: Wald.")
    if any(model.recommended for model in models):
        sentences.append("Thresholds: a bootstrap of binned counts.")
    if context.results.policy and context.results.policy.exposure:
        sentences.append("Share of value: Wilson, allowing for one more very large amount.")
    if 0 < context.results.data.smallest_class < 30:
        sentences.append("With under 30 cases in a class, Student’s t replaces the normal law.")
    if setup.sample_weight or setup.cluster:
        sentences.append(
            "Variances sum each row’s weighted influence, by cluster if there are any."
        )
    return Paragraph(" ".join(sentences), lead="Intervals.")


def _build_limits_table(context: ReportContext) -> list[Block]:
    assessed_codes = {check.code for check in context.results.checks if not is_unassessed(check)}
    labels = dict(_LIMIT_LABELS)
    if context.primary_model.samples:
        labels["psi"] = "PSI against the reference"
    rows = [
        (
            Cell(labels[code]),
            Cell(_describe_bounds(*limit.amber, as_percent=code == "gini_drop")),
            Cell(_describe_bounds(*limit.red, as_percent=code == "gini_drop")),
            Cell("the user" if limit.set_by_user else "convention"),
        )
        for code, limit in context.results.setup.limits.items()
        if code in assessed_codes or limit.set_by_user
    ]
    rule = Rule.from_string(context.results.setup.rule)
    if rule.is_budget and rule.cap is not None and "cutoff" in assessed_codes:
        is_count = rule.name == "max-flags"
        measure = context.flag_count_label.lower() if is_count else "flag rate"
        label = f"Budget: {measure} at the cut-off"
        bound = _describe_bounds(None, rule.cap, as_percent=not is_count)
        rows.append((Cell(label), Cell(f"significantly {bound}"), Cell("none"), Cell("the user")))
    if not rows:
        return []
    overall_levels = _format_significance_levels(checks.SIGNIFICANCE_LEVELS["overall"])
    period_levels = _format_significance_levels(checks.SIGNIFICANCE_LEVELS["period"])
    breakdown_levels = _format_significance_levels(checks.BREAKDOWN_SIGNIFICANCE_LEVELS)
    note = (
        "Conventions are not law, and the report file changes them. They apply only to a result "
        "that is also significant after Holm’s correction: for amber and red, at "
        f"{overall_levels} on all rows, {period_levels} in the latest period, and "
        f"{breakdown_levels} in each segment, grade, class and band (half that for a segment’s "
        "Gini). A user’s limit (not a cap, a budget or that Gini) goes by the estimate alone."
    )
    if context.primary_model.samples:
        note += (
            " The evaluation sample’s PSI and loss of Gini take the levels of the latest period, "
            "and other samples those of a segment."
        )
    return [Table("Limits applied", ("Check", "Amber", "Red", "Set by"), rows, note)]


def _describe_bounds(low: float | None, high: float | None, *, as_percent: bool) -> str:
    """Describe the values that violate a limit. A bound of None is open."""

    def format_bound(bound: float) -> str:
        return f"{100 * bound:g}%" if as_percent else f"{bound:g}"

    if low is not None and high is not None:
        return f"outside {format_bound(low)} to {format_bound(high)}"
    if low is not None:
        return f"under {format_bound(low)}"
    return "none" if high is None else f"over {format_bound(high)}"


def _format_significance_levels(levels: tuple[float, float]) -> str:
    return " and ".join(f"{100 * level:g}%" for level in levels)


def _build_fixed_limits_list(context: ReportContext) -> Glossary:
    codes = {check.code for check in context.results.checks}
    descriptions = {}
    for code, text in _FIXED_LIMIT_DESCRIPTIONS.items():
        if code in codes:
            descriptions[to_sentence_case(CHECK_MESSAGES[code].topic)] = context.apply_labels(text)
            results = context.results
            if code == "leakage" and (results.features or results.has_screened_loaded_model):
                descriptions |= _FEATURE_LEAKAGE_DESCRIPTIONS
            if code == "leakage" and results.features:
                descriptions |= _ROW_LEAKAGE_DESCRIPTIONS
    return Glossary("Fixed limits: each of these is amber", descriptions)


def _build_not_assessed_table(context: ReportContext) -> list[Block]:
    """Build one row for each combination of affected models and reason."""
    model_names: dict[tuple[str, str], list[str]] = {}
    for topic, reason, model_name in _iter_unassessed_topics(context.results):
        names = model_names.setdefault((topic, reason), [])
        if model_name and model_name not in names:
            names.append(model_name)
    topics_by_row: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (topic, reason_text), names in model_names.items():
        is_subset = 0 < len(names) < len(context.models)
        models_text = format_list(names, max_items=4) if is_subset else "all"
        topics_by_row[models_text, reason_text].append(topic)
    rows = [
        (Cell("; ".join(topics)), Cell(models_text), Cell(context.apply_labels(reason_text)))
        for (models_text, reason_text), topics in topics_by_row.items()
    ]
    header, evidence = ("Analysis", "Models", "Reason"), [Evidence(["lost_check"])]
    return [Table("Not assessed", header, rows, evidence=evidence)] if rows else []


def _iter_unassessed_topics(results: Results) -> Iterator[tuple[str, str, str | None]]:
    """Yield the label, reason and model name of each omission and unassessed check."""
    covered_checks = set()
    scaled_models = {
        model.name
        for model in results.models
        if model.grade_total and model.grade_total.master_probability
    }
    for omission in results.not_assessed:
        label = TOPIC_LABELS.get(omission.topic, omission.topic)
        if omission.model in scaled_models and omission.topic == "calibration":
            label += ", other than that of the master scale"
        if omission.row_count:
            label += f" ({omission.row_count:,})"
        reason = describe_reason(omission.reason)
        if (omission.topic, omission.reason) == (
            "thresholds_calibration_gains",
            "two_classes_only",
        ):
            # Calibration by class exists, but needs probabilities.
            yield TOPIC_LABELS["thresholds_gains"], reason, omission.model
            label, reason = TOPIC_LABELS["calibration"], describe_reason("no_probability")
        yield label, reason, omission.model
        if code := _CHECK_CODES_BY_TOPIC.get(normalize_code(omission.topic)):
            covered_checks.add((code, omission.model))
    columns_by_reason: dict[str, list[str]] = defaultdict(list)
    for check in results.checks:
        # The footnote of a table by band gives the reason for its bands.
        if (
            check.scope != "band"
            and is_unassessed(check)
            and (check.code, check.model) not in covered_checks
        ):
            if check.code == "input_drift" and check.subject is not None:
                columns_by_reason[describe_check_reason(check)].append(check.subject)
                continue
            topic = to_sentence_case(CHECK_MESSAGES[check.code].topic)
            scope = _BREAKDOWN_PHRASES.get(check.scope) or describe_scope(check)
            yield topic + scope, describe_check_reason(check), check.model
    for reason, columns in columns_by_reason.items():
        yield f"Input drift in {format_list(columns, MAX_LISTED_INPUTS)}", reason, None


def _build_provenance_table(context: ReportContext) -> Table:
    provenance = context.results.provenance
    fields = {
        **_format_commands(provenance.command),
        "Settings": "; ".join(
            f"{key} = {_format_setting(value)}" for key, value in provenance.settings.items()
        ),
        "Versions": ", ".join(f"{name} {version}" for name, version in provenance.versions.items()),
    }
    rows = [(Cell(label), Cell(text)) for label, text in fields.items() if text]
    note = "The PDF carries results.json as an attachment, with every figure at full precision."
    return Table("How to repeat this report", (), rows, note, look="verbatim")


def _format_setting(value: object) -> str:
    # In a setting by model, the empty key holds the value for all models without their own.
    if isinstance(value, dict) and "" in value:
        overrides = {name: override for name, override in value.items() if name}
        prefix = f"{_format_setting(overrides)}, otherwise " if overrides else ""
        return prefix + _format_setting(value[""])
    return json.dumps(value, ensure_ascii=False)


def _build_sign_off_table(context: ReportContext) -> Table:
    document, data = context.results.document, context.results.data
    signatories = {
        "Prepared by": document.sign_off.prepared,
        "Reviewed by": document.sign_off.reviewed,
        "Approved by": document.sign_off.approved,
    }
    rows = [
        (Cell(role), Cell(name or ""), Cell(""), Cell("")) for role, name in signatories.items()
    ]
    note = (
        f"For “{document.title}” of {document.date}, on data whose SHA-256 begins "
        f"{data.sha256[:12]}. "
        "This report is evidence for a validation; it does not itself approve a model."
    )
    return Table("Sign-off", ("Role", "Name", "Date", "Signature"), rows, note, look="form")


def _format_commands(command: str | None) -> dict[str, str]:
    if command is None:
        return {"Command": "made from Python, with the settings below"}
    # A page collapses line breaks, after which an SQL comment would extend to the end.
    if "\n" in command:
        return {"Command": "has several lines; see provenance.command in results.json"}
    return {
        f"Command ({shell})" if shell else "Command": text
        for shell, text in translate_command(command).items()
    }
