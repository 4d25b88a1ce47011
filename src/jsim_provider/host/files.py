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
    """The folders that a job's file names start from, and may not lead out of."""

    folder: str  # the working directory
    sandbox: str | None  # which holds that folder, unless the job named one of its own
    mount_points: dict[str, str]

    def path(self, name: str, file_system: str | None = None) -> str:
        """With every link resolved. Raises DeniedError if it leads out of the file system, sandbox or folder."""
        if file_system:
            base = self.mount_points[file_system]
            fence = base
            fence_name = file_system
        elif self.sandbox:
            base = self.folder
            fence = self.sandbox
            fence_name = "the sandbox"
        else:
            base = self.folder
            fence = base
            fence_name = base
        fence = os.path.realpath(fence)
        if "\0" in name:
            raise InvalidError("A file's name can't hold a NUL")
        path = os.path.realpath(os.path.join(base, name))
        if os.path.commonpath([fence, path]) != fence:
            raise DeniedError(f"{name} leads out of {fence_name}")
        return path


def open_regular(path: str) -> BinaryIO:
    """Never waits for a pipe's writer, and never opens a device."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        raise InvalidError("It is not a regular file")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def names_below(folder: str, skip_unreadable: bool = False) -> Iterator[str]:
    """Of all that is not a folder, relative to this one. Links are not followed."""

    def on_error(error: OSError) -> None:
        if not skip_unreadable:
            raise error

    for parent, folders, files in os.walk(folder, onerror=on_error):
        inner = ""
        if parent != folder:
            inner = os.path.relpath(parent, folder) + "/"
        links_to_folders = [each for each in folders if os.path.islink(os.path.join(parent, each))]
        for name in sorted(files + links_to_folders):
            if not name.startswith(DRAFT_PREFIX):
                yield inner + name


@contextmanager
def receiving(path: str, creation: Creation = "overwrite", durable: bool = False) -> Iterator[BinaryIO]:
    """A draft that becomes the file, or the end of it, only if the block succeeds."""
    folder = os.path.dirname(path)
    exists = os.path.lexists(path)
    if exists and creation == "dontOverwrite":
        raise InvalidError("It exists, and its CreationFlag is dontOverwrite")
    if exists and not os.path.isfile(path):
        raise InvalidError("Something that is not a regular file has its name")
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, DRAFT_PREFIX + os.urandom(8).hex())
    drafts.add(draft)
    try:
        with open(draft, "x+b") as file:
            if exists:
                shutil.copymode(path, draft)
            yield file
            file.seek(0)
            if creation == "append":
                with open(path, "ab") as whole:
                    shutil.copyfileobj(file, whole)
        if creation == "overwrite":
            os.replace(draft, path)
        elif creation == "dontOverwrite":
            os.link(draft, path)  # which fails if the file has appeared meanwhile
        if durable:
            sync(path, folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        drafts.discard(draft)


def make_runnable(file: str | int) -> None:
    """Let whoever may read a file execute it too, unless its owner already can."""
    mode = stat.S_IMODE(os.stat(file).st_mode)
    if not mode & stat.S_IXUSR:
        os.chmod(file, mode | (mode & 0o444) >> 2)


def explained(error: Exception) -> str:
    """The cause in words: for an OSError, without its number and path."""
    return getattr(error, "strerror", None) or str(error)
