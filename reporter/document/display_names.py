"""Short names for the models that are named by a raw specification."""

import re
from collections import Counter
from pathlib import PurePath

from reporter.results import Results
from reporter.results.models import ModelResults

_SPECIFICATION_PATTERN = r"([A-Za-z_][\w.-]*)(?::(\s*\w+\s*=.*))?"
_PARAMETER_PATTERN = r"(\w+)\s*=\s*(\([^)]*\)|\[[^]]*\]|[^,]+)"
_LITERALS = ("True", "False", "None")


def build_display_names(results: Results) -> dict[str, str]:
    """Map each raw specification, such as "svm:kernel=linear,C=10", to a unique short name."""
    file_names = {file.name for file in results.provenance.inputs if file.role == "model"}
    candidates = {model.name: _list_candidates(model, file_names) for model in results.models}
    names = {name: options[0] for name, options in candidates.items()}
    for index in (1, -1):
        counts = Counter(names.values())
        names = {
            name: candidates[name][index] if counts[short_name] > 1 else short_name
            for name, short_name in names.items()
        }
    if len(set(names.values())) < len(names):
        return {}
    return {name: short_name for name, short_name in names.items() if name != short_name}


def _list_candidates(model: ModelResults, file_names: set[str]) -> tuple[str, str, str]:
    """Return three names for `model`, from the shortest to the full one."""
    name, fit = model.name, model.fit
    if name in file_names:
        return PurePath(name).stem, name, name
    match = re.fullmatch(_SPECIFICATION_PATTERN, name) if fit and fit.origin == "trained" else None
    if fit is None or match is None:
        return name, name, name
    family = match[1].rpartition(".")[2]
    if match[2] is None and family not in (fit.estimator, *fit.wrappers):
        # A name that the user chose, such as "v1.2".
        return name, name, name
    parameters = re.findall(_PARAMETER_PATTERN, match[2] or "")
    # A word such as "linear" identifies the variant without its key; a number does not.
    words = [value for _, value in parameters if value.isalpha() and value not in _LITERALS]
    settings = [value if value in words else f"{key}={value}" for key, value in parameters]
    short_name, long_name = (
        f"{family} ({', '.join(parts)})" if parts else family for parts in (words[:1], settings)
    )
    return short_name, long_name, name
