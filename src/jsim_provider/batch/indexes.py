"""The indexes of an array that is given as a list, such as 3,7,22-30."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain


class Indexes:
    """Rising numbers, held as ranges, so that a million take no more room or time than a few."""

    def __init__(self, stretches: Sequence[range]) -> None:
        self.stretches = stretches
        self._offsets = list(accumulate(map(len, stretches), initial=0))  # of each stretch's first, then of the end

    def __len__(self) -> int:
        return self._offsets[-1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self.stretches)

    def __getitem__(self, offset: int) -> int:
        if offset < 0:
            offset += len(self)
        number = bisect_right(self._offsets, offset) - 1
        return self.stretches[number][offset - self._offsets[number]]

    def offset_of(self, index: int) -> int | None:
        """How many indexes come before this one; None if it is not among them."""
        for offset, stretch in zip(self._offsets, self.stretches, strict=False):
            if index in stretch:
                return offset + stretch.index(index)
        return None

    def between(self, start: int, stop: int) -> Iterator[tuple[int, range]]:
        """The evenly spaced parts from one offset up to another, each with the offset of its first."""
        for offset, stretch in zip(self._offsets, self.stretches, strict=False):
            skipped = max(start - offset, 0)
            part = stretch[skipped : max(stop - offset, 0)]
            if part:
                yield offset + skipped, part


def as_stretches(indexes: Iterable[int]) -> list[range]:
    """Rising numbers, with each run of consecutive ones as a range."""
    stretches: list[range] = []
    for index in indexes:
        if stretches and stretches[-1].stop == index:
            stretches[-1] = range(stretches[-1].start, index + 1)
        else:
            stretches.append(range(index, index + 1))
    return stretches
