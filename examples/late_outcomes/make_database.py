"""Build a synthetic SQLite database as it stands after a number of months.

Usage: python make_database.py MONTH_COUNT
"""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

LOANS_PER_MONTH = 2000
OUTCOME_LAG_MONTHS = 3
SCHEMA = """
DROP TABLE IF EXISTS scores;
DROP TABLE IF EXISTS outcomes;
CREATE TABLE scores (loan_id TEXT PRIMARY KEY, month TEXT, channel TEXT, income REAL, pd REAL);
CREATE TABLE outcomes (loan_id TEXT PRIMARY KEY, defaulted INTEGER);
"""


def build_database(path, month_count, seed=1, failure_month=None):
    """Write the scores of `month_count` months from January 2026, and the outcomes that are due.

    From month number `failure_month` on, the score is unrelated to the outcome.
    """
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(SCHEMA)
        for index in range(month_count):
            # One generator for each month keeps the earlier months the same in every build.
            rng = np.random.default_rng([seed, index])
            month = f"{2026 + index // 12}-{index % 12 + 1:02}"
            ids = [f"{month}/{number:04}" for number in range(LOANS_PER_MONTH)]
            channels = rng.choice(["branch", "broker", "online"], len(ids), p=[0.3, 0.2, 0.5])
            income_z = rng.normal(size=len(ids))
            incomes = np.exp(10.6 + 0.4 * income_z).round()
            scores = (1 / (1 + np.exp(rng.normal(2.5 + 0.6 * income_z, 1.1)))).round(5)
            outcomes = rng.random(len(ids)) < scores
            if failure_month is not None and index + 1 >= failure_month:
                outcomes = rng.permutation(outcomes)
            rows = zip(ids, [month] * len(ids), channels.tolist(), incomes, scores, strict=True)
            connection.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?)", rows)
            if index < month_count - OUTCOME_LAG_MONTHS:
                rows = zip(ids, outcomes.tolist(), strict=True)
                connection.executemany("INSERT INTO outcomes VALUES (?, ?)", rows)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not sys.argv[1].isdigit():
        sys.exit(__doc__)
    build_database(Path(__file__).with_name("scores.db"), int(sys.argv[1]))
