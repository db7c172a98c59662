"""Building the `Dataset` of a run from its sources: predictions, features and exclusions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from reporter.arrays import IntArray, RowIndexer, make_row_indexer
from reporter.concurrency import map_parallel
from reporter.config import DatasetConfig, ModelConfig
from reporter.dataset.features import (
    FeatureColumn,
    FeatureKind,
    RawFeatures,
    parse_feature_column,
)
from reporter.dataset.inputs import spill_characteristics
from reporter.dataset.long_format import pivot_to_wide
from reporter.dataset.periods import build_period_counts
from reporter.dataset.roles import ParsedRows, RepeatedIds, parse_role_columns
from reporter.dataset.samples import group_rows_by_sample
from reporter.dataset.sources import SourceSummary, read_sources
from reporter.dataset.spilled_predictions import SpilledPredictions
from reporter.exceptions import ConfigError, DataError, quote_value
from reporter.io import limits
from reporter.io.arrow import from_mask
from reporter.io.table import ColumnSelection, Table
from reporter.io.values import normalize_text
from reporter.options import format_option
from reporter.predictions import Predictions, Role
from reporter.results.metadata import ExcludedRows, MergedLabel, SampleExclusion
from reporter.results.monitoring import PeriodCounts


@dataclass(frozen=True)
class FeatureRequirements:
    """The features that a run's models require from the data."""

    feature_kinds: Mapping[str, FeatureKind] = field(default_factory=dict)
    """The columns that saved models require, with the kind that each was trained on."""
    raw_feature_names: tuple[str, ...] = ()
    """The columns that the user's fitted models require, unconverted."""
    trains_on_raw: bool = False
    """Whether a model to be trained does its own preprocessing."""
    trains_on_typed: bool = False
    """Whether a model to be trained uses the built-in preprocessing."""
    label_sets: tuple[tuple[str, ...], ...] = ()
    """The class labels of each fitted model."""
    has_function: bool = False
    """Whether a fitted model names no inputs, and so takes all feature columns, unconverted."""

    @property
    def requires_training(self) -> bool:
        """Whether any model is trained in this run."""
        return self.trains_on_raw or self.trains_on_typed

    @property
    def requires_raw_features(self) -> bool:
        """Whether any model takes the unconverted columns."""
        return bool(self.raw_feature_names) or self.trains_on_raw or self.has_function


@dataclass(frozen=True, eq=False)
class UnfilteredRows:
    """The usable rows plus those with a missing cost or score, without the characteristics."""

    predictions: SpilledPredictions
    rows: RowIndexer
    usable_case_count: int


@dataclass(frozen=True, eq=False)
class Dataset:
    """The usable rows of a run. The reference sample's rows are already tuning rows."""

    predictions: Predictions
    """The targets, and the models that are columns of the data."""
    model_configs: tuple[ModelConfig, ...]
    features: dict[str, FeatureColumn]
    raw_features: RawFeatures | None
    candidate_features: tuple[str, ...]
    """The features available for training."""
    source_indices: IntArray | None
    """Each row's index in the source, if grouping by sample has changed their order."""
    ids: pa.ChunkedArray | None
    line_numbers: IntArray | None
    source_summary: SourceSummary
    pivoted_row_count: int
    """The number of rows that pivoting from long format removed."""
    exclusions: list[ExcludedRows]
    sample_exclusions: list[SampleExclusion]
    merged_labels: list[MergedLabel]
    period_counts: list[PeriodCounts]
    input_weight: float
    input_class_weights: list[float]
    repeated_ids: RepeatedIds | None
    unfiltered_rows: UnfilteredRows | None
    """None if no row is excluded for a missing cost or score."""
    has_known_classes: bool
    """False if the class labels are provisional, because the target column lacks them."""
    added_row_count: int = 0
    """The number of rows that `expand_counts` added."""
    function_features: tuple[str, ...] = ()
    """The inputs of a fitted model that names none."""
    parsed_raw_features: dict[str, FeatureColumn] = field(default_factory=dict)
    """The inputs of the user's fitted models that are not in `features`, if they can be parsed."""

    def expand_counts(self) -> "Dataset":
        """Repeat each row by its frequency weight, so that its cases can be split independently."""
        counts = self.predictions.targets.frequency_weights
        if counts is None:
            return self
        limits.check_limit(
            int(counts.sum()),
            limits.MAX_EXPANDED_ROWS,
            "The training data",
            f"cases after expanding {format_option('count')}",
            f"Pass the counts as {format_option('sample_weight')} instead.",
        )
        rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
        predictions = self.predictions[rows]
        targets = replace(predictions.targets, frequency_weights=None)
        return replace(
            self,
            predictions=replace(predictions, targets=targets),
            features={name: column[rows] for name, column in self.features.items()},
            raw_features=None if self.raw_features is None else self.raw_features[rows],
            parsed_raw_features={
                name: column[rows] for name, column in self.parsed_raw_features.items()
            },
            ids=None if self.ids is None else self.ids.take(rows),
            line_numbers=None if self.line_numbers is None else self.line_numbers[rows],
            added_row_count=int((counts - 1)[self.predictions.roles != int(Role.PENDING)].sum()),
        )


