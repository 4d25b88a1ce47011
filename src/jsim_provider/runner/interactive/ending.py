"""What the daemon's processes have in common: they shed descriptors, and end as the program that they stand for."""

import os
import resource
import signal
from contextlib import suppress
from typing import NoReturn


def close_all_but(*kept: int) -> None:
    """Close every other descriptor of this process."""
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - set(kept):
        with suppress(OSError):  # the listing's own
            os.close(descriptor)


def shell_code(status: int) -> int:
    """The exit code that a shell gives for a status, which is negative for a signal."""
    if status < 0:
        return 128 - status
    return status


def end_with(status: int) -> NoReturn:
    """End this process with that exit code, or by that signal."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the program's
        with suppress(OSError):  # KILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(shell_code(status))
