"""Reading from a real PostgreSQL server: types, read-only access, passwords and disconnection."""

import datetime
import logging
import traceback
import uuid
from decimal import Decimal
from pathlib import Path
from urllib.parse import quote

import pytest
import sqlalchemy as sa
from sklearn.metrics import roc_auc_score

import reporter
from reporter.config import ReadConfig
from reporter.config.locations import DatabaseUrl
from reporter.io import sql
from reporter.io.base import DatabaseInput
from reporter.io.data_source import read_table
from reporter.io.table import ColumnSelection
from reporter.results import Results
from tests.support import capture_error, compute_results, make_scores_frame

pytestmark = pytest.mark.xdist_group("engines")

FRAME = make_scores_frame(300)[["loan", "y", "good"]]
EXPECTED_AUC = roc_auc_score(FRAME.y, FRAME.good)
VARIABLE = "REPORTER_DATABASE_PASSWORD"


@pytest.fixture(scope="module")
def _tables(postgres_server):
    with postgres_server.connect() as connection:
        connection.execute('CREATE SCHEMA "Risk"')
        connection.execute("CREATE SEQUENCE counter")
    for name in ("loans", '"Risk"."Loans 100%"'):
        postgres_server.write_table(name, "loan text, y int, good float8", FRAME.values.tolist())


@pytest.fixture
def server(postgres, _tables):
    return postgres


def add_password(url, password):
    return url.replace("analyst@", f"analyst:{quote(password, safe='')}@")


def format_exception_chain(source, **keys):
    """Return the text of the error and of every exception linked to it, even a suppressed one."""
    with pytest.raises(reporter.ReporterError) as exception_info:
        reporter.compare(source, **{"target": "y", "scores": "good", "table": "loans"} | keys)
    error, texts = exception_info.value, []
    while error is not None:
        texts += traceback.format_exception_only(error)
        error = error.__cause__ or error.__context__
    return "".join(texts)


@pytest.mark.parametrize("aggregate", [False, True])
@pytest.mark.parametrize(
    "keys",
    [
        {"table": "Risk.Loans 100%"},
        {"table": "risk.loans 100%"},
        {"query": "SELECT y::bool, good::numeric FROM loans ORDER BY loan; -- it's done"},
        {"query": "SELECT * FROM loans WHERE loan LIKE 'L%' AND '12:30:00'::time > ' 1:00' -- :a"},
        {"query": r"SELECT * FROM loans WHERE loan NOT IN ($$;'$$, E'\';', '%(y)s', '%s', '\:a')"},
    ],
)
def test_query_and_table_forms(server, keys, aggregate):
    results = compute_results(server.url, scores="good", aggregate=aggregate, **keys)
    assert results.models[0].auc.value == pytest.approx(EXPECTED_AUC)


def test_column_types(server):
    identifier = uuid.UUID(int=7)
    cases = {
        "real": (0.38, 0.38),
        "numeric": (Decimal("0.1000"), 0.1),
        "numeric(30)": (10**25 + 1, str(10**25 + 1)),
        "numeric(18, 2)": (2**53 + 1, 2**53 + 1),
        "boolean": (True, True),
        "date": (datetime.date(2026, 1, 31), "2026-01-31"),
        "timestamptz": ("2026-01-31 23:30Z", "2026-01-31 23:30:00+00:00"),
        "uuid": (identifier, str(identifier)),
        "float8": (None, None),
    }
    definitions = ", ".join(f'"{name}" {name}' for name in cases)
    rows = [[value for value, _ in cases.values()], [None] * len(cases)]
    server.write_table("typed", definitions, rows)
    database = DatabaseInput(DatabaseUrl(server.url), table="typed")
    table = read_table(database, ColumnSelection(ReadConfig(), text_columns=tuple(cases)))
    assert {name: column.to_pylist() for name, column in table.columns.items()} == {
        name: [expected, None] for name, (_, expected) in cases.items()
    }


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("WITH d AS (DELETE FROM loans RETURNING *) SELECT * FROM d", "data-modifying"),
        ("SELECT y, nextval('counter') AS good FROM loans", "read-only transaction"),
        ("SELECT * FROM loans; COMMIT; DELETE FROM loans", "several statements"),
        # A nested comment hides the semicolons from the tokenizer, but not from the server.
        (
            "SELECT 1 /* /* */ ' */) a; COMMIT; DELETE FROM loans; "
            "SELECT * FROM (SELECT 1 -- '\n+ 1",
            "multiple commands",
        ),
    ],
)
def test_query_cannot_write(server, query, expected):
    assert expected in capture_error(server.url, scores="good", query=query)
    with server.connect() as connection:
        assert connection.execute("SELECT count(*) FROM loans").fetchone() == (len(FRAME),)


