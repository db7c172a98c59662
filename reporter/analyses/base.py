"""The interface between an analysis and the run.

To add an analysis, define its record and an `Analysis` in a new module, list it in
`registry.ANALYSES`, and store its result with a keyword argument in that module.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Self, TypeAlias, TypeVar, cast

from reporter.analyses.budgets import PolicyOptions
from reporter.analyses.evaluation import Evaluation
from reporter.analyses.fairness import FairnessOptions
from reporter.analyses.omissions import OmissionLog
from reporter.analyses.timeline import Timeline
from reporter.arrays import Column
from reporter.config.bins import BinConfig
from reporter.predictions import PerturbedOutputs, Predictions, Role
from reporter.results import Results
from reporter.results.monitoring import PeriodCounts
from reporter.results.robustness import PartialDependence

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)

Requirement: TypeAlias = Callable[["AnalysisContext"], bool]
"""A predicate for a column or a condition that an analysis needs."""


@dataclass(frozen=True, eq=False)
class Analysis(Generic[Result_co]):
    """A computation that follows the core evaluation, and the requirements for running it."""

    compute: Callable[["AnalysisContext"], Result_co | None]
    """Returns None if the data cannot support a result, and then logs the reason."""
    requires: Sequence[Requirement] = ()
    """If any is false, the analysis does not apply to the run and is skipped without a log."""


@dataclass(frozen=True)
class RatingOptions:
    """The settings of the analyses of grades."""

    asset_correlation: float = 0.0
    champion: str | None = None
    """The model that assigned the grades. If None, every model is back-tested on them."""
    previous_grade_column: str | None = None


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """The settings and the properties of the dataset that analyses read."""

    run_name: str
    """The name of the only period if the data has no period column."""
    baseline: Results | None
    resets_reference: bool
    periods: list[PeriodCounts]
    has_test_file: bool
    is_split_by_time: bool
    grade_column: str | None
    rating: RatingOptions = RatingOptions()
    fairness: FairnessOptions | None
    margin: float
    policy: PolicyOptions | None = None
    """None skips the analysis of the operating policy."""
    features: Mapping[str, Column] = field(default_factory=dict)
    """The numeric and categorical inputs of the models that were run, on all rows."""
    searches_slices: bool = True
    adapts_bins: bool = True
    """See `EvaluationOptions.adapts_bins`."""
    min_group_size: int = 1
    bins: Mapping[str, BinConfig] = field(default_factory=dict)
    """The user's bins, by column."""
    perturbed_outputs: Mapping[str, PerturbedOutputs] = field(default_factory=dict)
    partial_dependence: Mapping[str, list[PartialDependence]] = field(default_factory=dict)
    """Both are by model name, and empty without the `robustness` option."""


@dataclass(frozen=True, eq=False)
class AnalysisContext:
    """The inputs of an analysis, including the results of the analyses that ran before it."""

    predictions: Predictions
    """All rows, whatever their role."""
    held_out: Predictions
    """The evaluation rows, and the rows whose outcome is pending."""
    evaluation: Evaluation
    timeline: Timeline
    options: AnalysisOptions
    omissions: OmissionLog = field(default_factory=OmissionLog)
    _results: dict[Analysis[object], object] = field(default_factory=dict)

    @classmethod
    def from_evaluation(
        cls, predictions: Predictions, evaluation: Evaluation, options: AnalysisOptions
    ) -> Self:
        """Create the context in which no analysis has run."""
        held_out = predictions.select_rows(predictions.is_held_out)
        samples, reference_sample = predictions.samples, None
        # The training rows of a random hold-out are not earlier than the other rows.
        is_ordered = options.is_split_by_time or (options.has_test_file and options.periods)
        if samples is not None and not options.has_test_file:
            monitored = predictions.select_rows(samples.find_monitored_rows(predictions.periods))
            reference_sample = predictions.select_rows(samples.is_reference)
        elif is_ordered and not predictions.has_later_tuning_rows:
            monitored = predictions.select_roles(Role.TUNING, Role.EVALUATION, Role.PENDING)
        elif predictions.periods is None:
            # No training row is compared, so the scores of the final fit are monitored.
            models = tuple(replace(model, drift_output=None) for model in held_out.models)
            monitored = replace(held_out, models=models)
        else:
            monitored = held_out
        sparse_periods = {period.name for period in options.periods if period.is_thin}
        timeline = Timeline(
            monitored, options.run_name, options.resets_reference, sparse_periods, reference_sample
        )
        return cls(predictions, held_out, evaluation, timeline, options)

    def run_analysis(self, analysis: Analysis[object]) -> None:
        """Compute and store the result of `analysis`, or None if a requirement is not met."""
        is_applicable = all(requirement(self) for requirement in analysis.requires)
        self._results[analysis] = analysis.compute(self) if is_applicable else None

    def get_result(self, analysis: Analysis[Result]) -> Result | None:
        """Return the result of `analysis`, or None if it was skipped or omitted."""
        if analysis not in self._results:
            raise LookupError(f"{analysis} has not run: list it in ANALYSES before its dependents.")
        return cast(Result | None, self._results[analysis])

    def require_result(self, analysis: Analysis[Result]) -> Result:
        """Return the result of an analysis that has one in every run."""
        result = self.get_result(analysis)
        assert result is not None
        return result

    def get_model_result(self, analysis: Analysis[Sequence[Result]], index: int) -> Result | None:
        """Return the entry for model `index` of an analysis that has one entry per model."""
        results = self.get_result(analysis)
        return None if results is None else results[index]
