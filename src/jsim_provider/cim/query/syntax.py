"""The syntax tree that all three languages parse to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

Value = str | int | float | bool | datetime | timedelta


@dataclass(frozen=True, slots=True)
class Literal:
    value: Value | None
    text: str


@dataclass(frozen=True, slots=True)
class ArrayLiteral:
    items: tuple[Literal, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Step:
    """`only_in::name[index]`"""

    name: str
    only_in: str | None
    index: int | None


@dataclass(frozen=True, slots=True)
class Path:
    """The way from a row to a value, through embedded instances. With no steps it is the row itself."""

    steps: tuple[Step, ...]
    text: str


Term = Path | Literal | ArrayLiteral


@dataclass(frozen=True, slots=True)
class Comparison:
    subject: Term
    operator: str
    other: Term


@dataclass(frozen=True, slots=True)
class IsNull:
    subject: Term
    negated: bool


@dataclass(frozen=True, slots=True)
class Like:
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
    subject: Path
    class_name: str


@dataclass(frozen=True, slots=True)
class Is:
    """IS TRUE or IS FALSE, which is never unknown."""

    operand: Condition
    truth: bool


@dataclass(frozen=True, slots=True)
class Not:
    operand: Condition


@dataclass(frozen=True, slots=True)
class And:
    operands: tuple[Condition, ...]


@dataclass(frozen=True, slots=True)
class Or:
    operands: tuple[Condition, ...]


Condition = Predicate | Quantified | Isa | Is | Not | And | Or | bool


@dataclass(frozen=True, slots=True)
class Query:
    class_name: str
    columns: tuple[Path, ...]
    condition: Condition
