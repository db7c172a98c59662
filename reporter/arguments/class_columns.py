"""Match the columns of a matrix of scores to the classes of the target."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from reporter import progress
from reporter.arguments.frame_builder import FrameBuilder
from reporter.config import ModelConfig
from reporter.dataset.labels import infer_positive_label
from reporter.dataset.scores import infer_score_column_labels
from reporter.dataset.vectors import has_index_labels
from reporter.exceptions import DataError, quote_value
from reporter.io.table import format_cell_value
from reporter.options import format_option
from reporter.text import format_list


def has_default_columns(frame: object) -> bool:
    """Return whether `frame` is a pandas frame with the columns 0, 1, …, as made from an array."""
    return isinstance(frame, pd.DataFrame) and frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def list_classes(builders: Iterable[FrameBuilder], target: str) -> tuple[str, ...]:
    """Return the labels in the column `target` of `builders`, in scikit-learn's order."""
    labels: set[Any] = set()
    for builder in builders:
        if column := builder.find_column(target):
            labels.update(builder.get_column(column).dropna().unique())
    ordered = sorted(labels - {""}, key=lambda label: (isinstance(label, str), label))
    return tuple(map(format_cell_value, ordered))


def infer_column_labels(name: str, scores: pd.DataFrame, classes: tuple[str, ...]) -> list[str]:
    """Return the class of each column of the model `name`: by its name, or else by position."""
    column_count = scores.shape[1]
    if not has_default_columns(scores):
        model = ModelConfig(name=name, class_scores=tuple(map(str, scores.columns)))
        return infer_score_column_labels(model, classes)
    if len(classes) == column_count:
        return list(classes)
    # Two classes with more columns are more likely several models than absent classes.
    if len(classes) != 2 and has_index_labels(classes, column_count):
        return list(map(str, range(column_count)))
    raise DataError(
        f"The scores of {quote_value(name)} have {column_count} columns, but the target has "
        f"{len(classes)} classes: {format_list(map(quote_value, classes))}.",
        "Name the columns: pandas.DataFrame(scores, columns=model.classes_).",
    )


def warn_of_assumed_order(name: str, labels: list[str]) -> None:
    """Warn if the unnamed columns of the model `name` got text `labels` by sort order alone."""
    if not all(map(str.isdigit, labels)) and infer_positive_label(tuple(labels)) is None:
        progress.log_warning(
            f"The columns of {name} are taken as {format_list(map(quote_value, labels))}; "
            f"{format_option('model_classes')} sets another order."
        )
