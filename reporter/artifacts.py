"""The rows and the models that a report from `compare` retains, beyond its results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow.compute as pc

from reporter.config import ReadConfig
from reporter.config.fields import FrameInput
from reporter.config.job import Job, RowIndexes
from reporter.dataset.label_values import restore_label_values
from reporter.exceptions import DataError
from reporter.exports import Exports, PredictionTable
from reporter.io.dataframe import FrameSource, is_data_frame
from reporter.io.table import ColumnSelection
from reporter.options import format_option
from reporter.predictions import Predictions, Role
from reporter.results import Results

if TYPE_CHECKING:
    import pandas as pd

    from reporter.models.predictor import FittedModel


@dataclass(frozen=True, repr=False)
class RunArtifacts:
    """The input of `Report.get_predictions` and `get_estimator`. It holds no feature column."""

    table: PredictionTable
    row_indexes: RowIndexes
    has_test_data: bool
    target_values: list[object]
    """The distinct values of the target in their own type; empty if the data is not a frame."""
    models: "Mapping[str, FittedModel]"
    user_objects: Mapping[str, object]
    """The models that the user passed fitted, by name."""
    trained_names: frozenset[str]
    read_config: ReadConfig

    @classmethod
    def from_run(cls, job: Job, exports: Exports) -> Self:
        """Collect the artifacts of the finished `job`, which must have `row_indexes`."""
        assert job.row_indexes is not None
        config, scored = job.config, exports.scored_dataset
        predictions = scored.predictions
        # Scores can be views of the user's arrays, which the user may modify later.
        outputs = tuple(
            replace(output, scores=output.scores.copy(), drift_output=None)
            for output in predictions.models
        )
        retained = Predictions(
            predictions.classes,
            predictions.targets,
            outputs,
            predictions.roles,
            samples=predictions.samples,
        )
        fits = scored.fits
        return cls(
            replace(exports.build_prediction_table(), predictions=retained),
            job.row_indexes,
            config.test is not None,
            _list_target_values(job),
            {entry.model.name: entry.model for entry in scored.scored_models},
            {
                model.name: model.model
                for model in scored.dataset.model_configs
                if model.name in fits and fits[model.name].origin == "loaded"
                if not isinstance(model.model, Path | str)
            },
            frozenset(name for name, fit in fits.items() if fit.origin == "trained"),
            ReadConfig.model_validate(
                {key: getattr(config, key) for key in ReadConfig.model_fields}
            ),
        )

    def build_prediction_frame(self, includes_all_rows: bool) -> "pd.DataFrame":
        """Return the held-out rows, or all usable rows, under the user's index."""
        from reporter import result_frames

        predictions = self.table.predictions
        if predictions.targets.is_aggregated:
            raise DataError(
                "The data was aggregated, so the report has no single rows.",
                f"Fetch the rows: omit {format_option('aggregate', True)}, or call toArrow() on a "
                "Spark DataFrame.",
            )
        indices = np.flatnonzero(predictions.is_held_out | includes_all_rows)
        if self.table.source_indices is not None:
            indices = indices[np.argsort(self.table.source_indices[indices])]
        line_numbers, is_test = self.table.line_numbers[indices], np.zeros(len(indices), dtype=bool)
        if self.has_test_data and predictions.samples is not None:
            is_test = predictions.samples.is_evaluation[indices]
        # The rows of the test data come last.
        index = result_frames.build_row_index(
            [
                (self.row_indexes.data, line_numbers[~is_test]),
                (self.row_indexes.test, line_numbers[is_test]),
            ]
        )
        role_names = np.array([result_frames.ROLE_NAMES[role] for role in Role], dtype=object)
        return result_frames.build_prediction_frame(
            self.table.build_columns(indices, self.trained_names),
            index,
            role_names[predictions.roles[indices]],
            self._get_label_values(),
            has_id=self.table.id_column is not None,
        )

    def get_estimator(self, name: str, results: Results) -> Any:
        """Return the user's fitted object `name`, or else a `ReportEstimator`."""
        if name in self.user_objects:
            return self.user_objects[name]
        from reporter.models.estimator import ReportEstimator, list_array_columns

        model = self.models[name]
        return ReportEstimator(
            model,
            self._get_label_values(),
            self.table.thresholds[name],
            list_array_columns(model, results),
            self.read_config,
        )

    def _get_label_values(self) -> dict[str, object]:
        return restore_label_values(self.table.predictions.classes, self.target_values)


def _list_target_values(job: Job) -> list[object]:
    config, values = job.config, []
    selection = ColumnSelection(config, optional_columns=(config.target,))
    test = config.test.frame if isinstance(config.test, FrameInput) else None
    for frame in (job.data, test):
        if is_data_frame(frame):
            for column in FrameSource(frame).read_columns(selection).columns.values():
                values += pc.unique(column).drop_null().to_pylist()
    return values
