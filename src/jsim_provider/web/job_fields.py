"""The fields that describe a job, for submitting one and for a recurring one."""

import re
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch import notation
from jsim_provider.batch.queue import DEFAULT_QUEUE
from jsim_provider.batch.spec import JobSpec
from jsim_provider.providers.specs import TERMS
from jsim_provider.units import format_size, parse_size
from jsim_provider.web.forms import Field, checkbox, listed, moment, time_limit, whole_number
from jsim_provider.web.rendering import SHELL
from jsim_provider.web.visit import Visit


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


COMMAND = Field(
    "command", "Command", hint="Runs in /bin/sh, as you", refusals="^a command|argument", kind="code", required=True
)
NAME = Field("name", "Name", refusals="job's name")
PRIORITY = Field("priority", "Priority", whole_number, hint="On the queue's scale", refusals="priorit")
HOLD = checkbox("hold", "Hold it until it is released")
LIMITS = (
    Field("cpus", "CPUs", whole_number, refusals="CPUs", blank=1),
    Field("memory_bytes", "Memory", parse_size, format_size, "Such as 512M or 4G", "memory"),
    time_limit("wall_seconds", "Wall time", "wall time"),
    time_limit("cpu_milliseconds", "CPU time", "CPU time", per_second=1000),
)
EXTRAS = (
    Field(
        "working_directory",
        "Working directory",
        TERMS["WorkingDirectory"].from_cim,
        _text,
        "Your home, or a sandbox if the job has files",
        "directory",
    ),
    Field(
        "array",
        "Array",
        notation.parse_array,
        notation.format_array,
        "1-100, or 1-100%4 for 4 at once",
        "array's|in an array",
    ),
    Field("retries", "Retries", whole_number, refusals="retries", blank=0),
    listed(
        "resources",
        "Resources",
        notation.parse_resource,
        notation.format_resource,
        hint="Such as gpu=1",
        refusals=r"resource|count of|asks for \d+ of ''",
    ),
    listed(
        "environment",
        "Environment",
        str.encode,
        _text,
        hint="NAME=value, one a line",
        refusals="^environment",
        kind="lines",
    ),
)


def queue_field(visit: Visit, may_be_blank: bool = False) -> Field:
    names = sorted(
        (view.settings.name for view in visit.engine.queues.all()), key=lambda name: (name != DEFAULT_QUEUE, name)
    )
    hint = "Blank: as the file says" if may_be_blank else ""
    return Field(
        "queue",
        "Queue",
        hint=hint,
        refusals="^queue '' is|no queue|backend",
        kind="select",
        choices=[""] * may_be_blank + names,
    )


def timing_fields(visit: Visit) -> tuple[Field, ...]:
    hint = "Such as 12, 13:failure or A20:any"
    return (
        listed(
            "after", "After jobs", notation.parse_dependency, notation.format_dependency, hint=hint, refusals="depend"
        ),
        moment("start_at", "Not before", visit.zone, "start time"),
        moment("deadline", "Deadline", visit.zone, "deadline"),
    )


def with_settings(spec: JobSpec, settings: dict[str, Any]) -> JobSpec:
    fields = dict(settings)
    if command := fields.pop("command", None):
        fields |= {"executable": SHELL[0], "arguments": (*SHELL[1:], command.replace("\r\n", "\n").encode())}
    return replace(spec, **fields)


def program_name(command: str) -> str | None:
    """A job's default name. Everyone sees names, so it is never an argument or a variable's value."""
    found = re.match(r"(?:[\w./~-]*/)?([\w.-]{1,80})(?:\s|$)", command)
    return found[1] if found else None
