"""The keywords of `compare` that accept arrays. This module does not import pandas."""

from collections.abc import Iterator, Mapping
from typing import Any

from reporter.config.loading import normalize_key
from reporter.exceptions import ConfigError
from reporter.io.dataframe import is_array_like, is_bare_array, is_data_frame
from reporter.options import format_option

COLUMN_KEYS = (
    "sample_weight",
    "count",
    "cluster",
    "id",
    "model_column",
    "period",
    "sample",
    "grade",
    "previous_grade",
    "exposure",
    "cost_fp",
    "cost_fn",
)
"""The keys besides `target` that name one column, and therefore accept an array."""
SOURCE_KEY_BY_KEY = {
    "scores": "score",
    "reverse_scores": "reverse_score",
    "predicted": "predicted",
    "class_scores": "class_scores",
}
MAX_NAME_COUNT = 1000
"""A longer sequence holds a value for each row, not column names."""
_ARRAY_KEYS = ("target", "segments", *COLUMN_KEYS, *SOURCE_KEY_BY_KEY)


def has_python_data(source: object, keys: Mapping[str, Any]) -> bool:
    """Return whether an argument may be a frame, an array or a dict of columns."""
    if source is None or is_data_frame(source) or is_bare_array(source):
        return True
    return any(
        is_data_frame(value) or is_array_like(value)
        for key, value in keys.items()
        if normalize_key(key) in (*_ARRAY_KEYS, "test")
        if not (isinstance(value, list | tuple) and all(isinstance(x, str) for x in value))
    )


def normalize_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keys` under their field names, without aliases."""
    if "y" in keys:
        raise ConfigError('There is no key "y".', "Pass the labels as target=y.")
    normalized: dict[str, Any] = {}
    for key, value in keys.items():
        if (name := normalize_key(key)) in normalized:
            raise ConfigError(f"{format_option(name)} is given in two spellings.", "Keep one.")
        normalized[name] = value
    return normalized


def iter_column_names(keys: Mapping[str, Any]) -> Iterator[str]:
    """Yield the column names that `keys` gives a role, lists as features, or drops."""
    for key in (*_ARRAY_KEYS, "features", "drops"):
        value = keys.get(key)
        items = list(value.values()) if isinstance(value, Mapping) else value
        names = items[:MAX_NAME_COUNT] if isinstance(items, list | tuple) else [items]
        for name in names:
            if isinstance(name, str):
                # The second form is for NAME=COLUMN.
                yield from (name, name.partition("=")[2])
