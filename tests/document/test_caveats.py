"""A recommendation on the AUC names the results that do not support it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from reporter.document.context import ReportContext
from reporter.document.next_steps import describe_next_steps
from tests.support import compute_results

ROW_COUNT = 4000


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(5)
    y = (rng.random(ROW_COUNT) < 0.2).astype(int)
    return pd.DataFrame({"y": y, "stable": rng.normal(size=ROW_COUNT) + 1.5 * y})


def describe_advice(frame, **keys):
    return describe_next_steps(ReportContext(compute_results(frame, **keys)))


@pytest.mark.parametrize("noise", [0, 1])
def test_lead_that_arises_from_pooling_is_named(frame, noise):
    month = np.resize([1, 2], ROW_COUNT)
    other = frame.stable + 3 * month + noise * np.random.default_rng(1).normal(size=ROW_COUNT)
    frame = frame.assign(month=[f"2026-0{index}" for index in month], other=other)
    advice = describe_advice(frame, scores=["stable", "other"], period="month")
    assert "evidence favours stable" in advice
    assert ("Within each period, other ranks as well" in advice) == (noise == 0)


def test_replacement_that_catches_fewer_is_qualified(frame):
    # The champion is perfect on a third of the events, and ranks the others last.
    is_found = (frame.y == 1) & (frame.index % 3 == 0)
    old = np.where(is_found, 9, np.where(frame.y == 1, 0.5, 1)) + frame.stable / 3
    frame = frame.assign(old=old)
    assert roc_auc_score(frame.y, frame.stable) > roc_auc_score(frame.y, frame.old)
    results = compute_results(frame, scores=["stable", "old"], champion="old")
    is_flagged = frame.old >= results.swaps[0].champion_threshold
    caught = frame.nlargest(is_flagged.sum(), "stable").y.sum()
    advice = describe_next_steps(ReportContext(results))
    assert f"stable catches fewer ({caught} against {frame.y[is_flagged].sum()})" in advice


def test_macro_auc_lead_without_higher_accuracy_is_qualified():
    rng = np.random.default_rng(2)
    y = rng.integers(3, size=1500)
    graded = np.exp(1.5 * (rng.normal(size=(1500, 3)) + 1.5 * np.eye(3)[y]))
    graded /= graded.sum(axis=1, keepdims=True)
    # The same decisions, without the order within each class.
    coarse = 0.1 + 0.7 * np.eye(3)[graded.argmax(axis=1)]
    advice = describe_advice(pd.DataFrame({"y": y}), scores={"graded": graded, "coarse": coarse})
    assert "not shown to be more accurate than coarse" in advice


def test_class_that_is_never_identified_is_named():
    rng = np.random.default_rng(4)
    y = rng.choice(3, size=900, p=[0.48, 0.48, 0.04])
    scores = np.exp(rng.normal(size=(900, 3)) + np.eye(3)[y]) * [1, 1, 1e-3]
    assert 2 not in scores.argmax(axis=1)
    scores /= scores.sum(axis=1, keepdims=True)
    advice = describe_advice(pd.DataFrame({"y": y}), scores={"model": scores})
    assert "model never identifies 1 of the 3 classes" in advice
