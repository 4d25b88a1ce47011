"""A line to the daemon of an interactive job, and the input that is sent over it."""

import json
import queue
import threading
from collections.abc import Iterator
from contextlib import closing, suppress

from jsim_provider.client.transport import HttpSession, Response, UnreachableError
from jsim_provider.errors import JsimError, NotFoundError
from jsim_provider.state_folder import Address
from jsim_provider.wire.frames import HEAD, MAX_FRAME_BYTES, PIECE_BYTES, Frame, Greeting, Kind


def _post(session: HttpSession, path: str, body: bytes) -> Response:
    return session.request("POST", f"/terminal/{path}", body).accepted()


class Line:
    """Opening one waits for the job to start. One thread receives, and any may send."""

    def __init__(self, address: Address, job_id: str, verb: str, greeting: Greeting) -> None:
        if not (job_id.isascii() and job_id.isdigit()):
            raise NotFoundError(f"There is no job {job_id}")
        self._down = HttpSession(address)
        try:
            self._response = _post(self._down, f"jobs/{job_id}/{verb}", json.dumps(greeting).encode())
        except BaseException:
            self._down.close()
            raise
        name, self.attempt, self.inout, self.x11, self.output_sizes = json.loads(self._response.headers[b"jsim-line"])
        self._outbox: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()
        threading.Thread(target=self._send_all, args=(HttpSession(address), name), daemon=True).start()

    def send(self, frame: Frame) -> None:
        """Never waits, so a signal handler may call it."""
        self._outbox.put(frame)

    def _send_all(self, up: HttpSession, name: str) -> None:
        with closing(up):
            try:
                for frame in iter(self._outbox.get, None):
                    batch = frame.packed()
                    while not self._outbox.empty() and len(batch) < MAX_FRAME_BYTES - 2 * PIECE_BYTES:
                        following = self._outbox.get()
                        if following is None:
                            return
                        batch += following.packed()
                    _post(up, f"lines/{name}", batch).read()
            except NotFoundError:  # the daemon has gone, and what it said last is still to be received
                return
            except JsimError:
                self._response.hang_up()

    def frames(self) -> Iterator[Frame]:
        """Until the daemon or the server has gone."""
        pending = bytearray()
        with suppress(UnreachableError):
            for piece in self._response.pieces():
                pending += piece
                while len(pending) >= HEAD.size:
                    kind, number, length = HEAD.unpack_from(pending)
                    if length > MAX_FRAME_BYTES:
                        return
                    end = HEAD.size + length
                    if len(pending) < end:
                        break
                    yield Frame(kind, number, bytes(pending[HEAD.size : end]))
                    del pending[:end]

    def close(self) -> None:
        """Hang up in both directions. The job goes on."""
        self._outbox.put(None)
        self._response.close()
        self._down.close()


class Input:
    """Sends each piece until the daemon has taken it, so that none is lost or doubled when a line breaks."""

    def __init__(self) -> None:
        self._line: Line | None = None
        self._last = Frame(Kind.INPUT)
        self._is_taken = True
        self._news = threading.Condition()

    def use(self, line: Line) -> None:
        """Go on over a new line, and repeat what the old one may have lost."""
        with self._news:
            self._line = line
            has_ended = self._last.number and not self._last.data  # which a further attempt must hear too
            if has_ended or not self._is_taken:
                line.send(self._last)

    def send(self, data: bytes) -> None:
        """An empty piece ends the input."""
        with self._news:
            self._last = Frame(Kind.INPUT, self._last.number + 1, data)
            self._is_taken = False
            if self._line:
                self._line.send(self._last)
            self._news.wait_for(lambda: self._is_taken)

    def taken(self, number: int) -> None:
        """Note that the daemon has this piece, which lets `send` return."""
        with self._news:
            self._is_taken |= number == self._last.number
            self._news.notify()
