"""jsim's indications, relayed to a WBEM server, which judges them by its subscribers' filters.

The server gives each indication to all whose filter it matches, and a provider can't choose among them. So the relay
hears only what a viewer sees, and passes nothing on while any subscriber is one whom jsim would refuse.
"""

import errno
import socket
import threading
from collections.abc import Callable, Hashable
from functools import partial

from jsim_provider.client.connection import NAMESPACE
from jsim_provider.client.transport import UnreachableError
from jsim_provider.cmpi.gateway import Gateway, NoLoginError, UsersConnection
from jsim_provider.cmpi.listener import Listener
from jsim_provider.cmpi.replies import Instance, Property
from jsim_provider.errors import DeniedError, JsimError, RefusedError

_SFCB_STARTING = "$$"  # its principal as it restores the subscriptions that were admitted before
_INTEROP = "interop"
_RETRY_SECONDS = 1
_CHECK_SECONDS = 5  # that jsim still has the subscription, which a restored store or a change of rights takes away
_DESTINATION = "CIM_ListenerDestinationCIMXML"
_FILTER = "CIM_IndicationFilter"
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


def _is_subscribed(connection: UsersConnection, url: str) -> bool:
    for destination in connection.instances(_DESTINATION):
        if destination.path and destination.properties["Destination"] == url:
            return bool(connection.references(destination.path, "CIM_IndicationSubscription"))
    return False


def _unsubscribe(connection: UsersConnection, is_spent: Callable[[str], bool]) -> None:
    """Delete the destinations and filters with such a name, and their subscriptions."""
    for class_name in (_DESTINATION, _FILTER):
        for found in connection.instances(class_name):
            if found.path and is_spent(found.properties["Name"]):
                for subscription in connection.references(found.path, "CIM_IndicationSubscription"):
                    assert subscription.path
                    connection.delete(subscription.path)
                connection.delete(found.path)


def _is_left_over(name: str, prefix: str) -> bool:
    """Whether it is of a relay that listens no more. Each WBEM server on this host has one, named for its port."""
    port = name.removeprefix(prefix)
    if not (name.startswith(prefix) and port.isdecimal()):
        return False
    with socket.socket() as probe:
        probe.settimeout(_RETRY_SECONDS)
        return probe.connect_ex(("127.0.0.1", int(port))) == errno.ECONNREFUSED


def _subscribe(connection: UsersConnection, name: str, url: str) -> None:
    everything = {"Query": "SELECT * FROM CIM_InstIndication", "QueryLanguage": "WQL", "SourceNamespace": NAMESPACE}
    selection = connection.create(_FILTER, {"Name": name, **everything})
    destination = connection.create(_DESTINATION, {"Name": name, "Destination": url})
    connection.create("CIM_IndicationSubscription", {"Filter": selection, "Handler": destination})


class Relay:
    """Has one subscription in jsim for as long as the server has any. `namespace` is the server's."""

    def __init__(self, gateway: Gateway, namespace: str) -> None:
        self._gateway = gateway
        self._namespace = namespace
        self._subscribers: dict[Hashable, frozenset[str]] = {}  # by the server's filter
        self._deliver: Deliver | None = None
        self._listener: Listener | None = None
        self._may_be_subscribed = False
        self._next_adjustment: threading.Timer | None = None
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
        """Raises DeniedError. While jsim can't be asked any name is admitted, for a server asks only once."""
        try:
            self._require_subscriber(principal)
        except (UnreachableError, NoLoginError):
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
                self._adjust_in(_RETRY_SECONDS)
                return
            if self._listener:
                self._adjust_in(_CHECK_SECONDS)

    def _adjust_in(self, seconds: float) -> None:
        if self._next_adjustment:
            self._next_adjustment.cancel()
        self._next_adjustment = threading.Timer(seconds, self._adjust)
        self._next_adjustment.daemon = True
        self._next_adjustment.start()

    def _tell_jsim(self) -> None:
        listener = self._listener
        if not (listener or self._may_be_subscribed):
            return
        self._may_be_subscribed = True
        with self._gateway.speaking_for(None, _INTEROP) as connection:
            prefix = f"cmpi {connection.address.user} {self._namespace} "
            _unsubscribe(connection, partial(_is_left_over, prefix=prefix))
            if listener and not _is_subscribed(connection, listener.url):
                name = f"{prefix}{listener.server_port}"
                _unsubscribe(connection, name.__eq__)
                _subscribe(connection, name, listener.url)
        self._may_be_subscribed = listener is not None

    def _receive(self, indication: Instance) -> None:
        for principal in frozenset().union(*self._subscribers.copy().values()):
            self._require_subscriber(principal)
        with self._delivering:
            if self._deliver is None:
                raise RefusedError("The WBEM server has disabled indications")
            self._deliver(_for_namespace(indication, self._namespace))
