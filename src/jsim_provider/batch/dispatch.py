"""Which ready job starts next: turns among queues, and backfill around a job that must wait."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from jsim_provider.batch.job import Job, State
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.resources import Amounts, Resources, fits, minus, plus
from jsim_provider.batch.run_queue import ID_MASK, SHAPES_SEARCHED, RunQueue
from jsim_provider.batch.shares import Turns


def _overtakes(rival: Job, job: Job, queue: Queue) -> bool:
    """Whether the rival's priority puts it first."""
    rival_rank = queue.rank(rival.priority)
    if rival.owner != job.owner:
        rival_rank = max(rival_rank, queue.highest_shared_rank)
    return rival_rank < queue.rank(job.priority)


class Dispatcher:
    """Chooses among the local queues' ready jobs. It changes no job."""

    def __init__(self, jobs: Mapping[int, Job], run_queues: Mapping[str, RunQueue], resources: Resources) -> None:
        self._jobs = jobs
        self._run_queues = run_queues
        self._resources = resources
        self.cpus_by_queue: Counter[str] = Counter()
        self.queue_turns = Turns()
        # Each started job's holdings, with the time by which its wall limit or its estimate frees them.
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
            run_queues.sort(key=self._claim)
        head = self._head(run_queues)
        demand = self._resources.demand(head.spec)
        if fits(demand, free):
            self.reserved_for = None
            return head
        self.reserved_for = head.id
        return self._backfill(run_queues, *self._reservation(demand), now)

    def _claim(self, run_queue: RunQueue) -> tuple[int, int, int]:
        """The lower, the sooner: the CPUs that the queue holds, then whose turn it is, then the order of submission."""
        name = run_queue.queue.name
        return self.cpus_by_queue[name], self.queue_turns.last[name], run_queue.head()

    def upcoming(self, count: int) -> Iterator[Job]:
        """About so many local jobs that are likely to be the next."""
        local = [
            run_queue for run_queue in self._run_queues.values() if run_queue.queue.is_local and run_queue.queue.enabled
        ]
        lines = [line for run_queue in local for line in run_queue.ready_by_owner.values()]
        for line in lines:
            yield from (self._jobs[key & ID_MASK] for key in line[: math.ceil(count / len(lines))])

    def _head(self, run_queues: list[RunQueue]) -> Job:
        """A job that has begun to collect resources keeps its turn against smaller jobs of no higher priority."""
        reserved = self._jobs.get(self.reserved_for or 0)
        if not (reserved and reserved.state is State.PENDING and self._run_queues[reserved.queue] in run_queues):
            return self._jobs[run_queues[0].head()]
        run_queue = self._run_queues[reserved.queue]
        rival = self._jobs[run_queue.head()]
        if run_queue.user_limit_in_the_way(reserved) or _overtakes(rival, reserved, run_queue.queue):
            return rival
        if rival.owner != reserved.owner and self._is_as_large(rival, reserved):
            return rival
        return reserved

    def _is_as_large(self, rival: Job, job: Job) -> bool:
        """In the resource of which the job needs the largest part."""
        demand = self._resources.demand(job.spec)
        dominant = max(range(len(demand)), key=lambda index: demand[index] / self._resources.total[index])
        return self._resources.demand(rival.spec)[dominant] >= demand[dominant]

    def _reservation(self, demand: Amounts) -> tuple[float, Amounts]:
        """By when the demand is due to be met, and what will be spare then.

        Behind a job that has outrun its estimate that time is past, so no further estimate can delay the demand.
        """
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
            for (_, demand, *_), line in islice(run_queue.ready_by_shape.items(), SHAPES_SEARCHED):
                if not fits(demand, self._resources.free):
                    continue
                job = self._jobs[line[0] & ID_MASK]
                if run_queue.user_limit_in_the_way(job):
                    continue
                seconds = run_queue.queue.planned_seconds(job.spec)
                if fits(demand, spare) or (seconds is not None and now + seconds <= ready_at):
                    candidates.append((run_queue.urgency(job.owner, line[0])[:-1], line[0]))
            if candidates:
                return self._jobs[min(candidates)[1] & ID_MASK]
        return None
