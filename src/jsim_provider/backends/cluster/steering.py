"""Asking a cluster to hold, release, suspend, end or rerank the jobs that its latest listing showed."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Sequence

from jsim_provider.backends.cluster import spool
from jsim_provider.backends.cluster.adapter import Adapter, Control
from jsim_provider.backends.cluster.handover import ENDINGS, Handover
from jsim_provider.backends.cluster.tools import ToolError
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
        if attempt.owes_rank and attempt.where.running_since is None:
            batches[attempt.order.job.owner, attempt.rank].append(attempt)
    for (owner, wish), batch in batches.items():
        for start in range(0, len(batch), _IDS_IN_ONE_COMMAND):
            try:
                await _send(adapter, owner, wish, batch[start : start + _IDS_IN_ONE_COMMAND])
            except (JsimError, OSError) as error:
                logger.info("%s did not carry out %s for %s: %s", adapter.title, wish, owner, error)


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
        await asyncio.to_thread(spool.create, *(spool.stop_mark(attempt.folder) for attempt in attempts))
    marks = [spool.pause_mark(attempt.folder) for attempt in attempts]
    if wish in (Control.HOLD, Control.SUSPEND):
        await asyncio.to_thread(spool.create, *marks)
    for command in commands:
        try:
            await adapter.tools.run(command, owner)
        except ToolError:
            # The others only prepare for the last one, or for the guard.
            if command is commands[-1] and wish is not Control.TERMINATE:
                raise
    for attempt in attempts:
        attempt.sent(wish)
    if wish in (Control.RELEASE, Control.CONTINUE):
        await asyncio.to_thread(spool.remove, *marks)
