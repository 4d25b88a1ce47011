"""One HTTP request and its response."""

import asyncio
import math
import os
import socket
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import BinaryIO, Protocol
from urllib.parse import unquote, urlsplit
from wsgiref.handlers import format_date_time

Headers = Sequence[tuple[bytes, bytes]]

SLOWEST_BYTES_A_SECOND = 1000  # of a request's body, on average
_CHUNK_BYTES = 128 * 1024
_TURN_SECONDS = 0.001  # of a long response, before other requests get theirs
_LONG_TURN_SECONDS = 0.015
_REST_SECONDS = 0.002  # after a long turn, for another request takes several rounds of the loop
_FILE_PIECE_BYTES = 1 << 20
_PLAIN_TEXT = (b"content-type", b"text/plain; charset=utf-8"), (b"x-content-type-options", b"nosniff")


class HttpError(Exception):
    """A refusal that a route raises, to be answered with this status and its message as plain text."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers


class ClientGoneError(Exception):
    """The response can't be finished, so the connection is cut. Routes let it pass."""


class ClientConnection(Protocol):
    """What an exchange needs of the connection that carries it."""

    transport: asyncio.Transport
    client: tuple[str, int]
    server: tuple[str, int]
    scheme: str
    timeout: float  # how long the client may stall, in seconds
    gone: asyncio.Future[None]
    is_blocked: bool  # the client does not read as fast as we write

    async def wait(self, seconds: float) -> None:
        """Until the client has sent or read something. Raises ClientGoneError if it leaves, or takes longer."""

    async def wait_for_body(self, seconds: float) -> float:
        """As `wait`, with reading switched on. Returns how long that took."""

    def count_against(self, user: str) -> None:
        """Count it among the user's busy connections until the request is answered, or raise CrowdedError."""

    def ask_to_wait(self) -> None:
        """Raises CrowdedError unless it may stay busy for long."""


@lru_cache(maxsize=16)
def _head(status: int, headers: tuple[tuple[bytes, bytes], ...], second: int) -> bytes:
    """Without the lines that frame the body."""
    lines = [b"HTTP/1.1 %d %b" % (status, HTTPStatus(status).phrase.encode())]
    lines.append(b"date: %b" % format_date_time(second).encode())
    lines += (b"%b: %b" % each for each in headers)
    if any(line.splitlines() != [line] for line in lines):
        raise ValueError("A header holds a line break")
    return b"\r\n".join([*lines, b""])


def closing_response(status: int, reason: str) -> bytes:
    """For where there is no request to answer."""
    text = f"{reason}\n".encode()
    head = _head(status, _PLAIN_TEXT, int(time.time()))
    return b"%bconnection: close\r\ncontent-length: %d\r\n\r\n%b" % (head, len(text), text)


