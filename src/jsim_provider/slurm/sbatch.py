"""`sbatch`. The server applies the options; here they are read only for what the command itself has to do."""

import os
import socket
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jsim_provider.client import Client, Submitted
from jsim_provider.client.surroundings import submitter_environment
from jsim_provider.errors import InvalidError
from jsim_provider.formats.variables import sort_variables
from jsim_provider.languages.sbatch.directives import Directives, check_form, read_directives
from jsim_provider.languages.sbatch.options import OPTIONS, SBATCH
from jsim_provider.languages.sbatch.syntax import Given, Option, Takes
from jsim_provider.options.limits import MAX_SCRIPT_BYTES
from jsim_provider.slurm.reporting import SLURM_VERSION, UsageError, say
from jsim_provider.state_folder import StateFolder

_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


class _Script(NamedTuple):
    name: str
    text: bytes
    arguments: Sequence[str] = ()


def main(words: list[str], folder: StateFolder) -> int:
    """Submit a script, and give the exit code."""
    try:
        given, rest = SBATCH.split(words)
    except InvalidError as error:
        raise UsageError(str(error)) from None
    texts = {each.option.name: each.text for each in given}
    if texts.keys() & {"help", "usage", "version"}:
        print(_about_itself(texts))
        return 0
    options = [_word(each) for each in given if each.option.name != "wrap"]
    _read(b"", options)  # so that a mistake shows before standard input is waited for
    script = _script(texts.get("wrap"), rest)
    directives = _read(script.text, options)
    options += _default_options(directives)
    with Client(state_dir=folder.path) as client:
        surroundings = _surroundings(_way_to_the_commands(directives, folder))
        submitted = client.submit(
            [script.name, *script.arguments], script=script.text, sbatch_options=options, **surroundings
        )
        _announce(submitted, directives)
        if "wait" in directives.values:
            return _exit_code_when_ended(client, submitted, folder)
    return 0


def _word(given: Given) -> str:
    if given.option.takes is Takes.NOTHING:
        return f"--{given.option.name}"
    return f"--{given.option.name}={given.text}"


def _read(script: bytes, options: list[str]) -> Directives:
    try:
        directives = read_directives(script, os.environ, options)
    except InvalidError as error:
        raise UsageError(str(error)) from None
    for name in directives.values.keys() & {"wrap", "help", "usage", "version"}:
        raise UsageError(str(directives.error(name, "it is only for the command line")))
    return directives


def _script(wrapped: str | None, rest: list[str]) -> _Script:
    if wrapped is not None:
        if rest:
            raise InvalidError("Script arguments not permitted with --wrap option")
        # The colon is a command, which ends the part where #SBATCH lines count.
        return _Script("wrap", b"#!/bin/sh\n:\n" + os.fsencode(wrapped) + b"\n")
    if not rest:
        return _Script("sbatch", _checked(sys.stdin.buffer.read(MAX_SCRIPT_BYTES + 1)))
    try:
        with open(rest[0], "rb") as file:
            text = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise InvalidError(f"Unable to open file {rest[0]}: {error.strerror}") from None
    return _Script(os.path.abspath(rest[0]), _checked(text), rest[1:])


def _checked(script: bytes) -> bytes:
    if not script.strip():
        raise InvalidError("Batch script is empty!")
    check_form(script)
    if not script.startswith(b"#!"):
        raise InvalidError("This does not look like a batch script: its first line must be like #!/bin/sh")
    return script


def _default_options(directives: Directives) -> list[str]:
    """Never none, for a job that came with options is a Slurm job whatever its script holds."""
    if "output" in directives.values:
        return ["--quiet"]
    if "array" in directives.values:
        return ["--output=slurm-%A_%a.out"]
    return ["--output=slurm-%j.out"]


def _way_to_the_commands(directives: Directives, folder: StateFolder) -> dict[str, str]:
    """A job that gets no PATH from its submitter must still find srun, as it would under Slurm."""
    export = directives.values.get("export")
    if export is None or export.passes_all or b"PATH" in export.names:
        return {}
    if any(entry.startswith(b"PATH=") for entry in export.assignments):
        return {}
    return {"PATH": f"{folder.slurm_commands}:{_USUAL_PATH}"}


def _surroundings(always_passed: dict[str, str]) -> dict[str, Any]:
    own, inherited = sort_variables(submitter_environment())
    return {
        "environment": own | always_passed,
        "inherited_environment": inherited | {"SLURM_SUBMIT_HOST": socket.gethostname()},
        "explicit_variables": list(always_passed),
        "working_directory": os.getcwd(),
        "implicit_directory": True,
    }


def _announce(submitted: Submitted, directives: Directives) -> None:
    for warning in submitted.warnings:
        say(f"sbatch: warning: {warning}")
    if "parsable" in directives.values:
        print(submitted.job_ids[0], flush=True)
    elif "quiet" not in directives.values:
        print(f"Submitted batch job {submitted.job_ids[0]}", flush=True)


def _exit_code_when_ended(client: Client, submitted: Submitted, folder: StateFolder) -> int:
    """The job's, or the highest of an array's. It is 1 for a job that failed without one."""
    from jsim_provider.cli.reconnecting import reconnecting, return_hint_for  # slow to import

    with reconnecting(client, folder, return_hint_for(submitted.id, "wait"), say) as waiter:
        if not waiter.wait(submitted.id).unsuccessful:
            return 0
        jobs = waiter.jobs(submitted.id, states=["failed", "cancelled"], fields=["exit_code"])
    return max((job.exit_code or 1 for job in jobs), default=1)


def _about_itself(texts: Mapping[str, str]) -> str:
    if "version" in texts:
        return f"slurm {SLURM_VERSION}"
    lines = map(_synopsis, sorted(option for option in OPTIONS.values() if not option.refusal))
    usage = "Usage: sbatch [OPTIONS...] [script [args...]]\n\nSubmits a script to jsim. The options, as in Slurm:"
    return "\n".join([usage, *lines])


def _synopsis(option: Option) -> str:
    letter = "   "
    if option.letter:
        letter = f"-{option.letter},"
    value = {Takes.VALUE: "=VALUE", Takes.OPTIONAL_VALUE: "[=VALUE]", Takes.NOTHING: ""}[option.takes]
    return f"  {letter} --{option.name}{value}"
