"""A query made ready for the rows of one class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jsim_provider.cim.query.conditions import compile_condition, specialize
from jsim_provider.cim.query.indexing import RequiredValues, required_values, says_only_required_values
from jsim_provider.cim.query.operands import Kind, resolve
from jsim_provider.cim.query.scope import Scope
from jsim_provider.cim.query.syntax import Condition, Path, Query


@dataclass(frozen=True, slots=True)
class Selection:
    """What a query asks of one class: which rows, and which properties. `matches` is false for "unknown"."""

    matches: Callable[[Any], bool]
    # False when ISA rules the class out, so that its rows need not be read at all.
    can_match: bool
    required_values: RequiredValues
    # The lower-case names of the properties to return; None is all of them.
    properties: frozenset[str] | None = None
    # False when every row that has the required values matches.
    asks_more: bool = True


def compile_query(query: Query, scope: Scope) -> Selection:
    """Check a query against a class, or raise BadQueryError.

    The scope is that of the query's class or of a subclass; the caller sees to that.
    """
    selection = compile_filter(query.condition, scope)
    if not selection.can_match:
        return selection
    return replace(selection, properties=_selected_properties(query.columns, scope))


def compile_filter(condition: Condition, scope: Scope) -> Selection:
    """Check a condition against a class, or raise BadQueryError. The selection has every property."""
    condition = specialize(condition, scope)
    test = compile_condition(condition, scope)
    compared = required_values(condition)
    required = {name: values for name, values in compared.items() if _is_exact(name, scope)}
    return Selection(
        matches=lambda row: test(row) is True,
        can_match=condition is not False,
        required_values=required,
        asks_more=required != compared or not says_only_required_values(condition),
    )


def _is_exact(name: str, scope: Scope) -> bool:
    """Whether a value that equals a literal is also found under it in a dict."""
    found = scope.find_property(name)
    return found is not None and found.cim_type != "datetime"


def _selected_properties(columns: Sequence[Path], scope: Scope) -> frozenset[str] | None:
    present = [column for column in columns if resolve(column, scope).kind is not Kind.NULL]
    if any(not column.segments for column in present):
        return None
    return frozenset(column.segments[0].name.lower() for column in present)
