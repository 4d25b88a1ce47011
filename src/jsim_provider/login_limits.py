"""The resource limits that a login gives a Unix account."""

import resource
import subprocess
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

from jsim_provider.errors import RefusedError
from jsim_provider.findings import Findings
from jsim_provider.unix_users import own_name

Limits = tuple[tuple[int, int, int], ...]  # for setrlimit: the kind, the soft limit and the hard one

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_USUAL_OPEN_FILES = 1024  # the soft limit; init raises its own
_LIMITS_COLUMN = 26  # where the numbers begin in /proc/self/limits, whose rows are in the kernel's order


def login_limits(name: str) -> Limits:
    """May raise NotYetKnownError. The server's own account keeps the server's."""
    return () if name == own_name() else _found.get(name)


def _ask_a_session(name: str) -> Limits:
    """What pam_limits gives the user, asked of a real session rather than read from its files."""
    session = 'read _; exec runuser -u "$0" -- cat /proc/self/limits'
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
        for kind, soft, hard in _parse_limits(Path("/proc/1/limits").read_text()):
            with suppress(PermissionError):  # in a container, root may not raise a hard limit
                soft = min(soft, _USUAL_OPEN_FILES) if kind == resource.RLIMIT_NOFILE else soft
                resource.prlimit(process.pid, kind, (soft, hard))
        try:
            table, problem = process.communicate("\n", timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            table, problem = "", "it timed out"
    if not table:
        raise RefusedError(f"The limits of {name} can't be found with runuser: {problem.strip()}")
    return _parse_limits(table)


def _parse_limits(table: str) -> Limits:
    limits = []
    for kind, row in enumerate(table.splitlines()[1:]):
        soft, hard = (
            resource.RLIM_INFINITY if value == "unlimited" else int(value) for value in row[_LIMITS_COLUMN:].split()[:2]
        )
        limits.append((kind, soft, hard))
    return tuple(limits)


_found = Findings(_ask_a_session)
