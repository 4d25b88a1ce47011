"""Work on many jobs at once, done a few jobs at a time so that nobody waits for all of it.

One event can concern a million jobs. It then leaves a chore: a generator that deals with one job, or one small
run of jobs, at each step. Chores take turns. What a new server could not work out again from the jobs alone
is in the chore's memo, which is stored with each commit until the chore is done.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from jsim_provider.batch.causes import Cause
from jsim_provider.batch.spec import Dependency

_STEPS_A_TURN = 8

Steps = Iterator[None]


class Arrival(Struct, tag=True):
    """An array that is accepted, and whose jobs from `next_id` on are yet to be made."""

    first_id: int
    next_id: int
    last_id: int
    queue: str
    priority: int
    failure: Cause | None  # why its jobs fail as they are made
    launched_at: float | None = None  # if it was launched whole, so that its jobs have started before they are made

    @property
    def remaining(self) -> int:
        """How many jobs are yet to be made."""
        return self.last_id + 1 - self.next_id

    @property
    def key(self) -> str:
        """The name of its chore, and its own in the store."""
        return arrival_key(self.first_id)


class Verdict(Struct, tag=True):
    """A dependency's target has ended, and not all jobs that follow it have heard."""

    dependency: Dependency
    succeeded: bool

    @property
    def key(self) -> str:
        """The name of its chore, and its own in the store."""
        dependency = self.dependency
        return f"verdict {dependency.target} {dependency.whole_array} {dependency.condition}"


class Reordering(Struct, tag=True):
    """A queue has new priorities or a new backend, and not all its jobs have been given their new place."""

    queue: str

    @property
    def key(self) -> str:
        """The name of its chore, and its own in the store."""
        return f"reordering {self.queue}"


Memo = Arrival | Verdict | Reordering


def arrival_key(first_id: int) -> str:
    """Names the chore that makes an array's jobs."""
    return f"arrival {first_id}"


class _Chore(NamedTuple):
    key: str
    steps: Steps
    memo: Memo | None


class Chores:
    """The chores that are not done, by key. A new one has the next turn, so a short one never waits for long ones."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Chore] = {}
        self._new: deque[_Chore] = deque()
        self._begun: deque[_Chore] = deque()
        self._asleep: set[str] = set()
        # The memos that the store has yet to hear of, by key. None stands for one whose chore is done.
        self.changed_memos: dict[str, Memo | None] = {}

    def __bool__(self) -> bool:
        """Whether any can take a turn."""
        return len(self._by_key) > len(self._asleep)

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def add(self, key: str, steps: Steps, memo: Memo | None = None, *, is_asleep: bool = False) -> None:
        """It takes the place of any chore with the same key. One that is asleep gets no turn before `wake`."""
        self._by_key[key] = _Chore(key, steps, memo)
        self._asleep.add(key)
        if not is_asleep:
            self.wake(key)
        if memo is not None:
            self.changed_memos[key] = memo

    def wake(self, key: str) -> None:
        """Let a chore take turns, if there is one that is asleep."""
        if key in self._asleep:
            self._asleep.remove(key)
            self._new.append(self._by_key[key])

    def drop(self, key: str) -> None:
        """End a chore, done or not."""
        self._asleep.discard(key)
        if self._by_key.pop(key).memo is not None:
            self.changed_memos[key] = None

    def take_turn(self) -> None:
        """Take a few steps of the chore that is next."""
        chore = (self._new or self._begun).popleft()
        if self._by_key.get(chore.key) is not chore:
            return
        steps_taken = len(list(islice(chore.steps, _STEPS_A_TURN)))
        if steps_taken < _STEPS_A_TURN:
            self.drop(chore.key)
            return
        self._begun.append(chore)
        if chore.memo is not None:
            self.changed_memos[chore.key] = chore.memo
