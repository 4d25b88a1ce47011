"""One HTTP request and its response, over ASGI."""

import asyncio
import math
import os
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import BinaryIO, Protocol
from wsgiref.handlers import format_date_time

from starlette.types import Message, Receive, Scope, Send

from jsim_provider.host.socket_owner import Endpoint

Headers = Sequence[tuple[bytes, bytes]]

SLOWEST_BYTES_A_SECOND = 1000  # of a request's body, on average
PLAIN_TEXT = (b"content-type", b"text/plain; charset=utf-8"), (b"x-content-type-options", b"nosniff")
_CHUNK_BYTES = 128 * 1024
_TURN_SECONDS = 0.001  # of a long response, before other requests get theirs
_LONG_TURN_SECONDS = 0.015
_REST_SECONDS = 0.002  # after a long turn, for another request takes several rounds of the loop
_FILE_PIECE_BYTES = 1 << 20


class HttpError(Exception):
    """A refusal that a route raises, to be answered with this status and its message as plain text."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


class ClientGoneError(Exception):
    """The response can't be finished, so the connection is cut. Routes let it pass."""


class RequestCounter(Protocol):
    """Counts each user's requests that are under way."""

    def take(self, request: Hashable, user: str) -> None:
        """Count the request as the user's, or raise CrowdedError."""

    def allow_wait(self, request: Hashable) -> None:
        """Raises CrowdedError unless a request that is counted may take long."""


class ClientConnection(Protocol):
    """What an exchange needs of the connection that carries it, and ASGI does not give."""

    transport: asyncio.Transport
    timeout: float  # how long the client may stall, in seconds
    gone: asyncio.Future[None]

    @property
    def occupancy(self) -> RequestCounter:
        """The server's count of requests."""

    @property
    def has_company(self) -> bool:
        """Whether another request is under way that has only just come."""

    def with_head(self, status: int, headers: Headers, body: bytes) -> bytes:
        """The whole response, to be sent as if it were the body."""


def date_header() -> tuple[bytes, bytes]:
    """The Date of a response that is sent now."""
    return _date_header(int(time.time()))


@lru_cache(maxsize=1)
def _date_header(second: int) -> tuple[bytes, bytes]:
    return b"date", format_date_time(second).encode()


