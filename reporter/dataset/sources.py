"""Reading a run's data, test file and outcomes into one table, with their provenance."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias, TypeGuard

import pyarrow as pa

from reporter.concurrency import run_in_background
from reporter.config import DatasetConfig
from reporter.config.locations import DatabaseUrl, Location
from reporter.dataset.exclusions import build_non_data_exclusions
from reporter.dataset.filters import filter_table
from reporter.dataset.join import (
    join_outcomes,
    reject_unselected_outcome_column,
    select_outcome_columns,
)
from reporter.dataset.periods import count_periods_after
from reporter.exceptions import ConfigError, DataError, quote_value
from reporter.io.base import DatabaseInput, DataSource, SourceDescription
from reporter.io.column_store import ColumnStore
from reporter.io.data_source import open_source, read_clean_table
from reporter.io.file_formats import is_sqlite_file
from reporter.io.fingerprint import compute_unordered_sha256
from reporter.io.saved_data import SAVED_FILE_NAMES, serialize_table
from reporter.io.table import (
    GROUP_SIZE_COLUMN,
    Aggregation,
    ColumnSelection,
    Table,
    concatenate_tables,
)
from reporter.io.values import NumberFormatMatches, parse_number_column, strip_percent_signs
from reporter.options import format_option
from reporter.results.metadata import (
    ExcludedRows,
    InputFile,
    OutcomeJoin,
    SavedData,
    SourceAggregation,
)

SourceRole: TypeAlias = Literal["data", "test", "outcomes"]

_ROW_LEVEL_KEYS = (
    "outcomes",
    "outcomes_query",
    "id",
    "cluster",
    "count",
    "model_column",
    "test",
    "save_predictions",
)
"""The keys that cannot apply to groups of rows."""


@dataclass(frozen=True)
class SourceRecord:
    """The provenance of one source."""

    role: SourceRole
    description: SourceDescription
    fingerprint: Future[str]
    """Computed on a background thread while the run continues."""

    def to_input_file(self) -> InputFile:
        """Wait for the fingerprint, and return the stored record."""
        return InputFile(
            role=self.role,
            name=self.description.name,
            sha256=self.fingerprint.result(),
            sheet=self.description.sheet,
            table_version=self.description.table_version,
        )


@dataclass
class SourceSummary:
    """The row counts and provenance of a run's sources. It references none of their columns."""

    records: list[SourceRecord] = field(default_factory=list)
    input_row_count: int = 0
    """The rows of the data and the test file, before aggregation and filtering."""
    exclusions: list[ExcludedRows] = field(default_factory=list)
    join: OutcomeJoin | None = None
    aggregation: SourceAggregation | None = None
    filtered_period_count: int = 0
    """The latest periods that `where` removed whole. They still count towards `outcome_lag`."""
    saved_data: list[SavedData] = field(default_factory=list)
    saved_files: dict[str, bytes] = field(default_factory=dict)
    """The content of each copy that `save_data` requests, by file name."""

    def get_input_files(self) -> list[InputFile]:
        """Wait for the fingerprints, and return each source's record, the data first."""
        return [record.to_input_file() for record in self.records]

    def get_locators(self) -> dict[str, str | list[str]]:
        """Return the value to record for each key that names sources, without any directory."""
        locators: dict[str, list[str]] = {}
        for record in self.records:
            if record.description.locator is not None:
                locators.setdefault(record.role, []).append(record.description.locator)
        return {role: names if names[1:] else names[0] for role, names in locators.items()}


