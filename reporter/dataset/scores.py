"""Parse and validate a model's score columns, and infer their kind."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from reporter.arrays import MISSING_CODE, BoolArray, Categories, FloatArray, make_row_indexer
from reporter.config import DatasetConfig, ModelConfig
from reporter.dataset.labels import find_class_index, parse_label_column
from reporter.dataset.vectors import get_element_labels, is_vector_column, parse_vector_column
from reporter.exceptions import ConfigError, DataError, ReporterError, quote_value
from reporter.io import limits
from reporter.io.table import Table
from reporter.io.values import normalize_label, parse_number_column
from reporter.options import format_option
from reporter.predictions import PROBABILITY_SCALE, ModelOutput, OutputKind
from reporter.stats.sentinels import find_sentinels
from reporter.text import format_list

ROUNDING_TOLERANCE = 1e-6
SUM_TOLERANCE = 0.0055
"""Per class: the error of rounding to two decimals."""
MAX_OUTLIER_RATE = 0.02
"""Up to this proportion of values outside 0 to 1, a column is probably meant as probabilities."""
MAX_ERROR_RATE = 0.001
"""Up to this proportion, those values are errors even if they are close to the range."""
MIN_ERROR_DISTANCE = 2
"""A value further than this from the range 0 to 1 is an error, not part of a tail."""
MIN_CASES_FOR_ONE_OUTLIER = 10
COMPLEMENT_DECIMALS = 13


class ValidatedScores(NamedTuple):
    """A model's scores and their declared or inferred kind."""

    kind: OutputKind
    scores: FloatArray
    is_nearly_probability: bool = False
    """Whether a few values just outside 0 to 1 made the kind "rank"."""


class CellErrorFactory(Protocol):
    """The source of scores: a `Table`, or the output of a function."""

    def make_cell_error(
        self, mask: BoolArray, column: str, problem: str, remedy: str
    ) -> ReporterError:
        """Build an error for the first value of `column` where `mask` is True."""


