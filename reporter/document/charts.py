"""Chart specifications, which sections build without importing matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

# Chart widths on the printed page, in points.
HALF_WIDTH = 238
THIRD_WIDTH = 153

# Dark enough for white paper, and distinguishable with the common kinds of color blindness.
_COLORS = ("#0b63a8", "#d55e00", "#008a67", "#9c3f8c", "#a87900", "#444b54", "#3b9fd6")
_DASH_PATTERNS = ((), (4, 1.6), (1.1, 1.4), (5, 1.4, 1.1, 1.4), (8, 2), (2.4, 2.4))
_MARKERS = "os^Dv"
DASH_PATTERN_COUNT = len(_DASH_PATTERNS)
"""The maximum number of curves that are distinguishable in grayscale."""
_AXIS_PADDING = 0.05
"""As a fraction of the range of the values."""


@dataclass(frozen=True)
class Style:
    """The appearance of a series. `width` is in points, and `dashes` in multiples of it."""

    color: str
    dashes: tuple[float, ...] = ()
    marker: str = "o"
    width: float = 1.3

    @classmethod
    def from_index(cls, index: int) -> Self:
        """Return the style of series `index`.

        The color, dash and marker cycles have coprime lengths, so the period is 210.
        """
        return cls(
            _COLORS[index % len(_COLORS)],
            _DASH_PATTERNS[index % len(_DASH_PATTERNS)],
            _MARKERS[index % len(_MARKERS)],
        )


REFERENCE_STYLE = Style("#8a929c", (2, 2), width=0.7)
MUTED_STYLE = Style("#b9c0c8", width=0.6)
FOREGROUND_STYLE = Style("#1c2530", width=1.1)


@dataclass(frozen=True)
class Axis:
    """The label, range and scale of one axis."""

    label: str
    low: float = 0.0
    high: float = 1.0
    is_proportion: bool = False
    tick_labels: Sequence[str] | None = None
    """Labels for positions 0, 1, 2 and so on. None gives numeric ticks; empty gives no ticks."""
    is_logarithmic: bool = False
    """If True, values below `low` are clipped to it."""
    keeps_all_labels: bool = False
    """Whether to print every one of `tick_labels`, as unordered categories need."""

    @property
    def title(self) -> str:
        """The label as it is printed."""
        return f"{self.label} (log scale)" if self.is_logarithmic else self.label

    @classmethod
    def from_values(cls, label: str, values: Sequence[float], is_proportion: bool = False) -> Self:
        """Return an axis that spans `values` with padding, except at a lower bound of zero."""
        low, high = min(values, default=0.0), max(values, default=1.0)
        padding = _AXIS_PADDING * (high - low or abs(high) or 1.0)
        return cls(label, low - padding * (low != 0), high + padding, is_proportion)


@dataclass(frozen=True)
class Line:
    """A polyline, optionally with the area under it filled."""

    x: Sequence[float]
    y: Sequence[float]
    style: Style
    is_filled: bool = False


@dataclass(frozen=True)
class Band:
    """The area between `low` and `high` along `x`, with both edges drawn in a tint."""

    x: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]
    style: Style
    is_filled: bool = True


@dataclass(frozen=True)
class Scatter:
    """Markers, with optional error bars in either direction."""

    x: Sequence[float]
    y: Sequence[float]
    style: Style
    x_intervals: Sequence[tuple[float, float]] = ()
    y_intervals: Sequence[tuple[float, float]] = ()
    sizes: Sequence[float] = ()
    fill: Literal["solid", "white", "none"] = "solid"


@dataclass(frozen=True)
class Surface:
    """Values on a mesh, in rows from the lowest y."""

    values: Sequence[Sequence[float]]
    regions: Sequence[tuple[float, float, str]]
    """The lower bound, upper bound and color of each tinted range of values."""
    contours: Sequence[tuple[float, Style]] = ()
    x_range: tuple[float, float] | None = None
    y_range: tuple[float, float] | None = None
    """The extent of the mesh; None for that of the axis."""


Layer: TypeAlias = Band | Line | Scatter | Surface


@dataclass(frozen=True)
class Chart:
    """Two axes and the layers drawn on them, bottom first. The size is in points."""

    x: Axis
    y: Axis
    layers: Sequence[Layer]
    width: int = HALF_WIDTH
    height: int = 178
