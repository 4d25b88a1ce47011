"""Which server a store belongs to, how far it has come, and whether it was brought back from an earlier time."""

import sqlite3
from pathlib import Path
from typing import NamedTuple

import msgspec

from jsim_provider.store.database import SQL

# Kinds of documents.
BACKUP = "backup"  # in a backup that no server has yet opened
RESTORATION = "restoration"
DRAINING = "draining"
DRAIN_REASON = "drain reason"

# In the header of a database file. See https://sqlite.org/fileformat.html.
_MAGIC = b"SQLite format 3\0"
_WRITE_VERSION_AT = 18
_WITHOUT_LOG = b"\x01"


class Restoration(msgspec.Struct, frozen=True):
    """Stays in a restored store until its started jobs have been accounted for."""

    is_copy: bool  # they are another server's


class Lineage(NamedTuple):
    """What a store says of itself."""

    name: str
    former_names: list[str]
    generation: int
    last_job: int
    is_backup: bool

    @property
    def names(self) -> list[str]:
        """Every identity that its server has had."""
        return [*self.former_names, self.name]


def read_lineage(database: sqlite3.Connection) -> Lineage:
    """Of a store of the present format."""
    name, generation, last_job = database.execute(SQL["lineage"]).fetchone()
    return Lineage(
        name=name,
        former_names=[former for former, _ in database.execute(SQL["former_identities"])],
        generation=generation,
        last_job=last_job,
        is_backup=bool(database.execute(SQL["documents"], (BACKUP,)).fetchall()),
    )


def put_document(database: sqlite3.Connection, kind: str, document: object) -> None:
    """Write the one document of a kind, in a store that has no journal yet."""
    database.execute(SQL["put_document"], (kind, "", msgspec.json.encode(document)))


def is_snapshot(path: Path) -> bool:
    """Whether the file is in the form that a backup has: a store that a server has opened keeps a write-ahead log.

    Ask before the store is open, because closing the file drops the locks that SQLite has on it.
    """
    try:
        with path.open("rb") as file:
            header = file.read(_WRITE_VERSION_AT + 1)
    except FileNotFoundError:
        return False
    return header.startswith(_MAGIC) and header[_WRITE_VERSION_AT:] == _WITHOUT_LOG