@dataclass(frozen=True, eq=False)
class ScoreColumns:
    """One model's score column, or its column for each class.

    A few invalid values raise an error; they must not change the inferred kind.
    """

    table: CellErrorFactory
    columns: Sequence[str]
    """The source column of each of `arrays`. The elements of a vector share one."""
    arrays: Sequence[FloatArray]
    counts: FloatArray | None
    """The number of cases in each row; None if each row is one case."""

    def validate_scores(
        self, declared_kind: OutputKind | None, has_outcome: BoolArray
    ) -> ValidatedScores:
        """Return the kind and the scores, or raise `DataError` at the first invalid value."""
        arrays = [self._mask_zero_count_rows(values) for values in self.arrays]
        # Column-major order keeps the scores of each class contiguous.
        scores = arrays[0] if len(arrays) == 1 else np.array(arrays).T
        scale = PROBABILITY_SCALE.get(declared_kind or "probability", 1)
        extremes = _find_extremes(scores)
        if _find_out_of_range(extremes, scale).any():
            for column, values in zip(self.columns, arrays, strict=True):
                self._reject_sentinels(column, values, declared_kind)
        # A subtotal has no outcome. It must be rejected below, not turn probabilities into ranks.
        kind = declared_kind or self._infer_kind(scores, extremes, has_outcome)
        if kind == "label" and (np.nan_to_num(scores).round(6) % 1).any():
            kind = "probability"
        if kind not in (*PROBABILITY_SCALE, "label"):
            is_nearly_probability = (
                declared_kind is None
                and scores.ndim == 1
                and self._is_rare(_find_out_of_range(scores, 1), scores, has_outcome)
            )
            return ValidatedScores(kind, scores, is_nearly_probability)
        if extremes[0] < 0 or extremes[1] > scale:
            for column, values in zip(self.columns, arrays, strict=True):
                self._reject_out_of_range(column, values, kind, scale)
            scores = np.clip(scores, 0, scale)
        return ValidatedScores(kind, scores.round() if kind == "label" else scores)

    def _mask_zero_count_rows(self, values: FloatArray) -> FloatArray:
        """Return `values` with NaN in the rows whose count is 0, which hold no case."""
        if self.counts is None or self.counts.all():
            return values
        return np.where(self.counts == 0, np.nan, values)

    def _reject_sentinels(
        self, column: str, values: FloatArray, declared_kind: OutputKind | None
    ) -> None:
        is_sentinel = find_sentinels(values, allow_zero=declared_kind is not None)
        if is_sentinel.any():
            sentinel = f"{values[is_sentinel.argmax()]:.0f}"
            alternative = (
                f"set {format_option('kinds', 'rank')}"
                if sentinel == "0"
                else "recode it closer to the other scores"
            )
            raise self.table.make_cell_error(
                is_sentinel,
                column,
                "is far outside the other scores, like a code for a missing value",
                f"If it is one, set {format_option('na_values', sentinel)}; if it is a real "
                f"score, {alternative}.",
            )

    def _reject_out_of_range(
        self, column: str, values: FloatArray, kind: OutputKind, scale: int
    ) -> None:
        is_outside = _find_out_of_range(values, scale)
        if is_outside.any():
            raise self.table.make_cell_error(
                is_outside,
                column,
                f"is not between 0 and {scale}, as a {kind} must be",
                "Correct the value, remove the row if it is a subtotal, add the value to "
                f"{format_option('na_values')} if it means missing, or change "
                f"{format_option('kinds')}.",
            )

    def _infer_kind(
        self, scores: FloatArray, extremes: FloatArray, has_outcome: BoolArray
    ) -> OutputKind:
        known_scores = scores[make_row_indexer(has_outcome)]
        if len(known_scores) < len(scores):
            extremes = _find_extremes(known_scores)
        if _find_out_of_range(extremes, 1).any():
            return self._infer_kind_from_outliers(scores, has_outcome)
        if scores.ndim > 1:
            return self._infer_kind_from_sums(scores, has_outcome)
        has_both_bounds = extremes[0] <= 0 and extremes[1] >= 1
        is_binary = has_both_bounds and not ((known_scores > 0) & (known_scores < 1)).any()
        return "label" if is_binary else "probability"

    def _infer_kind_from_outliers(self, scores: FloatArray, has_outcome: BoolArray) -> OutputKind:
        is_outside = np.logical_or.reduce(_find_out_of_range(scores, 1).reshape(len(scores), -1).T)
        outliers = scores[is_outside & has_outcome]
        # A measurement on a scale near 1 has a tail beyond it; a sentinel or a typo lies further
        # away, or is an integer.
        is_distant = (np.abs(outliers - 0.5) > MIN_ERROR_DISTANCE + 0.5).any()
        is_integral = not (outliers % 1).any()
        max_rate = MAX_OUTLIER_RATE if is_distant or is_integral else MAX_ERROR_RATE
        return "probability" if self._is_rare(is_outside, scores, has_outcome, max_rate) else "rank"

    def _infer_kind_from_sums(self, scores: FloatArray, has_outcome: BoolArray) -> OutputKind:
        has_wrong_sum = np.abs(scores.sum(axis=1) - 1) > SUM_TOLERANCE * scores.shape[1]
        has_wrong_sum &= has_outcome
        if not has_wrong_sum.any():
            return "probability"
        if not self._is_rare(has_wrong_sum, scores, has_outcome):
            return "rank"
        raise self.table.make_cell_error(
            has_wrong_sum,
            self.columns[0],
            "is in a row whose class scores do not sum to 1, unlike the other rows",
            f"Correct the row, leave its scores blank, or set {format_option('kinds', 'rank')}.",
        )

    def _is_rare(
        self,
        mask: BoolArray,
        scores: FloatArray,
        has_outcome: BoolArray,
        max_rate: float = MAX_OUTLIER_RATE,
    ) -> bool:
        """Return whether `mask` holds at most `max_rate` of the cases with scores and outcomes."""
        is_counted = has_outcome & ~np.isnan(scores).reshape(len(scores), -1).any(axis=1)
        counts = np.ones(len(scores)) if self.counts is None else np.nan_to_num(self.counts)
        masked_count, case_count = counts[mask & is_counted].sum(), counts[is_counted].sum()
        # In a small file, a single value is rare too.
        if max_rate == MAX_OUTLIER_RATE and case_count >= MIN_CASES_FOR_ONE_OUTLIER:
            case_count = max(case_count, 1 / max_rate)
        return bool(masked_count <= max_rate * case_count)


