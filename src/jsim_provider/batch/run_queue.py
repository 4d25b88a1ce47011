"""The order of one queue's unfinished jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from typing import TypeVar

from sortedcontainers import SortedList

from jsim_provider.batch.job import STARTED, Job, State
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Amounts

# A place in line is one integer: the priority's rank above, the job's ID below.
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
        self._turns += 1
        self._last_turn[name] = self._turns

    def claim(self, name: str) -> tuple[int, int]:
        """The lower, the sooner."""
        return self.cpus[name], self._last_turn[name]


class RunQueue:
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

    def place(self, job: Job) -> int:
        return self.queue.rank(job.priority) << _ID_BITS | job.id

    def _place_taken(self, job: Job) -> int:
        """Where a job of this queue stands now."""
        for queue in self.earlier_scales:
            place = queue.rank(job.priority) << _ID_BITS | job.id
            line = self.ready_by_owner[job.owner] if job.state is State.PENDING else self._line_of(job)
            if place in line:
                return place
        return self.place(job)

    def add(self, job: Job, count: int = 1) -> None:
        """With a count, also the jobs that follow it and differ from it only in their IDs."""
        self.unfinished += count
        place = self.place(job)
        if job.state is State.PENDING:
            add_run(self.ready_by_owner[job.owner], place, count)
            add_run(self.ready_by_shape[self._shape(job)], place, count)
        else:
            add_run(self._line_of(job), place, count)

    def remove(self, job: Job) -> None:
        self.unfinished -= 1
        place = self._place_taken(job)
        if job.state is State.PENDING:
            _remove_from(self.ready_by_owner, job.owner, place)
            _remove_from(self.ready_by_shape, self._shape(job), place)
        else:
            self._line_of(job).remove(place)

    def _shape(self, job: Job) -> Shape:
        return self._demand(job), job.spec.wall_seconds

    def _line_of(self, job: Job) -> "SortedList[int]":
        if job.state is State.RUNNING:
            return self.running
        return self.paused if job.state in STARTED else self._blocked

    @property
    def at_running_limit(self) -> bool:
        limit = self.queue.max_running_jobs
        return bool(limit and len(self.running) + len(self.paused) >= limit)

    @property
    def can_dispatch(self) -> bool:
        if self.earlier_scales:
            return False
        return bool(self.ready_by_owner) and self.queue.enabled and not self.at_running_limit

    def urgency(self, owner: str, place: int) -> tuple[int, tuple[int, int], int]:
        """The lower, the sooner: priority, then the owner's share, then submission order."""
        return place >> _ID_BITS, self._shares.claim(owner), place

    def head(self) -> int:
        """The ID of the ready job whose turn it is."""
        return min(self.urgency(owner, line[0]) for owner, line in self.ready_by_owner.items())[2] & ID_MASK

    def position(self, job: Job) -> int:
        """From 1: running jobs, paused ones, ready ones in dispatch order, then blocked ones."""
        ahead = 0 if job.state is State.RUNNING else len(self.running)
        if job.state not in STARTED:
            ahead += len(self.paused)
        if job.state is State.PENDING:
            return ahead + self._ready_ahead(job) + 1
        if job.state not in STARTED:
            ahead += sum(map(len, self.ready_by_owner.values()))
        return ahead + self._line_of(job).bisect_left(self._place_taken(job)) + 1

    def _ready_ahead(self, job: Job) -> int:
        """Users take turns within a priority, and each turn adds a CPU to the user's share."""
        place = self._place_taken(job)
        own_line = self.ready_by_owner[job.owner]
        if len(self.ready_by_owner) == 1:
            return own_line.bisect_left(place)
        rank_start, rank_end = place & ~ID_MASK, place | ID_MASK

        def tie_break(owner: str, line: "SortedList[int]") -> tuple[int, int]:
            return self._shares.claim(owner)[1], line[line.bisect_left(rank_start)]

        ahead = own_line.bisect_left(place)
        turn = self._shares.cpus[job.owner] + ahead - own_line.bisect_left(rank_start)
        for owner, line in self.ready_by_owner.items():
            if owner == job.owner:
                continue
            more_urgent = line.bisect_left(rank_start)
            ahead += more_urgent
            if equally_urgent := line.bisect_left(rank_end) - more_urgent:
                wins_ties = tie_break(owner, line) < tie_break(job.owner, own_line)
                ahead += min(equally_urgent, max(0, turn - self._shares.cpus[owner] + wins_ties))
        return ahead


def add_run(line: "SortedList[int]", first: int, count: int) -> None:
    if count == 1:
        line.add(first)
    else:
        line.update(range(first, first + count))


def _remove_from(lines: "dict[K, SortedList[int]]", key: K, place: int) -> None:
    line = lines[key]
    line.remove(place)
    if not line:
        del lines[key]
