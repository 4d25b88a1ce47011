"""Facts about the host that take a process to find out. A thread does that, so that the event loop never waits."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from functools import wraps
from threading import Thread
from typing import Any, Generic, ParamSpec, TypeVar

from jsim_provider.errors import RefusedError

T = TypeVar("T")
P = ParamSpec("P")

FRESH_SECONDS = 10


class NotYetKnownError(RefusedError):
    """Ask again once `search` is done."""

    def __init__(self, search: Future[Any]) -> None:
        super().__init__("The server is still finding out what this host can do; try again")
        self.search = search


def once_known(action: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Repeats an action until it has the facts that it needs. It must ask for them before it changes anything."""

    @wraps(action)
    async def repeating(*arguments: P.args, **options: P.kwargs) -> T:
        while True:
            try:
                return await action(*arguments, **options)
            except NotYetKnownError as error:
                await asyncio.wrap_future(error.search)

    return repeating


class _Finding(Generic[T]):
    def __init__(self) -> None:
        self.search = Future[None]()
        self.search.set_running_or_notify_cancel()  # so that one who stops waiting can't call it off for the others
        self.answer = Future[T]()
        self.expires_at = math.inf


class Findings(Generic[T]):
    """An answer, or the error in its place, holds for FRESH_SECONDS; one that `is_lasting` holds for good."""

    def __init__(self, find: Callable[[str], T], is_lasting: Callable[[T], bool] = lambda answer: False) -> None:
        self._find = find
        self._is_lasting = is_lasting
        self._findings: dict[str, _Finding[T]] = {}
        self._latest: dict[str, T] = {}

    def get(self, key: str) -> T:
        """Raises NotYetKnownError rather than wait."""
        finding = self._current(key)
        if not finding.answer.done():
            raise NotYetKnownError(finding.search)
        error = finding.answer.exception()
        if error:
            raise error.with_traceback(None)
        return finding.answer.result()

    def latest(self, key: str) -> T | None:
        """The last answer however old, if there has been one, while a fresh one is sought."""
        self._current(key)
        return self._latest.get(key)

    def wait_for(self, key: str) -> T:
        """Not for the event loop."""
        return self._current(key).answer.result()

    def _current(self, key: str) -> _Finding[T]:
        finding = self._findings.get(key)
        if finding is None or time.monotonic() > finding.expires_at:
            finding = _Finding()
            self._findings[key] = finding
            Thread(target=self._search, args=(key, finding), name="jsim-finding", daemon=True).start()
        return finding

    def _search(self, key: str, finding: _Finding[T]) -> None:
        is_lasting = False
        try:
            answer = self._find(key)
            self._latest[key] = answer
            is_lasting = self._is_lasting(answer)
            finding.answer.set_result(answer)
        except Exception as error:
            finding.answer.set_exception(error)
        if not is_lasting:
            finding.expires_at = time.monotonic() + FRESH_SECONDS
        finding.search.set_result(None)
