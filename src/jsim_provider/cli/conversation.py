"""This process's terminal and streams, in conversation with a job's daemon.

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
from jsim_provider.cli.patience import Patience, PatientClient
from jsim_provider.client.jobs import SERVICE
from jsim_provider.client.link import UnreachableError
from jsim_provider.client.screen import Screen
from jsim_provider.client.terminal import Input, Line
from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import Address
from jsim_provider.wire.frames import PIECE_BYTES, SIZE, Frame, Greeting, Kind

_DETACH_KEY = b"\x1d"  # Ctrl-]
_REPLAYED_BYTES = 64 * 1024
_POLL_MILLISECONDS = 60_000


def _window_size() -> tuple[int, int] | None:
    return next((termios.tcgetwinsize(each) for each in (0, 1, 2) if os.isatty(each)), None)


class _Conversation(ABC):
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
    def _converse(self) -> None: ...

    @abstractmethod
    def _hear(self, frame: Frame) -> None: ...

    def hold(self) -> int | None:
        """Until it is over. The terminal is left as it was found."""
        with self._cleanup:
            self._handle(signal.SIGTERM, signal.default_int_handler)
            self._start(self._converse)
            while step := self._for_main.get():
                step()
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
        if size := _window_size():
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
        pieces: queue.Queue[bytes] = queue.Queue(0 if os.isatty(0) else 1)
        self._start(self._read_input, pieces, may_detach)
        self._start(self._send_input, pieces)

    def _read_input(self, pieces: queue.Queue[bytes], may_detach: bool) -> None:
        is_keyboard = os.isatty(0)
        with suppress(OSError):
            while select.select([0], [], []) and (data := os.read(0, PIECE_BYTES)):  # it may be non-blocking
                if may_detach and is_keyboard and _DETACH_KEY in data:
                    interject(f"Detached; `jsim attach {self._job_id}` joins the job again")
                    return self._end(0)
                pieces.put(data)
        if is_keyboard and not os.isatty(0):  # it was hung up, which is no reason to end the job's input
            return self._end(128 + signal.SIGHUP)
        return pieces.put(b"")

    def _send_input(self, pieces: queue.Queue[bytes]) -> None:
        while data := pieces.get():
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
            if line.x11 and (display := os.environ.get("DISPLAY")):
                screen = stack.enter_context(closing(Screen(display, line.send, interject)))
            for frame in line.frames():
                if frame.kind == Kind.TAKEN:
                    self._input.taken(frame.number)
                elif screen and frame.kind in (Kind.X_OPEN, Kind.X_DATA):
                    screen.take(frame)
                else:
                    self._hear(frame)


def _restore_mode(mode: list[Any]) -> None:
    with suppress(termios.error):  # the terminal has gone
        termios.tcsetattr(0, termios.TCSADRAIN, mode)


class Execution(_Conversation):
    def __init__(self, address: Address, job_id: str, words: Sequence[str], has_tty: bool) -> None:
        super().__init__(job_id)
        self._address = address
        self._words = tuple(os.fsencode(word).decode("latin-1") for word in words)
        self._has_tty = has_tty

    def _converse(self) -> None:
        line = Line(
            self._address, self._job_id, "exec", self._greeting()._replace(command=self._words, tty=self._has_tty)
        )
        self._for_main.put(partial(self._take_keyboard, self._has_tty, may_detach=False))
        self._listen(line)
        raise UnreachableError(f"The command was cut off: job {self._job_id} ended, or the server stopped")

    def _hear(self, frame: Frame) -> None:
        if frame.kind == Kind.EXITED:
            self._end(frame.number)
        elif frame.kind == Kind.OUTPUT:
            try:
                write_all(2 if frame.number == 2 else 1, frame.data)
            except BrokenPipeError:
                self._end(128 + signal.SIGPIPE)


class Attachment(_Conversation):
    """Outlasts restarts of the server, and retries of the job."""

    def __init__(self, patience: Patience, job_id: str, inout: str | None, from_start: bool) -> None:
        super().__init__(job_id)
        self._patience = patience
        self._inout = inout
        self._from_start = from_start

    def _watch_keyboard(self) -> None:
        """For the detach key, until the job starts. Other keys are kept for the job, and Ctrl-C is still ours."""
        if self._inout == "tty":
            self._cleanup.callback(_restore_mode, termios.tcgetattr(0))
            tty.setcbreak(0, termios.TCSANOW)
        self._begin_reading(may_detach=True)

    def _converse(self) -> None:
        if self._inout and os.isatty(0):
            self._for_main.put(self._watch_keyboard)
        line = self._open()
        if line and line.x11 and not os.environ.get("DISPLAY"):
            interject("DISPLAY is not set, so the job's windows wait for a terminal that has one")
        if line and line.inout:
            self._for_main.put(partial(self._take_keyboard, line.inout == "tty", may_detach=True))
        attempt, sizes = (line.attempt, line.output_sizes) if line and not self._from_start else (1, (0, 0))
        followers = [
            self._start(self._follow, number, stream, attempt, max(size - _REPLAYED_BYTES, 0))
            for number, stream, size in zip((1, 2), STREAMS, sizes, strict=True)
        ]
        while line:
            self._listen(line)
            line = self._open() if self._code is None else None
        for follower in followers:
            follower.join()
        self._end(self._code)

    def _open(self) -> Line | None:
        """None once the job has finished."""
        with suppress(RefusedError):
            return self._patience(lambda address: Line(address, self._job_id, "attach", self._greeting()))
        return None

    def _hear(self, frame: Frame) -> None:
        if frame.kind == Kind.DISPLACED:
            interject("Detached, because another terminal attached")
            self._end(1)

    def _follow(self, descriptor: int, stream: str, attempt: int, offset: int) -> None:
        client = PatientClient(self._patience)

        def read() -> dict[str, Any]:
            place = {"JobID": self._job_id, "Stream": stream, "Attempt": attempt, "Offset": offset}
            return client.connection.invoke(SERVICE, "ReadOutput", **place, Timeout=_POLL_MILLISECONDS, Base64=True)

        while True:
            chunk = client.repeatable(read)
            write_all(descriptor, base64.b64decode(chunk["Data"] or ""))
            if chunk["EndOfOutput"] and chunk["LastAttempt"]:
                return
            attempt, offset = (attempt + 1, 0) if chunk["EndOfOutput"] else (attempt, chunk["NextOffset"])
