"""The Unix account that a job runs as: its IDs, login environment and resource limits."""

import hashlib
import os
import pwd
import resource
import subprocess
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from subprocess import PIPE
from typing import NamedTuple

from jsim_provider.errors import DeniedError, RefusedError

_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_SHADOW, _SHADOW_COLONS = "/etc/shadow", 8
_DAY = 86400
_FRESH_SECONDS = 10
_USUAL_OPEN_FILES = 1024  # the soft limit; init raises its own
_LIMITS_COLUMN = 26  # where the numbers begin in /proc/self/limits, whose rows are in the kernel's order


class UnixUser(NamedTuple):
    is_self: bool  # the account that the server runs as
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: bytes
    login_environment: dict[bytes, bytes]
    limits: tuple[tuple[int, int, int], ...]


class _Shadow(NamedTuple):
    stamp: bytes = b""
    has_expired: bool = False


@lru_cache
def own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # a container started with a bare uid
        return str(os.geteuid())


def is_unix_account(name: str) -> bool:
    try:
        return pwd.getpwnam(name).pw_name == name  # some directories match names without regard to case
    except (KeyError, ValueError):
        return False


def may_log_in(name: str) -> bool:
    """Not an account that has expired, nor one without a shell, such as for mail or SFTP alone. For root."""
    try:
        shell = pwd.getpwnam(name).pw_shell
    except (KeyError, ValueError):
        return False
    return os.path.basename(shell) not in ("nologin", "false") and not _shadow(name).has_expired


def password_stamp(name: str) -> bytes:
    """Changes when a local account's password is changed or locked. For root."""
    return _shadow(name).stamp


def _shadow(name: str) -> _Shadow:
    try:
        status = os.stat(_SHADOW)
    except FileNotFoundError:  # all accounts are in a directory
        return _Shadow()
    return _read_shadow(status.st_ino, status.st_ctime_ns, int(time.time() // _DAY)).get(os.fsencode(name), _Shadow())


@lru_cache(maxsize=1)
def _read_shadow(inode: int, changed_at: int, today: int) -> dict[bytes, _Shadow]:
    entries = {}
    for line in Path(_SHADOW).read_bytes().splitlines():
        if line.count(b":") == _SHADOW_COLONS:
            name, *_, expiry, _ = line.split(b":")
            entries[name] = _Shadow(hashlib.sha256(line).digest(), expiry.isdigit() and 0 < int(expiry) <= today)
    return entries


def unix_user(name: str) -> UnixUser:
    return _look_up(name, int(time.monotonic() // _FRESH_SECONDS))


@lru_cache(maxsize=1024)
def _look_up(name: str, period: int) -> UnixUser:
    if name == own_name():
        inherited = (b"PATH", b"LANG", b"SHELL")
        environment = {key: os.environb[key] for key in inherited if key in os.environb}
        home = os.fsencode(os.path.expanduser("~"))
        return _user(True, name, os.geteuid(), os.getegid(), (), home, environment, ())
    if os.geteuid() != 0:
        raise DeniedError(f"This server is not run by root, so it runs jobs only for {own_name()}")
    if not is_unix_account(name):
        raise DeniedError(f"There is no Unix account named {name!r} to run jobs as")
    entry = pwd.getpwnam(name)
    groups = tuple(os.getgrouplist(name, entry.pw_gid))
    environment = {b"SHELL": os.fsencode(entry.pw_shell)}
    home = os.fsencode(entry.pw_dir)
    return _user(False, name, entry.pw_uid, entry.pw_gid, groups, home, environment, _login_limits(name))


def _user(
    is_self: bool,
    name: str,
    uid: int,
    gid: int,
    groups: tuple[int, ...],
    home: bytes,
    extra: dict[bytes, bytes],
    limits: tuple[tuple[int, int, int], ...],
) -> UnixUser:
    encoded = os.fsencode(name)
    environment = {b"PATH": _DEFAULT_PATH, b"HOME": home, b"USER": encoded, b"LOGNAME": encoded, **extra}
    return UnixUser(is_self, uid, gid, groups, home if os.path.isdir(home) else b"/", environment, limits)


def _login_limits(name: str) -> tuple[tuple[int, int, int], ...]:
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


def _parse_limits(table: str) -> tuple[tuple[int, int, int], ...]:
    limits = []
    for kind, row in enumerate(table.splitlines()[1:]):
        soft, hard = (
            resource.RLIM_INFINITY if value == "unlimited" else int(value) for value in row[_LIMITS_COLUMN:].split()[:2]
        )
        limits.append((kind, soft, hard))
    return tuple(limits)
