"""The rules that select a recommended threshold, and their text form."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from reporter.exceptions import quote_value
from reporter.options import format_option

UNCAPPED_RULES = ("youden", "f1", "cost")
DEFAULT_RULE_CAPS = {"max-fpr": 0.2, "min-recall": 0.9, "min-precision": 0.5}
"""The rules that take a cap, each with the cap at which the report shows it as an alternative."""
BUDGET_RULES = ("max-flag-rate", "max-flags")
MAX_FLAG_COUNT = 1e12


@dataclass(frozen=True)
class Rule:
    """A threshold rule. `cap` bounds the rate, or for "max-flags" the count, that it constrains."""

    name: str
    cap: float | None = None
    budget_volume: float | None = None
    """The weight of the cases that share the `cap` of "max-flags". It depends on the data."""

    @property
    def is_budget(self) -> bool:
        """Whether the rule limits how many cases are flagged."""
        return self.name in BUDGET_RULES

    @property
    def max_flag_rate(self) -> float:
        """The budget as a proportion of the cases, which applies to a sample of any size."""
        assert self.is_budget and self.cap is not None
        if self.name == "max-flag-rate":
            return self.cap
        assert self.budget_volume is not None
        return min(self.cap / self.budget_volume, 1.0)

    @classmethod
    def from_string(cls, text: str) -> Self:
        """Parse "name" or "name=cap", such as "youden" or "max-fpr=0.2".

        Invalid text raises `ValueError`, which config validation converts to a `ConfigError` that
        names the key.
        """
        name, _, cap_text = (part.strip() for part in text.lower().partition("="))
        if name in UNCAPPED_RULES and not cap_text:
            return cls(name)
        if name in BUDGET_RULES:
            return cls(name, _parse_budget(name, cap_text))
        if name not in DEFAULT_RULE_CAPS:
            raise ValueError(
                f"{quote_value(text)} is not a rule. Use youden, f1, cost, max-fpr=0.2, "
                "min-recall=0.9, min-precision=0.9, max-flag-rate=0.01 or max-flags=50. To "
                f"evaluate a fixed threshold, use {format_option('cutoffs')}"
            )
        with suppress(ValueError):
            if 0 <= (cap := float(cap_text)) <= 1:
                return cls(name, cap)
        raise ValueError(
            f"{name} requires a proportion from 0 to 1, as in {name}={DEFAULT_RULE_CAPS[name]}; "
            f"got {quote_value(cap_text)}"
        )

    def __str__(self) -> str:
        return self.name if self.cap is None else f"{self.name}={self.cap:.12g}"


def _parse_budget(name: str, cap_text: str) -> float:
    is_count = name == "max-flags"
    with suppress(ValueError):
        cap = float(cap_text)
        if (1 <= cap < MAX_FLAG_COUNT and cap.is_integer()) if is_count else 0 < cap <= 1:
            return cap
    requirement = (
        "a whole number of at least 1, as in max-flags=50"
        if is_count
        else "a proportion above 0 and up to 1, as in max-flag-rate=0.01"
    )
    raise ValueError(f"{name} requires {requirement}; got {quote_value(cap_text)}")
