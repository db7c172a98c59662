"""The command line. Each command imports its implementation lazily, so that --help is fast."""

import click

import reporter
from reporter.cli.base import CommandGroup
from reporter.cli.run import run
from reporter.cli.subcommands import init, predict, render, send, sign, verify


@click.group(
    cls=CommandGroup,
    commands=[run, init, render, predict, sign, verify, send],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(reporter.__version__, prog_name="model-reporter")
def cli() -> None:
    """Compare classification models, and write a report in HTML and PDF.

    \b
    Examples:
      reporter run scores.csv --target default --score champion --score challenger
      reporter run loans.csv --target status --positive deny --model logistic --model svm
      reporter init scores.csv

    \b
    Exit status: 0 done, 1 could not be done, 2 wrong usage, 3 a check reached --fail-on.
    """
