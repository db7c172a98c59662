"""Determine the classes of a run from its outcomes, its models and its configuration."""

from collections.abc import Sequence

from reporter.arrays import Categories
from reporter.config import DatasetConfig, ModelConfig
from reporter.dataset.labels import (
    BINARY_LABEL_PAIRS,
    find_class_index,
    infer_positive_label,
    make_single_class_error,
    move_positive_class_last,
    require_two_classes,
    sort_labels,
)
from reporter.dataset.scores import (
    infer_score_column_labels,
    parse_predicted_labels,
    strip_common_affixes,
)
from reporter.io import limits
from reporter.io.table import Table
from reporter.io.values import normalize_label
from reporter.options import format_option


def resolve_classes(
    table: Table,
    config: DatasetConfig,
    outcomes: Categories,
    models: Sequence[ModelConfig],
    label_sets: Sequence[Sequence[str]],
) -> Categories:
    """Return `outcomes` with all classes, and with the positive one of two classes last.

    `models` are those given as columns, and `label_sets` holds the classes of each fitted model.
    """
    if len(outcomes.names) < 2:
        raise make_single_class_error(table.name, config.target, list(outcomes.names))
    multiclass_label_sets = [labels for labels in label_sets if len(labels) > 2]
    column_label_sets = _list_column_label_sets(table, config, models, outcomes.names)
    outcomes = _add_absent_classes(outcomes, [*multiclass_label_sets, *column_label_sets])
    if any(len(model.score_columns) == 1 for model in models):
        require_two_classes(table, config.target, outcomes, "a single score column")
    if config.positive is not None:
        require_two_classes(table, config.target, outcomes, format_option("positive"))
    if config.cost_fp is not None:
        require_two_classes(table, config.target, outcomes, format_option("cost_fp"))
    if len(outcomes.names) == 2:
        outcomes = move_positive_class_last(outcomes, config.target, config.positive)
    return outcomes


def infer_provisional_classes(
    table: Table,
    config: DatasetConfig,
    models: Sequence[ModelConfig],
    label_sets: Sequence[Sequence[str]],
) -> tuple[str, ...]:
    """Return at least two class labels for data whose target column does not supply them."""
    model_label_sets = [*label_sets]
    for model in models:
        if model.class_scores:
            model_label_sets.append(strip_common_affixes(model.class_scores))
        elif model.predicted is not None:
            model_label_sets.append(_list_predicted_labels(table, model.predicted))
    labels = max((tuple(labels) for labels in model_label_sets), key=len, default=())
    positive = config.positive
    # A fitted model's 0 and 1 stand for any two classes.
    if positive and infer_positive_label(labels) and find_class_index(positive, labels) is None:
        labels = ()
    if len(labels) > 1:
        return labels
    known_labels = tuple({normalize_label(x): x for x in (*labels, positive) if x}.values())
    if len(known_labels) > 1:
        return known_labels
    for pair in BINARY_LABEL_PAIRS:
        if set(map(normalize_label, known_labels)) <= set(pair):
            return pair
    return f"not {known_labels[0]}", known_labels[0]


def _list_predicted_labels(table: Table, column: str) -> list[str]:
    return [label for label in parse_predicted_labels(table, column).names if label != "NA"]


def _list_column_label_sets(
    table: Table, config: DatasetConfig, models: Sequence[ModelConfig], classes: tuple[str, ...]
) -> list[list[str]]:
    """Return the labels that each model's class score columns or predicted labels name."""
    # If the outcome is known to be binary, a third predicted label is an error, not a class.
    is_binary = len(classes) == 2 and bool(config.positive or infer_positive_label(classes))
    label_sets = []
    for model in models:
        if model.class_scores:
            label_sets.append(infer_score_column_labels(model, classes))
        elif model.predicted is not None and not is_binary:
            label_sets.append(_list_predicted_labels(table, model.predicted))
    return label_sets


def _add_absent_classes(outcomes: Categories, label_sets: Sequence[Sequence[str]]) -> Categories:
    """Add the classes that only a model names, so that class indices are stable across runs."""
    classes = outcomes.names
    for labels in label_sets:
        absent_labels = tuple(label for label in labels if find_class_index(label, classes) is None)
        # A set that matches no class at all is an error, which is raised later.
        if len(absent_labels) < len(labels):
            classes += absent_labels
    limits.check_limit(
        len(classes), limits.MAX_CLASSES, "The run", "classes", "Merge the rare classes."
    )
    classes = tuple(sort_labels(classes))
    return outcomes.remap_codes([classes.index(name) for name in outcomes.names], classes)
