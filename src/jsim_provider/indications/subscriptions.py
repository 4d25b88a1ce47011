"""Keeps filters, destinations and subscriptions, and decides who may see and change them."""

import logging
import math
from typing import Any, TypeVar

from msgspec.structs import replace

from jsim_provider.batch.queue import check_name
from jsim_provider.cim.broker import Broker
from jsim_provider.engine import Caller, Channel, Permit, Post, Update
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
        engine = services.engine
        self._broker = broker
        self._engine = engine
        self._outbox = engine.outbox
        self._exporter = Exporter(broker.schema)
        self._tables: dict[type[Record], dict[str, Any]] = {
            shape: {each.name: each for each in engine.documents(shape.kind, shape)}
            for shape in (Filter, Destination, Subscription)
        }
        self._matchers: dict[str, Matcher] = {}
        for each in self._table(Filter).values():
            try:
                self._matchers[each.name] = self._matcher(each)
            except JsimError as error:
                logger.warning("The filter %r selects nothing: %s", each.name, error)
        self.router = Router(engine.clock)
        self._reroute()
        services.on_publish.append(self.router.publish)
        broker.on_schema_change.append(self._recompile)
        engine.events.alarms.append(self._expire)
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
        owned = sum(each.owner == caller.name for each in table.values())
        permit = self._outbox.require_subscriber(caller, record.kind, owned)
        if record.name in table:
            raise AlreadyExistsError(f"There is already a {record.kind} {_named(record)}")
        if not isinstance(record, Subscription):
            check_name(f"A {record.kind}'s Name", record.name)
        if isinstance(record, Filter):
            matcher = self._matcher(record)
            matcher.check()
        async with self._update(permit, "create", record) as update:
            if isinstance(record, Filter):
                self._matchers[record.name] = matcher
            if isinstance(record, Destination):
                record = replace(record, channel=self._outbox.open(caller, _CHANNEL_KIND, record.url).record.id)
            self._put(update, record)

    async def modify(self, caller: Caller, record: Record) -> None:
        """Store the new form of a record that the caller can see."""
        async with self._update(caller.require_account(), "modify", record) as update:
            self._put(update, record)

    async def delete(self, caller: Caller, record: Record) -> None:
        """Delete a record that the caller can see. A filter or destination that has subscriptions is refused."""
        permit = caller.require_account()
        if self._subscriptions_of(record):
            raise RefusedError(f"The {record.kind} {_named(record)} has subscriptions; delete them first")
        async with self._engine.update(permit):
            if isinstance(record, Destination):
                self._outbox.close(permit, self.channel(record))
            if isinstance(record, Filter):
                self._matchers.pop(record.name, None)
            self._remove(permit, "delete", record)

    def _update(self, permit: Permit, verb: str, record: Record) -> Update:
        return self._engine.update(permit, verb, f"{record.kind} {_named(record)}")

    def _put(self, update: Update, record: Record) -> None:
        self._table(type(record))[record.name] = record
        update.put_document(record.kind, record.name, record)
        self._reroute()

    def _subscriptions_of(self, record: Record) -> list[Subscription]:
        return [
            each
            for each in self._table(Subscription).values()
            if (record.kind, record.name) in ((Filter.kind, each.filter), (Destination.kind, each.destination))
        ]

    def _remove(self, permit: Permit, verb: str, record: Record) -> None:
        for each in [*self._subscriptions_of(record), record]:
            with self._update(permit, verb, each) as update:
                del self._table(type(each))[each.name]
                update.delete_document(each.kind, each.name)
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
                self._remove(Permit.automatic(ended.owner), "expire", ended)
        return self._next_expiry

    def wrap(self, channel: Channel, number: int, message: Any) -> Post:
        """Make the request for a stored message. The channel calls this when it is that message's turn."""
        return self._exporter.request(f"jsim#{channel.record.id}", number, Message(*message))

    def revoked(self, channel: Channel) -> None:
        """Delete the destination and the subscriptions of a channel whose owner may no longer subscribe."""
        for destination in [each for each in self._table(Destination).values() if each.channel == channel.record.id]:
            self._remove(Permit.automatic(destination.owner), "forfeit", destination)


def _named(record: Record) -> str:
    if isinstance(record, Subscription):
        return f"of {record.name}"
    return repr(record.name)