def test_dropped_connection_is_an_error(server, monkeypatch):
    convert_values = sql.convert_values

    def terminate_and_convert(*arguments):
        with server.connect() as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE application_name = 'dropped'"
            )
        return convert_values(*arguments)

    monkeypatch.setattr(sql, "BATCH_ROW_COUNT", 100)
    monkeypatch.setattr(sql, "convert_values", terminate_and_convert)
    message = capture_error(f"{server.url}?application_name=dropped", scores="good", table="loans")
    assert "was lost before all rows were read" in message


@pytest.mark.parametrize("location", ["variable", "user information", "parameter"])
def test_password_reaches_no_output(server, command, monkeypatch, caplog, location):
    caplog.set_level(logging.DEBUG)
    url = {
        "variable": server.url,
        "user information": add_password(server.url, server.password),
        "parameter": f"{server.url}?password={quote(server.password, safe='')}",
    }[location]
    if location != "variable":
        monkeypatch.setenv(VARIABLE, "ignored")
    output = command(
        f"run {url} --table loans --target y --score good --format html --out r"
    ).output
    texts = [path.read_text(errors="replace") for path in Path("r").rglob("*") if path.is_file()]
    text = "".join([output, caplog.text, *texts])
    assert f"postgresql://127.0.0.1:{server.port}/postgres (table loans)" in text
    assert "s3cr3t" not in text


def test_sqlalchemy_url_object(server, monkeypatch):
    monkeypatch.delenv(VARIABLE)
    url = sa.make_url(server.url).set(password=server.password)
    assert compute_results(url, scores="good", table="loans").data.rows_read == len(FRAME)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("postgresql://analyst@{address}/postgres", "password authentication failed"),
        ("postgresql://analyst:hunter2@{address}/postgres", "password authentication failed"),
        ("postgresql://analyst:hunter2@{address}/postgres?sslmode=hunter2", "sslmode"),
        ("postgresql://analyst:a@hunter2@{address}/postgres", "malformed"),
        ("postgresql://analyst:hunter2/postgres", "malformed"),
        ("postgresql://{address}/postgres;password=hunter2", "malformed"),
        ("postgresql:/analyst:hunter2@{address}/postgres", "malformed"),
        ("jdbc:postgresql://{address}/postgres?password=hunter2", "malformed"),
        ("unknown://analyst:hunter2@{address}/postgres", "driver for unknown://127.0.0.1"),
    ],
)
def test_password_reaches_no_error(server, monkeypatch, caplog, template, expected):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(VARIABLE, "hunter2")
    text = format_exception_chain(template.format(address=f"127.0.0.1:{server.port}"))
    assert expected in text
    assert "hunter2" not in text + caplog.text


def test_password_reaches_no_configuration_error(server):
    Path("report.toml").write_text(f'data = "{server.url}?password=hunter2"')
    with pytest.raises(reporter.ConfigError, match="outcome is not named") as exception_info:
        reporter.compare("report.toml")
    assert "hunter2" not in "".join(traceback.format_exception(exception_info.value))


def test_array_is_a_probability_vector(server):
    query = "SELECT y, ARRAY[1 - good, good] AS p, ARRAY[1 - good, good]::numeric[] AS q FROM loans"
    results = compute_results(server.url, scores=["p", "q"], query=query)
    assert [model.auc.value for model in results.models] == pytest.approx([EXPECTED_AUC] * 2)


def test_verify_requires_saved_data(server, command):
    FRAME.to_csv("export.csv")
    command(f"run {server.url} --table loans --target y --score good --format html --out report")
    assert "with --save-data" in command("verify report --data export.csv", status=1).output


def test_outcomes_from_postgres_and_saved_data(server, command):
    FRAME.drop(columns="y").to_csv("scores.csv", index=False)
    command(
        f"run scores.csv --target y --score good --id loan --outcomes {server.url} --save-data "
        "--format html --out report --outcomes-query",
        "SELECT loan, y FROM loans",
    )
    assert Results.read(Path("report")).models[0].auc.value == pytest.approx(EXPECTED_AUC)
    verify = "verify report --data scores.csv"
    assert "data-outcomes.parquet, the saved copy" in command(verify, status=1).output
    assert "recomputed values" in command(f"{verify} --data report/data-outcomes.parquet").output
