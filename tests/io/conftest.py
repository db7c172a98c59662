"""A temporary PostgreSQL cluster and a local Spark session, both on 127.0.0.1."""

import importlib.util
import os
import shutil
import sys
from dataclasses import dataclass

import pytest


def _require_resource(is_available, resource):
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{resource} is not available")


@dataclass(frozen=True)
class PostgresServer:
    port: int
    password: str = "s3cr3t/Pa@ss:w0rd"

    @property
    def url(self):
        """The URL without the password."""
        return f"postgresql://analyst@127.0.0.1:{self.port}/postgres"

    def connect(self):
        import psycopg

        return psycopg.connect(self.url, password=self.password, autocommit=True)

    def write_table(self, name, column_definitions, rows):
        with self.connect() as connection:
            connection.execute(f"DROP TABLE IF EXISTS {name}")
            connection.execute(f"CREATE TABLE {name} ({column_definitions})")
            with connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


@pytest.fixture(scope="session")
def postgres_server():
    from benchmarks.postgres import find_postgres_directory, run_postgres_cluster

    _require_resource(importlib.util.find_spec("psycopg"), "psycopg")
    _require_resource(find_postgres_directory(), "PostgreSQL")
    with run_postgres_cluster("analyst", PostgresServer.password) as port:
        yield PostgresServer(port)


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The server, with its password in the environment. Use it in the xdist group "engines"."""
    monkeypatch.setenv("REPORTER_DATABASE_PASSWORD", postgres_server.password)
    return postgres_server


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """A local session. Use it in the xdist group "engines"."""
    _require_resource(importlib.util.find_spec("pyspark"), "pyspark")
    _require_resource(os.environ.get("JAVA_HOME") or shutil.which("java"), "Java")
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()
