"""uvicorn's HTTP/1.1 connection, with M-POST and with bounds on slow or endless clients."""

import asyncio
import time

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
STALL_SECONDS = 60


class Connection(HttpToolsProtocol):
    _between_requests = True
    _head_bytes: int | None = 0  # None once the head is complete
    _waiting_since: float | None = None  # for the client to send
    _blocked_since: float | None = None  # for it to read

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._waiting_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        # llhttp knows no M-POST. Its Man header says all that the method does (RFC 2774).
        if self._between_requests and data.startswith(b"M-POST "):
            data = data[2:]
        super().data_received(data)
        if self._head_bytes is None:
            self._waiting_since = time.monotonic()
        elif not self._between_requests:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(f"A request's head may have at most {MAX_HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        self._between_requests = False
        self._waiting_since = time.monotonic()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._between_requests, self._head_bytes, self._waiting_since = True, 0, None
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._blocked_since = time.monotonic()
        super().pause_writing()

    def resume_writing(self) -> None:
        self._blocked_since = None
        super().resume_writing()

    def drop_if_stalled(self, now: float) -> None:
        if any(since and now - since > STALL_SECONDS for since in (self._waiting_since, self._blocked_since)):
            self.transport.abort()
