"""A job's output: its end on the page, what follows as it is written, and the whole to download."""

import codecs
import os
import re
from typing import NamedTuple

from starlette.responses import Response

from jsim_provider.backends.protocol import STREAMS
from jsim_provider.batch.job import Job, State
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


class Piece(NamedTuple):
    """A stretch of one stream, as text without terminal codes. Of a line that was redrawn, it has the last drawing."""

    text: str
    redraws_line: bool  # its first line replaces the unfinished one before it
    ends_in_return: bool  # so the next piece's first line, unless it is empty, replaces its last
    skipped: int  # bytes before it that were passed over
    offset: int  # where to go on
    at_end: bool
    is_last_attempt: bool
    attempts_made: int
    telling_stream: str  # the one that a page would open on now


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


def _last_drawing(line: str) -> str:
    """A progress bar goes back to the start of its line with a return."""
    return line.rstrip("\r").rpartition("\r")[2]


def _telling_stream(visit: Visit, job: Job, attempt: int) -> str:
    """Standard error, if it has anything and either the job failed or standard output is empty."""
    if not _size(visit, job.id, attempt, "stderr"):
        return "stdout"
    if job.state is State.FAILED or not _size(visit, job.id, attempt, "stdout"):
        return "stderr"
    return "stdout"


async def _piece(visit: Visit, job_id: int, stream: str, attempt: int, offset: int, timeout: float) -> Piece:
    """A reader who has fallen far behind is taken to the end."""
    start = max(offset, _size(visit, job_id, attempt, stream) - TAIL_BYTES)
    chunk = await visit.engine.output.read(visit.caller, job_id, stream, attempt, start, TAIL_BYTES, timeout)
    text, used = codecs.utf_8_decode(chunk.data, "replace", chunk.at_end)  # half a character waits for its rest
    lines = _TERMINAL_CODES.sub("", text).split("\n")
    job = visit.engine.jobs.require(job_id)
    return Piece(
        text="\n".join(map(_last_drawing, lines)),
        redraws_line="\r" in lines[0].rstrip("\r"),
        ends_in_return=lines[-1].endswith("\r"),
        skipped=start - offset,
        offset=start + used,
        at_end=chunk.at_end,
        is_last_attempt=chunk.is_last_attempt,
        attempts_made=job.attempt,
        telling_stream=_telling_stream(visit, job, attempt),
    )


async def view(visit: Visit, job: Job) -> View:
    """The end of the stream that was asked for, or else of the one that has something to say."""
    stream = visit.query.get("stream")
    attempt = await _attempt(visit, job.id, stream or "stdout")
    sizes = {each: _size(visit, job.id, attempt, each) for each in STREAMS}
    stream = stream or _telling_stream(visit, job, attempt)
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
