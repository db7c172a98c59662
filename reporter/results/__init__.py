"""The frozen records that a report is rendered from, stored as `results.json`."""

import json
from pathlib import Path
from typing import Final, Literal, Self

from pydantic import ValidationError

from reporter.exceptions import DataError, summarize_error
from reporter.records import Record
from reporter.results.alternatives import FairnessComparison
from reporter.results.base import Omission
from reporter.results.characteristics import Characteristic
from reporter.results.checks import PRIMARY_SCOPES, STATUSES_BY_SEVERITY, Check, Status
from reporter.results.comparisons import Comparison, Recommendation, SwapSet
from reporter.results.findings_log import LogEntry
from reporter.results.metadata import DataSummary, DocumentMetadata, EvaluationSetup, Provenance
from reporter.results.migrations import migrate_schema_1
from reporter.results.models import FeatureScreening, ModelResults
from reporter.results.monitoring import DistributionShift, Monitoring, PeriodMetrics
from reporter.results.policy import OperatingPolicy
from reporter.results.rating import Rating

SCHEMA_VERSION: Final = 2
FILE_NAME = "results.json"


class Results(Record):
    """Everything that a report shows, as aggregates of the input rows."""

    schema_version: Literal[1, 2] = SCHEMA_VERSION
    document: DocumentMetadata
    data: DataSummary
    setup: EvaluationSetup
    models: list[ModelResults]
    """In the order of the configuration."""
    ranking: list[str]
    """Model names, best first: by AUC, then those without one by balanced accuracy."""
    recommendation: Recommendation | None = None
    """None with one model, and in a drift report."""
    comparisons: list[Comparison]
    """One for each unordered pair of models."""
    swaps: list[SwapSet]
    """One for each challenger that has a threshold; empty without a champion."""
    policy: OperatingPolicy | None = None
    """None without a budget, a review cut-off, exposures or rare events."""
    fairness_comparison: FairnessComparison | None = None
    """None unless fairness is assessed for several models."""
    features: FeatureScreening | None
    """None unless features were screened for training."""
    monitoring: Monitoring
    rating: Rating | None = None
    """None without a grade column, and with more than two classes."""
    characteristics: list[Characteristic] = []
    checks: list[Check]
    """Sorted by severity, worst first."""
    findings_log: list[LogEntry] | None = None
    """Worst first; None if the release had no findings log."""
    not_assessed: list[Omission]
    """The analyses that the input did not support."""
    provenance: Provenance

    def __repr__(self) -> str:
        ranking = ", ".join(map(repr, self.ranking[:5])) + (", …" if self.ranking[5:] else "")
        return (
            f"Results(status={self.status!r}, ranking=[{ranking}], "
            f"findings=<{len(self.findings)} items>, checks=<{len(self.checks)} items>, …)"
        )

    def model(self, name: str) -> ModelResults:
        """Return the results of the model `name`; raise `KeyError` if there is none."""
        return {model.name: model for model in self.models}[name]

    def get_comparison(self, first: str, second: str) -> Comparison | None:
        """Return the comparison of two models, named in either order, or None if there is none."""
        return next(
            (pair for pair in self.comparisons if {pair.a, pair.b} == {first, second}), None
        )

    @property
    def ranked_models(self) -> list[ModelResults]:
        """`models` in the order of `ranking`."""
        return [self.model(name) for name in self.ranking]

    @property
    def findings(self) -> list[Check]:
        """The checks that need attention, worst first."""
        return [check for check in self.checks if check.is_finding]

    @property
    def is_drift_report(self) -> bool:
        """Whether performance was not assessed, because no evaluation row has a mature outcome."""
        return self.data.rows_evaluated == 0

    @property
    def status(self) -> Status:
        """The status of the worst finding; else green, or "not_assessed" in a drift report."""
        statuses = {check.status for check in self.findings}
        default: Status = "not_assessed" if self.is_drift_report else "green"
        return next((status for status in STATUSES_BY_SEVERITY if status in statuses), default)

    @property
    def has_inconclusive_primary_check(self) -> bool:
        """Whether a check on all rows, a sample or the latest period is inconclusive."""
        return any(check.is_inconclusive and check.scope in PRIMARY_SCOPES for check in self.checks)

    @property
    def has_immature_outcomes(self) -> bool:
        """Whether the events of the last periods appear to be incomplete."""
        return any(check.code == "immature_outcomes" for check in self.findings)

    def is_reversal_suspected(self, name: str) -> bool:
        """Return whether the model `name` ranks all rows significantly worse than chance."""
        key = "reversed_score", name, "overall"
        return any((check.code, check.model, check.scope) == key for check in self.findings)

    @property
    def has_screened_loaded_model(self) -> bool:
        """Whether the leakage of any feature of a loaded model was measured."""
        return any(
            feature.auc_alone is not None
            for model in self.models
            for feature in (model.fit and model.fit.screened_features) or ()
        )

    def is_leakage_suspected(self, name: str) -> bool:
        """Return whether a finding of leakage, or of a perfect score, concerns the model `name`."""
        fit = self.model(name).fit
        # A finding about the features concerns the models that were trained on them.
        model_names = (name, None) if fit and fit.origin == "trained" else (name,)
        codes = ("leakage", "perfect_score")
        return any(check.code in codes and check.model in model_names for check in self.findings)

    def list_comparable_periods(self, model: ModelResults) -> list[PeriodMetrics]:
        """Return the periods of `model` up to its latest, without thin ones and partial weeks."""
        if model.stability is None:
            return []
        latest, periods = model.stability.latest, []
        thin_names = {period.name for period in self.monitoring.periods if period.is_thin}
        for period in model.periods:
            if period.name == latest.name:
                break
            if period.name not in thin_names and not period.is_partial_week:
                periods.append(period)
        return [*periods, latest]

    def get_input_shifts(self, check: Check) -> dict[str, DistributionShift]:
        """Return each input's shift; a characteristic's is in the period of `check`, if any."""
        drifts = (*self.monitoring.feature_drift, *self.monitoring.drift)
        shifts = {drift.column: drift.shift for drift in drifts if drift.shift}
        for characteristic in self.characteristics:
            period = characteristic.get_period(check.subject) if check.scope == "period" else None
            if shift := period.shift if period else characteristic.drift.shift:
                shifts[characteristic.column] = shift
        return shifts

    def fails(self, level: Literal["amber", "red"]) -> bool:
        """Return whether a check reached `level`, or a user's limit could not be assessed."""
        return any(
            level == "amber"
            or check.status != "amber"
            or (check.code == "lost_check" and check.set_by_user)
            for check in self.findings
        )

    def to_json(self) -> bytes:
        """Return the content of `results.json`, encoded as UTF-8."""
        # Omit the defaults of fields that an older schema lacks: they would look like results.
        is_older_schema = self.schema_version < SCHEMA_VERSION
        return self.model_dump_json(exclude_unset=is_older_schema).encode() + b"\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a `results.json`, or the one in the report directory `path`.

        Results of an older schema are migrated, and keep their `schema_version`. Raise `DataError`
        if the file is unreadable, invalid or of a newer schema.
        """
        file = path / FILE_NAME if path.is_dir() else path
        remedy = f"Pass a report directory, or the {FILE_NAME} that `reporter run` wrote in one."
        try:
            stored = json.loads(file.read_bytes())
        except (OSError, ValueError) as error:
            raise DataError(f"{file} cannot be read: {summarize_error(error)}.", remedy) from error
        version = stored.get("schema_version") if isinstance(stored, dict) else None
        if not isinstance(version, int):
            raise DataError(
                f"{file} is not a results file: it has no integer schema_version.", remedy
            )
        if version > SCHEMA_VERSION:
            raise DataError(
                f"{file} has schema_version {version}; this release reads up to {SCHEMA_VERSION}.",
                "Upgrade model-reporter to open it.",
            )
        try:
            results = cls.model_validate(stored)
        except ValidationError as error:
            details = error.errors()[0]
            location = ".".join(map(str, details["loc"]))
            raise DataError(
                f"{file} is damaged at {location}: {details['msg']}.", remedy
            ) from error
        if version == SCHEMA_VERSION:
            return results
        return cls.model_validate(migrate_schema_1(results.model_dump(exclude_unset=True)))
