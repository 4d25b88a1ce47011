"""Values as Slurm's commands print them."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise

_SIZE_UNITS = " KMGTP"
_LEAST_STEPPED_INDEXES, _LEAST_STEPPED_SPAN = 6, 11


def short_duration(seconds: float) -> str:
    """As squeue has it: 0:05, 1:00:00 or 2-00:00:00."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    if hours >= 24:
        return long_duration(seconds)
    if hours:
        return f"{hours}:{minute:02}:{second:02}"
    return f"{minute}:{second:02}"


def long_duration(seconds: float) -> str:
    """As sacct and scontrol have it: 00:00:05 or 2-00:00:00."""
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    clock = f"{hour:02}:{minute:02}:{second:02}"
    if days:
        return f"{days}-{clock}"
    return clock


def cpu_duration(seconds: float) -> str:
    """With milliseconds, for less than an hour."""
    if not seconds or seconds >= 3600:
        return long_duration(seconds)
    minutes, milliseconds = divmod(int(seconds * 1000), 60_000)
    return f"{minutes:02}:{milliseconds / 1000:06.3f}"


def timestamp(moment: datetime | None, otherwise: str = "Unknown") -> str:
    """In the local time zone."""
    if moment is None:
        return otherwise
    return moment.astimezone().isoformat(timespec="seconds")[:19]


def size(amount: int, least: str = "M", unit: str | None = None) -> str:
    """Bytes as whole `least`s, and then in `unit`, or else in the largest one that holds them in whole halves."""
    power = _SIZE_UNITS.index(least)
    count: float = -(-amount // 1024**power)
    if not count:
        return "0"
    if unit:
        count *= 1024.0 ** (power - _SIZE_UNITS.index(unit))
        power = _SIZE_UNITS.index(unit)
    while not unit and count >= 1024 and count % 512 == 0 and power < len(_SIZE_UNITS) - 1:
        count /= 1024
        power += 1
    if count == int(count):
        return f"{int(count)}{_SIZE_UNITS[power]}"
    return f"{count:.2f}{_SIZE_UNITS[power]}"


def ranges(numbers: Sequence[int], width: int = 0) -> str:
    """Such as 1-3,7."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join("-".join(str(end).zfill(width) for end in dict.fromkeys(run)) for run in runs)


def array_indexes(indexes: Sequence[int]) -> str:
    """As ranges, or as 0-90:10 if there are many in even steps."""
    steps = {second - first for first, second in pairwise(indexes)}
    is_long = len(indexes) >= _LEAST_STEPPED_INDEXES and indexes[-1] - indexes[0] >= _LEAST_STEPPED_SPAN
    if is_long and len(steps) == 1 and steps != {1}:
        return f"{indexes[0]}-{indexes[-1]}:{steps.pop()}"
    return ranges(indexes)


def host_list(names: Iterable[str]) -> str:
    """Neighbours that differ only in their last number are joined, as in n[1-3],m."""
    groups: list[tuple[str, int, list[int]]] = []  # each has a prefix, a width and numbers
    for name in names:
        match = re.fullmatch(r"(.*?)([0-9]{1,18})", name)
        if not match:
            groups.append((name, 0, []))
            continue
        prefix, digits = match.groups()
        if groups and groups[-1][2] and groups[-1][0] == prefix and str(int(digits)).zfill(groups[-1][1]) == digits:
            groups[-1][2].append(int(digits))
        else:
            groups.append((prefix, len(digits), [int(digits)]))
    parts = []
    for prefix, width, numbers in groups:
        if len(numbers) > 1:
            parts.append(f"{prefix}[{ranges(numbers, width)}]")
        else:
            parts.append(prefix + ranges(numbers, width))
    return ",".join(parts)
