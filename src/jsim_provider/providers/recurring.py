"""Recurring jobs, and their tie to the jobs they make or repeat."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from operator import attrgetter
from typing import Any, ClassVar

from msgspec.structs import replace

from jsim_provider.batch.job import Job
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.schedule import Calendar, Cron, Interval, Schedule
from jsim_provider.batch.spec import JobSpec
from jsim_provider.cim.association import Pair
from jsim_provider.cim.provider import Request, Values
from jsim_provider.cim.writing import refuse_unused
from jsim_provider.engine import JobFilter, without_script
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.options.declaration import Audience
from jsim_provider.options.lookup import SINGLE_JOB_OPTIONS
from jsim_provider.providers.base import EngineProvider
from jsim_provider.providers.job_links import JobAssociation
from jsim_provider.providers.jobs import job_number
from jsim_provider.providers.specs import choices_from, spec_from
from jsim_provider.providers.terms import TERMS
from jsim_provider.wire.values import interval_seconds, readable, timestamp, to_text

_ID_PREFIX = "JSIM:Recurring:"
_LOCAL, _UTC = 1, 2
_IS_CURRENT, _IS_NOT_CURRENT = 1, 2
_NEXT_TIMES_SHOWN = 5

# TimeZone and UntilTime are the schedule's here.
_JOB_TERMS = TERMS.keys() - {option.cim_name for option in SINGLE_JOB_OPTIONS.values()} - {"TimeZone"}
_READABLE_JOB_TERMS = [name for name in _JOB_TERMS if TERMS[name].option.audience is not Audience.SECRET]
_ABOUT_THE_SCRIPT = ("ReadScript", "ImplicitDirectory", "ExplicitVariables")  # only ever written
_RUN = {"RunMonth": "month", "RunDay": "day", "RunDayOfWeek": "day_of_week"}
_SCHEDULE_KINDS = ({"CronExpression"}, {"Interval", "FirstRunTime"}, {*_RUN, "RunStartInterval"})
_SWITCHES = {"Paused": "paused", "AllowOverlap": "allow_overlap", "CatchUp": "catch_up"}


def _of_schedule(kind: type, read: Callable[[Any], Any]) -> Callable[[Recurrence], Any]:
    def column(recurrence: Recurrence) -> Any:
        if isinstance(recurrence.schedule, kind):
            return read(recurrence.schedule)
        return None

    return column


def _local_or_utc(recurrence: Recurrence) -> int:
    if recurrence.time_zone == "UTC":
        return _UTC
    return _LOCAL


def _is_current(pair: Pair) -> int:
    if pair[0].paused:
        return _IS_NOT_CURRENT
    return _IS_CURRENT


def _time_zone(values: Values, server_zone: str) -> str:
    named: str | None = values.get("TimeZone")
    if values.get("LocalOrUtcTime") != _UTC:
        return named or server_zone
    if named not in (None, "UTC"):
        raise InvalidError("LocalOrUtcTime says UTC, and TimeZone names another zone")
    return "UTC"


def _spec(job_terms: Values, current: Recurrence | None) -> JobSpec:
    base = None
    if current:
        base = current.spec
    if "Environment" in job_terms and not job_terms["Environment"]:
        job_terms.setdefault("InheritedEnvironment", None)
    if job_terms.get("Environment") and base:
        # It can't be read back, so setting it adds to it. An empty one clears it.
        entries = [*map(to_text, base.environment), *job_terms["Environment"]]
        job_terms["Environment"] = list({entry.partition("=")[0]: entry for entry in entries}.values())
    return spec_from(job_terms, base)


def _schedule(values: Values, now: float) -> Schedule:
    """From the schedule properties that are not NULL."""
    if sum(bool(kind & values.keys()) for kind in _SCHEDULE_KINDS) != 1 or values.keys() == {"FirstRunTime"}:
        raise InvalidError("A recurring job needs one schedule: CronExpression, Interval, or the Run* properties")
    if "CronExpression" in values:
        return Cron(values["CronExpression"])
    if "Interval" in values:
        seconds = interval_seconds("Interval", values["Interval"])
        return Interval(seconds, timestamp("FirstRunTime", values.get("FirstRunTime", now + seconds)))
    seconds = interval_seconds("RunStartInterval", values.get("RunStartInterval", timedelta()))
    return Calendar(values.get("RunMonth"), values.get("RunDay"), values.get("RunDayOfWeek"), seconds)


class RecurringJobProvider(EngineProvider[Recurrence]):
    """A schedule, and the job that it submits at each of its times."""

    writable = frozenset(
        {
            "ElementName",
            "TimeZone",
            "LocalOrUtcTime",
            "UntilTime",
            "JobRunTimes",
            *_SWITCHES,
            *_JOB_TERMS,
            *_ABOUT_THE_SCRIPT,
        }.union(*_SCHEDULE_KINDS)
    )

    def columns(self) -> Mapping[str, Any]:
        """The properties of the other kinds of schedule are NULL."""

        def of_spec(name: str) -> Callable[[Recurrence], Any]:
            return lambda recurrence: TERMS[name].read(recurrence.spec)

        return {
            "InstanceID": lambda recurrence: f"{_ID_PREFIX}{recurrence.id}",
            "ElementName": attrgetter("name"),
            "Owner": attrgetter("owner"),
            **{name: of_spec(name) for name in _READABLE_JOB_TERMS},
            **dict.fromkeys(_ABOUT_THE_SCRIPT, lambda recurrence: None),
            "CronExpression": _of_schedule(Cron, attrgetter("expression")),
            "Interval": _of_schedule(Interval, lambda schedule: timedelta(seconds=schedule.seconds)),
            "FirstRunTime": _of_schedule(Interval, attrgetter("anchor")),
            **{name: _of_schedule(Calendar, attrgetter(field)) for name, field in _RUN.items()},
            "RunStartInterval": _of_schedule(Calendar, lambda schedule: timedelta(seconds=schedule.seconds)),
            "TimeZone": attrgetter("time_zone"),
            "LocalOrUtcTime": _local_or_utc,
            "UntilTime": attrgetter("until"),
            "JobRunTimes": lambda recurrence: recurrence.max_runs or 0,
            **{name: attrgetter(field) for name, field in _SWITCHES.items()},
            "RunCount": attrgetter("runs"),
            "NextRunTimes": lambda recurrence: self.engine.recurring.next_times(recurrence, _NEXT_TIMES_SHOWN),
            "LastJobID": lambda recurrence: recurrence.last_submission and str(recurrence.last_submission),
            "LastSkipReason": lambda recurrence: recurrence.note and str(recurrence.note),
        }

    def rows(self, request: Request) -> Iterable[Recurrence]:
        """As the caller may see them."""
        return self.engine.recurring.all(request.caller)

    def get(self, request: Request, keys: Values) -> Iterable[Recurrence]:
        """By the number in the InstanceID."""
        number = job_number(keys["InstanceID"].removeprefix(_ID_PREFIX))
        return filter(None, [self.engine.recurring.get(request.caller, number)])

    async def create(self, request: Request, values: Values) -> Recurrence:
        """It needs one schedule. The job may come now, or later through CIM_BatchSchedulingData."""
        # The server gives the InstanceID. Clients that insist on sending a key name the job with it.
        suggested = values.pop("InstanceID", None)
        if suggested:
            values.setdefault("ElementName", suggested)
        refuse_unused(self.cim_class.name, values, self.writable)
        settings = await self._with_script(request, self._settings(values, None), values)
        return await self.engine.recurring.create(request.caller, settings)

    async def modify(self, request: Request, row: Recurrence, changes: Values) -> None:
        """A new Executable drops what the old one's #SBATCH lines set, and reads its own."""
        if row.spec and ("Executable" in changes or changes.get("ReadScript")):
            row = replace(row, spec=without_script(row.spec))
            settings = {"spec": row.spec} | self._settings(changes, row)
            changes["ImplicitDirectory"] = "WorkingDirectory" not in changes
            settings = await self._with_script(request, settings, changes)
        elif row.spec:
            settings = self._settings(changes, row)
        else:
            settings = await self._with_script(request, self._settings(changes, row), changes)
        await self.engine.recurring.modify(request.caller, row.id, settings)

    async def _with_script(self, request: Request, settings: dict[str, Any], values: Values) -> dict[str, Any]:
        if "spec" not in settings:
            return settings
        scripts = self.engine.descriptions.scripts
        described = await scripts.from_command(request.caller, settings["spec"], choices_from(values))
        return settings | {"spec": described.spec}

    async def delete(self, request: Request, row: Recurrence) -> None:
        """The jobs that it made stay."""
        await self.engine.recurring.delete(request.caller, row.id)

    def _settings(self, values: Values, current: Recurrence | None) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for name, value in values.items():
            if name in _SWITCHES and value is None:
                settings[_SWITCHES[name]] = name == "CatchUp"  # the only one that is on by default
            elif name in _SWITCHES:
                settings[_SWITCHES[name]] = value
            elif name == "ElementName":
                settings["name"] = readable(value or "")
            elif name == "UntilTime" and value is None:
                settings["until"] = None
            elif name == "UntilTime":
                settings["until"] = timestamp(name, value)
            elif name == "JobRunTimes":
                settings["max_runs"] = value or None
        if values.keys() & {"TimeZone", "LocalOrUtcTime"}:
            settings["time_zone"] = _time_zone(values, self.engine.zone.key)
        job_terms = {name: values[name] for name in _JOB_TERMS & values.keys()}
        if job_terms:
            settings["spec"] = _spec(job_terms, current)
        if current is None or any(kind & values.keys() for kind in _SCHEDULE_KINDS):
            settings["schedule"] = _schedule(self._schedule_values(values, current), self.engine.clock.now())
        return settings

    def _schedule_values(self, values: Values, current: Recurrence | None) -> Values:
        """Setting one kind of schedule replaces another; within a kind, the other properties stay."""
        merged: Values = {}
        for kind in _SCHEDULE_KINDS:
            given = {name: values[name] for name in kind & values.keys()}
            if current and given:
                kept = kind - {"FirstRunTime"}  # a new interval counts from now
                merged |= {name: self.read(current, name) for name in kept}
            merged |= given
        return {name: value for name, value in merged.items() if value is not None}


