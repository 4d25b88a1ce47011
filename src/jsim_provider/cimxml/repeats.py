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
        self._cache = cache
        self._key = (
            before,
            after,
            caller,
            headers.get(b"cimoperation"),
            headers.get(b"cimmethod"),
            headers.get(b"cimobject"),
            headers.get(b"cimprotocolversion"),
        )

    def earlier_response(self) -> bytes | None:
        """The kept response under this request's ID, or None if there is none that is still true."""
        kept: tuple[Callable[[], bool], bytes, bytes] | None = self._cache.get(self._key)
        if kept is None or not self._message_id.isalnum():
            return None
        is_current, before_id, after_id = kept
        if not is_current():
            return None
        return before_id + self._message_id + after_id

    def keep(self, response: bytes, is_current: Callable[[], bool]) -> None:
        """Give this response again for as long as `is_current` says so. A large or odd request is not kept."""
        size = sum(len(part) for part in self._key if isinstance(part, bytes))
        if size > _MAX_REQUEST_BYTES or not self._message_id.isalnum() or b"<!" in self._key[0]:
            return
        before, found, after = response.partition(_ID + self._message_id + b'"')
        if found:
            self._cache.put(self._key, (is_current, before + _ID, b'"' + after), size + len(response) + _ENTRY_OVERHEAD)
