"""Records of one model's results, and of how it was trained."""

from typing import Literal, TypeAlias

from reporter.metrics import SCORE_METRICS
from reporter.records import Estimate, Record
from reporter.results.base import MetricsModel
from reporter.results.monitoring import (
    BaselineChange,
    GradeMetrics,
    PeriodMetrics,
    SampleMetrics,
    SegmentMetrics,
    Stability,
)
from reporter.results.performance import (
    Calibration,
    ClassCalibration,
    Cutoff,
    OneVsRest,
    OperatingPoint,
    RecommendedThreshold,
    RuleThreshold,
    ScoreBand,
    ScoreHistogram,
    ThresholdCurve,
)
from reporter.results.robustness import PartialDependence, Robustness
from reporter.results.search import SearchSummary
from reporter.results.slices import SliceSearch, WeakSlice

FastTuningMethod: TypeAlias = Literal["out_of_bag", "two_folds"]

NYSTROEM_COMPONENTS = 300
"""The number of components in the kernel approximation of a large SVM."""


class FeatureSummary(Record):
    """The screening result of one feature column."""

    name: str
    kind: Literal["number", "category", "date"]
    blanks: int
    """The number of missing values."""
    left_out: Literal["constant", "id"] | None = None
    """Why the feature was dropped before training; None if it was used."""
    auc_alone: float | None = None
    """The cross-fitted AUC of this feature as the only predictor."""
    revealed_rate: float | None = None
    """The proportion of a class with values that the other lacks; a clear majority is exempt."""


class FeatureScreening(Record):
    """The leakage screening of the features and of the train/evaluation split."""

    columns: list[FeatureSummary]
    shared_rows: int
    """Evaluation rows that equal a training row in every feature and in the outcome."""
    shared_by_chance: int
    """`shared_rows` after shuffling each column, as low-cardinality rows repeat by chance."""
    shared_clusters: int | None
    """The number of clusters with both training and evaluation rows; None without clusters."""


class PermutationImportance(Record):
    """The decrease in `FitSummary.measure` when one feature is shuffled, over three shuffles."""

    feature: str
    mean_drop: float
    """The mean decrease; `least_drop` and `greatest_drop` are the minimum and the maximum."""
    least_drop: float
    greatest_drop: float


class Coefficient(Record):
    """One coefficient of a linear model."""

    term: str
    """The model's name for the term; with the built-in preprocessing, the feature name."""
    category: str | None = None
    """The category that a one-hot term encodes."""
    indicator: Literal["blank", "rare", "pooled"] | None = None
    """What an indicator term encodes. "pooled" is the mean of terms with too few cases to name."""
    case_count: int | None = None
    """The number of cases that the term applies to."""
    label: str | None
    """The class that the coefficient belongs to; None with two classes."""
    value: float
    odds_ratio: float | None
    """exp(`value`); None unless the model is linear in the log odds."""


class BoundaryPoint(Record):
    """One row, plotted on a decision boundary."""

    x: float
    y: float
    label: int
    """The index of the row's actual class."""
    is_support_vector: bool


class DecisionBoundary(Record):
    """A model's output on a mesh over two features. Grids are indexed [y][x], ascending."""

    x_feature: str
    y_feature: str
    is_exact: bool
    """False if there are other features, which are fixed at their medians and modes."""
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    surface: list[list[float]]
    """The score; or, with more than two classes or without scores, the predicted class index."""
    level: float | None
    """The score at which the boundary is drawn; None if `surface` holds class indices."""
    margins: list[float]
    """The scores at which the margins of an SVM are drawn."""
    densities: list[list[list[float]]]
    """For each class, a grid of the proportion of all rows in each bin; small bins are zero."""
    points: list[BoundaryPoint]
    """Empty unless `EvaluationSetup.shows_points` is true."""
    row_count: int | None = None
    """The denominator of `densities`."""


class FitSummary(Record):
    """The description and the inspection of a trained or loaded estimator."""

    origin: Literal["trained", "loaded"]
    estimator: str
    """The class name of the estimator, inside any `wrappers`."""
    parameters: dict[str, str]
    preprocessing: list[str]
    """The codes of the preprocessing steps."""
    approximation: str | None = None
    """The code of the approximation that replaced the exact solver, if any."""
    converged: bool | None = None
    """None if convergence is unknown or does not apply."""
    search: SearchSummary | None = None
    """None if no parameter was searched."""
    calibration_method: Literal["sigmoid", "isotonic"] | None = None
    """How the `calibrate` option mapped the estimator's scores to probabilities."""
    fast_tuning: FastTuningMethod | None = None
    """How the training rows were scored to tune the threshold; None for the run's folds."""
    support_vectors: int | None = None
    """The number of support vectors."""
    sha256: str | None = None
    """The checksum of the model file."""
    wrappers: list[str] = []
    """The class names of the meta-estimators around `estimator`, outermost first."""
    wrapper_parameters: list[dict[str, str]] = []
    """The non-default parameters of each of `wrappers`."""
    transformers: list[str] = []
    """The user's preprocessing steps, with their parameters."""
    members: dict[str, str] = {}
    """The members of a voting or stacking ensemble by name, with their parameters."""
    properties: dict[str, str] = {}
    """Facts about the fitted model by name, such as "trees" and "formula"."""
    saved_with: str | None = None
    """The libraries and versions that wrote the model file, if it records them."""
    libraries: dict[str, str] | None = None
    """The running version of each of the model's libraries; None if the release recorded none."""
    measure: Literal["auc", "accuracy"]
    """The metric of `training_performance` and `importances`."""
    allows_sparse_input: bool = False
    """Whether a matrix of almost only zeros would be passed to the estimator in sparse format."""
    training_performance: Estimate | None = None
    importance_rows: int
    """The number of rows that `importances` were computed on."""
    importances: list[PermutationImportance]
    unmeasured_features: list[str] = []
    """The features without an importance, because a screening ranked them below the first 100."""
    coefficients: list[Coefficient]
    boundary: DecisionBoundary | None
    unseen_categories: dict[str, int] = {}
    """By feature, the number of evaluated rows with a category absent from training."""
    training_overlap: dict[Literal["evaluation", "tuning"], float] = {}
    """For a saved model: the proportion of these rows that it was trained on, beyond chance."""
    screened_features: list[FeatureSummary] | None = None
    """The features that affect a loaded model, on the evaluation rows; None if not screened."""


