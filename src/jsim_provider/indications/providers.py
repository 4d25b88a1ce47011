"""The classes through which clients subscribe."""

from collections.abc import Callable, Iterable, Mapping
from operator import attrgetter
from typing import Any, ClassVar, Generic, TypeVar

from msgspec.structs import replace

from jsim_provider.cim.association import Association, Pair
from jsim_provider.cim.broker import broker_of
from jsim_provider.cim.provider import Context, Provider, Request, Values
from jsim_provider.cim.writing import refuse_unused
from jsim_provider.engine import Caller
from jsim_provider.errors import InvalidError, UnsupportedError
from jsim_provider.host.clock import Clock
from jsim_provider.indications.job_feed import JobFeed
from jsim_provider.indications.queue_feed import QueueFeed
from jsim_provider.indications.records import Destination, Filter, Record, Subscription, subscription_name
from jsim_provider.indications.subscriptions import Subscriptions
from jsim_provider.providers.base import HEALTHY, ON_THIS_SYSTEM, EngineProvider
from jsim_provider.wire.values import readable

R = TypeVar("R", bound=Record)

MAX_TEXT_LENGTH = 4096
_ENABLED, _DEGRADED, _DISABLED = 2, 3, 4
_PERMANENT, _TRANSIENT = 2, 3
_IGNORE_FAILURES = 4
_LARGEST_UINT32 = 2**32 - 1
_NOTES = {"ElementName": "label", "Description": "description"}


