"""Handing attempts to a cluster: in their turn, arrays as arrays, and with patience while it takes none."""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from jsim_provider.backends.cluster.adapter import Adapter, Submission
from jsim_provider.backends.cluster.handover import Handover
from jsim_provider.backends.cluster.node_watch import NodeWatch
from jsim_provider.backends.cluster.outbox import Outbox
from jsim_provider.backends.cluster.parcel import Parcel
from jsim_provider.backends.cluster.pieces import Membership, Series
from jsim_provider.backends.cluster.spool import Spool, suffix_of
from jsim_provider.backends.cluster.tools import NoAnswerError, ToolError
from jsim_provider.backends.cluster.whole_array import WholeArray
from jsim_provider.backends.tasks import fault_in_words
from jsim_provider.batch.causes import failure
from jsim_provider.batch.job import Outcome, State
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec
from jsim_provider.config.clusters import ClustersConfig
from jsim_provider.errors import JsimError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.pace import in_turns
from jsim_provider.host.unix_users import unix_user

logger = logging.getLogger(__name__)

SUBMISSIONS_AT_ONCE = 3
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

    def line_up(self, attempt: Handover) -> None:
        """The cluster does not have it, so it is to be submitted if that is still wanted."""

    def follow_up(self, attempt: Handover) -> None:
        """Act on a change in what is wanted of the attempt."""


class _Sharers(NamedTuple):
    """Jobs with consecutive IDs, for all of which one attempt speaks."""

    model: Handover
    ids: range


