"""What the console answers with, and the headers that keep users' text inert."""

import json
import os
from collections.abc import AsyncIterator
from typing import Any, BinaryIO
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from jsim_provider.server.exchange import file_pieces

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


def guarded(send: Send) -> Send:
    """The same, but every response gets the guarding headers."""

    async def send_with_guards(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *_GUARDS]
        await send(message)

    return send_with_guards


def data(content: Any, status: int = 200) -> Response:
    """An answer in JSON, for the page's script. Unlike JSONResponse, it can carry a file name that is not UTF-8."""
    return Response(json.dumps(content), status, media_type="application/json")


def done(notice: str, then: str | None = None) -> Response:
    """A form's success. The page goes on to `then`, or stays and refreshes."""
    return data({"notice": notice, "next": then})


def _as_attachment(name: str) -> dict[str, str]:
    """A browser saves it, and never shows it."""
    encoded = quote(name.rpartition("/")[2], safe="", errors="replace")
    return {
        "content-type": "application/octet-stream",
        "content-disposition": f"attachment; filename*=UTF-8''{encoded}",
    }


def attachment(name: str, content: bytes) -> Response:
    """Bytes that the browser saves as a file of this name."""
    return Response(content, headers=_as_attachment(name))


def streamed_attachment(name: str, pieces: AsyncIterator[bytes]) -> Response:
    """As `attachment`, for bytes that are made as they are sent."""
    return StreamingResponse(pieces, headers=_as_attachment(name))


class Download(StreamingResponse):
    """An open file, as long as it is now, that the browser saves under this name. It is closed once it is sent.

    FileResponse would open it again by its path, where its job may since have put a link.
    """

    def __init__(self, name: str, file: BinaryIO) -> None:
        size = os.fstat(file.fileno()).st_size
        super().__init__(file_pieces(file, range(size)), headers=_as_attachment(name) | {"content-length": str(size)})
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)
