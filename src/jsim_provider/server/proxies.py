"""Serving behind a proxy that ends TLS: who the real client is, and no way round the proxy."""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress

from jsim_provider.server.exchange import Exchange, Route

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


def _address(text: str) -> IpAddress:
    address = ipaddress.ip_address(text.strip())
    return getattr(address, "ipv4_mapped", None) or address


class BehindProxies:
    def __init__(self, application: Route, proxies: Sequence[str]) -> None:
        self._application = application
        self._proxies = [ipaddress.ip_network(proxy) for proxy in proxies]

    async def __call__(self, exchange: Exchange) -> None:
        peer = _address(exchange.client[0])
        if not self._is_proxy(peer):
            is_private = peer.is_loopback or exchange.scheme == "https"
        else:
            is_private = exchange.headers.get(b"x-forwarded-proto", b"https").lower() == b"https"
            if (client := self._client(peer, exchange.headers.get(b"x-forwarded-for", b""))) != peer:
                exchange.client, exchange.scheme = (str(client), 0), "https"
        if not is_private:
            return await exchange.respond_text(403, "Plain HTTP is refused; use the server's https address")
        return await self._application(exchange)

    def _is_proxy(self, address: IpAddress) -> bool:
        return any(address in network for network in self._proxies)

    def _client(self, peer: IpAddress, forwarded_for: bytes) -> IpAddress:
        """Each proxy appends whom it heard from. What stands before the last stranger is that stranger's word."""
        hops = forwarded_for.decode("latin-1").split(",")
        with suppress(ValueError):
            while hops and self._is_proxy(peer):
                peer = _address(hops.pop())
        return peer
