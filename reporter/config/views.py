"""The configuration keys, grouped by the stage that reads them.

`Config` inherits every group. A stage annotates its parameter with its own group, so the type
checker rejects access to any other key.
"""

import codecs
import datetime
from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AliasChoices, Field, field_validator

from reporter.config.bins import BinConfig
from reporter.config.fields import (
    ByColumn,
    ByModel,
    Cost,
    FilePath,
    PathOrFrame,
    Text,
    Texts,
    make_repeatable_field,
)
from reporter.config.findings import Findings
from reporter.config.locations import Locations, Query
from reporter.config.model_classes import ModelClassesConfig
from reporter.config.models import ModelConfig, ScoreKind, number_lambdas
from reporter.config.rating import RatingConfig
from reporter.config.search import Grid
from reporter.exceptions import quote_value, suggest_name
from reporter.records import Record
from reporter.render.registry import FORMATS
from reporter.results.metadata import SECTION_NAMES, HexColor, Labels, Layout, Opinion, SignOff


class Condition(NamedTuple):
    """One row filter: `column` equals `value`, or with `is_negated` differs from it."""

    column: str
    value: str
    is_negated: bool

    @classmethod
    def from_string(cls, text: str) -> Self:
        """Parse COLUMN=VALUE or COLUMN!=VALUE."""
        left, equals, value = text.partition("=")
        column = left.removesuffix("!").strip()
        if not equals or not column or column.endswith(("<", ">")) or value.startswith("="):
            raise ValueError(f"{quote_value(text)} must be COLUMN=VALUE or COLUMN!=VALUE")
        return cls(column, value.strip(), left.endswith("!"))


class ReadConfig(Record):
    """How to parse a data file."""

    encoding: str = "utf-8"
    sheet: Text | None = None
    no_header: bool = False
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    na_values: Texts = make_repeatable_field("na_values", "na_value")

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            message = f"{quote_value(name)} is unknown; try cp1252, latin-1 or utf-16"
            raise ValueError(message) from None
        return codecs.lookup(name).name


