"""Building the SELECT statements around the user's query or table."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from reporter.exceptions import ConfigError, DataError, quote_value, suggest_name
from reporter.io.aggregation import ScoreRounding
from reporter.io.table import GROUP_SIZE_COLUMN
from reporter.options import format_option

_POSTGRESQL_REAL_OID = 700
_TOKEN_PATTERN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    | [Ee]'(?:[^'\\]|\\.|'')*' | '[^']*' | "[^"]*" | `[^`]*`
    | (?P<dollar_tag>\$\w*\$).*?(?P=dollar_tag)
    | \w[\w$]* | \S""",
    re.DOTALL | re.VERBOSE,
)


class ResultColumn(NamedTuple):
    """A column of the query or table, as the driver describes it."""

    name: str
    type_code: object

    def to_expression(self) -> sa.ColumnElement[Any]:
        """Return a reference to the column, whose name is always quoted."""
        return sa.column(sa.quoted_name(self.name, quote=True))


def build_subquery(query: str) -> sa.FromClause:
    """Return `query` as a subquery, where no database accepts a statement that writes."""
    tokens = [token for token in _TOKEN_PATTERN.finditer(query) if not token["comment"]]
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    if not tokens or any(token[0] == ";" for token in tokens):
        raise ConfigError(
            f"The query has {'several statements' if tokens else 'no statement'}.",
            "Give one SELECT statement; use WITH for intermediate results.",
        )
    # SQLAlchemy takes an unescaped colon for the start of a parameter.
    escaped_text = query[: tokens[-1].end()].replace(":", r"\:")
    return sa.text(escaped_text).columns().subquery("reporter_source")


def find_table(connection: sa.Connection, name: str | None, database_name: str) -> sa.TableClause:
    """Return the table or view `name`, which may be "schema.table"; if None, the only one."""
    inspector, schema = sa.inspect(connection), None
    if name is not None and "." in name and not inspector.has_table(name):
        schema_name, _, table_name = name.rpartition(".")
        if schema := _match_name(schema_name, inspector.get_schema_names()):
            name = table_name
    # The lists omit some relations, such as materialized views and foreign tables.
    if name is not None and inspector.has_table(name, schema):
        return sa.table(name, schema=schema)
    names = sorted(inspector.get_table_names(schema) + inspector.get_view_names(schema))
    if not names:
        raise DataError(
            f"{database_name} has no tables in the {schema or 'default'} schema.",
            f"Check the database, or give {format_option('table', 'SCHEMA.TABLE')}.",
        )
    if name is None and len(names) > 1:
        raise DataError(
            f"{database_name} has {len(names)} tables, and no query or table is given.",
            f"Give {format_option('table')} or {format_option('query')}, or for outcomes "
            f"{format_option('outcomes_query')}. {suggest_name('', names)}",
        )
    match = names[0] if name is None else _match_name(name, names)
    if match is None:
        raise DataError(
            f"{database_name} has no table {quote_value(name)}.", suggest_name(str(name), names)
        )
    return sa.table(match, schema=schema)


def _match_name(name: str, candidates: Sequence[str]) -> str | None:
    """Return `name` if it is among `candidates`, or else the only one that differs in case."""
    matches = [candidate for candidate in candidates if candidate.casefold() == name.casefold()]
    return name if name in matches else matches[0] if len(matches) == 1 else None


def describe_columns(connection: sa.Connection, relation: sa.FromClause) -> list[ResultColumn]:
    """Return the columns of `relation`, without reading a row."""
    statement = sa.select(sa.text("*")).select_from(relation).where(sa.false())
    # A server-side cursor takes one statement only, whatever `build_subquery` overlooked.
    with connection.execute(statement.execution_options(stream_results=True)) as result:
        columns = [ResultColumn(entry[0], entry[1]) for entry in result.cursor.description]
    if connection.dialect.name != "sqlite":
        return columns
    # SQLite renames a subquery's second "score" to "score:1", which would hide the ambiguity.
    names = {column.name for column in columns}
    return [
        column._replace(name=match[1])
        if (match := re.fullmatch(r"(.*):\d+", column.name)) and match[1] in names
        else column
        for column in columns
    ]


def select_rows(relation: sa.FromClause, columns: Mapping[str, ResultColumn]) -> sa.Select[Any]:
    """Return the statement that fetches `columns`, in order."""
    return _select_labelled(relation, [column.to_expression() for column in columns.values()])


def select_groups(
    relation: sa.FromClause,
    columns: Mapping[str, ResultColumn],
    rounding: ScoreRounding,
    dialect_name: str,
) -> sa.Select[Any]:
    """Return the statement that fetches the distinct values of `columns`, then each group's size.

    If `columns` has `GROUP_SIZE_COLUMN`, the rows are groups already, and their sizes are summed.
    """
    expressions = [
        _round_score(column, rounding, dialect_name)
        if name in rounding.columns
        else column.to_expression()
        for name, column in columns.items()
    ]
    # A subquery, because GROUP BY cannot repeat an expression that has parameters.
    rows = _select_labelled(relation, expressions).subquery("reporter_rows")
    keys = dict(zip(columns, rows.c, strict=True))
    sizes = keys.pop(GROUP_SIZE_COLUMN, None)
    group_size = sa.func.count() if sizes is None else sa.func.sum(sizes)
    return sa.select(*keys.values(), group_size).group_by(*keys.values())


def _select_labelled(
    relation: sa.FromClause, expressions: Sequence[sa.ColumnElement[Any]]
) -> sa.Select[Any]:
    labelled = [item.label(f"reporter_{index}") for index, item in enumerate(expressions)]
    return sa.select(*labelled).select_from(relation)


def _round_score(
    column: ResultColumn, rounding: ScoreRounding, dialect_name: str
) -> sa.ColumnElement[Any]:
    def to_double(value: object) -> sa.ColumnElement[Any]:
        return sa.cast(value, sa.Double)

    original = column.to_expression()
    # Through text, float32 0.285 becomes float64 0.285, as it does when it is fetched.
    is_float32 = dialect_name == "postgresql" and column.type_code == _POSTGRESQL_REAL_OID
    score = to_double(sa.cast(original, sa.Text) if is_float32 else original)
    scale = to_double(rounding.scale)
    rounded = sa.func.floor(score * scale + to_double(0.5)).op("/")(scale)
    cases: list[tuple[sa.ColumnElement[bool], Any]] = []
    if dialect_name == "sqlite":
        # SQLite would cast any text, such as "NA", to 0.
        cases.append((sa.func.typeof(original).in_(["text", "blob"]), original))
    cases += [(score == to_double(sentinel), sa.null()) for sentinel in rounding.sentinels]
    cases.append((sa.func.abs(score) < to_double(rounding.max_magnitude), rounded))
    # Without a type, SQLAlchemy passes the driver's values through.
    return sa.type_coerce(sa.case(*cases, else_=score), sa.types.NullType())
