"""Recurring jobs: their next times, and creating, changing and deleting them."""

import time
from typing import Any

from starlette.responses import Response

from jsim_provider.batch.calendar import format_time, time_zone
from jsim_provider.batch.queue import DEFAULT_QUEUE
from jsim_provider.batch.recurrence import Recurrence
from jsim_provider.batch.schedule import Cron, Interval, Schedule
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine import without_script
from jsim_provider.errors import InvalidError, NotFoundError
from jsim_provider.formats.units import format_duration, parse_duration
from jsim_provider.options.declaration import Section
from jsim_provider.options.lookup import RUN_OPTIONS
from jsim_provider.web import job_fields
from jsim_provider.web.forms import (
    Field,
    FormError,
    Sections,
    blaming,
    checkbox,
    fields_of,
    moment,
    read_fields,
    whole_number,
)
from jsim_provider.web.rendering import as_text, command_line
from jsim_provider.web.replies import done
from jsim_provider.web.visit import Visit

_LIST = "/console/recurring"
_NEXT_TIMES = 5
_NO_JOB = JobSpec(executable=b"")
# For each state that a button asks for: the settings that make it, and what to say afterwards.
_STATES = {"paused": ({"paused": True}, "Paused"), "active": ({"paused": False}, "Resumed")}


def _parse_schedule(text: str) -> Schedule:
    if text.lower().startswith("every"):
        period = text[len("every") :].strip()
        return Interval(parse_duration(period), time.time())
    return Cron(text)


def _schedule_text(schedule: Schedule) -> str:
    if isinstance(schedule, Interval):
        return f"every {format_duration(schedule.seconds)}"
    if isinstance(schedule, Cron):
        return schedule.expression
    return "by its Run* properties"


def _schedule_sections(visit: Visit) -> Sections:
    """The fields that set a Recurrence."""
    zone = visit.zone
    return {
        "Schedule": (
            Field("name", "Name", required=True),
            Field(
                "schedule",
                "When",
                parse=_parse_schedule,
                show=_schedule_text,
                hint="30 2 * * mon, @daily or every 15m",
                required=True,
            ),
            Field("time_zone", "Time zone", hint=f"Blank is {zone.key}", blank=zone.key),
            moment("until", "Until", zone=zone),
            Field("max_runs", "Runs in all", parse=whole_number, hint="Blank is no limit"),
        ),
        "": (
            checkbox("catch_up", "Make up for a missed run"),
            checkbox("allow_overlap", "Let runs overlap"),
            checkbox("paused", "Paused"),
        ),
    }


def _job_sections(visit: Visit) -> Sections:
    """The fields that set its JobSpec."""
    return {
        "Job": (job_fields.COMMAND, *job_fields.section_fields(visit, Section.MAIN, RUN_OPTIONS)),
        "Limits": job_fields.section_fields(visit, Section.LIMITS, RUN_OPTIONS),
        "More": job_fields.section_fields(visit, Section.MORE, RUN_OPTIONS),
    }


def _all_sections(visit: Visit) -> Sections:
    return _schedule_sections(visit) | _job_sections(visit)


def _require(visit: Visit, number: int) -> Recurrence:
    recurrence = visit.engine.recurring.get(visit.caller, number)
    if recurrence is None:
        raise NotFoundError(f"There is no recurring job {number}")
    visit.caller.require_manager(recurrence.owner, f"recurring job {number}")
    return recurrence


def _texts(sections: Sections, settings: object) -> dict[str, str]:
    return {field.name: field.text(settings) for field in fields_of(sections)}


async def _with_spec(visit: Visit, settings: dict[str, Any], spec: JobSpec) -> dict[str, Any]:
    """A form's settings as the engine takes them: those of the job become one, the changed spec."""
    names_of_job = {field.name for field in fields_of(_job_sections(visit))}
    of_job = {name: value for name, value in settings.items() if name in names_of_job}
    of_recurrence = {name: value for name, value in settings.items() if name not in names_of_job}
    if "command" in of_job:
        described = await job_fields.with_script(visit, job_fields.with_settings(without_script(spec), of_job))
        of_recurrence["spec"] = described.spec
    elif of_job:
        of_recurrence["spec"] = job_fields.with_settings(spec, of_job)
    return of_recurrence