def load_dataset(
    data: object,
    config: DatasetConfig,
    requirements: FeatureRequirements,
    keeps_row_keys: bool = False,
) -> Dataset:
    """Read and parse `data`, which is any object that `open_source` accepts.

    `keeps_row_keys` retains the ids and line numbers even without `config.save_predictions`.
    """
    dataset = _build_dataset(data, config, requirements, keeps_row_keys or config.save_predictions)
    # Arrow's pool retains the memory of the unparsed columns, where NumPy cannot reuse it.
    pa.default_memory_pool().release_unused()
    return dataset


def build_column_selection(
    config: DatasetConfig, required_features: tuple[str, ...], all_features: bool
) -> ColumnSelection:
    """Select the columns that `config` names, and every other column if `all_features` is True.

    `required_features` are read as text, because the models that require them set their types.
    """
    models = config.model_list
    class_columns = (config.target, *(model.predicted for model in models if model.predicted))
    text_columns = [
        *class_columns,
        config.model_column,
        config.cluster,
        config.period,
        config.grade,
        config.previous_grade,
        *config.segments,
        *config.drifts,
        *required_features,
        config.id,
        config.sample,
        *(condition.column for condition in config.conditions),
    ]
    numeric_columns = [config.count, config.sample_weight, config.cost_fp, config.cost_fn]
    numeric_columns.append(config.exposure)
    numeric_columns += [column for model in models for column in model.score_columns]
    return ColumnSelection(
        config,
        outcome_column=config.target,
        text_columns=tuple(
            name for name in (*text_columns, *config.characteristics) if name is not None
        ),
        convertible_columns=tuple(set(config.characteristics).difference(text_columns)),
        # A cost is either a column name or a constant.
        numeric_columns=tuple(name for name in numeric_columns if isinstance(name, str)),
        includes_other_columns=all_features,
        dropped_columns=config.drops,
        feature_columns=config.features,
        # A column that is numeric in the data file can be categorical in the test file.
        converts_features=config.test is None,
        class_columns=class_columns,
        percent_columns=_list_percent_columns(config),
    )


def _list_percent_columns(config: DatasetConfig) -> tuple[str, ...]:
    """Return the score columns in which 12.5% is read as 12.5."""
    # In long format, all models in `kinds` share one score column.
    is_shared = config.model_column is not None and "percent" in config.kinds.values()
    return tuple(
        column
        for model in config.model_list
        if is_shared or config.get_kind(model) == "percent"
        for column in model.score_columns
    )


