"""A filter's query, compiled for the changes of one provider's rows."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from jsim_provider.cim import query
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.errors import CimError, Status
from jsim_provider.cim.provider import Provider
from jsim_provider.cim.querying import ClassScope, query_errors
from jsim_provider.cim.schema import Schema
from jsim_provider.indications.events import KINDS, Event
from jsim_provider.providers.base import SYSTEM_NAME

_EMBEDDED = {"sourceinstance": attrgetter("row"), "previousinstance": attrgetter("previous")}
_GETTERS: dict[str, Callable[[Event], Any]] = {
    "indicationtime": attrgetter("time"),
    "changedpropertynames": Event.changed_names,
    "sourceinstancemodelpath": Event.model_path,
    "sourceinstancehost": lambda event: SYSTEM_NAME,
}


class _EventScope(ClassScope):
    def __init__(self, schema: Schema, kind: str, provider: Provider[Any]) -> None:
        super().__init__(schema, schema.require(kind))
        self._source = ClassScope(schema, provider.cim_class, provider)

    def find_property(self, lower_name: str) -> query.Property | None:
        found = super().find_property(lower_name)
        if found is None:
            return None
        if lower_name in _EMBEDDED:
            return query.Property(found.cim_type, False, _EMBEDDED[lower_name], self._source)
        return query.Property(found.cim_type, found.is_array, _GETTERS.get(lower_name, found.get))


class Matcher:
    def __init__(self, broker: Broker, language: str, text: str, namespaces: Sequence[str]) -> None:
        self._broker = broker
        self._namespaces = namespaces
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
        if not any(map(self.selections, self._broker.providers)) and self._failure:
            raise CimError(Status.INVALID_QUERY, str(self._failure))

    def selections(self, provider: Provider[Any]) -> dict[str, query.Selection]:
        """By the class of the indication. Empty if no change of this provider's rows can match."""
        if provider not in self._selections:
            found = {}
            for kind in self._kinds if provider.namespace in self._namespaces else ():
                try:
                    found[kind] = query.compile_query(self._query, _EventScope(self._broker.schema, kind, provider))
                except query.BadQueryError as error:
                    self._failure = error
            self._selections[provider] = {kind: each for kind, each in found.items() if each.can_match}
        return self._selections[provider]
