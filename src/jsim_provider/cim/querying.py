"""Queries and filters over providers' rows."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from jsim_provider.cim import query
from jsim_provider.cim.broker import Broker
from jsim_provider.cim.provider import Page, Provider, Request, Scan, Shortcut, SlowPageError
from jsim_provider.cim.schema import CimClass, Schema
from jsim_provider.wire.status import CimError, Status

_TURN_SECONDS = 0.02
_FEWEST_BY_SHORTCUT = 8  # fewer rows, once loaded, are sooner encoded


class ClassScope:
    """A class's properties as a query sees them: read from a provider's rows, and NULL where it has no column."""

    def __init__(self, schema: Schema, cim_class: CimClass, provider: Provider[Any] | None = None) -> None:
        self._schema = schema
        self._class = cim_class
        self._columns: Mapping[str, Any] = {}
        if provider:
            self._columns = provider.backed

    def find_property(self, lower_name: str) -> query.Property | None:
        """The property's type and how to read it from a row, or None if the class lacks it."""
        member = self._class.properties.get(lower_name)
        if member is None:
            return None
        return query.Property(
            cim_type=member.type,
            is_array=member.is_array,
            get=self._reader(member.name),
            value_map=member.qualifier("valuemap") or (),
            value_names=member.qualifier("values") or (),
        )

    def _reader(self, name: str) -> Any:
        column = self._columns.get(name)
        if callable(column):
            return column
        return lambda row: column

    def isa(self, class_name: str) -> bool:
        """Whether it is that class or a subclass of it. An unknown class makes the query invalid."""
        return self._class.isa(self._schema.require(class_name, Status.INVALID_QUERY).name)


class _AmongOthers(ClassScope):
    """One of the classes that a query covers. A property that only the others have is NULL in it."""

    def __init__(self, schema: Schema, provider: Provider[Any], others: Collection[Provider[Any]]) -> None:
        super().__init__(schema, provider.cim_class, provider)
        self._others = others

    def find_property(self, lower_name: str) -> query.Property | None:
        unbacked = (ClassScope(self._schema, each.cim_class).find_property(lower_name) for each in self._others)
        return super().find_property(lower_name) or next(filter(None, unbacked), None)


@contextmanager
def query_errors() -> Iterator[None]:
    """Turn the errors of the query languages into their CIM statuses."""
    try:
        yield
    except query.UnknownLanguageError as error:
        raise CimError(Status.QUERY_LANGUAGE_NOT_SUPPORTED, str(error)) from None
    except query.BadQueryError as error:
        raise CimError(Status.INVALID_QUERY, str(error)) from None
    except query.CostlyQueryError as error:
        raise CimError(Status.SERVER_LIMITS_EXCEEDED, str(error)) from None


def run_query(
    broker: Broker, request: Request, namespace: str, language: str, text: str
) -> tuple[CimClass, frozenset[str] | None, list[Scan]]:
    """The class that is asked for, the properties selected, and the matching rows."""
    with query_errors():
        parsed = query.parse_query(language, text)
        cim_class = broker.schema_of(namespace).require(parsed.class_name, Status.INVALID_QUERY)
        selections = _compile(broker, namespace, cim_class, partial(query.compile_query, parsed))
    return cim_class, _selected_properties(selections.values()), _matching(request, selections, (language, text))


def _selected_properties(selections: Iterable[query.Selection]) -> frozenset[str] | None:
    """None for all of them."""
    names: set[str] = set()
    for selection in selections:
        if not selection.can_match:
            continue
        if selection.properties is None:
            return None
        names.update(selection.properties)
    return frozenset(names)


def run_filter(
    broker: Broker, request: Request, namespace: str, cim_class: CimClass, *, language: str, text: str
) -> list[Scan]:
    """The instances of the class and of its subclasses that a FilterQuery lets through."""
    with query_errors():
        condition = query.parse_filter(language, text)
        selections = _compile(broker, namespace, cim_class, partial(query.compile_filter, condition))
    return _matching(request, selections, (language, text))


