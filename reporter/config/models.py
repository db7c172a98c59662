"""One entry of the model list."""

import functools
import inspect
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import ValidationInfo, field_validator, model_validator

from reporter.config.fields import Text, Texts, resolve_config_path
from reporter.config.model_classes import parse_class_labels
from reporter.config.search import Grid, parse_parameter_value
from reporter.exceptions import ConfigError, quote_value
from reporter.records import Record

ScoreKind: TypeAlias = Literal["probability", "percent", "margin", "rank"]

COLUMN_KEYS = ("score", "reverse_score", "predicted")
"""The source keys whose value is one column."""
SOURCE_KEYS = (*COLUMN_KEYS, "class_scores", "model")
MODEL_FILE_SUFFIXES = (
    ".skops",
    ".joblib",
    ".pkl",
    ".pickle",
    ".sav",
    ".gz",
    ".bin",
    ".model",
    ".onnx",
    ".json",
    ".ubj",
    ".txt",
    ".cbm",
    ".pmml",
    ".xml",
    ".h5",
    ".keras",
    ".pt",
    ".pth",
    ".zip",
)
_PARAMETER_SEPARATOR_PATTERN = re.compile(r",(?=\s*[A-Za-z_]\w*\s*=)")


class ModelConfig(Record):
    """One `[[models]]` table, with exactly one of `SOURCE_KEYS`."""

    name: Text
    version: Text | None = None
    score: Text | None = None
    reverse_score: Text | None = None
    predicted: Text | None = None
    confidence: Text | None = None
    """The column that holds the probability of the label in `predicted`."""
    class_scores: Texts = ()
    """A column for each class, or one column of vectors."""
    classes: Texts = ()
    """The class label of each vector element, column in `class_scores`, or fitted model output."""
    model: Any = None
    """A catalog or dotted name with optional parameters, a saved model's path, or an object."""
    params: dict[str, Any] = {}
    search: Grid = {}
    """The values to try for each parameter of a model to train."""
    kind: ScoreKind | None = None
    cutoff: float | None = None
    review_cutoff: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_default_name(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, cls):
            return value
        entry = value if isinstance(value, dict) else {"model": value}
        if "name" not in entry and isinstance(text := entry.get("model"), str) and "=" in text:
            # Unlike Path.is_file, this accepts a specification that is too long for a file name.
            if os.path.isfile(resolve_config_path(Path(text), info)):  # noqa: PTH113
                entry = entry | {"model": Path(text)}
            elif named_source := split_named_source("model", text):
                entry = entry | {"name": named_source[0], "model": named_source[1]}
        source = next((entry[key] for key in SOURCE_KEYS if entry.get(key) is not None), "")
        if is_model_file(source) and "model" in entry:
            name = Path(source).name
        else:
            name = str(source) if isinstance(source, str | int) else get_object_name(source)
        return {"name": name} | entry

    @field_validator("classes", mode="before")
    @classmethod
    def _parse_classes(cls, value: Any) -> Any:
        return parse_class_labels(value) if isinstance(value, str | dict) else value

    @field_validator("model")
    @classmethod
    def _resolve_model_path(cls, model: Any, info: ValidationInfo) -> Any:
        return resolve_config_path(Path(model), info) if is_model_file(model) else model

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        sources = (
            self.score,
            self.reverse_score,
            self.predicted,
            self.class_scores or None,
            self.model,
        )
        if sum(source is not None for source in sources) != 1:
            raise ValueError(f"a model needs exactly one of {', '.join(SOURCE_KEYS)}")
        if self.confidence is not None and self.predicted is None:
            raise ValueError("confidence requires predicted, the column of predicted labels")
        if self.classes and (self.reverse_score is not None or self.predicted is not None):
            raise ValueError(
                "classes applies only to class_scores, a score with vectors, or a fitted model"
            )
        if len(self.class_scores) > 1 and len(self.classes) not in (0, len(self.class_scores)):
            raise ValueError("classes must have one label for each column of class_scores")
        if self.params and not isinstance(self.model, str):
            raise ValueError("params apply only to a model that is named in order to be trained")
        if self.search and (self.model is None or isinstance(self.model, Path)):
            raise ValueError("search applies only to a model that is trained")
        if isinstance(self.model, str):
            _parse_parameters(self.model.partition(":")[2])
        return self

    @property
    def score_columns(self) -> tuple[str, ...]:
        """The column of each of this model's scores; one entry means a binary model.

        A column of vectors in `class_scores` holds at least two scores, so it is listed twice.
        """
        if len(self.class_scores) == 1:
            return self.class_scores * 2
        single = (self.score, self.reverse_score, self.confidence)
        return (*(column for column in single if column is not None), *self.class_scores)

    @property
    def family(self) -> str:
        """The catalog or dotted name, without its parameters."""
        return str(self.model).partition(":")[0].strip()

    @property
    def parameters(self) -> dict[str, Any]:
        """The estimator's parameters, from the name's suffix and from `params`."""
        return _parse_parameters(str(self.model).partition(":")[2]) | self.params


