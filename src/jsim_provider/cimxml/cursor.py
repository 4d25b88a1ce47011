"""Walking scans and encoding their pages, through a cache of bounded size."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import accumulate
from operator import sub
from typing import Any, NamedTuple, TypeVar

from jsim_provider.cim.provider import Page, Scan, SlowPageError
from jsim_provider.cimxml.cache import CACHE_BYTES, Cache
from jsim_provider.cimxml.instances import Shape, encoder

_ROWS_A_PIECE = 256
_PIECE_BYTES = 1 << 20
_LARGEST_KEPT_PAGE = 8 << 20  # each job of an array may show a command of megabytes
_ROW_OVERHEAD = 100
_PAGE_OVERHEAD = 20_000  # covers a key that holds the longest query

T = TypeVar("T")


class _Encoded(NamedTuple):
    version: Hashable
    positions: list[Any]
    xml: bytes
    offsets: list[int]  # where each row begins, and the last one ends

    @property
    def size(self) -> int:
        return len(self.xml) + _ROW_OVERHEAD * len(self.positions) + _PAGE_OVERHEAD

    def rows(self, start: int, stop: int) -> bytes:
        return self.xml[self.offsets[start] : self.offsets[stop]]

    def row(self, position: Any) -> bytes:
        """Empty if there is none."""
        return self.rows(bisect_left(self.positions, position), bisect_right(self.positions, position))


def _joined(version: Hashable, rows: Mapping[Any, bytes]) -> _Encoded:
    positions = sorted(rows)
    ordered = list(map(rows.__getitem__, positions))
    return _Encoded(version, positions, b"".join(ordered), list(accumulate(map(len, ordered), initial=0)))


def _spliced(version: Hashable, earlier: _Encoded, rows: Mapping[Any, bytes]) -> _Encoded:
    """An empty row is one that has gone. From the end, so that no change moves the places of the next."""
    positions, offsets, xml = earlier.positions.copy(), earlier.offsets, memoryview(earlier.xml)
    sizes, pieces, end = list(map(sub, offsets[1:], offsets)), list[bytes | memoryview](), len(positions)
    for position in sorted(rows, reverse=True):
        start, stop, row = bisect_left(positions, position), bisect_right(positions, position), rows[position]
        pieces += xml[offsets[stop] : offsets[end]], row
        positions[start:stop], sizes[start:stop] = ([position], [len(row)]) if row else ([], [])
        end = start
    pieces.append(xml[: offsets[end]])
    return _Encoded(version, positions, b"".join(reversed(pieces)), list(accumulate(sizes, initial=0)))


def _encoded(page: Page, shape: Shape, earlier: _Encoded | None) -> _Encoded | None:
    """None if it is too large to hold."""
    encode = encoder(page.provider, shape)
    changed = page.changes_since(earlier.version) if earlier and page.changes_since else None
    new, size = {}, len(earlier.xml) if earlier and changed is not None else 0
    for position, row in (page.load() if changed is None else changed).items():
        new[position] = xml = b"" if row is None else encode(row).encode()
        if (size := size + len(xml)) > _LARGEST_KEPT_PAGE:
            return None
    if earlier is None or changed is None:
        return _joined(page.version, new)
    if all(earlier.row(position) == xml for position, xml in new.items()):  # the shape shows nothing that changed
        return earlier._replace(version=page.version)
    return _spliced(page.version, earlier, new)


def _in_pieces(texts: Iterable[str]) -> Iterator[bytes]:
    gathered, size = [], 0
    for text in texts:
        gathered.append(text.encode())
        if (size := size + len(text)) > _PIECE_BYTES:
            yield b"".join(gathered)
            gathered, size = [], 0
    yield b"".join(gathered)


def _each_read(pages: Iterable[Page], read: Callable[[Page], T]) -> Iterator[T]:
    for page in pages:
        try:
            results: Iterable[T] = [read(page)]
        except SlowPageError as slow:
            results = map(read, slow.parts)
        yield from results


class Cursor:
    """A place in a list of scans. Between reads it holds no rows."""

    def __init__(self, scans: list[Scan], shape: Shape, cache: Cache) -> None:
        self._scans = scans[::-1]
        self._after: Any = None
        self._shape = shape
        self._cache = cache
        self._last_key: Hashable = None
        # A listing that filled the cache would push its own beginning out, and gain nothing.
        self._may_keep = CACHE_BYTES // 2

    @property
    def exhausted(self) -> bool:
        return not self._scans

    def read(self, limit: float = math.inf) -> Iterator[bytes]:
        """At least a piece for each page, even an empty one, so that the reader can let others run in between."""
        while self._scans:
            for positions, pieces in _each_read(self._scans[-1](self._after), self._contents):
                start = 0 if self._after is None else bisect_right(positions, self._after)
                stop = int(min(len(positions), start + limit))
                if stop > start:
                    self._after = positions[stop - 1]
                    limit -= stop - start
                for first in range(start, stop, _ROWS_A_PIECE) or [start]:
                    yield from pieces(first, min(first + _ROWS_A_PIECE, stop))
                if stop < len(positions):
                    return
            self._scans.pop()
            self._after = None

    def _kept(self, page: Page) -> _Encoded | None:
        key = (page.provider, self._shape, page.key)
        is_new, self._last_key = key != self._last_key, key  # not the one that the last read ended in
        kept: _Encoded | None = self._cache.get(key)
        if not kept or kept.version != page.version:
            if self._may_keep <= 0 or not (kept or (is_new and self._cache.is_repeat(key))):
                return None
            if not (kept := _encoded(page, self._shape, kept)):
                self._may_keep -= _LARGEST_KEPT_PAGE
                return None
            self._cache.put(key, kept, kept.size)
        self._may_keep -= kept.size * is_new
        return kept

    def _contents(self, page: Page) -> tuple[list[Any], Callable[[int, int], Iterable[bytes]]]:
        """Its positions, and the XML of a slice. Of a page that is not kept, only what is sent is encoded."""
        if page.version is not None and (kept := self._kept(page)):
            return kept.positions, lambda start, stop: [kept.rows(start, stop)]
        encode, loaded = encoder(page.provider, self._shape), page.load()
        rows = list(loaded.values())
        return list(loaded), lambda start, stop: _in_pieces(map(encode, rows[start:stop]))

    def count_remaining(self) -> Iterator[int]:
        """Page by page, without moving."""
        after = self._after
        for scan in self._scans[::-1]:
            for rows in _each_read(scan(after), lambda page: page.load()):
                yield sum(after is None or position > after for position in rows)
            after = None
