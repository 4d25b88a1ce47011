"""Keeping the accounts as they are through a restore, so that no right which was taken away comes back."""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec

from jsim_provider.store.database import SQL, connect
from jsim_provider.store.lineage import Lineage, is_snapshot, read_lineage

# Kinds of documents.
ACCOUNT = "account"
REMOVED_ACCOUNT = "removed account"
_KINDS = (ACCOUNT, REMOVED_ACCOUNT)


def keep_accounts(present: Path, restored: Path) -> bool:
    """Give the restored store the accounts of the present one. False unless that is a readable, later state of it."""
    with closing(connect(restored)) as database:
        documents = _later_accounts(present, read_lineage(database))
        if documents is None:
            return False
        database.execute("BEGIN")
        database.execute(SQL["delete_documents_of_kinds"], _KINDS)
        database.executemany(SQL["put_document"], documents)
        database.execute("COMMIT")
    return True


def _later_accounts(present: Path, backup: Lineage) -> list[tuple[str, str, bytes]] | None:
    if is_snapshot(present):  # a backup's file that was copied in, and may not match the log beside it
        return None
    try:
        with closing(connect(present, read_only=True)) as database:
            lineage = read_lineage(database)
            if backup.name not in lineage.names or lineage.generation < backup.generation:
                return None
            if database.execute("PRAGMA integrity_check(documents)").fetchall() != [("ok",)]:
                return None
            documents = database.execute(SQL["documents_of_kinds"], _KINDS).fetchall()
        for _, _, body in documents:
            msgspec.json.decode(body)
    except (sqlite3.Error, msgspec.DecodeError):
        return None
    return documents
