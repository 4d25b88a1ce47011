"""The order of one queue's unfinished jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import TypeVar

from sortedcontainers import SortedList

from jsim_provider.batch.job import STARTED, Job, State
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Amounts

# A job's sort key is one integer: the priority's rank above, the job's ID below.
_ID_BITS = 48
ID_MASK = (1 << _ID_BITS) - 1

# What decides whether a job can slip into a gap: its demand and its wall limit.
Shape = tuple[Amounts, int | None]
K = TypeVar("K", bound=Hashable)


class Shares:
    """How much of the host each user holds. Within a priority, whoever holds least goes next."""

    def __init__(self) -> None:
        self.cpus: Counter[str] = Counter()
        self._last_turn: Counter[str] = Counter()
        self._turns = 0

    def served(self, name: str) -> None:
        """Note a turn, which decides between those who hold the same."""
        self._turns += 1
        self._last_turn[name] = self._turns

    def claim(self, name: str) -> tuple[int, int]:
        """The lower, the sooner."""
        return self.cpus[name], self._last_turn[name]


class RunQueue:
    """Sorted lines of sort keys: running, paused, ready and blocked jobs."""

    def __init__(self, queue: Queue, shares: Shares, demand: Callable[[Job], Amounts]) -> None:
        self.queue = queue
        self._shares = shares
        self._demand = demand
        self.running: SortedList[int] = SortedList()
        self.paused: SortedList[int] = SortedList()  # or with a backend and not known to run
        self._blocked: SortedList[int] = SortedList()
        self.ready_by_owner: defaultdict[str, SortedList[int]] = defaultdict(SortedList)
        self.ready_by_shape: defaultdict[Shape, SortedList[int]] = defaultdict(SortedList)
        self.unfinished = 0
        self.busy: Busy | None = None  # why its backend last had no room
        # While the queue is reordered, some jobs still stand where an earlier scale of priorities put them.
        self.earlier_scales: list[Queue] = []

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
        if job.state is State.PENDING:
            add_run(self.ready_by_owner[job.owner], sort_key, count)
            add_run(self.ready_by_shape[self._shape(job)], sort_key, count)
        else:
            add_run(self._line_of(job), sort_key, count)

    def remove(self, job: Job) -> None:
        """Give it the job as it was when it was added."""
        self.unfinished -= 1
        sort_key = self._present_key(job)
        if job.state is State.PENDING:
            _remove_from(self.ready_by_owner, job.owner, sort_key)
            _remove_from(self.ready_by_shape, self._shape(job), sort_key)
        else:
            self._line_of(job).remove(sort_key)

    def _shape(self, job: Job) -> Shape:
        return self._demand(job), job.spec.wall_seconds

    def _line_of(self, job: Job) -> "SortedList[int]":
        if job.state is State.RUNNING:
            return self.running
        if job.state in STARTED:
            return self.paused
        if job.state is State.PENDING:
            return self.ready_by_owner[job.owner]
        return self._blocked

    @property
    def at_running_limit(self) -> bool:
        """Whether as many jobs have started as the queue allows."""
        limit = self.queue.max_running_jobs
        return bool(limit and len(self.running) + len(self.paused) >= limit)

    @property
    def can_dispatch(self) -> bool:
        """Whether a job is ready, and nothing about the queue keeps it from starting."""
        if self.earlier_scales:
            return False
        return bool(self.ready_by_owner) and self.queue.enabled and not self.at_running_limit

    def urgency(self, owner: str, sort_key: int) -> tuple[int, tuple[int, int], int]:
        """The lower, the sooner: priority, then the owner's share, then submission order."""
        return sort_key >> _ID_BITS, self._shares.claim(owner), sort_key

    def head(self) -> int:
        """The ID of the ready job whose turn it is."""
        return min(self.urgency(owner, line[0]) for owner, line in self.ready_by_owner.items())[2] & ID_MASK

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
        """Users take turns within a priority, and each turn adds a CPU to the user's share."""
        sort_key = self._present_key(job)
        own_line = self.ready_by_owner[job.owner]
        if len(self.ready_by_owner) == 1:
            return own_line.bisect_left(sort_key)
        rank_start, rank_end = sort_key & ~ID_MASK, sort_key | ID_MASK

        def tie_break(owner: str, line: "SortedList[int]") -> tuple[int, int]:
            return self._shares.claim(owner)[1], line[line.bisect_left(rank_start)]

        ahead = own_line.bisect_left(sort_key)
        turn = self._shares.cpus[job.owner] + ahead - own_line.bisect_left(rank_start)
        for owner, line in self.ready_by_owner.items():
            if owner == job.owner:
                continue
            more_urgent = line.bisect_left(rank_start)
            ahead += more_urgent
            equally_urgent = line.bisect_left(rank_end) - more_urgent
            if not equally_urgent:
                continue
            turns_before = turn - self._shares.cpus[owner]
            if tie_break(owner, line) < tie_break(job.owner, own_line):
                turns_before += 1
            ahead += min(equally_urgent, max(0, turns_before))
        return ahead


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
