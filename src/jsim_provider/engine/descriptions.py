"""From what a user hands in, a job document or a script, to a job's description."""

import asyncio

from msgspec.structs import replace

from jsim_provider.batch.notation import Target
from jsim_provider.batch.spec import Array, JobSpec
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.scripts import Scripts
from jsim_provider.errors import NotFoundError
from jsim_provider.languages.sbatch.directives import is_script

_QUICK_BYTES = 32 << 10  # read in less time than a thread takes to start on it
_IN_SANDBOX = b"."


def in_sandbox(spec: JobSpec) -> JobSpec:
    """A document's job runs in a sandbox, unless it names a folder."""
    anchored = any(anchor.field == "working_directory" for anchor in spec.anchors)
    if spec.working_directory or anchored:
        return spec
    return replace(spec, working_directory=_IN_SANDBOX)


class Descriptions:
    """Reads and writes job documents, off the event loop where that takes long."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self.scripts = Scripts(core, jobs)

    async def read(self, caller: Caller, data: bytes | str) -> tuple[JobSpec, tuple[str, ...]]:
        """The job of a JSDL or JDML document, or of a script, and the warnings."""
        from jsim_provider.languages.document import read_document

        caller.as_submitter().require_submitter()
        zone = self._core.system.zone
        if isinstance(data, str):
            raw = data.encode(errors="surrogateescape")
        else:
            raw = data
        if is_script(raw):
            spec, warnings = self.scripts.from_text(caller, in_sandbox(JobSpec(executable=b"script")), raw)
            return spec, tuple(warnings)
        # A sweep may take seconds to check, however short it is.
        if len(raw) < _QUICK_BYTES and b"sweep" not in raw.replace(b"\0", b"").lower():  # in UTF-16 too
            document = read_document(data, zone=zone)
        else:
            document = await asyncio.to_thread(read_document, data, zone=zone)
        return in_sandbox(document.spec), document.warnings

    async def export(self, caller: Caller, target: Target) -> bytes:
        """As JSDL, with its passwords."""
        from jsim_provider.languages.jsdl.writer import write_jsdl

        job = self._jobs.require(target.id)
        caller.require_control(job.submission, target)
        if target.whole_array and not (job.submission.spec.array and job.submission.id == job.id):
            raise NotFoundError(f"There is no {target}")
        spec = job.spec
        if target.whole_array:
            spec = job.submission.spec
        elif spec.array and job.array_index is not None:
            spec = replace(spec, array=Array(job.array_index, job.array_index))
        spec = replace(spec, transfers=tuple(replace(file, upload=None) for file in spec.transfers))
        spec = replace(spec, umask=None, niceness=None, soft_limits=None)  # the submitter's, and not the job's
        if spec.working_directory == _IN_SANDBOX:
            spec = replace(spec, working_directory=None)
        return await asyncio.to_thread(write_jsdl, spec)
