"""The server's CMPI objects: read into plain values, and made from jsim's replies."""

import struct
from collections.abc import Callable, Iterable
from typing import Any

from _jsim_cmpi import ffi, lib

from jsim_provider.client.connection import NAMESPACE, instance_xml
from jsim_provider.cmpi.replies import Instance, Path, Property
from jsim_provider.errors import InvalidError, RefusedError
from jsim_provider.wire.values import ObjectPath
from jsim_provider.wire.xml_text import from_wire

Pointer = Any

_VALUE_BYTES = ffi.sizeof("CMPIValue")
_NO_VALUE = lib.CMPI_nullValue | lib.CMPI_notFound | lib.CMPI_badValue
# How a CMPIValue holds each type that is a number, as `struct` says it.
_NUMBERS = {
    b"boolean": (lib.CMPI_boolean, "B"),
    b"char16": (lib.CMPI_char16, "H"),
    b"uint8": (lib.CMPI_uint8, "B"),
    b"uint16": (lib.CMPI_uint16, "H"),
    b"uint32": (lib.CMPI_uint32, "I"),
    b"uint64": (lib.CMPI_uint64, "Q"),
    b"sint8": (lib.CMPI_sint8, "b"),
    b"sint16": (lib.CMPI_sint16, "h"),
    b"sint32": (lib.CMPI_sint32, "i"),
    b"sint64": (lib.CMPI_sint64, "q"),
    b"real32": (lib.CMPI_real32, "f"),
    b"real64": (lib.CMPI_real64, "d"),
}
_FORMATS = dict(_NUMBERS.values())
_TYPES = {
    **{name: code for name, (code, _) in _NUMBERS.items()},
    b"string": lib.CMPI_string,
    b"datetime": lib.CMPI_dateTime,
    b"reference": lib.CMPI_ref,
    b"instance": lib.CMPI_instance,
}
_PARSERS: dict[bytes, Callable[[bytes], float]] = {
    b"boolean": lambda text: text == b"TRUE",
    b"char16": lambda text: ord(text.decode()),
    b"real32": float,
    b"real64": float,
}


def text(characters: Pointer) -> str | None:
    """A C string. Servers pass NULL or an empty one for a parameter that was left out."""
    if not characters:
        return None
    return from_wire(ffi.string(characters).decode(errors="surrogateescape")) or None


def names(strings: Pointer) -> list[str] | None:
    """A property list, which ends with NULL."""
    if not strings:
        return None
    found: list[str] = []
    while strings[len(found)]:
        found.append(text(strings[len(found)]) or "")
    return found


def check(status: int, what: str) -> None:
    """Raises RefusedError unless the server has done it."""
    if status:
        raise RefusedError(f"The WBEM server did not take {what} (CMPI status {status})")


