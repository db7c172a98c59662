from pathlib import Path

import pytest

RUN = "run book.csv --target y --score good --format html --out out"


@pytest.mark.parametrize(
    "option",
    [
        "--cv 5",
        "--test-size 0.3",
        "--split random",
        "--no-scale",
        "--drop weak",
        "--feature weak",
        "--save-models",
        "--show-points",
        "--cap-on-bound",
        "--margin 0.02",
        "--period-unit year",
        "--favourable-class 0",
    ],
)
@pytest.mark.usefixtures("scores_csv")
def test_option_without_effect_is_error(command, option):
    assert f"{option.split()[0]} has no effect" in command(f"{RUN} {option}", status=1).stderr


@pytest.mark.usefixtures("scores_csv")
def test_repeated_single_valued_option_is_error(command):
    assert (
        "--period takes one value"
        in command(f"{RUN} --period month --period loan", status=2).stderr
    )
    assert "given twice" in command(f"{RUN} --cutoff 0.1 --cutoff 0.2", status=1).stderr


@pytest.mark.usefixtures("scores_csv")
def test_report_file_with_unused_key_still_runs(command):
    Path("report.toml").write_text('data = "book.csv"\ntarget = "y"\nscores = ["good"]\ncv = 5')
    assert "cv has no effect" in command("run report.toml --format html --out out").stderr
