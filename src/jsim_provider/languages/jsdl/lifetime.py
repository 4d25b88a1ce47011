"""The LifeTime element of XtreemOS."""

from typing import Any

from jsim_provider.batch.calendar import DAY
from jsim_provider.batch.spec import Window
from jsim_provider.languages.jsdl.section import Section
from jsim_provider.languages.reading import invalid


def read_lifetime(lifetime: Section) -> dict[str, Any]:
    """The fields of the JobSpec that say when the job may run, and for how long it expects to."""
    if not lifetime:
        return {}
    windows = []
    zones = set()
    for days, intervals in _constraints(lifetime):
        if not intervals:
            windows.append(Window(days, 0, DAY))
        for interval in intervals:
            start, start_zone = interval.required("Start")
            end, end_zone = interval.required("End")
            zones |= {start_zone, end_zone}
            if len(zones) > 1:
                raise invalid(interval.element, "must use one time zone for all the times of a job")
            if start == DAY:
                raise invalid(interval.element, "cannot start at 24:00:00; use 0:00:00 on the next day")
            windows.append(Window(days, start, end))
    return {
        "start_at": _start(lifetime),
        "expected_seconds": lifetime.value("ExecutionTime"),
        "windows": tuple(windows),
        "time_zone": next(iter(zones), None),
    }


def _start(lifetime: Section) -> float | None:
    moment = lifetime.value("StartTime")
    if moment is None:
        return None
    try:
        return float(moment.replace(tzinfo=moment.tzinfo or lifetime.reading.zone).timestamp())
    except (OverflowError, ValueError):
        raise invalid(lifetime.all("StartTime")[0].element, "is out of range") from None


def _constraints(lifetime: Section) -> list[tuple[tuple[int, ...], list[Section]]]:
    """The days of each Constraint, with its TimeIntervals."""
    parent = lifetime.section("Constraints")
    constraints = []
    for constraint in parent.sections("Constraint"):
        days = set(constraint.values("DayOfWeek")) or range(7)
        constraints.append((tuple(sorted(days)), constraint.sections("TimeInterval")))
    # The paper's own example has one here, and its figure shows it as part of the last Constraint.
    for stray in parent.sections("TimeInterval") + lifetime.sections("TimeInterval"):
        if not constraints:
            raise invalid(stray.element, "belongs in a Constraint")
        lifetime.reading.warn(stray.element, "TimeInterval is outside a Constraint, and joins the last one")
        constraints[-1][1].append(stray)
    return constraints
