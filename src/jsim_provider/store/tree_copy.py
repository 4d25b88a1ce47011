"""Copying a tree that its owner may be changing, at any depth, without following a link out of it.

`shutil` recurses, and `cp` stops at paths over 4096 bytes and can be led astray by a folder that turns into a link.
"""

import errno
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_HANDLE = os.O_PATH | os.O_NOFOLLOW  # opens a file of any kind, and has no effect on it
_FOLDER = _HANDLE | os.O_DIRECTORY
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def copy_file(source: Path, destination: Path) -> None:
    """Copy a regular file with its holes, owner, mode and times. One that has gone is left out."""
    try:
        handle = os.open(source, os.O_PATH)
    except FileNotFoundError:
        return
    with _closing(handle):
        _copy_content(handle, os.fstat(handle), os.fspath(destination), None)


def copy_tree(source: Path, destination: Path) -> None:
    """Copy a folder to a new one, whose parent nobody else may enter. What vanishes meanwhile is left out."""
    try:
        top = os.open(source, _FOLDER)
    except FileNotFoundError:
        return
    with _closing(top), tempfile.TemporaryDirectory(dir=destination.parent) as links:
        destination.mkdir(0o700)
        with closing(_Walk(top, destination, links)) as walk:
            walk.run()


def remove_trees(*paths: Path) -> None:
    """Remove those that exist, whatever their depth and modes."""
    present = [path for path in paths if os.path.lexists(path)]
    folders = [path for path in present if not path.is_symlink()]
    if folders and os.geteuid() != 0:
        subprocess.run(["chmod", "-Rf", "u+rwX", "--", *folders], check=False)
    if present:
        done = subprocess.run(["rm", "-rf", "--one-file-system", "--", *present], capture_output=True, check=False)
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").strip()[:500])


@dataclass
class _Level:
    """A folder on the way from the top to the one being copied."""

    name: str
    status: os.stat_result
    remaining: list[str]
    was_closed: bool  # to its own owner, so its mode is to be put back


class _Walk:
    """Holds only the present folder open, on each side, so that depth costs no descriptors."""

    def __init__(self, top: int, destination: Path, links: str) -> None:
        self._top = top
        self._links = links  # has a name for each file with several, by inode
        self._source = os.dup(top)
        self._target = os.open(destination, _FOLDER)
        self._levels: list[_Level] = []

    def close(self) -> None:
        os.close(self._source)
        os.close(self._target)

    def run(self) -> None:
        self._list(".")
        while self._levels:
            remaining = self._levels[-1].remaining
            if remaining:
                self._copy_entry(remaining.pop())
            else:
                self._leave()

    def _list(self, name: str) -> None:
        status = os.fstat(self._source)
        was_closed = _open_up(self._source, status, stat.S_IRUSR | stat.S_IXUSR)
        names: list[str] = []
        # It may have been removed. Or it is another user's, and no part of the job's files.
        with suppress(FileNotFoundError, PermissionError):
            names = os.listdir(_path_of(self._source))
        self._levels.append(_Level(name, status, names, was_closed))

    def _copy_entry(self, name: str) -> None:
        try:
            handle = os.open(name, _HANDLE, dir_fd=self._source)
        except (FileNotFoundError, PermissionError):
            return
        with _closing(handle):
            status = os.fstat(handle)
            if stat.S_ISDIR(status.st_mode):
                self._enter(name, handle, status)
            elif stat.S_ISREG(status.st_mode):
                self._copy_file(name, handle, status)
            elif stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink("", dir_fd=handle), name, dir_fd=self._target)
                _copy_owner(status, name, self._target)
            elif stat.S_ISFIFO(status.st_mode):
                os.mkfifo(name, dir_fd=self._target)
                _copy_attributes(status, name, self._target)

    def _copy_file(self, name: str, handle: int, status: os.stat_result) -> None:
        # With the time, because the number of a file that was deleted is given to another.
        shared_name = f"{self._links}/{status.st_ino}.{status.st_mtime_ns}"
        if status.st_nlink > 1:
            with suppress(OSError):  # this is its first name, or the file system allows no more
                os.link(shared_name, name, dst_dir_fd=self._target)
                return
        with suppress(PermissionError):  # another user's
            _copy_content(handle, status, name, self._target)
        if status.st_nlink > 1:
            with suppress(OSError):
                os.link(name, shared_name, src_dir_fd=self._target)

    def _enter(self, name: str, handle: int, status: os.stat_result) -> None:
        os.mkdir(name, 0o700, dir_fd=self._target)
        if status.st_dev != self._levels[0].status.st_dev:  # something is mounted here
            return
        self._move_source(os.dup(handle))
        self._move_target(os.open(name, _FOLDER, dir_fd=self._target))
        self._list(name)

    def _leave(self) -> None:
        level = self._levels.pop()
        with _closing(os.dup(self._source)) as source, _closing(os.dup(self._target)) as target:
            if self._levels:
                self._move_target(os.open("..", _FOLDER, dir_fd=target))
                self._return_to_parent()
            _copy_attributes(level.status, _path_of(target), None)
            if level.was_closed and os.path.samestat(os.fstat(source), level.status):
                os.chmod(_path_of(source), stat.S_IMODE(level.status.st_mode))

    def _return_to_parent(self) -> None:
        parent = self._levels[-1]
        with suppress(FileNotFoundError, PermissionError):
            self._move_source(os.open("..", _FOLDER, dir_fd=self._source))
        if os.path.samestat(os.fstat(self._source), parent.status):
            return
        # The folder was moved while we were in it, perhaps out of the tree.
        self._move_source(os.dup(self._top))
        try:
            for level in self._levels[1:]:
                self._move_source(os.open(level.name, _FOLDER, dir_fd=self._source))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            parent.remaining.clear()

    def _move_source(self, descriptor: int) -> None:
        os.close(self._source)
        self._source = descriptor

    def _move_target(self, descriptor: int) -> None:
        os.close(self._target)
        self._target = descriptor


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _path_of(handle: int) -> str:
    return f"/proc/self/fd/{handle}"


