"""The names that the server's host has had, so that a job shows the one that it ran under."""

import socket
from bisect import bisect_right

from msgspec import Struct

from jsim_provider.engine.core import Core

_KIND = "host name"


class HostName(Struct, frozen=True):
    """One of the names that the host has had, numbered from 0."""

    name: str
    number: int
    since: float  # when a server first started under it


class HostNames:
    """Notes the present name as the server starts."""

    def __init__(self, core: Core) -> None:
        self._names = sorted(core.store.documents(_KIND, HostName), key=lambda each: each.number)
        name = socket.gethostname()
        if not self._names or self._names[-1].name != name:
            latest = HostName(name, len(self._names), core.started_at)
            self._names.append(latest)
            core.journal.put_document(_KIND, str(latest.number), latest)
        self._renamed_at = [each.since for each in self._names[1:]]

    def at(self, moment: float) -> str:
        """The first name stands for all earlier times too."""
        return self._names[bisect_right(self._renamed_at, moment)].name
