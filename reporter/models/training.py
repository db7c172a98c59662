"""Train one model on each fold of the run, with its parameter search and its calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid

from reporter import progress
from reporter.arrays import IntArray
from reporter.concurrency import THREAD_COUNT, iter_parallel
from reporter.exceptions import DataError, ModelError
from reporter.models.calibration import CalibrationMethod, FoldFit, fit_calibrator
from reporter.models.fits import ModelFits
from reporter.models.fitting import ModelFitter, PreparedRows
from reporter.models.native_threads import limit_openmp_threads
from reporter.models.predictor import FittedModel
from reporter.models.search_objects import (
    format_candidate,
    summarize_grid_search,
)
from reporter.models.split import DataSplit
from reporter.models.splitters import TUNING_FOLD_COUNT, FoldMethod, Splits
from reporter.models.warning_capture import capture_warnings
from reporter.options import format_option
from reporter.results.search import SearchSummary
from reporter.stats.auc import compute_macro_auc, compute_roc_counts

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

TIE_DECIMALS = 12
"""Mean AUCs that are equal to this many decimals are tied, and the first candidate is chosen."""


@dataclass(frozen=True)
class _ChosenCandidate:
    """The best parameters, with their uncalibrated fits on the inner folds."""

    parameters: dict[str, Any]
    fold_models: dict[int, FittedModel]
    converged: bool
    search: SearchSummary | None = None


@dataclass(frozen=True)
class Trainer:
    """Tunes, fits and calibrates one model, on training rows only."""

    fitter: ModelFitter
    calibration_method: CalibrationMethod | None

    def fit_folds(self, data_split: DataSplit) -> ModelFits:
        """Fit on all training rows of `data_split`, and once more for each fold."""
        final_indices, indices_by_fold = data_split.training_indices, data_split.fold_indices
        is_nested = data_split.design == "cross-validation"
        spec = self.fitter.estimator_spec
        if not spec.grid and self.calibration_method is None:
            (final_model, *models), converged = self._fit_models(
                [final_indices, *indices_by_fold.values()], {}
            )
            fits = ModelFits(
                final_model, dict(zip(indices_by_fold, models, strict=True)), converged
            )
            fold_searches = [model.predictor.describe_model().search for model in models]
        elif is_nested:
            fits = self._tune_and_fit(final_indices, {})
            fold_fits = {
                fold: self._tune_and_fit(indices, {}) for fold, indices in indices_by_fold.items()
            }
            fits = replace(
                fits,
                fold_models={fold: fit.final_model for fold, fit in fold_fits.items()},
                converged=all(fit.converged for fit in (fits, *fold_fits.values())),
            )
            fold_searches = [
                fit.search or fit.final_model.predictor.describe_model().search
                for fit in fold_fits.values()
            ]
        else:
            fits, fold_searches = self._tune_and_fit(final_indices, indices_by_fold), []
        search = fits.search or self._summarize_user_search(fits.final_model, final_indices)
        if search is not None and is_nested:
            choices = [s.candidates[s.chosen_index].parameters for s in fold_searches if s]
            search = search.model_copy(update={"fold_choices": choices})
        return replace(fits, search=search)

    def _tune_and_fit(self, indices: IntArray, indices_by_fold: dict[int, IntArray]) -> ModelFits:
        """Search, fit and calibrate, using only the rows at `indices`.

        Each subset in `indices_by_fold` gets a fit with the same parameters and calibration.
        """
        folds = self.fitter.make_tuning_folds(indices)
        splits = {
            fold: (indices[training], indices[validation])
            for fold, (training, validation) in folds.splits.items()
        }
        inner_fits = self._search_candidates(splits, folds.method)
        fold_models = {
            fold: inner_fits.fold_models[fold]
            for fold, rows in indices_by_fold.items()
            if fold in splits and np.array_equal(rows, splits[fold][0])
        }
        remaining = {
            fold: rows for fold, rows in indices_by_fold.items() if fold not in fold_models
        }
        (model, *models), converged = self._fit_models(
            [indices, *remaining.values()], inner_fits.parameters
        )
        fold_models |= dict(zip(remaining, models, strict=True))
        if self.calibration_method is not None:
            frame = self.fitter.frame
            calibrator = fit_calibrator(
                self.calibration_method,
                model,
                [FoldFit(inner_fits.fold_models[fold], *split) for fold, split in splits.items()],
                frame,
                self.fitter.targets,
                self.fitter.classes,
            )
            fold_models = {
                fold: calibrator.wrap_fold_model(fold_model, model, frame, indices_by_fold[fold])
                for fold, fold_model in fold_models.items()
            }
            model = calibrator.wrap_model(model)
        converged = converged and inner_fits.converged
        return ModelFits(model, fold_models, converged, inner_fits.parameters, inner_fits.search)

    def _search_candidates(self, splits: Splits, fold_method: FoldMethod) -> _ChosenCandidate:
        """Fit each candidate on each of `splits`. Without a grid, there is one candidate."""
        fitter, grid = self.fitter, self.fitter.estimator_spec.grid
        candidates = list(ParameterGrid(grid))
        fit_model = self._count_fits("Tuning", len(candidates) * len(splits))
        training_indices, validation_indices = zip(*splits.values(), strict=True)
        prepared_rows, _ = self._map_fits(fitter.prepare_rows, training_indices)
        fold_aucs: list[list[float]] = []
        chosen_index = 0
        for index, parameters in enumerate(candidates):
            try:
                models, converged = self._map_fits(
                    partial(fit_model, parameters=parameters), prepared_rows
                )
            except ModelError as error:
                raise _add_candidate_to_error(error, parameters) from error
            if grid:
                fold_aucs.append(self._compute_fold_aucs(models, validation_indices))
                chosen_index = int(np.mean(fold_aucs, axis=1).round(TIE_DECIMALS).argmax())
            if chosen_index == index:
                fold_models = dict(zip(splits, models, strict=True))
                chosen = _ChosenCandidate(parameters, fold_models, converged)
        if not grid:
            return chosen
        search = summarize_grid_search(candidates, fold_aucs, chosen_index, fold_method)
        return replace(chosen, search=search)

    def _fit_models(
        self, index_sets: list[IntArray], parameters: dict[str, Any]
    ) -> tuple[list[FittedModel], bool]:
        fit_model = self._count_fits("Training", len(index_sets))
        return self._map_fits(
            lambda indices: fit_model(self.fitter.prepare_rows(indices), parameters), index_sets
        )

    def _compute_fold_aucs(
        self, models: list[FittedModel], validation_indices: Sequence[IntArray]
    ) -> list[float]:
        """Return the weighted AUC in each validation fold that has more than one class."""
        fitter, aucs = self.fitter, []
        for model, indices in zip(models, validation_indices, strict=True):
            output = model.compute_output(fitter.frame.iloc[indices], fitter.classes)
            if output.kind == "label":
                raise ModelError(
                    f"{model.name} returns labels without scores, so it has no AUC to search by.",
                    f"Remove it from {format_option('search')}.",
                )
            if roc_counts := compute_roc_counts(output, fitter.targets[indices]):
                aucs.append(compute_macro_auc(roc_counts))
        if not aucs:
            raise DataError(
                "The training rows are too few to search: each fold has a single class.",
                f"Provide more rows of each class, or remove {format_option('search')}.",
            )
        return aucs

    def _summarize_user_search(self, model: FittedModel, indices: IntArray) -> SearchSummary | None:
        summary = model.predictor.describe_model().search
        search = self.fitter.find_constrained_search(self.fitter.estimator_spec.estimator)
        if summary is None or search is None:
            return summary
        folds = self.fitter.make_tuning_folds(indices, search.cv or TUNING_FOLD_COUNT)
        return summary.model_copy(update={"fold_method": folds.method})

    def _map_fits(
        self, function: Callable[[ItemT], ResultT], items: Sequence[ItemT]
    ) -> tuple[list[ResultT], bool]:
        """Return the result of `function` for each of `items`, and whether all fits converged."""

        def call_in_worker(item: ItemT) -> ResultT:
            # A forest fits its trees on the cores that the other items leave idle. Its `n_jobs`
            # stays unset, because threads would add up its predictions in varying order.
            thread_count = math.ceil(THREAD_COUNT / len(items))
            with limit_openmp_threads(), joblib.parallel_config("threading", n_jobs=thread_count):
                return function(item)

        # Non-convergence becomes a finding. The libraries' other warnings are discarded.
        with capture_warnings() as recorded_warnings:
            start = len(recorded_warnings)
            if self.fitter.estimator_spec.supports_parallel_fits:
                results = list(iter_parallel(call_in_worker, items))
            else:
                # A user's estimator may depend on the calling thread, or on global state.
                with limit_openmp_threads(len(self.fitter.frame)):
                    results = list(map(function, items))
        return results, not any(
            issubclass(warning.category, ConvergenceWarning)
            for warning in recorded_warnings[start:]
        )

    def _count_fits(self, activity: str, total: int) -> Callable[..., FittedModel]:
        """Return `fit_model` of the fitter, extended to log each of `total` fits as progress."""
        advance = progress.log_counted_step(f"{activity} {self.fitter.estimator_spec.name}", total)

        def fit_model(rows: PreparedRows, parameters: dict[str, Any]) -> FittedModel:
            model = self.fitter.fit_model(rows, parameters)
            advance()
            return model

        return fit_model


def _add_candidate_to_error(error: ModelError, parameters: dict[str, Any]) -> ModelError:
    if not parameters:
        return ModelError(error.cause, error.remedy)
    values = ", ".join(f"{name}={value}" for name, value in format_candidate(parameters).items())
    return ModelError(
        f"With {values}, {error.cause}", f"Check the values of {format_option('search')}."
    )
