"""Resolve the models that are given as NAME=COLUMN, which depends on the data's header."""

from collections.abc import Sequence
from typing import TypeVar

from reporter.config import DatasetConfig, ModelConfig
from reporter.config.models import COLUMN_KEYS, split_named_source, validate_unique_names
from reporter.dataset.loading import Dataset, FeatureRequirements, load_dataset
from reporter.exceptions import ConfigError, MissingColumnError, quote_value
from reporter.options import format_option

ConfigT = TypeVar("ConfigT", bound=DatasetConfig)


def load_dataset_and_names(
    data: object, config: ConfigT, requirements: FeatureRequirements, keeps_row_keys: bool = False
) -> tuple[Dataset, ConfigT]:
    """Return the dataset, and `config` with each NAME=COLUMN in its `model_list` resolved.

    A column with exactly that text takes precedence, so the text is split only after the source
    reports it as missing, which happens before its rows are parsed.
    """
    models = list(config.model_list)
    while True:
        config = _replace_models(config, models)
        try:
            return load_dataset(data, config, requirements, keeps_row_keys), config
        except MissingColumnError as error:
            named_models = [_split_column(model, error.column_name) for model in models]
            if all(named is model for named, model in zip(named_models, models, strict=True)):
                raise
        models = named_models
        validate_unique_names(models)


def _split_column(model: ModelConfig, missing_column: str) -> ModelConfig:
    """Return `model` with NAME=COLUMN split if that is `missing_column`, or else `model` itself."""
    for key in COLUMN_KEYS:
        is_unnamed = model.name == getattr(model, key) == missing_column
        if is_unnamed and (named_source := split_named_source(key, missing_column)):
            return model.model_copy(update={"name": named_source[0], key: named_source[1]})
    return model


def _replace_models(config: ConfigT, models: Sequence[ModelConfig]) -> ConfigT:
    model_list = tuple(_apply_column_classes(model, config) for model in models)
    return config.model_copy(update={"model_list": model_list})


def _apply_column_classes(model: ModelConfig, config: DatasetConfig) -> ModelConfig:
    """Return `model` with its entry of `model_classes`, if it is given as columns and has one."""
    labels = config.model_classes.get(model.name)
    if labels is None or model.model is not None:
        return model
    column_count = len(model.class_scores)
    if model.score is None and column_count not in (1, len(labels)):
        raise ConfigError(
            f"{format_option('model_classes')} does not fit {quote_value(model.name)}, which is "
            f"not a fitted model, a column of vectors, or {len(labels)} columns of class scores.",
            "Remove it, or give one label for each column.",
        )
    return model.model_copy(update={"classes": labels})
