"""When a recurring job is due: by cron expression, by interval, or by CIM's Run* properties."""

import calendar as gregorian
import math
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from msgspec import Struct

from jsim_provider.batch.calendar import DAY, instant
from jsim_provider.batch.cron import normalized
from jsim_provider.errors import InvalidError
from jsim_provider.options.limits import LATEST_TIME

MAX_CRON_LENGTH = 1000


class Cron(Struct, frozen=True, tag="cron"):
    """The five fields of a crontab's line, or a name such as @daily."""

    expression: str

    def after(self, moment: float, zone: ZoneInfo) -> float | None:
        """The first occurrence later than the moment, if there is one. Unsound settings are refused here."""
        if len(self.expression) > MAX_CRON_LENGTH:
            raise InvalidError(f"A cron expression may have at most {MAX_CRON_LENGTH} characters", field="schedule")
        try:
            times = CronSim(normalized(self.expression), datetime.fromtimestamp(moment, zone))
            # In the hour that clocks repeat, cronsim may begin with the first pass, which is over.
            return next((due.timestamp() for due in times if due.timestamp() > moment), None)
        except (CronSimError, ValueError) as error:
            raise InvalidError(f"{self.expression!r} is not a cron expression: {error}", field="schedule") from None


class Interval(Struct, frozen=True, tag="interval"):
    """Elapsed time, so the zone and its clock changes play no part."""

    seconds: float
    anchor: float  # one of the occurrences, or one interval before the first

    def after(self, moment: float, zone: ZoneInfo) -> float | None:
        """The first occurrence later than the moment, if there is one. Unsound settings are refused here."""
        if not 1 <= self.seconds < LATEST_TIME:
            raise InvalidError(
                "The interval must be at least one second, and end before the year 9000", field="schedule"
            )
        if not abs(self.anchor) < LATEST_TIME:
            raise InvalidError("The first run must be before the year 9000", field="schedule")
        steps = max(0, math.floor((moment - self.anchor) / self.seconds))
        while self.anchor + steps * self.seconds <= moment:
            steps += 1
        due = self.anchor + steps * self.seconds
        if due >= LATEST_TIME:
            return None
        return due


class Calendar(Struct, frozen=True, tag="calendar"):
    """The Run* properties, as CIM_Job defines them. One that is None matches every month or day."""

    month: int | None = None  # 0 is January
    day: int | None = None  # negative from the end of the month
    day_of_week: int | None = None  # 1 is Sunday: the first on or after `day`; negative: on or before; 0: `day` itself
    seconds: float = 0  # after midnight

    def after(self, moment: float, zone: ZoneInfo) -> float | None:
        """The first occurrence later than the moment, if there is one. Unsound settings are refused here."""
        self._check()
        start = datetime.fromtimestamp(moment, zone).date()
        for day in self._days_around(start):
            due = instant(datetime.combine(day, time()) + timedelta(seconds=self.seconds), zone)
            if due > moment:
                return due
        return None

    def _check(self) -> None:
        if self.month is not None and not 0 <= self.month <= 11:
            raise InvalidError("RunMonth must be from 0 (January) to 11", field="schedule")
        if self.day is not None and not 1 <= abs(self.day) <= 31:
            raise InvalidError(
                "RunDay must be from 1 to 31, or from -1 to -31 to count from the month's end", field="schedule"
            )
        if abs(self.day_of_week or 0) > 7:
            raise InvalidError("RunDayOfWeek must be from -7 to 7", field="schedule")
        if not 0 <= self.seconds < DAY:
            raise InvalidError("RunStartInterval must be less than 24 hours", field="schedule")

    def _days_around(self, start: date) -> Iterator[date]:
        """From the month before, whose weekday may reach into this one, until 29 February has come round."""
        for months in range(start.year * 12 + start.month - 2, (start.year + 10) * 12):
            year, month = divmod(months, 12)
            length = gregorian.monthrange(year, month + 1)[1]
            if self.month not in (None, month):
                continue
            if self.day is None:
                days = (date(year, month + 1, number + 1) for number in range(length))
                yield from (day for day in days if self._moved_to_weekday(day) == day)
            elif 0 < self.day <= length:
                yield self._moved_to_weekday(date(year, month + 1, self.day))
            elif 0 < -self.day <= length:
                yield self._moved_to_weekday(date(year, month + 1, length + 1 + self.day))

    def _moved_to_weekday(self, day: date) -> date:
        if not self.day_of_week:
            return day
        weekday = (abs(self.day_of_week) - 2) % 7  # as Python counts, from Monday
        if self.day_of_week > 0:
            return day + timedelta(days=(weekday - day.weekday()) % 7)
        return day - timedelta(days=(day.weekday() - weekday) % 7)


Schedule = Cron | Interval | Calendar
