"""What backends share that follow each attempt over a network: a task for it, its output, and outages."""

import asyncio
import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace
from typing_extensions import override

from jsim_provider.backends.attempt import disk_reserve, output_limit, without_last_output
from jsim_provider.backends.protocol import STREAMS, Backend, BackendContext, Order, Usage
from jsim_provider.backends.tasks import fault_in_words, start_task
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import PAUSED, Job, Outcome, RemoteStatus, State, Stop
from jsim_provider.batch.queue import Queue
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.formats.status_codes import Code
from jsim_provider.host.disk import NO_ROOM, require_room, reserve_for_output, sync
from jsim_provider.state_folder import StateFolder

logger = logging.getLogger(__name__)

CHUNK_BYTES = 1024 * 1024
_WATCH_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_REFRESH_SECONDS = 2.0


class OutOfReachError(JsimError):
    """What was asked may or may not have been done."""


class NeverSentError(Exception):
    """The other side is sure not to have the job, and never will."""


def server_identity(folder: StateFolder) -> str:
    """Tells this server from every other, whatever its address."""
    return folder.identity.read_text()


def queue_options(queue: Queue, known: Collection[str]) -> dict[str, str]:
    """A queue's `NAME=value` options by name. Raises InvalidError for one that is not among the `known`."""
    options = {}
    for option in queue.backend_options:
        name, equals, value = option.partition("=")
        if not equals or name not in known:
            names = " and ".join(f"{each}=" for each in known)
            raise InvalidError(f"The backend {queue.backend!r} has no option {option[:80]!r}; it has {names}")
        options[name] = value
    return options


class RemoteAttempt(ABC):
    """Follows one attempt in a task of its own, which calls `advance` until that gives an outcome, through outages."""

    poll_seconds: float | None = None  # None: only when nudged

    def __init__(self, order: Order, context: BackendContext, is_new: bool) -> None:
        self.order = order
        job = order.job
        self.job = job
        self.context = context
        # The time is part of it because an attempt that never started is launched again under its number.
        self.name = f"{job.id}.{job.attempt}.{round((job.started_at or 0) * 1e6)}"
        self.where = job.where or RemoteStatus()
        self.may_be_there = not is_new
        self.stop = job.stop
        self.paused = job.state in PAUSED
        self.usage = Usage()
        self.watched: set[str] = set()
        self.nudge = asyncio.Event()
        self._copying = asyncio.Lock()
        self._most_output, self._flood_cause = output_limit(context.config)
        self._lacks_room = False  # on the disk here, for output that is still on the other side
        self._reached_at = time.monotonic()
        self.task = start_task(self._follow())

    @abstractmethod
    async def advance(self) -> Outcome | None:
        """Bring the other side into line with `stop` and `paused`. Set `may_be_there` before sending the job."""

    @abstractmethod
    async def read(self, stream: str, offset: int) -> bytes:
        """At most CHUNK_BYTES of output, and fewer only if there is no more yet."""

    def release(self) -> None:
        """Its end is on disk."""

    def report(self, **news: Any) -> None:
        """Change these fields of the job's RemoteStatus, and tell the listener."""
        self.where = replace(self.where, **news)
        self.context.listener.progressed(self.job, self.where)

    def without_result(self, cause: Cause) -> Outcome:
        """The outcome of an attempt that ends now, with no exit status."""
        now = time.time()
        started = self.where.running_since or now
        return Outcome(started, now, cpu_milliseconds=self.usage.cpu_milliseconds, cause=cause, host=self.where.host)

    async def _follow(self) -> None:
        listener = self.context.listener
        while self.may_be_there or not self.stop:
            self.nudge.clear()
            try:
                outcome = await self._step()
                self._reached_at = time.monotonic()
                delay = self.seconds_to_next_step()
            except NeverSentError:
                break
            except JsimError as error:
                if not self.may_be_there:
                    await asyncio.sleep(_RETRY_SECONDS)  # it may be launched again at once
                    break
                outcome = self._wait_out(error)
                delay = _RETRY_SECONDS
            except Exception as error:  # the result is still there to be fetched
                logger.exception("Job %d can't be followed", self.job.id)
                outcome = self._wait_out(error)
                delay = _RETRY_SECONDS * 10
            if outcome:
                listener.ended(self.job, outcome)
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self.nudge.wait()
        listener.never_started(self.job)

    def seconds_to_next_step(self) -> float | None:
        """Unless it is nudged first. None is for as long as it is not."""
        if self._lacks_room:
            return _RETRY_SECONDS
        if self.watched:
            return _WATCH_SECONDS
        return self.poll_seconds

    async def _step(self) -> Outcome | None:
        outcome = await self.advance()
        self._lacks_room = False
        if outcome:
            await self.copy_output(STREAMS)
            if self._lacks_room:
                stop_cause = outcome.cause
                if self.stop:
                    stop_cause = self.stop.cause
                if stop_cause is None:
                    # A short job may never have been seen to run, and only a running job's status shows its activity.
                    self.report(state=State.RUNNING, detail=None, host=outcome.host, running_since=outcome.started_at)
                    return None
                outcome = without_last_output(outcome, stop_cause)
            files = [self.output_file(stream) for stream in STREAMS if self.copied(stream)]
            if files:
                await asyncio.to_thread(sync, *files)
            if self._room() < 0 and not outcome.cause:
                return replace(outcome, cause=self._flood_cause)
        elif self.watched:
            await self.copy_output(tuple(self.watched))
        return outcome

    def _wait_out(self, error: Exception) -> Outcome | None:
        if self.where.state is not State.UNKNOWN:
            self._reached_at = time.monotonic()
        self.report(state=State.UNKNOWN, detail=fault_in_words(error))
        outage_seconds = time.monotonic() - self._reached_at
        if self.stop and self.stop.kill and outage_seconds >= self.context.config.hosts.give_up_after:
            return self.without_result(Cause(Code.ABANDONED, ("out of reach",), earlier=self.stop.cause))
        return None

    @property
    def activity(self) -> Cause | None:
        """News for the status of the running job."""
        if self._lacks_room:
            return Cause(Code.OUTPUT_WAITS)
        return None

    def output_file(self, stream: str) -> str:
        """The path of this host's copy of a stream."""
        return self.context.folder.output_file(self.job.id, self.job.attempt, stream)

    def copied(self, stream: str) -> int:
        """How many bytes of a stream are here already."""
        try:
            return os.path.getsize(self.output_file(stream))
        except FileNotFoundError:
            return 0

    def _room(self) -> int:
        return self._most_output - sum(map(self.copied, STREAMS))

    async def copy_output(self, streams: Sequence[str]) -> None:
        """Fetch what is new, as far as the output limit and the disk allow. Cancelling it loses no chunk."""
        for stream in streams:
            is_full = True
            while is_full:
                is_full = await asyncio.shield(self._copy_chunk(stream))

    async def _copy_chunk(self, stream: str) -> bool:
        async with self._copying:
            room = self._room()
            if room < 0:  # whatever the other side allows, the disk here is ours
                if not self.stop:
                    self.stop = Stop(self._flood_cause, kill=True)
                    self.nudge.set()
                return False
            chunk = await self.read(stream, self.copied(stream))
            if chunk:
                reserve = reserve_for_output(disk_reserve(self.context.config), self.copied(stream) + len(chunk))
                try:
                    await asyncio.to_thread(_append, self.output_file(stream), chunk[: room + 1], reserve)
                except OSError as error:
                    if error.errno not in NO_ROOM:
                        raise
                    self._lacks_room = True
                    return False
                self.watched.discard(stream)
                self.context.listener.output_written(self.job)
            return len(chunk) == CHUNK_BYTES or len(chunk) > room


