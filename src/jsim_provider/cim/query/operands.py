"""Terms with their names resolved: a type, and a way to get the value from a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from jsim_provider.cim.query.errors import BadQueryError, excerpt
from jsim_provider.cim.query.literals import read_datetime
from jsim_provider.cim.query.scope import Getter, Property, Scope
from jsim_provider.cim.query.syntax import ArrayLiteral, Literal, Path, Step, Term, Value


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
    datetime: Kind.DATETIME,
    timedelta: Kind.DATETIME,
    type(None): Kind.NULL,
}


@dataclass(frozen=True, slots=True)
class Operand:
    text: str
    kind: Kind
    # None for a property of some other class, whose shape is as unknown as its kind.
    is_array: bool | None
    get: Getter
    scope: Scope | None = None

    def __str__(self) -> str:
        return f"{excerpt(self.text)} ({self.kind}{' array' if self.is_array else ''})"


def resolve(term: Term, scope: Scope, as_datetime: bool = False) -> Operand:
    """With `as_datetime`, string literals are read as datetimes."""
    if isinstance(term, Path):
        return _follow(term, scope)
    items = term.items if isinstance(term, ArrayLiteral) else (term,)
    values = [_value(item, as_datetime) for item in items]
    kinds = {_LITERAL_KINDS[type(value)] for value in values} - {Kind.NULL}
    if len(kinds) > 1:
        raise BadQueryError(f"the array {excerpt(term.text)} mixes types")
    plain = [value.timestamp() if isinstance(value, datetime) else value for value in values]
    is_array = isinstance(term, ArrayLiteral)
    constant = plain if is_array else plain[0]
    return Operand(term.text, kinds.pop() if kinds else Kind.NULL, is_array, lambda _: constant)


def _value(literal: Literal, as_datetime: bool) -> Value | None:
    return read_datetime(literal.value) if as_datetime and isinstance(literal.value, str) else literal.value


def _follow(path: Path, scope: Scope) -> Operand:
    reached = Operand(path.text, Kind.INSTANCE, False, lambda row: row, scope)
    getters: list[Getter] = []
    for step in path.steps:
        if reached.scope is None or reached.is_array:
            raise BadQueryError(f"in {excerpt(path.text)}, {excerpt(step.name)} follows no single instance")
        if step.only_in and not reached.scope.isa(step.only_in):
            return Operand(path.text, Kind.NULL, None, lambda _: None)
        found = _find(step, reached.scope, path)
        getters.append(found.get)
        if step.index is not None:
            getters.append(_element(step.index))
        is_array = found.is_array and step.index is None
        reached = Operand(path.text, _kind(found), is_array, found.get, found.scope)
    return replace(reached, get=_chain(getters)) if len(getters) > 1 else reached


def _find(step: Step, scope: Scope, path: Path) -> Property:
    found = scope.find_property(step.name.lower())
    if found is None:
        context = "" if path.text == step.name else f" in {excerpt(path.text)}"
        raise BadQueryError(f"unknown property {excerpt(step.name)}{context}")
    if step.index is not None and not found.is_array:
        raise BadQueryError(f"{excerpt(step.name)} is not an array, so it takes no index")
    return found


def _kind(found: Property) -> Kind:
    return Kind.INSTANCE if found.scope is not None else _CIM_KINDS.get(found.cim_type, Kind.NUMBER)


def _element(index: int) -> Getter:
    return lambda values: values[index] if index < len(values) else None


def _chain(getters: Sequence[Getter]) -> Getter:
    def get(value: Any) -> Any:
        for getter in getters:
            value = getter(value)
            if value is None:
                return None
        return value

    return get
