"""Slows down whoever guesses at a password, and nobody else.

Guesses are counted by source. A source that has failed must take its turns one at a time, with a
growing pause before each. Nothing is ever locked: the right password is accepted at its turn.
"""

import asyncio
import ipaddress
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from jsim_provider.host.socket_owner import Endpoint, local_user, plain_address
from jsim_provider.server.exchange import HttpError
from jsim_provider.server.peers import is_this_host

FREE_FAILURES = 3
LONGEST_PAUSE_SECONDS = 4
FORGET_AFTER_SECONDS = 300
MAX_WAITING = 16
_MAX_REMEMBERED = 10_000


@dataclass
class Attempts:
    """The failed logins of one source, and the queue of its logins that wait to be checked."""

    failures: int = 0
    last_failure: float = 0.0
    waiting: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_suspect(self) -> bool:
        """Whether it has lately failed so often that it must pause before each try."""
        return self.failures >= FREE_FAILURES and time.monotonic() - self.last_failure < FORGET_AFTER_SECONDS

    def fail(self) -> None:
        """Count a failure. After a long calm the count starts again."""
        if time.monotonic() - self.last_failure >= FORGET_AFTER_SECONDS:
            self.failures = 0
        self.failures += 1
        self.last_failure = time.monotonic()

    @asynccontextmanager
    async def take_turn(self) -> AsyncIterator[None]:
        """Wait to be the only one from this source, and out any pause. Raises HttpError if too many are waiting."""
        if self.is_suspect and self.waiting >= MAX_WAITING:
            retry = [(b"retry-after", b"%d" % LONGEST_PAUSE_SECONDS)]
            raise HttpError(429, "Too many failed logins have come from here; try again shortly", retry)
        self.waiting += 1
        try:
            async with self.turn:
                if self.is_suspect:
                    pause = min(0.25 * 2 ** min(self.failures - FREE_FAILURES, 8), LONGEST_PAUSE_SECONDS)
                    await asyncio.sleep(self.last_failure + pause - time.monotonic())
                yield
        finally:
            self.waiting -= 1


class Throttle:
    """The attempts of each source, for a bounded number of the most recent sources."""

    def __init__(self) -> None:
        self._attempts = lru_cache(_MAX_REMEMBERED)(lambda source: Attempts())
        self._last_failure = -float(FORGET_AFTER_SECONDS)

    @property
    def is_calm(self) -> bool:
        """No source is suspect, so there is no need to find out which one a request is from."""
        return time.monotonic() - self._last_failure >= FORGET_AFTER_SECONDS

    def attempts_from(self, client: Endpoint, server: Endpoint) -> Attempts:
        """The record of the source that this connection belongs to."""
        return self._attempts(_source(client, server))

    def failed(self, attempts: Attempts) -> None:
        """Count a wrong password against its source."""
        attempts.fail()
        if attempts.is_suspect:
            self._last_failure = attempts.last_failure


def _source(client: Endpoint, server: Endpoint) -> str:
    """An address, an IPv6 network, or on this host the Unix user, for all local users share its addresses."""
    address = plain_address(client[0])
    if is_this_host(address):
        return f"uid {local_user(client, server)}"
    if address.version == 6:
        return str(ipaddress.ip_network((address, 64), strict=False))
    return str(ipaddress.ip_network(address))
