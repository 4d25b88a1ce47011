"""Delegating a grid proxy to the server, for the GridFTP transfers of its user's jobs.

No private key crosses the network. The server makes a key and hands out a request for it, and the client signs a
proxy for that key. The GridFTP server judges whether it trusts the proxy's holder.
"""

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from jsim_provider.engine.access import Caller
from jsim_provider.engine.core import Core
from jsim_provider.engine.updates import Update
from jsim_provider.errors import InvalidError, NotFoundError, RefusedError, described
from jsim_provider.host.unix_users import unix_user
from jsim_provider.staging.delegated_proxies import MAX_CHAIN_BYTES

if TYPE_CHECKING:
    from jsim_provider.formats.proxy_requests import ProxyRequest


class GridProxy(NamedTuple):
    """Whom a delegated proxy stands for, and until when."""

    subject: str
    expires_at: float


def _summary(pem: bytes) -> GridProxy:
    from jsim_provider.formats.proxy_certificates import checked_chain, read_certificates
    from jsim_provider.formats.subjects import slashed

    chain = checked_chain(read_certificates(pem))
    return GridProxy(slashed(chain.holder.subject), chain.expires_at.timestamp())


def _new_request() -> "ProxyRequest":
    from jsim_provider.formats.proxy_requests import ProxyRequest

    return ProxyRequest()


class GridProxies:
    """Each user manages their own, and nobody else's."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._files = core.backends.staging.proxies
        self._requests: dict[str, ProxyRequest] = {}  # by user; a restart forgets them
        self._turn = asyncio.Lock()

    async def request(self, caller: Caller) -> str:
        """A PKCS #10 request as PEM. It stays the same until `put` has taken a proxy for it."""
        name = caller.require_submitter().name
        async with self._turn:
            if name not in self._requests:
                self._requests[name] = await asyncio.to_thread(_new_request)
            return self._requests[name].pem.decode()

    async def put(self, caller: Caller, chain: str) -> GridProxy:
        """Keep the proxy that was signed for the request. `chain` is PEM, from that proxy to its holder."""
        permit = caller.require_submitter()
        pem = chain.encode(errors="replace")
        if len(pem) > MAX_CHAIN_BYTES:
            raise InvalidError(f"A delegated chain may have at most {MAX_CHAIN_BYTES >> 10} KiB")
        async with self._turn, Update(self._core, permit, "delegate", "a grid proxy"):
            request = self._requests.get(permit.name)
            if request is None:
                raise RefusedError("No request for a proxy is open; ask for one, and sign that")
            credential = await asyncio.to_thread(request.credential, pem)
            try:
                await asyncio.to_thread(self._files.put, unix_user(permit.name), credential)
            except OSError as error:
                raise RefusedError(f"The proxy could not be stored: {described(error)}") from None
            del self._requests[permit.name]
        return await asyncio.to_thread(_summary, credential)

    async def describe(self, caller: Caller) -> GridProxy:
        """The caller's, also if it has expired. Raises NotFoundError."""
        name = caller.require_submitter().name
        pem = await asyncio.to_thread(self._files.read, unix_user(name))
        if pem is None:
            raise NotFoundError("You have delegated no grid proxy")
        return await asyncio.to_thread(_summary, pem)

    async def remove(self, caller: Caller) -> None:
        """Delete the caller's, with its key. It is no error if there is none."""
        permit = caller.require_submitter()
        async with self._turn, Update(self._core, permit, "remove", "a grid proxy"):
            await asyncio.to_thread(self._files.remove, unix_user(permit.name))
