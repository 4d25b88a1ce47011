"""From the changes that a provider publishes to messages on the subscribers' channels."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

from jsim_provider.cim.provider import Provider
from jsim_provider.cim.query import CostlyQueryError, Selection, row_budget
from jsim_provider.engine import Caller, Channel
from jsim_provider.host.clock import Clock
from jsim_provider.indications.events import Event, Source, kind_of
from jsim_provider.indications.export import Message
from jsim_provider.indications.matching import Matcher
from jsim_provider.providers.base import RowChange, SeenBy

logger = logging.getLogger(__name__)


class Route(NamedTuple):
    """An enabled subscription: its filter, and its destination's channel."""

    filter_name: str
    matcher: Matcher
    channel: Channel


# For each class of indication, the filters that may select it, by name.
_Wanted = dict[str, list[tuple[str, Selection]]]
# An event of some class, and a filter that selects it; without a selection, one that ran out of time.
_Match = tuple[str, Event, str, Selection | None]


class Router:
    """Judges each change against the subscribed filters, as each subscriber may see it, and posts the matches."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._source = cache(Source)
        self._audience = cache(self._find_audience)
        self._routes: list[Route] = []
        self._warned_of: set[str] = set()

    def use(self, routes: list[Route]) -> None:
        """Replace all routes, and forget what was worked out from the old ones."""
        self._routes = routes
        self._warned_of.clear()
        self._audience.cache_clear()
        self._source.cache_clear()

    def _find_audience(self, provider: Provider[Any]) -> dict[Channel, _Wanted]:
        audience: dict[Channel, _Wanted] = {}
        for route in self._routes:
            for kind, selection in route.matcher.selections(provider).items():
                audience.setdefault(route.channel, {}).setdefault(kind, []).append((route.filter_name, selection))
        return audience

    def is_watched(self, provider: Provider[Any]) -> bool:
        """Whether any filter could select a change of the provider's rows. If not, a feed can spare itself the work."""
        return bool(self._audience(provider))

    def publish(
        self, provider: Provider[Any], changes: Iterable[RowChange], seen_by: SeenBy, at: float | None = None
    ) -> None:
        """It never raises, for it runs inside the commit of other people's jobs.

        Each change is judged before the next is taken, so `changes` can end when it has taken long enough.
        """
        audience = self._audience(provider)
        if not audience:
            return
        source = self._source(provider)
        at = at or self._clock.now()
        matches: dict[Channel, list[_Match]] = {channel: [] for channel in audience}
        owners = defaultdict[str, list[tuple[Caller, _Wanted, list[_Match]]]](list)
        for channel, wanted in audience.items():
            owners[channel.record.owner].append((channel.viewer, wanted, matches[channel]))
        with row_budget.enforced():
            for change in changes:
                for channels in owners.values():
                    row_budget.renew()  # one for all of a user's filters, or many would add up to a long wait
                    events: dict[Caller, tuple[str, Event] | None] = {}
                    for viewer, wanted, found in channels:
                        try:
                            if viewer not in events:
                                events[viewer] = _event(source, change, seen_by, at=at, viewer=viewer)
                            seen = events[viewer]
                            if seen:
                                self._judge(*seen, wanted, found)
                        except Exception:
                            logger.exception("A change of %s could not be judged", provider.cim_class.name)
        for channel, found in matches.items():
            try:
                channel.post(_messages(found))
            except Exception:
                logger.exception("Changes of %s could not be published", provider.cim_class.name)

    def _judge(self, kind: str, event: Event, wanted: _Wanted, found: list[_Match]) -> None:
        for filter_name, selection in wanted.get(kind, ()):
            try:
                row_budget.check()
                if selection.matches(event):
                    found.append((kind, event, filter_name, selection))
            except CostlyQueryError as error:
                found.append((kind, event, filter_name, None))
                if filter_name not in self._warned_of:
                    self._warned_of.add(filter_name)
                    logger.warning("Indications of the filter %r are dropped: %s", filter_name, error)


def _event(source: Source, change: RowChange, seen_by: SeenBy, at: float, viewer: Caller) -> tuple[str, Event] | None:
    """A row that comes into the viewer's sight is created, and one that leaves it deleted."""
    before, after = change
    if before is not None:
        before = seen_by(viewer, before)
    if after is not None:
        after = seen_by(viewer, after)
    if before is None and after is None:
        return None
    return kind_of(before, after), Event(source, before=before, after=after, time=at)


def _messages(matches: list[_Match]) -> Iterator[Callable[[], Message | None]]:
    for kind, event, filter_name, selection in matches:
        if selection is None:
            yield lambda: None  # takes a number, and counts as dropped
        elif not event.shows_no_change():
            yield partial(_message, kind, event, filter_name, selection)


def _message(kind: str, event: Event, filter_name: str, selection: Selection) -> Message:
    provider = event.source.provider
    selected = None
    if selection.properties is not None:
        selected = list(selection.properties)
    values, earlier = event.values()
    return Message(
        kind=kind,
        time=event.time,
        filter_name=filter_name,
        selected=selected,
        namespace=provider.namespace,
        class_name=provider.cim_class.name,
        values=values,
        earlier=earlier,
        fields=event.source.fields,
    )
