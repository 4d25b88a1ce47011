"""Watched clusters: their queues, and all their jobs. Nothing here can be written."""

import asyncio
import logging
import pkgutil
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, cast

from jsim_provider.backends.cluster.nodes import Node
from jsim_provider.backends.cluster.survey import Block, Number, Reading, Survey, Surveyor, WatchedJob, WatchedQueue
from jsim_provider.cim.provider import Context, Page, Provider, Request, Required, Scan, Values
from jsim_provider.engine import Caller
from jsim_provider.errors import JsimError
from jsim_provider.options.limits import UINT32_MAX
from jsim_provider.providers.base import (
    GOOD_HEALTH,
    ON_THIS_SYSTEM,
    UNKNOWN_HEALTH,
    EngineProvider,
    Health,
    Operating,
    RowChange,
    SeenBy,
)
from jsim_provider.providers.cluster_nodes import cluster_backend
from jsim_provider.providers.job_columns import HEALTH_COLUMNS, OPERATING, SHOWN

logger = logging.getLogger(__name__)

_QUEUE_CLASS, _JOB_CLASS = "JSIM_WatchedQueue", "JSIM_WatchedJob"
_SURVEYORS = {
    "slurm": "jsim_provider.backends.slurm.survey:SlurmSurveyor",
    "htcondor": "jsim_provider.backends.htcondor.survey:HtcondorSurveyor",
    "gridengine": "jsim_provider.backends.gridengine.survey:GridEngineSurveyor",
}
_CHANGES_AT_ONCE = 200
_OK, _LOST_COMMUNICATION = 2, 13
_UNKNOWN_STATUS, _NO_ADDITIONAL_STATUS = 1, 2
_STARTING_JOBS = ("up", "drain")


def _health(queue: WatchedQueue) -> Health:
    if queue.problem:
        return UNKNOWN_HEALTH
    return GOOD_HEALTH


def _queue_status(queue: WatchedQueue) -> int:
    if queue.problem:
        return _UNKNOWN_STATUS
    return _NO_ADDITIONAL_STATUS


def _operational_status(queue: WatchedQueue) -> list[int]:
    if queue.problem:
        return [_LOST_COMMUNICATION]
    return [_OK]


def _operating_status(queue: WatchedQueue) -> int:
    if queue.problem:
        return Operating.UNKNOWN
    if queue.availability in _STARTING_JOBS:
        return Operating.IN_SERVICE
    return Operating.DORMANT


class WatchedQueueProvider(EngineProvider[WatchedQueue]):
    """It keeps the latest survey of each cluster, for the other providers too."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.surveys: dict[str, Survey] = {}  # by backend
        for cluster, settings in self.engine.config.clusters.watched.items():
            self.surveys[cluster] = Survey(Reading())
            surveyor = pkgutil.resolve_name(_SURVEYORS[cluster])(self.engine.config)
            watching = asyncio.create_task(self._watch(cluster, surveyor, settings.watch_poll))
            context.services.cleanup.callback(watching.cancel)

    def columns(self) -> Mapping[str, Any]:
        """As of the latest poll."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": _QUEUE_CLASS,
            "Name": attrgetter("name"),
            "ElementName": attrgetter("name"),
            "Description": attrgetter("description"),
            "OperationalStatus": _operational_status,
            "HealthState": lambda row: _health(row).state,
            "PrimaryStatus": lambda row: _health(row).primary_status,
            "OperatingStatus": _operating_status,
            "InstanceID": lambda row: f"jsim:WatchedQueue:{row.name}",
            "QueueEnabled": lambda row: row.availability in _STARTING_JOBS,
            "QueueAccepting": lambda row: row.availability in ("up", "down"),
            "QueueStatus": _queue_status,
            "QueueStatusInfo": lambda row: row.problem or row.availability,
            "JobPriorityHigh": UINT32_MAX,
            "JobPriorityLow": 0,
            "MaxJobWallTime": attrgetter("wall_seconds"),
            "NumberOnQueue": lambda row: row.running + row.waiting,
            "RunningJobs": attrgetter("running"),
            "WaitingJobs": attrgetter("waiting"),
            "TimeOfLastPoll": lambda row: self.surveys[row.cluster].polled_at,
        }

    def rows(self, request: Request) -> Iterable[WatchedQueue]:
        """None of a cluster that keeps its queues private, but for administrators."""
        return filter(partial(self._queue_seen_by, request.caller), self.every_queue())

    def every_queue(self) -> Iterator[WatchedQueue]:
        """Whoever may see them."""
        for survey in list(self.surveys.values()):
            yield from survey.queues.values()

    def _queue_seen_by(self, caller: Caller, queue: WatchedQueue) -> WatchedQueue | None:
        if caller.is_administrator or not self.surveys[queue.cluster].hides_queues:
            return queue
        return None

    def shows_every_job_to(self, caller: Caller, cluster: str) -> bool:
        """Whether the cluster lets this caller see other users' jobs."""
        return caller.is_administrator or not self.surveys[cluster].hides_jobs

    def job_seen_by(self, caller: Caller, job: WatchedJob) -> WatchedJob | None:
        """The job, or None if the caller may not know of it."""
        if self.shows_every_job_to(caller, job.cluster) or caller.may_manage(job.owner):
            return job
        return None

    async def _watch(self, cluster: str, surveyor: Surveyor, pause: float) -> None:
        backend = cluster_backend(self.engine, cluster)
        if backend:
            backend.watch_nodes()
        while True:
            try:
                await self._refresh(cluster, surveyor)
            except Exception:
                logger.exception("%s could not be surveyed", surveyor.title)
            await asyncio.sleep(pause)

    async def _refresh(self, cluster: str, surveyor: Surveyor) -> None:
        old = self.surveys[cluster]
        began = time.time()
        try:
            reading = await surveyor.read()
        except JsimError as error:
            if not any(queue.problem for queue in old.queues.values()):
                logger.warning("%s can't be surveyed: %s", surveyor.title, error)
            new = await asyncio.to_thread(old.out_of_reach, str(error))
        else:
            new = await asyncio.to_thread(Survey, reading, old, began)
        self.surveys[cluster] = new
        if old.polled_at is not None:
            await self._publish(self, _changes(old.queues, new.queues), self._queue_seen_by)
            changes = await asyncio.to_thread(_job_changes, old, new)
            await self._publish(self.context.provider(_JOB_CLASS), changes, self.job_seen_by)

    async def _publish(self, provider: Provider[Any], changes: list[RowChange], seen_by: SeenBy) -> None:
        for start in range(0, len(changes), _CHANGES_AT_ONCE):
            self.context.services.publish(provider, changes[start : start + _CHANGES_AT_ONCE], seen_by)
            await asyncio.sleep(0)


