"""Making a state folder from a backup. What the folder held is set aside, never deleted."""

import os
import sqlite3
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.host.disk import sync
from jsim_provider.state_folder import StateFolder
from jsim_provider.state_folder.seal import read_seal
from jsim_provider.store.backup import cause_of, copy_state
from jsim_provider.store.database import SQL, StoreError, connect
from jsim_provider.store.lineage import read_lineage
from jsim_provider.store.present_accounts import keep_accounts
from jsim_provider.store.tree_copy import remove_trees

_STORE = ("jsim.db", "jsim.db-wal", "jsim.db-shm")
_SETTINGS = ("jsim.toml", "configuration")
_JOBS_FILES = ("output", "sandboxes", "uploads")
_SERVERS_OWN = ("seal", "identity", "runners", "checkpoints", "spool", "delegated-port", "*.spool", "forwarded-*")


class Restored(NamedTuple):
    """What an administrator should know after a restore."""

    replaced: Path | None  # the folder in which the replaced files now are, if there were any
    kept_accounts: bool  # otherwise they are the backup's


def restore(backup: StateFolder, folder: StateFolder) -> Restored:
    """Put a backup's state into the folder. The backup stays as it is.

    Raises FolderInUseError while a server has either folder.
    """
    if backup.path.is_relative_to(folder.path) or folder.path.is_relative_to(backup.path):
        raise InvalidError("The backup and the state folder must lie outside each other")
    if not backup.database.is_file() or not backup.database.stat().st_size:
        raise InvalidError(f"{backup.path} is not a backup, or was cut short: it has no jsim.db")
    if backup.is_locked():
        raise RefusedError(f"A server is using {backup.path}; make a backup of it with `jsim backup`")
    lock = folder.lock()
    try:
        staged = StateFolder(folder.path / "restoring")
        remove_trees(staged.path)
        staged.create()
        copy_state(backup, staged, read_only=True)
        kept_accounts = keep_accounts(folder.database, staged.database)
        replaced = _swap(staged, folder)
        remove_trees(staged.path)
    except sqlite3.OperationalError as error:
        raise RefusedError(f"The backup {backup.path} can't be restored: {error}") from error
    except (sqlite3.Error, msgspec.DecodeError, StoreError) as error:
        raise InvalidError(f"The backup {backup.path} can't be used: {error}") from error
    except OSError as error:
        raise RefusedError(f"The backup {backup.path} can't be restored: {cause_of(error)}") from error
    finally:
        os.close(lock)
    return Restored(replaced, kept_accounts)


def _swap(staged: StateFolder, folder: StateFolder) -> Path | None:
    """The store leaves first and comes last, so no server starts on a mixture."""
    patterns = [*_STORE, *_SETTINGS]
    # The same server's files are at least as new as the backup's, and its jobs may still be writing to them.
    if not _is_same_server(staged, folder):
        patterns += [*_JOBS_FILES, *_SERVERS_OWN]
    leaving: list[Path] = []
    for pattern in patterns:
        leaving.extend(folder.path.glob(pattern))
    replaced = None
    if leaving:
        replaced = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=folder.path))
        for path in leaving:
            path.rename(replaced / path.name)
    for pattern in (*_SERVERS_OWN, *_SETTINGS, "output/*/*", "sandboxes/*", "uploads/*"):
        for path in list(staged.path.glob(pattern)):
            _move_if_lacking(path, folder.path / path.relative_to(staged.path))
    staged.database.rename(folder.database)
    sync(folder.path)
    return replaced


def _move_if_lacking(source: Path, target: Path) -> None:
    if target.exists() and not _is_cut_short(target, source):
        return
    target.parent.mkdir(0o700, parents=True, exist_ok=True)
    source.replace(target)


def _is_cut_short(file: Path, earlier: Path) -> bool:
    """Output only grows."""
    return earlier.suffix in (".stdout", ".stderr") and file.stat().st_size < earlier.stat().st_size


def _is_same_server(staged: StateFolder, folder: StateFolder) -> bool:
    with closing(connect(staged.database)) as database:
        name = read_lineage(database).name
    with suppress(RefusedError, sqlite3.Error):  # what is too damaged to tell is set aside
        seal = read_seal(folder)
        if seal:
            return name in seal.names and folder.identity.exists()
        with closing(connect(folder.database, read_only=True)) as database:
            return bool(database.execute(SQL["store_identity"]).fetchone() == (name,))
    return False
