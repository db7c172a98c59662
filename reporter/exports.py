"""Serialize the optional output files of a run: trained models and per-row predictions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from reporter.arrays import Categories, IntArray
from reporter.config import Config
from reporter.output.csv_writer import serialize_csv
from reporter.predictions import ModelOutput, Predictions, Role
from reporter.provenance import find_versions
from reporter.results import Results
from reporter.scoring import ScoredDataset
from reporter.text import slugify_names


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """The content of predictions.csv and of `Report.get_predictions`, for every usable row."""

    predictions: Predictions
    thresholds: Mapping[str, float | None]
    """By model name, on the model's original scale."""
    target: str
    source_indices: IntArray | None
    """See `Dataset.source_indices`."""
    line_numbers: IntArray
    id_column: tuple[str, pa.ChunkedArray] | None

    def build_columns(
        self, indices: IntArray, trained_names: Collection[str] = ()
    ) -> list[tuple[str, object]]:
        """Return the name and values of the id, the target and each model's columns.

        The models `trained_names` have missing values in the rows that no fold held out.
        """
        predictions, classes = self.predictions[indices], self.predictions.classes
        columns: list[tuple[str, object]] = []
        if self.id_column is not None:
            columns.append((self.id_column[0], self.id_column[1].take(indices)))
        columns.append((self.target, _decode_labels(predictions.targets.outcomes, classes)))
        is_in_sample = predictions.roles == int(Role.TRAINING_ONLY)
        for output in predictions.models:
            threshold = output.orient_threshold(self.thresholds[output.name])
            for key, values in build_prediction_columns(output, threshold, classes).items():
                if output.name in trained_names and is_in_sample.any():
                    values = pa.array(np.asarray(values), mask=is_in_sample)
                columns.append((output.name if key == "score" else f"{output.name} {key}", values))
        return columns


@dataclass(frozen=True)
class Exports:
    """The files that `save_models`, `save_predictions` and `save_data` request."""

    config: Config
    scored_dataset: ScoredDataset
    results: Results

    def serialize_files(self) -> dict[str, bytes]:
        """Return the content of each file, by its path relative to the output directory."""
        files = self._serialize_models() if self.config.save_models else {}
        files |= self.scored_dataset.dataset.source_summary.saved_files
        if self.config.save_predictions:
            files["predictions.csv"] = self._serialize_predictions()
        return files

    def _serialize_models(self) -> dict[str, bytes]:
        trained = [
            scored for scored in self.scored_dataset.scored_models if scored.fit.origin == "trained"
        ]
        if not trained:
            return {}
        # Import lazily so that runs with only score columns do not import scikit-learn.
        from reporter.models.persistence import serialize_model

        files = {}
        slugs = slugify_names(scored.model.name for scored in trained)
        for slug, scored in zip(slugs, trained, strict=True):
            model = replace(
                scored.model,
                positive_label=self.results.data.positive,
                saved_threshold=self._get_threshold(scored.model.name),
            )
            versions = find_versions(["scikit-learn"], {model.predictor.describe_model().package})
            files[f"models/{slug}.skops"] = serialize_model(model, scored.probe, versions)
        return files

    def _serialize_predictions(self) -> bytes:
        """Return a CSV file of the evaluation rows and the rows whose outcome is pending."""
        table = self.build_prediction_table()
        indices = np.flatnonzero(table.predictions.is_held_out)
        return serialize_csv([("line", table.line_numbers[indices]), *table.build_columns(indices)])

    def build_prediction_table(self) -> PredictionTable:
        """Return the predictions of all rows. The dataset must have its line numbers."""
        dataset, predictions = self.scored_dataset.dataset, self.scored_dataset.predictions
        assert dataset.line_numbers is not None
        return PredictionTable(
            predictions,
            {output.name: self._get_threshold(output.name) for output in predictions.models},
            self.config.target,
            dataset.source_indices,
            dataset.line_numbers,
            None if dataset.ids is None else (str(self.config.id), dataset.ids),
        )

    def _get_threshold(self, model_name: str) -> float | None:
        """Return the threshold that is built into the model, or else the recommended one."""
        for scored in self.scored_dataset.scored_models:
            if scored.model.name == model_name and scored.model.predictor.get_threshold():
                return scored.model.get_cutoff(self.scored_dataset.predictions.classes)
        model = self.results.model(model_name)
        if self.results.is_drift_report:
            return model.monitored_threshold
        return model.proposed_point.threshold if model.proposed_point else None


def build_prediction_columns(
    output: ModelOutput, threshold: float | None, classes: tuple[str, ...]
) -> dict[str, object]:
    """Return the columns "score" (or "score LABEL" for each class) and "predicted", where defined.

    Scores are in the model's original units. `threshold` is on the scale of `output.scores`.
    """
    columns: dict[str, object] = {}
    if output.has_threshold:
        columns["score"] = -output.scores if output.is_reversed else output.scores
    elif output.kind != "label":
        for index, label in enumerate(classes):
            columns[f"score {label}"] = output.scores[:, index].copy()
    if threshold is not None or not output.has_threshold:
        columns["predicted"] = _decode_labels(output.predict_classes(threshold), classes)
    return columns


def _decode_labels(class_indices: IntArray, classes: tuple[str, ...]) -> pa.Array:
    return pa.array(Categories(class_indices, classes).to_object_array(), pa.string())
