"""A backup is a state folder: one committed state of the store, the files of its jobs, and the configuration."""

import os
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jsim_provider.batch.job import State
from jsim_provider.config.copying import copy_config
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.state_folder import StateFolder, write_private
from jsim_provider.state_folder.file_tags import FileTags
from jsim_provider.state_folder.seal import read_seal
from jsim_provider.store.database import SQL, connect, open_database
from jsim_provider.store.lineage import BACKUP, put_document
from jsim_provider.store.tree_copy import copy_file, copy_tree, remove_trees


class _Transfer(msgspec.Struct):
    upload: str | None = None


class _Transfers(msgspec.Struct):
    """The part of a stored JobSpec that names its upload."""

    transfers: list[_Transfer] = []


class _Recurrence(msgspec.Struct):
    spec: _Transfers | None = None


def back_up(source: StateFolder, destination: Path) -> None:
    """Copy a state folder into a new one, whole or not at all. No job's files may be removed meanwhile."""
    if not destination.is_absolute() or destination.resolve().is_relative_to(source.path):
        raise InvalidError("A backup needs an absolute path outside the state folder")
    try:
        destination.mkdir(0o700, parents=True)
        copy_state(source, StateFolder(destination))
    except (OSError, sqlite3.Error, msgspec.DecodeError) as error:
        raise RefusedError(f"The backup to {destination} failed: {cause_of(error)}") from error


def cause_of(error: Exception) -> str:
    """Words for a failure of the disk or of SQLite."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error)


def copy_state(source: StateFolder, copy: StateFolder, read_only: bool = False) -> None:
    """Fill an empty folder, or remove it. The store gets its name last, so a copy that was cut short has none."""
    draft = copy.path / "unfinished.db"
    try:
        _copy_seal(source, copy)
        with closing(connect(source.database, read_only=read_only)) as database:
            database.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(draft),))
        draft.chmod(0o600)
        with closing(open_database(draft)) as snapshot:
            put_document(snapshot, BACKUP, True)
            _copy_jobs_files(snapshot, source, copy)
            snapshot.execute("PRAGMA journal_mode = DELETE")
        _copy_settings(source, copy)
        _sync_file_system(copy.path)
        draft.rename(copy.database)
        _sync_file_system(copy.path)
    except BaseException:
        remove_trees(copy.path)
        raise


def _copy_seal(source: StateFolder, copy: StateFolder) -> None:
    """It comes first, so that no server takes a copy that was cut short for a new folder."""
    seal = read_seal(source)
    if seal:
        write_private(copy.seal, msgspec.json.encode(replace(seal, is_stopped=False, config=None, inode="")))


def _copy_jobs_files(snapshot: sqlite3.Connection, source: StateFolder, copy: StateFolder) -> None:
    """Only of the attempts that the snapshot knows. Later ones, and later jobs, are no part of its state."""
    tags = FileTags(snapshot.execute(SQL["file_tags"]))
    attempts_begun = partial(_attempts_begun, snapshot)
    for group in source.output.glob("*"):
        (copy.output / group.name).mkdir(0o700, parents=True)
        for path in group.glob("*"):
            attempt = tags.attempt_of(path.name)
            if attempt and attempt.number <= attempts_begun(attempt.job_id):
                copy_file(path, copy.output / group.name / path.name)
    for holder in source.sandboxes.glob("*"):
        job_id = tags.job_of(holder.name)
        if job_id and attempts_begun(job_id):
            copied = copy.sandboxes / holder.name
            copied.mkdir(0o700, parents=True)
            copy_file(holder / "delivered", copied / "delivered")
            copy_tree((holder / "files").resolve(), copied / "files")
    for key in _upload_keys(snapshot):
        copy.uploads.mkdir(exist_ok=True)
        copy_tree(source.uploads / key, copy.uploads / key)


def _attempts_begun(snapshot: sqlite3.Connection, job_id: int) -> int:
    row = snapshot.execute(SQL["attempts_begun"], (job_id, State.RUNNING, State.SUCCEEDED)).fetchone()
    if row is None:
        return 0
    return int(row[0])


def _upload_keys(snapshot: sqlite3.Connection) -> set[str]:
    decoder = msgspec.msgpack.Decoder(_Transfers)
    keys: set[str] = set()
    for (spec,) in snapshot.execute(SQL["specs"]):
        keys.update(file.upload for file in decoder.decode(spec).transfers if file.upload)
    for (body,) in snapshot.execute(SQL["documents"], ("recurrence",)):
        repeated = msgspec.json.decode(body, type=_Recurrence).spec or _Transfers()
        keys.update(file.upload for file in repeated.transfers if file.upload)
    return keys


def _copy_settings(source: StateFolder, copy: StateFolder) -> None:
    seal = read_seal(source)
    if seal and seal.config:
        copy_config(seal.config.text, Path(os.fsdecode(seal.config.folder)), copy.config)
    elif source.config.exists():
        copy_config(source.config.read_bytes(), source.path, copy.config)
    # Other hosts and clusters know the server's jobs by these.
    for path in (source.identity, *source.path.glob("*.spool")):
        copy_file(path, copy.path / path.name)


def _sync_file_system(path: Path) -> None:
    done = subprocess.run(["sync", "--file-system", "--", path], capture_output=True, check=False)
    if done.returncode:
        raise OSError(done.stderr.decode(errors="replace").strip())
