"""The Summary section: page 1, with the verdict, key figures, ranking and findings."""

from dataclasses import replace

from reporter.document import cells
from reporter.document.blocks import Block, Cell, Table
from reporter.document.context import MAX_NAME_LENGTH, ReportContext
from reporter.document.drift_report import build_drift_table
from reporter.document.extras import SummaryContent, Tile
from reporter.document.findings import (
    build_findings,
    build_findings_table,
    describe_other_checks,
    summarize_inconclusive,
)
from reporter.document.findings_log import add_log_line
from reporter.document.formatting import (
    compute_interval_decimals,
    compute_threshold_decimals,
    format_amount,
    format_exact,
    format_percent,
    format_signed,
)
from reporter.document.next_steps import describe_next_steps
from reporter.document.operating_points import describe_rule
from reporter.document.period_changes import build_period_tiles, describe_period_tiles
from reporter.document.samples import build_sample_summary
from reporter.document.summary_layout import (
    build_summary_verdict,
    choose_summary_layout,
    has_all_findings,
    has_long_headline,
)
from reporter.document.threshold_summary import (
    build_threshold_cell,
    build_threshold_summary,
    get_caught_label,
)
from reporter.records import Estimate
from reporter.results.models import ModelResults
from reporter.results.performance import Cutoff, OperatingPoint, RecommendedThreshold
from reporter.text import format_list

MAX_TILE_NAME_LENGTH = 18
MIN_BAR_SPAN = 0.02
"""The minimum range of AUC that the interval bars cover."""


def build_blocks(context: ReportContext) -> list[Block]:
    """Build the ranking and findings tables, truncated to fit on page 1."""
    layout = choose_summary_layout(context)
    blocks: list[Block] = [build_ranking_table(context, layout.model_count)]
    if layout.has_threshold_summary:
        blocks.append(build_threshold_summary(context))
    if layout.sample_count:
        blocks.append(build_sample_summary(context, layout.sample_count))
    if findings := build_findings(context)[: layout.finding_count]:
        blocks.append(build_findings_table(findings, layout.detail_count))
    elif context.results.is_drift_report:
        # A block rather than template text, so that no custom template can print Green instead.
        status, title = cells.build_status_cell("not_assessed"), Cell("Performance", is_bold=True)
        detail = Cell("The checks that need no outcome raised no finding.")
        blocks.append(Table("Findings", (), [(status, title, detail)]))
    return add_log_line(context.results, blocks)


def build_extras(context: ReportContext) -> SummaryContent:
    """Build the content of page 1 other than its tables."""
    layout = choose_summary_layout(context)
    verdict, findings = build_summary_verdict(context, layout), build_findings(context)
    return SummaryContent(
        room=layout,
        facts=_build_header_fields(context),
        verdict=verdict,
        has_long_headline=has_long_headline(verdict),
        tiles=_build_tiles(context) if layout.has_tiles else [],
        has_findings=bool(findings) or context.results.is_drift_report,
        more_findings=len(findings) - layout.finding_count,
        holds_every_finding=has_all_findings(layout, findings),
        inconclusive=summarize_inconclusive(context),
        other_checks=describe_other_checks(context),
        next_step=describe_next_steps(context),
        tiles_caption=describe_period_tiles(context) if context.is_monitoring else "",
    )


def build_ranking_table(context: ReportContext, max_models: int | None = None) -> Table:
    """Build the table of the best `max_models` models (by default all) and the champion."""
    if context.results.is_drift_report:
        return build_drift_table(context, max_models)
    models, setup = context.select_top_models(max_models), context.results.setup
    columns = {
        "Model": [
            replace(
                cell, text=context.get_display_name(model.name), key=context.get_model_style(model)
            )
            for cell, model in zip(context.build_name_cells(models), models, strict=True)
        ]
    }
    notes = []
    has_aucs = any(model.auc.value is not None for model in models)
    if has_aucs:
        columns |= _build_auc_columns(context, models)
        notes.append("AUC runs from 0.5 for guessing to 1 for a perfect ranking.")
    if context.is_binary:
        columns |= _build_threshold_columns(context, models)
        notes.append(_format_threshold_note(context))
        if equal_volume_column := _build_equal_volume_column(context, models):
            columns["Caught at equal volume"] = equal_volume_column
            champion = context.abbreviate_model_names(str(setup.champion))
            notes.append(f"Equal volume is as many {context.flag.plural} as {champion} has today.")
        if setup.cost_fp is not None:
            notes.append("Cost is that of all errors on these rows.")
    if not (context.is_binary and has_aucs):
        columns |= _build_accuracy_columns(models)
    if len(context.models) > len(models):
        is_top = models[-1] is context.models[len(models) - 1]
        selection = f"the best {len(models)}" if is_top else str(len(models))
        notes.append(f"These are {selection} of {len(context.models)} models.")
    if example := next((x for x in context.abbreviations.values() if "…" in x), None):
        notes.append(f"Elsewhere, long names are shortened, as in “{example}”.")

    title = "Ranking" if len(models) > 1 else "Result"
    if context.incumbent and context.is_binary:
        title += f", at the recommended {'thresholds' if len(models) > 1 else 'threshold'}"
    note = " ".join(filter(None, notes))
    return Table(title, *cells.tabulate_columns(columns), note=note, has_interval_note=True)


