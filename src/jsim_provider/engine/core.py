"""The engine's loop: events go into the batch system, its changes to disk, and then its instructions out."""

import asyncio
import logging
import math
import resource
from collections.abc import Coroutine, Hashable, Iterator
from contextlib import suppress
from functools import partial

from jsim_provider.backends.protocol import Backend
from jsim_provider.batch.calendar import time_zone
from jsim_provider.batch.causes import failure
from jsim_provider.batch.chores import Arrival, arrival_key
from jsim_provider.batch.instructions import Action
from jsim_provider.batch.job import FINISHED, PAUSED, STARTED, Job, Outcome, RemoteStatus, array_name
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.resources import Resources
from jsim_provider.batch.system import BatchSystem
from jsim_provider.config import Config
from jsim_provider.config.host_zone import host_zone_name
from jsim_provider.engine.backends import Backends
from jsim_provider.engine.clearance import Clearance
from jsim_provider.engine.events import Events
from jsim_provider.engine.journal import SHARE, Journal
from jsim_provider.engine.long_polls import LongPolls
from jsim_provider.engine.memory import backlog_memory
from jsim_provider.engine.memos import Memos
from jsim_provider.engine.restoration import account_for_jobs
from jsim_provider.engine.waitlisting import Waitlisting
from jsim_provider.errors import RefusedError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.clock import Clock, Timer
from jsim_provider.host.pace import Turn
from jsim_provider.state_folder import StateFolder
from jsim_provider.store.database import StoreError
from jsim_provider.store.lineage import RESTORATION, Restoration
from jsim_provider.store.store import Store

logger = logging.getLogger(__name__)

_CLOCK_JUMP_SECONDS = 1
_ARRAY_HEAD_START_SECONDS = 0.25

Instruction = tuple[Action, Job]


def _batch_system(config: Config, backends: Backends) -> BatchSystem:
    wanted = config.resources
    resources = Resources(wanted.slots, int(wanted.memory), wanted.countable, [str(gpu) for gpu in wanted.gpus])
    zone = time_zone(config.jobs.time_zone or host_zone_name())
    system = BatchSystem(resources, zone, backends)
    # Each local job takes a descriptor. The other half is for clients and the store.
    system.job_table.dispatcher.max_local_jobs = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
    system.job_table.backlog.max_jobs_a_user = config.limits.max_waiting_jobs
    system.job_table.backlog.max_bytes = config.limits.backlog_memory or backlog_memory()
    return system


def _standing_instruction(job: Job) -> Instruction:
    """What a started job's backend was last to be told."""
    if job.stop:
        return Action.STOP, job
    if job.state in PAUSED:
        return Action.PAUSE, job
    return Action.RESUME, job


