"""Stands in for a backend that a queue names and that can't be loaded, so that the server serves the other queues."""

import time
from collections.abc import Sequence

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.protocol import Backend, BackendContext, Order
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job, Outcome, RemoteStatus, State
from jsim_provider.batch.placement import Busy
from jsim_provider.batch.queue import Queue
from jsim_provider.errors import UnsupportedError
from jsim_provider.formats.status_codes import Code


class MissingBackend(Backend):
    """Holds and cancellations are on disk, and the real backend gets them when it is back."""

    description = "Missing"

    def __init__(self, context: BackendContext, problem: str) -> None:
        super().__init__(context)
        self._problem = problem

    @override
    def reserve(self, job: Job, queue: Queue) -> Busy:
        return Busy(self._problem, is_outage=True)

    @override
    async def recover(self, started: Sequence[Order]) -> None:
        for order in started:
            job = order.job
            where = replace(job.where or RemoteStatus(), state=State.UNKNOWN, detail=self._problem)
            self.listener.progressed(job, where)

    @override
    def launch(self, order: Order) -> None:
        raise UnsupportedError(self._problem)

    @override
    def stop(self, job: Job) -> None:
        """A kill gives the job up."""
        if job.stop and job.stop.kill:
            now = time.time()
            where = job.where or RemoteStatus()
            cause = Cause(Code.ABANDONED, ("its backend was missing",), earlier=job.stop.cause)
            self.listener.ended(job, Outcome(where.running_since or now, now, cause=cause, host=where.host))

    @override
    def pause(self, job: Job) -> None:
        pass

    @override
    def resume(self, job: Job) -> None:
        pass

    @override
    def forget(self, job: Job) -> None:
        pass

    @override
    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        pass

    @override
    async def close(self) -> None:
        pass
