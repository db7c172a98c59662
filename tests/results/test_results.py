"""Metric lookup in results, and errors from reading a results file."""

import pytest

from reporter.exceptions import DataError
from reporter.results import Results
from tests.support import ROOT


@pytest.mark.parametrize("key", ["acu", "name", "recall"], ids=["typo", "field", "other_record"])
def test_unknown_metric_key(key):
    model = Results.read(ROOT / "tests/stored/results-1.json").models[0]
    with pytest.raises(KeyError, match=f"ModelResults has no metric '{key}'"):
        model.get_metric(key)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[", "cannot be read"),
        ("[]", "no integer schema_version"),
        ('{"schema_version": 99}', "has schema_version 99"),
        ('{"schema_version": 2}', "damaged at document"),
    ],
)
def test_read_invalid_file(tmp_path, content, message):
    (tmp_path / "results.json").write_text(content)
    with pytest.raises(DataError, match=message):
        Results.read(tmp_path)
