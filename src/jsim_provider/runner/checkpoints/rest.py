"""Holding a job's processes still for a checkpoint, and telling whether they lived through it."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jsim_provider.runner import process_tree
from jsim_provider.runner.checkpoints import open_files

CRASHES = (signal.SIGKILL, signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)
_TRIES_TO_STOP = 60
_TRIES_WITHOUT_ZOMBIES = 5
_STOPPED = "T"
_ZOMBIE = "Z"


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
            states = _thread_states(pids)
            accepted = {_STOPPED}
            if tries > _TRIES_WITHOUT_ZOMBIES:
                accepted.add(_ZOMBIE)
            is_at_rest = all(state in accepted for _, state in states)
            if is_at_rest and set(pids) == set(process_tree.descendants(os.getpid())):
                return pids, [pid for pid, state in states if state == _STOPPED]
        process_tree.thaw(os.getpid())
        time.sleep(0.002)
    raise OSError(0, "its processes did not stop")


@contextmanager
def unharmed(pids: set[int]) -> Iterator[None]:
    """Raises OSError after the block if one of the processes is dying.

    What is read of a dying process is incomplete, and an image that holds a fatal signal would only crash again.
    """
    try:
        yield
    finally:
        if any(map(_is_crashing, pids)):
            raise OSError(0, "a process died while it was being saved")


def _thread_statuses(pid: int) -> list[dict[str, list[str]]]:
    return [open_files.status_of(f"{pid}/task/{thread}") for thread in os.listdir(f"/proc/{pid}/task")]


def _thread_states(pids: list[int]) -> set[tuple[int, str]]:
    """Each process with each state that one of its threads is in."""
    states = set()
    for pid in pids:
        for status in _thread_statuses(pid):
            states.add((pid, status["State"][0]))
    return states


def _is_crashing(pid: int) -> bool:
    """A process that ends lets go of its memory first, and then of its files."""
    try:
        threads = _thread_statuses(pid)
    except (FileNotFoundError, ProcessLookupError):
        return True
    pending = 0
    for thread in threads:
        pending |= int(thread["SigPnd"][0], 16) | int(thread["ShdPnd"][0], 16)
    has_fatal_signal = any(open_files.has_signal(pending, number) for number in CRASHES)
    has_memory = any("VmSize" in thread for thread in threads)
    return has_fatal_signal or not has_memory