class IndicationServiceProvider(EngineProvider[Caller]):
    """Registered first: it makes what the others show, and starts the feeds."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.subscriptions = Subscriptions(broker_of(context), context.services)
        router = self.subscriptions.router
        jobs = JobFeed(self.engine, router, context.provider(context.options["jobs"]))
        context.services.cleanup.callback(jobs.task.cancel)
        QueueFeed(self.engine, router, context.provider(context.options["queues"]))

    def rows(self, request: Request) -> Iterable[Caller]:
        """There is one service, which tells each caller whether they may subscribe."""
        return [request.caller]

    def _may_subscribe(self, caller: Caller) -> bool:
        return not caller.delegation and self.engine.outbox.may_subscribe(caller.name, caller.role)

    def columns(self) -> Mapping[str, Any]:
        """How delivery is tried again. Clients can set none of it."""
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": self.cim_class.name,
            "Name": "indications",
            "ElementName": "jsim indications",
            "EnabledState": _ENABLED,
            **HEALTHY,
            "FilterCreationEnabled": self._may_subscribe,
            "DeliveryRetryAttempts": 2**16 - 1,  # the most that it can say: there is no limit
            "DeliveryRetryInterval": min(int(self.engine.config.indications.retry_interval), _LARGEST_UINT32),
            "SubscriptionRemovalAction": _IGNORE_FAILURES,
            "SubscriptionRemovalTimeInterval": _LARGEST_UINT32,  # failures never remove a subscription
        }


class IndicationCapabilitiesProvider(EngineProvider[str]):
    """What clients may expect of the indication service."""

    def rows(self, request: Request) -> Iterable[str]:
        """One, for the one service."""
        return ["indications"]

    def columns(self) -> Mapping[str, Any]:
        """The maximums come from the setting `indications.max_per_user`."""
        most = min(self.engine.config.indications.max_per_user, _LARGEST_UINT32)
        return {
            "InstanceID": "jsim:IndicationServiceCapabilities",
            "ElementName": "jsim indications",
            "Description": "The maximums are for each user",
            "FilterCreationEnabledIsSettable": False,
            "DeliveryRetryAttemptsIsSettable": False,
            "DeliveryRetryIntervalIsSettable": False,
            "SubscriptionRemovalActionIsSettable": False,
            "SubscriptionRemovalTimeIntervalIsSettable": False,
            "MaxListenerDestinations": most,
            "MaxActiveSubscriptions": most,
            "SubscriptionsPersisted": True,
        }


def _subscriptions(context: Context) -> Subscriptions:
    service = context.provider("CIM_IndicationService")
    assert isinstance(service, IndicationServiceProvider)
    return service.subscriptions


def _text(name: str, value: str | None) -> str | None:
    if value is not None and len(value) > MAX_TEXT_LENGTH:
        raise InvalidError(f"{name} may have at most {MAX_TEXT_LENGTH} characters")
    return value and readable(value)


def _notes(values: Values) -> dict[str, Any]:
    return {field: _text(name, values[name]) for name, field in _NOTES.items() if name in values}


def _check_new(provider: Provider[Any], values: Values, *needed: str) -> None:
    """A property with one possible value may be given, with that value."""
    class_name = provider.cim_class.name
    refuse_unused(class_name, values, provider.own_columns)
    missing = [name for name in needed if name not in values]
    if missing:
        raise InvalidError(f"A new {class_name} needs {' and '.join(missing)}")
    for name, value in values.items():
        fixed = provider.backed[name]
        if not callable(fixed) and value != fixed:
            raise UnsupportedError(f"{name} must be {fixed}, or left out")


class _RecordProvider(Provider[R], Generic[R]):
    writable: ClassVar[frozenset[str]] = frozenset(_NOTES)
    shape: type[R]

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.subscriptions = _subscriptions(context)

    def rows(self, request: Request) -> Iterable[R]:
        return self.subscriptions.visible(request.caller, self.shape)

    def columns(self) -> Mapping[str, Any]:
        return {
            **ON_THIS_SYSTEM,
            "CreationClassName": self.cim_class.name,
            "Name": attrgetter("name"),
            **{name: attrgetter(field) for name, field in _NOTES.items()},
        }

    async def _create(self, request: Request, values: Values, **fields: Any) -> R:
        record = self.shape(name=values["Name"], owner=request.caller.name, **_notes(values), **fields)
        await self.subscriptions.create(request.caller, record)
        return record

    async def modify(self, request: Request, row: R, changes: Values) -> None:
        await self.subscriptions.modify(request.caller, replace(row, **_notes(changes)))

    async def delete(self, request: Request, row: R) -> None:
        await self.subscriptions.delete(request.caller, row)


def _only_namespace(row: Filter) -> str | None:
    if len(row.namespaces) == 1:
        return row.namespaces[0]
    return None


class FilterProvider(_RecordProvider[Filter]):
    """CIM_IndicationFilter: the queries that a caller has stored, or for an administrator all of them."""

    shape = Filter

    def columns(self) -> Mapping[str, Any]:
        """A filter that named no namespace shows all that there are now."""
        return {
            **super().columns(),
            "Query": attrgetter("query"),
            "QueryLanguage": attrgetter("language"),
            "SourceNamespaces": lambda row: row.namespaces or list(broker_of(self.context).namespaces.values()),
            "SourceNamespace": _only_namespace,
            "IndividualSubscriptionSupported": True,
        }

    async def create(self, request: Request, values: Values) -> Filter:
        """Store a filter. Its namespaces may be given in SourceNamespaces, in SourceNamespace, or in both."""
        _check_new(self, values, "Name", "Query", "QueryLanguage")
        broker = broker_of(self.context)
        given = [*values.get("SourceNamespaces", ()), *filter(None, [values.get("SourceNamespace")])]
        namespaces = tuple(dict.fromkeys(broker.namespace(name.strip("/")) for name in given))
        query = _text("Query", values["Query"])
        return await self._create(request, values, query=query, language=values["QueryLanguage"], namespaces=namespaces)


class DestinationProvider(_RecordProvider[Destination]):
    """For either class of destination. A name is unique across both."""

    shape = Destination

    def rows(self, request: Request) -> Iterable[Destination]:
        """A destination is shown only in the class that it was created in."""
        return [each for each in super().rows(request) if each.class_name == self.cim_class.name]

    def columns(self) -> Mapping[str, Any]:
        """The listener's address, which speaks CIM-XML."""
        return {
            **super().columns(),
            "Destination": attrgetter("url"),
            "PersistenceType": attrgetter("persistence"),
            "Protocol": 2,  # CIM-XML
        }

    async def create(self, request: Request, values: Values) -> Destination:
        """Store a destination, which is permanent unless the client says otherwise."""
        _check_new(self, values, "Name", "Destination")
        persistence = values.get("PersistenceType", _PERMANENT)
        if persistence not in (_PERMANENT, _TRANSIENT):
            raise InvalidError("PersistenceType must be 2 (Permanent) or 3 (Transient)")
        return await self._create(
            request,
            values,
            url=values["Destination"],
            persistence=persistence,
            class_name=self.cim_class.name,
            stated_owner=_text("Owner", values.get("Owner")),
        )


class HandlerProvider(DestinationProvider):
    """CIM_IndicationHandlerCIMXML, the class that older consoles create for a destination."""

    def columns(self) -> Mapping[str, Any]:
        """Owner is whatever the client stated, and gives no right."""
        return {**super().columns(), "Owner": attrgetter("stated_owner")}

    async def create(self, request: Request, values: Values) -> Destination:
        """This class lets a destination leave out the scheme, which is then http."""
        url = values.get("Destination")
        if url and "://" not in url:
            values = values | {"Destination": f"http://{url.removeprefix('//')}"}
        return await super().create(request, values)


