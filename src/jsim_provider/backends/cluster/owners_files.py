"""Reading what a job has left in its attempt's folder, where its owner may have put anything. Every call blocks."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jsim_provider.backends.cluster import pieces
from jsim_provider.backends.script import CLAIM, MAX_RECORD_BYTES
from jsim_provider.host.disk import require_room, reserve_for_output

_COPY_BYTES = 1 << 20


def was_claimed(folder: Path) -> bool:
    """Whether a node has begun this attempt, so that it must not be submitted again."""
    if os.path.lexists(f"{folder}{pieces.BEGUN_SUFFIX}"):
        return True
    with _owners_entry(folder / CLAIM) as claim:
        return claim is not None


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
    """Open only a plain file of the attempt's owner: no link to another's, no pipe and no device."""
    with _owners_entry(path) as handle:
        if handle is None or not _is_readable_file(os.fstat(handle)):
            yield None
            return
        with open(f"/proc/self/fd/{handle}", "rb", buffering=0) as file:
            yield file.fileno()


def _is_readable_file(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and bool(status.st_mode & stat.S_IRUSR)


@contextmanager
def _owners_entry(path: Path) -> Iterator[int | None]:
    """A handle on what has this name in an attempt's folder, if both are its owner's. It follows a link to neither."""
    with ExitStack() as stack:
        try:
            folder = os.open(path.parent, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            entry = os.open(path.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, entry)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            yield None
            return
        owner = os.fstat(folder).st_uid
        # An array's owner may have moved another user's folder into the array's.
        is_in_place = path.parent.parent.stat().st_uid in (0, os.geteuid(), owner)
        if is_in_place and os.fstat(entry).st_uid == owner:
            yield entry
        else:
            yield None
