"""A job's folder as a tar archive. Only the job's owner reads and writes the folder. These calls wait for the disk."""

import subprocess
from typing import IO, Any

from jsim_provider.errors import RefusedError
from jsim_provider.host.unix_users import unix_user


def pack(owner: str, folder: bytes, archive: IO[bytes]) -> None:
    """Write all that the folder holds into an empty file, and leave that ready to be read."""
    _as_owner(owner, "tar -cf - .", folder, stdout=archive)
    archive.seek(0)


def unpack(owner: str, folder: bytes, archive: IO[bytes]) -> None:
    """In place of what the folder holds, so that no link that is already there leads out of it."""
    archive.seek(0)
    # Files keep the modes that the job gave them, all but the set-ID bits.
    extract = "umask 0 && tar -xf - --no-same-owner --no-same-permissions"
    _as_owner(owner, f"find . -mindepth 1 -delete && {extract}", folder, stdin=archive)


def _as_owner(owner: str, script: str, folder: bytes, **streams: Any) -> None:
    user = unix_user(owner)
    identity: dict[str, Any] = {}
    if not user.is_self:
        identity = {"user": user.uid, "group": user.gid, "extra_groups": user.groups}
    command: list[str | bytes] = ["sh", "-c", f'cd "$1" && {script}', "sh", folder]
    done = subprocess.run(command, stderr=subprocess.PIPE, env=user.login_environment, cwd="/", **identity, **streams)
    if done.returncode:
        raise RefusedError(done.stderr[:500].decode(errors="replace").strip())
