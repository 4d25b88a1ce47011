"""Rows as XML, through a function compiled for each class and form, with all that is constant folded in."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

from jsim_provider.cim.checking import ELEMENTS_A_TURN, is_long_array
from jsim_provider.cim.provider import Provider, Reference
from jsim_provider.cim.schema import Member
from jsim_provider.cimxml.classes import property_tags
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_text import escape, markup_escape
from jsim_provider.wire.xml_writing import formatter, key_value_start, namespace_xml, path_xml, value_xml


class Form(Enum):
    """The enclosing element, how much of a path, and whether the properties follow."""

    INSTANCE = (None, None, True)
    NAME = (None, "INSTANCENAME", False)
    NAMED_INSTANCE = ("VALUE.NAMEDINSTANCE", "INSTANCENAME", True)
    REFERENCE = ("VALUE.REFERENCE", "LOCALINSTANCEPATH", False)
    PATH = (None, "INSTANCEPATH", False)
    OBJECT_PATH = ("OBJECTPATH", "INSTANCEPATH", False)
    OBJECT_WITH_PATH = ("VALUE.OBJECTWITHPATH", "INSTANCEPATH", True)
    INSTANCE_WITH_PATH = ("VALUE.INSTANCEWITHPATH", "INSTANCEPATH", True)


class Shape(NamedTuple):
    """All that decides how a row is written. Encoders and encoded pages are cached under it."""

    form: Form
    properties: frozenset[str] | None = None  # in lower case
    class_origin: bool = False
    host: str | None = None  # for a form with INSTANCEPATH


_AS_REFERENCE = Shape(Form.REFERENCE)
_MAX_VALUES_KEPT = 1000
_LONGEST_VALUE_KEPT = 200


def member_xml(value: Any, member: Member) -> str:
    """The value of any property or parameter. An embedded instance is a Reference to its row, or its XML."""
    if value is None:
        return ""
    if member.type != "reference" and not member.embedded:
        return value_xml(value, member.type, member.is_array)
    if member.type == "reference":
        if member.is_array:
            return f"<VALUE.REFARRAY>{''.join(map(_reference, value))}</VALUE.REFARRAY>"
        return _reference(value)
    if member.is_array:
        return f"<VALUE.ARRAY>{''.join(map(_embedded, value))}</VALUE.ARRAY>"
    return _embedded(value)


def member_pieces(value: Any, member: Member) -> Iterator[str]:
    """As `member_xml`, with a long array in many pieces."""
    if not is_long_array(value):
        yield member_xml(value, member)
        return
    start, mark, end = member_xml([], member).partition("</")
    yield start
    for first in range(0, len(value), ELEMENTS_A_TURN):
        share = member_xml(value[first : first + ELEMENTS_A_TURN], member)
        yield share.removeprefix(start).removesuffix(mark + end)
    yield mark + end


def _reference(value: Reference | ObjectPath) -> str:
    if isinstance(value, ObjectPath):
        return f"<VALUE.REFERENCE>{path_xml(value)}</VALUE.REFERENCE>"
    return encoder(value.provider, _AS_REFERENCE)(value.row)


def _embedded(value: Reference | str) -> str:
    if isinstance(value, str):
        return value_xml(value, "string")
    return f"<VALUE>{markup_escape(encoder(value.provider, Shape(Form.INSTANCE))(value.row))}</VALUE>"


class _StringValues(dict[str | None, str]):
    """The XML of each string. Most of a listing's were in the rows just before, so short ones are kept."""

    def __missing__(self, text: str | None) -> str:
        if text is None:
            xml = ""
        elif text.isalnum():
            xml = f"<VALUE>{text}</VALUE>"
        else:
            xml = f"<VALUE>{escape(text)}</VALUE>"
        if len(self) > _MAX_VALUES_KEPT:
            self.clear()
        if len(xml) <= _LONGEST_VALUE_KEPT:
            self[text] = xml
        return xml


_STRING_VALUES = _StringValues()


