"""A job's folder as a tar archive. Only the job's owner reads and writes the folder."""

import asyncio
import os
import re
import subprocess
from collections.abc import AsyncGenerator
from typing import IO, Any

from jsim_provider.errors import RefusedError
from jsim_provider.host.unix_users import unix_user

# In `stream_packed`, it stands for the folder in a symbolic link that leads into it by its full path.
PORTABLE_TOP = b"/.jsim-sandbox"
_PIECE_BYTES = 1 << 20
_CHANGED_MEANWHILE = 1  # tar's exit code; the archive is still whole


def pack(owner: str, folder: bytes, archive: IO[bytes]) -> None:
    """Write all that the folder holds into an empty file, and leave that ready to be read. It waits for the disk."""
    _run(_as_owner(owner, "tar -cf - .", folder), stdout=archive)
    archive.seek(0)


async def stream_packed(owner: str, folder: bytes) -> AsyncGenerator[bytes, None]:
    """All that the owner can read of the folder, with no copy on the disk. Raises RefusedError if it is cut short."""
    relinking = _relinking(os.path.realpath(folder), PORTABLE_TOP)
    script = 'exec tar -cf - --sparse --ignore-failed-read --transform "$2" .'
    options = _as_owner(owner, script, folder, relinking)
    tar = subprocess.Popen(**options, bufsize=0, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert tar.stdout
    try:
        while True:
            piece = await asyncio.to_thread(tar.stdout.read, _PIECE_BYTES)
            if not piece:
                break
            yield piece
        if await asyncio.to_thread(tar.wait) not in (0, _CHANGED_MEANWHILE):
            raise RefusedError("The sandbox could not be read")
    finally:
        tar.kill()
        await asyncio.to_thread(tar.wait)
        tar.stdout.close()


def unpack(owner: str, folder: bytes, archive: IO[bytes], *, packed_at: bytes) -> None:
    """In place of what the folder holds, so that no link that is already there leads out of it. It waits for the disk.

    Symbolic links into `packed_at` are made to lead into the folder. A damaged archive leaves the folder as it is.
    """
    archive.seek(0)
    _run(_as_owner(owner, "tar -tf - >/dev/null", folder), stdin=archive)
    archive.seek(0)
    empty = "chmod -R u+rwX . && find . -mindepth 1 -delete"
    # Files keep the modes that the job gave them, all but the set-ID bits.
    extract = 'umask 0 && tar -xf - --no-same-owner --no-same-permissions --transform "$2"'
    _run(_as_owner(owner, f"{empty} && {extract}", folder, _relinking(packed_at, folder)), stdin=archive)


def _relinking(old: bytes, new: bytes) -> bytes:
    """An expression for tar that puts one folder in place of another, in the targets of symbolic links alone."""
    pattern = re.sub(rb"[\\.*^$\[]", rb"\\\g<0>", old)
    replacement = re.sub(rb"[\\&]", rb"\\\g<0>", new)
    return b"\1".join([b"s", rb"^%s\(/\|$\)" % pattern, replacement + rb"\1", b"RH"])


def _as_owner(owner: str, script: str, folder: bytes, *arguments: bytes) -> dict[str, Any]:
    """Options for Popen."""
    user = unix_user(owner)
    command = ["sh", "-c", f'cd "$1" && {script}', "sh", folder, *arguments]
    options: dict[str, Any] = {"args": command, "env": user.login_environment, "cwd": "/"}
    if not user.is_self:
        options |= {"user": user.uid, "group": user.gid, "extra_groups": user.groups}
    return options


def _run(options: dict[str, Any], **streams: Any) -> None:
    done = subprocess.run(**options, **streams, stderr=subprocess.PIPE)
    if done.returncode:
        raise RefusedError(done.stderr[:500].decode(errors="replace").strip())
