"""Comparing a cluster's listing with the attempts that it was offered, and concluding those that have left it."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Protocol

from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Sighting
from jsim_provider.backends.cluster.handover import Handover
from jsim_provider.backends.cluster.node_watch import NodeWatch
from jsim_provider.backends.cluster.results import (
    Traces,
    collect_outcome,
    measure,
    read_all_traces,
    read_traces,
    unclaimed,
)
from jsim_provider.backends.cluster.spool import Spool, remove
from jsim_provider.backends.cluster.steering import drop_preferences, steer
from jsim_provider.backends.cluster.submitting import Submitter
from jsim_provider.backends.protocol import BackendContext
from jsim_provider.batch.job import Outcome, State
from jsim_provider.errors import JsimError
from jsim_provider.host.pace import in_turns
from jsim_provider.host.unix_users import own_name

_READ_AT_ONCE = 200  # attempts' folders, in one call of a thread


class Keeper(Protocol):
    """The backend, which keeps the attempts and speaks to the engine."""

    def report(self, attempt: Handover, **changes: object) -> None:
        """Change these fields of where the attempt stands."""

    def report_outage(self, problem: str) -> None:
        """Where every attempt stands is unknown, because of this."""

    def end(self, attempt: Handover, outcome: Outcome) -> None:
        """The attempt is over."""

    def line_up(self, attempt: Handover) -> None:
        """The cluster does not have it, so it is to be submitted if that is still wanted."""


class Poller:
    """Only one task may run `poll` at a time."""

    def __init__(
        self,
        keeper: Keeper,
        attempts: Mapping[int, Handover],
        *,
        adapter: Adapter,
        spool: Spool,
        nodes: NodeWatch,
        submitter: Submitter,
        context: BackendContext,
    ) -> None:
        self._keeper = keeper
        self._attempts = attempts  # the keeper's own, which it alone adds to and takes from
        self._adapter = adapter
        self._spool = spool
        self._nodes = nodes
        self._submitter = submitter
        self._context = context
        self._config = context.config.clusters

    async def poll(self) -> None:
        """Take one listing, and act on it. The cluster is not asked if it has nothing of ours and last answered."""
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
            self._keeper.report_outage(str(error))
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
                self._keeper.report(attempt)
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
            await asyncio.to_thread(remove, *pieces)
        if arrays:
            await asyncio.to_thread(self._spool.remove_arrays, arrays)

    async def _line_up_unsent(self, gone: Sequence[Handover]) -> list[Handover]:
        """Of attempts that the cluster does not list, those that it never had go again. Gives the others."""
        doubtful = [attempt for attempt in gone if attempt.where.foreign_id is None]
        unsent = await asyncio.to_thread(unclaimed, doubtful)
        for attempt in doubtful:
            if attempt in unsent:
                self._keeper.line_up(attempt)
        return [attempt for attempt in gone if attempt not in unsent]

    async def _conclude_all(self, attempts: Sequence[Handover], now: float) -> None:
        """Of attempts that the system has ended or has forgotten."""
        found = await asyncio.to_thread(read_all_traces, attempts)
        async for attempt in in_turns(attempts):
            try:
                traces = found.get(attempt) or await asyncio.to_thread(read_traces, attempt.folder)
                await self._conclude(attempt, traces, now)
            except OSError as error:
                self._keeper.report(attempt, state=State.UNKNOWN, detail=f"Its results can't be fetched: {error}")

    async def _conclude(self, attempt: Handover, traces: Traces, now: float) -> None:
        attempt.measured = traces.measured
        attempt.gone_since = attempt.gone_since or now
        if traces.record is None and attempt.expects_record and now < attempt.gone_since + self._config.file_delay:
            return
        outcome = await collect_outcome(attempt, self._context, traces, now=now, title=self._adapter.title)
        self._keeper.end(attempt, outcome)
        self._submitter.hurry(attempt.order.job.owner)  # who may have been at a limit on jobs


def _sighting_of(attempt: Handover, found: Mapping[tuple[str, str], Sighting]) -> Sighting | None:
    for folder in attempt.listed_folders:
        sighting = found.get((attempt.order.job.owner, folder))
        if sighting:
            return sighting
    return None


def _below_spool(folder: str) -> str:
    """The last two steps, which stay the same when the spool is moved."""
    return "/".join(folder.split("/")[-2:])
