"""Screen the features, then train, score and inspect each model of a run."""

from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reporter import progress
from reporter.arrays import make_row_indexer
from reporter.concurrency import map_parallel, run_in_background
from reporter.config import TrainingConfig
from reporter.dataset.features import FeatureKind
from reporter.dataset.loading import Dataset
from reporter.exceptions import DataError
from reporter.models import screening
from reporter.models.estimator_spec import EstimatorSpec
from reporter.models.fast_tuning import apply_fast_tuning, compute_out_of_bag_output
from reporter.models.fits import ModelFits, ScoredModel
from reporter.models.fitting import ModelFitter
from reporter.models.frames import apply_to_raw_frame
from reporter.models.inspection import ModelInspector, subsample_by_class
from reporter.models.persistence import make_probe_frame
from reporter.models.split import DataSplit
from reporter.models.training import Trainer
from reporter.models.warning_capture import capture_warnings
from reporter.options import format_option
from reporter.predictions import Role
from reporter.results.models import FeatureScreening, FeatureSummary
from reporter.text import format_list


class _TrainedModel(NamedTuple):
    spec: EstimatorSpec
    fits: ModelFits
    frame: pd.DataFrame
    """All rows, in the form that `fits` were trained on."""
    data_split: DataSplit
    """The run's split, with the folds that this model is tuned on."""


