"""A job's states, the data that each carries, and the moves between them.

A job first *waits* here, in the state that names its first obstacle. When there is none it is `Pending`, and only from
there can it *start*: it then has an `Attempt`, and a backend has the job. When the attempt ends the job has
*finished*, or it waits again for a retry. A job that waits can also finish without ever starting.

Each state is a class that holds what is true only in that state. So there is no waiting job with a start time, no
finished one that is held, and no cancelled one without a cause. `MOVES`, at the end, is the whole rule for what may
follow what, and every change of a job is checked against it.

All of these are stored by position, with the state's number first: add fields at the end, with defaults.
"""

from enum import IntEnum
from typing import ClassVar

from msgspec import Struct

from jsim_provider.batch.causes import Cause


class State(IntEnum):
    """Each state's name and stored number. The classes below say what each means."""

    PENDING = 1
    HELD = 2
    TIMED = 3
    DEPENDENT = 4
    THROTTLED = 5
    UNFIT = 6
    RUNNING = 10
    SUSPENDED = 11
    PARKED = 12
    HANDED_OVER = 13
    UNKNOWN = 14
    HELD_THERE = 15
    SUCCEEDED = 20
    FAILED = 21
    CANCELLED = 22


WAITING = frozenset(state for state in State if state < State.RUNNING)
PAUSED = frozenset({State.SUSPENDED, State.PARKED, State.HELD_THERE})
_UNPAUSED = frozenset({State.RUNNING, State.HANDED_OVER, State.UNKNOWN})
STARTED = PAUSED | _UNPAUSED
FINISHED = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})


class _Stored(Struct, frozen=True, array_like=True, gc=False):
    pass


class RemoteStatus(_Stored, frozen=True):
    """What another system says of an attempt."""

    state: State = State.HANDED_OVER
    host: str | None = None
    foreign_id: str | None = None  # the job's ID in that system
    detail: str | None = None  # why it waits there, or why the system can't be reached; every viewer sees it
    running_since: float | None = None
    site: str | None = None  # the server that it was forwarded to, by its name in the configuration

    def __post_init__(self) -> None:
        if self.state not in _UNPAUSED:
            raise ValueError(f"A backend reports HANDED_OVER, RUNNING or UNKNOWN, not {self.state.name}")


class Stop(_Stored, frozen=True):
    """A demand that a job end. The code of its cause decides whether the job is cancelled or fails."""

    cause: Cause
    kill: bool = False  # without a grace period


class Attempt(_Stored, frozen=True):
    """One try at running a job, from its launch until its backend reports the end."""

    started_at: float
    devices: tuple[str, ...] = ()  # the GPUs that it holds
    remote: RemoteStatus | None = None  # None on this host
    stop: Stop | None = None
    paused_seconds: float = 0.0  # up to the job's latest change of state
    suspended_seconds: float = 0.0  # of the suspensions by request that are over

    @property
    def running_since(self) -> float | None:
        """When its program began. None while it has only waited in another system."""
        if self.remote is None:
            return self.started_at
        return self.remote.running_since


class Waiting(_Stored, frozen=True):
    """No backend has the job."""

    state: ClassVar[State]
    wake_at: float | None = None  # when the clock alone may next change its state
    not_before: float | None = None  # its start time, or the end of a retry's delay


class Pending(Waiting, frozen=True, tag=State.PENDING.value):
    """It lacks only its turn."""

    state = State.PENDING


class Held(Waiting, frozen=True, tag=State.HELD.value):
    """It waits until someone releases it."""

    state = State.HELD


class Timed(Waiting, frozen=True, tag=State.TIMED.value):
    """It waits for its start time, the end of a retry's delay, or a window."""

    state = State.TIMED


class Dependent(Waiting, frozen=True, tag=State.DEPENDENT.value):
    """It waits for other jobs to end."""

    state = State.DEPENDENT


class Throttled(Waiting, frozen=True, tag=State.THROTTLED.value):
    """Its array already has as many jobs under way as it may."""

    state = State.THROTTLED


class Unfit(Waiting, frozen=True, kw_only=True, tag=State.UNFIT.value):
    """It can't be given what it asks for at present."""

    state = State.UNFIT
    obstacle: Cause


class Started(_Stored, frozen=True):
    """A backend has the job."""

    state: ClassVar[State]
    attempt: Attempt
    wake_at: float | None = None  # when the clock alone may next change its state


