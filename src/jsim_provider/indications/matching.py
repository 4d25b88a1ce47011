"""A filter's query, compiled for the changes of one provider's rows."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from jsim_provider.cim import query
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.provider import Provider
from jsim_provider.cim.querying import ClassScope, query_errors
from jsim_provider.indications.events import KINDS, Event
from jsim_provider.providers.base import SYSTEM_NAME
from jsim_provider.wire.status import CimError, Status

_EMBEDDED = {"sourceinstance": attrgetter("row"), "previousinstance": attrgetter("previous")}
_GETTERS: dict[str, Callable[[Event], Any]] = {
    "indicationtime": attrgetter("time"),
    "changedpropertynames": Event.changed_names,
    "sourceinstancemodelpath": Event.model_path,
    "sourceinstancehost": lambda event: SYSTEM_NAME,
}


class _SourceScope(ClassScope):
    """A filter may cover several namespaces, and so name a class that only another of them has."""

    def __init__(self, broker: Broker, provider: Provider[Any]) -> None:
        super().__init__(broker.schema_of(provider.namespace), provider.cim_class, provider)
        self._broker = broker

    def isa(self, class_name: str) -> bool:
        for namespace in self._broker.namespaces:
            if class_name.lower() in self._broker.schema_of(namespace).classes:
                return self._class.isa(class_name)
        return super().isa(class_name)


class _EventScope(ClassScope):
    def __init__(self, broker: Broker, kind: str, provider: Provider[Any]) -> None:
        super().__init__(broker.schema, broker.schema.require(kind))
        self._source = _SourceScope(broker, provider)

    def find_property(self, lower_name: str) -> query.Property | None:
        found = super().find_property(lower_name)
        if found is None:
            return None
        if lower_name in _EMBEDDED:
            return query.Property(found.cim_type, False, _EMBEDDED[lower_name], self._source)
        return query.Property(found.cim_type, found.is_array, _GETTERS.get(lower_name, found.get))


class Matcher:
    """One filter's query, compiled for each provider when a change of that provider's rows first needs it."""

    def __init__(self, broker: Broker, language: str, text: str, namespaces: Sequence[str]) -> None:
        """With no namespace it covers all, also those that are made later."""
        self._broker = broker
        self._namespaces = {each.lower() for each in namespaces}
        with query_errors():
            self._query = query.parse_query(language, text)
        asked = broker.schema.require(self._query.class_name, Status.INVALID_QUERY)
        self._kinds = [kind for kind in KINDS if broker.schema.require(kind).isa(asked.name)]
        if not self._kinds:
            raise CimError(
                Status.INVALID_QUERY, f"A filter selects from {', '.join(KINDS)} or a superclass, not {asked.name}"
            )
        self._selections: dict[Provider[Any], dict[str, query.Selection]] = {}
        self._failure: query.BadQueryError | None = None

    def check(self) -> None:
        """A class that lacks a property has no match; the query is bad only if it suits none of the classes."""
        providers = [*self._broker.providers, *self._broker.static.values()]
        if not any(map(self.selections, providers)) and self._failure:
            raise CimError(Status.INVALID_QUERY, str(self._failure))

    def forget(self) -> None:
        """What was compiled may not hold after a change to the classes."""
        self._selections.clear()

    def _covers(self, namespace: str) -> bool:
        return not self._namespaces or namespace.lower() in self._namespaces

    def selections(self, provider: Provider[Any]) -> dict[str, query.Selection]:
        """By the class of the indication. Empty if no change of this provider's rows can match."""
        if provider not in self._selections:
            self._selections[provider] = self._compile(provider)
        return self._selections[provider]

    def _compile(self, provider: Provider[Any]) -> dict[str, query.Selection]:
        if not self._covers(provider.namespace):
            return {}
        selections = {}
        for kind in self._kinds:
            try:
                selection = query.compile_query(self._query, _EventScope(self._broker, kind, provider))
            except query.BadQueryError as error:
                self._failure = error
                continue
            if selection.can_match:
                selections[kind] = selection
        return selections
