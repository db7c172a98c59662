"""A report's figure on ordinary matplotlib axes, for `Report.get_figure`.

The report's own drawing has no `Axes` and no legend, so a user could neither edit nor resize it.
"""

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as MatplotlibAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from reporter.document import blocks
from reporter.document.charts import Axis, Band, Chart, Line, Scatter, Style, Surface
from reporter.render.axes import GRID_COLOR, compute_ticks
from reporter.render.figures import (
    MARKER_SIZE,
    build_band_artists,
    build_surface_artists,
    get_z_order,
)

FIGURE_WIDTH_INCHES = 6.4
PLOT_HEIGHT_INCHES = 4.4
LEGEND_ROW_INCHES = 0.22
MAX_TICK_COUNT = 12
SCALE = 1.4
"""The factor by which lines and markers are larger than on the printed page."""


class NotebookFigure(Figure):
    """A figure that a notebook displays even if pyplot has not been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def plot_figure(block: blocks.Figure) -> Figure:
    """Return the chart of `block` with its title and legend, without using pyplot."""
    chart, height = block.chart, PLOT_HEIGHT_INCHES + LEGEND_ROW_INCHES * len(block.legend)
    figure = NotebookFigure((FIGURE_WIDTH_INCHES, height), layout="constrained")
    axes = figure.add_subplot()
    for layer in sorted(chart.layers, key=get_z_order):
        if isinstance(layer, Surface):
            for artist in build_surface_artists(layer, chart, axes.transData):
                axes.add_artist(artist)
        elif isinstance(layer, Band):
            for artist in build_band_artists(layer, axes.transData):
                axes.add_artist(artist)
        elif isinstance(layer, Scatter):
            _plot_scatter(axes, layer, chart)
        else:
            _plot_line(axes, layer, chart)
    axes.set_xscale("log" if chart.x.is_logarithmic else "linear")
    axes.set_yscale("log" if chart.y.is_logarithmic else "linear")
    _format_axis(axes.xaxis, chart.x)
    _format_axis(axes.yaxis, chart.y)
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high), axisbelow=True)
    axes.set_title(block.title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=GRID_COLOR)
    if block.legend:
        _add_legend(axes, block)
    return figure


def _clip_values(values: object, axis: Axis) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    return np.maximum(array, axis.low) if axis.is_logarithmic else array


def _build_line(x: object, y: object, style: Style) -> Line2D:
    return Line2D(
        np.asarray(x),
        np.asarray(y),
        color=style.color,
        linewidth=SCALE * style.width,
        linestyle=(0, style.dashes) if style.dashes else "-",
    )


def _plot_line(axes: Axes, line: Line, chart: Chart) -> None:
    x, y = _clip_values(line.x, chart.x), _clip_values(line.y, chart.y)
    if line.is_filled:
        axes.fill_between(x, chart.y.low, y, color=line.style.color, alpha=0.25, linewidth=0)
    axes.add_line(_build_line(x, y, line.style))


def _plot_scatter(axes: Axes, scatter: Scatter, chart: Chart) -> None:
    x, y, style = _clip_values(scatter.x, chart.x), _clip_values(scatter.y, chart.y), scatter.style
    for position, (low, high) in zip(y, _clip_values(scatter.x_intervals, chart.x), strict=False):
        axes.hlines(position, low, high, color=style.color, linewidth=0.8)
    for position, (low, high) in zip(x, _clip_values(scatter.y_intervals, chart.y), strict=False):
        axes.vlines(position, low, high, color=style.color, linewidth=0.8)
    axes.scatter(
        x,
        y,
        s=(SCALE * np.asarray(scatter.sizes or MARKER_SIZE)) ** 2,
        marker=style.marker,
        facecolors=style.color if scatter.fill == "solid" else scatter.fill,
        edgecolors=style.color,
        zorder=3,
    )


def _format_axis(axis: MatplotlibAxis, spec: Axis) -> None:
    axis.set_label_text(spec.title, parse_math=False)
    if spec.tick_labels is not None or spec.is_logarithmic:
        ticks = compute_ticks(spec, MAX_TICK_COUNT)
        axis.set_ticks(list(ticks), list(ticks.values()), parse_math=False)
    elif spec.is_proportion:
        axis.set_major_formatter(PercentFormatter(1))


def _add_legend(axes: Axes, block: blocks.Figure) -> None:
    handles = [_build_line([], [], style) for style, _ in block.legend]
    for handle, (style, _) in zip(handles, block.legend, strict=True):
        handle.set_marker("" if style.width else style.marker)
    # The texts are set afterwards, because a legend drops a label that starts with "_".
    legend = axes.legend(
        handles,
        ["entry"] * len(handles),
        loc="upper left",
        bbox_to_anchor=(0, -0.14),
        frameon=False,
        handlelength=3,
    )
    for text, (_, label) in zip(legend.get_texts(), block.legend, strict=True):
        text.set(text=label, parse_math=False)
