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
    """Read `12`, `12:failure` or `A12:any`; the default condition is success. Raises InvalidError."""
    match = _match(r"([^:]*)(?::(success|failure|any))?", text, "a dependency, such as 12, 12:failure or A12:any")
    return Dependency(*Target.parse(match[1]), cast(Condition, match[2] or "success"))


def format_dependency(dependency: Dependency) -> str:
    """The text that `parse_dependency` reads back. It always names the condition."""
    if dependency.whole_array:
        return f"{array_name(dependency.target)}:{dependency.condition}"
    return f"{dependency.target}:{dependency.condition}"


def parse_array(text: str) -> Array:
    """Read `FIRST-LAST[:STEP][%AT_ONCE]`, or raise InvalidError. Admission checks that the numbers make sense."""
    number = "([0-9]{1,12})"
    pattern = f"{number}-{number}(?::{number})?(?:%{number})?"
    match = _match(pattern, text, "an array, such as 1-100, 0-90:10 (in steps of 10) or 1-100%4 (4 at once)")
    first, last, step, at_once = match.groups()
    max_running = None
    if at_once:
        max_running = int(at_once)
    return Array(first=int(first), last=int(last), step=int(step or 1), max_running=max_running)


def format_array(array: Array) -> str:
    """The shortest text that `parse_array` reads back."""
    text = f"{array.first}-{array.last}"
    if array.step > 1:
        text += f":{array.step}"
    if array.max_running:
        text += f"%{array.max_running}"
    return text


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
