"""Where a job's files are, and how one is written whole. All of it runs with the owner's rights."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from jsim_provider.errors import DeniedError, InvalidError
from jsim_provider.formats.kept_files import Creation
from jsim_provider.host.disk import sync

DRAFT_PREFIX = ".jsim-part-"
drafts: set[str] = set()  # those being written, for whoever ends this process to remove


class JobFolders(NamedTuple):
    folder: str  # the working directory
    sandbox: str | None  # which holds that folder, unless the job named one of its own
    mount_points: dict[str, str]

    def path(self, name: str, file_system: str | None = None) -> str:
        """With every link resolved."""
        base = self.mount_points[file_system] if file_system else self.folder
        fence = os.path.realpath(base if file_system else self.sandbox or base)
        if "\0" in name:
            raise InvalidError("A file's name can't hold a NUL")
        path = os.path.realpath(os.path.join(base, name))
        if os.path.commonpath([fence, path]) != fence:
            raise DeniedError(f"{name} leads out of {file_system or ('the sandbox' if self.sandbox else base)}")
        return path


def open_regular(path: str) -> BinaryIO:
    """Never waits for a pipe's writer, and never opens a device."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InvalidError("It is not a regular file")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def names_below(folder: str, skip_unreadable: bool = False) -> Iterator[str]:
    """Of all that is not a folder, relative to this one. Links are not followed."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=None if skip_unreadable else fail):
        inner = "" if parent == folder else os.path.relpath(parent, folder) + "/"
        for name in sorted(files + [each for each in folders if os.path.islink(os.path.join(parent, each))]):
            if not name.startswith(DRAFT_PREFIX):
                yield inner + name


@contextmanager
def receiving(path: str, creation: Creation = "overwrite", durable: bool = False) -> Iterator[BinaryIO]:
    """A draft that becomes the file, or the end of it, only if the block succeeds."""
    folder, exists = os.path.dirname(path), os.path.lexists(path)
    if exists and creation == "dontOverwrite":
        raise InvalidError("It exists, and its CreationFlag is dontOverwrite")
    if exists and not os.path.isfile(path):
        raise InvalidError("Something that is not a regular file has its name")
    os.makedirs(folder, exist_ok=True)
    drafts.add(draft := os.path.join(folder, DRAFT_PREFIX + os.urandom(8).hex()))
    try:
        with open(draft, "x+b") as file:
            if exists:
                shutil.copymode(path, draft)
            yield file
            file.seek(0)
            if creation == "append":
                with open(path, "ab") as whole:
                    shutil.copyfileobj(file, whole)
        if creation != "append":
            (os.replace if creation == "overwrite" else os.link)(draft, path)
        if durable:
            sync(path, folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        drafts.discard(draft)


def make_runnable(file: str | int) -> None:
    mode = stat.S_IMODE(os.stat(file).st_mode)
    if not mode & stat.S_IXUSR:
        os.chmod(file, mode | (mode & 0o444) >> 2)


def explained(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
