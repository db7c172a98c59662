"""The terms, arrangement, conclusions, statuses and bins of the performance sections."""

import json

import numpy as np
import pandas as pd
import pytest

import reporter
from reporter.commands.recompute import recompute_report
from reporter.config import Config
from reporter.config.job import Job
from reporter.config.loading import validate_config
from reporter.document.blocks import Figure, Paragraph, Row, Table
from reporter.document.sections import build_sections
from reporter.pipeline import run_pipeline
from tests.support import compute_results, expit, make_scores_frame

SECTION_KEYS = ("discrimination", "decisions", "threshold", "calibration", "gains")
STANDARD_TERMS = (
    "Confusion matrix",
    "Classification report",
    "TP",
    "FP",
    "FN",
    "TN",
    "False positive rate",
    "Youden’s J",
    "Threshold probability",
    "Calibration plot",
    "O/E",
)
INVENTED_TERMS = (
    "false alarm",
    "caught",
    "wrongly flagged",
    "acting pays",
    "widest gap",
    "what to expect",
    "changes sides",
    "taken for",
    "?",
)


def select_sections(sections):
    return {section.key: section for section in sections if section.key in SECTION_KEYS}


def compute_sections(frame, **keys):
    return select_sections(build_sections(compute_results(frame, **keys)))


def iter_labels(sections):
    """Yield the titles, axes, legends, headers and cells of `sections`."""
    for section in sections.values():
        for block in section.flatten_blocks():
            if isinstance(block, Figure):
                yield from (block.title, block.chart.x.label, block.chart.y.label)
                yield from (label for _, label in block.legend)
            elif isinstance(block, Table):
                yield from (block.title, *block.header)
                yield from (f"{cell.text} {cell.detail}" for row in block.rows for cell in row)


def find_blocks(section, title_prefix):
    return [
        block
        for block in section.flatten_blocks()
        if getattr(block, "title", "").startswith(title_prefix)
    ]


@pytest.fixture(scope="module")
def sections(monitoring_sections):
    return select_sections(monitoring_sections)


def test_standard_terms_replace_invented_terms(sections):
    text = "\n".join(iter_labels(sections))
    assert [term for term in STANDARD_TERMS if term not in text] == []
    assert [term for term in INVENTED_TERMS if term in text.lower()] == []


@pytest.mark.parametrize("key", SECTION_KEYS)
def test_section_opens_with_conclusion(sections, key):
    conclusion = sections[key].blocks[0]
    assert conclusion.is_conclusion
    assert "old" in conclusion.text or "new" in conclusion.text


def test_decisions_conclusion_has_rates_at_cutoff(sections, frame):
    fpr, recall = (frame.old >= 0.3).groupby(frame.y).mean()
    assert (
        f"With old at the cut-off in use 0.3, {recall:.1%} of the positive cases and {fpr:.1%} of "
        "the negative cases are flagged."
    ) in sections["decisions"].blocks[0].text


def test_models_are_side_by_side_at_like_thresholds(sections):
    rows = [block for block in sections["decisions"].blocks if isinstance(block, Row)]
    titles = [[table.title for table in row.items] for row in rows]
    assert [[title.partition(" at ")[0] for title in row] for row in titles] == 2 * [
        ["Confusion matrix: new", "Confusion matrix: old"],
        ["Classification report: new", "Classification report: old"],
    ]
    assert titles[2] == ["Confusion matrix: new at 0.5", "Confusion matrix: old at 0.3"]
    macro_f1_cells = [table.rows[-2][3] for table in rows[1].items]
    assert [cell.is_bold for cell in sorted(macro_f1_cells, key=lambda cell: cell.value)] == [
        False,
        True,
    ]
    # A conventional cut-off and a cut-off in use are not comparable.
    assert not any(cell.is_bold for table in rows[3].items for row in table.rows for cell in row)


