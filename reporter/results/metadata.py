"""Records of a run's input, settings and provenance."""

import datetime
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, JsonValue

from reporter.records import Record
from reporter.results.base import WeightedCount
from reporter.results.findings_log import ValidatorFinding

SECTION_NAMES = (
    "summary",
    "checks",
    "findings",
    "discrimination",
    "decisions",
    "threshold",
    "policy",
    "calibration",
    "rating",
    "gains",
    "stability",
    "characteristics",
    "segments",
    "slices",
    "models",
    "data",
    "methods",
)
"""The sections of a report, in order."""

HexColor: TypeAlias = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
ImageDataUrl: TypeAlias = Annotated[
    str, Field(pattern=r"^data:image/(png|jpeg|svg\+xml);base64,[A-Za-z0-9+/=]+$")
]
Layout: TypeAlias = Literal["brief", "standard", "full"]
ExclusionReason: TypeAlias = Literal[
    "outcome", "immature", "score", "weight", "cost", "not_data", "filter", "period", "sample"
]


class ExcludedRows(Record):
    """The rows that were excluded from the evaluation for one reason."""

    reason: ExclusionReason
    column: str | None = None
    """The column whose value caused the exclusion."""
    rows: int
    """The number of rows."""
    lines: list[int] = []
    """The line numbers of the first few rows in `file`."""
    file: str | None = None
    weight: WeightedCount | None = None
    """The number of cases that the rows represent, after counts and sampling weights."""
    class_weights: list[WeightedCount] = []
    """The part of `weight` in each class, in the order of `DataSummary.classes`."""


class MergedLabel(Record):
    """The `spellings` of a value in `column` that were all read as `label`."""

    column: str
    label: str
    spellings: list[str]


class WorkbookSheet(Record):
    """The sheet of a workbook that was read."""

    name: str
    unread_sheets: list[str]
    """The names of the workbook's other sheets."""
    hidden_row_count: int | None
    """Hidden or filtered rows among those read; None for formats other than .xlsx."""


class InputFile(Record):
    """The name and the checksum of a file that the run read."""

    role: Literal["data", "test", "outcomes", "model", "baseline", "report file", "logo"]
    name: str
    sha256: str
    sheet: WorkbookSheet | None = Field(default=None, exclude_if=lambda sheet: sheet is None)
    table_version: int | None = Field(default=None, exclude_if=lambda version: version is None)
    """The version of a Delta table that was read."""


class SavedData(Record):
    """A copy of an input's columns in use, which `save_data` writes into the report directory."""

    role: Literal["data", "test", "outcomes"]
    content_sha256: str
    """The hash of the column names and values, which does not depend on the order of the rows."""


class OutcomeJoin(Record):
    """The reconciliation of the data with a separate source of outcomes."""

    keys: list[str]
    """The id column, and the period column if both sources have it."""
    outcome_rows: int
    """The rows of the outcomes source."""
    matched: int
    """The rows of the data whose key is in the outcomes source."""
    pending: int
    """The other rows of the data, unless `unmatched_outcome` gives them a class."""
    defaulted: int
    """The rows of the data that were given the class `unmatched_outcome`."""
    orphaned: int
    """The distinct keys of the outcomes source that match no row of the data."""
    duplicates: int
    """The rows of the outcomes source that repeat the key and the outcome of another."""
    unmatched_outcome: str | None
    orphan_rate: float
    """Among the outcome rows, other than those of periods that the data does not cover."""
    rows_per_outcome: float
    """The mean number of cases in the data that one matched key gives its outcome to."""


class SampleExclusion(Record):
    """The highest rate of exclusions in one sample: in all its rows, or in one class."""

    sample: str
    label: str | None
    """The class; None for all rows."""
    rate: float


class SourceAggregation(Record):
    """How the database or Spark grouped the rows before they were evaluated."""

    group_count: int
    score_decimals: int | None
    """The decimals to which scores were rounded first; None if the evaluation is exact."""


