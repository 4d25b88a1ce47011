"""Staging around any backend: stage in, let the backend run the job, stage out, and only then report its end.

Nothing here is saved. After a crash in stage-in the backend says that the job never started, and after one
in stage-out it reports the same outcome again, because it has not been told to forget it.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from jsim_provider.backends.local.confinement import has_checkpoint
from jsim_provider.backends.protocol import STREAMS, Backend, BackendContext, Order, Usage
from jsim_provider.backends.tasks import start_task
from jsim_provider.batch.causes import Cause, failure
from jsim_provider.batch.endings import has_moved
from jsim_provider.batch.features import is_staged
from jsim_provider.batch.job import PAUSED, Job, Outcome, RemoteStatus, Stop
from jsim_provider.batch.queue import Queue
from jsim_provider.batch.reasons import ending_of_attempt
from jsim_provider.batch.transfers import SCHEMES
from jsim_provider.errors import JsimError, described
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.files import JobFolders
from jsim_provider.staging.as_owner import NoWorkerError
from jsim_provider.staging.staging import Staging

FEATURES = frozenset({"staging", "FileSweep", *(f"transfer:{scheme}" for scheme in SCHEMES)})
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 15


@dataclass
class _Attempt:
    order: Order
    stop: Stop | None = None
    is_with_backend: bool = False
    outcome: Outcome | None = None  # the backend's
    activity: Cause | None = None
    transfer: asyncio.Task[Any] | None = None  # the one that a stop interrupts
    may_start: asyncio.Event = field(default_factory=asyncio.Event)


class StagedBackend:
    """Stands in for `inner`, to the engine, and for the engine, to `inner`. What it lacks is `inner`'s own."""

    def __init__(self, factory: Callable[[BackendContext], Backend], context: BackendContext, staging: Staging) -> None:
        self._context = context
        self._engine = context.listener
        self._staging = staging
        self._attempts: dict[int, _Attempt] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = False
        self.inner = factory(context._replace(listener=self))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    @cached_property
    def features(self) -> frozenset[str]:
        """The backend's own, and each kind of transfer that this host can make."""
        staging_features = FEATURES
        if not shutil.which("globus-url-copy"):
            staging_features -= {"transfer:gsiftp"}
        return self.inner.features | staging_features

    # From the engine

    async def recover(self, started: Sequence[Order]) -> None:
        """The backend is asked about every job, also one that was still being staged in."""
        orders = []
        for order in started:
            if is_staged(order.spec):
                self._attempts[order.job.id] = _Attempt(order, order.job.stop, is_with_backend=True)
                with suppress(JsimError, OSError):  # stage-out will meet the same failure, and report it
                    order = _placed(order, await self._staging.places(order.job, order.spec))
            orders.append(order)
        await self.inner.recover(orders)

    def launch(self, order: Order) -> None:
        """The backend gets the job once its files are in place."""
        if not is_staged(order.spec):
            self.inner.launch(order)
            return
        attempt = _Attempt(order)
        self._attempts[order.job.id] = attempt
        if order.job.state not in PAUSED:
            attempt.may_start.set()
        self._spawn(self._begin(attempt))

    def _staging_now(self, job: Job) -> _Attempt | None:
        attempt = self._attempts.get(job.id)
        if attempt is None or attempt.is_with_backend:
            return None
        return attempt

    def pause(self, job: Job) -> None:
        """A transfer goes on, but the program does not start."""
        attempt = self._staging_now(job)
        if attempt:
            attempt.may_start.clear()
        else:
            self.inner.pause(job)

    def resume(self, job: Job) -> None:
        """A job that was paused during its stage-in may start now."""
        attempt = self._staging_now(job)
        if attempt:
            attempt.may_start.set()
        else:
            self.inner.resume(job)

    def stop(self, job: Job) -> None:
        """A transfer under way is cut short, and no further one begins."""
        attempt = self._attempts.get(job.id)
        if attempt:
            attempt.stop = job.stop
            attempt.may_start.set()
            if attempt.transfer:
                attempt.transfer.cancel()
        if not self._staging_now(job):
            self.inner.stop(job)

    def reprioritize(self, job: Job, queue: Queue) -> None:
        """A job that is being staged in reaches the backend with its new priority."""
        attempt = self._staging_now(job)
        if attempt:
            attempt.order = attempt.order._replace(job=job, queue=queue)
        else:
            self.inner.reprioritize(job, queue)

    def set_wall_limit(self, order: Order) -> None:
        """A job that is being staged in reaches the backend with its new limit."""
        attempt = self._staging_now(order.job)
        if attempt:
            spec = replace(attempt.order.spec, wall_seconds=order.spec.wall_seconds)
            attempt.order = attempt.order._replace(spec=spec)
        else:
            self.inner.set_wall_limit(order)

    def forget(self, job: Job) -> None:
        """Only now may the backend drop the result, for stage-out is over."""
        self._attempts.pop(job.id, None)
        self.inner.forget(job)

    def usage(self, job: Job) -> Usage:
        """During stage-out, what the program used in all."""
        attempt = self._staging_now(job)
        if attempt is None:
            return self.inner.usage(job)
        if attempt.outcome is None:
            return Usage()
        return Usage(attempt.outcome.cpu_milliseconds, attempt.outcome.peak_memory)

    def activity(self, job: Job) -> Cause | None:
        """The progress of a transfer, while there is one."""
        attempt = self._staging_now(job)
        if attempt:
            return attempt.activity
        return self.inner.activity(job)

    async def refresh_output(self, job: Job) -> None:
        """While files are staged, no output is being written."""
        if not self._staging_now(job):
            await self.inner.refresh_output(job)

    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        """While files are staged, the reader is woken when the program is launched or the attempt ends."""
        if not self._staging_now(job):
            self.inner.watch_output(job, stream, offset)

    async def close(self) -> None:
        """Transfers are cut short. The next server makes them again."""
        self._closing = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.inner.close()

    # From the backend

    def ended(self, job: Job, outcome: Outcome) -> None:
        """The engine hears of it after stage-out, which may fail the job."""
        attempt = self._attempts.get(job.id)
        if attempt:
            attempt.is_with_backend = False
            attempt.outcome = outcome
            self._engine.output_written(job)
            self._spawn(self._finish(attempt, outcome))
        else:
            self._engine.ended(job, outcome)

    def progressed(self, job: Job, where: RemoteStatus) -> None:
        """Passed on as it is."""
        self._engine.progressed(job, where)

    def never_started(self, job: Job) -> None:
        """Passed on, so that the next launch stages in afresh."""
        self._engine.never_started(job)

    def output_written(self, job: Job) -> None:
        """Passed on as it is."""
        self._engine.output_written(job)

    def has_room(self) -> None:
        """Passed on as it is."""
        self._engine.has_room()

    # The two phases

    def _spawn(self, phase: Coroutine[Any, Any, None]) -> None:
        if self._closing:
            phase.close()
            return
        task = start_task(phase)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _transfer(self, attempt: _Attempt, doing: str, action: Callable[..., Coroutine[Any, Any, Any]]) -> Any:
        """None if the job was stopped."""

        def report(words: str) -> None:
            attempt.activity = Cause(Code.STAGING, (doing,), words)

        if attempt.stop:
            return None
        attempt.activity = Cause(Code.STAGING, (doing,))
        attempt.transfer = asyncio.create_task(
            _once_workers_start(attempt, doing, partial(action, attempt.order, report))
        )
        try:
            return await attempt.transfer
        except asyncio.CancelledError:
            if self._closing:
                raise
            return None
        finally:
            attempt.transfer = None

    async def _begin(self, attempt: _Attempt) -> None:
        job = attempt.order.job
        began = time.time()
        code_of_failure = Code.STAGE_IN_FAILED
        try:
            if job.counted_attempts and job.outcomes[-1].exit_code == 0 and is_undelivered(job.outcomes[-1]):
                # The program did its work, so a retry only delivers it.
                await asyncio.to_thread(self._carry_output_over, job)
                await self._finish(attempt, replace(job.outcomes[-1], cause=None))
                return
            is_moving = bool(job.outcomes) and has_moved(job.outcomes[-1])
            if is_moving or has_checkpoint(self._context.folder, job):  # it goes on with its files as it left them
                places = await self._staging.places(job, attempt.order.spec)
            else:
                places = await self._transfer(attempt, "Staging in", self._staging.stage_in)
            while not (attempt.may_start.is_set() or attempt.stop):
                await attempt.may_start.wait()
            if attempt.stop:
                self._engine.ended(job, Outcome(began, time.time(), cause=attempt.stop.cause))
                return
            if not attempt.order.spec.executable:
                await self._finish(attempt, Outcome(began, time.time(), exit_code=0))
                return
            code_of_failure = Code.START_FAILED
            attempt.is_with_backend = True
            self.inner.launch(_placed(attempt.order, places))
            self._engine.output_written(job)  # so that whoever waits for output asks the backend
        except Exception as error:  # whatever it is, the job must not stay running for ever
            self._engine.ended(job, Outcome(began, time.time(), cause=failure(code_of_failure, described(error))))

    def _carry_output_over(self, job: Job) -> None:
        for stream in STREAMS:
            with suppress(FileNotFoundError, FileExistsError):
                earlier = self._context.folder.output_file(job.id, job.attempt - 1, stream)
                os.link(earlier, self._context.folder.output_file(job.id, job.attempt, stream))

    async def _finish(self, attempt: _Attempt, outcome: Outcome) -> None:
        job = attempt.order.job
        spec = attempt.order.spec
        succeeded = outcome.exit_code == 0 and outcome.cause is None
        ran = outcome.exit_code is not None or outcome.signal is not None
        has_targets = any(file.targets for file in spec.transfers)
        try:
            if not attempt.stop and (succeeded or (ran and job.attempt >= job.last_allowed_attempt)):
                await self._transfer(attempt, "Staging out", self._staging.stage_out)
            elif attempt.stop or not has_moved(outcome):
                await _once_workers_start(attempt, "Tidying up", partial(self._staging.tidy, attempt.order))
        except Exception as error:
            cause = failure(Code.STAGE_OUT_FAILED, described(error))
            if not succeeded:
                cause = replace(cause, earlier=ending_of_attempt(outcome))
            if not attempt.stop:
                outcome = replace(outcome, cause=cause)
        if attempt.stop and succeeded and has_targets:
            outcome = replace(outcome, cause=attempt.stop.cause)
        if has_targets:
            outcome = replace(outcome, finished_at=time.time())
        self._engine.ended(job, outcome)


async def _once_workers_start(attempt: _Attempt, doing: str, action: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    """That jsim is being reinstalled is no fault of the job's, so it waits until it is stopped."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            return await action()
        except NoWorkerError as error:
            if attempt.stop:
                raise
            attempt.activity = Cause(Code.STAGING, (doing,), f"waiting, because {error}")
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def is_undelivered(outcome: Outcome) -> bool:
    """Whether nothing went wrong in an attempt but its stage-out."""
    return outcome.cause is not None and outcome.cause.code is Code.STAGE_OUT_FAILED and outcome.cause.earlier is None


def _placed(order: Order, places: JobFolders) -> Order:
    spec = replace(order.spec, working_directory=os.fsencode(places.folder), transfers=(), substitutions=())
    sandbox = None
    if places.sandbox:
        sandbox = os.fsencode(places.sandbox)
    return order._replace(spec=spec, sandbox=sandbox)
