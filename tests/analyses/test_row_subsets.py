"""Subsets of the rows are views or shared copies, so that samples do not multiply the scores."""

import weakref

import numpy as np
import pytest

from reporter.predictions import ModelOutput, Predictions, Role, Targets


@pytest.fixture
def predictions():
    roles = np.array([Role.TUNING, Role.EVALUATION] * 4, np.int8)
    model = ModelOutput("model", "rank", np.arange(8.0))
    return Predictions(("0", "1"), Targets(np.arange(8) % 2), (model,), roles)


def test_every_mask_selects_its_rows(predictions):
    scores = predictions.models[0].scores
    for mask in np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(bool):
        selected = predictions.select_rows(mask).models[0].scores
        assert selected.tolist() == scores[mask].tolist()
        is_range = len(selected) > 0 and np.ptp(selected) == len(selected) - 1
        assert np.shares_memory(selected, scores) == is_range


def test_copy_is_shared_until_it_is_released(predictions):
    evaluated = predictions.select_roles(Role.EVALUATION)
    assert predictions.select_rows(predictions.is_held_out) is evaluated
    reference = weakref.ref(evaluated)
    del evaluated
    assert reference() is None
