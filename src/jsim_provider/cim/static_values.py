"""The values of static instances: typed by their class, and given back as they were written."""

from collections.abc import Hashable
from typing import Any

from lxml import etree

from jsim_provider.cim.provider import ObjectManager, Reference, Values
from jsim_provider.cim.schema import CimClass, Member
from jsim_provider.errors import InvalidError
from jsim_provider.formats.safe_xml import parse_xml
from jsim_provider.wire.values import ObjectPath, TypedKeys, coerce_exactly, format_datetime

# The object manager takes other spellings of these keys, and of those that end in CreationClassName.
_HOST_KEYS = ("SystemName", "CSName")


def typed_value(broker: ObjectManager, namespace: str, member: Member, raw: Any) -> Any:
    """What a request holds, as a value of this property. A reference's target need not exist."""
    value = coerce_exactly(member.name, raw, member.type, member.is_array)
    if isinstance(value, ObjectPath):
        return _typed_path(broker, namespace, member, value)
    if value is not None and member.embedded:
        check_embedded(member, value)
    return value


def typed_keys(broker: ObjectManager, namespace: str, cim_class: CimClass, raw: Values) -> TypedKeys:
    """The keys of a path, under the names that the class gives them."""
    given = {name.lower(): value for name, value in raw.items()}
    if given.keys() != cim_class.keys.keys() or None in given.values():
        names = ", ".join(each.name for each in cim_class.keys.values())
        raise InvalidError(f"A path of {cim_class.name} has the keys {names}")
    values = {key.name: typed_value(broker, namespace, key, given[name]) for name, key in cim_class.keys.items()}
    return _keys_of(cim_class, values)


def _keys_of(cim_class: CimClass, values: Values) -> TypedKeys:
    return TypedKeys(values, {key.name: key.type for key in cim_class.keys.values()})


def _typed_path(broker: ObjectManager, namespace: str, member: Member, path: ObjectPath) -> ObjectPath:
    namespace = broker.namespace(path.namespace or namespace)
    target = broker.schema_of(namespace).classes.get(path.class_name.lower())
    if target is None or path.keys is None or not target.isa(member.reference_class or ""):
        raise InvalidError(f"{member.name} must refer to an instance of {member.reference_class} or of a subclass")
    return ObjectPath(target.name, typed_keys(broker, namespace, target, path.keys), namespace)


def check_embedded(member: Member, value: str | list[str]) -> None:
    """Refuse text that is no embedded object. Clients parse it, so it would fail every listing that it is in."""
    allowed = ["INSTANCE"]
    if member.embedded == "object":
        allowed.append("CLASS")
    texts = value
    if isinstance(value, str):
        texts = [value]
    for text in texts:
        try:
            tag = parse_xml(text.encode()).tag
        except (etree.XMLSyntaxError, UnicodeError):
            tag = None
        if tag not in allowed:
            raise InvalidError(f"{member.name} must hold an embedded {member.embedded}")


def path_of(instance: Reference) -> ObjectPath:
    """Its own path, with the type of each key."""
    provider, row = instance
    values = {}
    for key in provider.cim_class.keys.values():
        value = provider.read(row, key.name)
        if isinstance(value, Reference):
            value = path_of(value)
        values[key.name] = value
    return ObjectPath(provider.cim_class.name, _keys_of(provider.cim_class, values), provider.namespace)


def as_requested(path: ObjectPath) -> ObjectPath:
    """A typed path with its keys as text, as a request has them."""
    types = getattr(path.keys, "types", {})  # a path that an added provider wrote has none
    keys: Values = {}
    for name, value in (path.keys or {}).items():
        if isinstance(value, ObjectPath):
            keys[name] = as_requested(value)
        elif types.get(name) == "datetime":
            keys[name] = format_datetime(value)
        else:
            keys[name] = str(value)
    return path._replace(keys=keys)


def hashable(value: Any) -> Hashable:
    """A key's value in a form that can index a mapping."""
    if isinstance(value, ObjectPath):
        keys = tuple(hashable(each) for each in (value.keys or {}).values())
        return value.namespace, value.class_name.lower(), keys
    key: Hashable = value
    return key


def likeness(path: ObjectPath) -> Hashable:
    """The same for every path that may lead to one instance, such as those with the name of a superclass."""
    keys = []
    for name, value in (path.keys or {}).items():
        if isinstance(value, ObjectPath):
            keys.append(likeness(value))
        elif name not in _HOST_KEYS and not name.endswith("CreationClassName"):
            keys.append(value)
    return path.namespace, tuple(keys)
