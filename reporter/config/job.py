"""One request for a report: its configuration, its data and its origin."""

import datetime
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from reporter.config import Config, is_report_file, load_config
from reporter.exceptions import ConfigError, quote_value
from reporter.files import is_url
from reporter.options import format_option
from reporter.results import Results
from reporter.text import slugify_names


class RowIndexes(NamedTuple):
    """The pandas index of the data and of the test data; None for one that is not in memory."""

    data: Any = None
    test: Any = None


@dataclass(frozen=True)
class Job:
    """The input of the pipeline."""

    config: Config
    data: object
    """A data frame, or a tuple of `Location`."""
    date: datetime.date
    report_file: Path | None = None
    explicit_keys: tuple[str, ...] = ()
    """The keys that came from options or keywords rather than from `report_file`."""
    row_indexes: RowIndexes | None = None
    """Set if the report is to retain its predictions and models, which no command needs."""

    @classmethod
    def from_source(cls, source: object, keys: Mapping[str, Any]) -> Self:
        """Build the job for `source`: a report file, a data frame, or one or more locations."""
        is_location = isinstance(source, str | os.PathLike)
        report_file = None
        if (
            isinstance(source, str | os.PathLike)
            and not is_url(source)
            and is_report_file(Path(source))
        ):
            report_file = Path(source)
        is_frame = not (is_location or isinstance(source, list | tuple))
        try:
            config = load_config(
                keys if is_frame or report_file else {"data": source, **keys}, report_file
            )
        except ConfigError as error:
            # Pydantic's chained error quotes all the keys, including a URL's password.
            error.__cause__ = error.__context__ = None
            raise
        if not is_frame and not config.data:
            raise ConfigError(
                f"{report_file.name if report_file else 'The list of files'} names no data.",
                f'Add data = "FILE" to it, or give {format_option("data", "FILE")}.',
            )
        data = source if is_frame else config.data
        return cls(config, data, config.date or _get_current_date(), report_file, tuple(keys))

    @property
    def name(self) -> str:
        """The stem of the report file; or else the table, or the data files' common prefix."""
        if self.report_file is not None:
            return _get_stem(self.report_file)
        if self.config.table is not None:
            return slugify_names([self.config.table])[0]
        locations = self.data if isinstance(self.data, tuple) else ()
        stems = [_get_stem(location) for location in locations if isinstance(location, Path)]
        if len(stems) == 1:
            return stems[0]
        return os.path.commonprefix(stems).rstrip("0123456789-_. ") or "report"

    @property
    def inputs(self) -> dict[Path, str]:
        """The role of each input file, except the baseline, which is found during the run."""
        config = self.config
        roles = [(config.test, "test file"), (config.logo, "logo")]
        roles += [(location, "data") for location in config.data]
        roles += [(location, "outcomes") for location in config.outcomes]
        roles += [(model.model, "model") for model in config.models]
        return {path: role for path, role in roles if isinstance(path, Path)}

    def resolve_output_directory(self, period: str) -> Path | None:
        """Return `config.out` with its {period} and {date} placeholders replaced."""
        if self.config.out is None:
            return None
        template = str(self.config.out)
        return Path(template.replace("{period}", period).replace("{date}", str(self.date)))

    def has_input_in(self, directory: Path) -> bool:
        """Return whether an input or the baseline is inside `directory`, or contains it."""
        directory = directory.resolve()
        paths = [path.resolve() for path in (*self.inputs, self.config.baseline) if path]
        return any(
            path.is_relative_to(directory) or directory.is_relative_to(path) for path in paths
        )

    def is_failed_by(self, results: Results) -> bool:
        """Return whether a check in `results` reaches the level of `config.fail_on`."""
        return self.config.fail_on is not None and results.fails(self.config.fail_on)


def _get_stem(path: Path) -> str:
    base_name = Path(path.resolve().name if path.is_dir() else path.name)
    is_compressed = base_name.suffix.lower() in (".gz", ".zip")
    return Path(base_name.stem).stem if is_compressed else base_name.stem


def _get_current_date() -> datetime.date:
    """Return the UTC date of SOURCE_DATE_EPOCH if that is set, else the local date."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    if not epoch:
        return datetime.date.today()
    try:
        return datetime.datetime.fromtimestamp(int(epoch), datetime.UTC).date()
    except (ValueError, OverflowError, OSError) as error:
        raise ConfigError(
            f"SOURCE_DATE_EPOCH is not a number of seconds since 1970: {quote_value(epoch)}.",
            "Correct it, or unset it.",
        ) from error
