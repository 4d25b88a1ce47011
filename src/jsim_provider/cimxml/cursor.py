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
    positions = earlier.positions.copy()
    offsets = earlier.offsets
    sizes = list(map(sub, offsets[1:], offsets))
    xml = memoryview(earlier.xml)
    pieces: list[bytes | memoryview] = []
    end = len(positions)
    for position in sorted(rows, reverse=True):
        row = rows[position]
        start = bisect_left(positions, position)
        stop = bisect_right(positions, position)
        pieces.append(xml[offsets[stop] : offsets[end]])
        pieces.append(row)
        if row:
            positions[start:stop] = [position]
            sizes[start:stop] = [len(row)]
        else:
            del positions[start:stop]
            del sizes[start:stop]
        end = start
    pieces.append(xml[: offsets[end]])
    return _Encoded(version, positions, b"".join(reversed(pieces)), list(accumulate(sizes, initial=0)))


def _encoded(page: Page, shape: Shape, earlier: _Encoded | None) -> _Encoded | None:
    """None if it is too large to hold. Where the page can tell what changed, only that is encoded again."""
    encode = encoder(page.provider, shape)
    if earlier and page.changes_since:
        changed = page.changes_since(earlier.version)
        if changed is not None:
            return _updated(page.version, earlier, changed, encode)
    rows = _encoded_rows(page.load(), encode, room=_LARGEST_KEPT_PAGE)
    if rows is None:
        return None
    return _joined(page.version, rows)


def _updated(
    version: Hashable, earlier: _Encoded, changed: Mapping[Any, Any], encode: Callable[[Any], str]
) -> _Encoded | None:
    rows = _encoded_rows(changed, encode, room=_LARGEST_KEPT_PAGE - len(earlier.xml))
    if rows is None:
        return None
    if all(earlier.row(position) == xml for position, xml in rows.items()):  # the shape shows nothing that changed
        return earlier._replace(version=version)
    return _spliced(version, earlier, rows)


def _encoded_rows(rows: Mapping[Any, Any], encode: Callable[[Any], str], room: int) -> dict[Any, bytes] | None:
    """None if they take more than `room` bytes. A row that has gone is empty."""
    encoded = {}
    for position, row in rows.items():
        xml = b""
        if row is not None:
            xml = encode(row).encode()
        encoded[position] = xml
        room -= len(xml)
        if room < 0:
            return None
    return encoded


def _in_pieces(texts: Iterable[str]) -> Iterator[bytes]:
    gathered = []
    size = 0
    for text in texts:
        gathered.append(text.encode())
        size += len(text)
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
            kept = _encoded(page, self._shape, kept)
            if kept is None:
                self._may_keep -= _LARGEST_KEPT_PAGE
                return None
            self._cache.put(key, kept, kept.size)
        if is_new:
            self._may_keep -= kept.size
        return kept

    def _contents(self, page: Page) -> tuple[list[Any], Callable[[int, int], Iterable[bytes]]]:
        """Its positions, and the XML of a slice. Of a page that is not kept, only what is sent is encoded."""
        if page.version is not None:
            kept = self._kept(page)
            if kept:
                return kept.positions, lambda start, stop: [kept.rows(start, stop)]
        encode = encoder(page.provider, self._shape)
        loaded = page.load()
        rows = list(loaded.values())
        return list(loaded), lambda start, stop: _in_pieces(map(encode, rows[start:stop]))

    def count_remaining(self) -> Iterator[int]:
        """Page by page, without moving."""
        after = self._after
        for scan in self._scans[::-1]:
            for rows in _each_read(scan(after), lambda page: page.load()):
                yield sum(1 for position in rows if after is None or position > after)
            after = None
