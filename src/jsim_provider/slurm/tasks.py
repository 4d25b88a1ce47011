"""Starting a step's tasks, passing signals on to them, and awaiting their end."""

import math
import os
import resource
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_PASSED_ON = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
_AWAITED = _PASSED_ON | {signal.SIGCHLD}
_KILL_WAIT_SECONDS = 30  # as Slurm's KillWait
_LONGEST_SLEEP_SECONDS = 3600


class Tasks:
    """Each is a child of ours. Make this before any thread, which must inherit the blocked signals."""

    def __init__(self, *, share_our_terminal: bool) -> None:
        self.statuses: dict[int, int] = {}  # by rank; minus the signal, for one that a signal ended
        self.cpu_seconds = 0.0
        self.peak_memory = 0
        self._share_our_terminal = share_our_terminal
        self._ranks: dict[int, int] = {}  # of those that run, by process ID
        self._alarms: list[tuple[float, Callable[[], None]]] = []
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, the kernel would discard their statuses
        signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)

    def start(self, rank: int, command: Sequence[str], environment: Mapping[str, str], streams: Sequence[int]) -> None:
        """A task that can't be executed says so, and exits with the error's number."""
        pid = os.fork()
        if not pid:
            self._become(command, environment, streams)
        self._ranks[pid] = rank

    def _become(self, command: Sequence[str], environment: Mapping[str, str], streams: Sequence[int]) -> NoReturn:
        code = 1
        try:
            if not self._share_our_terminal:
                os.setsid()
            for number, descriptor in enumerate(streams):
                os.dup2(descriptor, number)
            for number in (*_PASSED_ON, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            os.execve(_found(command[0]), list(command), {**environment, "SLURM_TASK_PID": str(os.getpid())})
        except OSError as error:
            code = error.errno or 1
            os.write(2, os.fsencode(f"slurmstepd: error: execve(): {command[0]}: {error.strerror}\n"))
        finally:
            os._exit(code)

    def send(self, number: int) -> None:
        """To each task that runs, and what it has started."""
        for pid in self._ranks:
            try:
                os.killpg(pid, number)
            except ProcessLookupError:  # it has no group of its own, or not yet
                os.kill(pid, number)

    def terminate(self) -> None:
        """TERM now, and KILL later."""
        self.send(signal.SIGTERM)
        self.after(_KILL_WAIT_SECONDS, lambda: self.send(signal.SIGKILL))

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        """Do this then, if a task still runs."""
        self._alarms.append((time.monotonic() + seconds, action))

    def wait(self, on_end: Callable[[int], None]) -> None:
        """Until all have ended. `on_end` is given the status of each."""
        while self._ranks:
            due = min((moment for moment, _ in self._alarms), default=math.inf)
            received = signal.sigtimedwait(_AWAITED, min(max(due - time.monotonic(), 0), _LONGEST_SLEEP_SECONDS))
            if received is None:
                self._ring()
            elif received.si_signo == signal.SIGCHLD:
                self._reap(on_end)
            elif not self._has_reached_tasks(received):
                self.send(received.si_signo)

    def _ring(self) -> None:
        for alarm in [alarm for alarm in self._alarms if alarm[0] <= time.monotonic()]:
            self._alarms.remove(alarm)
            alarm[1]()

    def _has_reached_tasks(self, received: signal.struct_siginfo) -> bool:
        """Many programs take a second TERM or INT as the order to stop cleaning up."""
        if self._share_our_terminal and not received.si_pid:  # the terminal sent it
            return True
        return received.si_signo == signal.SIGTERM and _is_supervisor(received.si_pid)

    def _reap(self, on_end: Callable[[int], None]) -> None:
        for pid in list(self._ranks):
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            if not ended:
                continue
            rank = self._ranks.pop(pid)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)  # what it has left running
            self.statuses[rank] = os.waitstatus_to_exitcode(status)
            self.cpu_seconds += usage.ru_utime + usage.ru_stime
            # The kernel's figure is never below our own size, which the task had before exec.
            if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
                self.peak_memory = max(self.peak_memory, usage.ru_maxrss * 1024)
            on_end(self.statuses[rank])


def _found(program: str) -> str:
    """On srun's PATH, whatever the task's is, and last in the working directory."""
    if "/" not in program:
        for folder in os.get_exec_path():
            path = os.path.join(folder, program)
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return program


def _is_supervisor(sender: int) -> bool:
    """Whether this is an ancestor of ours from outside our session. That stops a job by signalling every process."""
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1 and pid != sender:
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
        return pid == sender and os.getsid(sender) != os.getsid(0)
    return False
