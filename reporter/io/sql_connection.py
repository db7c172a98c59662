"""Read-only database connections, and errors that contain no password."""

import os
import re
import sqlite3
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import sqlalchemy as sa

from reporter.config.locations import DatabaseUrl, Location, make_malformed_url_error
from reporter.exceptions import ConfigError, DataError, ReporterError, summarize_error

T = TypeVar("T")

PASSWORD_VARIABLE = "REPORTER_DATABASE_PASSWORD"

_SECRET_PARAMETER_PATTERN = re.compile(r"password|passwd|pwd|secret|token|odbc_connect", re.I)
_PASSWORD_PARAMETERS = frozenset({"password", "passwd", "pwd", "odbc_connect"})
_SETUP_STATEMENTS = {
    # With fewer digits, which a server can be configured for, floats lose precision as text.
    "postgresql": ("SET TRANSACTION READ ONLY", "SET LOCAL extra_float_digits = 3"),
    "mysql": ("SET SESSION TRANSACTION READ ONLY",),
    "mariadb": ("SET SESSION TRANSACTION READ ONLY",),
    "oracle": ("SET TRANSACTION READ ONLY",),
}


def format_database_name(location: Location) -> str:
    """Return the name of `location` without credentials or directories."""
    return location.name if isinstance(location, Path) else str(location)


def run_read_only(location: Location, read: Callable[[sa.Connection], T]) -> T:
    """Return the result of `read`, called in a transaction on `location` that is rolled back."""
    name = format_database_name(location)
    url = sa.URL.create("sqlite") if isinstance(location, Path) else _parse_url(location)
    is_connected = False
    try:
        with _create_engine(location, url).connect() as connection:
            is_connected = True
            for statement in _SETUP_STATEMENTS.get(connection.dialect.name, ()):
                connection.exec_driver_sql(statement)
            return read(connection)
    except (ReporterError, MemoryError):
        raise
    except Exception as error:
        # SQLAlchemy wraps only some of the exceptions that a driver raises.
        message = _redact_secrets(str(getattr(error, "orig", None) or error), url)
        user_error = _translate_error(error, summarize_error(message), name, is_connected)
    # Outside the handler, so that the driver's exception is not chained.
    raise user_error


def _parse_url(location: DatabaseUrl) -> sa.URL:
    """Return the URL of `location`, with the password from the environment if it has none."""
    try:
        url = sa.make_url(location.secret_text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # After an unescaped "@", the rest of a password would be taken for the host.
    after_user_name = location.secret_text.partition("://")[2].partition(":")[2]
    if (
        url is None
        or url.get_backend_name() == "sqlite"
        or (url.password is not None and after_user_name.count("@") > 1)
        or re.search(r"[;=]", f"{url.host}{url.database}")
    ):
        raise make_malformed_url_error()
    # The extra installs psycopg, whereas SQLAlchemy 2.0 defaults to psycopg2.
    if url.drivername in ("postgres", "postgresql"):
        has_only_psycopg2 = find_spec("psycopg2") and not find_spec("psycopg")
        url = url.set(drivername=f"postgresql+psycopg{'2' if has_only_psycopg2 else ''}")
    has_password = url.password or _PASSWORD_PARAMETERS & set(map(str.lower, url.query))
    is_server = url.username or url.host or "host" in url.query
    if is_server and not has_password and os.environ.get(PASSWORD_VARIABLE):
        url = url.set(password=os.environ[PASSWORD_VARIABLE])
    return url


def _create_engine(location: Location, url: sa.URL) -> sa.Engine:
    if isinstance(location, DatabaseUrl):
        return sa.create_engine(url, poolclass=sa.NullPool)
    uri = f"file:{quote(os.fsencode(location.resolve()))}?mode=ro"
    return sa.create_engine(
        url, poolclass=sa.NullPool, creator=lambda: sqlite3.connect(uri, uri=True)
    )


def _redact_secrets(message: str, url: sa.URL) -> str:
    secrets = [url.password or ""]
    for key, values in url.normalized_query.items():
        if _SECRET_PARAMETER_PATTERN.search(key):
            secrets += values
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = message.replace(secret, "***").replace(quote(secret, safe=""), "***")
    return message


def _translate_error(
    error: Exception, summary: str, database_name: str, is_connected: bool
) -> ReporterError:
    if isinstance(error, ImportError | sa.exc.NoSuchModuleError):
        is_postgresql = database_name.startswith("postgres")
        return ConfigError(
            f"The driver for {database_name} is not installed: {summary}.",
            'Install it with: pip install "model-reporter[postgresql]"'
            if is_postgresql
            else "Check the URL's scheme, and install the SQLAlchemy driver for that database.",
        )
    if not is_connected:
        return DataError(
            f"The connection to {database_name} failed: {summary}.",
            f"Check the URL, that the server is running, and the password in {PASSWORD_VARIABLE}.",
        )
    if getattr(error, "connection_invalidated", False):
        return DataError(
            f"The connection to {database_name} was lost before all rows were read: {summary}.",
            "Run again.",
        )
    return DataError(
        f"Reading from {database_name} failed: {summary}.",
        "Check the query or the table, and the permission to read it. A query must be one SELECT "
        "that is valid as a subquery and modifies nothing.",
    )