def _refuse_garbled_command(settings: dict[str, Any], spec: JobSpec) -> None:
    """The form shows a stand-in for bytes that are not UTF-8, and saving it would put that in their place."""
    is_shown_exactly = all(as_text(word).encode() == word for word in (spec.executable, *spec.arguments))
    if not is_shown_exactly and "\N{REPLACEMENT CHARACTER}" in settings.get("command", ""):
        raise FormError({"command": "This form can't keep the bytes of this command that are not UTF-8"})


async def show(visit: Visit) -> Response:
    """Every recurring job, with its schedule and its latest job."""
    rows = []
    for recurrence in visit.engine.recurring.all(visit.caller):
        last_job = None
        if recurrence.last_submission:
            last_job = visit.engine.jobs.get(visit.caller, recurrence.last_submission)
        rows.append((recurrence, _schedule_text(recurrence.schedule), time_zone(recurrence.time_zone), last_job))
    return visit.page("recurring", rows=rows, default_queue=DEFAULT_QUEUE)


async def show_new(visit: Visit) -> Response:
    """The form for a new recurring job."""
    visit.caller.require_submitter()
    sections = _all_sections(visit)
    return visit.page("recurrence", recurrence=None, sections=sections, texts={"catch_up": "on"}, next_times=[])


async def show_settings(visit: Visit, number: int) -> Response:
    """The form that changes a recurring job. Only its owner gets the fields that say what it runs."""
    recurrence = _require(visit, number)
    sections = _schedule_sections(visit)
    texts = _texts(sections, recurrence)
    if recurrence.owner == visit.caller.name:
        job_sections = _job_sections(visit)
        sections |= job_sections
        texts |= _texts(job_sections, recurrence.spec)
        texts["command"] = command_line(recurrence.spec or _NO_JOB)
    zone = time_zone(recurrence.time_zone)
    next_times = [format_time(each, zone) for each in visit.engine.recurring.next_times(recurrence, _NEXT_TIMES)]
    return visit.page(
        "recurrence",
        recurrence=recurrence,
        sections=sections,
        texts=texts,
        next_times=next_times,
        default_queue=DEFAULT_QUEUE,
    )


async def create(visit: Visit) -> Response:
    """Make the recurring job that the form describes."""
    fields = fields_of(_all_sections(visit))
    settings = read_fields(fields, await visit.form())
    with blaming(fields):
        recurrence = await visit.engine.recurring.create(visit.caller, await _with_spec(visit, settings, _NO_JOB))
    return done(f"Created {recurrence.name}", then=_LIST)


async def modify(visit: Visit, number: int) -> Response:
    """Save the fields that were sent, and leave the other settings as they are."""
    form = await visit.form()
    recurrence = _require(visit, number)
    fields = fields_of(_all_sections(visit))
    settings = read_fields(fields, form, is_new=False)
    if not settings:
        return done("Nothing was changed", then=_LIST)
    spec = recurrence.spec or _NO_JOB
    _refuse_garbled_command(settings, spec)
    with blaming(fields):
        await visit.engine.recurring.modify(visit.caller, number, await _with_spec(visit, settings, spec))
    return done(f"Saved {settings.get('name', recurrence.name)}", then=_LIST)


async def set_state(visit: Visit, number: int) -> Response:
    """Pause or resume, as the form says. Asking twice is the same as asking once."""
    name = _require(visit, number).name
    state = (await visit.form()).get("state", "")
    if state not in _STATES:
        raise InvalidError(f"A recurring job's state is one of {', '.join(_STATES)}")
    settings, verb = _STATES[state]
    await visit.engine.recurring.modify(visit.caller, number, settings)
    return done(f"{verb} {name}")


async def delete(visit: Visit, number: int) -> Response:
    """Delete a recurring job. The jobs that it made stay."""
    name = _require(visit, number).name
    await visit.engine.recurring.delete(visit.caller, number)
    return done(f"Deleted {name}", then=_LIST)
