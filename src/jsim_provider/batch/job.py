"""A job, its states and the moves between them."""

from enum import IntEnum
from functools import lru_cache

from msgspec import Struct

from jsim_provider.batch.expansion import job_spec
from jsim_provider.batch.names import base_name
from jsim_provider.batch.spec import JobSpec


class State(IntEnum):
    """Stored by number."""

    PENDING = 1  # lacks only its turn
    HELD = 2
    TIMED = 3  # waits for its start time, a retry delay or a window
    DEPENDENT = 4
    THROTTLED = 5  # its array already has as many jobs under way as it may
    UNFIT = 6  # the host can't give what it asks for at present
    RUNNING = 10
    SUSPENDED = 11  # paused by request; keeps its CPUs
    PARKED = 12  # paused outside its windows; lends its CPUs out
    HANDED_OVER = 13  # waits in the queue of another system
    UNKNOWN = 14  # that system can't be reached
    HELD_THERE = 15  # held while it waited in that system
    SUCCEEDED = 20
    FAILED = 21
    CANCELLED = 22


WAITING = frozenset(state for state in State if state < State.RUNNING)
PAUSED = frozenset({State.SUSPENDED, State.PARKED, State.HELD_THERE})
STARTED = PAUSED | {State.RUNNING, State.HANDED_OVER, State.UNKNOWN}  # a backend has them
FINISHED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})

TRANSITIONS: dict[State, frozenset[State]] = {
    **dict.fromkeys(WAITING, WAITING | {State.FAILED, State.CANCELLED}),
    State.PENDING: WAITING | {State.RUNNING, State.HANDED_OVER, State.FAILED, State.CANCELLED},
    # Back to waiting for a retry, or when a recorded launch never took place.
    **dict.fromkeys(STARTED, WAITING | STARTED | FINISHED),
    **dict.fromkeys(FINISHED, frozenset()),
}


class Submission:
    """What the jobs of one request share. They are numbered from `id` on."""

    __slots__ = ("count", "failed", "id", "origin", "owner", "recurrence", "spec", "submitted_at")

    def __init__(
        self,
        id: int,
        owner: str,
        submitted_at: float,
        spec: JobSpec,
        origin: str = "",
        recurrence: int | None = None,
        failed: bool = False,
    ) -> None:
        self.id = id
        self.owner = owner
        self.submitted_at = submitted_at
        self.spec = spec
        self.origin = origin
        self.recurrence = recurrence
        self.failed = failed  # some job of the array has ended without success
        self.count = len(spec.array.indexes) if spec.array else 1

    @property
    def job_ids(self) -> range:
        return range(self.id, self.id + self.count)


class Outcome(Struct, frozen=True, array_like=True, gc=False):
    """How one attempt ended. Stored by position: add fields at the end, with defaults."""

    started_at: float
    finished_at: float
    exit_code: int | None = None
    signal: int | None = None
    cpu_milliseconds: int = 0
    peak_memory: int | None = None
    wall_seconds: float = 0.0  # without the time spent paused
    cause: str | None = None  # why it was ended from outside, or could not start
    host: str | None = None  # None is this one; empty if it never reached any
    leftovers: str | None = None  # says which processes outlived the program for so long that they were ended
    is_output_cut: bool = False  # it was stopped while the disk had no room for the rest


class RemoteStatus(Struct, frozen=True, array_like=True, gc=False):
    """What another system says of an attempt. Stored by position."""

    state: State = State.HANDED_OVER  # or RUNNING, or UNKNOWN
    host: str | None = None
    foreign_id: str | None = None  # the job's ID in that system
    detail: str | None = None  # why it waits there, or why the system can't be reached
    running_since: float | None = None


class Stop(Struct, frozen=True, array_like=True, gc=False):
    """A demand that a job end."""

    cause: str
    state: State = State.CANCELLED
    kill: bool = False  # without a grace period


class Job(Struct, frozen=True, array_like=True, gc=False):
    """A snapshot; every change makes a new one. Stored by position: add fields at the end, with defaults."""

    id: int
    submission: Submission
    queue: str
    priority: int
    state: State
    changed_at: float
    held: bool = False
    wake_at: float | None = None  # when the clock alone may next change its state
    not_before: float | None = None
    started_at: float | None = None  # of the attempt under way
    devices: tuple[str, ...] = ()  # the GPUs it holds
    stop: Stop | None = None
    outcomes: tuple[Outcome, ...] = ()  # one for each attempt that has ended
    cause: str | None = None  # why it finished without success, where no exit status says so
    obstacle: str | None = None  # why no host meets its requirements
    where: RemoteStatus | None = None  # of an attempt that is not local
    paused_seconds: float = 0.0  # of the attempt under way, up to `changed_at`
    suspended_at: float | None = None  # while the attempt under way is suspended by request
    suspended_seconds: float = 0.0  # that attempt's earlier suspensions

    @property
    def spec(self) -> JobSpec:
        """This job's own: those of a sweep differ."""
        spec = self.submission.spec
        return spec if spec.sweep is None else _swept(self.submission, self.array_index or 0)

    @property
    def running_since(self) -> float | None:
        """Of the attempt under way, which may first wait in another system."""
        return self.where.running_since if self.where else self.started_at

    def run_seconds(self, now: float) -> float | None:
        """How long the latest attempt has run, without its pauses, as its wall time limit counts. None before one."""
        if self.running_since is not None:
            until = now
            if self.state in PAUSED:
                until = self.changed_at
            return max(until - self.running_since - self.paused_seconds, 0)
        if not self.outcomes:
            return None
        latest = self.outcomes[-1]
        # Nothing was measured of an attempt that was lost, or that only staged files.
        return latest.wall_seconds or max(latest.finished_at - latest.started_at, 0)

    def paused_seconds_at(self, now: float) -> float:
        """How long the attempt under way has been paused in all. Being held before it began to run does not count."""
        if self.state not in PAUSED or self.running_since is None:
            return self.paused_seconds
        pause_began = max(self.changed_at, self.running_since)
        return self.paused_seconds + max(now - pause_began, 0)

    @property
    def owner(self) -> str:
        return self.submission.owner

    @property
    def array_index(self) -> int | None:
        array = self.submission.spec.array
        return array.first + (self.id - self.submission.id) * array.step if array else None

    @property
    def name(self) -> str:
        spec = self.spec
        name = base_name(spec)
        return f"{name}[{self.array_index}]" if spec.array else name

    @property
    def attempt(self) -> int:
        """The number of the latest attempt to have started; 0 if none has."""
        return len(self.outcomes) + (self.state in STARTED)


@lru_cache(maxsize=256)
def _swept(submission: Submission, index: int) -> JobSpec:
    return job_spec(submission.spec, index)


def array_name(first_job: int) -> str:
    return f"A{first_job}"
