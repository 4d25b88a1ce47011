"""The associations of a watched cluster's queues and jobs."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

from jsim_provider.backends.cluster.nodes import Node
from jsim_provider.backends.cluster.survey import WatchedJob, WatchedQueue
from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Request, Scan
from jsim_provider.providers.watched import WatchedJobProvider


class WatchedOwningQueueProvider(Association):
    """A queue, then its jobs."""

    def columns(self) -> Mapping[str, Any]:
        """With the job's place among those that wait."""
        jobs = cast(WatchedJobProvider, self.ends[1])
        return {**super().columns(), "QueuePosition": lambda pair: jobs.position(pair[1])}

    def joins(self, first: WatchedQueue, second: WatchedJob) -> bool:
        """Whether the job is in that queue."""
        return first.name == second.queue

    def partners(self, request: Request, side: int, row: Any) -> list[Scan]:
        """A queue's jobs come from its own scan, without a search of the others."""
        if side == 1:
            return super().partners(request, side, row)
        return [cast(WatchedJobProvider, self.ends[1]).scan_in(request, row)]


class WatchedServicingQueueProvider(Association):
    """An operating system, then a queue."""

    def joins(self, first: object, second: WatchedQueue) -> bool:
        """Whether it is that of a node which serves the queue."""
        return isinstance(first, Node) and first.cluster == second.cluster and second.own_name in first.queues


class WatchedServicingJobProvider(Association):
    """An operating system, then a job that runs there."""

    def _jobs_on(self, system: object) -> list[WatchedJob]:
        if not isinstance(system, Node):
            return []
        return cast(WatchedJobProvider, self.ends[1]).running_on(system)

    def joins(self, first: object, second: WatchedJob) -> bool:
        """Whether it is that of one of the job's nodes."""
        return second in self._jobs_on(first)

    def partners(self, request: Request, side: int, row: Any) -> list[Scan]:
        """A node's jobs come from an index."""
        if side == 1:
            return super().partners(request, side, row)
        jobs = cast(WatchedJobProvider, self.ends[1])
        return [jobs.scan_of(partial(jobs.seen_among, request.caller, self._jobs_on(row)))]
