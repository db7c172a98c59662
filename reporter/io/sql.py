"""The data source for a database query or table. Importing this module imports SQLAlchemy."""

from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from reporter.io import aggregation
from reporter.io.aggregation import ScoreRounding, build_group_table, check_group_count
from reporter.io.base import DatabaseInput, DataSource, SourceDescription
from reporter.io.fingerprint import compute_unordered_sha256
from reporter.io.header import select_columns
from reporter.io.sql_connection import format_database_name, run_read_only
from reporter.io.sql_statements import (
    build_subquery,
    describe_columns,
    find_table,
    select_groups,
    select_rows,
)
from reporter.io.sql_values import concatenate_batches, convert_values, replace_missing_text
from reporter.io.table import (
    BATCH_ROW_COUNT,
    GROUP_SIZE_COLUMN,
    ColumnSelection,
    Table,
    build_table_from_columns,
)


class SqlSource(DataSource):
    """The rows of a query or a table, or their groups, read in one read-only transaction."""

    may_have_non_data_rows = False

    def __init__(self, database: DatabaseInput) -> None:
        self._database = database
        self._database_name = format_database_name(database.location)

    def read_columns(self, selection: ColumnSelection) -> Table:
        """Fetch the columns in `selection`, grouped by the database if it has an aggregation."""
        table = run_read_only(self._database.location, partial(self._read_table, selection))
        # The types were inferred from the values, as they are for a CSV file.
        return replace(table, source_types={})

    def compute_fingerprint(self, table: Table) -> str:
        """Hash the fetched columns, independently of the order of the rows."""
        return compute_unordered_sha256(table.columns)

    def describe_origin(self, table: Table) -> SourceDescription:
        """Name the database and the table. The query is recorded among the settings."""
        return SourceDescription(table.name, locator=self._database_name)

    def _read_table(self, selection: ColumnSelection, connection: sa.Connection) -> Table:
        relation, source_name = self._resolve_relation(connection)
        all_columns = describe_columns(connection, relation)
        indices = select_columns([column.name for column in all_columns], selection, source_name)
        columns = {name: all_columns[index] for name, index in indices.items()}
        if selection.aggregation is None:
            statement = select_rows(relation, columns)
            rows = _fetch_columns(connection, statement, list(columns), selection, source_name)
            return build_table_from_columns(rows, source_name)
        rounding = ScoreRounding.from_selection(selection)
        statement = select_groups(relation, columns, rounding, connection.dialect.name)
        statement = statement.limit(aggregation.MAX_GROUP_COUNT + 1)
        names = [*(name for name in columns if name != GROUP_SIZE_COLUMN), GROUP_SIZE_COLUMN]
        groups = _fetch_columns(connection, statement, names, selection, source_name)
        check_group_count(len(groups[GROUP_SIZE_COLUMN]), source_name)
        return build_group_table(groups, source_name)

    def _resolve_relation(self, connection: sa.Connection) -> tuple[sa.FromClause, str]:
        """Return what to select from, and its name in errors and in the report."""
        if self._database.query is not None:
            return build_subquery(self._database.query), f"{self._database_name} (query)"
        table = find_table(connection, self._database.table, self._database_name)
        return table, f"{self._database_name} (table {table.fullname})"


def _fetch_columns(
    connection: sa.Connection,
    statement: sa.Select[Any],
    names: list[str],
    selection: ColumnSelection,
    source_name: str,
) -> dict[str, pa.ChunkedArray]:
    """Run `statement`, and return its columns under `names`, converting one batch at a time."""
    rounded_names = ScoreRounding.from_selection(selection).columns
    na_values = selection.read_config.na_values
    batches: dict[str, list[pa.Array]] = {name: [] for name in names}
    with connection.execute(statement.execution_options(yield_per=BATCH_ROW_COUNT)) as result:
        rows = iter(result)
        # A list of row objects would survive into the oldest generation, and so make the garbage
        # collector scan the caller's whole heap after every few batches.
        while all_cells := list(chain.from_iterable(islice(rows, BATCH_ROW_COUNT))):
            for index, name in enumerate(names):
                cells = all_cells[index :: len(names)]
                values = (
                    replace_missing_text(cells, na_values, name, source_name)
                    if name in rounded_names
                    else cells
                )
                batches[name].append(convert_values(values, name, source_name))
    return {name: concatenate_batches(batches.pop(name)) for name in names}
