"""Transformations of the input under which the results are invariant or equivariant."""

from operator import attrgetter

import numpy as np
import pandas as pd
import pytest

from tests.support import compute_model_results, compute_results, extract_numbers

TWO_MODEL_OPTIONS = {
    "scores": ["good", "weak"],
    "cutoff": 0.3,
    "champion": "weak",
    "cost_fp": 1,
    "cost_fn": 4,
}


def assert_same_numbers(actual, expected, ignored_suffixes=()):
    pairs = zip(
        [*actual.models, *actual.comparisons, *actual.swaps],
        [*expected.models, *expected.comparisons, *expected.swaps],
        strict=True,
    )
    for records in pairs:
        actual_numbers, expected_numbers = (
            {
                path: value
                for path, value in extract_numbers(record).items()
                if not path.endswith(ignored_suffixes)
            }
            for record in records
        )
        assert actual_numbers == pytest.approx(expected_numbers, rel=1e-7, abs=1e-9)


def test_row_order_invariance(scores_frame):
    shuffled = scores_frame.sample(frac=1, random_state=1)
    assert_same_numbers(
        compute_results(scores_frame, **TWO_MODEL_OPTIONS),
        compute_results(shuffled, **TWO_MODEL_OPTIONS),
    )


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["good", "bad"], "bad"),
        ([1, 2], 2),
        ([-1, 1], None),
        ([False, True], None),
        (["No", "Yes"], None),
    ],
)
def test_label_name_invariance(scores_frame, labels, positive):
    renamed = compute_results(
        scores_frame.assign(y=np.array(labels)[scores_frame.y]),
        positive=positive,
        **TWO_MODEL_OPTIONS,
    )
    assert_same_numbers(compute_results(scores_frame, **TWO_MODEL_OPTIONS), renamed)
    assert renamed.data.positive.lower() == str(labels[1]).lower()


@pytest.mark.parametrize("cost_fn", [4, "price"])
def test_count_equals_repeated_rows(scores_frame, cost_fn):
    scores_frame["price"] = np.linspace(1, 9, len(scores_frame))
    options = TWO_MODEL_OPTIONS | {"period": "month", "segments": "region", "cost_fn": cost_fn}
    repeated = compute_results(
        scores_frame.loc[scores_frame.index.repeat(scores_frame.weight)], **options
    )
    assert_same_numbers(
        compute_results(scores_frame, count="weight", **options),
        repeated,
        ("/rows", "/rows_evaluated"),
    )


def test_large_counts_do_not_overflow():
    frame = pd.DataFrame({"y": [0, 0, 1, 1], "s": [0.2, 0.7, 0.2, 0.7], "n": [9e9, 1e9, 2e9, 8e9]})
    model = compute_model_results(frame, scores="s", count="n")
    assert model.auc.value == pytest.approx((0.9 + 0.8) / 2)
    assert model.recommended.cross_fitted.recall.value == pytest.approx(0.8, abs=1e-4)


def test_sampling_weight_scale_invariance(scores_frame):
    small, large = (
        compute_model_results(
            scores_frame.assign(w=scores_frame.weight * scale), scores="good", sample_weight="w"
        )
        for scale in (0.001, 1000)
    )
    unweighted = compute_model_results(scores_frame, scores="good")
    for path in ("auc", "brier", "at_cutoff.recall", "calibration.slope"):
        estimate, rescaled, reference = map(attrgetter(path), (small, large, unweighted))
        assert extract_numbers(estimate) == pytest.approx(extract_numbers(rescaled))
        assert estimate.high - estimate.low > 0.95 * (reference.high - reference.low)


def test_cluster_duplicates_keep_intervals(scores_frame):
    single = compute_results(scores_frame, scores=["good", "weak"], cluster="loan")
    tripled = compute_results(
        pd.concat([scores_frame] * 3), scores=["good", "weak"], cluster="loan"
    )
    for key in ("auc", "ks", "average_precision", "brier"):
        assert extract_numbers(tripled.models[0].get_metric(key)) == pytest.approx(
            extract_numbers(single.models[0].get_metric(key)), abs=2e-4
        )
    assert tripled.models[0].at_cutoff.recall.low == pytest.approx(
        single.models[0].at_cutoff.recall.low
    )
    assert tripled.comparisons[0].z == pytest.approx(single.comparisons[0].z, rel=0.01)
    assert tripled.models[0].calibration.jeffreys_p is None
    assert "calibration_tests" in [omission.topic for omission in tripled.not_assessed]


def test_reverse_score_equivariance(scores_frame):
    original = compute_model_results(scores_frame, scores="weak", cutoff=0.3)
    points = (700 - 100 * scores_frame.weak).round()
    reversed_model = compute_model_results(
        scores_frame.assign(points=points), reverse_scores="points", cutoff=670
    )
    assert reversed_model.auc == original.auc
    assert reversed_model.at_cutoff.confusion_matrix == original.at_cutoff.confusion_matrix
    assert reversed_model.recommended.threshold == round(700 - 100 * original.recommended.threshold)
    assert [band.events for band in reversed_model.bands] == [
        band.events for band in original.bands
    ]
    assert reversed_model.histogram.edges == sorted(reversed_model.histogram.edges)


def test_percent_scale_equivariance(scores_frame):
    original = compute_model_results(scores_frame, scores="good")
    percent = compute_model_results(
        scores_frame.assign(good=scores_frame.good * 100), scores="good", kind="percent"
    )
    assert extract_numbers(percent.calibration) == pytest.approx(
        extract_numbers(original.calibration)
    )
    assert percent.at_cutoff.threshold == 50
    assert percent.recommended.threshold == pytest.approx(100 * original.recommended.threshold)
