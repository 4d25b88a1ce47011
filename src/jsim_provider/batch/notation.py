"""The short text forms of job IDs, dependencies, arrays, resources and windows."""

import re
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple, cast

from jsim_provider.batch.admission import MAX_ARRAY_JOBS, MAX_ARRAY_STRETCHES
from jsim_provider.batch.calendar import DAY
from jsim_provider.batch.indexes import as_stretches
from jsim_provider.batch.job import array_name
from jsim_provider.batch.spec import Array, Condition, Dependency, MemberDependency, Window
from jsim_provider.errors import InvalidError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_LONGEST = 200  # characters
_CLOCK = r"([0-9]{1,2})(?::([0-5][0-9]))?(?::([0-5][0-9]))?"
_NUMBER = "([0-9]{1,12})"
_STRETCH = re.compile(f"{_NUMBER}(?:-{_NUMBER}(?::{_NUMBER})?)?")
_TARGET = re.compile(r"([Aa]?)([0-9]{1,14})")
_MEMBER = re.compile(f"[Aa]([0-9]{{1,14}})_{_NUMBER}")


class Target(NamedTuple):
    """What a request acts on: one job, or every job of an array."""

    id: int
    whole_array: bool = False

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Read `12` as a job and `A12` as an array. Raises InvalidError for anything else."""
        match = _TARGET.fullmatch(text.strip())
        if not match:
            raise InvalidError(f"{text[:80]!r} is neither a job ID, such as 12, nor an array's, such as A12")
        return cls(int(match[2]), whole_array=bool(match[1]))

    def __str__(self) -> str:
        if self.whole_array:
            return f"array {array_name(self.id)}"
        return f"job {self.id}"


def _match(pattern: str, text: str, what: str) -> re.Match[str]:
    if len(text) <= _LONGEST:
        match = re.fullmatch(pattern, text.strip())
        if match:
            return match
    raise InvalidError(f"{text[:80]!r} is not {what}")


def parse_dependency(text: str) -> Dependency:
    """Read `12`, `12:failure`, `A12:any` or `A12_3`; the default condition is success. Raises InvalidError."""
    match = _match(r"([^:]*)(?::(success|failure|any|start))?", text, "a dependency, such as 12, 12:failure or A12:any")
    condition = cast(Condition, match[2] or "success")
    member = _MEMBER.fullmatch(match[1].strip())
    if member:
        return MemberDependency(int(member[1]), condition=condition, array_index=int(member[2]))
    return Dependency(*Target.parse(match[1]), condition)


def format_dependency(dependency: Dependency) -> str:
    """The text that `parse_dependency` reads back. It always names the condition."""
    if isinstance(dependency, MemberDependency):
        return f"{array_name(dependency.target)}_{dependency.array_index}:{dependency.condition}"
    if dependency.whole_array:
        return f"{array_name(dependency.target)}:{dependency.condition}"
    return f"{dependency.target}:{dependency.condition}"


def parse_array(text: str) -> Array:
    """Read indexes and ranges `FIRST-LAST[:STEP]`, with commas between and `%AT_ONCE` after. Raises InvalidError.

    They may come in any order, and overlap. Admission checks that the numbers are within its limits.
    """
    what = "an array, such as 1-100, 3,7,22-30, 0-90:10 (in steps of 10) or 1-100%4 (4 at once)"
    listed, percent, at_once = text.partition("%")
    _check_stretches(listed.count(",") + 1)
    matches = [_STRETCH.fullmatch(part.strip()) for part in listed.split(",")]
    if not all(matches) or (percent and not re.fullmatch(_NUMBER, at_once.strip())):
        raise InvalidError(f"{text[:80]!r} is not {what}")
    stretches = [(int(each[1]), int(each[2] or each[1]), int(each[3] or 1)) for each in filter(None, matches)]
    if len(stretches) > 1:
        stretches = _in_order(stretches)
    max_running = None
    if percent:
        max_running = int(at_once)
    return Array(*stretches[0], max_running=max_running, further=tuple(stretches[1:]))


def _check_stretches(count: int) -> None:
    if count > MAX_ARRAY_STRETCHES:
        raise InvalidError(f"An array's list may have at most {MAX_ARRAY_STRETCHES:,} indexes and ranges")


def _in_order(stretches: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Rising, and with no index twice."""
    if any(last < first or not step for first, last, step in stretches):
        raise InvalidError("Each range of an array must rise, in steps of 1 or more")
    ranges = sorted((range(first, last + 1, step) for first, last, step in stretches), key=attrgetter("start"))
    if any(earlier[-1] >= later[0] for earlier, later in pairwise(ranges)):
        if sum(map(len, ranges)) > MAX_ARRAY_JOBS:
            raise InvalidError(f"An array's ranges may hold at most {MAX_ARRAY_JOBS:,} indexes")
        ranges = as_stretches(sorted(set().union(*ranges)))
        _check_stretches(len(ranges))
    return [(each[0], each[-1], each.step) for each in ranges]