def _build_auc_columns(context: ReportContext, models: list[ModelResults]) -> dict[str, list[Cell]]:
    aucs = [model.auc for model in models]
    columns = {"AUC" if context.is_binary else "Macro AUC": cells.build_decimal_column(aucs)}
    if len(models) > 1 and not context.has_long_names:
        columns[""] = _build_interval_bars(aucs)
    return columns


def _build_interval_bars(estimates: list[Estimate]) -> list[Cell]:
    """Build a bar per estimate, all on the same scale."""
    values = [
        value
        for estimate in estimates
        for value in (estimate.low, estimate.value, estimate.high)
        if value is not None
    ]
    origin = min(values)
    span = max(max(values) - origin, MIN_BAR_SPAN)

    def build_bar(estimate: Estimate) -> Cell:
        if estimate.value is None:
            return Cell("")
        low, value, high = (
            ((estimate.value if bound is None else bound) - origin) / span
            for bound in (estimate.low, estimate.value, estimate.high)
        )
        return Cell("", bar=(low, value, high))

    return [build_bar(estimate) for estimate in estimates]


def _build_threshold_columns(
    context: ReportContext, models: list[ModelResults]
) -> dict[str, list[Cell]]:
    # The table is at the recommended thresholds, so a model without one has no counts.
    points = [model.at_cutoff if model.kind == "label" else model.recommended for model in models]
    matrices = [point.confusion_matrix if point else None for point in points]
    return {
        "Threshold": cells.pad_decimals(
            [build_threshold_cell(model, model.recommended) for model in models]
        ),
        f"{get_caught_label(context)} (TP)": [
            cells.build_flagged_count_cell(matrix, actual_class=1) for matrix in matrices
        ],
        f"Wrongly {context.flagged} (FP)": [
            cells.build_flagged_count_cell(matrix, actual_class=0) for matrix in matrices
        ],
        "Cost": [
            cells.build_amount_cell(point.cost.value)
            if point and point.cost
            else cells.MISSING_CELL
            for point in points
        ],
    }


def _build_equal_volume_column(context: ReportContext, models: list[ModelResults]) -> list[Cell]:
    true_positives = {
        name: value
        for pair in context.results.comparisons
        if pair.criterion == "equal_volume"
        for test in pair.criterion_tests
        for name, value in ((pair.a, test.value_a), (pair.b, test.value_b))
    }
    if not true_positives:
        return []
    return [cells.build_amount_cell(true_positives[model.name]) for model in models]


def _build_accuracy_columns(models: list[ModelResults]) -> dict[str, list[Cell]]:
    points = [model.proposed_point for model in models if model.proposed_point]
    columns = {"Accuracy": cells.build_percent_column(point.accuracy for point in points)}
    if any(model.auc.value is None for model in models):
        columns["Balanced accuracy"] = cells.build_percent_column(
            point.get_metric("balanced_accuracy") for point in points
        )
    return columns


def _format_threshold_note(context: ReportContext) -> str:
    points = [model.recommended for model in context.models if model.recommended]
    if not points:
        return ""
    note = f"Each recommended threshold gives {describe_rule(context, context.results.setup.rule)}"
    if points[0].tuned_on == "training":
        return f"{note} on the {context.tuning_rows_noun}."
    return f"{note} on these same rows, so its counts are a little optimistic."


def _build_header_fields(context: ReportContext) -> dict[str, str]:
    data, setup = context.results.data, context.results.setup
    evaluated_rows = context.row_count_text
    if setup.folds:
        evaluated_rows += ", cross-validated" + (" by time" if setup.split == "time" else "")
    elif setup.split == "time":
        evaluated_rows += ", from the latest periods"
    fields = {"Data": data.file, "Evaluated": evaluated_rows}
    if test_names := [x.name for x in context.results.provenance.inputs if x.role == "test"]:
        test_files = format_list(test_names, max_items=3)
        is_trained = any(model.fit and model.fit.origin == "trained" for model in context.models)
        fields = {
            "Evaluated": f"{evaluated_rows} of {test_files}",
            "Training data" if is_trained else "Reference data": data.file,
        }
    if context.results.is_drift_report:
        del fields["Evaluated"]
        fields = ({"Data": test_files} if test_names else {}) | fields
        fields["Outcome"] = f"{data.target}, not yet mature"
    elif context.is_binary:
        base_rate = format_percent(data.class_proportions[-1])
        fields["Positive class"] = f"{data.target} = {data.positive} ({base_rate})"
    else:
        fields["Outcome"] = f"{data.target}, with {len(data.classes)} classes"
    if periods := context.results.monitoring.periods:
        period_range = _format_period_range([period.name for period in periods])
        mature_names = [period.name for period in periods if period.is_mature]
        if 0 < len(mature_names) < len(periods):
            period_range = f"outcomes {_format_period_range(mature_names)}; scores {period_range}"
        fields["Periods"] = period_range
    return fields


