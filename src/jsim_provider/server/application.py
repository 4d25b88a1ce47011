"""Which path goes where."""

import asyncio
import pkgutil
from collections.abc import Awaitable

from jsim_provider.cim.schema import Schema
from jsim_provider.engine import Engine
from jsim_provider.providers.assembly import assemble
from jsim_provider.providers.base import Services
from jsim_provider.repository.repository import Repository
from jsim_provider.server.authentication import Authenticator
from jsim_provider.server.cimom import Cimom
from jsim_provider.server.exchange import Exchange, HttpError, Route
from jsim_provider.server.parts import Parts

# The other routes, by a path's first segment.
# Each is imported, off the event loop, and made from the Parts when first asked for.
_ROUTES = {
    "files": "jsim_provider.server.files:Files",
    "terminal": "jsim_provider.server.terminal:Terminal",
    "ldif": "jsim_provider.server.ldif:Ldif",
    "ws-jdml": "jsim_provider.soap.route:SoapRoute",
    "": "jsim_provider.web.route:Console",
    "console": "jsim_provider.web.route:Console",
    "metrics": "jsim_provider.web.metrics:Metrics",
    "healthz": "jsim_provider.server.health:Health",
}
_OPEN_TO_WEB_PAGES = ("", "console", "healthz")  # the console checks that the page is its own


def _authenticator_for(engine: Engine) -> Authenticator:
    if not engine.config.takes_tls_certificates:
        return Authenticator(engine.accounts, engine.config.users)
    from jsim_provider.server.client_certificates import CertificateAuthenticator

    return CertificateAuthenticator(engine.accounts, engine.config)


class Application:
    """Assembles the broker over a running engine, and sends each request to the route for its path."""

    def __init__(self, services: Services, schema: Schema) -> None:
        engine = services.engine
        authenticator = _authenticator_for(engine)
        broker = assemble(services, schema)
        broker.editor = Repository(broker, services)
        self.parts = Parts(services, broker, authenticator)
        self._routes: dict[str, Route] = {"cimom": Cimom(self.parts)}  # every client but a browser begins with it
        if engine.config.ldap.url:
            from jsim_provider.ldap.mirror import Mirror

            Mirror(services, self.parts.broker)

    def route(self, exchange: Exchange) -> Awaitable[None]:
        """Answer one request. Those that a web page makes are refused, except on the console's paths."""
        segment = exchange.path[1:].partition("/")[0]
        if exchange.path == "*":  # `OPTIONS *` asks where CIM-XML is
            segment = "cimom"
        if b"origin" in exchange.headers and segment not in _OPEN_TO_WEB_PAGES:
            raise HttpError(403, "This path is not served to web pages")
        if segment not in self._routes:
            return self._load_and_route(segment, exchange)
        return self._routes[segment](exchange)

    async def _load_and_route(self, segment: str, exchange: Exchange) -> None:
        name = _ROUTES.get(segment)
        if name is None:
            raise HttpError(404, "There is nothing at this path; CIM-XML is at /cimom")
        make = await asyncio.to_thread(pkgutil.resolve_name, name)
        if segment not in self._routes:
            route = make(self.parts)
            self._routes |= {each: route for each, its_name in _ROUTES.items() if its_name == name}
        await self._routes[segment](exchange)
