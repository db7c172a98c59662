"""Reading a Spark DataFrame, in a local session."""

import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import reporter
from reporter.io import aggregation
from tests.support import capture_error, compute_results, make_scores_frame

pytestmark = pytest.mark.xdist_group("engines")

FRAME = make_scores_frame(300)[["y", "good"]]


@pytest.fixture(scope="module")
def spark_frame(spark):
    return spark.createDataFrame(pa.table(FRAME))


def test_column_names_float32_and_saved_data(spark_frame, command):
    name = "model.v2 `new`"
    frame = spark_frame.selectExpr("y = 1", "CAST(good AS FLOAT)", "map(1, 2)", "1", "1")
    report = reporter.compare(
        frame.toDF("Is Bad", name, "unused", "repeated", "repeated"),
        target="is_bad",
        scores=[name],
        format="html",
        save_data=True,
    )
    expected = compute_results(FRAME, scores="good").models[0]
    assert report.results.models[0].auc.value == pytest.approx(expected.auc.value)
    assert report.results.data.file == "Spark DataFrame"
    report.save("report")
    assert "recomputed values" in command("verify report --data report/data.parquet").output


def test_timestamps_keep_the_session_time_zone(spark, spark_frame):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    try:
        frame = spark_frame.selectExpr("*", "TIMESTAMP '2026-02-01 00:30:00' AS scored")
        results = compute_results(frame, scores="good", period="scored")
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    assert [period.name for period in results.models[0].periods] == ["2026-02"]


@pytest.mark.parametrize("decimals", [None, 1])
def test_probability_vector(spark_frame, decimals):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import functions

    score = functions.col("good")
    vector = functions.when(score > 0.05, array_to_vector(functions.array(1 - score, score)))
    frame = spark_frame.select("y", vector.alias("probability"))
    results = compute_results(frame, scores="probability", round_scores=decimals)
    scored = FRAME[FRAME.good > 0.05]
    expected = roc_auc_score(scored.y, scored.good.round(decimals or 6))
    assert results.models[0].auc.value == pytest.approx(expected)
    assert (results.data.rows_read, results.data.rows_evaluated) == (len(FRAME), len(scored))


@pytest.mark.parametrize(
    ("expression", "keys", "expected"),
    [
        ("good", {"models": "logistic"}, "needs single rows"),
        ("good", {"cluster": "y"}, "`cluster` needs single rows"),
        ("good", {"outcomes": "outcomes.csv", "id": "y"}, "`outcomes` needs single rows"),
        ("good", {"period": "month"}, 'has no column "month"'),
        ("map(1, good)", {}, "unsupported type map"),
        ("string(good)", {"round_scores": 2}, "Cast it to double"),
        ("double(raise_error('source is offline'))", {}, "source is offline"),
    ],
)
def test_invalid_requests(spark_frame, expression, keys, expected):
    frame = spark_frame.selectExpr("y", f"{expression} AS score")
    assert expected in capture_error(frame, scores="score", **keys)


def test_too_many_groups(spark_frame, monkeypatch):
    monkeypatch.setattr(aggregation, "MAX_GROUP_COUNT", 100)
    assert "more than 100 distinct combinations" in capture_error(spark_frame, scores="good")
