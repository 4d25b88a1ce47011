"""The file `seal`, in which a state folder remembers its server, its place and how far its store had come."""

import os
import subprocess
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jsim_provider.errors import RefusedError
from jsim_provider.host.disk import sync
from jsim_provider.state_folder import StateFolder


class GivenConfig(msgspec.Struct, frozen=True):
    """A configuration file that `--config` named, as the server read it."""

    folder: bytes  # where its relative paths start
    text: bytes


class Seal(msgspec.Struct, frozen=True, kw_only=True):
    """What was true when a server last started or stopped in the folder."""

    names: list[str]  # every identity that the server has had
    host: str
    path: bytes
    generation: int
    last_job: int
    is_stopped: bool
    config: GivenConfig | None = None
    inode: str = ""  # of the file itself, which a rename keeps and no copy has


def read_seal(folder: StateFolder) -> Seal | None:
    """None if no server of this version has used the folder."""
    try:
        return msgspec.json.decode(folder.seal.read_bytes(), type=Seal)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RefusedError(
            f"{folder.seal} is damaged ({error}). Delete it if the folder is neither a copy nor a backup."
        ) from None


def write_seal(folder: StateFolder, seal: Seal) -> None:
    """Replace the seal in one step, with one that `is_first_hand`."""
    draft = folder.seal.with_name(".seal.draft")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(msgspec.json.encode(replace(seal, inode=_inode_of(draft))))
    sync(draft)
    draft.replace(folder.seal)


def is_first_hand(folder: StateFolder, seal: Seal) -> bool:
    """Whether the folder's seal is the very file that a server wrote, and no copy of it."""
    return seal.inode == _inode_of(folder.seal)


def _inode_of(path: Path) -> str:
    """Its number and time of birth, since a number alone is soon used again. Python can't ask for the latter."""
    command = ["stat", "--format=%i %.9W", "--", os.fspath(path)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env={"PATH": os.defpath})
    if done.returncode:
        raise OSError(done.stderr.strip())
    return done.stdout.strip()
