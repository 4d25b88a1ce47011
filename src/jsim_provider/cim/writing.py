"""Creating and modifying instances, and invoking methods: checked against the class, then passed on."""

from collections.abc import Collection
from typing import Any, NamedTuple

from jsim_provider.cim.association import Association
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.checking import checked, checked_in_turns
from jsim_provider.cim.provider import Provider, Reference, Request, Values
from jsim_provider.cim.schema import CimClass, Member
from jsim_provider.cim.static import StaticProvider
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.wire.status import CimError, Status
from jsim_provider.wire.values import Instance, ObjectPath, coerce


class MethodResult(NamedTuple):
    """What a method gave, checked against its declaration: the return value and the output parameters."""

    method: Member
    value: Any
    outputs: Values


def _typed(
    broker: Broker,
    request: Request,
    provider: Provider[Any],
    raw: Values,
    *,
    members: dict[str, Member],
    if_unknown: str,
) -> Values:
    """Under the names that the MOF gives, with references resolved."""
    values = {}
    for name, given in raw.items():
        member = members.get(name.lower())
        if member is None:
            raise InvalidError(f"{if_unknown} {name[:256]}")
        value = coerce(member.name, given, member.type, member.is_array)
        if member.type == "reference":
            value = _resolved(broker, request, provider.namespace, value)
        values[member.name] = value
    return values


def _resolved(broker: Broker, request: Request, namespace: str, value: ObjectPath | list[ObjectPath] | None) -> Any:
    if value is None:
        return None
    if isinstance(value, list):
        return [broker.require(request, namespace, path) for path in value]
    return broker.require(request, namespace, value)


def _typed_properties(broker: Broker, request: Request, provider: Provider[Any], raw: Values) -> Values:
    cim_class = provider.cim_class
    return _typed(
        broker, request, provider, raw, members=cim_class.properties, if_unknown=f"{cim_class.name} has no property"
    )


async def create_instance(broker: Broker, request: Request, namespace: str, instance: Instance) -> Reference:
    """The provider gets the properties that are not NULL, less the keys whose value it fixes itself."""
    static = broker.static.get((namespace, instance.class_name.lower()))
    if static:
        return Reference(static, await static.create(request, instance.properties))
    provider = broker.provider_of(namespace, instance.class_name)
    values = {}
    for name, value in _typed_properties(broker, request, provider, instance.properties).items():
        fixed = provider.backed.get(name)
        member = provider.cim_class.properties[name.lower()]
        if value is None or (name not in provider.own_columns and value == member.default):
            continue
        if fixed is None or callable(fixed) or not member.qualifier("key"):
            values[name] = value
        elif value and not broker.same_key(name, fixed, value):
            raise InvalidError(f"{name} must be {fixed!r}, or left out")
    provider = _for_these_ends(broker, provider, values)
    return Reference(provider, await provider.create(request, values))


def _for_these_ends(broker: Broker, provider: Provider[Any], values: Values) -> Provider[Any]:
    """An association class has a provider for each pair of classes that it joins."""
    given = {role: value.provider for role, value in values.items() if isinstance(value, Reference)}
    for each in broker.registered(provider.namespace, provider.cim_class):
        if not isinstance(each, Association) or each.cim_class is not provider.cim_class:
            continue
        if dict(zip(each.roles, each.ends, strict=True)) == given:
            return each
    return provider


async def modify_instance(
    broker: Broker,
    request: Request,
    target: Reference,
    instance: Instance,
    property_list: Collection[str] | None,
) -> None:
    """Set the listed properties, or else all that are given. The provider hears only of those that differ."""
    provider, row = target
    if isinstance(provider, StaticProvider):
        await provider.change(request, row, instance.properties, property_list)
        return
    raw = {name.lower(): value for name, value in instance.properties.items()}
    # A client that sends back all it read does not mean to set the gauges that have moved since.
    sent = broker.schema_of(provider.namespace).require(instance.class_name).properties
    echoed = property_list is None and all(name.lower() in raw for name in provider.own_columns if name.lower() in sent)
    if property_list is not None:
        raw = {name: raw.get(name.lower()) for name in property_list}
    changes = {}
    for name, value in _typed_properties(broker, request, provider, raw).items():
        current = provider.read(row, name)
        member = provider.cim_class.properties[name.lower()]
        if member.qualifier("key"):
            if value is not None and not broker.same_key(name, current, value):
                raise InvalidError(f"{name} is a key, so it can't be changed")
        elif _same(current, value) or (value is None and name not in provider.own_columns):
            continue
        elif name in provider.writable:
            changes[name] = value
        elif not echoed:
            raise _not_writable(provider, name)
    if changes:
        await provider.modify(request, row, changes)


