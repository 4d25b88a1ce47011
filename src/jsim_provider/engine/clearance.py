"""Clearing the next few jobs to start without a commit each, while jobs end many times a second.

A launch must be on disk before it happens, or a power failure could make the job run twice. So each commit also
saves which jobs may start before the next. After a crash these count as started, and their runners' records tell
which of them were.
"""

import math
from collections import deque
from functools import partial
from itertools import islice

from msgspec import Struct

from jsim_provider.batch.features import is_staged
from jsim_provider.batch.job import Job, State
from jsim_provider.batch.job_table import Change
from jsim_provider.batch.system import BatchSystem
from jsim_provider.engine.journal import Journal
from jsim_provider.store.store import Store

# After a power failure nobody can tell whether a cleared job ran, so only those are cleared that are about to.
HORIZON_SECONDS = 0.025
_FEWEST = 3
MOST_CLEARED = 64
_KIND = "cleared"


class Cleared(Struct):
    """The stored record of which jobs may have started since a time."""

    since: float = 0.0
    jobs: list[int] = []


def _is_simple(job: Job) -> bool:
    """Whether its ID is all that a new server needs to take it up."""
    spec = job.submission.spec
    if job.revision:
        return False
    return not (job.outcomes or spec.resources or spec.fault_tolerance or is_staged(spec))


class Clearance:
    """Clears about as many jobs as ended in the last moments."""

    def __init__(self, system: BatchSystem, journal: Journal, store: Store) -> None:
        self._system = system
        self._journal = journal
        self.stored = next(iter(store.documents(_KIND, Cleared)), Cleared())
        self._standing: dict[int, Job] = {}  # cleared both on disk and in the commit under way
        self._endings: deque[float] = deque(maxlen=MOST_CLEARED)

    def note_ending(self, now: float) -> None:
        """Count the end of an attempt."""
        self._endings.append(now)

    def covered(self, changes: list[Change]) -> set[int]:
        """The jobs that these changes start, and that may start at once."""
        if not self._standing:
            return set()
        return {
            after.id
            for before, after in changes
            if after and after.state is State.RUNNING and before and self.has_cleared(before)
        }

    def has_cleared(self, job: Job) -> bool:
        """Whether this pending job may start at once."""
        return self._standing.get(job.id) is job and not self._journal.failure

    @property
    def expires_at(self) -> float:
        """When the stored record must be renewed or withdrawn."""
        if not self.stored.jobs:
            return math.inf
        return self.stored.since + HORIZON_SECONDS

    def is_due(self, now: float) -> bool:
        """Whether a commit is needed for the sake of the record alone."""
        return bool(self.stored.jobs) and (self._system.draining or not self.stored.since <= now < self.expires_at)

    def renew(self, now: float) -> None:
        """Call it as a transaction closes."""
        while self._endings and not 0 <= now - self._endings[0] < HORIZON_SECONDS:
            self._endings.popleft()
        jobs = {}
        if len(self._endings) >= _FEWEST and not self._system.draining:
            upcoming = self._system.job_table.dispatcher.upcoming(self._number_to_clear())
            jobs = {job.id: job for job in islice(upcoming, MOST_CLEARED) if _is_simple(job)}
        if jobs or self.stored.jobs:
            self.stored = Cleared(now, list(jobs))
            self._standing = {number: job for number, job in self._standing.items() if jobs.get(number) is job}
            self._journal.put_document(_KIND, "", self.stored)
            self._journal.after_commit(partial(setattr, self, "_standing", jobs))

    def _number_to_clear(self) -> int:
        """Waitlists get as many again in reserve, for one that runs out ends them all."""
        waitlisted = len(self._system.job_table.waitlisted)
        if not waitlisted:
            return len(self._endings)
        return max(2 * len(self._endings), waitlisted)
