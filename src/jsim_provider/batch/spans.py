"""Sets of job IDs as spans of consecutive ones. A list of spans is in order, and none touches the next."""

import re
from collections.abc import Iterable, Iterator

from jsim_provider.errors import InvalidError

_SPAN = re.compile(r"([0-9]{1,14})-([0-9]{1,14})")


def parse_span(text: str) -> range:
    """`3-17` holds both ends."""
    match = _SPAN.fullmatch(text.strip())
    if not match or int(match[1]) > int(match[2]):
        raise InvalidError(f"{text[:80]!r} is not a range of job IDs, such as 3-17")
    return range(int(match[1]), int(match[2]) + 1)


def format_span(span: range) -> str:
    """As `first-last`."""
    return f"{span.start}-{span.stop - 1}"


def merged(spans: Iterable[range]) -> list[range]:
    """A list of spans from ones in any order, which may overlap."""
    result: list[range] = []
    for span in sorted(filter(None, spans), key=lambda each: each.start):
        if result and span.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, span.stop))
        else:
            result.append(span)
    return result


def without(spans: list[range], holes: list[range]) -> list[range]:
    """The IDs of `spans` that are not in `holes`."""
    result: list[range] = []
    index = 0
    for span in spans:
        start = span.start
        while index < len(holes) and holes[index].start < span.stop:
            result.append(range(start, holes[index].start))
            start = max(start, holes[index].stop)
            if holes[index].stop > span.stop:
                break  # it reaches into the next span
            index += 1
        result.append(range(start, span.stop))
    return [span for span in result if span]


def within(spans: list[range], bounds: list[range]) -> list[range]:
    """The IDs that are in both."""
    return without(spans, without(spans, bounds))


def in_shares(spans: Iterable[range], size: int) -> Iterator[list[range]]:
    """The same IDs in the same order, as lists of spans that each hold at most `size`."""
    share: list[range] = []
    room = size
    for span in spans:
        rest = span
        while rest:
            share.append(rest[:room])
            rest = rest[room:]
            room -= len(share[-1])
            if not room:
                yield share
                share, room = [], size
    if share:
        yield share