class _Template:
    """Fixed text and expressions in `row`, which become one function."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._text = ""
        self._names: dict[str, Any] = {}

    def text(self, text: str) -> None:
        self._text += text

    def expression(self, source: str) -> None:
        self._parts += [repr(self._text), source]
        self._text = ""

    def name(self, value: Any) -> str:
        name = f"f{len(self._names)}"
        self._names[name] = value
        return name

    def compile(self) -> Callable[[Any], str]:
        # The source holds only our own expressions and the repr of fixed text.
        function: Callable[[Any], str] = eval(
            f"lambda row: ''.join(({', '.join([*self._parts, repr(self._text)])},))", self._names
        )
        return function


@lru_cache(maxsize=512)
def encoder(provider: Provider[Any], shape: Shape) -> Callable[[Any], str]:
    """The function that writes one of the provider's rows in this shape. Compiled on first use."""
    enclosing, path, has_properties = shape.form.value
    template = _Template()
    if enclosing:
        template.text(f"<{enclosing}>")
    if path in ("INSTANCEPATH", "LOCALINSTANCEPATH"):
        host = None
        if path == "INSTANCEPATH":
            host = shape.host
        template.text(f"<{path}>{namespace_xml(provider.namespace, host)}")
        _write_name(template, provider)
        template.text(f"</{path}>")
    elif path:
        _write_name(template, provider)
    if has_properties:
        _write_properties(template, provider, shape)
    if enclosing:
        template.text(f"</{enclosing}>")
    return template.compile()


def _write_name(template: _Template, provider: Provider[Any]) -> None:
    template.text(f'<INSTANCENAME CLASSNAME="{provider.cim_class.name}">')
    for key in provider.cim_class.keys.values():
        column = provider.backed[key.name]
        template.text(f'<KEYBINDING NAME="{key.name}">')
        if key.type == "reference":
            _write_column(template, column, _reference)
        else:
            template.text(key_value_start(key.type))
            _write_column(template, column, formatter(key.type))
            template.text("</KEYVALUE>")
        template.text("</KEYBINDING>")
    template.text("</INSTANCENAME>")


def _write_column(template: _Template, column: Any, to_text: Callable[[Any], str]) -> None:
    if callable(column):
        template.expression(f"{template.name(to_text)}({template.name(column)}(row))")
    else:
        template.text(to_text(column))


def _write_properties(template: _Template, provider: Provider[Any], shape: Shape) -> None:
    """Those that the provider backs; the others only when they are asked for by name."""
    template.text(f'<INSTANCE CLASSNAME="{provider.cim_class.name}">')
    for lower_name, member in provider.cim_class.properties.items():
        if shape.properties is None:
            is_shown = member.name in provider.backed
        else:
            is_shown = lower_name in shape.properties
        if not is_shown:
            continue
        column = provider.backed.get(member.name)
        start, end = property_tags(member, shape.class_origin)
        template.text(start)
        if not callable(column):
            template.text(member_xml(column, member))
        else:
            template.expression(_value_source(template, member, f"{template.name(column)}(row)"))
        template.text(end)
    template.text("</INSTANCE>")


def _value_source(template: _Template, member: Member, value: str) -> str:
    """An expression for what `member_xml` gives, with the choices made now, and few calls."""
    if member.type == "reference" or member.embedded:
        return f"{template.name(member_xml)}({value}, {template.name(member)})"
    if member.type == "string" and not member.is_array:
        return f"{template.name(_STRING_VALUES)}[{value}]"
    if "int" in member.type:
        text = "v"
    else:
        text = f"{template.name(formatter(member.type))}(v)"
    if member.is_array:
        values = f"''.join([f'<VALUE>{{{text}}}</VALUE>' for v in array])"
        return f"'' if (array := {value}) is None else '<VALUE.ARRAY>' + {values} + '</VALUE.ARRAY>'"
    return f"'' if (v := {value}) is None else f'<VALUE>{{{text}}}</VALUE>'"
