"""Following associations, from an instance or from a class."""

from collections.abc import Iterator
from typing import NamedTuple

from jsim_provider.cim.association import Association
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.provider import Reference, Request, Scan
from jsim_provider.cim.schema import CimClass, Member, Schema
from jsim_provider.cim.static import StaticProvider
from jsim_provider.wire.status import Status
from jsim_provider.wire.values import ObjectPath


class Route(NamedTuple):
    """The filters of the association operations. None lets all through."""

    association: str | None = None
    role: str | None = None
    result_class: str | None = None
    result_role: str | None = None


def _check(schema: Schema, source: ObjectPath, route: Route) -> CimClass:
    for name in filter(None, (route.association, route.result_class)):
        schema.require(name, Status.INVALID_PARAMETER)
    return schema.require(source.class_name, Status.INVALID_PARAMETER)


def traverse(
    broker: Broker, request: Request, namespace: str, source: ObjectPath, route: Route, to_far_end: bool
) -> list[Scan]:
    """The instances at the far end, or the associations themselves. A source that does not exist has none."""
    _check(broker.schema_of(namespace), source, route)
    found = broker.find(request, namespace, source)
    if found is None:
        return []
    scans = []
    for association in broker.providers:
        if not isinstance(association, Association) or association.namespace != namespace:
            continue
        for side in (0, 1):
            if association.ends[side] is not found.provider or not _follows_route(association, side, route):
                continue
            if to_far_end:
                scans += association.partners(request, side, found.row)
            else:
                scans += association.links(request, side, found.row)
    for static in static_associations(broker, namespace):
        if _is_class(static.cim_class, route.association):
            scans += _static_scans(static, request, found, route=route, to_far_end=to_far_end)
    return scans


def _follows_route(association: Association, side: int, route: Route) -> bool:
    """Whether going from this end to the other passes all the filters."""
    far_side = 1 - side
    return (
        _is_class(association.cim_class, route.association)
        and association.has_role(side, route.role)
        and association.has_role(far_side, route.result_role)
        and _is_class(association.ends[far_side].cim_class, route.result_class)
    )


def static_associations(broker: Broker, namespace: str) -> list[StaticProvider]:
    """The providers of those that have instances."""
    providers = broker.static.values()
    return [each for each in providers if each.cim_class.references and each.namespace == namespace and each.by_number]


def _static_scans(
    association: StaticProvider, request: Request, source: Reference, *, route: Route, to_far_end: bool
) -> list[Scan]:
    roles = association.cim_class.references
    referring = {
        near.name: association.referring(request, near, source) for near in roles if _is_role(near, route.role)
    }
    if not to_far_end:
        return [association.links(sorted(set().union(*referring.values())))]
    scans = []
    for near_name, numbers in referring.items():
        for far in roles:
            if far.name == near_name or not _is_role(far, route.result_role):
                continue
            for provider, scan in association.partners(request, numbers, far).items():
                if _is_class(provider.cim_class, route.result_class):
                    scans.append(scan)
    return scans


def traverse_classes(schema: Schema, source: ObjectPath, route: Route, to_far_end: bool) -> list[CimClass]:
    """As `traverse`, from a class: the classes at the far end, or the association classes. Each comes once."""
    found = {}
    for association, near in _references_to(schema, _check(schema, source, route), route):
        if not to_far_end:
            found[association.name] = association
            continue
        for far in association.references:
            far_class = schema.require(far.reference_class or "")
            if far is not near and _is_role(far, route.result_role) and _is_class(far_class, route.result_class):
                found[far_class.name] = far_class
    return list(found.values())


def _references_to(schema: Schema, source: CimClass, route: Route) -> Iterator[tuple[CimClass, Member]]:
    for association in schema.classes.values():
        if _is_class(association, route.association):
            for reference in association.references:
                if source.isa(reference.reference_class or "") and _is_role(reference, route.role):
                    yield association, reference


def _is_role(reference: Member, role: str | None) -> bool:
    return not role or reference.name.lower() == role.lower()


def _is_class(cim_class: CimClass, wanted: str | None) -> bool:
    return not wanted or cim_class.isa(wanted)
