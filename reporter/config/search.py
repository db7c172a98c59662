"""Parameter grids, and the parsing of parameter values."""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, PlainSerializer

from reporter.exceptions import quote_value

PYTHON_OBJECT = "<Python object>"
"""The recorded value of an estimator or a parameter that JSON cannot hold."""

_LITERALS = {"true": True, "false": False, "none": None, "inf": math.inf}
# A model's name can contain ":" and "=", so the parameter is the last one that matches.
_ENTRY_PATTERN = r"((?:.*:)?\s*[A-Za-z_]\w*)\s*=(.*)"


def parse_parameter_value(text: str) -> Any:
    """Return the Python literal in `text`, or `text` itself if it is not one."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _LITERALS.get(text.lower(), text)


def split_search_key(key: str) -> tuple[str, str]:
    """Split "[NAME:]PARAMETER" into the model name, which may be empty, and the parameter."""
    model_name, _, parameter = key.rpartition(":")
    return model_name.strip(), parameter.strip()


def parse_grid(value: object) -> dict[str, tuple[Any, ...]]:
    """Convert "[NAME:]PARAMETER=V,V,…" entries, or a mapping, to values by "[NAME:]PARAMETER"."""
    grid: dict[str, tuple[Any, ...]] = {}
    for key, values in _iter_entries(value):
        if key in grid:
            raise ValueError(f"{key} is given twice; list all its values in one entry")
        grid[key] = _parse_values(key, values)
    return grid


def _iter_entries(value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, Mapping):
        for key, values in value.items():
            if isinstance(values, Mapping):
                yield from ((f"{key}:{name}", entry) for name, entry in values.items())
            else:
                yield str(key), values
    elif isinstance(value, str) and (match := re.fullmatch(_ENTRY_PATTERN, value)):
        yield match[1].strip(), match[2]
    elif isinstance(value, list | tuple):
        for entry in value:
            yield from _iter_entries(entry)
    elif value is not None:
        raise ValueError("each entry must be [NAME:]PARAMETER=VALUE,VALUE,…, as in svm:C=0.1,1,10")


def _parse_values(key: str, values: object) -> tuple[Any, ...]:
    if isinstance(values, str):
        texts = _split_values(values)
        if "" in texts:
            raise ValueError(f"{key} has an empty value; separate values with single commas")
        if assignment := next((text for text in texts if re.match(r"\w+\s*=", text)), None):
            raise ValueError(f"{quote_value(assignment)} must be a separate entry")
        return tuple(map(parse_parameter_value, texts))
    if not isinstance(values, Iterable) or isinstance(values, set) or not (items := list(values)):
        raise ValueError(f"{key} must have a list of one or more values")
    return tuple(map(_normalize_value, items))


def _normalize_value(value: Any) -> Any:
    """Convert a NumPy scalar to a built-in one, and "none" to None, which TOML lacks."""
    if isinstance(value, str) and value.lower() == "none":
        return None
    return value.item() if getattr(value, "shape", None) == () else value


def _split_values(text: str) -> list[str]:
    """Split `text` at the commas outside brackets and quotes."""
    texts, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth == 0:
            texts.append("")
        else:
            texts[-1] += token
    return [text.strip() for text in texts]


def format_grid(grid: Mapping[str, tuple[Any, ...]]) -> list[str]:
    """Return the entries that `parse_grid` converts back to `grid`."""
    return [f"{key}={','.join(map(_format_value, values))}" for key, values in grid.items()]


def _format_value(value: object) -> str:
    is_word = isinstance(value, str) and re.fullmatch(r"[\w-]+", value)
    for text in (str(value), repr(value)) if is_word else (repr(value),):
        parsed = parse_parameter_value(text)
        if type(parsed) is type(value) and parsed == value:
            return text
    return PYTHON_OBJECT


Grid: TypeAlias = Annotated[
    dict[str, tuple[Any, ...]],
    BeforeValidator(parse_grid),
    PlainSerializer(format_grid, when_used="json"),
]
