"""Whether a connection comes from this host."""

import socket
import time
from functools import lru_cache

import psutil

from jsim_provider.host.socket_owner import IpAddress, plain_address

_FRESH_SECONDS = 10


def is_this_host(address: IpAddress) -> bool:
    return address.is_loopback or address in own_addresses()


def own_addresses() -> set[IpAddress]:
    return _own_addresses(int(time.monotonic() // _FRESH_SECONDS))


@lru_cache(maxsize=1)
def _own_addresses(period: int) -> set[IpAddress]:
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    return {plain_address(each.address) for each in entries if each.family in (socket.AF_INET, socket.AF_INET6)}
