"""Bringing the records of store format 4 into today's shape. Migration 5 calls these as SQL functions.

A job was one flat array, with every state's data side by side, and its causes were sentences.
"""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jsim_provider.batch import states
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.format4_causes import cause_from_sentence
from jsim_provider.batch.states import Attempt, Phase, RemoteStatus, State, Stop
from jsim_provider.formats.status_codes import Code

_CAUSE_IN_OUTCOME = 7
_WITHOUT_OWN_DATA = {
    State.PENDING: states.Pending,
    State.HELD: states.Held,
    State.TIMED: states.Timed,
    State.DEPENDENT: states.Dependent,
    State.THROTTLED: states.Throttled,
}


class _Stop(Struct, array_like=True):
    cause: str
    state: int = State.CANCELLED
    kill: bool = False


class _Job(Struct, array_like=True):
    id: int
    submission: int
    queue: str
    priority: int
    state: State
    changed_at: float
    held: bool = False
    wake_at: float | None = None
    not_before: float | None = None
    started_at: float | None = None
    devices: tuple[str, ...] = ()
    stop: _Stop | None = None
    outcomes: tuple[list[Any], ...] = ()
    cause: str | None = None
    obstacle: str | None = None
    where: RemoteStatus | None = None


_job_decoder = msgspec.json.Decoder(_Job)


def upgraded_job(record: str) -> str:
    """A row of `jobs`."""
    return msgspec.json.encode(_upgraded(_job_decoder.decode(record))).decode()


def upgraded_burst(packed: bytes) -> bytes:
    """A row of `bursts`, whose last field holds jobs before and after their changes."""
    *head, packed_changes = msgspec.msgpack.decode(packed)
    changes = msgspec.msgpack.decode(packed_changes, type=list[tuple[_Job | None, _Job | None]])
    upgraded = [[job and _upgraded(job) for job in change] for change in changes]
    return msgspec.msgpack.encode([*head, msgspec.msgpack.encode(upgraded)])


def upgraded_recurrence(body: bytes) -> bytes:
    """The document of a recurring job."""
    recurrence = msgspec.json.decode(body)
    recurrence["note"] = _cause(recurrence.get("note"))
    return msgspec.json.encode(recurrence)


def _upgraded(job: _Job) -> list[object]:
    for outcome in job.outcomes:
        if len(outcome) > _CAUSE_IN_OUTCOME:
            outcome[_CAUSE_IN_OUTCOME] = _cause(outcome[_CAUSE_IN_OUTCOME])
    return [job.id, job.submission, job.queue, job.priority, _phase(job), job.changed_at, job.outcomes]


def _cause(sentence: str | None) -> Cause | None:
    if sentence is None:
        return None
    return cause_from_sentence(sentence)


def _phase(job: _Job) -> Phase:
    if job.state is State.SUCCEEDED:
        return states.Succeeded()
    if job.state is State.FAILED:
        return states.Failed(_cause(job.cause))
    if job.state is State.CANCELLED:
        return states.Cancelled(cause_from_sentence(job.cause or ""), was_killed=bool(job.stop and job.stop.kill))
    if job.state is State.UNFIT:
        return states.Unfit(job.wake_at, job.not_before, obstacle=Cause(Code.REQUIREMENTS, private=job.obstacle))
    if job.state in _WITHOUT_OWN_DATA:
        phase: Phase = _WITHOUT_OWN_DATA[job.state](job.wake_at, job.not_before)  # type: ignore[assignment]
        return phase
    return _started_phase(job)


def _started_phase(job: _Job) -> Phase:
    attempt = _attempt(job)
    suspended_at = None
    if job.held and attempt.running_since is not None:
        suspended_at = job.changed_at
    if job.state is State.PARKED:
        return states.Parked(attempt, job.wake_at, is_held=job.held, suspended_at=suspended_at)
    if suspended_at is not None:
        return states.Suspended(attempt, job.wake_at, suspended_at=suspended_at)
    if job.held:
        return states.HeldThere(attempt, job.wake_at)
    if job.state is State.HANDED_OVER:
        return states.HandedOver(attempt, job.wake_at)
    if job.state is State.UNKNOWN:
        return states.Unknown(attempt, job.wake_at)
    return states.Running(attempt, job.wake_at)


def _attempt(job: _Job) -> Attempt:
    remote = job.where
    if remote and remote.state is State.RUNNING and remote.running_since is None:
        remote = replace(remote, running_since=job.changed_at)
    stop = None
    if job.stop:
        stop = Stop(cause_from_sentence(job.stop.cause), job.stop.kill)
    return Attempt(job.started_at or job.changed_at, job.devices, remote, stop)
