"""The XML form of an expression, checked for type as it is read."""

from jsim_provider.batch.classad import FUNCTIONS, Type
from jsim_provider.batch.expressions import Attribute, Call, Constant, Expression
from jsim_provider.batch.values import PARSERS
from jsim_provider.languages.jdml.terms import JDML_TERMS
from jsim_provider.languages.reading import (
    Element,
    Reading,
    invalid,
    local_name,
    loose_text,
    parsed,
    text_of,
    unrecognised,
)
from jsim_provider.languages.terms import suggestion

DEEPEST_EXPRESSION = 64
OPERATORS = {
    "And": "&&",
    "Or": "||",
    "Not": "!",
    "Equal": "==",
    "NotEqual": "!=",
    "Less": "<",
    "LessOrEqual": "<=",
    "Greater": ">",
    "GreaterOrEqual": ">=",
    "Is": "=?=",
    "IsNot": "=!=",
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "Remainder": "%",
}
_LITERALS: dict[str, tuple[str, Type]] = {
    "StringValue": ("string", "string"),
    "IntegerValue": ("integer", "number"),
    "RealValue": ("real", "number"),
    "BooleanValue": ("boolean", "boolean"),
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_EXPRESSION_TYPES: dict[str, Type] = {"string": "string", "integer": "number", "real": "number"}
_HOST_TYPES = {term.name.lower(): _EXPRESSION_TYPES[term.type] for term in JDML_TERMS["host"]}


def _fits(type: Type, expected: Type) -> bool:
    if type == expected or "any" in (type, expected):
        return True
    # ClassAd counts true as 1, which is how a Rank rewards a condition.
    return type == "boolean" and expected == "number"


class ExpressionReader:
    """Reads the expression of one equation. `term` is the equation's name, which errors cite."""

    def __init__(self, reading: Reading, term: str) -> None:
        self._reading = reading
        self._term = term

    def read(self, element: Element, expected: Type) -> Expression:
        """The expression, if it has the expected type. An attribute that hosts may lack is only a warning."""
        expression, _ = self._typed(element, expected, depth=1)
        return expression

    def _typed(self, element: Element, expected: Type, depth: int) -> tuple[Expression, Type]:
        if depth > DEEPEST_EXPRESSION:
            raise invalid(element, f"is nested more than {DEEPEST_EXPRESSION} deep", self._term)
        expression, type = self._any(element, depth)
        if not _fits(type, expected):
            raise invalid(element, f"needs a {expected} here, and {local_name(element)} is a {type}", self._term)
        return expression, type

    def _any(self, element: Element, depth: int) -> tuple[Expression, Type]:
        tag = local_name(element)
        if tag in _LITERALS:
            parser, type = _LITERALS[tag]
            value = parsed(PARSERS[parser], text_of(element, self._term), element, term=self._term)
            return Constant(value), type
        self._check_known(element, tag)
        if loose_text(element) or (len(element) and tag in ("Undefined", "Attribute")):
            raise invalid(element, f"has stray content in {tag}", self._term)
        if tag == "Undefined":
            return Constant(None), "any"
        if tag == "Attribute":
            return self._attribute(element)
        return self._call(element, OPERATORS.get(tag) or self._name(element).lower(), depth)

    def _check_known(self, element: Element, tag: str) -> None:
        known = (*OPERATORS, *_LITERALS, "Function", "Attribute", "Undefined")
        if tag == "StringListValue":
            raise invalid(element, "cannot be a list", self._term)
        if tag not in known:
            raise unrecognised(element, f"in {self._term} is not a value or an operator{suggestion(tag, known)}")

    def _name(self, element: Element) -> str:
        name = element.get("name", "").strip()
        if not name:
            raise invalid(element, f"has a {local_name(element)} with no name", self._term)
        return name

    def _attribute(self, element: Element) -> tuple[Expression, Type]:
        scope, _, name = self._name(element).rpartition(".")
        if scope.lower() not in ("", "other", "target"):
            raise invalid(element, f"can refer only to attributes of the host, not of {scope}", self._term)
        if name.lower() not in _HOST_TYPES:
            hint = suggestion(name, (term.name for term in JDML_TERMS["host"]))
            self._reading.warn(element, f"{name} is undefined on a host unless the site defines it{hint}")
        return Attribute(name), _HOST_TYPES.get(name.lower(), "any")

    def _call(self, element: Element, name: str, depth: int) -> tuple[Expression, Type]:
        if name == "time":
            if len(element):
                raise invalid(element, "gives arguments to time, which takes none", self._term)
            return Attribute("CurrentTime"), "number"
        if name not in FUNCTIONS:
            raise unrecognised(element, f"is not a function{suggestion(name, FUNCTIONS)}", self._name(element))
        types = FUNCTIONS[name].types_for(len(element))
        if types is None:
            raise invalid(element, f"gives {name} the wrong number of operands: {len(element)}", self._term)
        operands = [self._typed(child, type, depth + 1) for child, type in zip(element, types, strict=True)]
        found = {type for _, type in operands} - {"any"}
        if name in _COMPARISONS and "string" in found and len(found) > 1:
            raise invalid(element, "compares a string with something that is not one", self._term)
        return Call(name, tuple(operand for operand, _ in operands)), FUNCTIONS[name].result
