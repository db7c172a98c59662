"""Stacked files, row filters and saved copies of the data."""

from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import reporter
from reporter.config.locations import DatabaseUrl
from reporter.results import Results
from tests.support import capture_error, compute_results, extract_html_text, extract_numbers

KEYS = {"scores": ["good", "weak"], "period": "month"}
RUN = "--target y --score good --score weak --period month --format html --out out"


def write_monthly_files(frame):
    Path("in").mkdir()
    (_, january), (_, february), (_, march) = frame.groupby("month")
    january.to_csv("in/scores-01.csv", index=False)
    february[frame.columns[::-1]].to_csv("in/scores-02.csv", index=False, sep=";", decimal=",")
    march.astype({"y": bool}).assign(unused=1).to_parquet("in/scores-03.parquet")
    return pd.concat([january, february, march])


@pytest.mark.parametrize("arguments", ["in/scores-*", "in/scores-01.csv in/scores-0[23].*"])
def test_stacked_files_match_single_file(command, scores_frame, arguments):
    expected = compute_results(write_monthly_files(scores_frame), **KEYS)
    command(f"run {arguments} {RUN}")
    results = Results.read(Path("out"))
    assert extract_numbers(results.models[0]) == pytest.approx(extract_numbers(expected.models[0]))
    assert [file.name[:9] for file in results.provenance.inputs] == [f"scores-0{n}" for n in "123"]
    assert results.provenance.command.startswith("reporter run scores-01.csv scores-02.csv scores")
    inputs = [argument for path in Path("in").iterdir() for argument in ("--data", path)]
    assert "so do all" in command("verify out", *inputs).stdout
    assert "scores-02.csv" in command("verify out --data in/scores-01.csv", status=1).stderr


def test_glob_is_relative_to_report_file(scores_frame):
    write_monthly_files(scores_frame)
    Path("in/report.toml").write_text('data = "scores-*"\nscores = "good"')
    assert compute_results("in/report.toml").data.rows_read == 600
    assert compute_results("in/report.toml", data=["in/*.csv"]).data.rows_read == 400


def test_stacked_files_are_all_tuning_rows_beside_test_file(scores_frame):
    write_monthly_files(scores_frame)
    data = compute_results("in/*.csv", test="in/scores-03.parquet", scores="good").data
    assert (data.rows_training, data.rows_evaluated) == (400, 200)


def test_long_format_with_one_file_for_each_model(scores_frame):
    for name in ("good", "weak"):
        rows = scores_frame[["loan", "y"]].assign(model=name, score=scores_frame[name])
        rows.to_csv(f"{name}.csv", index=False)
    results = compute_results("*.csv", scores="score", model_column="model", id="loan")
    expected = roc_auc_score(scores_frame.y, scores_frame.weak)
    assert results.model("weak").auc.value == pytest.approx(expected)


def test_invalid_file_lists(scores_frame):
    write_monthly_files(scores_frame)
    assert "No file matches" in capture_error("in/*.txt", **KEYS)
    assert "named twice" in capture_error(["in/*.csv", "./in/scores-01.csv"], **KEYS)
    Path("copy.csv").write_bytes(Path("in/scores-01.csv").read_bytes())
    assert "copy.csv is a copy of scores-01.csv" in capture_error(["in/*", "copy.csv"], **KEYS)
    scores_frame.drop(columns="weak").to_csv("in/scores-04.csv", index=False)
    assert 'scores-04.csv has no column "weak"' in capture_error("in/*", **KEYS)


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("region=north", "region == 'North'"),
        (["weight=1.0", "weight=2"], "weight <= 2"),
        (["region!=South", "weight != 4"], "region != 'South' and weight != 4"),
        ({"region": "South"}, "region == 'South'"),
        ("region=", "region != region"),
    ],
)
def test_where_matches_pandas_query(scores_frame, where, query):
    scores_frame.loc[::7, "region"] = None
    subset = scores_frame.query(query)
    report = reporter.compare(scores_frame, target="y", scores="good", where=where, format="html")
    data = report.results.data
    assert report.results.models[0].auc.value == pytest.approx(roc_auc_score(subset.y, subset.good))
    assert (data.rows_read, data.rows_evaluated) == (600, len(subset))
    assert sum(entry.rows for entry in data.set_aside) == 600 - len(subset)
    assert "rows_set_aside" not in [check.code for check in report.results.findings]
    assert "filtered out by" in extract_html_text(report.to_html())


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("region=Nort", 'Did you mean "North"'),
        ("weight>=2", "must be COLUMN=VALUE"),
        ("region==North", "must be COLUMN=VALUE"),
        (["region=North", "region!=North"], "No row"),
    ],
)
def test_invalid_where(scores_frame, where, expected):
    assert expected in capture_error(scores_frame, scores="good", where=where)


