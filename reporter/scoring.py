"""Load and split the dataset, and obtain every model's scores on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from reporter import progress
from reporter.analyses.fairness import FairnessOptions
from reporter.arrays import Column, make_row_indexer
from reporter.config import Config, ModelConfig
from reporter.config.job import Job
from reporter.config.unused import reject_unused_options
from reporter.config.views import ModelListConfig, TrainingConfig
from reporter.dataset.labels import find_class_index
from reporter.dataset.loading import Dataset, FeatureRequirements
from reporter.dataset.named_columns import load_dataset_and_names
from reporter.exceptions import ConfigError, quote_value, suggest_name
from reporter.models.split import DataSplit, assign_split
from reporter.options import format_option
from reporter.predictions import PROBABILITY_SCALE, ModelOutput, Predictions
from reporter.results import Results
from reporter.results.metadata import InputFile
from reporter.results.models import FeatureScreening, FitSummary
from reporter.segment_bins import apply_segment_bins, choose_segment_bins, resolve_bin_label
from reporter.stats.binning import NumericBins

if TYPE_CHECKING:
    from reporter.models.fits import ScoredModel
    from reporter.models.runner import CandidateModels
    from reporter.models.sensitivity import Sensitivity

MIN_EXTRA_CASES = 3
"""Fewer cannot change a check, so they do not justify a second evaluation."""


@dataclass(frozen=True, eq=False)
class ScoredDataset:
    """A dataset with its split and the outputs of all models."""

    dataset: Dataset
    data_split: DataSplit
    predictions: Predictions
    """All models in the configured order, with their cut-offs and the roles of `data_split`."""
    scored_models: "list[ScoredModel]"
    """The loaded and trained models; score columns have no entry."""
    features: FeatureScreening | None
    fairness: FairnessOptions | None = None
    segment_bins: Mapping[str, NumericBins] = field(default_factory=dict)
    """`resolve_segments` sets these two, because they depend on the baseline."""
    sensitivity: "Sensitivity | None" = None

    @property
    def fits(self) -> dict[str, FitSummary]:
        """The summaries of the loaded and trained models, by name."""
        return {scored.model.name: scored.fit for scored in self.scored_models}

    @property
    def feature_columns(self) -> dict[str, Column]:
        """The numeric and categorical inputs of the loaded and trained models."""
        summaries = self.features.columns if self.features else []
        unused_names = {summary.name for summary in summaries if summary.left_out}
        features = self.dataset.features | self.dataset.parsed_raw_features
        return {
            name: column.values
            for name, column in features.items()
            if column.kind != "date" and name not in unused_names
        }

    @property
    def model_files(self) -> list[InputFile]:
        """The files that models were loaded from."""
        return [
            InputFile(role="model", name=model_config.model.name, sha256=fit.sha256)
            for model_config in self.dataset.model_configs
            if (fit := self.fits.get(model_config.name)) and fit.sha256
        ]

    @property
    def packages(self) -> set[str]:
        """The import names of the models' libraries."""
        return {scored.model.predictor.describe_model().package for scored in self.scored_models}

    def replace_predictions(self, predictions: Predictions) -> "ScoredDataset":
        """Return a copy with `predictions`, also in `dataset`, which releases the old arrays."""
        dataset = replace(self.dataset, predictions=predictions)
        return replace(self, dataset=dataset, predictions=predictions)

    def iter_unfiltered_predictions(self) -> Iterator[Predictions]:
        """Yield each score column alone on all rows that it scored, if some were excluded."""
        if (unfiltered := self.dataset.unfiltered_rows) is None:
            return
        cutoffs = {output.name: output.user_cutoff for output in self.predictions.models}
        min_case_count = unfiltered.usable_case_count + MIN_EXTRA_CASES
        for spilled in unfiltered.predictions.split_by_model():
            predictions = spilled.load_rows(unfiltered.rows)
            predictions = apply_segment_bins(
                predictions, self.segment_bins, tuple(self.predictions.segments)
            )
            predictions = predictions[make_row_indexer(~predictions.models[0].is_missing)]
            if predictions.targets.case_count >= min_case_count:
                yield _set_cutoffs(predictions, cutoffs)
            # Free this model's rows before those of the next are loaded.
            del predictions


