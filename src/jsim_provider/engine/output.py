"""Reading a job's output, and waiting for more."""

import os
import time
from typing import NamedTuple

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import FINISHED, STARTED, Job
from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.directory import Directory
from jsim_provider.errors import InvalidError, NotFoundError

MAX_READ_BYTES = 1024 * 1024


class Chunk(NamedTuple):
    data: bytes
    attempt: int
    at_end: bool  # the attempt is over, and nothing follows these bytes
    is_last_attempt: bool  # known only once the job has finished


class Output:
    def __init__(self, core: Core, directory: Directory) -> None:
        self._core = core
        self._directory = directory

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
        job = self._directory.require(job_id)
        caller.towards(job.submission).require_manager(job.owner, f"job {job_id}")
        attempt = attempt or max(job.attempt, 1)
        if attempt > job.spec.retries + 1:
            raise NotFoundError(f"Job {job_id} has no attempt {attempt}")
        while True:
            if job.state in STARTED:
                await self._core.backend_of(job).refresh_output(job)
                job = self._directory.require(job_id)  # it may have ended meanwhile
            chunk = self._read(job, stream, attempt, offset, min(limit, MAX_READ_BYTES))
            if chunk.data or chunk.at_end or not limit:
                return chunk
            if timeout and job.state in STARTED and job.attempt == attempt:
                self._core.backend_of(job).watch_output(job, stream, offset)
            if not await self._core.next_news(job_id, ("output", job_id), until=until):
                return chunk
            job = self._directory.require(job_id)

    def _read(self, job: Job, stream: str, attempt: int, offset: int, limit: int) -> Chunk:
        is_over = job.state in FINISHED or attempt <= len(job.outcomes)
        try:
            with open(self._core.folder.output_file(job.id, attempt, stream), "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                data = os.pread(file.fileno(), min(limit, size - offset), offset) if offset < size else b""
        except FileNotFoundError:
            size, data = 0, b""
        return Chunk(
            data,
            attempt,
            is_over and offset + len(data) >= size,
            job.state in FINISHED and attempt >= job.attempt,
        )