def test_saved_data_verifies_report_of_data_frame(command, scores_frame):
    scores_frame.loc[:4, "good"] = None
    keys = {"target": "y", "where": "region=North", "save_data": True, "format": "html"}
    reporter.compare(scores_frame, **KEYS, **keys).save("out")
    saved = pd.read_parquet("out/data.parquet")
    assert set(saved.columns) == {"y", "good", "weak", "month", "region"}
    assert "so do all" in command("verify out --data out/data.parquet").stdout
    saved.assign(y=1 - saved.y).to_parquet("edited.parquet")
    assert "no --data file" in command("verify out --data edited.parquet", status=1).stderr


def test_saved_data_verifies_stacked_files_and_training(command, scores_frame):
    write_monthly_files(scores_frame)
    command(f"run in/* {RUN} --model logistic --feature weight --feature region --save-data")
    assert "so do all" in command("verify out --data out/data.parquet").stdout


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:s3cret@host/db",
        "postgresql://user:s3?c@ret@host/db",
        "postgresql://host/db?password=s3cret",
        "postgresql://host/db?password=s3@cret",
        "mssql+pyodbc:///?odbc_connect=PWD%3Ds3cret",
    ],
)
def test_url_text_omits_password(url):
    text = f"{DatabaseUrl(url)} {DatabaseUrl(url)!r}"
    assert "s3" not in text
    assert "ret" not in text


def test_negated_value_without_match_warns(command, scores_csv):
    assert "removes no row" in command(f"run book.csv {RUN} --where region!=Nrth").stderr


def test_url_in_path_option_is_not_quoted(command, scores_csv):
    url = "postgresql://user:s3cret@127.0.0.1/db"
    Path("report.toml").write_text(
        f'data = "book.csv"\ntarget = "y"\nscores = "good"\ntest = "{url}"'
    )
    messages = [
        command(f"run book.csv {RUN} --test {url}", status=2).stderr,
        command(f"init {url}", status=2).stderr,
        command("run report.toml", status=1).stderr,
        capture_error(scores_csv, scores="good", baseline=url),
    ]
    assert all("not a URL" in message and "s3cret" not in message for message in messages)


def test_missing_sampling_weight_counts_for_each_case(scores_frame):
    frame = scores_frame.assign(sampling=2.0)
    frame.loc[:49, "sampling"] = None
    (entry,) = compute_results(
        frame, scores="good", count="weight", sample_weight="sampling"
    ).data.set_aside
    assert entry.weight == 2 * frame.weight[:50].sum()


def test_long_format_id_may_repeat_across_samples(scores_frame):
    wide = scores_frame.assign(loan=scores_frame.index // 2, sample=["dev", "oot"] * 300)
    long = wide.melt(["loan", "sample", "y"], ["good", "weak"], "model", "score")
    results = compute_results(
        long, scores="score", model_column="model", id="loan", sample="sample"
    )
    expected = roc_auc_score(wide.y[1::2], wide.good[1::2])
    assert results.model("good").auc.value == pytest.approx(expected)
