"""Things to be done outside the server because of a change, each once, even if the server dies meanwhile.

A deed is stored in the commit of the change that calls for it, done after that commit, and then deleted. What a server
that died had already done, the next one learns from the deed's receipt: a file that the deed's own process writes.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from jsim_provider.batch.job import FINISHED, Job
from jsim_provider.batch.job_table import Change
from jsim_provider.engine.core import Core

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 300


class Deed(Struct, frozen=True):
    """What every kind of deed stores."""

    key: str  # from `new_key`
    since: float


D = TypeVar("D", bound=Deed)


def new_key() -> str:
    """One that no other deed has, on any server."""
    return secrets.token_hex(12)


def finished_wholes(core: Core, changes: Iterable[Change]) -> list[Job]:
    """For an observer of changes: each lone job that they finished, and one job of each array whose last they did."""
    unfinished_arrays = core.system.job_table.arrays
    found = {}
    for before, after in changes:
        if after and after.state in FINISHED and (before is None or before.state not in FINISHED):
            found[after.submission.id] = after
    return [job for whole, job in found.items() if whole not in unfinished_arrays]


class Deeds(Generic[D]):
    """The deeds of one kind, done one at a time and in order."""

    def __init__(self, core: Core, kind: str, shape: type[D], perform: Callable[[D, Path], Awaitable[bool]]) -> None:
        """`perform` gets a deed and the path of its receipt, and gives False if it is to be tried again later."""
        self._core = core
        self._kind = kind
        self._perform = perform
        self._receipts = core.folder.path / "receipts" / kind
        self._undone = sorted(core.store.documents(kind, shape), key=lambda deed: deed.since)
        self._has_news = asyncio.Event()
        self._is_wanted_now = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Go on where the last server stopped."""
        awaited = {deed.key for deed in self._undone}
        for receipt in self._receipts.glob("*"):
            if receipt.name not in awaited:
                receipt.unlink()
        self._worker = asyncio.create_task(self._work())

    def stop(self) -> None:
        """A deed's process goes on."""
        if self._worker:
            self._worker.cancel()

    def add(self, deed: D) -> None:
        """Into the open transaction."""
        self._core.journal.put_document(self._kind, deed.key, deed)
        self._core.journal.after_commit(partial(self._take_up, deed))

    def try_now(self) -> None:
        """Cut short the pause before the deeds that are left are tried again."""
        self._is_wanted_now.set()

    def _take_up(self, deed: D) -> None:
        self._undone.append(deed)
        self._has_news.set()

    async def _work(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            self._has_news.clear()
            self._is_wanted_now.clear()
            deeds, self._undone = self._undone, []
            kept = [deed for deed in deeds if not await self._is_done(deed)]
            self._undone[:0] = kept
            if not kept:
                pause = _FIRST_PAUSE_SECONDS
                await self._has_news.wait()
                continue
            try:
                await asyncio.wait_for(self._is_wanted_now.wait(), pause)
            except TimeoutError:
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _is_done(self, deed: D) -> bool:
        receipt = self._receipts / deed.key
        if not await self._perform(deed, receipt):
            return False
        self._core.journal.delete_document(self._kind, deed.key)
        self._core.journal.after_commit(partial(receipt.unlink, missing_ok=True))
        return True
