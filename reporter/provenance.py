"""Build the result records that describe the run: its document, data, setup and inputs."""

import hashlib
import platform
from collections.abc import Sequence
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Literal

import numpy as np

import reporter
from reporter.analyses.evaluation import Evaluation
from reporter.baselines import Baseline
from reporter.config import Config, serialization
from reporter.config.job import Job
from reporter.config.views import DatasetConfig, DocumentConfig
from reporter.dataset.loading import Dataset
from reporter.files import compute_file_sha256
from reporter.io.logo import read_logo
from reporter.predictions import Predictions, Role
from reporter.results.checks import METHOD_REVISION
from reporter.results.findings_log import ValidatorFinding
from reporter.results.metadata import (
    DataSummary,
    DocumentMetadata,
    EvaluationSetup,
    InputFile,
    Provenance,
    SegmentBins,
)
from reporter.results.performance import MIN_BAND_SIZE
from reporter.scoring import ScoredDataset
from reporter.text import format_list

MAX_LISTED_FILES = 2
LIBRARIES = ("numpy", "scipy", "pyarrow", "matplotlib", "jinja2", "weasyprint")
MODEL_LIBRARIES = ("scikit-learn", "pandas")
"""Recorded only if the run loads or trains a model."""


def build_document_metadata(job: Job) -> DocumentMetadata:
    """Return the document settings of `job`, with the title resolved and the logo embedded."""
    config: DocumentConfig = job.config
    default_title = "Model report" if job.name == "report" else f"Model report: {job.name}"
    return DocumentMetadata(
        title=config.title or default_title,
        date=job.date,
        purpose=config.purpose,
        owner=config.owner,
        organisation=config.organisation,
        marking=config.marking,
        logo=None if config.logo is None else read_logo(config.logo),
        accent=config.accent,
        paper=config.paper,
        layout=config.layout,
        opinion=config.opinion,
        document_reference=config.document_reference,
        document_version=config.document_version,
        sections=list(config.sections),
        commentary=config.commentary,
        findings=[ValidatorFinding(**dict(finding)) for finding in config.findings],
        sign_off=config.sign_off,
        labels=config.labels,
    )


def build_data_summary(
    config: DatasetConfig, dataset: Dataset, predictions: Predictions, evaluation: Evaluation
) -> DataSummary:
    """Reconcile the rows read into `dataset` with the rows of `predictions`, by role."""
    sources = dataset.source_summary
    data_files = [file for file in sources.get_input_files() if file.role == "data"]
    classes, repeated_ids = predictions.classes, dataset.repeated_ids
    return DataSummary(
        file=format_list((file.name for file in data_files), MAX_LISTED_FILES),
        sha256=_combine_hashes([file.sha256 for file in data_files]),
        target=config.target,
        rows_read=sources.input_row_count,
        set_aside=dataset.exclusions,
        rows_folded=dataset.pivoted_row_count,
        rows_added=dataset.added_row_count,
        rows_training=_count_rows(predictions, Role.TUNING)
        + _count_rows(predictions, Role.TRAINING_ONLY),
        rows_evaluated=_count_rows(predictions, Role.EVALUATION),
        classes=list(classes),
        positive=classes[1] if len(classes) == 2 else None,
        class_totals=evaluation.class_totals,
        smallest_class=evaluation.min_class_size,
        merged_labels=dataset.merged_labels,
        weight_read=dataset.input_weight,
        class_weights_read=dataset.input_class_weights,
        rows_duplicated=repeated_ids.duplicate_row_count if repeated_ids else None,
        rows_with_repeated_id=repeated_ids.repeated_row_count if repeated_ids else None,
        no_flag_cost=evaluation.no_flag_cost,
        rows_purged=_count_rows(predictions, Role.PURGED),
        rows_other_samples=_count_rows(predictions, Role.OTHER_SAMPLE),
        has_known_classes=dataset.has_known_classes,
        join=sources.join,
        sample_exclusions=dataset.sample_exclusions,
        aggregation=sources.aggregation,
    )


def _count_rows(predictions: Predictions, role: Role) -> int:
    has_role, targets = predictions.roles == int(role), predictions.targets
    return (
        targets[has_role].case_count if targets.is_aggregated else int(np.count_nonzero(has_role))
    )


