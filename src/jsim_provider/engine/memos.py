"""Keeps the memos of the batch system's chores in the store, in step with the jobs that they have dealt with."""

from typing import cast

from jsim_provider.batch.chores import Chores, Memo
from jsim_provider.engine.journal import Journal
from jsim_provider.store.store import Store

_KIND = "chore"


class Memos:
    """Lets the next server go on with the chores that this one leaves."""

    def __init__(self, chores: Chores, journal: Journal, store: Store) -> None:
        self._chores = chores
        self._journal = journal
        self.left_over = store.documents(_KIND, cast(type[Memo], Memo))  # by the last server
        self._stored = {memo.key for memo in self.left_over}

    def record(self) -> None:
        """Into the open transaction. A chore that was done within it leaves no trace."""
        changed = self._chores.changed_memos
        for key, memo in changed.items():
            if memo is not None:
                self._stored.add(key)
                self._journal.put_document(_KIND, key, memo)
            elif key in self._stored:
                self._stored.remove(key)
                self._journal.delete_document(_KIND, key)
        changed.clear()
