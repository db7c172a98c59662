"""`Predictions`, the input of every analysis: targets and model outputs on the same rows."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Literal, Self, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from reporter.arrays import (
    MISSING_CODE,
    BoolArray,
    Categories,
    Column,
    FloatArray,
    IntArray,
    RowIndexer,
    choose_index_dtype,
    find_row_range,
)
from reporter.caching import locked_cached_property
from reporter.spill import SpilledColumn

OutputKind: TypeAlias = Literal["probability", "percent", "margin", "rank", "label"]

PROBABILITY_SCALE: dict[OutputKind, int] = {"probability": 1, "percent": 100}
"""The maximum score of each kind that is a probability."""
CONVENTIONAL_CUTOFFS: dict[OutputKind, float] = {"probability": 0.5, "percent": 50.0, "margin": 0.0}
MAX_CODES_PER_ROW = 4
"""With a wider range of cluster codes, sorting them is faster than counting them."""


class Role(IntEnum):
    """How a row is used."""

    EVALUATION = 0
    TUNING = 1
    """A training row. Trained models hold their out-of-fold score for it."""
    PENDING = 2
    """Scored, but its outcome is not known yet. It counts for drift and fairness only."""
    PURGED = 3
    """Unused, because the rest of its cluster is on the other side of a split by time."""
    OTHER_SAMPLE = 4
    """In neither the reference nor the evaluation sample. It counts for its own sample only."""
    TRAINING_ONLY = 5
    """A training row that no forward-chaining fold evaluates. Its scores must not be used."""


@dataclass(frozen=True, eq=False)
class Targets:
    """Each row's class index, with its optional weights and cluster."""

    outcomes: IntArray
    frequency_weights: FloatArray | None = None
    """The number of identical cases that each row represents."""
    sampling_weights: FloatArray | None = None
    clusters: IntArray | None = None
    is_aggregated: bool = False
    """Whether each row is a group of `frequency_weights` rows of the source."""

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, rows: RowIndexer) -> "Targets":
        if isinstance(rows, slice) and rows == slice(None):
            # Keep the cached properties.
            return self
        return Targets(
            self.outcomes[rows],
            None if self.frequency_weights is None else self.frequency_weights[rows],
            None if self.sampling_weights is None else self.sampling_weights[rows],
            None if self.clusters is None else self.clusters[rows],
            self.is_aggregated,
        )

    @property
    def source_row_count(self) -> int:
        """The number of rows before any aggregation."""
        return self.case_count if self.is_aggregated else len(self)

    @locked_cached_property
    def weights(self) -> FloatArray | None:
        """The product of the frequency and sampling weights; None if there are neither."""
        if self.frequency_weights is None:
            return self.sampling_weights
        if self.sampling_weights is None:
            return self.frequency_weights
        return self.frequency_weights * self.sampling_weights

    @locked_cached_property
    def case_count(self) -> int:
        """The number of cases, which ignores the sampling weights."""
        return len(self) if self.frequency_weights is None else int(self.frequency_weights.sum())

    def count_class_cases(self, outcome: int) -> int:
        """Return the number of cases whose class index is `outcome`."""
        is_member = self.outcomes == outcome
        if self.frequency_weights is None:
            return int(np.count_nonzero(is_member))
        return int(self.frequency_weights[is_member].sum())

    @locked_cached_property
    def total_weight(self) -> float:
        """The sum of `weights`, or the row count if there are none."""
        return float(len(self) if self.weights is None else self.weights.sum())

    @locked_cached_property
    def dense_clusters(self) -> tuple[IntArray, int]:
        """Each row's cluster index, renumbered consecutively from 0, and the cluster count."""
        assert self.clusters is not None
        if self.clusters.max(initial=0) >= MAX_CODES_PER_ROW * len(self):
            distinct, indices = np.unique(self.clusters, return_inverse=True)
            return indices, len(distinct)
        is_present = np.zeros(int(self.clusters.max()) + 1, dtype=bool)
        is_present[self.clusters] = True
        dtype = choose_index_dtype(len(self))
        if is_present.all():
            wide_dtype = np.promote_types(dtype, self.clusters.dtype)
            return self.clusters.astype(wide_dtype, copy=False), len(is_present)
        ranks: IntArray = np.subtract(np.cumsum(is_present), 1, dtype=dtype)
        return ranks[self.clusters], int(ranks[-1]) + 1

    @locked_cached_property
    def rows_by_cluster(self) -> tuple[IntArray, IntArray]:
        """The row indices in order of cluster; and each cluster's offset in them, then the end."""
        clusters, _ = self.dense_clusters
        # Sorting integers whose low bits hold the row index is much faster than an argsort.
        keys = np.left_shift(clusters, 32, dtype=np.int64)
        keys |= np.arange(len(self), dtype=np.uint32)
        keys.sort()
        rows = keys.astype(np.uint32)
        keys >>= 32
        offsets = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        return rows, offsets.astype(choose_index_dtype(len(self)))

    @locked_cached_property
    def class_tables(self) -> dict[int, object]:
        """The cache of `stats.variance.tabulate_classes`, by class count."""
        return {}

    @property
    def is_iid(self) -> bool:
        """Whether the cases are independent and equally weighted, as exact tests assume."""
        return self.sampling_weights is None and self.clusters is None

    def drop_singleton_clusters(self) -> "Targets":
        """Return the targets without clusters if no cluster has two rows, else unchanged."""
        if self.clusters is None or self.dense_clusters[1] < len(self):
            return self
        return replace(self, clusters=None)


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """One model's output for every row.

    `scores` has shape (rows,) or (rows, classes); for the kind "label" it holds class indices.
    A high score always indicates the positive class: a reverse score and its cutoff are stored
    negated.
    """

    name: str
    kind: OutputKind
    scores: FloatArray
    is_reversed: bool = False
    user_cutoff: float | None = None
    predicted_classes: IntArray | None = None
    """A multiclass model's class indices, which may differ from the argmax of `scores`."""
    is_nearly_probability: bool = False
    """Whether the kind is "rank" only because a few scores are just outside [0, 1]."""
    drift_output: "ModelOutput | None" = None
    """Scores from the cross-validation fits, so that training and later rows are comparable."""
    review_cutoff: float | None = None
    """Scores from this value up to `user_cutoff` are referred for review."""

    def __getitem__(self, rows: RowIndexer) -> Self:
        classes = self.predicted_classes
        return replace(
            self,
            scores=self.scores[rows],
            predicted_classes=None if classes is None else classes[rows],
            drift_output=None if self.drift_output is None else self.drift_output[rows],
        )

    @property
    def has_threshold(self) -> bool:
        """Whether the output is a single score, to which a threshold can be applied."""
        return self.kind != "label" and self.scores.ndim == 1

    @property
    def is_missing(self) -> BoolArray:
        """Whether each row lacks a score."""
        is_nan = np.isnan(self.scores)
        return is_nan if is_nan.ndim == 1 else np.asarray(is_nan.any(axis=1))

    @property
    def is_constant(self) -> bool:
        """Whether all rows have the same scores."""
        return bool((self.scores == self.scores[0]).all())

    @property
    def is_probability(self) -> bool:
        """Whether the scores are probabilities or percentages."""
        return self.kind in PROBABILITY_SCALE

    @property
    def score_range(self) -> tuple[float, float]:
        """The minimum and maximum that a probability can have in `scores`."""
        scale = float(PROBABILITY_SCALE.get(self.kind, 1))
        return (-scale, 0.0) if self.is_reversed else (0.0, scale)

    @property
    def cutoff(self) -> float | None:
        """The user's cutoff, else the conventional one for `kind`, on the scale of `scores`."""
        if self.user_cutoff is not None:
            return self.user_cutoff
        if self.has_threshold and self.kind in CONVENTIONAL_CUTOFFS:
            return self.to_original_scale(CONVENTIONAL_CUTOFFS[self.kind])
        return None

    def to_original_scale(self, score: float) -> float:
        """Convert `score` from the scale of `scores` to the model's original scale."""
        # Adding zero turns -0.0 into 0.0.
        return float(-score if self.is_reversed else score) + 0.0

    def orient_threshold(self, threshold: float | None) -> float | None:
        """Convert `threshold` from the model's original scale to the scale of `scores`."""
        # Negation is its own inverse.
        return None if threshold is None else self.to_original_scale(threshold)

    def to_probabilities(self, scores: FloatArray) -> FloatArray:
        """Convert `scores`, which may be negated or percentages, to probabilities in [0, 1]."""
        fractions = scores / 100 if self.kind == "percent" else scores
        return 1 + fractions if self.is_reversed else fractions

    def predict_classes(self, threshold: float | None, rows: RowIndexer = slice(None)) -> IntArray:
        """Return the predicted class index of `rows`. A score equal to `threshold` is positive."""
        scores = self.scores[rows]
        if threshold is not None:
            return (scores >= threshold).view(np.int8)
        if self.predicted_classes is not None:
            return self.predicted_classes[rows]
        return np.asarray(scores if self.kind == "label" else scores.argmax(axis=1), np.int8)


