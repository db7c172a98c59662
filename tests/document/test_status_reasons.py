"""A status that its row does not explain has a reason, and notes describe only what is printed."""

import pytest

from reporter.document.blocks import Cell, Table
from reporter.document.context import ReportContext
from reporter.document.finding_details import describe_checks
from reporter.document.group_statuses import (
    build_class_status_cells,
    build_status_cell_with_reason,
    describe_hidden_cause,
    summarize_checks,
)
from reporter.document.sections import checks, methods, stability
from reporter.document.trends import build_trend_figures
from reporter.results.base import Omission
from reporter.results.checks import Check
from tests.document.scorecard import assert_summary_matches_scorecard
from tests.support import compute_results

SMALL_BAND = Check(
    code="calibration",
    model="new",
    status="not_assessed",
    scope="band",
    subject="1",
    value=1.1,
    reason="too_few_cases",
)


@pytest.fixture(scope="module")
def results(frame):
    return compute_results(frame, scores=["new", "old"], champion="old", period="month")


def build_context(results, **fields):
    return ReportContext(results.model_copy(update=fields))


def list_unassessed_rows(context):
    blocks = methods.build_blocks(context)
    table = next(block for block in blocks if getattr(block, "title", "") == "Not assessed")
    return [[cell.text for cell in row] for row in table.rows]


def test_small_band_is_described_as_within_limits(results):
    cell = build_status_cell_with_reason(ReportContext(results), SMALL_BAND)
    assert cell.footnote.startswith("Not assessed: within limits, but on too few cases for Green")


def test_small_band_past_its_limit_is_inconclusive_on_page_one(results):
    check = SMALL_BAND.model_copy(update={"value": 2.0, "limit": 1.25})
    assert_summary_matches_scorecard(results.model_copy(update={"checks": [check]}))


def test_unassessed_segments_are_listed_once(results):
    update = {"code": "psi", "scope": "segment", "column": "region"}
    segments = [SMALL_BAND.model_copy(update=update | {"subject": name}) for name in "ab"]
    assert list_unassessed_rows(build_context(results, checks=segments, not_assessed=[])) == [
        [
            "Population stability (PSI) in one or more segments",
            "new",
            "the result is within limits, but on too few cases for Green",
        ]
    ]


def test_multiclass_margins_lack_calibration_for_lack_of_probabilities(results):
    omission = Omission(
        topic="thresholds_calibration_gains", model="new", reason="two_classes_only"
    )
    assert list_unassessed_rows(build_context(results, checks=[], not_assessed=[omission])) == [
        ["Thresholds and gains", "new", "it applies to two classes only"],
        ["Calibration", "new", "the model gives no probability"],
    ]


def test_inconclusive_row_names_its_measure():
    update = {"measure": "slope", "limit": 0.8, "reason": "inconclusive"}
    cause = describe_hidden_cause(SMALL_BAND.model_copy(update=update), "segment", "card")
    assert cause == "inconclusive for calibration slope."


def test_rows_with_the_same_cause_share_a_footnote():
    rows = [
        [Cell("Amber", footnote="amber for PSI.", footnote_subject="north")],
        [Cell("Red", footnote="red for PSI.", footnote_subject="east")],
        [Cell("Green", footnote="A sentence.")],
        [Cell("Amber", footnote="amber for PSI.", footnote_subject="south")],
        [Cell("Green", footnote="A sentence.")],
    ]
    expected = "north and south are amber for PSI. east is red for PSI. A sentence."
    assert Table("By region", ["Status"], rows).notes == expected


def test_repeated_statement_is_abbreviated(results):
    slope = Check(code="calibration", status="red", measure="slope", value=0.6, limit=0.67)
    segment = {"scope": "segment", "column": "branch"}
    updates = [
        {"model": "new", "subject": "49", **segment},
        {"model": "new", "subject": "8", **segment},
        {"model": "old", "subject": "3", **segment},
        {"model": "old", "value": 1.7, "limit": 1.5},
    ]
    clauses = describe_checks(ReportContext(results), [slope.model_copy(update=x) for x in updates])
    assert clauses[:2] == [
        "for new, probabilities are more extreme than the outcomes where branch = 49 (slope 0.60), "
        "and branch = 8 is past the limit too",
        "for old, likewise where branch = 3 (slope 0.60)",
    ]
    assert clauses[2].startswith("probabilities are less extreme")


def test_class_status_covers_only_the_given_codes(results):
    class_checks = [
        Check(code=code, model="new", status=status, scope="class", subject="a")
        for code, status in (("calibration", "red"), ("low_auc", "green"))
    ]
    context = build_context(results, checks=class_checks)
    model = next(model for model in context.models if model.name == "new")
    assert build_class_status_cells(context, model, ["a"], ["low_auc"])[0].text == "Green"


def test_segments_in_another_order_are_listed_once(results):
    findings = [
        Check(code="psi", model=model, status="red", scope="segment", subject=subject)
        for model, subjects in (("new", ("north", "south")), ("old", ("south", "north")))
        for subject in subjects
    ]
    assert summarize_checks(ReportContext(results), findings, "").count("north") == 1


@pytest.mark.parametrize("check_count", [1, 2])
def test_scorecard_explains_fractions_only_if_it_has_one(results, check_count):
    green_checks = [SMALL_BAND.model_copy(update={"status": "green", "reason": None})] * check_count
    table = checks.build_blocks(build_context(results, checks=green_checks))[1]
    assert ("A fraction such as 2/7" in table.note) == (check_count == 2)


def test_trend_without_observed_values_is_titled_expected(frame):
    frame = frame.assign(y=frame.y.where(frame.month == "2026-01"))
    results = compute_results(frame, scores="new", period="month")
    model = results.models[0]
    model = model.model_copy(update={"periods": model.periods[1:]})
    titles = [figure.title for figure in build_trend_figures(ReportContext(results), [model])]
    assert "Expected AUC by period" in titles
    assert "AUC by period" not in titles


def test_threshold_of_this_run_is_not_called_frozen(results):
    blocks = stability.build_blocks(ReportContext(results))
    notes = " ".join(getattr(block, "note", "") for block in blocks)
    assert "the recommended threshold" in notes
    assert "frozen" not in notes
    assert "in the table of" not in notes
