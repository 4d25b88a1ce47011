"""In a runner: giving a job its niceness and soft limits.

A plain job is started with posix_spawn, which can change neither. So the runner takes the job's limits for its own and
lets the job inherit them, wherever it can work under them. Any other job has them set between fork and exec.
"""

import os
import resource
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

_UNLIMITED = resource.RLIM_INFINITY
_LEAST_FOR_A_RUNNER = {
    resource.RLIMIT_CPU: _UNLIMITED,
    resource.RLIMIT_FSIZE: _UNLIMITED,
    resource.RLIMIT_DATA: _UNLIMITED,
    resource.RLIMIT_AS: _UNLIMITED,
    resource.RLIMIT_STACK: 8 << 20,
    resource.RLIMIT_NOFILE: 1024,
    resource.RLIMIT_NPROC: 4096,
}


def _lower(first: int, second: int) -> int:
    if _UNLIMITED in (first, second):
        return max(first, second)
    return min(first, second)


def set_soft_limits(limits: Iterable[tuple[int, int]]) -> None:
    """Each as far as its hard limit allows."""
    for kind, wanted in limits:
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (_lower(wanted, hard), hard))


def set_niceness(niceness: int) -> None:
    """Without privilege, a process can't become less nice than it is, and then stays as it is."""
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, niceness)


def make_room_for_runner() -> None:
    """Lift the soft limits that this process inherited and a runner could not work under."""
    set_soft_limits(_LEAST_FOR_A_RUNNER.items())


def pass_on_directly(niceness: int, limits: Sequence[tuple[int, int]]) -> bool:
    """Whether the runner's next child now gets these settings just by inheriting them."""
    return niceness == os.getpriority(os.PRIO_PROCESS, 0) and _adopt(limits)


@lru_cache(maxsize=1)  # the limits that were last adopted are still in force
def _adopt(limits: Sequence[tuple[int, int]]) -> bool:
    for kind, wanted in limits:
        _, hard = resource.getrlimit(kind)
        least = _lower(_LEAST_FOR_A_RUNNER.get(kind, 0), hard)
        if _lower(wanted, least) != least:
            return False
    set_soft_limits(limits)
    return True
