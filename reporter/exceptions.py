"""The exceptions that users can act on, and helpers for their messages."""

import difflib
from collections.abc import Iterable

from reporter.text import format_list, replace_control_characters

MAX_QUOTE_LENGTH = 80
MAX_SUMMARY_LENGTH = 300


class ReporterError(Exception):
    """Base class of the errors that a user can correct.

    `cause` states what is wrong and `remedy` how to correct it, each in whole sentences.
    """

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class ConfigError(ReporterError):
    """An option, a keyword or a report file is invalid."""


class DataError(ReporterError):
    """An input file or data frame cannot be read or evaluated."""


class MissingColumnError(DataError):
    """A data source lacks a column that the run requires."""

    column_name = ""


class ModelError(ReporterError):
    """A model cannot be loaded, trained or run."""


class RenderError(ReporterError):
    """The results cannot be rendered in a requested format."""


class MissingLibraryError(RenderError):
    """A system library that one format requires is not installed."""


class OutputError(ReporterError):
    """A report cannot be written, verified or sent."""


def quote_value(value: object) -> str:
    """Return `value` in quotes, on one line and truncated to `MAX_QUOTE_LENGTH` characters."""
    text = replace_control_characters(str(value))
    return f'"{text}"' if len(text) <= MAX_QUOTE_LENGTH else f'"{text[:MAX_QUOTE_LENGTH]}…"'


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a remedy with the closest match of `name`, or else with all `valid_names`."""
    names = {valid_name.casefold(): valid_name for valid_name in valid_names}
    if matches := difflib.get_close_matches(name.casefold(), names, n=1):
        return f"Did you mean {quote_value(names[matches[0]])}?"
    return f"Choose from {format_list(map(quote_value, names.values()), conjunction='or')}."


def summarize_error(error: object) -> str:
    """Return the first line of the message of `error`, for use inside a sentence."""
    message = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return replace_control_characters(message.splitlines()[0])[:MAX_SUMMARY_LENGTH].rstrip(".")
