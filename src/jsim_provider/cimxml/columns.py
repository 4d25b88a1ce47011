"""The values of many rows, rendered ahead and held by column, from which any shape is written in a few steps."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice, repeat
from operator import itemgetter
from typing import Any

from msgspec import Struct

from jsim_provider.cim.provider import Provider
from jsim_provider.cimxml.instances import Form, Shape, Slot, layout

MAX_ROWS = 256  # so that a byte can number a row, or a column's distinct values
ALL_ROWS = bytes(range(MAX_ROWS))
_SEPARATOR = b"\0"  # XML never holds it

Chooser = Callable[[list[bytes]], Iterable[bytes]]


class Column(Struct, frozen=True, array_like=True, gc=False):
    """The XML that fills one slot, for each of some rows. Most rows share theirs with others."""

    distinct: bytes  # each value once, with a separator between them
    choices: bytes = b""  # for each row, which of them it has; empty if there is only one

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Column":
        """From the text of each row."""
        numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
        return cls("\0".join(numbers).encode(), bytes(map(numbers.__getitem__, texts)))

    @classmethod
    def of_numbers(cls, numbers: Sequence[int]) -> "Column":
        """From a whole number for each row, in bare digits."""
        pattern = _SEPARATOR.join([b"%d"] * len(numbers))
        return cls(pattern % tuple(numbers), ALL_ROWS[: len(numbers)])

    def replaced(self, texts: Iterable[tuple[Iterable[int], str]], count: int) -> "Column":
        """Of `count` rows, with another text for each of some sets of them, which are given by their numbers."""
        distinct = self.distinct.decode().split("\0")
        values = [distinct[choice] for choice in self.choices or bytes(count)]
        for rows, text in texts:
            for row in rows:
                values[row] = text
        return Column.of(values)


def slots(provider: Provider[Any]) -> dict[str, Slot]:
    """By name: every part of the provider's rows that some shape shows, and that is not constant."""
    parts = layout(provider, Shape(Form.NAMED_INSTANCE))
    return {part.name: part for part in parts if isinstance(part, Slot)}


def render(slot: Slot, values: list[Any]) -> Column:
    """The column for what the slot reads from each row."""
    if values.count(values[0]) == len(values):
        return Column(slot.to_xml(values[0]).encode())
    return Column.of(list(map(slot.to_xml, values)))


def write_rows(parts: Iterable[bytes | Slot], columns: Mapping[str, Column], rows: bytes) -> Iterable[bytes]:
    """The XML of the rows with these numbers, in a layout. Python runs once for each column, and not for each row."""
    pieces: list[Iterable[bytes]] = []
    choosers: dict[bytes, Chooser] = {}  # many columns have the same choices, such as all that follow from the state
    for texts, choices in _stretches(parts, columns, few=len(rows) // 4):
        if not choices:
            pieces.append(repeat(texts[0]))
            continue
        if choices not in choosers:
            choosers[choices] = _chooser(rows.translate(choices.ljust(MAX_ROWS)))
        pieces.append(choosers[choices](texts))
    return map(b"".join, islice(zip(*pieces, strict=False), len(rows)))


def _stretches(
    parts: Iterable[bytes | Slot], columns: Mapping[str, Column], few: int
) -> Iterator[tuple[list[bytes], bytes]]:
    """A row's layout, cut into stretches: the texts that each can have, and the rows' choices as a Column has them.

    Joining a row costs by its number of pieces. So a column with few values takes in the fixed text around it, and
    the next column too if that has the same choices.
    """
    texts, choices = [b""], b""  # of the stretch that may still grow
    fixed = b""  # what all rows have in common, since the last column in which they differ
    for part in parts:
        if isinstance(part, bytes):
            fixed += part
            continue
        column = columns[part.name]
        if not column.choices:
            fixed += column.distinct
            continue
        values = column.distinct.split(_SEPARATOR)
        if len(values) > few:
            yield [text + fixed for text in texts], choices
            yield values, column.choices
            texts, choices = [b""], b""
        elif column.choices == choices:
            texts = [text + fixed + value for text, value in zip(texts, values, strict=True)]
        else:
            if choices:
                yield texts, choices
            texts, choices = [fixed + value for value in values], column.choices
        fixed = b""
    yield [text + fixed for text in texts], choices


def _chooser(choices: bytes) -> Chooser:
    """What picks each row's value from a column's. It may give more than there are rows."""
    if ALL_ROWS.startswith(choices):  # the first value, the second, and so on
        return iter
    return itemgetter(*choices, 0)  # the extra one makes sure of a tuple
