"""The cost of 20 characteristics, grades and the slice search, and its growth with the rows."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.markdown import print_table
from benchmarks.timing import REPORTER_EXECUTABLE, WORK_DIRECTORY, Command, measure_interleaved

ROW_COUNT = 1_000_000
GROWTH_FACTOR = 10
MAX_VALIDATION_RATIO = 2
MAX_GROWTH_RATIO = 12
MODEL_NAMES = ("a", "b", "c")
NUMERIC_NAMES = tuple(f"x{index}" for index in range(15))
CATEGORICAL_NAMES = tuple(f"c{index}" for index in range(5))
GRADE_EDGES = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32)


def main(row_count: int = ROW_COUNT) -> int:
    """Print both ratios of wall time, and return 1 if one exceeds its limit."""
    WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
    small_file, large_file = _write_file(row_count), _write_file(GROWTH_FACTOR * row_count)
    commands = [
        _build_command(small_file, has_validation=False),
        _build_command(small_file, has_validation=True),
        _build_command(large_file, has_validation=True),
    ]
    plain, small, large = measure_interleaved(commands, repeat_count=3)
    comparisons = {
        f"Validation on {row_count:,} rows": (plain, small, MAX_VALIDATION_RATIO),
        f"{GROWTH_FACTOR} times the rows": (small, large, MAX_GROWTH_RATIO),
    }
    print_table(
        ["Change", "Without", "With", "Ratio", "Limit"],
        [
            [name, str(before), str(after), f"{after.seconds / before.seconds:.2f}", str(limit)]
            for name, (before, after, limit) in comparisons.items()
        ],
    )
    return int(any(b.seconds > limit * a.seconds for a, b, limit in comparisons.values()))


def _build_command(file_name: str, *, has_validation: bool) -> Command:
    options = ["--target", "y", "--out", "ours", "--overwrite"]
    options += [argument for name in MODEL_NAMES for argument in ("--score", name)]
    if has_validation:
        options += ["--grade", "grade"]
        for name in (*NUMERIC_NAMES, *CATEGORICAL_NAMES):
            options += ["--characteristic", name]
    return [REPORTER_EXECUTABLE, "run", file_name, *options]


def _write_file(row_count: int) -> str:
    """Write a CSV file in which every model has one weak slice, and return its name."""
    rng, file_name = np.random.default_rng(0), f"validation-{row_count}.csv"
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    table = _draw_table(rng, row_count // GROWTH_FACTOR)
    with pyarrow.csv.CSVWriter(
        WORK_DIRECTORY / file_name, table.schema, write_options=options
    ) as writer:
        writer.write_table(table)
        for _ in range(GROWTH_FACTOR - 1):
            writer.write_table(_draw_table(rng, len(table)))
    return file_name


def _draw_table(rng: np.random.Generator, row_count: int) -> pa.Table:
    columns = {name: rng.normal(size=row_count).round(3) for name in NUMERIC_NAMES}
    codes = {name: rng.integers(5, size=row_count) for name in CATEGORICAL_NAMES}
    logits = -2.5 + 0.5 * sum(columns[name] for name in NUMERIC_NAMES[:5])
    is_weak = (codes["c0"] == 0) & (codes["c1"] == 0)
    columns["y"] = (rng.logistic(size=row_count) < logits + np.log(2.5) * is_weak).astype(np.int8)
    for name in MODEL_NAMES:
        columns[name] = (1 / (1 + np.exp(rng.normal(0, 0.3, row_count) - logits))).round(8)
    codes["grade"] = np.searchsorted(GRADE_EDGES, columns["a"])
    labels = pa.array(list("ABCDEFG"))
    return pa.table(columns | {name: labels.take(values) for name, values in codes.items()})


if __name__ == "__main__":
    raise SystemExit(main())
