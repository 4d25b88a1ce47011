"""When the clock alone may next change each job's state."""

import math

from sortedcontainers import SortedList

from jsim_provider.batch.job import Job


class Timers:
    """Kept apart by owner, so that one user's job is not late because a million of another's are due."""

    def __init__(self) -> None:
        self._by_owner: dict[str, SortedList[tuple[float, int]]] = {}

    def add(self, job: Job, count: int = 1) -> None:
        """With a count, also the jobs that follow it and differ from it only in their IDs."""
        assert job.wake_at is not None
        if job.owner not in self._by_owner:
            self._by_owner[job.owner] = SortedList()
        self._by_owner[job.owner].update((job.wake_at, job_id) for job_id in range(job.id, job.id + count))

    def remove(self, job: Job) -> None:
        """Give it the job as it was when it was added."""
        assert job.wake_at is not None
        timers = self._by_owner[job.owner]
        timers.remove((job.wake_at, job.id))
        if not timers:
            del self._by_owner[job.owner]

    @property
    def earliest(self) -> float:
        """Infinity if no job has a timer."""
        return min([timers[0][0] for timers in self._by_owner.values()], default=math.inf)

    def owners_due(self, now: float) -> list[str]:
        """The users who have a job whose time has come."""
        return [owner for owner, timers in self._by_owner.items() if timers[0][0] <= now]

    def first_due(self, owner: str, now: float) -> int | None:
        """The ID of the owner's job that has been due longest."""
        timers = self._by_owner.get(owner)
        if timers and timers[0][0] <= now:
            return timers[0][1]
        return None
