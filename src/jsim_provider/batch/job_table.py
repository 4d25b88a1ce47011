"""The unfinished jobs and every index over them. Every change of a job is made here."""

import math
from collections import Counter
from collections.abc import Collection
from itertools import repeat

from msgspec.structs import replace
from sortedcontainers import SortedList

from jsim_provider.batch.backlog import Backlog
from jsim_provider.batch.dispatch import Dispatcher
from jsim_provider.batch.job import FINISHED, STARTED, Job, State, Submission
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Amounts, Resources
from jsim_provider.batch.run_queue import RunQueue, add_run
from jsim_provider.batch.shares import UserShares
from jsim_provider.batch.states import MOVES
from jsim_provider.batch.timers import Timers

# A job before and after; None before it existed, or after it was deleted.
Change = tuple[Job | None, Job | None]

# Listings go by blocks of consecutive IDs: the unit of reading, of caching, and of yielding to other requests.
BLOCK = 128

_UNDER_WAY = STARTED | {State.PENDING}


def _check_move(before: Job, after: Job) -> None:
    if after.state is not before.state and after.state not in MOVES[before.state]:
        raise AssertionError(f"job {after.id} can't go from {before.state.name} to {after.state.name}")


class ArrayTally:
    """The counts of an array that has unfinished jobs."""

    def __init__(self, submission: Submission) -> None:
        assert submission.spec.array
        self.submission = submission
        self.cap = submission.spec.array.max_running
        self.unfinished = 0  # those that are yet to be made too
        self.under_way = 0  # ready or started; only these count against the cap
        self.throttled: SortedList[int] = SortedList()

    @property
    def has_room(self) -> bool:
        """Whether one more of its jobs may become ready."""
        return self.cap is None or self.under_way < self.cap


class JobTable:
    """Keeps its indexes in step with its jobs, and notes each change in `changes` for the store."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.jobs: dict[int, Job] = {}
        self.run_queues: dict[str, RunQueue] = {}
        self.arrays: dict[int, ArrayTally] = {}
        self.arrays_with_room: set[int] = set()
        self.timers = Timers()
        self.backlog = Backlog()
        self.started_in_block: Counter[int] = Counter()
        self.user_shares = UserShares(resources)
        self.dispatcher = Dispatcher(self.jobs, self.run_queues, resources)
        self.changes: list[Change] = []
        self.waitlisted: Collection[int] = ()  # pending jobs that a runner may be starting, so nothing may change them

    def demand(self, job: Job) -> Amounts:
        """What the job takes of this host while it runs."""
        if not self.run_queues[job.queue].queue.is_local:
            return self.resources.nothing
        return self.resources.demand(job.spec)

    def add_queue(self, queue: Queue) -> None:
        """A new queue, with no jobs."""
        self.run_queues[queue.name] = RunQueue(queue, self.user_shares, self.resources, self.jobs)

    def put(self, job: Job) -> None:
        """Add a job or replace it. A move that MOVES forbids is a bug, and raises. A finished job leaves the table."""
        if job.id in self.waitlisted:
            raise AssertionError(f"job {job.id} must be recalled from its waitlist before it is changed")
        previous = self.jobs.get(job.id)
        if previous is not None:
            _check_move(previous, job)
            self.user_shares.now = max(self.user_shares.now, job.changed_at)
            self._unindex(previous, has_ended=job.state not in STARTED)
        self.changes.append((previous, job))
        if job.state in FINISHED:
            del self.jobs[job.id]
            self.backlog.remove(job.submission)
        else:
            self.index(job)

    def revive(self, finished: Job, waiting: Job) -> None:
        """Take a finished job back into the table."""
        _check_move(finished, waiting)
        self.changes.append((finished, waiting))
        self.backlog.restore(waiting.submission, 1)
        self.index(waiting)

    def amend(self, finished: Job, amended: Job) -> None:
        """Change what a finished job says of itself. Its state stays, for other jobs have acted on that."""
        assert finished.state in FINISHED
        assert amended.state is finished.state
        self.changes.append((finished, amended))

    def forget(self, finished: list[Job]) -> None:
        """Delete finished jobs."""
        assert all(job.state in FINISHED for job in finished)
        self.changes += [(job, None) for job in finished]

    def put_new(self, model: Job, ids: range) -> None:
        """Unfinished jobs that differ from the model only in their IDs."""
        jobs = [replace(model, id=job_id) for job_id in ids]
        self.changes += zip(repeat(None), jobs)
        # Those of a sweep may differ in what they ask for, and each started job has holdings of its own.
        if model.submission.spec.sweep or model.state in STARTED:
            for job in jobs:
                self.index(job)
        elif jobs:
            self.jobs.update(zip(ids, jobs, strict=True))
            self.index(jobs[0], len(jobs))

    def index(self, job: Job, count: int = 1) -> None:
        """Enter a job without noting a change. With a count, also its like under the IDs that follow."""
        self.jobs[job.id] = job
        self.run_queues[job.queue].add(job, count)
        if job.wake_at is not None:
            self.timers.add(job, count)
        if job.submission.spec.array:
            tally = self.tally_of(job.submission)
            tally.unfinished += count
            if job.state in _UNDER_WAY:
                tally.under_way += count
            if job.state is State.THROTTLED:
                add_run(tally.throttled, job.id, count)
        if job.state in STARTED:
            self._hold_resources(job)

    def tally_of(self, submission: Submission) -> ArrayTally:
        """Made if the array has none yet."""
        tally = self.arrays.get(submission.id)
        if tally is None:
            tally = ArrayTally(submission)
            self.arrays[submission.id] = tally
        return tally

    def _unindex(self, job: Job, *, has_ended: bool) -> None:
        self.run_queues[job.queue].remove(job)
        if job.wake_at is not None:
            self.timers.remove(job)
        if job.submission.spec.array:
            tally = self.arrays[job.submission.id]
            tally.unfinished -= 1
            if job.state in _UNDER_WAY:
                tally.under_way -= 1
            if job.state is State.THROTTLED:
                tally.throttled.remove(job.id)
            if tally.throttled and tally.has_room:
                self.arrays_with_room.add(job.submission.id)
        if job.state in STARTED:
            _, amounts = self.dispatcher.holdings.pop(job.id)
            self.started_in_block[job.id // BLOCK] -= 1
            self.resources.give_back(amounts, job.devices)
            self.user_shares.give_back(job.owner, amounts, has_ended=has_ended)
            self.dispatcher.cpus_by_queue[job.queue] -= amounts[0]

    def _hold_resources(self, job: Job) -> None:
        amounts = self.demand(job)
        if job.state is State.PARKED:
            amounts = (0, *amounts[1:])
        seconds = self.run_queues[job.queue].queue.planned_seconds(job.spec)
        ends_by = math.inf
        if seconds and job.state is State.RUNNING and job.started_at is not None:
            ends_by = job.started_at + job.paused_seconds_at(job.changed_at) + seconds
        self.dispatcher.holdings[job.id] = (ends_by, amounts)
        self.started_in_block[job.id // BLOCK] += 1
        self.resources.take(amounts, job.devices)
        self.user_shares.take(job.owner, amounts)
        self.dispatcher.cpus_by_queue[job.queue] += amounts[0]

    def position(self, job_id: int) -> int:
        """0 once the job has finished."""
        job = self.jobs.get(job_id)
        if job is None:
            return 0
        return self.run_queues[job.queue].position(job)
