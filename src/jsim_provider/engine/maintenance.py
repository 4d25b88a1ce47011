"""Looking after a running server: draining, stopping, backups, retention and the audit log."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from jsim_provider.batch.resources import Resources
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.erasing import Eraser
from jsim_provider.engine.retention import Retention
from jsim_provider.engine.updates import Update, audit
from jsim_provider.store.backup import back_up
from jsim_provider.store.lineage import DRAIN_REASON, DRAINING

MAX_AUDIT_ENTRIES = 10_000


class AuditEntry(NamedTuple):
    """Who did what to what. Numbers rise with time."""

    number: int
    time: float
    user: str
    action: str
    target: str


class GpuUse(NamedTuple):
    """One of this host's GPUs, and the job that holds it, if any. Everyone may see this."""

    gpu: str  # as CUDA_VISIBLE_DEVICES names it
    job_id: int | None = None
    owner: str | None = None


class Maintenance:
    """The state of the server as a whole, and what administrators do to it."""

    def __init__(self, core: Core, eraser: Eraser) -> None:
        self._core = core
        self._eraser = eraser
        self.started_at = core.started_at
        self.stop_requested = asyncio.Event()
        core.system.draining = any(core.store.documents(DRAINING, bool))
        core.system.drain_reason = next(iter(core.store.documents(DRAIN_REASON, str)), None)
        self._retention = Retention(core, eraser)

    @property
    def draining(self) -> bool:
        """Whether jobs are kept from starting."""
        return self._core.system.draining

    @property
    def drain_reason(self) -> str | None:
        """Completes "because …", for a drain that nobody asked for."""
        return self._core.system.drain_reason

    @property
    def is_writable(self) -> bool:
        """False from a failed commit until it has succeeded. Changes are refused meanwhile."""
        return self._core.journal.failure is None

    @property
    def resources(self) -> Resources:
        """What this host has for jobs, and how much of it is free. Only read it."""
        return self._core.system.resources

    def gpus(self) -> list[GpuUse]:
        """In the order of the configuration."""
        system = self._core.system
        uses = {gpu: GpuUse(gpu) for gpu in system.resources.gpus}
        for job_id in system.job_table.dispatcher.holdings:
            job = system.jobs[job_id]
            uses |= {gpu: GpuUse(gpu, job.id, job.owner) for gpu in job.devices}
        return list(uses.values())

    @property
    def started_jobs(self) -> int:
        """How many jobs run or are suspended, on any backend."""
        return len(self._core.system.job_table.dispatcher.holdings)

    async def set_draining(self, caller: Caller, draining: bool) -> None:
        """While draining, jobs are accepted and none starts. It lasts across a restart."""
        permit = caller.require_administrator("drain the server or end the drain")
        verb = "end the drain of"
        if draining:
            verb = "drain"
        async with Update(self._core, permit, verb, "the server") as update:
            self._core.system.draining = draining or self._core.closing
            update.put_document(DRAINING, "", draining)
            if not draining:
                self._core.system.drain_reason = None
                update.delete_document(DRAIN_REASON, "")

    def request_stop(self, caller: Caller) -> None:
        """Set `stop_requested`. Started jobs go on."""
        permit = caller.require_administrator("stop the server")
        audit(self._core, permit, "stop", "the server")
        self.stop_requested.set()

    async def back_up(self, caller: Caller, destination: str) -> None:
        """Copy the state folder as it is at one moment, while the server goes on."""
        permit = caller.require_server_owner("make a backup")
        async with self._eraser.keeping_files():
            await self._core.caught_up()
            await asyncio.to_thread(back_up, self._core.folder, Path(destination))
        audit(self._core, permit, "back up to", repr(destination))

    def audit_log(self, caller: Caller, after: int, limit: int) -> list[AuditEntry]:
        """The entries that follow the one numbered `after`, oldest first."""
        caller.require_administrator("read the audit log")
        rows = self._core.store.rows("audit_after", min(after, 2**62), min(limit, MAX_AUDIT_ENTRIES))
        return [AuditEntry(*row) for row in rows]

    async def close(self) -> None:
        """End the deleting of old jobs, if that is under way."""
        await self._retention.close()
