"""The folders through which jobs on a cluster's nodes hand back their output and their record. Most calls block.

An attempt's folder belongs to the job's owner, who may put anything there. So does an array's folder, in which
each of its attempts makes its own as it starts: what stands in the place of one may be a link, or anything else.
"""

import fcntl
import logging
import os
import re
import secrets
import shutil
import stat
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from jsim_provider.backends.cluster import pieces
from jsim_provider.backends.cluster.pieces import Membership, Series
from jsim_provider.backends.protocol import BackendContext
from jsim_provider.batch.job import Job
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.host.unix_users import UnixUser, own_name
from jsim_provider.state_folder import write_private

logger = logging.getLogger(__name__)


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
        self.pieces: set[Path] = set()  # their folders, each of which is removed once no attempt is a member
        self._in_arrays: dict[Path, set[str]] = {}  # by an array's folder, the attempts that are not yet forgotten
        self._changing_arrays = threading.Lock()  # or a folder might be removed just as it is wanted again
        self._found_at_start: Collection[str] = ()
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

    # Where things are

    def folder(self, job: Job) -> Path:
        """A started attempt's own."""
        return (self.array_folder(job) or self._part) / _name_of(job)

    def array_folder(self, job: Job) -> Path | None:
        """The one that holds the attempt's own, if any. An attempt that has its folder elsewhere keeps that."""
        submission = job.submission
        if submission.spec.array is None or _name_of(job) in self._found_at_start:
            return None
        return _array_folder(self._part, submission.id, submission.submitted_at)

    def survey(self) -> dict[str, Membership]:
        """Take note of what an earlier server has left. Gives its pieces' members, by the names of their folders."""
        self._found_at_start = {path.name for path in self._part.glob("*")}
        return pieces.memberships(self._part)

    # Making folders. Call `open` first.

    def prepare(self, job: Job, user: UnixUser, files: Mapping[str, bytes]) -> None:
        """Make the folder of an attempt that goes to the cluster alone, with these files."""
        array_folder = self.array_folder(job)
        if array_folder:
            self._prepare_array(array_folder, user)
        self._make_for(user, self.folder(job), files)

    def prepare_piece(
        self, piece: Path, array_folder: Path, user: UnixUser, files: Mapping[str, bytes], members: Sequence[Series]
    ) -> None:
        """Make a piece's folder, whole or not at all, and its array's if that is missing."""
        self._prepare_array(array_folder, user)
        draft = self._spare_name()
        draft.mkdir(0o700)
        pieces.fill(draft, user, files, members)
        draft.rename(piece)

    def _prepare_array(self, array_folder: Path, user: UnixUser) -> None:
        with self._changing_arrays:
            self._make_for(user, array_folder, {})

    def _make_for(self, user: UnixUser, folder: Path, files: Mapping[str, bytes]) -> None:
        """Whole or not at all. One that exists is left alone, for it is the owner's already."""
        if os.path.lexists(folder):
            return
        draft = self._spare_name()
        draft.mkdir(0o700)
        for name, content in files.items():
            (draft / name).write_bytes(content)
            (draft / name).chmod(0o700)
        if not user.is_self:
            for path in (*(draft / name for name in files), draft):
                os.chown(path, user.uid, user.gid)
        draft.rename(folder)

    def _spare_name(self) -> Path:
        """One that no job's owner can swap, and that the next server sweeps away."""
        return self._part / f"spare-{secrets.token_hex(8)}"

    # Removing them

    def keep(self, folder: Path, array_folder: Path) -> None:
        """The array's folder stays until this attempt's is released. Call it on the event loop."""
        self._in_arrays.setdefault(array_folder, set()).add(folder.name)

    def release(self, folder: Path) -> None:
        """Undo `keep`, if that was called. Call it on the event loop."""
        self._in_arrays.get(folder.parent, set()).discard(folder.name)

    def take_spent_arrays(self) -> list[Path]:
        """The folders that no attempt keeps, for `remove_arrays`. Call it on the event loop."""
        spent = [array_folder for array_folder, names in self._in_arrays.items() if not names]
        for array_folder in spent:
            del self._in_arrays[array_folder]
        return spent

    def remove_arrays(self, spent: Sequence[Path]) -> None:
        """But for those that are kept again by now."""
        for array_folder in spent:
            spare = self._spare_name()
            with self._changing_arrays, _logging_failure(array_folder):
                if array_folder not in self._in_arrays:
                    array_folder.rename(spare)
            remove(spare)

    def remove_attempts(self, folders: Sequence[Path]) -> None:
        """With their marks. Each is first moved to where its owner can't swap it."""
        for folder in folders:
            clear_marks(pause_mark(folder), stop_mark(folder))
            with _logging_failure(folder):
                remove(folder.rename(self._spare_name()))

    def sweep(self, wanted: Collection[Path]) -> set[Path]:
        """Remove all but these folders, their pause marks and their arrays' folders. Gives those that have a mark."""
        kept = {*wanted, *map(pause_mark, wanted), *(folder.parent for folder in wanted)}
        remove(*(set(self._part.glob("*")) - kept))
        return {folder for folder in wanted if os.path.lexists(pause_mark(folder))}


def suffix_of(job: Job) -> str:
    """What follows the job's ID in its folder's name. It has the time, because a restored store gives IDs out again."""
    return f"{job.attempt}.{job.started_at:.6f}"


def _name_of(job: Job) -> str:
    return f"{job.id}.{suffix_of(job)}"


@lru_cache(maxsize=64)  # each job of an array asks
def _array_folder(part: Path, first_id: int, submitted_at: float) -> Path:
    return part / f"array-{first_id}.{submitted_at:.6f}"


@contextmanager
def _logging_failure(folder: Path) -> Iterator[None]:
    """For its removal. That it has gone already is no failure."""
    try:
        yield
    except FileNotFoundError:
        pass
    except (OSError, RecursionError) as error:
        logger.warning("%s could not be removed: %s", folder, error)


def remove(*paths: Path) -> None:
    """Delete those that exist, with all that they hold. Their parents must be the server's."""
    for path in paths:
        with _logging_failure(path):
            if stat.S_ISDIR(path.lstat().st_mode):
                shutil.rmtree(path)
            else:
                path.unlink()


def set_marks(*marks: Path) -> None:
    """Whatever has a mark's name already counts as the mark."""
    for mark in marks:
        with suppress(FileExistsError):
            mark.mkdir(0o700)


def clear_marks(*marks: Path) -> None:
    """Anything else that has a mark's name goes with its array's folder."""
    for mark in marks:
        with _logging_failure(mark):
            mark.rmdir()


def pause_mark(folder: Path) -> Path:
    """A folder that exists while a pause may be ours, so that a restart lifts no other."""
    return Path(f"{folder}.paused")


def stop_mark(folder: Path) -> Path:
    """A folder that tells the attempt's guard to end the job."""
    return Path(f"{folder}.stop")
