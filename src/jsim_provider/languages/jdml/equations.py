"""JDML's named, typed equations, read against the table of terms."""

from collections.abc import Iterator
from typing import Any

from jsim_provider.batch.classad import Type, evaluate
from jsim_provider.batch.expressions import Attribute, Expression, in_words, parts_of
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jdml.expressions import ExpressionReader
from jsim_provider.languages.jdml.terms import JDML_TERMS
from jsim_provider.languages.reading import (
    Element,
    Reading,
    invalid,
    local_name,
    loose_text,
    parsed,
    unrecognised,
)
from jsim_provider.languages.terms import Term, by_lower_name, suggestion

TERMS = by_lower_name(JDML_TERMS)
SECTION = "SectionEquation"
LIST = "StringListEquation"
SCALARS: dict[str, Type] = {
    "StringEquation": "string",
    "RealEquation": "number",
    "IntegerEquation": "number",
    "BooleanEquation": "boolean",
}
_NUMERIC = ("integer", "whole number", "count", "CPU time", "preference")


def equations_in(section: Element) -> Iterator[tuple[str, Element]]:
    """Each equation of a section, with its name."""
    if loose_text(section):
        raise invalid(section, "must hold only equations", section.get("attribute"))
    for element in section:
        if local_name(element) not in (SECTION, LIST, *SCALARS):
            raise unrecognised(element, "is not a kind of equation")
        name = element.get("attribute", "").strip()
        if not name:
            raise invalid(element, "needs a name in `attribute`")
        yield name, element


def read_section(section: Element, kind: str, reading: Reading) -> dict[str, Any]:
    """The value of each term that is there. That of a section is its element."""
    values: dict[str, Any] = {}
    for name, element in equations_in(section):
        if name.lower() not in TERMS[kind]:
            hint = suggestion(name, (term.name for term in JDML_TERMS[kind]))
            raise unrecognised(element, f"is not a term of {section.get('attribute')}{hint}", name)
        add_value(values, element, TERMS[kind][name.lower()], reading)
    return values


def add_value(values: dict[str, Any], element: Element, term: Term, reading: Reading) -> None:
    """Read an equation into `values`, under its term's name. A term may be given only once."""
    if term.name in values:
        raise invalid(element, "is given twice", term.name)
    values[term.name] = _value(element, term, reading)


def expect(element: Element, name: str, *tags: str) -> None:
    """Refuse the equation called `name` unless it is of one of these kinds."""
    if local_name(element) not in tags:
        raise invalid(element, f"must be a {' or '.join(tags)}, not a {local_name(element)}", name)


def scalar_text(equation: Element, name: str, reading: Reading) -> str:
    """The value of a string, number or boolean equation, as text. It may not depend on the host."""
    return _text(_only_child(equation, name), SCALARS[local_name(equation)], name, reading)


def _value(element: Element, term: Term, reading: Reading) -> Any:
    if term.type not in (*PARSERS, "condition", "preference"):
        expect(element, term.name, SECTION)
        return element
    if term.repeats:
        return _list_value(element, term, reading)
    expected = _expression_type(term)
    tags = [tag for tag, type in SCALARS.items() if type == expected]
    expect(element, term.name, *tags)
    if term.type in PARSERS:
        return parsed(PARSERS[term.type], scalar_text(element, term.name, reading), element, term=term.name)
    return ExpressionReader(reading, term.name).read(_only_child(element, term.name), expected)


def _list_value(element: Element, term: Term, reading: Reading) -> tuple[Any, ...]:
    expect(element, term.name, LIST)
    items = _only_child(element, term.name)
    if local_name(items) != "StringListValue" or loose_text(items):
        raise invalid(items, "must hold a StringListValue of StringValues", term.name)
    texts = [(_text(item, "string", term.name, reading), item) for item in items]
    return tuple(parsed(PARSERS[term.type], text, item, term=term.name) for text, item in texts)


def _expression_type(term: Term) -> Type:
    if term.type in ("boolean", "condition"):
        return "boolean"
    if term.type in _NUMERIC:
        return "number"
    return "string"


def _only_child(equation: Element, name: str) -> Element:
    if len(equation) != 1 or loose_text(equation):
        raise invalid(equation, "must hold one value or expression, such as a StringValue", name)
    return equation[0]


def _text(element: Element, type: Type, name: str, reading: Reading) -> str:
    """The value of an expression that is worked out now, before there is a host."""
    expression: Expression = ExpressionReader(reading, name).read(element, type)
    for part in parts_of(expression):
        if isinstance(part, Attribute) and part.name.lower() != "currenttime":
            raise invalid(element, f"cannot use {part.name}: only Requirements and Rank see the host", name)
    value = evaluate(expression, {"currenttime": int(reading.now)})
    if not isinstance(value, str | int | float):
        raise invalid(element, f"has no value: {in_words(expression)[:200]} is undefined or an error", name)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