class ModelListConfig(ModelClassesConfig):
    """The models to compare."""

    scores: Texts = make_repeatable_field("scores", "score")
    reverse_scores: Texts = make_repeatable_field("reverse_scores", "reverse_score")
    predicted: Texts = ()
    class_scores: dict[str, Texts] = {}
    models: tuple[ModelConfig, ...] = make_repeatable_field("models", "model")
    kinds: ByModel[ScoreKind] = Field(default={}, validation_alias=AliasChoices("kinds", "kind"))
    cutoffs: ByModel[float] = Field(default={}, validation_alias=AliasChoices("cutoffs", "cutoff"))
    review_cutoffs: ByModel[float] = Field(
        default={}, validation_alias=AliasChoices("review_cutoffs", "review_cutoff")
    )
    champion: Text | None = None
    search: Grid = Field(default={}, validation_alias=AliasChoices("search", "searches"))
    trust_pickle: bool = False
    features: Texts = make_repeatable_field("features", "feature")

    @field_validator("models", mode="before")
    @classmethod
    def _coerce_models(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return [
                {"name": name} | (model if isinstance(model, dict) else {"model": model})
                for name, model in value.items()
            ]
        return number_lambdas(value) if isinstance(value, list | tuple) else [value]

    @field_validator("class_scores", mode="before")
    @classmethod
    def _parse_class_scores(cls, value: Any) -> Any:
        if not isinstance(value, str | list | tuple):
            return value
        entries = [
            str(entry).partition("=") for entry in ([value] if isinstance(value, str) else value)
        ]
        columns_by_name = {name: columns.split(",") for name, equals, columns in entries if equals}
        if len(columns_by_name) < len(entries):
            raise ValueError("each entry must be NAME=COLUMN,COLUMN,… with a unique NAME")
        return columns_by_name

    @cached_property
    def model_list(self) -> tuple[ModelConfig, ...]:
        """Every model, from all the keys that can name one."""
        entries: list[object] = [
            *({"score": column} for column in self.scores),
            *({"reverse_score": column} for column in self.reverse_scores),
            *({"predicted": column} for column in self.predicted),
            *({"name": name, "class_scores": cols} for name, cols in self.class_scores.items()),
        ]
        return (*map(ModelConfig.model_validate, entries), *self.models)

    def get_kind(self, model: ModelConfig) -> ScoreKind | None:
        """Return the score kind that is configured for `model`, or None to infer it."""
        return self.kinds.get(model.name) or self.kinds.get("") or model.kind

    def get_cutoff(self, model: ModelConfig) -> float | None:
        """Return the cut-off that is configured for `model`, in its own units."""
        return self.cutoffs.get(model.name, self.cutoffs.get("", model.cutoff))

    def get_review_cutoff(self, model: ModelConfig) -> float | None:
        """Return the review cut-off that is configured for `model`, in its own units."""
        return self.review_cutoffs.get(model.name, self.review_cutoffs.get("", model.review_cutoff))


class SourceConfig(Record):
    """Which rows are read from the data, and where their outcomes come from."""

    query: Query = None
    table: Text | None = None
    aggregate: bool = False
    round_scores: Annotated[int, Field(ge=0, le=15)] | None = None
    where: Texts = make_repeatable_field("where", "wheres")
    outcomes: Locations = ()
    outcomes_query: Query = None
    unmatched_outcome: Text | None = None
    save_data: bool = False

    @field_validator("where", mode="before")
    @classmethod
    def _coerce_conditions(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return [f"{column}={label}" for column, label in value.items()]

    @field_validator("where")
    @classmethod
    def _validate_conditions(cls, conditions: tuple[str, ...]) -> tuple[str, ...]:
        for text in conditions:
            Condition.from_string(text)
        return conditions

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The parsed form of `where`."""
        return tuple(map(Condition.from_string, self.where))


class DatasetConfig(RatingConfig, SourceConfig, ModelListConfig, ReadConfig):
    """The role of each column."""

    target: Text
    positive: Text | None = None
    test: PathOrFrame | None = None
    model_column: Text | None = None
    id: Text | None = None
    drops: Texts = make_repeatable_field("drops", "drop")
    cost_fp: Cost | None = None
    cost_fn: Cost | None = None
    count: Text | None = None
    sample_weight: Text | None = None
    cluster: Text | None = None
    period: Text | None = None
    period_unit: Literal["day", "week", "month", "quarter", "year"] = "month"
    outcomes_through: Text | None = None
    outcome_lag: Annotated[int, Field(ge=0)] | None = None
    sample: Text | None = None
    reference_sample: Text | None = None
    evaluation_sample: Text | None = None
    segments: Texts = make_repeatable_field("segments", "segment")
    grade: Text | None = None
    exposure: Text | None = None
    drifts: Texts = make_repeatable_field("drifts", "drift")
    characteristics: Texts = make_repeatable_field("characteristics", "characteristic")
    bins: dict[str, BinConfig] = {}
    save_predictions: bool = False


class SplitConfig(Record):
    """Which rows train and which are evaluated."""

    test_size: Annotated[float, Field(gt=0, lt=1)] = 0.25
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 1
    test: PathOrFrame | None = None
    sample: Text | None = None
    cv: Annotated[int, Field(ge=2, le=100)] | None = None
    split: Literal["time", "random"] | None = None


class TrainingConfig(SplitConfig):
    """How to train, inspect and save models."""

    no_scale: bool = False
    calibrate: Literal["sigmoid", "isotonic"] | None = None
    sample_weight: Text | None = None
    show_points: bool = False
    robustness: bool = False
    save_models: bool = False


class FairnessConfig(Record):
    """Whether and how to test the segments for adverse impact."""

    fairness: bool = False
    favourable_class: Text | None = None
    reference_groups: ByColumn = Field(
        default={}, validation_alias=AliasChoices("reference_groups", "reference_group")
    )


class DocumentConfig(Record):
    """The text and the appearance of the report. None of these keys changes a number."""

    title: Text | None = None
    date: datetime.date | None = None
    purpose: str | None = None
    owner: str | None = None
    organisation: str | None = None
    marking: str | None = None
    logo: FilePath | None = None
    accent: HexColor = "#1f4e79"
    paper: Literal["A4", "Letter"] = "A4"
    sections: Texts = SECTION_NAMES
    commentary: dict[str, str] = {}
    findings: Findings = ()
    sign_off: SignOff = Field(default_factory=SignOff)
    labels: Labels = Field(default_factory=Labels)
    layout: Layout = "standard"
    opinion: Opinion | None = None
    document_reference: Text | None = None
    document_version: Text | None = None

    @field_validator("paper", mode="before")
    @classmethod
    def _normalize_paper(cls, value: Any) -> Any:
        return value.capitalize() if isinstance(value, str) else value

    @field_validator("sections", "commentary")
    @classmethod
    def _validate_section_names(cls, names: Collection[str]) -> Collection[str]:
        for name in names:
            if name not in SECTION_NAMES:
                remedy = suggest_name(name, SECTION_NAMES)
                raise ValueError(f"there is no section {quote_value(name)}. {remedy}")
        return names


class FormatConfig(Record):
    """The formats to render."""

    format: tuple[str, ...] = Field(
        default=("html", "pdf"), validation_alias=AliasChoices("format", "formats")
    )

    @field_validator("format", mode="before")
    @classmethod
    def _split_formats(cls, value: Any) -> Any:
        return value.lower().replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("format")
    @classmethod
    def _validate_formats(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in FORMATS:
                remedy = suggest_name(name, sorted(FORMATS))
                raise ValueError(f"there is no format {quote_value(name)}. {remedy}")
        return names


class MailConfig(Record):
    """The `[mail]` table."""

    to: Texts = ()
    sender: str | None = Field(default=None, alias="from")
    smtp: str | None = None
    user: str | None = None
    no_tls: bool = False
