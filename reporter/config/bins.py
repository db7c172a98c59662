"""The `[bins]` table: the user's bin edges and special values, by column."""

import math
from itertools import pairwise
from typing import Any, Self

from pydantic import AliasChoices, Field, field_validator, model_validator

from reporter.records import Record

MAX_USER_BINS = 100


class BinConfig(Record):
    """The bins of one numeric column. Without `edges`, its regular values are split by quantile."""

    edges: tuple[float, ...] | None = None
    """Interior and ascending. A value that equals an edge is in the bin above it."""
    special_values: tuple[float, ...] = Field(
        default=(), validation_alias=AliasChoices("special_values", "special")
    )
    categorical: bool = False
    """Keeps each value of a numeric segment as its own group, as for codes."""

    @model_validator(mode="before")
    @classmethod
    def _coerce_edge_list(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"edges": value}

    @field_validator("edges", "special_values", mode="before")
    @classmethod
    def _coerce_numbers(cls, value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        return [value] if isinstance(value, int | float) else value

    @field_validator("edges", mode="before")
    @classmethod
    def _drop_infinite_edges(cls, value: Any) -> Any:
        # The outer bins are always unbounded, so the bounds that `pandas.cut` needs are redundant.
        if isinstance(value, list | tuple) or getattr(value, "ndim", False):
            return [edge for edge in value if edge not in (-math.inf, math.inf)]
        return value

    @model_validator(mode="after")
    def _validate_values(self) -> Self:
        edges, special_values = self.edges or (), self.special_values
        if self.categorical and (edges or special_values):
            raise ValueError("categorical excludes edges and special_values")
        if not (edges or special_values or self.categorical):
            raise ValueError("give edges or special_values")
        if any(lower >= upper for lower, upper in pairwise(edges)):
            raise ValueError("edges must be in strictly ascending order")
        if len(set(special_values)) < len(special_values):
            raise ValueError("special_values must be unique")
        if len(edges) + len(special_values) > MAX_USER_BINS:
            raise ValueError(f"give at most {MAX_USER_BINS} edges and special values")
        return self
