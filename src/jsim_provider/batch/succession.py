"""When it is known beforehand which jobs start next, whichever running job ends first."""

from collections.abc import Iterator

from jsim_provider.batch.job import Job
from jsim_provider.batch.run_queue import ID_MASK, RunQueue
from jsim_provider.batch.system import BatchSystem


def unrivalled_queue(system: BatchSystem, now: float) -> RunQueue | None:
    """The queue in which one user's jobs are all that wait for this host, and wait only for a running job to end.

    While there is one, `advance` changes no job.
    """
    table = system.job_table
    has_work_due = system.chores or table.arrays_with_room or system.resuming or system.next_wakeup <= now
    if has_work_due or system.draining or min(system.resources.free) < 0:
        return None
    waiting = [each for each in table.run_queues.values() if each.queue.is_local and each.ready_by_owner]
    if len(waiting) != 1:
        return None
    (run_queue,) = waiting
    if len(run_queue.ready_by_owner) > 1 or not run_queue.ready_by_owner.keys().isdisjoint(system.obstacles.of_owners):
        return None
    if run_queue.queue.max_running_jobs or run_queue.queue.has_user_limits or not run_queue.can_dispatch:
        return None
    if table.dispatcher.next_job(now):
        return None
    return run_queue


def successors(system: BatchSystem, run_queue: RunQueue) -> Iterator[Job]:
    """The next jobs of an unrivalled queue, for as long as each can take the place of another of the same array."""
    first = system.jobs[run_queue.head()]
    array = first.submission
    if array.spec.array is None or array.spec.sweep or array.id in system.dependencies.unmet:
        return
    if run_queue.queue.judges_hosts_for(array.spec):
        return
    for sort_key in run_queue.ready_by_owner[array.owner]:
        job = system.jobs[sort_key & ID_MASK]
        if job.submission is not array or not _is_as_submitted(job):
            return
        yield job


def predecessors(system: BatchSystem, run_queue: RunQueue) -> list[Job]:
    """The running jobs that hold exactly what those successors need."""
    array = system.jobs[run_queue.head()].submission
    running = [system.jobs[sort_key & ID_MASK] for sort_key in run_queue.running]
    return [job for job in running if job.submission is array and _is_as_submitted(job) and not job.stop]


def _is_as_submitted(job: Job) -> bool:
    """And no clock will change it."""
    return job.revision is None and job.wake_at is None
