"""Finding and listing jobs, as a given caller may see them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from jsim_provider.backends.protocol import Usage
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import STARTED, Job, State, Submission, array_name
from jsim_provider.batch.job_table import BLOCK, Change
from jsim_provider.batch.notation import Target
from jsim_provider.batch.reasons import circumstances, explain, reason_key, status_in_words
from jsim_provider.engine.access import Caller, Withheld, as_seen_by
from jsim_provider.engine.core import Core
from jsim_provider.errors import NotFoundError
from jsim_provider.store.job_filter import EVERY_JOB, MAX_JOB_ID, JobFilter
from jsim_provider.store.job_index import Block, Group, JobIndex, SortKey
from jsim_provider.store.store import json_list

__all__ = ["Block", "JobFilter", "JobPage", "Jobs", "SortKey"]


class JobPage(NamedTuple):
    """One page of a sorted list, and where its neighbours begin, if it has any."""

    jobs: list[Job]
    earlier: SortKey | None
    later: SortKey | None


class Action(NamedTuple):
    """Something that a person did to a job or its array."""

    time: float
    user: str
    action: str


class Jobs:
    """All reading of jobs. A listing names the jobs that it wants with a JobFilter, and sees only what is saved."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._store = core.store
        self._system = core.system
        self._group_sizes: Counter[Group] = Counter()
        for state, queue, owner, size in core.store.rows("group_sizes"):
            self._group_sizes[State(state), queue, owner] = size
        self._changes_in_block: Counter[int] = Counter()  # saved since the server started
        core.events.on_saved.append(self._count)
        self._index = JobIndex(core.store)

    def close(self) -> None:
        """No listing may follow."""
        self._index.close()

    def _count(self, changes: list[Change]) -> None:
        sizes = self._group_sizes
        for before, after in changes:
            job = after or before
            if job:
                self._changes_in_block[job.id // BLOCK] += 1
            if before:
                sizes[before.state, before.queue, before.submission.owner] -= 1
            if after:
                sizes[after.state, after.queue, after.submission.owner] += 1

    # One job or array

    def get(self, caller: Caller, job_id: int) -> Job | None:
        """The job, without whatever the caller may not see of it."""
        self._core.waitlisting.collect()
        job = self.lookup(job_id)
        if job is None:
            return None
        return as_seen_by(caller, job)

    def lookup(self, job_id: int) -> Job | None:
        """The job with all that is private about it: for the engine's own use."""
        job = self._system.jobs.get(job_id)
        if job:
            return job
        self._core.record_changes()
        is_unsaved, job = self._core.journal.unsaved_job(job_id)
        if is_unsaved or not 0 < job_id <= MAX_JOB_ID:
            return job
        return self._store.job(job_id)

    def require(self, job_id: int) -> Job:
        """As `lookup`, but raises NotFoundError if there is no such job."""
        job = self.lookup(job_id)
        if job is None:
            raise NotFoundError(f"There is no job {job_id}")
        return job

    def require_all(self, ids: list[int]) -> None:
        """Raise NotFoundError if one of these jobs does not exist, without reading each."""
        self._core.record_changes()
        finished = [job_id for job_id in ids if job_id not in self._system.jobs]
        if not finished:
            return
        absent = {job_id for (job_id,) in self._store.rows("absent_jobs", json_list(finished))}
        for job_id in finished:
            is_unsaved, _ = self._core.journal.unsaved_job(job_id)
            if is_unsaved or job_id in absent:
                self.require(job_id)

    def array(self, first_job: int) -> Submission | None:
        """The array whose first job has, or had, this ID."""
        submission = self._submission(first_job)
        if submission and submission.spec.array:
            return submission
        return None

    def member_id(self, first_job: int, array_index: int) -> int | None:
        """The ID that the job with this index has, or had. None if there is no such array, or no such index in it."""
        array = self.array(first_job)
        if array is None or array.spec.array is None:
            return None
        offset = array.spec.array.indexes.offset_of(array_index)
        if offset is None:
            return None
        return first_job + offset

    def _submission(self, first_job: int) -> Submission | None:
        self._core.record_changes()
        for transaction in self._core.journal.unsaved():
            for job in transaction.jobs.values():
                if job.submission.id == first_job:
                    return job.submission
        return self._store.submissions([min(first_job, MAX_JOB_ID)]).get(first_job)

    def require_array(self, first_job: int) -> Submission:
        """As `array`, but raises NotFoundError if there is none."""
        array = self.array(first_job)
        if array is None:
            raise NotFoundError(f"There is no array {array_name(first_job)}")
        return array

    # What a job does not say itself

    def cause(self, job: Job) -> Cause:
        """Why the job stands where it does, with no more of the private part than the job as it was given has."""
        if job.state is State.RUNNING and not job.stop and job.id in self._system.jobs:
            activity = self._core.backend_of(job).activity(job)
            if activity and isinstance(job.submission, Withheld):
                return activity.without_private_part()
            if activity:
                return activity
        return explain(job, self._system)

    def explain(self, job: Job) -> str:
        """The job's status, for people."""
        return status_in_words(job, self.cause(job))

    def reason_key(self, job: Job) -> Hashable:
        """Equal for jobs that have the same cause in any circumstances. None if this one's lies in itself."""
        return reason_key(job, self._system)

    def with_own_reason(self) -> int | None:
        """The ID of the one job that may wait for another reason than the others with its `reason_key`."""
        return self._system.job_table.dispatcher.reserved_for

    def position(self, job_id: int) -> int:
        """The job's place in its queue, from 1; 0 if it has none."""
        return self._system.job_table.position(job_id)

    def usage(self, job: Job) -> Usage:
        """Of the latest attempt."""
        if job.state in STARTED and job.id in self._system.jobs:
            return self._core.backend_of(job).usage(job)
        if job.outcomes:
            return Usage(job.outcomes[-1].cpu_milliseconds, job.outcomes[-1].peak_memory)
        return Usage()

    def dependents(self, job: Job) -> list[range]:
        """The jobs that were submitted to follow this one, or its array."""
        rows = self._store.rows("dependents", job.id, job.submission.id)
        return [range(first, first + count) for first, count in rows]

    def next_dependent(self, start: int) -> int | None:
        """The first job from `start` on that was submitted to follow others."""
        found: int | None = self._store.value("next_dependent", start)
        return found

    def actions_on(self, caller: Caller, job: Job) -> list[Action]:
        """The latest that people did to a job or its array, oldest first. Only administrators see the audit log."""
        if not caller.is_administrator:
            return []
        rows = self._store.rows("actions_on", str(Target(job.id)), str(Target(job.submission.id, whole_array=True)))
        return [Action(*row) for row in reversed(rows)]

    # Many jobs

    def counts(self, wanted: JobFilter = EVERY_JOB) -> Counter[Group]:
        """How many jobs there are of each state, queue and owner that the filter admits."""
        self._group_sizes = +self._group_sizes  # drops the empty ones
        return Counter({group: size for group, size in self._group_sizes.items() if wanted.admits_group(*group)})

    async def counts_by_state(self, array: Submission, wanted: JobFilter = EVERY_JOB) -> Counter[State]:
        """How many of an array's jobs are in each state, of those whose state, queue and owner the filter admits."""
        groups = [
            (state, queue, owner) for state, queue, owner in self._groups_to_search(wanted) if owner == array.owner
        ]
        counts: Counter[State] = Counter()
        for (state, _, _), size in (await self._index.counts_among(array.job_ids, groups)).items():
            counts[state] += size
        return +counts

    def perhaps_named(self, names: Iterable[str]) -> frozenset[int] | None:
        """For a filter: the IDs of all jobs with one of these names, and maybe of others. None if they are many."""
        return self._index.perhaps_named(names)

    async def page(
        self,
        caller: Caller,
        wanted: JobFilter,
        size: int,
        order: str = "id",
        descending: bool = True,
        start: SortKey | None = None,
        backwards: bool = False,
    ) -> JobPage:
        """The wanted jobs that follow `start` in the order, or those that come before it."""
        found = await self._index.sorted_ids(
            wanted,
            self._groups_to_search(wanted),
            order=order,
            descending=descending != backwards,
            start=start,
            limit=size + 1,
        )
        has_more = len(found) > size
        if backwards and not has_more:  # the first page, which should be a full one
            return await self.page(caller, wanted, size, order, descending)
        found = sorted(found[:size], reverse=descending)
        jobs = {job.id: job for job in self._store.jobs_by_id(job_id for _, job_id in found)}
        earlier = start
        if start and found:
            earlier, _ = found[0]
        later = None
        if has_more:
            later, _ = found[-1]
        return JobPage([as_seen_by(caller, jobs[job_id]) for _, job_id in found if job_id in jobs], earlier, later)

    def _groups_to_search(self, wanted: JobFilter) -> dict[Group, int]:
        """Empty groups too, for a job may change its state while the search runs."""
        sizes = self.counts(wanted._replace(states=None))
        queues_and_owners = {(queue, owner) for _, queue, owner in sizes}
        groups = [(state, queue, owner) for queue, owner in queues_and_owners for state in State]
        return {group: sizes[group] for group in groups if wanted.admits_group(*group)}

    def blocks(self, wanted: JobFilter = EVERY_JOB, after: int = 0) -> Iterator[Block]:
        """All the wanted jobs in order of ID, for `load`. The first block may also hold jobs up to `after`."""
        return self._index.blocks(wanted, after)

    def load(self, caller: Caller, block: Block, ids: Sequence[int] | None = None) -> dict[int, Job]:
        """The block's wanted jobs, or those with these IDs, without whatever the caller may not see of them."""
        if ids is None:
            ids = block.ids
        unfinished = filter(None, map(self._system.jobs.get, ids))
        jobs = self._store.jobs_in(block.records_of(ids), known={job.submission for job in unfinished})
        if caller.is_administrator:
            return {job.id: job for job in jobs}
        return {job.id: as_seen_by(caller, job) for job in jobs}

    def version(self, block: Block) -> Hashable:
        """While it stays equal, so does all that is shown of the block's jobs. None if one has started.

        It does not read the block. Ask before that is read, so that a version is never newer than what it stands for.
        """
        changes = self._changes_in_block[block.number]
        if self._system.jobs.keys().isdisjoint(block.all_ids()):  # all have finished
            return changes
        if self._system.job_table.started_in_block[block.number]:
            return None
        return changes, circumstances(self._system)
