"""The library-independent interface to a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from reporter.arrays import FloatArray, IntArray
from reporter.dataset.features import FeatureKind
from reporter.dataset.labels import find_class_index
from reporter.dataset.vectors import has_index_labels
from reporter.exceptions import ModelError, quote_value, summarize_error
from reporter.models.frames import normalize_categories
from reporter.models.native_threads import limit_openmp_threads
from reporter.options import format_option
from reporter.predictions import ModelOutput, OutputKind
from reporter.results.search import SearchSummary
from reporter.text import format_list

ArrayT = TypeVar("ArrayT", FloatArray, IntArray)

_UNSEEN_CLASS_MARGIN = -1e9
"""Below the margin of any class that the model was trained on."""


class DecisionThreshold(NamedTuple):
    """The model predicts `labels[label_index]` where that label's score is at least `value`."""

    label_index: int
    value: float


class LinearTerms(NamedTuple):
    """The coefficients of a linear model."""

    names: list[str]
    weights: FloatArray
    """Of shape (labels, terms). With two labels there is one row, for the second label."""
    case_counts: IntArray
    """For each term, the number of rows on which it differs from its mode."""
    is_log_odds: bool


@dataclass(frozen=True, eq=False)
class ModelDescription:
    """The facts about a model that do not depend on any data."""

    estimator_name: str
    package: str
    """The import name of the model's library, whose version is recorded in the report."""
    parameters: dict[str, str] = field(default_factory=dict)
    """Only those that differ from their defaults."""
    preprocessing_steps: list[str] = field(default_factory=list)
    """The names of the preprocessing steps inside the model."""
    support_indices: IntArray | None = None
    """The training rows that are support vectors."""
    has_margins: bool = False
    """Whether the scores -1 and 1 delimit a margin, as in an SVM."""
    wrappers: list[str] = field(default_factory=list)
    """The class names of the meta-estimators around `estimator_name`, outermost first."""
    saved_with: str | None = None
    """The library and version that wrote the model's file, if it records them."""
    properties: dict[str, str] = field(default_factory=dict)
    """Facts about the fitted model by name, such as "trees", "best_iteration" and "objective"."""
    wrapper_parameters: list[dict[str, str]] = field(default_factory=list)
    """The non-default parameters of each of `wrappers`."""
    transformers: list[str] = field(default_factory=list)
    """The user's preprocessing steps, each formatted with its parameters."""
    members: dict[str, str] = field(default_factory=dict)
    """The members of an ensemble by name, each formatted with its parameters."""
    other_packages: list[str] = field(default_factory=list)
    """The import names of the libraries of the wrappers and members."""
    is_thread_safe: bool = False
    """Whether the model is known to score correctly in several threads at once."""
    search: SearchSummary | None = None
    """The results of the fitted search object inside the model, if there is one."""


class Predictor(Protocol):
    """The adapter for one model library. Scoring and inspection use nothing else of a model."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, in the order of the model's outputs."""

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the input columns."""

    @property
    def kind(self) -> OutputKind:
        """The output: "probability", "margin", or "label" for a model without scores."""

    def compute_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return scores of shape (rows, labels). `frame` has at least the columns `features`."""

    def predict_indices(self, frame: pd.DataFrame) -> IntArray:
        """Return each row's predicted class, as an index into `labels`."""

    def get_threshold(self) -> DecisionThreshold | None:
        """Return the threshold that is built into the model, if any."""

    def get_categories(self) -> dict[str, Sequence[object] | None]:
        """Return the categorical features, each with its training values or None if unknown."""

    def get_linear_terms(self, frame: pd.DataFrame) -> LinearTerms | None:
        """Return the coefficients, with their case counts in `frame`, or None if not linear."""

    def describe_model(self) -> ModelDescription:
        """Return the model's name, library, parameters and structure."""


@dataclass(frozen=True)
class ModelFile:
    """The input of a model loader."""

    content: bytes
    file_name: str
    model_name: str
    features: tuple[str, ...]
    """The configured input columns, for a model that does not record their names."""
    trusts_pickle: bool
    """Whether the user allows the file to run code."""
    directory: Path = Path()
    """The directory of the file, for a format that keeps its weights in other files."""


