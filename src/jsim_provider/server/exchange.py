"""One HTTP request and its response, directly on ASGI."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any

Headers = Sequence[tuple[bytes, bytes]]

_CHUNK_BYTES = 128 * 1024


class HttpError(Exception):
    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


class ClientGoneError(Exception):
    pass


class Exchange:
    __slots__ = ("headers", "receive", "scope", "send", "sent_bytes", "started")

    def __init__(
        self, scope: Any, receive: Callable[[], Awaitable[Any]], send: Callable[[Any], Awaitable[None]]
    ) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.started = False
        self.sent_bytes = 0

    async def body(self, limit: int) -> bytes:
        pieces, size = [], int(self.headers.get(b"content-length", 0))
        received = 0
        while max(size, received) <= limit:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientGoneError
            pieces.append(message["body"])
            received += len(pieces[-1])
            if not message["more_body"] and received <= limit:
                return b"".join(pieces)
        raise HttpError(413, f"A request may have at most {limit} bytes")

    async def pieces(self) -> AsyncIterator[bytes]:
        """A body of any length, as it arrives."""
        while (message := await self.receive())["type"] != "http.disconnect":
            yield message["body"]
            if not message["more_body"]:
                return
        raise ClientGoneError

    async def _start(self, status: int, headers: Headers) -> None:
        self.started = True
        await self.send({"type": "http.response.start", "status": status, "headers": headers})

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        await self._start(status, [*headers, (b"content-length", b"%d" % len(body))])
        self.sent_bytes = len(body)
        await self.send({"type": "http.response.body", "body": body})

    async def respond_text(self, status: int, text: str, headers: Headers = ()) -> None:
        plain = (b"content-type", b"text/plain; charset=utf-8"), (b"x-content-type-options", b"nosniff")
        if b"expect" in self.headers:  # the client may never send the body that it announced
            headers = [*headers, (b"connection", b"close")]
        await self.respond(status, [*plain, *headers], f"{text}\n".encode(errors="replace"))

    async def stream(self, headers: Headers, pieces: Iterable[bytes]) -> None:
        """A short response goes whole. If `pieces` raises after a long one began, the connection is cut."""
        remaining = iter(pieces)
        chunk, is_last = await _gather(remaining)
        if is_last:
            return await self.respond(200, headers, chunk)
        await self._start(200, headers)
        gone = asyncio.ensure_future(self.receive())
        try:
            while not gone.done():
                self.sent_bytes += len(chunk)
                await self.send({"type": "http.response.body", "body": chunk, "more_body": not is_last})
                if is_last:
                    return None
                await asyncio.sleep(0)
                chunk, is_last = await _gather(remaining)
            raise ClientGoneError
        finally:
            gone.cancel()


async def _gather(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    gathered, size = [], 0
    for piece in pieces:
        gathered.append(piece)
        size += len(piece)
        if size >= _CHUNK_BYTES:
            return b"".join(gathered), False
        if len(gathered) % 4 == 0:
            await asyncio.sleep(0)  # a filter may pass over many pages without a match
    return b"".join(gathered), True
