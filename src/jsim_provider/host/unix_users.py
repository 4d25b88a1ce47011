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
_SHADOW, _SHADOW_COLONS = "/etc/shadow", 8
_DAY = 86400
_FRESH_SECONDS = 10


class UnixUser(NamedTuple):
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
    return _look_up(name, int(time.monotonic() // _FRESH_SECONDS))


@lru_cache(maxsize=1024)
def _look_up(name: str, period: int) -> UnixUser:
    if name == own_name():
        inherited = (b"PATH", b"SHELL")
        environment = {key: os.environb[key] for key in inherited if key in os.environb}
        home = os.fsencode(os.path.expanduser("~"))
        return _user(True, name, os.geteuid(), os.getegid(), (), home, environment)
    if os.geteuid() != 0:
        raise DeniedError(f"This server is not run by root, so it runs jobs only for {own_name()}")
    if not is_unix_account(name):
        raise DeniedError(f"There is no Unix account named {name!r} to run jobs as")
    entry = pwd.getpwnam(name)
    groups = tuple(os.getgrouplist(name, entry.pw_gid))
    environment = {b"SHELL": os.fsencode(entry.pw_shell)}
    home = os.fsencode(entry.pw_dir)
    return _user(False, name, entry.pw_uid, entry.pw_gid, groups, home, environment)


def _user(
    is_self: bool,
    name: str,
    uid: int,
    gid: int,
    groups: tuple[int, ...],
    home: bytes,
    extra: dict[bytes, bytes],
) -> UnixUser:
    encoded = os.fsencode(name)
    environment = {b"PATH": _DEFAULT_PATH, b"HOME": home, b"USER": encoded, b"LOGNAME": encoded, **extra}
    return UnixUser(is_self, uid, gid, groups, home if os.path.isdir(home) else b"/", environment)
