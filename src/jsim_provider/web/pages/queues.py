"""Queues: their load and limits, and creating, changing and deleting them."""

from starlette.responses import Response

from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue, entry_gates
from jsim_provider.errors import InvalidError
from jsim_provider.web import lines
from jsim_provider.web.forms import (
    Field,
    Sections,
    blaming,
    checkbox,
    fields_of,
    list_of,
    read_fields,
    size,
    time_limit,
    whole_number,
)
from jsim_provider.web.rendering import as_text
from jsim_provider.web.replies import done
from jsim_provider.web.visit import Visit

_LIST = "/console/queues"
_DEFAULTS = Queue(name="")
_NAME = Field("name", "Name", required=True)
# For each state that a button asks for: the settings that make it, and what to say afterwards.
_STATES = {
    "started": ({"enabled": True}, "Started"),
    "stopped": ({"enabled": False}, "Stopped"),
    "open": (entry_gates(is_open=True), "Opened"),
    "closed": (entry_gates(is_open=False), "Closed"),
}


def _parse_option(line: str) -> str:
    return as_text(lines.from_line(line.strip()))


def _show_option(option: str) -> str:
    return lines.to_line(option.encode())


def _sections(visit: Visit) -> Sections:
    backends = sorted(visit.engine.backends.names, key=lambda name: (name != _DEFAULTS.backend, name))
    return {
        "": (Field("description", "Description"),),
        "Gates": (
            checkbox("accepting", "Accept new jobs"),
            checkbox("accepting_from_service", "Accept them from this service"),
            checkbox("enabled", "Start waiting jobs"),
        ),
        "Who may use it": (
            list_of(Field("allowed_users", "Allowed users", hint="Names, and groups as @name. Blank is everyone.")),
        ),
        "Limits": (
            Field("max_running_jobs", "Running jobs", parse=whole_number, hint="Blank is no limit"),
            Field("max_total_jobs", "Unfinished jobs", parse=whole_number, hint="Blank is no limit"),
            time_limit("max_wall_seconds", "Wall time of a job"),
            time_limit("max_cpu_milliseconds", "CPU time of a job", per_second=1000),
        ),
        "Limits for each user's started jobs": (
            Field("user_max_running", "Jobs of a user", parse=whole_number, hint="Blank is no limit"),
            Field("user_max_cpus", "CPUs of a user", parse=whole_number, hint="Blank is no limit"),
            Field("user_max_gpus", "GPUs of a user", parse=whole_number, hint="Blank is no limit"),
            size("user_max_memory", "Memory of a user"),
        ),
        "For a job that states none": (
            time_limit("default_wall_seconds", "Default wall time"),
            time_limit("default_cpu_milliseconds", "Default CPU time", per_second=1000),
            size("default_memory_bytes", "Default memory"),
        ),
        "Priorities": (
            Field("priority_high", "Highest", parse=whole_number, blank=_DEFAULTS.priority_high),
            Field("priority_low", "Lowest", parse=whole_number, blank=_DEFAULTS.priority_low),
            Field("default_priority", "Default", parse=whole_number, blank=_DEFAULTS.default_priority),
            Field(
                "shared_priority",
                "Highest between users",
                parse=whole_number,
                hint="One above it orders only a user's own jobs. Blank is the default.",
            ),
        ),
        "Where its jobs run": (
            Field(
                "backend",
                "Backend",
                kind="select",
                choices=backends,
                blank=_DEFAULTS.backend,
            ),
            list_of(
                Field(
                    "backend_options",
                    "Options",
                    parse=_parse_option,
                    show=_show_option,
                    hint="NAME=value, one a line",
                    kind="lines",
                )
            ),
        ),
    }


def _sections_of_new(visit: Visit) -> Sections:
    sections = _sections(visit)
    sections[""] = (_NAME, *sections[""])
    return sections


def _named(visit: Visit) -> str:
    return visit.query.get("name", "")


async def show(visit: Visit) -> Response:
    """Every queue, with its state and load."""
    return visit.page("queues", queues=visit.engine.queues.all())


async def show_new(visit: Visit) -> Response:
    """The form for a new queue, filled with the defaults."""
    visit.caller.require_administrator("create a queue")
    return visit.page("queue", queue=_DEFAULTS, sections=_sections_of_new(visit), may_delete=False)


async def show_settings(visit: Visit) -> Response:
    """The form that changes the queue which the query string names."""
    visit.caller.require_administrator("change a queue")
    queue = visit.engine.queues.require(_named(visit))
    return visit.page("queue", queue=queue, sections=_sections(visit), may_delete=queue.name != DEFAULT_QUEUE)


async def create(visit: Visit) -> Response:
    """Make the queue that the form describes."""
    fields = fields_of(_sections_of_new(visit))
    settings = read_fields(fields, await visit.form())
    name = settings.pop(_NAME.name)
    with blaming(fields):
        await visit.engine.queues.create(visit.caller, name, settings)
    return done(f"Created queue {name}", then=_LIST)


async def modify(visit: Visit) -> Response:
    """Save the fields that were sent, and leave the other settings as they are."""
    visit.caller.require_administrator("change a queue")
    name = _named(visit)
    fields = fields_of(_sections(visit))
    settings = read_fields(fields, await visit.form(), is_new=False)
    if not settings:
        return done("Nothing was changed", then=_LIST)
    with blaming(fields):
        await visit.engine.queues.modify(visit.caller, name, settings)
    return done(f"Saved queue {name}", then=_LIST)


async def set_state(visit: Visit) -> Response:
    """Put the queue into the state that the form names. Asking twice is the same as asking once."""
    name = _named(visit)
    state = (await visit.form()).get("state", "")
    if state not in _STATES:
        raise InvalidError(f"A queue's state is one of {', '.join(_STATES)}")
    settings, verb = _STATES[state]
    await visit.engine.queues.modify(visit.caller, name, settings)
    return done(f"{verb} queue {name}")


async def delete(visit: Visit) -> Response:
    """Delete the queue that the query string names, unless it holds jobs."""
    name = _named(visit)
    await visit.engine.queues.delete(visit.caller, name)
    return done(f"Deleted queue {name}", then=_LIST)
