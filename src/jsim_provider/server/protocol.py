"""uvicorn's HTTP/1.1 on httptools, with what that lacks of the protocol. Only this file touches uvicorn's insides.

| Without this, uvicorn would | Here |
|---|---|
| Refuse M-POST | It is read as POST |
| Take a head of any size, and any number of pipelined requests | Both are bounded |
| Serve a request with no Host, or two | It gets 400 (RFC 9112, 3.2) |
| Add a request's trailers to its headers | They are dropped (RFC 9110, 6.5.1) |
| Lose the body of a request that offers HTTP/2, as Java's do | The offer is passed over |
| Send HTTP/1.0 clients chunks and `100 Continue` | They get neither (RFC 9112, 6.1; RFC 9110, 10.1.1) |
| Answer 400 in place of a whole request that nonsense follows | That request gets its answer first |
| Send a short response in two packets | It goes in one |
| Read on after refusing a request that awaits `100 Continue` | The connection is closed |
"""

import asyncio
import re
import socket
import struct
from collections import deque
from collections.abc import Sized
from functools import lru_cache, partial
from typing import Any

import httptools
import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.flow_control import CLOSE_HEADER, FlowControl
from uvicorn.protocols.http.httptools_impl import (
    HEADER_RE,
    HEADER_VALUE_RE,
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)
from uvicorn.server import ServerState

from jsim_provider.server.exchange import PLAIN_TEXT, Headers, HttpError, date_header

MAX_HEAD_BYTES = 64 * 1024
MAX_PIPELINED = 1000
_TOGETHER_SECONDS = 0.003
_M_POST = b"M-POST "
_HOST = re.compile(rb"[\w.~%!$&'()*+,;=:\[\]-]*")  # the characters of a host and port (RFC 3986, 3.2.2)


class Hosting:
    """What the connections of one server share: uvicorn's settings for an application, and its running tasks."""

    def __init__(self, application: ASGIApp) -> None:
        self.config = uvicorn.Config(
            application,
            http=HttpProtocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            workers=1,
            proxy_headers=False,
            log_config=None,  # an embedded server must leave its program's logging alone
        )
        self.config.load()
        self.state = ServerState()
        self.latest: deque[tuple[float, RequestResponseCycle]] = deque(maxlen=2)  # requests, with when they began


