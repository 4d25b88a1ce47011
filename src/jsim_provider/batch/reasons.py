"""The real reason why a job stands where it does: what it waits for, what it is doing, or how it ended."""

import signal
from collections.abc import Hashable
from itertools import islice

from jsim_provider.batch.calendar import format_time
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.dependencies import describe_target
from jsim_provider.batch.job import Job, Outcome
from jsim_provider.batch.run_queue import RunQueue
from jsim_provider.batch.states import Finished, RemoteStatus, Started, State, Unfit
from jsim_provider.batch.system import BatchSystem
from jsim_provider.batch.user_limits import describe_limit
from jsim_provider.formats.status_codes import Code

_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
_VERBS = {"success": "succeed", "failure": "fail", "any": "end", "start": "start"}
_DEPENDENCIES_NAMED = 3
_COMPLETED = Cause(Code.COMPLETED)
_QUEUED = Cause(Code.QUEUED)
_HELD = Cause(Code.HELD)


def explain(job: Job, system: BatchSystem) -> Cause:
    """Its private part is as private as the job that was given: pass one from `as_seen_by`."""
    if isinstance(job.phase, Finished):
        return ending_of(job)
    if isinstance(job.phase, Started):
        return _explain_started(job, system)
    if isinstance(job.phase, Unfit):
        return job.phase.obstacle
    match job.state:
        case State.HELD:
            return _HELD
        case State.DEPENDENT:
            return _explain_dependencies(job, system)
        case State.TIMED:
            return _explain_time(job, system)
        case State.THROTTLED:
            assert job.spec.array
            return Cause(Code.ARRAY_LIMIT, (str(job.spec.array.max_running),))
    return _explain_pending(job, system)


def status_in_words(job: Job, cause: Cause) -> str:
    """The cause of a job's state, and for a finished job whatever else its submitter must know."""
    if not (job.outcomes and isinstance(job.phase, Finished)):
        return str(cause)
    sentences = [str(cause)]
    last = job.outcomes[-1]
    if last.leftovers:
        sentences.append(str(last.leftovers))
    if last.is_output_cut:
        sentences.append("The end of its output is missing, because the server's disk was full")
    return ". ".join(sentences)


def ending_of(job: Job) -> Cause:
    """How a finished job ended."""
    if job.state is State.SUCCEEDED:
        return _COMPLETED
    return job.cause or ending_of_attempt(job.outcomes[-1])


def ending_of_attempt(outcome: Outcome) -> Cause:
    """What ended it from outside, or else its exit status."""
    if outcome.cause:
        return outcome.cause
    if outcome.signal is not None:
        return Cause(Code.SIGNAL, (_SIGNAL_NAMES.get(outcome.signal, str(outcome.signal)),))
    return Cause(Code.EXIT_CODE, (str(outcome.exit_code),))


def circumstances(system: BatchSystem) -> Hashable:
    """All that `explain` reads for a waiting job, beyond the job itself."""
    gates = tuple(map(_gates, system.job_table.run_queues.values()))
    return system.draining, system.drain_reason, gates, _room(system), system.dependencies.settled


def reason_key(job: Job, system: BatchSystem) -> Hashable:
    """All that `explain` reads of a job whose cause depends on the circumstances, and None for any other.

    Jobs with equal keys have one cause, on any host, but for the job that slots are being kept for.
    """
    if job.state is State.DEPENDENT:
        return job.submission.id
    if job.state is State.PENDING:
        spec = job.spec
        return job.queue, job.owner, spec.exclusive, spec.resources, system.resources.demand(spec)
    return None


def _gates(run_queue: RunQueue) -> Hashable:
    queue = run_queue.queue
    limit_reached = None
    if run_queue.at_running_limit:
        limit_reached = queue.max_running_jobs
    limits = limit_reached, run_queue.user_limit_circumstances
    return queue.name, queue.enabled, queue.backend, run_queue.busy, bool(run_queue.earlier_scales), limits


def _room(system: BatchSystem) -> Hashable:
    """What is free changes with every start and end, but seldom changes why a job waits."""
    run_queues = system.job_table.run_queues.values()
    if system.draining or not any(each.can_dispatch and each.queue.is_local for each in run_queues):
        return None
    free = system.resources.free
    if free[0] <= 0:
        return "no slot"
    dispatcher = system.job_table.dispatcher
    return free, dispatcher.reserved_for, dispatcher.at_job_limit, bool(system.resuming)


def _missing_backend(job: Job, system: BatchSystem) -> str | None:
    run_queue = system.job_table.run_queues.get(job.queue)
    if run_queue is None:
        return None
    return system.missing_backends.get(run_queue.queue.backend)


def _explain_started(job: Job, system: BatchSystem) -> Cause:
    if job.stop and _missing_backend(job, system):
        return Cause(Code.STOPPING_LATER, earlier=job.stop.cause)
    if job.stop:
        return Cause(Code.STOPPING, earlier=job.stop.cause)
    remote = job.where or RemoteStatus()
    if job.state is State.RUNNING:
        return _explain_running(job, remote)
    if job.state is State.HANDED_OVER and remote.detail:
        return Cause(Code.QUEUED_IN_BACKEND, (remote.detail,))
    if job.state is State.HANDED_OVER:
        return Cause(Code.HANDING_OVER)
    if job.state is State.UNKNOWN:
        return Cause(Code.UNREACHABLE, (str(remote.detail),))
    return _explain_paused(job, system)


