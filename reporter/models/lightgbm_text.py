"""Parse and validate LightGBM's text format.

LightGBM aborts the process on most damaged files, and writes its errors to the terminal.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reporter.arrays import IntArray
from reporter.models.boosters import validate_children, validate_range

_SPLIT_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
_HEADER_FIELDS = ("num_class", "label_index", "max_feature_idx", "feature_names", "feature_infos")
_NUMBER_LIST_PATTERN = re.compile(r"(?:(?:-?(?:\d++(?:\.\d++)?(?:e[-+]\d++)?|inf|nan))(?: ++|$))*+")
_PARAMETER_PATTERN = re.compile(r"\[(\w+): (.*)\]")


@dataclass(frozen=True)
class ModelText:
    """The sections of a model, as text."""

    header: dict[str, str]
    trees: list[str]
    parameters: dict[str, str]
    trailer: str
    """What follows the parameters: the line `pandas_categorical`, if Python wrote the model."""


def parse_model_text(text: str) -> ModelText:
    """Split `text` into its sections, or raise `ValueError` if it is truncated."""
    body, _, footer = text.partition("\nend of trees\n")
    parameters, end_marker, trailer = footer.partition("\nend of parameters")
    if not end_marker:
        raise ValueError('the line "end of parameters" is missing')
    header, *trees = re.split(r"\nTree=\d+\n", body)
    lines = filter(None, parameters.partition("\nparameters:\n")[2].split("\n"))
    matches = list(map(_PARAMETER_PATTERN.fullmatch, lines))
    if not all(matches):
        raise ValueError("a parameter is malformed")
    values = {match[1]: match[2] for match in matches if match}
    return ModelText(_parse_fields(header), trees, values, trailer.strip())


def validate_model_text(model: ModelText) -> None:
    """Raise `ValueError` if a field is missing, or has a wrong size or an index out of range."""
    header = model.header
    for name in _HEADER_FIELDS:
        if name not in header:
            raise ValueError(f"{name} is missing")
    feature_count, class_count = int(header["max_feature_idx"]) + 1, int(header["num_class"])
    for name in ("feature_names", "feature_infos"):
        if len(header[name].split(" ")) != feature_count:
            raise ValueError(f"{name} does not have {feature_count} values")
    objective_class_count = re.search(r"num_class:(\S*)", header.get("objective", ""))
    if (
        class_count < 1
        or int(header["num_tree_per_iteration"]) != class_count
        or (objective_class_count and int(objective_class_count[1]) != class_count)
    ):
        raise ValueError("num_class is inconsistent")
    tree_count = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(model.trees)
    if not model.trees or len(model.trees) != tree_count or tree_count % class_count:
        raise ValueError("a tree is missing")
    if model.trailer and not model.trailer.startswith("pandas_categorical:"):
        raise ValueError("pandas_categorical is incomplete")
    for tree in model.trees:
        _validate_tree(_parse_fields(tree), feature_count)


def _parse_fields(section: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in section.split("\n"))}


def _validate_tree(fields: Mapping[str, str], feature_count: int) -> None:
    for name, value in fields.items():
        if name and not _NUMBER_LIST_PATTERN.fullmatch(value.lstrip()):
            raise ValueError(f"{name} is not a list of numbers")
    leaf_count, category_split_count = int(fields["num_leaves"]), int(fields["num_cat"])
    _validate_length(fields, "leaf_value", leaf_count)
    if fields.get("is_linear", "0") != "0":
        term_count = int(_parse_integers(fields["num_features"]).sum())
        _validate_length(fields, "leaf_features", term_count)
        _validate_length(fields, "leaf_coeff", term_count)
        validate_range(_parse_integers(fields["leaf_features"]), 0, feature_count, "leaf_features")
    if leaf_count == 1:
        return
    for name in _SPLIT_FIELDS:
        _validate_length(fields, name, leaf_count - 1)
    validate_range(_parse_integers(fields["split_feature"]), 0, feature_count, "split_feature")
    # A negative child is the complement of a leaf index.
    children = _parse_integers(f"{fields['left_child']} {fields['right_child']}")
    validate_children(children[children >= 0], leaf_count - 1)
    validate_range(~children[children < 0], 0, leaf_count, "a leaf index")
    is_categorical = _parse_integers(fields["decision_type"]) & 1 == 1
    if category_split_count or is_categorical.any():
        thresholds = np.array(fields["threshold"].split(), np.float64)
        validate_range(thresholds[is_categorical], 0, category_split_count, "threshold")
        _validate_length(fields, "cat_boundaries", category_split_count + 1)
        boundaries = _parse_integers(fields["cat_boundaries"])
        _validate_length(fields, "cat_threshold", boundaries[-1])
        validate_range(boundaries, 0, boundaries[-1] + 1, "cat_boundaries")


def _validate_length(fields: Mapping[str, str], name: str, expected_length: int) -> None:
    if len(fields.get(name, "").split()) != expected_length:
        raise ValueError(f"{name} does not have {expected_length} values")


def _parse_integers(text: str) -> IntArray:
    return np.array(text.split(), np.int64)
