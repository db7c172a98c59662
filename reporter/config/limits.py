"""The limits that turn a check amber or red."""

from typing import Self

from pydantic import model_validator

from reporter.records import Record
from reporter.results.metadata import Limit

_DEFAULT_BOUNDS = {
    "psi": ((None, 0.10), (None, 0.25)),
    "gini_drop": ((None, 0.10), (None, 0.20)),
    "calibration": ((0.8, 1.25), (0.67, 1.5)),
    "auc": ((None, None), (None, None)),
}


class Levels(Record):
    """A one-sided limit: a floor for the AUC, and otherwise a ceiling."""

    amber: float | None = None
    red: float | None = None


class Ranges(Record):
    """A two-sided limit, as (low, high) for each status."""

    amber: tuple[float, float] | None = None
    red: tuple[float, float] | None = None


class Limits(Record):
    """The `[limits]` table, by check code."""

    psi: Levels | None = None
    gini_drop: Levels | None = None
    calibration: Ranges | None = None
    auc: Levels | None = None

    @model_validator(mode="after")
    def _validate_levels(self) -> Self:
        for code, limit in self.resolve_defaults().items():
            (amber_low, amber_high), (red_low, red_high) = limit.amber, limit.red
            bounds = [
                bound for bound in (red_low, amber_low, amber_high, red_high) if bound is not None
            ]
            if bounds != sorted(bounds):
                raise ValueError(
                    f"for {code}, red must lie beyond amber, and ranges run low to high"
                )
            if limit.set_by_user and not bounds:
                raise ValueError(f"give {code} an amber or a red level")
        if self.auc and not all(0 <= (level or 0) <= 1 for level in (self.auc.amber, self.auc.red)):
            raise ValueError("an auc limit lies between 0 and 1")
        return self

    def resolve_defaults(self) -> dict[str, Limit]:
        """Return the limit of each check. A configured limit replaces both default levels."""
        limits, configured_limits = {}, dict(self)
        for code, (amber, red) in _DEFAULT_BOUNDS.items():
            if configured := configured_limits[code]:
                amber, red = _to_bounds(code, configured.amber), _to_bounds(code, configured.red)
            limits[code] = Limit(amber=amber, red=red, set_by_user=configured is not None)
        return limits


def _to_bounds(
    code: str, level: float | tuple[float, float] | None
) -> tuple[float | None, float | None]:
    if isinstance(level, tuple):
        return level
    return (level, None) if code == "auc" else (None, level)
