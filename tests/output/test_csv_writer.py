"""CSV output as Excel and pandas read it."""

import csv
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from reporter.output.csv_writer import serialize_csv
from tests.support import make_features_frame

FORMULAS = [
    "-2+3",
    "+1-1",
    "-1e3-2",
    "=1+1",
    "@SUM(A1)",
    "-A1",
    "\t=1",
    " =1",
    "-\n1",
    "＝1",
    "--1",
]
LITERALS = ["-1", "+2.5", "-1e-3", "-.5", "-", "+", "a-b", "a=b", "Défaut", "違約", ""]


@pytest.mark.parametrize(
    "text_type",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
)
def test_formula_escaping(text_type):
    content = serialize_csv([("=id", pa.array([*FORMULAS, *LITERALS, None]).cast(text_type))])
    rows = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
    expected = ["'=id", *(f"'{formula}" for formula in FORMULAS), *LITERALS, ""]
    assert ["".join(row) for row in rows] == expected


@pytest.mark.parametrize("engine", ["c", "python", "pyarrow"])
def test_pandas_round_trip(engine):
    columns = {"line": [2, 3], "défaut": ["-1", "1"], "score": [-0.5, -1e-30]}
    frame = pd.read_csv(io.BytesIO(serialize_csv(list(columns.items()))), engine=engine)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(columns | {"défaut": [-1, 1]}))


def test_run_and_predict_write_csv_for_excel(command):
    frame = make_features_frame()
    frame.assign(y=frame.y.map({0: "-2+3", 1: "Défaut"})).to_csv("data.csv", index=False)
    command(
        "run data.csv --target y --positive Défaut --model logistic --format html --out out "
        "--save-models --save-predictions"
    )
    command("predict", *Path("out/models").iterdir(), "data.csv", "--out", "scored.csv")
    for path in (Path("out/predictions.csv"), Path("scored.csv")):
        predictions = pd.read_csv(path)
        assert path.read_bytes().startswith(b'\xef\xbb\xbf"line"')
        assert predictions.columns[0] == "line"
        assert set(predictions.iloc[:, -1]) == {"'-2+3", "Défaut"}
        assert predictions.iloc[:, -2].dtype == float
