"""From the changes that a provider publishes to messages on the subscribers' channels."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from jsim_provider.cim.provider import Provider
from jsim_provider.cim.query import Selection
from jsim_provider.engine.access import Caller
from jsim_provider.engine.delivery.channel import Channel
from jsim_provider.indications.events import Event, Source, kind_of
from jsim_provider.indications.export import Message
from jsim_provider.indications.matching import Matcher
from jsim_provider.providers.base import RowChange, SeenBy

logger = logging.getLogger(__name__)


class Route(NamedTuple):
    filter_name: str
    matcher: Matcher
    channel: Channel


# For each class of indication, the filters that may select it, by name.
_Wanted = dict[str, list[tuple[str, Selection]]]


class Router:
    def __init__(self) -> None:
        self._source = cache(Source)
        self._audience = cache(self._find_audience)
        self._routes: list[Route] = []

    def use(self, routes: list[Route]) -> None:
        self._routes = routes
        self._audience.cache_clear()

    def _find_audience(self, provider: Provider[Any]) -> dict[Channel, _Wanted]:
        audience: dict[Channel, _Wanted] = {}
        for route in self._routes:
            for kind, selection in route.matcher.selections(provider).items():
                audience.setdefault(route.channel, {}).setdefault(kind, []).append((route.filter_name, selection))
        return audience

    def is_watched(self, provider: Provider[Any]) -> bool:
        return bool(self._audience(provider))

    def publish(
        self, provider: Provider[Any], changes: Iterable[RowChange], seen_by: SeenBy, at: float | None = None
    ) -> None:
        """It never raises, for it runs inside the commit of other people's jobs."""
        if not (audience := self._audience(provider)):
            return
        events = cache(partial(_events, self._source(provider), list(changes), seen_by, at or time.time()))
        for channel, wanted in audience.items():
            try:
                channel.post(_messages(events(channel.viewer), wanted))
            except Exception:
                logger.exception("Changes of %s could not be published", provider.cim_class.name)


def _events(
    source: Source, changes: list[RowChange], seen_by: SeenBy, at: float, viewer: Caller
) -> list[tuple[str, Event]]:
    """A row that comes into the viewer's sight is created, and one that leaves it deleted."""
    seen = ([None if row is None else seen_by(viewer, row) for row in change] for change in changes)
    return [
        (kind_of(before, after), Event(source, before, after, at))
        for before, after in seen
        if before is not None or after is not None
    ]


def _messages(events: list[tuple[str, Event]], wanted: _Wanted) -> Iterator[Callable[[], Message]]:
    for kind, event in events:
        for filter_name, selection in wanted.get(kind, ()):
            if selection.matches(event) and not event.shows_no_change():
                yield partial(_message, kind, event, filter_name, selection)


def _message(kind: str, event: Event, filter_name: str, selection: Selection) -> Message:
    provider = event.source.provider
    selected = None if selection.properties is None else list(selection.properties)
    return Message(
        kind, event.time, filter_name, selected, provider.namespace, provider.cim_class.name, *event.values()
    )
