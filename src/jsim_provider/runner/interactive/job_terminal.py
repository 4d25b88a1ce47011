"""The program of a job that has a terminal, and the output of what it leaves behind there.

When a session's leader ends, the kernel hangs up on the foreground processes, such as a `tee` that has yet to write.
So the daemon leads the session, as a login shell would, and the program only has the foreground.
"""

import fcntl
import os
import select
import signal
import subprocess
import termios
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from jsim_provider.runner.interactive.ending import close_all_but, end_with
from jsim_provider.runner.interactive.program import Program, Sink, write_all
from jsim_provider.runner.leftovers import COPIER_NAME
from jsim_provider.wire.frames import PIECE_BYTES

_OUTPUT = 1


class ProgramOnTerminal(Program):
    """For the daemon, which must lead a session that has no terminal yet."""

    def __init__(self) -> None:
        super().__init__("tty")
        self._master = os.dup(self._outputs[_OUTPUT])  # stays open when the program has ended

    def _popen(self, argv: Sequence[bytes], environment: dict[bytes, bytes]) -> subprocess.Popen[bytes]:
        terminal = self._theirs[0]
        assert terminal is not None
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        return subprocess.Popen(
            argv, env=environment, stdin=terminal, stdout=terminal, stderr=terminal, preexec_fn=_fork_into_foreground
        )

    def interrupt(self) -> None:
        """Do what Ctrl-C would."""
        if self._process and not self.status.done():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(os.tcgetpgrp(self._master), signal.SIGINT)

    async def finish(self, sink: Sink) -> int:
        """As for any program. Later output goes to ours, through a process that lasts while the terminal is in use."""
        status = await super().finish(sink)
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # the copier outlasts what it copies from
        if self._process:
            os.tcsetpgrp(self._master, os.getpgrp())  # so that our own end hangs up on nobody else
        if _is_unused(self._master):
            _copy_to_the_end(self._master)
        elif os.fork() == 0:
            _become_copier(self._master)
        return status


def _fork_into_foreground() -> None:
    """Returns only in a new child, which leads the terminal's foreground group. This process stands in for it.

    Nobody could continue a program that Ctrl-Z had stopped. The kernel ignores that key for a group whose parent is in
    another session, so the stand-in moves to one.
    """
    daemon = os.getppid()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    program = os.fork()
    if program:
        os.setsid()
        _stand_in(program, daemon)
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpid())
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _stand_in(program: int, daemon: int) -> NoReturn:
    """Pass on the daemon's signals, and end as the program does. The runner's reach the program by themselves."""
    close_all_but()
    while True:
        received = signal.sigwaitinfo(signal.valid_signals())
        ended, status = os.waitpid(program, os.WNOHANG)
        if ended:
            end_with(os.waitstatus_to_exitcode(status))
        if received.si_pid == daemon:
            with suppress(PermissionError):
                os.kill(program, received.si_signo)


def _is_unused(master: int) -> bool:
    poller = select.poll()
    poller.register(master, select.POLLHUP)
    return bool(poller.poll(0))


def _become_copier(master: int) -> NoReturn:
    try:
        Path("/proc/thread-self/comm").write_bytes(COPIER_NAME)
        close_all_but(master, _OUTPUT)
        _copy_to_the_end(master)
    finally:
        os._exit(0)


def _copy_to_the_end(master: int) -> None:
    os.set_blocking(master, True)
    while True:
        try:
            data = os.read(master, PIECE_BYTES)
        except OSError:  # no process has the terminal open
            return
        if not data:
            return
        write_all(_OUTPUT, data)
