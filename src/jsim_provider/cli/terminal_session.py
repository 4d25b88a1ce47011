"""A session between this process's terminal and streams and a job's daemon.

The main thread owns the terminal's mode and the signals. Each stream has a thread, since any of them may block.
"""

import base64
import os
import queue
import secrets
import select
import signal
import termios
import threading
import tty
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any

from jsim_provider.cli.output import STREAMS, interject, write_all
from jsim_provider.cli.reconnecting import ReconnectingClient, Reconnector
from jsim_provider.client.calls import SERVICE
from jsim_provider.client.screen import Screen
from jsim_provider.client.terminal import Input, Line
from jsim_provider.client.transport import UnreachableError
from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import Address
from jsim_provider.wire.frames import PIECE_BYTES, SIZE, Frame, Greeting, Kind

_DETACH_KEY = b"\x1d"  # Ctrl-]
_REPLAYED_BYTES = 64 * 1024
_POLL_MILLISECONDS = 60_000


def _window_size() -> tuple[int, int] | None:
    for descriptor in (0, 1, 2):
        if os.isatty(descriptor):
            return termios.tcgetwinsize(descriptor)
    return None


class _Session(ABC):
    def __init__(self, job_id: str) -> None:
        self._job_id = job_id
        self._name = secrets.token_hex(8)
        self._line: Line | None = None
        self._input = Input()
        self._for_main: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._cleanup = ExitStack()
        self._code: int | None = None
        self._is_reading = False
        self._owes_interrupt = False

    @abstractmethod
    def _communicate(self) -> None: ...

    @abstractmethod
    def _receive(self, frame: Frame) -> None: ...

    def run(self) -> int | None:
        """Gives the code to exit with, or None if the job has finished. The terminal is left as it was found."""
        with self._cleanup:
            self._handle(signal.SIGTERM, signal.default_int_handler)
            self._start(self._communicate)
            for callback in iter(self._for_main.get, None):
                callback()
        return self._code

    def _end(self, code: int | None) -> None:
        self._code = code
        self._for_main.put(None)

    def _start(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        def fail(error: Exception) -> None:
            raise error

        def run() -> None:
            # Or a signal could come to this thread, and leave the main one asleep.
            signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGWINCH))
            try:
                work(*arguments)
            except Exception as error:
                self._for_main.put(partial(fail, error))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _handle(self, number: int, handler: Callable[..., Any]) -> None:
        self._cleanup.callback(signal.signal, number, signal.signal(number, handler))

    def _send(self, frame: Frame) -> None:
        if self._line:
            self._line.send(frame)

    def _interrupt(self) -> None:
        self._owes_interrupt = self._line is None  # until the server is back
        self._send(Frame(Kind.INTERRUPT))

    def _send_size(self) -> None:
        size = _window_size()
        if size:
            self._send(Frame(Kind.RESIZE, data=SIZE.pack(*size)))

    def _take_keyboard(self, has_tty: bool, may_detach: bool) -> None:
        self._handle(signal.SIGINT, lambda *_: self._interrupt())
        if has_tty:
            self._handle(signal.SIGWINCH, lambda *_: self._send_size())
            self._send_size()
        if has_tty and os.isatty(0):
            self._cleanup.callback(_restore_mode, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        self._begin_reading(may_detach)

    def _begin_reading(self, may_detach: bool) -> None:
        if self._is_reading:
            return
        self._is_reading = True
        # A keyboard is always read, so that the user can detach from a job that takes no input.
        pieces: queue.Queue[bytes]
        if os.isatty(0):
            pieces = queue.Queue()
        else:
            pieces = queue.Queue(maxsize=1)
        self._start(self._read_input, pieces, may_detach)
        self._start(self._send_input, pieces)

    def _read_input(self, pieces: queue.Queue[bytes], may_detach: bool) -> None:
        is_keyboard = os.isatty(0)
        with suppress(OSError):
            for data in iter(_read_stdin, b""):
                if may_detach and is_keyboard and _DETACH_KEY in data:
                    interject(f"Detached; `jsim attach {self._job_id}` joins the job again")
                    return self._end(0)
                pieces.put(data)
        if is_keyboard and not os.isatty(0):  # it was hung up, which is no reason to end the job's input
            return self._end(128 + signal.SIGHUP)
        return pieces.put(b"")

    def _send_input(self, pieces: queue.Queue[bytes]) -> None:
        for data in iter(pieces.get, b""):
            self._input.send(data)
        self._input.send(b"")

    def _greeting(self) -> Greeting:
        return Greeting(self._name, _window_size(), os.environ.get("TERM"), bool(os.environ.get("DISPLAY")))

    def _listen(self, line: Line) -> None:
        """Until the line closes."""
        self._line = line
        self._input.use(line)
        if self._owes_interrupt:
            self._interrupt()
        with closing(line), ExitStack() as stack:
            stack.callback(setattr, self, "_line", None)
            screen = None
            display = os.environ.get("DISPLAY")
            if line.x11 and display:
                screen = stack.enter_context(closing(Screen(display, line.send, interject)))
            for frame in line.frames():
                if frame.kind == Kind.TAKEN:
                    self._input.taken(frame.number)
                elif screen and frame.kind in (Kind.X_OPEN, Kind.X_DATA):
                    screen.take(frame)
                else:
                    self._receive(frame)


def _read_stdin() -> bytes:
    select.select([0], [], [])  # it may be non-blocking
    return os.read(0, PIECE_BYTES)


def _restore_mode(mode: list[Any]) -> None:
    with suppress(termios.error):  # the terminal has gone
        termios.tcsetattr(0, termios.TCSADRAIN, mode)


class ExecSession(_Session):
    """`jsim exec`: one command inside a running job. It ends if the server stops."""

    def __init__(self, address: Address, job_id: str, words: Sequence[str], has_tty: bool) -> None:
        super().__init__(job_id)
        self._address = address
        self._words = tuple(os.fsencode(word).decode("latin-1") for word in words)
        self._has_tty = has_tty

    def _communicate(self) -> None:
        line = Line(
            self._address, self._job_id, "exec", self._greeting()._replace(command=self._words, tty=self._has_tty)
        )
        self._for_main.put(partial(self._take_keyboard, self._has_tty, may_detach=False))
        self._listen(line)
        raise UnreachableError(f"The command was cut off: job {self._job_id} ended, or the server stopped")

    def _receive(self, frame: Frame) -> None:
        if frame.kind == Kind.EXITED:
            self._end(frame.number)
        elif frame.kind == Kind.OUTPUT:
            descriptor = 1
            if frame.number == 2:
                descriptor = 2
            try:
                write_all(descriptor, frame.data)
            except BrokenPipeError:
                self._end(128 + signal.SIGPIPE)


class AttachSession(_Session):
    """`jsim attach`. It outlasts restarts of the server, and retries of the job."""

    def __init__(self, reconnector: Reconnector, job_id: str, inout: str | None, from_start: bool) -> None:
        super().__init__(job_id)
        self._reconnector = reconnector
        self._inout = inout
        self._from_start = from_start

    def _watch_keyboard(self) -> None:
        """For the detach key, until the job starts. Other keys are kept for the job, and Ctrl-C is still ours."""
        if self._inout == "tty":
            self._cleanup.callback(_restore_mode, termios.tcgetattr(0))
            tty.setcbreak(0, termios.TCSANOW)
        self._begin_reading(may_detach=True)

    def _communicate(self) -> None:
        if self._inout and os.isatty(0):
            self._for_main.put(self._watch_keyboard)
        line = self._open()
        if line and line.x11 and not os.environ.get("DISPLAY"):
            interject("DISPLAY is not set, so the job's windows wait for a terminal that has one")
        if line and line.inout:
            self._for_main.put(partial(self._take_keyboard, line.inout == "tty", may_detach=True))
        attempt = 1
        sizes = (0, 0)
        if line and not self._from_start:
            attempt = line.attempt
            sizes = line.output_sizes
        followers = [
            self._start(self._follow, number, stream, attempt, max(size - _REPLAYED_BYTES, 0))
            for number, stream, size in zip((1, 2), STREAMS, sizes, strict=True)
        ]
        while line:
            self._listen(line)
            if self._code is not None:
                break
            line = self._open()
        for follower in followers:
            follower.join()
        self._end(self._code)

    def _open(self) -> Line | None:
        """None once the job has finished."""
        with suppress(RefusedError):
            return self._reconnector.retry(lambda address: Line(address, self._job_id, "attach", self._greeting()))
        return None

    def _receive(self, frame: Frame) -> None:
        if frame.kind == Kind.DISPLACED:
            interject("Detached, because another terminal attached")
            self._end(1)

    def _follow(self, descriptor: int, stream: str, attempt: int, offset: int) -> None:
        client = ReconnectingClient(self._reconnector)

        def read() -> dict[str, Any]:
            position = {"JobID": self._job_id, "Stream": stream, "Attempt": attempt, "Offset": offset}
            return client.connection.invoke(SERVICE, "ReadOutput", **position, Timeout=_POLL_MILLISECONDS, Base64=True)

        while True:
            chunk = client.repeatable(read)
            write_all(descriptor, base64.b64decode(chunk["Data"] or ""))
            if not chunk["EndOfOutput"]:
                offset = chunk["NextOffset"]
            elif chunk["LastAttempt"]:
                return
            else:
                attempt += 1
                offset = 0