def read_sources(
    data: object, config: DatasetConfig, selection: ColumnSelection
) -> tuple[Table, SourceSummary]:
    """Read `selection` from `data` and the test file, join the outcomes, and apply `where`.

    `data` is a tuple of locations to stack, or any one object that `open_source` accepts.
    """
    reader = _SourceReader(config)
    sources = _open_sources(data, config.query, config.table, "query")
    if config.aggregate or any(source.is_always_aggregated for source in sources):
        selection = replace(selection, aggregation=_build_aggregation(config))
    elif config.round_scores is not None:
        raise ConfigError(
            f"{format_option('round_scores')} requires {format_option('aggregate', True)}.",
            "Add it, or remove the rounding.",
        )
    has_outcomes_source = bool(config.outcomes or config.outcomes_query)
    if has_outcomes_source:
        selection = _make_target_optional(selection, config.target)

    optional_columns = (*selection.optional_columns, GROUP_SIZE_COLUMN)
    table = reader.read_role("data", sources, replace(selection, optional_columns=optional_columns))
    summary = reader.summary
    if selection.aggregation is None and GROUP_SIZE_COLUMN in table.columns:
        raise ConfigError(
            f"{table.name} is a saved copy of aggregated data: each row is a group of rows.",
            f"Add {format_option('aggregate', True)}.",
        )
    if selection.aggregation is not None:
        summary.aggregation = SourceAggregation(
            group_count=len(table), score_decimals=config.round_scores
        )
    if has_outcomes_source:
        table.columns.pop(config.target, None)
    if config.test is not None:
        test_selection = _require_columns_of(table, selection)
        test_table = reader.read_role("test", [open_source(config.test)], test_selection)
        test_sources = tuple(replace(source, is_test=True) for source in test_table.sources)
        table = _stack_tables([table, replace(test_table, sources=test_sources)], selection)
    if has_outcomes_source:
        # Without a location of their own, the outcomes are in the data's database.
        locations = config.outcomes or data
        outcome_sources = _open_sources(locations, config.outcomes_query, None, "outcomes_query")
        outcome_selection = select_outcome_columns(config)
        outcomes = reader.read_role("outcomes", outcome_sources, outcome_selection)
        if config.unmatched_outcome is not None and config.target not in outcomes.columns:
            all_columns = replace(outcome_selection, includes_other_columns=True)
            for source in outcome_sources:
                probe = read_clean_table(source, all_columns, allow_empty=True)
                reject_unselected_outcome_column(probe, config)
        table, summary.join = join_outcomes(table, outcomes, config)
    unfiltered = table
    table, filtered_rows = filter_table(table, config.conditions)
    summary.exclusions += filtered_rows
    if filtered_rows and config.outcome_lag is not None:
        summary.filtered_period_count = count_periods_after(unfiltered, table, config)
    return table, summary


def _open_sources(
    data: object, query: str | None, table_name: str | None, query_key: str
) -> list[DataSource]:
    items = data if isinstance(data, tuple) else (data,)
    databases = [item for item in items if _is_database(item)]
    if (query or table_name) and not databases:
        # A missing file gets its own error.
        open_source(items[0])
        raise ConfigError(
            f"{format_option(query_key if query else 'table')} requires a database, but the source "
            "is not one.",
            "Give a SQLAlchemy URL or a SQLite file.",
        )
    return [
        open_source(DatabaseInput(item, query, table_name) if _is_database(item) else item)
        for item in items
    ]


def _is_database(item: object) -> TypeGuard[Location]:
    return isinstance(item, DatabaseUrl) or (isinstance(item, Path) and is_sqlite_file(item))


def _build_aggregation(config: DatasetConfig) -> Aggregation:
    """Return the grouping request, or raise `ConfigError` for a key that needs single rows."""
    values = dict(config)
    keys = [key for key in _ROW_LEVEL_KEYS if values[key]]
    if any(model.model is not None for model in config.model_list):
        keys.insert(0, "models")
    if keys:
        raise ConfigError(
            f"{format_option(keys[0])} needs single rows, so it cannot apply to aggregated data.",
            f"Remove it, or fetch the rows: omit {format_option('aggregate', True)}, or call "
            "toArrow() on a Spark DataFrame.",
        )
    score_columns = [column for model in config.model_list for column in model.score_columns]
    exact_columns = [config.sample_weight, config.cost_fp, config.cost_fn, config.grade]
    exact_columns.append(config.previous_grade)
    exact_columns += [*config.segments, *(condition.column for condition in config.conditions)]
    shared_columns = [column for column in score_columns if column in exact_columns]
    if shared_columns and config.round_scores is not None:
        raise ConfigError(
            f"{format_option('round_scores')} would round {quote_value(shared_columns[0])}, which "
            "is also a weight, a cost, a grade, a segment or a filter.",
            "Select that column again under another name, and use the copy for the other role.",
        )
    return Aggregation(tuple(dict.fromkeys(score_columns)), config.round_scores)


