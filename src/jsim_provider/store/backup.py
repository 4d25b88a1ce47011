"""A backup is a state folder: one committed state of the store, the jobs' output and files, and the configuration."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing, suppress
from pathlib import Path

from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.state_folder import StateFolder
from jsim_provider.store.database import connect


def back_up(source: StateFolder, destination: Path) -> None:
    """Safe while a server runs. The store gets its name last, so a backup that was cut short has none."""
    if not destination.is_absolute() or destination.resolve().is_relative_to(source.path.resolve()):
        raise InvalidError("A backup needs an absolute path outside the state folder")
    if not source.database.exists():
        raise InvalidError(f"There is no store in {source.path}")
    copy = StateFolder(destination)
    try:
        destination.mkdir(0o700, parents=True)
        draft = copy.path / "unfinished.db"
        with closing(connect(source.database)) as database:
            database.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(draft),))
        for original, copied in ((source.output, copy.output), (source.uploads, copy.uploads)):
            if original.exists():
                shutil.copytree(original, copied, copy_function=_copy_if_present)
        for holder in source.sandboxes.glob("*"):
            (copied := copy.sandboxes / holder.name).mkdir(parents=True)
            _copy_if_present(holder / "delivered", copied)
            with suppress(FileNotFoundError):
                _copy_sandbox((holder / "files").resolve(), copied / "files")
        _copy_if_present(source.config, copy.config)
        _copy_if_present(source.identity, copy.identity)  # other hosts know its jobs by it
        os.sync()
        draft.rename(copy.database)
    except (OSError, sqlite3.Error, RecursionError) as error:
        raise RefusedError(
            f"The backup to {destination} failed: {getattr(error, 'strerror', None) or error}"
        ) from error


def _copy_if_present(source: str | Path, destination: str | Path) -> None:
    with suppress(FileNotFoundError):  # a job may be deleted meanwhile
        shutil.copy2(source, destination)


def _copy_sandbox(sandbox: Path, destination: Path) -> None:
    """Its owner may be changing it, so everything is opened from its folder and no link is followed."""
    for parent, folders, files, descriptor in os.fwalk(sandbox):
        (here := destination / os.path.relpath(parent, sandbox)).mkdir()
        _copy_attributes(os.fstat(descriptor), here, stat.S_IRWXU)
        for name in folders + files:
            with suppress(FileNotFoundError):
                status = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                if stat.S_ISLNK(status.st_mode):
                    os.symlink(os.readlink(name, dir_fd=descriptor), here / name)
                elif stat.S_ISREG(status.st_mode):
                    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                    with open(os.open(name, flags, dir_fd=descriptor), "rb") as file, (here / name).open("xb") as copy:
                        shutil.copyfileobj(file, copy)
                        _copy_attributes(os.fstat(file.fileno()), here / name)


def _copy_attributes(status: os.stat_result, path: Path, at_least: int = 0) -> None:
    if os.geteuid() == 0:
        os.chown(path, status.st_uid, status.st_gid)
    path.chmod(status.st_mode & 0o777 | at_least)
