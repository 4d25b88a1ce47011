"""What the console answers with, and the headers that keep users' text inert."""

import asyncio
import json
import os
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

from jsim_provider.server.exchange import ClientGoneError, Exchange, Headers

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_GUARDS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
)
_PIECE_BYTES = 1 << 20


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/html; charset=utf-8"
    status: int = 200
    headers: Headers = ()

    async def send(self, exchange: Exchange) -> None:
        headers = [(b"content-type", self.content_type.encode()), *_GUARDS, *self.headers]
        await exchange.respond(self.status, headers, self.body)


def data(content: Any, status: int = 200, headers: Headers = ()) -> Reply:
    return Reply(json.dumps(content).encode(), "application/json", status, headers)


def done(notice: str, then: str | None = None) -> Reply:
    """A form's success. The page goes on to `then`, or stays and refreshes."""
    return data({"notice": notice, "next": then})


class Download(NamedTuple):
    name: str
    file: BinaryIO

    async def send(self, exchange: Exchange) -> None:
        """As much as the file holds now. A browser saves it, and never shows it."""
        with self.file as file:
            left = file.seek(0, os.SEEK_END)
            file.seek(0)
            name = quote(self.name.rpartition("/")[2], safe="", errors="replace")
            headers = [
                (b"content-type", b"application/octet-stream"),
                (b"content-disposition", f"attachment; filename*=UTF-8''{name}".encode()),
                (b"content-length", b"%d" % left),
                *_GUARDS,
            ]
            await exchange.body(0)
            gone = asyncio.ensure_future(exchange.receive())
            try:
                await exchange.send({"type": "http.response.start", "status": 200, "headers": headers})
                while left and (piece := await asyncio.to_thread(file.read, min(left, _PIECE_BYTES))):
                    if gone.done():
                        raise ClientGoneError
                    left -= len(piece)
                    await exchange.send({"type": "http.response.body", "body": piece, "more_body": True})
                await exchange.send({"type": "http.response.body", "body": b""})
            finally:
                gone.cancel()