def _build_dataset(
    data: object, config: DatasetConfig, requirements: FeatureRequirements, keeps_row_keys: bool
) -> Dataset:
    table, source_summary = read_sources(data, config, _select_run_columns(config, requirements))
    if config.outcome_lag:
        remaining_lag = max(config.outcome_lag - source_summary.filtered_period_count, 0)
        config = config.model_copy(update={"outcome_lag": remaining_lag})
    unpivoted_row_count, model_configs = len(table), config.model_list
    limits.check_limit(
        len(model_configs),
        limits.MAX_MODELS,
        "The run",
        "models",
        "Split the models across several reports.",
        error_class=ConfigError,
    )
    if config.model_column is not None:
        table, model_configs = pivot_to_wide(table, config)

    candidates = _list_candidate_features(table, config) if requirements.requires_training else ()
    features = _parse_features(table, candidates, config, requirements)
    function_features = _list_function_features(table, config) if requirements.has_function else ()
    raw_features, parsed_raw_features = None, {}
    if requirements.requires_raw_features:
        training_names = candidates if requirements.trains_on_raw else ()
        raw_names = (*requirements.raw_feature_names, *training_names, *function_features)
        raw_features = RawFeatures.from_table(table, raw_names, config)
        parsed_raw_features = raw_features.parse_columns(
            table, [name for name in raw_names if name not in features], config
        )
    _reject_unused_bins(config, (*features, *requirements.raw_feature_names, *function_features))
    ids = table.columns.get(config.id or "") if keeps_row_keys else None

    predictions, parsed_rows = parse_role_columns(
        table, config, model_configs, requirements.label_sets
    )
    is_usable, usable_rows = parsed_rows.is_usable, make_row_indexer(parsed_rows.is_usable)
    # Free the unparsed columns before the characteristics are loaded and the usable rows copied.
    for name in set(table.columns).difference(config.characteristics):
        del table.columns[name]
    pa.default_memory_pool().release_unused()
    characteristics = spill_characteristics(table, config)
    period_counts = _summarize_periods(predictions, parsed_rows, config)
    unfiltered_rows = source_indices = None
    # A model that is run draws random rows by index, so its rows keep the order of the source.
    if predictions.samples is not None and requirements == FeatureRequirements():
        source_indices = group_rows_by_sample(predictions.samples, is_usable)
    if source_indices is not None:
        usable_rows = source_indices
    if ids is not None:
        ids = ids.filter(from_mask(is_usable)) if source_indices is None else ids.take(usable_rows)
    if not isinstance(usable_rows, slice):
        spilled = SpilledPredictions.from_predictions(predictions)
        # Free all rows before the usable ones are loaded, so that two copies never coexist.
        del predictions
        pa.default_memory_pool().release_unused()
        predictions = spilled.load_rows(usable_rows)
        if (parsed_rows.has_weight & ~is_usable).any():
            rows = make_row_indexer(parsed_rows.has_weight)
            unfiltered_rows = UnfilteredRows(spilled, rows, predictions.targets.case_count)
    characteristics = {name: column[usable_rows] for name, column in characteristics.items()}
    input_weight, input_class_weights = parsed_rows.exclusion_log.sum_weights()
    return Dataset(
        predictions=replace(predictions, characteristics=characteristics),
        model_configs=model_configs,
        features={name: column[usable_rows] for name, column in features.items()},
        raw_features=None if raw_features is None else raw_features[usable_rows],
        parsed_raw_features={
            name: column[usable_rows] for name, column in parsed_raw_features.items()
        },
        candidate_features=candidates,
        function_features=function_features,
        source_indices=source_indices if keeps_row_keys else None,
        ids=ids,
        line_numbers=table.get_line_numbers()[usable_rows] if keeps_row_keys else None,
        source_summary=source_summary,
        pivoted_row_count=unpivoted_row_count - len(table),
        exclusions=source_summary.exclusions + parsed_rows.exclusion_log.entries,
        sample_exclusions=parsed_rows.sample_exclusions,
        merged_labels=parsed_rows.merged_labels,
        period_counts=period_counts,
        input_weight=input_weight,
        input_class_weights=input_class_weights,
        repeated_ids=parsed_rows.repeated_ids,
        unfiltered_rows=unfiltered_rows,
        has_known_classes=parsed_rows.has_known_classes,
    )


