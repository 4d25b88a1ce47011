"""A position automaton (Glushkov's). It matches in one pass over the text, whatever the pattern.

A position is a place in the pattern that takes one character. Sets of positions are bit masks.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from jsim_provider.cim.query.allowance import allowance

_CACHED_STEPS = 128
_CHARACTERS_A_CHECK = 128
_START = 1


class Fragment(NamedTuple):
    """A part of a pattern: the positions that it can begin and end at, and whether it can be skipped."""

    first: int
    last: int
    optional: bool

    def either(self, other: "Fragment") -> "Fragment":
        return Fragment(self.first | other.first, self.last | other.last, self.optional or other.optional)


EMPTY = Fragment(0, 0, optional=True)


class Automaton:
    def __init__(self) -> None:
        # Position 0 is the start, before any character.
        self._takes: list[Callable[[str], bool]] = [lambda _: False]
        self._follows = [0]

    def character(self, takes: Callable[[str], bool]) -> Fragment:
        position = 1 << len(self._takes)
        self._takes.append(takes)
        self._follows.append(0)
        return Fragment(position, position, optional=False)

    def sequence(self, head: Fragment, tail: Fragment) -> Fragment:
        self._link(head.last, tail.first)
        return Fragment(
            head.first | (tail.first if head.optional else 0),
            tail.last | (head.last if tail.optional else 0),
            head.optional and tail.optional,
        )

    def loop(self, body: Fragment) -> Fragment:
        """The body once or more."""
        self._link(body.last, body.first)
        return body

    def matcher(self, pattern: Fragment) -> Callable[[str], bool]:
        """A test of whether a whole text matches."""
        final = self.sequence(Fragment(_START, _START, optional=False), pattern).last
        successors = lru_cache(_CACHED_STEPS)(self._successors)
        taking = lru_cache(_CACHED_STEPS)(self._taking)

        def matches(text: str) -> bool:
            reached = _START
            for start in range(0, len(text), _CHARACTERS_A_CHECK):
                if start:
                    allowance.check()
                for character in text[start : start + _CHARACTERS_A_CHECK]:
                    reached = successors(reached) & taking(character)
                    if not reached:
                        return False
            return bool(reached & final)

        return matches

    def _link(self, sources: int, targets: int) -> None:
        for position in _members(sources):
            self._follows[position] |= targets

    def _successors(self, positions: int) -> int:
        found = 0
        for position in _members(positions):
            found |= self._follows[position]
        return found

    def _taking(self, character: str) -> int:
        return sum(1 << position for position, takes in enumerate(self._takes) if takes(character))


def _members(positions: int) -> Iterator[int]:
    while positions:
        highest = positions.bit_length() - 1
        yield highest
        positions ^= 1 << highest
