"""A watched Slurm cluster: its partitions as queues, and all their jobs. Nothing here can be written."""

import asyncio
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any, cast

from jsim_provider.backends.slurm.listing import slurm_tools, squeue
from jsim_provider.backends.slurm.survey import (
    JOB_FIELDS,
    PARTITION_FORMAT,
    Block,
    Number,
    Partition,
    SlurmJob,
    Survey,
    read_jobs,
    read_partitions,
    read_private_data,
)
from jsim_provider.cim.association import Association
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
from jsim_provider.providers.job_columns import HEALTH_COLUMNS, OPERATING, SHOWN

logger = logging.getLogger(__name__)

_QUEUE_CLASS, _JOB_CLASS = "JSIM_WatchedQueue", "JSIM_WatchedJob"
_CHANGES_AT_ONCE = 200
_OK, _LOST_COMMUNICATION = 2, 13
_UNKNOWN_STATUS, _NO_ADDITIONAL_STATUS = 1, 2
_STARTING_JOBS = ("up", "drain")


def _health(partition: Partition) -> Health:
    if partition.problem:
        return UNKNOWN_HEALTH
    return GOOD_HEALTH


def _queue_status(partition: Partition) -> int:
    if partition.problem:
        return _UNKNOWN_STATUS
    return _NO_ADDITIONAL_STATUS


def _operational_status(partition: Partition) -> list[int]:
    if partition.problem:
        return [_LOST_COMMUNICATION]
    return [_OK]


def _operating_status(partition: Partition) -> int:
    if partition.problem:
        return Operating.UNKNOWN
    if partition.availability in _STARTING_JOBS:
        return Operating.IN_SERVICE
    return Operating.DORMANT


class WatchedQueueProvider(EngineProvider[Partition]):
    """It keeps the latest survey, for the other providers too."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.survey = Survey((), (), frozenset(), None)
        self._surveyed_at: float | None = None
        if self.engine.config.clusters.slurm.watch:
            self._tools = slurm_tools(self.engine.config)
            self._tools.find("squeue")
            context.services.cleanup.callback(asyncio.create_task(self._watch()).cancel)

    def columns(self) -> Mapping[str, Any]:
        """As of the latest poll."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": _QUEUE_CLASS,
            "Name": attrgetter("name"),
            "ElementName": attrgetter("name"),
            "Description": "A partition of the Slurm cluster",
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
            "TimeOfLastPoll": lambda row: self._surveyed_at,
        }

    def rows(self, request: Request) -> Iterable[Partition]:
        """None but for administrators, if Slurm keeps its partitions private."""
        return filter(partial(self._partition_seen_by, request.caller), self.survey.partitions.values())

    def _partition_seen_by(self, caller: Caller, partition: Partition) -> Partition | None:
        if caller.is_administrator or "partitions" not in self.survey.private:
            return partition
        return None

    def shows_every_job_to(self, caller: Caller) -> bool:
        """Whether Slurm's PrivateData lets this caller see other users' jobs."""
        return caller.is_administrator or "jobs" not in self.survey.private

    def job_seen_by(self, caller: Caller, job: SlurmJob) -> SlurmJob | None:
        """The job, or None if the caller may not know of it."""
        if self.shows_every_job_to(caller) or caller.may_manage(job.owner):
            return job
        return None

    async def _watch(self) -> None:
        while True:
            try:
                await self._refresh()
            except Exception:
                logger.exception("Slurm could not be surveyed")
            await asyncio.sleep(self.engine.config.clusters.slurm.watch_poll)

    async def _refresh(self) -> None:
        old, is_first, began = self.survey, self._surveyed_at is None, time.time()
        try:
            rows = await squeue(self._tools, JOB_FIELDS, "--array")
            table = await self._tools.run(["sinfo", "--noheader", "--all", f"--format={PARTITION_FORMAT}"])
            private = read_private_data(await self._tools.run(["scontrol", "show", "config"]))
        except JsimError as error:
            if not any(partition.problem for partition in old.partitions.values()):
                logger.warning("Slurm can't be surveyed: %s", error)
            new = await asyncio.to_thread(old.out_of_reach, str(error))
        else:
            new = await asyncio.to_thread(Survey, read_partitions(table), read_jobs(rows), private, old)
            self._surveyed_at = began
        self.survey = new
        if not is_first:
            await self._publish(self, _changes(old.partitions, new.partitions), self._partition_seen_by)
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


class WatchedJobProvider(Provider[SlurmJob]):
    """JSIM_WatchedJob: every job in the cluster, whoever submitted it and how."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._queues = cast(WatchedQueueProvider, context.provider(_QUEUE_CLASS))

    def columns(self) -> Mapping[str, Any]:
        """States read as those of jsim's own jobs do."""
        return {
            **ON_THIS_SYSTEM,
            "QueueCreationClassName": _QUEUE_CLASS,
            "QueueName": attrgetter("partition"),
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
            "InstanceID": lambda job: f"jsim:WatchedJob:{job.id}",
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
        """One for each partition that a query leaves possible."""
        names = self._queues.survey.partitions
        return [self.scan_in(request, name) for name in names if name in required.get("queuename", names)]

    def scan_in(self, request: Request, partition: str) -> Scan:
        """The partition's jobs that the caller may see."""
        return partial(self._pages, request.caller, partition)

    def _pages(self, caller: Caller, partition: str, after: Number | None) -> Iterator[Page]:
        for block in self._queues.survey.blocks.get(partition, ()):
            if after is not None and next(reversed(block.jobs)) <= after:
                continue
            if self._queues.shows_every_job_to(caller):
                yield Page(self, block.jobs.copy, (partition, block.key), block.version)
            else:
                yield Page(self, partial(self._seen_in, block, caller), (partition, block.key, caller), block.version)

    def _seen_in(self, block: Block, caller: Caller) -> dict[Number, SlurmJob]:
        return {number: job for number, job in block.jobs.items() if self._queues.job_seen_by(caller, job)}

    def get(self, request: Request, keys: Values) -> Iterable[SlurmJob]:
        """By partition and ID, from the latest poll."""
        job = self._queues.survey.jobs.get((keys["QueueName"], keys["JobID"]))
        if job and self._queues.job_seen_by(request.caller, job):
            return [job]
        return []


class WatchedOwningQueueProvider(Association):
    """A partition, then its jobs."""

    @property
    def _survey(self) -> Survey:
        return cast(WatchedQueueProvider, self.ends[0]).survey

    def columns(self) -> Mapping[str, Any]:
        """With the job's place among those that wait."""
        return {
            **super().columns(),
            "QueuePosition": lambda pair: self._survey.positions.get((pair[1].partition, pair[1].id), 0),
        }

    def joins(self, first: Partition, second: SlurmJob) -> bool:
        """Whether the job is in that partition."""
        return first.name == second.partition

    def partners(self, request: Request, side: int, row: Any) -> list[Scan]:
        """A partition's jobs come from its own scan, without a search of the others."""
        if side == 1:
            return super().partners(request, side, row)
        return [cast(WatchedJobProvider, self.ends[1]).scan_in(request, row.name)]
