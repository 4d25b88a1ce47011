"""A job's standard output or error as a file, for a reader that wants more than a chunk."""

import os
from typing import BinaryIO

from jsim_provider.engine.access import Caller
from jsim_provider.engine.engine import Engine


async def open_stream(engine: Engine, caller: Caller, job_id: int, stream: str, attempt: int | None) -> BinaryIO:
    """Empty while the job has written nothing. Read it off the event loop."""
    # Reading no bytes checks the caller, and brings a remote job's output up to date.
    chunk = await engine.output.read(caller, job_id, stream, attempt, offset=0, limit=0, timeout=0)
    try:
        return open(engine.core.folder.output_file(job_id, chunk.attempt, stream), "rb", buffering=0)
    except FileNotFoundError:
        return open(os.devnull, "rb", buffering=0)
