"""Queues: their load and limits, and creating, changing and deleting them."""

from collections.abc import Sequence
from itertools import chain

from jsim_provider.batch.queue import DEFAULT_QUEUE, Queue
from jsim_provider.web.forms import Field, blaming, checkbox, listed, read_fields, time_limit, whole_number
from jsim_provider.web.replies import Reply, done
from jsim_provider.web.visit import Visit

_LIST = "/console/queues"
_NAME = Field("name", "Name", refusals="queue's name|already a queue", required=True)


def _sections(visit: Visit) -> dict[str, Sequence[Field]]:
    backends = sorted(visit.engine.core.backends.names, key=lambda name: (name != "local", name))
    defaults = Queue(name="")
    return {
        "": (Field("description", "Description"),),
        "Gates": (
            checkbox("accepting", "Accept new jobs"),
            checkbox("accepting_from_service", "Accept them from this service"),
            checkbox("enabled", "Start waiting jobs"),
        ),
        "Limits": (
            Field("max_running_jobs", "Running jobs", whole_number, hint="Blank is no limit"),
            Field("max_total_jobs", "Unfinished jobs", whole_number, hint="Blank is no limit"),
            time_limit("max_wall_seconds", "Wall time of a job"),
            time_limit("max_cpu_milliseconds", "CPU time of a job", per_second=1000),
        ),
        "Priorities": (
            Field("priority_high", "Highest", whole_number, blank=defaults.priority_high),
            Field("priority_low", "Lowest", whole_number, blank=defaults.priority_low),
            Field("default_priority", "Default", whole_number, refusals="priorit", blank=defaults.default_priority),
        ),
        "Where its jobs run": (
            Field(
                "backend",
                "Backend",
                refusals="no backend|be loaded|backend can't",
                kind="select",
                choices=backends,
                blank=defaults.backend,
            ),
            listed(
                "backend_options",
                "Options",
                str.strip,
                str,
                hint="NAME=value, one a line",
                refusals="option",
                kind="lines",
            ),
        ),
    }


async def show(visit: Visit) -> Reply:
    return visit.page("queues", queues=visit.engine.queues.all())


async def show_new(visit: Visit) -> Reply:
    visit.caller.require_administrator("create a queue")
    sections = _sections(visit)
    return visit.page("queue", queue=Queue(name=""), sections=sections | {"": (_NAME, *sections[""])}, may_delete=False)


async def show_settings(visit: Visit) -> Reply:
    visit.caller.require_administrator("change a queue")
    queue = visit.engine.core.system.queue(visit.query.get("name", ""))
    return visit.page("queue", queue=queue, sections=_sections(visit), may_delete=queue.name != DEFAULT_QUEUE)


async def create(visit: Visit) -> Reply:
    fields = [_NAME, *chain(*_sections(visit).values())]
    settings = read_fields(fields, await visit.form())
    name = settings.pop("name")
    with blaming(fields):
        await visit.engine.queues.create(visit.caller, name, settings)
    return done(f"Created queue {name}", _LIST)


async def modify(visit: Visit) -> Reply:
    fields, name = list(chain(*_sections(visit).values())), visit.query.get("name", "")
    settings = read_fields(fields, await visit.form(), is_new=False)
    with blaming(fields):
        await visit.engine.queues.modify(visit.caller, name, settings)
    return done(f"Saved queue {name}", _LIST)


async def delete(visit: Visit) -> Reply:
    await visit.engine.queues.delete(visit.caller, name := visit.query.get("name", ""))
    return done(f"Deleted queue {name}", _LIST)
