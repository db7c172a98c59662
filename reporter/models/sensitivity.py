"""Run the fitted models on perturbed inputs, for robustness and partial dependence."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from reporter import progress
from reporter.arrays import FloatArray, IntArray
from reporter.exceptions import ModelError
from reporter.models.dependence_grid import build_grid
from reporter.models.fits import ScoredModel
from reporter.models.perturbation import ObservedValues, sample_cases, sample_cases_by_class
from reporter.models.split import DataSplit
from reporter.predictions import ModelOutput, PerturbedOutputs, Predictions, Targets
from reporter.results.base import Omission
from reporter.results.robustness import NOISE_LEVELS, PartialDependence
from reporter.stats.undefined import REASON_NO_OUTCOMES

MAX_ROBUSTNESS_CASES = 10_000
MAX_DEPENDENCE_CASES = 2_000
MAX_OBSERVED_CASES = 50_000
MAX_DEPENDENCE_FEATURES = 4


@dataclass(frozen=True)
class Sensitivity:
    """The responses of the models that can be run, by model name."""

    perturbed_outputs: dict[str, PerturbedOutputs]
    partial_dependence: dict[str, list[PartialDependence]]
    omissions: list[Omission]


@dataclass(frozen=True, eq=False)
class SensitivityRunner:
    """Runs all models on the same cases, each case with the fit that excludes its fold."""

    predictions: Predictions
    data_split: DataSplit
    seed: int
    min_group_size: int

    def run_models(self, models: Sequence[ScoredModel]) -> Sensitivity:
        """Return the responses of `models`, which must have retained their `fits` and `frame`."""
        result, features = Sensitivity({}, {}, []), _select_features(models)
        for model in models:
            name, reason = model.model.name, REASON_NO_OUTCOMES
            topics = ["robustness", "partial_dependence"]
            if len(self.data_split.evaluation_indices):
                progress.log_step(f"Perturbing the inputs of {name}")
                reason = "model_failed"
                # `FittedModel` converts any exception of a user's model to `ModelError`.
                with suppress(ModelError):
                    result.perturbed_outputs[name] = self._perturb_inputs(model)
                    topics.remove("robustness")
                with suppress(ModelError):
                    curves = self._compute_dependence(model, features)
                    result.partial_dependence[name] = curves
                    topics.remove("partial_dependence")
                    if not curves:
                        result.omissions.append(
                            Omission(topic="partial_dependence", model=name, reason="no_grid")
                        )
            result.omissions.extend(Omission(topic=t, model=name, reason=reason) for t in topics)
        return result

    def _sample_evaluated_cases(self, max_count: int) -> tuple[IntArray, Targets]:
        targets, indices = self.predictions.targets, self.data_split.evaluation_indices
        return sample_cases_by_class(targets, indices, max_count, np.random.default_rng(self.seed))

    @cached_property
    def _observed_indices(self) -> IntArray:
        targets, rng = self.predictions.targets, np.random.default_rng(self.seed)
        return sample_cases(targets, np.arange(len(targets)), MAX_OBSERVED_CASES, rng)[0]

    def _observe_feature(self, model: ScoredModel, feature: str) -> ObservedValues:
        assert model.frame is not None
        return ObservedValues.from_sample(
            model.frame[feature].iloc[self._observed_indices],
            self.predictions.targets[self._observed_indices],
            is_categorical=feature in model.model.predictor.get_categories(),
        )

    def _score_copies(
        self, model: ScoredModel, indices: IntArray, columns: Mapping[str, pd.Series], count: int
    ) -> list[ModelOutput]:
        """Score `count` copies of the rows at `indices`, whose concatenation has `columns`."""
        assert model.frame is not None and model.fits is not None
        stacked_indices = np.tile(indices, count)
        frame = model.frame.iloc[stacked_indices][list(model.model.predictor.features)]
        frame = frame.reset_index(drop=True)
        for name, values in columns.items():
            frame[name] = values
        folds = self.data_split.folds[stacked_indices]
        output = model.fits.compute_output(frame, folds, self.predictions.classes)
        return [output[rows] for rows in np.split(np.arange(len(frame)), count)]

    def _perturb_inputs(self, model: ScoredModel) -> PerturbedOutputs:
        assert model.frame is not None
        indices, targets = self._sample_evaluated_cases(MAX_ROBUSTNESS_CASES)
        columns = {
            name: self._observe_feature(model, name).perturb_column(
                model.frame[name].iloc[indices], NOISE_LEVELS, self.seed
            )
            for name in model.model.predictor.features
        }
        outputs = self._score_copies(model, indices, columns, len(NOISE_LEVELS))
        return PerturbedOutputs(targets, model.output[indices], outputs)

    def _compute_dependence(
        self, model: ScoredModel, features: Sequence[str]
    ) -> list[PartialDependence]:
        indices, targets = self._sample_evaluated_cases(MAX_DEPENDENCE_CASES)
        classes = self.predictions.classes
        labels = {1: None} if len(classes) == 2 else dict(enumerate(classes))
        # A model that uses none of the common features gets its own.
        names = [name for name in features if name in model.model.predictor.features]
        curves = []
        for name in names or _select_features([model]):
            grid = build_grid(self._observe_feature(model, name), self.min_group_size)
            if len(grid.points) < 2:
                continue
            column = grid.points.repeat(len(indices)).reset_index(drop=True)
            outputs = self._score_copies(model, indices, {name: column}, len(grid.points))
            curves += [
                PartialDependence(
                    feature=name,
                    values=grid.values,
                    categories=grid.categories,
                    label=label,
                    means=[
                        float(np.average(_get_class_scores(output, index), weights=targets.weights))
                        for output in outputs
                    ],
                    case_count=len(indices),
                )
                for index, label in labels.items()
            ]
        return curves


def _get_class_scores(output: ModelOutput, class_index: int) -> FloatArray:
    if output.kind == "label":
        return np.asarray(output.scores == class_index, float)
    return output.scores if output.has_threshold else output.scores[:, class_index]


def _select_features(models: Sequence[ScoredModel]) -> list[str]:
    """Return the features with the largest positive importance, summed over `models`."""
    totals: dict[str, float] = defaultdict(float)
    for model in models:
        for importance in model.fit.importances:
            if importance.mean_drop > 0:
                totals[importance.feature] += importance.mean_drop
    return sorted(totals, key=lambda name: -totals[name])[:MAX_DEPENDENCE_FEATURES]