class DeliveryStatusProvider(Provider[Values]):
    """JSIM_DeliveryStatus: what waits for each destination, what was dropped, and the last error."""

    def rows(self, request: Request) -> Iterable[Values]:
        """One for each destination that the caller may see."""
        subscriptions = _subscriptions(self.context)
        for destination in subscriptions.visible(request.caller, Destination):
            channel = subscriptions.channel(destination)
            yield {
                "Name": destination.name,
                "Owner": destination.owner,
                "Undelivered": channel.undelivered,
                "Dropped": channel.record.dropped,
                "NextSequenceNumber": channel.record.next_number,
                "LastError": channel.last_error,
            }


class SubscriptionProvider(Association):
    """The filter, then the destination."""

    writable = frozenset({"SubscriptionState", "SubscriptionDuration", "SubscriptionInfo"})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._subscriptions = _subscriptions(context)
        self._clock: Clock = context.services.engine.clock

    def _find(self, pair: Pair) -> Subscription | None:
        return self._subscriptions.find(Subscription, subscription_name(pair[0].name, pair[1].name))

    def joins(self, first: Filter, second: Destination) -> bool:
        """Whether the destination is subscribed to the filter."""
        return self._find((first, second)) is not None

    def columns(self) -> Mapping[str, Any]:
        """The two references, and the subscription's state and times."""
        of_subscription: dict[str, Callable[[Subscription], Any]] = {
            "SubscriptionState": self._state,
            "TimeOfLastStateChange": attrgetter("state_changed_at"),
            "SubscriptionStartTime": attrgetter("started_at"),
            "SubscriptionDuration": attrgetter("duration"),
            "SubscriptionTimeRemaining": lambda subscription: _time_remaining(subscription, self._clock.now()),
            "SubscriptionInfo": attrgetter("info"),
        }
        return {
            **super().columns(),
            **{name: self._column(read) for name, read in of_subscription.items()},
            "OnFatalErrorPolicy": 2,  # Ignore
            "RepeatNotificationPolicy": 2,  # None
        }

    def _column(self, read: Callable[[Subscription], Any]) -> Callable[[Pair], Any]:
        """A row is a filter and a destination, and `read` needs the subscription between them."""

        def column(pair: Pair) -> Any:
            subscription = self._find(pair)
            if subscription is None:
                return None
            return read(subscription)

        return column

    def _state(self, subscription: Subscription) -> int:
        if not subscription.enabled:
            return _DISABLED
        destination = self._subscriptions.find(Destination, subscription.destination)
        if destination and self._subscriptions.channel(destination).last_error:
            return _DEGRADED
        return _ENABLED

    async def create(self, request: Request, values: Values) -> Pair:
        """Subscribe a destination to a filter, from now on."""
        _check_new(self, values, *self.roles)
        for role, end in zip(self.roles, self.ends, strict=True):
            if values[role].provider is not end:
                raise InvalidError(f"{role} must refer to a {end.cim_class.name}")
        source = values["Filter"].row
        destination = values["Handler"].row
        now = self._clock.now()
        subscription = Subscription(
            name=subscription_name(source.name, destination.name),
            owner=request.caller.name,
            filter=source.name,
            destination=destination.name,
            started_at=now,
            state_changed_at=now,
        )
        await self._subscriptions.create(request.caller, _changed(subscription, values, now))
        return source, destination

    async def modify(self, request: Request, row: Pair, changes: Values) -> None:
        """Enable or disable the subscription, or change its duration or its note."""
        found = self._find(row)
        if found:
            await self._subscriptions.modify(request.caller, _changed(found, changes, self._clock.now()))

    async def delete(self, request: Request, row: Pair) -> None:
        """End the subscription. Its filter and its destination stay."""
        found = self._find(row)
        if found:
            await self._subscriptions.delete(request.caller, found)


def _time_remaining(subscription: Subscription, now: float) -> int | None:
    elapsed = max(int(now - subscription.started_at), 0)
    return subscription.duration and max(subscription.duration - elapsed, 0)


def _changed(subscription: Subscription, values: Values, now: float) -> Subscription:
    if "SubscriptionState" in values:
        state = values["SubscriptionState"]
        if state not in (_ENABLED, _DEGRADED, _DISABLED):  # a client may send back what it read
            raise InvalidError("SubscriptionState must be 2 (Enabled) or 4 (Disabled)")
        if subscription.enabled != (state != _DISABLED):
            subscription = replace(subscription, enabled=state != _DISABLED, state_changed_at=now)
    return replace(
        subscription,
        duration=values.get("SubscriptionDuration", subscription.duration),
        info=_text("SubscriptionInfo", values.get("SubscriptionInfo", subscription.info)),
    )
