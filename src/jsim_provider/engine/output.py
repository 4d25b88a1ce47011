"""Reading a job's output, and waiting for more."""

import asyncio
import os
import posixpath
import time
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import FINISHED, STARTED, Job
from jsim_provider.batch.output_names import HOST_PLACEHOLDER, short_host_name
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.host_names import HostNames
from jsim_provider.engine.jobs import Jobs
from jsim_provider.errors import InvalidError, NotFoundError

MAX_READ_BYTES = 1024 * 1024
_TAIL_STEP_BYTES = 64 * 1024


class Chunk(NamedTuple):
    """A piece of one stream of one attempt."""

    data: bytes
    attempt: int
    at_end: bool  # the attempt is over, and nothing follows these bytes
    is_last_attempt: bool  # known only once the job has finished


class Output:
    """Only those who may control a job read its output."""

    def __init__(self, core: Core, jobs: Jobs, host_names: HostNames) -> None:
        self._core = core
        self._jobs = jobs
        self._host_names = host_names

    async def read(
        self,
        caller: Caller,
        job_id: int,
        stream: str,
        attempt: int | None,
        offset: int,
        limit: int,
        timeout: float,
    ) -> Chunk:
        """Without an attempt, the latest. Waits up to `timeout` seconds while there is nothing to read yet."""
        if stream not in STREAMS:
            raise InvalidError(f"The stream must be stdout or stderr, not {stream[:80]!r}")
        until = time.monotonic() + timeout
        job = self._jobs.require(job_id)
        caller.require_control_of(job)
        attempt = attempt or max(job.attempt, 1)
        if attempt > max(job.last_allowed_attempt, job.attempt):
            raise NotFoundError(f"Job {job_id} has no attempt {attempt}")
        while True:
            if job.state in STARTED:
                await self._core.backend_of(job).refresh_output(job)
                job = self._jobs.require(job_id)  # it may have ended meanwhile
            chunk = self._read(job, stream, attempt, offset, min(limit, MAX_READ_BYTES))
            if chunk.data or chunk.at_end or not limit:
                return chunk
            if timeout and job.state in STARTED and job.attempt == attempt:
                self._core.backend_of(job).watch_output(job, stream, offset)
            if not await self._core.long_polls.next_news(job_id, ("output", job_id), until=until):
                return chunk
            job = self._jobs.require(job_id)

    async def open(self, caller: Caller, job_id: int, stream: str, attempt: int | None) -> BinaryIO:
        """For a reader that wants more than a chunk. Empty while the job has written nothing; read it off the loop."""
        # Reading no bytes checks the caller, and brings a remote job's output up to date.
        chunk = await self.read(caller, job_id, stream, attempt, offset=0, limit=0, timeout=0)
        try:
            return open(self._core.folder.output_file(job_id, chunk.attempt, stream), "rb", buffering=0)
        except FileNotFoundError:
            return open(os.devnull, "rb", buffering=0)

    async def tail_offset(self, caller: Caller, job_id: int, stream: str, attempt: int | None, lines: int) -> int:
        """Where the last so many lines of the output begin, as tail(1) counts them."""
        with await self.open(caller, job_id, stream, attempt) as file:
            return await asyncio.to_thread(_tail_offset, file, lines)

    def named_files(self, job: Job) -> tuple[str | None, str | None]:
        """The files for standard output and error, to show to people; None for a stream that jsim keeps itself.

        A path is absolute unless it is in the job's sandbox or its owner's home folder.
        """
        if job.spec.stdout is None and job.spec.stderr is None:
            return None, None
        spec = self._core.backends.order(job, self._core.system.queue(job.queue)).spec
        stdout, stderr = (self._with_host(name, job) for name in (spec.stdout, spec.stderr))
        return _shown_path(spec.working_directory, stdout), _shown_path(spec.working_directory, stderr)

    def _with_host(self, name: bytes | None, job: Job) -> bytes | None:
        """The placeholder stays until the host's own name is known."""
        host = self._own_name_of_host(job)
        if name is None or host is None:
            return name
        return name.replace(HOST_PLACEHOLDER, short_host_name(host))

    def _own_name_of_host(self, job: Job) -> str | None:
        """Of the latest attempt. Another host says its name only as the attempt ends."""
        if job.where:
            return None
        if job.started_at is not None:
            return self._host_names.at(job.started_at)
        if not job.outcomes:
            return None
        outcome = job.outcomes[-1]
        if outcome.host is None and outcome.host_in_file_names is None:
            return self._host_names.at(outcome.started_at)
        return outcome.host_in_file_names

    def _read(self, job: Job, stream: str, attempt: int, offset: int, limit: int) -> Chunk:
        is_over = job.state in FINISHED or attempt <= len(job.outcomes)
        size = 0
        data = b""
        path = self._core.folder.output_file(job.id, attempt, stream)
        with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if offset < size:
                data = os.pread(file.fileno(), min(limit, size - offset), offset)
        return Chunk(
            data=data,
            attempt=attempt,
            at_end=is_over and offset + len(data) >= size,
            is_last_attempt=job.state in FINISHED and attempt >= job.attempt,
        )


def _tail_offset(file: BinaryIO, lines: int) -> int:
    size = os.fstat(file.fileno()).st_size
    if not lines:
        return size
    end = size - 1  # a newline at the very end begins no line
    while end > 0:
        start = max(end - _TAIL_STEP_BYTES, 0)
        piece = os.pread(file.fileno(), end - start, start)
        newlines = piece.count(b"\n")
        if newlines >= lines:
            return start + len(piece.rsplit(b"\n", lines)[0]) + 1
        lines -= newlines
        end = start
    return 0


def _shown_path(folder: bytes | None, name: bytes | None) -> str | None:
    if name is None:
        return None
    path = posixpath.join(folder or b"", name)
    return path.removeprefix(b"./").decode(errors="backslashreplace")
