"""Tests of a whole text against a LIKE pattern. None uses `re`, which a client's pattern could make backtrack."""

from collections.abc import Callable

from jsim_provider.cim.query.cpu_budget import row_budget
from jsim_provider.cim.query.errors import CostlyQueryError

Matcher = Callable[[str], bool]

# A subscription keeps its patterns for good, so each gets far less than RE2's default of 8 MiB.
_BASE_MEMORY_BYTES = 32 << 10
_MEMORY_BYTES_PER_ITEM = 1 << 10
# No pattern takes more than about 2 ms on a text this short, so the CPU clock need not be read.
_LONGEST_UNTIMED_TEXT = 512
# A step is one item of the pattern against one byte of the text. At worst it takes about 11 ns.
MAX_MATCH_STEPS = 8_000_000


def substring_matcher(pieces: list[str]) -> Matcher:
    """Match these pieces in order, with any text between them. Most patterns are such, and need no call to RE2."""
    if len(pieces) == 1:
        return lambda text: text == pieces[0]
    first, *middle, last = pieces

    def matches(text: str) -> bool:
        start = len(first)
        end = len(text) - len(last)
        if start > end or not text.startswith(first) or not text.endswith(last):
            return False
        for piece in middle:
            found_at = text.find(piece, start, end)
            if found_at < 0:
                return False
            start = found_at + len(piece)
        return True

    return matches


def regex_matcher(regex: str, items: int) -> Matcher:
    """Match a regular expression in RE2's syntax, in time linear in the text. `items` is the pattern's size.

    RE2 cannot be interrupted, so a match that could take too long raises CostlyQueryError before it begins. One
    that overruns the row's CPU budget does so when it ends.
    """
    import re2

    options = re2.Options()
    options.dot_nl = True
    options.log_errors = False
    options.max_mem = _BASE_MEMORY_BYTES + items * _MEMORY_BYTES_PER_ITEM
    fullmatch = re2.compile(regex.encode(), options).fullmatch

    def matches(text: str) -> bool:
        # Given a str, the library would refuse lone surrogates, and work out offsets that we do not use.
        encoded = text.encode("utf-8", "surrogatepass")
        if len(text) <= _LONGEST_UNTIMED_TEXT:
            return fullmatch(encoded) is not None
        if items * len(encoded) > MAX_MATCH_STEPS:
            raise CostlyQueryError(
                f"a LIKE pattern of {items} items can judge values of at most {MAX_MATCH_STEPS // items:,} bytes; "
                "use a shorter pattern, or one of only plain characters and any text"
            )
        with row_budget.long_step():
            return fullmatch(encoded) is not None

    return matches
