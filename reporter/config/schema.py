"""The whole configuration of a run, which options, report files and keywords all build."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from reporter.config.fields import FilePath
from reporter.config.limits import Limits
from reporter.config.locations import Locations
from reporter.config.models import validate_unique_names
from reporter.config.views import (
    DatasetConfig,
    DocumentConfig,
    FairnessConfig,
    FormatConfig,
    MailConfig,
    TrainingConfig,
)
from reporter.exceptions import ConfigError
from reporter.options import format_option
from reporter.rules import Rule
from reporter.text import format_list

_MUTUALLY_EXCLUSIVE_KEYS = (
    ("cv", "test", "sample"),
    ("query", "table"),
    ("outcomes_through", "outcome_lag"),
)
_DEPENDENCIES = (
    # The key, the key that it requires, and what the value of that one is.
    ("outcomes_through", "period", "the column that holds the periods"),
    ("outcome_lag", "period", "the column that holds the periods"),
    ("fairness", "segments", "the column that holds the groups"),
    ("outcomes", "id", "the column that identifies a case in both sources"),
    ("outcomes_query", "id", "the column that identifies a case in both sources"),
    ("master_scale", "grade", "the column that holds the grades"),
    ("previous_grade", "grade", "the column that holds the current grades"),
    ("reference_sample", "sample", "the column that holds the samples"),
    ("evaluation_sample", "sample", "the column that holds the samples"),
)


class Config(FormatConfig, DocumentConfig, FairnessConfig, TrainingConfig, DatasetConfig):
    """Every public key, in one flat namespace. Those declared here serve the pipeline itself."""

    data: Locations = ()
    threshold: str | None = None
    cap_on_bound: bool = False
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.01
    baseline: FilePath | None = None
    rebase: bool = False
    limits: Limits = Field(default_factory=Limits)
    fail_on: Literal["amber", "red"] | None = None
    templates: FilePath | None = None
    min_group_size: Annotated[int, Field(ge=1)] = 5
    out: FilePath | None = None
    overwrite: bool = False
    mail: MailConfig = Field(default_factory=MailConfig)

    @property
    def rule(self) -> Rule:
        """The threshold rule; by default Youden's, or the cost rule if there are costs."""
        default = "youden" if self.cost_fp is None else "cost"
        return Rule.from_string(self.threshold or default)

    @field_validator("threshold")
    @classmethod
    def _normalize_rule(cls, text: str | None) -> str | None:
        return None if text is None else str(Rule.from_string(text))

    @model_validator(mode="after")
    def _validate_models(self) -> Self:
        models = self.model_list
        if not models:
            raise ConfigError(
                "No model was given.",
                f"Name a column of scores with {format_option('scores')}, or a model to train "
                f"with {format_option('models')}.",
            )
        validate_unique_names(models)
        has_single_score = len(models) == 1 and len(models[0].score_columns) == 1
        if self.model_column and not (self.id and has_single_score):
            raise ConfigError(
                f"Long form requires {format_option('model_column')}, {format_option('id')} and "
                f"a single column in {format_option('scores')}.",
                "Give those three, and no other model.",
            )
        return self

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        costs = (self.cost_fp, self.cost_fn)
        if None in costs and (self.rule.name == "cost" or costs != (None, None)):
            raise ConfigError(
                f"Costs require both {format_option('cost_fp')} and {format_option('cost_fn')}.",
                "Give each a number or a column.",
            )
        for keys in _MUTUALLY_EXCLUSIVE_KEYS:
            if len(conflict := [format_option(key) for key in keys if self._is_set(key)]) > 1:
                raise ConfigError(f"{format_list(conflict)} are mutually exclusive.", "Choose one.")
        for key, required_key, description in _DEPENDENCIES:
            if self._is_set(key) and not self._is_set(required_key):
                raise _make_dependency_error(format_option(key), required_key, description)
        if self.split == "time" and not self.period:
            option = format_option("split", "time")
            raise _make_dependency_error(option, "period", "the column that holds the periods")
        if self.unmatched_outcome is not None and not (self.outcomes or self.outcomes_query):
            option = format_option("unmatched_outcome")
            raise _make_dependency_error(option, "outcomes", "the source that lists the events")
        if self.reference_groups.keys() - {*self.segments}:
            raise ConfigError(
                f"{format_option('reference_groups')} names a column that is not in "
                f"{format_option('segments')}.",
                "Write it as COLUMN=VALUE, with the column of a segment.",
            )
        return self

    def _is_set(self, key: str) -> bool:
        return bool(dict(self)[key] != Config.model_fields[key].default)


def _make_dependency_error(option: str, required_key: str, description: str) -> ConfigError:
    return ConfigError(
        f"{option} requires {format_option(required_key)}.", f"Add it, with {description}."
    )
