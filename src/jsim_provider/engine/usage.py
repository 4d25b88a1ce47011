"""Accounts of use: recording each attempt as it ends, and summing the records."""

import asyncio
import math
import sqlite3
from contextlib import closing
from typing import NamedTuple

from jsim_provider.batch.job_table import Change
from jsim_provider.batch.user_limits import holding_of
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.errors import InvalidError
from jsim_provider.store.database import SQL, connect, unreadable
from jsim_provider.store.usage import usage_rows

GROUPINGS = ("owner", "queue", "name")


class UsageSum(NamedTuple):
    """The sums for one owner, queue or name. A job counts in the period in which its first attempt ended."""

    key: str
    jobs: int
    attempts: int
    wall_seconds: float
    cpu_seconds: float
    cpu_seconds_asked: float
    gpu_seconds: float
    memory_seconds: float
    memory_seconds_asked: float
    memory_seconds_of_asked: float


class Accounting:
    """A record holds only what every account may see of a job."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._summing = asyncio.Lock()  # one at a time, so that sums take at most one thread
        core.events.on_change.append(self._record)

    def _record(self, changes: list[Change]) -> None:
        system = self._core.system
        for before, after in changes:
            if before and after and len(after.outcomes) > len(before.outcomes):
                cpus = holding_of(after.spec, system.queue(after.queue), system.resources).cpus
                self._core.journal.transaction.usage += usage_rows(after, len(before.outcomes) + 1, cpus)

    async def sums(
        self, caller: Caller, by: str, *, since: float | None, until: float | None, owner: str | None = None
    ) -> list[UsageSum]:
        """Of the attempts that ended in this period, and perhaps only of one owner's. The most CPU time comes first."""
        caller.require_account()
        if by not in GROUPINGS:
            raise InvalidError(f"Use is summed by {', '.join(GROUPINGS)}, not by {by[:80]!r}")
        if until is None:
            until = math.inf
        await self._core.caught_up()
        async with self._summing:
            return await asyncio.to_thread(self._read_sums, by, since or 0, until, owner)

    def _read_sums(self, *parameters: object) -> list[UsageSum]:
        path = self._core.folder.database
        try:
            with closing(connect(path)) as database:
                return list(map(UsageSum._make, database.execute(SQL["sum_usage"], parameters)))
        except sqlite3.DatabaseError as error:
            raise unreadable(path, error) from error
