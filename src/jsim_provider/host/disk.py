"""Getting files and folders onto the disk, and how much room it has. Runners use this, so it imports almost nothing."""

import errno
import os

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_RESERVED_INODES = 64
_UNBOUNDED = 1 << 62
_SHORT_OUTPUT_BYTES = 64 << 10


def sync(*paths: str | os.PathLike[str]) -> None:
    """Return once these files or folders are on the disk. A new name is safe only when its folder is synced too."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def disk_size(place: int | str | os.PathLike[str]) -> int:
    """The bytes of the file system that holds a path or an open file."""
    status = os.statvfs(place)
    size = status.f_blocks * status.f_frsize
    if not size:  # it keeps no count
        return _UNBOUNDED
    return size


def spare_bytes(place: int | str | os.PathLike[str], reserve: int) -> int:
    """What may be written to that file system before only `reserve` bytes are free. Negative once it has less."""
    status = os.statvfs(place)
    if not status.f_blocks:  # it keeps no count
        return _UNBOUNDED
    if status.f_files and status.f_favail < _RESERVED_INODES:
        return -reserve
    return status.f_bavail * status.f_frsize - reserve


def require_room(place: int | str | os.PathLike[str], size: int, reserve: int) -> None:
    """Raise OSError, as a full disk does, if writing so much would leave less than `reserve` bytes free."""
    if spare_bytes(place, reserve) < size:
        raise OSError(errno.ENOSPC, "The server's disk is full, but for its reserve (jobs.disk_reserve)")


def reserve_for_output(reserve: int, written: int) -> int:
    """What a stream that has `written` bytes must leave free. Short ones go on after a flood has been stopped."""
    if written < _SHORT_OUTPUT_BYTES:
        return reserve // 2
    return reserve
