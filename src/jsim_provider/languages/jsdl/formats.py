"""The types of value that JSDL adds to those of the spec. Each raises ValueError with what it expected."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jsim_provider.batch.calendar import DAY
from jsim_provider.batch.values import PARSERS, between, choice, integer

ARCHITECTURES = ("sparc", "powerpc", "x86", "x86_32", "x86_64", "parisc", "mips", "ia64", "arm", "other")
_BAD_TIME_OF_DAY = "must be a time from 0:00:00 to 24:00:00, with an offset in whole hours if any"


def _date_and_time(text: str) -> datetime:
    dotted = re.fullmatch(r"(\d\d?)\.(\d\d?)\.(\d{4})(?:\s+(\d\d?):(\d\d)(?::(\d\d))?)?", text)
    try:
        if dotted is None:
            return datetime.fromisoformat(text)
        day, month, year, hour, minute, second = map(int, dotted.groups("0"))
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        raise ValueError("must be a time such as 2009-09-25T16:00:00 or 25.09.2009 16:00") from None


def _time_of_day(text: str) -> tuple[int, str | None]:
    """Seconds after midnight, and the name of the zone if the text has one."""
    found = re.fullmatch(r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.0+)?)?(Z|[+-]\d\d(?::?00)?)?", text)
    if not found:
        raise ValueError(_BAD_TIME_OF_DAY)
    hour, minute, second, offset = found.groups()
    seconds = int(hour) * 3600 + int(minute) * 60 + int(second or 0)
    if seconds > DAY:
        raise ValueError(_BAD_TIME_OF_DAY)
    return seconds, _zone_name(offset)


def _zone_name(offset: str | None) -> str | None:
    if offset is None:
        return None
    if offset == "Z":
        return "UTC"
    hours_ahead = int(offset[:3])
    if not -12 <= hours_ahead <= 14:
        raise ValueError(_BAD_TIME_OF_DAY)
    if hours_ahead == 0:
        return "UTC"
    return f"Etc/GMT{-hours_ahead:+}"  # these names invert the sign


def _ports(text: str) -> tuple[tuple[int, int], ...]:
    spans = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,5})\s*(?:-\s*(\d{1,5})\s*)?", part)
        if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]) <= 65535:
            raise ValueError("must list ports from 1 to 65535, such as 1000-2000,60000")
        spans.append((int(found[1]), int(found[2] or found[1])))
    return tuple(spans)


JSDL_PARSERS: dict[str, Callable[[str], Any]] = PARSERS | {
    "architecture": choice(*ARCHITECTURES, amd64="x86_64", i386="x86_32", i686="x86_32", aarch64="arm"),
    "date and time": _date_and_time,
    "day": between(integer, 0, 6),
    "file system type": choice("swap", "temporary", "spool", "normal"),
    "ports": _ports,
    "protocol": choice("tcp", "udp", "icmp"),
    "terminal": choice("none", "raw", "tty"),
    "time of day": _time_of_day,
}
