"""The times that `--begin` and `--deadline` take."""

import re
from datetime import date, datetime, time, timedelta

from jsim_provider.errors import InvalidError

_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_NAMED_TIMES = {"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00", "teatime": "16:00"}
_NAMED_DAYS = {"today": 0, "tomorrow": 1}
_DELAY = re.compile(rf"now(?:\+([0-9]{{1,9}}) *(?:({'|'.join(_UNITS)})s?)?)?")
_CLOCK = re.compile(r"(?:^|[t -])([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))? *([ap]m)?$")
_MONTH_FIRST = re.compile(r"([0-9]{2})[/.]?([0-9]{2})(?:[/.]?([0-9]{2}))?")


def moment(text: str, now: datetime) -> float:
    """Seconds since 1970, read in the zone of `now`. A time that lacks its day or year is the next such time."""
    cleaned = text.strip().lower()
    delay = _DELAY.fullmatch(cleaned)
    if delay:
        return now.timestamp() + int(delay[1] or 0) * _UNITS[delay[2] or "second"]
    for word, digits in _NAMED_TIMES.items():
        cleaned = cleaned.replace(word, digits)
    try:
        return _calendar_time(cleaned, now).timestamp()
    except (ValueError, OverflowError):
        raise InvalidError(f"{text[:80]!r} is not a time, such as 16:00, now+1hour or 2030-01-31T18:00") from None


def _calendar_time(text: str, now: datetime) -> datetime:
    clock = _CLOCK.search(text)
    time_of_day = time()
    if clock:
        time_of_day = _time_of_day(clock)
        text = text[: clock.start()].strip()
    candidates = [datetime.combine(day, time_of_day, now.tzinfo) for day in _days(text, now.date())]
    return next((each for each in candidates if each > now), candidates[-1])


def _time_of_day(clock: re.Match[str]) -> time:
    hour = int(clock[1])
    if clock[4] and hour == 12:
        hour = 0
    if clock[4] == "pm":
        hour += 12
    return time(hour, int(clock[2]), int(clock[3] or 0))


def _days(text: str, today: date) -> list[date]:
    """Those that the text could mean, earliest first."""
    if not text:
        return [today, today + timedelta(days=1)]
    if text in _NAMED_DAYS:
        return [today + timedelta(days=_NAMED_DAYS[text])]
    match = _MONTH_FIRST.fullmatch(text)
    if not match:
        return [date.fromisoformat(text)]
    years = [today.year, today.year + 1]
    if match[3]:
        years = [2000 + int(match[3])]
    return [date(year, int(match[1]), int(match[2])) for year in years]