def split_named_source(source_key: str, text: str) -> tuple[str, str] | None:
    """Split "NAME=SOURCE", the value of `source_key`, or return None if `text` has no name."""
    name, _, source = (part.strip() for part in text.partition("="))
    # The "=" can also belong to a comparison, a parameter (svm:C=1) or a path (runs/C=1/m.onnx).
    is_operator = name.endswith(("<", ">", "!")) or source.startswith("=")
    is_model = source_key == "model" and re.search(r"[:/\\]", name) is not None
    return (name, source) if name and source and not (is_operator or is_model) else None


def validate_unique_names(models: Iterable[ModelConfig]) -> None:
    """Raise `ConfigError` if two of `models` have the same name."""
    for name, count in Counter(model.name for model in models).items():
        if count > 1:
            raise ConfigError(
                f"Two models are named {quote_value(name)}.",
                "List each once, or give each its own name, as in NAME=COLUMN or NAME=MODEL.",
            )


def get_object_name(source: object) -> str:
    """Return the name of a function, or else of the class of a model object."""
    if isinstance(source, functools.partial):
        return get_object_name(source.func)
    if inspect.ismethod(source):
        return f"{get_object_name(source.__self__)}.{source.__name__}"
    if inspect.isroutine(source):
        return "function" if source.__name__ == "<lambda>" else source.__name__
    if type(source).__module__.startswith("statsmodels."):
        source = getattr(source, "model", source)
    return type(source).__name__


def number_lambdas(models: Sequence[object]) -> list[object]:
    """Return `models` with the names "function 1", "function 2", … if several are lambdas."""
    entries = list(models)
    indices = [
        index
        for index, model in enumerate(models)
        if inspect.isfunction(model) and model.__name__ == "<lambda>"
    ]
    if len(indices) > 1:
        for number, index in enumerate(indices, start=1):
            entries[index] = {"name": f"function {number}", "model": models[index]}
    return entries


def is_model_file(model: object) -> bool:
    """Return whether `model` is a file path, rather than an estimator or the name of one."""
    if not isinstance(model, str):
        return isinstance(model, Path)
    has_directory = re.search(r"[/\\]", model.partition("=")[0]) is not None
    is_class = model.endswith(".Model")
    return has_directory or (model.lower().endswith(MODEL_FILE_SUFFIXES) and not is_class)


def _parse_parameters(text: str) -> dict[str, Any]:
    """Parse "NAME=VALUE,…". A value that is not a Python literal is a string."""
    parameters = {}
    for setting in filter(str.strip, _PARAMETER_SEPARATOR_PATTERN.split(text)):
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise ValueError(f'write the parameter "{key}" as NAME=VALUE, as in svm:kernel=linear')
        parameters[key] = parse_parameter_value(value)
    return parameters
