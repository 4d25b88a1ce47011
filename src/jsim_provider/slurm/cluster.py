"""A jsim server as a Slurm cluster: finding the jobs that a command names or selects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from jsim_provider.client import Client, Job, Queue, Service
from jsim_provider.client.records import FINISHED, UNFINISHED
from jsim_provider.slurm.job_ids import JobID, job_ids
from jsim_provider.slurm.jobs import SlurmJob, short_host_name
from jsim_provider.slurm.states import WAITING

MIN_JOB_AGE = 300  # the seconds for which squeue and scontrol list a job that has finished
# Jobs are first listed in outline, so that an array of many costs little.
_OUTLINE = ("id", "array_id", "array_index", "queue", "state", "attempts")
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

    def __init__(self, client: Client, *, folds: bool = True) -> None:
        """If it `folds`, an array's jobs that have yet to start are one entry, unless only some are held or moved."""
        self.client = client
        self._folds = folds
        self._by_number: dict[str, list[Job]] = {}
        self._named_by_index: set[str] = set()
        self._details: dict[str, Job | None] = {}  # None for a job that has just been deleted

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
        return filters.pass_through(self._detailed(self._unfinished_outlines(filters)))

    def since(self, moment: datetime, filters: Filters) -> list[SlurmJob]:
        """Those that had not finished by then, in order of ID."""
        unfinished = self._unfinished_outlines(filters)  # first, so that no job slips between the requests
        ids = self.client.lately_finished(moment)
        if ids is None:
            finished = self._listed(filters, FINISHED, _OUTLINE, since=moment)
        else:
            finished = self.client.jobs(ids, since=moment, fields=_OUTLINE)
        return filters.pass_through(self._detailed([*unfinished, *finished]))

    def recent(self, filters: Filters) -> list[SlurmJob]:
        """Those that Slurm's controller would still remember."""
        return self.since(datetime.now(UTC) - timedelta(seconds=MIN_JOB_AGE), filters)

    def _unfinished_outlines(self, filters: Filters) -> list[Job]:
        """Unless most of them are folded, all their details come sooner than those of a long list of IDs."""
        outlines = self._listed(filters, UNFINISHED, _OUTLINE)
        if 2 * len(self._groups(outlines)) > len(outlines):
            self._details |= {job.id: job for job in self._listed(filters, UNFINISHED, _FIELDS)}
        return outlines

    def _listed(
        self, filters: Filters, states: Sequence[str], fields: Sequence[str], since: datetime | None = None
    ) -> list[Job]:
        owner, queue = _only(filters.users), _only(filters.partitions)
        return self.client.jobs(owner=owner, queue=queue, states=states, since=since, fields=fields)

    def named(self, ids: Sequence[JobID]) -> dict[JobID, list[SlurmJob]]:
        """The jobs that each ID stands for, which may be none."""
        outlines = self._outlines_named(ids)
        self._fetch_details(group[-1] for jobs in outlines.values() for group in self._groups(jobs))
        return {each: self._detailed(jobs) for each, jobs in outlines.items()}

    def all_named(self, ids: Sequence[JobID]) -> list[SlurmJob]:
        """Each job once, in order of ID."""
        return self._detailed([job for jobs in self._outlines_named(ids).values() for job in jobs])

    def _outlines_named(self, ids: Sequence[JobID]) -> dict[JobID, list[Job]]:
        numbers = {each.number for each in ids} - self._by_number.keys()
        jobs = {job.id: job for job in self.client.jobs(numbers, fields=_OUTLINE)}
        for number in numbers:
            if number in jobs and jobs[number].array_id != f"A{number}":
                self._by_number[number] = [jobs[number]]
            else:  # an array outlives its first job
                self._by_number[number] = self.client.jobs(f"A{number}", fields=_OUTLINE)
        named = {each: [job for job in self._by_number[each.number] if each.includes(job)] for each in ids}
        self._named_by_index.update(job.id for each in ids if each.indexes for job in named[each])
        return named

    def _groups(self, outlines: list[Job]) -> list[list[Job]]:
        """The jobs of each entry, in order of ID. Of two outlines of one job, the later counts."""
        by_id = {int(job.id): job for job in outlines}
        groups: dict[object, list[Job]] = {}
        for number in sorted(by_id):
            job = by_id[number]
            key: object = number
            if self._is_folded(job):
                key = job.array_id, job.queue, job.state == "held"
            groups.setdefault(key, []).append(job)
        return list(groups.values())

    def _is_folded(self, job: Job) -> bool:
        return self._folds and job.array_id is not None and job.state in WAITING and not job.attempts

    def _fetch_details(self, outlines: Iterable[Job]) -> None:
        ids = [job.id for job in outlines if job.id not in self._details]
        if ids:
            self._details |= dict.fromkeys(ids)
            self._details |= {job.id: job for job in self.client.jobs(ids, fields=_FIELDS)}

    def _detailed(self, outlines: list[Job]) -> list[SlurmJob]:
        """The last of an array's waiting jobs stands for them all, since it is the least likely to start meanwhile."""
        groups = self._groups(outlines)
        self._fetch_details(group[-1] for group in groups)
        entries = []
        for group in groups:
            last = self._details[group[-1].id]
            stands_alone = len(group) == 1 and group[0].id in self._named_by_index
            if last and self._is_folded(last) and not stands_alone:
                entries.append(SlurmJob(last, self.queues.get(last.queue), folded=group))
                continue
            self._fetch_details(group)
            jobs = filter(None, (self._details[job.id] for job in group))
            entries += [SlurmJob(job, self.queues.get(job.queue)) for job in jobs]
        return entries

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


def _only(names: Sequence[str]) -> str | None:
    """The server can select by one name."""
    if len(names) == 1:
        return names[0]
    return None
