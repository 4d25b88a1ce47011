"""What a change to a class means for the static instances that depend on it."""

from typing import Any

from jsim_provider.cim.broker import Broker
from jsim_provider.cim.declaring import type_name
from jsim_provider.cim.schema import CimClass, Member
from jsim_provider.cim.static import StaticProvider, StaticRow
from jsim_provider.errors import RefusedError
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.values import ObjectPath


def carried_over(
    broker: Broker, namespace: str, changed: CimClass, successor: StaticProvider | None
) -> list[StaticRow]:
    """The instances of a class as they are after a change to it. A new property has its default."""
    current = broker.schema_of(namespace).classes.get(changed.name.lower())
    if current is None:
        return []
    keeps_paths = _key_types(current) == _key_types(changed)
    if not keeps_paths:
        require_no_reference_to(broker, namespace, current)
    provider = broker.static.get((namespace, current.name.lower()))
    if provider is None or not provider.by_number:
        return []
    if successor is None or not keeps_paths:
        raise CimError(
            Status.CLASS_HAS_INSTANCES, f"{current.name} has instances, so it must keep its keys and stay concrete"
        )
    rows = []
    for row in provider.by_number.values():
        values = {}
        for lower_name, member in current.properties.items():
            value = row.values[member.name]
            new = changed.properties.get(lower_name)
            if value is not None and not (new and _still_fits(broker, value, member, new)):
                raise CimError(
                    Status.CLASS_HAS_INSTANCES,
                    f"An instance of {current.name} would lose its value of {member.name}; set that to NULL first",
                )
            if new:
                values[new.name] = value
        rows.append(StaticRow(row.number, successor.with_defaults(values)))
    return rows


def _key_types(cim_class: CimClass) -> list[tuple[str, str]]:
    return [(key.name, key.type) for key in cim_class.keys.values()]


def _still_fits(broker: Broker, value: Any, old: Member, new: Member) -> bool:
    if type_name(old) != type_name(new) or old.embedded != new.embedded:
        return False
    if isinstance(value, ObjectPath):
        target = broker.schema_of(value.namespace or "").require(value.class_name)
        return target.isa(new.reference_class or "")
    return True


def require_no_reference_to(broker: Broker, namespace: str, cim_class: CimClass) -> None:
    """Refuse while a static association holds a path of this class, which could not be read without it."""
    for provider in broker.static.values():
        if not provider.cim_class.references:
            continue
        for row in provider.by_number.values():
            if any(_is_of(value, namespace, cim_class) for value in row.values.values()):
                holder = f"{provider.namespace}:{provider.cim_class.name}"
                raise RefusedError(f"An instance of {holder} refers to a {cim_class.name}; delete that first")


def _is_of(value: Any, namespace: str, cim_class: CimClass) -> bool:
    if not isinstance(value, ObjectPath):
        return False
    if value.namespace == namespace and value.class_name.lower() == cim_class.name.lower():
        return True
    return any(_is_of(key, namespace, cim_class) for key in (value.keys or {}).values())
