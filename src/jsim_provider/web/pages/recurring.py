"""Recurring jobs: their next times, and creating, changing and deleting them."""

import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

from jsim_provider.batch.calendar import format_time, time_zone
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.schedule import Cron, Interval, Schedule
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import NotFoundError
from jsim_provider.units import format_duration, parse_duration
from jsim_provider.web import job_fields
from jsim_provider.web.forms import Field, blaming, checkbox, moment, read_fields, whole_number
from jsim_provider.web.rendering import command_line
from jsim_provider.web.replies import Reply, done
from jsim_provider.web.visit import Visit

_LIST = "/console/recurring"
_NEXT_TIMES = 5


def _parse_schedule(text: str) -> Schedule:
    if text.lower().startswith("every"):
        return Interval(parse_duration(text[len("every") :].strip()), time.time())
    return Cron(text)


def _schedule_text(schedule: Schedule) -> str:
    if isinstance(schedule, Interval):
        return f"every {format_duration(schedule.seconds)}"
    return schedule.expression if isinstance(schedule, Cron) else "by its Run* properties"


def _own_fields(visit: Visit) -> dict[str, Sequence[Field]]:
    hint, zone = "30 2 * * mon, @daily or every 15m", visit.zone
    return {
        "Schedule": (
            Field("name", "Name", refusals="job's name|job named", required=True),
            Field("schedule", "When", _parse_schedule, _schedule_text, hint, "cron|interval|schedule", required=True),
            Field("time_zone", "Time zone", hint=f"Blank is {zone.key}", refusals="time zone", blank=zone.key),
            moment("until", "Until", zone, "until"),
            Field("max_runs", "Runs in all", whole_number, hint="Blank is no limit"),
        ),
        "": (
            checkbox("catch_up", "Make up for a missed run"),
            checkbox("allow_overlap", "Let runs overlap"),
            checkbox("paused", "Paused"),
        ),
    }


def _job_fields(visit: Visit) -> dict[str, Sequence[Field]]:
    return {
        "Job": (job_fields.COMMAND, job_fields.queue_field(visit), job_fields.PRIORITY),
        "Limits": job_fields.LIMITS,
        "More": job_fields.EXTRAS,
    }


def _require(visit: Visit, number: int) -> Recurrence:
    if (recurrence := visit.engine.recurring.get(visit.caller, number)) is None:
        raise NotFoundError(f"There is no recurring job {number}")
    visit.caller.require_manager(recurrence.owner, f"recurring job {number}")
    return recurrence


def _texts(sections: dict[str, Sequence[Field]], settings: object) -> dict[str, str]:
    return {field.name: field.text(settings) for field in chain(*sections.values())}


async def show(visit: Visit) -> Reply:
    jobs, caller = visit.engine.jobs, visit.caller
    rows = [
        (each, _schedule_text(each.schedule), jobs.get(caller, each.last_submission) if each.last_submission else None)
        for each in visit.engine.recurring.all(caller)
    ]
    return visit.page("recurring", rows=rows)


async def show_new(visit: Visit) -> Reply:
    visit.caller.require_submitter()
    sections = _own_fields(visit) | _job_fields(visit)
    return visit.page("recurrence", recurrence=None, sections=sections, texts={"catch_up": "on"}, next_times=[])


async def show_settings(visit: Visit, number: int) -> Reply:
    recurrence, sections = _require(visit, number), _own_fields(visit)
    texts = _texts(sections, recurrence)
    if recurrence.owner == visit.caller.name:  # nobody else may change what it runs
        sections |= _job_fields(visit)
        texts |= _texts(_job_fields(visit), recurrence.spec)
        texts["command"] = command_line(recurrence.spec) if recurrence.spec else ""
    zone = time_zone(recurrence.time_zone)
    next_times = [format_time(each, zone) for each in visit.engine.recurring.next_times(recurrence, _NEXT_TIMES)]
    return visit.page("recurrence", recurrence=recurrence, sections=sections, texts=texts, next_times=next_times)


async def _save(visit: Visit, recurrence: Recurrence | None) -> Reply:
    own, of_job = list(chain(*_own_fields(visit).values())), list(chain(*_job_fields(visit).values()))
    settings: dict[str, Any] = read_fields(own + of_job, await visit.form(), is_new=recurrence is None)
    if changes := {field.name: settings.pop(field.name) for field in of_job if field.name in settings}:
        spec = recurrence.spec if recurrence else None
        settings["spec"] = job_fields.with_settings(spec or JobSpec(executable=b""), changes)
    with blaming(own + of_job):
        if recurrence is None:
            return done(f"Created {(await visit.engine.recurring.create(visit.caller, settings)).name}", _LIST)
        await visit.engine.recurring.modify(visit.caller, recurrence.id, settings)
        return done(f"Saved {settings.get('name', recurrence.name)}", _LIST)


async def create(visit: Visit) -> Reply:
    return await _save(visit, None)


async def modify(visit: Visit, number: int) -> Reply:
    return await _save(visit, _require(visit, number))


async def delete(visit: Visit, number: int) -> Reply:
    name = _require(visit, number).name
    await visit.engine.recurring.delete(visit.caller, number)
    return done(f"Deleted {name}", _LIST)
