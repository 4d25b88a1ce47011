"""Finding and listing jobs, as a given caller may see them."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from jsim_provider.backends.protocol import Usage
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import FINISHED, STARTED, Job, State, Submission, array_name
from jsim_provider.batch.job_table import BLOCK, Change
from jsim_provider.batch.reasons import CIRCUMSTANTIAL, circumstances, explain, status_in_words
from jsim_provider.engine.access import Caller, Withheld, as_seen_by
from jsim_provider.engine.core import Core
from jsim_provider.errors import NotFoundError
from jsim_provider.store.store import json_list

MAX_JOB_ID = 2**48 - 1
_BLOCKS_REMEMBERED, _CHANGES_REMEMBERED = 2000, 64


class Selection(NamedTuple):
    """None selects all."""

    queues: frozenset[str] | None = None
    owners: frozenset[str] | None = None
    states: frozenset[State] | None = None
    ids: frozenset[int] | range | None = None
    recurrence: int | None = None

    def holds(self, job: Job) -> bool:
        own = zip((job.queue, job.owner, job.state, job.id), self[:4], strict=True)
        is_listed = all(wanted is None or value in wanted for value, wanted in own)
        return is_listed and self.recurrence in (None, job.submission.recurrence)


EVERY_JOB = Selection()


class Version(NamedTuple):
    """While it stays equal, so does all that is shown of a block's jobs."""

    revision: int
    circumstances: Hashable  # where they explain a job's wait
    moment: object  # equal to no other where a job has started, for its usage grows


class Block(NamedTuple):
    key: Hashable
    version: Version
    load: Callable[[], dict[int, Job]]
    changes_since: Callable[[Version], dict[int, Job | None] | None]


