"""Formatting user-supplied text for sentences, terminals and file names."""

import re
import unicodedata
from collections.abc import Iterable

MAX_SLUG_LENGTH = 80


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each C0 or C1 control character, line breaks included."""
    return "".join(" " if char < " " or "\x7f" <= char <= "\x9f" else char for char in text)


def format_list(items: Iterable[str], max_items: int = 12, conjunction: str = "and") -> str:
    """Return `items` as "a, b and c", with those after `max_items` replaced by their count."""
    parts = list(items)
    if len(parts) > max_items:
        parts = [*parts[:max_items], f"{len(parts) - max_items:,} more"]
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"


def slugify_names(names: Iterable[str]) -> list[str]:
    """Return a unique slug of lowercase ASCII letters, digits and hyphens for each of `names`."""
    slugs: list[str] = []
    for name in names:
        ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        stem = (
            re.sub(r"[^a-z0-9]+", "-", ascii_name.lower())[:MAX_SLUG_LENGTH].strip("-") or "model"
        )
        candidates = (stem, *(f"{stem}-{number}" for number in range(2, len(slugs) + 2)))
        slugs.append(next(slug for slug in candidates if slug not in slugs))
    return slugs
