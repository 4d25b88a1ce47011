"""The resource limits and the niceness that a login gives a Unix account."""

import os
import resource
import subprocess
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from jsim_provider.errors import RefusedError
from jsim_provider.host.findings import Findings
from jsim_provider.host.unix_users import own_name

Limits = tuple[tuple[int, int, int], ...]  # for setrlimit: the kind, the soft limit and the hard one

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_USUAL_OPEN_FILES = 1024  # the soft limit; init raises its own
_LIMITS_COLUMN = 26  # where the numbers begin in /proc/self/limits, whose rows are in the kernel's order


class Login(NamedTuple):
    """What a session of the account starts with."""

    limits: Limits = ()
    niceness: int = 0


def login_of(name: str) -> Login:
    """May raise NotYetKnownError. No session is asked for the server's own account, so it has no limits listed."""
    if name == own_name():
        return Login()
    return _found.get(name)


def login_limits(name: str) -> Limits:
    """May raise NotYetKnownError."""
    return login_of(name).limits


def lift_hard_limits(pid: int) -> None:
    """Raise those of a child of root's server to init's, where whoever started the server had lowered them."""
    for kind, _, hard in _parse_limits(Path("/proc/1/limits").read_text()):
        soft, ceiling = resource.prlimit(pid, kind)
        if ceiling != resource.RLIM_INFINITY and (hard == resource.RLIM_INFINITY or hard > ceiling):
            with suppress(PermissionError):  # in a container, root may not
                resource.prlimit(pid, kind, (soft, hard))


def _start_afresh(pid: int) -> None:
    """Give a child the limits and niceness that init gives, in place of those of the server's starter."""
    for kind, soft, hard in _parse_limits(Path("/proc/1/limits").read_text()):
        if kind == resource.RLIMIT_NOFILE:
            soft = min(soft, _USUAL_OPEN_FILES)
        try:
            resource.prlimit(pid, kind, (soft, hard))
        except PermissionError:  # in a container, root may not raise a hard limit
            _, ceiling = resource.prlimit(pid, kind)
            if soft == resource.RLIM_INFINITY or soft > ceiling:
                soft = ceiling
            resource.prlimit(pid, kind, (soft, ceiling))
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, pid, 0)


def _ask_a_session(name: str) -> Login:
    """What pam_limits gives the user, asked of a real session rather than read from its files."""
    session = 'read _; exec runuser -u "$0" -- sh -c "nice && cat /proc/self/limits"'
    with subprocess.Popen(
        ["/bin/sh", "-c", session, name],
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        text=True,
        cwd="/",
        env={"PATH": _SYSTEM_PATH},
    ) as process:
        # A login inherits from init what pam_limits does not set, so the session must not inherit from us.
        _start_afresh(process.pid)
        try:
            table, problem = process.communicate("\n", timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            table = ""
            problem = "it timed out"
    if not table:
        raise RefusedError(f"The limits of {name} can't be found with runuser: {problem.strip()}")
    niceness, _, table = table.partition("\n")
    return Login(_parse_limits(table), int(niceness))


def _parse_limits(table: str) -> Limits:
    limits = []
    for kind, row in enumerate(table.splitlines()[1:]):
        soft, hard = row[_LIMITS_COLUMN:].split()[:2]
        limits.append((kind, _parse_limit(soft), _parse_limit(hard)))
    return tuple(limits)


def _parse_limit(text: str) -> int:
    if text == "unlimited":
        return resource.RLIM_INFINITY
    return int(text)


_found = Findings(_ask_a_session)