def _explain_running(job: Job, remote: RemoteStatus) -> Cause:
    facts = []
    if remote.host:
        facts.append(f" on {remote.host}")
    if job.outcomes:
        facts.append(f", attempt {job.attempt} of {job.last_allowed_attempt}")
    return Cause(Code.RUNNING, tuple(facts))


def _explain_paused(job: Job, system: BatchSystem) -> Cause:
    if job.held and job.running_since is None:
        return Cause(Code.HELD_IN_BACKEND)
    if job.held and job.state is State.PARKED:
        return Cause(Code.SUSPENDED, ("; its slots are lent out",))
    if job.held:
        return Cause(Code.SUSPENDED)
    if job.id in system.resuming and job.spec.windows:
        return Cause(Code.RESUMING, ("its window is open, and it waits for a free slot",))
    if job.id in system.resuming:
        return Cause(Code.RESUMING, ("it is resumed, and waits for a free slot",))
    opening = _next_opening(job, system)
    if opening is None:
        return Cause(Code.OUTSIDE_WINDOW, ("outside its windows; none opens before its deadline",))
    return Cause(Code.OUTSIDE_WINDOW, (f"until its next window opens, at {opening}",))


def _explain_dependencies(job: Job, system: BatchSystem) -> Cause:
    unmet = system.dependencies.unmet.get(job.submission.id, set())
    first_few = islice(unmet, _DEPENDENCIES_NAMED)
    named = sorted(f"{describe_target(each)} to {_VERBS[each.condition]}" for each in first_few)
    awaited = ", ".join(named) or "other jobs"
    if len(unmet) > len(named):
        awaited += f" and {len(unmet) - len(named)} more"
    return Cause(Code.DEPENDENCY, (awaited,))


def _explain_time(job: Job, system: BatchSystem) -> Cause:
    if job.not_before is None or job.wake_at not in (job.not_before, job.spec.deadline):
        opening = _next_opening(job, system)
        if opening is None:
            return Cause(Code.NO_WINDOW)
        return Cause(Code.WINDOW, (opening,))
    when = format_time(job.not_before, system.obstacles.zone_of(job.spec))
    if job.counted_attempts:
        return Cause(Code.RETRY_DELAY, (when, str(job.attempt)), earlier=ending_of_attempt(job.outcomes[-1]))
    return Cause(Code.START_TIME, (when,))


def _next_opening(job: Job, system: BatchSystem) -> str | None:
    """When its next window opens, if that is before its deadline."""
    if job.wake_at is None or job.wake_at == job.spec.deadline:
        return None
    return format_time(job.wake_at, system.obstacles.zone_of(job.spec))


def _explain_pending(job: Job, system: BatchSystem) -> Cause:
    run_queue = system.job_table.run_queues.get(job.queue)
    if run_queue is None:  # an indication may describe a job as it was, in a queue that has gone since
        return _QUEUED
    queue = run_queue.queue
    if queue.backend in system.missing_backends:
        return Cause(Code.BACKEND_UNAVAILABLE, (system.missing_backends[queue.backend],))
    if not queue.enabled:
        return Cause(Code.QUEUE_DISABLED, (queue.name,))
    if system.drain_reason:
        return Cause(Code.DRAINING, (f", because {system.drain_reason}",))
    if run_queue.earlier_scales:
        return Cause(Code.REORDERING, (queue.name,))
    if system.draining:
        return Cause(Code.DRAINING)
    if run_queue.at_running_limit:
        return Cause(Code.QUEUE_LIMIT, (queue.name, str(queue.max_running_jobs)))
    user_limit = run_queue.user_limit_in_the_way(job)
    if user_limit:
        return Cause(Code.USER_LIMIT, (queue.name, describe_limit(queue, user_limit)))
    if queue.is_local:
        return _explain_lack_of_room(job, system)
    if run_queue.busy is None:
        return _QUEUED
    if run_queue.busy.is_outage:
        return Cause(Code.BACKEND_UNAVAILABLE, (run_queue.busy.reason,))
    return Cause(Code.BACKEND_BUSY, (run_queue.busy.reason,))


def _explain_lack_of_room(job: Job, system: BatchSystem) -> Cause:
    dispatcher = system.job_table.dispatcher
    lacking = system.resources.lacking(system.job_table.demand(job))
    if lacking:
        return Cause(Code.RESOURCES, (lacking,))
    if dispatcher.at_job_limit:
        return Cause(Code.OPEN_FILES_LIMIT)
    if system.resuming:
        return Cause(Code.KEPT_FOR_SUSPENDED)
    if dispatcher.reserved_for not in (None, job.id):
        return Cause(Code.RESERVED, (str(dispatcher.reserved_for),))
    return _QUEUED
