"""Describe a scikit-learn-compatible estimator, with the meta-estimators around and inside it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from reporter.models.introspection import find_non_default_parameters, get_package_name
from reporter.models.predictor import ModelDescription

_SIMPLE_WRAPPERS = (
    FrozenEstimator,
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
    BaggingClassifier,
    OneVsRestClassifier,
    OneVsOneClassifier,
    OutputCodeClassifier,
)
_STRUCTURAL_PARAMETERS = frozenset(
    ("estimator", "estimators", "final_estimator", "steps", "transformers", "transformer_list")
)
"""The parameters that hold the nested estimators, which are described separately."""
_GRID_PARAMETERS = frozenset(("param_grid", "param_distributions", "search_spaces"))


def describe_estimator(estimator: Any, has_builtin_preprocessing: bool) -> ModelDescription:
    """Describe the innermost classifier of `estimator`, and every estimator around or in it.

    With `has_builtin_preprocessing`, the pipeline is the run's own, so it is not a wrapper.
    """
    *wrappers, inner = _unwrap_estimator(estimator)
    pipelines = [wrapper for wrapper in wrappers if isinstance(wrapper, Pipeline)]
    steps = [
        step for pipeline in pipelines for _, step in pipeline.steps[:-1] if _is_estimator(step)
    ]
    if has_builtin_preprocessing and pipelines:
        wrappers.remove(pipelines[0])
    members = _get_members(inner)
    components = [*wrappers, *members.values()]
    components += [nested for member in members.values() for nested in _unwrap_estimator(member)]
    return ModelDescription(
        estimator_name=type(inner).__name__,
        package=get_package_name(type(inner)),
        parameters=find_non_default_parameters(inner, _STRUCTURAL_PARAMETERS if members else ()),
        preprocessing_steps=[type(step).__name__ for step in steps],
        wrappers=[type(wrapper).__name__ for wrapper in wrappers],
        wrapper_parameters=[
            find_non_default_parameters(wrapper, _STRUCTURAL_PARAMETERS | _GRID_PARAMETERS)
            for wrapper in wrappers
        ],
        transformers=[] if has_builtin_preprocessing else list(map(_format_estimator, steps)),
        members={name: _format_estimator(member) for name, member in members.items()},
        other_packages=[get_package_name(type(component)) for component in components],
        properties=dict(_iter_fitted_properties(wrappers)),
    )


def _is_estimator(value: object) -> bool:
    # "passthrough", "drop" and None are placeholders for an estimator.
    return value is not None and not isinstance(value, str)


def _unwrap_estimator(estimator: Any) -> list[Any]:
    """Return `estimator` and, recursively, the one estimator that it wraps."""
    inner = _get_wrapped_estimator(estimator)
    return [estimator, *_unwrap_estimator(inner)] if _is_estimator(inner) else [estimator]


def _get_wrapped_estimator(estimator: Any) -> Any:
    # A FrozenEstimator forwards attributes, so `getattr` would skip a level.
    attributes = getattr(estimator, "__dict__", {})
    if isinstance(estimator, Pipeline):
        return estimator[-1]
    if isinstance(estimator, CalibratedClassifierCV):
        fits = attributes.get("calibrated_classifiers_", ())
        # A search chooses other parameters in each of several fits, so none represents them all.
        is_representative = len(fits) == 1 or (fits and estimator.estimator is None)
        return fits[0].estimator if is_representative else estimator.estimator
    if isinstance(estimator, _SIMPLE_WRAPPERS):
        return attributes.get("estimator_", estimator.estimator)
    if "best_estimator_" in attributes:
        return estimator.best_estimator_
    return attributes.get("estimator") if _GRID_PARAMETERS & attributes.keys() else None


def _get_members(estimator: Any) -> Mapping[str, Any]:
    """Return the members of a voting or stacking ensemble by name; none for another estimator."""
    if not isinstance(estimator, VotingClassifier | StackingClassifier):
        return {}
    members = dict(getattr(estimator, "named_estimators_", estimator.named_estimators))
    if isinstance(estimator, StackingClassifier):
        members["final estimator"] = getattr(
            estimator, "final_estimator_", estimator.final_estimator
        )
    return {name: member for name, member in members.items() if _is_estimator(member)}


def _format_estimator(estimator: Any) -> str:
    """Format `estimator` as a call with its nested estimators and its non-default parameters."""
    if isinstance(estimator, Pipeline | FeatureUnion):
        is_pipeline = isinstance(estimator, Pipeline)
        nested = [
            step for _, step in (estimator.steps if is_pipeline else estimator.transformer_list)
        ]
    elif isinstance(estimator, ColumnTransformer):
        nested = [transformer for _, transformer, _ in estimator.transformers]
    else:
        nested = [_get_wrapped_estimator(estimator), *_get_members(estimator).values()]
    arguments = [_format_estimator(inner) for inner in nested if _is_estimator(inner)]
    parameters = find_non_default_parameters(estimator, _STRUCTURAL_PARAMETERS if arguments else ())
    arguments += [f"{name}={value}" for name, value in parameters.items()]
    return f"{type(estimator).__name__}({', '.join(arguments)})"


def _iter_fitted_properties(wrappers: Iterable[Any]) -> Iterator[tuple[str, str]]:
    """Yield the fitted values that the parameters of `wrappers` do not show."""
    for wrapper in wrappers:
        attributes = vars(wrapper)
        if "best_threshold_" in attributes:
            yield "tuned_threshold", f"{wrapper.best_threshold_:.6g}"
        if "calibrated_classifiers_" in attributes:
            yield "calibration", f"{wrapper.method}"
            yield "calibrated_fits", str(len(wrapper.calibrated_classifiers_))
        if "estimators_" in attributes:
            yield "fitted_estimators", str(len(wrapper.estimators_))
