"""jsim's indications, relayed to a WBEM server, which judges them by its subscribers' filters.

The server gives each indication to all whose filter it matches, and a provider can't choose among them. So the relay
hears only what a viewer sees, and passes nothing on while any subscriber is one whom jsim would refuse.
"""

import threading
from collections.abc import Callable, Hashable

from jsim_provider.client.connection import NAMESPACE
from jsim_provider.client.transport import UnreachableError
from jsim_provider.cmpi.gateway import Gateway, UsersConnection
from jsim_provider.cmpi.listener import Listener
from jsim_provider.cmpi.replies import Instance, Property
from jsim_provider.errors import DeniedError, JsimError, RefusedError

_SFCB_STARTING = "$$"  # its principal as it restores the subscriptions that were admitted before
_INTEROP = "interop"
_RETRY_SECONDS = 1
# The server numbers indications for each of its listeners, and names its own filter.
_SERVERS_OWN = (b"IndicationFilterName", b"SequenceContext", b"SequenceNumber")

Deliver = Callable[[Instance], None]


def _for_namespace(indication: Instance, namespace: str) -> Instance:
    properties: list[Property] = []
    for each in indication.properties:
        if each.name == b"SourceInstanceModelPath":
            each = each._replace(value=each.value.replace(f"/{NAMESPACE}:".encode(), f"/{namespace}:".encode()))
        if each.name not in _SERVERS_OWN:
            properties.append(each)
    return indication._replace(properties=properties)


def _unsubscribe(connection: UsersConnection, name: str) -> None:
    """Also what an earlier process has left."""
    for class_name in ("CIM_ListenerDestinationCIMXML", "CIM_IndicationFilter"):
        for found in connection.instances(class_name):
            if found.path and found.properties["Name"] == name:
                for subscription in connection.references(found.path, "CIM_IndicationSubscription"):
                    assert subscription.path
                    connection.delete(subscription.path)
                connection.delete(found.path)


def _subscribe(connection: UsersConnection, name: str, url: str) -> None:
    everything = {"Query": "SELECT * FROM CIM_InstIndication", "QueryLanguage": "WQL", "SourceNamespace": NAMESPACE}
    selection = connection.create("CIM_IndicationFilter", {"Name": name, **everything})
    destination = connection.create("CIM_ListenerDestinationCIMXML", {"Name": name, "Destination": url})
    connection.create("CIM_IndicationSubscription", {"Filter": selection, "Handler": destination})


class Relay:
    """Has one subscription in jsim for as long as the server has any. `namespace` is the server's."""

    def __init__(self, gateway: Gateway, namespace: str) -> None:
        self._gateway = gateway
        self._namespace = namespace
        self._subscribers: dict[Hashable, frozenset[str]] = {}  # by the server's filter
        self._deliver: Deliver | None = None
        self._listener: Listener | None = None
        self._subscribed_url: str | None = None
        self._changing = threading.Lock()
        # Apart from that, for sfcb holds up a delivery while it waits for a subscription to end.
        self._delivering = threading.Lock()

    @property
    def is_active(self) -> bool:
        """Whether the provider must stay loaded."""
        return self._listener is not None

    def _require_subscriber(self, principal: str) -> None:
        if principal == _SFCB_STARTING:
            return
        with self._gateway.speaking_for(principal, _INTEROP) as connection:
            (service,) = connection.instances("CIM_IndicationService")
        if not service.properties["FilterCreationEnabled"]:
            who = principal or "The anonymous viewer"
            raise DeniedError(f"{who} may not subscribe to jsim's indications (indications.least_role)")

    def admit(self, selection: Hashable, principal: str) -> None:
        """Raises DeniedError. While jsim is down any name is admitted, for a server that starts asks only once."""
        try:
            self._require_subscriber(principal)
        except UnreachableError:
            if not principal:
                raise
        with self._changing:
            self._subscribers[selection] = self._subscribers.get(selection, frozenset()) | {principal}
        self._adjust()

    def dismiss(self, selection: Hashable) -> None:
        """The filter has no subscription left."""
        with self._changing:
            self._subscribers.pop(selection, None)
        self._adjust()

    def deliver_with(self, deliver: Deliver | None) -> None:
        """The server has enabled indications, or with None disabled them."""
        self._deliver = deliver
        self._adjust()

    def close(self) -> None:
        """After this no delivery is under way, and none begins."""
        with self._changing:
            self._subscribers.clear()
        self.deliver_with(None)
        with self._delivering:
            pass

    def _adjust(self) -> None:
        """Subscribe or unsubscribe: now, or as soon as jsim allows it."""
        with self._changing:
            is_wanted = bool(self._deliver and self._subscribers)
            if self._listener and not is_wanted:
                self._listener.close()
                self._listener = None
            if is_wanted and not self._listener:
                self._listener = Listener(self._receive)
            try:
                self._tell_jsim()
            except JsimError:
                again = threading.Timer(_RETRY_SECONDS, self._adjust)
                again.daemon = True
                again.start()

    def _tell_jsim(self) -> None:
        url = None
        if self._listener:
            url = self._listener.url
        if url == self._subscribed_url:
            return
        with self._gateway.speaking_for(None, _INTEROP) as connection:
            name = f"cmpi {connection.address.user} {self._namespace}"
            _unsubscribe(connection, name)
            if url:
                _subscribe(connection, name, url)
        self._subscribed_url = url

    def _receive(self, indication: Instance) -> None:
        for principal in frozenset().union(*self._subscribers.copy().values()):
            self._require_subscriber(principal)
        with self._delivering:
            if self._deliver is None:
                raise RefusedError("The WBEM server has disabled indications")
            self._deliver(_for_namespace(indication, self._namespace))
