"""Durations, sizes and signals, as people type and read them."""

import re
import signal

from jsim_provider.errors import InvalidError

MAX_CPU_MILLISECONDS = 2**32 - 1  # the draft keeps CPU time limits in a uint32

_NUMBER = r"\d{1,18}(?:\.\d{1,9})?"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION_PART = re.compile(rf"({_NUMBER})\s*(ms|d|h|m|s)(?:ays?|ours?|in(?:ute)?s?|ec(?:ond)?s?)?\s*")
_LONGEST_DURATION = 200  # characters
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgt])i?)?b?")
_SIZE_UNITS = "kmgt"


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `1h30m`, `2 days` or `1:30:00`."""
    cleaned = text.strip().lower()
    if re.fullmatch(_NUMBER, cleaned):
        return float(cleaned)
    clock = re.fullmatch(r"(\d{1,9}):([0-5]\d):([0-5]\d)", cleaned)
    if clock:
        return int(clock[1]) * 3600.0 + int(clock[2]) * 60 + int(clock[3])
    if not 0 < len(cleaned) <= _LONGEST_DURATION or _DURATION_PART.sub("", cleaned):
        raise InvalidError(f"{text[:80]!r} is not a duration; write it like 90s, 15m, 1h30m, 2d or 1:30:00")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(cleaned)))


def parse_size(text: str) -> int:
    """Bytes in `512M`, `4G` or `1.5GiB`. Every multiple is 1024."""
    match = _SIZE.fullmatch(text.strip().lower())
    if not match:
        raise InvalidError(f"{text[:80]!r} is not a size; write it like 512M or 4G")
    power = 0
    if match[2]:
        power = _SIZE_UNITS.index(match[2]) + 1
    return int(float(match[1]) * 1024**power)


def parse_signal(text: str) -> int:
    """The number of `10`, `USR1` or `sigusr1`."""
    if text.isdecimal():
        return int(text)
    try:
        return signal.Signals["SIG" + text.upper().removeprefix("SIG")].value
    except KeyError:
        raise InvalidError(f"{text!r} is not a signal, such as USR1") from None


def format_duration(seconds: float) -> str:
    """Like `0.25s`, `12.5s` or `1h30m`: rounded for reading, in a form that `parse_duration` takes."""
    if seconds < 1:
        return f"{round(seconds, 3):g}s"
    if seconds < 60:
        return f"{round(seconds, 1):g}s"
    rest = round(seconds)
    parts = []
    for unit in "dhms":
        count, rest = divmod(rest, int(_SECONDS[unit]))
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts)


def format_size(size: int) -> str:
    """Like `512B` or `1.5G`: rounded for reading, in a form that `parse_size` takes."""
    power = min(max(size.bit_length() - 1, 0) // 10, len(_SIZE_UNITS))
    return f"{round(size / 1024**power, 1):g}{'BKMGT'[power]}"
