"""The fits of one model, and the results of running them on a dataset."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from reporter.arrays import IntArray
from reporter.models.frames import select_rows
from reporter.models.predictor import FittedModel
from reporter.predictions import ModelOutput
from reporter.results.base import Omission
from reporter.results.models import FitSummary
from reporter.results.search import SearchSummary


@dataclass(frozen=True)
class ModelFits:
    """The fits of one model. A loaded model has only `final_model`."""

    final_model: FittedModel
    fold_models: dict[int, FittedModel]
    """By fold: the fit that excludes the rows of that fold."""
    converged: bool | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    """The candidate that the search chose for `final_model`."""
    search: SearchSummary | None = None

    def compute_output(
        self, frame: pd.DataFrame, folds: IntArray, classes: tuple[str, ...]
    ) -> ModelOutput:
        """Score each row with the fit that excludes its entry in `folds`, or else the final fit."""
        if not self.fold_models:
            return self.final_model.compute_output(frame, classes)
        indices_by_fold = {int(fold): np.flatnonzero(folds == fold) for fold in pd.unique(folds)}
        outputs = []
        for fold, indices in indices_by_fold.items():
            model = self.fold_models.get(fold, self.final_model)
            outputs.append(model.compute_output(select_rows(frame, indices), classes))
        predicted_classes = [
            output.predicted_classes for output in outputs if output.predicted_classes is not None
        ]
        concatenated = replace(
            outputs[0],
            scores=np.concatenate([output.scores for output in outputs]),
            predicted_classes=np.concatenate(predicted_classes) if predicted_classes else None,
        )
        return concatenated[
            np.argsort(np.concatenate(list(indices_by_fold.values())), kind="stable")
        ]


@dataclass(frozen=True, eq=False)
class ScoredModel:
    """A fitted model with its output on every row and the results of its inspection."""

    model: FittedModel
    output: ModelOutput
    fit: FitSummary
    omissions: list[Omission]
    probe: pd.DataFrame | None = None
    """Synthetic rows to save with the model."""
    fits: ModelFits | None = None
    frame: pd.DataFrame | None = None
    """The inputs of `fits` on every row. Both are retained only with the `robustness` option."""
