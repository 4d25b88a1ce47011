"""Checkpoints that a user asks for, and what they mean for readers of the output."""

from typing import cast

from jsim_provider.backends.local.backend import LocalBackend
from jsim_provider.batch.checkpoints import initiators_of
from jsim_provider.batch.job import STARTED, Job
from jsim_provider.batch.notation import Target
from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import Engine
from jsim_provider.engine.output import Chunk
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.wire.rewrites import CHECKED_BYTES, checksum_of


async def take_checkpoint(engine: Engine, caller: Caller, target: Target) -> int:
    """Gives its number once it is on disk."""
    if target.whole_array:
        raise InvalidError("A checkpoint is of one job, not of an array")
    job, core = engine.jobs.require(target.id), engine.core
    caller.require_manager(job.owner, str(target))
    if not (initiators := initiators_of(job.spec.fault_tolerance)):
        raise RefusedError(f"Job {job.id} takes no checkpoints; submit it with --checkpointer or JobFaultTolerance")
    if "user" not in initiators:
        raise RefusedError(f"The Initiator of job {job.id} does not let a user start a checkpoint")
    if job.state not in STARTED or not core.system.queue(job.queue).is_local:
        raise RefusedError(f"Job {job.id} is not running on this host")
    core.journal.require_writable()
    core.journal.audit(caller.name, "checkpoint", str(target))
    await core.journal.saved()
    return await cast(LocalBackend, core.backend_of(job)).checkpoint(job)


async def checksum_before(
    engine: Engine, caller: Caller, job: Job, stream: str, offset: int, read: Chunk
) -> int | None:
    """None if no restart can rewrite the output, or the job has yet to come as far as `offset` again."""
    if not initiators_of(job.spec.fault_tolerance):
        return None
    size = min(offset, CHECKED_BYTES)
    before = await engine.output.read(caller, job.id, stream, read.attempt, offset - size, size, 0)
    return checksum_of(before.data) if len(before.data) == size or read.at_end else None
