"""A process's descendants, read from /proc. psutil finds them by reading every process on the host."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")

# In a runner: its processes that serve the job without being part of it, such as a container's init.
helpers: set[int] = set()


class Stat(NamedTuple):
    """One process's use of the host. With its ID, `start_ticks` tells it from any later process."""

    cpu_seconds: float  # with that of the children it has waited for
    resident_bytes: int
    start_ticks: int


def _read(path: str) -> bytes:
    """Nothing, if the process has gone or is not ours to read."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def descendants(root: int) -> list[int]:
    """Every process below this one, except the `helpers`. Parents come before their children."""
    found = [root]
    for pid in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                found.extend(map(int, _read(f"/proc/{pid}/task/{thread}/children").split()))
    return [pid for pid in found[1:] if pid not in helpers]


def _every_pid() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _stat_fields(pid: int) -> list[bytes]:
    """From field 3 of proc_pid_stat(5)."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def stat(pid: int) -> Stat | None:
    """What the kernel has counted for a process, or None if it has gone."""
    fields = _stat_fields(pid)
    if not fields:
        return None
    return Stat(
        cpu_seconds=sum(map(int, fields[11:15])) / _TICKS_A_SECOND,
        resident_bytes=int(fields[21]) * _PAGE_SIZE,
        start_ticks=int(fields[19]),
    )


def name_of(pid: int) -> bytes:
    """As `ps` shows it; empty if the process has gone."""
    return _read(f"/proc/{pid}/comm").removesuffix(b"\n")


def is_in_step(pid: int, step: int | None) -> bool:
    """Whether srun started it or an ancestor of it, in this step or in any."""
    entry = b"\0SLURM_STEP_ID="
    if step is not None:
        entry += b"%d\0" % step
    return entry in b"\0" + _read(f"/proc/{pid}/environ")


def measure(pids: Iterable[int]) -> tuple[float, int]:
    """CPU seconds and resident bytes. Reading parents first never counts an ending child twice."""
    stats = [each for each in map(stat, pids) if each]
    return sum(each.cpu_seconds for each in stats), sum(each.resident_bytes for each in stats)


def proportional_bytes(pids: Iterable[int]) -> int:
    """Resident memory with each shared page counted once. Slower than `measure`."""
    total = 0
    for pid in pids:
        _, _, after_label = _read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")
        words = after_label.split(maxsplit=1)
        if words:
            total += int(words[0]) * 1024
        else:
            _, resident_bytes = measure([pid])
            total += resident_bytes
    return total


def send(pids: Iterable[int], number: int) -> None:
    """Signal each process, passing over those that have gone or are not ours to signal."""
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def freeze(roots: Iterable[int]) -> list[int]:
    """Stop the descendants of these processes, those forked meanwhile too."""
    roots = list(roots)
    stopped: dict[int, None] = {}
    while True:
        fresh = []
        for root in roots:
            fresh += [pid for pid in descendants(root) if pid not in stopped]
        if not fresh:
            return list(stopped)
        send(fresh, signal.SIGSTOP)
        stopped.update(dict.fromkeys(fresh))


def thaw(root: int) -> None:
    """Continue a process's descendants, children first, so that no parent wakes to find its child stopped."""
    send(reversed(descendants(root)), signal.SIGCONT)


def stopped_writers(log: os.PathLike[str]) -> list[int]:
    """The stopped processes that have this file as their standard error."""
    found = []
    for pid in _every_pid():
        with suppress(OSError):
            if _stat_fields(pid)[:1] == [b"T"] and os.readlink(f"/proc/{pid}/fd/2") == os.fspath(log):
                found.append(pid)
    return found


def kill_strays(marker: bytes, leader: tuple[int, int] | None) -> None:
    """End what is left of a job whose runner has died. A process ID alone proves nothing: it may be reused."""
    strays = [pid for pid in _every_pid() if marker in _read(f"/proc/{pid}/environ").split(b"\0")]
    if leader:
        leader_pid, start_ticks = leader
        found = stat(leader_pid)
        if found and found.start_ticks == start_ticks:
            strays.append(leader_pid)
    strays = [pid for pid in strays if pid != os.getpid()]
    send(strays, signal.SIGSTOP)
    send([*strays, *freeze(strays)], signal.SIGKILL)
