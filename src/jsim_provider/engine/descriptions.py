"""From what a user hands in, a job document or a script, to a job's description."""

import asyncio
import os
from codecs import BOM_UTF8
from typing import Any

from msgspec.structs import replace

from jsim_provider.batch.features import has_sandbox
from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.directory import Directory
from jsim_provider.errors import JsimError, NotFoundError
from jsim_provider.languages.sbatch import DirectiveError, sbatch_settings
from jsim_provider.staging.places import open_regular
from jsim_provider.unix_users import unix_user

_QUICK_BYTES = 32 << 10  # read in less time than a thread takes to start on it
_SCRIPT_HEAD_BYTES = 64 << 10
_IN_SANDBOX = b"."


def in_sandbox(spec: JobSpec) -> JobSpec:
    """A document's job runs in a sandbox, unless it names a folder."""
    anchored = any(anchor.field == "working_directory" for anchor in spec.anchors)
    return spec if spec.working_directory or anchored else replace(spec, working_directory=_IN_SANDBOX)


class Descriptions:
    def __init__(self, core: Core, directory: Directory) -> None:
        self._core = core
        self._directory = directory

    async def read(self, caller: Caller, data: bytes | str) -> tuple[JobSpec, tuple[str, ...]]:
        """A JSDL or JDML document's job, ready to be submitted, and the warnings."""
        from jsim_provider.languages.document import read_document

        caller.as_submitter().require_submitter()
        zone = self._core.system.zone
        # A sweep may take seconds to check, however short it is.
        raw = data.encode(errors="replace") if isinstance(data, str) else data
        if len(raw) < _QUICK_BYTES and b"sweep" not in raw.replace(b"\0", b"").lower():  # in UTF-16 too
            document = read_document(data, zone=zone)
        else:
            document = await asyncio.to_thread(read_document, data, zone=zone)
        return in_sandbox(document.spec), document.warnings

    async def export(self, caller: Caller, target: Target) -> bytes:
        """As JSDL, with its passwords."""
        from jsim_provider.languages.jsdl.writer import write_jsdl

        job = self._directory.require(target.id)
        caller.towards(job.submission).require_manager(job.owner, str(target))
        if target.whole_array and not (job.submission.spec.array and job.submission.id == job.id):
            raise NotFoundError(f"There is no {target}")
        spec = job.submission.spec if target.whole_array else job.spec
        if spec.array and job.array_index is not None and not target.whole_array:
            spec = replace(spec, array=Array(job.array_index, job.array_index))
        spec = replace(spec, transfers=tuple(replace(file, upload=None) for file in spec.transfers))
        if spec.working_directory == _IN_SANDBOX:
            spec = replace(spec, working_directory=None)
        return await asyncio.to_thread(write_jsdl, spec)

    async def script_defaults(
        self, caller: Caller, command: JobSpec, upload: str | None
    ) -> tuple[dict[str, Any], list[str]]:
        """The fields that the #SBATCH lines of the command's script set, and the warnings."""
        if b"/" not in command.executable and not command.transfers:
            return {}, []
        caller = caller.as_submitter()
        caller.require_submitter()
        staging, user = self._core.backends.staging, unix_user(caller.name)
        name = os.path.normpath(os.fsdecode(command.executable))
        path = os.path.join(command.working_directory or user.home, command.executable)
        try:
            if upload and any(file.name == name for file in command.transfers):
                return sbatch_settings(_script_head(str(staging.uploads.waiting(caller.name, upload, name))))
            is_in_sandbox = has_sandbox(command) and not command.executable.startswith(b"/")
            # A first look with the server's rights only spares plain commands the second, which counts.
            if b"/" in command.executable and not is_in_sandbox and _script_head(os.fsdecode(path)):
                with await staging.errands.open(user, open_regular, os.fsdecode(path)) as file:
                    head, mode = file.read(_SCRIPT_HEAD_BYTES), os.fstat(file.fileno()).st_mode
                settings, warnings = sbatch_settings(head)
                return settings if mode & 0o111 else _interpreted(command, path, head) | settings, warnings
        except DirectiveError:
            raise
        except (JsimError, OSError, ValueError):
            pass  # the launch will say what is wrong with it
        return {}, []


def _interpreted(command: JobSpec, path: bytes, head: bytes) -> dict[str, Any]:
    """sbatch does not ask that a script be executable."""
    named = head[2:].partition(b"\n")[0].strip() if head.startswith(b"#!") else b""
    interpreter, *options = named.split(None, 1) or [b"/bin/sh"]
    name = os.path.basename(path).decode(errors="replace")
    return {"name": name, "executable": interpreter, "arguments": (*options, path, *command.arguments)}


def _script_head(path: str) -> bytes:
    """Empty unless it is a script with #SBATCH lines."""
    if not os.stat(path).st_size:  # as for the kernel's files, which reading may change
        return b""
    with open_regular(path) as file:
        start = file.read(len(BOM_UTF8))
        head = start + file.read(_SCRIPT_HEAD_BYTES) if start.startswith((b"#", BOM_UTF8)) else b""
    return head if b"\n#SBATCH" in b"\n" + head.removeprefix(BOM_UTF8) else b""
