"""Group commit: changes gather in a transaction while the one before is written, in a thread."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

import msgspec

from jsim_provider.batch.job import Job, Submission
from jsim_provider.batch.job_table import Change
from jsim_provider.host.clock import HOST_CLOCK, Clock
from jsim_provider.store.database import StoreError
from jsim_provider.store.store import Store, Transaction

logger = logging.getLogger(__name__)

SHARE = 500  # the jobs that long work puts into one commit
_RETRY_SECONDS = 1
_LINGER_SECONDS = 0.012
# So many commits within so short a time show both a client in a hurry and a quick disk.
_BURST_COMMITS = 32
_BURST_SECONDS = 0.08


class _Batch:
    """A transaction, with what is to happen once it is on disk."""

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
        self.transaction.usage += later.transaction.usage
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
    """Gathers writes, and commits them when it is told to. It never calls its owner.

    The owner waits for `needs_turn`, adds what follows from the writes so far, and calls `end_turn`.
    A transaction that fails is kept and tried again, and nothing that depends on it happens before.
    """

    def __init__(self, store: Store, *, clock: Clock = HOST_CLOCK) -> None:
        self._store = store
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        # Not an executor: those refuse work at exit, which is when an embedded engine saves and stops.
        self._to_write: SimpleQueue[_Batch | None] = SimpleQueue()
        self._thread = Thread(target=self._write_batches, name="jsim-store", daemon=True)
        self._thread.start()
        self._open = _Batch()
        self._writing: _Batch | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._latest_commits = deque([-math.inf] * _BURST_COMMITS, maxlen=_BURST_COMMITS)  # when each ended
        self.needs_turn = asyncio.Event()
        self.is_held = False  # nothing is committed meanwhile, not even on closing
        self.failure: Exception | None = None

    # Adding to the open transaction

    @property
    def transaction(self) -> Transaction:
        """The open one."""
        return self._open.transaction

    def write(self, statement: str, *parameters: object) -> None:
        """Add one of the store's named statements."""
        self._open.transaction.statements.append((statement, parameters))
        self.schedule()

    def put_document(self, kind: str, key: str, document: object) -> None:
        """Store it as JSON, in place of an earlier document of this kind and key."""
        self.write("put_document", kind, key, msgspec.json.encode(document))

    def delete_document(self, kind: str, key: str) -> None:
        """It is no error if there is none."""
        self.write("delete_document", kind, key)

    def audit(self, user: str, action: str, target: str) -> None:
        """Add an entry to the audit log."""
        self.write("audit", self._clock.now(), user, action, target)

    def put_submission(self, submission: Submission) -> None:
        """Its first jobs must follow in the same transaction."""
        self._open.transaction.submissions[submission.id] = submission

    def put_jobs(self, changes: list[Change]) -> None:
        """Store each job as it is after its last change, or delete it."""
        transaction = self._open.transaction
        for before, after in changes:
            if after:
                transaction.jobs[after.id] = after
            elif before:
                transaction.deleted[before.id] = before

    def withdraw_submission(self, submission: Submission, made: range) -> list[Job]:
        """Take an unsaved submission out again, with those of its jobs that were made. Gives those jobs."""
        transaction = self._open.transaction
        del transaction.submissions[submission.id]
        return [transaction.jobs.pop(job_id) for job_id in made]

    def withdraw_statement(self, statement: str, *parameters: object) -> None:
        """Undo a `write` that is not saved."""
        transaction = self._open.transaction
        transaction.statements = [each for each in transaction.statements if each != (statement, parameters)]

    def after_commit(self, effect: Callable[[], None]) -> None:
        """Call it once all that has been added so far is on disk."""
        self._open.effects.append(effect)
        self.schedule()

    # What is not on disk yet

    def unsaved(self) -> list[Transaction]:
        """Newest first."""
        if self._writing is None:
            return [self._open.transaction]
        return [self._open.transaction, self._writing.transaction]

    def unsaved_job(self, job_id: int) -> tuple[bool, Job | None]:
        """Whether the store is behind on this job, and if so what it now is."""
        for transaction in self.unsaved():
            if job_id in transaction.deleted:
                return True, None
            if job_id in transaction.jobs:
                return True, transaction.jobs[job_id]
        return False, None

    @property
    def has_unsaved(self) -> bool:
        """Whether a transaction is open or being written."""
        return self._writing is not None or bool(self._open)

    @property
    def is_behind(self) -> bool:
        """Whether something is unsaved, or a turn is due that may add something."""
        return self.needs_turn.is_set() or self.has_unsaved

    def require_writable(self) -> None:
        """Raise StoreError from a failed commit until it has succeeded."""
        if self.failure:
            raise StoreError(str(self.failure))

    # When to commit

    def schedule(self) -> None:
        """Ask for a turn, unless a failed commit is waiting for its next try."""
        if self._retry is None:
            self.needs_turn.set()

    def linger(self) -> None:
        """Nobody waits for what was just added, so it may share a commit with what comes next."""
        if not (self._open.lingering or self._open.is_urgent):
            self._open.lingering = self._loop.call_later(_LINGER_SECONDS, self.hurry)

    def hurry(self) -> None:
        """Have the open transaction committed as soon as can be, even if it is empty."""
        self._open.is_urgent = True
        self.schedule()

    async def flush(self) -> None:
        """Wait until all that has been added is on disk. Raises StoreError if a try fails."""
        batch = self._open or self._writing
        if batch is not None:
            batch.is_urgent = True
            self.schedule()
            await self._written(batch)

    async def commit_under_way(self) -> None:
        """Wait for the end of the commit that is being written, if there is one."""
        if self._writing:
            await self._written(self._writing)

    def _written(self, batch: _Batch) -> asyncio.Future[None]:
        waiter = self._loop.create_future()
        batch.waiters.append(waiter)
        return waiter

    # Committing

    @property
    def is_due(self) -> bool:
        """Whether the open transaction is to be committed at the end of this turn."""
        if self._writing or self.is_held or self._retry or not self._open:
            return False
        return self._open.is_urgent or self._open.lingering is None

    def end_turn(self, *, commit: bool) -> None:
        """Commit only if `is_due`. The end of the commit asks for the next turn."""
        self.needs_turn.clear()
        if not commit:
            return
        if self._open.lingering:
            self._open.lingering.cancel()
        batch = self._writing = self._open
        self._open = _Batch()
        if self._is_of_lone_burst(batch) and self._store.commit_at_once(batch.transaction):
            self._loop.call_soon(self._committed, batch)
        else:
            self._to_write.put(batch)

    def _is_of_lone_burst(self, batch: _Batch) -> bool:
        """Whether one client is making small changes as fast as they are saved.

        Those are committed on the loop, since passing each to the thread and back adds a quarter to its time.
        One slow commit ends the burst.
        """
        is_burst = time.monotonic() - self._latest_commits[0] < _BURST_SECONDS
        return is_burst and len(batch.waiters) == 1 and batch.transaction.is_small

    def _write_batches(self) -> None:
        for batch in iter(self._to_write.get, None):
            self._commit(batch)
            del batch  # it may hold a million jobs

    def _commit(self, batch: _Batch) -> None:
        try:
            if batch.transaction:
                self._store.commit(batch.transaction)
        except Exception as error:
            self._loop.call_soon_threadsafe(self._failed, batch, error)
        else:
            self._loop.call_soon_threadsafe(self._committed, batch)

    def _committed(self, batch: _Batch) -> None:
        self._writing = None
        self.failure = None
        if batch.transaction:
            self._latest_commits.append(time.monotonic())
        for effect in batch.effects:
            try:
                effect()
            except Exception:
                logger.exception("A saved change could not be carried out")
        self.schedule()
        batch.release_waiters(None)

    def _failed(self, batch: _Batch, error: Exception) -> None:
        if not self.failure:
            logger.error("%s; trying again every second", error)
        self._writing = None
        self.failure = error
        batch.absorb(self._open)
        batch.is_urgent = True
        self._open = batch
        self._retry = self._loop.call_later(_RETRY_SECONDS, self._try_again)
        batch.release_waiters(error)

    def _try_again(self) -> None:
        self._retry = None
        self.schedule()

    def close(self) -> None:
        """End the thread that writes. What is not saved by now is lost."""
        if self._retry:
            self._retry.cancel()
        self._to_write.put(None)
        self._thread.join()
