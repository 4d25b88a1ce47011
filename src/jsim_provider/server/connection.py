"""uvicorn's HTTP/1.1 connection, with M-POST and with bounds on slow or endless clients."""

import asyncio
import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
STALL_SECONDS = 60
MAY_STALL = "jsim.may_stall"  # a route sets this in the scope of a client that may stop reading for long
_M_POST = b"M-POST "


class Connection(HttpToolsProtocol):
    _between_requests = True
    _held = b""  # too little to tell the method by
    _head_bytes = 0  # of the head, or of the trailers that may follow a chunked body
    _waiting_since: float | None = None  # for the client to send
    _blocked_since: float | None = None  # for it to read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._waiting_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        if self._between_requests:
            # llhttp knows no M-POST. Its Man header says all that the method does (RFC 2774).
            data, self._held = self._held + data, b""
            if _M_POST.startswith(data):
                self._held = data
                return
            if data.startswith(_M_POST):
                data = data[2:]
        while data and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            if not room:
                self.send_400_response(f"A request's head may have at most {MAX_HEAD_BYTES} bytes.")
                return
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)

    def on_message_begin(self) -> None:
        self._between_requests = False
        self._waiting_since = time.monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes, self._waiting_since = 0, time.monotonic()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._between_requests, self._head_bytes, self._waiting_since = True, 0, None
        super().on_message_complete()

    def pause_writing(self) -> None:
        if not (self.scope and self.scope.get(MAY_STALL)):
            self._blocked_since = time.monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._blocked_since = None
        super().resume_writing()

    def drop_if_blocked(self) -> None:
        """As the server stops, which must not wait for a client that may stall."""
        if self.scope and self.scope.get(MAY_STALL) and self.flow.write_paused:
            self.transport.abort()

    def drop_if_stalled(self, now: float) -> None:
        if any(since and now - since > STALL_SECONDS for since in (self._waiting_since, self._blocked_since)):
            self.transport.abort()
