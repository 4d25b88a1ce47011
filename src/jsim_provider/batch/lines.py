"""The lines of an array that has a job for each, and the placeholders that stand for a job's own line."""

import posixpath
import re
from array import array
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate

from msgspec import Struct

from jsim_provider.errors import InvalidError

PLACEHOLDER = re.compile(rb"\{(|\.|/|/\.|//|#)\}")


class Lines(Struct, frozen=True, omit_defaults=True, dict=True):
    """Kept as one string, which is stored and read back far sooner than many. A job's array index numbers its line."""

    text: bytes  # with a NUL between lines
    first: int = 1  # the number of the first

    @classmethod
    def of(cls, lines: Iterable[bytes]) -> "Lines":
        """Raises InvalidError unless there is a line, and each could be a program's argument."""
        listed = list(lines)
        if not listed:
            raise InvalidError("There is no line to make a job for")
        text = b"\0".join(listed)
        if text.count(b"\0") >= len(listed):
            raise InvalidError("A line can't hold a NUL byte")
        return cls(text)

    def all(self) -> list[bytes]:
        """In order."""
        return self.text.split(b"\0")

    @cached_property
    def _starts(self) -> "array[int]":
        """Of each line in `text`, and then of the one that would follow."""
        return array("I", accumulate((len(line) + 1 for line in self.all()), initial=0))

    @property
    def numbers(self) -> range:
        """Of all the lines."""
        return range(self.first, self.first + len(self._starts) - 1)

    def at(self, number: int) -> bytes:
        """One line."""
        return self._between(number, number)

    def excerpt(self, first: int, last: int) -> "Lines":
        """Only these lines, under the same numbers."""
        return Lines(self._between(first, last), first)

    def _between(self, first: int, last: int) -> bytes:
        return self.text[self._starts[first - self.first] : self._starts[last - self.first + 1] - 1]


def _file_name(line: bytes) -> bytes:
    return line.rpartition(b"/")[2]


def _without_extension(line: bytes) -> bytes:
    if b"." in _file_name(line):
        return line.rpartition(b".")[0]
    return line


def _folder(line: bytes) -> bytes:
    """As dirname(1)."""
    return posixpath.dirname(line.rstrip(b"/") or line[:1]) or b"."


_PARTS: dict[bytes, Callable[[bytes], bytes]] = {
    b"": bytes,
    b".": _without_extension,
    b"/": _file_name,
    b"/.": lambda line: _without_extension(_file_name(line)),
    b"//": _folder,
}


def filled(template: bytes, line: bytes, number: int) -> bytes:
    """With each placeholder replaced as GNU parallel would. One that the line itself holds stays as it is."""

    def value(placeholder: re.Match[bytes]) -> bytes:
        if placeholder[1] == b"#":
            return b"%d" % number
        return _PARTS[placeholder[1]](line)

    return PLACEHOLDER.sub(value, template)
