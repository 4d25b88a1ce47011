"""Answers to requests that come again and again, as a console's do, kept for as long as they are true."""

from collections.abc import Callable, Hashable, Mapping

from jsim_provider.cimxml.cache import Cache

_ID = b'<MESSAGE ID="'
_MAX_REQUEST_BYTES = 8192
_ENTRY_OVERHEAD = 1200


class Repeat:
    """A request as its caller would send it again: the same in all but the message's ID."""

    __slots__ = ("_cache", "_key", "_message_id")

    def __init__(self, cache: Cache, caller: Hashable, headers: Mapping[bytes, bytes], body: bytes) -> None:
        before, _, rest = body.partition(_ID)
        self._message_id, _, after = rest.partition(b'"')
        self._cache, header = cache, headers.get
        self._key = (
            before,
            after,
            caller,
            header(b"cimoperation"),
            header(b"cimmethod"),
            header(b"cimobject"),
            header(b"cimprotocolversion"),
        )

    def earlier_response(self) -> bytes | None:
        kept: tuple[Callable[[], bool], bytes, bytes] | None = self._cache.get(self._key)
        if kept and self._message_id.isalnum() and kept[0]():
            return kept[1] + self._message_id + kept[2]
        return None

    def keep(self, response: bytes, is_current: Callable[[], bool]) -> None:
        size = sum(len(part) for part in self._key if isinstance(part, bytes))
        if size > _MAX_REQUEST_BYTES or not self._message_id.isalnum() or b"<!" in self._key[0]:
            return
        before, found, after = response.partition(_ID + self._message_id + b'"')
        if found:
            self._cache.put(self._key, (is_current, before + _ID, b'"' + after), size + len(response) + _ENTRY_OVERHEAD)
