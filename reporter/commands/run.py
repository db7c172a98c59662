"""Evaluating a job whose report is to be saved."""

from functools import partial

from reporter.commands.send import validate_mail_config
from reporter.config.job import Job
from reporter.exceptions import ConfigError
from reporter.options import format_option
from reporter.output.directory import check_output_directory
from reporter.pipeline import run_pipeline
from reporter.render.registry import check_extras_installed
from reporter.report import Report


def evaluate_job(job: Job, *, send: bool = False) -> Report:
    """Return the unsaved report of `job`.

    The output directory, and with `send` the mail settings, are validated first, so that an
    error in either does not waste a long evaluation.
    """
    config = job.config
    check_extras_installed(config.format)
    if send:
        validate_mail_config(config.mail)
        if "pdf" not in config.format:
            raise ConfigError(
                "--send mails the PDF, which is left out.", f"Add pdf to {format_option('format')}."
            )
    check_directory = partial(
        check_output_directory, overwrite=config.overwrite, formats=config.format
    )
    # The period is unknown before the data is read, so the pipeline repeats this check.
    if (directory := job.resolve_output_directory("{period}")) is not None:
        check_directory(directory)
    return run_pipeline(job, check_directory=check_directory)
