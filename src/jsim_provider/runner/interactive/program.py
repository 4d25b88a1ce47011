"""A process that the daemon starts, the job's program or a command, on a pseudo-terminal or on pipes."""

import asyncio
import errno
import fcntl
import os
import signal
import subprocess
import termios
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal

from jsim_provider.runner.messages import THROUGH_SHELL
from jsim_provider.wire.frames import PIECE_BYTES

# A terminal; pipes; a pipe for input alone; or the daemon's own streams.
Wiring = Literal["tty", "pipes", "raw"] | None
Sink = Callable[[int, bytes], Awaitable[None]]

_DEFAULT_SIZE = (24, 80)
_LEFT_OVER_BYTES = 1 << 20  # more than a pipe holds; a child that stays behind may write for ever


def write_all(descriptor: int, data: bytes) -> None:
    """Write every byte to a descriptor that blocks."""
    while data:
        data = data[os.write(descriptor, data) :]


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _shell_code_for(error: Exception) -> int:
    """What a shell exits with when it can't start a command."""
    if isinstance(error, FileNotFoundError):
        return 127
    return 126


class Program:
    """A process with its streams. They exist before it starts, so that it can be sized and fed beforehand."""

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
        self._before_exec: Callable[[], None] | None = None
        if self._is_tty:
            master, slave = os.openpty()
            self._input = os.dup(master)
            self._outputs[1] = master
            self._theirs = [slave, slave, slave]
            self._before_exec = _take_terminal
            self.resize(_DEFAULT_SIZE)
        elif wiring:
            self._theirs[0], self._input = os.pipe()
        if wiring == "pipes":
            for number in (1, 2):
                self._outputs[number], self._theirs[number] = os.pipe()
        for descriptor in filter(None, [self._input, *self._outputs.values()]):
            os.set_blocking(descriptor, False)

    def start(self, argv: Sequence[bytes], environment: dict[bytes, bytes]) -> None:
        """Run it. If it can't start, its error stream and `status` say so as a shell would."""
        _, _, stderr = self._theirs
        try:
            self._process = self._execute(argv, environment)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            problem = str(getattr(error, "strerror", error)).encode()
            os.write(stderr or 2, b"jsim: %b: %b\n" % (argv[0][:1000], problem))
            self.status.set_result(_shell_code_for(error))
        if not self._is_tty:  # a terminal stays open, for its program may close and reopen it
            self._close_theirs()

    def _execute(self, argv: Sequence[bytes], environment: dict[bytes, bytes]) -> subprocess.Popen[bytes]:
        try:
            return self._popen(argv, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            return self._popen([*THROUGH_SHELL, *argv], environment)

    def _popen(self, argv: Sequence[bytes], environment: dict[bytes, bytes]) -> subprocess.Popen[bytes]:
        stdin, stdout, stderr = self._theirs
        return subprocess.Popen(
            argv,
            env=environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            preexec_fn=self._before_exec,
        )

    def _close_theirs(self) -> None:
        for descriptor in set(filter(None, self._theirs)):
            os.close(descriptor)
        self._theirs = []

    def poll(self) -> None:
        """Settle `status` if the process has ended. Call it at each SIGCHLD."""
        if self._process is None or self.status.done():
            return
        status = self._process.poll()
        if status is not None:
            self.status.set_result(status)

    def send_signal(self, number: int) -> None:
        """Signal the process alone, if it is running."""
        if self._process:
            self._process.send_signal(number)
            self.poll()

    def signal_group(self, number: int) -> None:
        """Signal the process and the rest of its group, if it is running."""
        if self._process and not self.status.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)

    def interrupt(self) -> None:
        """Do what Ctrl-C would."""
        self.signal_group(signal.SIGINT)

    def resize(self, size: tuple[int, int]) -> None:
        """Set its terminal's rows and columns. Without a terminal, or with a size of zero, nothing happens."""
        if self._is_tty and self._outputs and all(size):
            termios.tcsetwinsize(self._outputs[1], size)

    async def _ready(self, descriptor: int, to_write: bool) -> None:
        """Wait until the descriptor can be used, or the process has ended."""
        ready = self._loop.create_future()

        def wake() -> None:
            if not ready.done():
                ready.set_result(None)

        if to_write:
            self._loop.add_writer(descriptor, wake)
            stop_watching = self._loop.remove_writer
        else:
            self._loop.add_reader(descriptor, wake)
            stop_watching = self._loop.remove_reader
        try:
            await asyncio.wait([ready, self.status], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stop_watching(descriptor)

    async def feed(self, terminal: str, number: int, data: bytes) -> None:
        """A piece of input, unless this terminal has sent it before. An empty one ends the input."""
        async with self._input_turn:
            if self._input is None or number <= self._taken.get(terminal, 0):
                return
            self._taken[terminal] = number
            if not data and not self._is_tty:
                self._close_input()
                return
            if not data:
                data = self._end_of_file(self._input)
            self._in_mid_line = not data.endswith((b"\n", b"\r"))
            while data and not self.status.done():
                try:
                    data = data[os.write(self._input, data) :]
                except BlockingIOError:
                    await self._ready(self._input, to_write=True)
                except OSError:  # it reads no more
                    return

    def _end_of_file(self, terminal: int) -> bytes:
        """What to type to end the input. In mid-line, the first such character only hands the line over."""
        *_, control_characters = termios.tcgetattr(terminal)
        character: bytes = control_characters[termios.VEOF]
        if self._in_mid_line:
            return character + character
        return character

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
            if has_ended:
                left -= len(data)
            await sink(number, data)