def _combine_hashes(hashes: list[str]) -> str:
    """Return the only hash, or else the SHA-256 of `hashes` with a newline after each."""
    if len(hashes) == 1:
        return hashes[0]
    return hashlib.sha256("".join(f"{digest}\n" for digest in hashes).encode()).hexdigest()


def build_setup(config: Config, scored_dataset: ScoredDataset) -> EvaluationSetup:
    """Return the evaluation design and the settings that affect the metrics."""
    predictions, fairness = scored_dataset.predictions, scored_dataset.fairness
    data_split = scored_dataset.data_split
    is_cluster_from_id = config.cluster is None and predictions.targets.clusters is not None
    return EvaluationSetup(
        design=data_split.design,
        folds=data_split.cv_fold_count,
        split=data_split.method,
        seed=config.seed,
        min_band_size=MIN_BAND_SIZE,
        method_revision=METHOD_REVISION,
        rule=str(config.rule),
        cap_on_bound=config.cap_on_bound,
        margin=config.margin,
        champion=config.champion,
        cost_fp=config.cost_fp,
        cost_fn=config.cost_fn,
        count=config.count,
        sample_weight=config.sample_weight,
        cluster=config.id if is_cluster_from_id else config.cluster,
        is_cluster_from_id=is_cluster_from_id,
        grade=config.grade,
        sample=config.sample,
        reference_sample=predictions.samples.reference if predictions.samples else None,
        evaluation_sample=predictions.samples.evaluation if predictions.samples else None,
        shows_points=config.show_points,
        limits=config.limits.resolve_defaults(),
        min_group_size=config.min_group_size,
        outcomes_through=config.outcomes_through,
        outcome_lag=config.outcome_lag,
        favourable_class=predictions.classes[fairness.favourable_index] if fairness else None,
        reference_groups=dict(fairness.reference_groups) if fairness else {},
        segment_bins={
            column: SegmentBins(
                edges=bins.edges, special_values=bins.special_values, labels=bins.format_labels()
            )
            for column, bins in scored_dataset.segment_bins.items()
        },
    )


def build_provenance(
    job: Job, scored_dataset: ScoredDataset, baseline: Baseline | None
) -> Provenance:
    """Return the input hashes, settings, command and versions that reproduce the run."""
    config = job.config
    sources = scored_dataset.dataset.source_summary
    inputs = [*sources.get_input_files(), *scored_dataset.model_files]
    if baseline is not None:
        inputs.append(baseline.as_input)
    if job.report_file is not None:
        inputs.append(_describe_file("report file", job.report_file))
    if config.logo is not None:
        inputs.append(_describe_file("logo", config.logo))
    # These roles are also configuration keys, whose values are recorded without directories.
    locators = sources.get_locators()
    if baseline is not None:
        locators["baseline"] = baseline.as_input.name
    return Provenance(
        inputs=inputs,
        settings=serialization.serialize_settings(config, locators),
        command=serialization.format_command(
            config, locators, str(job.date), job.report_file, job.explicit_keys
        ),
        versions=_collect_versions(scored_dataset.packages),
        saved_data=sources.saved_data,
    )


def _describe_file(role: Literal["report file", "logo"], path: Path) -> InputFile:
    return InputFile(role=role, name=path.name, sha256=compute_file_sha256(path))


def _collect_versions(model_packages: set[str]) -> dict[str, str]:
    libraries = LIBRARIES + MODEL_LIBRARIES if model_packages else LIBRARIES
    versions = {"model-reporter": reporter.__version__, "Python": platform.python_version()}
    return versions | find_versions(libraries, model_packages)


def find_versions(distributions: Sequence[str], packages: set[str]) -> dict[str, str]:
    """Return the versions of `distributions`, and of those that provide the import `packages`."""
    names = list(distributions)
    # The lookup scans every installed distribution, and callers already list scikit-learn.
    if other_packages := sorted(packages - {"sklearn"}):
        providers = packages_distributions()
        names += [providers[package][0] for package in other_packages if package in providers]
    return {name: version(name) for name in names}
