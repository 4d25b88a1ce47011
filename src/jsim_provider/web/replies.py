"""What the console answers with, and the headers that keep users' text inert."""

import json
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

from jsim_provider.server.exchange import Exchange, Headers
from jsim_provider.server.files import send_file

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


class Reply(NamedTuple):
    """An answer whose whole body is in memory."""

    body: bytes
    content_type: str = "text/html; charset=utf-8"
    status: int = 200
    headers: Headers = ()

    async def send(self, exchange: Exchange) -> None:
        """Answer the request, with the guarding headers."""
        headers = [(b"content-type", self.content_type.encode()), *_GUARDS, *self.headers]
        await exchange.respond(self.status, headers, self.body)


def data(content: Any, status: int = 200, headers: Headers = ()) -> Reply:
    """An answer in JSON, for the page's script."""
    return Reply(json.dumps(content).encode(), "application/json", status, headers)


def done(notice: str, then: str | None = None) -> Reply:
    """A form's success. The page goes on to `then`, or stays and refreshes."""
    return data({"notice": notice, "next": then})


def _as_attachment(name: str) -> Headers:
    """A browser saves it, and never shows it."""
    encoded = quote(name.rpartition("/")[2], safe="", errors="replace")
    return [(b"content-disposition", f"attachment; filename*=UTF-8''{encoded}".encode())]


def attachment(name: str, content: bytes) -> Reply:
    """Bytes that the browser saves as a file of this name."""
    return Reply(content, "application/octet-stream", headers=_as_attachment(name))


class Download(NamedTuple):
    """An open file that the browser saves under this name."""

    name: str
    file: BinaryIO

    async def send(self, exchange: Exchange) -> None:
        """Stream the file with the guarding headers, and close it."""
        with self.file as file:
            await send_file(exchange, file, [*_as_attachment(self.name), *_GUARDS])
