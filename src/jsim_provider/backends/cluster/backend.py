"""A backend over a cluster's tools: some tasks submit, and one compares each listing with what is wanted."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster import spool
from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Sighting
from jsim_provider.backends.cluster.handover import Handover
from jsim_provider.backends.cluster.node_watch import NodeWatch
from jsim_provider.backends.cluster.nodes import Node
from jsim_provider.backends.cluster.results import (
    Traces,
    collect_outcome,
    copy_output,
    measure,
    read_all_traces,
    read_traces,
    unclaimed,
)
from jsim_provider.backends.cluster.steering import drop_preferences, steer
from jsim_provider.backends.cluster.submitting import SUBMISSIONS_AT_ONCE, Submitter
from jsim_provider.backends.cluster.tools import TIMEOUT_SECONDS
from jsim_provider.backends.cluster.whole_array import WholeArray
from jsim_provider.backends.protocol import Backend, BackendContext, Order, Usage
from jsim_provider.backends.script import SCRIPT_FEATURES
from jsim_provider.backends.tasks import fault_in_words, start_task
from jsim_provider.batch.job import PAUSED, Job, Outcome, RemoteStatus, State
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.formats.variables import GPU_VARIABLES
from jsim_provider.host.pace import in_turns
from jsim_provider.host.unix_users import own_name, unix_user
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by

logger = logging.getLogger(__name__)

CLUSTER_FEATURES = SCRIPT_FEATURES | features_offered_by(Backends.CLUSTERS) | {"requirements"}
_READ_AT_ONCE = 200  # attempts' folders, in one call of a thread
_FOLLOW_SECONDS = 0.25
_NUDGE_SECONDS = 0.05  # lets instructions for many jobs share a listing


class ClusterBackend(Backend):
    """Instructions only note what is wanted of a job. The next listing shows what must be asked to bring that about."""

    adapter_class: type[Adapter]
    takes_arrays_whole = True

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        self._adapter = self.adapter_class(context.config)
        self._config = context.config.clusters
        self._spool = spool.Spool(context)
        self._attempts: dict[int, Handover] = {}
        self._arriving: dict[int, WholeArray] = {}  # by the first job's ID, until the last is adopted
        self._forgotten: list[Path] = []  # the folders of attempts that are yet to be removed
        self._nodes = NodeWatch(self._adapter, self._config)
        self._watches_nodes = False
        self._submitter = Submitter(self, self._adapter, self._spool, self._nodes, self._config)
        self._turns = count()
        self._has_news = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._spawn(self._run())

    @override
    def check_queue(self, queue: Queue) -> None:
        self._adapter.tools.find(self._adapter.submit_tool)
        self._adapter.options_of(queue)
        self._spool.open()
        self.watch_nodes()

    def watch_nodes(self) -> None:
        """Keep `nodes` and the limit on arrays fresh. Any listing of the backends loads all, so loading does not."""
        if not self._watches_nodes:
            self._watches_nodes = True
            self._spawn(self._nodes.keep_fresh())
            self._spawn(self._submitter.keep_array_limit_fresh())

    @override
    def check(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        self.check_terms(spec, owner, queue)
        self._nodes.check(spec, self._adapter.options_of(queue))

    def check_terms(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        """Refuse a job that this kind of cluster could never run, whatever its nodes."""
        unix_user(owner)
        self._spool.check_owner(owner)
        for name, _ in spec.resources:
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
                raise InvalidError(f"{self._adapter.title} can't have a resource named {name[:80]!r}")

    @override
    def obstacle(self, job: Job, queue: Queue) -> str | None:
        try:
            return self._nodes.obstacle(job.spec, self._adapter.options_of(queue))
        except JsimError:
            return None  # the submission will fail with it

    @property
    def nodes(self) -> Sequence[Node]:
        """As the cluster last described them."""
        return self._nodes.nodes

    def sends_to(self, node: Node, queue: Queue) -> bool:
        """Whether the jobs of one of this backend's queues may run on the node."""
        return self._adapter.offers(node, self._adapter.options_of(queue))

    @override
    def own_variables(self, spec: JobSpec) -> Collection[str]:
        if "gpu" in dict(spec.resources):
            return (self._adapter.job_variable, *GPU_VARIABLES)
        return (self._adapter.job_variable,)

    # Instructions

    @override
    async def recover(self, started: Sequence[Order]) -> None:
        self.watch_nodes()
        memberships = await asyncio.to_thread(self._spool.survey)
        pieces = {membership.piece for membership in memberships.values()}
        wanted = pieces | {self._spool.folder(order.job) for order in started}
        marked = await asyncio.to_thread(self._spool.sweep, wanted)
        for order in started:
            attempt = self._take_on(order)
            attempt.offered = True
            attempt.membership = memberships.get(attempt.folder.name)
            attempt.paused = order.job.state in PAUSED
            if order.job.stop:
                attempt.cause = order.job.stop.cause
                attempt.disturbed = True
            attempt.owes_resume = attempt.folder in marked
        self._spool.pieces |= pieces  # not before their members are known, or a poll would take them for spent

    def _take_on(self, order: Order) -> Handover:
        attempt = self._handover_for(order)
        self._attempts[order.job.id] = attempt
        return attempt

    def _handover_for(self, order: Order) -> Handover:
        job = order.job
        attempt = Handover(
            order,
            self._spool.folder(job),
            self._spool.array_folder(job),
            job.where or RemoteStatus(),
            rank=_rank(job, order.queue),
            turn=next(self._turns),
            lane=(job.owner, job.queue, self._adapter.destination(order)),
        )
        if attempt.array_folder:
            self._spool.keep(attempt.folder, attempt.array_folder)
        if self._nodes.is_ours_to_choose(order.spec):
            attempt.is_choosy = bool(order.spec.requirements and order.spec.requirements.rank)
        if not self._adapter.cancels_with_term:
            attempt.guards_seconds = self.context.config.jobs.grace + self._config.file_delay
        return attempt

    @override
    def launch(self, order: Order) -> None:
        self.line_up(self._take_on(order))

    @override
    def launch_array(self, first: Order, on_answer: Callable[[], None]) -> None:
        array = WholeArray(self._handover_for(first), on_answer)
        self._arriving[first.job.id] = array
        self._spawn(self._submitter.submit_whole(array))

    @override
    def adopt(self, order: Order) -> None:
        first_id = order.job.submission.id
        attempt = self._take_on(order)
        self._submitter.offering.add(attempt)
        self._arriving[first_id].add(attempt)
        if attempt.is_last_of_array:
            del self._arriving[first_id]

    def line_up(self, attempt: Handover) -> None:
        """The cluster does not have it, so it is to be submitted if that is still wanted."""
        attempt.offered = False
        attempt.membership = None
        self._submitter.discard(attempt)
        if attempt.cause:
            self.give_back(attempt)
        elif not attempt.paused:
            self._submitter.add(attempt)

    def follow_up(self, attempt: Handover) -> None:
        """Act on a change in what is wanted of the attempt."""
        if attempt.offered:
            self._has_news.set()
        elif attempt not in self._submitter.offering:
            self.line_up(attempt)

    @override
    def pause(self, job: Job) -> None:
        attempt = self._attempts.get(job.id)
        if attempt:
            attempt.paused = True
            self.follow_up(attempt)

    @override
    def resume(self, job: Job) -> None:
        attempt = self._attempts.get(job.id)
        if attempt and attempt.paused:
            attempt.paused = False
            attempt.owes_resume = True
            self.follow_up(attempt)

    @override
    def stop(self, job: Job) -> None:
        assert job.stop
        attempt = self._attempts.get(job.id)
        if attempt:
            attempt.cause = job.stop.cause
            attempt.kill = job.stop.kill
            self.follow_up(attempt)

    @override
    def reprioritize(self, job: Job, queue: Queue) -> None:
        attempt = self._attempts.get(job.id)
        if attempt:
            attempt.rank = _rank(job, queue)
            attempt.owes_rank = True
            self.follow_up(attempt)

    @override
    def forget(self, job: Job) -> None:
        if not self._forgotten:
            self._spawn(self._remove_forgotten())
        self._forgotten.append(self._spool.folder(job))

    async def _remove_forgotten(self) -> None:
        while self._forgotten:
            folders = list(self._forgotten)
            await asyncio.to_thread(self._spool.remove_attempts, folders)
            del self._forgotten[: len(folders)]
            for folder in folders:
                self._spool.release(folder)

    @override
    def usage(self, job: Job) -> Usage:
        attempt = self._attempts.get(job.id)
        if attempt is None:
            return Usage()
        return attempt.measured.usage

    @override
    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._spool.close()

    # Output

    @override
    async def refresh_output(self, job: Job) -> None:
        attempt = self._attempts.get(job.id)
        if attempt:
            with suppress(OSError):  # what was copied can still be read, and the job's end tries again
                await copy_output(attempt, self.context)

    @override
    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        attempt = self._attempts.get(job.id)
        if attempt:
            if not attempt.watched:
                self._spawn(self._follow(attempt))
            attempt.watched[stream] = min(offset, attempt.watched.get(stream, offset))

    async def _follow(self, attempt: Handover) -> None:
        """For no longer than a reader waits, since nothing says when it has left."""
        for _ in range(round(TIMEOUT_SECONDS / _FOLLOW_SECONDS)):
            await asyncio.sleep(_FOLLOW_SECONDS)
            if self._attempts.get(attempt.order.job.id) is not attempt:
                break
            with suppress(OSError):
                sizes = await copy_output(attempt, self.context)
                if any(sizes[stream] > offset for stream, offset in attempt.watched.items()):
                    break
        attempt.watched.clear()
        self.listener.output_written(attempt.order.job)

    # The tasks

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = start_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self) -> None:
        while not await self._lock_spool():
            await asyncio.sleep(self._config.poll)
        self._submitter.has_lock = True
        for _ in range(SUBMISSIONS_AT_ONCE):
            self._spawn(self._repeat(self._submitter.submit_all, self._submitter.has_work))
        await self._repeat(self._poll, self._has_news, rest=_NUDGE_SECONDS)

    async def _lock_spool(self) -> bool:
        """A submit tool that a crashed server left at work must end before anything is listed."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    while self._spool.is_in_use():
                        await asyncio.sleep(_NUDGE_SECONDS)
            self._spool.take_lock()
        except OSError as error:
            problem = f"the lock on its spool can't be taken: {fault_in_words(error)}"
            logger.warning("The %s backend waits, because %s", self._adapter.title, problem)
            self._report_outage(problem)
            return False
        return True

    def _report_outage(self, problem: str) -> None:
        for attempt in self._attempts.values():
            self.report(attempt, state=State.UNKNOWN, detail=problem)

    async def _repeat(self, step: Callable[[], Awaitable[None]], nudge: asyncio.Event, rest: float = 0) -> None:
        while True:
            nudge.clear()
            try:
                await step()
            except Exception as error:
                logger.exception("The %s backend failed, and tries again", self._adapter.title)
                self._report_outage(fault_in_words(error))
            with suppress(TimeoutError):
                await asyncio.wait_for(nudge.wait(), self._config.poll - rest)
            await asyncio.sleep(rest)

    def report(self, attempt: Handover, **changes: object) -> None:
        """Change these fields of where the attempt stands, and tell the engine."""
        attempt.where = replace(attempt.where, **changes)
        self.listener.progressed(attempt.order.job, attempt.where)

    def end(self, attempt: Handover, outcome: Outcome) -> None:
        """The attempt is over."""
        self._let_go(attempt)
        self.listener.ended(attempt.order.job, outcome)

    def give_back(self, attempt: Handover) -> None:
        """The cluster has never had it, so the engine decides anew what becomes of it."""
        self._let_go(attempt)
        self.listener.never_started(attempt.order.job)

    def _let_go(self, attempt: Handover) -> None:
        del self._attempts[attempt.order.job.id]
        self._submitter.discard(attempt)

    async def _poll(self) -> None:
        # A listing says nothing of a job that is submitted while it is made.
        offered = [attempt for attempt in self._attempts.values() if attempt.offered]
        await self._remove_spent_folders()
        if not offered and self._submitter.cluster_answers:
            return
        owners = {attempt.order.job.owner for attempt in offered}
        try:
            listing = await self._adapter.listing(owners or {own_name()})
        except JsimError as error:
            self._submitter.cluster_answers = False
            self._report_outage(str(error))
            return
        if not self._submitter.cluster_answers:
            self._submitter.cluster_answers = True
            self._submitter.hurry()
        found: dict[tuple[str, str], Sighting] = {}
        for seen in listing:
            key = seen.owner, _below_spool(seen.folder)
            if seen.state is not ClusterState.ENDED or key not in found:
                found[key] = seen
        present: list[Handover] = []
        gone: list[Handover] = []
        now = time.time()
        async for attempt in in_turns(offered):
            before = attempt.where
            sighting = _sighting_of(attempt, found)
            if sighting:
                if attempt.seen is None:  # it has arrived, so its lane need wait for it no longer
                    self._submitter.discard(attempt)
                attempt.see(sighting)
            if attempt.where != before:
                self.report(attempt)
            if sighting and sighting.state is not ClusterState.ENDED:
                present.append(attempt)
            else:
                gone.append(attempt)
        await steer(self._adapter, present)
        await drop_preferences(self._adapter, self._nodes, present)
        await asyncio.to_thread(measure, [each for each in present if each.where.running_since])
        over = await self._line_up_unsent(gone)
        for start in range(0, len(over), _READ_AT_ONCE):
            await self._conclude_all(over[start : start + _READ_AT_ONCE], now)

    async def _remove_spent_folders(self) -> None:
        """Pieces go first: without its array's folder, a member could not tell that its attempt has run."""
        in_use = {attempt.membership.piece for attempt in self._attempts.values() if attempt.membership}
        pieces = self._spool.pieces - in_use
        arrays = self._spool.take_spent_arrays()
        if pieces:
            self._spool.pieces -= pieces
            await asyncio.to_thread(spool.remove, *pieces)
        if arrays:
            await asyncio.to_thread(self._spool.remove_arrays, arrays)

    async def _line_up_unsent(self, gone: Sequence[Handover]) -> list[Handover]:
        """Of attempts that the cluster does not list, those that it never had go again. Gives the others."""
        doubtful = [attempt for attempt in gone if attempt.where.foreign_id is None]
        unsent = await asyncio.to_thread(unclaimed, doubtful)
        for attempt in doubtful:
            if attempt in unsent:
                self.line_up(attempt)
        return [attempt for attempt in gone if attempt not in unsent]

    async def _conclude_all(self, attempts: Sequence[Handover], now: float) -> None:
        """Of attempts that the system has ended or has forgotten."""
        found = await asyncio.to_thread(read_all_traces, attempts)
        async for attempt in in_turns(attempts):
            try:
                traces = found.get(attempt) or await asyncio.to_thread(read_traces, attempt.folder)
                await self._conclude(attempt, traces, now)
            except OSError as error:
                self.report(attempt, state=State.UNKNOWN, detail=f"Its results can't be fetched: {error}")

    async def _conclude(self, attempt: Handover, traces: Traces, now: float) -> None:
        attempt.measured = traces.measured
        attempt.gone_since = attempt.gone_since or now
        if traces.record is None and attempt.expects_record and now < attempt.gone_since + self._config.file_delay:
            return
        outcome = await collect_outcome(attempt, self.context, traces, now=now, title=self._adapter.title)
        self.end(attempt, outcome)
        self._submitter.hurry(attempt.order.job.owner)  # who may have been at a limit on jobs


def _rank(job: Job, queue: Queue) -> int:
    """Beside the cluster's other jobs, an ordinary one of ours is to be neither ahead nor behind."""
    return queue.rank(job.priority) - queue.rank(queue.default_priority)


def _sighting_of(attempt: Handover, found: Mapping[tuple[str, str], Sighting]) -> Sighting | None:
    for folder in attempt.listed_folders:
        sighting = found.get((attempt.order.job.owner, folder))
        if sighting:
            return sighting
    return None


def _below_spool(folder: str) -> str:
    """The last two steps, which stay the same when the spool is moved."""
    return "/".join(folder.split("/")[-2:])
