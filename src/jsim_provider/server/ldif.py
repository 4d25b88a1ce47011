"""The live instances as LDIF. Whoever asks gets what a viewer may see, for it is meant for a directory."""

from typing import Any
from urllib.parse import parse_qs

from msgspec.structs import asdict

from jsim_provider.config.ldap import LdapConfig
from jsim_provider.ldap.tree import Tree
from jsim_provider.server.compression import send_pieces
from jsim_provider.server.exchange import Exchange, HttpError
from jsim_provider.server.parts import Parts
from jsim_provider.server.refusals import require_method

_HEADERS = (
    (b"content-type", b"text/plain; charset=us-ascii"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
)


class Ldif:
    """The route at /ldif. `?base=DN` puts the entries under another base than the configured one."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    async def __call__(self, exchange: Exchange) -> None:
        await self._parts.authenticator.caller(exchange)
        require_method(exchange, "GET")
        await exchange.body(0)
        engine = self._parts.services.engine
        config = engine.config.ldap
        bases = parse_qs(exchange.query.decode("latin-1")).get("base")
        if bases:
            try:
                settings: dict[str, Any] = asdict(config) | {"base": bases[0]}
                config = LdapConfig(**settings)
            except ValueError as error:
                raise HttpError(400, str(error)) from None
        await engine.caught_up()
        pages = ("".join(page).encode() for page in Tree(self._parts.broker, config, engine.folder).everything())
        await send_pieces(exchange, _HEADERS, pages)
