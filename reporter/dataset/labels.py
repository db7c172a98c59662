"""Parse columns of labels: classes, segments, grades and identifiers."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from reporter.arrays import MISSING_CODE, Categories, IntArray, choose_index_dtype
from reporter.exceptions import ConfigError, DataError, quote_value, suggest_name
from reporter.io import limits
from reporter.io.table import Table
from reporter.io.values import (
    MAX_VARIANTS_PER_LABEL,
    count_distinct_in_head,
    encode_text_column,
    normalize_integer_text,
    normalize_label,
)
from reporter.options import format_option
from reporter.results.metadata import MergedLabel
from reporter.text import format_list

BINARY_LABEL_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"))
"""The conventional (negative, positive) labels, normalized."""
_MISSING_VALUE_LABELS = ("NA", "None")
"""How R and Python write a missing value."""
_MAX_UNCHECKED_CLASS_COUNT = 5
"""Up to this many labels are accepted as classes even if they are fractional or rarely repeat."""


def sort_labels(labels: Iterable[str]) -> list[str]:
    """Sort `labels` as scikit-learn sorts classes: by value if all are numbers, else as text."""
    sorted_labels = sorted(labels)
    try:
        return sorted(sorted_labels, key=float)
    except ValueError:
        return sorted_labels


def parse_label_column(
    table: Table,
    column: str,
    max_label_count: int,
    remedy: str,
    raw_labels: Categories | None = None,
) -> tuple[Categories, list[MergedLabel]]:
    """Return `column` with sorted labels, and the labels that were merged from several variants.

    Values that `normalize_label` makes equal are merged under the most frequent one. `remedy`
    completes the error that is raised for more than `max_label_count` labels. `raw_labels` is the
    result of `encode_text_column`, if the caller has already computed it.
    """
    subject = f"Column {quote_value(column)} of {table.name}"
    # Check the head first, so that a wrong column fails before it is encoded in full.
    head_count = count_distinct_in_head(table.columns[column])
    if head_count > MAX_VARIANTS_PER_LABEL * max_label_count:
        limits.check_limit(head_count, max_label_count, subject, "or more distinct values", remedy)
    if raw_labels is None:
        codes, distinct = encode_text_column(table.columns[column])
        raw_labels = Categories(codes, tuple(distinct.to_pylist()))
    variants_by_key = _group_variants(raw_labels)
    limits.check_limit(len(variants_by_key), max_label_count, subject, "distinct values", remedy)

    labels_by_key = {
        key: normalize_integer_text(" ".join(variants[0].split()))
        for key, variants in variants_by_key.items()
    }
    max_length = max(map(len, labels_by_key.values()), default=0)
    if max_length > limits.MAX_LABEL_LENGTH:
        raise DataError(
            f"{subject} has a label of {max_length:,} characters; the limit is "
            f"{limits.MAX_LABEL_LENGTH}.",
            "Check that it is the right column, or shorten its labels.",
        )
    labels = tuple(sort_labels(labels_by_key.values()))
    codes_by_key = {key: labels.index(label) for key, label in labels_by_key.items()}
    new_codes = [codes_by_key.get(normalize_label(text), MISSING_CODE) for text in raw_labels.names]
    merged_labels = [
        MergedLabel(column=column, label=labels_by_key[key], spellings=variants)
        for key, variants in variants_by_key.items()
        if len(variants) > 1
    ]
    return raw_labels.remap_codes(new_codes, labels), merged_labels


def _group_variants(raw_labels: Categories) -> dict[str, list[str]]:
    """Group the labels that occur by their normalized text, the most frequent first."""
    counts, names = raw_labels.count_values(), raw_labels.names
    variants_by_key = defaultdict(list)
    for code in sorted(np.flatnonzero(counts), key=lambda code: (-counts[code], names[code])):
        variants_by_key[normalize_label(names[code])].append(names[code])
    return variants_by_key


def encode_identifiers(column: pa.ChunkedArray) -> IntArray:
    """Return an integer code for each row. Each missing value gets a unique code.

    The codes can be int32, so a product of them must be computed in int64.
    """
    codes, distinct = encode_text_column(column)
    identifiers: IntArray = codes.astype(choose_index_dtype(len(distinct) + len(codes)))
    is_missing = codes == MISSING_CODE
    identifiers[is_missing] = len(distinct) + np.arange(np.count_nonzero(is_missing))
    return identifiers


def parse_outcome_column(table: Table, target: str) -> tuple[Categories, list[MergedLabel]]:
    """Parse the column `target` like `parse_label_column`, and check that it holds classes."""
    remedy = (
        f"A continuous or id-like column is not a set of classes: set {format_option('target')} "
        "to the column that holds each row's class."
    )
    outcomes, merged_labels = parse_label_column(table, target, limits.MAX_CLASSES, remedy)
    _reject_repeated_header(table, target, outcomes)
    labels = outcomes.names
    classes = tuple(label for label in labels if label not in _MISSING_VALUE_LABELS)
    # "NA" can be a real class, but not beside a conventional pair such as 0 and 1.
    if len(classes) < len(labels) and infer_positive_label(classes):
        new_codes = [classes.index(label) if label in classes else MISSING_CODE for label in labels]
        outcomes = outcomes.remap_codes(new_codes, classes)
    row_count = outcomes.count_values().sum()
    is_continuous = sum(map(_is_fractional_number, labels)) > _MAX_UNCHECKED_CLASS_COUNT
    is_identifier = len(labels) > _MAX_UNCHECKED_CLASS_COUNT and 2 * len(labels) > row_count
    if is_continuous or is_identifier:
        raise DataError(
            f"Column {quote_value(target)} has {len(labels):,} distinct values in "
            f"{row_count:,} rows.",
            remedy,
        )
    return outcomes, merged_labels


def _reject_repeated_header(table: Table, target: str, outcomes: Categories) -> None:
    """Raise `DataError` if a class is really the header of a second, concatenated file."""
    if len(outcomes.names) <= 2:
        return
    for code, label in enumerate(outcomes.names):
        if normalize_label(label) != normalize_label(target):
            continue
        has_label = outcomes.codes == code
        row = int(has_label.argmax())
        if all(
            normalize_label(str(values[row].as_py())) == normalize_label(column)
            for column, values in table.columns.items()
        ):
            raise table.make_cell_error(
                has_label, target, "repeats the header", "Remove that line."
            )


def _is_fractional_number(text: str) -> bool:
    try:
        return not float(text.replace(",", ".")).is_integer()
    except ValueError:
        return False


def infer_positive_label(classes: tuple[str, ...]) -> str | None:
    """Return the positive label if `classes` is one of `BINARY_LABEL_PAIRS`, else None."""
    labels_by_key = {normalize_label(label): label for label in classes}
    for negative, positive in BINARY_LABEL_PAIRS:
        if labels_by_key.keys() == {negative, positive}:
            return labels_by_key[positive]
    return None


def find_class_index(label: str, classes: tuple[str, ...]) -> int | None:
    """Return the index of `label` in `classes`, or None.

    If `classes` is a conventional pair, 1, true and yes are equivalent, as are 0, false and no.
    """
    key, class_keys = normalize_label(label), [normalize_label(name) for name in classes]
    if key in class_keys:
        return class_keys.index(key)
    positive_label = infer_positive_label(classes)
    if positive_label is None or key == "-1":
        return None
    positive_index = classes.index(positive_label)
    for negative, positive in BINARY_LABEL_PAIRS:
        if key in (negative, positive):
            return positive_index if key == positive else 1 - positive_index
    return None


def move_positive_class_last(outcomes: Categories, target: str, positive: str | None) -> Categories:
    """Recode binary `outcomes` so that the class `positive`, inferred if None, has index 1."""
    classes = outcomes.names
    if positive is None:
        positive = infer_positive_label(classes)
    if positive is None:
        counts = outcomes.count_values()
        raise ConfigError(
            f"Cannot infer the positive class of column {quote_value(target)}, which holds "
            f"{quote_value(classes[0])} ({counts[0]:,} rows) and "
            f"{quote_value(classes[1])} ({counts[1]:,} rows).",
            f"Set {format_option('positive')} to the class that a high score indicates.",
        )
    positive_index = find_class_index(positive, classes)
    if positive_index is None:
        raise ConfigError(
            f"Column {quote_value(target)} has no class {quote_value(positive)}.",
            suggest_name(positive, classes),
        )
    return outcomes if positive_index == 1 else outcomes.remap_codes([1, 0], classes[::-1])


def require_two_classes(table: Table, target: str, outcomes: Categories, required_by: str) -> None:
    """Raise `DataError` at the rarest class if there are more than two.

    `required_by` names, for the message, the option that requires a binary outcome.
    """
    if len(outcomes.names) <= 2:
        return
    counts = outcomes.count_values()
    largest_classes = [outcomes.names[code] for code in np.argsort(-counts, kind="stable")[:2]]
    rarest_code = np.argmin(np.where(counts > 0, counts, np.inf))
    multiclass_options = map(format_option, ("class_scores", "predicted", "models"))
    raise table.make_cell_error(
        outcomes.codes == rarest_code,
        target,
        f"makes {len(counts)} classes, of which the largest are "
        f"{format_list(map(quote_value, largest_classes))}, but {required_by} requires two",
        "Correct or remove such rows. For more than two classes, omit that option and use "
        f"{format_list(multiclass_options, conjunction='or')}.",
    )


def make_single_class_error(location: str, target: str, classes: list[str]) -> DataError:
    """Return the error for rows, described by `location`, that have one class or none."""
    content = f"only {quote_value(classes[0])}" if classes else "no outcome"
    return DataError(
        f"Column {quote_value(target)} holds {content} in {location}.",
        "Evaluation requires at least two classes: check the data, its missing values and "
        f"{format_option('target')}. If the outcomes are pending, leave them blank or set "
        f"{format_option('outcome_lag')}.",
    )
