"""Drawing of a chart as byte-reproducible SVG."""

import io
import re
import threading

import matplotlib
import numpy as np
from contourpy import FillType, LineType, contour_generator
from matplotlib.artist import Artist
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform
from numpy.typing import ArrayLike

from reporter.document.charts import (
    MUTED_STYLE,
    REFERENCE_STYLE,
    Band,
    Chart,
    Layer,
    Line,
    Scatter,
    Style,
    Surface,
)
from reporter.render.axes import draw_axes, draw_segments

POINTS_PER_INCH = 72
MARKER_SIZE = 4.2
REGION_TINT_STRENGTHS = (0.07, 0.3, 0.17)
"""Adjacent regions differ in lightness as well as in hue, for printing in grayscale."""
BAND_TINT_STRENGTH = 0.12
BAND_EDGE_TINT_STRENGTH = 0.45
SIMPLIFY_TOLERANCE = 0.4
"""The maximum deviation of a simplified curve, in points."""
FONT_FAMILY = "Inter, sans-serif"

# The caller's matplotlib settings must not change the report.
_DEFAULT_RC_PARAMS = {
    key: value
    for key, value in matplotlib.rcParamsDefault.items()
    if key.startswith(("font.", "hatch.", "lines.", "patch.", "path.", "svg.", "text.", "figure."))
}
_RC_PARAMS_LOCK = threading.Lock()
"""All threads share `matplotlib.rcParams`."""
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def draw_chart(name: str, chart: Chart) -> str:
    """Return `chart` as SVG. `name` makes its element ids reproducible and unique in the page."""
    with _RC_PARAMS_LOCK, matplotlib.rc_context():
        matplotlib.rcParams.update(_DEFAULT_RC_PARAMS)
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": name})
        matplotlib.rcParams["path.simplify_threshold"] = SIMPLIFY_TOLERANCE
        size = (chart.width / POINTS_PER_INCH, chart.height / POINTS_PER_INCH)
        figure = Figure(size, dpi=POINTS_PER_INCH, frameon=False)
        box, to_points = draw_axes(figure, chart)
        for layer in sorted(chart.layers, key=get_z_order):
            if isinstance(layer, Surface):
                artists = build_surface_artists(layer, chart, to_points)
            elif isinstance(layer, Band):
                artists = build_band_artists(layer, to_points)
            elif isinstance(layer, Scatter):
                artists = _build_scatter_artists(figure, layer, to_points)
            else:
                artists = _build_line_artists(layer, chart, to_points)
            for artist in artists:
                artist.set_clip_box(box.padded(3 if isinstance(layer, Scatter) else 0.8))
                if not isinstance(layer, Band):
                    artist.set_zorder(2)
                if artist.figure is None:
                    figure.add_artist(artist)
        buffer = io.StringIO()
        FigureCanvasSVG(figure).print_svg(buffer, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
    return _minify_svg(buffer.getvalue())


def get_z_order(layer: Layer) -> int:
    """Return the sort key that puts surfaces and reference lines below curves and markers."""
    if isinstance(layer, Scatter):
        return 3
    if isinstance(layer, Surface | Band) or layer.style in (REFERENCE_STYLE, MUTED_STYLE):
        return 0
    # Dashed lines go over solid ones, so that both are visible where two curves coincide.
    return 2 if layer.style.dashes else 1


def _build_line_artists(line: Line, chart: Chart, to_points: Transform) -> list[Artist]:
    stroke = _build_stroke(line.x, line.y, line.style, to_points)
    if not line.is_filled:
        return [stroke]
    outline = [
        (line.x[0], chart.y.low),
        *zip(line.x, line.y, strict=True),
        (line.x[-1], chart.y.low),
    ]
    return [_build_fill(Path(outline), line.style.color, 0.25, to_points), stroke]


def build_band_artists(band: Band, to_points: Transform) -> list[Artist]:
    """Return the fill of `band`, below the grid, and its edges, which no other fill covers."""
    lower, upper = (np.column_stack([band.x, bounds]) for bounds in (band.low, band.high))
    edges = PathPatch(
        Path.make_compound_path(Path(lower), Path(upper)),
        fill=False,
        color=_compute_tint(band.style.color, BAND_EDGE_TINT_STRENGTH),
        linewidth=0.3 if band.is_filled else 0.6,
        transform=to_points,
        zorder=1.5,
    )
    if not band.is_filled:
        return [edges]
    outline = Path(np.concatenate([lower, upper[::-1]]))
    fill = _build_fill(outline, band.style.color, BAND_TINT_STRENGTH, to_points)
    fill.set_zorder(0)
    return [fill, edges]


def _build_scatter_artists(figure: Figure, scatter: Scatter, to_points: Transform) -> list[Artist]:
    if not scatter.x:
        return []
    style, artists = scatter.style, []
    error_bars = [
        ((low, y), (high, y))
        for y, (low, high) in zip(scatter.y, scatter.x_intervals, strict=False)
    ] + [
        ((x, low), (x, high))
        for x, (low, high) in zip(scatter.x, scatter.y_intervals, strict=False)
    ]
    if error_bars:
        vertices = to_points.transform(np.reshape(error_bars, (-1, 2)))
        artists.append(draw_segments(figure, vertices, style.color, 0.6))
    # The PDF paints one compound path much faster than a reference to a marker for each point.
    marker = MarkerStyle(style.marker)
    unit_path = marker.get_path().transformed(marker.get_transform())
    centers = to_points.transform(np.column_stack([scatter.x, scatter.y]))
    sizes = scatter.sizes or [MARKER_SIZE] * len(centers)
    marker_paths = [
        Path(np.asarray(unit_path.vertices) * size + center, unit_path.codes)
        for center, size in zip(centers, sizes, strict=True)
    ]
    markers = PathPatch(
        Path.make_compound_path(*marker_paths),
        facecolor=style.color if scatter.fill == "solid" else scatter.fill,
        edgecolor=style.color,
        linewidth=0.7,
        transform=Affine2D(),
    )
    return [*artists, markers]


def build_surface_artists(surface: Surface, chart: Chart, to_points: Transform) -> list[Artist]:
    """Return the tinted regions and the contour lines of `surface`."""
    values = np.array(surface.values)
    x = np.linspace(*(surface.x_range or (chart.x.low, chart.x.high)), values.shape[1])
    y = np.linspace(*(surface.y_range or (chart.y.low, chart.y.high)), values.shape[0])
    artists: list[Artist] = []
    for index, (low, high, color) in enumerate(surface.regions):
        # A class index cannot be interpolated, so each class is contoured from its own mask.
        field, bounds = (values, (low, high)) if low < high else (values == low, (0.5, 2))
        fill_generator = contour_generator(x, y, field, fill_type=FillType.ChunkCombinedCode)
        (vertices,), (codes,) = fill_generator.filled(*bounds)  # type: ignore[misc]
        if vertices is not None:
            strength = REGION_TINT_STRENGTHS[index % len(REGION_TINT_STRENGTHS)]
            region = _build_fill(Path(vertices, codes), color, strength, to_points)
            if not surface.contours:
                region.set(edgecolor=REFERENCE_STYLE.color, linewidth=0.3)
            artists.append(region)
    line_generator = contour_generator(x, y, values, line_type=LineType.Separate)
    for level, style in surface.contours:
        for line in map(np.asarray, line_generator.lines(level)):
            artists.append(_build_stroke(line[:, 0], line[:, 1], style, to_points))
    return artists


def _build_stroke(x: ArrayLike, y: ArrayLike, style: Style, to_points: Transform) -> PathPatch:
    path = Path(np.column_stack([np.asarray(x), np.asarray(y)]))
    path.should_simplify = True
    return PathPatch(
        path,
        fill=False,
        color=style.color,
        linewidth=style.width,
        linestyle=(0, style.dashes) if style.dashes else "-",
        joinstyle="round",
        transform=to_points,
    )


def _build_fill(path: Path, color: str, strength: float, to_points: Transform) -> PathPatch:
    """Fill `path` with an opaque tint of `color`, since transparency prints inconsistently."""
    return PathPatch(
        path, facecolor=_compute_tint(color, strength), linewidth=0, transform=to_points
    )


def _compute_tint(color: str, strength: float) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(color))
    return red, green, blue


def _minify_svg(svg: str) -> str:
    """Prepare `svg` for inlining: no prolog, global styles or groups, and the report's font."""
    svg = svg[svg.index("<svg") :]
    svg = re.sub(r"<defs>\s*<style.*?</defs>|</?g\b[^>]*>", "", svg, flags=re.DOTALL)
    svg = re.sub(r"font-family: [^;\"]*;? ?| transform=\"rotate\(-0 [^)]*\)\"", "", svg)
    svg = re.sub(r"(?<=\.\d\d)\d+(?=[\s\")])", "", svg)  # Truncate numbers to two decimals.
    svg = re.sub(r'style="([^"]*)"', _convert_style_to_attributes, svg)
    svg = svg.replace("<svg", f'<svg font-family="{FONT_FAMILY}" stroke-linejoin="round"', 1)
    return " ".join(svg.split())


def _convert_style_to_attributes(match: re.Match[str]) -> str:
    """Return presentation attributes, which WeasyPrint reads without its CSS parser."""
    return re.sub(r"([\w-]+): ([^;]+);?", r'\1="\2"', match[1])
