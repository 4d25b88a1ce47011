"""The store's place on its disk: room to write when the disk is full, and giving back what deletions free."""

import logging
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from jsim_provider.store.ballast import Ballast

logger = logging.getLogger(__name__)

_AUTO_VACUUM_FULL = 1
_FIT_SECONDS = 1
_WORTH_GIVING_BACK_BYTES = 256 << 10
_QUICK_REWRITE_BYTES = 8 << 20  # no commit is made while a store is rewritten


def may_lack_space(error: sqlite3.Error) -> bool:
    """SQLite reports a used-up quota, and a log index that can't grow, as errors of I/O."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Footprint:
    """Use it from the thread that commits, between transactions."""

    def __init__(self, path: Path, writer: sqlite3.Connection, ballast: Ballast) -> None:
        self._path = path
        self._writer = writer
        self._ballast = ballast
        self._page_bytes = self._pragma("page_size")
        self._shrinks = self._pragma("auto_vacuum") == _AUTO_VACUUM_FULL
        if not self._shrinks:
            self._make_it_shrink()
        self._fit_ballast()

    def committed(self, has_deleted: bool) -> None:
        """Follow the store's new size. A failure here leaves the store as it is, so it is not the commit's."""
        with suppress(sqlite3.Error, OSError):
            if has_deleted:
                self._give_back()
            if has_deleted or self.is_due:
                self._fit_ballast()

    @property
    def is_due(self) -> bool:
        """Whether it is time to look at the store's size, even if nothing is deleted."""
        return time.monotonic() >= self._fit_at

    def make_room(self, failures: int) -> bool:
        """After a transaction has failed so many times for lack of space. False if there is no more to be done."""
        if failures > 1 and not self._ballast.give_up_piece():
            return False
        with suppress(sqlite3.Error):
            self._pragma("wal_checkpoint(PASSIVE)")  # the log then starts over, in the blocks that it has
        return True

    def _fit_ballast(self) -> None:
        self._fit_at = time.monotonic() + _FIT_SECONDS
        self._ballast.fit(self._path.stat().st_size)

    def _give_back(self) -> None:
        used_bytes = (self._pragma("page_count") - self._pragma("freelist_count")) * self._page_bytes
        if self._path.stat().st_size - used_bytes < _WORTH_GIVING_BACK_BYTES:
            return
        if self._shrinks:
            self._empty_log()
        elif used_bytes < _QUICK_REWRITE_BYTES:
            self._make_it_shrink()

    def _make_it_shrink(self) -> None:
        """A store that was made without auto_vacuum gets it only by being rewritten, which takes room for a copy."""
        try:
            self._writer.execute(f"PRAGMA auto_vacuum = {_AUTO_VACUUM_FULL}")
            self._writer.execute("VACUUM")
            self._shrinks = True
        except sqlite3.OperationalError as error:
            logger.warning("The store could not be rewritten (%s), so it does not yet shrink as jobs go", error)
        with suppress(sqlite3.Error):
            self._empty_log()

    def _empty_log(self) -> None:
        """The file shrinks only as the log is moved into it. This does not wait for a reader, such as a backup."""
        busy_timeout = self._pragma("busy_timeout")
        self._pragma("busy_timeout = 0")
        try:
            self._pragma("wal_checkpoint(TRUNCATE)")
        finally:
            self._pragma(f"busy_timeout = {busy_timeout}")

    def _pragma(self, text: str) -> int:
        value: int = self._writer.execute(f"PRAGMA {text}").fetchall()[0][0]
        return value
