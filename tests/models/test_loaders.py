"""A new model format needs only a `Predictor`, a load function and a registry entry."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from reporter.exceptions import ModelError
from reporter.models import loaders
from reporter.models.predictor import FittedModel, LinearTerms, ModelDescription
from tests.support import compute_model_results, expit, make_features_frame

FRAME = make_features_frame()
WEIGHTS = {"strong": 2.0, "mild": 1.0}
EXPECTED_SCORES = expit(2 * FRAME.strong + FRAME.mild)


@dataclass(frozen=True)
class ScorecardPredictor:
    """A logistic model that has no scikit-learn estimator behind it."""

    features: tuple[str, ...]
    weights: np.ndarray
    labels = ("0", "1")
    kind = "probability"

    def compute_scores(self, frame):
        probabilities = expit(frame[list(self.features)].to_numpy() @ self.weights)
        return np.column_stack([1 - probabilities, probabilities])

    def predict_indices(self, frame):
        return self.compute_scores(frame).argmax(axis=1)

    def get_threshold(self):
        return None

    def get_categories(self):
        return {}

    def get_linear_terms(self, frame):
        case_counts = np.full(len(self.features), len(frame))
        return LinearTerms(list(self.features), self.weights[None], case_counts, is_log_odds=True)

    def describe_model(self):
        return ModelDescription("Scorecard", package="numpy")


def load_scorecard(file):
    weights = json.loads(file.content.removeprefix(b"SCORECARD"))
    predictor = ScorecardPredictor(tuple(weights), np.array(list(weights.values())))
    return FittedModel(file.model_name, predictor)


# Without the loader, the first form is reported as JSON and the second as an untrusted pickle.
@pytest.fixture(params=[b"", b"SCORECARD"], ids=["json", "signature"])
def scorecard_path(request):
    path = Path("model.scorecard").resolve()
    path.write_bytes(request.param + json.dumps(WEIGHTS).encode())
    return path


@pytest.fixture
def registered_loader(monkeypatch):
    loader = loaders.ModelLoader(lambda content: b'{"strong"' in content, load_scorecard)
    monkeypatch.setattr(loaders, "LOADERS", [*loaders.LOADERS, loader])


def test_unregistered_format(scorecard_path):
    with pytest.raises(ModelError, match=r"a JSON file|not a skops file"):
        compute_model_results(FRAME, models=scorecard_path)


@pytest.mark.usefixtures("registered_loader")
def test_registered_loader_is_evaluated_and_inspected(scorecard_path):
    model = compute_model_results(FRAME, models=scorecard_path)
    assert model.auc.value == pytest.approx(roc_auc_score(FRAME.y, EXPECTED_SCORES))
    fit = model.fit
    assert (fit.origin, fit.estimator) == ("loaded", "Scorecard")
    assert fit.sha256 == hashlib.sha256(scorecard_path.read_bytes()).hexdigest()
    assert {coefficient.term: coefficient.value for coefficient in fit.coefficients} == WEIGHTS
    assert [importance.feature for importance in fit.importances] == ["strong", "mild"]
    assert fit.boundary.is_exact


@pytest.mark.usefixtures("registered_loader")
def test_registered_loader_predicts(command, scorecard_path):
    FRAME.to_csv("rows.csv", index=False)
    command("predict --out scores.csv", scorecard_path, "rows.csv")
    assert list(pd.read_csv("scores.csv").score) == pytest.approx(list(EXPECTED_SCORES))