class Exchange:
    """What a route is given: a request whose head has arrived, and the means to answer it once.

    Answer with `respond`, with `stream`, or with `begin`, `write` and `end`. Or call an ASGI application with `scope`,
    `receive` and `send`. The names in `headers` are in lower case, and a repeated header has its values joined.
    """

    user: str | None = None  # until a route has found out whose request this is
    started = False
    ended = False
    may_stall = False  # a route sets this for a client that may stop reading for long
    body_due = math.inf  # on the monotonic clock, while more of the body is awaited
    sent_bytes = 0
    _is_received = False  # the whole body
    _received_bytes = 0
    _body_limit = math.inf

    def __init__(self, connection: ClientConnection, scope: Scope, receive: Receive, send: Send) -> None:
        self._connection = connection
        self._receive = receive
        self._send = send
        self._seconds_for_body = connection.timeout
        self.scope = scope
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.query: bytes = scope["query_string"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        if len(self.headers) < len(scope["headers"]):
            self.headers = _joined(scope["headers"])

    @property
    def client(self) -> Endpoint:
        """The address and port that the request came from. Behind a proxy, it is whom the proxy names."""
        client: Endpoint = self.scope["client"]
        return client

    @property
    def server(self) -> Endpoint:
        """The address and port that the client reached."""
        server: Endpoint = self.scope["server"]
        return server

    @property
    def tls(self) -> ssl.SSLObject | None:
        """The connection's TLS session, if it has one and is still open."""
        if self._connection.transport.is_closing():
            return None
        session: ssl.SSLObject | None = self._connection.transport.get_extra_info("ssl_object")
        return session

    @property
    def gone(self) -> asyncio.Future[None]:
        """Done once the client has left. Never cancel it."""
        return self._connection.gone

    def count_against(self, user: str) -> None:
        """Once it is known whose request this is. Raises CrowdedError if that user has too many under way."""
        self._connection.occupancy.take(self, user)
        self.user = user

    def ask_to_wait(self) -> None:
        """Before a long poll, which a user may have fewer of. Raises CrowdedError if there is no room for it."""
        self._connection.occupancy.allow_wait(self)

    async def keep_in_step(self) -> None:
        """Let the requests that came with this one reach the same point, before it goes on.

        Each stage of the work then finds its code in the processor's caches, which serves a quarter more requests.
        """
        if self._connection.has_company:
            await asyncio.sleep(0)

    # The request's body

    @property
    def announced_bytes(self) -> int:
        """The length of the body by its Content-Length, or 0 if there is none."""
        return int(self.headers.get(b"content-length", 0))

    def limit_body(self, limit: int) -> None:
        """Refuse a body of more bytes with 413: now if its length is announced, or else as it is received."""
        self._body_limit = limit
        self._check_size(self.announced_bytes)

    def _check_size(self, size: int) -> None:
        if size > self._body_limit:
            raise HttpError(413, f"A request may have at most {self._body_limit} bytes")

    async def receive(self) -> Message:
        """ASGI's, within the limits on a body's size and pace. Each byte earns the client a little more time."""
        if self._is_received:
            return await self._receive()
        if self._seconds_for_body <= 0:
            raise ClientGoneError
        due = time.monotonic() + self._seconds_for_body
        self.body_due = due
        try:
            message = await self._receive()
        finally:
            self.body_due = math.inf
        size = len(message.get("body", b""))
        self._received_bytes += size
        self._check_size(self._received_bytes)
        if message.get("more_body"):
            seconds_left = due - time.monotonic()
            self._seconds_for_body = min(seconds_left + size / SLOWEST_BYTES_A_SECOND, self._connection.timeout)
        else:
            self._is_received = True
        return message

    async def _next_piece(self) -> bytes:
        message = await self.receive()
        if message["type"] == "http.disconnect":
            raise ClientGoneError
        piece: bytes = message["body"]
        return piece

    async def body(self, limit: int) -> bytes:
        """The whole body, which can be read only once. One of more than `limit` bytes is refused with 413."""
        self.limit_body(limit)
        first = await self._next_piece()
        if self._is_received:
            return first
        whole = bytearray(first)
        while not self._is_received:
            whole += await self._next_piece()
        return bytes(whole)

    async def pieces(self) -> AsyncIterator[bytes]:
        """A body of any length, as it arrives."""
        while not self._is_received:
            piece = await self._next_piece()
            if piece:
                yield piece

    # The response

    async def send(self, message: Message) -> None:
        """ASGI's, which first waits if the client has fallen behind. Raises ClientGoneError if it has left."""
        if self._connection.transport.is_closing():
            raise ClientGoneError
        if self.started:
            await self._send(message)
            self.sent_bytes += len(message.get("body", b""))
            self.ended = not message.get("more_body")
        else:
            message["headers"] = [date_header(), *message["headers"]]
            await self._send(message)
            self.started = True

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        """Send a whole response. The answer to HEAD goes without its body."""
        await self.keep_in_step()
        if self.method == "HEAD":
            length = (b"content-length", b"%d" % len(body))
            await self.send({"type": "http.response.start", "status": status, "headers": (*headers, length)})
            await self.end()
            return
        response = self._connection.with_head(status, headers, body)
        self.started = True
        await self.send({"type": "http.response.body", "body": response})
        self.sent_bytes = len(body)

    async def respond_text(self, status: int, text: str, headers: Headers = ()) -> None:
        """Send a line of plain text as the whole response."""
        await self.respond(status, [*PLAIN_TEXT, *headers], f"{text}\n".encode(errors="replace"))

    async def begin(self, headers: Headers, length: int | None = None) -> None:
        """A response that is written piece by piece. Unless it is brought to its `end`, the connection is cut."""
        if length is not None:
            headers = [*headers, (b"content-length", b"%d" % length)]
        await self.send({"type": "http.response.start", "status": 200, "headers": headers})

    async def write(self, piece: bytes) -> None:
        """Send more of a response that has begun."""
        await self.send({"type": "http.response.body", "body": piece, "more_body": True})

    async def end(self, last: bytes = b"") -> None:
        """Send the last piece of a response that has begun, and mark it as whole."""
        await self.send({"type": "http.response.body", "body": last})

    async def stream(self, headers: Headers, pieces: Iterable[bytes]) -> None:
        """A short response goes whole. If `pieces` raises after a long one began, the connection is cut."""
        gathered: list[bytes] = []
        size = 0
        turn_ends = time.monotonic() + _TURN_SECONDS
        for piece in pieces:
            gathered.append(piece)
            size += len(piece)
            if size >= _CHUNK_BYTES:
                if not self.started:
                    await self.begin(headers)
                await self.write(b"".join(gathered))
                gathered = []
                size = 0
            # By the clock, as a filter may pass over many pages without a match.
            overrun = time.monotonic() - turn_ends
            if overrun > 0:
                await self._let_others_run(overrun)
                turn_ends = time.monotonic() + _TURN_SECONDS
        if self.started:
            await self.end(b"".join(gathered))
        else:
            await self.respond(200, headers, b"".join(gathered))

    async def _let_others_run(self, overrun: float) -> None:
        if overrun > _LONG_TURN_SECONDS:
            await asyncio.sleep(_REST_SECONDS)
        else:
            await asyncio.sleep(0)
        if self.gone.done():
            raise ClientGoneError


Route = Callable[[Exchange], Awaitable[None]]


def _joined(fields: Headers) -> dict[bytes, bytes]:
    values: dict[bytes, list[bytes]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: b", ".join(repeats) for name, repeats in values.items()}


async def file_pieces(file: BinaryIO, span: range) -> AsyncIterator[bytes]:
    """These bytes of an open file, for a response. If it has shrunk meanwhile, the connection is cut."""
    while span:
        piece = await asyncio.to_thread(os.pread, file.fileno(), min(len(span), _FILE_PIECE_BYTES), span.start)
        if not piece:
            raise ClientGoneError
        span = span[len(piece) :]
        yield piece
