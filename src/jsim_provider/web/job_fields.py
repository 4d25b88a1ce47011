"""The fields that describe a job, for submitting one and for a recurring one."""

import re
import shlex
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch import notation
from jsim_provider.batch.queue import DEFAULT_QUEUE
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine.scripts import Described
from jsim_provider.formats.units import format_size, parse_size
from jsim_provider.host.unix_users import unix_user
from jsim_provider.providers.terms import TERMS
from jsim_provider.web import lines
from jsim_provider.web.forms import Field, checkbox, list_of, moment, time_limit, whole_number
from jsim_provider.web.rendering import SHELL, as_text
from jsim_provider.web.visit import Visit
from jsim_provider.wire.values import to_bytes, to_text

_PROGRAM = re.compile(r"(?:[\w./~-]*/)?(?P<name>[\w.-]{1,80})(?:\s|$)")
# Words in which a shell finds nothing to do but to remove the quotes.
_PLAIN_WORDS = re.compile(r"""(?:~/)?(?:[\w./+,:=@% \t-]|'[^']*'|"[^"$`\\]*")++""")

COMMAND = Field(
    "command", "Command", hint="Runs in /bin/sh, as you", refusals="^a command|argument", kind="code", required=True
)
NAME = Field("name", "Name", refusals="job's name")
PRIORITY = Field("priority", "Priority", parse=whole_number, hint="On the queue's scale", refusals="priorit")
HOLD = checkbox("hold", "Hold it until it is released")
LIMITS = (
    Field("cpus", "CPUs", parse=whole_number, refusals="CPUs", blank=1),
    Field("memory_bytes", "Memory", parse=parse_size, show=format_size, hint="Such as 512M or 4G", refusals="memory"),
    time_limit("wall_seconds", "Wall time", refusals="wall time"),
    time_limit("cpu_milliseconds", "CPU time", refusals="CPU time", per_second=1000),
)
EXTRAS = (
    Field(
        "working_directory",
        "Working directory",
        parse=TERMS["WorkingDirectory"].from_cim,
        show=as_text,
        hint="Your home, or a sandbox if the job has files",
        refusals="directory",
    ),
    Field(
        "array",
        "Array",
        parse=notation.parse_array,
        show=notation.format_array,
        hint="1-100, or 1-100%4 for 4 at once",
        refusals="array's|in an array",
    ),
    Field("retries", "Retries", parse=whole_number, refusals="retries", blank=0),
    list_of(
        Field(
            "resources",
            "Resources",
            parse=notation.parse_resource,
            show=notation.format_resource,
            hint="Such as gpu=1",
            refusals=r"resource|count of|asks for \d+ of ''",
        )
    ),
    list_of(
        Field(
            "environment",
            "Environment",
            parse=lines.from_line,
            show=lines.to_line,
            hint=r"NAME=value, one a line. For a value of several lines: NAME=$'one\ntwo'",
            refusals="^environment",
            kind="lines",
        )
    ),
)


def queue_field(visit: Visit) -> Field:
    """A choice among the present queues, with the default one first."""
    names = [view.settings.name for view in visit.engine.queues.all()]
    names.sort(key=lambda name: (name != DEFAULT_QUEUE, name))
    return Field("queue", "Queue", refusals="^queue '' is|no queue|backend", kind="select", choices=names)


def timing_fields(visit: Visit) -> tuple[Field, ...]:
    """When a job may run. A recurring job has none of these."""
    dependency = Field(
        "after",
        "After jobs",
        parse=notation.parse_dependency,
        show=notation.format_dependency,
        hint="Such as 12, 13:failure or A20:any",
        refusals="depend",
    )
    return (
        list_of(dependency),
        moment("start_at", "Not before", zone=visit.zone, refusals="start time"),
        moment("deadline", "Deadline", zone=visit.zone, refusals="deadline"),
    )


def with_settings(spec: JobSpec, settings: dict[str, Any]) -> JobSpec:
    """The spec with what these fields have read. A command becomes a call of the shell."""
    changes = dict(settings)
    command = changes.pop(COMMAND.name, None)
    if command:
        shell, option = SHELL
        changes["executable"] = shell
        changes["arguments"] = (option, command.replace("\r\n", "\n").encode())
    return replace(spec, **changes)


def program_name(command: str) -> str | None:
    """A job's default name. Everyone sees names, so it is never an argument or a variable's value."""
    found = _PROGRAM.match(command)
    if found is None:
        return None
    return found["name"]


async def with_script(visit: Visit, spec: JobSpec, upload: str | None = None) -> Described:
    """A command that is only the call of a Slurm script becomes that script's job. Any other stays as it is."""
    scripts = visit.engine.submitter.descriptions.scripts
    if (spec.executable, *spec.arguments[:-1]) != SHELL:
        return await scripts.from_command(visit.caller, spec, upload=upload)
    command = to_text(spec.arguments[-1]).strip()
    if not _PLAIN_WORDS.fullmatch(command):
        return Described(spec, [])
    executable, *arguments = map(to_bytes, shlex.split(command))
    if command.startswith("~/"):
        executable = unix_user(visit.caller.name).home + executable[1:]
    direct = replace(spec, executable=executable, arguments=tuple(arguments))
    described = await scripts.from_command(visit.caller, direct, upload=upload)
    if described.spec == direct:
        return Described(spec, described.warnings)
    return described
