"""Queries and filters over planted instances, by the evaluator that the server uses for live ones."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pywbem

from jsim_provider.cim import query
from jsim_provider.cim.querying import query_errors
from jsim_provider.mock.declarations import ancestry
from jsim_provider.wire.status import CimError


class _ClassScope:
    """A class of the mock's as a query sees it. A row is a CIMInstance."""

    def __init__(self, class_store: Any, class_name: str) -> None:
        self._properties = class_store.get(class_name, copy=False).properties
        self._ancestry = ancestry(class_store, class_name)

    def find_property(self, name: str) -> query.Property | None:
        declared = self._properties.get(name)
        if declared is None:
            return None
        return query.Property(declared.type, declared.is_array, lambda instance: _plain(instance.get(name)))

    def isa(self, class_name: str) -> bool:
        return class_name.lower() in self._ancestry


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, pywbem.CIMDateTime):
        return value
    if value.is_interval:
        return value.timedelta
    return value.datetime.timestamp()


@contextmanager
def _as_cim_errors() -> Iterator[None]:
    try:
        with query_errors():
            yield
    except CimError as error:
        raise pywbem.CIMError(int(error.status), str(error)) from None


def _matches(
    class_store: Any, instances: Iterable[Any], compile_for: Callable[[query.Scope], query.Selection]
) -> Iterator[tuple[Any, query.Selection]]:
    selections: dict[str, query.Selection | None] = {}
    for instance in instances:
        if instance.classname not in selections:
            try:
                selections[instance.classname] = compile_for(_ClassScope(class_store, instance.classname))
            except query.BadQueryError:  # it suits other classes; the server has said whether it suits any
                selections[instance.classname] = None
        selection = selections[instance.classname]
        if selection and selection.can_match and selection.matches(instance):
            yield instance, selection


def queried_class(language: str, text: str) -> str | None:
    """The class that a query selects from. None if it does not parse."""
    try:
        return query.parse_query(language, text).class_name
    except (query.BadQueryError, query.UnknownLanguageError):
        return None


def select(class_store: Any, instances: Iterable[Any], language: str, text: str) -> list[Any]:
    """Those that a query finds, cut down to the properties that it selects."""
    found = []
    with _as_cim_errors():
        compile_for = partial(query.compile_query, query.parse_query(language, text))
        for instance, selection in _matches(class_store, instances, compile_for):
            if selection.properties is not None:
                kept = [each for each in instance.properties.values() if each.name.lower() in selection.properties]
                instance.properties = kept
            found.append(instance)
    return found


def passes(class_store: Any, instance: Any, language: str, text: str) -> bool:
    """Whether an instance passes the filter of an Open operation."""
    with _as_cim_errors():
        compile_for = partial(query.compile_filter, query.parse_filter(language, text))
        return bool(list(_matches(class_store, [instance], compile_for)))
