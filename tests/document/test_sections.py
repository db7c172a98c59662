"""The section registry, the typed extras, and the selection of rows."""

import json
import pickle
import subprocess
import sys

import pytest
from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

import reporter
from reporter.document.blocks import Table
from reporter.document.extras import SummaryContent, ThresholdExplorer
from reporter.document.sections import SECTION_BUILDERS, build_sections
from reporter.results.metadata import SECTION_NAMES
from tests.support import ROOT, compute_results, make_scores_frame


def find_page_table(results, title):
    (table,) = (
        block
        for section in build_sections(results)
        for block in section.flatten_blocks()
        if isinstance(block, Table) and block.title == title and not block.only_in_workbook
    )
    return table


def test_registry_matches_section_names():
    assert tuple(SECTION_BUILDERS) == SECTION_NAMES


def test_extras_types(monitoring_sections):
    types = {section.key: type(section.extras) for section in monitoring_sections if section.extras}
    assert types == {"summary": SummaryContent, "threshold": ThresholdExplorer}


def test_unpickling_skips_pydantic(monitoring_sections):
    script = "import pickle, sys; pickle.load(sys.stdin.buffer); print(*sys.modules)"
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps(monitoring_sections)
    )
    modules = set(output.decode().split())
    assert "reporter.document.extras" in modules
    assert not modules & {"pydantic", "reporter.results"}


def test_explored_supports_tojson(monitoring_sections):
    (section,) = (section for section in monitoring_sections if section.key == "threshold")
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined)
    text = environment.from_string("{{ section.extras.explored|tojson }}").render(section=section)
    curves = json.loads(text)
    assert [curve["name"] for curve in curves] == ["new", "old"]
    assert curves[0]["thresholds"] == section.extras.curves[0].thresholds


@pytest.mark.parametrize("schema_version", [1, 2])
def test_omitted_calibration_listed_once(schema_version):
    if schema_version == 1:
        results = reporter.Report.load(ROOT / "tests/stored/results-1.json").results
    else:
        frame = make_scores_frame()
        results = compute_results(frame.assign(points=900 * frame.good), scores="points")
    table = find_page_table(results, "Not assessed")
    topics = [topic for row in table.rows for topic in row[0].text.split("; ")]
    assert topics.count("Calibration") == 1


def test_auc_tests_with_label_champion():
    frame = make_scores_frame()
    scores = {f"m{index}": frame.good + index / 9 * frame.weak for index in range(5)}
    frame = frame.assign(**scores, labels=frame.weak > 0.3)
    results = compute_results(frame, scores=list(scores), predicted="labels", champion="labels")
    assert len(find_page_table(results, "Paired tests of the AUC").rows) == 10
