"""The base class of stored records, and the record of an estimate."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field

MAX_REPR_LENGTH = 400
MAX_VALUE_LENGTH = 110


class Record(BaseModel):
    """An immutable model that rejects unknown fields, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __repr__(self) -> str:
        """Return the leading fields, with large values abbreviated. `model_dump` has them all."""
        fields = [f"{name}={_abbreviate_value(value)}" for name, value in self]
        text = ", ".join(fields)
        while len(text) > MAX_REPR_LENGTH:
            fields.pop()
            text = ", ".join([*fields, "…"])
        return f"{type(self).__name__}({text})"

    def __str__(self) -> str:
        return repr(self)


def _abbreviate_value(value: object) -> str:
    if isinstance(value, list | tuple | dict) and len(value) > MAX_VALUE_LENGTH // 3:
        return f"<{len(value)} items>"
    if len(text := repr(value)) <= MAX_VALUE_LENGTH:
        return text
    if isinstance(value, list | tuple | dict):
        return f"<{len(value)} items>"
    return (
        f"{type(value).__name__}(…)" if isinstance(value, Record) else f"{text[:MAX_VALUE_LENGTH]}…"
    )


class Estimate(Record):
    """A value with its 95% interval. `reason` is the code for why either is missing."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str | None = Field(default=None, exclude_if=lambda reason: reason is None)

    @classmethod
    def make_undefined(cls, reason: str) -> Self:
        """Return an estimate without a value, with the reason code `reason`."""
        return cls(value=None, reason=reason)

    def compute_distance_in_half_widths(self, value: float) -> float:
        """Return the distance to `value`, in units of the margin of error on that side."""
        if self.value is None or self.low is None or self.high is None or value == self.value:
            return 0.0
        bound = self.low if value < self.value else self.high
        return abs(value - self.value) / max(abs(bound - self.value), 1e-300)

    def invert_sign(self) -> Self:
        """Return the estimate of the quantity times -1."""
        value, low, high = (
            None if number is None else 0.0 - number for number in (self.value, self.high, self.low)
        )
        return type(self)(value=value, low=low, high=high, reason=self.reason)

    def differs_significantly_from(self, other: "Estimate") -> bool:
        """Return whether the difference from an independent estimate excludes 0 at 95%.

        The margins that face each other are added in quadrature (Newcombe's method).
        """
        lower, upper = sorted((self, other), key=lambda estimate: estimate.value or 0)
        if lower.value is None or lower.high is None or upper.value is None or upper.low is None:
            return False
        variance = (lower.high - lower.value) ** 2 + (upper.value - upper.low) ** 2
        return (upper.value - lower.value) ** 2 > variance

    def is_significantly_different(self, value: float) -> bool:
        """Return whether there is an interval and it excludes `value`."""
        return self.low is not None and self.high is not None and not self.low <= value <= self.high
