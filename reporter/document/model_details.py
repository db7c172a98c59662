"""The full description of a loaded or wrapped model, as a key-value table."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest

from reporter.document.blocks import Cell, Table
from reporter.results.models import FitSummary

_INDEXED_WEIGHTS_PATTERN = re.compile(r"\{0: [^{}]*\}")
_CLASS_WEIGHT_PATTERN = re.compile(r"(?<=class_weight=)\{[^{}]*\}")


def label_class_weights(fit: FitSummary, classes: Sequence[str]) -> FitSummary:
    """Return `fit` with labels in place of the class indices that training gave `class_weight`."""
    # A loaded or frozen estimator keeps its own labels, as does a fit of schema 1.
    is_frozen = "FrozenEstimator" in " ".join([*fit.wrappers, *fit.members.values()])
    if fit.origin != "trained" or fit.libraries is None or is_frozen:
        return fit

    def label_weights(text: str) -> str:
        weights = re.findall(r"\d+: ([^,}]+)", text)
        if not _INDEXED_WEIGHTS_PATTERN.fullmatch(text) or len(weights) != len(classes):
            return text
        return "{" + ", ".join(map(": ".join, zip(classes, weights, strict=True))) + "}"

    def label_parameters(parameters: Mapping[str, str]) -> dict[str, str]:
        return {
            name: label_weights(value)
            if name.endswith(("class_weight", "class_weights"))
            else value
            for name, value in parameters.items()
        }

    update: dict[str, object] = {
        "parameters": label_parameters(fit.parameters),
        "wrapper_parameters": list(map(label_parameters, fit.wrapper_parameters)),
        "members": {
            name: _CLASS_WEIGHT_PATTERN.sub(lambda match: label_weights(match[0]), member)
            for name, member in fit.members.items()
        },
    }
    # The built-in grid search records the user's labels.
    if fit.search and fit.search.search_class:
        candidates = [
            candidate.model_copy(update={"parameters": label_parameters(candidate.parameters)})
            for candidate in fit.search.candidates
        ]
        update["search"] = fit.search.model_copy(update={"candidates": candidates})
    return fit.model_copy(update=update)


def has_details(fit: FitSummary) -> bool:
    """Return whether `fit` describes a loaded or wrapped model beyond its row in the overview."""
    is_wrapped = bool(fit.wrappers or fit.members)
    return fit.libraries is not None and (fit.origin == "loaded" or is_wrapped)


def format_call(name: str, parameters: Mapping[str, str]) -> str:
    """Format the class `name` as a call with the keyword arguments `parameters`."""
    return f"{name}({_format_parameters(parameters)})"


def build_details_table(model_name: str, fit: FitSummary) -> Table:
    """Build the table of the estimator, its wrappers and members, its libraries and its hash."""
    wrappers = [
        format_call(name, parameters) if parameters else name
        for name, parameters in zip_longest(fit.wrappers, fit.wrapper_parameters)
    ]
    libraries = [f"{name} {version}" for name, version in (fit.libraries or {}).items()]
    missing_hash = "none: a Python object, not a file" if fit.origin == "loaded" else ""
    entries = [
        ("Estimator", fit.estimator),
        ("Parameters", _format_parameters(fit.parameters)),
        ("Wrapped in", ", inside ".join(reversed(wrappers))),
        ("Preprocessing", ", then ".join(fit.transformers)),
        *((f"Member: {name}", member) for name, member in fit.members.items()),
        *((_format_property_name(name), value) for name, value in fit.properties.items()),
        ("Saved with", fit.saved_with),
        ("Run with", ", ".join(libraries)),
        ("SHA-256", fit.sha256 or missing_hash),
    ]
    rows = [(Cell(label), Cell(text)) for label, text in entries if text]
    return Table(f"Details of {model_name}", (), rows)


def _format_parameters(parameters: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in parameters.items())


def _format_property_name(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")
