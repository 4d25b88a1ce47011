"""What jobs have used, by owner, queue or name, as a chart and its figures."""

import time
from collections.abc import Callable
from typing import NamedTuple

from starlette.responses import Response

from jsim_provider.engine import GROUPINGS, UsageSum
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import format_duration
from jsim_provider.web.visit import Visit

_DAY = 86400
_GIBIBYTE_HOUR = 2**30 * 3600
_MOST_ROWS = 50
_SECONDS_OF_PERIOD = {"1d": _DAY, "7d": 7 * _DAY, "30d": 30 * _DAY, "365d": 365 * _DAY, "all": None}


class Amounts(NamedTuple):
    """Of one resource. `used_of_asked` is the part of `used` that is of jobs which asked for any."""

    used: float
    asked: float = 0
    used_of_asked: float = 0


class Measure(NamedTuple):
    """A resource that the chart can show."""

    label: str
    amounts: Callable[[UsageSum], Amounts]
    show: Callable[[float], str]


_MEASURES = {
    "cpu": Measure(
        "CPU time", lambda row: Amounts(row.cpu_seconds, row.cpu_seconds_asked, row.cpu_seconds), format_duration
    ),
    "gpu": Measure("GPU time", lambda row: Amounts(row.gpu_seconds), format_duration),
    "memory": Measure(
        "Memory",
        lambda row: Amounts(row.memory_seconds, row.memory_seconds_asked, row.memory_seconds_of_asked),
        lambda byte_seconds: f"{byte_seconds / _GIBIBYTE_HOUR:,.2f} GiB-h",
    ),
}
# For each query parameter: its default, and all that it may be.
_CHOICES = {"by": ("owner", GROUPINGS), "period": ("30d", tuple(_SECONDS_OF_PERIOD)), "of": ("cpu", tuple(_MEASURES))}


def _chosen(visit: Visit) -> dict[str, str]:
    chosen = {"owner": visit.query.get("owner", "")}
    for name, (default, allowed) in _CHOICES.items():
        chosen[name] = visit.query.get(name) or default
        if chosen[name] not in allowed:
            raise InvalidError(f"{name!r} is one of {', '.join(allowed)}")
    return chosen


async def show(visit: Visit) -> Response:
    """The sums that the query names, the largest first. The page is not live, for a sum may take a second."""
    chosen = _chosen(visit)
    seconds = _SECONDS_OF_PERIOD[chosen["period"]]
    since = None
    if seconds:
        since = time.time() - seconds
    sums = await visit.engine.accounting.sums(
        visit.caller, chosen["by"], since=since, until=None, owner=chosen["owner"] or None
    )
    measure = _MEASURES[chosen["of"]]
    sums.sort(key=lambda row: measure.amounts(row).used, reverse=True)
    rows = [(row, measure.amounts(row)) for row in sums[:_MOST_ROWS]]
    return visit.page(
        "usage",
        chosen=chosen,
        groupings=GROUPINGS,
        periods=_SECONDS_OF_PERIOD,
        measures=_MEASURES,
        measure=measure,
        rows=rows,
        top=max((max(amounts) for _, amounts in rows), default=0) or 1,
        left_out=len(sums) - len(rows),
        job_count=sum(row.jobs for row in sums),
        totals=[(each, sum(each.amounts(row).used for row in sums)) for each in _MEASURES.values()],
    )
