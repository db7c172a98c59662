"""Recomputing a stored report from its inputs, and comparing every value."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reporter.commands.method_changes import (
    find_changed_method,
    has_adaptive_bins,
    has_fast_tuning,
    has_loaded_model_screening,
    has_new_cost_test,
    has_new_value_blocker,
    has_slice_search,
    has_sparse_input,
    is_reworded_field,
    list_changed_grade_paths,
    list_changed_tie_paths,
    list_description_paths,
    list_omitted_feature_drift_paths,
    list_reinterpreted_boosters,
    list_revised_checks,
    list_revised_paths,
    list_unscreened_importance_paths,
    remove_checks,
    restore_schema_1_settings,
    restore_segment_groups,
    restore_shuffled_folds,
)
from reporter.config import Config, ModelConfig
from reporter.config.job import Job
from reporter.config.loading import validate_config
from reporter.config.search import PYTHON_OBJECT, parse_grid, split_search_key
from reporter.exceptions import DataError, ReporterError
from reporter.files import is_url
from reporter.io.file_formats import is_sqlite_file
from reporter.io.fingerprint import compute_data_sha256
from reporter.io.saved_data import SAVED_FILE_NAMES, compute_content_sha256
from reporter.models.catalog import find_model_family
from reporter.options import format_option
from reporter.pipeline import run_pipeline
from reporter.results import FILE_NAME, Results
from reporter.results.diff import pair_values
from reporter.results.metadata import InputFile, SavedData
from reporter.results.redaction import redact_omitted_sections
from reporter.text import format_list

_METADATA_PATHS = ("document", "provenance", "data.file", "setup.method_revision")
_LINE_NUMBER_PATTERN = re.compile(r"data\.set_aside\[\d+\]\.lines")
_QUERY_KEYS_BY_ROLE = {"data": ("query", "table"), "test": (), "outcomes": ("outcomes_query",)}
_CROSS_MODEL_PATHS = (
    "comparisons",
    "ranking",
    "recommendation",
    "swaps",
    "checks",
    "not_assessed",
    "monitoring",
    "characteristics",
)
_INITIAL_RATING_FIELDS = ("initial", "auc_statistic", "auc_p", "concentration_p")
_BASELINE_DEPENDENT_FIELDS = ("periods", "stability", "baseline", "segments")


def recompute_report(
    directory: Path,
    input_paths: Sequence[Path],
    trust_pickle: bool,
    attached: Results | None = None,
) -> tuple[list[str], list[str]]:
    """Run the report in `directory` again on `input_paths`; return its mismatches and notes.

    `attached`, the redacted results of a PDF in `directory`, replaces its results.json.
    """
    stored = attached or Results.read(directory)
    if "data" not in stored.provenance.settings and not stored.provenance.saved_data:
        raise DataError(
            "This report was made from a data frame, so there is no file to recompute it from.",
            f"Verify it without {format_option('data')}, or run it again with save_data=True.",
        )
    # A report's own copies are not searched: they would mask a missing or modified input.
    search_directories = [directory.resolve().parent, *([directory] if attached else [])]
    locator = _InputLocator(search_directories, input_paths, stored.provenance.inputs)
    plan = _RerunPlan(stored, locator, trust_pickle)
    notes = list(plan.notes)
    if plan.errors:
        return plan.errors, notes

    is_schema_1 = stored.schema_version == 1
    keys = restore_schema_1_settings(stored, plan.keys) if is_schema_1 else plan.keys
    keys = restore_segment_groups(stored, keys)
    try:
        config = validate_config(Config, restore_shuffled_folds(stored, keys))
        job = Job(config, config.data, stored.document.date)
        recomputed = run_pipeline(
            job,
            searches_slices=has_slice_search(stored),
            adapts_bins=has_adaptive_bins(stored),
            allows_fast_tuning=has_fast_tuning(stored),
            allows_sparse_input=has_sparse_input(stored),
            screens_loaded_models=has_loaded_model_screening(stored),
        ).results
    except ReporterError as error:
        if not is_schema_1:
            raise
        notes.append(
            "The data matches. No number is recomputed, because a later release rejects such "
            f"input: {error.cause}"
        )
        return [], notes

    if attached:
        recomputed = redact_omitted_sections(
            recomputed.model_copy(update={"document": stored.document})
        )
    if booster_names := list_reinterpreted_boosters(stored, recomputed):
        notes.append(
            "The data matches. No number is compared, because a later release reads the margins "
            f"or the stored threshold of {format_list(booster_names)}."
        )
        return [], notes
    skipped_paths = plan.skipped_paths + list_description_paths(stored, recomputed)
    if grade_paths := list_changed_grade_paths(stored, recomputed):
        skipped_paths += grade_paths
        notes.append(
            "Not compared, because a later release changed the back-test by grade: "
            f"{format_list(grade_paths)}."
        )
    if not is_schema_1 and (tie_paths := list_changed_tie_paths(stored, recomputed)):
        skipped_paths += tie_paths
        notes.append(
            "Not compared, because a later release changed the test of tied scores or the rounding "
            f"of score bands: {format_list(tie_paths)}."
        )
    if importance_paths := list_unscreened_importance_paths(stored, recomputed):
        skipped_paths += importance_paths
        notes.append(
            "Not compared, because a later release screens the features before it measures their "
            f"importance: {format_list(importance_paths)}."
        )
    if drift_paths := list_omitted_feature_drift_paths(stored, recomputed):
        skipped_paths += drift_paths
        notes.append(
            "Not compared, because a later release measures the drift of any number of features: "
            "monitoring.feature_drift, and the inputs that moved."
        )
    if has_new_value_blocker(stored, recomputed):
        skipped_paths.append("recommendation")
        notes.append(
            "Not compared, because a later release weighs the value caught: recommendation."
        )
    if not is_schema_1 and has_new_cost_test(stored, recomputed):
        stored, recomputed = (remove_checks(x, "cutoff", "overall") for x in (stored, recomputed))
        notes.append(
            "Not compared, because a later release tests the cut-off on cost: the cut-off checks."
        )
    if not is_schema_1 and (revised_paths := list_revised_paths(stored, recomputed)):
        skipped_paths += revised_paths
        notes.append(
            "Not compared, because a later release changed what blocks a recommendation, the "
            f"leakage screening or a degenerate calibration fit: {format_list(revised_paths)}."
        )
    for code, scope in [] if is_schema_1 else list_revised_checks(stored, recomputed):
        stored, recomputed = (remove_checks(x, code, scope) for x in (stored, recomputed))
        notes.append(
            f"Not compared, because a later release changed the checks: {code} (scope {scope})."
        )
    if stored.findings_log is None or "checks" in skipped_paths:
        skipped_paths.append("findings_log")
    pairs = [p for p in pair_values(stored, recomputed) if not p.has_path_prefix(skipped_paths)]
    if plan.uses_saved_data:
        pairs = [pair for pair in pairs if not _LINE_NUMBER_PATTERN.match(pair.path)]
    if is_schema_1:
        pairs = [pair for pair in pairs if not is_reworded_field(pair.path)]
        method_by_path = {
            pair.path: find_changed_method(pair.path, stored, recomputed)
            for pair in pairs
            if not pair.is_match
        }
        if methods := dict.fromkeys(filter(None, method_by_path.values())):
            names = format_list(methods, max_items=len(methods))
            notes.append(f"Not compared, because a later release changed the method: {names}.")
        pairs = [pair for pair in pairs if not method_by_path.get(pair.path)]
    # Changed rows explain every other mismatch, so they are reported alone.
    mismatches = [
        f"the {role} input has other rows than when the report was made"
        for role in plan.queried_roles
        if _list_hashes(stored, role) != _list_hashes(recomputed, role)
    ] or [
        f"{pair.path} is {pair.stored}, but recomputes as {pair.recomputed}"
        for pair in pairs
        if not pair.is_match
    ]
    if not mismatches:
        notes.append(f"The data matches, and so do all {len(pairs):,} recomputed values.")
    elif recomputed.provenance.versions != stored.provenance.versions:
        notes.append("The report was made with other versions, which may explain this.")
    if mismatches and attached and not {"rating", "segments"} <= stored.document.included_sections:
        notes.append(
            "A PDF without the sections rating or segments withholds master_scale or "
            "reference_groups. If the run used either, verify the report directory instead."
        )
    return mismatches, notes


def _list_hashes(results: Results, role: str) -> list[str]:
    return [file.sha256 for file in results.provenance.inputs if file.role == role]


def _describe_missing_input(record: InputFile, has_saved_copy: bool) -> str:
    role, option = record.role, format_option("data")
    if not is_url(record.name):
        version = "" if record.table_version is None else f" at version {record.table_version}"
        description = f"the {role} file {record.name}{version}"
        return f"no {option} file is {description}, with SHA-256 {record.sha256}"
    if has_saved_copy:
        return f"no {option} file is {SAVED_FILE_NAMES[role]}, the saved copy of {record.name}"
    return (
        f"the {role} input is {record.name}, which can be verified only if the report is made "
        f"with {format_option('save_data', True)}"
    )


class _InputLocator:
    """Finds inputs by hash: in `input_paths`, or by name next to those or to the report."""

    def __init__(
        self,
        search_directories: Sequence[Path],
        input_paths: Sequence[Path],
        records: Sequence[InputFile],
    ) -> None:
        for path in input_paths:
            if not path.exists():
                raise DataError(f"{path} does not exist.", "Check the path.")
        self._input_paths = input_paths
        self._search_directories = [*(p.parent for p in input_paths), *search_directories]
        self._records = records

    def find_input(self, role: str, name: str) -> Path | None:
        """Return a path whose SHA-256 is that recorded for the input `name` in `role`."""
        expected_hashes = {r.sha256 for r in self._records if (r.role, r.name) == (role, name)}
        candidates = list(self._input_paths)
        # The data must be named explicitly, so that an intact copy cannot mask a modified file.
        if role != "data":
            candidates += [directory / Path(name).name for directory in self._search_directories]
        for candidate in candidates:
            path = candidate / FILE_NAME if (candidate / FILE_NAME).is_file() else candidate
            is_readable = path.is_file() or (path.is_dir() and candidate in self._input_paths)
            if is_readable and compute_data_sha256(path) in expected_hashes:
                return path
        return None

    def find_saved_data(self, record: SavedData) -> Path | None:
        """Return a Parquet file with the content of the copy that `record` describes."""
        candidates = list(self._input_paths)
        if record.role != "data":
            name = SAVED_FILE_NAMES[record.role]
            candidates += [directory / name for directory in self._search_directories]
        return next(
            (p for p in candidates if compute_content_sha256(p) == record.content_sha256), None
        )

    def find_database(self, name: str) -> Path | None:
        """Return the SQLite file in `input_paths` that is named `name`, or else the first."""
        databases = list(filter(is_sqlite_file, self._input_paths))
        return min(databases, key=lambda path: path.name != name, default=None)


class _RerunPlan:
    """The stored settings with local paths, less the parts that cannot be run again."""

    def __init__(self, stored: Results, locator: _InputLocator, trust_pickle: bool) -> None:
        self._stored = stored
        self._locator = locator
        self._trust_pickle = trust_pickle
        # A results file must not decide whether code is run.
        overrides = {"trust_pickle": trust_pickle, "save_models": False, "save_data": False}
        self.keys: dict[str, Any] = stored.provenance.settings | overrides
        self.keys["findings"] = [finding.model_dump() for finding in stored.document.findings]
        self.skipped_paths = list(_METADATA_PATHS)
        self.notes: list[str] = []
        self.errors: list[str] = []
        self.uses_saved_data = False
        self.queried_roles: list[str] = []
        """The inputs from a database, whose hash is known only after the query."""
        for role in _QUERY_KEYS_BY_ROLE:
            self._resolve_source(role)
        if not self.errors:
            self._resolve_baseline()
            self._resolve_models()
        if "checks" in self.skipped_paths:
            # A finding may name a model that only the baseline, or only the stored run, has.
            self.keys["findings"] = []

    def _resolve_source(self, role: str) -> None:
        provenance = self._stored.provenance
        records = [record for record in provenance.inputs if record.role == role]
        if not records:
            return
        paths = [self._locator.find_input(role, record.name) for record in records]
        copies = [copy for copy in provenance.saved_data if copy.role == role]
        if all(paths):
            self.keys[role] = paths if paths[1:] else paths[0]
        elif copies and (copy_path := self._locator.find_saved_data(copies[0])):
            self._use_saved_data(role, copy_path)
        elif role != "test" and all(sources := self._find_databases(role, paths)):
            self.keys[role] = sources
            self.queried_roles.append(role)
        else:
            self.errors.append(_describe_missing_input(records[paths.index(None)], bool(copies)))

    def _find_databases(self, role: str, paths: Sequence[Path | None]) -> list[Path | None]:
        """Return `paths`, with a SQLite file for each database that `role` was read from."""
        recorded = self.keys.get(role)
        locators = recorded if isinstance(recorded, list) else [recorded]
        names = [record.name for record in self._stored.provenance.inputs if record.role == role]
        # A file's record is named as its locator; a database's also names the table or query.
        return [
            path if locator in (name, None) else self._locator.find_database(locator)
            for path, locator, name in zip(paths, locators, names, strict=True)
        ]

    def _use_saved_data(self, role: str, path: Path) -> None:
        self.uses_saved_data, self.keys[role] = True, path
        for key in _QUERY_KEYS_BY_ROLE[role]:
            self.keys.pop(key, None)
        if role == "outcomes":
            return
        data = self._stored.data
        self.keys |= {"sheet": None, "aggregate": data.aggregation is not None}
        self.skipped_paths.append("data.sha256")
        # The copy is one file, and lacks the totals and notes of the originals.
        if len(_list_hashes(self._stored, role)) > 1 or any(
            e.reason == "not_data" for e in data.set_aside
        ):
            self.skipped_paths += ["data.set_aside", "data.rows_read"]

    def _resolve_baseline(self) -> None:
        if (name := self.keys.get("baseline")) is None:
            return
        self.keys["baseline"] = self._locator.find_input("baseline", name)
        if self.keys["baseline"] is None:
            self.notes.append(
                f"Not recomputed: trends, drift and checks, which need the baseline {name}."
            )
            self.skipped_paths += ["monitoring", "characteristics", "checks", "recommendation"]
            self.skipped_paths += [f"rating.{field}" for field in _INITIAL_RATING_FIELDS]
            self.skipped_paths += [
                f"models.{model_name}.{field}"
                for model_name in self._stored.ranking
                for field in _BASELINE_DEPENDENT_FIELDS
            ]

    def _resolve_models(self) -> None:
        entries, skip_reasons = [], {}
        for entry in self.keys.get("models", []):
            # Without an explicit name, a file named "C=1.onnx" would be parsed as NAME=FILE.
            default_name = {"name": entry["model"]} if "model" in entry else {}
            model, path = validate_config(ModelConfig, default_name | entry), None
            if isinstance(model.model, Path):
                path = self._locator.find_input("model", model.model.name)
                entry = entry | {"name": model.name, "model": path}
            if (reason := self._find_skip_reason(model, path)) is None:
                entries.append(entry)
                continue
            skip_reasons[model.name] = reason
            fit = self._stored.model(model.name).fit
            if fit and fit.origin == "trained":
                # A placeholder preserves the split, and so the rows of the other models.
                entries.append({"name": model.name, "model": "dummy"})
        self.keys["models"] = entries
        if skip_reasons:
            self._skip_models(skip_reasons)

    def _find_skip_reason(self, model: ModelConfig, path: Path | None) -> str | None:
        """Return why `model`, whose file was found at `path`, cannot be run again."""
        if model.model == PYTHON_OBJECT or PYTHON_OBJECT in str(model.params):
            return "it was a Python object"
        if PYTHON_OBJECT in str([model.search, self._list_search_entries(model.name)]):
            return "its search had a Python object"
        if isinstance(model.model, Path):
            return None if path else f"its file was not given with {format_option('data')}"
        is_third_party = (
            model.model
            and not find_model_family(model.family)
            and not model.family.startswith("sklearn.")
        )
        if is_third_party and not self._trust_pickle:
            return f"importing it needs {format_option('trust_pickle', True)}"
        return None

    def _list_search_entries(self, name: str) -> list[str]:
        """Return the entries of the `search` setting that applied to the model `name`."""
        fit = self._stored.model(name).fit
        if fit is None or fit.search is None or fit.search.search_class is not None:
            return []
        parameters = fit.search.candidates[0].parameters
        family = name.partition(":")[0]
        return [
            entry
            for entry in self.keys.get("search", [])
            for model_name, parameter in map(split_search_key, parse_grid(entry))
            if model_name in ("", name, family) and parameter in parameters
        ]

    def _skip_models(self, reasons: dict[str, str]) -> None:
        """Exclude the models in `reasons`, and every value that depends on all models."""
        self.notes += [
            f"Not recomputed: {name}, because {reason}." for name, reason in reasons.items()
        ]
        paths = [*(["policy"] if self._stored.policy else []), *_CROSS_MODEL_PATHS]
        self.notes.append(f"Not recomputed: {format_list(paths)}, which involve every model.")
        self.skipped_paths += [*paths, "setup.champion"]
        self.skipped_paths += [f"models.{name}" for name in reasons]
        # The slices depend on the number of models, and on the features of all of them.
        self.skipped_paths += [
            f"models.{name}.{field}"
            for name in self._stored.ranking
            for field in ("slice_search", "weak_slices")
        ]
        for key in ("cutoffs", "review_cutoffs", "kinds", "model_classes"):
            values = self.keys.get(key, {})
            self.keys[key] = {name: value for name, value in values.items() if name not in reasons}
        if self._stored.rating is not None:
            # Which model orders and owns the grades depends on the champion.
            self.skipped_paths.append("rating")
            for model in self._stored.models:
                if model.grade_total is None:
                    fields = ("grades", "grade_total", "bands")
                    self.skipped_paths += [f"models.{model.name}.{field}" for field in fields]
        self.keys.pop("champion", None)
        remaining_names = [model.name for model in self._stored.models if model.name not in reasons]
        entries = {entry for name in remaining_names for entry in self._list_search_entries(name)}
        self.keys["search"] = sorted(entries)
        if len(reasons) == len(self._stored.models):
            self.errors.append("no model could be recomputed")
