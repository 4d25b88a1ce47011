"""The rules for a job that has started: which state its attempt is in, and how long it may stay suspended.

A suspended job's wall time stands still, so the queue's wall limit would never free its place. Its time suspended is
therefore added up too, and held to the same limit.
"""

import math

from msgspec.structs import replace

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.states import (
    Attempt,
    HandedOver,
    HeldThere,
    Parked,
    RemoteStatus,
    Running,
    Started,
    StartedPhase,
    State,
    Stop,
    Suspended,
    Unknown,
)
from jsim_provider.formats.status_codes import Code
from jsim_provider.formats.units import format_duration


def unpaused(attempt: Attempt, wake_at: float | None) -> StartedPhase:
    """The state of an attempt that nothing here pauses: whatever its backend says."""
    if attempt.remote is None or attempt.remote.state is State.RUNNING:
        return Running(attempt, wake_at)
    if attempt.remote.state is State.UNKNOWN:
        return Unknown(attempt, wake_at)
    return HandedOver(attempt, wake_at)


def reviewed(job: Job, now: float, *, is_held: bool, is_parked: bool, wake_at: float | None) -> Job:
    """The started job in the state that its hold and its parking call for, with its clocks brought up to date."""
    attempt = current(job)
    suspended_at = job.suspended_at
    if suspended_at is None and is_held and attempt.running_since is not None:
        suspended_at = now
    if suspended_at is not None and not is_held:
        attempt = replace(attempt, suspended_seconds=attempt.suspended_seconds + max(now - suspended_at, 0))
        suspended_at = None

    phase: StartedPhase
    if is_parked:
        phase = Parked(attempt, wake_at, is_held=is_held, suspended_at=suspended_at)
    elif suspended_at is not None:
        phase = Suspended(attempt, wake_at, suspended_at=suspended_at, is_by_hold=was_held_too_late(job))
    elif is_held:
        phase = HeldThere(attempt, wake_at)
    else:
        phase = unpaused(attempt, wake_at)

    if phase.state is job.state:
        return replace(job, phase=phase)
    attempt = replace(attempt, paused_seconds=job.paused_seconds_at(now))
    return replace(job, phase=replace(phase, attempt=attempt), changed_at=now)


def was_held_too_late(job: Job) -> bool:
    """Whether a job that is, or is about to be, suspended was only held, as one that seemed to wait."""
    return isinstance(job.phase, HeldThere) or (isinstance(job.phase, Suspended) and job.phase.is_by_hold)


def current(job: Job) -> Attempt:
    """The attempt of a job that has started."""
    assert isinstance(job.phase, Started)
    return job.phase.attempt


def with_attempt(job: Job, attempt: Attempt) -> Job:
    """The started job in the same state, with other data."""
    return replace(job, phase=replace(job.phase, attempt=attempt))


def with_start_time(news: RemoteStatus, attempt: Attempt, now: float) -> RemoteStatus:
    """A backend's news, made to agree with the past: what runs has begun, and what has begun stays so."""
    if news.running_since is not None:
        return news
    if attempt.remote and attempt.remote.running_since is not None:
        return replace(news, running_since=attempt.remote.running_since)
    if news.state is State.RUNNING:
        return replace(news, running_since=now)
    return news


def suspension_ends_at(job: Job, queue: Queue, now: float) -> float:
    """When a job that is held from now on must give up its place."""
    attempt = current(job)
    if attempt.running_since is None or not queue.max_wall_seconds:
        return math.inf
    suspended_at = job.suspended_at
    if suspended_at is None:
        suspended_at = now
    return suspended_at + queue.max_wall_seconds - attempt.suspended_seconds


def can_step_aside(job: Job, queue: Queue) -> bool:
    """Whether slots of this host, which can be lent out, are all that others may be waiting for."""
    return queue.is_local and not (queue.max_running_jobs or job.spec.memory_bytes or job.spec.resources)


def eviction(queue: Queue) -> Stop:
    """Ends a job that has been suspended too long, and holds what it can't lend."""
    limit = format_duration(queue.max_wall_seconds or 0)
    return Stop(Cause(Code.SUSPENSION_LIMIT, (limit,)))
