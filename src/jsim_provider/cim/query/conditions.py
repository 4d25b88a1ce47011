"""ISA and the logical operators, compiled for the rows of one class."""

from typing import Any

from jsim_provider.cim.query.errors import BadQueryError
from jsim_provider.cim.query.operands import Kind, resolve
from jsim_provider.cim.query.predicates import RowTest, Truth, combine, compile_predicate, compile_quantified
from jsim_provider.cim.query.scope import Scope
from jsim_provider.cim.query.syntax import And, Condition, Is, Isa, IsNull, Not, Or, Quantified


def specialize(condition: Condition, scope: Scope) -> Condition:
    """Drop the branches that ISA rules out for this class: they may name properties that it lacks."""
    match condition:
        case Isa():
            return _answer_isa(condition, scope)
        case Not(operand):
            inner = specialize(operand, scope)
            if isinstance(inner, bool):
                return not inner
            return Not(inner)
        case Is(operand, truth):
            inner = specialize(operand, scope)
            if isinstance(inner, bool):
                return inner == truth
            return Is(inner, truth)
        case And() | Or():
            return _specialize_junction(condition, scope)
    return condition


def _answer_isa(test: Isa, scope: Scope) -> Condition:
    subject = resolve(test.subject, scope)
    if subject.kind is Kind.NULL:
        return False
    if subject.scope is None or subject.is_array:
        raise BadQueryError(f"ISA needs an instance, not {subject}")
    if not subject.scope.isa(test.class_name):
        return False
    if test.subject.segments:
        return test  # an embedded instance, which a row may lack
    return True


def _specialize_junction(junction: And | Or, scope: Scope) -> Condition:
    decisive = isinstance(junction, Or)  # one true operand decides an OR, and one false operand an AND
    undecided = []
    for operand in junction.operands:
        inner = specialize(operand, scope)
        if inner is decisive:
            return decisive
        if not isinstance(inner, bool):
            undecided.append(inner)
    if not undecided:
        return not decisive
    return type(junction)(tuple(undecided))


def compile_condition(condition: Condition, scope: Scope) -> RowTest:
    """A test of a row in three-valued logic. The condition must have been specialized for this scope."""
    match condition:
        case bool():
            return lambda _: condition
        case Isa(subject):
            # The class is right, or this test would be gone, but the instance may be missing.
            return compile_predicate(IsNull(subject, negated=True), scope)
        case Not(operand):
            return _negation(compile_condition(operand, scope))
        case Is(operand, truth):
            test = compile_condition(operand, scope)
            return lambda row: test(row) is truth
        case And(operands) | Or(operands):
            tests = [compile_condition(operand, scope) for operand in operands]
            decisive = isinstance(condition, Or)
            return lambda row: combine((test(row) for test in tests), decisive)
        case Quantified():
            return compile_quantified(condition, scope)
    return compile_predicate(condition, scope)


def _negation(test: RowTest) -> RowTest:
    def negated(row: Any) -> Truth:
        truth = test(row)
        if truth is None:
            return None
        return not truth

    return negated
