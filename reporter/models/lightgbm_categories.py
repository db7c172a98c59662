"""Find the column of each category list that a LightGBM model stores.

LightGBM stores one list for each pandas categorical, in column order and without a name. These
need not be its categorical features: an ordered categorical is a numeric feature, and a column of
integers can be declared categorical.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import pandas as pd

from reporter.exceptions import ModelError

Assignment: TypeAlias = dict[str, Sequence[object]]


@dataclass
class CategoryMatcher:
    """Assigns `category_lists` to columns, by the model's metadata and the first frame."""

    category_lists: list[list[object]]
    feature_infos: dict[str, str]
    """By feature, in order: "[min:max]", the codes as in "-1:2:0:1", or "none" if it is unused."""
    declared_features: list[str]
    """The features that the model treats as categorical."""
    _assignment: Assignment | None = field(default=None, init=False)

    def get_categories(self) -> Assignment:
        """Return the assignment, or the default one before `match_columns` has succeeded."""
        return self._default_assignment if self._assignment is None else self._assignment

    def match_columns(self, frame: pd.DataFrame) -> Assignment:
        """Return the only assignment that is consistent with `frame`, or raise `ModelError`.

        The result is cached, because later frames are subsamples with less evidence.
        """
        if self._assignment is None:
            assignments = self._list_assignments(frame)
            if len(assignments) != 1:
                raise ModelError(
                    f"The model stores {len(self.category_lists)} category lists without column "
                    "names, and the data does not show which column each belongs to.",
                    "Check that the categorical columns have the values that it was trained on, "
                    "or pass a data frame with the dtypes of the training data.",
                )
            self._assignment = assignments[0]
        return self._assignment

    @cached_property
    def _default_assignment(self) -> Assignment:
        """The assignment under `categorical_feature="auto"` without ordered categoricals."""
        if len(self.declared_features) != len(self.category_lists):
            return {}
        pairs = list(zip(self.declared_features, self.category_lists, strict=True))
        return dict(pairs) if all(self._has_code_range(*pair) for pair in pairs) else {}

    def _list_assignments(self, frame: pd.DataFrame) -> list[Assignment]:
        """Return up to two assignments that encode `frame` differently."""
        list_count = len(self.category_lists)
        # Element i holds the assignments of the first i lists to the columns so far.
        partials: list[list[Assignment]] = [[{}], *([] for _ in range(list_count))]
        for name in self.feature_infos:
            list_indices, requires_list = self._find_candidate_lists(name, frame[name])
            extended = [[] if requires_list else list(assignments) for assignments in partials]
            for index in list_indices:
                for partial in partials[index]:
                    assignment = {**partial, name: self.category_lists[index]}
                    known_recodings = map(_drop_identity_lists, extended[index + 1])
                    if _drop_identity_lists(assignment) not in known_recodings:
                        extended[index + 1].append(assignment)
            partials = [assignments[:2] for assignments in extended]
        return partials[list_count]

    def _find_candidate_lists(self, name: str, column: pd.Series) -> tuple[list[int], bool]:
        """Return the indices of the lists that can belong to `column`, and whether one must."""
        lists = {
            index: categories
            for index, categories in enumerate(self.category_lists)
            if self._has_code_range(name, categories)
        }
        if not lists:
            return [], False
        values = pd.Series(column.dropna().unique().tolist(), dtype=object)
        numbers = pd.to_numeric(values, errors="coerce")
        default_list = self._default_assignment.get(name)
        # An unordered categorical may have been built from the default assignment.
        if numbers.isna().any() or (
            isinstance(column.dtype, pd.CategoricalDtype)
            and (column.dtype.ordered or default_list is None)
        ):
            return list(lists), True

        def is_candidate(categories: Sequence[object]) -> bool:
            is_listed = values.isin(categories)
            if name in self.declared_features:
                return categories is default_list or values.empty or bool(is_listed.any())
            bounds = self._parse_bounds(name)
            return bool(is_listed.all() and not (bounds and numbers.between(*bounds).all()))

        return [index for index, categories in lists.items() if is_candidate(categories)], False

    def _has_code_range(self, name: str, categories: Sequence[object]) -> bool:
        """Return whether the training values of `name` can be indices into `categories`."""
        bounds = self._parse_bounds(name) or ()
        return all(bound.is_integer() and 0 <= bound < len(categories) for bound in bounds)

    def _parse_bounds(self, name: str) -> tuple[float, float] | None:
        info = self.feature_infos[name]
        if info == "none":
            return None
        values = list(map(float, info.strip("[]").split(":")))
        # A categorical feature lists -1 for blanks.
        return min(values) if info.startswith("[") else 0.0, max(*values, 0.0)


def _drop_identity_lists(assignment: Assignment) -> Assignment:
    """Omit the lists 0, 1, 2 and so on, whose codes equal their values."""
    return {
        name: categories
        for name, categories in assignment.items()
        if list(categories) != list(range(len(categories)))
    }