@dataclass(frozen=True)
class FittedModel:
    """A named `Predictor`, whose outputs are validated and aligned with a dataset's classes."""

    name: str
    predictor: Predictor
    feature_kinds: dict[str, FeatureKind] | None = None
    """Set for a model with the built-in preprocessing. Any other model gets unconverted columns."""
    positive_label: str | None = None
    saved_threshold: float | None = None
    """The threshold that the model was saved with, on the score of `positive_label`."""
    sha256: str | None = None
    training_row_hashes: list[int] | None = None
    """The hashes of a `RowSketch`."""
    configured_labels: tuple[str, ...] = ()
    """The labels from `model_classes`, which replace those of `predictor`."""

    @property
    def labels(self) -> tuple[str, ...]:
        """The class label of each of the model's outputs."""
        return self.configured_labels or self.predictor.labels

    def compute_output(self, frame: pd.DataFrame, classes: tuple[str, ...]) -> ModelOutput:
        """Score the rows of `frame`, with the model's labels matched to `classes`."""
        predictor, kind = self.predictor, self.predictor.kind
        class_indices = np.array(self.match_classes(classes), dtype=np.int8)

        def predict_classes() -> IntArray:
            return class_indices[self._call_predictor(predictor.predict_indices, frame)]

        if kind == "label":
            return ModelOutput(self.name, kind, predict_classes().astype(float))
        label_scores = self.compute_label_scores(frame)
        # A format that does not declare its output kind infers it from the scores.
        kind = predictor.kind
        unseen_class_score = 0.0 if kind == "probability" else _UNSEEN_CLASS_MARGIN
        scores = np.full((len(frame), len(classes)), unseen_class_score)
        scores[:, class_indices] = label_scores
        if len(classes) == 2:
            return ModelOutput(self.name, kind, scores[:, 1].copy())
        predicted_classes = predict_classes() if kind == "margin" else None
        return ModelOutput(self.name, kind, scores, predicted_classes=predicted_classes)

    def compute_label_scores(self, frame: pd.DataFrame) -> FloatArray:
        """Return the predictor's validated scores, of shape (rows, labels)."""
        label_scores = self._call_predictor(self.predictor.compute_scores, frame)
        if label_scores.shape[1] != len(self.labels) or not np.isfinite(label_scores).all():
            raise ModelError(
                f"{self.name} does not return a finite score for each of its "
                f"{len(self.labels)} classes.",
                "Check its parameters, and that its features are not constant.",
            )
        return label_scores

    def match_classes(self, classes: tuple[str, ...]) -> list[int]:
        """Return the index in `classes` of each of the model's labels."""
        labels = self.labels
        if not self.configured_labels and getattr(self.predictor, "may_be_regressor", False):
            raise ModelError(
                f"{self.name} returns one unbounded number for each row, so it may be a regressor.",
                "If that number is a classifier's logit, list its low and high classes in "
                f"{format_option('model_classes')}.",
            )
        indices = [find_class_index(label, classes) for label in labels]
        if None in indices or len(set(indices)) < len(indices):
            raise self._make_mismatch_error(classes)
        return [index for index in indices if index is not None]

    def validate_label_overlap(self, observed_classes: tuple[str, ...]) -> None:
        """Raise `ModelError` if the labels are probably offset from, or misspell, the data's.

        A model may have a class that `observed_classes` lacks, or lack one of them. Both at once
        is an error for output indices, as with 0 to 2 against 1 to 3, and for configured labels.
        """
        native_labels = self.predictor.labels
        if self.configured_labels:
            is_unverified = self.configured_labels != native_labels
        else:
            is_unverified = self.feature_kinds is None and has_index_labels(
                native_labels, len(native_labels)
            )
        indices = {find_class_index(label, observed_classes) for label in self.labels}
        if is_unverified and None in indices and len(indices - {None}) < len(observed_classes):
            raise self._make_mismatch_error(observed_classes)

    def _make_mismatch_error(self, classes: tuple[str, ...]) -> ModelError:
        option = format_option("model_classes")
        outputs = format_list(map(quote_value, self.predictor.labels))
        source = f" according to {option}" if self.configured_labels else ""
        return ModelError(
            f"{self.name} predicts {format_list(map(quote_value, self.labels))}{source}, but the "
            f"target column contains {format_list(map(quote_value, classes))}.",
            f"List the labels that its outputs {outputs} stand for, in that order, in {option}.",
        )

    def get_cutoff(self, classes: tuple[str, ...]) -> float | None:
        """Return the built-in or saved threshold, on the score of the last of `classes`."""
        threshold = self.predictor.get_threshold()
        if threshold is None or len(classes) != 2:
            label = self.positive_label
            has_same_positive = label is not None and find_class_index(label, classes) == 1
            return self.saved_threshold if has_same_positive else None
        if self.match_classes(classes)[threshold.label_index] == 1:
            return threshold.value
        # The other class is predicted strictly below the threshold.
        complement = (1.0 if self.predictor.kind == "probability" else 0.0) - threshold.value
        return float(np.nextafter(complement, np.inf))

    def find_unseen_categories(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """Return, by column, the values of `frame` that are not among the training categories."""
        categories = {
            name: values
            for name, values in self.predictor.get_categories().items()
            if values is not None
        }
        if self.feature_kinds is not None:
            labels = {name: list(map(str, values)) for name, values in categories.items()}
            frame = normalize_categories(frame, labels)
        unseen_values = {
            name: frame[name][frame[name].notna() & ~frame[name].isin(values)]
            for name, values in categories.items()
        }
        return {name: values for name, values in unseen_values.items() if len(values)}

    def _call_predictor(
        self, method: Callable[[pd.DataFrame], ArrayT], frame: pd.DataFrame
    ) -> ArrayT:
        try:
            with limit_openmp_threads(len(frame)):
                return method(frame)
        except ModelError:
            raise
        except Exception as error:  # A user's model can raise anything.
            raise ModelError(
                f"{self.name} cannot score these rows: {summarize_error(error)}.",
                "Check that the columns have the types and values that it was fitted on.",
            ) from error
