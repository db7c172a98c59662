"""The click classes and options that the commands share."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click

from reporter.exceptions import ReporterError
from reporter.files import is_url
from reporter.options import use_flag_names
from reporter.render.registry import FORMATS

CallbackT = TypeVar("CallbackT", bound=Callable[..., Any])

LAYOUT = click.Choice(["brief", "standard", "full"])
FORMAT_HELP = f"Any of {','.join(sorted(FORMATS))}. [html,pdf]"


class LocalPath(click.Path):
    """A path that rejects a URL without quoting it, since it can hold a password."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if is_url(value):
            self.fail("it must be a local path, not a URL.", param, ctx)
        return super().convert(value, param, ctx)


PATH = LocalPath(path_type=Path, readable=False)


class CommandGroup(click.Group):
    """A group that lists its commands in registration order, and reports `ReporterError`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with use_flag_names():
                return super().invoke(ctx)
        except ReporterError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(
                "The machine ran out of memory. Use fewer models or columns, or a larger machine."
            ) from error


class GroupedOption(click.Option):
    """An option that `--help` lists under the heading `group`."""

    def __init__(self, *args: Any, group: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.group = group


class GroupedCommand(click.Command):
    """A command that groups its options in `--help`, and rejects repeated ones."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reject a single-valued option that is given twice, where click keeps the last value."""
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        for parameter in parameters:
            is_flag = isinstance(parameter, click.Option) and parameter.is_flag
            if parameters.count(parameter) > 1 and not (parameter.multiple or is_flag):
                raise click.UsageError(f"{parameter.opts[0]} takes one value; keep one.", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records_by_group: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                group = parameter.group if isinstance(parameter, GroupedOption) else "Options"
                records_by_group.setdefault(group, []).append(record)
        for group, records in records_by_group.items():
            with formatter.section(group):
                formatter.write_dl(records)


def make_option_group(group: str) -> Callable[..., Callable[[CallbackT], CallbackT]]:
    """Return a `click.option` whose options are listed under the heading `group`."""
    return partial(click.option, cls=GroupedOption, group=group)


def add_read_options(callback: CallbackT) -> CallbackT:
    """Add the options of `ReadConfig` to the command `callback`."""
    option = make_option_group("Reading the file")
    decorators = [
        option(
            "--encoding",
            metavar="NAME",
            help="The encoding of a text file that is not UTF-8, such as cp1252.",
        ),
        option("--sheet", metavar="NAME", help="The sheet of a workbook."),
        option(
            "--no-header", is_flag=True, help="The file has no header; columns are named 1, 2, …"
        ),
        option(
            "--decimal",
            type=click.Choice([".", ","]),
            metavar=".|,",
            help="The decimal mark, where 1,234 could be read two ways.",
        ),
        option(
            "--date-order",
            type=click.Choice(["dmy", "mdy", "ymd"]),
            metavar="dmy|mdy|ymd",
            help="For dates that could be read two ways.",
        ),
        option(
            "--na-value",
            multiple=True,
            metavar="TEXT",
            help="A value that also means blank, such as -999.",
        ),
    ]
    for decorator in reversed(decorators):
        callback = decorator(callback)
    return callback


def drop_unset_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` without those that are absent from the command line."""
    return {
        key: value
        for key, value in options.items()
        if value is not None and value is not False and value != ()
    }