class Directory:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._store = core.store
        self._system = core.system
        self._revisions: Counter[int] = Counter()  # by block, as the next three are
        self._amendments: Counter[int] = Counter()  # changes to jobs that had finished
        self._latest_changes: dict[int, deque[int]] = {}  # the IDs behind the last few revisions
        self._explained: Counter[int] = Counter()  # jobs whose status is told by the circumstances
        # For the latest selections: the revision of each block in which they had a match.
        self._visited: Callable[[Selection], dict[int, int]] = lru_cache(maxsize=8)(lambda _: {})
        core.events.on_saved.append(self._note)

    def count_restored(self, jobs: list[Job]) -> None:
        self._explained.update(job.id // BLOCK for job in jobs if job.state in CIRCUMSTANTIAL)

    def _note(self, changes: list[Change]) -> None:
        revisions, explained, latest = self._revisions, self._explained, self._latest_changes
        is_few = len(changes) <= _BLOCKS_REMEMBERED
        if not is_few or len(latest) > _BLOCKS_REMEMBERED:
            latest.clear()
        for before, after in changes:
            if before:
                job_id = before.id
                if before.state in CIRCUMSTANTIAL:
                    explained[job_id // BLOCK] -= 1
                elif before.state in FINISHED:
                    self._amendments[job_id // BLOCK] += 1
            if after:
                job_id = after.id
                if after.state in CIRCUMSTANTIAL:
                    explained[job_id // BLOCK] += 1
            revisions[block := job_id // BLOCK] += 1
            if is_few:
                if block not in latest:
                    latest[block] = deque(maxlen=_CHANGES_REMEMBERED)
                latest[block].append(job_id)

    def watch(self, job_id: int) -> Callable[[], bool] | None:
        """Tells whether all that is shown of the job is as it is now. None for a started job, whose usage grows."""
        system, amendments, block = self._system, self._amendments, job_id // BLOCK
        job = system.jobs.get(job_id)
        if job is None:
            count = amendments.setdefault(block, 0)
            return lambda: amendments[block] == count
        if job.state in CIRCUMSTANTIAL:
            then = circumstances(system)
            return lambda: system.jobs.get(job_id) is job and circumstances(system) == then
        return None if job.state in STARTED else lambda: system.jobs.get(job_id) is job

    def lookup(self, job_id: int) -> Job | None:
        """The job with all that is private about it: for the engine's own use."""
        if job := self._system.jobs.get(job_id):
            return job
        self._core.record_changes()
        behind, job = self._core.journal.unsaved_job(job_id)
        if behind or not 0 < job_id <= MAX_JOB_ID:
            return job
        return self._store.job(job_id)

    def require(self, job_id: int) -> Job:
        if job := self.lookup(job_id):
            return job
        raise NotFoundError(f"There is no job {job_id}")

    def require_all(self, ids: list[int]) -> None:
        """Without reading each job."""
        self._core.record_changes()
        unsaved = self._core.journal.unsaved_job
        finished = [job_id for job_id in ids if job_id not in self._system.jobs]
        absent = {job_id for (job_id,) in self._store.rows("absent_jobs", json_list(finished))} if finished else ()
        for job_id in finished:
            if job_id in absent or unsaved(job_id)[0]:
                self.require(job_id)

    def array(self, first_job: int) -> Submission | None:
        self._core.record_changes()
        for transaction in self._core.journal.unsaved():
            for job in transaction.jobs.values():
                if job.submission.id == first_job:
                    return job.submission if job.spec.array else None
        found = self._store.submissions([min(first_job, MAX_JOB_ID)]).get(first_job)
        return found if found and found.spec.array else None

    def require_array(self, first_job: int) -> Submission:
        array = self.array(first_job)
        if array is None:
            raise NotFoundError(f"There is no array {array_name(first_job)}")
        return array

    def dependents(self, job: Job) -> list[range]:
        """The jobs that were submitted to follow this one, or its array."""
        rows = self._store.rows("dependents", job.id, job.submission.id)
        return [range(first, first + count) for first, count in rows]

    def next_dependent(self, start: int) -> int | None:
        """The first job from `start` on that was submitted to follow others."""
        found: int | None = self._store.value("next_dependent", start)
        return found

    def get(self, caller: Caller, job_id: int) -> Job | None:
        job = self.lookup(job_id)
        return job and as_seen_by(caller, job)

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

    def position(self, job: Job) -> int:
        return self._system.job_table.position(job.id)

    def usage(self, job: Job) -> Usage:
        """Of the latest attempt."""
        if job.state in STARTED and job.id in self._system.jobs:
            return self._core.backend_of(job).usage(job)
        return Usage(job.outcomes[-1].cpu_milliseconds, job.outcomes[-1].peak_memory) if job.outcomes else Usage()

    def blocks(self, caller: Caller, selection: Selection = EVERY_JOB, after: int = 0) -> Iterator[Block]:
        """In order of ID, from the block that follows or holds `after`. Load each before any other change."""
        viewer = None if caller.is_administrator else caller
        start, visited = after + 1, {} if selection.ids is not None else self._visited(selection)
        while True:
            block, inside = divmod(start, BLOCK)
            if inside or visited.get(block) != self._revisions[block]:
                if (found := self._next_block(selection, start)) is None:
                    return
                block, visited[found] = found, self._revisions[found]
            version = Version(
                self._revisions[block],
                circumstances(self._system) if self._explained[block] else None,
                object() if self._system.job_table.started_in_block[block] else None,
            )
            load = partial(self._load, caller, selection, block)
            changes_since = partial(self._changes_between, caller, selection, block, version)
            yield Block((selection, viewer, block), version, load, changes_since)
            start = (block + 1) * BLOCK

    def _changes_between(
        self, caller: Caller, selection: Selection, block: int, version: Version, earlier: Version
    ) -> dict[int, Job | None] | None:
        latest, count = self._latest_changes.get(block, ()), version.revision - earlier.revision
        if count > len(latest):
            return None
        ids = set(islice(reversed(latest), count))
        live = STARTED if version.moment else frozenset[State]()
        if version.circumstances != earlier.circumstances:
            live |= CIRCUMSTANTIAL
        if live:
            unfinished = filter(None, map(self._system.jobs.get, range(block * BLOCK, (block + 1) * BLOCK)))
            ids.update(job.id for job in unfinished if job.state in live)
        found = _as_seen(caller, filter(selection.holds, filter(None, map(self._saved, ids))))
        return {job_id: found.get(job_id) for job_id in ids}

    def _saved(self, job_id: int) -> Job | None:
        """Memory is quicker to ask, while it holds no more than the store does."""
        is_level = not (self._core.journal.is_behind or self._system.job_table.changes)
        return (self._system.jobs.get(job_id) if is_level else None) or self._store.job(job_id)

    def _next_block(self, selection: Selection, start: int) -> int | None:
        """The first block from `start` on in which every index has a match."""
        while True:
            candidates = list(self._next_matches(selection, start))
            found = [job_id for job_id in candidates if job_id is not None]
            if len(found) < len(candidates):
                return None
            block = max(found) // BLOCK
            if min(found) // BLOCK == block:
                return block
            start = block * BLOCK

    def _next_matches(self, selection: Selection, start: int) -> Iterator[int | None]:
        value, ids = self._store.value, selection.ids
        indexes: dict[str, Collection[object] | None] = {
            "next_job_by_queue": selection.queues,
            "next_job_by_owner": selection.owners,
            "next_job_by_state": selection.states,
            "next_job_by_recurrence": None if selection.recurrence is None else [selection.recurrence],
        }
        for query, keys in indexes.items():
            if keys is not None:
                yield min(filter(None, [value(query, key, start) for key in keys]), default=None)
        if isinstance(ids, range):
            yield max(start, ids.start) if start < ids.stop else None
        elif ids is not None:
            yield min((job_id for job_id in ids if start <= job_id <= MAX_JOB_ID), default=None)
        elif selection == EVERY_JOB:
            yield value("next_job", start)

    def _load(self, caller: Caller, selection: Selection, block: int) -> dict[int, Job]:
        filters = (None if values is None else json_list(values) for values in selection[:3])
        first, last = block * BLOCK, (block + 1) * BLOCK - 1
        if isinstance(selection.ids, frozenset):
            inside = [job_id for job_id in selection.ids if first <= job_id <= last]
            first, last = min(inside), max(inside)
        unfinished = filter(None, map(self._system.jobs.get, range(first, last + 1)))
        jobs = self._store.jobs("jobs_between", first, last, *filters, known={job.submission for job in unfinished})
        # SQLite has seen to the rest.
        return _as_seen(caller, filter(selection.holds, jobs) if selection[3:] != (None, None) else jobs)


def _as_seen(caller: Caller, jobs: Iterable[Job]) -> dict[int, Job]:
    if caller.is_administrator:
        return {job.id: job for job in jobs}
    return {job.id: as_seen_by(caller, job) for job in jobs}
