"""How much memory the server may count on."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def backlog_memory() -> int:
    """What unfinished jobs may take by default: three quarters of the tightest limit on this process."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_process_limits(), *_cgroup_limits()]) * 3 // 4


def _process_limits() -> Iterator[int]:
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        soft, _ = resource.getrlimit(kind)
        if soft != resource.RLIM_INFINITY:
            yield soft // 2  # these also count what threads have reserved and not used


def _cgroup_limits() -> Iterator[int]:
    """Of our own cgroup and those above it, in either version. A level that has no limit has no number."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        name = "memory.max"
        if controllers:  # version 1
            name = "memory.limit_in_bytes"
        own = Path(path.lstrip("/"))
        for level in (own, *own.parents):
            with suppress(OSError, ValueError):
                yield int((_CGROUPS / controllers / level / name).read_text())