def _make_target_optional(selection: ColumnSelection, target: str) -> ColumnSelection:
    """Select the target only so that a stale copy of it in the data cannot become a feature."""
    return replace(
        selection,
        outcome_column=None,
        text_columns=tuple(name for name in selection.text_columns if name != target),
        optional_columns=(target,),
    )


def _require_columns_of(table: Table, selection: ColumnSelection) -> ColumnSelection:
    """Return a selection that requires every column of `table`, and reads no others."""
    known_names = (*selection.column_names, GROUP_SIZE_COLUMN)
    other_names = tuple(name for name in table.columns if name not in known_names)
    return replace(
        selection,
        text_columns=selection.text_columns + other_names,
        includes_other_columns=False,
        dropped_columns=(),
        optional_columns=(),
    )


class _SourceReader:
    """Reads the sources of each role, and records them in `summary`."""

    def __init__(self, config: DatasetConfig) -> None:
        self.summary = SourceSummary()
        self._saves_data = config.save_data

    def read_role(
        self, role: SourceRole, sources: Sequence[DataSource], selection: ColumnSelection
    ) -> Table:
        """Return the rows of all `sources`, stacked by column name."""
        if len(sources) > 1:
            # A feature that is numeric in one file can be categorical in another.
            selection = replace(selection, converts_features=False)
        first = self._read_source(role, sources[0], selection)
        later_selection = _require_columns_of(first, selection)
        others = [self._read_source(role, source, later_selection) for source in sources[1:]]
        if others and role == "data":
            _reject_identical_sources(self.summary.records)
        table = _stack_tables([first, *others], selection)
        if self._saves_data:
            content_sha256 = compute_unordered_sha256(table.columns)
            self.summary.saved_data.append(SavedData(role=role, content_sha256=content_sha256))
            self.summary.saved_files[SAVED_FILE_NAMES[role]] = serialize_table(table)
        return table

    def _read_source(
        self, role: SourceRole, source: DataSource, selection: ColumnSelection
    ) -> Table:
        # No outcome may be known yet.
        table = read_clean_table(source, selection, allow_empty=role == "outcomes")
        # Copy the mapping, because later stages replace columns while the hash is computed.
        # The copy keeps their memory alive.
        snapshot = replace(
            table, columns=table.columns.copy() if source.hashes_columns else ColumnStore({})
        )
        fingerprint = run_in_background(partial(source.compute_fingerprint, snapshot))
        self.summary.records.append(SourceRecord(role, source.describe_origin(table), fingerprint))
        if role != "outcomes":
            self.summary.input_row_count += table.count_source_rows() + len(table.non_data_lines)
            self.summary.exclusions += build_non_data_exclusions(table)
        for name in selection.percent_columns:
            table.columns[name] = strip_percent_signs(table.columns[name])
        return table


def _reject_identical_sources(records: Sequence[SourceRecord]) -> None:
    names_by_hash: dict[str, str] = {}
    for record in records:
        digest, name = record.fingerprint.result(), record.description.name
        if digest in names_by_hash:
            raise DataError(
                f"{name} is a copy of {names_by_hash[digest]}, so its rows would count twice.",
                "Leave one of them out.",
            )
        names_by_hash[digest] = name


def _stack_tables(tables: Sequence[Table], selection: ColumnSelection) -> Table:
    if len(tables) == 1:
        return tables[0]
    # Each source has its own number and boolean formats, so convert those before concatenating.
    for name in tables[0].columns:
        is_text = name in (*selection.text_columns, *selection.optional_columns)
        columns = [table.columns[name] for table in tables]
        has_booleans = any(column.type == pa.bool_() for column in columns)
        if (is_text and not has_booleans) or any(map(_has_non_numeric_text, columns)):
            continue
        for table, column in zip(tables, columns, strict=True):
            if column.type == pa.bool_():
                table.columns[name] = column.cast(pa.int8())
            elif column.type == pa.string() and not is_text:
                numbers = parse_number_column(table, name, selection.read_config.decimal)
                table.columns[name] = pa.chunked_array([numbers])
    return concatenate_tables(tables)


def _has_non_numeric_text(column: pa.ChunkedArray) -> bool:
    if column.type != pa.string():
        return False
    return bool(NumberFormatMatches.from_column(column).is_non_numeric.any())
