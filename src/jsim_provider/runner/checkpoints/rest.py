"""Holding a job's processes still for a checkpoint, and telling whether they lived through it."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jsim_provider.runner import process_tree
from jsim_provider.runner.checkpoints import open_files

CRASHES = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
_TRIES_TO_STOP, _TRIES_WITHOUT_ZOMBIES = 60, 5


def brought_to_rest() -> tuple[list[int], list[int]]:
    """The job's processes once all have stopped, and those of them that are no zombies.

    A parent in vfork can't stop until its child has run a little more. One whose child has just died gets a moment
    to notice, for it may be about to crash.
    """
    process_tree.thaw(os.getpid())  # a second STOP would stay pending, which trips CRIU
    for tries in range(1, _TRIES_TO_STOP + 1):
        pids = process_tree.freeze([os.getpid()])
        time.sleep(tries * 0.002)
        with suppress(FileNotFoundError, ProcessLookupError):
            tasks = [(pid, f"{pid}/task/{task}") for pid in pids for task in os.listdir(f"/proc/{pid}/task")]
            states = {(pid, open_files.status_of(task)["State"][0]) for pid, task in tasks}
            restful = "TZ" if tries > _TRIES_WITHOUT_ZOMBIES else "T"
            if all(state in restful for _, state in states) and set(pids) == set(process_tree.descendants(os.getpid())):
                return pids, [pid for pid, state in states if state == "T"]
        process_tree.thaw(os.getpid())
        time.sleep(0.002)
    raise OSError(0, "its processes did not stop")


@contextmanager
def unharmed(pids: set[int]) -> Iterator[None]:
    """What is read of a dying process is incomplete, and an image that holds a fatal signal would only crash again."""
    try:
        yield
    finally:
        if any(map(_is_crashing, pids)):
            raise OSError(0, "a process died while it was being saved")


def _is_crashing(pid: int) -> bool:
    """A process that ends lets go of its memory first, and then of its files."""
    try:
        tasks = [open_files.status_of(f"{pid}/task/{task}") for task in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError):
        return True
    pending = [int(task[name][0], 16) for task in tasks for name in ("SigPnd", "ShdPnd")]
    is_doomed = any(signals >> (number - 1) & 1 for signals in pending for number in CRASHES)
    return is_doomed or not any("VmSize" in task for task in tasks)
