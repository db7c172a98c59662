"""A calibration fit whose likelihood has no unique maximum is undefined."""

import numpy as np
import pandas as pd
import pytest

from tests.support import compute_model_results

ROW_COUNT = 400
DRAWS = np.random.default_rng(0).random(ROW_COUNT)
OUTCOMES = (np.random.default_rng(1).random(ROW_COUNT) < 0.3).astype(int)
IS_TIED = DRAWS < 0.5


@pytest.mark.parametrize(
    ("scores", "slope_reason", "expected_reason"),
    [
        (np.full(ROW_COUNT, 0.3), "constant_score", "constant_score"),
        (np.where(IS_TIED, 0.1 + 0.2, 0.3), "no_convergence", "no_convergence"),
        (DRAWS * 1e-8, "no_convergence", "no_convergence"),
        (1 - DRAWS * 1e-8, "no_convergence", "no_convergence"),
        (np.where(IS_TIED, 0.5, 0.2 + 0.6 * OUTCOMES), "classes_separated", "no_convergence"),
        (
            np.where(IS_TIED & (OUTCOMES == 1), 0.8, DRAWS * 1e-8),
            "no_convergence",
            "no_convergence",
        ),
    ],
    ids=["constant", "rounding", "clipped_low", "clipped_high", "tie", "clipped_tie"],
)
def test_slope_and_expected_auc_are_undefined(scores, slope_reason, expected_reason):
    mature = pd.DataFrame({"y": OUTCOMES, "score": scores, "month": "2026-01"})
    pending = pd.DataFrame({"y": np.nan, "score": DRAWS, "month": "2026-02"})
    model = compute_model_results(pd.concat([mature, pending]), scores="score", period="month")
    slope, expected_auc = model.calibration.slope, model.periods[-1].expected_auc
    assert (slope.value, slope.reason) == (None, slope_reason)
    assert (expected_auc.value, expected_auc.reason) == (None, expected_reason)


@pytest.mark.parametrize("row_count", range(50, 400, 25))
def test_clipped_scores_have_no_slope_at_any_size(row_count):
    frame = pd.DataFrame({"y": OUTCOMES, "score": DRAWS * 1e-8})[:row_count]
    assert compute_model_results(frame, scores="score").calibration.slope.value is None
