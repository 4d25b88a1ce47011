"""Bulk bytes beside CIM-XML: uploads for jobs to come, and the files of jobs that have run."""

import json
import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import BinaryIO
from urllib.parse import parse_qs, unquote

import msgspec

from jsim_provider.engine import Caller
from jsim_provider.errors import NotFoundError
from jsim_provider.providers.jobs import job_number
from jsim_provider.server.exchange import Exchange, HttpError, file_pieces
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import require_method

_PATH = re.compile(r"/files/(?:uploads/(?P<upload>[^/]+)|jobs/(?P<job>[^/]+))(?:/(?P<name>.*))?", re.DOTALL)
# A browser must never show a job's file as a page of this server.
_INERT = (
    (b"x-content-type-options", b"nosniff"),
    (b"content-disposition", b"attachment"),
    (b"cache-control", b"no-store"),
)


class Files:
    """The route at /files: PUT and DELETE for uploads, and GET for a job's files or the list of them."""

    def __init__(self, parts: Parts) -> None:
        self._files = parts.services.engine.files
        self._moving = parts.services.engine.moving
        self._authenticator = parts.authenticator

    async def __call__(self, exchange: Exchange) -> None:
        caller = await self._authenticator.caller(exchange)
        path = _PATH.fullmatch(unquote(exchange.scope["raw_path"], errors="surrogateescape"))
        if path is None:
            raise HttpError(404, "Files are at /files/uploads/UPLOAD/NAME and /files/jobs/ID/NAME")
        if path["upload"]:
            await self._serve_upload(exchange, caller, upload=path["upload"], name=path["name"])
        else:
            await self._serve_job(exchange, caller, job=path["job"], name=path["name"])

    async def _serve_upload(self, exchange: Exchange, caller: Caller, *, upload: str, name: str | None) -> None:
        if name:
            require_method(exchange, "PUT")
            size = exchange.announced_bytes
            executable = parse_qs(exchange.query).get(b"executable") == [b"true"]
            await self._files.upload(caller, upload, name, pieces=exchange.pieces(), size=size, executable=executable)
            await exchange.respond(201, [], b"")
        else:
            require_method(exchange, "DELETE")
            await self._files.discard_upload(caller, upload)
            await exchange.respond(200, [], b"")

    async def _serve_job(self, exchange: Exchange, caller: Caller, *, job: str, name: str | None) -> None:
        require_method(exchange, "GET")
        number = job_number(job)
        if number is None:
            raise NotFoundError(f"There is no job {job[:40]!r}")
        if name:
            with await self._files.open(caller, number, name) as file:
                await _send_file(exchange, file)
        elif parse_qs(exchange.query).get(b"checkpoint") == [b"true"]:
            with self._moving.open_state(caller, number) as file:
                await _send_file(exchange, file)
        elif parse_qs(exchange.query).get(b"archive") == [b"true"]:
            await _send_archive(exchange, await self._files.archive(caller, number))
        else:
            within = parse_qs(exchange.query.decode("latin-1"), errors="surrogateescape").get("within", [])
            listed = json.dumps(msgspec.to_builtins(await self._files.list_files(caller, number, within)))
            await exchange.respond(200, [(b"content-type", b"application/json"), *_INERT], listed.encode())


async def _send_archive(exchange: Exchange, pieces: AsyncGenerator[bytes, None]) -> None:
    """One that fails before its first piece is refused, and after that has its connection cut."""
    async with aclosing(pieces):
        async for piece in pieces:
            if not exchange.started:
                await exchange.begin([(b"content-type", b"application/x-tar"), *_INERT])
            await exchange.write(piece)
    await exchange.end()


async def _send_file(exchange: Exchange, file: BinaryIO) -> None:
    """As long as it is now."""
    size = os.fstat(file.fileno()).st_size
    await exchange.begin([(b"content-type", b"application/octet-stream"), *_INERT], size)
    async for piece in file_pieces(file, range(size)):
        await exchange.write(piece)
    await exchange.end()
