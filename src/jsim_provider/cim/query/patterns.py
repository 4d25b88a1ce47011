"""The LIKE patterns of each language, checked and translated to RE2's syntax.

No character of a client's pattern reaches RE2 as it was written, so RE2's own syntax is not open to clients.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from jsim_provider.cim.query.errors import BadQueryError, excerpt
from jsim_provider.cim.query.matchers import Matcher, regex_matcher, substring_matcher

MAX_PATTERN_ITEMS = 256
MAX_GROUP_NESTING = 16

_COUNTS = re.compile(r"\{(?P<least>[0-9]{1,9})(?P<comma>,(?P<most>[0-9]{1,9})?)?\}")


class PatternReader(ABC):
    """Reads one pattern, once. A subclass gives a language's syntax; its methods return RE2's for what they read."""

    _any_text = ".*"
    _special: str  # the characters that may not stand for themselves

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._position = 0
        self.items = 0  # characters, wildcards, members of sets, groups and choices, with counts multiplied out

    def matcher(self) -> Matcher:
        """A test of whether a whole text matches. Raises BadQueryError if the pattern is malformed or too large."""
        regex = self._whole()
        pieces = self._pattern.split(self._any_text)
        if set(self._special).isdisjoint("".join(pieces)):
            return substring_matcher(pieces)
        return regex_matcher(regex, self.items)

    @abstractmethod
    def _item(self) -> str:
        """Read one character, wildcard, set or group, with whatever repeats it."""

    def _whole(self) -> str:
        return self._sequence(until="")

    def _sequence(self, until: str) -> str:
        regex = ""
        while self._peek() and self._peek() not in until:
            regex += self._item()
        return regex

    def _peek(self, length: int = 1) -> str:
        return self._pattern[self._position : self._position + length]

    def _skip(self, character: str) -> bool:
        if self._peek() != character:
            return False
        self._position += 1
        return True

    def _take(self) -> str:
        character = self._peek()
        if not character:
            raise self._error("ends too early")
        self._position += 1
        return character

    def _count_items(self, count: int = 1) -> None:
        self.items += count
        if self.items > MAX_PATTERN_ITEMS:
            raise self._error(f"has more than {MAX_PATTERN_ITEMS} items")

    def _exactly(self, character: str) -> str:
        self._count_items()
        return _escape(character)

    def _any_character(self) -> str:
        self._count_items()
        return "."

    def _set_members(self, take_member: Callable[[], str]) -> str:
        """Read the characters and ranges of a set, up to and including its closing bracket."""
        members = ""
        while not self._skip("]"):
            self._count_items()
            low = take_member()
            high = low
            if self._peek(2) != "-]" and self._skip("-"):
                high = take_member()
            if high < low:
                raise self._error("has a range that runs backwards")
            members += f"{_escape(low)}-{_escape(high)}"
        if not members:
            raise self._error("has an empty set")
        return members

    def _error(self, fault: str) -> BadQueryError:
        return BadQueryError(f"the LIKE pattern {excerpt(self._pattern)} {fault}")


class WqlPattern(PatternReader):
    """SQL's wildcards, with sets."""

    _any_text = "%"
    _special = "_["

    def _item(self) -> str:
        match self._take():
            case "%":
                return self._any_character() + "*"
            case "_":
                return self._any_character()
            case "[":
                negated = self._skip("^")
                return _character_class(self._set_members(self._take), negated)
            case character:
                return self._exactly(character)


class CqlPattern(PatternReader):
    """The basic regular expressions of DSP0202, annex C.1."""

    _special = ".*\\"

    def _item(self) -> str:
        match self._take():
            case "*":
                raise self._error("has a * with nothing to repeat; any text is .*")
            case ".":
                regex = self._any_character()
            case "\\":
                regex = self._exactly(self._take())
            case character:
                regex = self._exactly(character)
        if self._skip("*"):
            return regex + "*"
        return regex


class FqlPattern(PatternReader):
    """The regular expressions of DSP1001, annex B."""

    _special = ".*\\+?{()[|^$"
    _depth = 0

    def _whole(self) -> str:
        regex = self._choice()
        if self._peek():
            raise self._error(f"has a misplaced {self._peek()}")
        return regex

    def _choice(self) -> str:
        branches = [self._branch()]
        while self._skip("|"):
            self._count_items()
            branches.append(self._branch())
        return "|".join(branches)

    def _branch(self) -> str:
        if self._depth:
            return self._sequence(until="|)")
        # A pattern must match the whole value, so anchors add nothing.
        self._skip("^")
        regex = self._sequence(until="|$")
        self._skip("$")
        return regex

    def _item(self) -> str:
        items_before = self.items
        atom = self._atom()
        return atom + self._multiplier(atom_items=self.items - items_before)

    def _multiplier(self, atom_items: int) -> str:
        if self._peek() in ("*", "+", "?"):
            return self._take()
        counts = _COUNTS.match(self._pattern, self._position)
        if not counts:
            return ""
        self._position = counts.end()
        least = int(counts["least"])
        copies = int(counts["most"] or least)
        if copies < least:
            raise self._error("has a count that runs backwards")
        if copies > 1:
            self._count_items(atom_items * (copies - 1))
        if counts["comma"] and not counts["most"]:
            return f"{{{least},}}"
        return f"{{{least},{copies}}}"

    def _atom(self) -> str:
        match self._take():
            case ".":
                return self._any_character()
            case "\\":
                return self._exactly(self._take())
            case "(":
                return self._group()
            case "[":
                negated = self._skip("^")
                members = self._set_members(self._take_escaped)
                return _character_class(members, negated or self._skip("^"))
            case "*" | "+" | "?" | "^" | "$" | ")" as special:
                raise self._error(f"has a misplaced {special}")
            case character:
                return self._exactly(character)

    def _take_escaped(self) -> str:
        self._skip("\\")
        return self._take()

    def _group(self) -> str:
        self._count_items()
        self._depth += 1
        if self._depth > MAX_GROUP_NESTING:
            raise self._error(f"nests groups more than {MAX_GROUP_NESTING} deep")
        regex = self._choice()
        if not self._skip(")"):
            raise self._error("lacks a )")
        self._depth -= 1
        return f"(?:{regex})"


def _escape(character: str) -> str:
    return f"\\x{{{ord(character):x}}}"


def _character_class(members: str, negated: bool) -> str:
    if negated:
        return f"[^{members}]"
    return f"[{members}]"