class DataSummary(Record):
    """The evaluated data, with row counts that reconcile.

    `rows_read` plus `rows_added` equals the sum of the rows in `set_aside`, `rows_folded`,
    `rows_purged`, `rows_other_samples`, `rows_training` and `rows_evaluated`.
    """

    file: str
    sha256: str
    target: str
    """The name of the outcome column."""
    rows_read: int
    set_aside: list[ExcludedRows]
    """The excluded rows, by reason and column."""
    rows_folded: int
    """In long-form input, the rows after the first of each case, which the pivot removes."""
    rows_added: int
    """The copies made by repeating each row `count` times, which training requires."""
    rows_training: int
    rows_evaluated: int
    classes: list[str]
    """The class labels. With two classes, the positive one is last."""
    positive: str | None
    """The label of the positive class; None with more than two classes."""
    class_totals: list[WeightedCount]
    """The evaluated cases of each class, after counts and sampling weights."""
    smallest_class: float
    """The effective number of evaluated cases in the smallest class that occurs."""
    merged_labels: list[MergedLabel]
    weight_read: WeightedCount | None = None
    """The number of cases read, before any row is excluded."""
    class_weights_read: list[WeightedCount] = []
    """The part of `weight_read` in each class."""
    rows_duplicated: int | None = None
    """Rows that equal an earlier row in the id and every column in use; None without an id."""
    rows_with_repeated_id: int | None = None
    """Rows whose id occurs earlier in the same period."""
    no_flag_cost: float | None = None
    """The total cost of flagging none of the evaluated rows; None without costs."""
    rows_purged: int = 0
    """Rows dropped from a split by time, so that no cluster is on both sides."""
    rows_other_samples: int = 0
    """Rows with an outcome that are in neither the reference nor the evaluation sample."""
    has_known_classes: bool = True
    """False if `classes` and `positive` are provisional, because no outcome names them yet."""
    join: OutcomeJoin | None = None
    sample_exclusions: list[SampleExclusion] = []
    aggregation: SourceAggregation | None = None

    @property
    def case_count(self) -> float:
        """The number of evaluated cases, after counts and sampling weights."""
        return sum(self.class_totals)

    @property
    def class_proportions(self) -> list[float]:
        """The proportion of the evaluated cases in each class."""
        return [total / self.case_count for total in self.class_totals]


class SignOff(Record):
    """The names of the people who prepared, reviewed and approved the report."""

    prepared: str | None = None
    reviewed: str | None = None
    approved: str | None = None


class Labels(Record):
    """The user's words for the report's sentences. Nouns are singular."""

    positive: str | None = None
    """A case of the positive class, such as "default"."""
    negative: str | None = None
    case: str | None = None
    flagged: str | None = None
    """The participle for a positive prediction, such as "declined"."""
    positive_plural: str | None = None
    """By default, a plural is derived by the rules of English."""
    negative_plural: str | None = None
    case_plural: str | None = None


class Opinion(Record):
    """The validator's own judgment. It never changes a status."""

    outcome: Annotated[str, Field(min_length=1, max_length=80)]
    """A short phrase, such as "Fit for use, with conditions"."""
    text: str = ""
    """Plain text, with a blank line between paragraphs."""


class DocumentMetadata(Record):
    """The front matter and the presentation settings of the report."""

    title: str
    date: datetime.date
    purpose: str | None
    owner: str | None
    organisation: str | None
    marking: str | None
    """The protective marking, such as "Confidential"."""
    logo: ImageDataUrl | None
    accent: HexColor
    """The accent color."""
    paper: Literal["A4", "Letter"]
    sections: list[str]
    """The members of `SECTION_NAMES` that the report includes."""
    commentary: dict[str, str]
    """The user's text, by section name."""
    findings: list[ValidatorFinding] = []
    """As the report file lists them; `Results.findings_log` has their states."""
    sign_off: SignOff
    labels: Labels = Labels()
    layout: Layout = "standard"
    opinion: Opinion | None = None
    document_reference: str | None = None
    """The identifier of the report in the user's document register."""
    document_version: str | None = None

    @property
    def included_sections(self) -> set[str]:
        """`sections`, and those that were once a part of a listed one."""
        successors = {"calibration": "rating", "methods": "checks"}
        return {*self.sections, *(successors[key] for key in self.sections if key in successors)}


