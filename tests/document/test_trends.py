import numpy as np
import pytest

import reporter
from reporter.document.charts import REFERENCE_STYLE, Band, Line, Scatter
from reporter.document.context import ReportContext
from reporter.document.trends import TimeAxis, build_trend_figures
from tests.support import make_scores_frame

MONTHS = ["2025-11", "2025-12", "2026-03", "2026-04", "2026-05"]


@pytest.fixture(scope="module")
def report():
    frame = make_scores_frame(2000).assign(month=np.repeat(MONTHS, 400))
    keys = {"scores": "good", "period": "month", "outcome_lag": 1, "format": "html"}
    return reporter.compare(frame, target="y", **keys)


def find_layers(report, name, layer_type):
    figures = build_trend_figures(ReportContext(report.results), report.results.models)
    (figure,) = (figure for figure in figures if figure.name == name)
    return [layer for layer in figure.chart.layers if isinstance(layer, layer_type)]


def test_missing_months_leave_a_gap_in_lines_and_bands(report):
    # The first two lines are limits; the last divides the observed values from the expected one.
    assert [line.x for line in find_layers(report, "trend-auc", Line)] == [
        *[[-0.5, 6.5]] * 2,
        [0, 1],
        [4, 5],
        [5.5, 5.5],
    ]
    bands = [band for band in find_layers(report, "trend-auc", Band) if band.is_filled]
    aucs = [period.auc for period in report.results.models[0].periods[:4]]
    assert [band.x for band in bands] == [[0, 1], [4, 5]]
    assert [low for band in bands for low in band.low] == [auc.low for auc in aucs]
    assert [high for band in bands for high in band.high] == [auc.high for auc in aucs]


def test_gini_drop_limits_are_drawn_as_aucs(report):
    gini = 2 * report.results.models[0].periods[0].auc.value - 1
    levels = [line.y[0] for line in find_layers(report, "trend-auc", Line)[:2]]
    assert [2 * level - 1 for level in levels] == pytest.approx([0.9 * gini, 0.8 * gini])


def test_expected_value_has_a_hollow_marker(report):
    (marker,) = (m for m in find_layers(report, "trend-auc", Scatter) if m.fill == "white")
    expected_auc = report.results.models[0].periods[-1].expected_auc
    assert (marker.x, marker.y) == ([6], [expected_auc.value])


def test_calibration_limits_are_drawn(report):
    lines = find_layers(report, "trend-observed-over-expected", Line)
    assert [line.y[0] for line in lines if line.style == REFERENCE_STYLE] == [0.67, 0.8, 1.25, 1.5]


def test_matplotlib_figure_has_the_bands(report):
    # Two filled bands with their edges, and the edges of the expected one.
    assert len(report.get_figure("trend-auc").axes[0].patches) == 5


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["2025-03", "2025-06", "2025-09", "2026-09"], [[0, 3, 6], [18]]),
        (["2026-01-31", "2026-02-28", "2026-03-31"], [[0, 28, 59]]),
        (["2026-01", "2026-02-15", "2026-06"], [[0, 1, 2]]),
    ],
)
def test_usual_step_is_no_gap(names, expected):
    axis = TimeAxis.from_names(names)
    assert axis.split_at_gaps(list(axis.positions.values())) == expected