def score_dataset(
    job: Job,
    allows_fast_tuning: bool = True,
    allows_sparse_input: bool = True,
    screens_loaded_models: bool = True,
) -> ScoredDataset:
    """Read the data of `job`, split it, and train or run the models that are not score columns."""
    config = job.config
    candidates = _load_candidates(config, allows_sparse_input)
    if config.robustness and candidates is None:
        raise ConfigError(
            f"{format_option('robustness')} needs a model that can be run, but every model is a "
            "column.",
            f"Add a model file or a model to train with {format_option('models')}, or remove "
            f"{format_option('robustness')}.",
        )
    requirements = candidates.feature_requirements if candidates else FeatureRequirements()
    progress.log_step("Reading the data")
    dataset, config = load_dataset_and_names(
        job.data, config, requirements, keeps_row_keys=job.row_indexes is not None
    )
    _validate_model_names(config, [model_config.name for model_config in dataset.model_configs])
    if requirements.requires_training:
        dataset = dataset.expand_counts()
    data_split = assign_split(dataset.predictions, config, requirements.requires_training)
    is_binary = len(dataset.predictions.classes) == 2
    # Fast tuning spreads the scores, which shifts the rate that a capped rule attains.
    if allows_fast_tuning and is_binary and config.rule.cap is None and not config.calibrate:
        data_split = replace(data_split, allows_fast_tuning=True)
    scored_models, features = _run_models(
        candidates, dataset, data_split, config, screens_loaded_models
    )
    dataset = replace(dataset, raw_features=None)  # Frees the text of the features.

    outputs = {output.name: output for output in dataset.predictions.models}
    outputs |= {scored.model.name: scored.output for scored in scored_models}
    ordered_outputs = tuple(
        _apply_review_cutoff(
            _apply_cutoff(outputs[model_config.name], model_config, config), model_config, config
        )
        for model_config in dataset.model_configs
    )
    predictions = replace(data_split.apply_roles(dataset.predictions), models=ordered_outputs)

    if job.explicit_keys or job.report_file:
        trained_names = {spec.name for spec in candidates.estimator_specs} if candidates else set()
        has_threshold = {output.name: output.has_threshold for output in ordered_outputs}
        function_names = candidates.function_names if candidates else set()
        reject_unused_options(
            config, job.explicit_keys, trained_names, has_threshold, function_names
        )
    scored = ScoredDataset(dataset, data_split, predictions, scored_models, features)
    if not config.robustness:
        return scored
    from reporter.models.native_threads import limit_blas_threads
    from reporter.models.sensitivity import SensitivityRunner

    runner = SensitivityRunner(predictions, data_split, config.seed, config.min_group_size)
    with limit_blas_threads():
        return replace(scored, sensitivity=runner.run_models(scored_models))


def resolve_segments(
    scored: ScoredDataset, config: Config, baseline: Results | None
) -> ScoredDataset:
    """Return `scored` with its numeric segments binned, and with its fairness options."""
    dataset, predictions = scored.dataset, scored.predictions
    bins = choose_segment_bins(predictions, config, None if config.rebase else baseline)
    predictions = apply_segment_bins(predictions, bins, config.segments)
    return replace(
        scored,
        predictions=predictions,
        fairness=_resolve_fairness(config, predictions, dataset.has_known_classes, bins),
        segment_bins=bins,
    )


def _set_cutoffs(predictions: Predictions, cutoffs: Mapping[str, float | None]) -> Predictions:
    outputs = (replace(output, user_cutoff=cutoffs[output.name]) for output in predictions.models)
    return replace(predictions, models=tuple(outputs))


def _load_candidates(
    config: ModelListConfig, allows_sparse_input: bool
) -> "CandidateModels | None":
    if all(model_config.model is None for model_config in config.model_list):
        return None
    # Import lazily so that runs with only score columns do not import scikit-learn.
    from reporter.models.runner import CandidateModels

    return CandidateModels.from_config(config, allows_sparse_input)


def _run_models(
    candidates: "CandidateModels | None",
    dataset: Dataset,
    data_split: DataSplit,
    config: TrainingConfig,
    screens_loaded_models: bool,
) -> "tuple[list[ScoredModel], FeatureScreening | None]":
    if candidates is None:
        return [], None
    from reporter.models.native_threads import limit_blas_threads
    from reporter.models.runner import ModelRunner

    with limit_blas_threads():
        return ModelRunner(dataset, data_split, config, screens_loaded_models).run_models(
            candidates
        )


def _validate_model_names(config: ModelListConfig, model_names: list[str]) -> None:
    references = {"champion": [config.champion], "cutoffs": config.cutoffs, "kinds": config.kinds}
    references["model_classes"] = config.model_classes
    references["review_cutoffs"] = config.review_cutoffs
    for key, names in references.items():
        # The empty name applies a value to all models.
        for name in filter(None, names):
            if name not in model_names:
                raise ConfigError(
                    f"{format_option(key)} names {quote_value(name)}, which is not a model.",
                    suggest_name(name, model_names),
                )


