"""Peak memory at 10 million rows, with each option that adds a column to the evaluation."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.special import expit

from benchmarks.markdown import print_row, print_table
from benchmarks.timing import REPORTER_EXECUTABLE, WORK_DIRECTORY, measure_command

ROW_COUNT = 10_000_000
MODEL_NAMES = ("first", "second", "third")
OPTIONS_BY_CASE = {
    "Half of the cases positive": "--target balanced",
    "Sampling weights": "--target y --sample-weight amount",
    "Clusters": "--target y --cluster borrower",
    "Champion, and costs by row": "--target y --champion first --cost-fp 1 --cost-fn amount",
    "12 periods and 50 segments": "--target y --period month --segment branch",
    "The same, with three samples": "--target y --period month --segment branch --sample sample",
    "Clusters, and costs by row": (
        "--target y --cluster borrower --champion first --cost-fp 1 --cost-fn amount"
    ),
    "Weights, of which some are missing": "--target y --sample-weight amount --na-value 0.883",
}


def run_memory_benchmark() -> None:
    """Print the time and memory of `reporter run` on three unrounded scores, for each case."""
    scores = [f"--score={name}" for name in MODEL_NAMES]
    command = [REPORTER_EXECUTABLE, "run", _ensure_csv(), *scores, "--out=report", "--overwrite"]
    print_table(["Case", f"{ROW_COUNT:,} rows"])
    for case, options in OPTIONS_BY_CASE.items():
        print_row([case, str(measure_command([*command, *options.split()]))])


def _ensure_csv() -> Path:
    path = WORK_DIRECTORY / f"options-{ROW_COUNT}.csv"
    if not path.exists():
        rng = np.random.default_rng(0)
        risk = rng.normal(-2.5, 1.3, ROW_COUNT)
        columns = {
            **{name: expit(risk + rng.normal(0, 0.6, ROW_COUNT)) for name in MODEL_NAMES},
            "y": rng.binomial(1, expit(risk)),
            "balanced": rng.binomial(1, expit(risk - risk.mean())),
            "amount": rng.lognormal(0, 0.5, ROW_COUNT).round(3),
            "borrower": rng.integers(ROW_COUNT // 3, size=ROW_COUNT),
            "month": rng.integers(202601, 202613, ROW_COUNT),
            "branch": rng.integers(50, size=ROW_COUNT),
        }
        samples = np.where(columns["month"] > 202609, 2, rng.binomial(1, 0.3, ROW_COUNT))
        columns["sample"] = pa.array(["dev", "test", "oot"]).take(samples)
        pyarrow.csv.write_csv(pa.table(columns), path)
    return path
