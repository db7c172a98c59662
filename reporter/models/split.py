"""Assign each row to training or evaluation, once for the whole run."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from reporter.arrays import MISSING_CODE, Categories, IntArray
from reporter.config import SplitConfig
from reporter.exceptions import DataError
from reporter.options import format_option
from reporter.predictions import Predictions, Role
from reporter.results.models import FastTuningMethod

EvaluationDesign: TypeAlias = Literal[
    "all rows", "hold-out", "test file", "samples", "cross-validation"
]
SplitMethod: TypeAlias = Literal["time", "random"]


@dataclass(frozen=True, eq=False)
class DataSplit:
    """The evaluation design of a run, and each row's part in it.

    Training rows are scored out of fold. The final fit, on all of them, scores the other rows.
    """

    design: EvaluationDesign
    roles: IntArray
    """Each row's `Role`."""
    training_indices: IntArray
    """In the order of fitting. Empty if no model is trained."""
    folds: IntArray
    """Each row's fold, or `MISSING_CODE` if no fold's fit scores it."""
    method: SplitMethod | None = None
    """How the hold-out was selected; "time" for forward chaining; None for other designs."""
    cv_fold_count: int | None = None
    """None unless the design is cross-validation. Otherwise `folds` only tunes thresholds."""
    tuning_periods: Categories | None = None
    """Each row's period, if the folds for a search or a calibration must follow time."""
    explicit_fold_indices: dict[int, IntArray] | None = None
    """The rows that each fold's fit is trained on, unless they are those of all other folds."""
    allows_fast_tuning: bool = False
    """Whether the classes and the rule let `apply_fast_tuning` replace `folds` for some models."""
    fast_tuning: FastTuningMethod | None = None
    """Set in the split of a single model, whose folds `apply_fast_tuning` has replaced."""

    @property
    def fold_indices(self) -> dict[int, IntArray]:
        """By fold: the rows to train the fit on that scores that fold."""
        if self.explicit_fold_indices is not None:
            return self.explicit_fold_indices
        folds = self.folds[self.training_indices]
        return {int(fold): self.training_indices[folds != fold] for fold in np.unique(folds)}

    @property
    def evaluation_indices(self) -> IntArray:
        """The rows that the metrics are computed on."""
        return np.flatnonzero(self.roles == Role.EVALUATION)

    def apply_roles(self, predictions: Predictions) -> Predictions:
        """Return `predictions` with these roles and, in cross-validation, these folds."""
        if self.cv_fold_count is None:
            return replace(predictions, roles=self.roles)
        fold_names = tuple(map(str, range(self.cv_fold_count)))
        return replace(predictions, roles=self.roles, folds=Categories(self.folds, fold_names))

    def assign_all_folds(self) -> IntArray:
        """Return, for each row, the fold whose fit scores it for drift.

        That is `folds`, with the non-training rows assigned round-robin. With forward chaining it
        is the first fold, whose fit is the only one that saw no evaluated row.
        """
        if self.design == "cross-validation" and self.method == "time":
            return np.zeros_like(self.folds)
        round_robin = np.resize(np.unique(self.folds[self.training_indices]), len(self.folds))
        return np.where(self.folds == MISSING_CODE, round_robin, self.folds)


def assign_split(
    predictions: Predictions, config: SplitConfig, requires_training: bool
) -> DataSplit:
    """Choose the evaluation design, and split the rows of `predictions` accordingly.

    If there are samples, the rows of the reference sample already have the role `TUNING`.
    """
    if requires_training:
        return _split_for_training(predictions, config)
    return DataSplit(
        design="all rows" if predictions.samples is None else _get_sample_design(config),
        roles=predictions.roles,
        training_indices=np.empty(0, dtype=np.intp),
        # A broadcast scalar takes no memory per row.
        folds=np.broadcast_to(np.int8(MISSING_CODE), len(predictions.roles)),
    )


def _get_sample_design(config: SplitConfig) -> EvaluationDesign:
    return "test file" if config.sample is None else "samples"


def _split_for_training(predictions: Predictions, config: SplitConfig) -> DataSplit:
    # Import lazily so that runs with only score columns do not import scikit-learn.
    from reporter.models import splitters

    targets, classes, roles = predictions.targets, predictions.classes, predictions.roles.copy()
    labeled = np.flatnonzero(roles == Role.EVALUATION)
    if not len(labeled) and not (roles == Role.TUNING).any():
        raise DataError(
            "A model cannot be trained, because no training row has a mature outcome.",
            "Add rows with known outcomes. For a drift report, give a saved model or "
            f"{format_option('scores')}.",
        )
    if config.cv is not None and (config.split or _choose_split_method(predictions)) == "time":
        return _split_forward(predictions, labeled, config.cv, config.seed)
    design: EvaluationDesign
    method = None
    if config.cv is not None:
        design, training = "cross-validation", labeled
    elif predictions.samples is not None:
        design, training = _get_sample_design(config), np.flatnonzero(roles == Role.TUNING)
    else:
        design, method = "hold-out", config.split or _choose_split_method(predictions)
        if method == "time":
            assert predictions.periods is not None
            roles[labeled] = splitters.split_by_time(
                targets[labeled], predictions.periods[labeled], config.test_size, config.seed
            )
            training = np.flatnonzero(roles == Role.TUNING)
        else:
            selected = splitters.select_training_indices(
                targets[labeled], classes, config.test_size, config.seed
            )
            training = labeled[selected]
            roles[training] = Role.TUNING

    training_targets = targets[training]
    fold_count = config.cv or splitters.choose_tuning_fold_count(training_targets)
    folds = np.full(len(targets), MISSING_CODE, dtype=np.int8)
    folds[training] = splitters.assign_folds(training_targets, classes, fold_count, config.seed)
    periods = None if config.split == "random" else predictions.periods
    return DataSplit(design, roles, training, folds, method, config.cv, periods)


def _split_forward(
    predictions: Predictions, labeled: IntArray, fold_count: int, seed: int
) -> DataSplit:
    """Return the forward-chaining cross-validation of the rows at the indices `labeled`."""
    from reporter.models import splitters

    periods, roles = predictions.periods, predictions.roles.copy()
    assert periods is not None
    targets = predictions.targets[labeled]
    splits = splitters.split_forward(targets, periods[labeled], fold_count, seed)
    splitters.validate_forward_splits(splits, targets, periods[labeled])
    folds = np.full(len(roles), MISSING_CODE, dtype=np.int8)
    for fold, (_, validation) in splits.items():
        folds[labeled[validation]] = fold
    roles[labeled[folds[labeled] == MISSING_CODE]] = Role.TRAINING_ONLY
    forward_indices = {fold: labeled[training] for fold, (training, _) in splits.items()}
    return DataSplit(
        "cross-validation", roles, labeled, folds, "time", fold_count, periods, forward_indices
    )


def _choose_split_method(predictions: Predictions) -> SplitMethod:
    if predictions.periods is None:
        return "random"
    period_sizes = predictions.periods[predictions.roles == Role.EVALUATION].count_values()
    return "time" if np.count_nonzero(period_sizes) > 1 else "random"
