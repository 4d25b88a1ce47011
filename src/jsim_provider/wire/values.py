"""CIM values as plain Python, and their text forms.

A timestamp is seconds since the epoch, an interval a timedelta, an array any sequence. A string
holds bytes that aren't UTF-8 as surrogate escapes.
"""

import re
from datetime import UTC, datetime, timedelta, timezone
from functools import cache, lru_cache
from typing import Any, NamedTuple

from jsim_provider.errors import InvalidError


class ObjectPath(NamedTuple):
    """The name of a class or of an instance. Without a namespace, it is in the one that is called."""

    class_name: str
    keys: dict[str, Any] | None = None  # None for the path of a class
    namespace: str | None = None


class Instance(NamedTuple):
    """An instance as it travels in a request or a reply. A property that is NULL is None."""

    class_name: str
    properties: dict[str, Any]
    path: ObjectPath | None = None


class TypedKeys(dict[str, Any]):
    """The keys of a path, where their CIM types are known."""

    def __init__(self, values: dict[str, Any], types: dict[str, str]) -> None:
        super().__init__(values)
        self.types = types


class WrittenTime(float):
    """A timestamp that is given back as it was written, with its offset and its asterisks."""

    text: str


_COMPOSITE_TYPES = {"reference": ObjectPath, "instance": Instance}
_DATETIME = re.compile(r"[0-9*]{14}\.[0-9*]{6}(?:[-+][0-9]{3}|:000)")
# Asterisks stand for whole fields, or for single digits of the microseconds, and only at the low end (DSP0004, 5.2.4).
_SIGNIFICANT_DIGITS = re.compile(r"[0-9]{4}(?:[0-9]{2}){0,4}|[0-9]{14}(?:\.[0-9]{1,6})?")
_EARLIEST_TIMESTAMP = "00000101000000.000000"
_SHORTEST_INTERVAL = "00000000000000.000000"
_INTEGER = re.compile(r"[-+]?(?:[0-9]{1,30}|0[xX][0-9a-fA-F]{1,24})")


def to_bytes(text: str) -> bytes:
    """The bytes that a string stands for, those that aren't UTF-8 included."""
    return text.encode(errors="surrogateescape")


def to_text(data: bytes) -> str:
    """Any bytes as a string, from which `to_bytes` gives them back exactly."""
    return data.decode("utf-8", "surrogateescape")


def readable(text: str) -> str:
    """For text that is kept as text, not passed to a process."""
    return to_bytes(text).decode(errors="replace")


@lru_cache(maxsize=4096)
def _minute(minutes: int) -> str:
    return datetime.fromtimestamp(minutes * 60, UTC).strftime("%Y%m%d%H%M").zfill(12)


def format_datetime(value: float | timedelta) -> str:
    """An interval, or a timestamp in UTC, in the 25 characters of DSP0004, 5.2.4."""
    # Padding by adding a power of ten is several times as fast as a format is.
    if isinstance(value, timedelta):
        seconds = value.seconds
        clock = seconds // 3600 * 10_000 + seconds // 60 % 60 * 100 + seconds % 60
        digits = str(10**20 + (value.days * 10**6 + clock) * 10**6 + value.microseconds)
        return f"{digits[1:15]}.{digits[15:]}:000"
    if type(value) is WrittenTime:
        return value.text
    minutes, microseconds = divmod(round(value * 1e6), 60_000_000)
    digits = str(microseconds + 100_000_000)
    return f"{_minute(minutes)}{digits[1:3]}.{digits[3:]}+000"


def read_datetime(text: str) -> datetime | timedelta:
    """A CIM datetime. One with asterisks in its low fields is the start of the period that it names.

    Raises ValueError with the reason.
    """
    if not _DATETIME.fullmatch(text):
        raise ValueError("not of the form yyyymmddhhmmss.mmmmmm+utc or ddddddddhhmmss.mmmmmm:000")
    if "*" in text:
        text = _without_asterisks(text)
    if text[21] == ":":
        hours = int(text[8:10])
        minutes = int(text[10:12])
        seconds = int(text[12:14])
        if hours > 23 or minutes > 59 or seconds > 59:
            raise ValueError("an interval with more than 23 hours, 59 minutes or 59 seconds after its days")
        return timedelta(int(text[:8]), hours * 3600 + minutes * 60 + seconds, int(text[15:21]))
    moment = datetime.fromisoformat(f"{text[:8]}T{text[8:21]}Z")
    if text[22:] == "000":
        return moment
    return moment.replace(tzinfo=timezone(timedelta(minutes=int(text[21:]))))


