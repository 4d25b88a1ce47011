"""Handing attempts to a cluster: in their turn, arrays as arrays, and with patience while it takes none."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from jsim_provider.backends.cluster import arrays
from jsim_provider.backends.cluster.adapter import Adapter, Submission
from jsim_provider.backends.cluster.handover import Handover
from jsim_provider.backends.cluster.node_watch import NodeWatch
from jsim_provider.backends.cluster.outbox import Outbox
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.spool import Spool
from jsim_provider.backends.cluster.tools import NoAnswerError, ToolError
from jsim_provider.backends.tasks import fault_in_words
from jsim_provider.batch.causes import failure
from jsim_provider.batch.job import Outcome, State
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config.clusters import ClustersConfig
from jsim_provider.errors import JsimError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.unix_users import unix_user

logger = logging.getLogger(__name__)

_GATHERING_STEP_SECONDS = 0.02
_USUAL_ARRAY_LIMIT = 1000  # while the cluster does not say


class Keeper(Protocol):
    """The backend, which keeps the attempts and speaks to the engine."""

    def check_terms(self, spec: JobSpec, owner: str, queue: Queue) -> None:
        """Raises JsimError for a job that could never start."""

    def report(self, attempt: Handover, **changes: object) -> None:
        """Change these fields of where the attempt stands."""

    def end(self, attempt: Handover, outcome: Outcome) -> None:
        """The attempt is over."""

    def give_back(self, attempt: Handover) -> None:
        """The cluster has never had it, and it is to wait in our own queue."""


class Submitter:
    """Several tasks may run `submit_all` at once."""

    def __init__(
        self, keeper: Keeper, adapter: Adapter, spool: Spool, nodes: NodeWatch, config: ClustersConfig
    ) -> None:
        self._keeper = keeper
        self._adapter = adapter
        self._spool = spool
        self._nodes = nodes
        self._config = config
        self._outbox = Outbox(first_pause=config.poll)
        self._array_limit = _USUAL_ARRAY_LIMIT
        self._array_limit_at = -math.inf
        self._asking = asyncio.Lock()
        self.offering: set[Handover] = set()  # a submit tool is at work on these
        self.has_work = asyncio.Event()
        self.cluster_answers = True

    def add(self, attempt: Handover) -> None:
        """Submit it in its turn."""
        obstacle = self._outbox.add(attempt)
        if obstacle:
            self._report_put_off(attempt, obstacle)
        self.has_work.set()

    def discard(self, attempt: Handover) -> None:
        """It is not to be submitted: it has ended or arrived, or is held. It need not have been added."""
        self._outbox.discard(attempt)

    def hurry(self, owner: str | None = None) -> None:
        """What made the cluster put off this owner's jobs, or everyone's, may have gone."""
        self._outbox.hurry(owner)
        self.has_work.set()

    async def submit_all(self) -> None:
        """Returns when nothing can be submitted for now."""
        while self.cluster_answers:
            if self._outbox.has_array_next:
                await self._learn_array_limit()
            attempts = self._outbox.take(self._array_limit)
            if attempts:
                await self._offer(attempts)
            elif self._outbox.is_gathering(self._array_limit):
                await asyncio.sleep(_GATHERING_STEP_SECONDS)
            else:
                return

    async def _learn_array_limit(self) -> None:
        async with self._asking:
            if time.monotonic() > self._array_limit_at + self._config.poll:
                with suppress(JsimError):  # the submission will meet the same outage
                    self._array_limit = await self._adapter.array_limit()
                self._array_limit_at = time.monotonic()

    async def _offer(self, attempts: Sequence[Handover]) -> None:
        self.offering.update(attempts)
        try:
            await self._submit(attempts)
        except Exception as error:  # the next listing shows whether they arrived
            logger.exception("Job %d could not be submitted", attempts[0].order.job.id)
            for attempt in attempts:
                self._keeper.report(attempt, state=State.UNKNOWN, detail=fault_in_words(error))
        finally:
            self.offering.difference_update(attempts)
            for attempt in attempts:
                attempt.offered = True

    async def _submit(self, attempts: Sequence[Handover]) -> None:
        try:
            parcel = await self._pack(attempts)
            if parcel is None:
                for attempt in attempts:
                    self._keeper.give_back(attempt)
                return
            command, stdin, _ = await asyncio.to_thread(self._prepare, parcel, attempts)
            owner = parcel.order.job.owner
            printed = await self._adapter.tools.run(command, owner, stdin, keep_open=[self._spool.lock])
        except (JsimError, OSError) as error:
            self._on_refusal(attempts, error)
            return
        self._outbox.reopen(attempts)
        self.has_work.set()
        number = self._adapter.submitted_id.search(printed)
        for attempt in attempts:
            foreign_id = number and number[1]
            if foreign_id and attempt.membership:
                foreign_id = self._adapter.member_id(foreign_id, attempt.membership.number)
            self._keeper.report(attempt, state=State.HANDED_OVER, foreign_id=foreign_id, detail=None)

    async def _pack(self, attempts: Sequence[Handover]) -> Parcel | None:
        """None if the nodes that suited the job no longer do."""
        first = attempts[0]
        order = first.order
        parcel = Parcel(order, self._adapter.options_of(order.queue), first.folder, first.rank)
        for attempt in attempts:
            attempt.owes_rank = False
        if self._nodes.is_ours_to_choose(order.spec):
            await self._nodes.refresh()
            choice = self._nodes.choose(order.spec, parcel.options, len(attempts))
            if choice is None:
                return None
            if choice.preferred and not await self._adapter.may_prefer(parcel._replace(nodes=choice)):
                choice = choice._replace(preferred=[])
            parcel = parcel._replace(nodes=choice)
            for attempt in attempts:
                attempt.is_choosy = bool(choice.preferred)
        # Even alone, such a job goes as an array: its folder is made only once, and lacks what an array shares.
        if first.is_in_array and self._array_limit:
            parcel = parcel._replace(folder=arrays.new_folder(first.folder), members=len(attempts))
            self._spool.arrays.add(parcel.folder)
            for number, attempt in enumerate(attempts, 1):
                attempt.membership = arrays.Membership(parcel.folder, number)
        return parcel

    def _prepare(self, parcel: Parcel, attempts: Sequence[Handover]) -> Submission:
        order = parcel.order
        self._keeper.check_terms(order.spec, order.job.owner, order.queue)  # its queue's backend may have changed
        submission = self._adapter.submission(parcel)
        user = unix_user(order.job.owner)
        self._spool.open()
        for attempt in attempts:
            files = {"script": self._adapter.script(attempt.order)}
            if not parcel.members:
                files |= submission.files
            self._spool.prepare(attempt.folder, user, files)
        if parcel.members:
            arrays.create(parcel.folder, submission.files, [attempt.folder for attempt in attempts])
        return submission

    def _on_refusal(self, attempts: Sequence[Handover], error: Exception) -> None:
        """Unless they end here, the next listing shows whether they arrived all the same, and lines them up again."""
        obstacle = None
        if isinstance(error, NoAnswerError):
            obstacle = str(error)
        elif isinstance(error, ToolError):
            obstacle = self._adapter.passing_error(error.complaint)
        if obstacle:
            for attempt in (*attempts, *self._outbox.put_off(attempts, obstacle)):
                self._report_put_off(attempt, obstacle)
            return
        self._outbox.reopen(attempts)
        now = time.time()
        for attempt in attempts:
            self._keeper.end(attempt, Outcome(now, now, cause=failure(Code.START_FAILED, error)))

    def _report_put_off(self, attempt: Handover, obstacle: str) -> None:
        if self.cluster_answers:
            detail = f"{self._adapter.title} has not taken it yet ({obstacle})"
            self._keeper.report(attempt, state=State.HANDED_OVER, detail=detail)
