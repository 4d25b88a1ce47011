"""Reaching the daemon of an interactive job, for its owner."""

import asyncio
import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import FINISHED, PAUSED, STARTED, Job
from jsim_provider.batch.queue import FORWARD
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.jobs import Jobs
from jsim_provider.engine.updates import audit
from jsim_provider.errors import InvalidError, RefusedError, UnsupportedError
from jsim_provider.runner.interactive.address import shortened, socket_path
from jsim_provider.wire.frames import Frame, Greeting, Kind

if TYPE_CHECKING:
    from jsim_provider.backends.forward.backend import ForwardBackend

_FIRST_LOOK_SECONDS = 0.005
_LONGEST_LOOK_SECONDS = 0.5
_WAITING_LOOK_SECONDS = 60
_VERBS = {Kind.ATTACH: "attach to", Kind.EXEC: "run a command in"}


class Line(NamedTuple):
    """An open connection to a job's daemon."""

    job: Job
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    output_sizes: list[int]  # before the daemon heard of this terminal


class Terminals:
    """Only a job's owner may enter it."""

    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs

    async def open(self, caller: Caller, job_id: int, kind: Kind, greeting: Greeting) -> Line | None:
        """Waits for the job to start. None if the server is stopping."""
        job = self._jobs.require(job_id)
        permit = caller.require_owner(job)
        _check(job, kind, greeting)
        pause = _FIRST_LOOK_SECONDS
        while job.state not in FINISHED:
            if kind is Kind.EXEC and job.state in PAUSED:
                raise RefusedError(f"Job {job_id} is suspended")
            if job.state in STARTED:
                line = await self._connect(job, kind, greeting)
                if line:
                    audit(self._core, permit, _VERBS[kind], f"job {job_id}")
                    return line
                # Nothing tells when a started job's daemon begins to listen.
                pause = min(pause * 1.5, _LONGEST_LOOK_SECONDS)
                seconds = pause
            else:
                pause = _FIRST_LOOK_SECONDS
                seconds = _WAITING_LOOK_SECONDS
            await self._core.long_polls.next_news(job_id, until=time.monotonic() + seconds)
            if self._core.closing:
                return None
            job = self._jobs.require(job_id)
        raise RefusedError(f"Job {job_id} has finished")

    async def _connect(self, job: Job, kind: Kind, greeting: Greeting) -> Line | None:
        if self._core.system.queue(job.queue).backend == FORWARD:
            return await self._connect_at_site(job, kind, greeting)
        line = await self._connect_here(job)
        if line:
            line.writer.write(Frame(kind, 0, msgspec.json.encode(greeting)).packed())
        return line

    async def _connect_at_site(self, job: Job, kind: Kind, greeting: Greeting) -> Line | None:
        far = await cast("ForwardBackend", self._core.backend_of(job)).open_line(job, kind, greeting)
        if far is None:
            return None
        return Line(job, *await asyncio.open_unix_connection(sock=far.end), far.output_sizes)

    async def _connect_here(self, job: Job) -> Line | None:
        folder = self._core.folder
        sizes = [_size(folder.output_file(job.id, job.attempt, stream)) for stream in STREAMS]
        with (
            suppress(FileNotFoundError, ConnectionError, BlockingIOError),
            shortened(socket_path(folder.runners, job.id, job.attempt)) as path,
        ):
            return Line(job, *await asyncio.open_unix_connection(path), sizes)
        return None


def _check(job: Job, kind: Kind, greeting: Greeting) -> None:
    spec = job.spec
    if kind is Kind.EXEC and not spec.open_session:
        raise UnsupportedError(f"Job {job.id} takes no commands: it was not submitted with --open-session")
    if kind is Kind.ATTACH and not (spec.inout or spec.x11):
        raise UnsupportedError(f"Job {job.id} is not interactive: it was not submitted with --tty, --raw or --x11")
    if kind is Kind.EXEC and not greeting.command:
        raise InvalidError("Give a command to run")
    texts = "".join([*greeting.command, greeting.term or ""])
    if "\0" in texts or max(texts, default="") > "\xff" or not all(0 <= each < 1 << 16 for each in greeting.size or ()):
        raise InvalidError("The command, the terminal's type or its size can't be given to a process")


def _size(path: str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0
