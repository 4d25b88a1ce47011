"""The server's one cache, in bounded memory that an idle server gives back."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

CACHE_BYTES = 128 * 1024 * 1024
_IDLE_SECONDS = 300
_MOST_SEEN = 1 << 15


class Cache:
    """Keeps up to CACHE_BYTES, dropping what was used least recently. It empties itself when left idle."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._seen: set[int] = set()  # hashes, for a key may be large
        self._was_used = False
        self._idle_check: asyncio.TimerHandle | None = None

    def get(self, key: Hashable) -> Any:
        """What was put under this key, or None. The caller judges whether it is still true."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        self._was_used = True
        value, _ = entry
        return value

    def is_repeat(self, key: Hashable) -> bool:
        """Whether this was asked before. A wrong answer costs only time or space."""
        self._note_use()
        if hash(key) in self._seen:
            return True
        if len(self._seen) >= _MOST_SEEN:
            self._seen.clear()
        self._seen.add(hash(key))
        return False

    def put(self, key: Hashable, value: object, size: int) -> None:
        """Keep a value that takes `size` bytes, in place of any under that key, and drop old ones to make room."""
        self._note_use()
        _, replaced_size = self._entries.pop(key, (None, 0))
        self._entries[key] = value, size
        self._size += size - replaced_size
        while self._size > CACHE_BYTES:
            _, (_, dropped_size) = self._entries.popitem(last=False)
            self._size -= dropped_size

    def _note_use(self) -> None:
        self._was_used = True
        if self._idle_check is None:
            self._idle_check = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._empty_if_idle)

    def _empty_if_idle(self) -> None:
        self._idle_check = None
        if self._was_used:
            self._note_use()
            self._was_used = False
        else:
            self._entries = OrderedDict()
            self._size = 0
            self._seen.clear()
