"""Values, paths and instances from XML elements, lxml's or the standard library's."""

from collections.abc import Iterable
from typing import Any

from jsim_provider.errors import InvalidError
from jsim_provider.wire.values import Instance, ObjectPath, parse_scalar
from jsim_provider.wire.xml_text import from_wire

Element = Any


class NotCimXmlError(InvalidError):
    """Well-formed XML that the DTD does not allow."""


def required(element: Element, name: str) -> str:
    """The value of an attribute that the DTD demands. Raises NotCimXmlError if it is missing."""
    value: str | None = element.get(name)
    if value is None:
        raise NotCimXmlError(f"{element.tag} lacks its {name} attribute")
    return value


def children(element: Element, count: int) -> Any:
    """The child elements. Raises NotCimXmlError unless there are exactly `count`."""
    if len(element) != count:
        raise NotCimXmlError(f"{element.tag} must have {count} child elements, not {len(element)}")
    return element[:]


def expect(element: Element, *tags: str) -> Element:
    """The element itself. Raises NotCimXmlError unless it has one of these tags."""
    if element.tag not in tags:
        raise NotCimXmlError(f"Expected {' or '.join(tags)}, not {str(element.tag)[:80]}")
    return element


def read_namespace(element: Element) -> str:
    """The namespace of a NAMESPACEPATH or a LOCALNAMESPACEPATH. Any host is ignored."""
    if element.tag == "NAMESPACEPATH":
        element = children(element, 2)[1]
    return "/".join([required(part, "NAME") for part in expect(element, "LOCALNAMESPACEPATH")])


def read_path(element: Element) -> ObjectPath:
    """Any of the DTD's names and paths. Keys stay text, and a lone unnamed key is under the empty name."""
    tag = element.tag
    if tag == "INSTANCENAME":
        keys = {}
        for binding in element:
            if binding.tag == "KEYBINDING":
                keys[required(binding, "NAME")] = read_value(children(binding, 1)[0])
            else:
                keys[""] = read_value(binding)
        return ObjectPath(required(element, "CLASSNAME"), keys)
    if tag == "CLASSNAME":
        return ObjectPath(required(element, "NAME"))
    namespace, name = children(expect(element, "LOCALINSTANCEPATH", "INSTANCEPATH", "LOCALCLASSPATH", "CLASSPATH"), 2)
    path = read_path(name)
    return ObjectPath(path.class_name, path.keys, read_namespace(namespace))


def read_value(element: Element, cim_type: str = "string") -> Any:
    """A scalar is left as text unless its type is given."""
    tag = element.tag
    if tag == "VALUE" or tag == "KEYVALUE":
        if len(element):
            raise NotCimXmlError(f"{tag} may hold only text")
        text = from_wire(element.text or "")
        if cim_type == "string":
            return text
        return parse_scalar(text, cim_type)
    if tag == "VALUE.ARRAY" or tag == "VALUE.REFARRAY":
        return [read_value(each, cim_type) for each in element]
    if tag == "VALUE.NULL":
        return None
    if tag == "VALUE.REFERENCE" or tag == "OBJECTPATH":
        return read_path(children(element, 1)[0])
    if tag == "INSTANCE":
        return read_instance(element)
    if tag == "VALUE.NAMEDINSTANCE":
        name, instance = children(element, 2)
        return read_instance(instance)._replace(path=read_path(name))
    if tag == "CLASS" or tag == "QUALIFIER.DECLARATION":
        return element  # read by the operation that takes it
    return read_path(element)


def read_instance(element: Element, typed: bool = False) -> Instance:
    """An INSTANCE, without its qualifiers. Values stay text, unless `typed` has each read as its TYPE says."""
    properties = (each for each in expect(element, "INSTANCE") if each.tag != "QUALIFIER")
    type_attribute = None
    if typed:
        type_attribute = "TYPE"
    return Instance(required(element, "CLASSNAME"), read_named(properties, type_attribute))


def read_named(elements: Iterable[Element], type_attribute: str | None = None) -> dict[str, Any]:
    """Properties or parameters by name. One without a value is NULL."""
    values: dict[str, Any] = {}
    seen = set()
    for element in elements:
        name = required(element, "NAME")
        lower = name.lower()
        if lower in seen:
            raise InvalidError(f"{name[:256]} is given twice")
        seen.add(lower)
        values[name] = None
        if not len(element):
            continue
        content = element[-1]
        if content.tag == "QUALIFIER":
            continue
        cim_type = "string"
        if type_attribute:
            cim_type = element.get(type_attribute, "string")
        values[name] = read_value(content, cim_type)
    return values
