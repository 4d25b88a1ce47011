"""A runner's end of its waitlist: the jobs that it may go on to without asking the server.

The server sends their launches, and puts a ticket for each into a FIFO. Whoever reads a ticket has it: the runner to
start the next job, or the server to take one back.
"""

import os
from collections import deque
from contextlib import suppress

from jsim_provider.runner.messages import Launch


class Waitlist:
    """Once the server has taken tickets back it uses another FIFO, so no ticket can stand for the wrong launch."""

    def __init__(self) -> None:
        self._path: str | None = None
        self._tickets: int | None = None
        self._launches: deque[Launch] = deque()

    def extend(self, path: str, launches: list[Launch]) -> None:
        """`path` is that of the FIFO with their tickets."""
        if path != self._path:
            self.clear()
            self._path = path
            with suppress(OSError):  # the server has closed it already
                self._tickets = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._launches += launches

    def take_next(self) -> Launch | None:
        """The caller must start it, for the server now counts it as started."""
        if self._tickets is None or not self._launches:
            return None
        try:
            os.read(self._tickets, 1)
        except BlockingIOError:
            return None
        return self._launches.popleft()

    def clear(self) -> None:
        """The tickets stay for the server to take back."""
        if self._tickets is not None:
            os.close(self._tickets)
        self._path = None
        self._tickets = None
        self._launches.clear()
