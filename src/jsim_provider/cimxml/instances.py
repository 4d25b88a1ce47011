"""Rows as XML, through a function compiled for each class and form, with all that is constant folded in."""

from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from typing import Any, NamedTuple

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
    to_xml = _reference if member.type == "reference" else _embedded
    if not member.is_array:
        return to_xml(value)
    tag = "VALUE.REFARRAY" if member.type == "reference" else "VALUE.ARRAY"
    return f"<{tag}>{''.join(map(to_xml, value))}</{tag}>"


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
        xml = "" if text is None else f"<VALUE>{text if text.isalnum() else escape(text)}</VALUE>"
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
    enclosing, path, has_properties = shape.form.value
    template = _Template()
    if enclosing:
        template.text(f"<{enclosing}>")
    if path in ("INSTANCEPATH", "LOCALINSTANCEPATH"):
        template.text(f"<{path}>{namespace_xml(provider.namespace, shape.host if path == 'INSTANCEPATH' else None)}")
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
        is_reference = key.type == "reference"
        to_text: Callable[[Any], str] = _reference if is_reference else formatter(key.type)
        template.text(f'<KEYBINDING NAME="{key.name}">{"" if is_reference else key_value_start(key.type)}')
        if callable(column):
            template.expression(f"{template.name(to_text)}({template.name(column)}(row))")
        else:
            template.text(to_text(column))
        template.text("</KEYBINDING>" if is_reference else "</KEYVALUE></KEYBINDING>")
    template.text("</INSTANCENAME>")


def _write_properties(template: _Template, provider: Provider[Any], shape: Shape) -> None:
    """Those that the provider backs; the others only when they are asked for by name."""
    template.text(f'<INSTANCE CLASSNAME="{provider.cim_class.name}">')
    for lower_name, member in provider.cim_class.properties.items():
        if not (member.name in provider.backed if shape.properties is None else lower_name in shape.properties):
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
    text = "v" if "int" in member.type else f"{template.name(formatter(member.type))}(v)"
    if member.is_array:
        values = f"''.join([f'<VALUE>{{{text}}}</VALUE>' for v in array])"
        return f"'' if (array := {value}) is None else '<VALUE.ARRAY>' + {values} + '</VALUE.ARRAY>'"
    return f"'' if (v := {value}) is None else f'<VALUE>{{{text}}}</VALUE>'"
