"""What a job's stage-out has delivered, so that a repeat sends nothing twice."""

import os
from collections.abc import Callable
from typing import BinaryIO

from jsim_provider.errors import RefusedError

_BEGUN = b"+"
_ENDED = b"-"


class DeliveryLog:
    """A file with a line for each delivery that was made, and for the start of each append."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._open_appends: set[bytes] = set()
        lines = file.read().split()
        self._entries = set(lines)
        for line in lines:
            if line.startswith(_BEGUN):
                self._open_appends.add(line[1:])
            elif line.startswith(_ENDED):
                self._open_appends.discard(line[1:])

    def once(self, entry: str, deliver: Callable[[], None], appends: bool = False) -> None:
        """Call `deliver` unless the log has this entry.

        An append that was cut off may be there in whole or in part, so it fails once rather than be repeated.
        """
        word = entry.encode()
        if word in self._entries:
            return
        if word in self._open_appends:
            self._add(_ENDED + word)
            raise RefusedError("Appending it was cut off; see what arrived, for `jsim stage-out` appends all of it")
        if appends:
            self._add(_BEGUN + word)
            if os.path.isfile(self._file.name):
                os.fsync(self._file.fileno())
        try:
            deliver()
        except Exception:
            if appends:
                self._add(_ENDED + word)
            raise
        self._add(word)

    def _add(self, line: bytes) -> None:
        self._file.write(line + b"\n")