class SchedulingDataProvider(JobAssociation):
    """The recurring job, then a job that it made or takes as its template."""

    role_aliases: ClassVar = {"batchjob": "managedelement", "recurringbatchjob": "settingdata"}
    writable = frozenset({"IsCurrent"})

    def columns(self) -> Mapping[str, Any]:
        """IsCurrent is false while the recurring job is paused."""
        return {
            **super().columns(),
            "IsDefault": 1,
            "IsCurrent": _is_current,
        }

    def jobs_of(self, first: Recurrence) -> list[JobFilter]:
        """Its template, unless it made that too, and then its runs."""
        template = self.engine.jobs.lookup(first.template or 0)
        runs = JobFilter(recurrence=first.id)
        if template and template.submission.recurrence != first.id:
            return [JobFilter(ids=frozenset({template.id})), runs]
        return [runs]

    def joins(self, first: Recurrence, second: Job) -> bool:
        """Whether it made the job, or repeats it."""
        return first.id == second.submission.recurrence or first.template == second.id

    async def create(self, request: Request, values: Values) -> Pair:
        """Have the recurring job repeat this job."""
        refuse_unused(self.cim_class.name, values, self.backed)
        ends = [values.get(role) for role in self.roles]
        if [end and end.provider for end in ends] != list(self.ends):
            raise InvalidError("ManagedElement must refer to a job, and SettingData to a recurring job")
        recurrence, job = (values[role].row for role in self.roles)
        await self.engine.recurring.repeat_job(request.caller, recurrence.id, job)
        if "IsCurrent" in values:
            await self.modify(request, (recurrence, job), values)
        return recurrence, job

    async def modify(self, request: Request, row: Pair, changes: Values) -> None:
        """Pause the recurring job, or let it go on."""
        await self.engine.recurring.modify(
            request.caller, row[0].id, {"paused": changes["IsCurrent"] == _IS_NOT_CURRENT}
        )

    async def delete(self, request: Request, row: Pair) -> None:
        """Take the template away. The tie to one of its runs can't be deleted."""
        recurrence, job = row
        if recurrence.template != job.id:
            raise RefusedError(f"Job {job.id} was made by this recurring job; the tie goes when either is deleted")
        await self.engine.recurring.modify(request.caller, recurrence.id, {"spec": None, "template": None})