def _apply_cutoff(
    output: ModelOutput, model_config: ModelConfig, config: ModelListConfig
) -> ModelOutput:
    """Return `output` with its configured cut-off, after validating it against the score range."""
    cutoff = config.get_cutoff(model_config)
    is_model_specific = model_config.cutoff is not None or model_config.name in config.cutoffs
    is_shared = not is_model_specific and len(config.model_list) > 1
    if cutoff is None or (is_shared and not output.has_threshold):
        return output
    max_score = PROBABILITY_SCALE.get(output.kind)
    if output.has_threshold and (max_score is None or 0 <= cutoff <= max_score):
        return replace(output, user_cutoff=output.orient_threshold(cutoff))
    description = (
        f"scores from 0 to {max_score}" if output.has_threshold else "classes rather than one score"
    )
    raise ConfigError(
        f"The cut-off {cutoff:g} is invalid for {quote_value(model_config.name)}, which returns "
        f"{description}.",
        f"Set a cut-off for each model with {format_option('cutoffs', 'NAME=VALUE')}, or set the "
        f"score kind with {format_option('kinds')}.",
    )


def _apply_review_cutoff(
    output: ModelOutput, model_config: ModelConfig, config: ModelListConfig
) -> ModelOutput:
    """Return `output` with its review cut-off, which must flag more scores than its cut-off."""
    value, name = config.get_review_cutoff(model_config), quote_value(model_config.name)
    is_shared = model_config.review_cutoff is None and output.name not in config.review_cutoffs
    if value is None or (is_shared and not output.has_threshold):
        return output
    subject = f"The review cut-off {value:g} of {name}"
    remedy = f"Set it for each model with {format_option('review_cutoffs', 'NAME=VALUE')}."
    if not output.has_threshold:
        raise ConfigError(f"{subject} requires one score, but it returns classes.", "Remove it.")
    if output.user_cutoff is None:
        raise ConfigError(
            f"{subject} requires a cut-off for that model.",
            f"Add {format_option('cutoffs', 'NAME=VALUE')}, or name the models that have one in "
            f"{format_option('review_cutoffs', 'NAME=VALUE')}.",
        )
    max_score = PROBABILITY_SCALE.get(output.kind)
    if max_score is not None and not 0 <= value <= max_score:
        raise ConfigError(f"{subject} is outside its scores of 0 to {max_score}.", remedy)
    review_cutoff = output.orient_threshold(value)
    if review_cutoff is not None and review_cutoff >= output.user_cutoff:
        direction = "above" if output.is_reversed else "below"
        raise ConfigError(
            f"{subject} must be {direction} its cut-off of "
            f"{output.to_original_scale(output.user_cutoff):g}, because "
            f"{'low' if output.is_reversed else 'high'} scores are flagged.",
            remedy,
        )
    return replace(output, review_cutoff=review_cutoff)


def _resolve_fairness(
    config: Config,
    predictions: Predictions,
    has_known_classes: bool,
    bins: Mapping[str, NumericBins],
) -> FairnessOptions | None:
    if not config.fairness:
        return None
    classes, label = predictions.classes, config.favourable_class
    if label is None and len(classes) > 2:
        raise ConfigError(
            f"With {len(classes)} classes, {format_option('fairness')} requires "
            f"{format_option('favourable_class')}.",
            "Name the class whose prediction benefits a person.",
        )
    reference_groups = {}
    for column, group in config.reference_groups.items():
        groups = predictions.segments[column].names
        name = resolve_bin_label(group, bins[column]) if column in bins else group
        reference_groups[column] = groups[_find_label_index("reference_groups", name, groups)]
    if label and not has_known_classes and len(classes) == 2:
        # A label that is not the positive one may be the negative class under its real name.
        label = classes[find_class_index(label, classes) or 0]
    favorable_index = 0 if label is None else _find_label_index("favourable_class", label, classes)
    return FairnessOptions(favorable_index, reference_groups, config.champion)


def _find_label_index(key: str, label: str, labels: tuple[str, ...]) -> int:
    """Return the index in `labels` of `label`, the value of the configuration key `key`."""
    if (index := find_class_index(label, labels)) is None:
        raise ConfigError(
            f"{format_option(key)} names {quote_value(label)}, which is not in the data.",
            suggest_name(label, labels),
        )
    return index
