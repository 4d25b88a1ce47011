"""Checkpoints that a user asks for, and what they mean for readers of the output."""

from typing import Protocol, cast

from jsim_provider.batch.checkpoints import initiators_of
from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.notation import Target
from jsim_provider.batch.queue import FORWARD
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.output import Chunk, Output
from jsim_provider.engine.updates import Update
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.wire.rewrites import CHECKED_BYTES, checksum_of


class _Checkpointing(Protocol):
    async def checkpoint(self, job: Job) -> int: ...


class Checkpoints:
    """Local jobs take checkpoints, and so do those that another server runs."""

    def __init__(self, core: Core, jobs: Jobs, output: Output) -> None:
        self._core = core
        self._jobs = jobs
        self._output = output

    async def take(self, caller: Caller, target: Target) -> int:
        """Gives its number once it is on disk."""
        if target.whole_array:
            raise InvalidError("A checkpoint is of one job, not of an array")
        job = self._jobs.require(target.id)
        permit = caller.require_control_of(job)
        async with Update(self._core, permit, "checkpoint", str(target)):
            self._check(job)
        return await cast(_Checkpointing, self._core.backend_of(job)).checkpoint(job)

    def _check(self, job: Job) -> None:
        initiators = initiators_of(job.spec.fault_tolerance)
        if not initiators:
            raise RefusedError(f"Job {job.id} takes no checkpoints; submit it with --checkpointer or JobFaultTolerance")
        if "user" not in initiators:
            raise RefusedError(f"The Initiator of job {job.id} does not let a user start a checkpoint")
        queue = self._core.system.queue(job.queue)
        if job.state not in STARTED or not (queue.is_local or queue.backend == FORWARD):
            raise RefusedError(f"Job {job.id} is not running on this host, or at a site")

    async def checksum_before(self, caller: Caller, job: Job, stream: str, offset: int, read: Chunk) -> int | None:
        """Of the output just before `offset`, by which a reader notices that a restart has rewritten it.

        None if no restart can rewrite the output, or the job has yet to come as far as `offset` again.
        """
        if not initiators_of(job.spec.fault_tolerance):
            return None
        size = min(offset, CHECKED_BYTES)
        before = await self._output.read(caller, job.id, stream, read.attempt, offset - size, size, 0)
        if len(before.data) < size and not read.at_end:
            return None
        return checksum_of(before.data)
