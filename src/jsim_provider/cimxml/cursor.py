"""Walking scans and encoding their pages, through a cache of bounded size."""

import math
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from jsim_provider.cim.provider import Page, Scan
from jsim_provider.cimxml.instances import Shape, encoder

CACHE_BYTES = 128 * 1024 * 1024
_MAX_ASKED_FOR = 10_000
_ROWS_A_PIECE = 256
_ROW_OVERHEAD = 100
_PAGE_OVERHEAD = 20_000  # covers a key that holds the longest query


class Encoded(NamedTuple):
    version: Hashable
    positions: list[Any]
    rows: list[bytes]
    size: int


class PageCache:
    def __init__(self) -> None:
        self._pages: OrderedDict[Hashable, Encoded] = OrderedDict()
        self._size = 0
        self._asked_for: set[int] = set()

    def was_asked_for(self, page: Page, shape: Shape) -> bool:
        """Whether this is a second time. A wrong answer costs only time or space."""
        key = (page.provider, shape, page.key)
        if key in self._pages or hash(key) in self._asked_for:
            return True
        if len(self._asked_for) >= _MAX_ASKED_FOR:
            self._asked_for.clear()
        self._asked_for.add(hash(key))
        return False

    def encoded(self, page: Page, shape: Shape) -> Encoded:
        key = (page.provider, shape, page.key)
        cached = self._pages.pop(key, None)
        if cached:
            self._size -= cached.size
        if not cached or cached.version != page.version:
            encode, loaded = encoder(page.provider, shape), page.load()
            rows = [encode(row).encode() for row in loaded.values()]
            size = sum(map(len, rows)) + _ROW_OVERHEAD * len(rows) + _PAGE_OVERHEAD
            cached = Encoded(page.version, list(loaded), rows, size)
        self._pages[key] = cached
        self._size += cached.size
        while self._size > CACHE_BYTES:
            self._size -= self._pages.popitem(last=False)[1].size
        return cached


class Cursor:
    """A place in a list of scans. Between reads it holds no rows."""

    def __init__(self, scans: list[Scan], shape: Shape, cache: PageCache) -> None:
        self._scans = scans[::-1]
        self._after: Any = None
        self._shape = shape
        self._cache = cache

    @property
    def exhausted(self) -> bool:
        return not self._scans

    def read(self, limit: float = math.inf) -> Iterator[bytes]:
        """At least a piece for each page, even an empty one, so that the reader can let others run in between."""
        while self._scans:
            for page in self._scans[-1](self._after):
                positions, piece = self._contents(page, limit)
                start = 0 if self._after is None else bisect_right(positions, self._after)
                stop = int(min(len(positions), start + limit))
                if stop > start:
                    self._after = positions[stop - 1]
                    limit -= stop - start
                for first in range(start, stop, _ROWS_A_PIECE) or [start]:
                    yield piece(first, min(first + _ROWS_A_PIECE, stop))
                if stop < len(positions):
                    return
            self._scans.pop()
            self._after = None

    def _contents(self, page: Page, limit: float) -> tuple[list[Any], Callable[[int, int], bytes]]:
        """Its positions, and the XML of a slice. Of a page that is not kept, only what is sent is encoded."""
        # A limited read may be of an enumeration that is then abandoned, so only a repeat of it fills the cache.
        if page.version is not None and (limit == math.inf or self._cache.was_asked_for(page, self._shape)):
            cached = self._cache.encoded(page, self._shape)
            return cached.positions, lambda start, stop: b"".join(cached.rows[start:stop])
        encode, loaded = encoder(page.provider, self._shape), page.load()
        rows = list(loaded.values())
        return list(loaded), lambda start, stop: "".join(map(encode, rows[start:stop])).encode()

    def count_remaining(self) -> Iterator[int]:
        """Page by page, without moving."""
        after = self._after
        for scan in self._scans[::-1]:
            for page in scan(after):
                yield sum(after is None or position > after for position in page.load())
            after = None
