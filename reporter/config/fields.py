"""Field types that coerce the values of options, report files and keywords."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    ValidationInfo,
    WrapValidator,
)

ValueT = TypeVar("ValueT")


class FrameInput:
    """A data frame as the value of a key. Unlike a frame, it has a truth value and an identity."""

    def __init__(self, frame: object) -> None:
        self.frame = frame


def _coerce_text(value: object) -> object:
    """Convert a scalar to str, since TOML and Python allow a number or a boolean as a label."""
    return value if value is None or isinstance(value, list | tuple | dict) else str(value)


def _coerce_list(value: Any) -> object:
    if isinstance(value, str | int | float | Path):
        return [value]
    return list(value) if hasattr(value, "__array__") else value


def _parse_assignments(value: object, split: Callable[[str, str], tuple[str, str, str]]) -> object:
    """Convert "NAME=VALUE" entries to a dict. An entry without a name gets the key ""."""
    if isinstance(value, dict):
        return value
    settings: dict[str, object] = {}
    for entry in value if isinstance(value, list | tuple) else [value]:
        name, setting = "", entry
        if isinstance(entry, str) and "=" in entry:
            name, _, setting = split(entry, "=")
        if name in settings:
            raise ValueError(f"{name or 'the value'} is given twice; keep one")
        settings[name] = setting
    return settings


def _coerce_number(value: Any) -> object:
    try:
        return float(value)
    except (TypeError, ValueError):
        return value


def _validate_cost(value: float | str) -> float | str:
    if isinstance(value, float) and value < 0:
        raise ValueError("a cost cannot be negative")
    return value


def get_base_directory(info: ValidationInfo) -> Path:
    """Return the directory of the report file that is being validated, if there is one."""
    base_directory: Path = (info.context or {}).get("base_directory", Path())
    return base_directory


def resolve_config_path(path: Path, info: ValidationInfo) -> Path:
    """Return `path` relative to the directory of the report file that is being validated."""
    return get_base_directory(info) / path.expanduser()


def make_repeatable_field(*aliases: str) -> Any:
    """Return a field that defaults to an empty tuple, and accepts each key in `aliases`."""
    return Field(default=(), validation_alias=AliasChoices(*aliases))


Text: TypeAlias = Annotated[str, BeforeValidator(_coerce_text)]
Texts: TypeAlias = Annotated[tuple[Text, ...], BeforeValidator(_coerce_list)]
ByModel: TypeAlias = Annotated[
    dict[str, ValueT], BeforeValidator(partial(_parse_assignments, split=str.rpartition))
]
ByColumn: TypeAlias = Annotated[
    dict[str, Text], BeforeValidator(partial(_parse_assignments, split=str.partition))
]
Cost: TypeAlias = Annotated[
    float | str, BeforeValidator(_coerce_number), AfterValidator(_validate_cost)
]
FilePath: TypeAlias = Annotated[Path, AfterValidator(resolve_config_path)]
PathOrFrame: TypeAlias = Annotated[
    Path | FrameInput,
    GetPydanticSchema(lambda _, handler: handler(FilePath)),
    WrapValidator(
        lambda value, handler: value if isinstance(value, FrameInput) else handler(value)
    ),
]
