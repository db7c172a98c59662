"""The stages of a run, in order."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from reporter import progress, provenance
from reporter.analyses.base import AnalysisOptions, RatingOptions
from reporter.analyses.budgets import PolicyOptions, resolve_budget
from reporter.analyses.evaluation import EvaluationOptions
from reporter.analyses.registry import AnalysisResults, run_analyses
from reporter.baselines import Baseline, load_baseline
from reporter.checks import add_conclusions
from reporter.checks.findings_log import add_findings_log
from reporter.config import Config
from reporter.config.job import Job
from reporter.dataset.spilled_predictions import SpilledPredictions
from reporter.disclosure import pool_small_groups, suppress_small_cells
from reporter.exports import Exports
from reporter.predictions import Predictions
from reporter.report import Destination, Report
from reporter.results import Results
from reporter.results.metadata import DocumentMetadata
from reporter.results.monitoring import get_latest_period_name
from reporter.rules import Rule
from reporter.scoring import ScoredDataset, resolve_segments, score_dataset


def run_pipeline(
    job: Job,
    *,
    searches_slices: bool = True,
    adapts_bins: bool = True,
    allows_fast_tuning: bool = True,
    allows_sparse_input: bool = True,
    screens_loaded_models: bool = True,
    check_directory: Callable[[Path], None] | None = None,
) -> Report:
    """Run every stage of `job` and return the report. No file is written.

    `searches_slices` is False to reproduce a report that predates the search for weak slices,
    `adapts_bins` for one that predates `EvaluationSetup.min_band_size`, and `allows_fast_tuning`
    for one that predates `FitSummary.fast_tuning`.
    `allows_sparse_input` is False for one that predates `FitSummary.allows_sparse_input`, and
    `screens_loaded_models` for one that predates `FitSummary.screened_features`.
    `check_directory` is called with the output directory as soon as its {period} is known.
    """
    config = job.config

    # Load and score. The document comes first, so that an invalid logo fails before training.
    document = provenance.build_document_metadata(job)
    scored = score_dataset(job, allows_fast_tuning, allows_sparse_input, screens_loaded_models)
    period = get_latest_period_name(scored.dataset.period_counts) or str(job.date)
    baseline = load_baseline(job, scored.predictions, period, scored.dataset.has_known_classes)
    directory = job.resolve_output_directory(period)
    if check_directory and directory:
        check_directory(directory)
    baseline_results = baseline.results if baseline else None
    scored = resolve_segments(scored, config, baseline_results)

    # Analyze.
    progress.log_step("Evaluating the models")
    predictions = pool_small_groups(scored.predictions, config.min_group_size)
    options = _build_analysis_options(job, scored, baseline_results)
    options = replace(options, searches_slices=searches_slices, adapts_bins=adapts_bins)
    versions = {model.name: model.version for model in scored.dataset.model_configs}
    analyses = run_analyses(
        predictions,
        replace(_build_evaluation_options(config, scored), adapts_bins=adapts_bins),
        options,
        fits=scored.fits,
        versions=versions,
    )
    results = _build_results(job, document, scored, baseline, analyses)

    # Protect small groups, before any check can quote their metrics.
    results = suppress_small_cells(results, predictions, config.min_group_size)
    threshold_tables = analyses.evaluation.threshold_tables
    del predictions, analyses

    # Evaluate the unfiltered rows while the filtered ones are out of memory.
    unfiltered_results = []
    if scored.dataset.unfiltered_rows is not None:
        rule = _resolve_rule(config, scored)
        spilled = SpilledPredictions.from_predictions(scored.predictions)
        scored = scored.replace_predictions(spilled.load_rows(np.arange(0)))
        unfiltered_results = _evaluate_unfiltered_rows(results, config, scored, rule, options)
        scored = scored.replace_predictions(spilled.load_rows(slice(None)))

    # Check and recommend.
    starts_series = config.rebase or (config.baseline is not None and baseline is None)
    results = add_conclusions(results, unfiltered_results, baseline_results, starts_series)
    results = add_findings_log(results, baseline_results, config.rebase)

    inputs = job.inputs | ({baseline.file: "baseline"} if baseline else {})
    destination = Destination(job.name, directory, config.overwrite, inputs)
    exports = Exports(config, scored, results)
    files, artifacts = exports.serialize_files(), None
    if job.row_indexes is not None:
        from reporter.artifacts import RunArtifacts

        artifacts = RunArtifacts.from_run(job, exports)
    return Report(
        results,
        config.format,
        config.templates,
        destination,
        files,
        threshold_tables,
        _artifacts=artifacts,
    )


def _resolve_rule(config: Config, scored: ScoredDataset) -> Rule:
    return resolve_budget(config.rule, scored.predictions, scored.dataset.period_counts)


def _build_evaluation_options(config: Config, scored: ScoredDataset) -> EvaluationOptions:
    return EvaluationOptions(
        rule=_resolve_rule(config, scored),
        seed=config.seed,
        margin=config.margin,
        cap_on_bound=config.cap_on_bound,
        champion=config.champion,
        is_rule_explicit=config.threshold not in (None, "youden"),
    )


def _build_analysis_options(
    job: Job, scored: ScoredDataset, baseline: Results | None
) -> AnalysisOptions:
    return AnalysisOptions(
        run_name=str(job.date),
        baseline=baseline,
        resets_reference=job.config.rebase,
        periods=scored.dataset.period_counts,
        has_test_file=scored.data_split.design == "test file",
        is_split_by_time=scored.data_split.method == "time",
        grade_column=job.config.grade,
        rating=RatingOptions(
            job.config.asset_correlation, job.config.champion, job.config.previous_grade
        ),
        fairness=scored.fairness,
        perturbed_outputs=scored.sensitivity.perturbed_outputs if scored.sensitivity else {},
        partial_dependence=scored.sensitivity.partial_dependence if scored.sensitivity else {},
        margin=job.config.margin,
        policy=PolicyOptions(job.config.rule, job.config.exposure),
        features=scored.feature_columns,
        min_group_size=job.config.min_group_size,
        bins=job.config.bins,
    )


def _build_results(
    job: Job,
    document: DocumentMetadata,
    scored: ScoredDataset,
    baseline: Baseline | None,
    analyses: AnalysisResults,
) -> Results:
    """Assemble the results before disclosure control, without checks or a recommendation."""
    config, evaluation = job.config, analyses.evaluation
    fit_omissions = [omission for model in scored.scored_models for omission in model.omissions]
    fit_omissions += scored.sensitivity.omissions if scored.sensitivity else []
    return Results(
        document=document,
        data=provenance.build_data_summary(config, scored.dataset, scored.predictions, evaluation),
        setup=provenance.build_setup(config, scored),
        models=analyses.models,
        ranking=evaluation.ranking,
        comparisons=analyses.comparisons,
        swaps=evaluation.swaps,
        policy=analyses.policy,
        fairness_comparison=analyses.fairness_comparison,
        features=scored.features,
        monitoring=analyses.monitoring,
        rating=analyses.rating,
        characteristics=analyses.characteristics,
        checks=[],
        not_assessed=analyses.omissions + fit_omissions,
        provenance=provenance.build_provenance(job, scored, baseline),
    )


def _evaluate_unfiltered_rows(
    results: Results, config: Config, scored: ScoredDataset, rule: Rule, options: AnalysisOptions
) -> list[Results]:
    """Evaluate on all its scored rows each model that lost rows to another's missing scores."""
    # The unfiltered rows have no costs, so the cost rule cannot be applied to them.
    rule = Rule("youden") if config.rule.name == "cost" else rule
    evaluation_options = EvaluationOptions(rule, config.seed, adapts_bins=options.adapts_bins)
    options = replace(
        options, is_split_by_time=False, policy=None, searches_slices=False, features={}
    )

    def evaluate_model(unfiltered: Predictions) -> Results:
        predictions = pool_small_groups(unfiltered, config.min_group_size)
        analyses = run_analyses(predictions, evaluation_options, options, fits={}, versions={})
        evaluation = analyses.evaluation
        data = provenance.build_data_summary(config, scored.dataset, predictions, evaluation)
        model_results = results.model_copy(
            update={
                "models": analyses.models,
                "ranking": evaluation.ranking,
                "data": data,
                # These describe the other models, or the filtered rows.
                "policy": None,
                "fairness_comparison": None,
                "rating": analyses.rating,
                "characteristics": [],
            }
        )
        return suppress_small_cells(model_results, predictions, config.min_group_size)

    # Unlike a loop variable, `map` does not retain one model's rows while the next are loaded.
    return list(map(evaluate_model, scored.iter_unfiltered_predictions()))
