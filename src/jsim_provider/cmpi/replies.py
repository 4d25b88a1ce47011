"""What jsim answers, with each value's CIM type. Values stay the bytes that travelled, for they travel on."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple
from xml.etree import ElementTree

from jsim_provider.client.tables import instance_batches
from jsim_provider.wire.xml_reading import read_namespace

_PROPERTY_START = b"<PROPERTY"
_PLAIN_PROPERTY = re.compile(rb' NAME="(\w+)" TYPE="(\w+)"><VALUE>([^<&]*)</VALUE></PROPERTY>')
_NAME = re.compile(rb"<INSTANCENAME .*</INSTANCENAME>", re.DOTALL)


class Property(NamedTuple):
    """Or a key, or a parameter. Its type is a CIM type, `reference`, or `instance` for an embedded one."""

    name: bytes
    type: bytes
    value: Any  # bytes, a Path, an Instance, a list of one of these, or None
    is_array: bool = False


class Path(NamedTuple):
    """The name of an instance."""

    class_name: bytes
    keys: list[Property]
    namespace: str | None = None


class Instance(NamedTuple):
    """Its keys are among its properties."""

    class_name: bytes
    properties: list[Property]


class Series(NamedTuple):
    """Instances that follow each other and have the same properties, each given by how it differs from `model`.

    Most of a job's values are its neighbour's too, and a server copies an instance much faster than it sets them.
    """

    model: Instance
    differences: list[list[Property]]

    def whole(self, different: list[Property]) -> Instance:
        """The instance that has these differences."""
        properties = {each.name: each for each in (*self.model.properties, *different)}
        return Instance(self.model.class_name, list(properties.values()))


class _Unread(NamedTuple):
    head: bytes  # holds its path
    start_tag: bytes
    properties: list[bytes]  # each without _PROPERTY_START


def read_path(element: ElementTree.Element) -> Path:
    """An INSTANCENAME, alone or inside a path."""
    if element.tag != "INSTANCENAME":
        namespace, name = element
        return read_path(name)._replace(namespace=read_namespace(namespace))
    keys = []
    for binding in element:
        content = binding[0]
        cim_type = content.get("TYPE", "reference")
        keys.append(Property(binding.attrib["NAME"].encode(), cim_type.encode(), _read_value(content, cim_type)))
    return Path(element.attrib["CLASSNAME"].encode(), keys)


def _read_value(element: ElementTree.Element, cim_type: str) -> Any:
    if element.tag in ("VALUE.ARRAY", "VALUE.REFARRAY"):
        return [_read_value(each, cim_type) for each in element]
    if element.tag == "VALUE.REFERENCE":
        return read_path(element[0])
    text = element.text or ""
    if cim_type == "instance":
        return read_instance(ElementTree.fromstring(text))
    return text.encode()


def read_property(element: ElementTree.Element) -> Property:
    """Any kind of PROPERTY, a PARAMVALUE or a RETURNVALUE."""
    cim_type = element.get("TYPE") or element.get("PARAMTYPE") or "reference"
    if element.get("EmbeddedObject"):
        cim_type = "instance"
    value = None
    if len(element):
        value = _read_value(element[-1], cim_type)
    is_array = element.tag == "PROPERTY.ARRAY" or isinstance(value, list)
    return Property(element.get("NAME", "").encode(), cim_type.encode(), value, is_array)


def read_instance(element: ElementTree.Element) -> Instance:
    """An INSTANCE."""
    return Instance(element.attrib["CLASSNAME"].encode(), [read_property(each) for each in element])


def _cut_property(xml: bytes) -> Property:
    plain = _PLAIN_PROPERTY.fullmatch(xml)
    if plain:
        return Property(*plain.groups())  # type: ignore[arg-type]
    return read_property(ElementTree.fromstring(_PROPERTY_START + xml))


def _keys(unread: _Unread) -> list[Property]:
    name = _NAME.search(unread.head)
    if name is None:
        return []
    return read_path(ElementTree.fromstring(name[0])).keys


def _split(batch: bytes) -> Iterator[_Unread]:
    """Text in XML has no `<` of its own, so tags can be found without a parser."""
    for xml in batch.split(b"</INSTANCE>")[:-1]:
        head, _, body = xml.rpartition(b"<INSTANCE ")
        start_tag, *properties = body.split(_PROPERTY_START)
        yield _Unread(head, start_tag, properties)


def _whole(unread: _Unread) -> Instance:
    class_name = unread.start_tag.split(b'"')[1]
    properties = [_cut_property(each) for each in unread.properties]
    names = {each.name for each in properties}
    return Instance(class_name, properties + [key for key in _keys(unread) if key.name not in names])


def _series(neighbours: list[_Unread]) -> Iterator[Series]:
    first = neighbours[0]
    model = _whole(first)
    names = {each.name for each in model.properties[: len(first.properties)]}
    keys_left_out = model.properties[len(first.properties) :]
    known = frozenset(first.properties)
    differences = []
    for unread in neighbours:
        different = [_cut_property(each) for each in unread.properties if each not in known]
        if not all(each.name in names for each in different):  # static instances need not have the same properties
            yield Series(_whole(unread), [[]])
            continue
        if keys_left_out:
            different += [key for key in _keys(unread) if key.name not in names and key not in keys_left_out]
        differences.append(different)
    yield Series(model, differences)


def read_series(pieces: Iterable[bytes]) -> Iterator[Series]:
    """The instances of a reply, as it arrives."""
    for batch in instance_batches(pieces):
        for _, neighbours in groupby(_split(batch), key=lambda each: (each.start_tag, len(each.properties))):
            yield from _series(list(neighbours))
