"""The syntax tree that all three languages parse to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

Value = str | int | float | bool | datetime | timedelta


@dataclass(frozen=True, slots=True)
class Literal:
    """A constant; None is NULL. Here and in the other terms, `text` is how the query wrote it, for messages."""

    value: Value | None
    text: str


@dataclass(frozen=True, slots=True)
class ArrayLiteral:
    """Constants in braces, such as `{2, 6}`. Their types are not yet checked."""

    items: tuple[Literal, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Segment:
    """One property of a dotted path: `only_in::name[index]`. It is NULL outside the class `only_in`."""

    name: str
    only_in: str | None
    index: int | None


@dataclass(frozen=True, slots=True)
class Path:
    """The way from a row to a value, through embedded instances. With no segments it is the row itself."""

    segments: tuple[Segment, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Symbol:
    """CQL's symbolic constant: the value that a property's Values qualifier calls by this name."""

    path: Path
    name: str
    text: str


Term = Path | Literal | ArrayLiteral | Symbol


@dataclass(frozen=True, slots=True)
class Comparison:
    """`subject operator other`, where the operator is one of = <> < <= > >=. Neither side is a literal NULL."""

    subject: Term
    operator: str
    other: Term


@dataclass(frozen=True, slots=True)
class IsNull:
    """`subject IS [NOT] NULL`, or `= NULL` or `<> NULL`. It is never unknown."""

    subject: Term
    negated: bool


@dataclass(frozen=True, slots=True)
class Like:
    """`subject [NOT] LIKE 'pattern'`, with the pattern compiled, so that the language no longer matters."""

    subject: Term
    matches: Callable[[str], bool]
    negated: bool


Predicate = Comparison | IsNull | Like


@dataclass(frozen=True, slots=True)
class Quantified:
    """A predicate on every element, or on any element, of the array that is its subject."""

    every: bool
    predicate: Predicate


@dataclass(frozen=True, slots=True)
class Isa:
    """`subject ISA class_name`: true for an instance of that class or a subclass, and false for NULL."""

    subject: Path
    class_name: str


@dataclass(frozen=True, slots=True)
class Is:
    """IS TRUE or IS FALSE, which is never unknown."""

    operand: Condition
    truth: bool


@dataclass(frozen=True, slots=True)
class Not:
    """The opposite of a condition. That of unknown is unknown."""

    operand: Condition


@dataclass(frozen=True, slots=True)
class And:
    """False if any operand is false; otherwise unknown if any is unknown."""

    operands: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Or:
    """True if any operand is true; otherwise unknown if any is unknown."""

    operands: tuple[Condition, ...]


Condition = Predicate | Quantified | Isa | Is | Not | And | Or | bool


@dataclass(frozen=True, slots=True)
class Query:
    """A SELECT statement. The column `*` is a path with no segments; with no WHERE, the condition is True."""

    class_name: str
    columns: tuple[Path, ...]
    condition: Condition
