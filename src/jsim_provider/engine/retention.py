"""Deleting what the retention settings no longer keep: finished jobs, audit entries, request IDs and use."""

import asyncio
import logging
import math
import sqlite3
import time
from contextlib import closing
from typing import Any, NamedTuple

import msgspec

from jsim_provider.batch.job import FINISHED, State
from jsim_provider.batch.job_table import Change
from jsim_provider.engine.access import Permit
from jsim_provider.engine.core import Core
from jsim_provider.engine.erasing import Eraser
from jsim_provider.engine.journal import SHARE
from jsim_provider.engine.updates import Update, audit
from jsim_provider.errors import JsimError
from jsim_provider.store.database import SQL, connect
from jsim_provider.store.store import json_list

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 60
_REST_FACTOR = 20  # a search reads every finished job, so it may take only a small share of the time


class _Expired(NamedTuple):
    jobs: list[int]
    audit_entries: list[int]
    requests: list[int]  # each by its first job
    usage: list[msgspec.Raw]  # each by its key


class Retention:
    """Sweeps in the background, and not at all if the settings keep everything."""

    def __init__(self, core: Core, eraser: Eraser) -> None:
        self._core = core
        self._eraser = eraser
        self._settings = core.config.retention
        self._sweep_at = 0.0  # both on the monotonic clock
        self._rest_until = 0.0
        self._sweeping: asyncio.Task[None] | None = None
        ages = [self._settings.max_age, self._settings.audit_seconds, self._settings.request_seconds]
        ages.append(self._settings.usage_max_age)
        periods = [min(max(age / 2, 1), _SWEEP_SECONDS) for age in ages if age is not None]
        self._period = min(periods, default=math.inf)
        if periods:
            core.events.alarms.append(self._sweep_when_due)
            core.events.on_saved.append(self._note_finished)

    async def close(self) -> None:
        """End a sweep that is under way."""
        if self._sweeping:
            self._sweeping.cancel()
            await asyncio.wait([self._sweeping])

    def _note_finished(self, changes: list[Change]) -> None:
        if any(after and after.state in FINISHED for _, after in changes):
            self._sweep_at = min(self._sweep_at, self._rest_until)

    def _sweep_when_due(self, now: float) -> float:
        uptime = self._core.clock.monotonic()
        if self._sweeping is None and uptime >= self._sweep_at:
            self._sweep_at = uptime + self._period
            self._rest_until = uptime + 1
            self._sweeping = self._core.start_short_task(self._sweep(now))
        if self._sweeping:
            return math.inf
        return now + self._sweep_at - uptime

    async def _sweep(self, now: float) -> None:
        began, uptime = time.monotonic(), self._core.clock.monotonic()
        try:
            expired = await asyncio.to_thread(self._find_expired, now)
            self._rest_until = max(self._rest_until, uptime + _REST_FACTOR * (time.monotonic() - began))
            self._sweep_at = max(self._sweep_at, self._rest_until)
            if expired.jobs:
                what = f"{len(expired.jobs)} finished jobs, by the retention settings"
                audit(self._core, Permit.automatic(), "delete", what)
                await self._eraser.erase(expired.jobs)
            await self._delete("delete_audit_entries", expired.audit_entries)
            await self._delete("delete_requests", expired.requests)
            await self._delete("delete_usage", expired.usage)
        except JsimError as error:
            logger.warning("Old jobs could not be deleted: %s", error)
        finally:
            self._sweeping = None
            self._core.journal.schedule()

    async def _delete(self, statement: str, keys: list[Any]) -> None:
        journal = self._core.journal
        for start in range(0, len(keys), SHARE):
            async with Update(self._core, Permit("jsim")):  # if it is refused, the next sweep tries again
                journal.write(statement, json_list(keys[start : start + SHARE]))
                journal.transaction.frees_space = True

    def _find_expired(self, now: float) -> _Expired:
        settings = self._settings
        jobs: set[int] = set()
        audit_entries, requests, usage = [], [], []
        with closing(connect(self._core.folder.database)) as database:
            if settings.max_age is not None:
                jobs.update(_column(database, "finished_before", State.SUCCEEDED, now - settings.max_age))
            if settings.max_count is not None:
                jobs.update(_column(database, "finished_beyond_count", State.SUCCEEDED, settings.max_count))
            if settings.audit_seconds is not None:
                audit_entries = _column(database, "audit_entries_before", now - settings.audit_seconds)
            if settings.request_seconds is not None:
                requests = _column(database, "spent_requests_before", now - settings.request_seconds)
            if settings.usage_max_age is not None:
                usage = [msgspec.Raw(key) for key in _column(database, "usage_before", now - settings.usage_max_age)]
            # An array goes as a whole, once all its jobs have expired, so that it never looks smaller than it was.
            whole = _column(database, "of_whole_submissions", json_list(jobs))
        return _Expired(whole, audit_entries, requests, usage)


def _column(database: sqlite3.Connection, query: str, *parameters: object) -> list[Any]:
    return [value for (value,) in database.execute(SQL[query], parameters)]
