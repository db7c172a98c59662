"""Inferring which columns of a table are the outputs of models, once the target is known."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from reporter.arrays import Categories, FloatArray
from reporter.commands.column_profile import ClassColumns, ColumnProfile, has_unit_row_sums
from reporter.commands.conventions import has_output_name, has_period_name, has_score_name
from reporter.config import ModelConfig
from reporter.dataset.labels import find_class_index, infer_positive_label
from reporter.dataset.scores import infer_score_column_labels
from reporter.dataset.vectors import has_index_labels
from reporter.exceptions import DataError
from reporter.predictions import ModelOutput, Targets
from reporter.stats.auc import compute_macro_auc, compute_roc_counts

MIN_SCORE_AUC = 0.6
"""A column of probabilities with a lower AUC is a score only if its name says so."""
MIN_UNNAMED_SCORE_AUC = 0.7
"""Among many numeric columns, one without a score's name needs this AUC."""
MAX_DUPLICATE_DIFFERENCE = 1e-4
"""Two probability columns that differ by no more are one, exported with different precision."""


@dataclass(frozen=True)
class ModelEntry:
    """One `[[models]]` table."""

    keys: dict[str, str | list[str]]
    guess_comment: str | None = None
    class_count: int = 2
    required_lines: list[str] = field(default_factory=list)
    """Comment lines that the user must complete before the file can run."""


