"""Load or train each model that is not a score column, then score and inspect it.

The modules that import scikit-learn are imported lazily, because a model file may not need it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from reporter import progress
from reporter.config import ModelListConfig, TrainingConfig
from reporter.dataset.features import FeatureKind
from reporter.dataset.loading import Dataset, FeatureRequirements
from reporter.models.class_labels import apply_model_classes
from reporter.models.fits import ModelFits, ScoredModel
from reporter.models.frames import apply_to_raw_frame, build_feature_frame
from reporter.models.function_predictor import FunctionPredictor, bind_function, declare_kind
from reporter.models.grids import assign_grids
from reporter.models.inspection import ModelInspector, subsample_by_class
from reporter.models.loaders import load_model
from reporter.models.predictor import FittedModel
from reporter.models.screening import MAX_SCREENING_ROWS, summarize_feature
from reporter.models.split import DataSplit
from reporter.results.models import FeatureScreening, FeatureSummary

if TYPE_CHECKING:
    from reporter.models.estimator_spec import EstimatorSpec

MAX_SAMPLED_CASES = 1_000_000


@dataclass(frozen=True)
class CandidateModels:
    """The models to train and the fitted ones, resolved before any data is read."""

    estimator_specs: "list[EstimatorSpec]"
    loaded_models: list[FittedModel]

    @classmethod
    def from_config(cls, config: ModelListConfig, allows_sparse_input: bool) -> Self:
        """Load the model files and construct the estimators that `config` lists."""
        estimator_specs, loaded_models = [], []
        for model_config in config.model_list:
            name, source = model_config.name, model_config.model
            if source is None:
                continue
            if isinstance(source, Path):
                loaded_models.append(load_model(source, name, config.trust_pickle, config.features))
                continue
            from reporter.models.adapters import adapt_model
            from reporter.models.estimator_spec import EstimatorSpec

            if not isinstance(source, str | type) and (
                model := adapt_model(source, name, config.features)
            ):
                loaded_models.append(model)
            else:
                spec = EstimatorSpec.from_config(model_config)
                estimator_specs.append(replace(spec, allows_sparse_input=allows_sparse_input))
        loaded_models = [declare_kind(model, config) for model in loaded_models]
        return cls(
            assign_grids(estimator_specs, config), apply_model_classes(loaded_models, config)
        )

    @property
    def function_names(self) -> set[str]:
        """The fitted models whose score kind is inferred, as that of a column is."""
        return {
            model.name
            for model in self.loaded_models
            if isinstance(model.predictor, FunctionPredictor)
        }

    @property
    def feature_requirements(self) -> FeatureRequirements:
        """The columns that the dataset must provide, and in which form."""
        feature_kinds: dict[str, FeatureKind] = {}
        raw_feature_names: list[str] = []
        for model in self.loaded_models:
            if model.feature_kinds is None:
                raw_feature_names += model.predictor.features
            else:
                feature_kinds |= model.feature_kinds
        for spec in self.estimator_specs:
            raw_feature_names += spec.frozen_features
        return FeatureRequirements(
            feature_kinds=feature_kinds,
            raw_feature_names=tuple(raw_feature_names),
            trains_on_raw=any(spec.includes_preprocessing for spec in self.estimator_specs),
            trains_on_typed=any(not spec.includes_preprocessing for spec in self.estimator_specs),
            label_sets=tuple(model.labels for model in self.loaded_models),
            has_function=any(not model.predictor.features for model in self.loaded_models),
        )


@dataclass(frozen=True, eq=False)
class ModelRunner:
    """Runs models on one dataset and one split."""

    dataset: Dataset
    data_split: DataSplit
    config: TrainingConfig
    screens_loaded_models: bool

    def run_models(
        self, candidates: CandidateModels
    ) -> tuple[list[ScoredModel], FeatureScreening | None]:
        """Score all `candidates`. The feature screening is None if no model is trained."""
        models = [self._score_loaded_model(model) for model in candidates.loaded_models]
        if not candidates.estimator_specs:
            return models, None
        from reporter.models.training_runner import TrainingRunner

        runner = TrainingRunner(self.dataset, self.data_split, self.config, self._typed_frame)
        trained_models, feature_screening = runner.run_specs(candidates.estimator_specs)
        return models + trained_models, feature_screening

    @cached_property
    def _typed_frame(self) -> pd.DataFrame:
        return build_feature_frame(self.dataset.features)

    def _score_loaded_model(self, model: FittedModel) -> ScoredModel:
        progress.log_step(f"Scoring {model.name}")
        classes = self.dataset.predictions.classes
        if model.feature_kinds is None:
            assert self.dataset.raw_features is not None
            model = bind_function(
                model,
                self.dataset.raw_features,
                self.dataset.function_features,
                classes,
                self.dataset.predictions.targets.frequency_weights,
            )
            if len(model.labels) > 2:
                observed_classes = compress(classes, self.dataset.input_class_weights)
                model.validate_label_overlap(tuple(observed_classes))
            output, frame = apply_to_raw_frame(
                lambda raw_frame: model.compute_output(raw_frame, classes),
                self.dataset.raw_features,
                model.predictor.features,
                model.predictor.get_categories(),
            )
            if isinstance(model.predictor, FunctionPredictor):
                output = replace(
                    output, is_nearly_probability=model.predictor.is_nearly_probability
                )
        else:
            frame = self._typed_frame
            output = model.compute_output(frame, classes)
        progress.log_step(f"Explaining {model.name}")
        targets = self.dataset.predictions.targets
        inspector = ModelInspector(frame, targets, classes, self.data_split, self.config)
        scored = inspector.inspect_model(ModelFits(model, {}), None, output)
        if not self.screens_loaded_models:
            return scored
        # A function or a pipeline can take columns that it ignores.
        ignored_names = {x.feature for x in scored.fit.importances if not x.mean_drop}
        ignored_names.update(scored.fit.unmeasured_features)
        names = [name for name in model.predictor.features if name not in ignored_names]
        update = {"screened_features": self._screen_features(names)}
        return replace(scored, fit=scored.fit.model_copy(update=update))

    def _screen_features(self, names: list[str]) -> list[FeatureSummary]:
        """Measure the leakage of each of `names` that can be parsed, on the evaluation rows."""
        targets, indices = self.dataset.predictions.targets, self.data_split.evaluation_indices
        if not len(indices):
            return []
        seed = self.config.seed
        if targets.frequency_weights is not None:
            # The screening is unweighted, so each row is repeated for its sampled cases.
            ends = targets.frequency_weights[indices].astype(np.int64).cumsum()
            case_count = min(ends[-1], MAX_SAMPLED_CASES)
            cases = np.random.default_rng(seed).choice(ends[-1], case_count, replace=False)
            indices = indices[np.searchsorted(ends, cases, side="right")]
        subsample = indices[subsample_by_class(targets[indices], MAX_SCREENING_ROWS, seed)[0]]
        columns = self.dataset.features | self.dataset.parsed_raw_features
        return [
            summarize_feature(name, columns[name], None, targets.outcomes, subsample)
            for name in names
            if name in columns
        ]
