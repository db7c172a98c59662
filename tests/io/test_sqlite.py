"""Reading queries and tables from SQLite files."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from reporter.config import ReadConfig
from reporter.exceptions import DataError
from reporter.io import aggregation, sql
from reporter.io.base import DatabaseInput
from reporter.io.data_source import read_table
from reporter.io.sql_connection import run_read_only
from reporter.io.table import ColumnSelection
from reporter.results import Results
from tests.support import capture_error, compute_results, make_features_frame, make_scores_frame

FRAME = make_scores_frame(300)
EXPECTED_AUC = roc_auc_score(FRAME.y, FRAME.good)


def write_database(name="book.sqlite", **frames):
    with closing(sqlite3.connect(name)) as connection:
        for table_name, frame in frames.items():
            frame.to_sql(table_name, connection, index=False, if_exists="replace")
    return Path(name)


def write_untyped_rows(rows):
    with closing(sqlite3.connect("untyped.sqlite")) as connection, connection:
        connection.execute("CREATE TABLE scores (y, good)")
        connection.executemany("INSERT INTO scores VALUES (?, ?)", rows)
    return Path("untyped.sqlite")


@pytest.fixture
def database():
    return write_database(scores=FRAME)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"table": "SCORES"},
        {"table": "main.scores"},
        {"query": "SELECT * FROM scores ORDER BY good DESC; -- the model's scores; all"},
        {"query": "/* a; b */ WITH s AS (SELECT * FROM scores) SELECT * FROM s -- end"},
        {"query": "SELECT * FROM scores WHERE loan LIKE 'L%' AND loan NOT IN (' :a', ';', '?');"},
    ],
)
def test_query_and_table_forms(database, keys):
    results = compute_results(database, scores="good", **keys)
    assert results.models[0].auc.value == pytest.approx(EXPECTED_AUC)


def test_provenance_has_no_directory(tmp_path):
    Path("a #?% b").mkdir()
    path = write_database(tmp_path / "a #?% b/book.db", scores=FRAME)
    results = compute_results(path, scores="good")
    assert results.data.file == "book.db (table scores)"
    assert results.provenance.settings["data"] == "book.db"


@pytest.mark.parametrize("aggregate", [False, True])
def test_column_names_are_quoted(aggregate):
    name = 'p" FROM x; -- :a %s'
    path = write_database(order=FRAME.rename(columns={"good": name, "y": "Group"}))
    results = compute_results(path, target="group", scores=[name], aggregate=aggregate)
    assert results.models[0].auc.value == pytest.approx(EXPECTED_AUC)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "has 2 tables"),
        ({"table": "score"}, 'Did you mean "scores"'),
        ({"query": "SELECT y FROM scores"}, 'book.sqlite (query) has no column "good"'),
        ({"query": "SELECT * FROM missing"}, "no such table: missing"),
        ({"query": "SELECT * FROM scores WHERE y = 2"}, "has no rows"),
        ({"query": "SELECT *, weak AS good FROM scores"}, 'more than one column named "good"'),
        ({"query": "SELECT y, x'00' AS good FROM scores"}, "has binary values"),
        ({"query": "SELECT * FROM scores; DELETE FROM scores"}, "several statements"),
        ({"query": "DELETE FROM scores RETURNING *"}, "modifies nothing"),
        ({"query": "-- empty"}, "no statement"),
        ({"table": "scores", "aggregate": True, "id": "loan"}, "needs single rows"),
        ({"table": "scores", "aggregate": True, "round_scores": 2, "where": "good!=0"}, "a filter"),
        ({"table": "scores", "round_scores": 2}, "requires aggregate"),
    ],
)
def test_invalid_requests(keys, expected):
    path = write_database(scores=FRAME, other=FRAME)
    content = path.read_bytes()
    assert expected in capture_error(path, scores="good", **keys)
    assert path.read_bytes() == content


def test_connection_is_read_only(database):
    with pytest.raises(DataError, match="readonly database"):
        run_read_only(database, lambda connection: connection.exec_driver_sql("DROP TABLE scores"))


def test_missing_file_is_not_created():
    assert "does not exist" in capture_error("sqlite:///new.db", scores="good", table="scores")
    assert not Path("new.db").exists()


@pytest.mark.parametrize("batch_row_count", [1, 2, 100])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1, 0.5], [None, 1.0, 0.5]),
        ([1, 1e-7, "NA", None], ["1", "1e-07", "NA", None]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([None, None], [None, None]),
    ],
)
def test_mixed_types_do_not_depend_on_batches(monkeypatch, batch_row_count, values, expected):
    monkeypatch.setattr(sql, "BATCH_ROW_COUNT", batch_row_count)
    path = write_untyped_rows([(0, value) for value in values])
    table = read_table(DatabaseInput(path), ColumnSelection(ReadConfig(), text_columns=("good",)))
    assert table.columns["good"].to_pylist() == expected


def test_fingerprint_ignores_row_order_and_unused_columns(database):
    def compute_hash(query):
        return compute_results(database, scores="good", query=query).data.sha256

    expected = compute_hash("SELECT * FROM scores")
    assert compute_hash("SELECT good, y FROM scores ORDER BY weak") == expected
    assert compute_hash("SELECT * FROM scores LIMIT 299") != expected


def test_fitted_and_trained_models_match_csv():
    frame = make_features_frame().assign(code=np.resize(["01", "02", "10"], 300))
    frame.loc[::7, "noise"] = np.nan
    encoder = make_column_transformer((OneHotEncoder(), ["code"]), ("passthrough", ["strong"]))
    fitted = make_pipeline(encoder, LogisticRegression()).fit(frame.drop(columns="y"), frame.y)
    frame.to_csv("features.csv", index=False)
    path = write_database(features=frame)
    for models in (fitted, "logistic"):
        expected = compute_results("features.csv", models=models).models[0]
        actual = compute_results(path, models=models).models[0]
        assert (actual.auc, actual.calibration) == (expected.auc, expected.calibration)


def test_rounding_keeps_missing_values_apart():
    missing_rows = [(1, value) for value in (None, "", "NA", "unscored", -9.99, 0)]
    path = write_untyped_rows([(0, 0.01), (0, 0.26), (1, 0.34), (1, 0.9)] * 10 + missing_rows)
    keys = {"scores": "good", "aggregate": True, "round_scores": 1}
    results = compute_results(path, na_values=["unscored", -9.99, 0], **keys)
    # 0.01 rounds to the sentinel 0 and is still a score; 0.26 and 0.34 tie.
    assert (results.data.rows_read, results.data.rows_evaluated) == (46, 40)
    assert results.models[0].auc.value == pytest.approx(3.5 / 4)
    assert 'has the text "unscored"' in capture_error(path, **keys)


def test_too_many_groups(database, monkeypatch):
    monkeypatch.setattr(aggregation, "MAX_GROUP_COUNT", 100)
    assert "round_scores=3" in capture_error(database, scores="good", aggregate=True)
    results = compute_results(database, scores="good", aggregate=True, round_scores=1)
    assert results.data.rows_evaluated == len(FRAME)


@pytest.mark.parametrize("outcomes_file", ["book.sqlite", "outcomes.sqlite"])
def test_outcomes_query_and_verification(command, outcomes_file):
    write_database(scores=FRAME.drop(columns="y"))
    write_database(outcomes_file, outcomes=FRAME[["loan", "y"]][:200])
    options = "" if outcomes_file == "book.sqlite" else f"--outcomes {outcomes_file}"
    command(
        f"run book.sqlite --table scores --target y --score good --id loan {options} --save-data "
        "--format html --out report --outcomes-query",
        "SELECT * FROM outcomes",
    )
    auc = Results.read(Path("report")).models[0].auc.value
    assert auc == pytest.approx(roc_auc_score(FRAME.y[:200], FRAME.good[:200]))
    verify_databases = f"verify report --data book.sqlite --data {outcomes_file}"
    assert "recomputed values" in command(verify_databases).output
    write_database(outcomes_file, outcomes=FRAME[["loan", "y"]])
    assert "outcomes input has other rows" in command(verify_databases, status=1).output
    assert "recomputed values" in command("verify report --data report/data.parquet").output


def test_empty_outcomes_leave_all_rows_pending():
    path = write_database(scores=FRAME.drop(columns="y"), outcomes=FRAME[["loan", "y"]][:0])
    selection = ColumnSelection(ReadConfig(), text_columns=("loan", "y"))
    source = sql.SqlSource(DatabaseInput(path, table="outcomes"))
    table = source.read_columns(selection)
    assert (len(table), len(source.compute_fingerprint(table))) == (0, 64)


@pytest.mark.parametrize("options", ["--aggregate", "--aggregate --round-scores 1 --na-value 0"])
def test_verify_aggregated(command, database, options):
    command(
        f"run {database} --target y --score good --period month {options} --save-data "
        "--format html --out report"
    )
    assert pd.read_parquet("report/data.parquet")["_reporter_group_size"].sum() == len(FRAME)
    for path in (database, "report/data.parquet"):
        assert "recomputed values" in command(f"verify report --data {path}").output


def test_verify_stacked_databases(command):
    write_database("a.sqlite", scores=FRAME[:100])
    write_database("b.sqlite", scores=FRAME[100:])
    command("run a.sqlite b.sqlite --target y --score good --format html --out report")
    assert "recomputed values" in command("verify report --data b.sqlite --data a.sqlite").output


def test_saved_groups_are_not_read_as_rows(command, database):
    command(f"run {database} --target y --score weak --aggregate --save-data --format html --out r")
    assert "Add aggregate=True" in capture_error("r/data.parquet", scores="weak")
