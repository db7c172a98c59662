"""Assign the entries of the `search` option to the models that are trained."""

import inspect
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from reporter.config import ModelConfig, ModelListConfig
from reporter.config.search import split_search_key
from reporter.exceptions import ConfigError, quote_value, suggest_name
from reporter.options import format_option
from reporter.text import format_list

if TYPE_CHECKING:
    from reporter.models.estimator_spec import EstimatorSpec


def assign_grids(specs: "list[EstimatorSpec]", config: ModelListConfig) -> "list[EstimatorSpec]":
    """Return `specs` with their grids.

    An entry that names a model overrides one that does not, which overrides the model's table.
    """
    model_configs = {model.name: model for model in config.model_list}
    # Without a model to train, `search` is reported as an unused option.
    keys = sorted(config.search if specs else (), key=lambda key: ":" in key)
    entries = [
        (model.name, parameter, values)
        for model in config.model_list
        for parameter, values in model.search.items()
    ]
    entries += [(*split_search_key(key), config.search[key]) for key in keys]
    grids: dict[str, dict[str, tuple[Any, ...]]] = {spec.name: {} for spec in specs}
    for model_name, parameter, values in entries:
        paths_by_model = {
            spec.name: _list_parameter_paths(spec.estimator)
            for spec in _select_specs(specs, model_name)
        }
        _validate_parameter(parameter, paths_by_model)
        for name, paths in paths_by_model.items():
            if parameter in paths:
                _reject_fixed_parameter(parameter, model_configs[name])
                grids[name][paths[parameter]] = values
    return [replace(spec, grid=grids[spec.name]) for spec in specs]


def _select_specs(specs: "list[EstimatorSpec]", model_name: str) -> "list[EstimatorSpec]":
    """Return the model `model_name`, or else each "`model_name`:…"; all if it is empty."""
    if not model_name:
        return specs
    selected = [spec for spec in specs if spec.name == model_name] or [
        spec for spec in specs if spec.name.partition(":")[0] == model_name
    ]
    if not selected:
        raise ConfigError(
            f"{format_option('search')} names {quote_value(model_name)}, which is not a model that "
            "this run trains.",
            suggest_name(model_name, [spec.name for spec in specs])
            if specs
            else "Pass an unfitted estimator, or remove the search.",
        )
    return selected


def _list_parameter_paths(estimator: Any) -> dict[str, str]:
    """Map each parameter name to its `set_params` key. A pipeline's final step needs no prefix."""
    from sklearn.pipeline import Pipeline

    if not hasattr(estimator, "get_params"):
        return {}
    # CatBoost's `get_params` returns only the parameters that are set.
    names = {*estimator.get_params(), *inspect.signature(type(estimator)).parameters} - {"kwargs"}
    paths = {name: name for name in sorted(names)}
    if isinstance(estimator, Pipeline):
        step_name, final_step = estimator.steps[-1]
        final_paths = _list_parameter_paths(final_step)
        return {name: f"{step_name}__{path}" for name, path in final_paths.items()} | paths
    return paths


def _validate_parameter(parameter: str, paths_by_model: dict[str, dict[str, str]]) -> None:
    valid_names = sorted({name for paths in paths_by_model.values() for name in paths})
    if parameter not in valid_names:
        raise ConfigError(
            f"{format_option('search')} names {quote_value(parameter)}, which is not a parameter "
            f"of {format_list(paths_by_model, conjunction='or')}.",
            suggest_name(parameter, valid_names),
        )


def _reject_fixed_parameter(parameter: str, model: ModelConfig) -> None:
    if isinstance(model.model, str) and parameter in model.parameters:
        raise ConfigError(
            f"{quote_value(model.name)} sets {parameter}, which {format_option('search')} also "
            "sets.",
            f"Remove one of them, or name another model in the search, as in NAME:{parameter}=….",
        )
