"""The Unix account that a job runs as: its IDs and login environment."""

import hashlib
import os
import pwd
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from jsim_provider.errors import DeniedError

_DEFAULT_PATH = b"/usr/local/bin:/usr/bin:/bin"
_SHADOW = "/etc/shadow"
_SHADOW_COLONS = 8
_DAY = 86400
_FRESH_SECONDS = 10


class UnixUser(NamedTuple):
    """What it takes to start a process as an account. `home` is / if the account's own is missing."""

    is_self: bool  # the account that the server runs as
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: bytes
    login_environment: dict[bytes, bytes]


class _Shadow(NamedTuple):
    stamp: bytes = b""
    has_expired: bool = False


@lru_cache
def own_name() -> str:
    """The name of the account that this process runs as, or its uid if that has none."""
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # a container started with a bare uid
        return str(os.geteuid())


def is_unix_account(name: str) -> bool:
    """Whether an account has exactly this name."""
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
    return os.path.basename(shell) not in ("nologin", "false") and not has_expired(name)


def has_expired(name: str) -> bool:
    """Whether a local account's last day has passed. For root."""
    return _shadow(name).has_expired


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
    """The account as it was at most a few seconds ago. Raises DeniedError if this process can't run jobs as it."""
    return _look_up(name, int(time.monotonic() // _FRESH_SECONDS))


@lru_cache(maxsize=1024)
def _look_up(name: str, period: int) -> UnixUser:
    if name == own_name():
        inherited = (b"PATH", b"SHELL")
        environment = {key: os.environb[key] for key in inherited if key in os.environb}
        home = os.fsencode(os.path.expanduser("~"))
        return UnixUser(
            is_self=True,
            uid=os.geteuid(),
            gid=os.getegid(),
            groups=(),
            home=_existing_home(home),
            login_environment=_login_environment(name, home) | environment,
        )
    if os.geteuid() != 0:
        raise DeniedError(f"This server is not run by root, so it runs jobs only for {own_name()}")
    if not is_unix_account(name):
        raise DeniedError(f"There is no Unix account named {name!r} to run jobs as")
    entry = pwd.getpwnam(name)
    home = os.fsencode(entry.pw_dir)
    return UnixUser(
        is_self=False,
        uid=entry.pw_uid,
        gid=entry.pw_gid,
        groups=tuple(os.getgrouplist(name, entry.pw_gid)),
        home=_existing_home(home),
        login_environment=_login_environment(name, home) | {b"SHELL": os.fsencode(entry.pw_shell)},
    )


def _login_environment(name: str, home: bytes) -> dict[bytes, bytes]:
    encoded = os.fsencode(name)
    return {b"PATH": _DEFAULT_PATH, b"HOME": home, b"USER": encoded, b"LOGNAME": encoded}


def _existing_home(home: bytes) -> bytes:
    if os.path.isdir(home):
        return home
    return b"/"
