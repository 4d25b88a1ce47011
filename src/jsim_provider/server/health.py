"""`/healthz`: whether the store can be written. It needs no login.

A client on this host also has the server identify itself here.
"""

from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.parts import Parts
from jsim_provider.wire.proof import CHALLENGE_HEADER, PROOF_HEADER, proof_of


class Health:
    """The route at /healthz: 200 while the store can be written, else 503. A challenge gets its proof either way."""

    def __init__(self, parts: Parts) -> None:
        self._maintenance = parts.services.engine.maintenance
        self._password = parts.services.engine.accounts.owner_token

    async def __call__(self, exchange: Exchange) -> None:
        challenge = exchange.headers.get(CHALLENGE_HEADER)
        if challenge is not None:
            proof = proof_of(self._password, challenge, exchange.server)
            await exchange.respond_text(200, "jsim", [(PROOF_HEADER, proof)])
            return
        if not self._maintenance.is_writable:
            raise HttpError(503, "the store can't be written")
        await exchange.respond_text(200, "ok")
