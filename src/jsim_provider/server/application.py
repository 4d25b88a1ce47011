"""Which path goes where."""

import pkgutil
from collections.abc import Awaitable

from jsim_provider.cim.schema import Schema
from jsim_provider.providers.assembly import assemble
from jsim_provider.providers.base import Services
from jsim_provider.server.authentication import Authenticator
from jsim_provider.server.exchange import Exchange, HttpError, Route
from jsim_provider.server.parts import Parts

# By a path's first segment. Each is made from the Parts, and imported only when it is first asked for.
_ROUTES = {
    "cimom": "jsim_provider.server.cimom:Cimom",
    "files": "jsim_provider.server.files:Files",
    "terminal": "jsim_provider.server.terminal:Terminal",
    "ldif": "jsim_provider.server.ldif:Ldif",
    "ws-jdml": "jsim_provider.soap.route:SoapRoute",
    "": "jsim_provider.web.route:Console",
    "console": "jsim_provider.web.route:Console",
    "metrics": "jsim_provider.web.metrics:Metrics",
    "healthz": "jsim_provider.server.health:Health",
}


class Application:
    def __init__(self, services: Services, schema: Schema) -> None:
        engine = services.engine
        self.parts = Parts(
            services, assemble(services, schema), Authenticator(engine.accounts, engine.core.config.users)
        )
        self._routes: dict[str, Route] = {}
        if engine.core.config.ldap.url:
            from jsim_provider.ldap.mirror import Mirror

            Mirror(services, self.parts.broker)

    def route(self, exchange: Exchange) -> Awaitable[None]:
        # `OPTIONS *` asks where CIM-XML is.
        segment = "cimom" if exchange.path == "*" else exchange.path[1:].partition("/")[0]
        if segment not in self._routes:
            if segment not in _ROUTES:
                raise HttpError(404, "There is nothing at this path; CIM-XML is at /cimom")
            self._routes[segment] = pkgutil.resolve_name(_ROUTES[segment])(self.parts)
        return self._routes[segment](exchange)