def _not_writable(provider: Provider[Any], name: str) -> UnsupportedError:
    message = f"{name} of {provider.cim_class.name} can't be changed"
    if provider.writable:
        message += f"; these can: {', '.join(sorted(provider.writable))}"
    return UnsupportedError(message)


def _same(current: Any, value: Any) -> bool:
    if isinstance(current, float) and isinstance(value, float):
        return abs(current - value) < 2e-6  # the wire has microseconds
    if isinstance(current, tuple):
        current = list(current)
    return bool(current == value)


def _method_of(cim_class: CimClass, name: str) -> Member:
    if name.lower() not in cim_class.methods:
        raise CimError(Status.METHOD_NOT_FOUND, f"{cim_class.name} has no method {name[:256]}")
    return cim_class.methods[name.lower()]


def _implementer(broker: Broker, namespace: str, cim_class: CimClass, method: Member) -> Provider[Any]:
    for each in broker.method_providers:
        if each.namespace == namespace and cim_class.isa(each.cim_class.name) and method.name in each.offered:
            return each
    raise CimError(Status.METHOD_NOT_AVAILABLE, f"{cim_class.name} does not offer {method.name}")


async def invoke_method(
    broker: Broker, request: Request, namespace: str, path: ObjectPath, name: str, raw: Values
) -> MethodResult:
    """The provider of the instances has the first say; what it does not offer, a MethodProvider may."""
    cim_class = broker.schema_of(namespace).require(path.class_name)
    target = None
    provider: Provider[Any] | None
    if path.keys is not None:
        target = broker.require(request, namespace, path)
        provider = target.provider
    else:
        provider = broker.first_registered(namespace, cim_class)
    if provider:
        cim_class = provider.cim_class
    method = _method_of(cim_class, name)
    implementer = provider
    if implementer is None or method.name not in implementer.offered:
        implementer = _implementer(broker, namespace, cim_class, method)
    if target is None and not method.qualifier("static"):
        if provider is None or not provider.is_singleton:
            raise InvalidError(f"{method.name} must be invoked on an instance, not on the class")
        target = Reference(provider, next(iter(provider.rows(request))))
    subject: Any = target
    if target and implementer is provider:
        subject = target.row
    arguments = _arguments(broker, request, implementer, method=method, raw=raw)
    outputs = await implementer.offered[method.name](request, subject, arguments)
    return await _result(cim_class, method, dict(outputs or {}))


def _arguments(broker: Broker, request: Request, provider: Provider[Any], method: Member, raw: Values) -> Values:
    arguments = _typed(
        broker, request, provider, raw, members=method.inputs, if_unknown=f"{method.name} has no input parameter"
    )
    given = {name: value for name, value in arguments.items() if value is not None}
    missing = [name for name in method.required_inputs if name not in given]
    if missing:
        raise InvalidError(f"{method.name} needs {' and '.join(missing)}, which is missing")
    return given


async def _result(cim_class: CimClass, method: Member, outputs: Values) -> MethodResult:
    if "int" in method.type:
        outputs.setdefault("ReturnValue", 0)
    value = checked(cim_class, method, outputs.pop("ReturnValue", None))
    for name, output in outputs.items():
        if name.lower() not in method.parameters:
            raise CimError(Status.FAILED, f"The provider of {cim_class.name} gave {method.name} the unknown {name}")
        outputs[name] = await checked_in_turns(cim_class, method.parameters[name.lower()], output)
    return MethodResult(method, value, outputs)


def refuse_unused(class_name: str, values: Values, used: Collection[str]) -> None:
    """For `create`: nothing that a client sets is dropped silently."""
    unused = sorted(set(values) - set(used))
    if unused:
        raise InvalidError(f"{', '.join(unused)} can't be set on a new {class_name}")
