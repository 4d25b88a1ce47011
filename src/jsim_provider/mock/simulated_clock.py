"""A clock that moves only when it is told to."""

from collections.abc import Callable
from itertools import count
from typing import TypeAlias

from sortedcontainers import SortedDict

from jsim_provider.host.clock import Clock, Timer

_SHORTEST_SLEEP_SECONDS = 0.001  # so that a callback that finds itself early can't hold time still

# By when they are due, and then in the order given.
_Calls: TypeAlias = "SortedDict[tuple[float, int], Callable[[], None]]"


class _SimulatedTimer:
    def __init__(self, calls: _Calls, key: tuple[float, int]) -> None:
        self._calls = calls
        self._key = key

    def cancel(self) -> None:
        self._calls.pop(self._key, None)


class SimulatedClock(Clock):
    """Anyone may read it. Timers are set and time is moved on the engine's loop."""

    def __init__(self, start: float) -> None:
        self._now = start
        self._calls: _Calls = SortedDict()
        self._numbers = count()

    def now(self) -> float:
        """Seconds since 1970, in the simulation."""
        return self._now

    def monotonic(self) -> float:
        """The same, for nothing sets this clock back."""
        return self._now

    def wake_by(self, due: float, callback: Callable[[], None]) -> Timer:
        """Call back from the `step` that reaches `due`."""
        if due <= self._now:
            due = self._now + _SHORTEST_SLEEP_SECONDS
        key = due, next(self._numbers)
        self._calls[key] = callback
        return _SimulatedTimer(self._calls, key)

    def step(self, until: float) -> None:
        """Move to the next time at which calls are due and make them, but go no further than `until`."""
        self._now = min(self._next_due(until), until)
        while self._calls and self._next_due(until) <= self._now:
            _, callback = self._calls.popitem(0)
            callback()

    def _next_due(self, default: float) -> float:
        if not self._calls:
            return default
        (due, _), _ = self._calls.peekitem(0)
        return due
