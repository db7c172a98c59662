"""Benchmarks of reading from PostgreSQL, and of aggregating in a local Spark session.

Usage: python -m benchmarks.engines {postgresql,spark} [ROW_COUNT]
"""

import argparse
import os
import resource
import secrets
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from benchmarks.markdown import print_row, print_table
from benchmarks.postgres import run_postgres_cluster
from benchmarks.timing import REPORTER_EXECUTABLE, WORK_DIRECTORY, measure_interleaved

MAX_POSTGRES_RATIO = 1.2
MAX_SPARK_MEBIBYTES = 10**9 / 2**20
READ_SQL_SCRIPT = """
import sys, pandas, sqlalchemy
pandas.read_sql("SELECT * FROM scores", sqlalchemy.create_engine(sys.argv[1]))
"""
CREATE_TABLE_STATEMENT = """
CREATE TABLE scores AS
SELECT (random() < risk)::int AS bad, risk AS champion, risk ^ (0.5 + random()) AS challenger,
    (risk + random()) / 2 AS legacy
FROM (SELECT random() ^ 4 AS risk FROM generate_series(1, {row_count})) AS risks
"""


def run_postgres_benchmark(row_count: int = 1_000_000) -> None:
    """Print the time of a run on PostgreSQL, relative to `pandas.read_sql` plus a run on CSV."""
    password = secrets.token_hex()
    csv_path = WORK_DIRECTORY / "postgres-scores.csv"
    options = ["--target", "bad", "--out", "report", "--overwrite"]
    for column in ("champion", "challenger", "legacy"):
        options += ["--score", column]
    with run_postgres_cluster("analyst", password) as port:
        address = f"analyst:{password}@127.0.0.1:{port}/postgres"
        csv_path.write_bytes(_create_scores_table(f"postgresql://{address}", row_count))
        url = f"postgresql+psycopg://{address}"
        commands = [
            [REPORTER_EXECUTABLE, "run", url, *options],
            [sys.executable, "-c", READ_SQL_SCRIPT, url],
            [REPORTER_EXECUTABLE, "run", csv_path, *options],
        ]
        usages = measure_interleaved(commands, repeat_count=5)
    ratio = usages[0].seconds / (usages[1].seconds + usages[2].seconds)
    print_table(["Rows", "From PostgreSQL", "pandas.read_sql", "From CSV", "Ratio", "Limit"])
    print_row([f"{row_count:,}", *map(str, usages), f"{ratio:.2f}", str(MAX_POSTGRES_RATIO)])


def run_spark_benchmark(row_count: int = 1_000_000_000) -> None:
    """Print the time of a report on generated rows, and the peak memory outside Spark's JVM."""
    # A new process, whose peak memory is that of this job alone.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        job = pool.submit(_measure_spark_report, row_count)
        group_count, seconds, spark_seconds, mebibytes = job.result()
    print_table(["Rows", "Groups", "Report", "Spark's grouping", "Ratio", "Our memory", "Limit"])
    print_row(
        [
            f"{row_count:,}",
            f"{group_count:,}",
            f"{seconds:.1f} s",
            f"{spark_seconds:.1f} s",
            f"{seconds / spark_seconds:.2f}",
            f"{mebibytes:,.0f} MiB",
            f"{MAX_SPARK_MEBIBYTES:,.0f} MiB",
        ]
    )


def _create_scores_table(url: str, row_count: int) -> bytes:
    """Create the table "scores", and return its rows as CSV."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("SELECT setseed(0)")
        connection.execute(CREATE_TABLE_STATEMENT.format(row_count=row_count))
        connection.execute("VACUUM ANALYZE scores")
        with connection.cursor().copy("COPY scores TO STDOUT (FORMAT csv, HEADER)") as copy:
            return b"".join(copy)


def _measure_spark_report(row_count: int) -> tuple[int, float, float, float]:
    """Return the group count, the seconds of the report and of Spark alone, and our peak MiB."""
    from pyspark.sql import SparkSession, functions

    import reporter

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(WORK_DIRECTORY / "warehouse"),
    }
    with SparkSession.builder.master("local[*]").config(map=settings).getOrCreate() as session:
        # The challenger varies widely around the champion, which gives over a million groups.
        frame = (
            session.range(row_count)
            .selectExpr("rand(1) AS champion")
            .selectExpr(
                "int(rand(2) < champion) AS bad",
                "champion",
                "0.3 * champion + 0.7 * rand(3) AS challenger",
            )
        )
        score_columns = ["champion", "challenger"]
        start_time = time.perf_counter()
        report = reporter.compare(frame, target="bad", scores=score_columns, round_scores=3)
        report.save(WORK_DIRECTORY / "spark-report", overwrite=True)
        seconds = time.perf_counter() - start_time
        peak_size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        start_time = time.perf_counter()
        keys = [functions.floor(frame[column] * 1000 + 0.5) for column in score_columns]
        frame.groupBy("bad", *keys).count().toArrow()
        spark_seconds = time.perf_counter() - start_time
    data = report.results.data
    assert data.rows_evaluated == row_count
    mebibytes = peak_size / (2**20 if sys.platform == "darwin" else 2**10)
    return data.aggregation.group_count, seconds, spark_seconds, mebibytes


def main() -> None:
    """Run the benchmark that the command line names, and print its result as Markdown."""
    benchmarks = {"postgresql": run_postgres_benchmark, "spark": run_spark_benchmark}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=benchmarks)
    parser.add_argument("row_count", type=int, nargs="?")
    arguments = parser.parse_args()
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    benchmarks[arguments.engine](*([arguments.row_count] if arguments.row_count else []))


if __name__ == "__main__":
    main()
