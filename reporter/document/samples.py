"""The tables of metrics by sample, for page 1 and for the Stability section."""

from collections.abc import Sequence
from dataclasses import replace

from reporter.document import cells
from reporter.document.blocks import Cell, Evidence, Table
from reporter.document.context import ReportContext
from reporter.document.group_statuses import build_group_status_cell, describe_hidden_cause
from reporter.results.models import ModelResults
from reporter.results.monitoring import SampleMetrics


def select_samples(model: ModelResults, max_samples: int | None) -> list[SampleMetrics]:
    """Return at most `max_samples` samples, always with the reference and the evaluation sample."""
    if max_samples is None:
        return model.samples
    return [*model.samples[:-1][: max_samples - 1], model.samples[-1]]


def build_sample_summary(context: ReportContext, max_samples: int | None = None) -> Table:
    """Build the table of the model in use for page 1, which omits the intervals."""
    model = context.monitored_model
    samples = select_samples(model, max_samples)
    columns = _build_columns(context, model, samples)
    for label in list(columns)[1:]:
        columns[label] = [replace(cell, detail="", footnote=None) for cell in columns[label]]
    note = _format_note(context, model)
    for sample in samples:
        check = context.get_worst_check(model, "sample", sample.name)
        if check and (cause := describe_hidden_cause(check, "sample", sample.name)):
            note += f" {sample.name} is {cause}"
    if len(samples) < len(model.samples):
        note += f" These are {len(samples)} of {len(model.samples)} samples."
    title = f"{context.abbreviate_model_names(model.name)} by sample"
    return Table(title, *cells.tabulate_columns(columns), note=note)


def build_sample_tables(context: ReportContext) -> list[Table]:
    """Build each model's table with intervals; only detailed models' tables are printed."""
    return [
        Table(
            f"{model.name} by sample",
            *cells.tabulate_columns(_build_columns(context, model, model.samples)),
            note=_format_note(context, model),
            only_in_workbook=not context.is_detailed(model),
            has_interval_note=True,
            evidence=[Evidence((), ["sample"], model.name)],
        )
        for model in context.models
        if model.samples
    ]


def _build_columns(
    context: ReportContext, model: ModelResults, samples: Sequence[SampleMetrics]
) -> dict[str, list[Cell]]:
    has_accuracy = model.kind == "label" or not context.is_binary
    return {
        "Sample": [Cell(sample.name, is_bold=sample.role == "evaluation") for sample in samples],
        "Rows": [cells.build_amount_cell(sample.rows) for sample in samples],
        context.event_rate_label: cells.build_percent_column(
            sample.event_rate for sample in samples
        ),
        "Gini": cells.build_decimal_column(sample.gini for sample in samples),
        "KS": cells.build_decimal_column(sample.ks for sample in samples),
        "Accuracy": cells.build_percent_column(s.accuracy for s in samples if has_accuracy),
        "O/E": cells.build_decimal_column((sample.observed_over_expected for sample in samples), 2),
        "PSI": [
            cells.MISSING_CELL
            if sample.role == "reference"
            else cells.build_decimal_cell(sample.psi)
            for sample in samples
        ],
        "Status": [_build_status_cell(context, model, sample) for sample in samples],
    }


def _build_status_cell(context: ReportContext, model: ModelResults, sample: SampleMetrics) -> Cell:
    cell = build_group_status_cell(context, model, "sample", sample)
    # A stable PSI alone must not show a sample without outcomes as passed.
    if cell.status == "green" and not sample.rows_evaluated:
        return cells.build_status_cell("not_assessed")
    return cell


def _format_note(context: ReportContext, model: ModelResults) -> str:
    reference, evaluation = model.samples[0].name, model.samples[-1].name
    note = f"PSI is against {reference}"
    if model.fit is not None and model.fit.origin == "trained":
        note += ", which is scored out of fold"
    if any(sample.observed_over_expected.value is not None for sample in model.samples):
        note = f"O/E is observed over expected. {note}"
    if context.results.is_drift_report:
        return f"{note}."
    return f"{note}. The conclusion rests on {evaluation}."