def _open_up(handle: int, status: os.stat_result, needed: int) -> bool:
    """Give ourselves the rights that a job took from its own file. Says whether that was necessary."""
    user = os.geteuid()
    if user == 0 or user != status.st_uid or status.st_mode & needed == needed:
        return False
    os.chmod(_path_of(handle), stat.S_IMODE(status.st_mode) | needed)
    return True


def _copy_content(handle: int, status: os.stat_result, name: str, folder: int | None) -> None:
    """No further than the size in `status`, since the file may grow for ever."""
    was_closed = _open_up(handle, status, stat.S_IRUSR)
    try:
        source = os.open(_path_of(handle), os.O_RDONLY)
    finally:
        if was_closed:
            os.chmod(_path_of(handle), stat.S_IMODE(status.st_mode))
    with _closing(source), _closing(os.open(name, _NEW_FILE, 0o600, dir_fd=folder)) as target:
        for start, end in _extents(source, status.st_size):
            os.lseek(target, start, os.SEEK_SET)
            position = start
            while position < end:
                sent = os.sendfile(target, source, position, end - position)
                if not sent:  # it has shrunk
                    break
                position += sent
        os.ftruncate(target, min(status.st_size, os.fstat(source).st_size))
    _copy_attributes(status, name, folder)


def _extents(file: int, size: int) -> Iterator[tuple[int, int]]:
    """The start and end of each part that is no hole."""
    end = 0
    while end < size:
        try:
            start = os.lseek(file, end, os.SEEK_DATA)
            end = os.lseek(file, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:  # no data follows
                return
            raise
        yield start, min(end, size)


def _copy_owner(status: os.stat_result, name: str, folder: int) -> None:
    if os.geteuid() == 0:
        os.chown(name, status.st_uid, status.st_gid, dir_fd=folder, follow_symlinks=False)


def _copy_attributes(status: os.stat_result, name: str, folder: int | None) -> None:
    if os.geteuid() == 0:
        os.chown(name, status.st_uid, status.st_gid, dir_fd=folder)
    os.chmod(name, status.st_mode & 0o777, dir_fd=folder)
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=folder)