class ModelInference:
    """Infers the positive class and the models, given the column `target` and its `outcomes`."""

    def __init__(self, profile: ColumnProfile, target: str, outcomes: Categories) -> None:
        self._profile = profile
        self._outcomes = outcomes
        self._classes = outcomes.names
        self._roles = profile.export.roles
        self._numbers = {name: v for name, v in profile.numbers.items() if name != target}
        self._class_columns: list[ClassColumns] = []
        for group in profile.find_class_columns(self._classes):
            is_auxiliary = "auxiliary" in map(self._roles.get, group.columns)
            if not is_auxiliary and not any(
                map(partial(self._is_copy, group), self._class_columns)
            ):
                self._class_columns.append(group)

    @cached_property
    def positive_label(self) -> str:
        """The conventional positive label, else the one that a score indicates, else the rarer."""
        if label := infer_positive_label(self._classes):
            return label
        if self._single_scores and self._single_scores[0] in self._profile.probabilities:
            name = self._single_scores[0]
            by_outcomes = self._classes[int(self._aucs[name] >= 0.5)]
            return self._find_predicted_class(name) or by_outcomes
        return self._classes[int(self._outcomes.count_values().argmin())]

    def infer_models(self) -> list[ModelEntry]:
        """Return one entry for each model; columns that repeat or complement another are merged."""
        entries = [
            *map(self._describe_class_columns, self._class_columns),
            *(
                self._describe_vectors(name, vectors.shape[1])
                for name, vectors in self._profile.vectors.items()
                if has_unit_row_sums(vectors)
            ),
            *map(self._describe_score, self._single_scores),
        ]
        label_entries = self._describe_predicted_labels()
        if self._class_columns or any(map(self._roles.get, self._single_scores)):
            return entries
        # Bare labels repeat any scores beside them, but a confidence is a score of its own.
        return [e for e in label_entries if not entries or "confidence" in e.keys] + entries

    def _describe_class_columns(self, group: ClassColumns) -> ModelEntry:
        if len(group.columns) == 2 and infer_positive_label(self._classes):
            return ModelEntry({"score": group.columns[group.labels.index(self.positive_label)]})
        name = group.shared_name.strip(" _.") if len(self._class_columns) > 1 else ""
        keys: dict[str, str | list[str]] = {"name": name or "model", "class_scores": group.columns}
        try:
            labels = tuple(
                infer_score_column_labels(ModelConfig.model_validate(keys), self._classes)
            )
        except DataError:
            labels = ()
        if [find_class_index(label, labels) for label in group.labels] != [*range(len(labels))]:
            keys["classes"] = group.labels
        return ModelEntry(keys, class_count=len(group.columns))

    def _describe_vectors(self, name: str, size: int) -> ModelEntry:
        keys: dict[str, str | list[str]] = (
            {"score": name} if size == 2 else {"name": name, "class_scores": [name]}
        )
        required_lines = []
        if not has_index_labels(self._classes, size):
            required_lines = [
                "# Required: the labels in the order of the vector's elements. In Spark, that is",
                "# StringIndexerModel.labels, by default the most frequent label first.",
                "# classes = []",
            ]
        elif size > len(self._classes):
            keys["classes"] = [str(index) for index in range(size)]
        return ModelEntry(keys, class_count=size, required_lines=required_lines)

    def _describe_score(self, name: str) -> ModelEntry:
        if name in self._profile.probabilities:
            # A low AUC alone must stay a finding; it is no reason to reverse a probability.
            is_reversed = self._find_predicted_class(name) not in (None, self.positive_label)
        else:
            is_reversed = self._get_positive_auc(name) < 0.5
        comment = None
        if is_reversed:
            comment = "a low value means the positive class"
        elif not has_score_name(name):
            comment = "it behaves like a probability"
        return ModelEntry({"reverse_score" if is_reversed else "score": name}, comment)

    def _describe_predicted_labels(self) -> list[ModelEntry]:
        confidence_columns = {
            self._profile.export.predicted_columns[name]: name
            for name in self._numbers
            if self._roles.get(name) == "confidence" and len(self._classes) == 2
        }
        names = [n for n in self._profile.predicted if self._is_prediction_of_target(n)]
        entries, seen_codes = [], set()
        for name in sorted(names, key=lambda name: name not in confidence_columns):
            keys: dict[str, str | list[str]] = {"predicted": name}
            if name in confidence_columns:
                keys["confidence"] = confidence_columns[name]
            if (codes := self._profile.labels[name].codes.tobytes()) not in seen_codes:
                has_other_class = not self._profile.has_labels_of(name, self._classes)
                entries.append(ModelEntry(keys, class_count=len(self._classes) + has_other_class))
            seen_codes.add(codes)
        return entries

    def _is_prediction_of_target(self, name: str) -> bool:
        labels = self._profile.labels[name].names
        return any(find_class_index(label, self._classes) is not None for label in labels)

    def _find_predicted_class(self, score_name: str) -> str | None:
        """Return the class that the tool predicts for high values of `score_name`, if known."""
        predicted = self._profile.export.predicted_columns.get(score_name)
        label = predicted and self._profile.find_thresholded_label(predicted, score_name)
        index = find_class_index(label, self._classes) if label else None
        return None if index is None else self._classes[index]

    @cached_property
    def _single_scores(self) -> list[str]:
        """The columns that each hold all the scores of one binary model."""
        if len(self._classes) != 2:
            return []
        represented = [name for group in self._class_columns for name in group.columns]
        names = [name for name in self._list_score_columns() if name not in represented]
        if infer_positive_label(self._classes):
            # Of two complementary columns, keep the probability of the positive class.
            ordered = sorted(names, key=lambda name: self._get_positive_auc(name) < 0.5)
        else:
            ordered = names
        for name in ordered:
            if not any(self._is_same_model(name, other) for other in represented):
                represented.append(name)
        return [name for name in names if name in represented]

    def _is_same_model(self, name: str, other: str) -> bool:
        return self._has_same_values(name, other) or self._profile.has_unit_sum([name, other])

    def _is_copy(self, group: ClassColumns, other: ClassColumns) -> bool:
        return all(
            any(self._has_same_values(name, other_name) for other_name in other.columns)
            for name in group.columns
        )

    def _has_same_values(self, name: str, other: str) -> bool:
        differences = np.abs(self._profile.numbers[name] - self._profile.numbers[other])
        return bool(np.fmax.reduce(differences) <= MAX_DUPLICATE_DIFFERENCE)

    def _list_score_columns(self) -> list[str]:
        declared = [
            name
            for name in self._numbers
            if self._roles.get(name) == "score"
            or (self._roles.get(name) == "confidence" and self._is_class_probability(name))
        ]
        numeric = [
            name
            for name in self._numbers
            if name in self._profile.probabilities or name not in self._profile.predicted
            if self._roles.get(name) != "confidence"
            # Without a probability, an auxiliary margin is the only score.
            if self._roles.get(name) != "auxiliary" or not (declared or self._class_columns)
        ]
        named = [name for name in numeric if has_output_name(name) and self._can_be_score(name)]
        if self._class_columns or self._profile.vectors or self._has_tool_scores():
            # The other columns of a tool's export are its inputs, even one named credit_score.
            return list(dict.fromkeys(declared + named))
        inferred = self._infer_scores_from_values(numeric, has_named_scores=bool(named))
        return [name for name in numeric if name in named or name in inferred]

    def _has_tool_scores(self) -> bool:
        return any(
            name in self._roles and name not in self._profile.predicted for name in self._numbers
        )

    def _is_class_probability(self, name: str) -> bool:
        """Return whether a column with the name of a confidence is the probability of one class."""
        values = self._numbers[name]
        if not np.fmin.reduce(values) < 0.5:
            return False
        return bool(self._find_predicted_class(name) or np.nanmedian(values) < 0.5)

    def _can_be_score(self, name: str) -> bool:
        if name in self._profile.probabilities:
            return True
        is_informative = abs(self._aucs[name] - 0.5) > MIN_SCORE_AUC - 0.5
        return is_informative and not has_period_name(name)

    def _infer_scores_from_values(self, numeric: list[str], has_named_scores: bool) -> list[str]:
        # With unconventional labels, a probability can be that of either class.
        aucs = {
            name: self._get_positive_auc(name)
            if infer_positive_label(self._classes)
            else max(self._aucs[name], 1 - self._aucs[name])
            for name in numeric
        }
        probabilities = [name for name in numeric if name in self._profile.probabilities]
        likely = [n for n in probabilities if aucs[n] > MIN_SCORE_AUC or has_score_name(n)]
        # Among many features that are scaled to [0, 1], a predictive one is not a model.
        is_scored_file = (
            4 * len(likely) > 3 * len(probabilities)
            and 4 * len(likely) >= len(numeric)
            and all(aucs[name] > MIN_UNNAMED_SCORE_AUC or has_score_name(name) for name in likely)
        )
        if is_scored_file or len(numeric) <= 3:
            return [name for name in numeric if name in likely or has_score_name(name)]
        if has_named_scores:
            return [name for name in numeric if has_score_name(name) and self._can_be_score(name)]
        has_scaled_features = 2 * len(probabilities) > len(numeric)
        return [
            name
            for name in likely
            if has_score_name(name) and aucs[name] > MIN_SCORE_AUC and not has_scaled_features
        ]

    @cached_property
    def _aucs(self) -> dict[str, float]:
        """Each numeric column's AUC as a score for the second class."""
        return {name: self._compute_auc(values) for name, values in self._numbers.items()}

    def _get_positive_auc(self, name: str) -> float:
        return self._aucs[name] if self.positive_label == self._classes[1] else 1 - self._aucs[name]

    def _compute_auc(self, scores: FloatArray) -> float:
        is_complete = ~np.isnan(scores) & (self._outcomes.codes >= 0)
        is_positive = self._outcomes.codes[is_complete] == 1
        count_column = self._profile.count
        counts = None if count_column is None else self._numbers[count_column][is_complete]
        roc_counts = compute_roc_counts(
            ModelOutput("", "rank", scores[is_complete]), Targets(is_positive.view(np.int8), counts)
        )
        return compute_macro_auc(roc_counts) if roc_counts else 0.5
