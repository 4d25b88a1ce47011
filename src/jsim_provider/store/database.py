"""Opening the file: its format version, migrations, and the named SQL statements."""

import os
import re
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from jsim_provider.errors import RefusedError
from jsim_provider.host.mounts import mount_of
from jsim_provider.store.format4 import upgraded_burst, upgraded_job, upgraded_recurrence
from jsim_provider.store.names import name_rows_as_json
from jsim_provider.store.usage import usage_rows_as_json

Reading = Callable[[sqlite3.Connection], None]

APPLICATION_ID = 0x4A53494D  # "JSIM"
LOCK_WAIT_SECONDS = 30
_HERE = Path(__file__).parent
MIGRATIONS = sorted((_HERE / "migrations").glob("*.sql"))

SQL: dict[str, str] = {
    name: statement
    for file in (_HERE / "queries").glob("*.sql")
    for name, statement in re.findall(r"-- name: (\w+)\n(.*?;)\n", file.read_text(), re.DOTALL)
}


class StoreError(RefusedError):
    """The store can't be opened or written."""


def _uri(path: Path, *, read_only: bool) -> str:
    mode = "rw"
    if read_only:
        mode = "ro"
    uri = f"{path.absolute().as_uri()}?mode={mode}"
    if mount_of(path.parent).is_shared:
        # The log's index is normally a mapped file, which such a file system does not keep coherent.
        # This keeps it in our own memory, and locks every other process out.
        uri += "&vfs=unix-excl"
    return uri


def connect(path: Path, read_only: bool = False) -> sqlite3.Connection:
    """A connection to a store that exists."""
    uri = _uri(path, read_only=read_only)
    connection = sqlite3.connect(
        uri, uri=True, isolation_level=None, check_same_thread=False, timeout=LOCK_WAIT_SECONDS
    )
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def open_database(
    path: Path, migrations: list[Path] = MIGRATIONS, read_ahead: Reading | None = None
) -> sqlite3.Connection:
    """The connection that writes. The format version is the number of migrations applied.

    While a store that needs no migration is checked, which takes seconds if it is large, `read_ahead` may read it.
    """
    if sqlite3.sqlite_version_info < (3, 35):
        raise StoreError(f"jsim needs SQLite 3.35 or newer, and Python here has {sqlite3.sqlite_version}")
    if not path.exists():
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    try:
        version = _inspect(path, len(migrations), read_ahead)
        connection = connect(path)
        try:
            _migrate(connection, version, migrations)
        except BaseException:
            connection.close()
            raise
    except sqlite3.DatabaseError as error:
        raise unreadable(path, error) from error
    return connection


def unreadable(path: Path, error: Exception | str) -> StoreError:
    """The error to raise for a store that seems damaged. It names the remedy."""
    return StoreError(
        f"The store {path} can't be read ({error}). If it is damaged, restore it from a backup: `jsim restore BACKUP`."
    )


def _inspect(path: Path, newest: int, read_ahead: Reading | None) -> int:
    """The format version of a store that is ours to write to. One that is refused stays as it is."""
    # A writer, on closing, would move what a killed server left in the log into the file.
    uri = _uri(path, read_only=os.path.exists(f"{path}-wal"))
    look = partial(
        sqlite3.connect, uri, uri=True, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )
    with closing(look()) as connection, ThreadPoolExecutor(1) as checker:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        (application,) = connection.execute("PRAGMA application_id").fetchone()
        if application != APPLICATION_ID and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise StoreError(f"{path} is not a jsim store")
        if version > newest:
            raise StoreError(f"The store {path} has format {version}, from a newer jsim; this one reads up to {newest}")
        # Writing to a damaged file spreads the damage.
        checking = checker.submit(lambda: connection.execute("PRAGMA quick_check(1)").fetchone()[0])
        if read_ahead and version == newest:
            with closing(look()) as reader, suppress(Exception):  # the check, or the next read, names the damage
                read_ahead(reader)
        finding = checking.result()
        if finding != "ok":
            raise unreadable(path, finding.splitlines()[-1])
    return version


def _migrate(connection: sqlite3.Connection, version: int, migrations: list[Path]) -> None:
    if version == 0:
        connection.execute("PRAGMA auto_vacuum = FULL")  # only an empty file takes this
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA journal_size_limit = 67108864")
    if version < len(migrations):
        connection.create_function("name_rows", 2, name_rows_as_json)
        connection.create_function("usage_rows", 3, usage_rows_as_json)
        for function in (upgraded_job, upgraded_burst, upgraded_recurrence):
            connection.create_function(function.__name__, 1, function)
        steps = "\n".join(migration.read_text() for migration in migrations[version:])
        connection.executescript(
            f"BEGIN; {steps}\n"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {len(migrations)}; COMMIT;"
        )
