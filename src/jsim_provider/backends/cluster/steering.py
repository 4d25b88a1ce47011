"""Asking a cluster to hold, release, suspend, end or rerank the jobs that its latest listing showed."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from jsim_provider.backends.cluster import spool
from jsim_provider.backends.cluster.adapter import Adapter, ClusterState, Control
from jsim_provider.backends.cluster.handover import ENDINGS, Handover
from jsim_provider.backends.cluster.node_watch import NodeWatch
from jsim_provider.backends.cluster.tools import RetryingError, ToolError
from jsim_provider.errors import JsimError

logger = logging.getLogger(__name__)

_IDS_IN_ONE_COMMAND = 500


async def steer(adapter: Adapter, attempts: Sequence[Handover]) -> None:
    """Send what each attempt needs, in few commands. What fails is still wanted at the next listing."""
    batches: defaultdict[tuple[str, Control | int], list[Handover]] = defaultdict(list)
    for attempt in attempts:
        control = attempt.next_control()
        if control:
            batches[attempt.order.job.owner, control].append(attempt)
    for attempt in _to_rerank(adapter, attempts):
        batches[attempt.order.job.owner, attempt.rank].append(attempt)
    for (owner, wish), batch in batches.items():
        for start in range(0, len(batch), _IDS_IN_ONE_COMMAND):
            try:
                await _send(adapter, owner, wish, batch[start : start + _IDS_IN_ONE_COMMAND])
            except (JsimError, OSError) as error:
                logger.info("%s did not carry out %s for %s: %s", adapter.title, wish, owner, error)


def _to_rerank(adapter: Adapter, attempts: Sequence[Handover]) -> list[Handover]:
    """Where an array has only one rank, it changes once all its waiting members agree."""
    waiting = [attempt for attempt in attempts if attempt.where.running_since is None]
    due = [attempt for attempt in waiting if attempt.owes_rank]
    if adapter.ranks_members_apart or not due:
        return due
    ranks: defaultdict[Path, set[int]] = defaultdict(set)
    for attempt in waiting:
        ranks[_parcel_of(attempt)].add(attempt.rank)
    return [attempt for attempt in due if len(ranks[_parcel_of(attempt)]) == 1]


def _parcel_of(attempt: Handover) -> Path:
    if attempt.membership:
        return attempt.membership.piece
    return attempt.folder


async def drop_preferences(adapter: Adapter, nodes: NodeWatch, attempts: Sequence[Handover]) -> None:
    """Let jobs that wait for the nodes that they prefer take any that suits them."""
    parcels: defaultdict[Path, list[Handover]] = defaultdict(list)
    for attempt in attempts:
        seen = attempt.seen
        if attempt.is_choosy and seen and seen.state is ClusterState.WAITING and seen.detail:
            parcels[_parcel_of(attempt)].append(attempt)
    for members in parcels.values():
        for start in range(0, len(members), _IDS_IN_ONE_COMMAND):
            try:
                await _widen(adapter, nodes, members[start : start + _IDS_IN_ONE_COMMAND])
            except JsimError as error:
                logger.info("%s keeps job %d to some nodes: %s", adapter.title, members[0].order.job.id, error)


async def _widen(adapter: Adapter, nodes: NodeWatch, attempts: Sequence[Handover]) -> None:
    order = attempts[0].order
    choice = nodes.choose(order.spec, adapter.options_of(order.queue))
    if choice is None:
        return
    for command in adapter.widening(order, choice, [attempt.seen.id for attempt in attempts if attempt.seen]):
        await adapter.tools.run(command, order.job.owner)
    for attempt in attempts:
        attempt.is_choosy = False


async def _send(adapter: Adapter, owner: str, wish: Control | int, attempts: Sequence[Handover]) -> None:
    ids = [attempt.seen.id for attempt in attempts if attempt.seen]
    if isinstance(wish, Control):
        commands = adapter.control(wish, ids)
    else:
        commands = adapter.rerank(wish, ids)
    if wish in ENDINGS:
        for attempt in attempts:
            attempt.disturbed = True
    if wish is Control.TERMINATE:
        await asyncio.to_thread(spool.set_marks, *(spool.stop_mark(attempt.folder) for attempt in attempts))
    marks = [spool.pause_mark(attempt.folder) for attempt in attempts]
    if wish in (Control.HOLD, Control.SUSPEND):
        await asyncio.to_thread(spool.set_marks, *marks)
    for command in commands:
        try:
            await adapter.tools.run(command, owner)
        except RetryingError:  # its first try has done what was asked
            continue
        except ToolError:
            # The others only prepare for the last one, or for the guard. Each that lets jobs go on counts.
            if wish is Control.CONTINUE or (command is commands[-1] and wish is not Control.TERMINATE):
                raise
    for attempt in attempts:
        attempt.sent(wish)
    if wish in (Control.RELEASE, Control.CONTINUE):
        await asyncio.to_thread(spool.clear_marks, *marks)
