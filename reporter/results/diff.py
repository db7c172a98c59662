"""Value-by-value comparison of stored and recomputed results."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reporter.results import Results

RELATIVE_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-12


class ValuePair(NamedTuple):
    """The stored and the recomputed value at one path of the results."""

    path: str
    """A dotted path, such as "models.champion.auc.value"."""
    stored: Any
    recomputed: Any

    @property
    def is_match(self) -> bool:
        """Whether the two values are equal; numbers may differ within the tolerances."""
        if isinstance(self.stored, int | float) and isinstance(self.recomputed, int | float):
            return math.isclose(
                self.stored, self.recomputed, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
            )
        return bool(self.stored == self.recomputed)

    def has_path_prefix(self, paths: Sequence[str]) -> bool:
        """Return whether `path` equals one of `paths` or is nested in one."""
        prefixes = tuple(f"{path}{separator}" for path in paths for separator in ".[")
        return f"{self.path}.".startswith(prefixes)


def pair_values(stored: Results, recomputed: Results) -> list[ValuePair]:
    """Pair each leaf value that was set in `stored` with its counterpart in `recomputed`."""
    stored_tree = _dump_with_model_keys(stored, exclude_unset=True)
    return list(_pair_leaves(stored_tree, _dump_with_model_keys(recomputed), path=""))


def _dump_with_model_keys(results: Results, exclude_unset: bool = False) -> dict[str, Any]:
    """Return `results` as JSON values, with models keyed by name and no file in exclusions."""
    tree = results.model_dump(mode="json", exclude_unset=exclude_unset)
    for exclusion in tree["data"]["set_aside"]:
        exclusion.pop("file", None)
    return tree | {"models": {model["name"]: model for model in tree["models"]}}


def _pair_leaves(stored: Any, recomputed: Any, path: str) -> Iterator[ValuePair]:
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        # A key that only the recomputed results have was added by a later release.
        for key in stored:
            yield from _pair_leaves(stored[key], recomputed.get(key), f"{path}.{key}".lstrip("."))
    elif (
        isinstance(stored, list) and isinstance(recomputed, list) and len(stored) == len(recomputed)
    ):
        for index, pair in enumerate(zip(stored, recomputed, strict=True)):
            yield from _pair_leaves(*pair, f"{path}[{index}]")
    else:
        yield ValuePair(path, _summarize_value(stored), _summarize_value(recomputed))


def _summarize_value(value: Any) -> Any:
    return f"{len(value)} entries" if isinstance(value, list | dict) else value
