"""Looking after a running server: draining, stopping, backups, retention and the audit log."""

import asyncio
import logging
import math
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.batch.roster import Change
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.erasing import Eraser
from jsim_provider.errors import JsimError
from jsim_provider.store.backup import back_up
from jsim_provider.store.database import SQL, connect
from jsim_provider.store.store import json_list

logger = logging.getLogger(__name__)

MAX_AUDIT_ENTRIES = 10_000
_SWEEP_SECONDS = 60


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
        core.system.draining = any(core.store.documents("draining", bool))
        self._sweep_at = 0.0  # both on the monotonic clock
        self._rest_until = 0.0
        self._sweeping: asyncio.Task[None] | None = None
        if core.config.retention.max_age is not None or core.config.retention.max_count is not None:
            core.alarms.append(self._sweep_when_due)
            core.on_saved.append(self._note_finished)

    @property
    def draining(self) -> bool:
        return self._core.system.draining

    @property
    def started_jobs(self) -> int:
        return len(self._core.system.roster.dispatcher.holdings)

    async def set_draining(self, caller: Caller, draining: bool) -> None:
        """While draining, jobs are accepted and none starts. It lasts across a restart."""
        caller.require_administrator("drain the server or end the drain")
        journal = self._core.journal
        journal.require_writable()
        self._core.system.draining = draining or self._core.closing
        journal.put_document("draining", "", draining)
        journal.audit(caller.name, "drain" if draining else "end the drain of", "the server")
        await journal.saved()

    def request_stop(self, caller: Caller) -> None:
        caller.require_administrator("stop the server")
        self._core.journal.audit(caller.name, "stop", "the server")
        self.stop_requested.set()

    async def back_up(self, caller: Caller, destination: str) -> None:
        caller.require_server_owner("make a backup")
        await self._core.caught_up()
        await asyncio.to_thread(back_up, self._core.folder, Path(destination))
        self._core.journal.audit(caller.name, "back up to", repr(destination))

    def audit_log(self, caller: Caller, after: int, limit: int) -> list[AuditEntry]:
        caller.require_administrator("read the audit log")
        rows = self._core.store.rows("audit_after", min(after, 2**62), min(limit, MAX_AUDIT_ENTRIES))
        return [AuditEntry(*row) for row in rows]

    async def close(self) -> None:
        if self._sweeping:
            self._sweeping.cancel()
            await asyncio.wait([self._sweeping])

    def _note_finished(self, changes: list[Change]) -> None:
        if any(after and after.state in FINISHED for _, after in changes):
            self._sweep_at = min(self._sweep_at, self._rest_until)

    def _sweep_when_due(self, now: float) -> float:
        uptime = self._core.clock.monotonic()
        if self._sweeping is None and uptime >= self._sweep_at:
            max_age = self._core.config.retention.max_age
            self._sweep_at = uptime + (_SWEEP_SECONDS if max_age is None else min(max(max_age / 2, 1), _SWEEP_SECONDS))
            self._rest_until = uptime + 1
            self._sweeping = asyncio.create_task(self._sweep(now))
        return math.inf if self._sweeping else now + self._sweep_at - uptime

    async def _sweep(self, now: float) -> None:
        began = self._core.clock.monotonic()
        try:
            expired = await asyncio.to_thread(self._expired, now)
            # The search reads every finished job, so it may take only a small share of the time.
            self._rest_until = max(self._rest_until, began + 20 * (self._core.clock.monotonic() - began))
            self._sweep_at = max(self._sweep_at, self._rest_until)
            if expired:
                self._core.journal.audit("jsim", "delete", f"{len(expired)} finished jobs, by the retention settings")
                await self._eraser.erase(expired)
        except JsimError as error:
            logger.warning("Old jobs could not be deleted: %s", error)
        finally:
            self._sweeping = None
            self._core.journal.schedule()

    def _expired(self, now: float) -> list[int]:
        """An array goes as a whole, once all its jobs have expired, so that it never looks smaller than it was."""
        retention, expired = self._core.config.retention, set[int]()
        with closing(connect(self._core.folder.database)) as database:

            def ids(query: str, *parameters: object) -> list[int]:
                return [job_id for (job_id,) in database.execute(SQL[query], parameters)]

            if retention.max_age is not None:
                expired.update(ids("finished_before", State.SUCCEEDED, now - retention.max_age))
            if retention.max_count is not None:
                expired.update(ids("finished_beyond_count", State.SUCCEEDED, retention.max_count))
            return ids("of_whole_submissions", json_list(expired))
