"""Scoring new rows with a saved model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from reporter.config import ReadConfig
from reporter.config.loading import validate_config
from reporter.config.model_classes import ModelClassesConfig
from reporter.dataset.features import RawFeatures
from reporter.exceptions import ConfigError, OutputError, quote_value
from reporter.exports import build_prediction_columns
from reporter.models.class_labels import relabel_model
from reporter.models.function_predictor import FunctionPredictor, bind_function
from reporter.models.inference import read_feature_table, score_table
from reporter.models.loaders import load_model
from reporter.models.predictor import FittedModel
from reporter.options import format_option
from reporter.output.csv_writer import serialize_csv
from reporter.output.directory import write_file_atomically


def write_predictions(
    model_path: Path,
    data: Path,
    out: Path,
    *,
    id: str | None = None,
    features: Sequence[str] = (),
    model_classes: str | Sequence[str] = (),
    trust_pickle: bool = False,
    overwrite: bool = False,
    **read_options: Any,
) -> None:
    """Write a CSV file to `out` with the model's output for each row of `data`, in order.

    `id` names a column to copy. `features` gives the input columns, in order, of a model that
    stores no names, and `model_classes` the labels of its outputs. `read_options` are the keys of
    `ReadConfig`.
    """
    if out.resolve() in (data.resolve(), model_path.resolve()):
        raise OutputError(
            f"{out} is an input, so it will not be replaced.",
            f"Choose another {format_option('out')}.",
        )
    config = validate_config(ReadConfig, read_options)
    model = load_model(model_path, model_path.name, trust_pickle, tuple(features))
    model = _apply_model_classes(model, model_classes)
    id_columns = () if id is None else (id,)
    other_columns = (*(() if model.predictor.features else features), *id_columns)
    table = read_feature_table(model, data, config, other_columns)
    if isinstance(model.predictor, FunctionPredictor):
        raw_features = RawFeatures.from_table(table, model.predictor.features or features, config)
        model = bind_function(model, raw_features, tuple(features), classes=())
    # The positive class comes last.
    classes = tuple(sorted(model.labels, key=lambda label: label == model.positive_label))
    output = score_table(model, table, config, classes)
    threshold = replace(output, user_cutoff=model.get_cutoff(classes)).cutoff
    columns = [
        ("line", table.get_line_numbers()),
        *((name, table.columns[name]) for name in id_columns),
        *build_prediction_columns(output, threshold, classes).items(),
    ]
    write_file_atomically(out, serialize_csv(columns), overwrite)


def _apply_model_classes(model: FittedModel, value: str | Sequence[str]) -> FittedModel:
    config = validate_config(ModelClassesConfig, {"model_classes": value})
    for name, labels in config.model_classes.items():
        if name not in ("", model.name):
            raise ConfigError(
                f"{format_option('model_classes')} names {quote_value(name)}, but the model is "
                f"{quote_value(model.name)}.",
                "Give the labels without a name.",
            )
        model = relabel_model(model, labels)
    return model
