import shlex
import shutil
from pathlib import Path

import pytest

from reporter.cli import cli
from reporter.config import Config
from reporter.config.loading import normalize_key
from reporter.results import Results
from tests.support import ROOT, compute_results, make_features_frame, read_directory_bytes

BASE_KEYS = 'data = "book.csv"\ntarget = "y"\n'


def test_every_option_is_config_key():
    options = {normalize_key(parameter.name) for parameter in cli.commands["run"].params}
    assert options - set(Config.model_fields) == {"sources", "send"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('scores = "good"\nsegmnts = ["region"]', 'no key "segmnts". Did you mean "segments"?'),
        ('[[models]]\nscore = "good"\ncutof = 1', '"models[1].cutof". Did you mean "cutoff"?'),
        ('scores = "good"\n[limits]\npsi = { ambre = 1 }', 'Did you mean "amber"?'),
        (
            'scores = "good"\n[limits]\npsi = { amber = 0.3, red = 0.1 }',
            "red must lie beyond amber",
        ),
        ('scores = "good"\n[commentary]\ngain = "x"', 'Did you mean "gains"?'),
        ('scores = "good"\n[mail]\npassword = "x"', 'no key "mail.password"'),
        ('scores = "good"\ntest_size = 5', "test_size"),
        ('scores = "good"\nthreshold = "0.4"', "--cutoff"),
        ('scores = "good"\ncost_fp = 1', "both --cost-fp and --cost-fn"),
        ('scores = "good"\nchampion = "god"', 'Did you mean "good"?'),
        ('scores = "good"\ncutoff = 40', "scores from 0 to 1"),
        ('scores = "weight"\nkind = "probability"', "is not between 0 and 1"),
        ('scores = ["good", "good"]', "Two models are named"),
        ('[[models]]\nname = "m"', "exactly one of"),
        ("scores = good", "line 3"),
        ("", "No model was given"),
    ],
)
def test_invalid_report_file_names_key(command, scores_csv, text, expected):
    Path("report.toml").write_text(BASE_KEYS + text)
    assert expected in command("run report.toml", status=1).stderr


def test_option_overrides_and_relative_paths(command, scores_frame):
    Path("team").mkdir()
    scores_frame.to_csv("team/book.csv", index=False)
    scores_frame[:200].to_csv("other.csv", index=False)
    lines = ['title = "Ours"', 'out = "made"', 'format = "html"', 'segments = ["month"]']
    Path("team/r.toml").write_text(BASE_KEYS + "\n".join([*lines, "[[models]]", 'score = "good"']))
    command("run team/r.toml")
    command("run team/r.toml --data other.csv --segment region --score weak --out here")
    first, second = Results.read(Path("team/made")), Results.read(Path("here"))
    assert (first.data.rows_read, first.ranking, first.document.title) == (600, ["good"], "Ours")
    assert (second.data.rows_read, second.ranking) == (200, ["weak"])
    assert {segment.column for segment in second.models[0].segments} == {"region"}


def test_cli_matches_api(command, scores_csv):
    command("run book.csv --target y --score good --cutoff 0.3 --format html --out out")
    assert Results.read(Path("out")) == compute_results("book.csv", scores=["good"], cutoff=0.3)


@pytest.mark.parametrize(
    "line",
    [
        "run in/book.csv --target y --score good --reverse-score weight --cutoff good=0.3 "
        "--model svm:C=2 --drop loan --no-scale --cost-fp 1 --cost-fn 3",
        "run in/report.toml --seed 1 --threshold f1",
    ],
)
def test_recorded_command_reproduces_report(command, scores_frame, monkeypatch, line):
    Path("in").mkdir()
    scores_frame.to_csv("in/book.csv", index=False)
    Path("in/report.toml").write_text(
        BASE_KEYS + 'seed = 4\n[[models]]\nname = "Our PD"\nscore = "good"'
    )
    command(f"{line} --format html --out first")
    recorded = Results.read(Path("first")).provenance.command
    monkeypatch.chdir("in")
    command("", *shlex.split(recorded)[1:], "--out", "../second")
    assert read_directory_bytes("../second") == read_directory_bytes("../first")


def test_init_output_runs(command):
    shutil.copy(ROOT / "examples/loan_book.csv", ".")
    command("init loan_book.csv --out team/report.toml")
    command("run team/report.toml --format html --out out")
    results = Results.read(Path("out"))
    assert (results.data.target, set(results.ranking)) == (
        "default",
        {"pd_v3", "pd_v4", "bureau_points"},
    )
    assert results.model("bureau_points").reverse
    assert len(results.monitoring.periods) == 6
    assert "already exists" in command("init loan_book.csv --out team/report.toml", status=1).stderr


def test_init_marks_guesses(command):
    table = make_features_frame()
    table.assign(y=table.y.map({0: "keep", 1: "deny"})).to_csv("table.csv", index=False)
    command("init table.csv")
    guesses = [
        line.split()[0] for line in Path("report.toml").read_text().splitlines() if "GUESS" in line
    ]
    assert guesses == ["positive", "model", "model"]
    command("run report.toml --format html")


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("data/credit.csv", ["model_score"]),
        ("reference/scored_loans.csv", ["champion", "challenger", "legacy"]),
        ("data/loans.csv", ["logistic", "boosting"]),
        ("data/hpc_cv.csv", ["model"]),
    ],
)
def test_init_on_published_files(command, shared, name, models):
    command("init", shared / name)
    command("run report.toml --format html --out out")
    assert [model.name for model in Results.read(Path("out")).models] == models
