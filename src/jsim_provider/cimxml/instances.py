"""Rows as XML, through a function compiled for each class and form, with all that is constant folded in."""

from collections.abc import Callable, Iterator
from enum import Enum
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from msgspec import Struct

from jsim_provider.cim.chains import Between, Steps, chain, row_writer, steps_of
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

    __hash__ = object.__hash__  # Enum's own is slow, and every answer looks up its shape

    def __init__(self, enclosing: str | None, path: str | None, has_properties: bool) -> None:
        self.enclosing = enclosing
        self.path = path
        self.has_properties = has_properties


class Shape(Struct, frozen=True):
    """All that decides how a row is written. Encoders and encoded pages are cached under it."""

    form: Form
    properties: frozenset[str] | None = None  # in lower case
    class_origin: bool = False
    host: str | None = None  # for a form with INSTANCEPATH


_AS_REFERENCE = Shape(Form.REFERENCE)
_IN_VALUE = Between("<VALUE>", "</VALUE>")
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


class Slot(NamedTuple):
    """A place in a row's XML that differs from row to row."""

    name: str  # the property's, with "key " before it in a path
    read: Callable[[Any], Any]  # from the row
    to_xml: Callable[[Any], str]  # of what was read


@lru_cache(maxsize=512)
def layout(provider: Provider[Any], shape: Shape) -> tuple[bytes | Slot, ...]:
    """A row of the provider in this shape: fixed text and slots by turns."""
    parts: list[bytes | Slot] = []
    text = ""
    for part in _parts(provider, shape):
        if isinstance(part, Slot):
            parts += [text.encode(), part]
            text = ""
        else:
            text += part
    return (*parts, text.encode())


@lru_cache(maxsize=512)
def encoder(provider: Provider[Any], shape: Shape) -> Callable[[Any], str]:
    """The function that writes one of the provider's rows in this shape. Compiled on first use."""
    parts: list[str | Steps] = []
    for part in layout(provider, shape):
        if isinstance(part, Slot):
            parts.append(steps_of(part.read, part.to_xml))
        else:
            parts.append(part.decode())
    return row_writer(parts)


def _parts(provider: Provider[Any], shape: Shape) -> Iterator[str | Slot]:
    enclosing = shape.form.enclosing
    path = shape.form.path
    if enclosing:
        yield f"<{enclosing}>"
    if path in ("INSTANCEPATH", "LOCALINSTANCEPATH"):
        host = None
        if path == "INSTANCEPATH":
            host = shape.host
        yield f"<{path}>{namespace_xml(provider.namespace, host)}"
        yield from _name_parts(provider)
        yield f"</{path}>"
    elif path:
        yield from _name_parts(provider)
    if shape.form.has_properties:
        yield from _property_parts(provider, shape)
    if enclosing:
        yield f"</{enclosing}>"


def _name_parts(provider: Provider[Any]) -> Iterator[str | Slot]:
    yield f'<INSTANCENAME CLASSNAME="{provider.cim_class.name}">'
    for key in provider.cim_class.keys.values():
        column = provider.backed[key.name]
        yield f'<KEYBINDING NAME="{key.name}">'
        if key.type == "reference":
            yield _text_or_slot(f"key {key.name}", column, _reference)
        else:
            yield key_value_start(key.type)
            yield _text_or_slot(f"key {key.name}", column, formatter(key.type))
            yield "</KEYVALUE>"
        yield "</KEYBINDING>"
    yield "</INSTANCENAME>"


def _property_parts(provider: Provider[Any], shape: Shape) -> Iterator[str | Slot]:
    """Those that the provider backs; the others only when they are asked for by name."""
    yield f'<INSTANCE CLASSNAME="{provider.cim_class.name}">'
    for lower_name, member in provider.cim_class.properties.items():
        if shape.properties is None:
            is_shown = member.name in provider.backed
        else:
            is_shown = lower_name in shape.properties
        if is_shown:
            start, end = property_tags(member, shape.class_origin)
            yield start
            yield _text_or_slot(member.name, provider.backed.get(member.name), _value_writer(member))
            yield end
    yield "</INSTANCE>"


def _text_or_slot(name: str, column: Any, to_xml: Callable[[Any], str]) -> str | Slot:
    if callable(column):
        return Slot(name, column, to_xml)
    return to_xml(column)


def _value_writer(member: Member) -> Callable[[Any], str]:
    """What `member_xml` does for this member, with the choices made now."""
    if member.type == "reference" or member.embedded:
        return partial(member_xml, member=member)
    return _plain_writer(member.type, member.is_array)


@cache
def _plain_writer(cim_type: str, is_array: bool) -> Callable[[Any], str]:
    to_text = formatter(cim_type)

    def write_array(values: Any) -> str:
        texts = list(map(to_text, values))
        if not texts:
            return "<VALUE.ARRAY></VALUE.ARRAY>"
        return f"<VALUE.ARRAY><VALUE>{'</VALUE><VALUE>'.join(texts)}</VALUE></VALUE.ARRAY>"

    if is_array:
        return chain(write_array, null="")
    if cim_type == "string":
        return _STRING_VALUES.__getitem__
    if "int" in cim_type:
        return chain(_IN_VALUE, null="")
    return chain(to_text, _IN_VALUE, null="")
