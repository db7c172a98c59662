"""The `model_classes` key: the class labels that a fitted model's outputs stand for."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator

from reporter.records import Record

# A comparison operator is part of a label, as in "<=50K,>50K".
_NAMED_ENTRY_PATTERN = re.compile(r"(?s)([^=,]*)(?<![<>!])=(.*)")


def parse_class_labels(value: Any) -> tuple[str, ...]:
    """Return the labels in "A,B", in a sequence, or in a mapping from output index to label."""
    if isinstance(value, str):
        value = [label.strip() for label in value.split(",")]
    elif isinstance(value, Mapping):
        if set(value) != set(range(len(value))):
            raise ValueError("the output indices must be 0, 1, …")
        value = [value[index] for index in range(len(value))]
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1
    labels = tuple(map(str, value)) if is_sequence else ()
    if len(labels) < 2 or "" in labels or len(set(labels)) < len(labels):
        raise ValueError("give a distinct label for each output, in order, as in good,bad")
    return labels


def parse_model_classes(value: Any) -> dict[str, tuple[str, ...]]:
    """Return the labels by model name. Labels without a name get the key ""."""
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: parse_class_labels(labels) for name, labels in value.items()}
    entries = [value] if isinstance(value, str) else [] if value is None else value
    if not isinstance(entries, list | tuple) or not all("," in str(item) for item in entries):
        return {"": parse_class_labels(value)}
    labels_by_name: dict[str, tuple[str, ...]] = {}
    for entry in map(str, entries):
        match = _NAMED_ENTRY_PATTERN.fullmatch(entry)
        name, labels = (match[1].strip(), match[2]) if match else ("", entry)
        if name in labels_by_name:
            raise ValueError(f"{name or 'the value'} is given twice; keep one")
        labels_by_name[name] = parse_class_labels(labels)
    return labels_by_name


def format_model_classes(labels_by_name: Mapping[str, Any]) -> list[str] | None:
    """Return the "[NAME=]A,B" entries, or None if they would be parsed as other labels."""
    expected = {name: tuple(labels) for name, labels in labels_by_name.items()}
    entries = [
        f"{name}={','.join(labels)}" if name else ",".join(labels)
        for name, labels in expected.items()
    ]
    try:
        return entries if parse_model_classes(entries) == expected else None
    except ValueError:
        return None


ModelClasses: TypeAlias = Annotated[
    dict[str, tuple[str, ...]], BeforeValidator(parse_model_classes)
]


class ModelClassesConfig(Record):
    """The labels of fitted models' outputs, by model name. The key "" applies to all."""

    model_classes: ModelClasses = {}
