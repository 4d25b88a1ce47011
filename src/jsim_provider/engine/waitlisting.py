"""Giving runners their next jobs ahead of time, while the short jobs of one array have the host to themselves.

A slot then loses no time between two jobs, and the server deals with many ends at once. A waitlisted job still waits,
but may start at any moment. So it is recalled before anything is done to it, and those that have started are told
to the batch system first.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from jsim_provider.backends.local.waitlists import Waitlists
from jsim_provider.backends.protocol import Order
from jsim_provider.batch.job import Job
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.states import Attempt, Running
from jsim_provider.batch.succession import predecessors, successors, unrivalled_queue
from jsim_provider.batch.system import BatchSystem
from jsim_provider.engine.backends import Backends
from jsim_provider.engine.clearance import HORIZON_SECONDS, Clearance
from jsim_provider.errors import JsimError
from jsim_provider.host.clock import Clock

_LONGEST_WAIT_SECONDS = 2 * HORIZON_SECONDS


class Waitlisting:
    """Only jobs that are cleared to start are waitlisted, so a crash needs nothing more."""

    def __init__(self, system: BatchSystem, backends: Backends, clearance: Clearance, clock: Clock) -> None:
        self._system = system
        self._backends = backends
        self._clearance = clearance
        self._clock = clock
        self._waitlists: Waitlists | None = None
        self._are_jobs_short = False
        self.jobs: dict[int, Job] = {}  # as started ones, dated when they were waitlisted; the oldest first

    def start(self) -> None:
        """Call it once the backends are loaded. One that only simulates jobs has no waitlists."""
        self._waitlists = getattr(self._backends["local"], "waitlists", None)
        if self._waitlists:
            self._waitlists.on_start = self._note_start
            self.jobs = self._waitlists.jobs
            self._system.job_table.waitlisted = self.jobs

    def note_ending(self, job_id: int, now: float) -> None:
        """Call it before the batch system hears of the end. On many slots, long jobs end often too."""
        self._are_jobs_short = now - self._system.jobs[job_id].changed_at < _LONGEST_WAIT_SECONDS

    def extend(self) -> None:
        """Call it when a commit has cleared more jobs."""
        now = self._clock.now()
        self.review(now)
        if not self._are_jobs_short:
            return
        run_queue = unrivalled_queue(self._system, now)
        if not (run_queue and self._waitlists):
            return
        young = [job for job in predecessors(self._system, run_queue) if now - job.changed_at < HORIZON_SECONDS]
        if young:
            self._waitlists.extend(young, self._orders(successors(self._system, run_queue), run_queue.queue, now))

    def _orders(self, jobs: Iterable[Job], queue: Queue, now: float) -> Iterator[Order]:
        """None is passed over. The first that can't be waitlisted gets a launch of its own, in its turn."""
        phase = Running(Attempt(now))
        for job in jobs:
            if job.id in self.jobs:
                continue
            if not self._clearance.has_cleared(job) or job.submission.spec.delegation:
                return
            try:
                yield self._backends.order_to_launch(replace(job, phase=phase, changed_at=now), queue)
            except JsimError:
                return

    def _note_start(self, job: Job, at: float) -> None:
        """`at` is by the host's clock, which need not be the engine's."""
        self._system.presume_started(job.id, max(job.changed_at, min(at, self._clock.now())))

    def collect(self) -> None:
        """Tell the batch system of the jobs that have started and ended."""
        if self.jobs and self._waitlists:
            self._waitlists.collect()

    def recall(self) -> None:
        """As `collect`, and from now on any job may be changed. That holds until the next `await`."""
        if self.jobs and self._waitlists:
            self._waitlists.recall()

    def review(self, now: float) -> None:
        """Call it before the batch system advances."""
        self.collect()
        if not self.jobs:
            return
        oldest = next(iter(self.jobs.values()))
        if not (0 <= now - oldest.changed_at < _LONGEST_WAIT_SECONDS and unrivalled_queue(self._system, now)):
            self.recall()

    def recall_unless_cleared(self) -> None:
        """Call it when the clearance is renewed. What it finds to have started must go into the same commit."""
        if not all(self._clearance.has_cleared(self._system.jobs[job_id]) for job_id in self.jobs):
            self.recall()
