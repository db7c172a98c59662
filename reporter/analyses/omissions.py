"""The log of results that the data cannot support."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from reporter.results.base import Omission
from reporter.stats.undefined import UndefinedMetricError

Result = TypeVar("Result")


@dataclass
class OmissionLog:
    """Omitted topics, attributed to the model `model_name`, or to the whole run if it is None."""

    model_name: str | None = None
    entries: list[Omission] = field(default_factory=list)

    def bind_model(self, model_name: str) -> "OmissionLog":
        """Return a log that appends to the same entries, attributed to `model_name`."""
        return OmissionLog(model_name, self.entries)

    def add_entry(self, topic: str, reason: str, row_count: int | None = None) -> None:
        """Record that `topic` is omitted, with the reason code and the number of affected rows."""
        self.entries.append(
            Omission(topic=topic, model=self.model_name, reason=reason, row_count=row_count)
        )

    def try_compute(self, topic: str, compute: Callable[[], Result]) -> Result | None:
        """Return `compute()`; if it raises `UndefinedMetricError`, log `topic` and return None."""
        try:
            return compute()
        except UndefinedMetricError as error:
            self.add_entry(topic, str(error))
            return None
