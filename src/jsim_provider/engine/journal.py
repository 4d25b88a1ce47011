"""Group commit: changes gather in a transaction while the one before is written, off the event loop."""

import asyncio
import logging
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

import msgspec

from jsim_provider.batch.job import Job
from jsim_provider.host.clock import HOST_CLOCK, Clock
from jsim_provider.store.database import StoreError
from jsim_provider.store.store import Store, Transaction

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_LINGER_SECONDS = 0.012


class _Batch:
    def __init__(self) -> None:
        self.transaction = Transaction()
        self.effects: list[Callable[[], None]] = []
        self.waiters: list[asyncio.Future[None]] = []
        self.lingering: asyncio.TimerHandle | None = None
        self.is_urgent = False

    def __bool__(self) -> bool:
        return bool(self.transaction or self.effects or self.is_urgent)

    def absorb(self, later: "_Batch") -> None:
        self.transaction.submissions.update(later.transaction.submissions)
        self.transaction.jobs.update(later.transaction.jobs)
        self.transaction.deleted.update(later.transaction.deleted)
        self.transaction.statements += later.transaction.statements
        self.effects += later.effects
        self.waiters += later.waiters

    def release_waiters(self, error: Exception | None) -> None:
        for waiter in self.waiters:
            if waiter.done():
                continue
            if error:
                waiter.set_exception(StoreError(str(error)))
            else:
                waiter.set_result(None)
        self.waiters.clear()


class Journal:
    """A transaction that fails is kept and tried again, and nothing that depends on it happens before."""

    def __init__(
        self, store: Store, advance: Callable[[], None], before_commit: Callable[[], None], *, clock: Clock = HOST_CLOCK
    ) -> None:
        """`advance` draws the consequences of what has happened; `before_commit` has a transaction's last word."""
        self._store = store
        self._clock = clock
        self._advance = advance
        self._before_commit = before_commit
        self._loop = asyncio.get_running_loop()
        # Not an executor: those refuse work at exit, which is when an embedded engine saves and stops.
        self._to_write: SimpleQueue[_Batch | None] = SimpleQueue()
        self._thread = Thread(target=self._write_batches, name="jsim-store", daemon=True)
        self._thread.start()
        self._open = _Batch()
        self._writing: _Batch | None = None
        self._next: asyncio.Handle | None = None
        self._closed = False
        self.is_held = False  # nothing is committed meanwhile, not even on closing
        self.failure: Exception | None = None

    @property
    def transaction(self) -> Transaction:
        return self._open.transaction

    def write(self, statement: str, *parameters: object) -> None:
        self._open.transaction.statements.append((statement, parameters))
        self.schedule()

    def put_document(self, kind: str, key: str, document: object) -> None:
        self.write("put_document", kind, key, msgspec.json.encode(document))

    def delete_document(self, kind: str, key: str) -> None:
        self.write("delete_document", kind, key)

    def audit(self, user: str, action: str, target: str) -> None:
        self.write("audit", self._clock.now(), user, action, target)

    def after_commit(self, effect: Callable[[], None]) -> None:
        self._open.effects.append(effect)
        self.schedule()

    def unsaved(self) -> list[Transaction]:
        """Newest first."""
        return [self._open.transaction, self._writing.transaction] if self._writing else [self._open.transaction]

    def unsaved_job(self, job_id: int) -> tuple[bool, Job | None]:
        """Whether the store is behind on this job, and if so what it now is."""
        for transaction in self.unsaved():
            if job_id in transaction.deleted:
                return True, None
            if job := transaction.jobs.get(job_id):
                return True, job
        return False, None

    def require_writable(self) -> None:
        if self.failure:
            raise StoreError(str(self.failure))

    def schedule(self) -> None:
        if self._next is None and not self._closed:
            self._next = self._loop.call_soon(self._turn)

    def linger(self) -> None:
        """Nobody waits for what was just added, so it may share a commit with what comes next."""
        if not (self._open.lingering or self._open.is_urgent):
            self._open.lingering = self._loop.call_later(_LINGER_SECONDS, self.hurry)

    def hurry(self) -> None:
        self._open.is_urgent = True
        self.schedule()

    @property
    def is_behind(self) -> bool:
        return self._next is not None or self._writing is not None or bool(self._open)

    async def saved(self) -> None:
        """Wait until every change so far is on disk."""
        self._advance()
        batch = self._open or self._writing
        if batch is not None:
            batch.is_urgent = True
            self.schedule()
            await self._written(batch)

    async def keep_pace(self) -> None:
        """For long work: let others run, and the store write what is done, without getting ahead of it."""
        self._advance()
        self.hurry()
        if self._writing:
            await self._written(self._writing)
        await asyncio.sleep(0)

    def _written(self, batch: _Batch) -> asyncio.Future[None]:
        batch.waiters.append(waiter := self._loop.create_future())
        return waiter

    def _turn(self) -> None:
        try:
            self._advance()
            batch = self._open
            if self._writing or self.is_held or not batch or (batch.lingering and not batch.is_urgent):
                return
            self._before_commit()
        finally:
            self._next = None
        if batch.lingering:
            batch.lingering.cancel()
        self._writing, self._open = batch, _Batch()
        self._to_write.put(batch)

    def _write_batches(self) -> None:
        for batch in iter(self._to_write.get, None):
            self._commit(batch)
            del batch  # it may hold a million jobs

    def _commit(self, batch: _Batch) -> None:
        error = None
        try:
            if batch.transaction:
                self._store.commit(batch.transaction)
        except Exception as failure:
            error = failure
        self._loop.call_soon_threadsafe(self._committed, batch, error)

    def _committed(self, batch: _Batch, error: Exception | None) -> None:
        self._writing = None
        if error:
            if not self.failure:
                logger.error("%s; trying again every second", error)
            self.failure = error
            batch.absorb(self._open)
            self._open, batch.is_urgent = batch, True
            if self._next:
                self._next.cancel()
            self._next = self._loop.call_later(_RETRY_SECONDS, self._turn)
        else:
            self.failure = None
            for effect in batch.effects:
                try:
                    effect()
                except Exception:
                    logger.exception("A saved change could not be carried out")
            self.schedule()
        batch.release_waiters(error)

    async def close(self) -> None:
        try:
            self._advance()
            while (self._open or self._writing) and not self.is_held:
                await self.saved()
        except StoreError as error:
            logger.error("%s; the runners keep the results that were not saved", error)
        self._closed = True
        if self._next:
            self._next.cancel()
        self._to_write.put(None)
        self._thread.join()
