"""Comparisons, NULL tests and LIKE, type-checked and compiled. None is the truth value "unknown"."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from jsim_provider.cim.query.cpu_budget import row_budget
from jsim_provider.cim.query.errors import BadQueryError
from jsim_provider.cim.query.operands import Kind, Operand, resolve
from jsim_provider.cim.query.scope import Scope
from jsim_provider.cim.query.syntax import Comparison, IsNull, Like, Predicate, Quantified

Truth = bool | None
RowTest = Callable[[Any], Truth]
# Takes the subject's value and the row, so that ANY and EVERY can pass an element as the value.
_ValueTest = Callable[[Any, Any], Truth]
_Relation = Callable[[Any, Any], Truth]

_RELATIONS: dict[str, _Relation] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def combine(truths: Iterable[Truth], decisive: bool) -> Truth:
    """Three-valued OR if True is decisive, AND if False is."""
    result: Truth = not decisive
    for truth in truths:
        if truth is None:
            result = None
        elif truth == decisive:
            return decisive
        row_budget.check()
    return result


def compile_predicate(predicate: Predicate, scope: Scope) -> RowTest:
    """A test of a row of this scope. Unknown names and unlike types raise BadQueryError here, not in the test."""
    subject = _subject(predicate, scope)
    get = subject.get
    test = _value_test(predicate, subject, scope)
    return lambda row: test(get(row), row)


def compile_quantified(quantified: Quantified, scope: Scope) -> RowTest:
    """A test of a row's array. For an empty one ANY is false and EVERY is true; for NULL both are unknown."""
    array = _subject(quantified.predicate, scope)
    if array.is_array is False:
        raise BadQueryError(f"ANY and EVERY need an array, not {array}")
    test = _value_test(quantified.predicate, replace(array, is_array=False), scope)

    def test_elements(row: Any) -> Truth:
        values = array.get(row)
        if values is None:
            return None
        return combine((test(value, row) for value in values), decisive=not quantified.every)

    return test_elements


def _subject(predicate: Predicate, scope: Scope) -> Operand:
    as_datetime = isinstance(predicate, Comparison) and resolve(predicate.other, scope).kind is Kind.DATETIME
    return resolve(predicate.subject, scope, as_datetime)


def _value_test(predicate: Predicate, subject: Operand, scope: Scope) -> _ValueTest:
    match predicate:
        case IsNull(_, negated):
            return lambda value, _: (value is None) != negated
        case Like(_, matches, negated):
            if subject.is_array or subject.kind not in (Kind.STRING, Kind.NULL):
                raise BadQueryError(f"LIKE needs a string, not {subject}")
            return _like(matches, negated)
        case Comparison(_, symbol, term):
            other = resolve(term, scope, as_datetime=subject.kind is Kind.DATETIME)
            return _comparison(subject, symbol, other)


def _like(matches: Callable[[str], bool], negated: bool) -> _ValueTest:
    def test(value: str | None, _row: Any) -> Truth:
        if value is None:
            return None
        return matches(value) != negated

    return test


def _comparison(subject: Operand, symbol: str, other: Operand) -> _ValueTest:
    kinds = {subject.kind, other.kind} - {Kind.NULL}
    shapes = {subject.is_array, other.is_array} - {None}
    if len(kinds) > 1 or len(shapes) > 1 or kinds & {Kind.REFERENCE, Kind.INSTANCE}:
        message = f"cannot compare {subject} with {other}"
        if kinds == {Kind.STRING, Kind.NUMBER}:
            message += "; a string goes in quotes, and a number does not"
        raise BadQueryError(message)
    of_arrays = True in shapes
    if symbol not in ("=", "<>") and (of_arrays or Kind.BOOLEAN in kinds):
        raise BadQueryError(f"{subject} has no order, so {symbol} does not apply")

    relation = _RELATIONS[symbol]
    if Kind.DATETIME in kinds:
        relation = _between_datetimes(relation)
    if of_arrays:
        relation = _between_arrays(relation, unequal=symbol == "<>")
    get_other = other.get

    def compare(value: Any, row: Any) -> Truth:
        if value is None:
            return None
        other_value = get_other(row)
        if other_value is None:
            return None
        return relation(value, other_value)

    return compare


def _between_datetimes(relation: _Relation) -> _Relation:
    def relate(left: Any, right: Any) -> Truth:
        # CIM has one type for times and intervals, so a mismatch shows only in the values.
        if isinstance(left, timedelta) != isinstance(right, timedelta):
            return None
        if isinstance(left, timedelta):
            return relation(left, right)
        # A client sees whole microseconds, and a time that it has read must equal itself.
        return relation(round(left, 6), round(right, 6))

    return relate


def _between_arrays(relation: _Relation, unequal: bool) -> _Relation:
    def relate_elements(left: Any, right: Any) -> Truth:
        if left is None or right is None:
            return None
        return relation(left, right)

    def relate(left: Sequence[Any], right: Sequence[Any]) -> Truth:
        if len(left) != len(right):
            return unequal
        return combine(map(relate_elements, left, right), decisive=unequal)

    return relate
