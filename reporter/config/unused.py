"""Rejecting options that would have no effect on a run."""

from collections.abc import Collection, Iterator, Mapping

from reporter import progress
from reporter.config.loading import normalize_key
from reporter.config.schema import Config
from reporter.exceptions import ConfigError
from reporter.options import format_option


def reject_unused_options(
    config: Config,
    explicit_keys: Collection[str],
    trained_names: Collection[str],
    has_threshold: Mapping[str, bool],
    function_names: Collection[str] = (),
) -> None:
    """Raise `ConfigError` for a key in `explicit_keys` that has no effect.

    A key of a report file gets a warning instead: one file serves many runs, and options can
    replace its models. `has_threshold` says for each model whether it gives a single score.
    `function_names` are the fitted models that get the feature frame and have an inferred kind.
    """
    explicit_keys = set(map(normalize_key, explicit_keys))
    values = dict(config)
    inapplicable_keys = _iter_inapplicable_keys(
        config, trained_names, has_threshold, function_names
    )
    for keys, reason in inapplicable_keys:
        for key in keys:
            value = values[key]
            if key not in config.model_fields_set or value in (None, (), {}) or value is False:
                continue
            if key in explicit_keys:
                raise ConfigError(
                    f"{format_option(key)} has no effect, because {reason}.", "Remove it."
                )
            if value != Config.model_fields[key].default:
                progress.log_warning(f"The key {key} has no effect, because {reason}.")


def _iter_inapplicable_keys(
    config: Config,
    trained_names: Collection[str],
    has_threshold: Mapping[str, bool],
    function_names: Collection[str],
) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each group of keys that cannot apply, with the reason."""
    score_names = {model.name for model in config.model_list if model.score_columns}
    score_names.update(function_names)
    kind_names = set(config.kinds) - {""}
    has_training = bool(trained_names)
    if not has_training:
        keys = ("cv", "test_size", "split", "no_scale", "save_models", "search", "calibrate")
        yield keys, "no model is trained"
        if not function_names:
            yield ("drops",), "no model is trained"
    elif config.cv and config.period:
        yield ("test_size",), f"{format_option('cv')} decides which rows are evaluated"
    elif config.cv or config.test or config.sample:
        option = format_option("cv" if config.cv else "test" if config.test else "sample")
        yield ("test_size", "split"), f"{option} decides which rows are evaluated"
    if all(model.model is None for model in config.model_list):
        yield ("features", "show_points"), "every model is a column"
    shared_labels = config.model_classes.get("")
    # `compare` copies the shared labels to the `classes` of each matrix of scores.
    if shared_labels and all(
        model.classes != shared_labels if model.model is None else model.name in trained_names
        for model in config.model_list
    ):
        yield ("model_classes",), "no model is already fitted"
    if not score_names or (config.model_column is None and kind_names - score_names):
        yield ("kinds",), "it applies only to a column of scores or a function"
    if not any(has_threshold.values()):
        yield ("threshold", "cutoffs", "review_cutoffs"), "no model gives a single score"
    if config.rule.cap is None:
        yield ("cap_on_bound",), "the threshold rule has no cap"
    if len(has_threshold) < 2:
        yield ("margin",), "there is only one model"
    if config.period is None:
        yield ("period_unit",), f"{format_option('period')} is not given"
    if config.grade is None:
        yield ("asset_correlation",), f"{format_option('grade')} is not given"
    if not config.fairness:
        yield ("favourable_class", "reference_groups"), f"{format_option('fairness')} is not given"
