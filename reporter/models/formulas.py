"""Read the input columns of a statsmodels formula, and build its design matrix for new rows.

statsmodels parses a formula with patsy or with formulaic, and stores that engine's specification.
"""

import ast
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from reporter.arrays import FloatArray
from reporter.exceptions import ModelError, quote_value
from reporter.text import format_list

_CATEGORICAL_FACTOR_PATTERN = re.compile(
    r"""(C\()?(Q\(['"](?P<quoted>[^'"]+)['"]\)|`(?P<escaped>[^`]+)`|(?P<plain>[\w ]+))"""
    r"(?(1)[,)].*)"
)
"""A factor whose levels are the values of one column, such as region or C(Q("job type"))."""


@dataclass(frozen=True)
class FormulaDesign:
    """The right-hand side of a fitted formula."""

    model_name: str
    specification: Any
    """A patsy `DesignInfo` or a formulaic `ModelSpec`."""
    features: tuple[str, ...]
    categories: dict[str, Sequence[object]]

    @classmethod
    def from_model(cls, model: Any, model_name: str) -> Self | None:
        """Read the formula of a statsmodels `model`, or return None if it has none."""
        if not hasattr(model, "formula"):
            return None
        # Before statsmodels 0.15, the attribute is `design_info`.
        specification = getattr(model.data, "model_spec", None) or model.data.design_info
        columns = list(model.data.frame)
        if _is_patsy(specification):
            factors = specification.factor_infos
            levels = {factor.name(): info.categories for factor, info in factors.items()}
            names = {name for code in levels for name in _list_columns(code, columns, model_name)}
        else:
            states = specification.encoder_state
            levels = {code: state.get("categories") for code, (_, state) in states.items()}
            names = set(map(str, specification.required_variables))
        features = tuple(column for column in columns if column in names)
        if not features:
            raise ModelError(
                f"The formula of {model_name} uses no column.",
                'For a constant baseline, use the model "dummy".',
            )
        categories: dict[str, Sequence[object]] = {
            name: list(values)
            for code, values in levels.items()
            if values and (name := _get_factor_column(code)) in features
        }
        return cls(model_name, specification, features, categories)

    def build_matrix(self, inputs: pd.DataFrame) -> FloatArray:
        """Return the design matrix of `inputs`, with NaN in each row that the engine drops."""
        inputs = inputs.copy(deep=False)
        for name, levels in self.categories.items():
            self._reject_unseen_levels(inputs[name], levels)
            # patsy rejects nullable dtypes, and categories that differ from the fitted levels.
            inputs[name] = pd.Categorical(inputs[name].astype(object), pd.Index(list(levels)))
        with warnings.catch_warnings(action="ignore"):
            if _is_patsy(self.specification):
                from patsy import build_design_matrices

                (matrix,) = build_design_matrices(
                    [self.specification], inputs, return_type="dataframe"
                )
            else:
                matrix = self.specification.get_model_matrix(inputs, na_action="drop")
        return np.asarray(matrix.reindex(inputs.index), dtype=np.float64)

    def _reject_unseen_levels(self, column: pd.Series, levels: Sequence[object]) -> None:
        # formulaic would score them as the reference level.
        unseen_values = column[column.notna() & ~column.isin(levels)].unique()
        if len(unseen_values):
            raise ModelError(
                f"{self.model_name} has no coefficient for "
                f"{format_list(map(quote_value, unseen_values), 5)} in {quote_value(column.name)}.",
                "Recode those values as a category that it was fitted on, or remove their rows.",
            )


def _is_patsy(specification: object) -> bool:
    return hasattr(specification, "factor_infos")


def _get_factor_column(code: str) -> str:
    match = _CATEGORICAL_FACTOR_PATTERN.fullmatch(code)
    return (match["quoted"] or match["escaped"] or match["plain"]) if match else ""


def _list_columns(code: str, columns: Collection[str], model_name: str) -> list[str]:
    """Return the `columns` that the patsy factor `code` reads."""
    names = [name for name in _iter_variables(ast.parse(code, mode="eval")) if name in columns]
    if not names:
        raise ModelError(
            f"The term {code} of {model_name} reads a Python variable, not a column of the data.",
            "Add it to the data frame as a column, and fit the model again.",
        )
    return names


def _iter_variables(node: ast.AST) -> Iterator[str]:
    """Yield the variables in `node`, including those quoted as Q("name") but no function names."""
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            yield name
        case ast.Call(func=ast.Name()):
            for argument in (*node.args, *node.keywords):
                yield from _iter_variables(argument)
        case ast.Name():
            yield node.id
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _iter_variables(child)
