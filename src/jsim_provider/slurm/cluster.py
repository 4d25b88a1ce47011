"""A jsim server as a Slurm cluster: finding the jobs that a command names or selects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from jsim_provider.client import Client, Job, Queue, Service
from jsim_provider.client.records import FINISHED, UNFINISHED
from jsim_provider.slurm.job_ids import JobID, job_ids
from jsim_provider.slurm.jobs import SlurmJob, short_host_name

MIN_JOB_AGE = 300  # the seconds for which squeue and scontrol list a job that has finished
_UNUSED_FIELDS = ("status", "arguments", "scheduling", "leftovers", "backend_job_id", "cpu_time")
_FIELDS = [field for field in Job._fields if field not in _UNUSED_FIELDS]


class Filters(NamedTuple):
    """What a job must have one of, for each that is not empty."""

    users: Sequence[str] = ()
    partitions: Sequence[str] = ()
    names: Sequence[str] = ()
    nodes: Sequence[str] = ()
    accounts: Sequence[str] = ()
    qos: Sequence[str] = ()
    wckeys: Sequence[str] = ()

    def pass_through(self, jobs: Iterable[SlurmJob]) -> list[SlurmJob]:
        """Those of the jobs that match."""
        readers = (
            lambda each: each.job.owner,
            lambda each: each.job.queue,
            lambda each: each.name,
            lambda each: each.node,
            lambda each: each.options.get("account"),
            lambda each: each.options.get("qos"),
            lambda each: each.options.get("wckey"),
        )
        passing = list(jobs)
        for wanted, read in zip(self, readers, strict=True):
            if wanted:
                passing = [each for each in passing if read(each) in wanted]  # type: ignore[no-untyped-call]
        return passing


class Cluster:
    """For the time of one command: it asks for nothing twice."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._by_number: dict[str, list[Job]] = {}

    @cached_property
    def queues(self) -> dict[str, Queue]:
        """By name."""
        return {queue.name: queue for queue in self.client.queues()}

    @cached_property
    def service(self) -> Service:
        """The server and its resources."""
        return self.client.service()

    @property
    def node(self) -> str:
        """The name of the server's host, which is the node of every local queue."""
        return short_host_name(self.service.system_name)

    def unfinished(self, filters: Filters) -> list[SlurmJob]:
        """In order of ID."""
        return self._selected(filters, states=UNFINISHED)

    def since(self, moment: datetime, filters: Filters) -> list[SlurmJob]:
        """Those that had not finished by then, in order of ID."""
        unfinished = self.unfinished(filters)  # first, so that no job slips between the two requests
        ids = self.client.lately_finished(moment)
        if ids is None:
            finished = self._selected(filters, states=FINISHED, since=moment)
        else:
            jobs = self.client.jobs(ids, since=moment, fields=_FIELDS)
            finished = filters.pass_through(map(self._as_slurm_job, jobs))
        return _each_once([*unfinished, *finished])

    def recent(self, filters: Filters) -> list[SlurmJob]:
        """Those that Slurm's controller would still remember."""
        return self.since(datetime.now(UTC) - timedelta(seconds=MIN_JOB_AGE), filters)

    def _selected(self, filters: Filters, states: Sequence[str] = (), since: datetime | None = None) -> list[SlurmJob]:
        owner, queue = _only(filters.users), _only(filters.partitions)
        jobs = self.client.jobs(owner=owner, queue=queue, states=states, since=since, fields=_FIELDS)
        return filters.pass_through(map(self._as_slurm_job, jobs))

    def named(self, ids: Sequence[JobID]) -> dict[JobID, list[SlurmJob]]:
        """The jobs that each ID stands for, which may be none."""
        self._fetch([each.number for each in ids if each.number not in self._by_number])
        found = {}
        for each in ids:
            jobs = self._by_number[each.number]
            if each.indexes is not None:
                jobs = [job for job in jobs if job.array_id == f"A{each.number}" and each.has_index(job.array_index)]
            found[each] = list(map(self._as_slurm_job, jobs))
        return found

    def all_named(self, ids: Sequence[JobID]) -> list[SlurmJob]:
        """Each job once, in order of ID."""
        return _each_once(each for some in self.named(ids).values() for each in some)

    def _fetch(self, numbers: list[str]) -> None:
        if not numbers:
            return
        jobs = {job.id: job for job in self.client.jobs(numbers, fields=_FIELDS)}
        for number in set(numbers):
            job = jobs.get(number)
            if job and job.array_id != f"A{number}":
                self._by_number[number] = [job]
            else:  # an array outlives its first job
                self._by_number[number] = self.client.jobs(f"A{number}", fields=_FIELDS)

    def _as_slurm_job(self, job: Job) -> SlurmJob:
        return SlurmJob(job, self.queues.get(job.queue))

    def unmet_dependencies(self, job: SlurmJob) -> str | None:
        """Such as afterok:12(unfulfilled)."""
        if job.reason not in ("Dependency", "JobHeldUser"):
            return None
        unmet = []
        for clause in filter(None, job.options.get("dependency", "").split(",")):
            if clause[0].isdecimal():
                clause = f"afterany:{clause}"
            kind, _, targets = clause.partition(":")
            if not targets:
                unmet.append(f"{kind}(unfulfilled)")
            numbers = ",".join(target.partition("+")[0] for target in targets.split(":"))
            for target, jobs in self.named(job_ids(numbers)).items():
                if not all(each.job.is_finished for each in jobs):
                    whole_array = "_*" * (target.indexes is None and jobs[0].job.array_id == f"A{target.number}")
                    unmet.append(f"{kind}:{target.text}{whole_array}(unfulfilled)")
        return ",".join(unmet) or None


def _each_once(jobs: Iterable[SlurmJob]) -> list[SlurmJob]:
    """In order of ID. Of two views of one job, the later counts."""
    by_id = {int(each.job.id): each for each in jobs}
    return [by_id[number] for number in sorted(by_id)]


def _only(names: Sequence[str]) -> str | None:
    """The server can select by one name."""
    if len(names) == 1:
        return names[0]
    return None