class _Answer(NamedTuple):
    """What came of one call of the submit tool."""

    foreign_id: str | None = None
    error: Exception | None = None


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
        self._has_asked = asyncio.Event()
        self._calls = asyncio.Semaphore(SUBMISSIONS_AT_ONCE)
        self.offering: set[Handover] = set()  # a submit tool is at work on these, or its answer is yet to be applied
        self.has_work = asyncio.Event()
        self.has_lock = False  # on the spool; nothing may be submitted before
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

    async def keep_array_limit_fresh(self) -> None:
        """So that an array which is launched whole need not wait for it. Runs until it is cancelled."""
        while True:
            await self._learn_array_limit()
            await asyncio.sleep(self._config.node_poll)

    async def _learn_array_limit(self) -> None:
        async with self._asking:
            if time.monotonic() < self._array_limit_at + self._config.poll:
                return
            try:
                with suppress(JsimError):  # the submission will meet the same outage
                    self._array_limit = await self._adapter.array_limit()
            finally:
                self._array_limit_at = time.monotonic()
                self._has_asked.set()

    # An array that is launched whole

    async def submit_whole(self, array: WholeArray) -> None:
        """Offer it at once, and apply the answers when all its jobs are there. What is not taken goes in its turn."""
        offers = []
        with suppress(JsimError):  # the queue's options are unsound, and each job will fail with that in its turn
            offers = await self._offer_pieces(array.model)
        array.on_answer()
        await array.is_complete.wait()
        start = 0
        for parcel, answer in offers:
            self._spool.pieces.add(parcel.folder)
            if self._is_final_refusal(answer.error):  # the site may have lowered its limit on arrays since we asked
                break
            members = array.attempts[start : start + parcel.members]
            start += parcel.members
            self._enrol(members, parcel)
            await self._apply(answer, members)
        async for attempt in in_turns(array.attempts[start:]):
            self.offering.discard(attempt)
            self._keeper.line_up(attempt)

    async def _offer_pieces(self, model: Handover) -> list[tuple[Parcel, _Answer]]:
        """One after the other, until one is not taken."""
        assert model.array_folder
        terms = self._parcel_for(model)
        offers = []
        ids = model.order.job.submission.job_ids
        await self._has_asked.wait()
        while ids:
            async with self._calls:
                if not self._may_skip_outbox(model):
                    break
                members = ids[: self._array_limit]
                parcel = terms.as_piece(model.array_folder, len(members))
                answer = await self._call(parcel, [_Sharers(model, members)])
            offers.append((parcel, answer))
            if answer.error:
                break
            ids = ids[len(members) :]
        return offers

    def _may_skip_outbox(self, model: Handover) -> bool:
        if not (self.has_lock and self.cluster_answers and self._array_limit):
            return False
        return self._outbox.is_clear(model.lane)

    # Attempts from the outbox

    async def _offer(self, attempts: Sequence[Handover]) -> None:
        self.offering.update(attempts)
        try:
            answer = await self._submit(attempts)
        except Exception as error:
            answer = _Answer(error=error)
        if answer is not None:
            await self._apply(answer, attempts)
            return
        self.offering.difference_update(attempts)
        for attempt in attempts:
            self._keeper.give_back(attempt)

    async def _submit(self, attempts: Sequence[Handover]) -> _Answer | None:
        """None if the nodes that suited the job no longer do."""
        parcel = await self._pack(attempts)
        if parcel is None:
            return None
        async with self._calls:
            return await self._call(parcel, _in_series(attempts))

    async def _pack(self, attempts: Sequence[Handover]) -> Parcel | None:
        first = attempts[0]
        order = first.order
        parcel = self._parcel_for(first)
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
        # Even alone, such a job goes as a piece: its folder is made only once, and lacks what a piece shares.
        if first.array_folder and self._array_limit:
            parcel = parcel.as_piece(first.array_folder, len(attempts))
            self._spool.pieces.add(parcel.folder)
            self._enrol(attempts, parcel)
        return parcel

    # One call of the submit tool

    def _parcel_for(self, attempt: Handover) -> Parcel:
        order = attempt.order
        return Parcel(order, self._adapter.options_of(order.queue), attempt.folder, attempt.rank)

    def _enrol(self, attempts: Sequence[Handover], parcel: Parcel) -> None:
        for number, attempt in enumerate(attempts, 1):
            attempt.membership = Membership(parcel.folder, number)

    async def _call(self, parcel: Parcel, jobs: Sequence[_Sharers]) -> _Answer:
        try:
            command, stdin, _ = await asyncio.to_thread(self._prepare, parcel, jobs)
            owner = parcel.order.job.owner
            printed = await self._adapter.tools.run(command, owner, stdin, keep_open=[self._spool.lock])
        except Exception as error:
            return _Answer(error=error)
        number = self._adapter.submitted_id.search(printed)
        if number is None:  # the next listing has it
            return _Answer()
        return _Answer(foreign_id=number[1])

    def _prepare(self, parcel: Parcel, jobs: Sequence[_Sharers]) -> Submission:
        order = parcel.order
        self._keeper.check_terms(order.spec, order.job.owner, order.queue)  # its queue's backend may have changed
        submission = self._adapter.submission(parcel)
        user = unix_user(order.job.owner)
        self._spool.open()
        if parcel.array_folder:
            members = [self._series_of(sharers) for sharers in jobs]
            self._spool.prepare_piece(parcel.folder, parcel.array_folder, user, submission.files, members)
        else:
            script = self._adapter.script(order, is_shared=False)
            self._spool.prepare(order.job, user, {"script": script, **submission.files})
        return submission

    def _series_of(self, sharers: _Sharers) -> Series:
        order = sharers.model.order
        script = self._adapter.script(order, is_shared=sharers.model.can_share_script)
        return Series(sharers.ids, suffix_of(order.job), script)

    # Its answer

    async def _apply(self, answer: _Answer, attempts: Sequence[Handover]) -> None:
        """Unless they are taken or end here, the next listing shows whether they arrived, and lines them up again."""
        error = answer.error
        try:
            if error is None:
                await self._on_acceptance(attempts, answer.foreign_id)
            elif self._is_final_refusal(error):
                await self._on_final_refusal(attempts, error)
            else:
                self._on_setback(attempts, error)
        finally:
            self.offering.difference_update(attempts)
            for attempt in attempts:
                attempt.offered = True
                if attempt.paused or attempt.cause:  # since before the answer
                    self._keeper.follow_up(attempt)

    def _passing_obstacle(self, error: Exception) -> str | None:
        if isinstance(error, NoAnswerError):
            return str(error)
        if isinstance(error, ToolError):
            return self._adapter.passing_error(error.complaint)
        return None

    def _is_final_refusal(self, error: Exception | None) -> bool:
        return isinstance(error, JsimError | OSError) and not self._passing_obstacle(error)

    async def _on_acceptance(self, attempts: Sequence[Handover], parcel_id: str | None) -> None:
        self._outbox.reopen(attempts)
        self.has_work.set()
        async for attempt in in_turns(attempts):
            foreign_id = parcel_id
            if parcel_id and attempt.membership:
                foreign_id = self._adapter.member_id(parcel_id, attempt.membership.number)
            self._keeper.report(attempt, state=State.HANDED_OVER, foreign_id=foreign_id, detail=None)

    async def _on_final_refusal(self, attempts: Sequence[Handover], error: Exception) -> None:
        self._outbox.reopen(attempts)
        now = time.time()
        async for attempt in in_turns(attempts):
            self._keeper.end(attempt, Outcome(now, now, cause=failure(Code.START_FAILED, error)))

    def _on_setback(self, attempts: Sequence[Handover], error: Exception) -> None:
        obstacle = self._passing_obstacle(error)
        if obstacle:
            for attempt in (*attempts, *self._outbox.put_off(attempts, obstacle)):
                self._report_put_off(attempt, obstacle)
            return
        logger.error("Job %d could not be submitted", attempts[0].order.job.id, exc_info=error)
        for attempt in attempts:
            self._keeper.report(attempt, state=State.UNKNOWN, detail=fault_in_words(error))

    def _report_put_off(self, attempt: Handover, obstacle: str) -> None:
        if self.cluster_answers:
            detail = f"{self._adapter.title} has not taken it yet ({obstacle})"
            self._keeper.report(attempt, state=State.HANDED_OVER, detail=detail)


def _in_series(attempts: Sequence[Handover]) -> list[_Sharers]:
    series: list[_Sharers] = []
    for number, attempt in enumerate(attempts):
        model = attempt
        if number and attempt.shares_script_with(attempts[number - 1]):
            model = series.pop().model
        series.append(_Sharers(model, range(model.order.job.id, attempt.order.job.id + 1)))
    return series
