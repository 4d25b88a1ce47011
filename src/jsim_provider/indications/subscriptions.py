"""Keeps filters, destinations and subscriptions, and decides who may see and change them."""

import logging
import math
from typing import Any, TypeVar

from msgspec.structs import replace

from jsim_provider.batch.queue import check_name
from jsim_provider.cim.broker import Broker
from jsim_provider.engine.access import Caller
from jsim_provider.engine.delivery.channel import Channel
from jsim_provider.engine.delivery.posting import Post
from jsim_provider.errors import AlreadyExistsError, JsimError, RefusedError
from jsim_provider.indications.export import Exporter, Message, check_reply
from jsim_provider.indications.matching import Matcher
from jsim_provider.indications.records import Destination, Filter, Record, Subscription
from jsim_provider.indications.routing import Route, Router
from jsim_provider.providers.base import Services

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)

_CHANNEL_KIND = "cim-xml"


class Subscriptions:
    """Also the courier of the destinations' channels."""

    check_reply = staticmethod(check_reply)

    def __init__(self, broker: Broker, services: Services) -> None:
        core = services.engine.core
        self._broker = broker
        self._journal = core.journal
        self._outbox = services.outbox
        self._exporter = Exporter(broker.schema)
        self._tables: dict[type[Record], dict[str, Any]] = {
            shape: {each.name: each for each in core.store.documents(shape.kind, shape)}
            for shape in (Filter, Destination, Subscription)
        }
        self._matchers: dict[str, Matcher] = {}
        for each in self._table(Filter).values():
            try:
                self._matchers[each.name] = self._matcher(each)
            except JsimError as error:
                logger.warning("The filter %r selects nothing: %s", each.name, error)
        self.router = Router(core.clock)
        self._reroute()
        services.on_publish.append(self.router.publish)
        broker.on_schema_change.append(self._recompile)
        core.alarms.append(self._expire)
        self._outbox.serve(_CHANNEL_KIND, self)

    def _table(self, shape: type[R]) -> dict[str, R]:
        return self._tables[shape]

    def _matcher(self, of: Filter) -> Matcher:
        return Matcher(self._broker, of.language, of.query, of.namespaces)

    def visible(self, caller: Caller, shape: type[R]) -> list[R]:
        """What a caller can see, it may use and delete."""
        return [each for each in self._table(shape).values() if caller.is_administrator or each.owner == caller.name]

    def find(self, shape: type[R], name: str) -> R | None:
        """The record of that kind and name, whoever owns it."""
        return self._table(shape).get(name)

    def channel(self, destination: Destination) -> Channel:
        """Where the destination's messages wait to be delivered."""
        return self._outbox.channels[destination.channel]

    async def create(self, caller: Caller, record: Record) -> None:
        """Check a new record and the caller's right to it, and store it. A destination gets its channel here."""
        table = self._table(type(record))
        self._outbox.require_subscriber(caller, record.kind, sum(each.owner == caller.name for each in table.values()))
        if record.name in table:
            raise AlreadyExistsError(f"There is already a {record.kind} {_named(record)}")
        if not isinstance(record, Subscription):
            check_name(f"A {record.kind}'s Name", record.name)
        if isinstance(record, Filter):
            matcher = self._matcher(record)
            matcher.check()
            self._matchers[record.name] = matcher
        if isinstance(record, Destination):
            record = replace(record, channel=self._outbox.open(caller, _CHANNEL_KIND, record.url).record.id)
        await self.save(caller, record, "create")

    async def save(self, caller: Caller, record: Record, verb: str) -> None:
        """Store a new or changed record, and return once it is on disk. `verb` is for the audit log."""
        self._journal.require_writable()
        self._table(type(record))[record.name] = record
        self._journal.put_document(record.kind, record.name, record)
        self._journal.audit(caller.name, verb, f"{record.kind} {_named(record)}")
        self._reroute()
        await self._journal.saved()

    async def delete(self, caller: Caller, record: Record) -> None:
        """Delete a record for good. A filter or destination that has subscriptions is refused."""
        self._journal.require_writable()
        if self._subscriptions_of(record):
            raise RefusedError(f"The {record.kind} {_named(record)} has subscriptions; delete them first")
        if isinstance(record, Destination):
            self._outbox.close(self.channel(record), caller.name)
        if isinstance(record, Filter):
            self._matchers.pop(record.name, None)
        self._remove(record, caller.name, "delete")
        await self._journal.saved()

    def _subscriptions_of(self, record: Record) -> list[Subscription]:
        return [
            each
            for each in self._table(Subscription).values()
            if (record.kind, record.name) in ((Filter.kind, each.filter), (Destination.kind, each.destination))
        ]

    def _remove(self, record: Record, by: str, verb: str) -> None:
        for each in [*self._subscriptions_of(record), record]:
            del self._table(type(each))[each.name]
            self._journal.delete_document(each.kind, each.name)
            self._journal.audit(by, verb, f"{each.kind} {_named(each)}")
        self._reroute()

    def _recompile(self) -> None:
        for matcher in self._matchers.values():
            matcher.forget()
        self._reroute()

    def _reroute(self) -> None:
        subscriptions, destinations = self._table(Subscription).values(), self._table(Destination)
        self._next_expiry = min((each.ends_at for each in subscriptions), default=math.inf)
        self.router.use(
            [
                Route(each.filter, self._matchers[each.filter], self.channel(destinations[each.destination]))
                for each in subscriptions
                if each.enabled and each.filter in self._matchers
            ]
        )

    def _expire(self, now: float) -> float:
        if self._next_expiry <= now:
            for ended in [each for each in self._table(Subscription).values() if each.ends_at <= now]:
                self._remove(ended, ended.owner, "expire")
        return self._next_expiry

    def wrap(self, channel: Channel, number: int, message: Any) -> Post:
        """Make the request for a stored message. The channel calls this when it is that message's turn."""
        return self._exporter.request(f"jsim#{channel.record.id}", number, Message(*message))

    def revoked(self, channel: Channel) -> None:
        """Delete the destination and the subscriptions of a channel whose owner may no longer subscribe."""
        for destination in [each for each in self._table(Destination).values() if each.channel == channel.record.id]:
            self._remove(destination, destination.owner, "forfeit")


def _named(record: Record) -> str:
    if isinstance(record, Subscription):
        return f"of {record.name}"
    return repr(record.name)