def filter_scans(schema: Schema, scans: list[Scan], language: str, text: str) -> list[Scan]:
    """For the results of a traversal, whose classes are known only from its pages."""
    with query_errors():
        condition = query.parse_filter(language, text)
        first_pages = [next(iter(scan(None)), None) for scan in scans]
        providers = {page.provider for page in first_pages if page}
        selections = _compile_for(schema, providers, partial(query.compile_filter, condition))
    return [partial(_filtered_pages, scan, selections, (language, text)) for scan in scans]


Selections = dict[Provider[Any] | None, query.Selection]


def _compile(broker: Broker, namespace: str, cim_class: CimClass, compile_: Any) -> Selections:
    """With no provider to ask, a bad query is still found bad."""
    schema = broker.schema_of(namespace)
    selections = _compile_for(schema, broker.serving(namespace, cim_class), compile_)
    return selections or {None: compile_(ClassScope(schema, cim_class))}


def _compile_for(schema: Schema, providers: Collection[Provider[Any]], compile_: Any) -> Selections:
    """The query is bad only if it suits none of the classes."""
    selections: Selections = {}
    failure = None
    for provider in providers:
        try:
            selections[provider] = compile_(_AmongOthers(schema, provider, providers))
        except query.BadQueryError as error:
            failure = error
    if failure and not selections:
        raise failure
    return selections


def _matching(request: Request, selections: Selections, identity: tuple[str, str]) -> list[Scan]:
    scans: list[Scan] = []
    for provider, selection in selections.items():
        if not (provider and selection.can_match):
            continue
        candidates = provider.scans(request, selection.required_values)
        if selection.asks_more or not provider.exactly_indexed.issuperset(selection.required_values):
            candidates = [partial(_filtered_pages, scan, selections, identity) for scan in candidates]
        scans += candidates
    return scans


class _ShortcutToMatches:
    """A page's shortcut, for the rows that pass a filter. All its rows are loaded and tested first."""

    def __init__(self, unfiltered: Shortcut, load_matches: Callable[[], dict[Any, Any]]) -> None:
        self._unfiltered = unfiltered
        self._load_matches = load_matches

    @cached_property
    def _matches(self) -> dict[Any, Any]:
        return self._load_matches()

    @cached_property
    def positions(self) -> list[Any]:
        return list(self._matches)

    def xml(self, shape: Any, positions: Sequence[Any]) -> list[bytes]:
        if len(positions) < _FEWEST_BY_SHORTCUT:
            return [b""] * len(positions)
        return self._unfiltered.xml(shape, positions)

    def load(self, positions: Sequence[Any]) -> Mapping[Any, Any]:
        return {position: self._matches[position] for position in positions}


def _filtered_pages(scan: Scan, selections: Selections, identity: tuple[str, str], after: Any) -> Iterator[Page]:
    def judge(page: Page, rows: Mapping[Any, Any]) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """The rows that match, and those that one turn left no time for."""
        matches = selections[page.provider].matches
        renew = query.row_budget.renew
        found = {}
        remaining = iter(rows.items())
        turn_ends = time.monotonic() + _TURN_SECONDS
        with query_errors(), query.row_budget.enforced():
            for position, row in remaining:
                renew()
                if matches(row):
                    found[position] = row
                if time.monotonic() > turn_ends:
                    break
        return found, dict(remaining)

    def parts(page: Page, found: dict[Any, Any], left: dict[Any, Any]) -> Iterator[Page]:
        yield Page(page.provider, found.copy)
        left = {position: row for position, row in left.items() if after is None or position > after}
        while left:
            found, left = judge(page, left)
            yield Page(page.provider, found.copy)

    def load(page: Page) -> dict[Any, Any]:
        found, left = judge(page, page.load())
        if left:
            raise SlowPageError(parts(page, found, left))
        return found

    for page in scan(after):
        if page.provider not in selections:
            continue
        load_matches = partial(load, page)
        shortcut = None
        if page.shortcut:
            shortcut = _ShortcutToMatches(page.shortcut, load_matches)
        yield Page(page.provider, load_matches, (page.key, identity), page.version, shortcut)