class Objects:
    """For one call, in the server's `namespace`. What it makes lasts until `release`, or else until the call ends."""

    def __init__(self, broker: Pointer, namespace: str) -> None:
        self._broker = broker
        self._namespace = namespace
        self._made: list[Pointer] = []

    # From the server

    def read_path(self, path: Pointer) -> ObjectPath:
        """One with no key is a class's. The server's namespace for our classes reads as jsim's own."""
        declared = self._read_all(path, lib.count_keys, lib.get_key)
        keys = {name: value for name, value in declared.items() if value is not None}
        namespace = text(lib.namespace_of(path))
        if namespace and namespace.lower() == self._namespace.lower():
            namespace = None
        return ObjectPath(text(lib.class_of(path)) or "", keys or None, namespace)

    def read_properties(self, instance: Pointer) -> dict[str, Any]:
        """As text, lists and paths."""
        return self._read_all(instance, lib.count_properties, lib.get_property)

    def read_arguments(self, arguments: Pointer) -> dict[str, Any]:
        """As `read_properties`."""
        return self._read_all(arguments, lib.count_arguments, lib.get_argument)

    def _read_all(self, owner: Pointer, count: Callable[..., int], get: Callable[..., Pointer]) -> dict[str, Any]:
        data = ffi.new("CMPIData *")
        values = {}
        for index in range(count(owner)):
            name = text(get(owner, index, data)) or ""
            values[name] = self._read_value(data)
        return values

    def _read_value(self, data: Pointer) -> Any:
        if data.state & _NO_VALUE:
            return None
        value = ffi.addressof(data, "value")
        if data.type in _FORMATS:
            (number,) = struct.unpack_from(_FORMATS[data.type], ffi.buffer(value))
            if data.type == lib.CMPI_boolean:
                return str(bool(number)).upper()
            if data.type == lib.CMPI_char16:
                return chr(number)
            return str(number)
        pointer = ffi.cast("void **", value)[0]
        if not pointer:
            return None
        return self._read_object(pointer, data.type)

    def _read_object(self, pointer: Pointer, cmpi_type: int) -> Any:
        if cmpi_type & lib.CMPI_ARRAY:
            data = ffi.new("CMPIData *")
            elements = []
            for index in range(lib.count_elements(pointer)):
                lib.get_element(pointer, index, data)
                elements.append(self._read_value(data))
            if None in elements:
                raise InvalidError("An array may not hold NULL")
            return elements
        if cmpi_type == lib.CMPI_string:
            return text(lib.text_of(pointer)) or ""
        if cmpi_type == lib.CMPI_chars:
            return text(ffi.cast("char *", pointer)) or ""
        if cmpi_type == lib.CMPI_dateTime:
            return text(lib.datetime_text(pointer))
        if cmpi_type == lib.CMPI_ref:
            return self.read_path(pointer)
        if cmpi_type == lib.CMPI_instance:
            return instance_xml(self.read_path(lib.path_of(pointer)).class_name, self.read_properties(pointer))
        raise InvalidError(f"The CMPI type {cmpi_type} is not one that CIM has")

    # For the server

    def keep(self, pointer: Pointer, what: bytes) -> Pointer:
        """Something that the server has just made. Raises RefusedError if it has not."""
        if not pointer:
            raise RefusedError(f"The WBEM server can't make {what.decode()}; does it have jsim's present classes?")
        self._made.append(pointer)
        return pointer

    def release(self) -> None:
        """Free all that was made, so that a long listing does not pile up."""
        while self._made:
            lib.release(self._made.pop())

    def path(self, path: Path) -> Pointer:
        """A CMPIObjectPath."""
        namespace = self._namespace
        if path.namespace not in (None, NAMESPACE):
            namespace = path.namespace
        made = self.keep(lib.new_path(self._broker, namespace.encode(), path.class_name), path.class_name)
        self.set_all(lib.set_key, made, path.keys)
        return made

    def instance(self, instance: Instance, property_list: Pointer = None) -> Pointer:
        """A CMPIInstance. The server makes its path from its keys."""
        path = self.path(Path(instance.class_name, []))
        made = self.keep(lib.new_instance(self._broker, path), instance.class_name)
        if property_list:
            check(lib.set_property_filter(made, property_list), "the property list")
        self.set_all(lib.set_property, made, instance.properties)
        return made

    def set_all(self, setter: Callable[..., int], owner: Pointer, properties: Iterable[Property]) -> None:
        """NULL is set too, or the property would have its default."""
        for each in properties:
            status = setter(owner, each.name, *self.value(each))
            if status:
                check(status, f"the value of {each.name.decode()}")

    def value(self, given: Property) -> tuple[Pointer, int]:
        """A pointer to a CMPIValue, and its type."""
        _, cim_type, value, is_array = given
        if is_array:
            return self._array(value, cim_type), _TYPES[cim_type] | lib.CMPI_ARRAY
        if value is None:
            return ffi.NULL, _TYPES[cim_type]
        if cim_type == b"string":
            return value, lib.CMPI_chars
        return self._scalar(value, cim_type), _TYPES[cim_type]

    def _array(self, elements: list[Any] | None, cim_type: bytes) -> Pointer:
        if elements is None:
            return ffi.NULL
        cmpi_type = _TYPES[cim_type]
        array = self.keep(lib.new_array(self._broker, len(elements), cmpi_type), b"an array")
        for index, element in enumerate(elements):
            check(lib.set_element(array, index, self._scalar(element, cim_type), cmpi_type), "an array's element")
        return ffi.new("void *[2]", [array])

    def _scalar(self, value: Any, cim_type: bytes) -> Pointer:
        if cim_type in _NUMBERS:
            number = _PARSERS.get(cim_type, int)(value)
            return struct.pack(_NUMBERS[cim_type][1], number).ljust(_VALUE_BYTES, b"\0")
        if cim_type == b"datetime":
            made = self.keep(lib.new_datetime(self._broker, value), value)
        elif cim_type == b"string":
            made = self.keep(lib.new_string(self._broker, value), b"a string")
        elif cim_type == b"reference":
            made = self.path(value)
        else:
            made = self.instance(value)
        return ffi.new("void *[2]", [made])
