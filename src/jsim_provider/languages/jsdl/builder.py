"""Adds elements to a JSDL document, within what XML and OGF's schemas allow."""

import re
from functools import cache
from typing import Literal
from urllib.parse import quote

from lxml import etree

from jsim_provider.batch.sweep import Path
from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.languages.jsdl.fields import JSIM
from jsim_provider.languages.jsdl.reader import JSDL
from jsim_provider.languages.reading import PADDING, XML_SPACE, Element, local_name, namespace_of

NAMESPACES = {
    "jsdl": JSDL,
    "posix": f"{JSDL}-posix",
    "spmd": "http://schemas.ogf.org/jsdl/2007/02/jsdl-spmd",
    "sweep": "http://schemas.ogf.org/jsdl/2009/03/sweep",
    "func": "http://schemas.ogf.org/jsdl/2009/03/sweep/functions",
    "file": "http://schemas.ogf.org/jsdl/2009/03/file-sweep",
    "ac": "http://schemas.ogf.org/hpcp/2007/11/ac",
    "wsse": "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd",
    "sdl": "http://schemas.ggf.org/jsdl/2009/11/jsdl-sdl",
    "net": "http://xtreemos.org/schemas/jsdl/net/200805",
    "jsim": JSIM,
}
_TAKE_XML_SPACE = frozenset(NAMESPACES[prefix] for prefix in ("posix", "func", "wsse", "sdl", "jsim"))
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class Builder:
    """A JSDL document in the making. Tags and attributes are written `prefix:name`, with NAMESPACES' prefixes."""

    def __init__(self) -> None:
        self.root = etree.Element(qualified("jsdl:JobDefinition"), nsmap=NAMESPACES)
        self.elements: dict[Path, Element] = {}  # those that a sweep may change

    def section(self, parent: Element, tag: str, /, **attributes: object) -> Element:
        """Append an element to be filled. Attributes that are None are left out."""
        element = etree.SubElement(parent, qualified(tag))
        for key, value in attributes.items():
            if value is not None:
                element.set(qualified(key), as_text(value))
        return element

    def put(self, parent: Element, tag: str, value: object, path: Path = (), /, **attributes: object) -> None:
        """Append an element that holds a value, unless that is None.

        `path` is where the value is in the spec, by which a sweep finds the element.
        """
        if value is not None:
            element = self.section(parent, tag, **attributes)
            set_text(element, as_text(value))
            if path:
                self.elements[path] = element

    def put_each(self, parent: Element, tag: str, values: tuple[object, ...], path: Path = ()) -> None:
        """Append an element for each value. `path` is where the tuple is in the spec, if a sweep may change it."""
        for index, value in enumerate(values):
            if path:
                self.put(parent, tag, value, (*path, index))
            else:
                self.put(parent, tag, value)


def qualified(name: str) -> str:
    """`prefix:name` in lxml's form, `{namespace}name`. A name with no prefix stays as it is."""
    prefix, _, local = name.rpartition(":")
    if not prefix:
        return local
    return f"{{{NAMESPACES[prefix]}}}{local}"


def as_text(value: object) -> str:
    """The nearest that XML can hold. Where that is not exact, the writer adds a Field."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return _NOT_XML.sub("\ufffd", str(value))


def set_text(element: Element, text: str) -> None:
    """Give an element this text, or a percent-encoded stand-in where its schema would not take it."""
    name = local_name(element)
    if text.strip(PADDING) != text:
        if namespace_of(element) in _TAKE_XML_SPACE:
            element.set(XML_SPACE, "preserve")
        elif name == "FileName" or not text.strip(PADDING):  # without its padding it might be invalid
            text = quote(text)
    if name in ("URI", "SPMDVariation") and not _has_type(text, "anyURI"):
        text = quote(text, safe="")
    element.text = text


def nc_name(name: str | None) -> str | None:
    """The name if the schemas take it where they want an NCName, and a stand-in otherwise."""
    if name is None or _has_type(name, "NCName"):
        return name
    return f"_{name.encode().hex()}"


def drop_if_empty(element: Element) -> None:
    """Take a section out of the document again if nothing was put in it."""
    parent = element.getparent()
    if not len(element) and parent is not None:
        parent.remove(element)


def _has_type(text: str, type: Literal["anyURI", "NCName"]) -> bool:
    probe = etree.Element("probe")
    probe.text = as_text(text)
    return probe.text == text.strip() and _schema(type).validate(probe)


@cache
def _schema(type: str) -> etree.XMLSchema:
    namespace = "http://www.w3.org/2001/XMLSchema"
    return etree.XMLSchema(parse_xml(f'<schema xmlns="{namespace}"><element name="probe" type="{type}"/></schema>'))
