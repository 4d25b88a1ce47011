"""The folders through which jobs on a cluster's nodes hand back their output and their record. Every call blocks.

An attempt's folder belongs to the job's owner, who may put anything there.
"""

import fcntl
import logging
import os
import re
import secrets
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from jsim_provider.backends.cluster.arrays import Membership, memberships
from jsim_provider.backends.protocol import BackendContext
from jsim_provider.backends.script import CLAIM, MAX_RECORD_BYTES
from jsim_provider.batch.job import Job
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.host.disk import require_room, reserve_for_output
from jsim_provider.host.unix_users import UnixUser, own_name
from jsim_provider.state_folder import write_private

logger = logging.getLogger(__name__)

_COPY_BYTES = 1 << 20


class Spool:
    """One backend's part of the shared folder, with a folder for each attempt, and the lock on submitting."""

    def __init__(self, context: BackendContext) -> None:
        configured = context.config.clusters.spool
        self._is_private = configured is None
        self._root = Path(configured or context.folder.path / "spool").resolve()
        if not re.fullmatch(r"[\w/.@+ -]+", str(self._root)):  # clusters expand patterns in paths
            raise InvalidError(f"Set clusters.spool to a path without special characters, unlike {str(self._root)!r}")
        # Servers may share a spool, so each has a part with a name of its own.
        name_file = context.folder.path / f"{context.name}.spool"
        if not name_file.exists():
            write_private(name_file, secrets.token_hex(6).encode())
        self._part = self._root / name_file.read_text()
        self._name_file = name_file
        self.arrays: set[Path] = set()  # their folders, each of which is removed once no attempt is a member
        # Submit tools inherit this, and they run as the jobs' owners, so it must not be writable.
        self.lock = os.open(name_file, os.O_RDONLY)

    def is_in_use(self) -> bool:
        """Whether a submit tool that an earlier server started still holds the lock. Ask before `take_lock`."""
        # NFS gives an exclusive lock only to a file that is open for writing. See flock(2).
        with self._name_file.open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            fcntl.flock(file, fcntl.LOCK_UN)  # a child that is just being forked shares the descriptor
        return False

    def take_lock(self) -> None:
        """It lasts until this server and all the tools that inherit `lock` have ended."""
        fcntl.flock(self.lock, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def close(self) -> None:
        """Let go of the lock. Submit tools that are still running keep it."""
        os.close(self.lock)

    def check_owner(self, owner: str) -> None:
        """Refuse another user's job while the spool is in the state folder, which they can't enter."""
        if self._is_private and owner != own_name():
            raise RefusedError(f"Jobs of {owner} need the setting clusters.spool: a folder that the nodes share")

    def open(self) -> None:
        """Make the spool if it is missing. Raises RefusedError if that fails, or if others could write to it."""
        for folder in (self._root, self._part):
            try:
                if not folder.exists():
                    folder.mkdir(0o711, parents=True, exist_ok=True)
                    folder.chmod(0o711)
                status = folder.lstat()
            except OSError as error:
                raise RefusedError(f"The spool folder {folder} can't be made: {error.strerror}") from error
            if status.st_uid not in (0, os.geteuid()) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise RefusedError(f"The spool folder {folder} must be writable by the server's user alone")

    def folder(self, job: Job) -> Path:
        """A started attempt's own. Its name has the time, because a restored store gives IDs out again."""
        return self._part / f"{job.id}.{job.attempt}.{job.started_at:.6f}"

    def prepare(self, folder: Path, user: UnixUser, files: Mapping[str, bytes]) -> None:
        """Make an attempt's folder with these files, whole or not at all. Call `open` first.

        One that exists is left alone, for nothing is written into a folder once it is the owner's.
        """
        if folder.exists():
            return
        draft = Path(f"{folder}.{secrets.token_hex(4)}")
        draft.mkdir(0o700)
        for name, content in files.items():
            (draft / name).write_bytes(content)
            (draft / name).chmod(0o700)
        if not user.is_self:
            for path in (*(draft / name for name in files), draft):
                os.chown(path, user.uid, user.gid)
        draft.rename(folder)

    def memberships(self) -> dict[Path, Membership]:
        """Of the attempts that an earlier server offered in arrays, by their folders."""
        return memberships(self._part)

    def sweep(self, wanted: Collection[Path]) -> set[Path]:
        """Remove all but these folders and their pause marks. Gives what is left."""
        found = set(self._part.glob("*"))
        kept = {*wanted, *map(pause_mark, wanted)}
        remove(*(found - kept))
        return found & kept


def create(*folders: Path) -> None:
    """Make those that are missing, closed to other users."""
    for folder in folders:
        folder.mkdir(0o700, exist_ok=True)


def remove(*folders: Path) -> None:
    """Delete those that exist, with all that they hold. A failure is logged, not raised."""
    for folder in folders:
        try:
            shutil.rmtree(folder)
        except FileNotFoundError:
            pass
        except (OSError, RecursionError) as error:
            logger.warning("%s could not be removed: %s", folder, error)


def pause_mark(folder: Path) -> Path:
    """A folder that exists while a pause may be ours, so that a restart lifts no other."""
    return Path(f"{folder}.paused")


def stop_mark(folder: Path) -> Path:
    """A folder that tells the attempt's guard to end the job."""
    return Path(f"{folder}.stop")


def was_claimed(folder: Path) -> bool:
    """Whether a node has begun this attempt, so that it must not be submitted again."""
    return os.path.lexists(folder / CLAIM)


def read_short(path: Path) -> bytes | None:
    """The start of a file that a job wrote, as much as a record may hold. None unless it is the owner's plain file."""
    with _owners_file(path) as file:
        if file is None:
            return None
        return os.read(file, MAX_RECORD_BYTES)


def copy_new_bytes(source: Path, target: str, *, most: int, reserve: int, sync: bool) -> int:
    """Bring the server's copy of an output file up to date, as far as `most` bytes, and give its size."""
    with _owners_file(source) as file:
        if file is None:
            return 0
        size = min(os.fstat(file).st_size, most)
        if not size:
            return 0
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as copy:
            done = copy.seek(0, os.SEEK_END)
            while done < size:
                count = min(size - done, _COPY_BYTES)
                require_room(copy.fileno(), count, reserve_for_output(reserve, done + count))
                sent = os.sendfile(copy.fileno(), file, done, count)
                if not sent:
                    break
                done += sent
            if sync:
                os.fsync(copy.fileno())
        return done


@contextmanager
def _owners_file(path: Path) -> Iterator[int | None]:
    """Open only a plain file of the folder's owner: no link to another's, no pipe and no device."""
    try:
        handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        yield None
        return
    try:
        status = os.fstat(handle)
        if (
            stat.S_ISREG(status.st_mode)
            and status.st_uid == path.parent.stat().st_uid
            and status.st_mode & stat.S_IRUSR
        ):
            with open(f"/proc/self/fd/{handle}", "rb", buffering=0) as file:
                yield file.fileno()
        else:
            yield None
    finally:
        os.close(handle)
