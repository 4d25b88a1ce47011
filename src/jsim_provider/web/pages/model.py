"""The model browser: classes, their live instances, and the associations between them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from starlette.responses import Response

from jsim_provider.cim.association import Association
from jsim_provider.cim.provider import Provider, Reference, Request, Scan
from jsim_provider.cim.static_values import as_requested, path_of
from jsim_provider.cim.traversal import Route, static_associations, traverse
from jsim_provider.errors import InvalidError, JsimError
from jsim_provider.web import instances
from jsim_provider.web.rendering import url
from jsim_provider.web.visit import Visit

_PAGE_SIZE = 50
_PREVIEW_SIZE = 5


class Found(NamedTuple):
    """One page of instances."""

    instances: list[Reference]
    later: str | None  # where the next page starts


class Walk(NamedTuple):
    """An association that leads on from an instance, the first instances at its far end, and how to list them."""

    association: Provider[Any]
    role: str
    far_role: str
    found: Found
    command: str


def _tuples(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_tuples, value))
    return value


def _rows(scans: Sequence[Scan], first_scan: int, after: Any) -> Iterator[tuple[int, Any, Reference]]:
    for number in range(first_scan, len(scans)):
        for page in scans[number](after):
            for position, row in page.load().items():
                if after is None or position > after:
                    yield number, position, Reference(page.provider, row)
        after = None


def _find(scans: Sequence[Scan], size: int, start: str = "") -> Found:
    first_scan = 0
    after = None
    try:
        if start:
            first_scan, after = _tuples(json.loads(start))
        rows = list(islice(_rows(scans, max(first_scan, 0), after), size + 1))
    except (ValueError, TypeError, OverflowError, RecursionError):
        if not start:
            raise
        raise InvalidError("There is no such page") from None
    later = None
    if len(rows) > size:
        last_scan, last_position, _ = rows[size - 1]
        later = json.dumps([last_scan, last_position])
    return Found([instance for _, _, instance in rows[:size]], later)


def link(instance: Reference, page: str = "instance", **query: str) -> str:
    """The URL of one of the model browser's pages about the instance."""
    return url(f"/console/model/{page}", path=instances.path_text(instance), **query)


def _page(visit: Visit, template: str, **values: Any) -> Response:
    return visit.page(template, link=link, label=instances.label, **values)


def _instance(visit: Visit) -> Reference:
    broker, path = visit.parts.broker, instances.parse_path(visit.query.get("path", ""))
    return broker.require(Request(visit.caller), broker.namespace(path.namespace or ""), path)


def _associators(visit: Visit, source: Reference, association: str, role: str) -> tuple[list[Scan], str]:
    route, namespace = Route(association, role), source.provider.namespace
    scans = traverse(
        visit.parts.broker, Request(visit.caller), namespace, as_requested(path_of(source)), route, to_far_end=True
    )
    return scans, instances.pywbemcli("associators", source, "--assoc-class", association, "--role", role)


async def show_classes(visit: Visit) -> Response:
    """The page that lists, by namespace, the classes that have a provider or static instances."""
    namespaces: defaultdict[str, dict[str, Provider[Any]]] = defaultdict(dict)
    broker = visit.parts.broker
    for provider in [*broker.providers, *(each for each in broker.static.values() if each.by_number)]:
        namespaces[provider.namespace][provider.cim_class.name] = provider
    return _page(visit, "model", namespaces=namespaces)


async def show_instances(visit: Visit) -> Response:
    """A page of a class's instances, as far as the caller may see them."""
    broker = visit.parts.broker
    namespace = broker.namespace(visit.query.get("namespace", ""))
    cim_class = broker.schema_of(namespace).require(visit.query.get("name", ""))
    found = _find(broker.scans(Request(visit.caller), namespace, cim_class), _PAGE_SIZE, visit.query.get("start", ""))
    return _page(
        visit,
        "instances",
        title=cim_class.name,
        description=cim_class.qualifier("description"),
        source=None,
        found=found,
        later=found.later and url("/console/model/class", namespace=namespace, name=cim_class.name, start=found.later),
        command=shlex.join(["pywbemcli", "instance", "enumerate", cim_class.name, "--namespace", namespace]),
    )


async def show_associators(visit: Visit) -> Response:
    """A page of the instances that one association leads to from an instance."""
    source, role = _instance(visit), visit.query.get("role", "")
    association = visit.parts.broker.schema_of(source.provider.namespace).require(visit.query.get("association", ""))
    scans, command = _associators(visit, source, association.name, role)
    found = _find(scans, _PAGE_SIZE, visit.query.get("start", ""))
    return _page(
        visit,
        "instances",
        title=association.name,
        description=association.qualifier("description"),
        source=source,
        found=found,
        later=found.later and link(source, "associators", association=association.name, role=role, start=found.later),
        command=command,
    )


def _ways_from(visit: Visit, instance: Reference) -> Iterator[tuple[Provider[Any], str, str]]:
    """Each association that may lead on, with the instance's role and that of the far end."""
    broker, namespace = visit.parts.broker, instance.provider.namespace
    for provider in broker.providers:
        if isinstance(provider, Association) and provider.namespace == namespace:
            for side, role in enumerate(provider.roles):
                if provider.ends[side] is instance.provider:
                    yield provider, role, provider.roles[1 - side]
    for static in static_associations(broker, namespace):
        roles = static.cim_class.references
        for near in roles:
            if static.referring(Request(visit.caller), near, instance):
                yield static, near.name, ", ".join(far.name for far in roles if far is not near)


async def show_instance(visit: Visit) -> Response:
    """An instance's page: its properties, and the associations that the caller may follow from it."""
    instance = _instance(visit)
    walks: dict[tuple[str, str], Walk] = {}
    for provider, role, far_role in _ways_from(visit, instance):
        key = provider.cim_class.name, role
        if key not in walks:
            with suppress(JsimError):  # what the caller may not follow is not shown
                scans, command = _associators(visit, instance, *key)
                walks[key] = Walk(provider, role, far_role, _find(scans, _PREVIEW_SIZE), command)
    return _page(
        visit,
        "instance",
        instance=instance,
        properties=instances.properties(instance, visit.zone),
        walks=sorted(walks.values(), key=lambda walk: not walk.found.instances),
        command=instances.pywbemcli("get", instance),
    )
