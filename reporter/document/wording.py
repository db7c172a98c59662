"""The nouns and the participle that sentences use for cases and decisions, from `[labels]`."""

import re
from typing import NamedTuple

from reporter.document.formatting import format_amount

_IRREGULAR_PLURALS = {
    "person": "people",
    "child": "children",
    "man": "men",
    "woman": "women",
    "criterion": "criteria",
    "series": "series",
    "species": "species",
}
_HEAD_NOUN_PATTERN = re.compile(
    r"(.*?)([A-Za-z]+)((?: (?:in|of|on|at|for|with|without|that|who) .*| \(.*\))?)"
)


class Noun(NamedTuple):
    """A noun phrase in both numbers."""

    singular: str
    plural: str

    def format_count(self, count: float) -> str:
        """Format `count` with the noun, as in "1 default" or "1,200 defaults"."""
        return f"{format_amount(count)} {self.singular if count == 1 else self.plural}"


def build_noun(singular: str, plural: str | None = None) -> Noun:
    """Build a noun, deriving the English plural of `singular` unless `plural` is given."""
    return Noun(singular, plural or pluralize_noun(singular))


def pluralize_noun(phrase: str) -> str:
    """Return the English plural of `phrase`, or `phrase` if its head noun is not in ASCII."""
    match = _HEAD_NOUN_PATTERN.fullmatch(phrase)
    if match is None:
        return phrase
    prefix, word, suffix = match.groups()
    if word.isupper():
        plural = f"{word}s"
    elif irregular := _IRREGULAR_PLURALS.get(word.lower()):
        plural = word[0] + irregular[1:]
    elif word.endswith("sis"):
        plural = f"{word[:-2]}es"
    elif word.endswith(("s", "x", "z", "ch", "sh")):
        plural = f"{word}es"
    elif re.search(r"[^aeiou]y$", word):
        plural = f"{word[:-1]}ies"
    else:
        plural = f"{word}s"
    return f"{prefix}{plural}{suffix}"
