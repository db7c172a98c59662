"""What the names and values of a table's columns reveal before the target is known."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from reporter.arrays import Categories, FloatArray
from reporter.commands.conventions import (
    CONVENTIONS,
    PYCARET_2,
    has_count_name,
    has_id_name,
    has_output_name,
    has_period_name,
    has_prediction_name,
    match_conventions,
)
from reporter.config import ReadConfig
from reporter.dataset.features import parse_feature_column
from reporter.dataset.labels import find_class_index, parse_outcome_column
from reporter.dataset.periods import parse_period_column
from reporter.dataset.samples import has_sample_names
from reporter.dataset.scores import ROUNDING_TOLERANCE, SUM_TOLERANCE
from reporter.dataset.vectors import is_vector_column, parse_vector_column
from reporter.exceptions import ReporterError
from reporter.io.table import Table
from reporter.io.values import encode_text_column


class ClassColumns(NamedTuple):
    """One model's probability columns, and the class label of each."""

    columns: list[str]
    labels: list[str]
    shared_name: str
    """The text that the column names share."""


class ColumnProfile:
    """The columns of `table`, grouped by what they can be. One column can be in several groups."""

    def __init__(self, table: Table, config: ReadConfig, target: str | None = None) -> None:
        self.names = list(table.columns)
        self.labels: dict[str, Categories] = {}
        self.numbers: dict[str, FloatArray] = {}
        self.vectors: dict[str, FloatArray] = {}
        self._table, self._config = table, config
        for name in self.names:
            self._parse_column(name)
        self.ids = [name for name in self.names if name != target and self._is_id(name)]
        for name in self.ids:
            self.labels.pop(name, None)
            self.numbers.pop(name, None)
        self.probabilities = [name for name in self.numbers if _is_probability(self.numbers[name])]
        self.count = next((n for n in self.numbers if n != target and self._is_count(n)), None)
        self.period = next(filter(self._is_period, self.names), None)
        samples = (
            n for n, labels in self.labels.items() if n != target and has_sample_names(labels.names)
        )
        self.sample = next(samples, None)

        self.export = match_conventions(self.names, CONVENTIONS)
        if not self.export.roles and target != PYCARET_2.predicted and self._is_pycaret_2():
            self.export = match_conventions(self.names, [PYCARET_2])
        self.predicted = [
            name
            for name in self.labels
            if name != target
            and (self.export.roles.get(name) == "predicted" or has_prediction_name(name))
        ]

    def _parse_column(self, name: str) -> None:
        if is_vector_column(self._table.columns[name]):
            try:
                self.vectors[name] = parse_vector_column(self._table, name)
            except ReporterError:
                # Ignoring invalid scores would silently omit their model.
                if has_output_name(name):
                    raise
            return
        with suppress(ReporterError):
            feature = parse_feature_column(self._table, name, self._config)
            if feature.kind == "number" and not isinstance(feature.values, Categories):
                self.numbers[name] = feature.values
        if name not in self.numbers or not np.nansum(self.numbers[name] % 1):
            with suppress(ReporterError):
                self.labels[name] = parse_outcome_column(self._table, name)[0]

    def _is_id(self, name: str) -> bool:
        values = self.numbers.get(name)
        if values is None:
            return has_id_name(name)
        if np.nansum(values % 1):
            return False
        return has_id_name(name) or (len(values) > 2 and bool((np.diff(values) == 1).all()))

    def _is_count(self, name: str) -> bool:
        values = self.numbers[name]
        return has_count_name(name) and bool(((values >= 0) & (values % 1 == 0)).all())

    def _is_period(self, name: str) -> bool:
        if not has_period_name(name):
            return False
        try:
            periods = parse_period_column(self._table, name, "month", self._config.date_order).names
        except ReporterError:
            return False
        # Shorter values, such as 1 to 12, are more often a duration or a month without a year.
        return bool(periods) and len(periods[0]) >= len("2026")

    def _is_pycaret_2(self) -> bool:
        """Return whether Score is never below the probability that the likeliest class has."""
        labels = self.labels.get(PYCARET_2.predicted)
        if labels is None or not labels.names or PYCARET_2.confidence not in self.probabilities:
            return False
        return bool(np.nanmin(self.numbers[PYCARET_2.confidence]) >= 1 / len(labels.names))

    def is_mostly_unique(self, name: str) -> bool:
        """Return whether column `name` has more distinct values than half its rows."""
        return 2 * len(encode_text_column(self._table.columns[name])[1]) > len(self._table)

    def has_labels_of(self, name: str, classes: tuple[str, ...]) -> bool:
        """Return whether every label of column `name` is one of `classes`."""
        labels = self.labels[name].names
        return all(find_class_index(label, classes) is not None for label in labels)

    def find_thresholded_label(self, name: str, score_name: str) -> str | None:
        """Return the label of the high scores, if column `name` is a threshold on `score_name`."""
        labels, scores = self.labels.get(name), self.numbers[score_name]
        if labels is None or len(labels.names) != 2:
            return None
        groups = [scores[(labels.codes == code) & ~np.isnan(scores)] for code in (0, 1)]
        for code, label in enumerate(labels.names):
            if all(map(len, groups)) and groups[code].min() >= groups[1 - code].max():
                return label
        return None

    def find_class_columns(self, classes: tuple[str, ...]) -> list[ClassColumns]:
        """Return each set of columns that differ in name only by a class label, and sum to 1."""
        # A class that is never likely has a constant column.
        names = [name for name, values in self.numbers.items() if _is_in_unit_range(values)]
        columns_by_affixes: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for name in names:
            for label in classes:
                for match in re.finditer(_build_label_pattern(label), name):
                    columns_by_affixes[name[: match.start()], name[match.end() :]][name] = label
        groups = []
        for (prefix, suffix), labels in columns_by_affixes.items():
            if sorted(labels.values()) != sorted(classes):
                continue
            if not self.has_unit_sum(list(labels)) and prefix + suffix:
                # The model may know a class that the data lacks.
                labels |= {
                    name: name.removeprefix(prefix).removesuffix(suffix)
                    for name in names
                    if name not in labels and name.startswith(prefix) and name.endswith(suffix)
                }
            if self.has_unit_sum(list(labels)) and not labels.keys().isdisjoint(self.probabilities):
                groups.append(ClassColumns(list(labels), list(labels.values()), prefix + suffix))
        return groups

    def has_unit_sum(self, names: list[str]) -> bool:
        """Return whether the numeric columns `names` sum to 1 in every complete row."""
        return has_unit_row_sums(np.column_stack([self.numbers[name] for name in names]))


def has_unit_row_sums(scores: FloatArray) -> bool:
    """Return whether `scores`, of shape (rows, classes), are probabilities that sum to 1."""
    max_error = np.fmax.reduce(np.abs(scores.sum(axis=1) - 1))
    return bool(max_error <= SUM_TOLERANCE * scores.shape[1]) and _is_in_unit_range(scores.ravel())


def _is_in_unit_range(values: FloatArray) -> bool:
    return bool(np.fmax.reduce(np.abs(values - 0.5)) <= 0.5 + ROUNDING_TOLERANCE)


def _is_probability(values: FloatArray) -> bool:
    is_constant = np.fmin.reduce(values) == np.fmax.reduce(values)
    return _is_in_unit_range(values) and not is_constant and bool(np.nansum(values % 1))


def _build_label_pattern(label: str) -> str:
    """Return a pattern for `label` in a column name, where SAS and R replace punctuation."""
    return "(?i)" + "".join(c if c.isalnum() else f"[{re.escape(c)}_.]" for c in label)
