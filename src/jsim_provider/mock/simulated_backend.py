"""A backend whose jobs only take simulated time."""

import asyncio
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jsim_provider.backends.attempt import limits_of
from jsim_provider.backends.protocol import Backend, BackendContext, Order, Usage
from jsim_provider.batch.causes import Cause
from jsim_provider.batch.job import Job, Outcome, RemoteStatus, State
from jsim_provider.batch.queue import Queue
from jsim_provider.host.clock import Clock, Timer
from jsim_provider.mock.behaviour import Behaviour, Script, seconds_in
from jsim_provider.options.declaration import Backends
from jsim_provider.options.lookup import features_offered_by


class _Ending(NamedTuple):
    after_seconds: float  # of running, without pauses
    exit_code: int | None = None
    signal: int | None = None
    cause: Cause | None = None


def _ending_of(order: Order, behaviour: Behaviour) -> _Ending:
    """Whichever comes first: the job's own end, or a limit."""
    limits = limits_of(order)
    if limits.memory and behaviour.memory > limits.memory[0]:
        return _Ending(0, signal=int(signal.SIGKILL), cause=limits.memory[1])
    endings = [_Ending(seconds_in(behaviour.run_time), exit_code=behaviour.exit_code)]
    if limits.wall:
        endings.append(_Ending(limits.wall[0], signal=int(signal.SIGTERM), cause=limits.wall[1]))
    if limits.cpu and behaviour.cpu_load:
        endings.append(_Ending(limits.cpu[0] / behaviour.cpu_load, signal=int(signal.SIGKILL), cause=limits.cpu[1]))
    return min(endings, key=lambda each: each.after_seconds)


@dataclass
class _Attempt:
    job: Job
    behaviour: Behaviour
    ending: _Ending
    started_at: float
    earlier_seconds: float = 0.0  # that it ran before its latest pause
    running_since: float | None = None
    timer: Timer | None = None

    def run_seconds(self, now: float) -> float:
        if self.running_since is None:
            return self.earlier_seconds
        return self.earlier_seconds + now - self.running_since

    def usage(self, now: float) -> Usage:
        return Usage(round(self.run_seconds(now) * self.behaviour.cpu_load * 1000), self.behaviour.memory or None)


class SimulatedBackend(Backend):
    """Stands in for any backend. Each job does what the script says, within its limits."""

    description = "Simulated jobs"
    features = features_offered_by(Backends.SIMULATED) | {"redirection"}

    def __init__(self, context: BackendContext, *, clock: Clock, script: Script) -> None:
        super().__init__(context)
        self._clock = clock
        self._script = script
        self._attempts: dict[int, _Attempt] = {}

    def check_queue(self, queue: Queue) -> None:
        """Any options will do, as they are those of the backend that this stands in for."""

    async def recover(self, started: Sequence[Order]) -> None:
        """Simulated jobs do not outlive their engine, so they begin again."""
        for order in started:
            self.listener.never_started(order.job)

    def launch(self, order: Order) -> None:
        """It starts at once, also where another system would have queued it."""
        job, now = order.job, self._clock.now()
        behaviour = self._script.behaviour_of(job)
        self._attempts[job.id] = _Attempt(job, behaviour, _ending_of(order, behaviour), started_at=now)
        if order.spec.stdout is None:
            self._write(job, "stdout", behaviour.stdout)
        if order.spec.stderr is None:
            self._write(job, "stderr", behaviour.stderr)
        if not order.queue.is_local:
            self.listener.progressed(job, RemoteStatus(State.RUNNING, running_since=now))
        self.resume(job)

    def _write(self, job: Job, stream: str, output: bytes | str) -> None:
        if output:
            path = Path(self.context.folder.output_file(job.id, job.attempt, stream))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(output))
            self.listener.output_written(job)

    def pause(self, job: Job) -> None:
        """Its run time stands still."""
        attempt = self._attempts.get(job.id)
        if attempt and attempt.timer:
            attempt.timer.cancel()
            attempt.earlier_seconds = attempt.run_seconds(self._clock.now())
            attempt.timer = attempt.running_since = None

    def resume(self, job: Job) -> None:
        """Its run time goes on."""
        attempt = self._attempts.get(job.id)
        if attempt is None or attempt.running_since is not None:
            return
        attempt.running_since = self._clock.now()
        due = attempt.running_since + attempt.ending.after_seconds - attempt.earlier_seconds
        end = partial(self._end, attempt, attempt.ending)
        if due <= attempt.running_since:
            attempt.timer = asyncio.get_running_loop().call_soon(end)
        else:
            attempt.timer = self._clock.wake_by(due, end)

    def check_wall_change(self, order: Order) -> None:
        """Any will do."""

    def set_wall_limit(self, order: Order) -> None:
        """Its end is worked out afresh."""
        attempt = self._attempts.get(order.job.id)
        if attempt is None:
            return
        attempt.ending = _ending_of(order, attempt.behaviour)
        if attempt.running_since is not None:
            self.pause(order.job)
            self.resume(order.job)

    def stop(self, job: Job) -> None:
        """It dies of the first signal."""
        attempt = self._attempts.get(job.id)
        if attempt is None or job.stop is None:
            return
        number = signal.SIGTERM
        if job.stop.kill:
            number = signal.SIGKILL
        self._end(attempt, _Ending(0, signal=int(number), cause=job.stop.cause))

    def _end(self, attempt: _Attempt, ending: _Ending) -> None:
        if attempt.timer:
            attempt.timer.cancel()
        del self._attempts[attempt.job.id]
        now = self._clock.now()
        usage = attempt.usage(now)
        outcome = Outcome(
            started_at=attempt.started_at,
            finished_at=now,
            exit_code=ending.exit_code,
            signal=ending.signal,
            cpu_milliseconds=usage.cpu_milliseconds,
            peak_memory=usage.peak_memory,
            wall_seconds=attempt.run_seconds(now),
            cause=ending.cause,
        )
        self.listener.ended(attempt.job, outcome)

    def usage(self, job: Job) -> Usage:
        """What it has used by now."""
        attempt = self._attempts.get(job.id)
        if attempt is None:
            return Usage()
        return attempt.usage(self._clock.now())

    def forget(self, job: Job) -> None:
        """Nothing is kept of an attempt that has ended."""

    def watch_output(self, job: Job, stream: str, offset: int) -> None:
        """All was written at the start."""

    async def close(self) -> None:
        """There is nothing to let go of."""
