"""The grid proxies that users have delegated to this server, one each. These calls wait for the disk.

Each is a file that only its user can read, in the form that Globus's tools take. The state folder has it, or a link
to it in a place that the user can reach. A new one takes the old one's path, so started jobs go on with it.
"""

import os
import secrets
from pathlib import Path

from jsim_provider.config.staging import StagingConfig
from jsim_provider.host.disk import sync
from jsim_provider.host.files import open_regular
from jsim_provider.host.unix_users import UnixUser
from jsim_provider.state_folder import StateFolder, make_reachable

MAX_CHAIN_BYTES = 64 << 10
PROXY_VARIABLE = "X509_USER_PROXY"


class DelegatedProxies:
    """Keeps each user's proxy and its key, until the user replaces or removes it."""

    def __init__(self, folder: StateFolder, config: StagingConfig) -> None:
        self._folder = folder.path / "grid-proxies"
        self._spool = config.reachable_folder

    def _entry(self, user: UnixUser) -> Path:
        return self._folder / f"x509up_u{user.uid}"

    def path_of(self, user: UnixUser) -> str | None:
        """Where the user's processes find it; None if there is none."""
        entry = self._entry(user)
        if not entry.exists():
            return None
        return str(entry.resolve())

    def read(self, user: UnixUser) -> bytes | None:
        """Its PEM text. The user may have changed the file."""
        path = self.path_of(user)
        if path is None:
            return None
        with open_regular(path) as file:
            return file.read(2 * MAX_CHAIN_BYTES)

    def put(self, user: UnixUser, pem: bytes) -> None:
        """In place of any earlier one, in one step."""
        self._folder.mkdir(0o700, exist_ok=True)
        path = self._entry(user)
        if not user.is_self:
            path = self._reachable(path)
        draft = path.with_name(f".{secrets.token_hex(12)}")
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(pem)
                file.flush()
                if not user.is_self:
                    os.fchown(file.fileno(), user.uid, user.gid)
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync(path.parent, self._folder, self._folder.parent)

    def _reachable(self, entry: Path) -> Path:
        if not entry.is_symlink():
            entry.symlink_to(self._spool / f"{entry.name}-{secrets.token_hex(8)}")  # several servers may share it
        path = entry.readlink()
        make_reachable(path.parent)
        return path

    def remove(self, user: UnixUser) -> None:
        """It is no error if there is none."""
        entry = self._entry(user)
        if entry.is_symlink():
            entry.readlink().unlink(missing_ok=True)
        entry.unlink(missing_ok=True)
