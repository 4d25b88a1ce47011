"""A line of counts over time, as an SVG path in a box of 100 by 100."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple


class Plot(NamedTuple):
    """What a template needs to draw one series: the top of its scale, its line, and the area below that."""

    counts: Sequence[int | None]  # None where nothing is known
    top: int
    line: str
    area: str


def _round_top(highest: int) -> int:
    """Even, so that the middle of the scale is a whole number too."""
    magnitude = 1
    while True:
        for digit in (2, 4, 6, 8, 10):
            if digit * magnitude >= highest:
                return digit * magnitude
        magnitude *= 10


def plot(counts: Sequence[int | None], room_for: int = 0) -> Plot:
    """Draw the counts as steps of equal width, on a scale that reaches at least `room_for`."""
    top = _round_top(max([room_for, *filter(None, counts)]))
    line = area = ""
    steps = 0
    for is_known, stretch in groupby(counts, key=lambda value: value is not None):
        left = f"{100 * steps / len(counts):.2f}"
        levels = []
        for value, run in groupby(stretch):
            steps += len(list(run))
            y = 100 - 100 * (value or 0) / top
            x = 100 * steps / len(counts)
            levels.append(f"{y:.1f}H{x:.2f}")
        if is_known:
            stairs = "V".join(levels)
            line += f"M{left} {stairs}"
            area += f"M{left} 100V{stairs}V100Z"
    return Plot(counts=counts, top=top, line=line, area=area)
