"""The LIKE patterns of each language. They avoid `re`, where a client could make one backtrack."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from jsim_provider.cim.query.automaton import EMPTY, Automaton, Fragment
from jsim_provider.cim.query.errors import BadQueryError, excerpt

MAX_PATTERN_ITEMS = 256
MAX_GROUP_NESTING = 16

_COUNTS = re.compile(r"\{([0-9]{1,9})(,([0-9]{1,9})?)?\}")
_MULTIPLIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}


def _in_order(pieces: list[str]) -> Callable[[str], bool]:
    """For plain pieces with any text between them, which is most patterns, at a hundredth of an automaton's cost."""
    if len(pieces) == 1:
        return lambda text: text == pieces[0]
    first, *middle, last = pieces

    def matches(text: str) -> bool:
        at, end = len(first), len(text) - len(last)
        if at > end or not (text.startswith(first) and text.endswith(last)):
            return False
        for piece in middle:
            if (at := text.find(piece, at, end)) < 0:
                return False
            at += len(piece)
        return True

    return matches


class PatternReader(ABC):
    _any_text = ".*"
    _special: str  # the characters that may not stand for themselves

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._at = 0
        self.items = 0
        self._automaton = Automaton()

    def matcher(self) -> Callable[[str], bool]:
        whole, pieces = self._whole(), self._pattern.split(self._any_text)
        is_plain = set(self._special).isdisjoint("".join(pieces))
        return _in_order(pieces) if is_plain else self._automaton.matcher(whole)

    @abstractmethod
    def _item(self) -> Fragment: ...

    def _whole(self) -> Fragment:
        return self._sequence(until="")

    def _sequence(self, until: str) -> Fragment:
        fragment = EMPTY
        while self._peek() and self._peek() not in until:
            fragment = self._automaton.sequence(fragment, self._item())
        return fragment

    def _peek(self, length: int = 1) -> str:
        return self._pattern[self._at : self._at + length]

    def _skip(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _take(self) -> str:
        character = self._peek()
        if not character:
            raise self._error("ends too early")
        self._at += 1
        return character

    def _count_item(self) -> None:
        self.items += 1
        if self.items > MAX_PATTERN_ITEMS:
            raise self._error(f"has more than {MAX_PATTERN_ITEMS} items")

    def _character(self, takes: Callable[[str], bool]) -> Fragment:
        self._count_item()
        return self._automaton.character(takes)

    def _exactly(self, wanted: str) -> Fragment:
        return self._character(lambda character: character == wanted)

    def _anything(self) -> Fragment:
        return self._character(lambda _: True)

    def _zero_or_more(self, fragment: Fragment) -> Fragment:
        return self._automaton.loop(fragment).either(EMPTY)

    def _ranges(self, member: Callable[[], str]) -> list[tuple[str, str]]:
        """The members of a set, up to and including its closing bracket."""
        ranges = []
        while not self._skip("]"):
            self._count_item()
            low = member()
            high = member() if self._peek(2) != "-]" and self._skip("-") else low
            if high < low:
                raise self._error("has a range that runs backwards")
            ranges.append((low, high))
        if not ranges:
            raise self._error("has an empty set")
        return ranges

    def _one_of(self, ranges: list[tuple[str, str]], negated: bool) -> Fragment:
        return self._automaton.character(
            lambda character: any(low <= character <= high for low, high in ranges) != negated
        )

    def _error(self, fault: str) -> BadQueryError:
        return BadQueryError(f"the LIKE pattern {excerpt(self._pattern)} {fault}")


class WqlPattern(PatternReader):
    """SQL's wildcards, with sets."""

    _any_text = "%"
    _special = "_["

    def _item(self) -> Fragment:
        match self._take():
            case "%":
                return self._zero_or_more(self._anything())
            case "_":
                return self._anything()
            case "[":
                negated = self._skip("^")
                return self._one_of(self._ranges(self._take), negated)
            case character:
                return self._exactly(character)


class CqlPattern(PatternReader):
    """The basic regular expressions of DSP0202, annex C.1."""

    _special = ".*\\"

    def _item(self) -> Fragment:
        match self._take():
            case "*":
                raise self._error("has a * with nothing to repeat; any text is .*")
            case ".":
                fragment = self._anything()
            case "\\":
                fragment = self._exactly(self._take())
            case character:
                fragment = self._exactly(character)
        return self._zero_or_more(fragment) if self._skip("*") else fragment


class FqlPattern(PatternReader):
    """The regular expressions of DSP1001, annex B."""

    _special = ".*\\+?{()[|^$"
    _depth = 0

    def _whole(self) -> Fragment:
        fragment = self._choice()
        if self._peek():
            raise self._error(f"has a misplaced {self._peek()}")
        return fragment

    def _choice(self) -> Fragment:
        fragment = self._branch()
        while self._skip("|"):
            self._count_item()
            fragment = fragment.either(self._branch())
        return fragment

    def _branch(self) -> Fragment:
        if self._depth:
            return self._sequence(until="|)")
        # A pattern must match the whole value, so anchors add nothing.
        self._skip("^")
        fragment = self._sequence(until="|$")
        self._skip("$")
        return fragment

    def _item(self) -> Fragment:
        start = self._at
        first_copy = self._atom()
        least, most = self._multiplier()
        end = self._at
        copies = [first_copy]
        for _ in range(1, least if most is None else most):
            # Each repeat needs positions of its own, which reading the atom again makes.
            self._at = start
            copies.append(self._atom())
        self._at = end
        if most is None:
            self._automaton.loop(copies[-1])
        fragment = EMPTY
        for number, copy in enumerate(copies[:most]):
            fragment = self._automaton.sequence(fragment, copy if number < least else copy.either(EMPTY))
        return fragment

    def _multiplier(self) -> tuple[int, int | None]:
        if self._peek() in _MULTIPLIERS:
            return _MULTIPLIERS[self._take()]
        counts = _COUNTS.match(self._pattern, self._at)
        if not counts:
            return 1, 1
        self._at = counts.end()
        if counts[2] == ",":
            return int(counts[1]), None
        least, most = int(counts[1]), int(counts[3] or counts[1])
        if most < least:
            raise self._error("has a count that runs backwards")
        return least, most

    def _atom(self) -> Fragment:
        match self._take():
            case ".":
                return self._anything()
            case "\\":
                return self._exactly(self._take())
            case "(":
                return self._group()
            case "[":
                negated = self._skip("^")
                ranges = self._ranges(self._set_member)
                return self._one_of(ranges, negated or self._skip("^"))
            case "*" | "+" | "?" | "^" | "$" | ")" as special:
                raise self._error(f"has a misplaced {special}")
            case character:
                return self._exactly(character)

    def _set_member(self) -> str:
        self._skip("\\")
        return self._take()

    def _group(self) -> Fragment:
        self._count_item()
        self._depth += 1
        if self._depth > MAX_GROUP_NESTING:
            raise self._error(f"nests groups more than {MAX_GROUP_NESTING} deep")
        fragment = self._choice()
        if not self._skip(")"):
            raise self._error("lacks a )")
        self._depth -= 1
        return fragment
