"""`/healthz`: whether the store can be written. It needs no login."""

from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.parts import Parts


class Health:
    def __init__(self, parts: Parts) -> None:
        self._journal = parts.services.engine.core.journal

    async def __call__(self, exchange: Exchange) -> None:
        if self._journal.failure:
            raise HttpError(503, "the store can't be written")
        await exchange.respond_text(200, "ok")
