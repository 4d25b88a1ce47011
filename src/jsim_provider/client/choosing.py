"""Ways to name jobs besides their IDs: ranges, members of arrays, and parts of names."""

import re
from collections.abc import Callable
from typing import NamedTuple

from jsim_provider.errors import InvalidError

_SPAN = re.compile(r"(?:(A[0-9]{1,14})_)?([0-9]{1,14})(?:-([0-9]{1,14}))?", re.IGNORECASE)
_WILDCARDS = {"*": ".*", "?": "."}


class Span(NamedTuple):
    """The jobs whose IDs are among `numbers`; or, of an array, those whose indexes are."""

    array_id: str | None
    numbers: range


def span_of(text: str) -> Span | None:
    """Read `3-7`, `A2_3` or `A2_3-7`. None for anything else, such as a plain ID."""
    if "-" not in text and "_" not in text:
        return None
    match = _SPAN.fullmatch(text)
    if match is None:
        return None
    array_id, first, last = match.groups()
    numbers = range(int(first), int(last or first) + 1)
    if not numbers:
        raise InvalidError(f"The range {text} ends before it begins")
    return Span(array_id and array_id.upper(), numbers)


def name_test(wanted: str) -> Callable[[str], bool]:
    """Whether a job's name holds this text, in any case.

    With `*` or `?` it is a pattern for the whole name, or for the job's input, or for the name without its index.
    """
    wanted = wanted.casefold()
    pattern = "".join(_WILDCARDS.get(letter) or re.escape(letter) for letter in wanted)
    if not _WILDCARDS.keys().isdisjoint(wanted):
        pattern = rf"(^|: ){pattern}(\[[0-9]+\])?\Z"
    search = re.compile(pattern, re.DOTALL).search
    return lambda name: search(name.casefold()) is not None
