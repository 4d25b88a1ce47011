"""Everything that a Grid Engine cell holds, whoever submitted it."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from lxml import etree
from typing_extensions import override

from jsim_provider.backends.cluster.adapter import ClusterState
from jsim_provider.backends.cluster.nodes import number_in
from jsim_provider.backends.cluster.survey import REMEMBERED_SECONDS, Reading, Surveyor, WatchedJob, WatchedQueue
from jsim_provider.backends.gridengine.accounting import Accounting, Ending
from jsim_provider.backends.gridengine.listing import (
    cluster_state_of,
    engine_tools,
    id_of,
    parse_answer,
    qstat,
    time_of,
)
from jsim_provider.batch.job import State
from jsim_provider.config import Config

_CLUSTER = "gridengine"
_STATES = {
    ClusterState.WAITING: State.PENDING,
    ClusterState.HELD: State.HELD,
    ClusterState.SUSPENDED: State.SUSPENDED,
    ClusterState.STUCK: State.HELD,
}
_PRIORITY_SCALE = 1_000_000  # qstat gives a fraction
_ACCOUNTING_DELAY_SECONDS = 60  # by default it is written every 15


class GridEngineSurveyor(Surveyor):
    """A job leaves `qstat` as it ends, and its result reaches the accounting file a little later."""

    title = "Grid Engine"

    def __init__(self, config: Config) -> None:
        self._tools = engine_tools(config)
        self._tools.find("qstat")
        variables = self._tools.variables
        cell = Path(variables.get("SGE_ROOT", "/"), variables.get("SGE_CELL", "default"))
        self._accounting = Accounting(cell / "common" / "accounting")
        self._started: dict[str, tuple[WatchedJob, float]] = {}  # by ID, each with when qstat last had it

    @override
    async def read(self) -> Reading:
        summary = parse_answer(await self._tools.run(["qstat", "-xml", "-g", "c"]), "qstat", root="job_info")
        queues = [_queue(row) for row in summary.iter("cluster_queue_summary")]
        printed = await qstat(self._tools, "-r", "-u", "*")
        return Reading(queues, await asyncio.to_thread(self._jobs, printed, [queue.own_name for queue in queues]))

    def _jobs(self, printed: str, queues: Sequence[str]) -> list[WatchedJob]:
        now = time.time()
        rows = parse_answer(printed, "qstat", root="job_info").iter("job_list")
        jobs = [job for row in rows for job in _listed(row, queues)]
        listed = {job.id for job in jobs}
        self._started.update((job.id, (job, now)) for job in jobs if job.started_at is not None)
        for ending in self._accounting.endings_since(now - REMEMBERED_SECONDS):
            if ending.id not in listed:
                jobs.append(_ended(ending))
                self._started.pop(ending.id, None)
        for job, seen_at in list(self._started.values()):
            if now > seen_at + _ACCOUNTING_DELAY_SECONDS:
                del self._started[job.id]
            elif job.id not in listed:
                jobs.append(job._replace(state=State.UNKNOWN, status="It has ended, and is not accounted for yet"))
        return jobs


def _queue(row: etree._Element) -> WatchedQueue:
    """Grid Engine takes jobs for a queue whatever its state."""
    availability = "down"
    if row.findtext("used") != "0" or row.findtext("available") != "0":
        availability = "up"
    return WatchedQueue(
        _CLUSTER, _queue_name(row.findtext("name", "")), "A queue of the Grid Engine cell", availability
    )


def _queue_name(own_name: str) -> str:
    return f"{_CLUSTER}:{own_name}"


def _listed(row: etree._Element, queues: Sequence[str]) -> Iterator[WatchedJob]:
    """A job that waits is in each queue that it may go to."""
    letters = row.findtext("state", "")
    own_queue, _, host = row.findtext("queue_name", "").partition("@")
    patterns = [(request.text or "").partition("@")[0] for request in row.findall("hard_req_queue")] or ["*"]
    if own_queue:
        patterns = [own_queue]
    wall_seconds = number_in(row.findtext("hard_request[@name='h_rt']"))
    for queue in queues:
        if any(fnmatchcase(queue, pattern) for pattern in patterns):
            yield WatchedJob(
                cluster=_CLUSTER,
                id=id_of(row),
                queue=_queue_name(queue),
                name=row.findtext("JB_name", ""),
                owner=row.findtext("JB_owner", ""),
                state=_STATES.get(cluster_state_of(letters), State.RUNNING),
                status=letters,
                priority=round((number_in(row.findtext("JAT_prio")) or 0) * _PRIORITY_SCALE),
                cpus=int(row.findtext("slots") or 1),
                wall_seconds=int(wall_seconds or 0) or None,
                submitted_at=time_of(row, "JB_submission_time"),
                started_at=time_of(row, "JAT_start_time"),
                nodes=host or None,
            )


def _ended(ending: Ending) -> WatchedJob:
    state = State.FAILED
    if ending.exit_code == 0:
        state = State.SUCCEEDED
    return WatchedJob(
        cluster=_CLUSTER,
        id=ending.id,
        queue=_queue_name(ending.queue),
        name=ending.name,
        owner=ending.owner,
        state=state,
        status="Ended",
        cpus=ending.slots,
        submitted_at=ending.submitted_at,
        started_at=ending.started_at,
        finished_at=ending.finished_at,
        nodes=ending.host,
        exit_code=ending.exit_code,
        signal=ending.signal,
    )