def _select_run_columns(
    config: DatasetConfig, requirements: FeatureRequirements
) -> ColumnSelection:
    required_features = (
        *requirements.feature_kinds,
        *requirements.raw_feature_names,
        *(config.features if requirements.trains_on_raw or requirements.has_function else ()),
    )
    if normalize_text(config.target) in map(normalize_text, (*config.features, *required_features)):
        raise ConfigError(
            f"The target {quote_value(config.target)} cannot also be a feature.",
            "Remove it from the features.",
        )
    uses_other_columns = requirements.requires_training or requirements.has_function
    all_features = uses_other_columns and not config.features
    selection = build_column_selection(config, required_features, all_features)
    if requirements.requires_raw_features:
        return replace(selection, keeps_original=True, converts_features=False)
    if requirements.requires_training:
        return selection
    # These are the characteristics that have no other role.
    spilled_columns = set(selection.convertible_columns).difference(selection.numeric_columns)
    return replace(selection, spilled_columns=tuple(spilled_columns))


def _reject_unused_bins(config: DatasetConfig, feature_names: tuple[str, ...]) -> None:
    columns = (*config.characteristics, *config.drifts, *config.segments, *feature_names)
    for column in config.bins:
        if column not in columns:
            raise ConfigError(
                f"The bins of {quote_value(column)} have no effect, because it is not a "
                "characteristic, a drift column, a segment or a feature.",
                f"Add {format_option('characteristics', column)}, or remove it from bins.",
            )


def _list_candidate_features(table: Table, config: DatasetConfig) -> tuple[str, ...]:
    # A column that is only profiled, summed or filtered on remains available as a feature.
    role_config = config.model_copy(
        update={"drifts": (), "characteristics": (), "exposure": None, "where": ()}
    )
    role_columns = build_column_selection(role_config, (), all_features=False).column_names
    names = config.features or [name for name in table.columns if name not in role_columns]
    return tuple(name for name in names if name not in config.drops)


def _list_function_features(table: Table, config: DatasetConfig) -> tuple[str, ...]:
    """Return the candidate features and the segments, in the order of the source's columns."""
    # A breakdown by a column must not change what an already fitted model receives.
    names = _list_candidate_features(table, config.model_copy(update={"segments": ()}))
    original = table.sources[0].original
    if config.features or original is None:
        return names
    return tuple(sorted(names, key=original.column_indices.__getitem__))


def _parse_features(
    table: Table,
    candidates: tuple[str, ...],
    config: DatasetConfig,
    requirements: FeatureRequirements,
) -> dict[str, FeatureColumn]:
    """Parse the saved models' features as their stored kinds, and infer those of `candidates`."""
    kinds = dict.fromkeys(candidates) | dict(requirements.feature_kinds)

    def parse_feature(name: str) -> FeatureColumn:
        try:
            return parse_feature_column(table, name, config, kinds[name])
        except DataError:
            if requirements.trains_on_typed or name in requirements.feature_kinds:
                raise
            # The parsed column is only screened; the model receives the unconverted one.
            return parse_feature_column(table, name, config, "category")

    return dict(zip(kinds, map_parallel(parse_feature, list(kinds)), strict=True))


def _summarize_periods(
    predictions: Predictions, parsed_rows: ParsedRows, config: DatasetConfig
) -> list[PeriodCounts]:
    if predictions.periods is None:
        return []
    # Tuning rows that are later than the test rows are not part of the test file's history.
    rows: RowIndexer = (
        predictions.roles != int(Role.TUNING) if predictions.has_later_tuning_rows else slice(None)
    )
    if config.sample is not None and predictions.samples is not None:
        rows = predictions.samples.find_monitored_rows(predictions.periods)
    return build_period_counts(
        predictions.periods[rows],
        predictions.targets[rows],
        parsed_rows.is_usable[rows],
        parsed_rows.mature_period_count,
        parsed_rows.partial_weeks,
    )
