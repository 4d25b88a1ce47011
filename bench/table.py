"""The one table: a row for each figure, beside the peer's and the target."""

import math
import operator
from typing import NamedTuple

_HEADINGS = ("What", "Ours", "Peer", "Peer's", "Ratio", "Target", "Result")
_FIGURE_COLUMNS = (1, 3, 4)
_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}
TIMES = "\N{MULTIPLICATION SIGN}"


class Target(NamedTuple):
    comparison: str
    bound: float
    of_ratio: bool = False


def at_least(bound):
    return Target("at least", bound)


def under(bound):
    return Target("under", bound)


def ratio_at_least(bound):
    return Target("at least", bound, True)


def ratio_under(bound):
    return Target("under", bound, True)


class Peer(NamedTuple):
    """What a figure is compared with. A text in place of its figure says why there is none."""

    name: str
    figure: float | str


class Row(NamedTuple):
    """The ratio is always ours over the peer's. A text in place of our figure says why there is none."""

    what: str
    ours: float | str
    unit: str = ""
    target: Target | None = None
    peer: Peer | None = None

    @property
    def ratio(self):
        if self.peer and not isinstance(self.ours, str) and not isinstance(self.peer.figure, str):
            return self.ours / self.peer.figure
        return None

    @property
    def result(self):
        if not self.target:
            return ""
        judged = self.ratio if self.target.of_ratio else self.ours
        if judged is None or isinstance(judged, str):
            return "not measured"
        return "met" if _COMPARISONS[self.target.comparison](judged, self.target.bound) else "MISSED"

    def cells(self):
        target = ""
        if self.target:
            unit = TIMES if self.target.of_ratio else self.unit
            target = f"{self.target.comparison} {_with_unit(f'{self.target.bound:,g}', unit)}"
        peer = (self.peer.name, figure(self.peer.figure, self.unit)) if self.peer else ("", "")
        ratio = "" if self.ratio is None else figure(self.ratio, TIMES)
        return self.what, figure(self.ours, self.unit), *peer, ratio, target, self.result


def _with_unit(number, unit):
    return f"{number} {unit}" if unit[:1].isalpha() else f"{number}{unit}"


def figure(value, unit):
    """To three digits, which is more than a run repeats."""
    if isinstance(value, str):
        return value
    if isinstance(value, int) or not value:
        return _with_unit(f"{value:,.0f}", unit)
    decimals = min(2 - math.floor(math.log10(abs(value))), 3)
    return _with_unit(f"{round(value, decimals):,.{max(decimals, 0)}f}", unit)


def markdown(headings, lines):
    rule = ["---"] * len(headings)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (headings, rule, *lines))


def _plain(lines):
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if number in _FIGURE_COLUMNS else cell.ljust(width)
            for number, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ).rstrip()
        for cells in lines
    )


def render(groups, as_markdown):
    """`groups` maps each title to its rows."""
    lines = []
    for title, rows in groups.items():
        lines.append((f"**{title}**" if as_markdown else title.upper(), *[""] * (len(_HEADINGS) - 1)))
        lines += [row.cells() for row in rows]
    return markdown(_HEADINGS, lines) if as_markdown else _plain([_HEADINGS, *lines])
