"""The relay between a user's terminal and a job's daemon.

One request opens a line, and its response carries all that the daemon says. Each further request
carries frames to the daemon, and is authenticated anew.
"""

import asyncio
import json
import re
import secrets
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

import msgspec

from jsim_provider.engine import Caller, Line
from jsim_provider.errors import DeniedError, NotFoundError
from jsim_provider.server.exchange import ClientGoneError, Exchange, HttpError
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import require_method
from jsim_provider.wire.frames import MAX_FRAME_BYTES, PIECE_BYTES, Greeting, Kind

MAX_LINES_A_USER = 64
_PATH = re.compile(r"/terminal/(?:jobs/(?P<job>[0-9]{1,14})/(?P<verb>attach|exec)|lines/(?P<line>[0-9a-f]{32}))")
_UNBUFFERED = (
    (b"content-type", b"application/octet-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
)


class Terminal:
    """The route at /terminal. It holds each user's open lines, and ends one when the right to its job ends."""

    def __init__(self, parts: Parts) -> None:
        engine = parts.services.engine
        self._terminals = engine.terminals
        self._stop = engine.maintenance.stop_requested
        self._authenticator = parts.authenticator
        self._lines: dict[str, dict[str, Line | None]] = {}  # by user and name; None while the job is awaited

    async def __call__(self, exchange: Exchange) -> None:
        caller = await self._authenticator.caller(exchange)
        path = _PATH.fullmatch(exchange.path)
        if path is None:
            raise HttpError(404, "Terminals are at /terminal/jobs/ID/attach and /terminal/jobs/ID/exec")
        require_method(exchange, "POST")
        body = await exchange.body(MAX_FRAME_BYTES)
        try:
            if path["line"]:
                await self._pass_on(caller, path["line"], body)
                await exchange.respond(200, [], b"")
            else:
                greeting = msgspec.json.decode(body, type=Greeting)
                kind = Kind[path["verb"].upper()]
                serving = self._serve(exchange, caller, job_id=int(path["job"]), kind=kind, greeting=greeting)
                await self._while_wanted(exchange, serving)
        except msgspec.DecodeError as error:
            raise HttpError(400, f"The greeting is wrong: {error}") from None

    async def _pass_on(self, caller: Caller, name: str, frames: bytes) -> None:
        line = self._lines.get(caller.name, {}).get(name)
        if line is None or line.writer.is_closing():
            raise NotFoundError("That line is closed")
        caller.require_owner(line.job)
        with suppress(ConnectionError):  # the line's response ends too
            line.writer.write(frames)
            await line.writer.drain()

    async def _while_wanted(self, exchange: Exchange, work: Awaitable[None]) -> None:
        """Until the client leaves or the server stops."""
        serving = asyncio.ensure_future(work)
        tasks: list[asyncio.Future[Any]] = [serving, asyncio.ensure_future(self._stop.wait())]
        try:
            await asyncio.wait([*tasks, exchange.gone], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        if serving.done():
            serving.result()
        elif not self._stop.is_set():
            raise ClientGoneError
        if not exchange.started:
            raise HttpError(503, "The server is stopping")
        await exchange.end()

    async def _serve(self, exchange: Exchange, caller: Caller, job_id: int, kind: Kind, greeting: Greeting) -> None:
        lines = self._lines.setdefault(caller.name, {})
        name = secrets.token_hex(16)
        if len(lines) >= MAX_LINES_A_USER:
            raise HttpError(429, f"A user may have at most {MAX_LINES_A_USER} terminals open")
        lines[name] = None
        try:
            line = await self._terminals.open(caller, job_id, kind, greeting)
            if line:
                lines[name] = line
                await self._relay(exchange, name, line)
        finally:
            line = lines.pop(name)
            if line:
                line.writer.close()

    async def _relay(self, exchange: Exchange, name: str, line: Line) -> None:
        job = line.job
        about = json.dumps([name, job.attempt, job.spec.inout, job.spec.x11, line.output_sizes]).encode()
        exchange.may_stall = True  # its output may go to a pager
        await exchange.begin([*_UNBUFFERED, (b"jsim-line", about)])
        with suppress(ConnectionError, HttpError, DeniedError):  # the line ends with the right to it
            while True:
                data = await line.reader.read(PIECE_BYTES)
                if not data:
                    break
                caller = await self._authenticator.caller(exchange)
                caller.require_owner(job)
                await exchange.write(data)