@dataclass(frozen=True, eq=False)
class PerturbedOutputs:
    """One model's output on a sample of evaluated cases, without noise and at each noise level."""

    targets: Targets
    original: ModelOutput
    perturbed: list[ModelOutput]


@dataclass(frozen=True, eq=False)
class Costs:
    """The cost of each type of error: a constant, or a value for each row."""

    false_positive: float | FloatArray
    false_negative: float | FloatArray

    def __getitem__(self, rows: RowIndexer) -> "Costs":
        costs = (self.false_positive, self.false_negative)
        return Costs(*(cost if isinstance(cost, float) else cost[rows] for cost in costs))

    @property
    def constants(self) -> tuple[float, float] | None:
        """The false positive and false negative costs if both are constants, else None."""
        if isinstance(self.false_positive, float) and isinstance(self.false_negative, float):
            return self.false_positive, self.false_negative
        return None

    def get_error_costs(self, outcomes: IntArray) -> FloatArray:
        """Return the cost of misclassifying each row, given its class index in `outcomes`."""
        return np.where(outcomes == 1, self.false_negative, self.false_positive)


@dataclass(frozen=True, eq=False)
class Samples:
    """Each row's sample, and the names of the reference sample and the evaluation sample."""

    column: Categories
    reference: str
    evaluation: str

    def __getitem__(self, rows: RowIndexer) -> Self:
        return replace(self, column=self.column[rows])

    @property
    def is_reference(self) -> BoolArray:
        """Whether each row is in the reference sample."""
        return np.asarray(self.column.codes == self.column.names.index(self.reference))

    @property
    def is_evaluation(self) -> BoolArray:
        """Whether each row is in the evaluation sample."""
        return np.asarray(self.column.codes == self.column.names.index(self.evaluation))

    def find_monitored_rows(self, periods: Categories | None) -> BoolArray:
        """Return the mask of the evaluation sample and the reference rows of earlier periods."""
        is_evaluation = self.is_evaluation
        if periods is None:
            return is_evaluation
        is_dated = periods.codes != MISSING_CODE
        codes = periods.codes[is_evaluation & is_dated]
        is_earlier = is_dated & (periods.codes < (codes.min() if len(codes) else 0))
        return np.asarray(is_evaluation | (self.is_reference & is_earlier))


