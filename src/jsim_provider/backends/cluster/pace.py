"""Going through many attempts without keeping the event loop from other work."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

_TURN_SECONDS = 0.01
_REST_SECONDS = 0.001  # with none, the loop would keep the interpreter's lock from the thread that commits

T = TypeVar("T")


async def in_turns(items: Iterable[T]) -> AsyncIterator[T]:
    """Each item, with a rest whenever the caller has had the loop for a turn."""
    turn_ends_at = time.monotonic() + _TURN_SECONDS
    for item in items:
        yield item
        if time.monotonic() > turn_ends_at:
            await asyncio.sleep(_REST_SECONDS)
            turn_ends_at = time.monotonic() + _TURN_SECONDS
