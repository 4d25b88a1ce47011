"""What a process inherits besides its environment: a umask, a niceness and soft limits."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import asdict

from jsim_provider.errors import InvalidError

DEFAULT_UMASK = 0o022
UNLIMITED = -1  # as RLIM_INFINITY
LARGEST_LIMIT = 2**63 - 1


class SoftLimits(Struct, frozen=True, array_like=True, gc=False):
    """Each is RLIMIT_<name> in the unit of setrlimit(2), or None for the default. Stored by position."""

    CPU: int | None = None
    FSIZE: int | None = None
    DATA: int | None = None
    STACK: int | None = None
    CORE: int | None = None
    RSS: int | None = None
    NPROC: int | None = None
    NOFILE: int | None = None
    MEMLOCK: int | None = None
    AS: int | None = None
    SIGPENDING: int | None = None
    MSGQUEUE: int | None = None
    NICE: int | None = None
    RTPRIO: int | None = None
    RTTIME: int | None = None

    def given(self) -> dict[str, int]:
        """Those that are not left to the default, by name."""
        return {name: value for name, value in asdict(self).items() if value is not None}


def umask_of(asked: int | None) -> int:
    """The umask of a job, which has the default one if no process submitted it."""
    if asked is None:
        return DEFAULT_UMASK
    return asked


@lru_cache(maxsize=64)  # jobs from one shell share their limits
def parse_soft_limits(text: str) -> SoftLimits:
    """Read a text such as `NOFILE=1024 CORE=unlimited`."""
    values = {}
    for entry in text.split():
        match = re.fullmatch(r"(\w+)=(unlimited|[0-9]{1,19})", entry)
        if match is None:
            raise InvalidError(f"The soft limit {entry[:80]!r} is not like NOFILE=1024 or CORE=unlimited")
        name, value = match.groups()
        if name not in SoftLimits.__struct_fields__:
            known = ", ".join(SoftLimits.__struct_fields__)
            raise InvalidError(f"There is no soft limit {name[:80]!r}; there are {known}")
        if value == "unlimited":
            values[name] = UNLIMITED
        else:
            values[name] = int(value)
    return SoftLimits(**values)


def format_soft_limits(limits: SoftLimits) -> str:
    """The text that `parse_soft_limits` reads."""
    return " ".join(f"{name}={format_limit(value)}" for name, value in limits.given().items())


def format_limit(value: int, unit: int = 1) -> str:
    """As `ulimit` takes it, counted in `unit`."""
    if value == UNLIMITED:
        return "unlimited"
    return str(value // unit)
