"""Outward rounding of ranges, so that the results do not disclose an observed value."""

import math
from collections.abc import Sequence

MAX_DECIMALS = 15


def round_outward(low: float, high: float, width: float | None = None) -> tuple[float, float]:
    """Widen a range to multiples of a power of ten that is 1% to 10% of `width`, or of its own."""
    if not low < high:
        return low, high
    decimals = 1 - math.floor(math.log10(width or high - low))
    if decimals > MAX_DECIMALS:
        return low, high
    step = 10.0**-decimals
    # The inner rounding corrects floating-point error: 0.3 / 0.1 is slightly less than 3.
    multiples = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    # Adding zero turns -0.0 into 0.0.
    rounded_low, rounded_high = (round(multiple * step, decimals) + 0.0 for multiple in multiples)
    return min(rounded_low, low), max(rounded_high, high)


def round_adjacent_ranges(ranges: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Round disjoint `ranges` outward, in any order, without passing the midpoint of a neighbor.

    A bound between a wide range and a narrow one is rounded at the precision of the narrow one.
    """
    rounded = []
    for low, high in ranges:
        rounded_low, rounded_high = round_outward(low, high)
        below = max((other for other in ranges if other[1] < low), default=None)
        above = min((other for other in ranges if other[0] > high), default=None)
        if below and rounded_low <= sum(below) / 2:
            rounded_low = round_outward(low, high, min(high - low, low - below[0]))[0]
        if above and rounded_high >= sum(above) / 2:
            rounded_high = round_outward(low, high, min(high - low, above[1] - high))[1]
        rounded.append((rounded_low, rounded_high))
    return rounded