class Limit(Record):
    """The (low, high) bounds outside which a check is amber or red. A null bound is open."""

    amber: tuple[float | None, float | None]
    red: tuple[float | None, float | None]
    set_by_user: bool
    """Whether the bounds come from the configuration instead of a built-in default."""


class SegmentBins(Record):
    """The bins of a numeric segment, which later reports of the series reuse."""

    edges: tuple[float, ...]
    """Interior and ascending. A value that equals an edge is in the bin above it."""
    special_values: tuple[float, ...]
    labels: tuple[str, ...]
    """The group names, in numeric order."""


class EvaluationSetup(Record):
    """The resolved settings that determine how the numbers were computed."""

    design: Literal["all rows", "hold-out", "test file", "samples", "cross-validation"]
    """How the evaluation rows were separated from the training rows."""
    folds: int | None
    """The number of folds; None without cross-validation."""
    seed: int
    rule: str
    """The threshold rule, such as "youden" or "max-fpr=0.05"."""
    cap_on_bound: bool
    """Whether the rule's cap applies to a confidence bound instead of the estimate."""
    margin: float
    """The equivalence margin: the smallest difference in AUC that counts as better."""
    champion: str | None
    cost_fp: float | str | None
    """The cost of a false positive, or the name of the column that holds it."""
    cost_fn: float | str | None
    """The cost of a false negative, or the name of the column that holds it."""
    count: str | None
    """The name of the column of frequency weights."""
    sample_weight: str | None
    """The name of the column of sampling weights."""
    cluster: str | None
    """The name of the column that groups dependent rows."""
    grade: str | None
    """The name of the column of rating grades."""
    shows_points: bool
    """Whether decision boundaries include individual rows."""
    limits: dict[str, Limit]
    """The configurable limits, by check code."""
    min_group_size: int | None = None
    """The minimum number of cases in a disclosed group; None in schema 1."""
    split: Literal["time", "random"] | None = None
    """How the hold-out was chosen. With `folds`, "time" means forward chaining."""
    is_cluster_from_id: bool = False
    """Whether `cluster` is the id column, used because ids repeat."""
    outcomes_through: str | None = None
    """The last period whose outcomes the user declared complete."""
    outcome_lag: int | None = None
    """The number of latest periods that the user declared immature."""
    sample: str | None = None
    """The name of the column of samples."""
    reference_sample: str | None = None
    """The sample that trains and tunes; None without a sample column or a test file."""
    evaluation_sample: str | None = None
    """The sample that holds the evaluation rows."""
    favourable_class: str | None = None
    """The label of the favorable decision; None unless fairness is assessed."""
    reference_groups: dict[str, str] = {}
    """The reference groups that the user chose, by segment column."""
    segment_bins: dict[str, SegmentBins] | None = None
    """By binned segment column; None if the release did not bin segments."""
    min_band_size: int | None = None
    """The cases that a score band needs; None if the release always used deciles."""
    method_revision: int = 0
    """The `METHOD_REVISION` of the release; see `commands/method_changes.py`."""

    @property
    def has_declared_maturity(self) -> bool:
        """Whether the user said which periods are mature."""
        return self.outcomes_through is not None or self.outcome_lag is not None


class Provenance(Record):
    """The inputs, settings and software versions that reproduce the run."""

    inputs: list[InputFile]
    settings: dict[str, JsonValue]
    """The report file's keys as resolved, with base names for paths."""
    command: str | None
    """The equivalent command line; None if the run received Python objects."""
    versions: dict[str, str]
    """The version of each library, by name."""
    saved_data: list[SavedData] = []
