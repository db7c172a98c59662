"""Each chart draws the quantity that its axes and legend name."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn import metrics

from reporter.document.charts import Line, Scatter
from reporter.document.context import ReportContext
from tests.document import reference
from tests.support import compute_results, make_scores_frame

parametrize_model = pytest.mark.parametrize("model", ["new", "old"])


def find_layers(figure, label, layer_type=Line):
    """Return the layers in the color of the legend entry that starts with `label`."""
    (style,) = (style for style, text in figure.legend if text.startswith(label))
    return [
        layer
        for layer in figure.chart.layers
        if isinstance(layer, layer_type) and layer.style.color == style.color
    ]


def compute_rates(frame, model, thresholds=None):
    """Return the rates at each of `thresholds`, by default at every score."""
    scores, is_event = frame[model].to_numpy(), frame.y.to_numpy() == 1
    flags = scores >= np.array(scores if thresholds is None else thresholds)[:, np.newaxis]
    return {
        "Recall": flags[:, is_event].mean(axis=1),
        "False positive rate": flags[:, ~is_event].mean(axis=1),
        "Precision": flags[:, is_event].sum(axis=1) / flags.sum(axis=1),
        "Cases flagged": flags.mean(axis=1),
    }


def assert_points_on_curve(xs, ys, expected_xs, expected_ys):
    points = np.column_stack([xs, ys])
    distances, _ = KDTree(np.column_stack([expected_xs, expected_ys])).query(
        points[points[:, 0] > 0]
    )
    assert len(distances) > 100
    assert distances.max() < 1e-9


@parametrize_model
def test_roc_curve(blocks, frame, model):
    figure = blocks["ROC curves"]
    (line,) = find_layers(figure, model)
    assert (figure.chart.x.label, figure.chart.y.label) == ("False positive rate", "Recall (TPR)")
    fprs, tprs, _ = metrics.roc_curve(frame.y, frame[model], drop_intermediate=False)
    assert_points_on_curve(line.x, line.y, fprs, tprs)
    auc = metrics.roc_auc_score(frame.y, frame[model])
    assert metrics.auc(line.x, line.y) == pytest.approx(auc, abs=0.003)
    assert f"{model}: AUC {auc:.3f}" in [text for _, text in figure.legend]


@parametrize_model
def test_roc_markers(blocks, frame, model):
    actual = {
        markers.fill: (*markers.x, *markers.y)
        for markers in find_layers(blocks["ROC curves"], model, Scatter)
    }
    assert actual == {
        fill: pytest.approx(tuple(flags.groupby(frame.y).mean()))
        for fill, flags in zip(("white", "solid"), reference.get_flags(frame, model), strict=True)
    }


@parametrize_model
def test_precision_recall_curve(blocks, frame, model):
    figure, rates = blocks["Precision-recall curves"], compute_rates(frame, model)
    (line,) = find_layers(figure, model)
    assert (figure.chart.x.label, figure.chart.y.label) == ("Recall (TPR)", "Precision")
    # The line is drawn in steps, so every second point is on the curve.
    assert_points_on_curve(line.x[1::2], line.y[1::2], rates["Recall"], rates["Precision"])


@parametrize_model
def test_gains_and_lift_curves(blocks, frame, model):
    rates = compute_rates(frame, model)
    flag_rates, recalls = rates["Cases flagged"], rates["Recall"]
    for title, expected in (("Cumulative gains", recalls), ("Lift", recalls / flag_rates)):
        (line,) = find_layers(blocks[title], model)
        assert_points_on_curve(line.x, line.y, flag_rates, expected)


@pytest.mark.parametrize("rate", ["Recall", "Precision", "False positive rate"])
def test_trade_off_curves(blocks, frame, rate):
    figure = blocks["Rates by threshold: new"]
    (style,) = (style for style, text in figure.legend if text == rate)
    (line,) = (layer for layer in figure.chart.layers if layer.style == style and len(layer.x) > 2)
    assert line.y == pytest.approx(compute_rates(frame, "new", line.x)[rate])


@parametrize_model
def test_net_benefit_curve(blocks, frame, model):
    (line,) = find_layers(blocks["Decision curves"], model)
    thresholds, event_rate = np.array(line.x), frame.y.mean()
    rates = compute_rates(frame, model, thresholds)
    false_positive_cost = (
        rates["False positive rate"] * (1 - event_rate) * thresholds / (1 - thresholds)
    )
    assert line.y == pytest.approx(rates["Recall"] * event_rate - false_positive_cost)


@parametrize_model
def test_reliability_points(blocks, frame, model):
    figure = blocks["Calibration plot"]
    (markers,) = find_layers(figure, model, Scatter)
    assert (figure.chart.x.label, figure.chart.y.label) == (
        "Mean predicted probability",
        "Observed event rate",
    )
    expected = [
        (rows[model].mean(), *reference.compute_wilson(rows.y))
        for rows in reference.split_into_deciles(frame, model)
    ]
    actual = np.column_stack([markers.x, markers.y, markers.y_intervals])
    assert actual[np.argsort(markers.x)[::-1]] == pytest.approx(np.array(expected))


@pytest.mark.parametrize("label", [0, 1])
def test_histogram_mean(blocks, frame, label):
    figure = blocks["Score distribution: new"]
    line = figure.chart.layers[[text for _, text in figure.legend].index(f"y = {label}")]
    xs, ys = np.array(line.x), np.array(line.y)
    mean = np.average((xs[1:] + xs[:-1]) / 2, weights=np.diff(xs) * ys[1:])
    assert mean == pytest.approx(frame.new[frame.y == label].mean(), abs=0.005)


@pytest.mark.parametrize(
    ("title", "compute_expected"),
    [
        ("AUC by period", lambda rows: metrics.roc_auc_score(rows.y, rows.old)),
        ("O/E by period", lambda rows: rows.y.sum() / rows.old.sum()),
        ("Flag rate by period", lambda rows: (rows.old >= 0.3).mean()),
    ],
)
def test_trend_points(blocks, frame, title, compute_expected):
    figure = blocks[title]
    (markers,) = find_layers(figure, "old", Scatter)
    months = [figure.chart.x.tick_labels[round(x)] for x in markers.x]
    assert dict(zip(months, markers.y, strict=True)) == pytest.approx(
        {month: compute_expected(rows) for month, rows in frame.groupby("month")}
    )


def test_rare_event_histogram_is_logarithmic():
    rare_frame = make_scores_frame(20_000, shift=-6)
    histogram = compute_results(rare_frame, scores="good").models[0].histogram
    edges = histogram.edges
    assert histogram.is_logarithmic
    assert np.diff(np.log(edges)) == pytest.approx(np.log(edges[1] / edges[0]))
    counts = np.histogram(rare_frame.good[rare_frame.y == 0], [0, *edges[1:-1], 1])[0]
    assert histogram.negatives == pytest.approx(counts / counts.sum())


def test_common_event_histogram_is_linear():
    histogram = compute_results(make_scores_frame(), scores="good").models[0].histogram
    assert not histogram.is_logarithmic


@pytest.mark.parametrize(("model_count", "expected_count"), [(6, 6), (12, 4)])
def test_legend_dash_patterns_are_unique(model_count, expected_count):
    frame = make_scores_frame()
    scores = {f"m{index}": frame.good + index / 9 * frame.weak for index in range(model_count)}
    results = compute_results(frame.assign(**scores), scores=list(scores), champion="m0")
    context = ReportContext(results)
    styles = [style for style, label in context.build_legend(context.models) if label in scores]
    assert len({style.dashes for style in styles}) == len(styles) == expected_count