def format_array(array: Array) -> str:
    """The text that `parse_array` reads back."""
    text = ",".join(_format_stretch(*each) for each in array.stretches)
    if array.max_running:
        text += f"%{array.max_running}"
    return text


def _format_stretch(first: int, last: int, step: int) -> str:
    if step > 1:
        return f"{first}-{last}:{step}"
    if first == last:
        return str(first)
    return f"{first}-{last}"


def parse_resource(text: str) -> tuple[str, int]:
    """Read `gpu=2` or `gpu:2` as a name and a count; a name alone asks for one. Raises InvalidError."""
    match = _match(r"([\w.-]{1,80})(?:[=:]([0-9]{1,12}))?", text, "a resource, such as gpu=2")
    return match[1], int(match[2] or 1)


def format_resource(resource: tuple[str, int]) -> str:
    """The text that `parse_resource` reads back, such as `gpu=2`."""
    return f"{resource[0]}={resource[1]}"


def parse_window(text: str) -> Window:
    """Read days, hours or both, such as `mon-fri 20:00-06:00`. Raises InvalidError.

    With no days it is daily, and with no hours all day.
    """
    what = "a window, such as 'mon-fri 20:00-06:00', 'sat,sun' or '22:00-24:00'"
    match = _match(rf"(?=.)([a-z][a-z,-]*)? *(?:{_CLOCK} *- *{_CLOCK})?", text.lower(), what)
    start = 0
    end = DAY
    if match[2]:
        start = _seconds_of_day(*match.group(2, 3, 4))
        end = _seconds_of_day(*match.group(5, 6, 7))
    if start >= DAY or end > DAY:
        raise InvalidError(f"{text[:80]!r} has a time of day past 24:00")
    return Window(_days(match[1] or "daily"), start, end)


def _seconds_of_day(hours: str, minutes: str | None, seconds: str | None) -> int:
    return int(hours) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)


def _days(text: str) -> tuple[int, ...]:
    """A range may run over the end of the week, as fri-mon does."""
    days: set[int] = set()
    for stretch in text.split(","):
        first_name, _, last_name = _DAY_GROUPS.get(stretch, stretch).partition("-")
        first = _day(first_name)
        last = _day(last_name or first_name)
        length = (last - first) % 7 + 1
        days.update((first + offset) % 7 for offset in range(length))
    return tuple(sorted(days))


def _day(name: str) -> int:
    for number, day in enumerate(_DAYS):
        if len(name) >= 3 and day.startswith(name):
            return number
    raise InvalidError(f"{name[:80]!r} is not a day of the week, such as mon")


def format_window(window: Window) -> str:
    """The text that `parse_window` reads back, with each day named."""
    days = ",".join(_DAYS[day][:3] for day in window.days)
    return f"{days} {_clock_text(window.start)}-{_clock_text(window.end)}"


def _clock_text(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}".removesuffix(":00")
