"""A backup is a state folder: one committed state of the store, the jobs' output and the configuration."""

import os
import shutil
import sqlite3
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
        if source.output.exists():
            shutil.copytree(source.output, copy.output, copy_function=_copy_if_present)
        _copy_if_present(source.config, copy.config)
        os.sync()
        draft.rename(copy.database)
    except (OSError, sqlite3.Error) as error:
        raise RefusedError(
            f"The backup to {destination} failed: {getattr(error, 'strerror', None) or error}"
        ) from error


def _copy_if_present(source: str | Path, destination: str | Path) -> None:
    with suppress(FileNotFoundError):  # a job may be deleted meanwhile
        shutil.copy2(source, destination)
