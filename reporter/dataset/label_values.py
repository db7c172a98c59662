"""Convert class labels, which are text everywhere else, back to the values of the user's data."""

from collections.abc import Sequence
from contextlib import suppress

from reporter.io.values import normalize_label

_BOOLEANS = {"false": False, "true": True}


def restore_label_values(
    classes: Sequence[str], target_values: Sequence[object] = ()
) -> dict[str, object]:
    """Return the value of each of `classes`, in order.

    `target_values` are the target's distinct values in a frame. A class that is not among them
    gets the type that pandas would read from a file.
    """
    values_by_key = {normalize_label(str(value)): value for value in target_values}
    is_text = any(isinstance(value, str) for value in target_values)
    parsed = list(classes) if is_text else _parse_labels(classes)
    return {
        label: value if is_text else values_by_key.get(normalize_label(label), value)
        for label, value in zip(classes, parsed, strict=True)
    }


def _parse_labels(labels: Sequence[str]) -> Sequence[object]:
    with suppress(KeyError):
        return [_BOOLEANS[label.lower()] for label in labels]
    for number_type in (int, float):
        with suppress(ValueError):
            numbers = [number_type(label) for label in labels]
            # "01" and "1" can be different classes.
            if len(set(numbers)) == len(labels):
                return numbers
    return labels
