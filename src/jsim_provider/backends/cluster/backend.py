"""A backend over a cluster's tools: some tasks submit, and one compares each listing with what is wanted."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import Adapter
from jsim_provider.backends.cluster.handover import Handover
from jsim_provider.backends.cluster.node_watch import NodeWatch
from jsim_provider.backends.cluster.nodes import Node
from jsim_provider.backends.cluster.polling import Poller
from jsim_provider.backends.cluster.results import copy_output
from jsim_provider.backends.cluster.spool import Spool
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
from jsim_provider.host.unix_users import unix_user
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by

logger = logging.getLogger(__name__)

CLUSTER_FEATURES = SCRIPT_FEATURES | features_offered_by(Backends.CLUSTERS) | {"requirements"}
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
        self._spool = Spool(context)
        self._attempts: dict[int, Handover] = {}
        self._arriving: dict[int, WholeArray] = {}  # by the first job's ID, until the last is adopted
        self._forgotten: list[Path] = []  # the folders of attempts that are yet to be removed
        self._nodes = NodeWatch(self._adapter, self._config)
        self._watches_nodes = False
        self._submitter = Submitter(self, self._adapter, self._spool, self._nodes, self._config)
        self._poller = Poller(
            self,
            self._attempts,
            adapter=self._adapter,
            spool=self._spool,
            nodes=self._nodes,
            submitter=self._submitter,
            context=context,
        )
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
        await self._repeat(self._poller.poll, self._has_news, rest=_NUDGE_SECONDS)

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
            self.report_outage(problem)
            return False
        return True

    async def _repeat(self, step: Callable[[], Awaitable[None]], nudge: asyncio.Event, rest: float = 0) -> None:
        while True:
            nudge.clear()
            try:
                await step()
            except Exception as error:
                logger.exception("The %s backend failed, and tries again", self._adapter.title)
                self.report_outage(fault_in_words(error))
            with suppress(TimeoutError):
                await asyncio.wait_for(nudge.wait(), self._config.poll - rest)
            await asyncio.sleep(rest)

    def report(self, attempt: Handover, **changes: object) -> None:
        """Change these fields of where the attempt stands, and tell the engine."""
        attempt.where = replace(attempt.where, **changes)
        self.listener.progressed(attempt.order.job, attempt.where)

    def report_outage(self, problem: str) -> None:
        """Where every attempt stands is unknown, because of this."""
        for attempt in self._attempts.values():
            self.report(attempt, state=State.UNKNOWN, detail=problem)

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


def _rank(job: Job, queue: Queue) -> int:
    """Beside the cluster's other jobs, an ordinary one of ours is to be neither ahead nor behind."""
    return queue.rank(job.priority) - queue.rank(queue.default_priority)
