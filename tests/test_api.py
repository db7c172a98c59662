import inspect
from pathlib import Path

import pytest

import reporter
from reporter.commands.init import write_report_file
from reporter.commands.portfolio import Portfolio
from reporter.commands.verify import verify_report
from reporter.config import Config
from tests.support import capture_error, compute_results


def test_compare_has_keyword_for_every_config_key():
    parameters = inspect.signature(reporter.compare).parameters.values()
    keywords = {p.name for p in parameters if p.kind is inspect.Parameter.KEYWORD_ONLY}
    assert keywords == set(Config.model_fields)


def test_unknown_keyword_suggests_closest(scores_frame):
    with pytest.raises(reporter.ConfigError, match='Did you mean "segments"'):
        compute_results(scores_frame, scores="good", segmnts="region")


@pytest.mark.usefixtures("scores_csv")
def test_explicit_none_overrides_report_file():
    Path("report.toml").write_text('data = "book.csv"\nscores = "good"\nperiod = "month"')
    assert compute_results("report.toml").monitoring.periods
    assert not compute_results("report.toml", period=None).monitoring.periods


@pytest.mark.parametrize(
    ("keys", "options", "keyword", "flag"),
    [
        ({"cost_fp": 1}, "--cost-fp 1", "`cost_fn`", "--cost-fn"),
        ({"split": "time"}, "--split time", "split='time'", "--split time"),
        ({"cv": 3}, "--cv 3", "`cv`", "--cv"),
        ({"champion": "other"}, "--champion other", "`champion`", "--champion"),
    ],
)
def test_errors_name_keywords_or_flags(command, scores_csv, keys, options, keyword, flag):
    message = capture_error(scores_csv, scores="good", **keys)
    assert keyword in message
    assert "--" not in message
    assert flag in command(f"run book.csv --target y --score good {options}", status=1).stderr


def test_commands_are_callable_from_python(scores_frame):
    scores_frame[["y", "good"]].rename(columns={"good": "score"}).to_csv("a.csv", index=False)
    write_report_file(Path("a.csv"), Path("a.toml"))
    portfolio = Portfolio([Path("a.toml"), Path("absent.toml")], {"out": "all", "format": "html"})
    failure, success = portfolio.write_reports()
    assert isinstance(failure.error, reporter.ConfigError)
    assert portfolio.write_index() == Path("all/index.html")
    assert verify_report(success.directory, [Path("a.csv")]).mismatches == []
    (success.directory / "report.html").write_text("edited")
    assert verify_report(success.directory).mismatches == ["changed: report.html"]


def test_data_keyword_serves_as_source(scores_csv):
    report = reporter.compare(data=scores_csv, target="y", scores="good")
    assert (report.results.data.file, report.results.data.rows_evaluated) == ("book.csv", 600)