class _Flow(FlowControl):
    """Reads no further while pipelined requests wait, or each one that is answered would let in many more."""

    def __init__(self, transport: asyncio.Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if self.read_paused and not self._pipeline:
            super().resume_reading()


class HttpProtocol(HttpToolsProtocol):
    """Calls the ASGI application for each request of one connection, in turn. It keeps no time: a subclass must."""

    def __init__(self, hosting: Hosting, state: dict[str, Any]) -> None:
        """The application finds `state` in each request's scope."""
        super().__init__(hosting.config, hosting.state, state)
        self.access_log = False
        self._latest = hosting.latest
        self._held: bytes | None = None  # too little to tell the method by; None until an M-POST comes
        self._head_bytes = 0  # of the head, or of the trailers that may follow a chunked body
        self._is_in_request = False
        self._is_in_body = False
        self._has_refused = False
        self._running: RequestResponseCycle | None = None  # `cycle` is the latest, which may wait in the pipeline

    def cut(self) -> None:
        """End the connection at once, with whatever is unsent."""
        self._abandon_running()
        self.transport.abort()

    @property
    def has_company(self) -> bool:
        """Whether another request is under way that has only just come. A long one is no company to wait for."""
        for began_at, cycle in self._latest:
            if cycle is not self._running and not cycle.response_complete:
                return self.loop.time() - began_at < _TOGETHER_SECONDS
        return False

    def with_head(self, status: int, headers: Headers, body: bytes) -> bytes:
        """The running request's whole response, to be sent as if it were the body. That spares a packet."""
        cycle = self._running
        assert cycle
        _close_if_expectant(cycle)
        response = _whole_response(status, headers, body, keep_alive=cycle.keep_alive)
        cycle.response_started = True
        cycle.waiting_for_100_continue = False
        cycle.expected_content_length = len(response)
        return response

    def refuse(self, status: int, reason: str) -> None:
        """Take no more requests, and close. Whole ones are still answered, or the refusal would be taken for theirs."""
        self._has_refused = True
        waiting = [cycle for cycle, _ in self.pipeline]  # the latest first
        for cycle in (*waiting, self._running):
            if cycle and not cycle.more_body and not cycle.response_complete:
                cycle.keep_alive = False
                return
        is_mid_response = self._running and self._running.response_started and not self._running.response_complete
        if not is_mid_response:
            self.transport.write(_whole_response(status, PLAIN_TEXT, f"{reason}\n".encode(), keep_alive=False))
        self.transport.close()

    def _abandon_running(self) -> None:
        if self._running:
            self._running.disconnected = True
            self._running.message_event.set()

    # From the transport

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Set up as uvicorn does, with our own rules for when to read and write."""
        super().connection_made(transport)
        self.flow = _Flow(transport, self.pipeline)

    def connection_lost(self, exc: Exception | None) -> None:
        """Tell the request that is being answered too. uvicorn tells only the latest."""
        self._abandon_running()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        """Parse more of the client's requests."""
        if self._held is None and (data[0] != _M_POST[0] or self._is_in_request):
            self._parse(data)
        else:
            self._parse_m_posts((self._held or b"") + data)

    def _parse_m_posts(self, data: bytes) -> None:
        """llhttp knows no M-POST, so it is told POST. The Man header says all that the method does (RFC 2774)."""
        start = 0
        self._held = b""
        while start < len(data):
            if not self._is_in_request:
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
        while data and not (self._has_refused or self.transport.is_closing()):
            room = MAX_HEAD_BYTES - self._head_bytes
            if not room:
                return self.refuse(400, f"A request's head may have at most {MAX_HEAD_BYTES} bytes")
            piece = data[:room]
            data = data[room:]
            self._head_bytes += len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + piece[upgrade.args[0] :] + data
                self.parser = httptools.HttpRequestParser(self)
                self._head_bytes = 0
            except httptools.HttpParserCallbackError as error:
                if isinstance(error.__context__, HttpError):
                    return self.refuse(error.__context__.status, str(error.__context__))
                return self.refuse(400, "The request's target must be a path, or a URL with a path")
            except httptools.HttpParserError as error:
                return self.refuse(400, f"This is not an HTTP request: {error}")
        return None

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        fields = b"".join(b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (self.parser.get_method(), self.url, version, fields)

    # From the parser

    def on_message_begin(self) -> None:
        """A request's first byte has come."""
        self._is_in_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        """Have uvicorn start or queue the request. Raises HttpError if it is to be the connection's end."""
        if self.parser.should_upgrade():
            if b"upgrade" not in dict(self.headers):  # then it is CONNECT
                raise HttpError(400, "This server is not a proxy")
            return  # `_parse` feeds the head again
        if len(self.pipeline) + 1 >= MAX_PIPELINED:
            raise HttpError(400, f"At most {MAX_PIPELINED} requests may wait on a connection")
        is_modern = self.parser.get_http_version() == "1.1"
        _check_host(self.headers, is_required=is_modern)
        super().on_headers_complete()
        if not is_modern:
            self.cycle.keep_alive = False
            self.cycle.waiting_for_100_continue = False
        self.headers = []  # for the trailers
        self._head_bytes = 0
        self._is_in_body = True

    def on_body(self, body: bytes) -> None:
        """More of a request's body has come."""
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        """A request's last byte has come."""
        if self._is_in_body:
            super().on_message_complete()
            self._head_bytes = 0
            self._is_in_request = False
            self._is_in_body = False

    # Answering

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        self._latest.append((self.loop.time(), cycle))
        if cycle.scope["http_version"] != "1.1":
            app = partial(_with_send, app, partial(_send_unchunked, cycle))
        elif cycle.waiting_for_100_continue:
            app = partial(_with_send, app, partial(_send_to_expectant, cycle))
        super()._start_asgi_task(cycle, app)

    def on_response_complete(self) -> None:
        """Go on to the next request. uvicorn would also set a timer, which a single byte from the client stops."""
        if self.pipeline and not self.transport.is_closing():
            self._start_asgi_task(*self.pipeline.pop())
        self.flow.resume_reading()


def _check_host(headers: list[tuple[bytes, bytes]], *, is_required: bool) -> None:
    hosts = [value for name, value in headers if name == b"host"]
    if not hosts and not is_required:
        return
    if len(hosts) != 1 or not _HOST.fullmatch(hosts[0]):
        raise HttpError(400, "A request needs exactly one Host header, with a host's name or address")


def _whole_response(status: int, headers: Headers, body: bytes, *, keep_alive: bool) -> bytes:
    if not keep_alive:
        headers = (*headers, CLOSE_HEADER)
    return b"%bcontent-length: %d\r\n\r\n%b" % (_head_lines(status, date_header(), *headers), len(body), body)


@lru_cache(maxsize=16)
def _head_lines(status: int, *headers: tuple[bytes, bytes]) -> bytes:
    lines = [STATUS_LINE[status]]
    for name, value in headers:
        if HEADER_RE.search(name) or HEADER_VALUE_RE.search(value):
            raise ValueError(f"The header {name!r} has a character that HTTP forbids")
        lines.append(b"%b: %b\r\n" % (name, value))
    return b"".join(lines)


async def _with_send(app: ASGIApp, send: Send, scope: Scope, receive: Receive, _: Send) -> None:
    await app(scope, receive, send)


def _close_if_expectant(cycle: RequestResponseCycle) -> None:
    """A client that is answered before `100 Continue` may never send the body that it announced."""
    if cycle.waiting_for_100_continue and cycle.more_body:
        cycle.keep_alive = False


async def _send_to_expectant(cycle: RequestResponseCycle, message: Any) -> None:
    _close_if_expectant(cycle)
    await cycle.send(message)


async def _send_unchunked(cycle: RequestResponseCycle, message: Any) -> None:
    """Without chunks, only a reset tells a cut response from a whole one. This holds even if we are killed."""
    is_last = message["type"] == "http.response.body" and not message.get("more_body")
    line = cycle.transport.get_extra_info("socket")
    line.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", not is_last, 0))
    # uvicorn takes each piece for the rest of a body of known length.
    cycle.chunked_encoding = False
    cycle.expected_content_length = len(message.get("body", b""))
    await cycle.send(message)
