"""Requests that wait for news of a job."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable


class LongPolls:
    """News comes under a key: a job's ID, an array's name (for its end), or ("output", ID)."""

    def __init__(self) -> None:
        self._waiters: defaultdict[Hashable, set[asyncio.Future[None]]] = defaultdict(set)
        self._is_closed = False

    def __bool__(self) -> bool:
        return bool(self._waiters)

    def awaits_any(self, keys: Iterable[Hashable]) -> bool:
        """Whether a request is waiting under one of these keys."""
        return any(key in self._waiters for key in keys)

    async def next_news(self, *keys: Hashable, until: float) -> bool:
        """Wait for news under any key, until a time on the monotonic clock. False if it is time to give up."""
        remaining = until - time.monotonic()
        if self._is_closed or remaining <= 0:
            return False
        news = asyncio.get_running_loop().create_future()
        for key in keys:
            self._waiters[key].add(news)
        try:
            await asyncio.wait([news], timeout=remaining)
        finally:
            for key in keys:
                self._waiters[key].discard(news)
                if not self._waiters[key]:
                    del self._waiters[key]
        return True

    def wake(self, key: Hashable) -> None:
        """Let the requests that wait under this key look again."""
        for news in self._waiters.get(key, ()):
            if not news.done():
                news.set_result(None)

    def close(self) -> None:
        """Send every waiting request home, and let none wait from now on."""
        self._is_closed = True
        for key in list(self._waiters):
            self.wake(key)
