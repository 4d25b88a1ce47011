"""What each HTTP route is made from."""

from typing import NamedTuple

from jsim_provider.cim.broker import Broker
from jsim_provider.providers.base import Services
from jsim_provider.server.authentication import Authenticator


class Parts(NamedTuple):
    """What all the routes of one server share."""

    services: Services
    broker: Broker
    authenticator: Authenticator
