"""Read the attributes of an estimator from any library, without loading scikit-learn on import."""

import inspect
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

from reporter.exceptions import ModelError, quote_value
from reporter.options import format_option

MAX_PARAMETER_LENGTH = 120
_GENERATED_NAME_PATTERN = re.compile(r"(Column_)?\d+")
"""The names that LightGBM and CatBoost generate for unnamed columns."""
_ADDRESS_PATTERN = re.compile(r" at 0x[0-9a-f]+", re.IGNORECASE)
_DIRECTORY_PATTERN = re.compile(r"""(?<=['"])[^'",]*[/\\]|[^\s'"=(\[]*[/\\]""")
"""A quoted directory, which can contain spaces, or else an unquoted one."""


def is_fitted(estimator: Any) -> bool:
    """Return whether `estimator` passes scikit-learn's fitted check or has `classes_`."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError, AttributeError):
        classes = getattr(estimator, "classes_", None)
        return classes is not None and len(classes) > 0
    return True


def get_feature_names(estimator: Any) -> tuple[str, ...]:
    """Return the column names that `estimator` was fitted on; empty if it recorded none."""
    # CatBoost calls the attribute `feature_names_`.
    names = getattr(estimator, "feature_names_in_", getattr(estimator, "feature_names_", None))
    return () if names is None else tuple(map(str, names))


def resolve_feature_names(
    estimator: Any, model_name: str, configured_names: tuple[str, ...]
) -> tuple[str, ...]:
    """Return the column names that `estimator` recorded, or else `configured_names`."""
    names = get_feature_names(estimator)
    if not all(_GENERATED_NAME_PATTERN.fullmatch(name) for name in names):
        return names
    # Plain numbers can also be the real names of a frame's columns.
    if names and not configured_names and not names[0].startswith("Column_"):
        return names
    expected_count = len(names) or getattr(estimator, "n_features_in_", len(configured_names))
    if not configured_names or len(configured_names) != expected_count:
        raise ModelError(
            f"{quote_value(model_name)} was fitted without column names, so its {expected_count} "
            "features cannot be matched.",
            f"Name each of them with {format_option('features')}, in the order of fitting.",
        )
    return configured_names


def get_package_name(definition: object) -> str:
    """Return the top-level import name of the class or function `definition`."""
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def get_library_versions(packages: Iterable[str]) -> dict[str, str]:
    """Return the running version of each of the imported `packages` that declares one."""
    return {
        "scikit-learn" if package == "sklearn" else package: version
        for package in packages
        if isinstance(version := getattr(sys.modules.get(package), "__version__", None), str)
    }


def find_non_default_parameters(
    estimator: Any, excluded_names: Iterable[str] = ()
) -> dict[str, str]:
    """Return the formatted parameters of `estimator` that differ from their defaults."""
    try:
        parameters = estimator.get_params(deep=False)
    except (TypeError, AttributeError):
        return {}
    try:
        defaults = type(estimator)().get_params(deep=False)
    except TypeError:  # The constructor has a required parameter.
        signature = inspect.signature(type(estimator))
        defaults = {name: parameter.default for name, parameter in signature.parameters.items()}
    return {
        name: format_parameter(value)
        for name, value in parameters.items()
        if name not in excluded_names
        and (name not in defaults or repr(value) != repr(defaults[name]))
    }


def format_parameter(value: object) -> str:
    """Format `value` without memory addresses and directories, which differ between machines."""
    if isinstance(value, str | os.PathLike):
        text = re.split(r"[/\\]", str(value).rstrip("/\\"))[-1]
    elif inspect.isroutine(value) or inspect.isclass(value):
        text = value.__name__
    else:
        text = _DIRECTORY_PATTERN.sub("", _ADDRESS_PATTERN.sub("", str(value)))
    text = " ".join(text.split())
    return text if len(text) <= MAX_PARAMETER_LENGTH else f"{text[: MAX_PARAMETER_LENGTH - 1]}…"
