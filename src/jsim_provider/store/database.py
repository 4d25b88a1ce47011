"""Opening the file: its format version, migrations, and the named SQL statements."""

import os
import re
import sqlite3
from pathlib import Path

from jsim_provider.errors import RefusedError

APPLICATION_ID = 0x4A53494D  # "JSIM"
_HERE = Path(__file__).parent
MIGRATIONS = sorted((_HERE / "migrations").glob("*.sql"))

SQL: dict[str, str] = {
    name: statement
    for file in (_HERE / "queries").glob("*.sql")
    for name, statement in re.findall(r"-- name: (\w+)\n(.*?;)\n", file.read_text(), re.DOTALL)
}


class StoreError(RefusedError):
    """The store can't be opened or written."""


def connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=30)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def open_database(path: Path, migrations: list[Path] = MIGRATIONS) -> sqlite3.Connection:
    """The connection that writes. The format version is the number of migrations applied."""
    if sqlite3.sqlite_version_info < (3, 35):
        raise StoreError(f"jsim needs SQLite 3.35 or newer, and Python here has {sqlite3.sqlite_version}")
    if not path.exists():
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))
    try:
        connection = connect(path)
        try:
            _migrate(connection, path, migrations)
        except BaseException:
            connection.close()
            raise
    except sqlite3.DatabaseError as error:
        raise unreadable(path, error) from error
    return connection


def unreadable(path: Path, error: Exception) -> StoreError:
    return StoreError(f"The store {path} can't be opened ({error}). If it is damaged, restore it from a backup.")


def _migrate(connection: sqlite3.Connection, path: Path, migrations: list[Path]) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    if application != APPLICATION_ID and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StoreError(f"{path} is not a jsim store")
    if version > len(migrations):
        raise StoreError(
            f"The store {path} has format {version}, from a newer jsim; this one reads up to {len(migrations)}"
        )
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA journal_size_limit = 67108864")
    if version < len(migrations):
        steps = "\n".join(migration.read_text() for migration in migrations[version:])
        connection.executescript(
            f"BEGIN; {steps}\n"
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {len(migrations)}; COMMIT;"
        )
