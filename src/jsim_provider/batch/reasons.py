"""A job's status in words: how it ended, or the real reason why it waits."""

import signal
from collections.abc import Hashable
from itertools import islice

from jsim_provider.batch.calendar import format_time
from jsim_provider.batch.dependencies import describe_target
from jsim_provider.batch.job import FINISHED, STARTED, Job, Outcome, RemoteStatus, State
from jsim_provider.batch.system import BatchSystem

_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
CIRCUMSTANTIAL = frozenset({State.PENDING, State.DEPENDENT})  # other waiting jobs explain themselves
_VERBS = {"success": "succeed", "failure": "fail", "any": "end"}


def explain(job: Job, system: BatchSystem) -> str:
    if job.state in FINISHED:
        return _with_remarks(describe_ending(job), job)
    if job.state in STARTED:
        return _explain_started(job, system)
    match job.state:
        case State.HELD:
            return "Held until it is released"
        case State.DEPENDENT:
            return _explain_dependencies(job, system)
        case State.TIMED:
            return _explain_time(job, system)
        case State.THROTTLED:
            assert job.spec.array
            return f"Waiting for its turn: its array runs at most {job.spec.array.max_running} at once"
        case State.UNFIT:
            return f"Waiting for its requirements to be met: {job.obstacle}"
    return _explain_pending(job, system)


def circumstances(system: BatchSystem) -> Hashable:
    """All that `explain` reads for a waiting job, beyond the job itself."""
    gates = tuple(
        (
            run_queue.queue.name,
            run_queue.queue.enabled,
            run_queue.queue.backend,
            run_queue.busy,
            bool(run_queue.earlier_scales),
            run_queue.at_running_limit and run_queue.queue.max_running_jobs,
        )
        for run_queue in system.job_table.run_queues.values()
    )
    return system.draining, gates, _room(system), system.dependencies.settled


def _room(system: BatchSystem) -> Hashable:
    """What is free changes with every start and end, but seldom changes why a job waits."""
    dispatcher, free = system.job_table.dispatcher, system.resources.free
    if system.draining or not any(
        each.can_dispatch and each.queue.is_local for each in system.job_table.run_queues.values()
    ):
        return None
    return (
        "no slot" if free[0] <= 0 else (free, dispatcher.reserved_for, dispatcher.at_job_limit, bool(system.resuming))
    )


def describe_ending(job: Job) -> str:
    if job.state is State.SUCCEEDED:
        return "Completed"
    return job.cause or describe_outcome(job.outcomes[-1])


def _with_remarks(ending: str, job: Job) -> str:
    sentences = [ending]
    if job.outcomes and job.outcomes[-1].leftovers:
        sentences.append(job.outcomes[-1].leftovers)
    if job.outcomes and job.outcomes[-1].is_output_cut:
        sentences.append("The end of its output is missing, because the server's disk was full")
    return ". ".join(sentences)


def describe_outcome(outcome: Outcome) -> str:
    if outcome.cause:
        return outcome.cause
    if outcome.signal is not None:
        return f"Killed by signal {_SIGNAL_NAMES.get(outcome.signal, outcome.signal)}"
    return f"Exited with code {outcome.exit_code}"


def _missing_backend(job: Job, system: BatchSystem) -> str | None:
    run_queue = system.job_table.run_queues.get(job.queue)
    return system.missing_backends.get(run_queue.queue.backend) if run_queue else None


def _explain_started(job: Job, system: BatchSystem) -> str:
    if job.stop and _missing_backend(job, system):
        return f"Stopping when its backend is back: {job.stop.cause}. A kill gives it up now"
    if job.stop:
        return f"Stopping: {job.stop.cause}"
    where = job.where or RemoteStatus()
    if job.state is State.RUNNING:
        running = f"Running on {where.host}" if where.host else "Running"
        return f"{running}, attempt {job.attempt} of {job.spec.retries + 1}" if job.outcomes else running
    if job.state is State.HANDED_OVER:
        return f"Waiting in its backend: {where.detail}" if where.detail else "Being handed to its backend"
    if job.state is State.UNKNOWN:
        return f"Its backend can't be reached: {where.detail}"
    if job.held and job.running_since is None:
        return "Held in its backend until it is released"
    if job.held and job.state is State.PARKED:
        return "Suspended until it is resumed; its slots are lent out"
    if job.held:
        return "Suspended until it is resumed"
    if job.id in system.resuming and not job.spec.windows:
        return "Suspended: it is resumed, and waits for a free slot"
    if job.id in system.resuming:
        return "Suspended: its window is open, and it waits for a free slot"
    return f"Suspended {_until_window(job, system)}"


def _explain_dependencies(job: Job, system: BatchSystem) -> str:
    unmet = system.dependencies.unmet.get(job.submission.id, set())
    named = sorted(f"{describe_target(each)} to {_VERBS[each.condition]}" for each in islice(unmet, 3))
    more = f" and {len(unmet) - len(named)} more" if len(unmet) > len(named) else ""
    return f"Waiting for {', '.join(named) or 'other jobs'}{more}"


def _explain_time(job: Job, system: BatchSystem) -> str:
    if job.not_before is None or job.wake_at not in (job.not_before, job.spec.deadline):
        return f"Waiting {_until_window(job, system)}"
    when = format_time(job.not_before, system.zone_of(job.spec))
    if job.outcomes:
        return f"Waiting to retry at {when}; attempt {job.attempt}: {describe_outcome(job.outcomes[-1])}"
    return f"Waiting for its start time, {when}"


def _until_window(job: Job, system: BatchSystem) -> str:
    if job.wake_at is None or job.wake_at == job.spec.deadline:
        return "outside its windows; none opens before its deadline"
    return f"until its next window opens, at {format_time(job.wake_at, system.zone_of(job.spec))}"


def _explain_pending(job: Job, system: BatchSystem) -> str:
    run_queue = system.job_table.run_queues.get(job.queue)
    if system.missing_backends and (problem := _missing_backend(job, system)):
        return f"Waiting: {problem}"
    if run_queue and not run_queue.queue.enabled:
        return f"Waiting: queue {job.queue!r} is disabled"
    if system.drain_reason:
        return f"Waiting: the server is draining, because {system.drain_reason}"
    if run_queue and run_queue.earlier_scales:
        return f"Waiting: the jobs of queue {job.queue!r} are being put in their new order"
    if system.draining:
        return "Waiting: the server is draining"
    if run_queue and run_queue.at_running_limit:
        return f"Waiting: queue {job.queue!r} runs at most {run_queue.queue.max_running_jobs} at once (MaxRunningJobs)"
    if run_queue is None or not run_queue.queue.is_local:
        return f"Waiting: {run_queue.busy}" if run_queue and run_queue.busy else "Waiting for its turn"
    if lacking := system.resources.lacking(system.job_table.demand(job)):
        return f"Waiting for {lacking}"
    if system.job_table.dispatcher.at_job_limit:
        return "Waiting: the server's limit on open files allows no more jobs at once"
    if system.resuming:
        return "Waiting: free slots are kept for a suspended job that is to go on"
    if (reserved := system.job_table.dispatcher.reserved_for) not in (None, job.id):
        return f"Waiting: what is free is kept for job {reserved}, which is ahead and needs more"
    return "Waiting for its turn"
