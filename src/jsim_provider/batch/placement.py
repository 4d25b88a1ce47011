"""What the batch rules ask about the hosts behind a queue."""

from typing import NamedTuple, Protocol

from jsim_provider.batch.job import Job
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.spec import JobSpec


class Busy(NamedTuple):
    """A backend has no room for another job just now."""

    reason: str  # completes "Waiting: …"; every viewer sees it
    is_outage: bool = False  # no job's end will make room


class Hosts(Protocol):
    """The backends, as the rules see them. All calls answer at once, from what is known."""

    def obstacle(self, job: Job, queue: Queue) -> str | None:
        """Why no host meets the job's requirements just now."""

    def reserve(self, job: Job, queue: Queue) -> str | Busy | None:
        """For a queue that is not local: the host chosen, if that is ours to choose, or why there is no room."""

    def takes_whole(self, spec: JobSpec, queue: Queue) -> bool:
        """For a queue that is not local: whether one instruction can launch all the jobs of this array."""
