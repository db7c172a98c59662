"""Replace a fitted model's class labels with those that `model_classes` gives."""

from collections.abc import Sequence
from dataclasses import replace

from reporter.config import ModelListConfig
from reporter.exceptions import ConfigError, quote_value
from reporter.io.values import normalize_label
from reporter.models.predictor import FittedModel
from reporter.options import format_option
from reporter.text import format_list


def apply_model_classes(
    fitted_models: Sequence[FittedModel], config: ModelListConfig
) -> list[FittedModel]:
    """Return `fitted_models`, each with the labels that `config` has for it.

    Raise `ConfigError` if a model that the run trains has labels.
    """
    shared_labels = config.model_classes.get("", ())
    models = {model.name: model for model in fitted_models}
    for model_config in config.model_list:
        name = model_config.name
        labels = config.model_classes.get(name, model_config.classes)
        if name not in models:
            if labels and model_config.model is not None:
                key = format_option("model_classes") if name in config.model_classes else "classes"
                raise ConfigError(
                    f"{key} has no effect on {quote_value(name)}, which is trained on the "
                    "target column's labels.",
                    "Remove it.",
                )
        elif labels:
            models[name] = relabel_model(models[name], labels)
        # Shared labels are meant for the other models if this one already has them.
        elif shared_labels and not (len(models) > 1 and _has_labels(models[name], shared_labels)):
            models[name] = relabel_model(models[name], shared_labels)
    return list(models.values())


def relabel_model(model: FittedModel, labels: tuple[str, ...]) -> FittedModel:
    """Return `model` with `labels` as the classes of its outputs 0, 1, …"""
    original_labels, option = model.predictor.labels, format_option("model_classes")
    if not original_labels:  # The outputs of a function are unknown until it is called.
        return replace(model, configured_labels=labels)
    outputs = format_list(map(quote_value, original_labels))
    if len(labels) != len(original_labels):
        raise ConfigError(
            f"{option} has {len(labels)} labels, but {model.name} has {len(original_labels)} "
            f"outputs: {outputs}.",
            "Give one label for each output, in that order.",
        )
    keys = _normalize_labels(original_labels)
    if _has_labels(model, labels) and keys != _normalize_labels(labels):
        raise ConfigError(
            f"{option} contradicts {model.name}, which records its outputs as {outputs}.",
            "Remove it: the model's classes are matched by label.",
        )
    # A model can list its classes in another order than their indices, such as 1 and 0.
    if set(keys) == set(map(str, range(len(keys)))):
        labels = tuple(labels[int(key)] for key in keys)
    label_by_original = dict(zip(original_labels, labels, strict=True))
    positive_label = label_by_original.get(model.positive_label or "")
    return replace(model, configured_labels=labels, positive_label=positive_label)


def _has_labels(model: FittedModel, labels: Sequence[str]) -> bool:
    """Return whether `model` records `labels` in any order, and they are not numeric codes."""
    keys = _normalize_labels(model.predictor.labels)
    are_codes = all(key.lstrip("-").isdigit() or key in ("false", "true") for key in keys)
    return not are_codes and set(keys) == set(_normalize_labels(labels))


def _normalize_labels(labels: Sequence[str]) -> list[str]:
    return [normalize_label(label) for label in labels]