def _find_extremes(scores: FloatArray) -> FloatArray:
    return np.array([np.fmin.reduce(scores, axis=None), np.fmax.reduce(scores, axis=None)])


def _find_out_of_range(scores: FloatArray, scale: int) -> BoolArray:
    return (scores < -ROUNDING_TOLERANCE * scale) | (scores > (1 + ROUNDING_TOLERANCE) * scale)


def parse_model_output(
    table: Table,
    model: ModelConfig,
    config: DatasetConfig,
    outcomes: Categories,
    counts: FloatArray | None,
) -> ModelOutput:
    """Parse one model's columns. Missing scores are NaN.

    `counts` holds the number of cases in each row, or is None if each row is one case.
    """
    classes = outcomes.names
    declared_kind: OutputKind | None = config.get_kind(model)
    predicted = None
    if model.predicted is not None:
        predicted = _encode_predicted_labels(table, model.predicted, classes)
        if model.confidence is None:
            return ModelOutput(model.name, "label", predicted)
        declared_kind = _get_confidence_kind(model, config)
    score_columns = ScoreColumns(table, *_parse_scores(table, model, config, classes), counts)
    kind, scores, is_nearly_probability = score_columns.validate_scores(
        declared_kind, outcomes.codes != MISSING_CODE
    )
    if predicted is not None:
        # Rounding makes 1 - 0.7 equal to 0.3, so that it stays on the same side of a threshold.
        complements = (PROBABILITY_SCALE[kind] - scores).round(COMPLEMENT_DECIMALS)
        scores = np.select([predicted == 1, predicted == 0], [scores, complements], np.nan)
    is_reversed = model.reverse_score is not None
    if kind == "label":
        return ModelOutput(model.name, kind, 1 - scores if is_reversed else scores)
    oriented_scores = -scores if is_reversed else scores
    return ModelOutput(
        model.name, kind, oriented_scores, is_reversed, is_nearly_probability=is_nearly_probability
    )


def _get_confidence_kind(model: ModelConfig, config: DatasetConfig) -> OutputKind:
    """Return the kind of `model.confidence`, or raise `ConfigError` if it cannot be converted."""
    if config.model_column is not None:
        raise ConfigError(
            f"`confidence` cannot be combined with {format_option('model_column')}.",
            "Export the probability of the positive class, or a pair of columns for each model.",
        )
    kind = config.get_kind(model) or "probability"
    if kind not in PROBABILITY_SCALE:
        raise ConfigError(
            f"The confidence of {quote_value(model.name)} cannot have the kind {kind}.",
            f"Set {format_option('kinds')} to probability or percent for that model.",
        )
    return kind


def _parse_scores(
    table: Table, model: ModelConfig, config: DatasetConfig, classes: tuple[str, ...]
) -> tuple[list[str], list[FloatArray]]:
    """Return the source column and the values of each score, in the order of `classes`."""
    columns = list(model.score_columns)
    if len(model.class_scores) > 1:
        columns = [columns[index] for index in _list_score_indices(model, classes)]
    elif is_vector_column(table.columns[columns[0]]):
        if model.score is None and not model.class_scores:
            raise ConfigError(
                f"Column {quote_value(columns[0])} holds vectors, with a score for each class.",
                f"Name it with {format_option('scores')} or {format_option('class_scores')}.",
            )
        size = len(get_element_labels(model, classes))
        indices = _list_score_indices(model, classes)
        vectors = parse_vector_column(table, columns[0], size)
        return columns[:1] * len(indices), [vectors[:, index].copy() for index in indices]
    elif model.class_scores or model.classes:
        raise ConfigError(
            f"Column {quote_value(columns[0])} does not hold a vector in each row.",
            f"Name a single score with {format_option('scores')} and without `classes`, or a "
            f"column for each class with {format_option('class_scores')}.",
        )
    return columns, [parse_number_column(table, column, config.decimal) for column in columns]


