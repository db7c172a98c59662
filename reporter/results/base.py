"""The types that several results records share."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self, TypeAlias

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from reporter.metrics import METRICS, Metric
from reporter.records import Estimate, Record


def _coerce_whole_number(count: float) -> int | float:
    return int(count) if count == int(count) else count


WeightedCount: TypeAlias = Annotated[int | float, AfterValidator(_coerce_whole_number)]
"""A number of cases: an integer, unless sampling weights make it fractional."""

ConfusionMatrix: TypeAlias = list[list[WeightedCount]]
"""Indexed by actual class, then by predicted class."""


class MetricsModel(Record):
    """A record that stores the catalog metrics it does not declare as extra fields.

    A metric that is added to the catalog needs a migration that adds it to stored results.
    """

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Estimate] = Field(init=False)
    required_metrics: ClassVar[Sequence[Metric]]

    @model_validator(mode="after")
    def _validate_metric_keys(self) -> Self:
        if unknown_keys := sorted(self.__pydantic_extra__.keys() - METRICS.keys()):
            raise ValueError(f"unknown key {unknown_keys[0]!r}")
        for metric in self.required_metrics:
            if not hasattr(self, metric.key):
                raise ValueError(f"missing key {metric.key!r}")
        return self

    def get_metric(self, key: str) -> Estimate:
        """Return the estimate of the metric `key`.

        Raise `KeyError` if `key` is not in the metric catalog, or if this record does not hold it.
        """
        estimate: Estimate | None = getattr(self, key, None) if key in METRICS else None
        if estimate is None:
            raise KeyError(f"{type(self).__name__} has no metric {key!r}")
        return estimate


class Omission(Record):
    """An analysis that was skipped because the input does not support it."""

    topic: str
    """The code of the analysis."""
    model: str | None = None
    """None if the omission applies to every model."""
    reason: str
    """A reason code; in schema 1, an English clause."""
    row_count: int | None = None
    """The number of rows affected, if the omission applies to some rows only."""
