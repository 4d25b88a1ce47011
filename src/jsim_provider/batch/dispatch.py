"""Which ready job starts next: turns among queues, and backfill around a job that must wait."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from jsim_provider.batch.job import Job, State
from jsim_provider.batch.resources import Amounts, Resources, fits, minus, plus
from jsim_provider.batch.run_queue import ID_MASK, RunQueue, Shares

# How far backfill looks in each queue, so that its cost does not grow with the backlog.
BACKFILL_SHAPES = 200


class Dispatcher:
    """Chooses among the local queues' ready jobs. It changes no job."""

    def __init__(self, jobs: Mapping[int, Job], run_queues: Mapping[str, RunQueue], resources: Resources) -> None:
        self._jobs = jobs
        self._run_queues = run_queues
        self._resources = resources
        self.queue_shares = Shares()
        # Each started job's holdings, with the time by which its wall limit frees them.
        self.holdings: dict[int, tuple[float, Amounts]] = {}
        self.reserved_for: int | None = None
        self.max_local_jobs = math.inf  # that the server can keep track of at once, however many slots there are

    @property
    def at_job_limit(self) -> bool:
        """Whether as many local jobs have started as the server can keep track of."""
        if len(self.holdings) < self.max_local_jobs:
            return False
        local = (run_queue for run_queue in self._run_queues.values() if run_queue.queue.is_local)
        return sum(len(run_queue.running) + len(run_queue.paused) for run_queue in local) >= self.max_local_jobs

    def next_job(self, now: float) -> Job | None:
        """The job to start now, if any. One whose turn it is and that does not fit becomes `reserved_for`."""
        free = self._resources.free
        if free[0] <= 0 or self.at_job_limit:
            return None
        run_queues = [
            run_queue for run_queue in self._run_queues.values() if run_queue.can_dispatch and run_queue.queue.is_local
        ]
        if not run_queues:
            self.reserved_for = None
            return None
        if len(run_queues) > 1:
            run_queues.sort(key=lambda run_queue: (self.queue_shares.claim(run_queue.queue.name), run_queue.head()))
        head = self._head(run_queues)
        demand = self._resources.demand(head.spec)
        if fits(demand, free):
            self.reserved_for = None
            return head
        self.reserved_for = head.id
        return self._backfill(run_queues, *self._reservation(demand), now)

    def upcoming(self, count: int) -> Iterator[Job]:
        """About so many local jobs that are likely to be the next."""
        local = [
            run_queue for run_queue in self._run_queues.values() if run_queue.queue.is_local and run_queue.queue.enabled
        ]
        lines = [line for run_queue in local for line in run_queue.ready_by_owner.values()]
        for line in lines:
            yield from (self._jobs[key & ID_MASK] for key in line[: math.ceil(count / len(lines))])

    def _head(self, run_queues: list[RunQueue]) -> Job:
        """A job that has begun to collect resources keeps its turn, unless a higher priority arrives."""
        reserved = self._jobs.get(self.reserved_for or 0)
        if not (reserved and reserved.state is State.PENDING and self._run_queues[reserved.queue] in run_queues):
            return self._jobs[run_queues[0].head()]
        run_queue = self._run_queues[reserved.queue]
        rival = self._jobs[run_queue.head()]
        if run_queue.queue.rank(rival.priority) < run_queue.queue.rank(reserved.priority):
            return rival
        return reserved

    def _reservation(self, demand: Amounts) -> tuple[float, Amounts]:
        """By when the demand is sure to be met, and what will be spare then."""
        available, ready_at = self._resources.free, math.inf
        # The sort is stable, so among jobs without a limit the oldest count as ending first.
        for ready_at, amounts in sorted(self.holdings.values(), key=lambda holding: holding[0]):  # noqa: B007
            available = plus(available, amounts)
            if fits(demand, available):
                break
        return ready_at, minus(available, demand)

    def _backfill(self, run_queues: Iterable[RunQueue], ready_at: float, spare: Amounts, now: float) -> Job | None:
        """The most urgent job that fits now and either ends in time or uses only what is spare."""
        for run_queue in run_queues:
            candidates = []
            for (demand, _), line in islice(run_queue.ready_by_shape.items(), BACKFILL_SHAPES):
                if not fits(demand, self._resources.free):
                    continue
                job = self._jobs[line[0] & ID_MASK]
                limit = run_queue.queue.wall_limit(job.spec)
                if fits(demand, spare) or (limit is not None and now + limit <= ready_at):
                    candidates.append(run_queue.urgency(job.owner, line[0]))
            if candidates:
                return self._jobs[min(candidates)[2] & ID_MASK]
        return None
