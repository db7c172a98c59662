"""The catalog of metrics: their keys in the results, labels and ranges."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    """A metric's metadata. Reports print `label` and `description`; estimates lie in `bounds`."""

    key: str
    label: str
    description: str
    _: KW_ONLY
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 1.0)
    number_format: Literal["decimal", "share"] = "decimal"


# Threshold-free metrics. Each key has an entry in `stats.score_metrics.SCORE_METRIC_FUNCTIONS`.
SCORE_METRICS = (
    Metric("auc", "AUC", "chance that a positive case outscores a negative one"),
    Metric("gini", "Gini", "AUC doubled, less 1", bounds=(-1, 1)),
    Metric("ks", "KS", "widest gap between the score distributions of the two classes"),
    Metric("average_precision", "Average precision", "precision averaged over recall"),
    Metric(
        "brier",
        "Brier score",
        "mean squared error of the probabilities",
        higher_is_better=False,
        bounds=(0, 2),
    ),
    Metric(
        "log_loss",
        "Log loss",
        "mean negative log of the probability given to what happened",
        higher_is_better=False,
        bounds=(0, math.inf),
    ),
)

# Metrics of a confusion matrix. Each key has an entry in
# `stats.decision_metrics.DECISION_METRIC_FUNCTIONS`.
DECISION_METRICS = (
    Metric("recall", "Recall (TPR)", "share of positives that are flagged", number_format="share"),
    Metric(
        "fnr",
        "False negative rate",
        "share of positives that are missed",
        higher_is_better=False,
        number_format="share",
    ),
    Metric(
        "fpr",
        "False positive rate",
        "share of negatives flagged",
        higher_is_better=False,
        number_format="share",
    ),
    Metric(
        "tnr", "Specificity (TNR)", "share of negatives that are left alone", number_format="share"
    ),
    Metric(
        "precision", "Precision", "share of flagged cases that are positive", number_format="share"
    ),
    Metric("f1", "F1", "harmonic mean of precision and recall"),
    Metric("accuracy", "Accuracy", "share of cases given their own class", number_format="share"),
    Metric(
        "balanced_accuracy",
        "Balanced accuracy",
        "mean recall of the classes",
        number_format="share",
    ),
    Metric("mcc", "MCC", "correlation of predicted and actual class", bounds=(-1, 1)),
)

METRICS = {metric.key: metric for metric in SCORE_METRICS + DECISION_METRICS}