def _append(path: str, chunk: bytes, reserve: int) -> None:
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    require_room(os.path.dirname(path), len(chunk), reserve)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
        file.write(chunk)


class RemoteBackend(Backend):
    """A backend that only has to say, in `follow`, how one attempt is followed. It passes instructions on to that."""

    def __init__(self, context: BackendContext) -> None:
        super().__init__(context)
        self.attempts: dict[int, RemoteAttempt] = {}

    @abstractmethod
    def follow(self, order: Order, is_new: bool) -> RemoteAttempt:
        """Raises JsimError if the configuration gives the job nowhere to go."""

    @override
    async def recover(self, started: Sequence[Order]) -> None:
        for order in started:
            try:
                self.attempts[order.job.id] = self.follow(order, is_new=False)
            except JsimError as error:
                self.attempts[order.job.id] = _Stranded(order, self.context, str(error))

    @override
    def launch(self, order: Order) -> None:
        self.attempts[order.job.id] = self.follow(order, is_new=True)

    def _set_paused(self, job: Job, paused: bool) -> None:
        attempt = self.attempts.get(job.id)
        if attempt:
            attempt.paused = paused
            attempt.nudge.set()

    @override
    def pause(self, job: Job) -> None:
        self._set_paused(job, paused=True)

    @override
    def resume(self, job: Job) -> None:
        self._set_paused(job, paused=False)

    @override
    def stop(self, job: Job) -> None:
        attempt = self.attempts.get(job.id)
        if attempt:
            attempt.stop = job.stop
            attempt.nudge.set()

    @override
    def forget(self, job: Job) -> None:
        attempt = self.attempts.get(job.id)
        if attempt and attempt.job.started_at == job.started_at:
            self.attempts.pop(job.id).release()

    @override
    def usage(self, job: Job) -> Usage:
        attempt = self.attempts.get(job.id)
        if attempt is None:
            return Usage()
        return attempt.usage

    @override
    def activity(self, job: Job) -> Cause | None:
        attempt = self.attempts.get(job.id)
        if attempt is None:
            return None
        return attempt.activity

    @override
    async def refresh_output(self, job: Job) -> None:
        attempt = self.attempts.get(job.id)
        if attempt and not attempt.task.done() and attempt.where.state is not State.UNKNOWN:
            with suppress(JsimError, TimeoutError):
                await asyncio.wait_for(attempt.copy_output(STREAMS), _REFRESH_SECONDS)

    @override
    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        attempt = self.attempts.get(job.id)
        if attempt is None:
            return
        if attempt.copied(stream) > offset:
            asyncio.get_running_loop().call_soon(self.listener.output_written, job)
        else:
            attempt.watched.add(stream)
            attempt.nudge.set()

    @override
    async def close(self) -> None:
        await cancel([attempt.task for attempt in self.attempts.values()])


async def cancel(tasks: Collection[asyncio.Task[None]]) -> None:
    """Cancel the tasks, and wait until all have ended."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class _Stranded(RemoteAttempt):
    """Its host or account has been taken out of the configuration, and may be put back."""

    def __init__(self, order: Order, context: BackendContext, problem: str) -> None:
        super().__init__(order, context, is_new=False)
        self._problem = problem

    async def advance(self) -> Outcome | None:
        raise OutOfReachError(self._problem)

    async def read(self, stream: str, offset: int) -> bytes:
        return b""
