"""A job's output: its end on the page, what follows as it is written, and the whole to download."""

import codecs
import os
import re
from typing import NamedTuple

from starlette.responses import Response

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import Job
from jsim_provider.web.replies import Download, attachment, data
from jsim_provider.web.visit import Visit

TAIL_BYTES = 64 * 1024
_WAIT_SECONDS = 5  # short, for a browser has only six connections to a server
_TERMINAL_CODES = re.compile(
    r"""\x1b\[ [0-?]{0,40} [ -/]? [@-~]          # colours and cursor moves
      | \x1b\] [^\x07\x1b\n]* (?:\x07|\x1b\\)    # window titles and links
      | \x1b (?:[()][0-9A-Z] | [=>78M])          # character sets and modes
      | [\x00-\x08\x0b\x0c\x0e-\x1f]""",
    re.VERBOSE,
)
_LINE_END = re.compile(r"\r*\n\r*|\r+")  # a return beside a line feed starts no further line


class Piece(NamedTuple):
    """A stretch of one stream, as text without terminal codes."""

    text: str
    skipped: int  # bytes before it that were passed over
    offset: int  # where to go on
    at_end: bool
    is_last_attempt: bool


class View(NamedTuple):
    """The output as a job's page first shows it. A refresh has no piece, for the page follows the output itself."""

    stream: str
    attempt: int
    sizes: dict[str, int]
    piece: Piece | None


def _size(visit: Visit, job_id: int, attempt: int, stream: str) -> int:
    try:
        return os.stat(visit.engine.folder.output_file(job_id, attempt, stream)).st_size
    except FileNotFoundError:
        return 0


async def _attempt(visit: Visit, job_id: int, stream: str) -> int:
    """The one asked for, or the latest. An empty read has the engine check the request and fetch remote output."""
    return (await visit.engine.output.read(visit.caller, job_id, stream, visit.number("attempt"), 0, 0, 0)).attempt


async def _piece(visit: Visit, job_id: int, stream: str, attempt: int, offset: int, timeout: float) -> Piece:
    """A reader who has fallen far behind is taken to the end."""
    start = max(offset, _size(visit, job_id, attempt, stream) - TAIL_BYTES)
    chunk = await visit.engine.output.read(visit.caller, job_id, stream, attempt, start, TAIL_BYTES, timeout)
    text, used = codecs.utf_8_decode(chunk.data, "replace", chunk.at_end)  # half a character waits for its rest
    text = _LINE_END.sub("\n", _TERMINAL_CODES.sub("", text))
    return Piece(
        text=text,
        skipped=start - offset,
        offset=start + used,
        at_end=chunk.at_end,
        is_last_attempt=chunk.is_last_attempt,
    )


async def view(visit: Visit, job: Job) -> View:
    """The end of the stream that was asked for. By default that is stdout, unless only stderr has anything."""
    stream = visit.query.get("stream")
    attempt = await _attempt(visit, job.id, stream or "stdout")
    sizes = {each: _size(visit, job.id, attempt, each) for each in STREAMS}
    if not stream:
        stream = "stdout"
        if sizes["stderr"] and not sizes["stdout"]:
            stream = "stderr"
    piece = None
    if not visit.is_refresh:
        piece = await _piece(visit, job.id, stream=stream, attempt=attempt, offset=0, timeout=0)
    return View(stream=stream, attempt=attempt, sizes=sizes, piece=piece)


async def more(visit: Visit, job_id: int) -> Response:
    """The piece after an offset, as JSON. If there is nothing new, it waits a few seconds for it."""
    stream = visit.query.get("stream", "stdout")
    attempt = await _attempt(visit, job_id, stream)
    offset = visit.number("offset") or 0
    piece = await _piece(visit, job_id, stream=stream, attempt=attempt, offset=offset, timeout=_WAIT_SECONDS)
    return data(piece._asdict())


async def download(visit: Visit, job_id: int) -> Response:
    """One whole stream of an attempt, byte for byte. It is empty if the job wrote nothing."""
    stream = visit.query.get("stream", "stdout")
    attempt = await _attempt(visit, job_id, stream)
    name = f"job-{job_id}-{stream}.txt"
    try:
        return Download(name, open(visit.engine.folder.output_file(job_id, attempt, stream), "rb"))
    except FileNotFoundError:
        return attachment(name, b"")
