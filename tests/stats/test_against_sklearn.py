"""Metrics on random inputs with ties, compared with scikit-learn and brute-force references."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from tests.support import compute_model_results, expit, make_scores_frame


@st.composite
def draw_scores_frame(draw):
    """Draw outcomes `y` with both classes, discretized scores `s` and weights `w`."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    row_count, level_count = draw(st.integers(4, 80)), draw(st.sampled_from([3, 8, 1000]))
    outcomes = np.array([0, 1, *rng.integers(0, 2, row_count - 2)])
    probabilities = expit(rng.normal(outcomes * draw(st.floats(-1, 3)), 1))
    scores = (np.floor(probabilities * level_count) + 1) / (level_count + 1)
    return pd.DataFrame({"y": outcomes, "s": scores, "w": rng.integers(1, 9, row_count) / 4})


def approx_exact(expected):
    return pytest.approx(expected, abs=1e-12, nan_ok=True)


def get_value(estimate):
    return np.nan if estimate.value is None else estimate.value


def assert_decision_matches(decision, actual, predicted, weights):
    options = {"sample_weight": weights}
    matrix = metrics.confusion_matrix(actual, predicted, **options)
    assert np.array(decision.confusion_matrix) == approx_exact(matrix)
    assert decision.accuracy.value == approx_exact(
        metrics.accuracy_score(actual, predicted, **options)
    )
    balanced = metrics.balanced_accuracy_score(actual, predicted, **options)
    assert decision.get_metric("balanced_accuracy").value == approx_exact(balanced)
    assert (decision.get_metric("mcc").value or 0) == approx_exact(
        metrics.matthews_corrcoef(actual, predicted, **options)
    )
    options["zero_division"] = np.nan
    by_class = metrics.precision_recall_fscore_support(actual, predicted, **options)
    class_metrics = [
        (*map(get_value, (row.precision, row.recall, row.f1)), row.support)
        for row in decision.per_class
    ]
    assert np.array(class_metrics) == approx_exact(np.transpose(by_class))
    for name in ("macro", "weighted"):
        means = metrics.precision_recall_fscore_support(actual, predicted, average=name, **options)
        assert tuple(getattr(decision, name).model_dump().values()) == approx_exact(means[:3])
    average = "binary" if len(matrix) == 2 else "macro"
    expected_rates = metrics.precision_recall_fscore_support(
        actual, predicted, average=average, **options
    )
    assert tuple(
        map(get_value, (decision.precision, decision.recall, decision.f1))
    ) == approx_exact(expected_rates[:3])


@given(draw_scores_frame(), st.booleans())
def test_binary_metrics(frame, is_weighted):
    model = compute_model_results(frame, scores="s", sample_weight="w" if is_weighted else None)
    weights = frame.w if is_weighted else None
    for key, function in {
        "auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "brier": metrics.brier_score_loss,
        "log_loss": metrics.log_loss,
    }.items():
        assert model.get_metric(key).value == approx_exact(
            function(frame.y, frame.s, sample_weight=weights)
        )
    fpr, recall, _ = metrics.roc_curve(
        frame.y, frame.s, sample_weight=weights, drop_intermediate=False
    )
    assert model.ks.value == approx_exact(np.abs(recall - fpr).max())
    points = list(dict.fromkeys(zip(model.roc_curve.fpr, model.roc_curve.recall, strict=True)))
    assert np.array(points) == approx_exact(np.column_stack([fpr, recall])[1:])
    for point in filter(None, (model.at_cutoff, model.recommended)):
        flagged = (frame.s >= point.threshold).astype(int)
        assert_decision_matches(point, frame.y, flagged, weights)
        assert list(frame.s >= point.rounded_threshold) == list(flagged)
        rates = metrics.confusion_matrix(frame.y, flagged, sample_weight=weights, normalize="true")
        assert [
            point.get_metric(key).value for key in ("tnr", "fpr", "fnr", "recall")
        ] == approx_exact(rates.ravel())


