"""Encoded answers, in bounded memory that an idle server gives back."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

CACHE_BYTES = 128 * 1024 * 1024
_IDLE_SECONDS = 300
_SEEN_SLOTS = 1 << 20


class Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._size = 0
        self._seen = bytearray()
        self._seen_count = 0
        self._was_used = False

    def get(self, key: Hashable) -> Any:
        if entry := self._entries.get(key):
            self._entries.move_to_end(key)
            self._was_used = True
            return entry[0]
        return None

    def is_repeat(self, key: Hashable) -> bool:
        """Whether this was asked before. A wrong answer costs only time or space."""
        if not self._seen:
            asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._empty_if_idle)
        if not self._seen or self._seen_count > _SEEN_SLOTS // 8:
            self._seen, self._seen_count = bytearray(_SEEN_SLOTS), 0
        slot, self._was_used = hash(key) % _SEEN_SLOTS, True
        was_seen, self._seen[slot] = self._seen[slot], 1
        self._seen_count += not was_seen
        return bool(was_seen)

    def put(self, key: Hashable, value: object, size: int) -> None:
        self._size += size - self._entries.pop(key, (None, 0))[1]
        self._entries[key] = value, size
        while self._size > CACHE_BYTES:
            self._size -= self._entries.popitem(last=False)[1][1]

    def _empty_if_idle(self) -> None:
        if self._was_used:
            self._was_used = False
            asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._empty_if_idle)
        else:
            self._entries, self._size, self._seen = OrderedDict(), 0, bytearray()