class Core:
    """What the engine's parts share, and the loop that drives them. Nothing outside the engine sees it.

    In each turn the batch system advances, its changes enter the journal, and the journal commits if that is due.
    The core is also the Listener that backends report to.
    """

    def __init__(self, folder: StateFolder, config: Config, store: Store, *, clock: Clock) -> None:
        self.clock = clock
        self.folder = folder
        self.config = config
        self.store = store
        self.started_at = self.clock.now()
        self.backends = Backends(self, folder, config)
        self.system = _batch_system(config, self.backends)
        self.journal = Journal(store, clock=clock)
        self.memos = Memos(self.system.chores, self.journal, store)
        self.events = Events()
        self.long_polls = LongPolls()
        self.closing = False
        self._clearance = Clearance(self.system, self.journal, store)
        self.waitlisting = Waitlisting(self.system, self.backends, self._clearance, clock)
        self._short_tasks: set[asyncio.Task[None]] = set()
        self._head_starts: dict[str, asyncio.Task[None]] = {}  # by the key of the chore that sleeps meanwhile
        self._running = False
        self._timer: Timer | None = None
        self._timer_due = math.inf
        self._clock_offset = clock.now() - clock.monotonic()
        self._turns = asyncio.create_task(self._take_turns())

    # Starting and stopping

    async def start(self, jobs: list[Job]) -> None:
        """Take up the stored unfinished jobs, and have each backend find those that it had started."""
        backends = sorted({each.queue.backend for each in self.system.job_table.run_queues.values()})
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
            await self._recover(name, started)
        self.journal.is_held = False
        # The crash may have come between saving an instruction and carrying it out.
        self.system.instructions[:0] = map(_standing_instruction, started)
        self.system.instructions[:0] = [(Action.SET_WALL_LIMIT, job) for job in started if job.revision]
        self.waitlisting.start()
        self._running = True
        self.journal.schedule()
        await self.caught_up()

    async def _recover(self, backend: str, started: list[Job]) -> None:
        orders = []
        for job in started:
            queue = self.system.queue(job.queue)
            if queue.backend == backend:
                orders.append(self.backends.order(job, queue))
        await self.backends[backend].recover(orders)
        self.journal.after_commit(self.backends[backend].recovered)

    def stop_waiting(self) -> None:
        """Start nothing more, and send every long poll home."""
        self.closing = True
        self.system.draining = True
        self.long_polls.close()

    async def close(self) -> None:
        """Save what can be saved. Started jobs go on."""
        self.stop_waiting()
        try:
            self._advance()
            while self.journal.has_unsaved and not self.journal.is_held:
                await self.saved()
        except StoreError as error:
            logger.error("%s; the runners keep the results that were not saved", error)
        self._turns.cancel()
        for head_start in self._head_starts.values():
            head_start.cancel()
        self.journal.close()
        if self._timer:
            self._timer.cancel()
        for backend in self.backends:
            await backend.close()

    # Waiting for the store

    async def saved(self) -> None:
        """Wait until every change so far is on disk, with its consequences. Raises StoreError if a try fails."""
        if not self.journal.transaction:  # otherwise the turn that commits it advances first
            self._advance()
        await self.journal.flush()

    async def caught_up(self) -> None:
        """Lets a read of the store see all that an earlier read of memory saw."""
        self.waitlisting.collect()
        if self.journal.is_behind and not self.journal.failure:
            with suppress(StoreError):
                await self.saved()

    def finished_among(self, ids: list[int]) -> list[Job]:
        """Those of these jobs that are finished at this moment, whether or not that is saved yet."""
        self.record_changes()
        jobs = {job.id: job for job in self.store.jobs_by_id(ids)}
        for transaction in reversed(self.journal.unsaved()):
            jobs |= {job_id: transaction.jobs[job_id] for job_id in ids if job_id in transaction.jobs}
            jobs = {job_id: job for job_id, job in jobs.items() if job_id not in transaction.deleted}
        return [job for job in jobs.values() if job.state in FINISHED]

    async def keep_pace(self) -> None:
        """For long work: let others run, and the store write what is done, without getting ahead of it."""
        self._advance()
        self.journal.hurry()
        await self.journal.commit_under_way()
        await asyncio.sleep(0)
        self.waitlisting.recall()

    async def chore_done(self, key: str) -> None:
        """Wait until all that the chore does is on disk. Raises RefusedError if it is left to a later time."""
        if key not in self.system.chores:
            return
        while key in self.system.chores:
            if self.closing:
                raise RefusedError("The server is stopping, and the next one will finish what this one began")
            if key in self._head_starts:
                await asyncio.wait([self._head_starts[key]])
            await self.saved()
        await self.caught_up()

    async def settled(self) -> None:
        """Wait until every consequence of the present moment has been drawn. For a clock that stands still."""
        while True:
            await self.saved()
            if self._short_tasks:
                await asyncio.wait(self._short_tasks)
            await asyncio.sleep(0)
            if not (self.journal.is_behind or self._short_tasks):
                return

    def start_short_task(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """For work that an alarm starts and that soon ends. `settled` waits for it."""
        task = asyncio.create_task(work)
        self._short_tasks.add(task)
        task.add_done_callback(self._short_tasks.discard)
        return task

    # A turn

    async def _take_turns(self) -> None:
        while True:
            await self.journal.needs_turn.wait()
            commit = False
            try:
                commit = self._prepare_commit()
            except Exception:  # the next event gets its turn all the same
                logger.exception("The engine failed to draw the consequences of a change")
            self.journal.end_turn(commit=commit)

    def _prepare_commit(self) -> bool:
        """Whether there is to be one now."""
        self._advance()
        if not self.journal.is_due:
            return False
        if self._running:
            self._renew_clearance()
        return True

    def _renew_clearance(self) -> None:
        self._clearance.renew(self.clock.now())
        self.waitlisting.recall_unless_cleared()
        self.record_changes()
        if self._clearance.stored.jobs:
            self.journal.after_commit(self.waitlisting.extend)

    @property
    def has_full_share(self) -> bool:
        """Whether the next commit has as many jobs as others should have to wait for."""
        return len(self.journal.transaction.jobs) + len(self.system.job_table.changes) >= SHARE

    def _advance(self) -> None:
        if not self._running:
            return
        now = self.clock.now()
        self._notice_clock_set_back(now)
        due = math.inf
        if not self.closing:
            due = min([alarm(now) for alarm in self.events.alarms], default=math.inf)
        self.waitlisting.review(now)
        turn = Turn()
        self.system.advance(now, has_time=lambda: not (self.closing or self.has_full_share or turn.is_over))
        self.record_changes()
        if self.system.has_more_to_do and not self.closing:
            self.journal.hurry()  # the end of that commit brings the next turn
            self._set_timer(min(due, self._clearance.expires_at))
            return
        if self._clearance.is_due(now):
            self.journal.hurry()
        if self.waitlisting.jobs:
            self.journal.linger()  # which brings the next look at them
        self._set_timer(min(due, self.system.next_wakeup, self._clearance.expires_at))

    def _notice_clock_set_back(self, now: float) -> None:
        offset = now - self.clock.monotonic()
        if offset < self._clock_offset - _CLOCK_JUMP_SECONDS:
            self.system.clock_set_back(now)
        self._clock_offset = offset

    def record_changes(self) -> None:
        """Move the batch system's changes, and the instructions that wait for them, into the open transaction."""
        system, journal = self.system, self.journal
        if system.chores.changed_memos:
            self.memos.record()
        if not (system.job_table.changes or system.instructions):
            return
        changes, instructions = system.take_results()
        if instructions:
            instructions = self._launch_cleared(changes, instructions)
        if changes:
            journal.put_jobs(changes)
            for observer in self.events.on_change:
                observer(changes)
            journal.after_commit(partial(self._announce, changes))
        if instructions:
            journal.after_commit(partial(self._carry_out, instructions))
        if instructions or (self.long_polls and self.long_polls.awaits_any(self._news_of(changes))):
            journal.hurry()
        else:
            journal.linger()

    def _launch_cleared(self, changes: list[Change], instructions: list[Instruction]) -> list[Instruction]:
        """Launch the jobs that need no commit first. Gives the other instructions."""
        cleared = self._clearance.covered(changes)
        if not cleared:
            return instructions
        early: list[Instruction] = []
        others: list[Instruction] = []
        for action, job in instructions:
            if action is Action.LAUNCH and job.id in cleared:
                early.append((action, job))
            else:
                others.append((action, job))
        self._carry_out(early)
        return others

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

    # After a commit

    def backend_of(self, job: Job) -> Backend:
        """That of the job's queue."""
        return self.backends[self.system.queue(job.queue).backend]

    def is_current(self, job: Job) -> bool:
        """Whether this attempt is still the job's started one."""
        current = self.system.jobs.get(job.id)
        return current is not None and current.started_at is not None and current.started_at == job.started_at

    def _carry_out(self, instructions: list[Instruction]) -> None:
        for action, job in instructions:
            if not self.is_current(job):
                continue
            backend = self.backend_of(job)
            if action is Action.LAUNCH:
                self._launch(job)
            elif action is Action.LAUNCH_ARRAY:
                self._launch_array(job)
            elif action is Action.ADOPT:
                backend.adopt(self.backends.order(job, self.system.queue(job.queue)))
            elif action is Action.REPRIORITIZE:
                backend.reprioritize(job, self.system.queue(job.queue))
            elif action is Action.SET_WALL_LIMIT:
                backend.set_wall_limit(self.backends.order(job, self.system.queue(job.queue)))
            elif action is Action.PAUSE:
                backend.pause(job)
            elif action is Action.RESUME:
                backend.resume(job)
            else:
                backend.stop(job)
        if self.long_polls:
            for _, job in instructions:
                self.long_polls.wake(job.id)

    def _launch(self, job: Job) -> None:
        problem = self.backends.launch(job, self.system.queue(job.queue))
        if problem:
            now = self.clock.now()
            self.ended(job, Outcome(now, now, cause=failure(Code.START_FAILED, problem)))

    def _launch_array(self, first: Job) -> None:
        key, answered = arrival_key(first.id), asyncio.Event()
        if key in self.system.chores:
            self._head_starts[key] = self.start_short_task(self._give_head_start(key, answered))
        self.backend_of(first).launch_array(self.backends.order(first, self.system.queue(first.queue)), answered.set)

    async def _give_head_start(self, key: str, answered: asyncio.Event) -> None:
        """Making the array's jobs would take the loop, and the interpreter's lock, from the work of submitting it."""
        with suppress(TimeoutError):
            await asyncio.wait_for(answered.wait(), _ARRAY_HEAD_START_SECONDS)
        del self._head_starts[key]
        self.system.chores.wake(key)
        self.journal.schedule()

    def _announce(self, changes: list[Change]) -> None:
        for observer in self.events.on_saved:
            observer(changes)
        if self.long_polls:
            for key in self._news_of(changes):
                self.long_polls.wake(key)

    def _news_of(self, changes: list[Change]) -> Iterator[Hashable]:
        for before, after in changes:
            if before:
                yield before.id
                whole = before.submission
                if whole.spec.array and (after is None or whole.id not in self.system.job_table.arrays):
                    yield array_name(whole.id)

    # What backends report

    def progressed(self, job: Job, where: RemoteStatus) -> None:
        """Another system says where an attempt stands. News of an earlier attempt is ignored."""
        if self.is_current(job):
            self.system.progressed(job.id, where, self.clock.now())
            self.journal.schedule()

    def has_room(self) -> None:
        """A backend that was busy may take a job now."""
        self.journal.schedule()

    def ended(self, job: Job, outcome: Outcome) -> None:
        """The backend keeps the outcome until it is on disk, and is then told to forget it."""
        self.journal.after_commit(partial(self.backend_of(job).forget, job))
        for observer in self.events.on_ended:
            observer(job)
        now = self.clock.now()
        self.waitlisting.note_ending(job.id, now)
        self.system.ended(job.id, outcome, now)
        self._clearance.note_ending(now)

    def never_started(self, job: Job) -> None:
        """The job waits again, and the attempt does not count."""
        self.journal.after_commit(partial(self.backend_of(job).forget, job))
        self.system.never_started(job.id, self.clock.now())

    def output_written(self, job: Job) -> None:
        """Wake those who follow the job's output."""
        self.long_polls.wake(("output", job.id))
