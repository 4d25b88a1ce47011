"""The batch service's method for reading the short output of many finished jobs in one call."""

import base64

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import FINISHED, Job
from jsim_provider.cim.provider import Request, Values
from jsim_provider.engine import MAX_READ_BYTES, Caller, Engine
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.host.pace import in_turns
from jsim_provider.providers.jobs import required_job

MAX_JOBS_READ = 1000


async def read_finished_output(engine: Engine, request: Request, row: str, arguments: Values) -> Values:
    """ReadFinishedOutput."""
    ids = arguments["JobIDs"]
    streams = arguments.get("Streams", STREAMS)
    if len(ids) > MAX_JOBS_READ:
        raise InvalidError(f"JobIDs may name at most {MAX_JOBS_READ:,} jobs")
    if not 0 < len(streams) <= len(STREAMS) or None in (*ids, *streams):
        raise InvalidError("Streams must name one stream or two, and neither it nor JobIDs may hold NULL")
    outputs: list[bytes] = []
    room = MAX_READ_BYTES
    async for job_id in in_turns(ids):
        try:
            job = required_job(engine, request.caller, job_id)
            its_own = [await _whole(engine, request.caller, job, each, arguments, room=room) for each in streams]
        except JsimError:
            if not outputs:
                raise
            break  # the next call begins with it, and fails
        whole = [output for output in its_own if output is not None]
        room -= sum(map(len, whole))
        if len(whole) < len(streams) or room < 0:
            break
        outputs += whole
    return {"Data": [base64.b64encode(output).decode() for output in outputs]}


async def _whole(
    engine: Engine, caller: Caller, job: Job, stream: str, arguments: Values, *, room: int
) -> bytes | None:
    """None unless the job has finished, and the stream fits."""
    if job.state not in FINISHED:
        return None
    offset = 0
    if "LastLines" in arguments:
        offset = await engine.output.tail_offset(caller, job.id, stream, None, arguments["LastLines"])
    chunk = await engine.output.read(caller, job.id, stream, attempt=None, offset=offset, limit=room, timeout=0)
    if not (chunk.at_end and chunk.is_last_attempt):
        return None
    return chunk.data
