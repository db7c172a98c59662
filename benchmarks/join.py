"""The cost of joining outcomes from a second file, on synthetic data."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.markdown import print_table
from benchmarks.timing import REPORTER_EXECUTABLE, WORK_DIRECTORY, measure_interleaved

ROW_COUNT = 10_000_000
MODEL_NAMES = ("a", "b", "c")


def run_join_benchmark() -> None:
    """Print the time of a run with the outcomes in the data, and with them in a shuffled file."""
    _write_files()
    options = ["--target", "y", "--out", "ours", "--overwrite"]
    options += [argument for name in MODEL_NAMES for argument in ("--score", name)]
    join_options = ["--id", "id", "--outcomes", "join-outcomes.csv"]
    commands = [
        [REPORTER_EXECUTABLE, "run", "join-whole.csv", *options],
        [REPORTER_EXECUTABLE, "run", "join-scores.csv", *options, *join_options],
    ]
    whole, joined = measure_interleaved(commands, repeat_count=3)
    print_table(
        ["Rows", "One file", "Joined", "Ratio"],
        [[f"{ROW_COUNT:,}", str(whole), str(joined), f"{joined.seconds / whole.seconds:.2f}"]],
    )


def _write_files() -> None:
    rng = np.random.default_rng(0)
    logits = rng.normal(-2.5, 1.2, ROW_COUNT)
    numbers = pa.array(rng.permutation(ROW_COUNT) + ROW_COUNT).cast(pa.string())
    columns = {
        "id": pc.binary_join_element_wise("L", numbers, ""),
        "y": (rng.logistic(size=ROW_COUNT) < logits).astype(np.int8),
    }
    for name in MODEL_NAMES:
        columns[name] = (1 / (1 + np.exp(rng.normal(0, 0.3, ROW_COUNT) - logits))).round(8)
    table = pa.table(columns)
    tables = {
        "whole": table,
        "scores": table.drop_columns("y"),
        "outcomes": table.select(["id", "y"]).take(rng.permutation(ROW_COUNT)),
    }
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    for name, content in tables.items():
        pyarrow.csv.write_csv(content, WORK_DIRECTORY / f"join-{name}.csv", options)
