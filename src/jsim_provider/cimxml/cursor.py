"""Walking scans and encoding their pages, through a cache of bounded size."""

import math
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from jsim_provider.cim.provider import Page, Scan, Shortcut, SlowPageError
from jsim_provider.cimxml.cache import CACHE_BYTES, Cache
from jsim_provider.cimxml.instances import Shape, encoder

_ROWS_A_PIECE = 256
_PIECE_BYTES = 1 << 20
_LARGEST_KEPT_PAGE = 8 << 20  # each job of an array may show a command of megabytes
_ROW_OVERHEAD = 100
_PAGE_OVERHEAD = 40_000  # covers a key that holds the longest query, and a version

T = TypeVar("T")


class _Encoded(NamedTuple):
    version: Hashable
    positions: Sequence[Any]
    xml: bytes
    offsets: list[int]  # where each row begins, and the last one ends

    @property
    def size(self) -> int:
        return len(self.xml) + _ROW_OVERHEAD * len(self.positions) + _PAGE_OVERHEAD

    def rows(self, start: int, stop: int) -> bytes:
        return self.xml[self.offsets[start] : self.offsets[stop]]


Rows = Callable[[int, int], Iterable[bytes]]  # the XML of a slice of a page


def _rows_of(page: Page, shape: Shape) -> tuple[Sequence[Any], Rows]:
    """The page's positions, and what gives the XML of each row in a slice. Only that slice is encoded."""
    written = page.write_from_keys and page.write_from_keys(shape)
    if written:
        positions, xml = written
        return positions, lambda start, stop: xml[start:stop]
    if page.shortcut:
        return page.shortcut.positions, partial(_by_shortcut, page, page.shortcut, shape)
    encode = encoder(page.provider, shape)
    loaded = page.load()
    rows = list(loaded.values())
    return list(loaded), lambda start, stop: (encode(row).encode() for row in rows[start:stop])


def _by_shortcut(page: Page, shortcut: Shortcut, shape: Shape, start: int, stop: int) -> Iterable[bytes]:
    """A list, unless the rows that had to be encoded are too large to hold together."""
    positions = shortcut.positions[start:stop]
    ready = shortcut.xml(shape, positions)
    if all(ready):
        return ready
    lacking = [index for index, xml in enumerate(ready) if not xml]
    others = shortcut.load([positions[index] for index in lacking])
    encode = encoder(page.provider, shape)

    def row_xml(position: Any) -> bytes:
        if position in others:
            return encode(others[position]).encode()
        return b""  # it has just been deleted

    room = _PIECE_BYTES
    for index in lacking:
        ready[index] = row_xml(positions[index])
        room -= len(ready[index])
        if room < 0:
            return (xml or row_xml(position) for position, xml in zip(positions, ready, strict=True))
    return ready


def _encoded(page: Page, shape: Shape) -> _Encoded | None:
    """None if it is too large to hold."""
    positions, rows = _rows_of(page, shape)
    xml = rows(0, len(positions))
    if not isinstance(xml, list):
        xml = _within(_LARGEST_KEPT_PAGE, xml)
    if len(xml) < len(positions):
        return None
    return _Encoded(page.version, positions, b"".join(xml), list(accumulate(map(len, xml), initial=0)))


def _within(room: int, rows: Iterable[bytes]) -> list[bytes]:
    """The first rows, as many as have that many bytes in all."""
    taken = []
    for xml in rows:
        room -= len(xml)
        if room < 0:
            break
        taken.append(xml)
    return taken


def _in_pieces(rows: Iterable[bytes]) -> Iterator[bytes]:
    if isinstance(rows, list):  # they are all in memory anyway
        yield b"".join(rows)
        return
    gathered = []
    size = 0
    for xml in rows:
        gathered.append(xml)
        size += len(xml)
        if size > _PIECE_BYTES:
            yield b"".join(gathered)
            gathered = []
            size = 0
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
        """Whether every row has been read."""
        return not self._scans

    def read(self, limit: float = math.inf) -> Iterator[bytes]:
        """At least a piece for each page, even an empty one, so that the reader can let others run in between."""
        while self._scans:
            for positions, pieces in _each_read(self._scans[-1](self._after), self._contents):
                start = 0
                if self._after is not None:
                    start = bisect_right(positions, self._after)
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
        is_new = key != self._last_key  # not the one that the last read ended in
        self._last_key = key
        kept: _Encoded | None = self._cache.get(key)
        if not kept or kept.version != page.version:
            if self._may_keep <= 0:
                return None
            was_asked_before = kept is not None or (is_new and self._cache.is_repeat(key))
            if not was_asked_before:
                return None
            kept = _encoded(page, self._shape)
            if kept is None:
                self._may_keep -= _LARGEST_KEPT_PAGE
                return None
            self._cache.put(key, kept, kept.size)
        if is_new:
            self._may_keep -= kept.size
        return kept

    def _contents(self, page: Page) -> tuple[Sequence[Any], Rows]:
        """Its positions, and the XML of a slice. Of a page that is not kept, only what is sent is encoded."""
        if page.version is not None:
            kept = self._kept(page)
            if kept:
                return kept.positions, lambda start, stop: [kept.rows(start, stop)]
        positions, rows = _rows_of(page, self._shape)
        return positions, lambda start, stop: _in_pieces(rows(start, stop))

    def count_remaining(self) -> Iterator[int]:
        """Page by page, without moving."""
        after = self._after
        for scan in self._scans[::-1]:
            for positions, _ in _each_read(scan(after), partial(_rows_of, shape=self._shape)):
                yield sum(1 for position in positions if after is None or position > after)
            after = None
