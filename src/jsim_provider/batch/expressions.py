"""Expression trees, as JDML's Requirements and Rank hold them. `classad` gives them their meaning."""

from collections.abc import Iterator

from msgspec import Struct


class Constant(Struct, frozen=True, tag=True):
    """A literal, which has the same value on every host."""

    value: bool | int | float | str | None  # None is ClassAd's UNDEFINED


class Attribute(Struct, frozen=True, tag=True):
    """An attribute of the host. Case does not matter."""

    name: str


class Call(Struct, frozen=True, tag=True):
    """An operator, by its symbol, or a function, by its name in lower case."""

    function: str
    arguments: "tuple[Expression, ...]" = ()


Expression = Constant | Attribute | Call


def parts_of(expression: Expression) -> Iterator[Expression]:
    """The expression and every expression inside it, each before its arguments."""
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from parts_of(argument)


def in_words(expression: Expression) -> str:
    """The expression as ClassAd writes it."""
    match expression:
        case Constant(None):
            return "undefined"
        case Constant(str(text)):
            return f'"{text}"'
        case Constant(value):
            return str(value).lower()
        case Attribute(name):
            return name
    arguments = [in_words(argument) for argument in expression.arguments]
    if expression.function.isalpha() or len(arguments) < 2:
        return f"{expression.function}({', '.join(arguments)})"
    return "(" + f" {expression.function} ".join(arguments) + ")"
