"""Terms with their names resolved: a type, and a way to get the value from a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from jsim_provider.cim.query.errors import BadQueryError, excerpt
from jsim_provider.cim.query.literals import read_datetime, read_number
from jsim_provider.cim.query.scope import Getter, Property, Scope
from jsim_provider.cim.query.syntax import ArrayLiteral, Literal, Path, Segment, Symbol, Term, Value


class Kind(StrEnum):
    """Values of one kind can be compared with each other."""

    STRING = "string"
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATETIME = "datetime"
    REFERENCE = "reference"
    INSTANCE = "instance"
    # Has no value to go by, and so fits every other kind.
    NULL = "NULL"


_CIM_KINDS = {
    "string": Kind.STRING,
    "char16": Kind.STRING,
    "boolean": Kind.BOOLEAN,
    "datetime": Kind.DATETIME,
    "reference": Kind.REFERENCE,
}
_LITERAL_KINDS = {
    str: Kind.STRING,
    int: Kind.NUMBER,
    float: Kind.NUMBER,
    bool: Kind.BOOLEAN,
    timedelta: Kind.DATETIME,
    type(None): Kind.NULL,
}


@dataclass(frozen=True, slots=True)
class Operand:
    """A term whose type is known. `get` reads its value from a row; `scope` is set if that is an instance."""

    text: str
    kind: Kind
    # None for a property of some other class, whose shape is as unknown as its kind.
    is_array: bool | None
    get: Getter
    scope: Scope | None = None
    source: Property | None = None  # that a path ends in

    def __str__(self) -> str:
        if self.is_array:
            return f"{excerpt(self.text)} ({self.kind} array)"
        return f"{excerpt(self.text)} ({self.kind})"


def resolve(term: Term, scope: Scope, as_datetime: bool = False) -> Operand:
    """Look a term up among a class's properties, or raise BadQueryError.

    With `as_datetime`, string literals are read as datetimes.
    """
    if isinstance(term, Path):
        return _follow(term, scope)
    if isinstance(term, Symbol):
        return _named_value(term, scope)
    if isinstance(term, ArrayLiteral):
        return _array_constant(term, as_datetime)
    kind, value = _constant(term, as_datetime)
    return Operand(term.text, kind, is_array=False, get=lambda _: value)


def _array_constant(array: ArrayLiteral, as_datetime: bool) -> Operand:
    constants = [_constant(item, as_datetime) for item in array.items]
    kinds = {kind for kind, _ in constants} - {Kind.NULL}
    if len(kinds) > 1:
        raise BadQueryError(f"the array {excerpt(array.text)} mixes types")
    kind = next(iter(kinds), Kind.NULL)
    values = [value for _, value in constants]
    return Operand(array.text, kind, is_array=True, get=lambda _: values)


def _constant(literal: Literal, as_datetime: bool) -> tuple[Kind, Value | None]:
    """A literal's kind, and its value in the form that rows give."""
    value = literal.value
    if as_datetime and isinstance(value, str):
        value = read_datetime(value)
    if isinstance(value, datetime):
        return Kind.DATETIME, value.timestamp()
    return _LITERAL_KINDS[type(value)], value


def _named_value(symbol: Symbol, scope: Scope) -> Operand:
    reached = _follow(symbol.path, scope)
    if reached.source is None:
        return reached  # NULL, as a property of some other class is
    names = reached.source.value_names
    codes = reached.source.value_map or [str(position) for position in range(len(names))]
    code = dict(zip(map(str.lower, names), codes, strict=False)).get(symbol.name.lower())
    if code is None or ".." in code:
        raise BadQueryError(f"{excerpt(symbol.path.text)} has no one value that is called {excerpt(symbol.name)}")
    constant: Value = code
    if reached.kind is Kind.NUMBER:
        constant = read_number(code)
    return Operand(text=symbol.text, kind=reached.kind, is_array=False, get=lambda _: constant)


def _follow(path: Path, scope: Scope) -> Operand:
    reached = Operand(path.text, Kind.INSTANCE, is_array=False, get=lambda row: row, scope=scope)
    getters: list[Getter] = []
    for segment in path.segments:
        if reached.scope is None or reached.is_array:
            raise BadQueryError(f"in {excerpt(path.text)}, {excerpt(segment.name)} follows no single instance")
        if segment.only_in and not reached.scope.isa(segment.only_in):
            return Operand(path.text, Kind.NULL, is_array=None, get=lambda _: None)
        found = _find(segment, reached.scope, path)
        getters.append(found.get)
        if segment.index is not None:
            getters.append(_element(segment.index))
        is_array = found.is_array and segment.index is None
        reached = Operand(path.text, _kind(found), is_array=is_array, get=found.get, scope=found.scope, source=found)
    if len(getters) > 1:
        return replace(reached, get=_chain(getters))
    return reached


def _find(segment: Segment, scope: Scope, path: Path) -> Property:
    found = scope.find_property(segment.name.lower())
    if found is None:
        message = f"unknown property {excerpt(segment.name)}"
        if path.text != segment.name:
            message += f" in {excerpt(path.text)}"
        raise BadQueryError(message)
    if segment.index is not None and not found.is_array:
        raise BadQueryError(f"{excerpt(segment.name)} is not an array, so it takes no index")
    return found


def _kind(found: Property) -> Kind:
    if found.scope is not None:
        return Kind.INSTANCE
    return _CIM_KINDS.get(found.cim_type, Kind.NUMBER)


def _element(index: int) -> Getter:
    def get(values: Sequence[Any]) -> Any:
        if index >= len(values):
            return None
        return values[index]

    return get


def _chain(getters: Sequence[Getter]) -> Getter:
    def get(value: Any) -> Any:
        for getter in getters:
            value = getter(value)
            if value is None:
                return None
        return value

    return get
