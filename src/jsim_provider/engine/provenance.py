"""How a state folder came to be where it is, judged as a server opens it.

The folder's seal tells a folder that was renamed from one that was copied, and a current store from an older one. Where
the evidence leaves room for an original that is still in use, the folder counts as a copy.
"""

import os
import socket
from enum import Enum, auto

from jsim_provider.backends.local.runner_folder import recorded_attempts
from jsim_provider.errors import RefusedError
from jsim_provider.host.mounts import mount_of
from jsim_provider.state_folder import StateFolder
from jsim_provider.state_folder.file_tags import number_in
from jsim_provider.state_folder.seal import Seal, is_first_hand, read_seal
from jsim_provider.store.database import StoreError
from jsim_provider.store.lineage import Lineage, is_snapshot

_REMEDY = "`jsim restore BACKUP` makes the state folder from a backup."
_SLACK_SECONDS = 0.1  # between two of a file's times that were set together


class Provenance(Enum):
    """What has happened to a folder since a server last had it."""

    UNCHANGED = auto()  # or renamed
    CARRIED = auto()  # moved from another file system, so its runners are out of reach
    PUT_BACK = auto()  # it is the same server's, but may be from an earlier time
    COPIED = auto()  # it may be from an earlier time, and its original may be in use


class Evidence:
    """What a locked folder shows before its store is opened. Raises RefusedError if no server may start in it."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self.seal = read_seal(folder)
        self._is_snapshot = is_snapshot(folder.database)
        self._has_log = _size(f"{folder.database}-wal") > 0
        self._check_store()
        self._check_other_hosts()

    def _check_store(self) -> None:
        folder = self._folder
        if self.seal and not _size(folder.database):
            raise StoreError(f"The store {folder.database} is gone. {_REMEDY} To begin anew, delete {folder.path}.")
        if self._is_snapshot and self._has_log:  # SQLite would apply the log, and so wreck the file
            raise StoreError(f"The store {folder.database} does not match the log jsim.db-wal beside it. {_REMEDY}")

    def _check_other_hosts(self) -> None:
        folder, seal = self._folder, self.seal
        mount = mount_of(folder.path)
        if not mount.is_shared:
            return
        if mount.local_lock_options:
            raise RefusedError(
                f"The state folder {folder.path} is on {mount.kind} with the option {mount.local_lock_options[0]}, "
                "so a server on another host could write to it too. Set JSIM_STATE_DIR to a folder on a local disk."
            )
        if seal is None or seal.host == socket.gethostname() or not is_first_hand(folder, seal):
            return
        if not all(recorded_attempts(folder.runners).values()):
            raise RefusedError(
                f"Jobs of the state folder {folder.path} still run on the host {seal.host}, so start the server there. "
                f"If that host is gone, delete {folder.runners} to give them up."
            )

    def judge(self, store: Lineage) -> Provenance:
        """Raises StoreError if the store is another server's."""
        folder, seal = self._folder, self.seal
        if seal is None:
            return self._judge_unsealed(store)
        if not set(store.names) & set(seal.names):
            raise StoreError(
                f"The store {folder.database} does not match its folder: it is another server's. {_REMEDY}"
            )
        if not folder.identity.exists() or self.original():
            return Provenance.COPIED
        is_behind = self._is_behind(store) or store.generation < seal.generation or store.last_job < seal.last_job
        is_behind = is_behind or store.name != seal.names[-1]
        if is_first_hand(folder, seal):
            if is_behind:
                return Provenance.PUT_BACK
            return Provenance.UNCHANGED
        if seal.host != socket.gethostname():
            return Provenance.COPIED
        if seal.path == bytes(folder.path) and (seal.is_stopped or store.is_backup):
            return Provenance.PUT_BACK
        if seal.is_stopped and not is_behind:
            return Provenance.CARRIED
        return Provenance.COPIED

    def _judge_unsealed(self, store: Lineage) -> Provenance:
        """A new folder, or one from a jsim that wrote no seal."""
        if not store.last_job and not store.is_backup:
            return Provenance.UNCHANGED
        is_loose = store.is_backup or self._is_snapshot or not self._folder.credential.exists()
        if is_loose and not self._folder.runners.exists():
            return Provenance.COPIED
        if self._has_log and self._has_copied_lock():
            return Provenance.COPIED
        if self._is_behind(store):
            return Provenance.PUT_BACK
        return Provenance.UNCHANGED

    def _has_copied_lock(self) -> bool:
        """Nothing ever changes the lock file, but `cp -a` gives a new one the time of the old."""
        status = self._folder.lock_file.stat()
        return status.st_ctime > status.st_mtime + _SLACK_SECONDS

    def _is_behind(self, store: Lineage) -> bool:
        return store.is_backup or self._is_snapshot or self.last_job_with_output() > store.last_job

    def last_job_with_output(self) -> int:
        """The highest ID among the folder's output files."""
        output = self._folder.output
        groups = [int(path.name) for path in output.glob("*") if path.name.isdecimal()]
        if not groups:
            return 0
        return max((number_in(path.name) or 0 for path in output.glob(f"{max(groups)}/*")), default=0)

    def original(self) -> Seal | None:
        """The present seal of the folder that this one was copied from, if that is still in its place."""
        if self.seal is None:
            return None
        other = StateFolder(os.fsdecode(self.seal.path))
        try:
            if other.path.samefile(self._folder.path):
                return None
            theirs = read_seal(other)
            if theirs and set(theirs.names) & set(self.seal.names) and is_first_hand(other, theirs):
                return theirs
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, RefusedError):  # something is there, and it may well be the original
            return self.seal
        return None


def _size(path: str | os.PathLike[str]) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0
