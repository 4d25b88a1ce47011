"""How much long work is done before other requests get a turn."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

_TURN_SECONDS = 0.01
_REST_SECONDS = 0.002

T = TypeVar("T")


async def rest() -> None:
    """Between two turns. With `sleep(0)` the loop would keep the interpreter's lock from the thread that commits."""
    await asyncio.sleep(_REST_SECONDS)


class Turn:
    """A stretch of work on the event loop, which begins as it is made."""

    def __init__(self) -> None:
        self._ends_at = time.monotonic() + _TURN_SECONDS

    @property
    def is_over(self) -> bool:
        """Whether it is time to let others run."""
        return time.monotonic() > self._ends_at


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """Each item, with a rest whenever the caller has had the loop for a turn."""
    turn = Turn()
    for item in items:
        yield item
        if turn.is_over:
            await rest()
            turn = Turn()