def _without_asterisks(text: str) -> str:
    digits = text[:21].rstrip("*.")
    is_interval = text[21] == ":"
    if not _SIGNIFICANT_DIGITS.fullmatch(digits) or (is_interval and len(digits) < len("dddddddd")):
        raise ValueError("not exact enough: asterisks may fill only its lowest fields")
    lowest = _EARLIEST_TIMESTAMP
    if is_interval:
        lowest = _SHORTEST_INTERVAL
    return digits + lowest[len(digits) :] + text[21:]


def parse_datetime(text: str) -> float | timedelta:
    """As `read_datetime`, with a timestamp as seconds since the epoch."""
    value = read_datetime(text)
    if isinstance(value, timedelta):
        return value
    if not 1 < value.year < 9999:  # so that it can be written again, in any zone
        raise ValueError("not in the years from 2 to 9998")
    return value.timestamp()


def parse_scalar(text: str, cim_type: str) -> Any:
    """Raises ValueError with the reason."""
    if cim_type == "string":
        return text
    if cim_type == "char16":
        if len(text) != 1:
            raise ValueError("not one character")
        return text
    text = text.strip()
    if cim_type == "datetime":
        return parse_datetime(text)
    if cim_type == "boolean":
        if text.lower() not in ("true", "false"):
            raise ValueError("neither true nor false")
        return text.lower() == "true"
    if cim_type.startswith("real"):
        return float(text)
    if not _INTEGER.fullmatch(text):
        raise ValueError("not a whole number")
    base = 10
    if "x" in text.lower():
        base = 16
    number = int(text, base)
    allowed = integer_range(cim_type)
    if number not in allowed:
        raise ValueError(f"not from {allowed.start} to {allowed.stop - 1}")
    return number


@cache
def integer_range(cim_type: str) -> range:
    """The values that a type such as uint16 or sint64 can hold."""
    bits = int(cim_type[4:])
    if cim_type.startswith("sint"):
        half = 1 << (bits - 1)
        return range(-half, half)
    return range(1 << bits)


def coerce(name: str, raw: Any, cim_type: str, is_array: bool = False) -> Any:
    """The typed value of what a request holds. Types come from the class, for clients often leave them out."""
    if raw is None or (cim_type == "string" and not is_array and isinstance(raw, str)):
        return raw
    if is_array:
        if not isinstance(raw, list) or None in raw:
            raise InvalidError(f"{name} must be an array of {cim_type} values, none of them NULL")
        return [coerce(name, each, cim_type) for each in raw]
    expected = _COMPOSITE_TYPES.get(cim_type, str)
    if not isinstance(raw, expected):
        raise InvalidError(f"{name} must be one {cim_type} value")
    if not isinstance(raw, str):
        return raw
    try:
        return parse_scalar(raw, cim_type)
    except (ValueError, OverflowError) as error:
        raise InvalidError(f"{name} must be a {cim_type}, and {str(raw)[:80]!r} is {error}") from None


def coerce_exactly(name: str, raw: Any, cim_type: str, is_array: bool = False) -> Any:
    """As `coerce`, for a value that is only kept: a timestamp may be in any year, and is a WrittenTime."""
    if cim_type != "datetime" or raw is None:
        return coerce(name, raw, cim_type, is_array)
    if is_array:
        return [coerce_exactly(name, each, cim_type) for each in coerce(name, raw, "string", is_array=True)]
    text = coerce(name, raw, "string").strip()
    try:
        value = read_datetime(text)
    except ValueError as error:
        raise InvalidError(f"{name} must be a datetime, and {text[:80]!r} is {error}") from None
    if isinstance(value, timedelta):
        return value
    written = WrittenTime(value.timestamp())
    written.text = text
    return written


def timestamp(name: str, value: float | timedelta) -> float:
    """The seconds since the epoch of a datetime. An interval is refused under `name`."""
    if isinstance(value, timedelta):
        raise InvalidError(f"{name} must be a point in time, not an interval")
    return value


def interval_seconds(name: str, value: float | timedelta) -> float:
    """The length of a datetime that is an interval. A point in time is refused under `name`."""
    if not isinstance(value, timedelta):
        raise InvalidError(f"{name} must be an interval, such as 00000000013000.000000:000 for 90 minutes")
    return value.total_seconds()
