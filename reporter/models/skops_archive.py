"""Write skops archives reproducibly, and load them without trusting their contents."""

import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reporter.exceptions import ModelError
from reporter.options import format_option
from reporter.text import format_list

_SCHEMA_MEMBER = "schema.json"
# In addition to skops's defaults. These types contain only data, and run no code from the file.
_TRUSTED_TYPES_PATTERN = re.compile(
    r"numpy\.dtype|collections\.(OrderedDict|defaultdict)|_loss\.Cy\w+"
    r"|sklearn\.(tree\._tree\.Tree|compose\._column_transformer\._RemainderColsList"
    r"|compose\._column_transformer\.make_column_selector"
    r"|ensemble\._hist_gradient_boosting\.(binning\._BinMapper|predictor\.TreePredictor)"
    r"|_loss\.(loss|link|_loss)\.\w+|neighbors\._(kd_tree\.KDTree|ball_tree\.BallTree)"
    r"|calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)"
    r"|metrics\._scorer\._(Passthrough|Curve|Multimetric)?Scorer"
    r"|metrics\._(ranking|classification)\.[a-z0-9_]+_(score|loss|corrcoef)"
    r"|model_selection\._split\.([A-Za-z]*(KFold|Split)|_CVIterableWrapper)"
    r"|utils\._metadata_requests\.(Method)?MetadataRequest"
    r"|metrics\._dist_metrics\.\w+Distance64|utils\._bunch\.Bunch)"
    r"|xgboost\.(core\.Booster|sklearn\.XGBClassifier)"
    r"|lightgbm\.(basic\.Booster|sklearn\.LGBMClassifier)"
)


def is_skops_archive(content: bytes) -> bool:
    """Return whether `content` is a zip archive that names a skops schema."""
    return content.startswith(b"PK") and _SCHEMA_MEMBER.encode() in content


def read_member(content: bytes, name: str) -> bytes | None:
    """Return the member `name` of the zip archive `content`, or None if it is absent."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return archive.read(name) if name in archive.namelist() else None


def read_sklearn_version(content: bytes) -> str | None:
    """Return the scikit-learn version that the estimators record, without loading them."""
    pattern = rb'"_sklearn_version": \{[^}]*?"content": "\\"([\w.+]+)'
    match = re.search(pattern, read_member(content, _SCHEMA_MEMBER) or b"")
    return match[1].decode() if match else None


def dump_archive(value: Any, extra_members: Mapping[str, bytes]) -> bytes:
    """Return `value` as a skops archive that also contains `extra_members`, by name.

    Memory addresses are replaced by counters and timestamps are fixed, so the bytes are stable.
    """
    import skops.io

    object_ids: dict[object, int] = {}
    member_names: dict[str, str] = {}

    def normalize_node(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node and "__id__" in node:
            node["__id__"] = object_ids.setdefault(node["__id__"], len(object_ids) + 1)
        if "__loader__" in node and "file" in node:
            new_name = f"{len(member_names)}{Path(node['file']).suffix}"
            node["file"] = member_names.setdefault(node["file"], new_name)
        return node

    with zipfile.ZipFile(io.BytesIO(skops.io.dumps(value))) as source:
        schema = json.loads(source.read(_SCHEMA_MEMBER), object_hook=normalize_node)
        members = {_SCHEMA_MEMBER: json.dumps(schema).encode()}
        members |= {new_name: source.read(name) for name, new_name in member_names.items()}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in (members | dict(extra_members)).items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def load_archive(content: bytes, file_name: str, trusts_pickle: bool) -> Any:
    """Return the object in the skops archive `content`.

    Raise `ModelError` if it has an unreviewed type and `trusts_pickle` is False, or if a tree in
    it has an index out of range.
    """
    import skops.io

    types = skops.io.get_untrusted_types(data=content)
    unreviewed_types = [name for name in types if not _TRUSTED_TYPES_PATTERN.fullmatch(name)]
    if unreviewed_types and not trusts_pickle:
        raise make_untrusted_error(
            f"{file_name} contains {format_list(unreviewed_types)}, which could run code."
        )
    value = skops.io.loads(content, trusted=types)
    if not all(_has_valid_indices(*entry) for entry in _walk_objects(value, None, set())):
        raise ModelError(
            f"{file_name} is corrupt: a tree has a node or feature index out of range.",
            "Obtain a new copy of the file.",
        )
    return value


def make_untrusted_error(cause: str) -> ModelError:
    """Return the error for a model file that could run code and is not trusted."""
    return ModelError(cause, f"If you trust its source, add {format_option('trust_pickle', True)}.")


def _walk_objects(
    value: Any, feature_count: int | None, visited_ids: set[int]
) -> Iterator[tuple[Any, int | None]]:
    """Yield each reachable object, with `n_features_in_` of the nearest enclosing estimator."""
    if id(value) in visited_ids or isinstance(value, str | bytes | int | float | type | np.generic):
        return
    visited_ids.add(id(value))
    attributes = getattr(value, "__dict__", {})
    feature_count = attributes.get("n_features_in_", feature_count)
    yield value, feature_count
    children = [*attributes.values()]
    if isinstance(value, Mapping):
        children += value.values()
    elif isinstance(value, list | tuple | set):
        children += value
    elif isinstance(value, np.ndarray) and value.dtype == object:
        children += value.flat
    for child in children:
        yield from _walk_objects(child, feature_count, visited_ids)


def _has_valid_indices(value: Any, feature_count: int | None) -> bool:
    """Check the indices that compiled code follows without bounds checks."""
    match type(value).__name__:
        case "Tree" if hasattr(value, "capacity"):
            if not 0 < value.node_count <= value.capacity:
                return False
            is_split = value.children_left != -1
            children, features = (value.children_left, value.children_right), value.feature
        case "TreePredictor":
            nodes = value.nodes
            is_split = nodes["is_leaf"] == 0
            children, features = (nodes["left"], nodes["right"]), nodes["feature_idx"]
            bitsets = nodes["bitset_idx"][is_split & (nodes["is_categorical"] != 0)]
            if not len(nodes) or (bitsets >= len(value.raw_left_cat_bitsets)).any():
                return False
        case "KDTree" | "BallTree" if hasattr(value, "get_arrays"):
            data, row_indices, nodes, _ = value.get_arrays()
            return _is_in_range(row_indices, 0, len(data)) and all(
                _is_in_range(nodes[end], 0, len(row_indices) + 1)
                for end in ("idx_start", "idx_end")
            )
        case _:
            return True
    # Requiring each child's index to exceed its parent's rules out cycles.
    min_child_indices = np.flatnonzero(is_split) + 1
    has_valid_children = all(
        _is_in_range(side[is_split], min_child_indices, len(is_split)) for side in children
    )
    return has_valid_children and _is_in_range(features[is_split], 0, feature_count or 0)


def _is_in_range(indices: Any, start: Any, stop: int) -> bool:
    return bool(((indices >= start) & (indices < stop)).all())