@dataclass(frozen=True, eq=False)
class Ratings:
    """Each row's grade before small grades are pooled, and its migration."""

    grades: Categories
    """A blank is `MISSING_CODE`. With a master scale, the names are its grades, in its order."""
    master_scale: tuple[float, ...] = ()
    """The probability of each grade; empty without a master scale."""
    origins: IntArray | None = None
    """The code of the grade that each row migrates from, or `MISSING_CODE`."""
    destinations: IntArray | None = None
    """The code of the grade that it migrates to, or `default_code`, or one more for an exit."""
    is_derived: bool = False
    """Whether the migrations come from ids and periods, and so start at their row's grade."""
    has_ambiguous_ids: bool = False
    """Whether migrations cannot be derived, because an id repeats within a period."""

    def __getitem__(self, rows: RowIndexer) -> Self:
        return replace(
            self,
            grades=self.grades[rows],
            origins=None if self.origins is None else self.origins[rows],
            destinations=None if self.destinations is None else self.destinations[rows],
        )

    @property
    def default_code(self) -> int:
        """The destination of a case that had the event and has no later grade."""
        return len(self.grades.names)


@dataclass(frozen=True, eq=False)
class Predictions:
    """All models' outputs on the same rows. Of two classes, the positive one is last."""

    classes: tuple[str, ...]
    targets: Targets
    models: tuple[ModelOutput, ...]
    roles: IntArray
    costs: Costs | None = None
    folds: Categories | None = None
    periods: Categories | None = None
    grades: Categories | None = None
    segments: dict[str, Categories] = field(default_factory=dict)
    monitored_features: dict[str, Column] = field(default_factory=dict)
    samples: Samples | None = None
    ratings: Ratings | None = None
    exposures: FloatArray | None = None
    """An amount for each case of a row, or NaN. It is summed, and is never a weight."""
    characteristics: dict[str, SpilledColumn] = field(default_factory=dict)
    segment_numbers: dict[str, SpilledColumn] = field(default_factory=dict)
    """The values of the numeric segments, until `apply_segment_bins` replaces them."""

    def __getitem__(self, rows: RowIndexer) -> "Predictions":
        return Predictions(
            self.classes,
            self.targets[rows],
            tuple(model[rows] for model in self.models),
            self.roles[rows],
            None if self.costs is None else self.costs[rows],
            None if self.folds is None else self.folds[rows],
            None if self.periods is None else self.periods[rows],
            None if self.grades is None else self.grades[rows],
            {name: column[rows] for name, column in self.segments.items()},
            {name: column[rows] for name, column in self.monitored_features.items()},
            None if self.samples is None else self.samples[rows],
            ratings=None if self.ratings is None else self.ratings[rows],
            exposures=None if self.exposures is None else self.exposures[rows],
            characteristics={name: column[rows] for name, column in self.characteristics.items()},
            segment_numbers={name: column[rows] for name, column in self.segment_numbers.items()},
        )

    def drop_group_columns(self) -> "Predictions":
        """Return only the columns that performance metrics need, so that indexing copies less."""
        return Predictions(self.classes, self.targets, self.models, self.roles, self.costs)

    @property
    def has_later_tuning_rows(self) -> bool:
        """Whether a tuning row has a later period than all the other rows."""
        is_tuning = self.roles == int(Role.TUNING)
        if self.periods is None or not is_tuning.any():
            return False
        return bool(self.periods.codes[is_tuning].max() > self.periods.codes[~is_tuning].max())

    @property
    def has_evaluation_rows(self) -> bool:
        """Whether any row is evaluated. If none is, the run is a drift report."""
        return bool((self.roles == int(Role.EVALUATION)).any())

    @property
    def is_held_out(self) -> BoolArray:
        """Whether each row is evaluated, or would be if its outcome were known."""
        if self.samples is not None:
            return self.samples.is_evaluation
        return np.asarray((self.roles == int(Role.EVALUATION)) | (self.roles == int(Role.PENDING)))

    def select_roles(self, *roles: Role) -> "Predictions":
        """Return the rows that have one of `roles`."""
        mask = np.logical_or.reduce([self.roles == int(role) for role in roles])
        return self.select_rows(mask)

    def select_rows(self, mask: BoolArray) -> "Predictions":
        """Return the rows in `mask`. While one caller holds them, others share that copy."""
        key = np.packbits(mask).tobytes()
        subset = self._subsets.get(key)
        if subset is None:
            subset = self._subsets[key] = self[find_row_range(mask) or mask]
        return subset

    @locked_cached_property
    def _subsets(self) -> "WeakValueDictionary[bytes, Predictions]":
        return WeakValueDictionary()