def test_three_label_models_share_one_classification_report():
    rng, actual = np.random.default_rng(0), np.resize(list("abc"), 300)
    predictions = {
        name: np.where(rng.random(300) < error_rate, np.roll(actual, 1), actual)
        for name, error_rate in (("best", 0.1), ("middle", 0.3), ("worst", 0.5))
    }
    frame = pd.DataFrame({"y": actual, **predictions})
    section = compute_sections(frame, predicted=list(predictions))["decisions"]
    (table,) = find_blocks(section, "Classification report by model")
    assert table.header == ["Class", "Metric", "best", "middle", "worst", "Support"]
    recall_cells = table.rows[1][2:5]
    expected = [(frame[name][frame.y == "a"] == "a").mean() for name in predictions]
    assert [cell.value for cell in recall_cells] == pytest.approx(expected)
    assert [cell.is_bold for cell in recall_cells] == [True, False, False]


def test_labels_name_the_classes_and_the_decision(frame):
    labels = {"positive": "default", "negative": "good loan", "case": "loan", "flagged": "declined"}
    sections = compute_sections(frame, scores="new", labels=labels)
    matrix = find_blocks(sections["decisions"], "Confusion matrix")[0]
    assert matrix.header == ["Actual", "Good loan", "Default", "Total"]
    assert "of the good loans are declined" in sections["threshold"].blocks[0].text
    for section in sections.values():
        paragraphs = [block.text for block in section.blocks if isinstance(block, Paragraph)]
        assert not any(word in " ".join(paragraphs) for word in ("y = 1", "flagged"))


def test_green_calibration_beside_small_p_is_explained():
    rng = np.random.default_rng(0)
    scores = expit(rng.normal(-1, 1, 20_000))
    frame = pd.DataFrame({"y": (rng.random(20_000) < 1.08 * scores).astype(int), "score": scores})
    section = compute_sections(frame, scores="score")["calibration"]
    (table,) = find_blocks(section, "Calibration tests")
    row = dict(zip(table.header, table.rows[0], strict=True))
    assert (row["Jeffreys p"].text, row["Status"].text) == ("<0.001", "Green")
    assert "Green despite a small p" in table.notes
    assert "0.8 to 1.25" in table.notes


def test_conclusion_names_the_reversed_score(frame):
    sections = compute_sections(frame.assign(old=1 - frame.old), scores=["new", "old"])
    assert "old is Red, for a reversed score" in sections["discrimination"].blocks[0].text
    (table,) = find_blocks(sections["discrimination"], "Discrimination and probability metrics")
    assert [row[-1].text for row in table.rows] == ["Green", "Red"]


@pytest.mark.parametrize(("row_count", "expected_count"), [(25, 2), (100, 5), (200, 10)])
def test_band_count_fits_the_sample(row_count, expected_count):
    frame = make_scores_frame(row_count)
    results = compute_results(frame, scores="good", min_group_size=1)
    assert len(results.models[0].bands) == expected_count


@pytest.mark.parametrize(("shift", "is_logarithmic"), [(-5, True), (-1, False)])
def test_histograms_share_one_axis(shift, is_logarithmic):
    frame = make_scores_frame(5000, shift=shift)
    frame = frame.assign(skewed=frame.good**6, flat=frame.good**0.2)
    section = compute_sections(frame, scores=["skewed", "flat"])["discrimination"]
    first, second = (figure.chart.x for figure in find_blocks(section, "Score distribution"))
    assert first == second
    assert first.is_logarithmic == is_logarithmic


def test_report_with_fixed_deciles_still_verifies(tmp_path):
    data_path = tmp_path / "scores.csv"
    make_scores_frame(100).to_csv(data_path, index=False)
    keys = {"target": "y", "scores": "good", "min_group_size": 1, "format": "html"}
    current = reporter.compare(data_path, **keys).results
    config = validate_config(Config, current.provenance.settings | {"data": data_path})
    job = Job(config, config.data, current.document.date)
    stored = run_pipeline(job, adapts_bins=False).results.model_dump(mode="json")
    assert len(stored["models"][0]["bands"]) == 10
    results_path = tmp_path / "results.json"
    results_path.write_text(json.dumps(stored))
    assert recompute_report(tmp_path, [data_path], trust_pickle=False)[0]
    del stored["setup"]["min_band_size"]
    results_path.write_text(json.dumps(stored))
    assert recompute_report(tmp_path, [data_path], trust_pickle=False)[0] == []
