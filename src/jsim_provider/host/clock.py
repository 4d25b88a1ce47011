"""Where the engine takes its time from, so that a test can put a simulated clock in its place."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

# The loop's timers run on the monotonic clock and jobs on the wall clock, which may jump.
_LONGEST_SLEEP_SECONDS = 5
_SHORTEST_SLEEP_SECONDS = 0.001


class Timer(Protocol):
    """A call that is yet to be made."""

    def cancel(self) -> None:
        """Make sure that it never is."""


class Clock:
    """The host's clock. It dates and schedules jobs; waits for a client, a disk or a peer don't go through it."""

    def now(self) -> float:
        """Seconds since 1970."""
        return time.time()

    def monotonic(self) -> float:
        """Seconds from an arbitrary start, which setting the time of day does not move."""
        return time.monotonic()

    def wake_by(self, due: float, callback: Callable[[], None]) -> Timer:
        """Call back on the running loop when `now()` reaches `due`, or earlier: the callback must check the time."""
        seconds = max(due - self.now(), _SHORTEST_SLEEP_SECONDS)
        return asyncio.get_running_loop().call_later(min(seconds, _LONGEST_SLEEP_SECONDS), callback)


HOST_CLOCK = Clock()
