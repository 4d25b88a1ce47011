"""The short text forms of job IDs, dependencies, arrays, resources and windows."""

import re
from typing import NamedTuple, cast

from jsim_provider.batch.calendar import DAY
from jsim_provider.batch.job import array_name
from jsim_provider.batch.spec import Array, Condition, Dependency, Window
from jsim_provider.errors import InvalidError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_LONGEST = 200  # characters
_CLOCK = r"([0-9]{1,2})(?::([0-5][0-9]))?(?::([0-5][0-9]))?"
_TARGET = re.compile(r"([Aa]?)([0-9]{1,14})")


class Target(NamedTuple):
    id: int
    whole_array: bool = False

    @classmethod
    def parse(cls, text: str) -> "Target":
        if match := _TARGET.fullmatch(text.strip()):
            return cls(int(match[2]), bool(match[1]))
        raise InvalidError(f"{text[:80]!r} is neither a job ID, such as 12, nor an array's, such as A12")

    def __str__(self) -> str:
        return f"array {array_name(self.id)}" if self.whole_array else f"job {self.id}"


def _match(pattern: str, text: str, what: str) -> re.Match[str]:
    if len(text) <= _LONGEST and (match := re.fullmatch(pattern, text.strip())):
        return match
    raise InvalidError(f"{text[:80]!r} is not {what}")


def parse_dependency(text: str) -> Dependency:
    match = _match(r"([^:]*)(?::(success|failure|any))?", text, "a dependency, such as 12, 12:failure or A12:any")
    return Dependency(*Target.parse(match[1]), cast(Condition, match[2] or "success"))


def format_dependency(dependency: Dependency) -> str:
    target = array_name(dependency.target) if dependency.whole_array else dependency.target
    return f"{target}:{dependency.condition}"


def parse_array(text: str) -> Array:
    number = "([0-9]{1,12})"
    pattern = f"{number}-{number}(?::{number})?(?:%{number})?"
    match = _match(pattern, text, "an array, such as 1-100, 0-90:10 (in steps of 10) or 1-100%4 (4 at once)")
    return Array(int(match[1]), int(match[2]), int(match[3] or 1), int(match[4]) if match[4] else None)


def format_array(array: Array) -> str:
    step = f":{array.step}" if array.step > 1 else ""
    return f"{array.first}-{array.last}{step}{f'%{array.max_running}' if array.max_running else ''}"


def parse_resource(text: str) -> tuple[str, int]:
    match = _match(r"([\w.-]{1,80})(?:[=:]([0-9]{1,12}))?", text, "a resource, such as gpu=2")
    return match[1], int(match[2] or 1)


def format_resource(resource: tuple[str, int]) -> str:
    return f"{resource[0]}={resource[1]}"


def parse_window(text: str) -> Window:
    what = "a window, such as 'mon-fri 20:00-06:00', 'sat,sun' or '22:00-24:00'"
    match = _match(rf"(?=.)([a-z][a-z,-]*)? *(?:{_CLOCK} *- *{_CLOCK})?", text.lower(), what)
    start, end = 0, DAY
    if match[2]:
        start, end = (
            sum(int(part or 0) * unit for part, unit in zip(clock, (3600, 60, 1), strict=True))
            for clock in (match.group(2, 3, 4), match.group(5, 6, 7))
        )
    if start >= DAY or end > DAY:
        raise InvalidError(f"{text[:80]!r} has a time of day past 24:00")
    days: set[int] = set()
    for stretch in (match[1] or "daily").split(","):
        first, _, last = _DAY_GROUPS.get(stretch, stretch).partition("-")
        begin = _day(first)
        days.update((begin + offset) % 7 for offset in range((_day(last or first) - begin) % 7 + 1))
    return Window(tuple(sorted(days)), start, end)


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise InvalidError(f"{name[:80]!r} is not a day of the week, such as mon")


def format_window(window: Window) -> str:
    start, end = (
        f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}".removesuffix(":00")
        for seconds in (window.start, window.end)
    )
    return f"{','.join(_DAYS[day][:3] for day in window.days)} {start}-{end}"
