"""Which commits are made on the event loop, and that the loop never waits for another writer."""

import asyncio
import math
import sqlite3
import threading
from contextlib import closing

import pytest

from jsim_provider.engine import journal as journal_module
from jsim_provider.engine.journal import Journal
from jsim_provider.store.database import StoreError
from jsim_provider.store.footprint import Footprint
from jsim_provider.store.store import Store


class Writer:
    """A journal over a real store. It notes which thread makes each commit."""

    def __init__(self, store):
        self.store = store
        self.journal = Journal(store)
        self.threads = []
        store._writer.set_trace_callback(self._note)

    def _note(self, statement):
        if statement == "COMMIT":
            self.threads.append(threading.current_thread().name)

    async def begin(self, rows=1, waiters=1):
        """Gives what ends when the rows are on disk."""
        for _ in range(rows):
            self.journal.audit("ada", "test", "row")
        saved = asyncio.gather(*(self.journal.flush() for _ in range(waiters)))
        await asyncio.sleep(0)
        self.journal.end_turn(commit=True)
        return saved

    async def commit(self, **sizes):
        """Gives the name of the thread that made it."""
        await (await self.begin(**sizes))
        return self.threads[-1]

    async def burst(self):
        return {await self.commit() for _ in range(journal_module._BURST_COMMITS)}

    def saved_rows(self):
        return self.store.execute("SELECT count(*) FROM audit", ())[0][0]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """No clock decides here: every commit counts as quick, and the store's size is never due for a look."""
    monkeypatch.setattr(journal_module, "_BURST_SECONDS", math.inf)
    monkeypatch.setattr(Footprint, "is_due", False)

    async def with_writer(check):
        with closing(Store(tmp_path / "jsim.db")) as store:
            writer = Writer(store)
            with closing(writer.journal):
                await check(writer)

    return lambda check: asyncio.run(with_writer(check))


def test_only_small_commits_for_one_client_in_a_burst_are_made_on_the_loop(run, monkeypatch):
    async def check(writer):
        loop_thread = threading.current_thread().name
        assert await writer.burst() == {"jsim-store"}
        assert await writer.commit() == loop_thread
        assert await writer.commit(rows=100) == "jsim-store"
        assert await writer.commit(waiters=2) == "jsim-store"
        assert await writer.commit() == loop_thread
        monkeypatch.setattr(journal_module, "_BURST_SECONDS", 0)
        assert await writer.commit() == "jsim-store"
        assert writer.saved_rows() == 32 + 104

    run(check)


def test_a_locked_store_is_waited_for_in_the_thread(run):
    async def check(writer):
        await writer.burst()
        with closing(sqlite3.connect(writer.store.path, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            saved = await writer.begin()
            await asyncio.sleep(0.1)
            assert not saved.done()
            other.execute("COMMIT")
        await saved
        assert writer.threads[-1] == "jsim-store"
        assert writer.saved_rows() == 33

    run(check)


def test_a_commit_that_fails_on_the_loop_is_kept_like_any_other(run):
    async def check(writer):
        await writer.burst()
        writer.store._writer.execute("PRAGMA query_only = ON")
        with pytest.raises(StoreError, match="can't be written"):
            await writer.commit()
        assert writer.saved_rows() == 32
        writer.store._writer.execute("PRAGMA query_only = OFF")
        await writer.commit()
        assert writer.saved_rows() == 34

    run(check)