class ModelResults(MetricsModel):
    """The results of one model on the evaluation rows.

    Thresholds and scores are on the model's original scale. `Results.not_assessed` gives the reason
    for an analysis that is null.
    """

    required_metrics = SCORE_METRICS

    name: str
    version: str | None = None
    kind: Literal["probability", "percent", "margin", "rank", "label"]
    """The type of output: a score on one of four scales, or a predicted label."""
    reverse: bool
    """Whether a lower score means that the positive class is more likely."""
    is_constant: bool
    """Whether the output is the same for every row."""
    is_nearly_probability: bool = False
    """Whether `kind` is "rank" only because a few scores are slightly outside [0, 1]."""
    auc: Estimate
    gini: Estimate
    ks: Estimate
    average_precision: Estimate
    brier: Estimate
    log_loss: Estimate
    auc_variance: float | None = None
    fold_aucs: list[float] = []
    """The AUC in each fold; empty without cross-validation."""
    at_cutoff: Cutoff | None = None
    """The metrics at the user's or the conventional cutoff, or of the predicted classes."""
    unassessed_cutoff: float | None = None
    """The user's cutoff in a drift report, which has no `at_cutoff`."""
    recommended: RecommendedThreshold | None = None
    rules: list[RuleThreshold] = []
    """The threshold that each rule would select."""
    curve: ThresholdCurve | None = None
    """In steps of at least `min_group_size` cases, and at the chosen thresholds."""
    roc: ThresholdCurve | None = None
    """`curve` before coarsening and without thresholds; None if no steps were merged."""
    threshold_table: ThresholdCurve | None = None
    """Every distinct score. From schema 2 on, only the workbook holds it."""
    histogram: ScoreHistogram | None = None
    bands: list[ScoreBand] = []
    """Approximate deciles of the score, highest risk first."""
    calibration: Calibration | None = None
    class_calibration: list[ClassCalibration] = []
    """One entry for each class, with more than two classes."""
    one_vs_rest: OneVsRest | None = None
    fit: FitSummary | None = None
    """None for a column of scores or labels."""
    robustness: Robustness | None = None
    partial_dependence: list[PartialDependence] = []
    """Both need the `robustness` option, and a model that can be run."""
    periods: list[PeriodMetrics] = []
    """In chronological order, including those carried over from the baseline."""
    samples: list[SampleMetrics] = []
    """The reference sample first and the evaluation sample last; empty without samples."""
    segments: list[SegmentMetrics] = []
    recent_periods: str | None = None
    """The name of the window of periods that `recent_segments` covers."""
    recent_segments: list[SegmentMetrics] = []
    """`segments` in `recent_periods` only, so that a long history cannot mask a failure."""
    grade_total: GradeMetrics | None = None
    """The back-test of all grades together; None for a challenger, which has no grades."""
    grades: list[GradeMetrics] = []
    """From the lowest mean risk to the highest."""
    slice_search: SliceSearch | None = None
    """None if the model was not searched for weak slices."""
    weak_slices: list[WeakSlice] = []
    """The strongest first."""
    stability: Stability | None = None
    baseline: BaselineChange | None = None
    """None without a baseline report."""

    def convert_to_probability(self, score: float) -> float:
        """Convert `score`, of kind "probability" or "percent", to P(positive class)."""
        probability = score / 100 if self.kind == "percent" else score
        return 1 - probability if self.reverse else probability

    @property
    def has_user_cutoff(self) -> bool:
        """Whether the user set a cutoff."""
        if self.at_cutoff is None:
            return self.unassessed_cutoff is not None
        return self.at_cutoff.source == "user"

    @property
    def monitored_threshold(self) -> float | None:
        """The threshold of the latest period's flag rate."""
        return self.stability.latest.threshold if self.stability else None

    @property
    def roc_curve(self) -> ThresholdCurve | None:
        """The finest stored curve; its `thresholds` may be empty."""
        return self.roc or self.curve

    @property
    def proposed_point(self) -> OperatingPoint | None:
        """The recommended threshold if there is one, else the cutoff."""
        return self.recommended or self.at_cutoff

    @property
    def active_point(self) -> OperatingPoint | None:
        """The user's cutoff or the predicted classes if there are any, else `proposed_point`."""
        if self.at_cutoff and self.at_cutoff.source != "convention":
            return self.at_cutoff
        return self.proposed_point
