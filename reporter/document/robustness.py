"""The blocks on robustness and partial dependence, in the Models section."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from reporter.document import cells
from reporter.document.blocks import (
    Block,
    Cell,
    Evidence,
    Figure,
    Paragraph,
    Table,
    group_into_rows,
)
from reporter.document.charts import Axis, Chart, Layer, Line, Scatter, Style
from reporter.document.context import ReportContext
from reporter.document.formatting import format_amount, format_percent
from reporter.document.operating_points import describe_threshold
from reporter.results.models import ModelResults
from reporter.results.robustness import (
    MAX_AUC_LOSS,
    MAX_CHANGED_RATE,
    NOISE_LEVELS,
    PartialDependence,
    Robustness,
)

MAX_DEPENDENCE_FIGURES = 8
MAX_PLOTTED_CLASSES = 6
MAX_LABEL_LENGTH = 18
_FIGURE_HEIGHT = 140
_PROBABILITY_LABEL = "Mean probability"


def build_robustness_blocks(context: ReportContext) -> list[Block]:
    """Build the conclusion and a table for each perturbed model; nothing if there is none."""
    tested = [(model, model.robustness) for model in context.models if model.robustness]
    if not tested:
        return []
    tables = [
        replace(
            _build_noise_table(context, model, robustness),
            only_in_workbook=index > 0 and not context.is_detailed(model),
        )
        for index, (model, robustness) in enumerate(tested)
    ]
    return [Paragraph(_summarize_robustness(context), lead="Robustness."), *tables]


def _summarize_robustness(context: ReportContext) -> str:
    names_by_status: dict[str, list[str]] = defaultdict(list)
    for check in context.results.checks:
        if check.code == "robustness" and (check.limit is not None or check.status == "green"):
            names_by_status[check.status].append(str(check.model))
    verdicts = {
        "amber": "past the limits for",
        "not_assessed": "past the limits, but not significantly, for",
        "green": "within the limits for",
    }
    clauses = [
        f"{text} {context.format_model_names(names_by_status[status])}"
        for status, text in verdicts.items()
        if status in names_by_status
    ]
    text = (
        f"The effect of noise of {NOISE_LEVELS[0]} standard deviations in every feature is "
        f"{'; '.join(clauses) or 'not assessed'}. The limits are a convention: an AUC loss of "
        f"{MAX_AUC_LOSS}, and {format_percent(MAX_CHANGED_RATE, 0)} of the decisions changed, or "
        "the rate of the rarer decision if that is lower. Categories are resampled to an equal "
        "extent, and blanks stay blank."
    )
    if names := [model.name for model in context.models if model.fit is None]:
        text += f" Not tested, as given in the data: {context.format_model_names(names)}."
    return text


def _build_noise_table(
    context: ReportContext, model: ModelResults, robustness: Robustness
) -> Table:
    levels = robustness.levels
    statuses = [
        cells.build_check_status_cell(check)
        for check in context.results.checks
        if (check.code, check.model) == ("robustness", model.name)
    ]
    blank = cells.MISSING_CELL
    columns = {
        "Noise (standard deviations)": [Cell("None"), *(Cell(f"{x.noise}") for x in levels)],
        "AUC": cells.build_decimal_column([robustness.auc, *(x.auc for x in levels)]),
        "AUC loss": [blank, *cells.build_decimal_column(x.auc_loss for x in levels)],
        "Decisions changed": [blank, *cells.build_percent_column(x.changed_rate for x in levels)],
        "Status": [Cell(""), *(statuses or [blank]), *[Cell("")] * (len(levels) - 1)],
    }
    note = f"Paired, on {format_amount(robustness.case_count)} evaluated {context.case.plural}"
    if context.results.setup.folds:
        note += ", pooled over the folds"
    if (point := model.active_point) and point.threshold is not None:
        note += f", at the {describe_threshold(model, point)}"
    return Table(
        f"{model.name} under noise",
        *cells.tabulate_columns(columns),
        note=f"{note}.",
        evidence=[Evidence(["robustness"], model=model.name)],
    )


def build_dependence_blocks(context: ReportContext) -> list[Block]:
    """Build a figure for each feature and scale, and a workbook table of all the curves."""
    models = [model for model in context.models if model.partial_dependence]
    if not models:
        return []
    plotted = [model for model in models if context.is_detailed(model)] or models[:1]
    classes = context.results.data.classes
    curves: dict[tuple[str, str, bool], list[tuple[Style, str, PartialDependence]]] = {}
    for model in plotted if context.is_binary else plotted[:1]:
        for curve in model.partial_dependence:
            style, name = context.get_model_style(model), model.name
            if curve.label is not None:
                if (class_index := classes.index(curve.label)) >= MAX_PLOTTED_CLASSES:
                    continue
                style, name = context.get_class_style(class_index), f"{name}: {curve.label}"
            if model.kind == "percent":
                curve = curve.model_copy(update={"means": [mean / 100 for mean in curve.means]})
            key = curve.feature, _describe_scale(model), bool(curve.categories)
            curves.setdefault(key, []).append((style, name, curve))
    figures = [
        _build_dependence_figure(context, index, scale, series)
        for index, ((_, scale, _), series) in enumerate(curves.items(), start=1)
    ]
    rows = group_into_rows(figures[:MAX_DEPENDENCE_FIGURES], has_common_caption=True)
    return [*rows, _build_dependence_table(models)]


def _describe_scale(model: ModelResults) -> str:
    """Return the label of the y axis. Models with equal labels share a chart."""
    if model.kind in ("probability", "percent"):
        return _PROBABILITY_LABEL
    return "Rate of prediction" if model.kind == "label" else f"Mean score of {model.name}"


def _build_dependence_figure(
    context: ReportContext,
    index: int,
    scale: str,
    series: Sequence[tuple[Style, str, PartialDependence]],
) -> Figure:
    curves = [curve for _, _, curve in series]
    feature = curves[0].feature
    categories = list(dict.fromkeys(name for curve in curves for name in curve.categories))
    means = [mean for curve in curves for mean in curve.means]
    mean_axis = Axis.from_values(scale, means, is_proportion=scale == _PROBABILITY_LABEL)
    layers: list[Layer]
    if categories:
        # Category names fit only on the y axis, where the first is at the top.
        categories.reverse()
        labels = [
            name if len(name) <= MAX_LABEL_LENGTH else f"{name[: MAX_LABEL_LENGTH - 1]}…"
            for name in categories
        ]
        category_axis = Axis("", -0.5, len(labels) - 0.5, tick_labels=labels, keeps_all_labels=True)
        layers = [
            Scatter(curve.means, list(map(categories.index, curve.categories)), style)
            for style, _, curve in series
        ]
        chart = Chart(mean_axis, category_axis, layers, height=_FIGURE_HEIGHT)
    else:
        value_axis = Axis.from_values(feature, [x for curve in curves for x in curve.values])
        layers = [Line(curve.values, curve.means, style) for style, _, curve in series]
        layers += [
            Scatter(curve.values, curve.means, style, sizes=[2] * len(curve.values))
            for style, _, curve in series
        ]
        chart = Chart(value_axis, mean_axis, layers, height=_FIGURE_HEIGHT)
    caption = (
        f"The mean output on {format_amount(curves[0].case_count)} evaluated {context.case.plural} "
        "when the feature is set to each value that enough of them have. It describes the model, "
        "not a cause, and can mislead where features are correlated."
    )
    return Figure(
        f"partial-dependence-{index}",
        f"Partial dependence on {feature}",
        chart,
        caption,
        [(style, name) for style, name, _ in series],
    )


def _build_dependence_table(models: Sequence[ModelResults]) -> Table:
    rows = [
        (Cell(model.name), Cell(curve.feature), point, Cell(curve.label or ""), mean)
        for model in models
        for curve in model.partial_dependence
        for point, mean in zip(
            [*map(cells.build_threshold_cell, curve.values), *map(Cell, curve.categories)],
            map(cells.build_decimal_cell, curve.means),
            strict=True,
        )
    ]
    header = ("Model", "Feature", "Value", "Class", "Mean output")
    return Table("Partial dependence", header, rows, only_in_workbook=True)