def _changes(old: Mapping[Any, Any], new: Mapping[Any, Any]) -> list[RowChange]:
    gone = [(row, None) for key, row in old.items() if key not in new]
    return gone + [(old.get(key), row) for key, row in new.items() if old.get(key) != row]


def _job_changes(old: Survey, new: Survey) -> list[RowChange]:
    """As with our own jobs, another reason for waiting is no change."""
    return [
        (before, after)
        for before, after in _changes(old.jobs, new.jobs)
        if not (before and after and before._replace(status=after.status) == after)
    ]


class WatchedJobProvider(Provider[WatchedJob]):
    """JSIM_WatchedJob: every job in a watched cluster, whoever submitted it and how."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._queues = cast(WatchedQueueProvider, context.provider(_QUEUE_CLASS))

    def columns(self) -> Mapping[str, Any]:
        """States read as those of jsim's own jobs do."""
        return {
            **ON_THIS_SYSTEM,
            "QueueCreationClassName": _QUEUE_CLASS,
            "QueueName": attrgetter("queue"),
            "JobID": attrgetter("id"),
            "Name": attrgetter("name"),
            "ElementName": attrgetter("name"),
            "Owner": attrgetter("owner"),
            "Priority": attrgetter("priority"),
            "State": lambda job: SHOWN[job.state].state,
            "BatchJobStatus": lambda job: SHOWN[job.state].batch_job_status,
            "OperationalStatus": lambda job: SHOWN[job.state].operational_status,
            **HEALTH_COLUMNS,
            "OperatingStatus": lambda job: OPERATING[job.state],
            "InstanceID": _instance_id,
            "JobStatus": attrgetter("status"),
            "TimeSubmitted": attrgetter("submitted_at"),
            "StartTime": attrgetter("started_at"),
            "TimeCompleted": attrgetter("finished_at"),
            "MaxWallTime": attrgetter("wall_seconds"),
            "CPUs": attrgetter("cpus"),
            "ExitCode": attrgetter("exit_code"),
            "ExitSignal": attrgetter("signal"),
            "ExecutionHost": attrgetter("nodes"),
        }

    def scans(self, request: Request, required: Required) -> list[Scan]:
        """One for each watched queue that a query leaves possible."""
        queues = {queue.name: queue for queue in self._queues.every_queue()}
        names = required.get("queuename", queues)
        return [self.scan_in(request, queue) for name, queue in queues.items() if name in names]

    def scan_in(self, request: Request, queue: WatchedQueue) -> Scan:
        """The queue's jobs that the caller may see."""
        return partial(self._pages, request.caller, queue)

    def _pages(self, caller: Caller, queue: WatchedQueue, after: Number | None) -> Iterator[Page]:
        for block in self._queues.surveys[queue.cluster].blocks.get(queue.name, ()):
            if after is not None and next(reversed(block.jobs)) <= after:
                continue
            if self._queues.shows_every_job_to(caller, queue.cluster):
                yield Page(self, block.jobs.copy, (queue.name, block.key), block.version)
            else:
                yield Page(self, partial(self._seen_in, block, caller), (queue.name, block.key, caller), block.version)

    def _seen_in(self, block: Block, caller: Caller) -> dict[Number, WatchedJob]:
        return {number: job for number, job in block.jobs.items() if self._queues.job_seen_by(caller, job)}

    def seen_among(self, caller: Caller, jobs: Iterable[WatchedJob | None]) -> list[WatchedJob]:
        """Those that the caller may know of."""
        return [job for job in jobs if job and self._queues.job_seen_by(caller, job)]

    def get(self, request: Request, keys: Values) -> Iterable[WatchedJob]:
        """By queue and ID, from the latest poll."""
        key = keys["QueueName"], keys["JobID"]
        return self.seen_among(request.caller, [survey.jobs.get(key) for survey in self._queues.surveys.values()])

    def position(self, job: WatchedJob) -> int:
        """In its queue, or 0 once it has finished."""
        return self._queues.surveys[job.cluster].positions.get((job.queue, job.id), 0)

    def running_on(self, node: Node) -> list[WatchedJob]:
        """None if its cluster is not watched."""
        survey = self._queues.surveys.get(node.cluster)
        if survey is None:
            return []
        return survey.running_on.get(node.name, [])


def _instance_id(job: WatchedJob) -> str:
    if job.cluster == "slurm":
        return f"jsim:WatchedJob:{job.id}"
    return f"jsim:WatchedJob:{job.cluster}:{job.id}"
