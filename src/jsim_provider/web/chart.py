"""A line of counts over time, as an SVG path in a box of 100 by 100."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple


class Plot(NamedTuple):
    """What a template needs to draw one series: the top of its scale, its line, and the area below that."""

    counts: Sequence[int | None]  # None where nothing is known, which is only ever at the start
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
    known = [value for value in counts if value is not None]
    top = _round_top(max([room_for, *known]))
    if not known:
        return Plot(counts=counts, top=top, line="", area="")
    steps = len(counts) - len(known)
    left = f"{100 * steps / len(counts):.2f}"
    levels = []
    for value, run in groupby(known):
        steps += len(list(run))
        y = 100 - 100 * value / top
        x = 100 * steps / len(counts)
        levels.append(f"{y:.1f}H{x:.2f}")
    stairs = "V".join(levels)
    return Plot(counts=counts, top=top, line=f"M{left} {stairs}", area=f"M{left} 100V{stairs}V100Z")
