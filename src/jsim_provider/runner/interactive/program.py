"""A process that the daemon starts, the job's program or a command, on a pseudo-terminal or on pipes."""

import asyncio
import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal

from jsim_provider.wire.frames import PIECE_BYTES

# A terminal; pipes; a pipe for input alone; or the daemon's own streams.
Wiring = Literal["tty", "pipes", "raw"] | None
Sink = Callable[[int, bytes], Awaitable[None]]

_DEFAULT_SIZE = (24, 80)
_LEFT_OVER_BYTES = 1 << 20  # more than a pipe holds; a child that stays behind may write for ever


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


class Program:
    def __init__(self, wiring: Wiring) -> None:
        self._loop = asyncio.get_running_loop()
        self.status: asyncio.Future[int] = self._loop.create_future()  # negative for a signal
        self._process: subprocess.Popen[bytes] | None = None
        self._is_tty = wiring == "tty"
        self._input: int | None = None
        self._outputs: dict[int, int] = {}
        self._theirs: list[int | None] = [None, None, None]
        self._input_turn = asyncio.Lock()
        self._taken: dict[str, int] = {}
        self._in_mid_line = False
        if self._is_tty:
            master, slave = os.openpty()
            self._input, self._outputs[1], self._theirs = os.dup(master), master, [slave] * 3
            self.resize(_DEFAULT_SIZE)
        elif wiring:
            self._theirs[0], self._input = os.pipe()
            for number in (1, 2) if wiring == "pipes" else ():
                self._outputs[number], self._theirs[number] = os.pipe()
        for descriptor in filter(None, [self._input, *self._outputs.values()]):
            os.set_blocking(descriptor, False)

    def start(self, argv: Sequence[bytes], environment: dict[bytes, bytes]) -> None:
        stdin, stdout, stderr = self._theirs
        try:
            self._process = subprocess.Popen(
                argv,
                env=environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                preexec_fn=_take_terminal if self._is_tty else None,
            )
        except (OSError, ValueError) as error:
            problem = str(getattr(error, "strerror", error)).encode()
            os.write(stderr or 2, b"jsim: %b: %b\n" % (argv[0][:1000], problem))
            self.status.set_result(127 if isinstance(error, FileNotFoundError) else 126)
        if not self._is_tty:  # a terminal stays open, for its program may close and reopen it
            self._close_theirs()

    def _close_theirs(self) -> None:
        for descriptor in set(filter(None, self._theirs)):
            os.close(descriptor)
        self._theirs = []

    def poll(self) -> None:
        if self._process and not self.status.done() and (status := self._process.poll()) is not None:
            self.status.set_result(status)

    def send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)
            self.poll()

    def signal_group(self, number: int) -> None:
        if self._process and not self.status.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def interrupt(self) -> None:
        self.signal_group(signal.SIGINT)

    def resize(self, size: tuple[int, int]) -> None:
        if self._is_tty and self._outputs and all(size):
            termios.tcsetwinsize(self._outputs[1], size)

    async def _ready(self, descriptor: int, to_write: bool) -> None:
        """Or until the process has ended."""
        loop, ready = self._loop, self._loop.create_future()
        add, remove = (loop.add_writer, loop.remove_writer) if to_write else (loop.add_reader, loop.remove_reader)

        def wake() -> None:
            if not ready.done():
                ready.set_result(None)

        add(descriptor, wake)
        try:
            await asyncio.wait([ready, self.status], return_when=asyncio.FIRST_COMPLETED)
        finally:
            remove(descriptor)

    async def feed(self, terminal: str, number: int, data: bytes) -> None:
        """A piece of input, unless this terminal has sent it before. An empty one ends the input."""
        async with self._input_turn:
            if self._input is None or number <= self._taken.get(terminal, 0):
                return
            self._taken[terminal] = number
            if not data and not self._is_tty:
                self._close_input()
                return
            # In mid-line, the first end-of-file character only hands the line over.
            data = data or termios.tcgetattr(self._input)[6][termios.VEOF] * (1 + self._in_mid_line)
            self._in_mid_line = not data.endswith((b"\n", b"\r"))
            while data and not self.status.done():
                try:
                    data = data[os.write(self._input, data) :]
                except BlockingIOError:
                    await self._ready(self._input, to_write=True)
                except OSError:  # it reads no more
                    return

    def _close_input(self) -> None:
        if self._input is not None:
            os.close(self._input)
            self._input = None

    async def finish(self, sink: Sink) -> int:
        """Pass on its output until it has ended, and give its status."""
        await asyncio.gather(*(self._copy(number, source, sink) for number, source in self._outputs.items()))
        status = await self.status
        async with self._input_turn:
            self._close_input()
        self._close_theirs()
        while self._outputs:
            os.close(self._outputs.popitem()[1])
        return status

    async def _copy(self, number: int, source: int, sink: Sink) -> None:
        left = _LEFT_OVER_BYTES
        while left > 0:
            await self._ready(source, to_write=False)
            has_ended = self.status.done()
            try:
                data = os.read(source, PIECE_BYTES)
            except BlockingIOError:
                if has_ended:
                    return
                continue
            except OSError:  # the terminal was hung up
                return
            if not data:
                return
            left -= len(data) * has_ended
            await sink(number, data)
