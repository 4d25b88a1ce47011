"""Serving behind a proxy that ends TLS: who the real client is, and no way round the proxy."""

import ipaddress
import os
from collections.abc import Sequence
from contextlib import suppress

from jsim_provider.host.socket_owner import IpAddress, local_user, plain_address
from jsim_provider.server.exchange import Exchange, Route
from jsim_provider.server.peers import is_this_host

_FIRST_ORDINARY_UID = 1000
_NOBODY = 65534  # nginx's workers, unless it is told otherwise


class BehindProxies:
    """Wraps a route: believes the listed proxies about the client, and refuses what crossed a network in the clear."""

    def __init__(self, application: Route, proxies: Sequence[str]) -> None:
        self._application = application
        self._proxies = [ipaddress.ip_network(proxy) for proxy in proxies]

    async def __call__(self, exchange: Exchange) -> None:
        peer = plain_address(exchange.client[0])
        if self._is_listed(peer) and (not is_this_host(peer) or _is_from_a_service(exchange)):
            is_private = exchange.headers.get(b"x-forwarded-proto", b"https").lower() == b"https"
            client = self._client(exchange.headers.get(b"x-forwarded-for", b""))
            if client:
                exchange.scope["client"] = (str(client), 0)
                exchange.scope["scheme"] = "https"
        else:
            is_private = peer.is_loopback or exchange.scope["scheme"] == "https"
        if not is_private:
            return await exchange.respond_text(403, "Plain HTTP is refused; use the server's https address")
        return await self._application(exchange)

    def _is_listed(self, address: IpAddress) -> bool:
        return any(address in network for network in self._proxies)

    def _client(self, forwarded_for: bytes) -> IpAddress | None:
        """Each proxy appends whom it heard from. What stands before the last stranger is that stranger's word.

        Any local user can call a proxy from this host's addresses, so those are strangers here.
        """
        client = None
        with suppress(ValueError):
            for hop in reversed(forwarded_for.decode("latin-1").split(",")):
                client = plain_address(hop)
                if not self._is_listed(client) or is_this_host(client):
                    break
        return client


def _is_from_a_service(exchange: Exchange) -> bool:
    """All local users share the address of a proxy on this host, but not its account."""
    uid = local_user(exchange.client, exchange.server)
    return uid is not None and (uid < _FIRST_ORDINARY_UID or uid in (_NOBODY, os.geteuid()))
