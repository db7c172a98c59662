"""The search for weak slices over the segments, characteristics and features of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from reporter.analyses.base import Analysis, AnalysisContext
from reporter.arrays import Categories, Column, FloatArray, make_row_indexer
from reporter.concurrency import iter_parallel, map_parallel
from reporter.config.bins import BinConfig
from reporter.predictions import Role, Targets
from reporter.results.slices import SliceCondition, SliceSearch, WeakSlice
from reporter.spill import SpilledColumn, count_concurrent_loads
from reporter.stats.binning import MISSING_LABEL, NumericBins
from reporter.stats.individuals import count_individuals
from reporter.stats.intervals import transform_estimate
from reporter.stats.undefined import REASON_LABELS_ONLY, REASON_TWO_CLASSES_ONLY
from reporter.stats.variance import tabulate_classes

if TYPE_CHECKING:
    from reporter.stats.slice_search import SelectedSlice

TOPIC = "weak_slice"
MAX_COLUMNS = 30
MAX_BINS = 20
QUANTILE_COUNT = 4
MIN_SLICE_CASES = 30
POOLED_LABEL = "(other values)"


@dataclass(frozen=True)
class ModelSlices:
    """One model's search and its weak slices; `search` is None if the model was not searched."""

    search: SliceSearch | None
    weak_slices: list[WeakSlice]


def _collect_columns(context: AnalysisContext) -> dict[str, Column | SpilledColumn]:
    """Return the segments, then the characteristics, then the features, on all rows."""
    predictions = context.predictions
    columns: dict[str, Column | SpilledColumn] = dict(predictions.segments)
    for name, column in (*predictions.characteristics.items(), *context.options.features.items()):
        columns.setdefault(name, column)
    return columns


def _compute_slices(context: AnalysisContext) -> list[ModelSlices] | None:
    predictions = context.predictions
    if len(predictions.classes) > 2:
        context.omissions.add_entry(TOPIC, REASON_TWO_CLASSES_ONLY)
        return None
    rows = make_row_indexer(predictions.roles == int(Role.EVALUATION))
    evaluated = predictions.select_roles(Role.EVALUATION)
    targets = evaluated.targets.drop_singleton_clusters()
    if not all(context.evaluation.class_totals):
        context.omissions.add_entry(TOPIC, "single_class")
        return None
    scores = {}
    for output, model in zip(evaluated.models, context.evaluation.models, strict=True):
        if output.has_threshold and not model.is_constant:
            scores[output.name] = output.scores
        else:
            reason = "constant_score" if output.has_threshold else REASON_LABELS_ONLY
            context.omissions.bind_model(output.name).add_entry(TOPIC, reason)
    if not scores:
        return None

    columns, options = _collect_columns(context), context.options
    names = list(columns)[:MAX_COLUMNS]
    min_cases = max(MIN_SLICE_CASES, options.min_group_size)

    def load_and_bin(name: str) -> Categories:
        column = columns[name][rows]
        values = column.load_values() if isinstance(column, SpilledColumn) else column
        return bin_column(values, targets, min_cases, options.bins.get(name))

    binned = iter_parallel(load_and_bin, names, count_concurrent_loads(len(predictions.targets)))
    slice_count, weak_slices = search_slices(names, binned, scores, targets, min_cases)
    if not slice_count:
        context.omissions.add_entry(TOPIC, "no_slices")
        return None
    search = SliceSearch(
        columns=names,
        skipped_column_count=len(columns) - len(names),
        slice_count=slice_count,
        min_cases=min_cases,
    )
    return [
        ModelSlices(search if output.name in scores else None, weak_slices.get(output.name, []))
        for output in predictions.models
    ]


def bin_column(
    column: Column, targets: Targets, min_cases: int, config: BinConfig | None = None
) -> Categories:
    """Return `column` in at most `MAX_BINS` bins: quartiles, the user's bins, or categories.

    The bins that are not among the largest, or have fewer than `min_cases`, are pooled.
    """
    if isinstance(column, Categories):
        column = column.fill_missing(MISSING_LABEL)
    elif config is not None and config.edges:
        column = NumericBins(config.edges, config.special_values).to_categories(column)
    else:
        special_values = config.special_values if config else ()
        bins = NumericBins.from_quantiles(column, targets, QUANTILE_COUNT, special_values)
        column = bins.to_categories(column)
    counts = count_individuals(column, replace(targets, clusters=None))
    largest = np.argsort(-counts, kind="stable")[: MAX_BINS - 1]
    kept = np.sort(largest[counts[largest] >= min_cases])
    names = tuple(column.names[code] for code in kept)
    if counts[kept].sum() < counts.sum():
        names += (POOLED_LABEL,)
    elif np.array_equal(kept, np.arange(len(kept))):
        return replace(column, names=names)
    new_codes = np.full(len(counts), len(names) - 1)
    new_codes[kept] = np.arange(len(kept))
    return column.remap_codes(new_codes.tolist(), names)


def search_slices(
    names: Sequence[str],
    columns: Iterable[Categories],
    scores: dict[str, FloatArray],
    targets: Targets,
    min_cases: int,
) -> tuple[int, dict[str, list[WeakSlice]]]:
    """Return the number of slices of the binned `columns`, and the weak ones by model name."""
    # Import lazily so that a run without columns to search does not load these modules.
    from reporter.stats.slice_search import SliceSelector, find_tested_slices
    from reporter.stats.slice_tests import WeightedOutcomes, assign_strata
    from reporter.stats.slice_totals import SliceGrid

    grid = SliceGrid(columns)
    case_counts = grid.sum_slices(lambda rows: [targets[rows].frequency_weights])[0]
    is_tested = find_tested_slices(case_counts, targets.case_count, min_cases)
    if not is_tested.any():
        return 0, {}
    conditions = [
        SliceCondition(column=name, value=value)
        for name, bin_names in zip(names, grid.bin_names, strict=True)
        for value in bin_names
    ]
    outcomes = WeightedOutcomes.from_targets(targets)
    all_strata = map_parallel(
        lambda name: assign_strata(scores[name], targets),
        list(scores),
        count_concurrent_loads(len(targets)),
    )
    weak_slices = {}
    for name, strata in zip(scores, all_strata, strict=True):
        selector = SliceSelector(grid, is_tested, outcomes, strata, len(scores))
        weak_slices[name] = [
            _build_weak_slice(selected, conditions, targets)
            for selected in selector.select_slices()
        ]
    return int(is_tested.sum()), weak_slices


def _build_weak_slice(
    selected: "SelectedSlice", conditions: list[SliceCondition], targets: Targets
) -> WeakSlice:
    members = targets[selected.rows]
    table = tabulate_classes(members, 2)
    event_rate = table.estimate_proportion([False, True], [True, True], "no_cases")
    expected_rate = selected.expected_events / members.total_weight
    return WeakSlice(
        conditions=[conditions[index] for index in selected.conditions],
        cases=members.total_weight,
        individuals=members.case_count if members.clusters is None else members.dense_clusters[1],
        observed_events=float(table.totals[1]),
        expected_events=selected.expected_events,
        observed_over_expected=transform_estimate(event_rate, lambda rate: rate / expected_rate),
        z=selected.z,
        p_adjusted=selected.p_adjusted,
    )


def _is_applicable(context: AnalysisContext) -> bool:
    has_columns = context.options.searches_slices and bool(_collect_columns(context))
    return has_columns and context.predictions.has_evaluation_rows


SLICES = Analysis(_compute_slices, requires=(_is_applicable,))