class Exchange:
    """What a route is given: a request whose head has arrived, and the means to answer it once.

    Answer with `respond`, with `stream`, or with `begin`, `write` and `end`. The names in `headers` are in lower case.
    """

    is_received = False  # the whole request
    started = False
    ended = False
    may_stall = False  # a route sets this for a client that may stop reading for long
    is_anonymous = False  # a route sets this while it reads a body that holds the login
    sent_bytes = 0
    _is_chunked = False

    def __init__(
        self,
        connection: ClientConnection,
        *,
        method: bytes,
        target: bytes,
        headers: dict[bytes, bytes],
        is_modern: bool,
        keeps_alive: bool,
    ) -> None:
        self._connection = connection
        self._is_modern = is_modern  # HTTP/1.1, not 1.0
        self.keeps_alive = keeps_alive
        self.method = method.decode()
        self.headers = headers
        self.unread = bytearray()  # of the body
        self.raw_path, self.path, self.query = _parts_of(target)
        # Behind a proxy, these two become what the proxy says.
        self.client = connection.client
        self.scheme = connection.scheme

    @property
    def server(self) -> tuple[str, int]:
        """The address and port that the client reached."""
        return self._connection.server

    @property
    def gone(self) -> asyncio.Future[None]:
        """Done once the client has left. Never cancel it."""
        return self._connection.gone

    def count_against(self, user: str) -> None:
        """Once it is known whose request this is. Raises CrowdedError if that user has too many under way."""
        self._connection.count_against(user)

    def ask_to_wait(self) -> None:
        """Before a long poll, which a user may have fewer of. Raises CrowdedError if there is no room for it."""
        self._connection.ask_to_wait()

    # The request's body

    async def body(self, limit: int) -> bytes:
        """The whole body. One of more than `limit` bytes is refused with 413, unread if its length is announced."""
        if self.is_received and len(self.unread) <= limit:
            return bytes(self.unread)
        whole = bytearray()
        announced = int(self.headers.get(b"content-length", 0))
        if announced <= limit:
            async for piece in self.pieces():
                whole += piece
                if len(whole) > limit:
                    break
            else:
                return bytes(whole)
        raise HttpError(413, f"A request may have at most {limit} bytes")

    async def pieces(self) -> AsyncIterator[bytes]:
        """A body of any length, as it arrives. Each byte earns the client a little more time."""
        connection = self._connection
        if self.headers.pop(b"expect", b"").lower() == b"100-continue" and not self.is_received:
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        seconds_left = connection.timeout
        while self.unread or not self.is_received:
            piece = bytes(self.unread)
            self.unread = bytearray()
            if piece:
                seconds_left = min(seconds_left + len(piece) / SLOWEST_BYTES_A_SECOND, connection.timeout)
                yield piece
            elif seconds_left > 0:
                seconds_left -= await connection.wait_for_body(seconds_left)
            else:
                raise ClientGoneError

    # The response

    def _send(self, *pieces: bytes) -> None:
        if self._connection.transport.is_closing():
            raise ClientGoneError
        if len(pieces) == 1:
            self._connection.transport.write(pieces[0])
        else:
            self._connection.transport.writelines(pieces)

    async def _drain(self) -> None:
        while self._connection.is_blocked:
            if self.may_stall:
                await self._connection.wait(math.inf)
            else:
                await self._connection.wait(self._connection.timeout)

    def _start(self, status: int, headers: Headers, length: int | None) -> bytes:
        self.started = True
        self._is_chunked = length is None and self._is_modern
        if not self.is_received and b"expect" in self.headers:
            self.keeps_alive = False  # the client may never send the body that it announced
        framing = b""
        if length is not None:
            framing = b"content-length: %d\r\n" % length
        elif self._is_chunked:
            framing = b"transfer-encoding: chunked\r\n"
        if not self.keeps_alive:
            framing += b"connection: close\r\n"
        return b"%b%b\r\n" % (_head(status, tuple(headers), int(time.time())), framing)

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        """Send a whole response. The answer to HEAD goes without its body."""
        response = self._start(status, headers, len(body))
        if self.method != "HEAD":
            response += body
        self._send(response)
        self.sent_bytes = len(body)
        self.ended = True
        if self._connection.is_blocked:
            await self._drain()

    async def respond_text(self, status: int, text: str, headers: Headers = ()) -> None:
        """Send a line of plain text as the whole response."""
        await self.respond(status, [*_PLAIN_TEXT, *headers], f"{text}\n".encode(errors="replace"))

    def begin(self, headers: Headers, length: int | None = None) -> None:
        """A response that is written piece by piece. Unless it is brought to its `end`, the connection is cut."""
        if length is None and not (self._is_modern or self._connection.transport.is_closing()):
            self._reset_on_close(True)
        self._send(self._start(200, headers, length))

    def _reset_on_close(self, resets: bool) -> None:
        """Without chunks, only a reset tells a cut response from a whole one. This holds even if we are killed."""
        line = self._connection.transport.get_extra_info("socket")
        line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))

    async def write(self, *pieces: bytes) -> None:
        """Send more of a response that has begun, and wait if the client has fallen behind."""
        size = sum(map(len, pieces))
        if size and self.method != "HEAD":
            if self._is_chunked:
                self._send(b"%x\r\n" % size, *pieces, b"\r\n")
            else:
                self._send(*pieces)
            self.sent_bytes += size
        await self._drain()

    async def write_file(self, file: BinaryIO, span: range) -> None:
        """If it has shrunk meanwhile, the connection is cut."""
        while span:
            piece = await asyncio.to_thread(os.pread, file.fileno(), min(len(span), _FILE_PIECE_BYTES), span.start)
            if not piece:
                raise ClientGoneError
            span = span[len(piece) :]
            await self.write(piece)

    def end(self) -> None:
        """Mark a response that has begun as whole."""
        if self._is_chunked and self.method != "HEAD":
            self._send(b"0\r\n\r\n")
        elif not (self._is_modern or self._connection.transport.is_closing()):
            self._reset_on_close(False)
        self.ended = True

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
                    self.begin(headers)
                await self.write(*gathered)
                gathered = []
                size = 0
            # By the clock, as a filter may pass over many pages without a match.
            overrun = time.monotonic() - turn_ends
            if overrun > 0:
                await self._let_others_run(overrun)
                turn_ends = time.monotonic() + _TURN_SECONDS
        if not self.started:
            return await self.respond(200, headers, b"".join(gathered))
        await self.write(*gathered)
        return self.end()

    async def _let_others_run(self, overrun: float) -> None:
        if overrun > _LONG_TURN_SECONDS:
            await asyncio.sleep(_REST_SECONDS)
        else:
            await asyncio.sleep(0)
        if self.gone.done():
            raise ClientGoneError


Route = Callable[[Exchange], Awaitable[None]]


@lru_cache(maxsize=16)
def _parts_of(target: bytes) -> tuple[bytes, str, bytes]:
    """The path as sent and decoded, and the query."""
    if target.startswith(b"/"):
        path, _, query = target.partition(b"?")
    else:  # a whole URL, or `*`
        _, _, path, query, _ = urlsplit(target)
    return path, unquote(path), query
