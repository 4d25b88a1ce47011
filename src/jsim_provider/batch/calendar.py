"""Time zones and weekly windows."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from jsim_provider.batch.spec import Window
from jsim_provider.errors import InvalidError

DAY = 86400
LATEST_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()
_ZONE_NAME = re.compile(r"(?:[\w+-]{1,40}/){0,3}[\w+-]{1,40}", re.ASCII)


def time_zone(name: str) -> ZoneInfo:
    if _ZONE_NAME.fullmatch(name):  # zoneinfo would import each part of any other name as a package
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name)
    raise InvalidError(f"{name[:80]!r} is not a time zone; use a name such as Europe/Paris or UTC")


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
    return datetime.fromtimestamp(moment, zone).strftime("%Y-%m-%d %H:%M:%S %Z")


@lru_cache(maxsize=64)  # the jobs of an array all ask the same
def window_state(windows: tuple[Window, ...], zone: ZoneInfo, now: float) -> tuple[bool, float]:
    """Whether a window is open, and when that next changes (never: infinity)."""
    today = datetime.combine(datetime.fromtimestamp(now, zone).date(), time())
    stretches = sorted(
        (
            instant(midnight + timedelta(seconds=window.start), zone),
            instant(midnight + timedelta(seconds=window.end + DAY * (window.end <= window.start)), zone),
        )
        for midnight in (today + timedelta(days=offset) for offset in range(-1, 16))
        for window in windows
        if midnight.weekday() in window.days
    )
    open_until = now
    for start, end in stretches:
        if start <= open_until:
            open_until = max(open_until, end)
        elif end > start:
            return (True, open_until) if open_until > now else (False, start)
    return True, open_until if open_until < now + 8 * DAY else math.inf
