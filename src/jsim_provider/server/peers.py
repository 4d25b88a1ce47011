"""Whether a connection comes from this host."""

import socket
import time
from functools import lru_cache

import psutil

from jsim_provider.host.socket_owner import IpAddress, plain_address

_FRESH_SECONDS = 10


def is_this_host(address: IpAddress) -> bool:
    """Whether the address is loopback, or that of one of this host's interfaces."""
    return address.is_loopback or address in own_addresses()


def own_addresses() -> set[IpAddress]:
    """The addresses of this host's interfaces, as they were at most a few seconds ago."""
    return _own_addresses(int(time.monotonic() // _FRESH_SECONDS))


@lru_cache(maxsize=1)
def _own_addresses(period: int) -> set[IpAddress]:
    addresses = set()
    for interface in psutil.net_if_addrs().values():
        for entry in interface:
            if entry.family in (socket.AF_INET, socket.AF_INET6):
                addresses.add(plain_address(entry.address))
    return addresses
