"""Option values as people type them."""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta, tzinfo
from typing import Any

import click

from jsim_provider.cli.common import given
from jsim_provider.errors import InvalidError
from jsim_provider.formats.units import parse_duration, parse_signal, parse_size


class Parsed(click.ParamType):
    """A type of value whose text is read by a function that raises InvalidError."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """The value, or Click's usage error with the parser's words."""
        try:
            return self._parse(value)
        except InvalidError as error:
            self.fail(str(error), param, ctx)


def parse_time(text: str, zone: tzinfo | None = None) -> datetime:
    """A time that names no zone is in this one, which by default is this machine's."""
    try:
        return _read_time(text.strip(), zone)
    except (ValueError, OverflowError):
        raise InvalidError(
            f"{text!r} is not a time; write it like 2030-01-31T18:00, 18:00, 'tomorrow 6:30' or +2h"
        ) from None


def _read_time(text: str, zone: tzinfo | None) -> datetime:
    now = datetime.now(zone)
    if text.lower() == "now":
        return now
    delay = re.fullmatch(r"(?:(?:now *)?\+|in )(.*)|([\d.]+ *[a-z]+(?: *[\d.]+ *[a-z]+)*)", text.lower())
    if delay:
        return now.astimezone() + timedelta(seconds=parse_duration(delay[1] or delay[2] or ""))
    clock = re.fullmatch(r"(?:(today|tomorrow) +)?(\d\d?):(\d\d)(?::(\d\d))?", text.lower())
    if clock:
        day, hours, minutes, seconds = clock.groups()
        moment = datetime.combine(now, time(int(hours), int(minutes), int(seconds or 0)), zone)
        if day == "tomorrow" or (day is None and moment <= now):
            return moment + timedelta(days=1)
        return moment
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone()


def _parse_time_in_chosen_zone(text: str) -> datetime:
    name = given(click.get_current_context().params).get("time_zone")
    if name is None:
        return parse_time(text)
    from jsim_provider.batch.calendar import time_zone

    return parse_time(text, time_zone(name))


def parse_past_time(text: str) -> datetime:
    """As `parse_time`, but a duration goes back from now, and a time of day is the latest that has passed."""
    words = text.strip().lower().removesuffix(" ago")
    now = datetime.now().astimezone()
    if words == "today":
        return datetime.combine(now, time()).astimezone()
    if words == "yesterday":
        return datetime.combine(now - timedelta(days=1), time()).astimezone()
    try:
        if re.fullmatch(r"-?[\d.]+ *[a-z]+( *[\d.]+ *[a-z]+)*", words):
            return now - timedelta(seconds=parse_duration(words.removeprefix("-")))
        moment = _read_time(text.strip(), None).astimezone()
    except (ValueError, OverflowError):
        raise InvalidError(f"{text!r} is not a time; write it like 7d, yesterday, 18:00 or 2030-01-31T18:00") from None
    if re.fullmatch(r"[\d:]+", words) and ":" in words:  # that was the next such time
        return moment - timedelta(days=1)
    return moment


def or_none(kind: click.ParamType) -> Parsed:
    """The same type, and the word `none`, which clears a setting."""

    def parse(text: str) -> Any:
        if text.lower() == "none":
            return None
        return kind.convert(text, None, None)

    return Parsed(kind.name, parse)


DURATION = Parsed("duration", parse_duration)
SIZE = Parsed("size", parse_size)
TIME = Parsed("time", _parse_time_in_chosen_zone)
PAST_TIME = Parsed("time", parse_past_time)
SIGNAL = Parsed("signal", parse_signal)
WORDS = Parsed("list", lambda text: text.replace(",", " ").split())