def _format_period_range(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} to {names[-1]}"


def _build_tiles(context: ReportContext) -> list[Tile]:
    """Build the key figures at the cut-off in use, or else at the recommended threshold."""
    if context.is_monitoring:
        return build_period_tiles(context)
    model, incumbent = context.primary_model, context.incumbent
    if incumbent and (point := incumbent.at_cutoff):
        return [
            _build_threshold_tile(context, "Cut-off", incumbent, point, "in use today"),
            *_build_rate_tiles(context, point, point.recall, point.get_metric("fpr")),
        ]
    if model.recommended and (model.auc.value or 0) > 0.5:
        return _build_recommended_tiles(context, model.recommended)
    if model.at_cutoff and not context.is_binary:
        return _build_multiclass_tiles(model.at_cutoff)
    return []


def _build_recommended_tiles(context: ReportContext, point: RecommendedThreshold) -> list[Tile]:
    if point.cross_fitted:
        recall, fpr = point.cross_fitted.recall, point.cross_fitted.fpr
    else:
        recall, fpr = point.recall, point.get_metric("fpr")
    interval, uncertainty = point.threshold_interval, ""
    if interval.low is not None:
        decimals = compute_threshold_decimals(interval)
        low, high = format_signed(interval.low, decimals), format_signed(interval.high, decimals)
        uncertainty = f"95% interval {low} to {high}"
    return [
        _build_threshold_tile(context, "Threshold", context.primary_model, point, uncertainty),
        *_build_rate_tiles(context, point, recall, fpr),
    ]


def _build_threshold_tile(
    context: ReportContext, label: str, model: ModelResults, point: OperatingPoint, uncertainty: str
) -> Tile:
    name = context.abbreviate_model_names(model.name)
    if len(name) <= MAX_TILE_NAME_LENGTH:
        label += f" for {name}"
    operator = "≤" if model.reverse else "≥"
    return Tile(label, f"{operator} {format_exact(point.rounded_threshold)}", uncertainty)


def _build_rate_tiles(
    context: ReportContext, point: OperatingPoint, expected_recall: Estimate, expected_fpr: Estimate
) -> list[Tile]:
    (true_negatives, false_positives), (false_negatives, true_positives) = point.confusion_matrix
    fpr = point.get_metric("fpr").value or 0
    fpr_decimals = (0 < fpr < 0.01) + (0 < fpr < 0.001)
    return [
        Tile(
            f"{get_caught_label(context)}: {format_percent(point.recall.value, 0)}",
            _format_count_of_total(true_positives, true_positives + false_negatives),
            _format_expected_range(expected_recall),
        ),
        Tile(
            f"Wrongly {context.flagged}: {format_percent(fpr, fpr_decimals)}",
            _format_count_of_total(false_positives, false_positives + true_negatives),
            _format_expected_range(expected_fpr),
        ),
    ]


def _build_multiclass_tiles(point: Cutoff) -> list[Tile]:
    reports = [report for report in point.per_class if report.support]
    weakest = min(reports, key=lambda report: report.recall.value or 0)
    tie_count = sum(report.recall.value == weakest.recall.value for report in reports)
    subject = weakest.label[:MAX_NAME_LENGTH]
    if tie_count > 1:
        subject = f"{tie_count} of {len(point.per_class)} classes"
    rates = {
        "Given the right class": point.accuracy,
        "Recall, averaged over the classes": point.recall,
        f"Lowest recall: {subject}": weakest.recall,
    }
    return [
        Tile(label, format_percent(rate.value), _format_expected_range(rate))
        for label, rate in rates.items()
    ]


def _format_count_of_total(count: float, total: float) -> str:
    return f"{format_amount(count)} of {format_amount(total)}"


def _format_expected_range(rate: Estimate) -> str:
    decimals = compute_interval_decimals([rate], 0, scale=100)
    low, high = format_percent(rate.low, decimals), format_percent(rate.high, decimals)
    return f"expect {low} to {high} on similar cases"
