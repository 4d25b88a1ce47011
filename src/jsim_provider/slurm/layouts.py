"""The tables of squeue and sinfo, as their options --format, --Format and --sort describe them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from jsim_provider.errors import InvalidError
from jsim_provider.formats.printable import printable

Row = TypeVar("Row")

_DEFAULT_WIDTH = 20
_MAX_WIDTH_DIGITS = 5


class Field(NamedTuple, Generic[Row]):
    """What a column can show. A value of None is printed as (null)."""

    names: str  # for --Format, between spaces
    letter: str | None  # for --format
    heading: str
    read: Callable[[Row], object]
    order: Callable[[Row], Any] | None = None  # what to sort by, if not the value


class Column(NamedTuple, Generic[Row]):
    """A width of 0 is as much as each value needs."""

    field: Field[Row]
    width: int
    is_right_aligned: bool
    suffix: str

    def cell(self, text: str) -> str:
        """The text, padded or cut to the width."""
        if not self.width:
            return text + self.suffix
        if self.is_right_aligned:
            return text[: self.width].rjust(self.width) + self.suffix
        return text[: self.width].ljust(self.width) + self.suffix


class Layout(NamedTuple, Generic[Row]):
    """The columns of a table, and the text before the first."""

    columns: list[Column[Row]]
    prefix: str = ""

    def heading(self) -> str:
        """The first line."""
        return self.prefix + "".join(column.cell(column.field.heading) for column in self.columns)

    def line(self, row: Row) -> str:
        """Safe for a terminal."""
        return self.prefix + "".join([column.cell(_text(column.field.read(row))) for column in self.columns])

    def print(self, rows: Iterable[Row], has_heading: bool) -> None:
        """To standard output."""
        lines = [self.heading()] * has_heading + list(map(self.line, rows))
        if lines:
            print("\n".join(lines))


def _text(value: object) -> str:
    if value is None:
        return "(null)"
    return printable(str(value))


class Fields(Generic[Row]):
    """All that one kind of table can show. A field that is not here is refused."""

    def __init__(self, kind: str, fields: Sequence[Field[Row]]) -> None:
        self._kind = kind
        self._by_letter = {field.letter: field for field in fields if field.letter}
        self._by_name = {name: field for field in fields for name in field.names.split()}

    def _find(self, known: dict[str, Field[Row]], key: str) -> Field[Row]:
        if key not in known:
            raise InvalidError(f"Invalid {self._kind} format specification: {key[:80]}")
        return known[key]

    def from_letters(self, text: str) -> Layout[Row]:
        """Of --format, such as `%.18i %j`."""
        if text == "%all":
            text = "|".join(f"%{letter}" for letter in sorted(self._by_letter, key=str.swapcase))
        prefix, *parts = text.split("%")
        columns = []
        for part in filter(None, parts):
            match = re.fullmatch(rf"(\.?)([0-9]{{0,{_MAX_WIDTH_DIGITS}}})(.?)(.*)", part, re.DOTALL)
            assert match
            dot, width, letter, suffix = match.groups()
            columns.append(Column(self._find(self._by_letter, letter), int(width or 0), bool(dot), suffix))
        return Layout(columns, prefix)

    def from_names(self, text: str) -> Layout[Row]:
        """Of --Format, such as `JobID:.18 ,Name`."""
        columns = []
        for part in filter(None, text.split(",")):
            name, colon, form = part.partition(":")
            if not colon:
                form = str(_DEFAULT_WIDTH)
            match = re.fullmatch(rf"(\.?)([0-9]{{0,{_MAX_WIDTH_DIGITS}}})(.*)", form, re.DOTALL)
            assert match
            dot, width, suffix = match.groups()
            columns.append(Column(self._find(self._by_name, name.lower()), int(width or 0), bool(dot), suffix))
        return Layout(columns)

    def chosen(self, options: dict[str, Any], default: str) -> Layout[Row]:
        """What the options ask for, or else this layout in letters."""
        if "Format" in options:
            return self.from_names(options["Format"])
        return self.from_letters(options.get("format", default))

    def sort(self, rows: list[Row], order: str) -> None:
        """By letters such as `P,-p`, where a minus sign reverses one."""
        for sign, letter in reversed(re.findall(r"([-+]?)([^,])", order)):
            field = self._find(self._by_letter, letter)
            rows.sort(key=field.order or _sort_key(field), reverse=sign == "-")


def _sort_key(field: Field[Row]) -> Callable[[Row], Any]:
    def key(row: Row) -> tuple[int, str]:
        value = field.read(row)
        if isinstance(value, int):
            return value, ""
        return 0, _text(value)

    return key
