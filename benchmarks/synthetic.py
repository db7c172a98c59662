"""Synthetic scored datasets with known population parameters, for the scenario study."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

PERIOD_COUNT = 12
MEAN_LOGIT, LOGIT_SD = -2.5, 1.3
CHARACTERISTIC_LOADINGS = {f"input_{index}": index / 10 for index in range(8)}
GRADE_EDGES = (0.02, 0.035, 0.06, 0.1, 0.17, 0.3)
SEGMENT_PROPORTIONS = {
    "region": (0.3, 0.3, 0.2, 0.2),
    "channel": (0.6, 0.25, 0.15),
    "product": (0.4, 0.25, 0.2, 0.1, 0.05),
}
CLASS_PROPORTIONS = (0.4, 0.3, 0.2, 0.1)


@dataclass(frozen=True)
class Defect:
    """A model defect in the rows that the pandas expression `where` selects; by default, none."""

    where: str = "period < 0"
    odds_factor: float = 1
    """The ratio of the true odds to the predicted odds."""
    signal: float = 1
    """The correlation of the score with the true logit."""
    logit_shift: float = 0
    """Added to both the predicted and the true logit, so the model stays calibrated."""


def draw_monitoring_frame(
    rng: np.random.Generator, rows_per_period: int, defect: Defect
) -> pd.DataFrame:
    """Return 12 periods with three segment columns and seven grades, and about 12% events."""
    row_count = PERIOD_COUNT * rows_per_period
    frame = pd.DataFrame(
        {
            name: rng.choice(len(proportions), row_count, p=proportions)
            for name, proportions in SEGMENT_PROPORTIONS.items()
        }
    )
    frame["period"] = np.repeat(np.arange(1, PERIOD_COUNT + 1), rows_per_period)
    observed, latent = rng.normal(0, LOGIT_SD, (2, row_count))
    # `defect.where` may refer to the grade before the shift.
    frame["grade"] = np.digitize(expit(MEAN_LOGIT + observed), GRADE_EDGES)
    is_affected = frame.eval(defect.where).to_numpy()
    mean_logit = MEAN_LOGIT + defect.logit_shift * is_affected
    signal = np.where(is_affected, defect.signal, 1)
    true_logit = mean_logit + signal * observed + np.sqrt(1 - signal**2) * latent
    true_logit += np.log(defect.odds_factor) * is_affected
    frame["score"] = expit(mean_logit + observed)
    frame["grade"] = np.digitize(frame["score"], GRADE_EDGES)
    frame["y"] = (rng.random(row_count) < expit(true_logit)).astype(np.int8)
    return frame


def add_validation_columns(rng: np.random.Generator, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a monitoring `frame` with a previous grade, an exposure and stable characteristics."""
    row_count, logits = len(frame), np.log(frame["score"] / (1 - frame["score"]))
    characteristics = {
        name: (loading * logits + rng.normal(size=row_count)).round(3)
        for name, loading in CHARACTERISTIC_LOADINGS.items()
    }
    return frame.assign(
        previous_grade=np.digitize(expit(logits + rng.normal(0, 0.5, row_count)), GRADE_EDGES),
        exposure=rng.lognormal(9, 1, row_count).round(),
        age=rng.integers(18, 80, row_count),
        **characteristics,
    )


def compute_master_scale() -> dict[str, float]:
    """Return each grade's mean probability in the population of `draw_monitoring_frame`."""
    scores = expit(MEAN_LOGIT + LOGIT_SD * ndtri(np.linspace(0, 1, 100_001)[1:-1]))
    grades = np.digitize(scores, GRADE_EDGES)
    return {str(grade): float(scores[grades == grade].mean()) for grade in np.unique(grades)}


def draw_multiclass_frame(
    rng: np.random.Generator, rows_per_period: int, defect: Defect
) -> pd.DataFrame:
    """Return 12 periods of four classes; `defect` applies to the score of the rarest."""
    row_count, class_count = PERIOD_COUNT * rows_per_period, len(CLASS_PROPORTIONS)
    frame = pd.DataFrame({"period": np.repeat(np.arange(1, PERIOD_COUNT + 1), rows_per_period)})
    is_affected = frame.eval(defect.where).to_numpy()
    logits = np.log(CLASS_PROPORTIONS) + rng.normal(0, LOGIT_SD, (row_count, class_count))
    logits[:, -1] += defect.logit_shift * is_affected
    true_logits, centered = logits.copy(), logits[:, -1] - logits[:, -1].mean()
    true_logits[:, -1] += is_affected * (
        np.log(defect.odds_factor) + (defect.signal - 1) * centered
    )
    frame["y"] = (true_logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    frame[[f"p_{label}" for label in range(class_count)]] = softmax(logits, axis=1)
    return frame


def draw_model_pair_frame(
    rng: np.random.Generator,
    row_count: int,
    a_parameters: tuple[float, float],
    b_parameters: tuple[float, float],
) -> pd.DataFrame:
    """Return binormal scores `a` and `b` with 10% events, and labels that flag at 10% and 12% FPR.

    `first` and `second` are the (mean, standard deviation) of the positives' scores under `a` and
    `b`. The negatives' scores are standard normal.
    """
    outcomes, shared_noise = rng.random(row_count) < 0.1, rng.normal(size=row_count)
    frame = pd.DataFrame({"y": outcomes.astype(np.int8)})
    for name, (mean, deviation), false_positive_rate in zip(
        "ab", (a_parameters, b_parameters), (0.1, 0.12), strict=True
    ):
        noise = np.sqrt(0.5) * (shared_noise + rng.normal(size=row_count))
        frame[name] = np.where(outcomes, mean + deviation * noise, noise)
        frame[f"{name}_label"] = (frame[name] > -ndtri(false_positive_rate)).astype(np.int8)
    return frame
