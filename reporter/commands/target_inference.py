"""Inferring which column of a table is the target."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reporter.commands.column_profile import ColumnProfile, has_unit_row_sums
from reporter.commands.conventions import has_output_name, has_score_name, rate_target_name
from reporter.dataset.vectors import has_index_labels

MAX_UNNAMED_CLASS_COUNT = 10
"""A numeric column with more values is a count or a measurement, unless its name says otherwise."""


class TargetCandidates(NamedTuple):
    """The columns that can be the target, the most likely first."""

    names: list[str]
    is_evident: bool
    """Whether the first can be used without asking. Any others are then unlikely alternatives."""


def infer_target(profile: ColumnProfile) -> TargetCandidates:
    """Return the candidates. Outputs, identifiers, the period and the sample are never listed."""
    excluded = {
        *profile.export.roles,
        *profile.predicted,
        profile.period,
        profile.sample,
        profile.count,
    }
    # A totals row adds a label that occurs once.
    class_counts = {
        name: int((labels.count_values() > 1).sum()) for name, labels in profile.labels.items()
    }
    names = [name for name in class_counts if name not in excluded and class_counts[name] > 1]
    filters: list[Callable[[str], object]] = [
        lambda name: name in profile.export.targets,
        lambda name: rate_target_name(name) or not has_score_name(name),
        lambda name: _matches_class_scores(profile, name),
        lambda name: _matches_predicted_labels(profile, name),
        lambda name: rate_target_name(name) == 2 or not _is_thresholded_score(profile, name),
        lambda name: (
            rate_target_name(name)
            or name not in profile.numbers
            or class_counts[name] <= MAX_UNNAMED_CLASS_COUNT
        ),
    ]
    for predicate in filters:
        names = list(filter(predicate, names)) or names
    if len(names) < 2:
        return TargetCandidates(names, is_evident=True)

    def rate_candidate(name: str) -> tuple[bool, bool, bool]:
        rating = rate_target_name(name)
        return rating == 2, class_counts[name] == 2, rating == 1

    # Association only orders the list: a feature can be closer to a score than the target is.
    names.sort(
        key=lambda name: (
            rate_candidate(name),
            _measure_association(profile, name),
            name == profile.names[-1],
        ),
        reverse=True,
    )
    best = names[0]
    # Being the only binary column is evidence only beside scores, which imply two classes.
    has_scores = any(map(has_score_name, profile.probabilities))
    has_evidence = rate_target_name(best) > 0 or (has_scores and class_counts[best] == 2)
    if not has_evidence or rate_candidate(best) == rate_candidate(names[1]):
        return TargetCandidates(names, is_evident=False)
    similar_names = [name for name in names if class_counts[name] <= class_counts[best]]
    return TargetCandidates(similar_names, is_evident=True)


def _measure_association(profile: ColumnProfile, name: str) -> float:
    """Return the largest difference in a probability column's mean between labels of `name`."""
    labels, max_difference = profile.labels[name], 0.0
    for score_name in profile.probabilities:
        scores = profile.numbers[score_name]
        is_present = ~np.isnan(scores)
        groups = labels[is_present].get_group_indices().values()
        means = [float(scores[is_present][rows].mean()) for rows in groups]
        max_difference = max(max_difference, max(means, default=0) - min(means, default=0))
    return max_difference


def _matches_class_scores(profile: ColumnProfile, name: str) -> bool:
    """Return whether some model has a probability for each label of column `name`."""
    classes = _list_repeated_labels(profile, name)
    return bool(profile.find_class_columns(classes)) or any(
        has_index_labels(classes, vectors.shape[1]) and has_unit_row_sums(vectors)
        for vectors in profile.vectors.values()
    )


def _matches_predicted_labels(profile: ColumnProfile, name: str) -> bool:
    classes = _list_repeated_labels(profile, name)
    return any(profile.has_labels_of(predicted, classes) for predicted in profile.predicted)


def _list_repeated_labels(profile: ColumnProfile, name: str) -> tuple[str, ...]:
    labels = profile.labels[name]
    counts = labels.count_values()
    return tuple(label for label, count in zip(labels.names, counts, strict=True) if count > 1)


def _is_thresholded_score(profile: ColumnProfile, name: str) -> bool:
    """Return whether column `name` is a predicted label by its values, whatever its name."""
    scores = (n for n in profile.numbers if n in profile.probabilities or has_output_name(n))
    return any(profile.find_thresholded_label(name, score) for score in scores if score != name)
