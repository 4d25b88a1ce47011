"""The engine's loop: events go into the batch system, its changes to disk, and then its instructions out."""

import asyncio
import math
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable, Iterator
from contextlib import suppress
from functools import partial

from jsim_provider.backends.protocol import Backend
from jsim_provider.batch.calendar import time_zone
from jsim_provider.batch.causes import failure
from jsim_provider.batch.chores import Arrival
from jsim_provider.batch.job import PAUSED, STARTED, Job, Outcome, RemoteStatus, array_name
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.system import Action, BatchSystem
from jsim_provider.config import Config
from jsim_provider.config.host_zone import host_zone_name
from jsim_provider.engine.backends import Backends
from jsim_provider.engine.clearance import Clearance
from jsim_provider.engine.journal import Journal
from jsim_provider.engine.memory import backlog_memory
from jsim_provider.engine.memos import Memos
from jsim_provider.engine.pace import SHARE, Turn
from jsim_provider.engine.restoration import account_for_jobs
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.clock import Clock, Timer
from jsim_provider.state_folder import StateFolder
from jsim_provider.store.database import StoreError
from jsim_provider.store.lineage import RESTORATION, Restoration
from jsim_provider.store.store import Store

_CLOCK_JUMP_SECONDS = 1


class Core:
    def __init__(self, folder: StateFolder, config: Config, store: Store, *, clock: Clock) -> None:
        self.clock = clock
        self.folder = folder
        self.config = config
        self.store = store
        self.started_at = self.clock.now()
        wanted = config.resources
        resources = Resources(wanted.slots, int(wanted.memory), wanted.countable, [str(gpu) for gpu in wanted.gpus])
        self.backends = Backends(self, folder, config)
        zone = time_zone(config.jobs.time_zone or host_zone_name())
        self.system = BatchSystem(resources, zone, self.backends)
        # Each local job takes a descriptor. The other half is for clients and the store.
        self.system.job_table.dispatcher.max_local_jobs = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
        self.journal = Journal(store, self.advance, self._renew_clearance, clock=clock)
        self._clearance = Clearance(self.system, self.journal, store)
        self.memos = Memos(self.system.chores, self.journal, store)
        backlog = self.system.job_table.backlog
        backlog.max_jobs_a_user = config.limits.max_waiting_jobs
        backlog.max_bytes = config.limits.backlog_memory or backlog_memory()
        # Called with changes as they enter the open transaction, which they may add to.
        self.on_change: list[Callable[[list[Change]], None]] = []
        self.on_saved: list[Callable[[list[Change]], None]] = []
        self.on_ended: list[Callable[[Job], None]] = []  # with an attempt whose end is about to be recorded
        # Each is called with the time before every commit, and returns when it next needs to be.
        self.alarms: list[Callable[[float], float]] = []
        self.chores: set[asyncio.Task[None]] = set()
        self.closing = False
        self._running = False
        self._loop = asyncio.get_running_loop()
        self._timer: Timer | None = None
        self._timer_due = math.inf
        self._clock_offset = clock.now() - clock.monotonic()
        self._watchers: defaultdict[Hashable, set[asyncio.Future[None]]] = defaultdict(set)

    async def start(self, jobs: list[Job]) -> None:
        queues = {name: run_queue.queue for name, run_queue in self.system.job_table.run_queues.items()}
        backends = sorted({queue.backend for queue in queues.values()})
        for name in backends:
            self.backends.load_or_stand_in(name)
        self.system.missing_backends = self.backends.missing
        memos = self.memos.left_over
        self.system.restore(
            jobs,
            self.clock.now(),
            cleared=self._clearance.stored.jobs,
            cleared_at=self._clearance.stored.since,
            memos=memos,
            arriving=self.store.submissions(memo.first_id for memo in memos if isinstance(memo, Arrival)),
        )
        # What a backend reports enters the transaction only once all have, and it may forget nothing before.
        # So if one of them fails, the journal stays held.
        self.journal.is_held = True
        for restoration in self.store.documents(RESTORATION, Restoration):
            account_for_jobs(self.system, self.folder, restoration, self.clock.now())
            self.journal.delete_document(RESTORATION, "")
        started = [job for job in self.system.jobs.values() if job.state in STARTED]
        for name in backends:
            own = [job for job in started if queues[job.queue].backend == name]
            await self.backends[name].recover([self.backends.order(job, queues[job.queue]) for job in own])
            self.journal.after_commit(self.backends[name].recovered)
        self.journal.is_held = False
        # The crash may have come between saving an instruction and carrying it out.
        repeats = [
            (Action.STOP if job.stop else Action.PAUSE if job.state in PAUSED else Action.RESUME, job)
            for job in started
        ]
        self.system.instructions[:0] = repeats
        self._running = True
        self.journal.schedule()
        await self.caught_up()

    async def close(self) -> None:
        self.stop_waiting()
        await self.journal.close()
        if self._timer:
            self._timer.cancel()
        for backend in self.backends:
            await backend.close()

    def stop_waiting(self) -> None:
        """Start nothing more, and send every long poll home."""
        self.closing = self.system.draining = True
        for key in list(self._watchers):
            self.wake(key)

    def start_chore(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """For work that an alarm starts and that soon ends. A simulated clock waits for it before it moves on."""
        task = asyncio.create_task(work)
        self.chores.add(task)
        task.add_done_callback(self.chores.discard)
        return task

    def backend_of(self, job: Job) -> Backend:
        return self.backends[self.system.queue(job.queue).backend]

    async def caught_up(self) -> None:
        """Lets a read of the store see all that an earlier read of memory saw."""
        if self.journal.is_behind and not self.journal.failure:
            with suppress(StoreError):
                await self.journal.saved()

    @property
    def has_full_share(self) -> bool:
        """Whether the next commit has as many jobs as others should have to wait for."""
        return len(self.journal.transaction.jobs) + len(self.system.job_table.changes) >= SHARE

    async def chore_done(self, key: str) -> None:
        """Wait until all that the chore does is on disk. Raises RefusedError if it is left to a later time."""
        if key not in self.system.chores:
            return
        while key in self.system.chores:
            if self.closing:
                raise RefusedError("The server is stopping, and the next one will finish what this one began")
            await self.journal.saved()
        await self.caught_up()

    def advance(self) -> None:
        if not self._running:
            return
        system, now = self.system, self.clock.now()
        earlier_offset, self._clock_offset = self._clock_offset, now - self.clock.monotonic()
        if self._clock_offset < earlier_offset - _CLOCK_JUMP_SECONDS:
            system.clock_set_back(now)
        due = math.inf if self.closing else min([alarm(now) for alarm in self.alarms], default=math.inf)
        turn = Turn()
        system.advance(now, has_time=lambda: not (self.closing or self.has_full_share or turn.is_over))
        self.record_changes()
        if system.has_more_to_do and not self.closing:
            self.journal.hurry()  # the end of that commit brings the next advance
            self._set_timer(min(due, self._clearance.expires_at))
            return
        if self._clearance.is_due(now):
            self.journal.hurry()
        self._set_timer(min(due, system.next_wakeup, self._clearance.expires_at))

    def _renew_clearance(self) -> None:
        if self._running:
            self._clearance.renew(self.clock.now())

    def record_changes(self) -> None:
        """Move the batch system's changes, and the instructions that wait for them, into the open transaction."""
        system, journal = self.system, self.journal
        if system.chores.changed_memos:
            self.memos.record()
        changes, instructions = system.job_table.changes, system.instructions
        if not (changes or instructions):
            return
        system.job_table.changes, system.instructions = [], []
        if instructions and (cleared := self._clearance.covered(changes)):
            early = [each for each in instructions if each[0] is Action.LAUNCH and each[1].id in cleared]
            instructions = [each for each in instructions if each[0] is not Action.LAUNCH or each[1].id not in cleared]
            self._carry_out(early)
        if changes:
            transaction = journal.transaction
            for before, after in changes:
                if after:
                    transaction.jobs[after.id] = after
                elif before:
                    transaction.deleted[before.id] = before
            for observer in self.on_change:
                observer(changes)
            journal.after_commit(partial(self._announce, changes))
        if instructions:
            journal.after_commit(partial(self._carry_out, instructions))
        if instructions or (self._watchers and any(key in self._watchers for key in self._news_of(changes))):
            journal.hurry()
        else:
            journal.linger()

    def _set_timer(self, due: float) -> None:
        if due == self._timer_due:
            return
        if self._timer:
            self._timer.cancel()
        self._timer_due = due
        if due < math.inf:
            self._timer = self.clock.wake_by(due, self._ring)

    def _ring(self) -> None:
        self._timer_due = math.inf
        self.journal.schedule()

    def _carry_out(self, instructions: list[tuple[Action, Job]]) -> None:
        for action, job in instructions:
            if not self.is_current(job):
                continue
            backend = self.backend_of(job)
            if action is Action.LAUNCH:
                self._launch(job)
            elif action is Action.REPRIORITIZE:
                backend.reprioritize(job, self.system.queue(job.queue))
            elif action is Action.PAUSE:
                backend.pause(job)
            elif action is Action.RESUME:
                backend.resume(job)
            else:
                backend.stop(job)
        if self._watchers:
            for _, job in instructions:
                self.wake(job.id)

    def _launch(self, job: Job) -> None:
        if problem := self.backends.launch(job, self.system.queue(job.queue)):
            now = self.clock.now()
            self.ended(job, Outcome(now, now, cause=failure(Code.START_FAILED, problem)))

    def is_current(self, job: Job) -> bool:
        """Whether this attempt is still the job's started one."""
        current = self.system.jobs.get(job.id)
        return current is not None and current.started_at is not None and current.started_at == job.started_at

    def _announce(self, changes: list[Change]) -> None:
        for observer in self.on_saved:
            observer(changes)
        if self._watchers:
            for key in self._news_of(changes):
                self.wake(key)

    def _news_of(self, changes: list[Change]) -> Iterator[Hashable]:
        for before, after in changes:
            if before:
                yield before.id
                whole = before.submission
                if whole.spec.array and (after is None or whole.id not in self.system.job_table.arrays):
                    yield array_name(whole.id)

    # Long polls. The key is a job's ID, an array's name (for its end), or ("output", ID).

    async def next_news(self, *keys: Hashable, until: float) -> bool:
        """Wait for news under any key, until a time on the monotonic clock. False if it is time to give up."""
        if self.closing or (remaining := until - time.monotonic()) <= 0:
            return False
        news = self._loop.create_future()
        for key in keys:
            self._watchers[key].add(news)
        try:
            await asyncio.wait([news], timeout=remaining)
        finally:
            for key in keys:
                self._watchers[key].discard(news)
                if not self._watchers[key]:
                    del self._watchers[key]
        return True

    def wake(self, key: Hashable) -> None:
        for news in self._watchers.get(key, ()):
            if not news.done():
                news.set_result(None)

    # What backends report

    def progressed(self, job: Job, where: RemoteStatus) -> None:
        if self.is_current(job):
            self.system.progressed(job.id, where, self.clock.now())
            self.journal.schedule()

    def has_room(self) -> None:
        self.journal.schedule()

    def ended(self, job: Job, outcome: Outcome) -> None:
        self.journal.after_commit(partial(self.backend_of(job).forget, job))
        for observer in self.on_ended:
            observer(job)
        self.system.ended(job.id, outcome, now := self.clock.now())
        self._clearance.note_ending(now)

    def never_started(self, job: Job) -> None:
        self.journal.after_commit(partial(self.backend_of(job).forget, job))
        self.system.never_started(job.id, self.clock.now())

    def output_written(self, job: Job) -> None:
        self.wake(("output", job.id))
