"""Consistency of the metric registries with the catalog."""

import pytest

from reporter.metrics import DECISION_METRICS, METRICS, SCORE_METRICS
from reporter.stats.decision_metrics import DECISION_METRIC_FUNCTIONS
from reporter.stats.score_metrics import SCORE_METRIC_FUNCTIONS


@pytest.mark.parametrize(
    ("registry", "catalog"),
    [(SCORE_METRIC_FUNCTIONS, SCORE_METRICS), (DECISION_METRIC_FUNCTIONS, DECISION_METRICS)],
    ids=["score", "decision"],
)
def test_registry_keys_match_catalog(registry, catalog):
    assert set(registry) == {metric.key for metric in catalog}


def test_metric_keys_are_unique():
    assert len(METRICS) == len(SCORE_METRICS) + len(DECISION_METRICS)
