"""Time zones and weekly windows."""

import io
import math
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jsim_provider.batch.spec import Window
from jsim_provider.errors import InvalidError

DAY = 86400
_WEEK = 7 * DAY
_CLOCK_CHANGE = 3600
_ZONE_NAME = re.compile(r"(?:[\w+-]{1,40}/){0,3}[\w+-]{1,40}", re.ASCII)
# The other form of TZ: a name and the hours behind UTC, then perhaps the same for summer, with its two dates.
_ABBREVIATION = r"(?:[A-Za-z]{3,10}|<[A-Za-z0-9+-]{3,10}>)"
_OFFSET = r"[+-]?(?:[01]?[0-9]|2[0-3])(?::[0-5][0-9]){0,2}"
_CHANGE = r",(?:M[0-9]{1,2}\.[1-5]\.[0-6]|J?[0-9]{1,3})(?:/[+-]?[0-9]{1,3}(?::[0-5][0-9]){0,2})?"
_POSIX_RULE = re.compile(
    r"(?!(?i:UTC|GMT))"  # by UTC+9 people mean the opposite of what POSIX does
    rf"{_ABBREVIATION}{_OFFSET}(?:(?P<summer>{_ABBREVIATION})(?:{_OFFSET})?(?P<dates>{_CHANGE}{_CHANGE})?)?"
)
_USUAL_DATES = ",M3.2.0,M11.1.0"  # what the C library takes where a rule has none


@lru_cache(maxsize=256)
def time_zone(name: str) -> ZoneInfo:
    """The zone with a name such as Europe/Paris, or with a POSIX rule such as JST-9. Its `key` is that text."""
    with suppress(ZoneInfoNotFoundError, ValueError, OSError):
        if _ZONE_NAME.fullmatch(name):  # zoneinfo would import each part of any other name as a package
            return ZoneInfo(name)
    rule = _POSIX_RULE.fullmatch(name)
    with suppress(ValueError):
        if rule:
            return _zone_by_rule(rule)
    raise InvalidError(f"{name[:80]!r} is not a time zone; use a name such as Europe/Paris or UTC", field="time_zone")


def _zone_by_rule(rule: re.Match[str]) -> ZoneInfo:
    """zoneinfo reads a rule only as a zone file's last line, so this makes a file with no history (RFC 8536)."""
    footer = rule[0]
    if rule["summer"] and not rule["dates"]:
        footer += _USUAL_DATES
    header = struct.pack(">5s15x6l", b"TZif2", 0, 0, 0, 0, 1, 4)
    block = header + struct.pack(">lBB4s", 0, 0, 0, b"UTC")
    return ZoneInfo.from_file(io.BytesIO(block + block + f"\n{footer}\n".encode()), key=rule[0])


def instant(local: datetime, zone: ZoneInfo) -> float:
    """When the zone's clocks first show this time, or jump past it."""
    latest = local.replace(tzinfo=zone, fold=0).timestamp()
    earliest = local.replace(tzinfo=zone, fold=1).timestamp()
    # Only a skipped time has its second reading before its first; the jump lies between the two.
    while latest - earliest > 1:
        middle = (earliest + latest) // 2
        if datetime.fromtimestamp(middle, zone).replace(tzinfo=None) < local:
            earliest = middle
        else:
            latest = middle
    return latest


def format_time(moment: float, zone: ZoneInfo) -> str:
    """To the second, with the name of the zone."""
    return datetime.fromtimestamp(moment, zone).strftime("%Y-%m-%d %H:%M:%S %Z")


@lru_cache(maxsize=64)  # the jobs of an array all ask the same
def window_state(windows: tuple[Window, ...], zone: ZoneInfo, now: float) -> tuple[bool, float]:
    """Whether a window is open, and when that next changes (never: infinity)."""
    open_until = now
    for start, end in sorted(_openings(windows, zone, now)):
        if start <= open_until:
            open_until = max(open_until, end)
        elif end > start and open_until > now:
            return True, open_until
        elif end > start:
            return False, start
    if open_until >= now + 8 * DAY:  # windows repeat each week, so these never close
        return True, math.inf
    return True, open_until


def longest_stretch(windows: tuple[Window, ...], seconds: float) -> float:
    """The most time that can pass until the windows have been open for so many seconds, whenever the count begins."""
    week = _gaps_and_openings(windows)
    if not week:
        return seconds
    weeks, rest = divmod(seconds, sum(opening for _, opening in week))
    longest_gaps = 0.0
    for first in range(len(week)):  # it is worst to begin just as a window closes
        gaps = 0.0
        left = rest
        for gap, opening in week[first:] + week[:first]:
            gaps += gap
            left -= opening
            if left < 0:
                break
        longest_gaps = max(longest_gaps, gaps)
    return weeks * _WEEK + rest + longest_gaps + _CLOCK_CHANGE


def _gaps_and_openings(windows: tuple[Window, ...]) -> list[tuple[float, float]]:
    """For one week, the length of each gap, and of the opening that follows it. None if they never close."""
    zone = time_zone("UTC")
    is_open, closes_at = window_state(windows, zone, 0)
    if not is_open:
        _, closes_at = window_state(windows, zone, closes_at)
    end = closes_at + _WEEK
    week = []
    while closes_at < end:
        _, opens_at = window_state(windows, zone, closes_at)
        gap = opens_at - closes_at
        _, closes_at = window_state(windows, zone, opens_at)
        week.append((gap, closes_at - opens_at))
    return week


def _openings(windows: tuple[Window, ...], zone: ZoneInfo, now: float) -> Iterator[tuple[float, float]]:
    """When each window opens and closes, from yesterday until over two weeks from now."""
    today = datetime.combine(datetime.fromtimestamp(now, zone).date(), time())
    for offset in range(-1, 16):
        midnight = today + timedelta(days=offset)
        for window in windows:
            if midnight.weekday() not in window.days:
                continue
            opens = midnight + timedelta(seconds=window.start)
            closes = midnight + timedelta(seconds=window.end)
            if closes <= opens:
                closes += timedelta(days=1)
            yield instant(opens, zone), instant(closes, zone)
