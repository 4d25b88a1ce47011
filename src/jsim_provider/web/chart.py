"""A line of counts over time, as an SVG path in a box of 100 by 100."""

from collections.abc import Sequence
from itertools import count, groupby
from typing import NamedTuple


class Plot(NamedTuple):
    counts: Sequence[int | None]  # None where nothing is known, which is only ever at the start
    top: int
    line: str
    area: str


def _round_top(highest: int) -> int:
    """Even, so that the middle of the scale is a whole number too."""
    return next(top for power in count() for digit in (2, 4, 6, 8, 10) if (top := digit * int(10**power)) >= highest)


def plot(counts: Sequence[int | None], room_for: int = 0) -> Plot:
    top, steps, line = _round_top(max([room_for, *filter(None, counts)])), 0, ""
    start = f"M{100 * counts.count(None) / len(counts):.2f}"
    for value, run in groupby(counts):
        steps += len(list(run))
        if value is not None:
            line += f"{'V' if line else ' '}{100 - 100 * value / top:.1f}H{100 * steps / len(counts):.2f}"
    return Plot(counts, top, line and f"{start}{line}", line and f"{start} 100V{line[1:]}V100Z")
