"""The types of value that JSDL adds to those of the spec. Each raises ValueError with what it expected."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from jsim_provider.batch.calendar import DAY
from jsim_provider.batch.values import PARSERS, between, choice, integer

ARCHITECTURES = ("sparc", "powerpc", "x86", "x86_32", "x86_64", "parisc", "mips", "ia64", "arm", "other")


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
    if found:
        seconds = int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3] or 0)
        hours_ahead = int(found[4][:3]) if found[4] and found[4] != "Z" else 0
        if seconds <= DAY and -12 <= hours_ahead <= 14:
            zone = f"Etc/GMT{-hours_ahead:+}" if hours_ahead else "UTC"  # these names invert the sign
            return seconds, zone if found[4] else None
    raise ValueError("must be a time from 0:00:00 to 24:00:00, with an offset in whole hours if any")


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
