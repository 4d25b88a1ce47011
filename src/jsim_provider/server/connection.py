"""One HTTP/1.1 connection: httptools parses, and requests are answered in turn by one task.

It is ours and not an ASGI server's because that server's work for each request took longer than a GetInstance does.
"""

import asyncio
import logging
import math
from collections import deque
from typing import Protocol, cast

import httptools

from jsim_provider.errors import JsimError
from jsim_provider.server.exchange import ClientGoneError, Exchange, HttpError, Route, closing_response
from jsim_provider.server.occupancy import Occupancy
from jsim_provider.server.refusals import http_status

logger = logging.getLogger(__name__)

MAX_HEAD_BYTES = 64 * 1024
MAX_PIPELINED = 1000
_READ_AHEAD_BYTES = 256 * 1024
_M_POST = b"M-POST "


class ConnectionOwner(Protocol):
    """What a connection needs of the server that accepted it."""

    route: Route
    client_timeout: float
    occupancy: Occupancy
    is_stopping: bool

    def admit(self, newcomer: "Connection") -> bool:
        """Count it among the open connections, unless there is no room."""

    def forget(self, connection: "Connection") -> None:
        """It has ended."""


class Connection(asyncio.Protocol):
    """Turns a client's bytes into exchanges, and routes each once the one before it has been answered."""

    transport: asyncio.Transport
    client: tuple[str, int]
    server: tuple[str, int]

    def __init__(self, server: ConnectionOwner) -> None:
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._held: bytes | None = None  # too little to tell the method by; None until an M-POST comes
        self._target = b""
        self._fields: dict[bytes, bytes] = {}
        self._head_bytes = 0  # of the head, or of the trailers that may follow a chunked body
        self._arriving: Exchange | None = None  # whose body is being parsed
        self._queued: deque[Exchange] = deque()
        self._news: asyncio.Future[None] | None = None
        self.timeout = server.client_timeout
        self._occupancy = server.occupancy
        self.answering: Exchange | None = None
        self.gone: asyncio.Future[None] = self._loop.create_future()
        self.is_blocked = False  # the client does not read as fast as we write
        self.deadline = math.inf  # on the loop's clock; past it the server cuts the connection

    @property
    def may_give_way(self) -> bool:
        """It is idle, or its client has not logged in, has left, or does not read a finished answer."""
        return not self.answering or self.answering.is_anonymous or self.answering.ended or self.gone.done()

    def count_against(self, user: str) -> None:
        """Count it among the user's busy connections until the request is answered, or raise CrowdedError."""
        self._occupancy.take(self, user)

    def ask_to_wait(self) -> None:
        """Raises CrowdedError unless it may stay busy for long."""
        self._occupancy.allow_wait(self)

    # From the transport

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.scheme = "http"
        if transport.get_extra_info("sslcontext"):
            self.scheme = "https"
        peer = transport.get_extra_info("peername")
        own = transport.get_extra_info("sockname")
        if peer and self._server.admit(self):
            self.client = peer[:2]
            self.server = own[:2]
            self.task = self._loop.create_task(self._answer_all())
        else:
            self._refuse(503, "The server has as many connections as it may (server.max_connections)")

    def connection_lost(self, exc: Exception | None) -> None:
        self.gone.set_result(None)
        self._occupancy.give_back(self)
        self._wake()

    def pause_writing(self) -> None:
        self.is_blocked = True

    def resume_writing(self) -> None:
        self.is_blocked = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._held is None and (data[0] != _M_POST[0] or self._target or self._arriving):
            self._parse(data)
        else:
            self._parse_m_posts((self._held or b"") + data)

    def _parse_m_posts(self, data: bytes) -> None:
        """llhttp knows no M-POST, so it is told POST. The Man header says all that the method does (RFC 2774)."""
        start = 0
        self._held = b""
        while start < len(data):
            if not (self._target or self._arriving):
                if _M_POST.startswith(data[start : start + len(_M_POST) + 1]):
                    self._held = data[start:]
                    return
                if data.startswith(_M_POST, start):
                    start += len(b"M-")
            stop = data.find(_M_POST, start + 1)
            if stop < 0:
                stop = len(data)
            self._parse(data[start:stop])
            start = stop

    def _parse(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            if not room:
                return self._refuse(400, f"A request's head may have at most {MAX_HEAD_BYTES} bytes")
            piece = data[:room]
            data = data[room:]
            self._head_bytes += len(piece)
            try:
                self._parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                if self._fields.pop(b"upgrade", None) is None:
                    return self._refuse(400, "This server is not a proxy")
                data = self._without_upgrade() + piece[upgrade.args[0] :] + data
            except httptools.HttpParserError as error:
                return self._refuse(400, f"This is not an HTTP request: {error}")
        return None

    def _without_upgrade(self) -> bytes:
        """The head again, for llhttp passes over the body of a request that offers HTTP/2, as Java's do."""
        fields = b"".join(b"%b: %b\r\n" % each for each in self._fields.items())
        head = b"%b %b HTTP/1.1\r\n%b\r\n" % (self._parser.get_method(), self._target, fields)
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._fields = {}
        self._head_bytes = 0
        return head

    def _refuse(self, status: int, reason: str) -> None:
        """Whole requests that came before are still answered, or the refusal would be taken for theirs."""
        whole = [each for each in (self.answering, *self._queued) if each and each.is_received]
        if whole:
            whole[-1].keeps_alive = False
            self.transport.pause_reading()
            return
        if not (self.answering and self.answering.started):
            self.transport.write(closing_response(status, reason))
        self._queued.clear()
        self.transport.close()

    # From the parser

    def on_url(self, piece: bytes) -> None:
        """Gather the request's target, which may come in pieces."""
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        """Keep a header under its lower-case name. One that is repeated has its values joined."""
        name = name.lower()
        if name in self._fields:
            separator = b", "
            if name == b"cookie":
                separator = b"; "
            value = self._fields[name] + separator + value
        self._fields[name] = value

    def on_headers_complete(self) -> None:
        """Queue the request, so that its route can start before its body has arrived."""
        parser = self._parser
        if parser.should_upgrade():
            return
        is_modern = parser.get_http_version() == "1.1"
        self._arriving = Exchange(
            self,
            method=parser.get_method(),
            target=self._target,
            headers=self._fields,
            is_modern=is_modern,
            keeps_alive=is_modern and parser.should_keep_alive(),
        )
        self._target = b""
        self._fields = {}
        self._head_bytes = 0
        if self.answering or self._queued:
            self.transport.pause_reading()
            if len(self._queued) >= MAX_PIPELINED:  # one read can hold thousands
                self._queued[-1].keeps_alive = False
                return
        self._queued.append(self._arriving)
        self._wake()

    def on_body(self, piece: bytes) -> None:
        """Hand a piece to the exchange, and stop reading if its route has fallen behind."""
        self._head_bytes = 0
        exchange = self._arriving
        if exchange and not exchange.ended:
            exchange.unread += piece
            if len(exchange.unread) > _READ_AHEAD_BYTES:
                self.transport.pause_reading()
            if self._news:
                self._wake()

    def on_message_complete(self) -> None:
        """Tell the exchange that its whole body has arrived."""
        exchange = self._arriving
        if exchange:
            exchange.is_received = True
            self._arriving = None
            self._head_bytes = 0
            self._fields.clear()  # of trailers
            if self._news:
                self._wake()

    # Answering

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)
        self._news = None

    async def wait(self, seconds: float) -> None:
        """Until the client has sent or read something. If that takes longer than this, it is cut off."""
        if not self.gone.done():
            self._news = self._loop.create_future()
            self.deadline = self._loop.time() + seconds
            try:
                await self._news
            finally:
                self.deadline = math.inf
        if self.gone.done():
            raise ClientGoneError

    async def wait_for_body(self, seconds: float) -> float:
        """Returns how long that took."""
        began = self._loop.time()
        self.transport.resume_reading()
        await self.wait(seconds)
        return self._loop.time() - began

    async def _answer_all(self) -> None:
        try:
            while True:
                while not self._queued:
                    self.transport.resume_reading()
                    await self.wait(self.timeout)
                exchange = self._queued.popleft()
                self.answering = exchange
                try:
                    await self._server.route(exchange)
                except ClientGoneError:
                    return
                except Exception as error:
                    await _answer_failure(exchange, error)
                finally:
                    self._occupancy.give_back(self)
                if not exchange.ended:
                    return
                self.answering = None
                if not exchange.keeps_alive or self._server.is_stopping:
                    self.transport.close()  # once the client has read what is left
                    self._queued.clear()
        except ClientGoneError:
            pass
        finally:
            self.transport.abort()
            self._server.forget(self)


async def _answer_failure(exchange: Exchange, error: Exception) -> None:
    if isinstance(error, JsimError):
        error = HttpError(http_status(error), str(error))
    elif not isinstance(error, HttpError):
        logger.error("A request for %r failed", exchange.path[:200], exc_info=error)
        error = HttpError(500, "The request failed; the server's log has more")
    if not exchange.started:
        await exchange.respond_text(error.status, str(error), error.headers)
