"""How long a job that is suspended by request may keep others from what it holds.

Its wall time stands still, so the queue's wall limit would never free its place. Its time suspended is therefore
added up too, and held to the same limit.
"""

import math

from msgspec.structs import replace

from jsim_provider.batch.job import Job, State, Stop
from jsim_provider.batch.queue import Queue
from jsim_provider.formats.units import format_duration


def clocked(job: Job, now: float) -> Job:
    """The job with its clock of suspension started or stopped, as its hold now calls for."""
    is_suspended = job.held and job.running_since is not None
    if job.suspended_at is None and is_suspended:
        return replace(job, suspended_at=now)
    if job.suspended_at is not None and not is_suspended:
        seconds = job.suspended_seconds + max(now - job.suspended_at, 0)
        return replace(job, suspended_at=None, suspended_seconds=seconds)
    return job


def runs_out_at(job: Job, queue: Queue) -> float:
    """When the job must give up its place, if it stays suspended."""
    if job.suspended_at is None or not queue.max_wall_seconds:
        return math.inf
    return job.suspended_at + queue.max_wall_seconds - job.suspended_seconds


def can_step_aside(job: Job, queue: Queue) -> bool:
    """Whether slots of this host, which can be lent out, are all that others may be waiting for."""
    return queue.is_local and not (queue.max_running_jobs or job.spec.memory_bytes or job.spec.resources)


def eviction(queue: Queue) -> Stop:
    """Ends a job that holds what it can't lend."""
    limit = format_duration(queue.max_wall_seconds or 0)
    return Stop(f"It was suspended for longer than its queue's wall time limit of {limit}", State.FAILED)
