"""The order of one queue's unfinished jobs."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import islice
from typing import NamedTuple, TypeVar

from sortedcontainers import SortedList

from jsim_provider.batch.job import STARTED, Job, State
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Amounts, Resources
from jsim_provider.batch.shares import UserShares
from jsim_provider.batch.user_limits import Holding, exceeded, holding_of

# A job's sort key is one integer: the priority's rank above, the job's ID below.
_ID_BITS = 48
ID_MASK = (1 << _ID_BITS) - 1
# How many shapes a search for a job that fits looks at, so that its cost does not grow with the backlog.
SHAPES_SEARCHED = 200

# What decides whether a job can go ahead of others: its owner, demand, named resources, wall limit and estimate.
Shape = tuple[str, Amounts, tuple[tuple[str, int], ...], int | None, int | None]
K = TypeVar("K", bound=Hashable)
_NO_HOLDING = Holding()


class Urgency(NamedTuple):
    """Of one user's next job. The lower, the sooner."""

    rank: int  # of its priority, as far as that counts between users
    share: float
    last_turn: int
    job_id: int


class RunQueue:
    """Sorted lines of sort keys: running, paused, ready and blocked jobs."""

    def __init__(self, queue: Queue, shares: UserShares, resources: Resources, jobs: Mapping[int, Job]) -> None:
        self.queue = queue
        self._shares = shares
        self._resources = resources
        self._jobs = jobs
        self.running: SortedList[int] = SortedList()
        self.paused: SortedList[int] = SortedList()  # or with a backend and not known to run
        self._blocked: SortedList[int] = SortedList()
        self.ready_by_owner: defaultdict[str, SortedList[int]] = defaultdict(SortedList)
        self.ready_by_shape: defaultdict[Shape, SortedList[int]] = defaultdict(SortedList)
        self._held: dict[str, Holding] = {}  # by each user's started jobs, while the queue limits that
        self.unfinished = 0
        self.busy: Busy | None = None  # why its backend last had no room
        # While the queue is reordered, some jobs still stand where an earlier scale of priorities put them.
        self.earlier_scales: list[Queue] = []

    def set_queue(self, queue: Queue) -> None:
        """Take new settings."""
        self.queue = queue
        self._held = {}
        if queue.has_user_limits:
            for sort_key in (*self.running, *self.paused):
                job = self._jobs[sort_key & ID_MASK]
                self._held[job.owner] = self._with_job(job)

    # The lines

    def key_of(self, job: Job) -> int:
        """Where the job belongs in its line, by today's scale of priorities."""
        return self.queue.rank(job.priority) << _ID_BITS | job.id

    def _present_key(self, job: Job) -> int:
        """Where a job of this queue stands now."""
        for queue in self.earlier_scales:
            sort_key = queue.rank(job.priority) << _ID_BITS | job.id
            if sort_key in self._line_of(job):
                return sort_key
        return self.key_of(job)

    def add(self, job: Job, count: int = 1) -> None:
        """With a count, also the jobs that follow it and differ from it only in their IDs."""
        self.unfinished += count
        sort_key = self.key_of(job)
        add_run(self._line_of(job), sort_key, count)
        if job.state is State.PENDING:
            add_run(self.ready_by_shape[self._shape(job)], sort_key, count)
        elif job.state in STARTED and self.queue.has_user_limits:
            self._held[job.owner] = self._with_job(job)

    def remove(self, job: Job) -> None:
        """Give it the job as it was when it was added."""
        self.unfinished -= 1
        sort_key = self._present_key(job)
        if job.state is State.PENDING:
            _remove_from(self.ready_by_owner, job.owner, sort_key)
            _remove_from(self.ready_by_shape, self._shape(job), sort_key)
            return
        self._line_of(job).remove(sort_key)
        if job.state in STARTED and self.queue.has_user_limits:
            self._held[job.owner] = self._held[job.owner].minus(self._holding(job))

    def _shape(self, job: Job) -> Shape:
        spec = job.spec
        return job.owner, self._resources.demand(spec), spec.resources, spec.wall_seconds, spec.expected_seconds

    def _line_of(self, job: Job) -> "SortedList[int]":
        if job.state is State.PENDING:
            return self.ready_by_owner[job.owner]
        if job.state is State.RUNNING:
            return self.running
        if job.state in STARTED:
            return self.paused
        return self._blocked

    # Limits

    @property
    def at_running_limit(self) -> bool:
        """Whether as many jobs have started as the queue allows."""
        limit = self.queue.max_running_jobs
        return bool(limit and len(self.running) + len(self.paused) >= limit)

    def _holding(self, job: Job) -> Holding:
        return holding_of(job.spec, self.queue, self._resources)

    def _with_job(self, job: Job) -> Holding:
        return self._held.get(job.owner, _NO_HOLDING).plus(self._holding(job))

    def user_limit_in_the_way(self, job: Job) -> str | None:
        """The field of Holding whose limit keeps a ready job waiting, if any.

        What its owner's first job waits for is kept for that one, or smaller jobs would pass it for ever.
        """
        if not self.queue.has_user_limits:
            return None
        for field in exceeded(self.queue, self._with_job(job)):
            return field
        line = self.ready_by_owner.get(job.owner)
        if not line:
            return None
        for field in exceeded(self.queue, self._with_job(self._jobs[line[0] & ID_MASK])):
            if getattr(self._holding(job), field):
                return field
        return None

    @property
    def user_limit_circumstances(self) -> Hashable:
        """All that `user_limit_in_the_way` reads, beyond the job."""
        if not self.queue.has_user_limits:
            return None
        firsts = [(owner, self._holding(self._jobs[line[0] & ID_MASK])) for owner, line in self.ready_by_owner.items()]
        return self.queue.user_limits, tuple(self._held.items()), tuple(firsts)

    # Whose turn it is

    @property
    def can_dispatch(self) -> bool:
        """Whether a job is ready, and nothing about the queue keeps it from starting."""
        if self.earlier_scales or not self.ready_by_owner or not self.queue.enabled or self.at_running_limit:
            return False
        return not self.queue.has_user_limits or any(map(self._next_key_of, self.ready_by_owner))

    def _next_key_of(self, owner: str) -> int | None:
        """Of the user's first ready job that is within the queue's limits for a user."""
        first = self.ready_by_owner[owner][0]
        if self._is_within_limits(first):
            return first
        own = (line[0] for shape, line in self.ready_by_shape.items() if shape[0] == owner)
        return min(filter(self._is_within_limits, islice(own, SHAPES_SEARCHED)), default=None)

    def _is_within_limits(self, sort_key: int) -> bool:
        return self.user_limit_in_the_way(self._jobs[sort_key & ID_MASK]) is None

    def urgency(self, owner: str, sort_key: int) -> Urgency:
        """Priority, then the owner's share, then whose turn it is, then the order of submission."""
        share = 0.0
        if self.queue.is_local:  # what a user has of this host says nothing about another system
            share = self._shares.in_slots(owner)
        rank = max(sort_key >> _ID_BITS, self.queue.highest_shared_rank)
        return Urgency(rank, share, self._shares.turns.last[owner], sort_key & ID_MASK)

    def contenders(self) -> list[Urgency]:
        """Each user's next job, in the order of their turns. Users who are at a limit have none."""
        next_keys = {owner: self._next_key_of(owner) for owner in self.ready_by_owner}
        return sorted(self.urgency(owner, key) for owner, key in next_keys.items() if key is not None)

    def head(self) -> int:
        """The ID of the ready job whose turn it is, while `can_dispatch`."""
        if len(self.ready_by_owner) == 1 and not self.queue.has_user_limits:
            (line,) = self.ready_by_owner.values()
            return line[0] & ID_MASK
        return self.contenders()[0].job_id

    def position(self, job: Job) -> int:
        """From 1: running jobs, paused ones, ready ones in dispatch order, then blocked ones."""
        ahead = 0
        if job.state is not State.RUNNING:
            ahead += len(self.running)
        if job.state not in STARTED:
            ahead += len(self.paused)
        if job.state is State.PENDING:
            return ahead + self._ready_ahead(job) + 1
        if job.state not in STARTED:
            ahead += sum(map(len, self.ready_by_owner.values()))
        return ahead + self._line_of(job).bisect_left(self._present_key(job)) + 1

    def _ready_ahead(self, job: Job) -> int:
        """An estimate: users take turns within a priority, and each turn adds a slot to the user's share."""
        sort_key = self._present_key(job)
        own_line = self.ready_by_owner[job.owner]
        ahead = own_line.bisect_left(sort_key)
        if len(self.ready_by_owner) == 1:
            return ahead
        level = self._level_of(sort_key)
        own_first = own_line.bisect_left(level.start)
        own_slots, own_tie_break = self._standing(job.owner, own_line[own_first])
        turn = own_slots + ahead - own_first
        for owner, line in self.ready_by_owner.items():
            if owner == job.owner:
                continue
            more_urgent = line.bisect_left(level.start)
            equally_urgent = line.bisect_left(level.stop) - more_urgent
            ahead += more_urgent
            if not equally_urgent:
                continue
            slots, tie_break = self._standing(owner, line[more_urgent])
            turns_before = turn - slots
            if tie_break < own_tie_break:
                turns_before += 1
            ahead += min(equally_urgent, max(0, turns_before))
        return ahead

    def _level_of(self, sort_key: int) -> range:
        """The sort keys whose priorities count as the same between users."""
        rank = sort_key >> _ID_BITS
        if rank <= self.queue.highest_shared_rank:
            return range(self.queue.highest_shared_rank + 1 << _ID_BITS)
        return range(rank << _ID_BITS, rank + 1 << _ID_BITS)

    def _standing(self, owner: str, sort_key: int) -> tuple[int, Urgency]:
        """The user's share in whole slots, and what decides between users who have as many."""
        urgency = self.urgency(owner, sort_key)
        fraction, whole = math.modf(urgency.share)
        return int(whole), urgency._replace(share=fraction)


def add_run(line: "SortedList[int]", first: int, count: int) -> None:
    """Add so many consecutive numbers."""
    if count == 1:
        line.add(first)
    else:
        line.update(range(first, first + count))


def _remove_from(lines: "dict[K, SortedList[int]]", key: K, sort_key: int) -> None:
    line = lines[key]
    line.remove(sort_key)
    if not line:
        del lines[key]