def _list_score_indices(model: ModelConfig, classes: tuple[str, ...]) -> list[int]:
    """Return, for each class to evaluate, the index of its column or vector element."""
    labels = tuple(infer_score_column_labels(model, classes))
    if model.score is not None and len(labels) > 2:
        raise ConfigError(
            f"{quote_value(model.name)} has {len(labels)} classes, but `score` requires two.",
            "Use `class_scores` instead.",
        )
    indices = [find_class_index(name, labels) or 0 for name in classes]
    # A binary model is evaluated on the score of the positive class alone.
    return indices[-1:] if len(classes) == 2 else indices


def parse_predicted_labels(table: Table, column: str) -> Categories:
    """Return the labels in `column`, without matching them to the outcome's classes."""
    remedy = f"For a column of scores, use {format_option('scores')}."
    labels, _ = parse_label_column(table, column, limits.MAX_CLASSES, remedy)
    return labels


def _encode_predicted_labels(table: Table, column: str, classes: tuple[str, ...]) -> FloatArray:
    """Return each row's index into `classes`, or NaN if its label is missing."""
    labels = parse_predicted_labels(table, column)
    class_indices = [find_class_index(label, classes) for label in labels.names]
    for code, (label, class_index) in enumerate(zip(labels.names, class_indices, strict=True)):
        if class_index is None and label != "NA":
            raise table.make_cell_error(
                labels.codes == code,
                column,
                f"is not one of the classes {format_list(map(quote_value, classes))}",
                f"Correct the value; for scores and 0/1 flags, use {format_option('scores')}.",
            )
    lookup = np.array([*class_indices, None], dtype=np.float64)
    return lookup[labels.codes]


def infer_score_column_labels(model: ModelConfig, classes: tuple[str, ...]) -> list[str]:
    """Return the class label of each of `model.class_scores`, or of each element of a vector.

    Raise `DataError` unless the labels are distinct and include all of `classes`.
    """
    columns = model.class_scores
    prefix = os.path.commonprefix(columns)
    if model.classes or len(columns) < 2:
        candidates = [get_element_labels(model, classes)]
    else:
        candidates = [
            list(columns),
            strip_common_affixes(columns),
            [column.removeprefix(prefix) for column in columns],
        ]
    for labels in candidates:
        has_all_classes = all(find_class_index(name, tuple(labels)) is not None for name in classes)
        if has_all_classes and len(set(map(normalize_label, labels))) == len(labels):
            return labels
    if model.classes:
        raise DataError(
            f"The `classes` of {quote_value(model.name)} ({format_list(model.classes)}) do not "
            f"name each of the classes {format_list(map(quote_value, classes))} once.",
            "List the labels of the target column, in the order of the scores.",
        )
    raise DataError(
        f"The columns of {quote_value(model.name)} ({format_list(columns)}) do not name each of "
        f"the classes {format_list(map(quote_value, classes))} once.",
        "Provide one column for each class, named after it; a common prefix such as p_ is allowed.",
    )


def strip_common_affixes(columns: Sequence[str]) -> list[str]:
    """Remove a common prefix and suffix that are delimited by punctuation, such as `p_`."""
    names = [column.strip() for column in columns]
    common_prefix = os.path.commonprefix(names)
    common_suffix = os.path.commonprefix([name[::-1] for name in names])[::-1]
    prefix = re.sub(r"[^\W_]*$", "", common_prefix)
    suffix = re.sub(r"^[^\W_]*", "", common_suffix)
    return [name.removeprefix(prefix).removesuffix(suffix) for name in names]
