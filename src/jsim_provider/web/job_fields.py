"""The fields that describe a job, for submitting one and for a recurring one."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.option_values import with_values
from jsim_provider.batch.queue import DEFAULT_QUEUE
from jsim_provider.batch.spec import JobSpec
from jsim_provider.engine import Described
from jsim_provider.errors import InvalidError
from jsim_provider.host.unix_users import unix_user
from jsim_provider.options.declaration import Option, Section
from jsim_provider.options.lookup import OPTIONS
from jsim_provider.web.forms import Field
from jsim_provider.web.option_fields import option_field
from jsim_provider.web.rendering import SHELL
from jsim_provider.web.visit import Visit
from jsim_provider.wire.values import to_bytes, to_text

_PROGRAM = re.compile(r"(?:[\w./~-]*/)?(?P<name>[\w.-]{1,80})(?:\s|$)")
# Words in which a shell finds nothing to do but to remove the quotes.
_PLAIN_WORDS = re.compile(r"""(?:~/)?(?:[\w./+,:=@% \t-]|'[^']*'|"[^"$`\\]*")++""")
_WORDS_WITH_PLACEHOLDERS = re.compile(r"""(?:[\w./+,:=@% \t{}#-]|'[^']*'|"[^"$`\\]*")++""")

COMMAND = Field(
    "command",
    "Command",
    hint="Runs in /bin/sh, as you",
    stands_for=("executable", "arguments", "script"),
    kind="code",
    required=True,
)


def _words_for_each_line(command: str) -> tuple[bytes, ...]:
    """A shell would take a line's quotes and semicolons for its own, so none comes between."""
    if not _WORDS_WITH_PLACEHOLDERS.fullmatch(command):
        raise InvalidError(
            "This command runs with no shell, so it can have only words and quotes. "
            """For pipes, redirections or variables, write: sh -c 'sort "$1" > "$2"' sh {} {.}.sorted"""
        )
    return tuple(map(to_bytes, shlex.split(command)))


COMMAND_FOR_EACH_LINE = COMMAND._replace(
    parse=_words_for_each_line,
    hint="Runs with no shell. {} is the line, {.} has no extension, {/} no folder. Blank: each line is a shell command",
    required=False,
)


def lines_field(visit: Visit) -> Field:
    """The input for the lines of which each gets a job."""
    return field_for(visit, "each_line")._replace(label="Lines", hint="Such as the names of files", required=True)


def field_for(visit: Visit, keyword: str) -> Field:
    """The input for one job option. The queue is a choice among the present ones, with the default first."""
    field = option_field(OPTIONS[keyword], visit.zone)
    if keyword != "queue":
        return field
    names = [view.settings.name for view in visit.engine.queues.all()]
    names.sort(key=lambda name: (name != DEFAULT_QUEUE, name))
    return field._replace(kind="select", choices=names)


def section_fields(visit: Visit, section: Section, options: Mapping[str, Option]) -> list[Field]:
    """The inputs that these options have in one part of a form."""
    keywords = [keyword for keyword, option in options.items() if option.form and option.form.section is section]
    return [field_for(visit, keyword) for keyword in keywords]


def with_settings(spec: JobSpec, settings: dict[str, Any]) -> JobSpec:
    """The spec with what these fields have read. A command becomes a call of the shell."""
    changes = dict(settings)
    command = changes.pop(COMMAND.name, None)
    if command:
        shell, option = SHELL
        changes["executable"] = shell
        changes["arguments"] = (option, command.replace("\r\n", "\n").encode())
    return with_values(spec, changes)


def program_name(command: str) -> str | None:
    """A job's default name. Everyone sees names, so it is never an argument or a variable's value."""
    found = _PROGRAM.match(command)
    if found is None:
        return None
    return found["name"]


async def with_script(visit: Visit, spec: JobSpec, upload: str | None = None) -> Described:
    """A command that is only the call of a Slurm script becomes that script's job. Any other stays as it is."""
    scripts = visit.engine.descriptions.scripts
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