class Running(Started, frozen=True, tag=State.RUNNING.value):
    """Its program runs, or its files are being staged."""

    state = State.RUNNING


class Suspended(Started, frozen=True, kw_only=True, tag=State.SUSPENDED.value):
    """It is paused by request, and keeps its CPUs."""

    state = State.SUSPENDED
    suspended_at: float
    is_by_hold: bool = False  # it was held in another system, which had started it already


class Parked(Started, frozen=True, tag=State.PARKED.value):
    """It is paused and lends its CPUs out: outside its windows, or after too long a suspension."""

    state = State.PARKED
    is_held: bool = False  # it goes on only when someone resumes it
    suspended_at: float | None = None  # if it is held, and its program had begun


class _InAnotherSystem(Started, frozen=True):
    def __post_init__(self) -> None:
        if self.attempt.remote is None:
            raise ValueError(f"A job on this host can't be {self.state.name}")


class HandedOver(_InAnotherSystem, frozen=True, tag=State.HANDED_OVER.value):
    """It waits in the queue of another system."""

    state = State.HANDED_OVER


class Unknown(_InAnotherSystem, frozen=True, tag=State.UNKNOWN.value):
    """The system that has it can't be reached."""

    state = State.UNKNOWN


class HeldThere(_InAnotherSystem, frozen=True, tag=State.HELD_THERE.value):
    """It was held while it waited in another system."""

    state = State.HELD_THERE


class Finished(_Stored, frozen=True):
    """Nothing more happens to the job, unless someone has it run again."""

    state: ClassVar[State]
    wake_at: ClassVar[None] = None


class Succeeded(Finished, frozen=True, tag=State.SUCCEEDED.value):
    """Its last attempt exited with 0, and its files were delivered."""

    state = State.SUCCEEDED


class Failed(Finished, frozen=True, tag=State.FAILED.value):
    """It ended without success, and nobody cancelled it."""

    state = State.FAILED
    cause: Cause | None = None  # None where the exit status of its last attempt says it all


class Cancelled(Finished, frozen=True, tag=State.CANCELLED.value):
    """It ended because someone asked for that."""

    state = State.CANCELLED
    cause: Cause
    was_killed: bool = False


WaitingPhase = Pending | Held | Timed | Dependent | Throttled | Unfit
StartedPhase = Running | Suspended | Parked | HandedOver | Unknown | HeldThere
FinishedPhase = Succeeded | Failed | Cancelled
Phase = WaitingPhase | StartedPhase | FinishedPhase  # a state with its data

_STOPPED = {State.FAILED, State.CANCELLED}
# An attempt has failed, or its recorded launch never took place. The job keeps its room in its array.
_AGAIN = {State.PENDING, State.TIMED, State.DEPENDENT, State.UNFIT}

# A job may also stay in its state while its data changes.
MOVES: dict[State, frozenset[State]] = {
    State.PENDING: (WAITING - {State.THROTTLED}) | {State.RUNNING, State.HANDED_OVER} | _STOPPED,
    State.HELD: WAITING | _STOPPED,
    State.TIMED: WAITING | _STOPPED,
    State.DEPENDENT: WAITING | _STOPPED,
    State.THROTTLED: WAITING | _STOPPED,
    State.UNFIT: WAITING | _STOPPED,
    State.RUNNING: FINISHED | _AGAIN | {State.SUSPENDED, State.PARKED, State.HANDED_OVER, State.UNKNOWN},
    State.HANDED_OVER: FINISHED | _AGAIN | PAUSED | {State.RUNNING, State.UNKNOWN},
    State.UNKNOWN: FINISHED | _AGAIN | PAUSED | {State.RUNNING, State.HANDED_OVER},
    # A hold outlasts the attempt.
    State.SUSPENDED: FINISHED | {State.HELD, State.PARKED} | _UNPAUSED,
    State.HELD_THERE: FINISHED | {State.HELD, State.PARKED, State.SUSPENDED, State.HANDED_OVER, State.UNKNOWN},
    # It has no CPUs to keep, so it must go on before it can be suspended.
    State.PARKED: FINISHED | _AGAIN | {State.HELD} | _UNPAUSED,
    # Only when someone has it run again.
    State.SUCCEEDED: WAITING - {State.HELD},
    State.FAILED: WAITING - {State.HELD},
    State.CANCELLED: WAITING - {State.HELD},
}
