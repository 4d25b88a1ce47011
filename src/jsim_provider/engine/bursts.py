"""Changes of jobs that came too many at once to be published in their own commit."""

import asyncio

from jsim_provider.engine.core import Core

_STATEMENTS_AHEAD = 16


class BurstLog:
    """Keeps numbered bursts, packed by their publisher, until they are published. It writes to the open transaction."""

    def __init__(self, core: Core) -> None:
        self._store = core.store
        self._journal = core.journal

    def left_over(self) -> tuple[list[bytes], int]:
        """The last server's bursts, oldest first, and how many changes of the first one it had published."""
        bursts = [packed for (packed,) in self._store.rows("bursts")]
        return bursts, self._store.value("burst_progress") or 0

    def add(self, number: int, packed: bytes) -> None:
        """Call it from `events.on_change`, so that the burst is in the commit of its changes."""
        self._journal.write("put_burst", number, packed)

    def note_progress(self, number: int, published: int) -> None:
        """So many of the burst's changes have been published."""
        self._journal.write("set_burst_progress", number, published)

    def remove(self, number: int) -> None:
        """All of the burst has been published."""
        self._journal.write("delete_burst", number)

    async def keep_pace(self) -> None:
        """Call it between slices, or they would pile up into long commits, which jobs would have to wait for."""
        if len(self._journal.transaction.statements) < _STATEMENTS_AHEAD:
            await asyncio.sleep(0)
            return
        saved = asyncio.Event()
        self._journal.after_commit(saved.set)
        await saved.wait()
