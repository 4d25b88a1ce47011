"""Looking after a running server: draining, stopping, backups, retention and the audit log."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.erasing import Eraser
from jsim_provider.engine.retention import Retention
from jsim_provider.store.backup import back_up
from jsim_provider.store.lineage import DRAIN_REASON, DRAINING

MAX_AUDIT_ENTRIES = 10_000


class AuditEntry(NamedTuple):
    number: int
    time: float
    user: str
    action: str
    target: str


class Maintenance:
    def __init__(self, core: Core, eraser: Eraser) -> None:
        self._core = core
        self._eraser = eraser
        self.stop_requested = asyncio.Event()
        core.system.draining = any(core.store.documents(DRAINING, bool))
        core.system.drain_reason = next(iter(core.store.documents(DRAIN_REASON, str)), None)
        self._retention = Retention(core, eraser)

    @property
    def draining(self) -> bool:
        return self._core.system.draining

    @property
    def started_jobs(self) -> int:
        return len(self._core.system.job_table.dispatcher.holdings)

    async def set_draining(self, caller: Caller, draining: bool) -> None:
        """While draining, jobs are accepted and none starts. It lasts across a restart."""
        caller.require_administrator("drain the server or end the drain")
        journal = self._core.journal
        journal.require_writable()
        self._core.system.draining = draining or self._core.closing
        journal.put_document(DRAINING, "", draining)
        if not draining:
            self._core.system.drain_reason = None
            journal.delete_document(DRAIN_REASON, "")
        journal.audit(caller.name, "drain" if draining else "end the drain of", "the server")
        await journal.saved()

    def request_stop(self, caller: Caller) -> None:
        caller.require_administrator("stop the server")
        self._core.journal.audit(caller.name, "stop", "the server")
        self.stop_requested.set()

    async def back_up(self, caller: Caller, destination: str) -> None:
        caller.require_server_owner("make a backup")
        async with self._eraser.keeping_files():
            await self._core.caught_up()
            await asyncio.to_thread(back_up, self._core.folder, Path(destination))
        self._core.journal.audit(caller.name, "back up to", repr(destination))

    def audit_log(self, caller: Caller, after: int, limit: int) -> list[AuditEntry]:
        caller.require_administrator("read the audit log")
        rows = self._core.store.rows("audit_after", min(after, 2**62), min(limit, MAX_AUDIT_ENTRIES))
        return [AuditEntry(*row) for row in rows]

    async def close(self) -> None:
        await self._retention.close()
