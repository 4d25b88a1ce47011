"""Answers to the same message again, as a client that polls sends it, kept for as long as they are true."""

from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from jsim_provider.cimxml.cache import Cache
from jsim_provider.server.exchange import Exchange

_MAX_MESSAGE_BYTES = 8192
_ENTRY_OVERHEAD = 1200


class Lasting(NamedTuple):
    """An operation's answer that may be given again, for as long as it is current."""

    xml: str
    is_current: Callable[[], bool]


class _Kept(NamedTuple):
    response: bytes
    logs_in: Callable[[], bool]
    is_current: Callable[[], bool]


class Poll:
    """One request, as a key to the answer that the same bytes got before. Only short messages are looked up."""

    def __init__(self, cache: Cache, exchange: Exchange) -> None:
        self._cache = cache
        self._exchange = exchange
        self._content_type = exchange.headers.get(b"content-type")
        self._message = b""  # stays empty unless it is short

    async def earlier_response(self) -> bytes | None:
        """The kept response, if the message would still log in and the answer is still true."""
        if not 0 < int(self._exchange.headers.get(b"content-length", 0)) <= _MAX_MESSAGE_BYTES:
            return None
        self._message = await self._exchange.body(_MAX_MESSAGE_BYTES)
        kept: _Kept | None = self._cache.get((self._content_type, self._message))
        if kept and kept.logs_in() and kept.is_current():
            return kept.response
        return None

    def pieces(self) -> AsyncIterator[bytes]:
        """Of the message, whether or not it has been read."""

        async def again() -> AsyncIterator[bytes]:
            yield self._message

        if self._message:
            return again()
        return self._exchange.pieces()

    def keep(self, response: bytes, logs_in: Callable[[], bool], is_current: Callable[[], bool]) -> None:
        """Give this response to the same message again, for as long as both tests pass."""
        if self._message:
            size = len(self._message) + len(response) + _ENTRY_OVERHEAD
            self._cache.put((self._content_type, self._message), _Kept(response, logs_in, is_current), size)