@dataclass(frozen=True, eq=False)
class TrainingRunner:
    """Trains models on one dataset and one split."""

    dataset: Dataset
    data_split: DataSplit
    config: TrainingConfig
    typed_frame: pd.DataFrame

    def run_specs(self, specs: list[EstimatorSpec]) -> tuple[list[ScoredModel], FeatureScreening]:
        """Train and score each of `specs`, and screen the features that they are trained on."""
        trains_on_typed = not all(spec.includes_preprocessing for spec in specs)
        exclusions = self._find_exclusions() if trains_on_typed else {}
        kinds = self._select_features(exclusions)
        # Its many short NumPy calls would contend with the fits for the GIL.
        summaries = self._summarize_features(exclusions)
        frame = self.typed_frame[list(kinds)]
        with capture_warnings():
            feature_screening = run_in_background(lambda: self._screen_split(summaries, frame))
            with _wait_on_error([feature_screening]):
                models = self._train_models(specs, kinds)
            return models, feature_screening.result()

    def _train_models(
        self, specs: list[EstimatorSpec], feature_kinds: dict[str, FeatureKind]
    ) -> list[ScoredModel]:
        """Train each of `specs`, while another thread scores and inspects the previous one."""
        # A user's estimator may depend on the calling thread, or on global state.
        is_concurrent = all(spec.supports_parallel_fits for spec in specs)
        models: list[ScoredModel] = []
        pending: list[Future[ScoredModel]] = []
        with _wait_on_error(pending):
            for spec in specs:
                trained = self._train_model(spec, feature_kinds)
                if pending:
                    progress.log_step(f"Explaining {specs[len(models)].name}")
                    models.append(pending.pop().result())
                if is_concurrent and spec is not specs[-1]:
                    pending.append(run_in_background(partial(self._score_trained_model, trained)))
                else:
                    progress.log_step(f"Explaining {spec.name}")
                    models.append(self._score_trained_model(trained))
        return models

    def _score_trained_model(self, trained: _TrainedModel) -> ScoredModel:
        spec, fits, frame, data_split = trained
        predictions, model = self.dataset.predictions, fits.final_model
        if data_split.fast_tuning == "out_of_bag":
            output = compute_out_of_bag_output(
                model, frame, data_split.training_indices, predictions.classes
            )
        else:
            output = fits.compute_output(frame, data_split.folds, predictions.classes)
        # Drift then compares training rows with the others. The final fit's scores are
        # distributed differently from out-of-fold scores, so fold fits must score both.
        if predictions.samples is not None or data_split.method == "time":
            all_folds = data_split.assign_all_folds()
            drift_output = fits.compute_output(frame, all_folds, predictions.classes)
            output = replace(output, drift_output=drift_output)
        inspector = ModelInspector(
            frame, predictions.targets, predictions.classes, data_split, self.config
        )
        scored_model = inspector.inspect_model(fits, spec.apply_parameters(fits.parameters), output)
        if not self.config.save_models:
            return scored_model
        training_frame = frame.iloc[data_split.training_indices][list(model.predictor.features)]
        sketch = screening.RowSketch.from_frame(training_frame)
        return replace(
            scored_model,
            model=replace(model, training_row_hashes=sketch.hashes),
            probe=make_probe_frame(model, training_frame),
        )

    def _train_model(
        self, spec: EstimatorSpec, feature_kinds: dict[str, FeatureKind]
    ) -> _TrainedModel:
        predictions, uses_raw_columns = self.dataset.predictions, spec.includes_preprocessing
        raw_names = spec.frozen_features or self.dataset.candidate_features
        approximation = spec.choose_approximation(len(self.data_split.training_indices))

        def fit_frame(frame: pd.DataFrame) -> _TrainedModel:
            fitter = ModelFitter(
                estimator_spec=spec,
                frame=frame,
                targets=predictions.targets,
                periods=self.data_split.tuning_periods,
                features=raw_names if uses_raw_columns else tuple(feature_kinds),
                feature_kinds=None if uses_raw_columns else feature_kinds,
                classes=predictions.classes,
                scales_features=not self.config.no_scale,
                seed=self.config.seed,
                uses_approximation=approximation is not None,
            )
            data_split = apply_fast_tuning(self.data_split, fitter)
            fits = Trainer(fitter, self.config.calibrate).fit_folds(data_split)
            return _TrainedModel(spec, fits, frame, data_split)

        if not uses_raw_columns:
            return fit_frame(self.typed_frame)
        assert self.dataset.raw_features is not None
        return apply_to_raw_frame(fit_frame, self.dataset.raw_features, raw_names, {})[0]

    def _find_exclusions(self) -> dict[str, screening.ExclusionReason]:
        """Return the candidate features that are constant or id-like on the training rows."""
        names, indices = self.dataset.candidate_features, np.sort(self.data_split.training_indices)
        reasons = map_parallel(
            lambda name: screening.find_exclusion_reason(self.dataset.features[name][indices]),
            names,
        )
        return {name: reason for name, reason in zip(names, reasons, strict=True) if reason}

    def _select_features(self, excluded_names: Container[str]) -> dict[str, FeatureKind]:
        names, features = self.dataset.candidate_features, self.dataset.features
        if kinds := {name: features[name].kind for name in names if name not in excluded_names}:
            return kinds
        reason = f": {format_list(names)} are constant or id-like" if names else ""
        raise DataError(
            f"There is no feature to train on{reason}.",
            "Provide a table with the models' inputs, or evaluate a column of scores with "
            f"{format_option('scores')}.",
        )

    def _summarize_features(
        self, exclusions: dict[str, screening.ExclusionReason]
    ) -> list[FeatureSummary]:
        """Measure each feature's leakage on the training rows."""
        targets, training = self.dataset.predictions.targets, self.data_split.training_indices
        indices, _ = subsample_by_class(
            targets[training], screening.MAX_SCREENING_ROWS, self.config.seed
        )
        subsample = training[indices]
        return [
            screening.summarize_feature(
                name, self.dataset.features[name], exclusions.get(name), targets.outcomes, subsample
            )
            for name in self.dataset.candidate_features
        ]

    def _screen_split(
        self, summaries: list[FeatureSummary], frame: pd.DataFrame
    ) -> FeatureScreening:
        """Return `summaries` with the counts of rows and clusters on both sides of the split."""
        targets, data_split = self.dataset.predictions.targets, self.data_split
        training, roles, seed = data_split.training_indices, data_split.roles, self.config.seed
        rows = make_row_indexer(np.isin(roles, (Role.EVALUATION, Role.TUNING, Role.TRAINING_ONLY)))
        partitions = data_split.folds if data_split.design == "cross-validation" else roles
        is_evaluated = roles[rows] == Role.EVALUATION
        shared_count, shuffled_count = (
            int(screening.find_cross_split_duplicates(keys, partitions[rows])[is_evaluated].sum())
            for keys in screening.compute_row_keys(frame, rows, targets.outcomes, seed)
        )
        shared_cluster_count = None
        if self.dataset.predictions.samples is not None and targets.clusters is not None:
            test_clusters = targets.clusters[data_split.evaluation_indices]
            shared_cluster_count = len(np.intersect1d(targets.clusters[training], test_clusters))
        return FeatureScreening(
            columns=summaries,
            shared_rows=shared_count,
            shared_by_chance=shuffled_count,
            shared_clusters=shared_cluster_count,
        )


@contextmanager
def _wait_on_error(futures: Sequence[Future[Any]]) -> Iterator[None]:
    """Wait for `futures` before an error propagates, but not before a `KeyboardInterrupt` does.

    scikit-learn in a running thread would reinstate the warning filters of `capture_warnings`.
    """
    try:
        yield
    except Exception:
        wait(futures)
        raise
