"""A server's hold on its store and folder: one identity, and a seal that shows what happens to them afterwards."""

import logging
import secrets
import socket
import sqlite3
import time
from contextlib import closing

from jsim_provider.engine.provenance import Evidence, Provenance
from jsim_provider.errors import RefusedError
from jsim_provider.state_folder import StateFolder, write_private
from jsim_provider.state_folder.seal import GivenConfig, Seal, write_seal
from jsim_provider.store.database import SQL, connect, unreadable
from jsim_provider.store.lineage import (
    BACKUP,
    DRAIN_REASON,
    DRAINING,
    RESTORATION,
    Lineage,
    Restoration,
    put_document,
    read_lineage,
)
from jsim_provider.store.tree_copy import copy_tree, remove_trees

logger = logging.getLogger(__name__)

# Nobody can tell how many IDs were given out after a backup was made, so a restored server leaves this many out.
SKIPPED_IDS = 10_000_000

_DRAIN_REASONS = {
    Provenance.PUT_BACK: "its store was restored from an earlier time, so jobs that wait here may have run since",
    Provenance.COPIED: "it was restored from a backup or a copy, so jobs that wait here may have run on the original",
}


class Tenancy:
    """Make it once the folder is locked, and `begin` it once the store has the present format."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self._evidence = Evidence(folder)

    def begin(self) -> None:
        """Bring the store and the folder into line with each other. A crash in the middle only repeats this."""
        folder = self._folder
        try:
            with closing(connect(folder.database)) as database:
                store = read_lineage(database)
        except sqlite3.DatabaseError as error:
            raise unreadable(folder.database, error) from error
        provenance = self._evidence.judge(store)
        if provenance is not Provenance.UNCHANGED:
            # Without it, a started job that no runner accounts for has an unknown result, and nothing is killed.
            (folder.runners / "boot").unlink(missing_ok=True)
        if provenance not in _DRAIN_REASONS:
            self._renew_seal(is_stopped=False)
            return
        try:
            self._restore(store, provenance)
        except (OSError, sqlite3.Error) as error:
            raise RefusedError(f"The restored state folder {folder.path} can't be prepared: {error}") from error

    def end(self) -> None:
        """Record that the server stopped in good order."""
        self._renew_seal(is_stopped=True)

    def _renew_seal(self, is_stopped: bool) -> None:
        """A server must start and stop on a full disk too, and an old seal only notices less."""
        try:
            with closing(connect(self._folder.database)) as database:
                database.execute("BEGIN IMMEDIATE")
                store = read_lineage(database)
                self._commit(database, store, name=self._present_name(store), is_stopped=is_stopped)
        except (OSError, sqlite3.Error) as error:
            logger.warning("%s could not be renewed: %s", self._folder.seal, error)

    def _present_name(self, store: Lineage) -> str:
        """Other hosts know the server by the file, so that prevails over a store that has another name."""
        if self._folder.identity.exists():
            return self._folder.identity.read_text(errors="replace") or store.name
        return store.name

    def _restore(self, store: Lineage, provenance: Provenance) -> None:
        evidence = self._evidence
        name = self._present_name(store)
        if provenance is Provenance.COPIED:
            _cut_ties(self._folder)
            name = secrets.token_hex(8)
        known_ids = [seal.last_job for seal in (evidence.seal, evidence.original()) if seal]
        last_job = max(store.last_job, evidence.last_job_with_output(), *known_ids) + SKIPPED_IDS
        with closing(connect(self._folder.database)) as database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(SQL["delete_last_job_id"])
            database.execute(SQL["put_last_job_id"], (last_job,))
            database.execute(SQL["delete_document"], (BACKUP, ""))
            put_document(database, RESTORATION, Restoration(is_copy=provenance is Provenance.COPIED))
            put_document(database, DRAINING, True)
            put_document(database, DRAIN_REASON, _DRAIN_REASONS[provenance])
            database.execute(SQL["audit"], (time.time(), "jsim", "drain", "the server, which was restored"))
            self._commit(database, store, name=name, is_stopped=False)

    def _commit(self, database: sqlite3.Connection, before: Lineage, *, name: str, is_stopped: bool) -> None:
        """The store first: one that is behind its seal counts as put back."""
        folder, seal = self._folder, self._evidence.seal
        generation = before.generation + 1
        if seal:
            generation = max(generation, seal.generation + 1)
        if name != before.name:
            database.execute(SQL["put_former_identity"], (before.name, before.last_job))
        database.execute(SQL["put_lineage"], (name, generation))
        database.execute("COMMIT")
        if not folder.identity.exists() or folder.identity.read_bytes() != name.encode():
            write_private(folder.identity, name.encode())
        store = read_lineage(database)
        renewed = Seal(
            names=store.names,
            host=socket.gethostname(),
            path=bytes(folder.path),
            generation=generation,
            last_job=store.last_job,
            is_stopped=is_stopped,
            config=_given_config(folder),
        )
        write_seal(folder, renewed)


def _given_config(folder: StateFolder) -> GivenConfig | None:
    if folder.given_config is None:
        return None
    path, text = folder.given_config
    return GivenConfig(bytes(path.parent.resolve()), text)


def _cut_ties(folder: StateFolder) -> None:
    """Take from a copy all that leads to the original's processes, files and port."""
    leads = [folder.path / name for name in ("checkpoints", "spool", "delegated-port")]
    remove_trees(folder.runners, *leads, *folder.path.glob("*.spool"), *folder.path.glob("forwarded-*"))
    for holder in folder.sandboxes.glob("*"):
        entry, draft = holder / "files", holder / "files.draft"
        if entry.is_symlink():
            remove_trees(draft)
            copy_tree(entry.resolve(), draft)
            entry.unlink()
        if draft.exists():
            draft.rename(entry)