@given(st.integers(0, 10**6), st.integers(3, 6))
def test_multiclass_metrics(seed, class_count):
    rng = np.random.default_rng(seed)
    outcomes = np.resize(np.arange(class_count), 60)
    class_weights = rng.integers(1, 6, (60, class_count)) + 2 * np.eye(class_count)[outcomes]
    probabilities = class_weights / class_weights.sum(axis=1, keepdims=True)
    frame = pd.DataFrame(probabilities).add_prefix("p_").assign(y=outcomes)
    model = compute_model_results(
        frame, class_scores={"m": list(rng.permutation(frame.columns[:-1]))}
    )
    assert model.auc.value == approx_exact(
        metrics.roc_auc_score(outcomes, probabilities, multi_class="ovr")
    )
    assert model.one_vs_rest.one_vs_one_auc == approx_exact(
        metrics.roc_auc_score(outcomes, probabilities, multi_class="ovo")
    )
    assert model.average_precision.value == approx_exact(
        metrics.average_precision_score(outcomes, probabilities)
    )
    assert model.log_loss.value == approx_exact(metrics.log_loss(outcomes, probabilities))
    assert model.brier.value == approx_exact(metrics.brier_score_loss(outcomes, probabilities))
    assert_decision_matches(model.at_cutoff, outcomes, probabilities.argmax(axis=1), None)


def find_threshold_by_brute_force(frame, rule):
    """Return the highest optimal, non-dominated threshold for `rule`, using exact fractions."""
    positives, negatives = int(frame.y.sum()), int((1 - frame.y).sum())
    counts = {}
    for threshold in set(frame.s):
        flagged_outcomes = frame.y[frame.s >= threshold]
        counts[threshold] = int((flagged_outcomes == 1).sum()), int((flagged_outcomes == 0).sum())

    def evaluate_rule(tp, fp):
        """Return the objective, and whether the constraint is satisfied."""
        recall, fpr = Fraction(tp, positives), Fraction(fp, negatives)
        return {
            "youden": (recall - fpr, recall > fpr),
            "f1": (Fraction(2 * tp, tp + fp + positives), True),
            "max-fpr=0.25": (recall, fpr <= Fraction(1, 4)),
            "min-recall=0.8": (-fpr, recall >= Fraction(4, 5)),
            "min-precision=0.6": (recall, Fraction(tp, tp + fp) >= Fraction(3, 5)),
            "cost": (2 * tp - 3 * fp, 2 * tp > 3 * fp),
        }[rule]

    def is_dominated(tp, fp):
        return any(
            other_tp >= tp and other_fp <= fp and (other_tp, other_fp) != (tp, fp)
            for other_tp, other_fp in counts.values()
        )

    candidates = []
    for threshold, (tp, fp) in counts.items():
        objective, is_feasible = evaluate_rule(tp, fp)
        if tp and is_feasible and not is_dominated(tp, fp):
            candidates.append((objective, threshold))
    return max(candidates)[1] if candidates and len(counts) > 1 else None


@given(
    draw_scores_frame(),
    st.sampled_from(
        ["youden", "f1", "max-fpr=0.25", "min-recall=0.8", "min-precision=0.6", "cost"]
    ),
)
def test_threshold_matches_brute_force(frame, rule):
    recommended = compute_model_results(
        frame, scores="s", threshold=rule, cost_fp=3, cost_fn=2
    ).recommended
    assert (recommended and recommended.threshold) == find_threshold_by_brute_force(frame, rule)


@given(draw_scores_frame())
def test_delong_variance_matches_brute_force(frame):
    positives, negatives = (frame.s[frame.y == label].to_numpy() for label in (1, 0))
    concordance = (np.sign(positives[:, None] - negatives) + 1) / 2
    variance = compute_model_results(frame, scores="s").auc_variance
    if min(concordance.shape) == 1:
        assert variance is None
    else:
        components = (
            concordance.mean(axis).var(ddof=1) / concordance.shape[1 - axis] for axis in (0, 1)
        )
        assert variance == approx_exact(sum(components))


def test_chunked_evaluation():
    frame = make_scores_frame(400_000, seed=3, shift=1.2)
    model = compute_model_results(frame, scores="good")
    assert model.auc.value == approx_exact(metrics.roc_auc_score(frame.y, frame.good))
    assert model.ks.value == approx_exact(
        ks_2samp(*(frame.good[frame.y == label] for label in (0, 1))).statistic
    )
    assert 0 < model.auc.high - model.auc.low < 0.004
    logits = np.log(frame[["good"]] / (1 - frame[["good"]]))
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(logits, frame.y)
    assert model.calibration.slope.value == pytest.approx(fit.coef_[0, 0], abs=1e-7)
